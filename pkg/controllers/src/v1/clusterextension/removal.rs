//! Removes an extension's objects: those that an upgrade has dropped, or all of them when it is deleted.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use anyhow::Result;
use olm_api::{
    ClusterExtension, Key, Kind, Meta,
    builtin::Crd,
    extension::{FINALIZER, PURGE},
    json, kind,
};
use olm_policy::{
    extension::{
        hooks,
        state::{Item, Revision},
    },
    removal::{Depth, Scope},
    update,
};
use olm_render::extension::phase;
use olm_runtime::ApiError;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Context, helm_release,
    hooks::DeleteHooks,
    objects::locate,
    records::{self, StoredState},
};
use crate::{
    apply,
    install::{CrdProgress, Installer},
};

/// How far the uninstall of each extension has come.
///
/// An attempt that started from the first object again would need every one of its requests to succeed. On an API
/// server that fails now and then, a large extension would never be let go.
#[derive(Default)]
pub(super) struct Uninstalls(Mutex<HashMap<Key, Uninstall>>);

#[derive(Default)]
struct Uninstall {
    /// Tells the extension from a later one of its name.
    uid: String,
    /// The items that each sweep has seen to.
    done: HashMap<Sweep, BTreeSet<Item>>,
}

/// The passes of an uninstall over lists of objects, in their order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sweep {
    /// Removes the inventory.
    Objects,
    /// Removes the Jobs and Pods of earlier hooks.
    HookPods,
    /// Sees that the inventory has gone.
    Lingering,
    /// Removes all that hooks have left.
    Leftovers,
}

impl Uninstalls {
    /// Those of a sweep's items that have yet to be seen to.
    fn begin(&self, extension: &Meta, sweep: Sweep, items: &BTreeSet<Item>) -> BTreeSet<Item> {
        let mut uninstalls = self.0.lock();
        let uninstall = uninstalls.entry(extension.key()).or_default();

        if uninstall.uid != extension.uid {
            *uninstall = Uninstall { uid: extension.uid.clone(), done: HashMap::new() };
        }
        items.difference(uninstall.done.entry(sweep).or_default()).cloned().collect()
    }

    /// Does nothing for an extension that is only being upgraded.
    fn note_done(&self, extension: &Meta, sweep: Sweep, item: Item) {
        if let Some(uninstall) = self.0.lock().get_mut(&extension.key())
            && uninstall.uid == extension.uid
        {
            uninstall.done.entry(sweep).or_default().insert(item);
        }
    }

    pub fn forget(&self, extension: &Key) {
        self.0.lock().remove(extension);
    }
}

struct Remover<'a> {
    context: &'a Context,
    extension: &'a ClusterExtension,
    installer: &'a Installer,
    depth: Depth,
}

impl Remover<'_> {
    /// The object, if it exists and is still the extension's.
    async fn find(&self, item: &Item) -> Result<Option<(Kind, Value)>> {
        let Some(kind) = locate(self.context, &item.api_version, &item.kind, &[]).await? else {
            return Ok(None);
        };
        let live = self.context.client.get::<Value>(&kind, &item.key()).await?;
        let is_own = |live: &Value| self.installer.claimant().is_named_by(&Meta::of(live));

        Ok(live.filter(is_own).map(|live| (kind, live)))
    }

    async fn remove_crd(&self, item: &Item) -> Result<CrdProgress> {
        let Some((_, live)) = self.find(item).await? else {
            return Ok(CrdProgress::Gone);
        };
        let crd: Crd = json::decode(&live)?;

        let progress = if self.extension.hands_over() {
            CrdProgress::Kept
        } else {
            self.installer.remove_crd(&crd, &self.depth).await?
        };
        if progress != CrdProgress::Kept {
            return Ok(progress);
        }

        // The label goes last, since it is how a later attempt knows that something is left to do.
        let mut metadata = crd.metadata.clone();
        if self.extension.metadata.is_deleting() && !self.extension.hands_over() {
            metadata = self.installer.stop_converting(&crd).await?.unwrap_or(metadata);
        }
        self.installer.disown(&kind::CRD, &metadata).await?;
        Ok(CrdProgress::Kept)
    }

    /// Returns whether the object stays the extension's. One that holds an admin's values does until the uninstall, so
    /// that a rollback finds them.
    async fn remove_object(&self, item: &Item) -> Result<bool> {
        let Some((kind, live)) = self.find(item).await? else {
            return Ok(false);
        };
        let has_edited_values = update::has_edited_values(&kind, &live);
        if has_edited_values && !self.extension.metadata.is_deleting() {
            return Ok(true);
        }

        // Going back to a Subscription is no uninstall.
        if has_edited_values && self.extension.hands_over() {
            self.installer.disown(&kind, &Meta::of(&live)).await?;
        } else {
            self.installer.remove(&kind, &Meta::of(&live)).await?;
        }
        Ok(false)
    }

    /// CRDs go first, while the operator still runs their resources' finalizers, and the rest from the last phase to
    /// the first. Returns the items that are left.
    async fn remove(&self, items: BTreeSet<Item>) -> Result<BTreeSet<Item>> {
        let (crds, mut others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.kind == kind::CRD.kind);
        let mut left = BTreeSet::new();

        for crd in crds {
            if self.remove_crd(&crd).await? == CrdProgress::Going {
                left.insert(crd);
            } else {
                self.context.uninstalls.note_done(&self.extension.metadata, Sweep::Objects, crd);
            }
        }
        if !left.is_empty() {
            left.extend(others);
            return Ok(left);
        }

        others.sort_by_key(|item| (Reverse(phase(&item.kind)), !self.context.rbac.aggregates(&item.name)));
        for item in others {
            if self.remove_object(&item).await? {
                left.insert(item);
            } else {
                self.context.uninstalls.note_done(&self.extension.metadata, Sweep::Objects, item);
            }
        }
        Ok(left)
    }

    /// Removes all that is left of an inventory. Returns what it is waiting for.
    async fn remove_all(&self, inventory: &BTreeSet<Item>) -> Result<Option<String>> {
        let remaining = self.context.uninstalls.begin(&self.extension.metadata, Sweep::Objects, inventory);
        let left = self.remove(remaining).await?;

        Ok(left.iter().min_by_key(|item| item.kind != kind::CRD.kind).map(waiting_for_deletion))
    }

    /// Describes the first of the items that has been deleted, and that a finalizer or a grace period holds back.
    async fn first_lingering(&self, items: &BTreeSet<Item>) -> Result<Option<String>> {
        let uninstalls = &self.context.uninstalls;

        for item in uninstalls.begin(&self.extension.metadata, Sweep::Lingering, items) {
            if self.find(&item).await?.is_some_and(|(_, live)| Meta::of(&live).is_deleting()) {
                return Ok(Some(waiting_for_deletion(&item)));
            }
            uninstalls.note_done(&self.extension.metadata, Sweep::Lingering, item);
        }
        Ok(None)
    }

    /// Deletes what hooks have left behind if it holds no data, and lets go of the rest.
    async fn remove_leftovers(&self, sweep: Sweep, items: &BTreeSet<Item>) -> Result<()> {
        let uninstalls = &self.context.uninstalls;

        for item in uninstalls.begin(&self.extension.metadata, sweep, items) {
            if let Some((kind, live)) = self.find(&item).await? {
                if hooks::is_disposable(&item.kind) && !self.extension.hands_over() {
                    self.installer.remove(&kind, &Meta::of(&live)).await?;
                } else {
                    self.installer.disown(&kind, &Meta::of(&live)).await?;
                }
            }
            uninstalls.note_done(&self.extension.metadata, sweep, item);
        }
        Ok(())
    }

    /// Removes an extension's objects between its delete hooks. Returns what it is waiting for.
    async fn uninstall(&self, stored: StoredState) -> Result<Option<String>> {
        let inventory = stored.state.inventory.clone();
        let mut hooks = DeleteHooks::begin(self.context, self.extension, self.installer, stored).await?;

        if let Some(hook) = hooks.run_first().await? {
            return Ok(Some(hook));
        }

        // Helm leaves CRDs, so a post-delete hook may count on them. A purge needs the operator, and cannot wait.
        let crds_go_last = hooks.has_last() && matches!(self.depth, Depth::KeepResources);
        let (last_crds, inventory): (BTreeSet<_>, BTreeSet<_>) =
            inventory.into_iter().partition(|item| crds_go_last && item.kind == kind::CRD.kind);

        if !hooks.are_objects_gone() {
            if let Some(object) = self.remove_all(&inventory).await? {
                return Ok(Some(object));
            }

            if hooks.has_last() {
                // A volume claim does not go while a pod has it, even one that has ended.
                let mut with_pods = hooks.leftovers().await;
                with_pods.retain(|item| item.kind == "Job" || item.kind == kind::POD.kind);
                self.remove_leftovers(Sweep::HookPods, &with_pods).await?;

                if hooks.awaits_objects()
                    && let Some(object) = self.first_lingering(&inventory).await?
                {
                    return Ok(Some(format!("{object} before the post-delete hooks")));
                }
            }
        }

        if let Some(hook) = hooks.run_last().await? {
            return Ok(Some(hook));
        }
        self.remove_leftovers(Sweep::Leftovers, &hooks.leftovers().await).await?;
        self.remove_all(&last_crds).await
    }
}

fn waiting_for_deletion(item: &Item) -> String {
    format!("waiting for {} {} to be deleted", item.kind, item.key())
}

/// Removes what the inventory has beyond the current items, and returns the new inventory.
pub(super) async fn remove_dropped(
    context: &Context,
    extension: &ClusterExtension,
    installer: &Installer,
    inventory: &BTreeSet<Item>,
    mut current: BTreeSet<Item>,
) -> Result<BTreeSet<Item>> {
    let mut dropped = inventory - &current;
    dropped.retain(|item| !current.iter().any(|wanted| item.is_same_object(wanted)));

    let remover = Remover { context, extension, installer, depth: Depth::KeepResources };
    current.extend(remover.remove(dropped).await?);
    Ok(current)
}

fn depth(context: &Context, extension: &ClusterExtension, installer: &Installer) -> Depth {
    if extension.metadata.annotation(PURGE) != "true" {
        return Depth::KeepResources;
    }

    let deployments = context.deployments.within(&extension.spec.namespace);
    let own = deployments.iter().find(|deployment| installer.claimant().is_named_by(&deployment.metadata));

    Depth::Purge(Scope::of_extension(extension, own.map(AsRef::as_ref)))
}

pub(super) enum Progress {
    Done,
    WaitingFor(String),
}

/// Removes the objects and records of an extension that is being deleted, and then lets it go.
pub(super) async fn finalize(context: &Context, extension: &ClusterExtension) -> Result<Progress> {
    if !extension.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
        return Ok(Progress::Done);
    }

    let installer = context.installer(extension, &Revision::default());
    let depth = depth(context, extension, &installer);
    let remover = Remover { context, extension, installer: &installer, depth };

    match StoredState::load(context, extension).await {
        Ok(stored) => {
            if let Some(csv) = &stored.state.adopting
                && !extension.hands_over()
            {
                context.adoption.finish(extension, csv).await?;
            }

            let has_history = !stored.state.is_empty();
            if let Some(what) = remover.uninstall(stored).await? {
                return Ok(Progress::WaitingFor(what));
            }
            if has_history {
                helm_release::delete_history(context, extension).await?;
            }
        }
        Err(error) if ApiError::of(&error).is_some() => return Err(error),
        // With a damaged record, garbage collection still removes all but the CRDs.
        Err(_) => {}
    }

    records::delete_all(context, &extension.metadata.key()).await?;
    apply::remove_finalizer(&context.client, &kind::CLUSTER_EXTENSION, &extension.metadata, FINALIZER).await?;
    Ok(Progress::Done)
}
