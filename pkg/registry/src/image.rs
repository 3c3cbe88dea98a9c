//! Catalogs, bundles and charts from images.

mod chart;
mod in_use;
mod inspect;
mod location;
mod session;
mod signatures;
mod verifier;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, SystemTime},
};

pub use chart::{ChartArchive, PulledChart};
use in_use::CatalogsInUse;
pub use inspect::BundleFiles;
pub use location::CONFIGS_LABEL;
use location::Location;
use olm_api::Verification;
use olm_catalog::{Catalog, bundle::Directory};
use olm_oci::Image;
use olm_signature::Policy;
use rustls::pki_types::CertificateDer;
use session::{Manifest, Session};
pub use verifier::{Demand, Unsignable, Verifier};

use crate::{
    Credentials, Fault, Reference, Result, blocking, digest,
    guard::{self, Allowed},
    http::{Http, Trust},
    mirrors::Mirrors,
    repository::{Access, Repository, Scheme, Tokens},
    store::Store,
    unpack::Limits,
    work::{self, Size},
};

const CATALOG_LIMITS: Limits = Limits { download_mib: 4096, expanded_mib: 16_384, files: 500_000 };
const BUNDLE_LIMITS: Limits = Limits { download_mib: 512, expanded_mib: 1024, files: 100_000 };

#[derive(Default)]
pub struct Config {
    /// Registries whose certificates are not checked, and which may speak plain HTTP. They may be local.
    pub insecure: Vec<String>,
    /// Other local addresses that may be dialled, as [`Allowed::Listed`] takes them.
    pub local: Vec<String>,
    /// Certificate authorities to trust, as well as the usual ones.
    pub roots: Vec<CertificateDer<'static>>,
    pub mirrors: Mirrors,
    /// Which images may be read. Without one, any may, and no signature is looked for.
    pub signature_policy: Option<Policy>,
    /// For a client on its user's own machine: any address may be dialled, and one on loopback is insecure.
    pub personal: bool,
    /// Every registry may be reached by plain HTTP.
    pub plain_http: bool,
    pub skip_tls_verify: bool,
    /// How long a registry may be silent, if not for 30 seconds. An upload may take any time while it moves.
    pub read_timeout: Option<Duration>,
}

impl Config {
    fn allowed(&self) -> Allowed {
        if self.personal {
            return Allowed::Any;
        }
        Allowed::Listed([self.local.clone(), self.insecure.clone(), self.mirrors.hosts()].concat())
    }
}

/// A catalog, and a digest that changes when its source does.
#[derive(Clone)]
pub struct Loaded {
    pub digest: String,
    pub catalog: Arc<Catalog>,
    /// How it met the signature policy, if there is one. Under another name, the same digest may not meet it.
    pub verification: Option<Verification>,
}

/// A catalog as it was when its registry last answered.
pub struct LastGood {
    pub loaded: Loaded,
    pub read_at: SystemTime,
}

pub struct PulledBundle {
    /// The digest of the image.
    pub digest: String,
    pub directory: Directory,
    pub verification: Option<Verification>,
}

/// What an image turned out to hold.
pub enum Pulled {
    Bundle(Box<Directory>),
    Catalog(Arc<Catalog>),
}

/// A client for all registries.
pub struct Images {
    pub store: Arc<Store>,
    pub mirrors: Mirrors,
    pub verifier: Verifier,
    http: Http,
    tokens: Tokens,
    catalogs: CatalogsInUse,
    insecure: Vec<String>,
    personal: bool,
    plain_http: bool,
    skip_tls_verify: bool,
}

impl Images {
    pub fn new(store: Arc<Store>, config: Config) -> Result<Self> {
        let http = Http::new(&config, config.allowed())?;
        let Config { mirrors, insecure, personal, plain_http, skip_tls_verify, signature_policy, .. } = config;
        let verifier = Verifier::new(signature_policy, store.clone());

        Ok(Self {
            store,
            mirrors,
            verifier,
            http,
            tokens: Tokens::default(),
            catalogs: CatalogsInUse::default(),
            insecure,
            personal,
            plain_http,
            skip_tls_verify,
        })
    }

    pub fn allowed(&self) -> &Allowed {
        &self.http.allowed
    }

    /// Reads a catalog, unless the image is still that of `known`.
    ///
    /// A `folder` that is not empty overrides where the image says that its catalog is.
    pub async fn catalog(
        &self,
        image: &Reference,
        folder: &str,
        credentials: &Credentials,
        known: Option<&Loaded>,
    ) -> Result<Loaded> {
        let session = self.session(image, credentials)?;

        let is_poll = known.is_some() && !image.is_pinned();
        let target = if is_poll { session.digest_of_tag(&image.target).await? } else { image.target.clone() };

        let loaded = match known {
            Some(known) if known.digest == target => known.clone(),
            _ => self.read_catalog(&session, &target, folder).await?,
        };

        let record = serde_json::to_vec(&(&loaded.digest, SystemTime::now())).unwrap_or_default();
        self.store.write(&session.key(&image.to_string()), &record)?;
        Ok(loaded)
    }

    /// What [`Self::catalog`] last returned for this image and these logins, from the store alone.
    pub async fn last_good(&self, image: &Reference, folder: &str, credentials: &Credentials) -> Option<LastGood> {
        let mut session = self.session(image, credentials).ok()?;
        session.repositories.clear();

        let record = self.store.read(&session.key(&image.to_string()))?;
        let (digest, read_at): (String, SystemTime) = serde_json::from_slice(&record).ok()?;

        let loaded = self.read_catalog(&session, &digest, folder).await.ok()?;
        Some(LastGood { loaded, read_at })
    }

    pub async fn bundle(&self, image: &Reference, credentials: &Credentials) -> Result<PulledBundle> {
        let BundleFiles { digest, root, verification } = self.bundle_files(image, credentials).await?;
        let directory = work::run(Size::Small, move || Ok(Directory::read(root.path())?)).await?;

        Ok(PulledBundle { digest, directory, verification })
    }

    /// Applies the signature policy to an image of any kind, as is done before the layers of each are read.
    pub async fn verify(&self, image: &Reference, credentials: &Credentials) -> Result<Option<Verification>> {
        let manifest = self.session(image, credentials)?.resolve(&image.target).await?;

        Ok(manifest.verification)
    }

    /// A catalog if the image says where it keeps one, and otherwise a bundle.
    pub async fn catalog_or_bundle(&self, image: &Reference, credentials: &Credentials) -> Result<Pulled> {
        match self.catalog(image, "", credentials, None).await {
            Ok(loaded) => Ok(Pulled::Catalog(loaded.catalog)),
            Err(error) if error.fault == Fault::Opaque => {
                let bundle = self.bundle(image, credentials).await?;
                Ok(Pulled::Bundle(Box::new(bundle.directory)))
            }
            Err(error) => Err(error),
        }
    }

    /// The names under which an image is looked for: on its mirrors, and then on its registry.
    pub fn locations(&self, image: &Reference) -> Vec<Reference> {
        let endpoints = self.mirrors.endpoints(image).unwrap_or_default();
        endpoints.into_iter().map(|endpoint| endpoint.image).collect()
    }

    /// Whether any of these logins would be offered for an image, to its registry or to a mirror.
    pub fn has_login(&self, image: &Reference, credentials: &Credentials) -> bool {
        let Ok(session) = self.session(image, credentials) else {
            return false;
        };
        let has_own_login = session.repositories.iter().any(|repository| !repository.logins.is_empty());

        has_own_login || !credentials.lenders().is_empty()
    }

    /// Whether the registry is seen to give an image to a caller with no login.
    pub async fn is_public(&self, image: &Reference) -> bool {
        let no_logins = Credentials::default();
        let Ok(session) = self.session(image, &no_logins) else {
            return false;
        };
        session.first_success(|repository| repository.current_digest()).await.is_ok()
    }

    /// Pushes to the registry that the name gives, and never to a mirror. Returns the image's digest.
    pub async fn push(&self, name: &Reference, credentials: &Credentials, image: &Image) -> Result<String> {
        let mut session = self.session(name, credentials)?;
        session.repositories.retain(|repository| repository.image == *name);
        for repository in &mut session.repositories {
            repository.access = Access::Push;
        }

        session.first_success(|repository| repository.upload(image)).await?;
        Ok(image.digest())
    }

    async fn read_catalog(&self, session: &Session<'_>, target: &str, folder: &str) -> Result<Loaded> {
        let manifest = session.resolve(target).await?;

        // As in the store, what one set of logins fetched is never given to another.
        let key = session.key(&format!("{}/{folder}", manifest.digest));
        let catalog = match self.catalogs.get(&key) {
            Some(catalog) => catalog,
            None => self.catalogs.share(key, unpack_catalog(session, &manifest, folder).await?),
        };
        Ok(Loaded { digest: manifest.digest, catalog, verification: manifest.verification })
    }

    fn session(&self, image: &Reference, credentials: &Credentials) -> Result<Session<'_>> {
        let mut repositories = Vec::new();
        for endpoint in self.mirrors.endpoints(image)? {
            let is_insecure = endpoint.insecure || self.is_insecure_host(&endpoint.image.host);
            let trust = if is_insecure || self.skip_tls_verify { Trust::Unverified } else { Trust::Verified };

            // Even unverified, HTTPS keeps a login from whoever only listens.
            let schemes: &[Scheme] = match (self.plain_http, is_insecure) {
                (true, _) => &[Scheme::Http, Scheme::Https],
                (false, true) => &[Scheme::Https, Scheme::Http],
                (false, false) => &[Scheme::Https],
            };

            for &scheme in schemes {
                repositories.push(Repository {
                    http: &self.http,
                    tokens: &self.tokens,
                    image: endpoint.image.clone(),
                    scheme,
                    trust,
                    has_wrong_scheme: AtomicBool::new(false),
                    access: Access::Pull,
                    logins: credentials.for_image(&endpoint.image).into_iter().cloned().collect(),
                });
            }
        }

        let mut askers: String = repositories.iter().map(Repository::scope).collect();
        for lender in credentials.lenders() {
            askers.push_str(&format!(" lent by {lender:?}"));
        }
        Ok(Session {
            store: &self.store,
            verifier: &self.verifier,
            image: image.clone(),
            repositories,
            scope: digest(askers),
        })
    }

    /// The places that may have an image, by each scheme, in the order in which they are tried.
    pub(crate) fn repositories(&self, image: &Reference, logins: &Credentials) -> Result<Vec<Repository<'_>>> {
        Ok(self.session(image, logins)?.repositories)
    }

    fn is_insecure_host(&self, host: &str) -> bool {
        (self.personal && guard::is_loopback(host))
            || self.insecure.iter().any(|insecure| insecure.eq_ignore_ascii_case(host))
    }
}

async fn unpack_catalog(session: &Session<'_>, manifest: &Manifest, folder: &str) -> Result<Catalog> {
    let location = Location::find(&session.config(manifest).await?["config"], folder)?;
    let root = session.unpack(manifest, vec![location.path.clone()], CATALOG_LIMITS, Size::Large).await?;

    let scratch = session.store.scratch().to_owned();
    blocking(move || location.load(root.path(), &scratch)).await
}
