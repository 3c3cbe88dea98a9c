//! The parts of the bundle commands that may need a registry.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context as _, Result};
use olm_authoring::{
    csv::images,
    lint::{self, Optional, Report},
};
use olm_registry::{Credentials, Reference};
use serde_json::Value;

use crate::registries::{Flags, Registries};

/// Checks a bundle's folder, or its image if there is no such path and the name has a tag or a digest.
pub async fn check(target: &Path, optional: &Optional, flags: &Flags) -> Result<Report> {
    let name = target.to_string_lossy();
    if target.exists() || !name.contains(':') {
        return Ok(lint::bundle(target, optional));
    }

    let image: Reference = name.parse()?;
    let registries = Registries::new(flags)?;
    let files = registries.images.bundle_files(&image, &Credentials::of_current_user(&image)).await;
    let files = files.with_context(|| format!("cannot read {image}"))?;

    let mut report = lint::bundle(files.root.path(), optional);
    let scratch = files.root.path().display().to_string();
    for problem in report.errors.iter_mut().chain(&mut report.warnings) {
        problem.place = problem.place.replacen(&scratch, &name, 1);
    }
    Ok(report)
}

/// Names each of a CSV's images by the digest that its tag has now.
pub async fn pin_images(csv: &mut Value, flags: &Flags) -> Result<()> {
    let registries = Registries::new(flags)?;

    let mut pinned = BTreeMap::new();
    for name in images::all(csv) {
        let image: Reference = name.parse()?;
        if image.is_pinned() {
            continue;
        }

        let digest = registries.images.digest(&image, &Credentials::of_current_user(&image)).await;
        let digest = digest.with_context(|| format!("cannot find the digest of {name}"))?;
        pinned.insert(name, image.pinned(&digest).to_string());
    }

    images::pin(csv, &pinned);
    Ok(())
}
