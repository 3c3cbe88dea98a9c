//! Where a Helm chart is: in a folder of an OCI registry, or in a repository that has an `index.yaml`.
//!
//! [`Images::chart_versions`](crate::Images::chart_versions) and [`Images::chart_archive`](crate::Images::chart_archive)
//! read from there.

use olm_api::extension::ChartSource;
use olm_catalog::chart::index;
use reqwest::Url;

use crate::{Credentials, Fault, Result, http, reference::DOCKER_HUB};

pub const OCI_SCHEME: &str = "oci://";
/// The name by which Helm's users know Docker Hub. Logins and mirrors know it as [`DOCKER_HUB`].
const DOCKER_HUB_SERVER: &str = "registry-1.docker.io";

/// One chart, with all its versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) name: String,
    pub(crate) place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The chart's own repository in a registry. Its tag means nothing.
    Registry(crate::Reference),
    /// The URL of an `index.yaml`.
    Index(Url),
}

impl Address {
    pub fn of(source: &ChartSource) -> Result<Self> {
        Self::new(&source.repository, &source.name)
    }

    /// `repository` is the folder that holds the chart or the index. The index's own URL is understood too.
    pub fn new(repository: &str, name: &str) -> Result<Self> {
        let folder = repository.trim().trim_end_matches('/');

        let place = if folder.starts_with(OCI_SCHEME) {
            Place::Registry(image_at(&format!("{folder}/{name}"))?)
        } else {
            Place::Index(index_url(folder)?)
        };
        Ok(Self { name: name.into(), place })
    }

    /// The repository's host, with its port if it has one.
    pub fn host(&self) -> &str {
        match &self.place {
            Place::Registry(image) => &image.host,
            Place::Index(url) => http::server(url),
        }
    }

    /// The chart as an image, if it is in a registry.
    pub fn image(&self) -> Option<&crate::Reference> {
        match &self.place {
            Place::Registry(image) => Some(image),
            Place::Index(_) => None,
        }
    }

    /// The logins that Docker, Podman and Helm have for the chart's registry.
    pub fn logins_of_current_user(&self) -> Credentials {
        self.image().map(Credentials::of_current_user).unwrap_or_default()
    }
}

fn index_url(folder: &str) -> Result<Url> {
    let malformed = || Fault::Invalid.because("a chart repository is written as oci://HOST/PATH or https://HOST/PATH");
    let mut url = Url::parse(folder).map_err(|_| malformed())?;

    if !matches!(url.scheme(), "http" | "https") {
        return Err(malformed());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Fault::Invalid.because("a chart repository's URL must not hold a login, as it is shown to others"));
    }

    if url.path().rsplit('/').next() != Some(index::FILE) {
        url.path_segments_mut().map_err(|()| malformed())?.pop_if_empty().push(index::FILE);
    }
    Ok(url)
}

/// The image at `oci://HOST/PATH[:VERSION][@DIGEST]`. A tag cannot have a `+`, so Helm writes that as `_`.
pub fn image_at(location: &str) -> Result<crate::Reference> {
    let name = location.strip_prefix(OCI_SCHEME).unwrap_or(location).replace('+', "_");
    let Some((host, path)) = name.split_once('/') else {
        return Err(Fault::Invalid.because(format!("{location:.300} names no chart; write oci://HOST/PATH/CHART")));
    };

    // Docker would take a host with neither a dot nor a port for a folder of its hub.
    let is_known_as_host = host.contains(['.', ':']) || host == "localhost";
    match host {
        DOCKER_HUB_SERVER => format!("{DOCKER_HUB}/{path}").parse(),
        _ if is_known_as_host => name.parse(),
        _ => format!("{host}:443/{path}").parse(),
    }
}

/// A chart as users name one, `oci://HOST/PATH/CHART[:VERSION]`, in the parts that a [`ChartSource`] has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub repository: String,
    pub name: String,
    pub version: Option<String>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_end_matches('/');
        let invalid = |cause: &str| Fault::Invalid.because(format!("{text:.300} {cause}"));

        if !text.starts_with(OCI_SCHEME) {
            return Err(invalid("is not a chart in a registry; write oci://HOST/PATH/CHART"));
        }
        if image_at(text)?.is_pinned() {
            return Err(invalid("names a digest; name the chart's version instead"));
        }

        let (repository, tagged_name) = text.rsplit_once('/').unwrap_or_default();
        let (name, version) = match tagged_name.split_once(':') {
            Some((name, tag)) => (name, Some(tag.replace('_', "+"))),
            None => (tagged_name, None),
        };
        Ok(Self { repository: repository.into(), name: name.into(), version })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_and_a_name_lead_to_an_image_or_an_index() {
        let cases = [
            ("oci://charts.test/team/", "charts.test/team/db"),
            ("oci://registry-1.docker.io/team", "docker.io/team/db"),
            ("oci://registry/team", "registry:443/team/db"),
            ("https://charts.test", "https://charts.test/index.yaml"),
            ("https://charts.test/stable/", "https://charts.test/stable/index.yaml"),
            ("http://charts.test:8080/stable/index.yaml", "http://charts.test:8080/stable/index.yaml"),
            ("https://charts.test/stable?key=1", "https://charts.test/stable/index.yaml?key=1"),
        ];

        for (repository, expected) in cases {
            let place = match Address::new(repository, "db").unwrap().place {
                Place::Registry(image) => image.name(),
                Place::Index(url) => url.into(),
            };
            assert_eq!(place, expected);
        }
    }

    #[test]
    fn other_repositories_are_refused() {
        for repository in ["", "charts.test", "file:///charts", "https://user:word@charts.test", "oci://a.test/../b"] {
            assert!(Address::new(repository, "db").is_err(), "{repository}");
        }
    }

    #[test]
    fn a_reference_is_split_at_its_last_folder() {
        let reference = Reference::parse("oci://charts.test:5000/team/db:1.0.0_b").unwrap();

        assert_eq!(reference.repository, "oci://charts.test:5000/team");
        assert_eq!(reference.name, "db");
        assert_eq!(reference.version.as_deref(), Some("1.0.0+b"));
        assert_eq!(Reference::parse("oci://charts.test:5000/db").unwrap().version, None);
        assert!(Reference::parse("oci://charts.test").is_err());
    }
}
