//! Makes a revision of a bundle, and checks it whole before it becomes the target.

use super::objects;
use super::resolve::Advance;
use super::state::{Record, Revision, State};
use super::{Blocked, Context, installer};
use crate::content::{CHART, Fetching};
use crate::install::{self, Installer, Purpose, Wanted};
use anyhow::Context as _;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use olm_api::ClusterExtension;
use olm_api::Json;
use olm_api::Key;
use olm_api::{Csv, json, kind};
use olm_catalog::bundle::{is_crd, is_csv};
use olm_catalog::{Bundle, lenient_version, property};
use olm_policy::fitness;
use olm_resolver::Source;
use olm_runtime::ApiError;
use serde_json::Value;

/// Says which bundle an error concerns.
pub(super) fn about(name: &str, version: &str, error: anyhow::Error) -> anyhow::Error {
    error.context(format!("error for resolved bundle {name:?} with version {version:?}"))
}

fn values(it: &ClusterExtension) -> String {
    olm_registry::digest(it.inline_config().to_string())
}

fn check_namespace(context: &Context, extension: &ClusterExtension) -> Result<()> {
    let namespace = &extension.spec.namespace;
    let is_open = context.namespaces.find("", namespace).is_some_and(|found| !found.metadata.is_deleting());
    ensure!(is_open, "namespace {namespace:?} is not found");

    if let Some(account) = &extension.spec.service_account {
        let exists = context.accounts.find(namespace, &account.name).is_some();
        ensure!(exists, "service account {:?} is not found in namespace {namespace:?}", account.name);
    }
    Ok(())
}

async fn check_fitness(context: &Context, record: &Record) -> Result<()> {
    // A chart's CSV is only a stand-in, and Helm checks its `kubeVersion`.
    if record.manifests.iter().any(|manifest| manifest["kind"] == CHART) {
        return Ok(());
    }

    let Some(csv) = record.manifests.iter().find(|manifest| is_csv(manifest)) else {
        return Ok(());
    };
    let csv: Csv = json::decode(csv)?;
    let server = install::server_for(&context.client, &csv, &Vec::from_iter(csv.spec.provided())).await?;

    match fitness::in_cluster(&csv, &server).into_iter().next() {
        Some(obstacle) => bail!(obstacle),
        None => Ok(()),
    }
}

/// Checks a revision whole, before any of it is written.
async fn preflight(
    context: &Context,
    extension: &ClusterExtension,
    installer: &Installer,
    objects: &[Wanted],
    record: &Record,
) -> Result<()> {
    check_fitness(context, record).await?;

    for wanted in objects {
        installer.check(wanted).await?;
    }

    let mut preflights = extension.spec.install.iter().flat_map(|install| &install.preflight);
    if preflights.all(|preflight| preflight.crd_upgrade_safety.enforcement != olm_api::extension::Enforcement::None) {
        for crd in objects.iter().filter(|wanted| wanted.kind == kind::CRD) {
            installer.check_crd_strictly(crd).await?;
        }
    }
    Ok(())
}

/// An adoption deletes a Subscription, so nothing that can be foreseen may fail after that.
async fn preflight_adoption(installer: &Installer, objects: &[Wanted]) -> Result<()> {
    for wanted in objects {
        installer.check(wanted).await?;

        // Any other refusal may only mean that an earlier object was not really written.
        if let Err(error) = installer.dry_run().write(wanted, Purpose::Install).await
            && error.downcast_ref().is_some_and(ApiError::is_forbidden)
        {
            return Err(error);
        }
    }
    Ok(())
}

/// CRDs are never downgraded: going back keeps those of the version that is left.
async fn keep_crds(
    context: &Context,
    it: &ClusterExtension,
    state: &State,
    revision: &Revision,
    record: &mut Record,
) -> Result<()> {
    let left = state.target.as_ref().or(state.installed.as_ref());
    let Some(newer) = left.filter(|it| lenient_version(&it.version) > lenient_version(&revision.version)) else {
        return Ok(());
    };
    let newer = state.record(context, it, newer).await?;
    for own in record.manifests.iter_mut().chain(&mut record.rendered).filter(|it| is_crd(it)) {
        let name = Key::of(own).name;
        let Some(kept) =
            newer.manifests.iter().chain(&newer.rendered).find(|it| is_crd(it) && Key::of(it).name == name)
        else {
            continue;
        };
        let serves = |crd: &Value, version: &str| {
            olm_catalog::bundle::crd_versions(crd).contains(&version)
                && crd.list("/spec/versions").iter().all(|it| it["name"] != version || it["served"] != false)
        };
        // What never got as far as the cluster need not be kept.
        if context
            .crds
            .find("", &name)
            .is_some_and(|live| live.spec.versions.len() >= kept.list("/spec/versions").len())
        {
            if let Some(lost) =
                olm_catalog::bundle::crd_versions(own).into_iter().find(|it| serves(own, it) && !serves(kept, it))
            {
                bail!(Blocked(
                    "Blocked",
                    format!(
                        "it needs version {lost} of CRD {name}, which is no longer served, and CRDs are never downgraded"
                    )
                ));
            }
            *own = kept.clone();
        }
    }
    Ok(())
}

async fn aim(
    context: &Context,
    it: &ClusterExtension,
    state: &mut State,
    mut revision: Revision,
    mut record: Record,
) -> Result<()> {
    if let Some(chart) =
        record.manifests.iter().find(|it| it["kind"] == CHART).filter(|_| revision.values != Some(values(it)))
    {
        let helm =
            context.own.helm.as_ref().context("it is a Helm chart, which needs the feature gate HelmChartSupport")?;
        (record.rendered, revision.values) =
            (helm.render(context, it, chart.text("/archive"), state.installed.is_some()).await?, Some(values(it)));
    }
    keep_crds(context, it, state, &revision, &mut record).await?;

    let objects = objects::render(context, it, &revision, &record).await?;
    let adopted = super::csv_to_adopt(context, it, state);
    let installer = installer(context, it, &revision);

    check_namespace(context, it)?;
    if adopted.is_some() {
        preflight_adoption(&installer, &objects).await?;
        revision.adopted = context.own.adoption.running_pods(&objects);
    } else {
        preflight(context, it, &installer, &objects, &record).await?;
    }

    state.aim(context, it, revision, &record).await?;
    state.adopting = adopted.unwrap_or_default();
    Ok(())
}

/// Aims at a revision that has a record, unless it is in place already.
pub(super) async fn again(
    context: &Context,
    it: &ClusterExtension,
    state: &mut State,
    revision: Revision,
) -> Result<()> {
    let is_current = state.target.as_ref().or(state.installed.as_ref()) == Some(&revision);
    if is_current && revision.values.as_ref().is_none_or(|known| *known == values(it)) {
        return Ok(());
    }
    let record = state.record(context, it, &revision).await?;
    aim(context, it, state, revision, record).await
}

/// Aims at a bundle of a catalog, once it has been fetched.
pub(super) async fn first(
    context: &Context,
    it: &ClusterExtension,
    state: &mut State,
    source: &Source,
    bundle: &Bundle,
) -> Result<Advance> {
    let content = if bundle.image.is_empty() {
        tokio::task::block_in_place(|| source.catalog.content(bundle))?
    } else {
        let origin = context.own.catalogs.source(&source.key).context("its catalog is gone")?;
        match context.own.bundles.get(&origin, &bundle.image, context.queue(), &it.metadata.key()) {
            Ok(fetched) => fetched.content,
            Err(Fetching::Since(_)) => {
                return Ok(Advance::Reading(format!("bundle {:?} is being pulled", bundle.image)));
            }
            Err(Fetching::Failed(cause)) => bail!("{cause:.2000}"),
        }
    };
    let (name, version, image) = (bundle.name.clone(), bundle.version.to_string(), bundle.image.clone());
    let revision =
        Revision { name, version, image, properties: property::annotation(&bundle.properties), ..Revision::default() };
    aim(context, it, state, revision, Record { manifests: content.manifests(), rendered: Vec::new() })
        .await
        .map(|()| Advance::Chosen)
}
