//! Downloads a blob into the store, and resumes after a broken connection.

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
};

use reqwest::{
    Method, Response, StatusCode,
    header::{HeaderValue, RANGE},
};
use sha2::{Digest, Sha256};

use super::Repository;
use crate::{
    Fault, Result,
    http::Request,
    store::Store,
    work::{self, Size},
};

/// What a manifest says of a blob.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor<'a> {
    pub digest: &'a str,
    pub size: u64,
}

impl Repository<'_> {
    /// The blob enters the store under `key` only once its digest has been checked.
    pub(crate) async fn download(&self, blob: Descriptor<'_>, store: &Store, key: &str) -> Result<File> {
        let mut file = File::options().create(true).append(true).read(true).open(store.partial(key))?;
        self.fill(&mut file, blob).await?;

        if !has_digest(file, blob.digest).await? {
            fs::remove_file(store.partial(key))?;
            return Err(Fault::Invalid.because(format!("blob {} does not match its digest", blob.digest)));
        }

        let complete = store.complete(key)?;
        store.account_for(blob.size);
        Ok(complete)
    }

    /// Asks for the rest of a blob again and again, for as long as each attempt brings more of it.
    async fn fill(&self, file: &mut File, blob: Descriptor<'_>) -> Result<()> {
        loop {
            let length_before = file.metadata()?.len();
            if length_before >= blob.size {
                return Ok(());
            }

            let outcome = self.append_rest(file, blob).await;
            let made_progress = file.metadata()?.len() > length_before;
            let may_resume = match &outcome {
                Ok(()) => true,
                Err(error) => error.fault == Fault::Unreachable,
            };
            if !made_progress || !may_resume {
                return outcome;
            }
        }
    }

    async fn append_rest(&self, file: &mut File, blob: Descriptor<'_>) -> Result<()> {
        let mut length = file.metadata()?.len();

        let mut response = self.send(self.blob_request(blob.digest, length)?).await?;

        // A registry may ignore the range, and send the whole blob.
        if response.status() != StatusCode::PARTIAL_CONTENT {
            length = 0;
            file.set_len(0)?;
        }

        while let Some(chunk) = self.http.chunk(&mut response).await? {
            length += chunk.len() as u64;
            if length > blob.size {
                return Err(Fault::Invalid.because(format!("blob {} is larger than its manifest says", blob.digest)));
            }
            file.write_all(&chunk)?;
        }
        Ok(())
    }

    /// Asks for a blob from `offset` on. Unless the answer is "partial content", it has the whole blob.
    pub(crate) async fn request_blob(&self, digest: &str, offset: u64) -> Result<Response> {
        self.expect(self.blob_request(digest, offset)?).await
    }

    fn blob_request(&self, digest: &str, offset: u64) -> Result<Request<'static>> {
        let mut request = self.request(Method::GET, &format!("blobs/{digest}"))?;
        if offset > 0
            && let Ok(range) = HeaderValue::try_from(format!("bytes={offset}-"))
        {
            request.headers.insert(RANGE, range);
        }
        Ok(request)
    }
}

/// Leaves the file at its start, since its clones share that position.
pub(crate) async fn has_digest(mut file: File, expected: &str) -> Result<bool> {
    let size = Size::of_download(file.metadata()?.len());

    let actual = work::run(size, move || {
        let mut hasher = Sha256::new();
        file.rewind()?;
        io::copy(&mut file, &mut hasher)?;
        file.rewind()?;
        Ok(format!("sha256:{:x}", hasher.finalize()))
    });
    Ok(actual.await? == expected)
}
