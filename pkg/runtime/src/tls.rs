//! The TLS side of a listener: versions, suites and client certificates. `certificates` picks the server's own.

mod certificates;

use std::{fmt, sync::Arc};

use anyhow::{Result, bail};
pub use certificates::{Picker, from_files};
pub(crate) use certificates::{SelfSigned, from_flags};
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme, SupportedCipherSuite,
    SupportedProtocolVersion,
    client::danger::HandshakeSignatureValid,
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, UnixTime},
    server::{
        ClientHello, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};

use crate::{pki, serving::Options, suggest};

pub(crate) fn config(options: &Options, picker: Picker) -> Result<Arc<ServerConfig>> {
    let provider = provider_with_suites(&options.tls_cipher_suites)?;
    let versions = versions_from(&options.tls_min_version)?;
    let client_verifier = AnyClient(provider.signature_verification_algorithms);

    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(Arc::new(client_verifier))
        .with_cert_resolver(Arc::new(Resolver(picker)));

    if !options.disable_http2_serving {
        config.alpn_protocols.push(b"h2".to_vec());
    }
    config.alpn_protocols.push(b"http/1.1".to_vec());

    Ok(Arc::new(config))
}

fn versions_from(min_version: &str) -> Result<&'static [&'static SupportedProtocolVersion]> {
    static ONLY_TLS13: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];

    match min_version {
        "VersionTLS12" => Ok(rustls::ALL_VERSIONS),
        "VersionTLS13" => Ok(ONLY_TLS13),
        other => bail!("--tls-min-version {other:?} is not supported; use VersionTLS12 or VersionTLS13"),
    }
}

/// The provider with only the named suites of TLS 1.2, or with all if none is named.
fn provider_with_suites(names: &[String]) -> Result<CryptoProvider> {
    let mut provider = pki::provider();
    if names.is_empty() {
        return Ok(provider);
    }

    let supported: Vec<String> = provider.cipher_suites.iter().map(iana_name).collect();
    let wanted: Vec<String> = names.iter().map(|name| expand_go_alias(name)).collect();
    if let Some(unknown) = wanted.iter().find(|name| !supported.contains(name)) {
        let suggestion = suggest(unknown, supported.iter().map(String::as_str));
        bail!("--tls-cipher-suites: {unknown} is not supported{suggestion}");
    }

    // As in Go, the list does not narrow TLS 1.3.
    provider.cipher_suites.retain(|suite| suite.tls13().is_some() || wanted.contains(&iana_name(suite)));
    Ok(provider)
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}

/// Go also knows the ChaCha20 suites without their ending `_SHA256`.
fn expand_go_alias(name: &str) -> String {
    if name.ends_with("POLY1305") { format!("{name}_SHA256") } else { name.to_owned() }
}

struct Resolver(Picker);

impl fmt::Debug for Resolver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Resolver")
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        (self.0)(hello.server_name())
    }
}

/// Asks for a client certificate and checks that the client holds its key. Whether to trust it is decided for each
/// request, by `auth`, because the CAs can change while a connection lasts.
#[derive(Debug)]
struct AnyClient(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _certificate: &CertificateDer,
        _intermediates: &[CertificateDer],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_suites_narrows_only_tls_1_2() {
        let provider = provider_with_suites(&["TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305".into()]).unwrap();

        let mut names: Vec<_> = provider.cipher_suites.iter().map(iana_name).collect();
        names.sort();
        assert_eq!(
            names,
            [
                "TLS_AES_128_GCM_SHA256",
                "TLS_AES_256_GCM_SHA384",
                "TLS_CHACHA20_POLY1305_SHA256",
                "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
            ]
        );
    }
}
