//! A blob as it arrives. After a broken connection it goes on where it stopped, so that its reader notices nothing.

use bytes::{Buf, Bytes};
use reqwest::{Response, StatusCode};

use super::{Remote, Retries};
use crate::{Fault, Result, manifest::Descriptor};

pub struct Download<'a> {
    remote: &'a Remote<'a>,
    blob: &'a Descriptor,
    /// How much of the blob the reader has.
    position: u64,
    body: Option<Body>,
}

struct Body {
    response: Response,
    /// What the reader has already, but is sent again by a registry that ignores ranges.
    to_skip: u64,
}

impl Remote<'_> {
    /// The blob from `offset` on. Its size is checked, but its digest is left to the reader.
    pub fn download<'a>(&'a self, blob: &'a Descriptor, offset: u64) -> Download<'a> {
        Download { remote: self, blob, position: offset, body: None }
    }
}

impl Download<'_> {
    /// The next piece, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut retries = Retries::default();

        while self.position < self.blob.size {
            let mut body = match self.body.take() {
                Some(body) => body,
                None => self.request_rest().await?,
            };

            match self.read(&mut body).await {
                Ok(piece) => {
                    self.position += piece.len() as u64;
                    self.body = Some(body);
                    return Ok(Some(piece));
                }
                Err(error) if retries.wait_after(&error).await => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    async fn request_rest(&self) -> Result<Body> {
        let digest = self.blob.digest.as_str();
        let response = self.remote.ask(|repository| repository.request_blob(digest, self.position)).await?;

        let to_skip = if response.status() == StatusCode::PARTIAL_CONTENT { 0 } else { self.position };
        Ok(Body { response, to_skip })
    }

    async fn read(&self, body: &mut Body) -> Result<Bytes> {
        let http = self.remote.repository().await?.http;
        let wrong_size = |comparison: &str| {
            Fault::Invalid.because(format!("blob {} is {comparison} than its manifest says", self.blob.digest))
        };

        while let Some(mut piece) = http.chunk(&mut body.response).await? {
            let skipped = body.to_skip.min(piece.len() as u64);
            piece.advance(skipped as usize);
            body.to_skip -= skipped;

            if piece.len() as u64 > self.blob.size - self.position {
                return Err(wrong_size("larger"));
            }
            if !piece.is_empty() {
                return Ok(piece);
            }
        }
        Err(wrong_size("smaller"))
    }
}
