//! Reads a whole catalog from a server.
//!
//! The server's answers are written to a scratch file as the documents of a file-based catalog. That file is then
//! loaded like any other catalog, so memory never holds more than the index and one bundle.

mod bundle;
mod reader;
mod spool;

use std::{error::Error as _, net::SocketAddr, path::Path, time::Duration};

use reader::Reader;
use spool::Spool;
use tonic::{Status, transport::Channel};

use super::{MAX_MESSAGE, api, codec::TooManyFields};
use crate::{
    Error, Fault, Loaded, Result,
    error::root_cause,
    guard::{self, Allowed},
};

type Client = api::registry_client::RegistryClient<Channel>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for a whole catalog.
const DEADLINE: Duration = Duration::from_secs(600);

/// The server's own words are left out, since the message is shown to whoever chose the address.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if status.source().is_some_and(|cause| cause.is::<TooManyFields>()) {
            return Fault::Invalid.because(TooManyFields);
        }
        Fault::Unreachable.because(format!("the server answered with gRPC code {:?}", status.code()))
    }
}

pub async fn load(address: &str, allowed: &Allowed, scratch: &Path) -> Result<Loaded> {
    let sockets = resolve(address, allowed).await?;
    load_from(&sockets, scratch).await
}

/// Reads the first of these sockets that answers.
pub async fn load_from(sockets: &[SocketAddr], scratch: &Path) -> Result<Loaded> {
    let client = dial(sockets).await?;
    let reader = Reader::new(client, Spool::new(scratch)?);

    let Ok(spool) = tokio::time::timeout(DEADLINE, reader.read()).await else {
        return Err(Fault::Unreachable.because(format!("the server did not finish within {DEADLINE:?}")));
    };
    spool?.load(scratch).await
}

pub async fn connect(address: &str, allowed: &Allowed) -> Result<Client> {
    let sockets = resolve(address, allowed).await?;
    dial(&sockets).await
}

/// The sockets that `HOST:PORT` names now.
pub async fn resolve(address: &str, allowed: &Allowed) -> Result<Vec<SocketAddr>> {
    let malformed = || Fault::Invalid.because("the address must be HOST:PORT");
    let (host, port) = address.rsplit_once(':').ok_or_else(malformed)?;
    let host = host.trim_start_matches("dns:///");
    let port = port.parse().map_err(|_| malformed())?;

    if allowed.has(host, port) { guard::resolve_unchecked(host, port).await } else { guard::resolve(host, port).await }
}

async fn dial(sockets: &[SocketAddr]) -> Result<Client> {
    let mut last_failure = String::from("the name has no address");

    for socket in sockets {
        let endpoint = Channel::from_shared(format!("http://{socket}"))
            .map_err(|error| Fault::Invalid.because(error))?
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);

        match endpoint.connect().await {
            Ok(channel) => return Ok(Client::new(channel).max_decoding_message_size(MAX_MESSAGE)),
            Err(error) => last_failure = root_cause(&error),
        }
    }
    Err(Fault::Unreachable.because(last_failure))
}
