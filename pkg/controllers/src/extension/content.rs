//! Makes a revision of a bundle, and checks it whole before it becomes the target.

use super::objects::{self, Wanted};
use super::resolve::Advance;
use super::state::{Record, Revision, State};
use super::{Blocked, Context, adoption, installer, rollout};
use crate::apply;
use crate::content::{CHART, Fetching};
use anyhow::Context as _;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use anyhow::ensure;
use olm_api::ClusterExtension;
use olm_api::Json;
use olm_api::Key;
use olm_api::kind;
use olm_catalog::bundle::is_crd;
use olm_catalog::{Bundle, lenient_version, property};
use olm_resolver::Source;
use serde_json::Value;

/// Says which bundle an error concerns.
pub(super) fn about(name: &str, version: &str, error: anyhow::Error) -> anyhow::Error {
    error.context(format!("error for resolved bundle {name:?} with version {version:?}"))
}

fn values(it: &ClusterExtension) -> String {
    olm_registry::digest(it.inline().to_string())
}

/// Compares with what the API server would store, so that its own rewriting of a schema is no change.
async fn check_crd(context: &Context, live: &Value, wanted: &Value) -> Result<()> {
    let stored = context.client.dry_run().replace(&kind::CRD, &apply::merged(live, wanted)).await;
    olm_render::crd::safety::check(live, stored.as_ref().unwrap_or(wanted)).map_err(|cause| anyhow!(cause))
}

async fn preflight(
    context: &Context,
    it: &ClusterExtension,
    state: &State,
    objects: &[Wanted],
    adopts: bool,
) -> Result<()> {
    let namespace = &it.spec.namespace;
    ensure!(
        context.namespaces.find("", namespace).is_some_and(|it| !it.metadata.is_deleting()),
        "namespace {namespace:?} is not found"
    );
    let account =
        it.spec.service_account.iter().find(|account| context.accounts.find(namespace, &account.name).is_none());
    account.map_or(Ok(()), |account| {
        bail!("service account {:?} is not found in namespace {namespace:?}", account.name)
    })?;
    let is_strict =
        it.spec.install.iter().flat_map(|it| &it.preflight).all(|it| it.crd_upgrade_safety.enforcement != "None");
    for wanted in objects.iter().filter(|it| it.kind == kind::CRD || !state.inventory.contains(&it.item())) {
        let live = context.client.get::<Value>(&wanted.kind, &Key::of(&wanted.object)).await?;
        if let Some(live) = &live {
            rollout::claim(context, it, wanted, &apply::meta_of(live), adopts)?;
            if wanted.kind == kind::CRD && is_strict && !adopts {
                check_crd(context, live, &wanted.object).await?;
            }
        }
        // A Subscription is about to be deleted, so nothing that can be foreseen may fail after that.
        if adopts {
            let outcome =
                apply::upsert(&installer(context, it).dry_run(), &wanted.kind, &wanted.object, live.is_some()).await;
            outcome.or_else(|error| if error.is_forbidden() { Err(error) } else { Ok(()) })?;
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
    let (objects, adopted) =
        (objects::render(context, it, &revision, &record).await?, adoption::wanted(context, it, state));
    preflight(context, it, state, &objects, adopted.is_some()).await?;
    if adopted.is_some() {
        revision.adopted = adoption::pods(context, &objects);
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
