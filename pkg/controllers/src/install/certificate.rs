//! Serving certificates kept in Secrets.

use olm_api::Json;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::{Key, Meta, builtin::Whole, kind, labels};
use olm_runtime::{
    Cache, Client, Store, Watch,
    pki::{self, Issued},
    tls::Picker,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::apply;

/// The key of the CA in an operator's Secret, and in one of the daemon's own.
pub const OPERATOR_CA: &str = "olmCAKey";
const OWN_CA: &str = "ca.crt";
const DAYS: i64 = 730;

pub fn read(secret: &Whole, ca_key: &str) -> Option<Issued> {
    let part = |key: &str| String::from_utf8(BASE64_STANDARD.decode(secret.rest["data"][key].as_str()?).ok()?).ok();
    Some(Issued { ca: part(ca_key)?, certificate: part("tls.crt")?, key: part("tls.key")? })
}

pub fn secret(metadata: Meta, issued: &Issued, ca_key: &str) -> Value {
    let [ca, certificate, key] = [&issued.ca, &issued.certificate, &issued.key].map(|pem| BASE64_STANDARD.encode(pem));
    let fields = json!({"type": "kubernetes.io/tls", "data": {ca_key: ca, "tls.crt": certificate, "tls.key": key}});
    olm_render::object(&kind::SECRET, metadata, fields)
}

/// When a certificate is due, unless it is of no use for this name or due already.
pub fn due(issued: &Issued, name: &str) -> Option<Timestamp> {
    issued.validity(name).map(|(_, due)| due).filter(|due| *due > Timestamp::now())
}

/// Servers use the old certificate for a while yet, so its CA stays trusted.
pub fn renew(names: &[String], old: Option<&Issued>) -> Result<Issued> {
    let mut new = pki::issue_server(names, DAYS)?;
    let old = old.filter(|old| pki::certificates(&old.ca).is_ok());
    new.ca += old.and_then(|old| old.ca.split_inclusive("-----END CERTIFICATE-----\n").next()).unwrap_or_default();
    Ok(new)
}

/// The stored certificate. Before one is taken to be missing or due, the API server is asked: a write whose reply was
/// lost may have stored it, and a second one would restart its pods again.
pub async fn latest(
    client: &Client,
    secrets: &Store<Whole>,
    key: &Key,
    ca_key: &str,
    name: &str,
) -> Result<Option<Issued>> {
    let cached = || secrets.get(key).and_then(|it| read(&it, ca_key));
    if cached().is_none_or(|it| due(&it, name).is_none()) {
        client.refresh(&kind::SECRET, key).await?;
    }
    Ok(cached())
}

/// Keeps one of the daemon's own certificates. Returns its CA bundle, and when it is due.
pub async fn keep(client: &Client, secrets: &Store<Whole>, key: Key, names: &[String]) -> Result<(String, Timestamp)> {
    let name = names.first().map_or("", String::as_str);
    let old = latest(client, secrets, &key, OWN_CA, name).await?;
    if let Some((old, due)) = old.as_ref().and_then(|it| Some((it, due(it, name)?))) {
        return Ok((old.ca.clone(), due));
    }
    let new = renew(names, old.as_ref())?;
    apply::ensure(client, secrets, &secret(olm_render::meta(key, labels::managed()), &new, OWN_CA)).await?;
    Ok((new.ca.clone(), due(&new, name).unwrap_or_else(Timestamp::now)))
}

/// Answers handshakes with what [`keep`] keeps, on any replica.
pub fn picker(cache: &Cache, key: Key) -> Picker {
    let (secrets, current) = (cache.store::<Whole>(Watch::one(kind::SECRET, key)), Arc::new(Mutex::new(None)));
    let latest = current.clone();
    secrets.on_change(move |change| {
        let issued = change.new.and_then(|it| read(it, OWN_CA));
        *latest.lock() = issued.and_then(|it| pki::certified_key(&it.certificate, &it.key).ok()).map(Arc::new);
    });
    Box::new(move |_| {
        let _watching = &secrets;
        current.lock().clone()
    })
}

/// A CRD whose conversion has a placeholder for its CA is never established.
pub fn drop_placeholder(crd: &mut Value) {
    if let Some(config) = crd.pointer_mut("/spec/conversion/webhook/clientConfig") {
        let pem =
            String::from_utf8(BASE64_STANDARD.decode(config.text("/caBundle")).unwrap_or_default()).unwrap_or_default();
        pki::certificates(&pem).is_err().then(|| config.unset("caBundle"));
    }
}
