//! Requests to the API server, for objects of any kind.
//!
//! Every write's answer goes into the shared cache before the call returns, so no controller reads a copy older than
//! its own last write. `read` and `write` have the verbs, and `request` sends them over `transport`. A
//! [`Connector`](crate::connect::Connector) makes clients.

mod dial;
mod error;
mod fence;
mod limiter;
mod read;
mod request;
mod token;
mod transport;
mod url;
mod write;

use std::{sync::Arc, time::Duration};

pub use error::{ApiError, Result, found};
pub(crate) use fence::Fence;
pub(crate) use limiter::Limiter;
use olm_objects::{Key, Kind, json};
use parking_lot::Mutex;
pub use read::Page;
use read::ServerVersion;
pub use request::Body;
use serde::de::DeserializeOwned;
use token::AccountToken;
use tokio::sync::Semaphore;
pub(crate) use transport::Transport;
pub use url::{escape, path};

use crate::{auth::User, cache::Sinks};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The list to which a client adds the warnings that the server sends with its answers.
pub type Warnings = Arc<Mutex<Vec<String>>>;

/// What all the clients of one connector have in common.
#[derive(Clone)]
pub(crate) struct Common {
    /// The name under which the server records writes.
    pub field_manager: &'static str,
    pub sinks: Arc<Sinks>,
    pub fence: Fence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteMode {
    Logged,
    /// For writes that change nothing that a user asked for, such as Events and renewals of the Lease.
    Unlogged,
    DryRun,
}

/// A clone is cheap, and shares the connections of the original.
#[derive(Clone)]
pub struct Client {
    pub(crate) transport: Arc<Transport>,
    pub(crate) common: Common,
    timeout: Duration,
    limiter: Option<Arc<Limiter>>,
    /// One permit for each connection that requests may keep open.
    connections: Arc<Semaphore>,
    token: Option<Arc<AccountToken>>,
    impersonated_user: Option<Arc<User>>,
    /// A second user, who must also be allowed each read.
    reader: Option<Arc<User>>,
    accepted_media_types: Option<&'static str>,
    write_mode: WriteMode,
    warnings: Option<Warnings>,
    known_kinds: &'static [Kind],
    server_version: Arc<Mutex<Option<ServerVersion>>>,
}

impl Client {
    pub(crate) fn new(transport: Transport, common: Common, limiter: Option<Limiter>) -> Self {
        Self {
            transport: Arc::new(transport),
            common,
            timeout: DEFAULT_TIMEOUT,
            limiter: limiter.map(Arc::new),
            connections: Arc::new(Semaphore::new(request::MAX_KEPT_CONNECTIONS)),
            token: None,
            impersonated_user: None,
            reader: None,
            accepted_media_types: None,
            write_mode: WriteMode::Logged,
            warnings: None,
            known_kinds: &[],
            server_version: Arc::default(),
        }
    }

    /// The API server's host and port.
    pub fn host(&self) -> &str {
        self.transport.host()
    }

    pub(crate) fn is_rate_limited(&self) -> bool {
        self.limiter.is_some()
    }

    /// The same client, which takes these kinds as served and asks discovery nothing about them.
    pub fn with_known_kinds(self, known_kinds: &'static [Kind]) -> Self {
        Self { known_kinds, ..self }
    }

    /// The same client, with only the rights of `user`.
    pub fn impersonating(&self, user: String) -> Self {
        self.acting_as(User { name: user, ..User::default() })
    }

    /// As [`Self::impersonating`], for a user whose groups count too.
    pub fn acting_as(&self, user: User) -> Self {
        Self { impersonated_user: Some(Arc::new(user)), ..self.clone() }
    }

    /// The same client, which reads only what `user` may read too, and writes nothing.
    pub fn reading_for(&self, user: User) -> Self {
        Self { reader: Some(Arc::new(user)), ..self.clone() }
    }

    /// The same client, which asks for its answers in one of these media types.
    pub fn accepting(&self, media_types: &'static str) -> Self {
        Self { accepted_media_types: Some(media_types), ..self.clone() }
    }

    /// The same client, whose writes the server checks and then forgets. Their answers stay out of the cache.
    pub fn dry_run(&self) -> Self {
        let common = Common { sinks: Arc::default(), ..self.common.clone() };
        Self { common, write_mode: WriteMode::DryRun, ..self.clone() }
    }

    /// The same client, which adds the server's warnings to a list.
    pub fn with_warnings(&self, warnings: Warnings) -> Self {
        Self { warnings: Some(warnings), ..self.clone() }
    }

    /// The same client, whose writes get no log line.
    pub(crate) fn unlogged(self) -> Self {
        match self.write_mode {
            WriteMode::Logged => Self { write_mode: WriteMode::Unlogged, ..self },
            WriteMode::Unlogged | WriteMode::DryRun => self,
        }
    }

    /// The same client with a deadline of its own, which neither the rate limit nor the fence holds back.
    pub(crate) fn urgent(self, timeout: Duration) -> Self {
        let common = Common { fence: Fence::default(), ..self.common };
        Self { common, timeout, limiter: None, ..self }
    }

    /// The same client, as a ServiceAccount that `parent` creates and asks tokens for.
    pub(crate) fn authenticated_as(self, account: Key, parent: &Self) -> Self {
        let token = AccountToken::new(parent.clone().unlogged(), account);
        Self { token: Some(Arc::new(token)), ..self }
    }
}

/// Decodes an object's text. The second attempt is slower, and takes `null` as absent, as Go does.
pub(crate) fn decode_text<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|_| json::decode(&serde_json::from_str(text)?))
}

fn decode_answer<T: DeserializeOwned>(text: &str) -> Result<T> {
    decode_text(text).map_err(ApiError::unanswered)
}
