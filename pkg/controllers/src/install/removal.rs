//! Removes one object, or lets go of it. Removal has the daemon's rights, since a scoped account may be gone by then.

use anyhow::Result;
use olm_api::{
    Kind, Meta, Resource,
    builtin::{Crd, Partial},
    json, kind, labels,
};
use olm_policy::removal::{self, Depth, Fate};
use olm_render::extension::{forget_v0, forget_v1};
use olm_runtime::{Store, client::found};
use serde_json::json;

use super::Installer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrdProgress {
    Gone,
    /// It stays, and its caller has yet to [disown](Installer::disown) it.
    Kept,
    /// It, or a resource of it, is waiting for finalizers. Those need the operator to be running.
    Going,
}

impl Installer {
    /// Deletes an object that the install no longer wants, unless it is not the install's alone.
    pub async fn remove(&self, kind: &Kind, object: &Meta) -> Result<()> {
        match removal::fate(&self.claimant, object, &self.census(kind, object).await) {
            Fate::Delete if !object.is_deleting() => self.delete_unless_denied(kind, object).await?,
            Fate::Delete | Fate::Leave => {}
            Fate::Disown => self.disown(kind, object).await?,
            Fate::HandTo(heir) => {
                let patch = json!({"metadata": {"labels": labels::owned_by(&kind::CSV, &heir)}});
                found(self.daemon.patch_seen(kind, object, patch).await)?;
            }
        }
        Ok(())
    }

    /// Removes the cached objects under an index key that are unwanted.
    pub async fn remove_where<T: Resource>(
        &self,
        store: &Store<T>,
        index_key: &str,
        is_unwanted: impl Fn(&Meta) -> bool,
    ) -> Result<()> {
        for object in store.indexed(index_key) {
            if is_unwanted(object.meta()) {
                self.remove(&store.kind, object.meta()).await?;
            }
        }
        Ok(())
    }

    /// Takes the marks of the install's API off an object that stays.
    pub async fn disown(&self, kind: &Kind, object: &Meta) -> Result<()> {
        let marked = json!({"metadata": object});
        let mut unmarked = marked.clone();

        if self.claimant.is_extension() {
            forget_v1(&mut unmarked);
        } else {
            forget_v0(&mut unmarked);
        }

        found(self.daemon.patch_seen(kind, object, json::diff(&marked, &unmarked)).await)?;
        Ok(())
    }

    /// Makes another CSV an owner of an object beside it, so that garbage collection spares the object.
    pub async fn bequeath(&self, kind: &Kind, object: &Meta, heir: &Meta) -> Result<()> {
        let mut owners = object.owner_references.clone();
        owners.push(heir.as_owner(&kind::CSV));

        found(self.daemon.patch_seen(kind, object, json!({"metadata": {"ownerReferences": owners}})).await)?;
        Ok(())
    }

    /// Takes an owner's reference off an object, so that garbage collection spares the object. Its labels stay, so an
    /// operator that ships it later can take it up again.
    pub async fn orphan(&self, kind: &Kind, object: &Meta, owner: &Meta) -> Result<()> {
        let mut owners = object.owner_references.clone();
        owners.retain(|reference| reference.uid != owner.uid);

        found(self.daemon.patch_seen(kind, object, json!({"metadata": {"ownerReferences": owners}})).await)?;
        Ok(())
    }

    /// Deletes what may go of a CRD and its resources.
    pub async fn remove_crd(&self, crd: &Crd, depth: &Depth) -> Result<CrdProgress> {
        if crd.metadata.is_deleting() {
            return Ok(CrdProgress::Going);
        }

        let resource_kind = crd.stored_kind();
        let listed = match depth {
            Depth::Purge(_) => self.daemon.list(&resource_kind, "", "").await,
            Depth::KeepResources => self.daemon.page(&resource_kind, "", "", None).await.map(|page| page.items),
        };
        let resources = match listed {
            Ok(resources) => Some(resources.iter().map(Meta::of).collect::<Vec<_>>()),
            Err(error) if error.is_unanswered() => return Err(error.into()),
            Err(_) => None,
        };

        let census = self.census(&kind::CRD, &crd.metadata).await;
        let removal = removal::of_crd(&self.claimant, crd, resources.as_deref(), depth, &census);

        if removal.kept_because.is_none() {
            self.daemon.delete(&kind::CRD, &crd.metadata).await?;

            let remains = self.daemon.get::<Partial>(&kind::CRD, &crd.metadata.key()).await?.is_some();
            return Ok(if remains { CrdProgress::Going } else { CrdProgress::Gone });
        }

        for resource in removal.purged.iter().filter(|resource| !resource.is_deleting()) {
            self.daemon.delete(&resource_kind, resource).await?;
        }
        Ok(if removal.purged.is_empty() { CrdProgress::Kept } else { CrdProgress::Going })
    }
}
