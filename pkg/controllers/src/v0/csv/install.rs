//! Writes an operator's objects, in order: what its pods need, its Deployments, and what sends requests to them.
//!
//! These are the objects that the CSV itself describes. The bundle's other objects are written by its InstallPlan.
//! `phases` calls [`run`] to install the operator, and [`repair`] each time that it checks an installed one.

use anyhow::Result;
use olm_api::{Csv, Key, OperatorGroup, kind};
use olm_policy::footprint;
use olm_render::serving;
use serde_json::Value;

use super::{Context, certificates::Certificates, deployments, registration};
use crate::install::{Installer, Origin, Wanted};

/// Writes the serving objects and the Deployments, and then registers the webhooks and APIServices.
pub(super) async fn run(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
) -> Result<()> {
    let installer = installer_for(context, csv, group);
    let wanted_deployments = deployments::render(context, csv, certificates);

    // A ClusterExtension may have begun to adopt the operator during this reconcile. That deletes the Subscription, so
    // the Deployments may have been rendered without its `spec.config`. This check must come after the rendering.
    if context.csvs.get(&csv.metadata.key()).is_some_and(|latest| latest.is_adopted()) {
        return Ok(());
    }

    // Check for conflicts before the first write, so that an object which belongs to someone else does not leave the
    // operator half installed. The footprint is the objects that the CSV needs under fixed names.
    for foreseen in footprint::of_csv(csv, None) {
        installer.check(&Wanted::new(foreseen.kind, foreseen.object, Origin::Daemon)).await?;
    }

    ensure_serving_objects(context, &installer, csv, certificates).await?;
    deployments::install(context, &installer, csv, certificates, wanted_deployments).await?;
    registration::ensure(context, &installer, csv, group, certificates).await
}

/// Puts back objects that were edited or deleted. Edits to Deployments are undone only if the Subscription asks.
///
/// The caller has checked that the Deployments were rendered from the present CSV, settings and certificates.
pub(super) async fn repair(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
    wanted_deployments: Vec<Value>,
) -> Result<()> {
    let installer = installer_for(context, csv, group);

    ensure_serving_objects(context, &installer, csv, certificates).await?;
    registration::ensure(context, &installer, csv, group, certificates).await?;
    deployments::repair(context, &installer, csv, wanted_deployments).await
}

fn installer_for(context: &Context, csv: &Csv, group: &OperatorGroup) -> Installer {
    context.installer(csv, group).reporting_on(csv.metadata.reference(&kind::CSV))
}

/// Writes the Secret, the Service and the rights of each Deployment that serves a webhook or an APIService.
async fn ensure_serving_objects(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    certificates: &Certificates,
) -> Result<()> {
    let rbac = &context.rbac;

    for deployment in &csv.spec.install.spec.deployments {
        // A Deployment that serves neither has no certificate.
        let Some(secret) = certificates.secret(csv, &deployment.name) else {
            continue;
        };
        let service = serving::service(csv, deployment);

        // The first two let the pod read its Secret. The other two let it authenticate and authorise its callers.
        let [secret_role, secret_binding, auth_delegator_binding, auth_reader_binding] =
            serving::rights(csv, deployment, |key: &Key| binds_other_namespace(context, csv, key));

        installer.ensure(&context.secrets, &secret, Origin::Daemon).await?;
        installer.ensure(&context.services, &service, Origin::Daemon).await?;
        installer.ensure(&rbac.roles, &secret_role, Origin::Daemon).await?;
        installer.ensure(&rbac.bindings, &secret_binding, Origin::Daemon).await?;
        installer.ensure(&rbac.cluster_bindings, &auth_delegator_binding, Origin::Daemon).await?;
        installer.ensure(&rbac.bindings, &auth_reader_binding, Origin::Daemon).await?;
    }
    Ok(())
}

/// Whether a binding of this name exists, and has a subject outside the CSV's namespace.
///
/// The auth delegator binding is cluster-scoped, and the auth reader binding is in `kube-system`. Upstream OLM's names
/// for them leave out the operator's namespace, so the same operator in another namespace may have taken them.
/// [`serving::rights`] then adds the namespace to the name.
fn binds_other_namespace(context: &Context, csv: &Csv, binding: &Key) -> bool {
    let rbac = &context.rbac;
    let store = if binding.namespace.is_empty() { &rbac.cluster_bindings } else { &rbac.bindings };

    store
        .get(binding)
        .is_some_and(|live| live.subjects.iter().any(|subject| subject.namespace != csv.metadata.namespace))
}
