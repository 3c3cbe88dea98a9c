//! Charts that are in no catalog, and that a ClusterExtension or a preview names by their repository.
//!
//! Nothing is shared between those who ask. Each brings its own login, and each extension has its own [`Follower`].

mod download;
mod follower;

use std::{collections::HashMap, sync::Arc};

use olm_api::{ClusterExtension, Key, extension::ChartSource};
use olm_catalog::chart::Published;
use olm_policy::extension::chart_source::Listing;
use olm_registry::{
    ChartArchive, Fault, Result,
    charts::{Address, OCI_SCHEME, image_at},
    work::{self, Owner},
};
use olm_runtime::{Client, Queue};
use parking_lot::Mutex;

use self::follower::Follower;
pub use self::follower::Polling;
use super::{Access, Fetching, logins::Logins};

/// A chart, and who asks for it.
#[derive(Clone)]
pub struct ChartRequest {
    pub source: ChartSource,
    /// Where the Secret with the login is.
    pub namespace: String,
    /// Reads that Secret.
    pub reader: Client,
    /// Whether the daemon's own logins may be used too. Whoever has fewer rights than the daemon could otherwise have
    /// it fetch any private chart.
    pub is_admins: bool,
}

pub struct ChartRepositories {
    reader: Reader,
    /// By the key of the extension.
    followers: Mutex<HashMap<Key, Follower>>,
}

impl ChartRepositories {
    pub fn new(access: Arc<Access>) -> Self {
        Self { reader: Reader { access }, followers: Mutex::default() }
    }

    /// Asks the repository now. This and [`Self::download`] are for a caller that is no reconcile, and so may wait.
    pub async fn versions(&self, request: &ChartRequest) -> Result<Vec<Published>> {
        let logins = self.reader.logins_in_secrets(request).await?;

        self.reader.versions(request, logins).await
    }

    /// Fetches one of [`Self::versions`] now.
    pub async fn download(&self, request: &ChartRequest, published: &Published) -> Result<ChartArchive> {
        self.reader.archive(request, published).await
    }

    /// Keeps the versions of an extension's chart listed, and queues the extension when there is news of them.
    pub fn follow(&self, extension: &ClusterExtension, request: ChartRequest, polling: Polling, queue: &Arc<Queue>) {
        let key = extension.metadata.key();
        let mut followers = self.followers.lock();

        match followers.get_mut(&key) {
            Some(follower) if follower.serves(extension) => follower.update(extension, polling),
            _ => {
                let follower = Follower::start(self.reader.clone(), extension, request, polling, queue.clone());
                followers.insert(key, follower);
            }
        }
    }

    /// What is known of the versions of a followed chart.
    pub fn listing(&self, extension: &ClusterExtension) -> Listing {
        let followers = self.followers.lock();
        let follower = followers.get(&extension.metadata.key()).filter(|follower| follower.serves(extension));

        follower.map(Follower::listing).unwrap_or_default()
    }

    /// One version of a followed chart, or else how its download is going. The extension is queued when that changes.
    pub fn archive(&self, extension: &Key, published: &Published) -> Result<ChartArchive, Fetching> {
        let downloads = self.followers.lock().get(extension).map(|follower| follower.downloads.clone());

        downloads.ok_or_else(|| Fetching::Failed("its repository has not been read".into()))?.get(published)
    }

    pub fn forget(&self, extension: &Key) {
        self.followers.lock().remove(extension);
    }
}

/// Asks repositories, with the logins that a request has a right to.
#[derive(Clone)]
struct Reader {
    access: Arc<Access>,
}

impl Reader {
    /// The Secrets that [`Self::logins_in_secrets`] reads.
    fn secrets(&self, request: &ChartRequest) -> Vec<Key> {
        let own = request.own_secret().ok().flatten();

        own.into_iter().chain(self.global_secret(request).cloned()).collect()
    }

    /// A pull secret is for registries, so the daemon's own is never sent to a web server.
    fn global_secret(&self, request: &ChartRequest) -> Option<&Key> {
        let is_in_registry = request.source.repository.starts_with(OCI_SCHEME);

        if request.is_admins && is_in_registry { self.access.global_secret.as_ref() } else { None }
    }

    async fn logins_in_secrets(&self, request: &ChartRequest) -> Result<Logins> {
        let mut logins = Logins::default();

        if let Some(secret) = request.own_secret()? {
            logins.add_repository_secret(&request.reader, &secret, Address::of(&request.source)?.host()).await?;
        }
        if let Some(secret) = self.global_secret(request) {
            logins.add_secret(&self.access.client, secret).await?;
        }
        Ok(logins)
    }

    async fn versions(&self, request: &ChartRequest, mut logins: Logins) -> Result<Vec<Published>> {
        let address = Address::of(&request.source)?;
        if request.is_admins
            && let Some(image) = address.image()
        {
            self.access.add_lent_logins(&mut logins, image).await;
        }

        let pin = request.source.version.as_deref();
        let listing = self.access.images.chart_versions(&address, pin, &logins.credentials);
        work::on_behalf_of(request.owner(), listing).await.map_err(|error| logins.explain(error))
    }

    async fn archive(&self, request: &ChartRequest, published: &Published) -> Result<ChartArchive> {
        let address = Address::of(&request.source)?;
        let mut logins = self.logins_in_secrets(request).await?;
        if request.is_admins && address.image().is_some() {
            self.access.add_lent_logins(&mut logins, &image_at(&published.location)?).await;
        }

        let download = self.access.images.chart_archive(&address, published, &logins.credentials);
        work::on_behalf_of(request.owner(), download).await.map_err(|error| logins.explain(error))
    }
}

impl ChartRequest {
    fn own_secret(&self) -> Result<Option<Key>> {
        let Some(name) = &self.source.secret_name else {
            return Ok(None);
        };

        if self.namespace.is_empty() {
            return Err(Fault::Invalid.because(format!("its Secret {name} needs spec.namespace, to say where it is")));
        }
        Ok(Some(Key::new(&self.namespace, name)))
    }

    fn owner(&self) -> Owner {
        if self.is_admins { Owner::Admin } else { Owner::Tenant { namespace: self.namespace.clone() } }
    }
}
