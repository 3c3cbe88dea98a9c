//! Which certificate answers a handshake: one of `--tls-sni-cert-key`, that of `--tls-cert-file`, or a self-signed one.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rustls::{pki_types::ServerName, server::ParsedCertificate, sign::CertifiedKey};

use crate::{pki, reload::Reloading, serving::Options};

const SELF_SIGNED_DAYS: i64 = 365;

/// Picks a certificate for the name that a client asked for.
pub type Picker = Box<dyn Fn(Option<&str>) -> Option<Arc<CertifiedKey>> + Send + Sync>;

/// The names of the certificate that is made when the flags give none.
pub(crate) struct SelfSigned {
    pub ca_prefix: &'static str,
    /// The name of its two files in `--cert-dir`, without their extensions.
    pub file_stem: &'static str,
}

/// One certificate, read again when its files change.
pub fn from_files(certificate_path: &str, key_path: &str) -> Result<Picker> {
    let files = load(certificate_path, key_path)?;
    Ok(Box::new(move |_| Some(files.get())))
}

pub(crate) fn from_flags(options: &Options, self_signed: &SelfSigned) -> Result<Picker> {
    let named: Vec<_> =
        options.tls_sni_cert_key.iter().map(|entry| SniCertificate::load(entry)).collect::<Result<_>>()?;
    let default = default_certificate(options, self_signed)?;

    Ok(Box::new(move |server_name| {
        if let Some(server_name) = server_name
            && let Some(certificate) = named.iter().find(|certificate| certificate.serves(server_name))
        {
            return Some(certificate.files.get());
        }

        default(server_name)
    }))
}

fn load(certificate_path: &str, key_path: &str) -> Result<Reloading<CertifiedKey>> {
    Reloading::new(&[certificate_path, key_path], |texts| pki::certified_key(&texts[0], &texts[1]))
}

/// One entry of `--tls-sni-cert-key`.
struct SniCertificate {
    /// If there are none, the names in the certificate count.
    names: Vec<String>,
    files: Reloading<CertifiedKey>,
}

impl SniCertificate {
    fn load(entry: &str) -> Result<Self> {
        let (paths, names) = entry.split_once(':').unwrap_or((entry, ""));
        let (certificate_path, key_path) =
            paths.split_once(',').with_context(|| format!("--tls-sni-cert-key {entry:?} is not cert,key[:names]"))?;

        Ok(Self {
            names: names.split(',').filter(|name| !name.is_empty()).map(str::to_lowercase).collect(),
            files: load(certificate_path, key_path)?,
        })
    }

    fn serves(&self, server_name: &str) -> bool {
        if self.names.is_empty() {
            return is_issued_for(&self.files.get(), server_name);
        }

        let wildcard = server_name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.names.iter().any(|name| name == server_name || Some(name) == wildcard.as_ref())
    }
}

fn is_issued_for(certified: &CertifiedKey, server_name: &str) -> bool {
    let Some(Ok(certificate)) = certified.cert.first().map(ParsedCertificate::try_from) else {
        return false;
    };

    ServerName::try_from(server_name).is_ok_and(|name| rustls::client::verify_server_name(&certificate, &name).is_ok())
}

fn default_certificate(options: &Options, self_signed: &SelfSigned) -> Result<Picker> {
    let Options { tls_cert_file, tls_private_key_file, cert_dir, .. } = options;
    ensure!(
        tls_cert_file.is_empty() == tls_private_key_file.is_empty(),
        "--tls-cert-file and --tls-private-key-file must be given together"
    );
    if !tls_cert_file.is_empty() {
        return from_files(tls_cert_file, tls_private_key_file);
    }

    let local_names = ["localhost", "127.0.0.1", "::1"].map(String::from);
    let issued = pki::issue_server(self_signed.ca_prefix, &local_names, SELF_SIGNED_DAYS)?;
    let chain = format!("{}{}", issued.certificate, issued.ca);
    if cert_dir.is_empty() {
        let certified = Arc::new(pki::certified_key(&chain, &issued.key)?);
        return Ok(Box::new(move |_| Some(certified.clone())));
    }

    // The certificate is written last, so that where it exists its key does too.
    let certificate_path = format!("{cert_dir}/{}.crt", self_signed.file_stem);
    let key_path = format!("{cert_dir}/{}.key", self_signed.file_stem);
    if !Path::new(&certificate_path).exists() {
        let unwritable = || format!("cannot write to --cert-dir {cert_dir}");
        fs::create_dir_all(cert_dir).with_context(unwritable)?;
        write_private(&key_path, &issued.key).with_context(unwritable)?;
        fs::write(&certificate_path, chain).with_context(unwritable)?;
    }

    from_files(&certificate_path, &key_path)
}

/// Writes a file that only its owner can read.
fn write_private(path: &str, text: &str) -> io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())
}
