//! Serving certificates that are kept in Secrets: those of operators, and the daemon's own.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use olm_api::{Json, Key, Meta, builtin::Whole, json, kind, labels};
use olm_policy::drift::FieldPath;
use olm_runtime::{
    Cache, Client, Store, Watch,
    pki::{self, Issued},
    tls::Picker,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::apply::{self, Goal};

/// The key of the CA in an operator's Secret.
pub const OPERATOR_CA: &str = "olmCAKey";
/// The key of the CA in one of the daemon's own Secrets.
const OWN_CA: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const PRIVATE_KEY: &str = "tls.key";

const VALID_DAYS: i64 = 730;
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

/// One of the daemon's own certificates, as its callers need to know it.
pub struct Kept {
    /// The CAs to trust, as PEM.
    pub ca_bundle: String,
    pub renew_at: Timestamp,
}

fn decode_pem(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()
}

/// The certificate in a Secret. `None` if a part of it is missing.
pub fn read(secret: &Whole, ca_key: &str) -> Option<Issued> {
    let pem_under = |key: &str| decode_pem(secret.rest["data"][key].as_str()?);

    Some(Issued { ca: pem_under(ca_key)?, certificate: pem_under(CERTIFICATE)?, key: pem_under(PRIVATE_KEY)? })
}

/// The Secret that holds a certificate.
pub fn secret(metadata: Meta, issued: &Issued, ca_key: &str) -> Value {
    let bytes = |pem: &str| ByteString(pem.into());
    let data = BTreeMap::from([
        (ca_key.into(), bytes(&issued.ca)),
        (CERTIFICATE.into(), bytes(&issued.certificate)),
        (PRIVATE_KEY.into(), bytes(&issued.key)),
    ]);
    let secret = Secret { type_: Some("kubernetes.io/tls".into()), data: Some(data), ..Secret::default() };

    olm_render::object(&kind::SECRET, metadata, json::of(&secret))
}

/// When a certificate will be due for renewal. `None` if it is due already, or is not valid for this host name.
pub fn due(issued: &Issued, name: &str) -> Option<Timestamp> {
    let renew_at = issued.validity(name)?.renew_at;

    if renew_at > Timestamp::now() { Some(renew_at) } else { None }
}

/// Issues a certificate for these host names, under a new CA.
pub fn renew(names: &[String], old: Option<&Issued>) -> Result<Issued> {
    let mut new = pki::issue_server(olm_api::CA_NAME_PREFIX, names, VALID_DAYS)?;

    // Servers use the old certificate for a while yet, so its CA stays trusted. That is the first in the old bundle.
    if let Some(old) = old
        && pki::certificates(&old.ca).is_ok()
        && let Some(old_ca) = old.ca.split_inclusive(END_OF_CERTIFICATE).next()
    {
        new.ca.push_str(old_ca);
    }
    Ok(new)
}

/// The stored certificate.
///
/// Before one is taken to be missing or due, the API server is asked. A write whose reply was lost may have stored it,
/// and a second one would restart its pods again. For the same reason this fails for a while if somebody keeps spoiling
/// the certificate.
pub async fn latest(
    client: &Client,
    secrets: &Store<Whole>,
    key: &Key,
    ca_key: &str,
    name: &str,
) -> Result<Option<Issued>> {
    let cached = || read(&*secrets.get(key)?, ca_key);

    let is_usable = || cached().is_some_and(|issued| due(&issued, name).is_some());

    if !is_usable()
        && let Some(live) = client.refresh(&kind::SECRET, key).await?
        && !is_usable()
    {
        let may_renew = Goal::may_regenerate(&kind::SECRET, &live, &[FieldPath::of(&["data"])]).await;
        ensure!(may_renew, "something else keeps changing the certificate in Secret {key}");
    }
    Ok(cached())
}

/// Keeps one of the daemon's own certificates, and renews it if it is due.
pub async fn keep(client: &Client, secrets: &Store<Whole>, key: Key, names: &[String]) -> Result<Kept> {
    let name = names.first().map_or("", String::as_str);
    let stored = latest(client, secrets, &key, OWN_CA, name).await?;

    if let Some(stored) = &stored
        && let Some(renew_at) = due(stored, name)
    {
        return Ok(Kept { ca_bundle: stored.ca.clone(), renew_at });
    }

    let new = renew(names, stored.as_ref())?;
    let metadata = olm_render::meta(key, labels::managed());
    apply::ensure(client, secrets, &secret(metadata, &new, OWN_CA)).await?;

    let renew_at = due(&new, name).unwrap_or_else(Timestamp::now);
    Ok(Kept { ca_bundle: new.ca, renew_at })
}

/// Answers TLS handshakes with the certificate that [`keep`] keeps. This works on any replica, leading or not.
pub fn picker(cache: &Cache, key: Key) -> Picker {
    let secrets = cache.store::<Whole>(Watch::one(kind::SECRET, key));
    let current = Arc::new(Mutex::new(None));

    secrets.on_change({
        let current = current.clone();

        move |change| {
            let issued = change.new.and_then(|secret| read(secret, OWN_CA));
            let certified = issued.and_then(|issued| pki::certified_key(&issued.certificate, &issued.key).ok());
            *current.lock() = certified.map(Arc::new);
        }
    });

    Box::new(move |_| {
        // The watch stops when its store is dropped, so the picker has to own the store.
        let _keep_watching = &secrets;
        current.lock().clone()
    })
}

/// Removes a CA bundle that is no certificate from a CRD's conversion. With such a placeholder, the CRD would never be
/// established.
pub fn drop_placeholder(crd: &mut Value) {
    let Some(client_config) = crd.pointer_mut("/spec/conversion/webhook/clientConfig") else {
        return;
    };

    let pem = decode_pem(client_config.text("/caBundle")).unwrap_or_default();
    if pki::certificates(&pem).is_err() {
        client_config.unset("caBundle");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn issue(old: Option<&Issued>) -> Issued {
        renew(&["webhook.example.com".into()], old).unwrap()
    }

    #[test]
    fn a_renewal_keeps_trusting_the_previous_ca_and_no_older_one() {
        let first = issue(None);
        let second = issue(Some(&first));
        let third = issue(Some(&second));

        assert!(second.ca.ends_with(&first.ca));
        assert!(!third.ca.contains(&first.ca));
        assert_eq!(pki::certificates(&third.ca).unwrap().len(), 2);
    }

    #[test]
    fn a_secret_has_the_keys_that_operators_mount() {
        let issued = Issued { ca: "a".into(), certificate: "b".into(), key: "c".into() };
        let metadata = Meta { name: "webhook-cert".into(), ..Meta::default() };

        let expected = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "webhook-cert"},
            "type": "kubernetes.io/tls",
            "data": {"olmCAKey": "YQ==", "tls.crt": "Yg==", "tls.key": "Yw=="},
        });
        assert_eq!(secret(metadata, &issued, OPERATOR_CA), expected);
    }

    #[test]
    fn only_a_real_ca_bundle_stays_in_a_crd() {
        let real = BASE64_STANDARD.encode(issue(None).ca);

        for (ca_bundle, stays) in [(real.as_str(), true), ("Cg==", false), ("not base64", false)] {
            let mut crd = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": ca_bundle}}}}});
            drop_placeholder(&mut crd);

            assert_eq!(crd.pointer("/spec/conversion/webhook/clientConfig/caBundle").is_some(), stays, "{ca_bundle}");
        }
    }
}
