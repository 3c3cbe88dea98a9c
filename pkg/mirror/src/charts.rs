//! Helm charts as images that a registry can hold.
//!
//! The far side has a registry and no web server. So a chart from an `index.yaml` or from a file is packed as
//! `helm push` packs it, and its archive stays the same to the byte.

mod helm;

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context as _, Result};
pub use helm::render;
use olm_api::json;
use olm_catalog::chart::{self, Chart, MAX_ARCHIVE, Published};
use olm_oci::{Blob, Image, media_type};
use olm_registry::{
    Credentials, Images, Reference,
    charts::{Address, OCI_SCHEME, image_at},
};
use serde_json::{Value, json};

use crate::{
    inventory::{ChartOrigin, NO_HOST, Owner},
    transfer::Item,
};

const HELM_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const HELM_CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// A chart that is in no catalog.
#[derive(Clone)]
pub struct Wanted {
    /// `oci://HOST/PATH`, or the URL of the folder that holds an `index.yaml`.
    pub repository: String,
    pub name: String,
    /// A version, or a range of which every version is taken. With none, it is the newest release.
    pub version: Option<String>,
    /// The values that it is installed with, which can change its images.
    pub values: Value,
}

/// One version of a chart.
pub struct Fetched {
    pub image: Reference,
    pub item: Item,
    pub origin: ChartOrigin,
    pub archive: Vec<u8>,
}

impl Wanted {
    pub async fn versions(&self, images: &Images) -> Result<Vec<Published>> {
        let address = Address::new(&self.repository, &self.name)?;
        let pin = self.version.as_deref();

        let mut versions = images.chart_versions(&address, pin, &address.logins_of_current_user()).await?;
        let newest = chart::choose(&versions, pin).map_err(anyhow::Error::msg)?.clone();

        versions.retain(|published| if pin.is_some() { published.meets(pin) } else { *published == newest });
        Ok(versions)
    }

    pub async fn fetch(&self, images: &Images, published: &Published) -> Result<Fetched> {
        let address = Address::new(&self.repository, &self.name)?;
        let is_image = published.location.starts_with(OCI_SCHEME);
        let image = if is_image { Some(image_at(&published.location)?) } else { None };

        let logins = image.as_ref().map(Credentials::of_current_user).unwrap_or_default();
        let archive = images.chart_archive(&address, published, &logins).await?.bytes;
        let owner = Owner { package: self.name.clone(), bundle: chart::bundle_name(&self.name, &published.version) };
        let origin = ChartOrigin { repository: without_query(&self.repository).into(), owner };

        match image {
            Some(image) => Ok(Fetched { item: Item::Registry(image.clone()), image, origin, archive }),
            None => packed(&folder_for(&self.repository), origin, archive),
        }
    }
}

/// Reads what `helm package` made.
pub fn read_file(path: &Path) -> Result<Fetched> {
    let mut archive = Vec::new();
    File::open(path)?.take(MAX_ARCHIVE as u64 + 1).read_to_end(&mut archive)?;

    let Chart { metadata, version, .. } = Chart::read(&archive)?;
    let owner = Owner { bundle: chart::bundle_name(&metadata.name, &version), package: metadata.name };
    packed(&format!("{NO_HOST}/charts"), ChartOrigin { repository: path.display().to_string(), owner }, archive)
}

/// The query of a repository's URL may hold a key.
fn without_query(repository: &str) -> &str {
    repository.split(['?', '#']).next().unwrap_or_default()
}

/// The folder of a registry that stands for a repository's URL. It has only the characters that an image's name may have.
fn folder_for(repository: &str) -> String {
    let url = without_query(repository).trim_end_matches(chart::index::FILE).to_ascii_lowercase();
    let parts = url.split('/').map(|part| part.trim_matches(|character: char| !character.is_ascii_alphanumeric()));

    let mut folder = NO_HOST.to_owned();
    for part in parts.filter(|part| !part.is_empty()) {
        let is_unfit = |character: char| !character.is_ascii_alphanumeric() && !".-".contains(character);
        folder = format!("{folder}/{}", part.replace(is_unfit, "_"));
    }
    folder
}

/// Where a chart that a cluster has installed can be fetched from.
#[derive(Debug, PartialEq, Eq)]
pub enum Upstream {
    Repository(String),
    /// It was mirrored from an archive, which only the user can name.
    File,
}

/// Undoes `folder_for`, if the repository is in a mirror.
pub fn upstream_of(repository: &str) -> Upstream {
    let Some((_mirror, folder)) = repository.split_once(&format!("/{NO_HOST}/")) else {
        return Upstream::Repository(repository.into());
    };
    let Some((scheme, place)) = folder.split_once('/') else {
        return Upstream::File;
    };

    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    Upstream::Repository(format!("{scheme}://{}/{path}", host.replace('_', ":")))
}

fn packed(folder: &str, origin: ChartOrigin, archive: Vec<u8>) -> Result<Fetched> {
    let chart = Chart::read(&archive)?;
    let name = format!("{folder}/{}:{}", origin.owner.package, chart.version);
    let name = image_at(&name).context("a registry cannot hold it under its name")?;

    let mut metadata = json::of(&chart.metadata);
    metadata["apiVersion"] = "v2".into();
    let config = Blob::new(HELM_CONFIG, metadata.to_string().into_bytes());
    let layer = Blob::new(HELM_CHART, archive.clone());

    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type::MANIFEST,
        "config": config.descriptor(),
        "layers": [layer.descriptor()],
    });
    let manifest = Blob::new(media_type::MANIFEST, manifest.to_string().into_bytes());

    let image = Image { manifest, platform_manifests: Vec::new(), blobs: vec![layer, config] };
    Ok(Fetched { image: name.clone(), item: Item::Memory { name, image }, origin, archive })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repositorys_url_becomes_a_folder_of_a_registry_and_comes_back() {
        let cases = [
            ("https://charts.test", "https/charts.test", "https://charts.test/"),
            ("http://charts.test:80/my_helm/", "http/charts.test_80/my_helm", "http://charts.test:80/my_helm"),
            ("https://charts.test/~A/../b/index.yaml?key=secret", "https/charts.test/a/b", "https://charts.test/a/b"),
        ];

        for (url, folder, upstream) in cases {
            assert_eq!(folder_for(url), format!("{NO_HOST}/{folder}"));

            let in_mirror = format!("oci://inner.test/olm/{NO_HOST}/{folder}");
            assert_eq!(upstream_of(&in_mirror), Upstream::Repository(upstream.into()));
        }
        assert_eq!(upstream_of(&format!("oci://inner.test/{NO_HOST}/charts")), Upstream::File);
        assert_eq!(upstream_of("oci://a.test/charts"), Upstream::Repository("oci://a.test/charts".into()));
    }
}
