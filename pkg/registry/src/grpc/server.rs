//! Serves a catalog, with health and reflection. There is no authentication.

use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use olm_api::Gvk;
use olm_catalog::{Catalog, Channel, Entry, Package, Property, property};
use tonic::{Request, Response, Status, transport::server::TcpIncoming};
use tonic_health::pb as health;

use super::{MAX_MESSAGE, api};

/// The catalog to answer from, if there is one at the moment.
pub type Current = Arc<dyn Fn() -> Option<Arc<Catalog>> + Send + Sync>;

type Answer<T> = Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
struct Service(Current);

#[derive(Clone, Copy)]
struct Place<'a> {
    package: &'a Package,
    channel: &'a Channel,
    entry: &'a Entry,
}

fn places(catalog: &Catalog) -> impl Iterator<Item = Place<'_>> {
    catalog.packages.values().flat_map(places_in)
}

fn places_in(package: &Package) -> impl Iterator<Item = Place<'_>> {
    package
        .channels
        .iter()
        .flat_map(move |channel| channel.entries.iter().map(move |entry| Place { package, channel, entry }))
}

fn notice(message: &Option<String>) -> Option<api::Deprecation> {
    message.clone().map(|message| api::Deprecation { message })
}

impl Place<'_> {
    fn is_head(&self) -> bool {
        self.channel.head() == self.entry.name
    }

    fn provides(&self, api: &Gvk) -> bool {
        self.package
            .bundle(&self.entry.name)
            .is_some_and(|it| property::values::<Gvk>(&it.properties, property::GVK).any(|gvk| gvk == *api))
    }

    fn edge(&self, replaces: &str) -> api::ChannelEntry {
        let (package_name, channel_name) = (self.package.name.clone(), self.channel.name.clone());
        api::ChannelEntry {
            package_name,
            channel_name,
            bundle_name: self.entry.name.clone(),
            replaces: replaces.into(),
        }
    }

    fn edges(self, only_in_channel: bool) -> Vec<api::ChannelEntry> {
        let counts = |skip: &&String| {
            **skip != self.entry.replaces
                && (!only_in_channel || self.channel.entries.iter().any(|it| it.name == **skip))
        };
        [&self.entry.replaces]
            .into_iter()
            .chain(self.entry.skips.iter().filter(counts))
            .map(|name| self.edge(name))
            .collect()
    }

    /// A listing has the edges, and manifests only for a bundle with no image.
    fn bundle(&self, catalog: &Catalog, listing: bool) -> Result<api::Bundle, Status> {
        let bundle = self.package.bundle(&self.entry.name).ok_or_else(|| Status::unknown("the bundle is missing"))?;
        let api = |Gvk { group, kind, version }| api::GroupVersionKind { group, version, kind, plural: String::new() };
        let apis = |kind| property::values(&bundle.properties, kind).map(api).collect();
        let needs = bundle.properties.iter().filter_map(Property::as_dependency);
        let mut out = api::Bundle {
            csv_name: bundle.name.clone(),
            package_name: bundle.package.clone(),
            channel_name: self.channel.name.clone(),
            bundle_path: bundle.image.clone(),
            provided_apis: apis(property::GVK),
            required_apis: apis(property::GVK_REQUIRED),
            version: bundle.version.to_string(),
            skip_range: self.entry.skip_range.clone(),
            dependencies: needs.map(|it| api::Dependency { r#type: it.kind.into(), value: it.text.into() }).collect(),
            properties: bundle
                .properties
                .iter()
                .map(|it| api::Property { r#type: it.kind.to_string(), value: it.text.to_string() })
                .collect(),
            deprecation: notice(&bundle.deprecation),
            ..api::Bundle::default()
        };
        if listing {
            (out.replaces, out.skips) = (self.entry.replaces.clone(), self.entry.skips.clone());
        }
        if !listing || bundle.image.is_empty() {
            let detail = tokio::task::block_in_place(|| catalog.detail(bundle))
                .map_err(|error| Status::unknown(error.to_string()))?;
            out.csv_json = detail.csv.to_string();
            out.object = detail.objects.iter().map(ToString::to_string).collect();
            out.object.extend(out.object.is_empty().then(|| out.csv_json.clone()));
        }
        Ok(out)
    }
}

impl Service {
    fn catalog(&self) -> Result<Arc<Catalog>, Status> {
        (self.0)().ok_or_else(|| Status::unavailable("the catalog is not loaded"))
    }

    /// Within one package, if it is named.
    fn first(&self, package: Option<&str>, test: impl FnMut(&Place) -> bool) -> Answer<api::Bundle> {
        let catalog = self.catalog()?;
        let place = match package {
            Some(name) => catalog.packages.get(name).and_then(|it| places_in(it).find(test)),
            None => places(&catalog).find(test),
        };
        place.ok_or_else(|| Status::unknown("no such bundle found"))?.bundle(&catalog, false).map(Response::new)
    }

    fn entries(&self, of: impl FnMut(Place) -> Vec<api::ChannelEntry>) -> Answer<Stream<api::ChannelEntry>> {
        match places(&*self.catalog()?).flat_map(of).map(Ok).collect::<Vec<_>>() {
            none if none.is_empty() => Err(Status::unknown("no channel entries found")),
            found => Ok(Response::new(stream::iter(found).boxed())),
        }
    }
}

#[tonic::async_trait]
impl api::registry_server::Registry for Service {
    type ListPackagesStream = Stream<api::PackageName>;
    type ListBundlesStream = Stream<api::Bundle>;
    type GetChannelEntriesThatReplaceStream = Stream<api::ChannelEntry>;
    type GetChannelEntriesThatProvideStream = Stream<api::ChannelEntry>;
    type GetLatestChannelEntriesThatProvideStream = Stream<api::ChannelEntry>;

    async fn list_packages(&self, _: Request<api::ListPackageRequest>) -> Answer<Self::ListPackagesStream> {
        let names: Vec<_> =
            self.catalog()?.packages.keys().map(|name| Ok(api::PackageName { name: name.clone() })).collect();
        Ok(Response::new(stream::iter(names).boxed()))
    }

    async fn get_package(&self, request: Request<api::GetPackageRequest>) -> Answer<api::Package> {
        let (catalog, name) = (self.catalog()?, request.into_inner().name);
        let package =
            catalog.packages.get(&name).ok_or_else(|| Status::unknown(format!("package {name:?} not found")))?;
        let channel = |it: &Channel| api::Channel {
            name: it.name.clone(),
            csv_name: it.head().into(),
            deprecation: notice(&it.deprecation),
        };
        let (channels, default_channel_name) =
            (package.channels.iter().map(channel).collect(), package.default_channel.clone());
        Ok(Response::new(api::Package {
            name,
            channels,
            default_channel_name,
            deprecation: notice(&package.deprecation),
        }))
    }

    async fn list_bundles(&self, _: Request<api::ListBundlesRequest>) -> Answer<Self::ListBundlesStream> {
        let catalog = self.catalog()?;
        let names: Vec<_> = catalog.packages.keys().cloned().collect();
        let of_package =
            move |name| places_in(&catalog.packages[&name]).map(|it| it.bundle(&catalog, true)).collect::<Vec<_>>();
        Ok(Response::new(stream::iter(names.into_iter().flat_map(of_package)).boxed()))
    }

    async fn get_bundle(&self, request: Request<api::GetBundleRequest>) -> Answer<api::Bundle> {
        let asked = request.get_ref();
        self.first(Some(&asked.pkg_name), |it| it.channel.name == asked.channel_name && it.entry.name == asked.csv_name)
    }

    async fn get_bundle_for_channel(&self, request: Request<api::GetBundleInChannelRequest>) -> Answer<api::Bundle> {
        let asked = request.get_ref();
        self.first(Some(&asked.pkg_name), |it| it.channel.name == asked.channel_name && it.is_head())
    }

    async fn get_bundle_that_replaces(&self, request: Request<api::GetReplacementRequest>) -> Answer<api::Bundle> {
        let asked = request.get_ref();
        self.first(Some(&asked.pkg_name), |it| {
            it.channel.name == asked.channel_name && it.entry.replaces_or_skips(&asked.csv_name)
        })
    }

    async fn get_channel_entries_that_replace(
        &self,
        request: Request<api::GetAllReplacementsRequest>,
    ) -> Answer<Stream<api::ChannelEntry>> {
        self.entries(|it| {
            Vec::from_iter(it.entry.replaces_or_skips(&request.get_ref().csv_name).then(|| it.edge(&it.entry.replaces)))
        })
    }

    async fn get_channel_entries_that_provide(
        &self,
        request: Request<api::GetAllProvidersRequest>,
    ) -> Answer<Stream<api::ChannelEntry>> {
        let api = Gvk::new(&request.get_ref().group, &request.get_ref().version, &request.get_ref().kind);
        self.entries(|it| if it.provides(&api) { it.edges(false) } else { Vec::new() })
    }

    async fn get_latest_channel_entries_that_provide(
        &self,
        request: Request<api::GetLatestProvidersRequest>,
    ) -> Answer<Stream<api::ChannelEntry>> {
        let api = Gvk::new(&request.get_ref().group, &request.get_ref().version, &request.get_ref().kind);
        self.entries(|it| if it.is_head() && it.provides(&api) { it.edges(true) } else { Vec::new() })
    }

    async fn get_default_bundle_that_provides(
        &self,
        request: Request<api::GetDefaultProviderRequest>,
    ) -> Answer<api::Bundle> {
        let api = Gvk::new(&request.get_ref().group, &request.get_ref().version, &request.get_ref().kind);
        self.first(None, |it| it.is_head() && it.channel.name == it.package.default_channel && it.provides(&api))
    }
}

/// Clients name any service, which the crate's own health server would not know.
#[tonic::async_trait]
impl health::health_server::Health for Service {
    type WatchStream = Stream<health::HealthCheckResponse>;

    async fn check(&self, _: Request<health::HealthCheckRequest>) -> Answer<health::HealthCheckResponse> {
        use health::health_check_response::ServingStatus::{NotServing, Serving};
        Ok(Response::new(health::HealthCheckResponse { status: self.catalog().map_or(NotServing, |_| Serving).into() }))
    }

    async fn watch(&self, _: Request<health::HealthCheckRequest>) -> Answer<Self::WatchStream> {
        Err(Status::unimplemented("use Check"))
    }
}

/// Serves until the future is dropped.
pub async fn serve(listener: tokio::net::TcpListener, catalog: Current) -> crate::Result<()> {
    let failed = |error: &dyn std::error::Error| crate::Fault::Invalid.because(error);
    let reflection = || {
        let ours = include_bytes!(concat!(env!("OUT_DIR"), "/registry.bin"));
        let builder = tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(ours);
        builder.register_encoded_file_descriptor_set(health::FILE_DESCRIPTOR_SET)
    };
    let service = Service(catalog);
    tonic::transport::Server::builder()
        .add_service(api::registry_server::RegistryServer::new(service.clone()).max_encoding_message_size(MAX_MESSAGE))
        .add_service(health::health_server::HealthServer::new(service))
        .add_service(reflection().build_v1().map_err(|error| failed(&error))?)
        .add_service(reflection().build_v1alpha().map_err(|error| failed(&error))?)
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await
        .map_err(|error| failed(&error))
}
