//! Reads a chart repository that is plain files on a web server: an `index.yaml`, and the archives that it lists.
//!
//! The index may send the reader anywhere, so each URL passes the same address rules and mirrors as an image's name.
//! The repository's login goes only to the repository's own origin.

use std::{
    fs::File,
    io::{Seek, Write},
};

use olm_catalog::chart::{MAX_ARCHIVE, Published, index};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{AUTHORIZATION, ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH},
};
use serde::{Deserialize, Serialize};

use crate::{
    Credentials, Error, Fault, Images, Result,
    charts::OCI_SCHEME,
    credentials::{Login, LoginKind},
    digest,
    http::{self, Request, Trust},
    image::session::combine,
    repository::{basic_authorization, login_hint},
    work::{self, Size},
};

pub(super) struct Client<'a> {
    images: &'a Images,
    index: &'a Url,
    credentials: &'a Credentials,
}

/// What the store keeps of an index, so that the server need not send it again while it is the same.
#[derive(Serialize, Deserialize)]
struct Extract {
    etag: String,
    versions: Vec<Published>,
}

/// One way to ask for a file.
struct Route<'a> {
    url: Url,
    trust: Trust,
    login: Option<&'a Login>,
}

impl<'a> Client<'a> {
    pub(super) fn new(images: &'a Images, index: &'a Url, credentials: &'a Credentials) -> Self {
        Self { images, index, credentials }
    }

    /// The versions of one chart, with whole URLs.
    pub(super) async fn versions(&self, chart: &str) -> Result<Vec<Published>> {
        let key = self.store_key(chart)?;
        let stored = self.images.store.read(&key).and_then(|bytes| serde_json::from_slice::<Extract>(&bytes).ok());

        let mut headers = HeaderMap::new();
        if let Some(etag) = stored.as_ref().and_then(|stored| HeaderValue::from_str(&stored.etag).ok()) {
            headers.insert(IF_NONE_MATCH, etag);
        }

        let response = self.get(self.index, &headers).await?;
        if response.status() == StatusCode::NOT_MODIFIED
            && let Some(stored) = stored
        {
            return Ok(stored.versions);
        }

        let etag = http::header(&response, ETAG.as_str()).to_owned();
        let extract = Extract { etag, versions: self.extract(response, chart).await? };
        if !extract.etag.is_empty() {
            self.images.store.write(&key, &serde_json::to_vec(&extract).unwrap_or_default())?;
        }
        Ok(extract.versions)
    }

    pub(super) async fn archive(&self, published: &Published) -> Result<Vec<u8>> {
        let archive = self.file(&web_url(&published.location)?, MAX_ARCHIVE).await?;

        check_digest(published, &archive)?;
        Ok(archive)
    }

    pub(super) async fn file(&self, url: &Url, limit: usize) -> Result<Vec<u8>> {
        let response = self.get(url, &HeaderMap::new()).await?;

        self.images.http.body(response, limit).await
    }

    /// It covers the logins, so that what one of them unlocked is never given to another.
    fn store_key(&self, chart: &str) -> Result<String> {
        let routes = self.routes(self.index)?;
        let logins = routes.iter().filter_map(|route| route.login);
        let logins: Vec<_> = logins.map(|login| (&login.user, &login.password)).collect();

        Ok(format!("index/{}", digest(format!("{:?}", (self.index.as_str(), chart, logins)))))
    }

    async fn extract(&self, response: Response, chart: &str) -> Result<Vec<Published>> {
        let file = self.spool(response).await?;
        let chart = chart.to_owned();
        let mut versions = work::run(Size::Large, move || Ok(index::versions(file, &chart)?)).await?;

        for published in &mut versions {
            published.location = whole_location(self.index, &published.location);
        }
        Ok(versions)
    }

    /// Writes an index into a file with no name.
    async fn spool(&self, mut response: Response) -> Result<File> {
        let mut file = tempfile::tempfile_in(self.images.store.scratch())?;
        let mut length = 0;

        while let Some(chunk) = self.images.http.chunk(&mut response).await? {
            length += chunk.len();
            if length > index::MAX_BYTES {
                let message = format!("its {} is past the limit of {} MiB", index::FILE, index::MAX_BYTES >> 20);
                return Err(Fault::Invalid.because(message));
            }
            file.write_all(&chunk)?;
        }

        file.rewind()?;
        Ok(file)
    }

    /// The first answer that is a success, or that says that nothing has changed.
    async fn get(&self, url: &Url, headers: &HeaderMap) -> Result<Response> {
        let mut failures = Vec::new();

        for route in self.routes(url)? {
            let mut request = Request::new(Method::GET, route.url.clone(), route.trust);
            request.headers = headers.clone();
            if let Some(login) = route.login {
                request.headers.insert(AUTHORIZATION, basic_authorization(login)?);
            }

            match self.images.http.send(request).await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) if response.status() == StatusCode::NOT_MODIFIED => return Ok(response),
                Ok(response) => failures.push(self.error_for(&route.url, &response)),
                Err(error) => failures.push(error),
            }
        }
        Err(combine(failures))
    }

    /// The mirrors of a URL, and then the URL itself unless it is blocked.
    fn routes(&self, url: &Url) -> Result<Vec<Route<'a>>> {
        let name = format!("{}{}", http::server(url), url.path());
        let mut routes = Vec::new();

        for place in self.images.mirrors.places_of_file(&name)? {
            let host = place.name.split('/').next().unwrap_or_default();
            let is_insecure = place.insecure || self.images.is_insecure_host(host);
            let trust = if is_insecure || self.images.skip_tls_verify { Trust::Unverified } else { Trust::Verified };

            if place.name == name {
                let is_repositorys = url.origin() == self.index.origin();
                let login = self.login_for(url).filter(|_| is_repositorys);
                routes.push(Route { url: url.clone(), trust, login });
                continue;
            }

            let schemes: &[&str] = if is_insecure { &["https", "http"] } else { &["https"] };
            for scheme in schemes {
                let url = web_url(&format!("{scheme}://{}", place.name))?;
                routes.push(Route { login: self.login_for(&url), url, trust });
            }
        }
        Ok(routes)
    }

    fn login_for(&self, url: &Url) -> Option<&'a Login> {
        let logins = self.credentials.for_path(http::server(url), url.path().trim_start_matches('/'));

        logins.into_iter().find(|login| login.kind == LoginKind::Password)
    }

    /// The body is never quoted, since the server may be no chart repository at all.
    fn error_for(&self, asked: &Url, response: &Response) -> Error {
        let status = response.status();
        let is_repositorys = response.url().origin() == self.index.origin();

        let hint = match status.as_u16() {
            401 | 403 if is_repositorys => login_hint(self.images.personal),
            401 | 403 => "; a repository's login is sent to no other host",
            404 if asked == self.index => "; check the repository's URL",
            _ => "",
        };
        let file = asked.path().rsplit('/').next().unwrap_or_default();

        Fault::Denied.because(format!("{} answered {status} for {file:.200}{hint}", http::server(response.url())))
    }
}

/// Resolves an entry's URL as Helm does, which hands the query of the repository's URL on to a relative one.
fn whole_location(index: &Url, location: &str) -> String {
    if location.starts_with(OCI_SCHEME) || Url::parse(location).is_ok() {
        return location.into();
    }
    let Ok(mut url) = index.join(location) else {
        return location.into();
    };

    if url.query().is_none() && url.origin() == index.origin() {
        url.set_query(index.query());
    }
    url.into()
}

pub(super) fn web_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Fault::Invalid.because("its URL is neither HTTP nor HTTPS")),
    }
}

pub(super) fn check_digest(published: &Published, archive: &[u8]) -> Result<()> {
    let actual = digest(archive);

    match &published.digest {
        Some(stated) if *stated != actual => {
            Err(Fault::Invalid.because(format!("its digest is {actual}, but the index says {stated:.80}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_is_below_the_index_and_only_that_gets_its_query() {
        let index = Url::parse("https://charts.test/stable/index.yaml?key=1").unwrap();
        let cases = [
            ("db.tgz", "https://charts.test/stable/db.tgz?key=1"),
            ("../files/db.tgz", "https://charts.test/files/db.tgz?key=1"),
            ("//files.test/db.tgz", "https://files.test/db.tgz"),
            ("https://files.test/db.tgz", "https://files.test/db.tgz"),
            ("oci://registry.test/db:1.0.0", "oci://registry.test/db:1.0.0"),
        ];

        for (location, expected) in cases {
            assert_eq!(whole_location(&index, location), expected);
        }
    }
}
