//! The `api.Registry` service: reading a catalog from a server, and serving one.

mod client;
mod codec;
mod server;

pub use client::{connect, load, load_from, resolve};
pub use server::{Current, serve};

/// The generated messages and stubs.
pub mod api {
    tonic::include_proto!("api");
}

/// The port that catalog servers listen on.
pub const PORT: u16 = 50051;
const MAX_MESSAGE: usize = olm_catalog::document::MAX_DOCUMENT;
