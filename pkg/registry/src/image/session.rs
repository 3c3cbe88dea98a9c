//! The parts of one image, as one set of logins may see them: from the store if it has them, or else from a registry.

use std::{fs::File, io::Read, path::PathBuf, sync::atomic::Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use olm_api::{Json, Verification};
use serde_json::Value;
use tempfile::TempDir;

use super::{Demand, Verifier};
use crate::{
    Error, Fault, Reference, Result, digest, host_architecture,
    http::small_json,
    reference::is_digest,
    repository::{Descriptor, MAX_MANIFEST, Repository, has_digest},
    store::Store,
    unpack::{Limits, unpack},
    work::{self, Size},
};

const MAX_LAYERS: usize = 256;
const MAX_NESTED_INDEXES: usize = 3;
const PARALLEL_DOWNLOADS: usize = 3;

pub(super) struct Session<'a> {
    pub store: &'a Store,
    pub verifier: &'a Verifier,
    /// As it was asked for. The signature policy goes by this name, whichever mirror answers.
    pub image: Reference,
    /// In the order in which they are tried. With none, only the store is read.
    pub repositories: Vec<Repository<'a>>,
    /// Starts each key in the store, so that what one set of logins fetched is never given to another.
    pub scope: String,
}

pub(super) struct Manifest {
    /// The digest that the image goes by. For an image with an index, that is the index's.
    pub digest: String,
    pub document: Value,
    /// How the image met the signature policy, once [`Session::resolve`] has applied that.
    pub verification: Option<Verification>,
}

impl<'s> Session<'s> {
    pub(super) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.scope)
    }

    /// The mirrors and the registry, each with the schemes by which it may be reached.
    pub(super) fn places(&self) -> Vec<&[Repository<'s>]> {
        self.repositories.chunk_by(|one, next| one.image == next.image).collect()
    }

    /// Tries each place in turn.
    pub(super) async fn first_success<'a, T, F>(&'a self, attempt: impl Fn(&'a Repository) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut failures = Vec::new();

        for schemes in self.places() {
            match first_answer(schemes, &attempt).await {
                Ok(found) => return Ok(found),
                Err(error) => failures.push(error),
            }
        }
        Err(combine(failures))
    }

    /// What a tag points at now. The manifest is downloaded only if the registry does not tell.
    pub(super) async fn digest_of_tag(&self, tag: &str) -> Result<String> {
        match self.first_success(|repository| repository.current_digest()).await {
            Ok(stated) if is_digest(&stated) => Ok(stated),
            Err(error) if error.fault != Fault::Denied => Err(error),
            // The answer to `HEAD` has no body, so only a download tells why the registry refuses.
            _ => Ok(self.manifest(tag).await?.digest),
        }
    }

    /// The manifest that a tag or digest leads to: that for this platform, or else that for any.
    ///
    /// This is the only way to an image's layers, and it fails unless the signature policy accepts the image.
    pub(super) async fn resolve(&self, target: &str) -> Result<Manifest> {
        let demand = self.verifier.demand(&self.image)?;
        if demand == Demand::Nothing && self.verifier.has_policy() {
            self.confirm_repository().await?;
        }

        let mut manifest = self.manifest(target).await?;
        self.verifier.check_digest(&self.image.pinned(&manifest.digest))?;
        let mut digests = vec![manifest.digest.clone()];

        for _ in 0..MAX_NESTED_INDEXES {
            let Some(chosen) = choose_platform(&manifest.document, host_architecture()) else {
                break;
            };
            let child = self.manifest(chosen).await?;

            digests.push(child.digest);
            manifest.document = child.document;
        }

        manifest.verification = match demand {
            Demand::Nothing => self.verifier.not_required(),
            Demand::Signature => self.verify(&self.image.pinned(&manifest.digest), &digests).await?,
        };

        if !manifest.document["layers"].is_array() {
            return Err(Fault::Opaque.because("its manifest lists no layers"));
        }
        Ok(manifest)
    }

    /// The store knows content by its registry, and not by its repository. Without this, a digest from a repository
    /// that the policy rejects could be had by asking for it under the name of one that it accepts.
    async fn confirm_repository(&self) -> Result<()> {
        let key = self.key(&format!("confirmed/{}", self.image));

        // A tag is always asked of its repository, and so was the last good copy, which is read with none.
        if self.image.is_pinned() && !self.repositories.is_empty() && self.store.read(&key).is_none() {
            self.download_manifest(&self.image.target).await?;
            self.store.write(&key, &[])?;
        }
        Ok(())
    }

    async fn manifest(&self, target: &str) -> Result<Manifest> {
        let bytes = match self.store.read(&self.key(target)) {
            Some(stored) if digest(&stored) == target => stored,
            _ => self.download_manifest(target).await?,
        };

        let document = small_json(&bytes)
            .ok_or_else(|| Fault::Invalid.because("its manifest is not JSON, or has too many values"))?;
        Ok(Manifest { digest: digest(&bytes), document, verification: None })
    }

    async fn download_manifest(&self, target: &str) -> Result<Vec<u8>> {
        let bytes = self.first_success(|repository| repository.manifest(target)).await?;

        let actual = digest(&bytes);
        if is_digest(target) && actual != target {
            return Err(Fault::Invalid.because(format!("manifest {target} does not match its digest")));
        }

        self.store.write(&self.key(&actual), &bytes)?;
        Ok(bytes)
    }

    /// The blob that an entry of a manifest names. The entry's own `urls` are never used.
    pub(super) async fn blob(&self, entry: &Value) -> Result<File> {
        let blob = Descriptor { digest: entry.text("/digest"), size: entry["size"].as_u64().unwrap_or(0) };
        if !is_digest(blob.digest) {
            return Err(Fault::Invalid.because("its manifest has a malformed digest"));
        }

        let key = self.key(blob.digest);
        let _turn = self.store.turn(&key).await;

        if let Some(stored) = self.store.file(&key)
            && has_digest(stored.try_clone()?, blob.digest).await?
        {
            return Ok(stored);
        }
        self.first_success(|repository| repository.download(blob, self.store, &key)).await
    }

    /// The image's config, which is null if it cannot be parsed.
    pub(super) async fn config(&self, manifest: &Manifest) -> Result<Value> {
        let limit = MAX_MANIFEST as u64;
        let entry = &manifest.document["config"];
        if entry["size"].as_u64().is_some_and(|size| size > limit) {
            return Err(Fault::Invalid.because(format!("its config is larger than the limit of {} MiB", limit >> 20)));
        }

        let mut bytes = Vec::new();
        self.blob(entry).await?.take(limit).read_to_end(&mut bytes)?;
        Ok(small_json(&bytes).unwrap_or_default())
    }

    /// Downloads the layers, and unpacks what they have at and below the wanted paths into a new folder.
    pub(super) async fn unpack(
        &self,
        manifest: &Manifest,
        wanted: Vec<PathBuf>,
        limits: Limits,
        work_size: Size,
    ) -> Result<TempDir> {
        let layers = manifest.document.list("/layers");
        let total = layers.iter().filter_map(|layer| layer["size"].as_u64()).fold(0, u64::saturating_add);
        if total > limits.download_mib << 20 || layers.len() > MAX_LAYERS {
            let message = format!("it is past the limit of {} MiB or {MAX_LAYERS} layers", limits.download_mib);
            return Err(Fault::Invalid.because(message));
        }

        let downloads: Vec<_> = layers.iter().map(|layer| self.blob(layer)).collect();
        let files: Vec<File> = stream::iter(downloads).buffered(PARALLEL_DOWNLOADS).try_collect().await?;

        let folder = tempfile::tempdir_in(self.store.scratch())?;
        work::run(work_size, move || {
            unpack(files, &wanted, folder.path(), limits)?;
            Ok(folder)
        })
        .await
    }
}

/// Tries one place by each of its schemes, until it answers. That another scheme failed is then no news.
pub(super) async fn first_answer<'a, 'b, T, F>(
    schemes: &'a [Repository<'b>],
    attempt: &impl Fn(&'a Repository<'b>) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut failures = Vec::new();

    for (index, repository) in schemes.iter().enumerate() {
        if repository.has_wrong_scheme.load(Ordering::Relaxed) {
            continue;
        }

        match attempt(repository).await {
            Err(error) if error.fault == Fault::Unreachable => failures.push(error),
            answer => {
                for earlier in &schemes[..index] {
                    earlier.has_wrong_scheme.store(true, Ordering::Relaxed);
                }
                return answer;
            }
        }
    }
    Err(combine(failures))
}

/// One error for all repositories. A refusal or bad content outranks other failures, so that it never leads to a pod.
pub(super) fn combine(mut failures: Vec<Error>) -> Error {
    let decisive = failures.iter().find(|failure| !failure.suits_a_pod()).or(failures.first());
    let fault = decisive.map_or(Fault::Unreachable, |failure| failure.fault);

    failures.dedup();
    let messages: Vec<String> = failures.into_iter().map(|failure| failure.message).collect();
    fault.because(messages.join("; "))
}

/// The digest of the entry of an index that fits best. `None` for a manifest that is not an index.
fn choose_platform<'a>(index: &'a Value, architecture: &str) -> Option<&'a str> {
    let entries = index.list("/manifests").iter().filter(|entry| is_digest(entry.text("/digest")));

    let best = entries.min_by_key(|entry| {
        let is_other_os = !matches!(entry.text("/platform/os"), "linux" | "");
        let is_other_architecture = entry.text("/platform/architecture") != architecture;
        (is_other_os, is_other_architecture)
    })?;
    Some(best.text("/digest"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn linux_is_preferred_and_then_the_architecture() {
        let index = json!({"manifests": [
            {"digest": digest("windows"), "platform": {"os": "windows", "architecture": "s390x"}},
            {"digest": digest("amd64"), "platform": {"os": "linux", "architecture": "amd64"}},
            {"digest": digest("arm64"), "platform": {"os": "linux", "architecture": "arm64"}},
            {"digest": "malformed", "platform": {"os": "linux", "architecture": "s390x"}},
        ]});

        assert_eq!(choose_platform(&index, "arm64").unwrap(), digest("arm64"));
        assert_eq!(choose_platform(&index, "s390x").unwrap(), digest("amd64"));
        assert_eq!(choose_platform(&json!({"layers": []}), "amd64"), None);
    }

    #[test]
    fn a_refusal_outranks_the_failures_that_a_pod_might_get_past() {
        let denied = Fault::Denied.because("denied");
        let silent = Fault::Unreachable.because("silent");
        let refused = Fault::Refused.because("refused");

        assert_eq!(combine(vec![denied.clone(), silent.clone(), silent]), Fault::Denied.because("denied; silent"));
        assert_eq!(combine(vec![denied, refused]), Fault::Refused.because("denied; refused"));
        assert_eq!(combine(Vec::new()).fault, Fault::Unreachable);
    }
}
