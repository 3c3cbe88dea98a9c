//! Serves a catalog, with health and reflection. There is no authentication.

mod listing;

use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use listing::Listing;
use olm_api::Gvk;
use olm_catalog::Catalog;
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_check_response::ServingStatus,
    health_server::{Health, HealthServer},
};

use super::{
    MAX_MESSAGE,
    api::{
        self,
        registry_server::{Registry, RegistryServer},
    },
};
use crate::Fault;

/// The catalog to answer from, if there is one at the moment.
pub type Current = Arc<dyn Fn() -> Option<Arc<Catalog>> + Send + Sync>;

type Answer<T> = Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, Result<T, Status>>;

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/registry.bin"));

/// Serves until the future is dropped.
pub async fn serve(listener: TcpListener, catalog: Current) -> crate::Result<()> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let service = Service { current: catalog };

    Server::builder()
        .add_service(RegistryServer::new(service.clone()).max_encoding_message_size(MAX_MESSAGE))
        .add_service(HealthServer::new(service))
        .add_service(reflection().build_v1().map_err(|error| Fault::Invalid.because(error))?)
        .add_service(reflection().build_v1alpha().map_err(|error| Fault::Invalid.because(error))?)
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await
        .map_err(|error| Fault::Invalid.because(error))
}

#[derive(Clone)]
struct Service {
    current: Current,
}

impl Service {
    fn catalog(&self) -> Result<Arc<Catalog>, Status> {
        (self.current)().ok_or_else(|| Status::unavailable("the catalog is not loaded"))
    }

    /// Answers with the first bundle of a channel that passes a test.
    fn find_bundle(&self, package: &str, channel: &str, is_wanted: impl Fn(&Listing) -> bool) -> Answer<api::Bundle> {
        let catalog = self.catalog()?;

        let found = catalog.packages.get(package).and_then(|package| {
            Listing::in_package(package).find(|listing| listing.channel.name == channel && is_wanted(listing))
        });
        bundle_answer(&catalog, found)
    }
}

fn bundle_answer(catalog: &Catalog, found: Option<Listing>) -> Answer<api::Bundle> {
    let listing = found.ok_or_else(|| Status::unknown("no such bundle found"))?;
    Ok(Response::new(listing.whole_bundle(catalog)?))
}

fn entries_answer(entries: impl Iterator<Item = api::ChannelEntry>) -> Answer<Stream<api::ChannelEntry>> {
    let entries: Vec<api::ChannelEntry> = entries.collect();
    if entries.is_empty() {
        return Err(Status::unknown("no channel entries found"));
    }
    Ok(Response::new(stream::iter(entries).map(Ok).boxed()))
}

fn deprecation(message: &Option<String>) -> Option<api::Deprecation> {
    message.clone().map(|message| api::Deprecation { message })
}

#[tonic::async_trait]
impl Registry for Service {
    type ListPackagesStream = Stream<api::PackageName>;
    type ListBundlesStream = Stream<api::Bundle>;
    type GetChannelEntriesThatReplaceStream = Stream<api::ChannelEntry>;
    type GetChannelEntriesThatProvideStream = Stream<api::ChannelEntry>;
    type GetLatestChannelEntriesThatProvideStream = Stream<api::ChannelEntry>;

    async fn list_packages(&self, _: Request<api::ListPackageRequest>) -> Answer<Self::ListPackagesStream> {
        let names: Vec<String> = self.catalog()?.packages.keys().cloned().collect();
        Ok(Response::new(stream::iter(names).map(|name| Ok(api::PackageName { name })).boxed()))
    }

    async fn get_package(&self, request: Request<api::GetPackageRequest>) -> Answer<api::Package> {
        let catalog = self.catalog()?;
        let name = request.into_inner().name;
        let Some(package) = catalog.packages.get(&name) else {
            return Err(Status::unknown(format!("package {name:?} not found")));
        };

        let channels = package.channels.iter().map(|channel| api::Channel {
            name: channel.name.clone(),
            csv_name: channel.head().into(),
            deprecation: deprecation(&channel.deprecation),
        });
        Ok(Response::new(api::Package {
            name,
            channels: channels.collect(),
            default_channel_name: package.default_channel.clone(),
            deprecation: deprecation(&package.deprecation),
        }))
    }

    async fn list_bundles(&self, _: Request<api::ListBundlesRequest>) -> Answer<Self::ListBundlesStream> {
        let catalog = self.catalog()?;
        let names: Vec<String> = catalog.packages.keys().cloned().collect();

        // The messages are made one package at a time, as the client reads them.
        let bundles = names.into_iter().flat_map(move |name| {
            let listings = Listing::in_package(&catalog.packages[&name]);
            listings.map(|listing| listing.listed_bundle(&catalog)).collect::<Vec<_>>()
        });
        Ok(Response::new(stream::iter(bundles).boxed()))
    }

    async fn get_bundle(&self, request: Request<api::GetBundleRequest>) -> Answer<api::Bundle> {
        let request = request.into_inner();
        self.find_bundle(&request.pkg_name, &request.channel_name, |listing| listing.entry.name == request.csv_name)
    }

    async fn get_bundle_for_channel(&self, request: Request<api::GetBundleInChannelRequest>) -> Answer<api::Bundle> {
        let request = request.into_inner();
        self.find_bundle(&request.pkg_name, &request.channel_name, |listing| listing.is_head())
    }

    async fn get_bundle_that_replaces(&self, request: Request<api::GetReplacementRequest>) -> Answer<api::Bundle> {
        let request = request.into_inner();
        self.find_bundle(&request.pkg_name, &request.channel_name, |listing| {
            listing.entry.replaces_or_skips(&request.csv_name)
        })
    }

    async fn get_channel_entries_that_replace(
        &self,
        request: Request<api::GetAllReplacementsRequest>,
    ) -> Answer<Stream<api::ChannelEntry>> {
        let catalog = self.catalog()?;
        let replaced = request.into_inner().csv_name;

        let successors = Listing::in_catalog(&catalog).filter(|listing| listing.entry.replaces_or_skips(&replaced));
        entries_answer(successors.map(|listing| listing.edge_from(&listing.entry.replaces)))
    }

    async fn get_channel_entries_that_provide(
        &self,
        request: Request<api::GetAllProvidersRequest>,
    ) -> Answer<Stream<api::ChannelEntry>> {
        let catalog = self.catalog()?;
        let request = request.into_inner();
        let gvk = Gvk::new(&request.group, &request.version, &request.kind);

        let providers = Listing::in_catalog(&catalog).filter(|listing| listing.provides(&gvk));
        entries_answer(providers.flat_map(Listing::edges))
    }

    async fn get_latest_channel_entries_that_provide(
        &self,
        request: Request<api::GetLatestProvidersRequest>,
    ) -> Answer<Stream<api::ChannelEntry>> {
        let catalog = self.catalog()?;
        let request = request.into_inner();
        let gvk = Gvk::new(&request.group, &request.version, &request.kind);

        let providers = Listing::in_catalog(&catalog).filter(|listing| listing.is_head() && listing.provides(&gvk));
        entries_answer(providers.flat_map(Listing::edges_within_channel))
    }

    async fn get_default_bundle_that_provides(
        &self,
        request: Request<api::GetDefaultProviderRequest>,
    ) -> Answer<api::Bundle> {
        let catalog = self.catalog()?;
        let request = request.into_inner();
        let gvk = Gvk::new(&request.group, &request.version, &request.kind);

        let found = Listing::in_catalog(&catalog)
            .find(|listing| listing.is_head() && listing.is_in_default_channel() && listing.provides(&gvk));
        bundle_answer(&catalog, found)
    }
}

/// Clients ask about any name of a service, which the health server of `tonic_health` would not know.
#[tonic::async_trait]
impl Health for Service {
    type WatchStream = Stream<HealthCheckResponse>;

    async fn check(&self, _: Request<HealthCheckRequest>) -> Answer<HealthCheckResponse> {
        let status = if self.catalog().is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        Ok(Response::new(HealthCheckResponse { status: status.into() }))
    }

    async fn watch(&self, _: Request<HealthCheckRequest>) -> Answer<Self::WatchStream> {
        Err(Status::unimplemented("use Check"))
    }
}
