//! Notices a kustomize tree. Its files are not what it deploys, so a bundle of them would lack its names and patches.

use std::path::Path;

use anyhow::{Result, bail};
use olm_api::Json;
use olm_catalog::document;
use serde_json::Value;

use super::existing;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const INERT_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata", "resources"];

/// Fails if a kustomization below `root` does more than list what is there anyway.
pub(super) fn ensure_plain(root: &Path) -> Result<()> {
    let mut kustomizations = document::visible_files(root)?;
    kustomizations.retain(|path| FILE_NAMES.iter().any(|name| path.ends_with(name)));

    for path in kustomizations {
        let folder = path.with_file_name("");
        if !only_lists_files(&existing(&path)?, &folder, root) {
            bail!(
                "{} changes what is deployed, so these are not plain manifests; \
                 pipe `kustomize build` of the folder that you deploy to --deploy-dir -",
                path.display()
            );
        }
    }
    Ok(())
}

fn only_lists_files(kustomization: &Value, folder: &Path, root: &Path) -> bool {
    let mut fields = kustomization.as_object().into_iter().flat_map(|fields| fields.keys());
    let is_below_root = |resource: &Value| match (folder.join(resource.text("")).canonicalize(), root.canonicalize()) {
        (Ok(resource), Ok(root)) => resource.starts_with(root),
        _ => false,
    };

    fields.all(|field| INERT_FIELDS.contains(&field.as_str()))
        && kustomization.list("/resources").iter().all(is_below_root)
}
