//! Writes an operator's objects, in order: what its pods need, its Deployments, and what sends requests to them.

use anyhow::Result;
use olm_api::{Csv, Key, OperatorGroup};
use olm_policy::footprint;
use olm_render::serving;
use serde_json::Value;

use super::{Context, certificates::Certificates, deployments, registration};
use crate::install::{Installer, Origin, Wanted};

pub(super) async fn run(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
) -> Result<()> {
    let installer = context.installer(csv, group);
    let wanted = deployments::render(context, csv, certificates);

    // An adoption that began during this reconcile has taken the Subscription's settings away.
    if context.csvs.get(&csv.metadata.key()).is_some_and(|latest| latest.is_adopted()) {
        return Ok(());
    }

    // Nothing is written if anything is in the way.
    for foreseen in footprint::of_csv(csv, None) {
        installer.check(&Wanted::new(foreseen.kind, foreseen.object, Origin::Daemon)).await?;
    }

    ensure_serving_objects(context, &installer, csv, certificates).await?;
    deployments::install(context, &installer, csv, certificates, wanted).await?;
    registration::ensure(context, &installer, csv, group, certificates).await
}

/// Puts back the objects of an operator whose Deployments were made from its present inputs.
pub(super) async fn repair(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
    wanted_deployments: Vec<Value>,
) -> Result<()> {
    let installer = context.installer(csv, group);

    ensure_serving_objects(context, &installer, csv, certificates).await?;
    registration::ensure(context, &installer, csv, group, certificates).await?;
    deployments::repair(context, &installer, csv, wanted_deployments).await
}

/// Writes the Secret, the Service and the rights of each Deployment that the API server will call.
async fn ensure_serving_objects(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    certificates: &Certificates,
) -> Result<()> {
    let rbac = &context.rbac;

    for deployment in &csv.spec.install.spec.deployments {
        let Some(secret) = certificates.secret(csv, &deployment.name) else {
            continue;
        };
        let service = serving::service(csv, deployment);
        let [role, binding, delegator, reader] =
            serving::rights(csv, deployment, |key: &Key| binds_other_namespace(context, csv, key));

        installer.ensure(&context.secrets, &secret, Origin::Daemon).await?;
        installer.ensure(&context.services, &service, Origin::Daemon).await?;
        installer.ensure(&rbac.roles, &role, Origin::Daemon).await?;
        installer.ensure(&rbac.bindings, &binding, Origin::Daemon).await?;
        installer.ensure(&rbac.cluster_bindings, &delegator, Origin::Daemon).await?;
        installer.ensure(&rbac.bindings, &reader, Origin::Daemon).await?;
    }
    Ok(())
}

/// Upstream's names for the two bindings outside the CSV's namespace do not say which namespace they are for. The same
/// operator in another namespace may have taken them.
fn binds_other_namespace(context: &Context, csv: &Csv, binding: &Key) -> bool {
    let rbac = &context.rbac;
    let store = if binding.namespace.is_empty() { &rbac.cluster_bindings } else { &rbac.bindings };

    store
        .get(binding)
        .is_some_and(|live| live.subjects.iter().any(|subject| subject.namespace != csv.metadata.namespace))
}
