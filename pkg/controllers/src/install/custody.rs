//! Takes one object over from a Helm release, or gives it to one. Only its metadata changes.

use anyhow::Result;
use olm_api::{ClusterExtension, Key, Kind, Meta};
use olm_policy::helm::{custody, history};
use serde_json::Value;

use super::{Installer, ObjectId, Wanted};

impl Installer {
    /// Makes the live object the extension's, if it is that of the extension's release. Returns it if it is the
    /// extension's now.
    ///
    /// The write has the extension's own rights, since from then on the daemon's would do to delete the object. After
    /// a dry run, this installer's checks see the object as if it had been taken.
    pub async fn take_from_helm(&self, extension: &ClusterExtension, wanted: &Wanted) -> Result<Option<Value>> {
        let Some(live) = self.daemon.get::<Value>(&wanted.kind, &wanted.key()).await? else {
            return Ok(None);
        };
        let metadata = Meta::of(&live);

        if self.claimant.is_named_by(&metadata) {
            return Ok(Some(live));
        }
        if !custody::belongs_to(&history::release_of(extension), &wanted.kind, &metadata) {
            return Ok(None);
        }

        let taken = self.scoped.patch_seen(&wanted.kind, &metadata, custody::take(extension, &live)).await?;
        self.readings.lock().insert(ObjectId::of(wanted), Some(taken.clone()));
        Ok(Some(taken))
    }

    /// Lets go of an object, if it is the extension's. `listed_in` is the release, if its manifest lists the object.
    pub async fn give_to_helm(&self, kind: &Kind, key: &Key, listed_in: Option<&Key>) -> Result<()> {
        let Some(live) = self.daemon.get::<Value>(kind, key).await? else {
            return Ok(());
        };
        let metadata = Meta::of(&live);

        if self.claimant.is_named_by(&metadata) {
            self.daemon.patch_seen(kind, &metadata, custody::give(&live, listed_in)).await?;
        }
        Ok(())
    }
}
