//! The Dockerfile of a catalog, for those who build its image with a container engine.
//!
//! Makefiles edit the `RUN` and `CMD` lines of the one that `opm` writes, so those lines are the same here.

use anyhow::{Result, ensure};
use olm_api::StringMap;
use olm_registry::CONFIGS_LABEL;
use serde_json::json;

/// An image whose `/bin/opm` serves a catalog.
pub const OPM_IMAGE: &str = "quay.io/operator-framework/opm:latest";
const SCRATCH: &str = "scratch";

pub struct Dockerfile<'a> {
    /// The catalog's folder, relative to the context of the build.
    pub folder: &'a str,
    pub base_image: &'a str,
    /// The image in which the server's cache is made. With none, the server reads the catalog when it starts.
    pub builder_image: Option<&'a str>,
    pub labels: StringMap,
}

impl Dockerfile<'_> {
    pub fn text(&self) -> Result<String> {
        self.check()?;

        // Only the JSON form of an instruction can name a folder that has a space.
        let add_catalog = if self.folder.contains(|character: char| !character.is_ascii_graphic()) {
            format!("ADD {}", json!([self.folder, "/configs"]))
        } else {
            format!("ADD {} /configs", self.folder)
        };

        let mut lines = Vec::new();
        let mut command = r#""serve", "/configs""#.to_owned();

        if let Some(builder_image) = self.builder_image {
            command += r#", "--cache-dir=/tmp/cache""#;
            lines.extend([
                "# This stage checks the catalog, and makes the cache that lets its server start quickly.".into(),
                format!("FROM {builder_image} AS builder"),
                add_catalog,
                format!(r#"RUN ["/bin/opm", {command}, "--cache-only"]"#),
                String::new(),
                format!("FROM {}", self.base_image),
                "COPY --from=builder /configs /configs".into(),
                "COPY --from=builder /tmp/cache /tmp/cache".into(),
            ]);
        } else {
            lines.extend([format!("FROM {}", self.base_image), add_catalog]);
        }

        if self.base_image != SCRATCH {
            lines.extend([r#"ENTRYPOINT ["/bin/opm"]"#.into(), format!("CMD [{command}]")]);
        }

        lines.push(format!("LABEL {CONFIGS_LABEL}=/configs"));
        for (key, value) in self.labels.iter() {
            lines.push(format!("LABEL {}={}", json!(key), json!(value)));
        }
        Ok(lines.join("\n") + "\n")
    }

    fn check(&self) -> Result<()> {
        ensure!(self.builder_image != Some(SCRATCH), "the builder cannot be scratch; name an image that has /bin/opm");

        // An image may be given as a build argument, such as ${BASE}, so it need not parse as a reference.
        for image in self.builder_image.into_iter().chain([self.base_image]) {
            let is_one_word = !image.is_empty() && image.chars().all(|character| character.is_ascii_graphic());
            ensure!(is_one_word, "{image:?} is no image");
        }
        Ok(())
    }
}
