//! What a kubeconfig's user logs in with: a client certificate, a token, or both.
//!
//! All the clients of a connector share one [`Credentials`], so a plugin runs once, and again only when its answer has
//! expired or the server has refused it. No error of this module quotes a credential.

use std::{fmt, sync::Arc};

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::*;
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use olm_objects::{Json, json};
use parking_lot::Mutex;
use rustls::{SignatureScheme, client::ResolvesClientCert, sign::CertifiedKey};
use serde_json::Value;

use super::{exec::Plugin, kubeconfig::Origin, oidc::Provider};
use crate::pki;

/// How often a token's file is read again. The kubelet replaces a pod's token long before it expires.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);

/// What an issuer has given.
#[derive(Default)]
pub(super) struct Grant {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<CertifiedKey>,
    pub expires_at: Option<Timestamp>,
}

/// Where the credentials come from that can change.
enum Issuer {
    TokenFile(String),
    Plugin(Box<Plugin>),
    Oidc(Box<Provider>),
}

#[derive(Default)]
struct Login {
    issuer: Option<Issuer>,
    authorization: Option<HeaderValue>,
}

#[derive(Default)]
pub(crate) struct Credentials {
    /// Locked during a renewal, so that concurrent requests ask only once.
    login: Arc<tokio::sync::Mutex<Login>>,
    renew_at: Mutex<Option<Timestamp>>,
    certificate: Mutex<Option<Arc<CertifiedKey>>>,
}

impl Credentials {
    /// Logs in, which may wait for a person. As in kubectl, a plugin runs only for a user who has nothing else.
    pub(super) async fn load(user: &AuthInfo, origin: Origin) -> Result<Arc<Self>> {
        // kube shows its secret fields only to a serializer.
        let fields = json::of(user);
        let certificate = stated_certificate(&fields)?;

        let mut login = Login { issuer: None, authorization: stated_authorization(&fields)? };
        if let Some(provider) = &user.auth_provider {
            login.issuer = Some(Issuer::Oidc(Provider::new(provider, origin)?.into()));
        } else if let Some(path) = &user.token_file {
            login.issuer = Some(Issuer::TokenFile(path.clone()));
        } else if let Some(exec) = &user.exec
            && login.authorization.is_none()
            && certificate.is_none()
        {
            login.issuer = Some(Issuer::Plugin(Plugin::new(exec.clone())?.into()));
        }

        let credentials = Arc::new(Self { certificate: Mutex::new(certificate.map(Arc::new)), ..Self::default() });
        credentials.renew(&mut login).await?;
        *credentials.login.lock().await = login;
        Ok(credentials)
    }

    /// The value of the header `Authorization`. It renews what has expired first, the certificate too.
    pub(crate) async fn authorization(self: &Arc<Self>) -> Result<Option<HeaderValue>> {
        let mut login = self.login.clone().lock_owned().await;
        if self.renew_at.lock().is_none_or(|renew_at| Timestamp::now() < renew_at) {
            return Ok(login.authorization.clone());
        }

        // A refresh token may work only once, so a renewal must outlive a request that gives up.
        let credentials = self.clone();
        let renewal = async move {
            credentials.renew(&mut login).await?;
            Ok(login.authorization.clone())
        };
        tokio::spawn(renewal).await?
    }

    /// Has the next request ask the issuer again.
    pub(crate) fn note_refusal(&self) {
        *self.renew_at.lock() = Some(Timestamp::MIN);
    }

    async fn renew(&self, login: &mut Login) -> Result<()> {
        let grant = match &mut login.issuer {
            None => Grant { authorization: login.authorization.clone(), ..Grant::default() },
            Some(Issuer::TokenFile(path)) => read_token_file(path, login.authorization.clone())?,
            Some(Issuer::Plugin(plugin)) => plugin.run().await?,
            Some(Issuer::Oidc(provider)) => provider.id_token().await?,
        };

        login.authorization = grant.authorization;
        *self.renew_at.lock() = grant.expires_at;
        if let Some(certificate) = grant.certificate {
            *self.certificate.lock() = Some(Arc::new(certificate));
        }
        Ok(())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Credentials")
    }
}

impl ResolvesClientCert for Credentials {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.certificate.lock().clone()
    }

    fn has_certs(&self) -> bool {
        self.certificate.lock().is_some()
    }
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue> {
    secret_header(format!("Bearer {}", token.trim()))
}

fn secret_header(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).context("the token has characters that a header cannot carry")?;
    value.set_sensitive(true);
    Ok(value)
}

fn stated_authorization(user: &Value) -> Result<Option<HeaderValue>> {
    let token = user.text("/token");
    if !token.is_empty() {
        return bearer(token).map(Some);
    }

    let name = user.text("/username");
    if name.is_empty() {
        return Ok(None);
    }
    let encoded = BASE64_STANDARD.encode(format!("{name}:{}", user.text("/password")));
    secret_header(format!("Basic {encoded}")).map(Some)
}

fn stated_certificate(user: &Value) -> Result<Option<CertifiedKey>> {
    let chain = pem_of(user.text("/client-certificate-data"), user.text("/client-certificate"));
    let key = pem_of(user.text("/client-key-data"), user.text("/client-key"));

    match (chain.context("cannot read the client certificate")?, key.context("cannot read the client key")?) {
        (Some(chain), Some(key)) => Ok(Some(pki::client_key(&chain, &key).context("bad client certificate")?)),
        (Some(_), None) => bail!("the client certificate has no key"),
        (None, _) => Ok(None),
    }
}

/// PEM text that a kubeconfig has as base64, or else in a file. Empty text stands for neither.
pub(super) fn pem_of(data: &str, path: &str) -> Result<Option<String>> {
    if !data.is_empty() {
        let unbroken: String = data.split_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(unbroken).ok().context("it is not base64")?;
        return Ok(Some(String::from_utf8_lossy(&bytes).into_owned()));
    }
    if path.is_empty() {
        return Ok(None);
    }

    std::fs::read_to_string(path).map(Some).with_context(|| path.to_owned())
}

/// As in client-go, the last token stays in use if the file can no longer be read.
fn read_token_file(path: &str, last: Option<HeaderValue>) -> Result<Grant> {
    let read = || {
        let token = std::fs::read_to_string(path)?;
        ensure!(!token.trim().is_empty(), "it is empty");
        bearer(&token)
    };

    let authorization = match (read(), last) {
        (Ok(header), _) | (Err(_), Some(header)) => header,
        (Err(error), None) => return Err(error.context(format!("cannot read the token in {path}"))),
    };
    let expires_at = Timestamp::now().checked_add(TOKEN_FILE_LIFE)?;
    Ok(Grant { authorization: Some(authorization), certificate: None, expires_at: Some(expires_at) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn load(user: Value) -> Result<Arc<Credentials>> {
        Credentials::load(&serde_json::from_value(user).unwrap(), Origin::default()).await
    }

    /// A user whose plugin answers with the tokens `1`, `2` and so on, and with these further fields.
    fn counting_user(folder: &tempfile::TempDir, more_status: &str) -> Value {
        let script =
            format!(r#"echo >>"$RUNS"; printf '{{"status": {{"token": "%d"{more_status}}}}}' $(wc -l <"$RUNS")"#);
        let runs = json!({"name": "RUNS", "value": folder.path().join("runs")});

        json!({"exec": {"command": "sh", "args": ["-c", script], "env": [runs]}})
    }

    async fn header(credentials: &Arc<Credentials>) -> HeaderValue {
        credentials.authorization().await.unwrap().unwrap()
    }

    #[tokio::test]
    async fn a_plugin_runs_again_only_when_its_token_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let credentials = load(counting_user(&folder, "")).await.unwrap();
        assert_eq!(header(&credentials).await, "Bearer 1");

        credentials.note_refusal();

        assert_eq!(header(&credentials).await, "Bearer 2");
        assert_eq!(header(&credentials).await, "Bearer 2");
    }

    #[tokio::test]
    async fn a_plugin_runs_again_when_its_token_has_expired() {
        let folder = tempfile::tempdir().unwrap();
        let user = counting_user(&folder, r#", "expirationTimestamp": "2000-01-01T00:00:00Z""#);

        assert_eq!(header(&load(user).await.unwrap()).await, "Bearer 2");
    }

    #[tokio::test]
    async fn a_token_file_may_end_in_a_newline_and_may_go() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "secret\n").unwrap();
        let credentials = load(json!({"tokenFile": file.path()})).await.unwrap();

        drop(file);
        credentials.note_refusal();

        assert_eq!(header(&credentials).await, "Bearer secret");
    }

    #[tokio::test]
    async fn a_failed_login_names_its_cause_and_no_secret() {
        let shell = |script: &str| json!({"exec": {"command": "sh", "args": ["-c", script]}});
        let cases = [
            (shell("echo hunter2; exit 3"), "the credential plugin sh failed (exit status: 3)"),
            (shell("echo hunter2"), "the credential plugin sh printed no ExecCredential"),
            (shell("echo {}"), "the credential plugin sh gave neither a token nor a certificate"),
            (
                json!({"exec": {"command": "absent-login", "installHint": "Run: brew install login"}}),
                "the credential plugin absent-login is not installed. Run: brew install login",
            ),
            (json!({"client-certificate-data": "aHVudGVyMg=="}), "the client certificate has no key"),
            (json!({"client-key-data": "hunter2!"}), "cannot read the client key: it is not base64"),
            (
                json!({"auth-provider": {"name": "gcp"}}),
                r#"kubectl no longer has the auth-provider "gcp"; use your provider's credential plugin"#,
            ),
        ];

        for (user, expected) in cases {
            assert_eq!(format!("{:#}", load(user).await.unwrap_err()), expected);
        }
    }
}
