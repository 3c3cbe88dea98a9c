//! Signs what a run has pushed to a registry, if it has a key.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use futures::{StreamExt, stream};
use olm_registry::{Credentials, Reference, manifest::Attached};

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

/// A warning if a run with no key is about to replace a signed catalog, since a signature policy would refuse the new one.
pub(super) async fn loss_of_signature(run: &Run<'_>, name: &Reference, image: &olm_oci::Image) -> Option<String> {
    let (None, Some(tagged)) = (run.key, run.place.name_of(name)) else {
        return None;
    };

    // A registry may deny what it does not have, which must not stop a run that has nothing to do with signatures.
    let loses_signature = replaces_signed_image(run, &tagged, image).await.unwrap_or(false);

    loses_signature.then(|| {
        format!(
            "{tagged} was signed, and its new content is not, so a cluster under a signature policy will get no \
             upgrades; run the same command again with --sign-key"
        )
    })
}

async fn replaces_signed_image(run: &Run<'_>, tagged: &Reference, image: &olm_oci::Image) -> Result<bool> {
    let remote = run.destination.remote_to_preview(tagged, &Credentials::of_current_user(tagged))?;
    let Some(earlier) = remote.digest_of(&tagged.target).await? else {
        return Ok(false);
    };

    let signatures = remote.digest_of(&earlier.attachment_tag(Attached::Signatures)).await?;
    Ok(signatures.is_some() && earlier.as_str() != image.digest())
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
