//! Adds a catalog of either API, or gives one that exists the settings that were asked for.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use olm_api::{Json, Key, Meta, field, field::non_empty, json, labels, meta::is_dns_label};
use olm_runtime::{Client, GoDuration};
use serde::{Deserialize, Deserializer, Serialize, de::IntoDeserializer};
use serde_json::{Value, json};

use super::kind_of;
use crate::{GLOBAL_NAMESPACE, OlmApi, Session, manifest};

const DEFAULT_POLL_INTERVAL: &str = "10m";
const MINUTE: Duration = Duration::from_secs(60);

/// A request for a catalog. A setting that is left out takes its default, or stays as it is on a catalog that exists.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewCatalog {
    pub name: String,
    /// By default it is a CatalogSource, unless a ClusterCatalog alone has the name.
    #[serde(deserialize_with = "api_if_any")]
    pub api: Option<OlmApi>,
    /// For a CatalogSource. It is the global namespace by default.
    #[serde(deserialize_with = "non_empty")]
    pub namespace: Option<String>,
    pub image: String,
    #[serde(deserialize_with = "non_empty")]
    pub display_name: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub poll_interval: Option<String>,
    pub priority: Option<i64>,
    pub secrets: Vec<String>,
}

fn api_if_any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<OlmApi>, D::Error> {
    let name: Option<String> = non_empty(deserializer)?;
    name.map(|name| OlmApi::deserialize(name.into_deserializer())).transpose()
}

/// One setting of a request, and the field that holds it.
struct Field {
    name: &'static str,
    path: &'static [&'static str],
    value: Value,
}

impl Field {
    fn value_in<'a>(&self, object: &'a Value) -> &'a Value {
        self.path.iter().fold(object, |value, key| &value[key])
    }
}

impl NewCatalog {
    fn key(&self) -> Key {
        match self.api.unwrap_or_default() {
            OlmApi::V0 => Key::new(self.namespace.as_deref().unwrap_or(GLOBAL_NAMESPACE), &self.name),
            OlmApi::V1 => Key::cluster(&self.name),
        }
    }

    /// An image that is named by its digest cannot change, so it is not polled.
    fn is_polled(&self) -> bool {
        !self.image.contains('@')
    }

    /// The catalog as it is made if it does not exist.
    pub fn manifest(&self) -> Result<Value> {
        let mut with_defaults = self.clone();
        if self.is_polled() {
            with_defaults.poll_interval.get_or_insert(DEFAULT_POLL_INTERVAL.into());
        }

        let spec = match self.api.unwrap_or_default() {
            OlmApi::V0 => json!({"sourceType": "grpc", "image": self.image}),
            OlmApi::V1 => json!({"source": {"type": "Image", "image": {"ref": self.image}}}),
        };
        let key = self.key();
        let mut object = manifest(&kind_of(&key), key, spec);

        for Field { path, value, .. } in with_defaults.fields()? {
            *object.slot(path) = value;
        }
        Ok(object)
    }

    /// The settings that were given. It fails if the request is not valid.
    fn fields(&self) -> Result<Vec<Field>> {
        let Self { name, image, .. } = self;
        ensure!(
            name.split('.').all(is_dns_label),
            "{name:?} is no catalog name; use lower-case letters, digits and inner dashes"
        );
        ensure!(
            !image.is_empty() && !image.contains([' ', '\t']) && !image.contains("://"),
            "{image:?} is no image; write it like registry.example.com/catalog:latest"
        );

        let interval = self.poll_interval.as_deref().map(parse_interval).transpose()?;
        let interval = if self.is_polled() { interval } else { None };

        let mut fields = match self.api.unwrap_or_default() {
            OlmApi::V0 => self.source_fields(interval),
            OlmApi::V1 => self.cluster_catalog_fields(interval)?,
        };
        fields.retain(|field| !field.value.is_null() && field.value != json!([]));
        Ok(fields)
    }

    fn source_fields(&self, interval: Option<Duration>) -> Vec<Field> {
        let interval = interval.and(self.poll_interval.as_ref());

        vec![
            Field { name: "display name", path: &["spec", "displayName"], value: json!(self.display_name) },
            Field { name: "priority", path: &["spec", "priority"], value: json!(self.priority) },
            Field { name: "pull secrets", path: &["spec", "secrets"], value: json!(self.secrets) },
            Field {
                name: "poll interval",
                path: &["spec", "updateStrategy", "registryPoll", "interval"],
                value: json!(interval),
            },
        ]
    }

    fn cluster_catalog_fields(&self, interval: Option<Duration>) -> Result<Vec<Field>> {
        ensure!(self.namespace.is_none(), "a ClusterCatalog serves the whole cluster, so it takes no namespace");

        let priority = self.priority.map(i32::try_from).transpose();
        let priority = priority.ok().context("the priority of a ClusterCatalog must fit in 32 bits")?;
        let minutes = interval.map(whole_minutes).transpose()?;

        Ok(vec![
            Field {
                name: "display name",
                path: &["metadata", "annotations", labels::DISPLAY_NAME],
                value: json!(self.display_name),
            },
            Field { name: "priority", path: &["spec", "priority"], value: json!(priority) },
            Field {
                name: "pull secrets",
                path: &["spec", "source", "image", "pullSecrets"],
                value: json!(self.secrets),
            },
            Field {
                name: "minutes between polls",
                path: &["spec", "source", "image", "pollIntervalMinutes"],
                value: json!(minutes),
            },
        ])
    }

    /// What it takes to get from the catalog that the cluster has, if any, to the one that was asked for.
    fn addition(&self, live: Option<&Value>) -> Result<Addition> {
        let key = self.key();
        let fields = self.fields()?;
        let Some(live) = live else {
            return Ok(Addition { key, settings: Vec::new(), fields, write: Write::Create(self.manifest()?) });
        };

        let seen = Meta::of(live);
        let live_image = match OlmApi::of_catalog(&key) {
            OlmApi::V0 => live.text("/spec/image"),
            OlmApi::V1 => live.text("/spec/source/image/ref"),
        };
        ensure!(!seen.is_deleting(), "catalog {key} is being deleted; add it when it has gone");
        ensure!(live_image == self.image, "catalog {key} exists with another image; remove it first");

        let mut settings = Vec::new();
        // The UID keeps the patch from reaching another catalog that has taken the name since.
        let mut patch = json!({"metadata": {"uid": seen.uid}});
        for field in &fields {
            let old = field.value_in(live);

            // A priority of 0 is stored as none.
            let is_unchanged = *old == field.value || (old.is_null() && field.value == 0);
            if !is_unchanged {
                settings.push(Setting { name: field.name, from: as_text(old), to: as_text(&field.value) });
                *patch.slot(field.path) = field.value.clone();
            }
        }

        let write = if settings.is_empty() { Write::Nothing } else { Write::Patch(patch) };
        Ok(Addition { key, settings, fields, write })
    }
}

fn parse_interval(text: &str) -> Result<Duration> {
    let GoDuration(interval) = text.parse().map_err(|cause: String| anyhow!(cause))?;
    Ok(interval)
}

fn whole_minutes(interval: Duration) -> Result<u64> {
    let is_whole = interval >= MINUTE && interval.as_nanos().is_multiple_of(MINUTE.as_nanos());
    ensure!(is_whole, "a ClusterCatalog is polled in whole minutes; give an interval such as 1m or 2h");

    Ok(interval.as_secs() / MINUTE.as_secs())
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => field::optional(items.iter().map(json::scalar_text).collect::<Vec<_>>().join(", ")),
        scalar => field::optional(json::scalar_text(scalar)),
    }
}

/// A setting that changes on a catalog that exists.
#[derive(Serialize)]
pub struct Setting {
    pub name: &'static str,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// What adding a catalog would do.
pub struct Addition {
    /// A ClusterCatalog's key has no namespace.
    pub key: Key,
    /// Empty unless the catalog exists.
    pub settings: Vec<Setting>,
    fields: Vec<Field>,
    write: Write,
}

enum Write {
    Create(Value),
    Patch(Value),
    Nothing,
}

impl Addition {
    pub fn is_new(&self) -> bool {
        matches!(self.write, Write::Create(_))
    }

    /// Returns the catalog as the API server stores it, if there was anything to write.
    async fn send(&self, client: &Client) -> Result<Option<Value>> {
        let Self { key, write, .. } = self;
        let kind = kind_of(key);

        let outcome = match write {
            Write::Create(object) => client.create(&kind, object).await,
            Write::Patch(patch) => client.patch(&kind, key, patch).await,
            Write::Nothing => return Ok(None),
        };

        match outcome {
            Ok(stored) => Ok(Some(stored)),
            Err(error) if error.is_unknown_kind() => {
                bail!("the cluster does not serve {}; is OLM installed?", kind.crd_name())
            }
            Err(error) => Err(error).with_context(|| format!("cannot write {} {key}", kind.kind)),
        }
    }

    /// The API server drops a field that its CRD lacks, as upstream's ClusterCatalog lacks pull secrets.
    fn check_nothing_is_dropped(&self, stored: &Value) -> Result<()> {
        let is_dropped = |field: &&Field| field.value_in(stored).is_null() && field.value != 0;

        if let Some(Field { name, path, .. }) = self.fields.iter().find(is_dropped) {
            let crd = kind_of(&self.key).crd_name();
            bail!("the {name} would be lost, since this cluster's CRD {crd} has no {}", path.join("."));
        }
        Ok(())
    }
}

impl Session {
    /// Has the API server check the write, and stores nothing.
    pub async fn plan_catalog(&self, new: &NewCatalog) -> Result<Addition> {
        let addition = self.compare_with_live(new).await?;

        if let Some(stored) = addition.send(&self.client.dry_run()).await? {
            addition.check_nothing_is_dropped(&stored)?;
        }
        Ok(addition)
    }

    async fn compare_with_live(&self, new: &NewCatalog) -> Result<Addition> {
        // A name that is not valid must not get into a request's path.
        new.fields()?;
        let live = self.live_catalog(&new.key()).await?;

        let may_mean_cluster_catalog = live.is_none() && new.api.is_none() && new.namespace.is_none();
        if may_mean_cluster_catalog && let Some(live) = self.live_catalog(&Key::cluster(&new.name)).await? {
            return NewCatalog { api: Some(OlmApi::V1), ..new.clone() }.addition(Some(&live));
        }
        new.addition(live.as_ref())
    }

    /// A catalog that the user may not read counts as absent. The attempt to create it then gives the better error.
    async fn live_catalog(&self, key: &Key) -> Result<Option<Value>> {
        match self.client.get(&kind_of(key), key).await {
            Err(error) if error.is_forbidden() => Ok(None),
            answer => Ok(answer?),
        }
    }

    pub async fn commit_catalog(&self, addition: &Addition) -> Result<()> {
        addition.send(&self.client).await.map(drop)
    }

    /// Adding the same catalog again is no error.
    pub async fn add_catalog(&self, new: &NewCatalog) -> Result<Key> {
        let addition = self.plan_catalog(new).await?;
        self.commit_catalog(&addition).await?;

        Ok(addition.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    fn request(fields: Value) -> NewCatalog {
        let mut request = json!({"name": "main", "image": "example.com/c:1"});
        json::merge(&mut request, &fields);
        object(request)
    }

    #[test]
    fn a_new_catalog_is_global_and_polled_unless_it_has_a_digest() {
        let by_tag = request(json!({"namespace": "", "api": ""})).manifest().unwrap();
        assert_eq!(Key::of(&by_tag), Key::new("olm", "main"));
        assert_eq!(by_tag["spec"]["updateStrategy"], json!({"registryPoll": {"interval": "10m"}}));

        let by_digest = request(json!({"image": "example.com/c@sha256:1", "pollInterval": "10m"})).manifest().unwrap();
        assert_eq!(by_digest["spec"], json!({"sourceType": "grpc", "image": "example.com/c@sha256:1"}));
    }

    #[test]
    fn a_cluster_catalog_takes_every_setting() {
        let settings =
            json!({"api": "v1", "displayName": "Main", "priority": -3, "secrets": ["login"], "pollInterval": "2h"});
        let catalog = request(settings).manifest().unwrap();

        let image = json!({"ref": "example.com/c:1", "pullSecrets": ["login"], "pollIntervalMinutes": 120});
        assert_eq!(catalog["kind"], "ClusterCatalog");
        assert_eq!(catalog["metadata"], json!({"name": "main", "annotations": {labels::DISPLAY_NAME: "Main"}}));
        assert_eq!(catalog["spec"], json!({"priority": -3, "source": {"type": "Image", "image": image}}));
    }

    #[test]
    fn what_a_cluster_catalog_cannot_hold_is_refused() {
        let cases = [
            (json!({"api": "v1", "namespace": "team"}), "takes no namespace"),
            (json!({"api": "v1", "pollInterval": "90s"}), "whole minutes"),
            (json!({"api": "v1", "pollInterval": "0s"}), "whole minutes"),
            (json!({"api": "v1", "priority": 1_i64 << 40}), "32 bits"),
        ];

        for (fields, expected) in cases {
            let refusal = request(fields).manifest().unwrap_err().to_string();
            assert!(refusal.contains(expected), "{refusal}");
        }
    }

    #[test]
    fn a_setting_that_the_api_server_would_drop_is_refused() {
        let addition = request(json!({"api": "v1", "secrets": ["login"]})).addition(None).unwrap();
        let stored = request(json!({"api": "v1"})).manifest().unwrap();

        let refusal = addition.check_nothing_is_dropped(&stored).unwrap_err().to_string();
        assert!(refusal.contains("has no spec.source.image.pullSecrets"), "{refusal}");
    }

    #[test]
    fn an_existing_catalog_changes_only_in_what_was_given() {
        let live =
            request(json!({"displayName": "Old", "secrets": ["a", "b"], "pollInterval": "1h"})).manifest().unwrap();
        let cases = [
            (json!({}), json!([])),
            (json!({"displayName": "Old", "priority": 0}), json!([])),
            (json!({"priority": 5}), json!([{"name": "priority", "from": null, "to": "5"}])),
            (json!({"secrets": ["c"]}), json!([{"name": "pull secrets", "from": "a, b", "to": "c"}])),
        ];

        for (fields, expected) in cases {
            let addition = request(fields).addition(Some(&live)).unwrap();
            assert_eq!(json::of(&addition.settings), expected);
        }

        let other_image = request(json!({"image": "example.com/c:2"})).addition(Some(&live));
        assert!(other_image.is_err_and(|error| error.to_string().contains("another image")));
    }
}
