//! A kubeconfig's `auth-provider: oidc`: an ID token, which is renewed with a refresh token.
//!
//! New tokens are written back to the kubeconfig, as kubectl does and kube does not. Many issuers accept a refresh
//! token only once, so forgetting its successor would log the user out of kubectl too.

use std::{collections::HashMap, io::Write, path::Path, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use kube::config::{AuthProviderConfig, Kubeconfig};
use olm_objects::Json;
use serde_json::Value;

use super::{
    credentials::{Grant, bearer, pem_of},
    kubeconfig::Origin,
};

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

/// A token counts as expired this early, so that it does not expire on its way.
const EXPIRY_MARGIN_SECONDS: i64 = 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// How a client proves itself to a token endpoint. An issuer may take only one of the two.
#[derive(Clone, Copy)]
enum ClientAuth {
    Header,
    Form,
}

pub(super) struct Provider {
    settings: HashMap<String, String>,
    origin: Origin,
}

impl Provider {
    pub fn new(config: &AuthProviderConfig, origin: Origin) -> Result<Self> {
        let name = &config.name;
        ensure!(
            name == "oidc",
            "kubectl no longer has the auth-provider {name:?}; use your provider's credential plugin"
        );

        Ok(Self { settings: config.config.clone(), origin })
    }

    pub async fn id_token(&mut self) -> Result<Grant> {
        if expiry(self.setting(ID_TOKEN)).is_none_or(|expires_at| expires_at <= Timestamp::now()) {
            let issuer = self.setting("idp-issuer-url").to_owned();
            self.refresh(&issuer).await.with_context(|| format!("cannot renew the OIDC login at {issuer}"))?;
            self.save().context("cannot save the renewed OIDC tokens")?;
        }

        let token = self.setting(ID_TOKEN);
        Ok(Grant { authorization: Some(bearer(token)?), certificate: None, expires_at: expiry(token) })
    }

    fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }

    async fn refresh(&mut self, issuer: &str) -> Result<()> {
        ensure!(!self.setting(REFRESH_TOKEN).is_empty(), "there is no refresh-token; log in again");
        let http = self.http_client()?;

        let discovery_url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let discovery = read_answer(http.get(discovery_url).send().await?).await?;
        let endpoint = discovery["token_endpoint"].as_str().context("the issuer names no token endpoint")?;

        let mut response = self.token_request(http.post(endpoint), ClientAuth::Header).send().await?;
        if response.status().is_client_error() {
            response = self.token_request(http.post(endpoint), ClientAuth::Form).send().await?;
        }
        let tokens = read_answer(response).await?;

        let id_token = tokens["id_token"].as_str().context("the issuer gave no ID token")?;
        self.settings.insert(ID_TOKEN.into(), id_token.into());

        let successor = tokens.text("/refresh_token");
        if !successor.is_empty() {
            self.settings.insert(REFRESH_TOKEN.into(), successor.into());
        }
        Ok(())
    }

    fn http_client(&self) -> Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder().timeout(REQUEST_TIMEOUT);

        let ca = pem_of(self.setting("idp-certificate-authority-data"), self.setting("idp-certificate-authority"));
        if let Some(pem) = ca.context("cannot read the issuer's CA")? {
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?);
        }
        Ok(builder.build()?)
    }

    fn token_request(&self, mut request: reqwest::RequestBuilder, auth: ClientAuth) -> reqwest::RequestBuilder {
        let id = self.setting("client-id");
        let secret = self.setting("client-secret");

        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "refresh_token").append_pair("refresh_token", self.setting(REFRESH_TOKEN));

        match auth {
            ClientAuth::Header => request = request.basic_auth(form_encode(id), Some(form_encode(secret))),
            ClientAuth::Form => {
                form.append_pair("client_id", id);
                if !secret.is_empty() {
                    form.append_pair("client_secret", secret);
                }
            }
        }

        request.header(http::header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish())
    }

    /// Puts both tokens into the file that the user came from.
    fn save(&self) -> Result<()> {
        for path in &self.origin.paths {
            // Unlike `read_from`, this leaves relative paths as they are.
            let parsed = Kubeconfig::from_yaml(&std::fs::read_to_string(path)?);
            let mut kubeconfig = parsed.ok().with_context(|| format!("{} is no kubeconfig", path.display()))?;

            let user = kubeconfig.auth_infos.iter_mut().find(|user| user.name == self.origin.user);
            let Some(provider) = user.and_then(|user| user.auth_info.as_mut()?.auth_provider.as_mut()) else {
                continue;
            };
            for name in [ID_TOKEN, REFRESH_TOKEN] {
                provider.config.insert(name.into(), self.setting(name).into());
            }

            let text = serde_saphyr::to_string(&serde_json::to_value(&kubeconfig)?)?;
            return replace_file(path, &text).with_context(|| path.display().to_string());
        }

        Ok(())
    }
}

fn form_encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Of a refusal only the error's code is shown, since its description may quote the token.
async fn read_answer(response: reqwest::Response) -> Result<Value> {
    let status = response.status();
    let answer: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();

    match answer["error"].as_str() {
        _ if status.is_success() => Ok(answer),
        Some(code) => bail!("the issuer answered {status} ({code}); log in again"),
        None => bail!("the issuer answered {status}"),
    }
}

/// When to stop using a JWT. The API server checks its signature.
fn expiry(token: &str) -> Option<Timestamp> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    let seconds = claims["exp"].as_f64()? as i64;

    Timestamp::from_second(seconds.saturating_sub(EXPIRY_MARGIN_SECONDS)).ok()
}

/// A reader sees the whole of the old text or of the new. A symbolic link stays one.
fn replace_file(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;

    let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().set_permissions(path.metadata()?.permissions())?;
    staged.persist(&path)?;
    Ok(())
}
