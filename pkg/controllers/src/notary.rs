//! Seals the annotation that says who approved or rejected a bundle, so that nobody else can write one that counts.
//!
//! The admission webhook in `servers::attribution` writes the annotation. A write goes ahead while that webhook cannot
//! be reached, and could then carry any annotation. So the annotation has an HMAC under a key that only the daemon
//! reads, and one that does not verify names nobody.
//!
//! A seal covers the object's name and generation. It therefore fits no other object, and no later spec of this one.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use olm_api::{Json, Key, Kind, Meta, builtin::Whole, json, kind, labels};
use olm_policy::attribution::Attributions;
use olm_runtime::{Client, Store, Watch};
use ring::{hmac, rand};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Shared, apply};

const SECRET_NAME: &str = "olm-attribution-key";
const SECRET_ENTRY: &str = "key";
const KEY_BYTES: usize = 32;

/// An object that is being created has no UID yet, so it is its age that keeps a seal from fitting a later object of
/// the same name. This allows for the time that admission takes, and for clocks that differ.
const CREATION_SLACK: SignedDuration = SignedDuration::from_mins(1);

/// The value of the annotation.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sealed {
    attributions: Attributions,
    sealed_at: Timestamp,
    seal: String,
}

/// One generation of one object.
pub struct Subject<'a> {
    pub kind: &'a str,
    pub key: Key,
    pub generation: i64,
}

impl Subject<'_> {
    fn statement(&self, attributions: &Attributions, sealed_at: Timestamp) -> String {
        json!([self.kind, self.key.namespace, self.key.name, self.generation, attributions, sealed_at]).to_string()
    }
}

/// Makes and checks seals with one key.
pub struct Seal(hmac::Key);

impl Seal {
    fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    /// The annotation's value.
    pub fn write(&self, subject: &Subject, attributions: Attributions, now: Timestamp) -> String {
        let tag = hmac::sign(&self.0, subject.statement(&attributions, now).as_bytes());

        json::of(&Sealed { attributions, sealed_at: now, seal: BASE64_STANDARD.encode(tag) }).to_string()
    }

    /// What an object's annotation says, if the annotation is genuine and is for this very object.
    pub fn read(&self, kind: &str, object: &Meta) -> Option<Attributions> {
        let sealed: Sealed = serde_json::from_str(object.annotation(labels::ATTRIBUTIONS)).ok()?;

        let subject = Subject { kind, key: object.key(), generation: object.generation };
        let statement = subject.statement(&sealed.attributions, sealed.sealed_at);
        hmac::verify(&self.0, statement.as_bytes(), &BASE64_STANDARD.decode(&sealed.seal).ok()?).ok()?;

        let is_older_than_object = object.created_at()?.duration_since(sealed.sealed_at) > CREATION_SLACK;
        if is_older_than_object { None } else { Some(sealed.attributions) }
    }
}

/// Holds the key, which all replicas share through a Secret.
#[derive(Clone)]
pub struct Notary {
    key: Key,
    /// Holds only that Secret.
    pub secrets: Arc<Store<Whole>>,
}

impl Notary {
    pub fn new(shared: &Shared) -> Self {
        let key = Key::new(&shared.options.catalog_namespace, SECRET_NAME);

        Self { secrets: shared.cache.store(Watch::one(kind::SECRET, key.clone())), key }
    }

    /// `None` until the leader has made a key.
    pub fn seal(&self) -> Option<Seal> {
        let secret = self.secrets.get(&self.key)?;
        let key = BASE64_STANDARD.decode(secret.rest["data"].text(&format!("/{SECRET_ENTRY}"))).ok()?;

        (key.len() == KEY_BYTES).then(|| Seal::new(&key))
    }

    /// Who made the decisions in an object's spec, as far as that is certain.
    pub fn attributions(&self, kind: &Kind, object: &Meta) -> Attributions {
        self.seal().and_then(|seal| seal.read(&kind.kind, object)).unwrap_or_default()
    }

    /// Makes a key, unless there is one.
    pub async fn keep_key(&self, client: &Client) -> Result<()> {
        if self.seal().is_some() {
            return Ok(());
        }

        let random =
            rand::generate(&rand::SystemRandom::new()).map_err(|_| anyhow!("the system has no random bytes"))?;
        let key: [u8; KEY_BYTES] = random.expose();
        let secret = Secret { data: Some([(SECRET_ENTRY.into(), ByteString(key.into()))].into()), ..Secret::default() };

        let metadata = olm_render::meta(self.key.clone(), labels::managed());
        Ok(apply::ensure(client, &self.secrets, &olm_render::object(&kind::SECRET, metadata, json::of(&secret)))
            .await?)
    }
}

#[cfg(test)]
mod tests {
    use olm_policy::attribution::Write;
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_seal_fits_only_the_text_and_the_generation_of_the_object_that_it_was_made_for() {
        let seal = Seal::new(b"the daemon's key");
        let now: Timestamp = "2026-01-01T12:00:00Z".parse().unwrap();
        let new_spec = json!({"approvedCSVs": ["db.2"]});
        let attributions = Attributions::default().after(&Write {
            old_spec: &Value::Null,
            new_spec: &new_spec,
            user: "ann",
            time: now,
        });

        let subject = Subject { kind: "InstallPlan", key: Key::new("team", "plan"), generation: 2 };
        let genuine = seal.write(&subject, attributions.clone(), now);
        let of_another_key = Seal::new(b"a guess").write(&subject, attributions.clone(), now);
        let annotated = |text: &str| json!({"annotations": {labels::ATTRIBUTIONS: text}});

        let read = |kind: &str, change: Value| {
            let mut metadata = json!({"namespace": "team", "name": "plan", "generation": 2, "creationTimestamp": now});
            json::merge(&mut metadata, &annotated(&genuine));
            json::merge(&mut metadata, &change);
            seal.read(kind, &Meta::of(&json!({"metadata": metadata})))
        };

        assert_eq!(read("InstallPlan", json!({})), Some(attributions));
        assert_eq!(read("Subscription", json!({})), None);

        for forgery in [
            annotated(&genuine.replace("ann", "bob")),
            annotated(&of_another_key),
            annotated("ann"),
            json!({"name": "other"}),
            json!({"namespace": "other"}),
            json!({"generation": 4}),
            json!({"creationTimestamp": "2026-01-01T12:05:00Z"}),
        ] {
            assert_eq!(read("InstallPlan", forgery.clone()), None, "{forgery}");
        }
    }
}
