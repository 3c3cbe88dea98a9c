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
            None => packed(&folder_for(address.host(), &self.repository), origin, archive),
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

/// The `HOST/PATH` of a repository's URL, with only the characters that an image's name may have.
fn folder_for(host: &str, repository: &str) -> String {
    let url = without_query(repository).trim_end_matches(chart::index::FILE).to_ascii_lowercase();
    let mut folder = host.to_owned();

    // The scheme, the empty text between its slashes, and the host come before the path.
    for part in url.split('/').skip(3) {
        let words = part.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let words = Vec::from_iter(words);
        if !words.is_empty() {
            folder = format!("{folder}/{}", words.join("-"));
        }
    }
    folder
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
    fn a_repositorys_url_becomes_a_folder_of_a_registry() {
        let cases = [
            ("https://charts.test", "charts.test"),
            ("https://charts.test/kuberay-helm/", "charts.test/kuberay-helm"),
            ("https://charts.test/~Team/My_Charts/index.yaml?key=secret", "charts.test/team/my-charts"),
            ("https://charts.test/a/../b", "charts.test/a/b"),
        ];
        for (url, expected) in cases {
            assert_eq!(folder_for("charts.test", url), expected);
        }
    }
}
