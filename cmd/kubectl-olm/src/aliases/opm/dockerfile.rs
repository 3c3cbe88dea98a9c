//! `opm generate dockerfile`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use olm_authoring::{
    dockerfile::{Dockerfile, OPM_IMAGE},
    files::Output,
};

use crate::catalog::authoring::Labels;

#[derive(clap::Args)]
#[group(id = "dockerfile-flags")]
pub struct Generate {
    /// The catalog's folder
    folder: PathBuf,
    /// The image that serves the catalog, or `scratch`
    #[arg(short = 'i', long, default_value = OPM_IMAGE)]
    base_image: String,
    /// The image that makes the server's cache. By default it is upstream's opm
    #[arg(short, long)]
    builder_image: Option<String>,
    /// One image for both
    #[arg(long, conflicts_with = "base_image")]
    binary_image: Option<String>,
    #[command(flatten)]
    labels: Labels,
}

impl Generate {
    pub fn run(self) -> Result<()> {
        let folder = &self.folder;
        ensure!(folder.is_dir(), "{} is no folder; make the catalog's folder first", folder.display());

        let name = folder.file_name().and_then(|name| name.to_str());
        let name = name.with_context(|| format!("{} does not end in the folder's name", folder.display()))?;
        let path = folder.with_file_name(format!("{name}.Dockerfile"));
        ensure!(!path.exists(), "{} exists; remove it to have it written again", path.display());

        let dockerfile = Dockerfile {
            folder: name,
            base_image: self.binary_image.as_ref().unwrap_or(&self.base_image),
            builder_image: Some(self.builder_image.as_deref().or(self.binary_image.as_deref()).unwrap_or(OPM_IMAGE)),
            labels: self.labels.parse()?,
        };

        let mut output = Output::default();
        output.add(path, dockerfile.text()?);
        output.write()
    }
}
