//! Signs what a run has pushed to a registry, if it has a key.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use futures::{StreamExt, stream};
use olm_registry::{Credentials, Reference};

use super::Run;
use crate::transfer::Outcome;

/// In how many repositories images are signed at once.
const PARALLEL_REPOSITORIES: usize = 4;

/// Signs each image that was copied. Returns the errors, by the images' names.
pub(super) async fn sign_all(run: &Run<'_>, outcomes: &[Outcome]) -> BTreeMap<Reference, anyhow::Error> {
    let mut by_repository: BTreeMap<String, Vec<&Outcome>> = BTreeMap::new();
    for outcome in outcomes {
        by_repository.entry(outcome.name.name()).or_default().push(outcome);
    }

    // Two names may lead to one manifest, whose list of signatures only one of them can change at a time.
    let sign_in_turn = async |outcomes: Vec<&Outcome>| {
        let mut errors = Vec::new();
        for Outcome { name, result } in outcomes {
            if let Ok(copied) = result
                && let Err(error) = sign(run, name, copied.digest.as_str()).await
            {
                errors.push((name.clone(), error));
            }
        }
        errors
    };

    let signings = stream::iter(by_repository.into_values()).map(&sign_in_turn);
    signings.buffer_unordered(PARALLEL_REPOSITORIES).concat().await.into_iter().collect()
}

/// A cluster follows a catalog's tag, so that must never lead to an image that is not signed yet.
pub(super) async fn sign_in_advance(run: &Run<'_>, name: &Reference, image: &olm_oci::Image) -> Result<()> {
    let (Some(_), Some(tagged)) = (run.key, run.place.name_of(name)) else {
        return Ok(());
    };

    let digest = image.digest();
    run.destination.push(&tagged.pinned(&digest), &Credentials::of_current_user(&tagged), image).await?;
    sign(run, name, &digest).await
}

/// A cluster may ask for an image by its original name or by the mirror's, and a signature must have that name.
async fn sign(run: &Run<'_>, original: &Reference, digest: &str) -> Result<()> {
    let (Some(key), Some(pushed), Some(registry)) = (run.key, run.place.name_of(original), run.cluster_registry) else {
        return Ok(());
    };

    let names = [original.clone(), registry.place(original)];
    let credentials = Credentials::of_current_user(&pushed);
    run.destination.sign(&pushed.pinned(digest), &names, key, &credentials).await.context("cannot sign it")
}
