//! The HTTP stack under a client, which notices an API server that has gone silent.
//!
//! Requests use HTTP/1.1, where one that times out takes its connection with it, so that the next gets a new one.
//! Watches may rightly be silent for minutes. They use HTTP/2, whose pings tell a quiet server from one that is gone.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Result, anyhow};
use axum::body::Body;
use http::{Request, Response, StatusCode, Uri, header};
use hyper_util::{
    client::legacy::{self, connect::capture_connection},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{ConfigExt, middleware::ExtraHeadersLayer};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{BoxError, Layer, Service};

use super::dial::{Connect, Dialer, Protocol};
use crate::connect::Credentials;

/// The most that a connection reads at once. Without a limit, each burst would grow its buffer for good.
const READ_BUFFER: usize = 32 << 10;
/// How much an HTTP/2 server may send ahead, for one stream and for a whole connection.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 1 << 20;

/// The API server gives up on a request after a minute, and says so. Only a watch may take longer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(70);
/// A connection that has been idle for longer may have died unnoticed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// These two are client-go's.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// A server may allow as few as 100 streams on a connection, and a watch beyond those would wait for ever.
const WATCHES_PER_CONNECTION: usize = 64;

type Pool = legacy::Client<Connect, kube::client::Body>;

pub(crate) struct Transport {
    server: Arc<Server>,
    dialer: Dialer,
    requests: Pool,
    /// Each watch holds one of these.
    watch_connections: Mutex<Vec<Weak<kube::Client>>>,
}

/// The API server, and what each request to it carries.
struct Server {
    url: Uri,
    credentials: Arc<Credentials>,
    impersonation: ExtraHeadersLayer,
    silence: Mutex<Option<Silence>>,
}

/// A run of attempts to list or watch that have all gone unanswered.
#[derive(Clone, Copy)]
struct Silence {
    first_failure: Instant,
    last_failure: Instant,
}

impl Silence {
    /// A watch that still tries fails again within this time. One that has been dropped says nothing of the server.
    const LONGEST_PAUSE: Duration = Duration::from_secs(110);

    fn extended(earlier: Option<Self>) -> Self {
        let now = Instant::now();
        let ongoing = earlier.filter(Self::goes_on);

        Self { first_failure: ongoing.map_or(now, |silence| silence.first_failure), last_failure: now }
    }

    fn goes_on(&self) -> bool {
        self.last_failure.elapsed() < Self::LONGEST_PAUSE
    }
}

impl Transport {
    pub fn new(config: &kube::Config, credentials: Arc<Credentials>) -> Result<Self> {
        let dialer = Dialer::new(config, credentials.clone())?;
        let requests = pool_builder().pool_idle_timeout(IDLE_TIMEOUT).build(dialer.connector(Protocol::Http1));

        let impersonation = config.extra_headers_layer();
        let server = Server {
            url: config.cluster_url.clone(),
            credentials,
            impersonation: impersonation.map_err(|_| anyhow!("the user to act as cannot be sent in a header"))?,
            silence: Mutex::default(),
        };

        Ok(Self { server: Arc::new(server), dialer, requests, watch_connections: Mutex::default() })
    }

    pub fn host(&self) -> &str {
        self.server.host()
    }

    /// The error for a request that was given up after this time.
    pub(super) fn silence(&self, waited: Duration) -> anyhow::Error {
        self.server.silence(waited)
    }

    /// Sends a request whose URI is only a path, and reads the whole answer.
    pub(super) async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>> {
        self.server.fetch(&self.requests, request.map(Into::into)).await
    }

    /// A client for one watch and its lists. The watch must hold on to it for as long as it runs.
    pub fn watch_connection(&self) -> Arc<kube::Client> {
        let mut connections = self.watch_connections.lock();
        connections.retain(|connection| connection.strong_count() > 0);

        let with_room = connections.iter().find(|connection| connection.strong_count() < WATCHES_PER_CONNECTION);
        if let Some(connection) = with_room.and_then(Weak::upgrade) {
            return connection;
        }

        let connection = Arc::new(self.new_watch_connection());
        connections.push(Arc::downgrade(&connection));
        connection
    }

    /// For how long the watches have tried in vain to get an answer.
    pub fn watches_unanswered_for(&self) -> Duration {
        let ongoing = self.server.silence.lock().filter(Silence::goes_on);

        ongoing.map_or(Duration::ZERO, |silence| silence.first_failure.elapsed())
    }

    fn new_watch_connection(&self) -> kube::Client {
        let pool = pool_builder()
            // The pool takes a connection for idle while no stream begins, however many are open.
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(self.dialer.connector(Protocol::PreferHttp2));

        let server = self.server.clone();
        let service = tower::service_fn(move |request| server.clone().list_or_watch(pool.clone(), request));
        kube::Client::new(service, "default")
    }
}

fn pool_builder() -> legacy::Builder {
    let mut builder = legacy::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).http1_max_buf_size(READ_BUFFER);
    builder
}

impl Server {
    fn host(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }

    fn silence(&self, waited: Duration) -> anyhow::Error {
        anyhow!("the API server at {} did not answer within {waited:?}", self.host())
    }

    async fn list_or_watch(
        self: Arc<Self>,
        pool: Pool,
        request: Request<kube::client::Body>,
    ) -> Result<Response<Body>, BoxError> {
        let query = request.uri().query().unwrap_or_default();
        let is_watch = query.split('&').any(|parameter| parameter == "watch=true");

        let answer = if is_watch {
            self.in_time(self.begin(&pool, request)).await
        } else {
            self.fetch(&pool, request).await.map(|response| response.map(Body::from))
        };

        let mut silence = self.silence.lock();
        match &answer {
            Ok(_) => *silence = None,
            Err(_) => *silence = Some(Silence::extended(*silence)),
        }

        // kube shows only the outermost message of an error.
        answer.map_err(|error| format!("{error:#}").into())
    }

    async fn fetch(&self, pool: &Pool, request: Request<kube::client::Body>) -> Result<Response<Vec<u8>>> {
        self.in_time(async {
            let (head, body) = self.begin(pool, request).await?.into_parts();
            let bytes = axum::body::to_bytes(body, usize::MAX).await;
            let bytes = bytes.map_err(|error| anyhow!("the API server at {} broke off: {error}", self.host()))?;

            Ok(Response::from_parts(head, bytes.into()))
        })
        .await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(ANSWER_TIMEOUT, work).await.unwrap_or_else(|_| Err(self.silence(ANSWER_TIMEOUT)))
    }

    /// Sends a request, and returns when the head of the answer has come.
    async fn begin(&self, pool: &Pool, mut request: Request<kube::client::Body>) -> Result<Response<Body>> {
        *request.uri_mut() = self.url_of(request.uri())?;
        if let Some(authorization) = self.credentials.authorization().await? {
            request.headers_mut().insert(header::AUTHORIZATION, authorization);
        }

        let connection = capture_connection(&mut request);
        let sending = self.impersonation.layer(pool).call(request);
        let response = sending.await.map_err(|error| self.unreachable(error))?;

        if response.status() == StatusCode::UNAUTHORIZED {
            self.credentials.note_refusal();

            // The connection would go on showing the certificate that was refused.
            if let Some(connection) = connection.connection_metadata().as_ref() {
                connection.poison();
            }
        }
        Ok(response.map(Body::new))
    }

    /// The server's URL may have a path of its own, as Rancher's do.
    fn url_of(&self, path: &Uri) -> Result<Uri> {
        let base = self.url.to_string();
        Ok(format!("{}{path}", base.trim_end_matches('/')).try_into()?)
    }

    fn unreachable(&self, error: legacy::Error) -> anyhow::Error {
        // The outermost message only says which step of the pool failed.
        let error = anyhow::Error::from(error);
        let causes: Vec<String> = error.chain().skip(1).map(ToString::to_string).collect();
        let cause = if causes.is_empty() { error.to_string() } else { causes.join(": ") };

        anyhow!("cannot reach the API server at {}: {cause}", self.host())
    }
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;
    use tokio::{io::AsyncWriteExt, net::TcpListener};

    use super::*;

    const BURST: usize = 8 << 20;

    async fn listen(scheme: &str) -> (TcpListener, Transport) {
        crate::pki::install_provider();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());

        let mut config = kube::Config::new(url.parse().unwrap());
        config.root_cert = Some(Vec::new());
        (listener, Transport::new(&config, Arc::default()).unwrap())
    }

    fn get<B: From<Vec<u8>>>(path: &str) -> Request<B> {
        Request::get(path).body(Vec::new().into()).unwrap()
    }

    #[tokio::test]
    async fn a_burst_is_read_in_small_pieces() {
        let (listener, transport) = listen("http").await;
        let server = axum::Router::new().fallback(async || vec![0_u8; BURST]);
        tokio::spawn(axum::serve(listener, server).into_future());

        let answer = transport.watch_connection().send(get("/pods?watch=true")).await.unwrap();
        let pieces = Body::new(answer.into_body()).into_data_stream();
        let sizes: Vec<usize> = pieces.map_ok(|piece| piece.len()).try_collect().await.unwrap();

        let largest = sizes.iter().copied().max().unwrap();
        assert_eq!(sizes.iter().sum::<usize>(), BURST);
        assert!(largest <= 2 * READ_BUFFER, "a piece had {largest} bytes");
    }

    #[tokio::test]
    async fn a_list_that_stops_halfway_ends_and_counts_as_unanswered() {
        let (listener, transport) = listen("http").await;
        let connection = transport.watch_connection();
        let list = tokio::spawn(async move { connection.send(get("/pods")).await });

        let (mut stream, _) = listener.accept().await.unwrap();
        stream.readable().await.unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{").await.unwrap();
        tokio::time::pause();

        let error = list.await.unwrap().unwrap_err().to_string();
        assert!(
            error.ends_with(&format!("the API server at {} did not answer within 70s", transport.host())),
            "{error}"
        );

        tokio::time::advance(Duration::from_secs(5)).await;
        assert_eq!(transport.watches_unanswered_for().as_secs(), 5);
    }

    #[tokio::test]
    async fn a_handshake_that_is_never_answered_ends() {
        let (listener, transport) = listen("https").await;
        let expected = format!("cannot reach the API server at {}: no connection within 15s", transport.host());
        let request = tokio::spawn(async move { transport.send(get("/version")).await });

        let (stream, _) = listener.accept().await.unwrap();
        stream.readable().await.unwrap();
        tokio::time::pause();

        assert_eq!(request.await.unwrap().unwrap_err().to_string(), expected);
    }

    #[tokio::test]
    async fn watches_share_a_connection_until_it_is_full() {
        let (_listener, transport) = listen("https").await;
        let mut watches: Vec<_> = (0..WATCHES_PER_CONNECTION).map(|_| transport.watch_connection()).collect();
        assert!(watches.iter().all(|watch| Arc::ptr_eq(watch, &watches[0])));
        assert!(!Arc::ptr_eq(&transport.watch_connection(), &watches[0]));

        watches.pop();

        assert!(Arc::ptr_eq(&transport.watch_connection(), &watches[0]));
    }
}
