//! Uploads blobs and manifests.

use olm_oci::Image;
use reqwest::{
    Method, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, LOCATION},
};

use super::Repository;
use crate::{
    Fault, Result,
    http::{self, Pieces, Request},
    manifest::Digest,
};

const BLOB_TYPE: &str = "application/octet-stream";

impl Repository<'_> {
    /// The tag's manifest goes last, so that an interrupted push moves no tag.
    pub(crate) async fn upload(&self, image: &Image) -> Result<()> {
        for blob in &image.blobs {
            self.put_blob(&blob.bytes).await?;
        }
        for manifest in &image.platform_manifests {
            self.put_manifest(&manifest.digest(), &manifest.media_type, &manifest.bytes).await?;
        }
        self.put_manifest(&self.image.target, &image.manifest.media_type, &image.manifest.bytes).await
    }

    /// Some registries refuse to say this of a repository that does not exist yet. If the refusal is meant, the upload
    /// meets it too, and that answer has a body that explains it.
    pub(crate) async fn has_blob(&self, digest: &Digest) -> Result<bool> {
        match self.answer(self.request(Method::HEAD, &format!("blobs/{digest}"))?).await? {
            Ok(_) => Ok(true),
            Err(rejection) if rejection.is_temporary() || rejection.status == StatusCode::TOO_MANY_REQUESTS => {
                Err(self.failure_for(&rejection))
            }
            Err(_) => Ok(false),
        }
    }

    pub(crate) async fn put_blob(&self, bytes: &[u8]) -> Result<()> {
        let digest = Digest::of(bytes);
        if self.has_blob(&digest).await? {
            return Ok(());
        }

        match self.start_upload(&digest, None).await? {
            Some(url) => self.put(url.as_str(), BLOB_TYPE, bytes).await,
            None => Ok(()),
        }
    }

    /// `target` is a tag or a digest.
    pub(crate) async fn put_manifest(&self, target: &str, media_type: &str, bytes: &[u8]) -> Result<()> {
        self.put(&format!("manifests/{target}"), media_type, bytes).await
    }

    /// Where to put a blob. `None` if the registry took it from its repository `mount_from` instead.
    pub(crate) async fn start_upload(&self, digest: &Digest, mount_from: Option<&str>) -> Result<Option<Url>> {
        let plain = self.request(Method::POST, "blobs/uploads/")?;

        let started = match mount_from {
            None => self.expect(plain).await?,
            Some(holder) => {
                let mut mount = plain.clone();
                mount.url.query_pairs_mut().append_pair("mount", digest.as_str()).append_pair("from", holder);

                // A registry that will not mount should start an upload, but some refuse the whole request.
                match self.answer(mount).await? {
                    Ok(response) if response.status() == StatusCode::CREATED => return Ok(None),
                    Ok(response) => response,
                    Err(_) => self.expect(plain).await?,
                }
            }
        };

        let location = http::header(&started, LOCATION.as_str());
        let separator = if location.contains('?') { '&' } else { '?' };
        let url = started.url().join(&format!("{location}{separator}digest={digest}"));

        url.map(Some).map_err(|_| Fault::Denied.because("the place that the registry names for an upload is malformed"))
    }

    /// Sends a blob as it comes. Such a request cannot be repeated, so whatever asks for that is a temporary failure.
    pub(crate) async fn stream_blob(&self, url: Url, size: u64, pieces: Pieces) -> Result<()> {
        let mut request = self.request(Method::PUT, url.as_str())?;
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(BLOB_TYPE));
        if let Some(authorization) = self.authorization_for(&request)? {
            request.headers.insert(AUTHORIZATION, authorization);
        }

        let response = self.http.send_stream(&request, size, pieces).await?;
        if response.status().is_success() {
            return Ok(());
        }

        let pause = http::retry_after(&response);
        let rejection = self.rejection(&request, response).await;
        match rejection.status {
            // The token has expired on the way, or the registry has forgotten the upload.
            StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND => self.forget_authorization(),
            StatusCode::TOO_MANY_REQUESTS => tokio::time::sleep(pause.unwrap_or_default()).await,
            _ => return Err(self.failure_for(&rejection)),
        }
        Err(Fault::Unreachable.because(self.error_for(&rejection)))
    }

    async fn put(&self, path: &str, media_type: &str, body: &[u8]) -> Result<()> {
        let content_type = HeaderValue::from_str(media_type).map_err(|error| Fault::Invalid.because(error))?;

        let mut request = Request { body, ..self.request(Method::PUT, path)? };
        request.headers.insert(CONTENT_TYPE, content_type);
        self.expect(request).await?;
        Ok(())
    }
}
