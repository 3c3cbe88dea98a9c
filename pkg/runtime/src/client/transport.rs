//! The HTTP stack under a client.
//!
//! It is kube's own stack, built here because kube has no setting for the read buffer. There each burst that a watch
//! meets grows its buffer for good, towards 400 KiB, and a manager has dozens of watches.

use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;

/// The most that a connection reads at once, and so also the longest head of an answer.
const READ_BUFFER: usize = 32 << 10;

pub(super) fn open(config: kube::Config) -> kube::Result<kube::Client> {
    // Only kube's stack can tunnel through a proxy.
    if config.proxy_url.is_some() {
        return config.try_into();
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);

    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(READ_BUFFER)
        .build(config.rustls_https_connector_with_connector(tcp)?);

    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);

    Ok(kube::Client::new(service, config.default_namespace))
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    const BURST: usize = 8 << 20;

    #[tokio::test]
    async fn a_burst_is_read_in_small_pieces() {
        crate::pki::install_provider();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = axum::Router::new().fallback(async || vec![0_u8; BURST]);
        tokio::spawn(axum::serve(listener, server).into_future());

        let client = open(kube::Config::new(url.parse().unwrap())).unwrap();
        let answer = client.send(http::Request::new(Vec::new().into())).await.unwrap();
        let pieces = axum::body::Body::new(answer.into_body()).into_data_stream();
        let sizes: Vec<usize> = pieces.map_ok(|piece| piece.len()).try_collect().await.unwrap();

        let largest = sizes.iter().copied().max().unwrap();
        assert_eq!(sizes.iter().sum::<usize>(), BURST);
        assert!(largest <= 2 * READ_BUFFER, "a piece had {largest} bytes");
    }
}
