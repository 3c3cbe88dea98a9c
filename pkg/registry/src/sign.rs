//! Signs an image that is in a registry, so that cosign 2, cosign 3 and containers' tools all accept it.

use std::collections::BTreeSet;

use olm_oci::{Blob, Image, ImageName};
use olm_signature::{SigningKey, attachment};

use crate::{
    Credentials, Fault, Images, Reference, Remote, Result,
    manifest::{Attached, Descriptor, Digest, Manifest},
};

/// The most manifests that one image may have, its indexes included.
const MAX_MANIFESTS: usize = 1024;

impl Images {
    /// Signs an image under each of these names. Its other signatures stay, and a second call adds nothing.
    ///
    /// Each child of an index is signed too, since that is where CRI-O, Podman and skopeo look.
    pub async fn sign(
        &self,
        image: &Reference,
        names: &[Reference],
        key: &SigningKey,
        credentials: &Credentials,
    ) -> Result<()> {
        let remote = self.remote(image, credentials)?;
        let signer = Signer { remote, key, names: names.iter().map(ImageName::from).collect() };

        let mut seen = BTreeSet::new();
        let mut targets = vec![image.target.clone()];
        while let Some(target) = targets.pop() {
            let manifest = signer.remote.manifest(&target).await?;

            let new_children = manifest.children.iter().filter(|child| seen.insert(child.digest.clone()));
            targets.extend(new_children.map(|child| child.digest.to_string()));
            if seen.len() > MAX_MANIFESTS {
                return Err(Fault::Invalid.because(format!("it has more than {MAX_MANIFESTS} manifests")));
            }

            signer.add_simple_signatures(&manifest.digest).await?;
            signer.add_bundle_beside_others(&manifest).await?;
        }
        Ok(())
    }
}

struct Signer<'a> {
    remote: Remote<'a>,
    key: &'a SigningKey,
    names: Vec<ImageName>,
}

impl Signer<'_> {
    async fn add_simple_signatures(&self, digest: &Digest) -> Result<()> {
        let existing = self.remote.find_manifest(&digest.attachment_tag(Attached::Signatures)).await?;
        let existing = existing.as_ref().map(|manifest| manifest.bytes.as_ref());

        let signatures = attachment::with_signatures(existing, self.key, digest.as_str(), &self.names);
        let Some(signatures) = signatures.map_err(|error| Fault::Invalid.because(error))? else {
            return Ok(());
        };
        self.remote.attach(digest, Attached::Signatures, &self.put_blobs(signatures).await?).await
    }

    /// cosign 3 reads simple signatures only if an image has no Sigstore bundle. So ours has to be a bundle as well if
    /// there is one, and must not be the first, which would hide the simple signatures of others.
    async fn add_bundle_beside_others(&self, subject: &Manifest) -> Result<()> {
        let referrers = self.remote.referrers(&subject.digest).await?;
        let bundles: Vec<&Descriptor> = referrers
            .iter()
            .flat_map(|referrer| &referrer.layers)
            .filter(|layer| attachment::is_bundle(&layer.media_type))
            .collect();
        if bundles.is_empty() {
            return Ok(());
        }

        for bundle in bundles.into_iter().filter(|bundle| bundle.size <= attachment::MAX_LAYER) {
            let json = self.remote.read_blob(bundle, attachment::MAX_LAYER as usize).await?;
            if attachment::is_bundle_by(&json, self.key.public_key(), subject.digest.as_str()) {
                return Ok(());
            }
        }

        let signed = Blob::new(&subject.media_type, subject.bytes.to_vec());
        let referrer = attachment::bundle(self.key, &signed).map_err(|error| Fault::Invalid.because(error))?;
        self.remote.add_referrer(&self.put_blobs(referrer).await?).await
    }

    /// Returns the manifest, which can then be put.
    async fn put_blobs(&self, artifact: Image) -> Result<Manifest> {
        for blob in &artifact.blobs {
            self.remote.put_blob(&blob.bytes).await?;
        }
        Manifest::parse(artifact.manifest.bytes)
    }
}
