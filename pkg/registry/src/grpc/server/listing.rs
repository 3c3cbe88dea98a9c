//! A bundle as one channel lists it, and the messages that describe it.

use olm_api::Gvk;
use olm_catalog::{Bundle, Catalog, Channel, Entry, Package, Property, property};
use tonic::Status;

use super::deprecation;
use crate::grpc::api;

#[derive(Clone, Copy)]
pub(super) struct Listing<'a> {
    pub package: &'a Package,
    pub channel: &'a Channel,
    pub entry: &'a Entry,
}

impl<'a> Listing<'a> {
    pub(super) fn in_catalog(catalog: &'a Catalog) -> impl Iterator<Item = Self> {
        catalog.packages.values().flat_map(Self::in_package)
    }

    pub(super) fn in_package(package: &'a Package) -> impl Iterator<Item = Self> {
        let in_channel =
            move |channel: &'a Channel| channel.entries.iter().map(move |entry| Self { package, channel, entry });
        package.channels.iter().flat_map(in_channel)
    }

    pub(super) fn is_head(&self) -> bool {
        self.channel.head() == self.entry.name
    }

    pub(super) fn is_in_default_channel(&self) -> bool {
        self.channel.name == self.package.default_channel
    }

    pub(super) fn provides(&self, wanted: &Gvk) -> bool {
        let Some(bundle) = self.package.bundle(&self.entry.name) else {
            return false;
        };
        property::values::<Gvk>(&bundle.properties, property::GVK).any(|provided| provided == *wanted)
    }

    pub(super) fn edge_from(&self, older: &str) -> api::ChannelEntry {
        api::ChannelEntry {
            package_name: self.package.name.clone(),
            channel_name: self.channel.name.clone(),
            bundle_name: self.entry.name.clone(),
            replaces: older.into(),
        }
    }

    /// One edge for what the bundle replaces, even if that is nothing, and one for each other bundle that it skips.
    pub(super) fn edges(self) -> Vec<api::ChannelEntry> {
        let mut edges = vec![self.edge_from(&self.entry.replaces)];
        for skipped in &self.entry.skips {
            if *skipped != self.entry.replaces {
                edges.push(self.edge_from(skipped));
            }
        }
        edges
    }

    /// As [`Self::edges`], but for the skipped bundles that the channel does not have.
    pub(super) fn edges_within_channel(self) -> Vec<api::ChannelEntry> {
        let is_in_channel = |name: &str| self.channel.entries.iter().any(|entry| entry.name == name);

        let mut edges = self.edges();
        edges.retain(|edge| edge.replaces == self.entry.replaces || is_in_channel(&edge.replaces));
        edges
    }

    /// The answer to a request for this one bundle. It has the manifests, and no edges.
    pub(super) fn whole_bundle(&self, catalog: &Catalog) -> Result<api::Bundle, Status> {
        let bundle = self.bundle()?;

        let mut message = self.summary(bundle);
        add_manifests(&mut message, catalog, bundle)?;
        Ok(message)
    }

    /// An item of the list of all bundles. It has the edges, and has manifests only if the bundle has no image.
    pub(super) fn listed_bundle(&self, catalog: &Catalog) -> Result<api::Bundle, Status> {
        let bundle = self.bundle()?;

        let mut message = self.summary(bundle);
        message.replaces = self.entry.replaces.clone();
        message.skips = self.entry.skips.clone();
        if bundle.image.is_empty() {
            add_manifests(&mut message, catalog, bundle)?;
        }
        Ok(message)
    }

    fn bundle(&self) -> Result<&'a Bundle, Status> {
        match self.package.bundle(&self.entry.name) {
            Some(bundle) => Ok(bundle),
            None => Err(Status::unknown("the bundle is missing")),
        }
    }

    fn summary(&self, bundle: &Bundle) -> api::Bundle {
        let dependencies = bundle.properties.iter().filter_map(Property::as_dependency).map(|dependency| {
            api::Dependency { r#type: dependency.kind.to_string(), value: dependency.text.to_string() }
        });
        let properties = bundle
            .properties
            .iter()
            .map(|property| api::Property { r#type: property.kind.to_string(), value: property.text.to_string() });

        api::Bundle {
            csv_name: bundle.name.clone(),
            package_name: bundle.package.clone(),
            channel_name: self.channel.name.clone(),
            bundle_path: bundle.image.clone(),
            provided_apis: apis(bundle, property::GVK),
            required_apis: apis(bundle, property::GVK_REQUIRED),
            version: bundle.version.to_string(),
            skip_range: self.entry.skip_range.clone(),
            dependencies: dependencies.collect(),
            properties: properties.collect(),
            deprecation: deprecation(&bundle.deprecation),
            ..api::Bundle::default()
        }
    }
}

fn apis(bundle: &Bundle, property_type: &str) -> Vec<api::GroupVersionKind> {
    property::values(&bundle.properties, property_type)
        .map(|Gvk { group, version, kind }| api::GroupVersionKind { group, version, kind, plural: String::new() })
        .collect()
}

fn add_manifests(message: &mut api::Bundle, catalog: &Catalog, bundle: &Bundle) -> Result<(), Status> {
    // The manifests are read from disk.
    let detail = tokio::task::block_in_place(|| catalog.detail(bundle));
    let detail = detail.map_err(|error| Status::unknown(error.to_string()))?;

    message.csv_json = detail.csv.to_string();
    message.object = detail.objects.iter().map(ToString::to_string).collect();
    if message.object.is_empty() {
        message.object.push(message.csv_json.clone());
    }
    Ok(())
}
