//! Gives a namespace to an extension that names none.
//!
//! The name is written into the spec, as Kubernetes writes a claim's `volumeName`. It then cannot change with a later
//! bundle's suggestion, it outlasts a restore without statuses, and all else reads it as if an admin had written it.
//! The namespace is never deleted, since nothing can tell whether users have put something there.

use anyhow::{Context as _, Result, bail};
use olm_api::{ClusterExtension, Csv, extension::Reason, kind};
use olm_policy::extension::{attempt::Setback, namespace};
use serde_json::json;

use super::Context;

/// The change to the spec queues the extension again.
pub(super) async fn assign(context: &Context, extension: &ClusterExtension, csv: &Csv) -> Result<()> {
    let package = extension.package();
    let suggested = namespace::suggested(package, &csv.metadata.annotations);
    let name = &suggested.name;

    match context.namespaces.find("", name) {
        Some(existing) if existing.metadata.is_deleting() => {
            let message = format!("its namespace {name:?} is being deleted; wait for that, or set spec.namespace");
            bail!(Setback::new(Reason::NamespaceNotFound, message));
        }
        Some(existing) if namespace::is_made_for(package, &existing.metadata) => {}
        Some(_) => {
            let message = format!(
                "the namespace {name:?}, which its bundle suggests, was not made for it; \
                 set spec.namespace to that one or to another"
            );
            bail!(Setback::new(Reason::InvalidConfiguration, message));
        }
        None => {
            let outcome = context.client.create(&kind::NAMESPACE, &suggested.manifest(package)).await;
            outcome.with_context(|| format!("cannot make its namespace {name:?}, so set spec.namespace"))?;

            let message = format!("made namespace {name}");
            context.recorder.normal(&kind::CLUSTER_EXTENSION, &extension.metadata, "NamespaceCreated", &message);
        }
    }

    let patch = json!({"spec": {"namespace": name}});
    context.client.patch_seen(&kind::CLUSTER_EXTENSION, &extension.metadata, patch).await?;
    Ok(())
}
