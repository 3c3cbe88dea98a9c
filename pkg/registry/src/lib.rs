//! Catalog content over the network: OCI images, gRPC, and the disk store that caches them.
//!
//! Whoever may create a CatalogSource chooses what is fetched here, so addresses, sizes and paths are all checked.
//!
//! [`Images`] is the way in for images. It finds the places that may have one ([`mirrors`]), speaks to each as a
//! `repository` through `http`, which dials only what the [`guard`] allows, keeps what it gets in the [`store`], and
//! has `unpack` take out the files that are wanted. [`grpc`] reads and serves catalogs by upstream's API. Both hand
//! their heavy parts to [`work`].

pub mod charts;
pub mod credentials;
mod error;
pub mod grpc;
pub mod guard;
mod http;
mod image;
pub mod manifest;
pub mod mirrors;
pub mod reference;
pub mod remote;
mod repository;
mod sign;
pub mod store;
pub mod turns;
mod unpack;
pub mod work;

pub use credentials::Credentials;
pub use error::{Error, Fault, Result};
pub use image::{BundleFiles, CONFIGS_LABEL, Config, Images, LastGood, Loaded, Pulled, PulledBundle, PulledChart};
pub use image::{ChartArchive, Demand, Unsignable, Verifier};
pub use olm_oci::{digest, host_architecture};
pub use reference::Reference;
pub use remote::Remote;

/// Runs large work off the async threads, as [`work::run`] does.
pub async fn blocking<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    work::run(work::Size::Large, job).await
}
