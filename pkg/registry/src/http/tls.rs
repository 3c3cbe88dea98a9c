//! Which servers' certificates are trusted.
//!
//! `openssl req -x509`, which is how Docker's manual makes a registry's certificate, marks it as a CA. Go accepts such
//! a certificate from a server if it is itself among the trusted ones, and rustls alone does not.

use std::{collections::HashSet, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::{Fault, Result, digest};

/// Trusts the usual certificate authorities, and also `extra_roots`.
pub(super) fn config(extra_roots: &[CertificateDer<'static>]) -> Result<ClientConfig> {
    let mut trusted = rustls_native_certs::load_native_certs().certs;
    // The daemon's image has no CA bundle, so the public roots are compiled in. A host's own come first.
    if trusted.is_empty() {
        trusted.extend_from_slice(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    }
    trusted.extend_from_slice(extra_roots);

    let provider =
        CryptoProvider::get_default().ok_or_else(|| Fault::Invalid.because("no TLS provider is installed"))?;
    let verifier = Verifier::new(trusted, provider.clone())?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| Fault::Invalid.because(error))?;

    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    by_chain: Arc<WebPkiServerVerifier>,
    /// The digests of the trusted certificates.
    trusted: HashSet<String>,
}

impl Verifier {
    fn new(certificates: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Result<Self> {
        let trusted = certificates.iter().map(digest).collect();

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        let by_chain = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider)
            .build()
            .map_err(|error| Fault::Invalid.because(error))?;

        Ok(Self { by_chain, trusted })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.trusted.contains(&digest(certificate)) {
            return self.by_chain.verify_server_cert(certificate, intermediates, name, ocsp_response, now);
        }

        check_dates(certificate, now)?;
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_chain.supported_verify_schemes()
    }
}

fn check_dates(certificate: &CertificateDer<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let (_rest, parsed) = X509Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);

    if now < parsed.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > parsed.validity().not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}
