//! The command `demo-operand`, which is the program that a Demo runs. It answers with its configuration file.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use axum::{Router, http::Uri, routing::get};
use olm_runtime::{
    flags::{FlagSet, Options as _, Settings},
    logging, serving, shutdown,
};

use crate::CRATE_PREFIX;

olm_runtime::options! {
    struct Options("operand", "Operand") {
        /// The JSON file to answer with.
        "file" file: String = String::new(),
        /// The HTTP port.
        "port" port: u16 = olm_controllers::demo::PORT,
    }
}

pub fn flags() -> FlagSet {
    FlagSet::new(vec![Options::section(), logging::Options::section()])
}

pub async fn run(settings: Settings) -> Result<()> {
    logging::init(&settings.get()?, CRATE_PREFIX)?;

    let Options { file, port } = settings.get()?;
    let config = std::fs::read_to_string(&file).with_context(|| format!("cannot read --file {file:?}"))?;
    let answer = |uri: Uri| async move {
        tracing::debug!(%uri, "Request");
        ([("content-type", "application/json")], config)
    };

    let listener = serving::listen(Ipv4Addr::UNSPECIFIED.into(), port)?;
    let stop_requested = shutdown::requested()?;
    tracing::info!(v = 2, port, "Serving");

    tokio::select! {
        served = axum::serve(listener, Router::new().route("/", get(answer))) => Ok(served?),
        () = stop_requested => Ok(()),
    }
}
