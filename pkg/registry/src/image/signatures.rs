//! Looks for signatures that satisfy the policy: in the store, and then on an image's mirrors and its registry.
//!
//! The digests are those of manifests that have been read and hashed, and the layers are later taken from those same
//! manifests. A tag that moves meanwhile therefore changes nothing.

use olm_api::Verification;
use olm_signature::{
    Refusal, Signature,
    attachment::{self, Layer, MAX_LAYER, MAX_SIGNATURES},
};

use super::{
    session::{Session, combine, first_answer},
    verifier::Evidence,
};
use crate::{
    Error, Fault, Reference, Result,
    manifest::{Attached, Descriptor, Digest, Manifest},
    repository::Repository,
};

/// The two ways in which cosign attaches a signature to an image.
#[derive(Clone, Copy)]
enum Format {
    /// A layer of the manifest under the tag `sha256-HEX.sig`.
    Tag,
    /// A Sigstore bundle that refers to the image.
    Referrer,
}

/// What one place has to show.
enum Finding {
    Accepted {
        evidence: Evidence,
        verification: Option<Verification>,
    },
    /// It has the image, all of its signatures were read, and they do not do.
    Refused(Refusal),
}

impl Session<'_> {
    /// `digests` begins with the one that the image goes by, and ends with that of this platform's manifest.
    pub(super) async fn verify(&self, pinned: &Reference, digests: &[String]) -> Result<Option<Verification>> {
        let signatures = self.verifier.stored(pinned).unwrap_or_default().signatures;
        if let Ok(verification) = self.verifier.judge(&self.image, &Evidence { digests: digests.into(), signatures }) {
            return Ok(verification);
        }

        let search = |repository| self.search(repository, pinned, digests);
        let mut refusals = Vec::new();
        let mut failures = Vec::new();

        for schemes in self.places() {
            match first_answer(schemes, &search).await {
                Ok(Finding::Accepted { evidence, verification }) => {
                    self.verifier.keep(pinned, &evidence)?;
                    return Ok(verification);
                }
                Ok(Finding::Refused(refusal)) => refusals.push(Fault::Untrusted.because(refusal)),
                Err(error) => failures.push(error),
            }
        }

        // Behind an air gap the registry itself is always away, and what its mirror has is all that there is.
        if !refusals.is_empty() {
            return Err(combine(refusals));
        }
        Err(combine(failures).within("its signatures cannot be read"))
    }

    /// Reads no more than it takes to satisfy the policy.
    async fn search(&self, repository: &Repository<'_>, pinned: &Reference, digests: &[String]) -> Result<Finding> {
        let mut evidence = Evidence { digests: digests.into(), signatures: Vec::new() };
        let mut failure: Option<Error> = None;

        for digest in digests {
            for format in [Format::Tag, Format::Referrer] {
                match read_signatures(repository, &digest.parse()?, format).await {
                    Ok(signatures) => evidence.signatures.extend(signatures),
                    Err(error) if error.fault == Fault::Unreachable => return Err(error),
                    // A registry may deny what it does not have, and the other format may still be there.
                    Err(error) => failure = Some(error),
                }

                if let Ok(verification) = self.verifier.judge(&self.image, &evidence) {
                    return Ok(Finding::Accepted { evidence, verification });
                }
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }

        // A mirror that lacks the image cannot say that it is unsigned.
        repository.manifest(&pinned.target).await?;

        Ok(match self.verifier.judge(&self.image, &evidence) {
            Ok(verification) => Finding::Accepted { evidence, verification },
            Err(refusal) => Finding::Refused(refusal),
        })
    }
}

/// A registry may make each referrer as large as a manifest can be, so only one is held at a time.
async fn find_layers(repository: &Repository<'_>, subject: &Digest, format: Format) -> Result<Vec<Layer>> {
    // A manifest that is malformed holds no signature, and must not hide those of the others.
    let layers_of = |manifest: Option<Manifest>| {
        manifest.and_then(|manifest| attachment::layers(&manifest.bytes).ok()).unwrap_or_default()
    };

    if matches!(format, Format::Tag) {
        return Ok(layers_of(repository.find_manifest(&subject.attachment_tag(Attached::Signatures)).await?));
    }

    let mut layers = Vec::new();
    for digest in repository.referrer_digests(subject).await? {
        layers.extend(layers_of(repository.find_referrer(&digest, subject).await?));

        if layers.len() >= MAX_SIGNATURES {
            layers.truncate(MAX_SIGNATURES);
            break;
        }
    }
    Ok(layers)
}

async fn read_signatures(repository: &Repository<'_>, subject: &Digest, format: Format) -> Result<Vec<Signature>> {
    let mut signatures = Vec::new();

    for layer in find_layers(repository, subject, format).await? {
        let blob = Descriptor { digest: layer.digest.parse()?, size: layer.size, ..Descriptor::of("", &[]) };

        match repository.read_blob(&blob, MAX_LAYER as usize).await {
            Ok(bytes) => signatures.push(layer.signature(bytes)),
            Err(error) if error.fault == Fault::Unreachable => return Err(error),
            // A blob that is lost or damaged must not hide the other signatures.
            Err(_) => {}
        }
    }
    Ok(signatures)
}
