//! Catalogs and bundles from images.

mod layout;
mod push;

pub use layout::CONFIGS as CONFIGS_LABEL;

use std::{fs::File, io::Read, path::PathBuf, sync::Arc, time::SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use layout::Layout;
use olm_api::Json;
use olm_catalog::{Catalog, bundle::Directory};
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use crate::{
    Credentials, Fault, Reference, Result, blocking, digest,
    guard::Allowed,
    http::Http,
    mirrors::Mirrors,
    pull::{MAX_MANIFEST, Repository, Tokens},
    reference::is_digest,
    store::Store,
    unpack::{Limits, unpack},
    work::{self, Size},
};

const CATALOG: Limits = Limits { download: 4096, expanded: 16_384, files: 500_000 };
const BUNDLE: Limits = Limits { download: 512, expanded: 1024, files: 100_000 };
const MAX_CHART: u64 = 16 << 20;
const MAX_LAYERS: usize = 256;

#[derive(Default)]
pub struct Config {
    /// Registries that speak plain HTTP. They may be local.
    pub insecure: Vec<String>,
    pub local: Vec<String>,
    pub roots: Vec<CertificateDer<'static>>,
    pub mirrors: Mirrors,
    /// For a client on its user's own machine: any address may be dialled, and one on loopback by plain HTTP.
    pub personal: bool,
    /// Every registry may be reached by plain HTTP.
    pub plain_http: bool,
    pub skip_tls_verify: bool,
    /// How long a registry may be silent, if not for 30 seconds. The time of an upload counts as silence.
    pub read_timeout: Option<std::time::Duration>,
}

/// What an image turned out to hold.
pub enum Pulled {
    Bundle(Box<Directory>),
    Catalog(Arc<Catalog>),
}

pub struct Images {
    pub store: Arc<Store>,
    http: Http,
    tokens: Tokens,
    insecure: Vec<String>,
    personal: bool,
    plain_http: bool,
    pub mirrors: Mirrors,
}

/// A catalog, and a digest that changes when its source does.
#[derive(Clone)]
pub struct Loaded {
    pub digest: String,
    pub catalog: Arc<Catalog>,
}

/// One image, as one set of logins may see it.
struct Pull<'a> {
    store: &'a Store,
    /// None when only the store is to be read.
    places: Vec<Repository<'a>>,
    scope: String,
}

impl Pull<'_> {
    /// Tries each place in turn. A refusal outranks other failures, so that it never leads to a pod.
    async fn first<'a, T, F: Future<Output = Result<T>>>(&'a self, attempt: impl Fn(&'a Repository) -> F) -> Result<T> {
        let (mut failures, mut answered) = (Vec::<crate::Error>::new(), None);
        for place in &self.places {
            if answered == Some(&place.image) {
                continue;
            }
            match attempt(place).await {
                Ok(found) => return Ok(found),
                Err(error) => {
                    answered = (error.fault != Fault::Unreachable).then_some(&place.image);
                    failures.push(error);
                }
            }
        }
        let worst = failures.iter().min_by_key(|it| it.suits_a_pod()).map_or(Fault::Unreachable, |it| it.fault);
        failures.dedup();
        Err(worst.because(failures.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")))
    }

    fn key(&self, digest: &str) -> String {
        format!("{}/{digest}", self.scope)
    }

    async fn manifest(&self, target: &str) -> Result<(String, Value)> {
        let kept = self.store.read(&self.key(target)).filter(|bytes| digest(bytes) == target);
        let bytes = match kept {
            Some(bytes) => bytes,
            None => {
                let bytes = self.first(|place| place.manifest(target)).await?;
                if is_digest(target) && digest(&bytes) != target {
                    return Err(Fault::Invalid.because(format!("manifest {target} does not match its digest")));
                }
                self.store.write(&self.key(&digest(&bytes)), &bytes)?;
                bytes
            }
        };
        Ok((
            digest(&bytes),
            crate::small_json(&bytes)
                .ok_or_else(|| Fault::Invalid.because("its manifest is not JSON, or has too many values"))?,
        ))
    }

    /// The digest of what a tag or digest names, and the manifest for this platform, or else for any.
    async fn resolve(&self, target: &str) -> Result<(String, Value)> {
        let (top, mut manifest) = self.manifest(target).await?;
        let here = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            other => other,
        };
        for _ in 0..3 {
            let rank = |it: &&Value| {
                (!matches!(it.text("/platform/os"), "linux" | ""), it.text("/platform/architecture") != here)
            };
            let Some(chosen) =
                manifest.list("/manifests").iter().filter(|it| is_digest(it.text("/digest"))).min_by_key(rank)
            else {
                break;
            };
            manifest = self.manifest(chosen.text("/digest")).await?.1;
        }
        if manifest["layers"].is_array() {
            Ok((top, manifest))
        } else {
            Err(Fault::Opaque.because("its manifest lists no layers"))
        }
    }

    async fn blob(&self, descriptor: &Value) -> Result<File> {
        let (digest, size) = (descriptor.text("/digest"), descriptor["size"].as_u64().unwrap_or(0));
        if !is_digest(digest) {
            return Err(Fault::Invalid.because("its manifest has a malformed digest"));
        }
        let key = self.key(digest);
        let _turn = self.store.turn(&key).await;
        match self.store.file(&key) {
            Some(file) if crate::pull::has_digest(file.try_clone()?, digest).await? => Ok(file),
            _ => self.first(|place| place.blob(self.store, &key, digest, size)).await,
        }
    }

    async fn config(&self, manifest: &Value) -> Result<Value> {
        if manifest["config"]["size"].as_u64() > Some(MAX_MANIFEST as u64) {
            return Err(
                Fault::Invalid.because(format!("its config is larger than the limit of {} MiB", MAX_MANIFEST >> 20))
            );
        }

        let mut bytes = Vec::new();
        self.blob(&manifest["config"]).await?.take(MAX_MANIFEST as u64).read_to_end(&mut bytes)?;
        Ok(crate::small_json(&bytes).unwrap_or_default())
    }

    /// A layer's own `urls` are never used.
    async fn unpack(
        &self,
        manifest: &Value,
        wanted: Vec<PathBuf>,
        limits: Limits,
        work: Size,
    ) -> Result<tempfile::TempDir> {
        let layers = manifest.list("/layers");
        let size = layers.iter().filter_map(|layer| layer["size"].as_u64()).fold(0, u64::saturating_add);
        if size > limits.download << 20 || layers.len() > MAX_LAYERS {
            return Err(Fault::Invalid
                .because(format!("it is past the limit of {} MiB or {MAX_LAYERS} layers", limits.download)));
        }
        let downloads: Vec<_> = layers.iter().map(|layer| self.blob(layer)).collect();
        let files: Vec<_> = stream::iter(downloads).buffered(3).try_collect().await?;
        let folder = tempfile::tempdir_in(self.store.scratch())?;
        work::run(work, move || unpack(files, &wanted, folder.path(), limits).map(|()| folder)).await
    }

    async fn catalog(&self, target: &str, folder: &str) -> Result<Loaded> {
        let (digest, manifest) = self.resolve(target).await?;
        let layout = Layout::of(&self.config(&manifest).await?["config"], folder)?;
        let (root, scratch) = (
            self.unpack(&manifest, vec![layout.path.clone()], CATALOG, Size::Large).await?,
            self.store.scratch().to_owned(),
        );
        Ok(Loaded { digest, catalog: blocking(move || layout.load(root.path(), &scratch)).await?.into() })
    }
}

impl Images {
    pub fn new(store: Arc<Store>, config: Config) -> Result<Self> {
        let Config { insecure, mut local, roots, mirrors, personal, plain_http, skip_tls_verify, read_timeout } =
            config;
        local.extend(personal.then(|| Allowed::ANY.into()));
        let allowed = Allowed(local.into_iter().chain(insecure.clone()).chain(mirrors.hosts()).collect());
        Ok(Self {
            store,
            http: Http::new(allowed, roots, skip_tls_verify, read_timeout)?,
            tokens: Tokens::default(),
            insecure,
            personal,
            plain_http,
            mirrors,
        })
    }

    pub fn allowed(&self) -> &Allowed {
        &self.http.allowed
    }

    fn pull<'a>(&'a self, image: &Reference, credentials: &'a Credentials) -> Result<Pull<'a>> {
        let mut places = Vec::new();
        for endpoint in self.mirrors.endpoints(image)? {
            let is_loopback = ["localhost", "127.0.0.1", "[::1]"].iter().any(|it| {
                endpoint.image.host.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
            });
            let plain = self.plain_http
                || (self.personal && is_loopback)
                || endpoint.insecure
                || self.insecure.iter().any(|host| host.eq_ignore_ascii_case(&endpoint.image.host));
            for scheme in plain.then_some("http").into_iter().chain(["https"]) {
                let (image, logins) = (endpoint.image.clone(), credentials.for_image(&endpoint.image));
                places.push(Repository {
                    http: &self.http,
                    tokens: &self.tokens,
                    image,
                    scheme,
                    logins,
                    actions: "pull",
                });
            }
        }
        Ok(Pull { store: &self.store, scope: digest(places.iter().map(Repository::scope).collect::<String>()), places })
    }

    /// Reads a catalog, unless the image is still that of `known`. `folder` overrides where the image says it is.
    pub async fn catalog(
        &self,
        image: &Reference,
        folder: &str,
        credentials: &Credentials,
        known: Option<&Loaded>,
    ) -> Result<Loaded> {
        let pull = self.pull(image, credentials)?;
        let now = match known {
            Some(_) if !image.is_pinned() => match pull.first(|place| place.head()).await? {
                digest if is_digest(&digest) => digest,
                _ => pull.manifest(&image.target).await?.0,
            },
            _ => image.target.clone(),
        };
        let loaded = match known.filter(|known| known.digest == now) {
            Some(known) => known.clone(),
            None => pull.catalog(&now, folder).await?,
        };
        let record = (&loaded.digest, SystemTime::now());
        self.store.write(&pull.key(&image.to_string()), &serde_json::to_vec(&record).unwrap_or_default())?;
        Ok(loaded)
    }

    /// Whether any of these logins would be offered for an image, to its registry or to a mirror.
    pub fn has_login(&self, image: &Reference, credentials: &Credentials) -> bool {
        self.pull(image, credentials).is_ok_and(|pull| pull.places.iter().any(|place| !place.logins.is_empty()))
    }

    /// Whether the registry is seen to give an image to a caller with no login.
    pub async fn is_public(&self, image: &Reference) -> bool {
        let no_logins = Credentials::default();
        let Ok(pull) = self.pull(image, &no_logins) else { return false };
        pull.first(|place| place.head()).await.is_ok()
    }

    /// The catalog as it was last read, and when that was, from the store alone.
    pub async fn last_good(
        &self,
        image: &Reference,
        folder: &str,
        credentials: &Credentials,
    ) -> Option<(Loaded, SystemTime)> {
        let pull = Pull { places: Vec::new(), ..self.pull(image, credentials).ok()? };
        let (digest, read_at): (String, _) =
            serde_json::from_slice(&self.store.read(&pull.key(&image.to_string()))?).ok()?;
        Some((pull.catalog(&digest, folder).await.ok()?, read_at))
    }

    /// A catalog if the image says where it keeps one, and otherwise a bundle.
    pub async fn any(&self, image: &Reference, credentials: &Credentials) -> Result<Pulled> {
        match self.catalog(image, "", credentials, None).await {
            Err(error) if error.fault == Fault::Opaque => {
                Ok(Pulled::Bundle(self.bundle(image, credentials).await?.1.into()))
            }
            other => other.map(|loaded| Pulled::Catalog(loaded.catalog)),
        }
    }

    /// The digest of an image and its packed Helm chart, if it is one.
    pub async fn chart(&self, image: &Reference, credentials: &Credentials) -> Result<Option<(String, Vec<u8>)>> {
        let pull = self.pull(image, credentials)?;
        let (digest, manifest) = pull.resolve(&image.target).await?;
        let is_chart = |layer: &&Value| layer["mediaType"] == "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
        let Some(layer) = manifest.list("/layers").iter().find(is_chart) else { return Ok(None) };
        if layer["size"].as_u64() > Some(MAX_CHART) {
            return Err(Fault::Invalid.because(format!("the chart is past the limit of {} MiB", MAX_CHART >> 20)));
        }
        let mut archive = Vec::new();
        pull.blob(layer).await?.read_to_end(&mut archive)?;
        Ok(Some((digest, archive)))
    }

    /// A bundle, and the digest of its image.
    pub async fn bundle(&self, image: &Reference, credentials: &Credentials) -> Result<(String, Directory)> {
        let pull = self.pull(image, credentials)?;
        let (digest, manifest) = pull.resolve(&image.target).await?;
        let root = pull.unpack(&manifest, vec!["manifests".into(), "metadata".into()], BUNDLE, Size::Small).await?;
        Ok((digest, work::run(Size::Small, move || Ok(Directory::read(root.path())?)).await?))
    }
}
