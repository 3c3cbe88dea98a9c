//! Writes an operator's Deployments, and what lets the API server call them.

use crate::install::certificate::{self, OPERATOR_CA as CA_KEY};
use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail};
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::{Csv, Json, Key, OperatorGroup, csv, field, json, kind, labels, subscription::Config, time};
use olm_policy::footprint;
use olm_render::{beside, deployment, hash, serving};
use olm_runtime::pki::Issued;
use serde_json::Value;

use super::Context;
use crate::{
    cluster::index::owned_by,
    install::{Installer, Origin, Outcome, Purpose, Wanted},
};

/// By the name of the Deployment that serves with it.
pub(super) type Certificates = BTreeMap<String, Issued>;

const ROTATION: &str = "olm.operatorframework.io/rotation";

fn serving_deployments(csv: &Csv) -> impl Iterator<Item = &csv::StrategyDeployment> {
    csv.spec.install.spec.deployments.iter().filter(|it| !serving::ports(&csv.spec, &it.name).is_empty())
}

fn stored(context: &Context, csv: &Csv, deployment: &str) -> Option<Issued> {
    certificate::read(&*context.secrets.find(&csv.metadata.namespace, &serving::secret_name(deployment))?, CA_KEY)
}

/// When a certificate is due, unless it is of no use or due already.
fn due_at(csv: &Csv, deployment: &str, issued: &Issued) -> Option<Timestamp> {
    certificate::due(issued, &serving::host_names(&csv.metadata.namespace, deployment)[0])
}

/// Setting `certsRotateAt` to the past asks for new certificates.
fn rotation_asked(status: &csv::Status) -> bool {
    status.certs_rotate_at.is_some_and(|at| at <= Timestamp::now())
}

/// Names the rotation that a status asks for. The Secret that answers it says so, since the status is written last.
fn rotation(status: &csv::Status) -> Option<String> {
    let text = |at: Option<Timestamp>| at.map(time::text).unwrap_or_default();
    rotation_asked(status).then(|| format!("{} {}", text(status.certs_last_updated), text(status.certs_rotate_at)))
}

/// The stored certificates and when the first is due, unless one must be issued.
pub(super) fn usable(context: &Context, csv: &Csv, status: &csv::Status) -> Option<(Certificates, Option<Timestamp>)> {
    let mut all = (Certificates::new(), None);
    for it in serving_deployments(csv) {
        let issued = stored(context, csv, &it.name).filter(|_| !rotation_asked(status))?;
        all.1 = all.1.into_iter().chain([due_at(csv, &it.name, &issued)?]).min();
        all.0.insert(it.name.clone(), issued);
    }
    Some(all)
}

/// Also returns whether any certificate is new since the status was written.
fn issue(context: &Context, csv: &Csv, status: &mut csv::Status) -> Result<(Certificates, bool)> {
    let (mut all, mut due, asked) = (Certificates::new(), Vec::new(), rotation(status));
    let mut renewed = false;
    for it in serving_deployments(csv) {
        let secret = context.secrets.find(&csv.metadata.namespace, &serving::secret_name(&it.name));
        let forced =
            asked.as_deref().is_some_and(|asked| secret.is_none_or(|it| it.metadata.annotation(ROTATION) != asked));
        renewed |= asked.is_some();
        let issued = match stored(context, csv, &it.name) {
            Some(old) if !forced && due_at(csv, &it.name, &old).is_some() => old,
            old => {
                renewed = true;
                certificate::renew(&serving::host_names(&csv.metadata.namespace, &it.name), old.as_ref())?
            }
        };
        due.extend(due_at(csv, &it.name, &issued));
        all.insert(it.name.clone(), issued);
    }
    status.certs_rotate_at = due.into_iter().min().map(time::whole_seconds);
    if renewed || (status.certs_last_updated.is_none() && !all.is_empty()) {
        status.certs_last_updated = Some(time::now());
    }
    Ok((all, renewed))
}

fn config(context: &Context, csv: &Csv) -> Option<Config> {
    context.subscription_of(csv)?.spec.config.clone()
}

pub(super) fn deployments(context: &Context, csv: &Csv, certificates: &Certificates) -> Vec<Value> {
    let config = config(context, csv);
    let render = |it: &csv::StrategyDeployment| {
        let mut it = it.clone();
        if config.as_ref().is_some_and(|config| config.mirror_images) {
            olm_render::config::rewrite_images(&mut it.spec, |image| context.own.mirrors.rewrite(image));
        }
        deployment::render(csv, &it, certificates.get(&it.name).map(|it| it.ca.as_str()), config.as_ref())
    };
    csv.spec.install.spec.deployments.iter().map(render).collect()
}

/// What the pods need before they start.
pub(super) async fn support(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    certificates: &Certificates,
    rotation: Option<&str>,
) -> Result<()> {
    // The names of these two bindings do not say which namespace's operator they are for.
    let is_taken = |key: &Key| {
        let live = if key.namespace.is_empty() { context.cluster_bindings.get(key) } else { context.bindings.get(key) };
        live.is_some_and(|live| live.subjects.iter().any(|subject| subject.namespace != csv.metadata.namespace))
    };

    for deployment in serving_deployments(csv) {
        let Some(issued) = certificates.get(&deployment.name) else {
            continue;
        };

        let mut metadata = beside(csv, &serving::secret_name(&deployment.name));
        metadata.annotations.insert(labels::CA_HASH.into(), hash::sha256(&issued.ca));
        if let Some(rotation) = rotation {
            metadata.annotations.insert(ROTATION.into(), rotation.into());
        }
        let secret = certificate::secret(metadata, issued, CA_KEY);
        let [role, binding, delegator, reader] = serving::rights(csv, deployment, is_taken);

        installer.ensure(&context.secrets, &secret, Origin::Daemon).await?;
        installer.ensure(&context.services, &serving::service(csv, deployment), Origin::Daemon).await?;
        installer.ensure(&context.roles, &role, Origin::Daemon).await?;
        installer.ensure(&context.bindings, &binding, Origin::Daemon).await?;
        installer.ensure(&context.cluster_bindings, &delegator, Origin::Daemon).await?;
        installer.ensure(&context.bindings, &reader, Origin::Daemon).await?;
    }
    Ok(())
}

/// The CA of a Deployment's certificate, as a `caBundle`.
fn ca_bundle(certificates: &Certificates, deployment: &str) -> Result<String> {
    let issued = certificates.get(deployment).with_context(|| format!("the CSV has no deployment {deployment:?}"))?;
    Ok(BASE64_STANDARD.encode(&issued.ca))
}

async fn register_admission(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
) -> Result<()> {
    let owned = owned_by(&kind::CSV, &csv.metadata.key());

    for store in &context.webhooks {
        let existing = store.indexed(&owned);
        let mut wanted_names = Vec::new();

        for hook in &csv.spec.webhookdefinitions {
            if serving::admission_kind(hook).as_ref() != Some(&store.kind) {
                continue;
            }
            let ca_bundle = ca_bundle(certificates, &hook.deployment_name)?;
            let mut configuration = serving::admission(&store.kind, csv, group, hook, &ca_bundle);

            // Upstream gives a configuration a random name.
            let label = serving::webhook_label(hook);
            if let Some(live) = existing.iter().find(|live| live.metadata.label(labels::WEBHOOK_NAME) == label) {
                *configuration.slot(&["metadata", "name"]) = live.metadata.name.as_str().into();
            }

            installer.ensure(store, &configuration, Origin::Daemon).await?;
            wanted_names.push(Key::of(&configuration).name);
        }

        installer.remove_where(store, &owned, |live| !wanted_names.contains(&live.name)).await?;
    }
    Ok(())
}

/// What tells the API server to call the pods.
pub(super) async fn register(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
) -> Result<()> {
    register_admission(context, installer, csv, group, certificates).await?;

    for hook in csv.spec.webhookdefinitions.iter().filter(|hook| hook.type_ == csv::WebhookType::Conversion) {
        if let Some(fault) = serving::conversion_fault(&csv.spec, hook) {
            bail!(fault);
        }
        let conversion = serving::conversion(csv, hook, &ca_bundle(certificates, &hook.deployment_name)?);

        for crd in hook.conversion_crds.iter().filter_map(|name| context.crds.find("", name)) {
            installer.convert(&crd, &conversion).await?;
        }
    }

    for api in &csv.spec.apiservicedefinitions.owned {
        let mut api_service =
            serving::api_service(csv, api, &ca_bundle(certificates, field::text(&api.deployment_name))?);
        let annotations = config(context, csv).map(|config| config.annotations).unwrap_or_default();

        *api_service.slot(&["metadata", "annotations"]) = json::of(&annotations);
        installer.ensure(&context.api_services, &api_service, Origin::Daemon).await?;
    }
    Ok(())
}

/// Undoes edits to the Deployments, if the Subscription asks for that.
pub(super) async fn repair_deployments(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    deployments: Vec<Value>,
) -> Result<()> {
    let Some(subscription) = context.subscription_of(csv).filter(|subscription| subscription.spec.repairs_drift())
    else {
        return Ok(());
    };

    for deployment in deployments.into_iter().filter(|deployment| !is_inherited(context, csv, deployment)) {
        let wanted = Wanted::new(kind::DEPLOYMENT, deployment, Origin::Bundle);

        if installer.write(&wanted, Purpose::Repair).await?.outcome != Outcome::Unchanged {
            let message = format!("put back Deployment {}", wanted.key().name);
            context.recorder.normal(&kind::SUBSCRIPTION, &subscription.metadata, "DriftRepaired", &message);
        }
    }
    Ok(())
}

/// Keeps the pods of a Deployment that an extension is handing over, until an input changes.
fn inherit_from_extension(context: &Context, deployment: &mut Value) {
    let Some(live) = context.deployments.get(&Key::of(deployment)) else {
        return;
    };
    let is_handed_over = context.extension_of(&live.metadata).is_some_and(|extension| extension.hands_over());

    if is_handed_over && live.metadata.label(labels::OWNER).is_empty() {
        *deployment.slot(&["spec", "template"]) = live.spec["template"].clone();

        // A hash that is not the rendered spec's is how `is_inherited` knows it.
        let spec_hash = hash::of_json(&deployment["spec"]);
        *deployment.slot(&["metadata", "labels", labels::DEPLOYMENT_HASH]) = spec_hash.into();
    }
}

/// Whether upstream or an extension made the live Deployment, and no input has changed since. Our rendering of it may differ
/// in ways that mean nothing, but would restart its pods.
fn is_inherited(context: &Context, csv: &Csv, wanted: &Value) -> bool {
    context.deployments.get(&Key::of(wanted)).is_some_and(|live| {
        let (live, wanted) = (&live.metadata, &wanted["metadata"]);
        labels::owner(live, &kind::CSV) == Some(csv.metadata.key())
            && live.is_owned_by(&csv.metadata)
            && wanted["labels"][labels::DEPLOYMENT_HASH] != live.label(labels::DEPLOYMENT_HASH)
            && ["", wanted["annotations"][labels::FINGERPRINT].text("")].contains(&live.annotation(labels::FINGERPRINT))
    })
}

/// Returns the status with its certificates' times, which must not move until all is written.
pub(super) async fn run(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    mut status: csv::Status,
) -> Result<csv::Status> {
    // As `certificate::latest` does, and also when a rotation is asked for.
    for it in serving_deployments(csv).filter(|_| usable(context, csv, &status).is_none()) {
        let secret = Key::new(&csv.metadata.namespace, &serving::secret_name(&it.name));
        context.client.refresh(&kind::SECRET, &secret).await?;
    }

    let installer = super::installer(context, csv, group);
    let rotation = rotation(&status);
    let (certificates, renewing) = issue(context, csv, &mut status)?;
    let mut deployments = deployments(context, csv, &certificates);

    // An adoption that began during this reconcile has taken the Subscription's settings away.
    if context.csvs.get(&csv.metadata.key()).is_some_and(|latest| latest.is_adopted()) {
        return Ok(status);
    }

    for foreseen in footprint::of_csv(csv, None) {
        installer.check(&Wanted::new(foreseen.kind, foreseen.object, Origin::Daemon)).await?;
    }

    support(context, &installer, csv, &certificates, rotation.as_deref()).await?;

    for deployment in &mut deployments {
        inherit_from_extension(context, deployment);

        if renewing || !is_inherited(context, csv, deployment) {
            let outcome = installer.ensure(&context.deployments, deployment, Origin::Bundle).await;
            outcome.with_context(|| format!("deployment {}", Key::of(deployment).name))?;
        }
    }

    let is_dropped = |live: &olm_api::Meta| {
        live.is_owned_by(&csv.metadata) && deployments.iter().all(|wanted| Key::of(wanted) != live.key())
    };
    installer.remove_where(&context.deployments, &owned_by(&kind::CSV, &csv.metadata.key()), is_dropped).await?;

    register(context, &installer, csv, group, &certificates).await?;
    Ok(status)
}
