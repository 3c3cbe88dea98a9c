//! Registries as this user reaches them, and the images that were built here.

use std::{path::PathBuf, slice, sync::Arc};

use anyhow::{Context as _, Result, bail};
use olm_authoring::{
    catalog::{Documents, Reader},
    image,
};
use olm_client::Failure;
use olm_oci::Image;
use olm_registry::{Config, Credentials, Images, Reference, store::Store};

use crate::{signing::SignArgs, ui};

/// The most that pulled layers may take in the user's cache.
const STORE_LIMIT: u64 = 2 << 30;

#[derive(Default, clap::Args)]
#[group(id = "registries")]
pub struct Flags {
    /// Reach registries by plain HTTP. One on loopback needs no flag
    #[arg(long, global = true, alias = "skip-tls")]
    use_http: bool,
    /// Do not check registries' certificates
    #[arg(long, global = true)]
    skip_tls_verify: bool,
}

impl Flags {
    pub fn config(&self) -> Config {
        Config { personal: true, plain_http: self.use_http, skip_tls_verify: self.skip_tls_verify, ..Config::default() }
    }
}

#[derive(clap::Args)]
pub struct Destination {
    /// The image's name
    #[arg(short, long, value_name = "IMAGE")]
    tag: Reference,
    /// Also write the image to this file, as an OCI archive
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
}

impl Destination {
    /// Saves an image where `push` will find it, and prints its name with its digest.
    pub fn keep(&self, image: &Image) -> Result<()> {
        ui::leaves("Every file is whole, old or new.");

        image::save(image, &self.tag, &built_archive(&self.tag))?;
        if let Some(archive) = &self.archive {
            image::save(image, &self.tag, archive)?;
        }
        ui::say(self.tag.pinned(&image.digest()))
    }
}

#[derive(clap::Args)]
pub struct Push {
    image: Reference,
    #[command(flatten)]
    signing: SignArgs,
}

impl Push {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let name = &self.image;
        let archive = built_archive(name);
        if !archive.exists() {
            bail!(Failure::NotFound(format!("{name} has not been built here; build it with -t {name}")));
        }
        let key = self.signing.key()?;

        ui::leaves("The registry may have some of the layers; the tag has not moved.");
        let images = Registries::new(flags)?.images;
        let credentials = Credentials::of_current_user(name);
        let image = image::load(&archive)?;
        let pinned = name.pinned(&image.digest());
        let cannot = |verb| format!("cannot {verb} {name}");

        // The tag moves last, so that a cluster that follows it never meets the image unsigned.
        if let Some(key) = &key {
            images.push(&pinned, &credentials, &image).await.with_context(|| cannot("push"))?;
            images.sign(&pinned, slice::from_ref(name), key, &credentials).await.with_context(|| cannot("sign"))?;
        }
        images.push(name, &credentials, &image).await.with_context(|| cannot("push"))?;

        if let Some(key) = &key {
            ui::note(format!("Signed with the key {}.", key.public_key().name()));
        }
        ui::say(pinned)
    }
}

pub struct Registries {
    pub images: Images,
    /// Where a source of the form `CHART[:VERSION]` is looked for.
    pub chart_repository: Option<String>,
}

impl Registries {
    pub fn new(flags: &Flags) -> Result<Self> {
        Ok(Self { images: Images::new(open_store()?, flags.config())?, chart_repository: None })
    }

    /// The documents of all these folders, files and images. The template names the images of bundles' folders.
    pub async fn read(&self, sources: &[String], image_template: Option<&str>) -> Result<Documents> {
        let reader =
            Reader { images: &self.images, image_template, chart_repository: self.chart_repository.as_deref() };

        let mut documents = Documents::default();
        for source in sources {
            reader.read(source, &mut documents).await?;
        }

        for warning in &documents.warnings {
            ui::warn(warning);
        }
        Ok(documents)
    }
}

/// The user's cache of what has been pulled.
pub fn open_store() -> Result<Arc<Store>> {
    let folder = cache_folder().join("store");
    let store = Store::open(&folder, STORE_LIMIT).with_context(|| format!("cannot use {}", folder.display()))?;
    Ok(store.into())
}

/// Where the image of this name is kept between `build` and `push`.
fn built_archive(name: &Reference) -> PathBuf {
    let file_name = olm_oci::digest(name.to_string()).replace(':', "-");
    cache_folder().join("images").join(file_name).with_extension("tar")
}

/// A folder in the user's cache, or a temporary one where there is no cache, as in a container.
fn cache_folder() -> PathBuf {
    if let Some(cache) = user_cache() {
        let folder = cache.join("kubectl-olm");
        if std::fs::create_dir_all(&folder).is_ok() {
            return folder;
        }
    }

    let user_id = rustix::process::getuid().as_raw();
    std::env::temp_dir().join(format!("kubectl-olm-{user_id}"))
}

fn user_cache() -> Option<PathBuf> {
    let path_in = |variable| std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")))
}
