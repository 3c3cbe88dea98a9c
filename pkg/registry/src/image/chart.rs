//! Lists and fetches Helm charts. Those in a registry are images, and [`index`] reads the other kind of repository.

mod index;

use std::io::Read;

use olm_api::{Json, Verification};
use olm_catalog::{
    Version,
    chart::{self, Chart, MAX_ARCHIVE, Published},
};

use super::{Images, Unsignable, session::Session};
use crate::{
    Credentials, Fault, Reference, Result,
    charts::{Address, OCI_SCHEME, Place, image_at},
    repository::Access,
    work::{self, Size},
};

const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const MAX_ICON: usize = 1 << 20;

pub struct PulledChart {
    /// The digest of the image.
    pub digest: String,
    /// The chart as Helm packs it.
    pub archive: Vec<u8>,
    pub verification: Option<Verification>,
}

/// A chart from a repository of either kind.
pub struct ChartArchive {
    /// The chart as Helm packs it.
    pub bytes: Vec<u8>,
    /// How it met the signature policy, if there is one.
    pub verification: Option<Verification>,
}

impl Images {
    /// `None` if the image is not a Helm chart.
    pub async fn chart(&self, image: &Reference, credentials: &Credentials) -> Result<Option<PulledChart>> {
        pull(&self.session(image, credentials)?, &image.target).await
    }

    /// The versions of a chart, the newest first. It is an error if there are none.
    ///
    /// If `pin` is an exact version, that is found even in a registry that does not list it.
    pub async fn chart_versions(
        &self,
        address: &Address,
        pin: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Vec<Published>> {
        let versions = match &address.place {
            Place::Registry(image) => self.tagged_versions(image, pin, credentials).await?,
            Place::Index(url) => index::Client::new(self, url, credentials).versions(&address.name).await?,
        };

        if versions.is_empty() {
            let message = format!("it has no version of a chart named {:?}; check the name", address.name);
            return Err(Fault::Denied.because(message));
        }
        Ok(versions)
    }

    /// The archive of one of [`Self::chart_versions`], once it is seen to be the chart that was asked for.
    pub async fn chart_archive(
        &self,
        address: &Address,
        published: &Published,
        credentials: &Credentials,
    ) -> Result<ChartArchive> {
        let archive = match &address.place {
            Place::Index(url) if !published.location.starts_with(OCI_SCHEME) => {
                let verification = self.verifier.admit_unsignable(Unsignable::ChartIndex(url))?;
                let bytes = index::Client::new(self, url, credentials).archive(published).await?;
                ChartArchive { bytes, verification }
            }
            _ => self.archive_in_registry(published, credentials).await?,
        };

        let name = address.name.clone();
        let version = published.version.clone();
        work::run(Size::Small, move || {
            check_identity(&Chart::read(&archive.bytes)?, &name, &version)?;
            Ok(archive)
        })
        .await
    }

    /// The picture at the URL that a chart gives for its icon.
    pub async fn chart_icon(&self, url: &str) -> Result<olm_catalog::Icon> {
        let url = index::web_url(url)?;
        let no_logins = Credentials::default();
        let bytes = index::Client::new(self, &url, &no_logins).file(&url, MAX_ICON).await?;

        olm_catalog::Icon::of_file(bytes)
            .ok_or_else(|| Fault::Invalid.because("it is no PNG, JPEG, GIF or SVG picture"))
    }

    async fn tagged_versions(
        &self,
        image: &Reference,
        pin: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Vec<Published>> {
        let session = self.chart_session(image, credentials)?;
        let tags = session.first_success(|repository| repository.tags()).await;
        let mut versions: Vec<_> = tags.iter().flatten().filter_map(|tag| published_as(image, tag)).collect();

        // Some registries let nobody list tags, and a caching mirror lists only those that it has been asked for.
        let may_be_unlisted = !tags.as_ref().is_err_and(|error| error.fault != Fault::Denied);
        if let Some(exact) = pin.and_then(chart::exact_version)
            && may_be_unlisted
            && !versions.iter().any(|published| published.meets(pin))
            && let Some(tag) = find_tag(&session, &exact).await
        {
            versions.extend(published_as(image, &tag));
        } else {
            tags?;
        }
        Ok(chart::newest_first(versions))
    }

    async fn archive_in_registry(&self, published: &Published, credentials: &Credentials) -> Result<ChartArchive> {
        let image = image_at(&published.location)?;
        let pulled = pull(&self.chart_session(&image, credentials)?, &image.target).await?;
        let Some(PulledChart { digest, archive, verification }) = pulled else {
            return Err(Fault::Invalid.because(format!("{image} is an image, and no Helm chart")));
        };

        // An index that leads to a registry may state the digest of the image, or that of the archive.
        if published.digest.as_ref() != Some(&digest) {
            index::check_digest(published, &archive)?;
        }
        Ok(ChartArchive { bytes: archive, verification })
    }

    fn chart_session<'a>(&'a self, image: &Reference, credentials: &'a Credentials) -> Result<Session<'a>> {
        let mut session = self.session(image, credentials)?;
        for repository in &mut session.repositories {
            repository.access = Access::PullChart;
        }
        Ok(session)
    }
}

async fn pull(session: &Session<'_>, target: &str) -> Result<Option<PulledChart>> {
    let manifest = session.resolve(target).await?;

    let Some(layer) = manifest.document.list("/layers").iter().find(|layer| layer["mediaType"] == CHART_LAYER) else {
        return Ok(None);
    };
    if layer["size"].as_u64().is_some_and(|size| size > MAX_ARCHIVE as u64) {
        return Err(Fault::Invalid.because(format!("the chart is past the limit of {} MiB", MAX_ARCHIVE >> 20)));
    }

    let mut archive = Vec::new();
    session.blob(layer).await?.read_to_end(&mut archive)?;
    Ok(Some(PulledChart { digest: manifest.digest, archive, verification: manifest.verification }))
}

/// `None` for a tag that is no whole version, such as `latest` or that of a signature.
fn published_as(image: &Reference, tag: &str) -> Option<Published> {
    let version = tag.strip_prefix('v').unwrap_or(tag).replace('_', "+").parse().ok()?;
    let location = format!("{OCI_SCHEME}{}:{tag}", image.name());

    Some(Published { version, location, digest: None, deprecated: false })
}

async fn find_tag(session: &Session<'_>, version: &Version) -> Option<String> {
    let plain = version.to_string().replace('+', "_");
    let prefixed = format!("v{plain}");

    for tag in [plain, prefixed] {
        if session.first_success(|repository| repository.manifest(&tag)).await.is_ok() {
            return Some(tag);
        }
    }
    None
}

/// A status must not name one version while another runs.
fn check_identity(chart: &Chart, name: &str, version: &Version) -> Result<()> {
    if chart.metadata.is_library() {
        return Err(Fault::Invalid.because("it is a library chart, which cannot be installed"));
    }
    if chart.version.cmp_precedence(version).is_ne() {
        let stated = &chart.version;
        return Err(
            Fault::Invalid.because(format!("it is published as {name} {version}, but says that it is {stated}"))
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_version_is_a_charts_tag() {
        let image = "charts.test/db".parse().unwrap();
        let cases = [
            ("1.2.3", Some("1.2.3")),
            ("v1.2.3-rc.1_build", Some("1.2.3-rc.1+build")),
            ("1.2", None),
            ("latest", None),
            ("sha256-ab.sig", None),
        ];

        for (tag, expected) in cases {
            let version = published_as(&image, tag).map(|published| published.version.to_string());
            assert_eq!(version.as_deref(), expected, "{tag}");
        }
    }
}
