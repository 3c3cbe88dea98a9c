//! Moves a running chart from a Helm release to an extension, and back. Neither way restarts a pod or runs a hook.
//!
//! [`adoption`] makes the extension's first revision from what Helm stored, and [`handover`] writes its last one down as
//! Helm would. In between, the release's [history](olm_policy::helm::history) is hidden from Helm. Every write can be
//! repeated, and the state is written after the objects, so a daemon that is killed simply starts again.

mod adoption;
mod handover;

use anyhow::Result;
use olm_api::{ClusterExtension, Meta, kind};
use olm_policy::helm::history::{self, History, Patch};
use olm_runtime::Client;

pub(super) use self::{
    adoption::{adopt, to_adopt},
    handover::give_back,
};
use super::Context;

async fn read_history(client: &Client, extension: &ClusterExtension) -> Result<History> {
    let release = history::release_of(extension);
    let secrets = client.list(&kind::SECRET, &release.namespace, &history::selector(&release.name)).await?;

    Ok(History::new(release, secrets))
}

/// Their order matters, so each waits for the one before it.
async fn apply_patches(client: &Client, patches: Vec<Patch>) -> Result<()> {
    for Patch { secret, changes } in patches {
        client.patch_seen(&kind::SECRET, &secret, changes).await?;
    }
    Ok(())
}

/// The history goes with an uninstall, as it does under Helm. It would otherwise keep Helm from using the name again.
pub(super) async fn delete_history(context: &Context, extension: &ClusterExtension) -> Result<()> {
    for secret in context.client.list(&kind::SECRET, &extension.spec.namespace, &history::hidden_by(extension)).await? {
        context.client.delete(&kind::SECRET, &Meta::of(&secret)).await?;
    }
    Ok(())
}
