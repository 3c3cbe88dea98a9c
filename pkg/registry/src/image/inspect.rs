//! What an author needs to know of an image: its digest, and a bundle's files before they are judged.

use olm_api::Verification;
use tempfile::TempDir;

use super::{BUNDLE_LIMITS, Images};
use crate::{Credentials, Reference, Result, digest, work::Size};

pub struct BundleFiles {
    /// The digest of the image.
    pub digest: String,
    /// A folder with `manifests` and `metadata`.
    pub root: TempDir,
    pub verification: Option<Verification>,
}

impl Images {
    /// The digest that a name stands for now. For an image of several platforms it is that of their index.
    pub async fn digest(&self, image: &Reference, credentials: &Credentials) -> Result<String> {
        let session = self.session(image, credentials)?;
        let manifest = session.first_success(|repository| repository.manifest(&image.target)).await?;

        Ok(digest(manifest))
    }

    pub async fn bundle_files(&self, image: &Reference, credentials: &Credentials) -> Result<BundleFiles> {
        let session = self.session(image, credentials)?;
        let manifest = session.resolve(&image.target).await?;

        let wanted = vec!["manifests".into(), "metadata".into()];
        let root = session.unpack(&manifest, wanted, BUNDLE_LIMITS, Size::Small).await?;
        Ok(BundleFiles { digest: manifest.digest, root, verification: manifest.verification })
    }
}
