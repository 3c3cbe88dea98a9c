//! Reads and writes manifests, and finds those that refer to one.

use std::collections::BTreeSet;

use reqwest::{Method, StatusCode, header::LINK};

use super::{MAX_MANIFEST, Repository, tags::next_page};
use crate::{
    Error, Fault, Result, http,
    manifest::{Descriptor, Digest, Manifest},
    reference::is_digest,
    remote::Absence,
};

const CONTENT_DIGEST: &str = "docker-content-digest";
const MAX_REFERRERS: usize = 256;
const MAX_PAGES: usize = 64;

pub(crate) enum Lookup {
    Found(Digest),
    Absent(Absence, Error),
}

impl Repository<'_> {
    /// What a tag or a digest names. `HEAD` comes first, since Docker Hub counts each `GET` against its limit on pulls.
    pub(crate) async fn look_up(&self, target: &str) -> Result<Lookup> {
        match self.answer(self.manifest_request(Method::HEAD, target)?).await? {
            Ok(response) => {
                let stated = if is_digest(target) { target } else { http::header(&response, CONTENT_DIGEST) };
                if let Ok(digest) = stated.parse() {
                    return Ok(Lookup::Found(digest));
                }
            }
            Err(rejection) if rejection.status == StatusCode::TOO_MANY_REQUESTS => {
                return Err(self.failure_for(&rejection));
            }
            // The answer to `HEAD` has no body, so only a download tells why the registry refuses.
            Err(_) => {}
        }

        let rejection = match self.answer(self.manifest_request(Method::GET, target)?).await? {
            Ok(response) => {
                let digest = Digest::of(self.http.body(response, MAX_MANIFEST).await?);
                check_digest(target, &digest)?;
                return Ok(Lookup::Found(digest));
            }
            Err(rejection) => rejection,
        };

        let error = self.failure_for(&rejection);
        match rejection.status {
            StatusCode::NOT_FOUND => Ok(Lookup::Absent(Absence::NotFound, error)),
            _ if rejection.is_of_login() => Ok(Lookup::Absent(Absence::Denied, error)),
            _ => Err(error),
        }
    }

    /// `target` is a tag or a digest. Any answer "not found" is `None`, as registries word it in many ways.
    pub(crate) async fn find_manifest(&self, target: &str) -> Result<Option<Manifest>> {
        let Some(bytes) = self.find_manifest_bytes(target).await? else {
            return Ok(None);
        };
        Manifest::parse(bytes).map(Some)
    }

    /// As [`Self::find_manifest`], but it is an error if there is none.
    pub(crate) async fn require_manifest(&self, target: &str) -> Result<Manifest> {
        let response = self.expect(self.manifest_request(Method::GET, target)?).await?;
        let manifest = Manifest::parse(self.http.body(response, MAX_MANIFEST).await?)?;

        check_digest(target, &manifest.digest)?;
        Ok(manifest)
    }

    async fn find_manifest_bytes(&self, target: &str) -> Result<Option<Vec<u8>>> {
        let Some(response) = self.find(self.manifest_request(Method::GET, target)?).await? else {
            return Ok(None);
        };
        let bytes = self.http.body(response, MAX_MANIFEST).await?;

        check_digest(target, &Digest::of(&bytes))?;
        Ok(Some(bytes))
    }

    /// The manifest is downloaded only if the registry does not tell its digest.
    pub(crate) async fn digest_of(&self, target: &str) -> Result<Option<Digest>> {
        let Some(response) = self.find(self.manifest_request(Method::HEAD, target)?).await? else {
            return Ok(None);
        };

        match http::header(&response, CONTENT_DIGEST).parse() {
            Ok(stated) => Ok(Some(stated)),
            Err(_) => Ok(self.find_manifest_bytes(target).await?.map(Digest::of)),
        }
    }

    /// The manifests whose `subject` is this digest.
    pub(crate) async fn referrers(&self, subject: &Digest) -> Result<Vec<Manifest>> {
        let mut referrers = Vec::new();

        for digest in self.referrer_digests(subject).await? {
            referrers.extend(self.find_referrer(&digest, subject).await?);
        }
        Ok(referrers)
    }

    /// What is listed as referring to a digest.
    ///
    /// The tag is read even where there is an API, since the registry may have been filled before it had one.
    pub(crate) async fn referrer_digests(&self, subject: &Digest) -> Result<BTreeSet<Digest>> {
        let mut digests = BTreeSet::from_iter(self.list_referrers(subject).await?.unwrap_or_default());

        // Other tools give this tag to the image itself.
        if let Some(index) = self.find_manifest(&subject.referrers_tag()).await?
            && index.digest != *subject
        {
            digests.extend(index.children.into_iter().map(|entry| entry.digest));
        }

        if digests.len() > MAX_REFERRERS {
            return Err(Fault::Invalid.because(format!("{subject} is past the limit of {MAX_REFERRERS} referrers")));
        }
        Ok(digests)
    }

    /// An index does not say reliably what its entries are, and it may outlive them.
    pub(crate) async fn find_referrer(&self, listed: &Digest, subject: &Digest) -> Result<Option<Manifest>> {
        let manifest = self.find_manifest(listed.as_str()).await?;

        Ok(manifest.filter(|manifest| manifest.refers_to(subject)))
    }

    /// What the referrers API lists. `None` if the registry has no such API.
    pub(crate) async fn list_referrers(&self, subject: &Digest) -> Result<Option<Vec<Digest>>> {
        let mut listed = Vec::new();
        let mut page = self.request(Method::GET, &format!("referrers/{subject}"))?;

        for _ in 0..MAX_PAGES {
            let response = match self.answer(page.clone()).await? {
                Ok(response) => response,
                Err(rejection) if listed.is_empty() && is_for_unknown_path(rejection.status) => return Ok(None),
                Err(rejection) => return Err(self.failure_for(&rejection)),
            };
            let next = next_page(http::header(&response, LINK.as_str())).map(|link| page.url.join(link));

            // Some registries answer every unknown path with their home page.
            match Manifest::parse(self.http.body(response, MAX_MANIFEST).await?) {
                Ok(index) => listed.extend(index.children.into_iter().map(|entry| entry.digest)),
                Err(_) if listed.is_empty() => return Ok(None),
                Err(error) => return Err(error),
            }

            match next {
                Some(Ok(url)) if listed.len() <= MAX_REFERRERS => page.url = url,
                Some(Err(_)) => return Err(Fault::Invalid.because("the link to more referrers is malformed")),
                _ => return Ok(Some(listed)),
            }
        }
        Err(Fault::Invalid.because(format!("{subject} is past the limit of {MAX_PAGES} pages of referrers")))
    }

    /// Reads a small blob into memory, and checks its digest.
    pub(crate) async fn read_blob(&self, blob: &Descriptor, limit: usize) -> Result<Vec<u8>> {
        let response = self.expect(self.request(Method::GET, &format!("blobs/{}", blob.digest))?).await?;
        let bytes = self.http.body(response, limit).await?;

        if Digest::of(&bytes) != blob.digest {
            return Err(Fault::Invalid.because(format!("blob {} does not match its digest", blob.digest)));
        }
        Ok(bytes)
    }
}

/// The protocol says 404, but registries and their proxies also answer 400, 401, 403, 405, 406 and 501.
fn is_for_unknown_path(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400..=406 | 501)
}

fn check_digest(target: &str, actual: &Digest) -> Result<()> {
    if is_digest(target) && actual.as_str() != target {
        return Err(Fault::Invalid.because(format!("manifest {target} does not match its digest")));
    }
    Ok(())
}
