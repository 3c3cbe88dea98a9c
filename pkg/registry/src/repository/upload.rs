//! Uploads an image.

use olm_oci::{Blob, Image};
use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderValue, LOCATION},
};

use super::Repository;
use crate::{
    Fault, Result,
    http::{self, Request},
};

impl Repository<'_> {
    /// The tag's manifest goes last, so that an interrupted push moves no tag.
    pub(crate) async fn upload(&self, image: &Image) -> Result<()> {
        for blob in &image.blobs {
            self.upload_blob(blob).await?;
        }
        for manifest in &image.platform_manifests {
            self.upload_manifest(&manifest.digest(), manifest).await?;
        }
        self.upload_manifest(&self.image.target, &image.manifest).await
    }

    async fn upload_blob(&self, blob: &Blob) -> Result<()> {
        let digest = blob.digest();
        let lookup = self.request(Method::HEAD, &format!("blobs/{digest}"))?;
        if self.send(lookup).await.is_ok() {
            return Ok(());
        }

        let started = self.send(self.request(Method::POST, "blobs/uploads/")?).await?;
        let location = http::header(&started, LOCATION.as_str());
        let separator = if location.contains('?') { '&' } else { '?' };

        self.put(&format!("{location}{separator}digest={digest}"), "application/octet-stream", &blob.bytes).await
    }

    /// `target` is a tag or a digest.
    async fn upload_manifest(&self, target: &str, manifest: &Blob) -> Result<()> {
        self.put(&format!("manifests/{target}"), &manifest.media_type, &manifest.bytes).await
    }

    async fn put(&self, path: &str, media_type: &str, body: &[u8]) -> Result<()> {
        let content_type = HeaderValue::from_str(media_type).map_err(|error| Fault::Invalid.because(error))?;

        let mut request = Request { body, ..self.request(Method::PUT, path)? };
        request.headers.insert(CONTENT_TYPE, content_type);
        self.send(request).await?;
        Ok(())
    }
}
