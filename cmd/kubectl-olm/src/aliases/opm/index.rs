//! `opm index add`. The image holds a file-based catalog, where upstream's holds a SQLite database.
//!
//! A Makefile goes on to push the image with its container engine, so that engine has to build it.

use std::{fs, path::Path, process::Command};

use anyhow::{Context as _, Result, ensure};
use olm_api::StringMap;
use olm_authoring::dockerfile::{Dockerfile, OPM_IMAGE};
use olm_registry::Reference;

use crate::{
    catalog::authoring::{ModeFlag, Sources, write_folder},
    registries::Flags,
    ui::Encoding,
};

const CATALOG_FOLDER: &str = "catalog";
const WITHOUT_ENGINE: &str = "`kubectl olm catalog build` and `catalog push` need no container engine";

#[derive(clap::Args)]
pub struct Add {
    /// The bundles' images, with commas between them
    #[arg(short, long, required = true, value_delimiter = ',')]
    bundles: Vec<String>,
    /// The catalog to add them to
    #[arg(short, long, value_name = "IMAGE")]
    from_index: Option<String>,
    /// The new image's name
    #[arg(short, long, value_name = "IMAGE", required_unless_present = "generate")]
    tag: Option<String>,
    /// Where the edges between the bundles come from
    #[arg(long, default_value = "replaces")]
    mode: ModeFlag,
    /// The image that serves the catalog
    #[arg(short = 'i', long, default_value = OPM_IMAGE)]
    binary_image: String,
    /// The program that builds the image
    #[arg(short, long, default_value = "podman", short_alias = 'u', alias = "build-tool")]
    container_tool: String,
    /// Bundles are always pulled straight from their registries.
    #[arg(short, long, hide = true)]
    pull_tool: Option<String>,
    #[arg(long, hide = true)]
    debug: bool,
    #[arg(long, hide = true)]
    enable_alpha: bool,
    // These are taken only so that they can be refused with an alternative.
    #[arg(long, hide = true)]
    generate: bool,
    #[arg(short = 'd', long, hide = true)]
    out_dockerfile: Option<String>,
    #[arg(long, hide = true)]
    overwrite_latest: bool,
    #[arg(long, hide = true)]
    permissive: bool,
}

impl Add {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        self.refuse_what_is_not_offered()?;
        let tag = self.tag.as_deref().unwrap_or_default();
        tag.parse::<Reference>()?;

        let sources = self.from_index.iter().chain(&self.bundles).cloned().collect();
        let documents = Sources::new(sources, self.mode).read_valid(flags).await?;

        // The manifests stay inline and there is no cache, since older servers know neither CSV metadata nor caches.
        let dockerfile = Dockerfile {
            folder: CATALOG_FOLDER,
            base_image: &self.binary_image,
            builder_image: None,
            labels: StringMap::default(),
        };

        let context = tempfile::tempdir()?;
        write_folder(&documents.all, &context.path().join(CATALOG_FOLDER), Encoding::Json)?;
        fs::write(context.path().join("Dockerfile"), dockerfile.text()?)?;
        build(&self.container_tool, tag, context.path())
    }

    fn refuse_what_is_not_offered(&self) -> Result<()> {
        ensure!(
            !self.generate && self.out_dockerfile.is_none(),
            "--generate and --out-dockerfile are not offered; \
             use `kubectl olm catalog render --link --output-dir FOLDER` and `opm generate dockerfile FOLDER`"
        );
        ensure!(
            !self.overwrite_latest,
            "--overwrite-latest is not offered; list all the bundles in --bundles, and leave out --from-index"
        );
        ensure!(!self.permissive, "--permissive is not offered; leave faulty bundles out of --bundles");
        ensure!(self.container_tool != "none", "`index add` needs docker or podman; {WITHOUT_ENGINE}");
        Ok(())
    }
}

fn build(tool: &str, tag: &str, context: &Path) -> Result<()> {
    let status = Command::new(tool).args(["build", "--tag", tag]).arg(context).status();
    let status = status.with_context(|| format!("cannot run {tool} ({WITHOUT_ENGINE})"))?;

    ensure!(status.success(), "`{tool} build` failed; {WITHOUT_ENGINE}");
    Ok(())
}
