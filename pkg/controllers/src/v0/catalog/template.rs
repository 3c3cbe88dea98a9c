//! Image templates, which make a catalog follow the cluster's version.

use olm_api::{
    CatalogSource, Condition, Conditions, Meta,
    catalogsource::{ConditionType, Reason, Status},
    kind,
};
use olm_runtime::{Client, Failure};
use serde_json::json;

use crate::apply::{self, Precondition};

const ANNOTATION: &str = "olm.catalogImageTemplate";
const VARIABLES: [&str; 3] = ["{kube_major_version}", "{kube_minor_version}", "{kube_patch_version}"];

#[derive(PartialEq, Eq)]
pub(super) enum Expansion {
    /// `spec.image` was changed, which wakes the controller again.
    ImageRewritten,
    ImageUnchanged,
}

/// Makes `spec.image` follow the template. If there is nothing to write, it sets the template's conditions.
pub(super) async fn expand(client: &Client, source: &CatalogSource, status: &mut Status) -> Result<Expansion, Failure> {
    let template = source.metadata.annotation(ANNOTATION);
    if template.is_empty() {
        status.conditions.unset(ConditionType::TemplatesHaveResolved);
        status.conditions.unset(ConditionType::ResolvedImage);
        return Ok(Expansion::ImageUnchanged);
    }

    let image = fill_in(template, &client.server_version().await?);
    let is_resolved = !image.contains('{');

    if is_resolved && source.spec.image.as_ref() != Some(&image) {
        let patch = json!({"spec": {"image": image}});
        let patched =
            apply::amend(client, &kind::CATALOG_SOURCE, &source.metadata, patch, Precondition::Unchanged).await?;

        // If admission undoes the patch, nothing changes, and so nothing would wake the controller again.
        if patched.is_some_and(|stored| Meta::of(&stored).resource_version != source.metadata.resource_version) {
            return Ok(Expansion::ImageRewritten);
        }
    }

    let reason = if is_resolved { Reason::AllTemplatesResolved } else { Reason::UnableToResolve };
    let message = if is_resolved {
        "catalog image reference was successfully resolved"
    } else {
        "the only variables are {kube_major_version}, {kube_minor_version} and {kube_patch_version}"
    };

    status.conditions.set(Condition::new(ConditionType::TemplatesHaveResolved, is_resolved, &reason, message));
    status.conditions.set(Condition::new(ConditionType::ResolvedImage, is_resolved, &reason, image));
    Ok(Expansion::ImageUnchanged)
}

fn fill_in(template: &str, server_version: &str) -> String {
    let mut image = template.to_owned();

    for (variable, number) in VARIABLES.iter().zip(server_version.split('.')) {
        image = image.replace(variable, number);
    }
    image
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parts_of_the_servers_version_are_filled_in() {
        let cases = [
            ("catalog:v{kube_major_version}.{kube_minor_version}", "catalog:v1.34"),
            ("catalog:{kube_patch_version}-{kube_patch_version}", "catalog:2-2"),
            ("catalog:{platform}", "catalog:{platform}"),
        ];

        for (template, image) in cases {
            assert_eq!(fill_in(template, "1.34.2"), image);
        }
    }
}
