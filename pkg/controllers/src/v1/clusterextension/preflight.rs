//! The checks that a revision must pass before any of it is written.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension,
    extension::{Account, Reason},
    kind,
};
use olm_policy::{
    extension::{attempt::Setback, state::Record},
    fitness,
};
use olm_runtime::ApiError;

use super::Context;
use crate::install::{self, Installer, Purpose, Wanted};

/// Checks that the extension's namespace exists, and its ServiceAccount if it names one.
pub(super) fn check_namespace(context: &Context, extension: &ClusterExtension) -> Result<()> {
    let namespace = &extension.spec.namespace;
    let is_open = context.namespaces.find("", namespace).is_some_and(|found| !found.metadata.is_deleting());
    if !is_open {
        let message = format!("namespace {namespace:?} is not found; create it, as spec.namespace names it");
        bail!(Setback::new(Reason::NamespaceNotFound, message));
    }

    if let Some(Account { name }) = &extension.spec.service_account
        && context.accounts.find(namespace, name).is_none()
    {
        let message = format!(
            "service account {name:?} is not found in namespace {namespace:?}; create it, as spec.serviceAccount names it"
        );
        bail!(Setback::new(Reason::ServiceAccountNotFound, message));
    }
    Ok(())
}

/// Checks that the bundle can run here, and that nothing is in the way of any of its objects.
pub(super) async fn check_revision(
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

    for crd in objects.iter().filter(|wanted| wanted.kind == kind::CRD) {
        if fitness::compares_schemas(extension, crd.origin) {
            installer.check_crd_strictly(crd).await?;
        }
    }
    Ok(())
}

/// An adoption deletes a Subscription, so nothing that can be foreseen may fail after that.
pub(super) async fn check_adoption(installer: &Installer, objects: &[Wanted]) -> Result<()> {
    for wanted in objects {
        installer.check(wanted).await?;

        // Any other refusal may only mean that an earlier object was not really written.
        if let Err(error) = installer.dry_run().write(wanted, Purpose::Install).await
            && ApiError::of(&error).is_some_and(ApiError::is_forbidden)
        {
            return Err(error);
        }
    }
    Ok(())
}

async fn check_fitness(context: &Context, record: &Record) -> Result<()> {
    // A chart's CSV is only a stand-in, and Helm checks its `kubeVersion`.
    if olm_catalog::chart::is_chart(&record.manifests) {
        return Ok(());
    }
    let Some(csv) = record.csv() else {
        return Ok(());
    };

    let server = install::server_for(&context.client, &csv, &Vec::from_iter(csv.spec.provided())).await?;

    match fitness::in_cluster(&csv, &server).into_iter().next() {
        Some(obstacle) => bail!(obstacle),
        None => Ok(()),
    }
}
