//! Image templates, which make a catalog follow the cluster's version.

use anyhow::Result;
use olm_api::{CatalogSource, Condition, Conditions, catalogsource::Status, field, kind};
use olm_runtime::Client;
use serde_json::json;

const ANNOTATION: &str = "olm.catalogImageTemplate";
const CONDITIONS: [&str; 2] = ["TemplatesHaveResolved", "ResolvedImage"];

/// Sets the template's conditions, or else rewrites `spec.image` and returns true.
pub async fn expand(client: &Client, source: &CatalogSource, status: &mut Status) -> Result<bool> {
    let template = source.metadata.annotation(ANNOTATION);
    if template.is_empty() {
        CONDITIONS.iter().for_each(|kind| status.conditions.set_or_unset(kind, None));
        return Ok(false);
    }
    let version = client.server_version().await?;
    let parts = ["major", "minor", "patch"].into_iter().zip(version.split('.'));
    let image = parts
        .fold(template.to_owned(), |image, (name, number)| image.replace(&format!("{{kube_{name}_version}}"), number));
    let resolved = !image.contains('{');
    if resolved && image != field::text(&source.spec.image) {
        client.patch_seen(&kind::CATALOG_SOURCE, &source.metadata, json!({"spec": {"image": image}})).await?;
        return Ok(true);
    }
    let (reason, message) = if resolved {
        ("AllTemplatesResolved", "catalog image reference was successfully resolved")
    } else {
        (
            "UnableToResolve",
            "the only variables are {kube_major_version}, {kube_minor_version} and {kube_patch_version}",
        )
    };
    status.conditions.set(Condition::new(CONDITIONS[0], resolved, reason, message));
    status.conditions.set(Condition::new(CONDITIONS[1], resolved, reason, image));
    Ok(false)
}
