//! Uploads an image.

use olm_oci::{Blob, Image};
use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};

use super::Images;
use crate::{Credentials, Fault, Reference, Result, http, pull::Repository};

impl Images {
    /// Returns the image's digest.
    pub async fn push(&self, name: &Reference, credentials: &Credentials, image: &Image) -> Result<String> {
        let mut session = self.pull(name, credentials)?;
        session.places.retain(|place| place.image == *name);
        for place in &mut session.places {
            place.actions = "pull,push";
        }

        session.first(|repository| upload(repository, image)).await?;
        Ok(image.digest())
    }
}

/// The tag's manifest goes last, so that an interrupted push moves no tag.
async fn upload(repository: &Repository<'_>, image: &Image) -> Result<()> {
    for blob in &image.blobs {
        upload_blob(repository, blob).await?;
    }
    for manifest in &image.platform_manifests {
        upload_manifest(repository, &manifest.digest(), manifest).await?;
    }
    upload_manifest(repository, &repository.image.target, &image.manifest).await
}

async fn upload_blob(repository: &Repository<'_>, blob: &Blob) -> Result<()> {
    let digest = blob.digest();
    let existing = repository.exchange(Method::HEAD, &format!("blobs/{digest}"), HeaderMap::new(), &[]).await;
    if existing.is_ok() {
        return Ok(());
    }

    let started = repository.exchange(Method::POST, "blobs/uploads/", HeaderMap::new(), &[]).await?;
    let location = http::header(&started, "location");
    let separator = if location.contains('?') { '&' } else { '?' };

    let url = format!("{location}{separator}digest={digest}");
    repository.exchange(Method::PUT, &url, content_type("application/octet-stream")?, &blob.bytes).await?;
    Ok(())
}

/// `target` is a tag or a digest.
async fn upload_manifest(repository: &Repository<'_>, target: &str, manifest: &Blob) -> Result<()> {
    let headers = content_type(&manifest.media_type)?;
    repository.exchange(Method::PUT, &format!("manifests/{target}"), headers, &manifest.bytes).await?;
    Ok(())
}

fn content_type(media_type: &str) -> Result<HeaderMap> {
    let value = HeaderValue::from_str(media_type).map_err(|error| Fault::Invalid.because(error))?;
    Ok(HeaderMap::from_iter([(CONTENT_TYPE, value)]))
}
