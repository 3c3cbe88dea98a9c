//! A Helm chart as a bundle of a catalog.
//!
//! The catalog shows it through a CSV that is made from its `Chart.yaml` and its README. A chart that is in a registry
//! is installed from there. Any other has no image, so the catalog holds its archive.

use anyhow::{Context as _, Result, ensure};
use olm_api::{json, kind};
use olm_catalog::{
    Entry, Icon, Property, Version,
    chart::{self, Chart, Published},
    fbc, property,
};
use olm_registry::{
    Credentials, Images,
    charts::{Address, OCI_SCHEME, image_at},
};
use serde_json::{Value, json};

use super::{Documents, check_package_name, csv_metadata, related_images};
use crate::loose::LooseBundle;

const RELEASE_CHANNEL: &str = "stable";
const PRERELEASE_CHANNEL: &str = "preview";

/// A chart that has been read, and its archive.
pub(super) struct Packed {
    pub chart: Chart,
    archive: Vec<u8>,
}

impl Packed {
    pub(super) fn read(archive: Vec<u8>) -> Result<Self> {
        let chart = Chart::read(&archive)?;

        check_package_name(&chart.metadata.name)?;
        ensure!(!chart.metadata.is_library(), "it is a library chart, which cannot be installed");
        Ok(Self { chart, archive })
    }
}

/// Adds each version of `CHART[:VERSION]` in a repository. The version may be a range. With none, it is the newest.
pub(super) async fn read_repository(
    images: &Images,
    repository: &str,
    chart: &str,
    documents: &mut Documents,
) -> Result<()> {
    let (name, pin) = match chart.split_once(':') {
        Some((name, pin)) => (name, Some(pin.replace('_', "+"))),
        None => (chart, None),
    };
    let pin = pin.as_deref();

    let address = Address::new(repository, name)?;
    let versions = images.chart_versions(&address, pin, &address.logins_of_current_user()).await?;
    let newest = chart::choose(&versions, pin).map_err(anyhow::Error::msg)?;
    let is_wanted = |published: &&Published| if pin.is_some() { published.meets(pin) } else { *published == newest };

    for published in versions.iter().filter(is_wanted) {
        let is_image = published.location.starts_with(OCI_SCHEME);
        let image = if is_image { Some(image_at(&published.location)?) } else { None };
        let logins = image.as_ref().map(Credentials::of_current_user).unwrap_or_default();

        let archive = images.chart_archive(&address, published, &logins).await;
        let packed = Packed::read(archive.with_context(|| format!("version {}", published.version))?.bytes)?;
        documents.add_chart(images, packed, &image.map(|image| image.to_string()).unwrap_or_default()).await;
    }
    Ok(())
}

impl Documents {
    /// With an empty `image`, the archive is inline.
    pub(super) async fn add_chart(&mut self, images: &Images, Packed { chart, archive }: Packed, image: &str) {
        let icon = self.icon_of(images, &chart).await;
        let package = chart.metadata.name.clone();
        let name = chart::bundle_name(&package, &chart.version);

        self.all.push(bundle_document(&chart, &archive, icon.as_ref(), image));

        // Helm upgrades from any version straight to any other.
        let Version { major, minor, patch, pre, .. } = chart.version.clone();
        let skip_range = format!("<{}", Version { pre, ..Version::new(major, minor, patch) });
        let channel = if chart.version.pre.is_empty() { RELEASE_CHANNEL } else { PRERELEASE_CHANNEL };

        self.loose_bundles.push(LooseBundle {
            package,
            version: chart.version,
            entry: Entry { name, skip_range, ..Entry::default() },
            channels: vec![channel.into()],
            default_channel: RELEASE_CHANNEL.into(),
            icon,
        });
    }

    /// A catalog holds its pictures, so that showing it sends no request to a chart's author.
    async fn icon_of(&mut self, images: &Images, chart: &Chart) -> Option<Icon> {
        let url = &chart.metadata.icon;
        if chart.icon.is_some() || url.is_empty() {
            return chart.icon.clone();
        }

        if !self.icons.contains_key(url) {
            let outcome = images.chart_icon(url).await;
            if let Err(error) = &outcome {
                self.warnings.push(format!("the icon of chart {} is left out: {error}", chart.metadata.name));
            }
            self.icons.insert(url.clone(), outcome.ok());
        }
        self.icons.get(url)?.clone()
    }
}

fn bundle_document(chart: &Chart, archive: &[u8], icon: Option<&Icon>, image: &str) -> Value {
    let package = &chart.metadata.name;
    let name = chart::bundle_name(package, &chart.version);
    let csv = shown_csv(chart, &name, icon);

    let mut properties = vec![Property::package(package, &chart.version.to_string()), Property::chart()];
    let mut objects = Vec::new();
    if image.is_empty() {
        objects.push(csv.clone());
        objects.extend(chart::content(archive).objects);
    } else {
        let mut metadata = csv_metadata(&csv);
        json::merge(&mut metadata, &json!({"icon": csv["spec"]["icon"]}));
        properties.push(Property::new(property::CSV_METADATA, &metadata));
    }

    let mut document = fbc::bundle(package, &name, image, &properties, &objects);
    document["relatedImages"] = related_images(&csv, image);
    document
}

/// It is only for show, and is never installed.
fn shown_csv(chart: &Chart, name: &str, icon: Option<&Icon>) -> Value {
    let metadata = &chart.metadata;
    let description = if chart.readme.trim().is_empty() { &metadata.description } else { &chart.readme };

    let home = [("Home", &metadata.home)];
    let links = home.into_iter().chain(metadata.sources.iter().map(|source| ("Source", source)));
    let links: Vec<_> =
        links.filter(|(_, url)| !url.is_empty()).map(|(name, url)| json!({"name": name, "url": url})).collect();

    let maintainers: Vec<_> =
        metadata.maintainers.iter().map(|person| json!({"name": person.name, "email": person.email})).collect();
    let provider = metadata.maintainers.first().map(|first| json!({"name": first.name}));

    let mut csv = json!({
        "apiVersion": kind::CSV.api_version,
        "kind": kind::CSV.kind,
        "metadata": {"name": name, "annotations": {"description": metadata.description, chart::ANNOTATION: "true"}},
        "spec": {
            "displayName": metadata.name,
            "version": chart.version,
            "description": description,
            "keywords": metadata.keywords,
            "maintainers": maintainers,
            "provider": provider,
            "links": links,
            "icon": icon.map(|icon| [icon.to_json()]),
            "installModes": [{"type": "AllNamespaces", "supported": true}],
            "install": {"strategy": "deployment"},
        },
    });
    json::drop_nulls(&mut csv);
    csv
}
