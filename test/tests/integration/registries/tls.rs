//! Registries with a certificate that no authority has signed.

use std::sync::Arc;

use olm_registry::{Config, mirrors::Mirrors};
use olm_runtime::pki;
use olm_test::{block_on, listen};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::CertificateDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::{Puller, stocked_registry};

/// A registry that speaks only HTTPS.
struct TlsRegistry {
    host: String,
    certificate: CertificateDer<'static>,
}

impl TlsRegistry {
    /// Its certificate is a CA's, as `openssl req -x509` makes it.
    fn start(name: &str, expiry_year: i32) -> Self {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(expiry_year, 1, 1);

        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap().der().clone();

        let storage = stocked_registry().host;
        let (listener, address) = listen();
        let config = ServerConfig::builder_with_provider(pki::provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone()], key.serialize_der().try_into().unwrap());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));

        block_on(async {
            tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(acceptor.clone(), client, storage.clone()));
                }
            });
        });
        Self { host: address.to_string(), certificate }
    }

    /// The error of a pull by a daemon with this configuration.
    fn pull_error(&self, config: Config) -> Option<String> {
        let puller = Puller::new(Config { local: vec![self.host.clone()], ..config });
        let outcome = puller.catalog(&format!("{}/sample/catalog:latest", self.host), None);

        outcome.err().map(|error| error.message)
    }

    fn trusted(&self) -> Config {
        Config { roots: vec![self.certificate.clone()], ..Config::default() }
    }
}

async fn relay(acceptor: TlsAcceptor, client: TcpStream, storage: String) -> std::io::Result<()> {
    let mut client = acceptor.accept(client).await?;
    let mut storage = TcpStream::connect(storage).await?;

    tokio::io::copy_bidirectional(&mut client, &mut storage).await?;
    Ok(())
}

#[test]
fn a_self_signed_certificate_is_accepted_only_if_it_is_trusted_current_and_for_this_host() {
    let good = TlsRegistry::start("127.0.0.1", 2999);
    let expired = TlsRegistry::start("127.0.0.1", 2001);
    let misnamed = TlsRegistry::start("registry.example", 2999);

    assert_eq!(good.pull_error(good.trusted()), None);

    let refusals = [
        (good.pull_error(expired.trusted()), "invalid peer certificate"),
        (expired.pull_error(expired.trusted()), "Expired"),
        (misnamed.pull_error(misnamed.trusted()), "not valid for name"),
    ];
    for (error, words) in refusals {
        assert!(error.as_ref().is_some_and(|error| error.contains(words)), "{error:?}");
    }
}

#[test]
fn an_insecure_registry_is_reached_by_unverified_https_or_else_by_http() {
    let marked_insecure = |host: &str| {
        let mirrors = Mirrors::parse(&format!("[[registry]]\nlocation = '{host}'\ninsecure = true")).unwrap();
        Config { mirrors, ..Config::default() }
    };

    let secure = TlsRegistry::start("registry.example", 2001);
    assert_eq!(secure.pull_error(marked_insecure(&secure.host)), None);
    assert_eq!(secure.pull_error(Config { insecure: vec![secure.host.clone()], ..Config::default() }), None);

    let plain = stocked_registry().host;
    let puller = Puller::new(marked_insecure(&plain));
    assert!(puller.catalog(&format!("{plain}/sample/catalog:latest"), None).is_ok());

    // Once the registry has answered by HTTP, the failed handshake is not part of the cause.
    let error = puller.catalog(&format!("{plain}/sample/catalog:typo"), None).err().unwrap();
    assert_eq!(error.message, format!("{plain} answered 404 Not Found; check the name and tag"));
}
