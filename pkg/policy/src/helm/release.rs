//! One revision of a Helm release, as Helm 3 and Helm 4 store it in a Secret: JSON, gzipped, in base64.

use std::io::{Read, Write};

use base64::prelude::*;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use olm_api::{Json, Key, json::Fields, open_enum};
use olm_catalog::{Version, document, lenient_version};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::extension::hooks::Hook;

/// A Secret holds at most 1 MiB, but gzip can make a gigabyte of that.
const MAX_UNPACKED: u64 = 64 << 20;

/// A release holds passwords, so no error quotes any of it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("Secret {0} does not hold a Helm release")]
    Damaged(Key),
    #[error("the release in Secret {0} unpacks to more than {limit} MiB", limit = MAX_UNPACKED >> 20)]
    TooLarge(Key),
    #[error("the manifest of revision {0} of the release holds something that is no object")]
    Manifest(u32),
    #[error("revision {0} of the release cannot be encoded")]
    Encoding(u32),
}

/// It keeps the fields that it does not know, so that a revision can be rewritten without loss.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    #[serde(rename = "version")]
    pub revision: u32,
    pub info: Info,
    pub chart: Value,
    /// The values that the user gave, or `null`.
    #[serde(rename = "config", skip_serializing_if = "Value::is_null")]
    pub values: Value,
    /// What the templates rendered to, as YAML. It has neither the hooks nor the CRDs of `crds/`.
    pub manifest: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub hooks: Value,
    /// `ssa` if Helm 4 applied it server-side. The next upgrade does as this one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply_method: Option<String>,
    #[serde(flatten)]
    rest: Fields,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    pub status: Status,
    pub first_deployed: String,
    pub last_deployed: String,
    pub description: String,
    #[serde(flatten)]
    rest: Fields,
}

open_enum! {
    pub enum Status {
        Deployed = "deployed",
        Superseded = "superseded",
        Failed = "failed",
        Uninstalled = "uninstalled",
    }
}

/// What runs, to be written down as a revision.
pub struct Running<'a> {
    /// The release's namespace and name.
    pub key: &'a Key,
    pub revision: u32,
    /// The chart's `Chart.yaml`.
    pub metadata: Value,
    /// The chart's `values.yaml`, which `helm upgrade --reuse-values` starts from.
    pub default_values: Value,
    pub values: Value,
    pub objects: &'a [Value],
    pub hooks: &'a [Value],
}

impl Release {
    /// Reads the release in one of Helm's Secrets.
    pub fn decode(secret: &Value) -> Result<Self, Error> {
        let damaged = || Error::Damaged(Key::of(secret));

        // Helm encodes the release, and the API server encodes that again.
        let encoded = BASE64_STANDARD.decode(secret.text("/data/release")).map_err(|_| damaged())?;
        let packed = BASE64_STANDARD.decode(encoded).map_err(|_| damaged())?;

        let mut text = Vec::new();
        GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED).read_to_end(&mut text).map_err(|_| damaged())?;
        if text.len() as u64 == MAX_UNPACKED {
            return Err(Error::TooLarge(Key::of(secret)));
        }

        serde_json::from_slice(&text).map_err(|_| damaged())
    }

    /// The `data` of its Secret.
    pub fn encode(&self) -> Result<Value, Error> {
        let failed = |_| Error::Encoding(self.revision);

        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(olm_api::json::of(self).to_string().as_bytes()).map_err(failed)?;
        let packed = encoder.finish().map_err(failed)?;

        Ok(json!({"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed))}))
    }

    /// The deployed revision that follows `previous`, or else the release's first.
    pub fn of(running: Running, previous: Option<&Release>, now: Timestamp) -> Result<Self, Error> {
        let as_yaml = |object| document::to_yaml(object).map_err(|_| Error::Encoding(running.revision));

        let mut manifest = String::new();
        for object in running.objects {
            manifest += "---\n";
            manifest += &as_yaml(object)?;
        }

        let mut hooks = Vec::new();
        for hook in running.hooks.iter().filter_map(Hook::of) {
            hooks.push(stored_hook(&hook, as_yaml(hook.object)?));
        }

        let info = Info {
            status: Status::Deployed,
            first_deployed: previous.map_or(now.to_string(), |previous| previous.info.first_deployed.clone()),
            last_deployed: now.to_string(),
            description: "Handed over by a ClusterExtension".into(),
            rest: Fields::new(),
        };

        Ok(Self {
            name: running.key.name.clone(),
            namespace: running.key.namespace.clone(),
            revision: running.revision,
            info,
            chart: json!({"metadata": running.metadata, "values": running.default_values}),
            values: running.values,
            manifest,
            hooks: hooks.into(),
            apply_method: previous.map_or(Some("ssa".into()), |previous| previous.apply_method.clone()),
            rest: Fields::new(),
        })
    }

    pub fn chart_name(&self) -> &str {
        self.chart.text("/metadata/name")
    }

    pub fn chart_version(&self) -> Option<Version> {
        lenient_version(self.chart.text("/metadata/version"))
    }

    /// The values that the user gave. It is always an object.
    pub fn user_values(&self) -> Value {
        if self.values.is_object() { self.values.clone() } else { json!({}) }
    }

    /// The objects of its manifest.
    pub fn objects(&self) -> Result<Vec<Value>, Error> {
        self.parse(&self.manifest)
    }

    /// The objects of its hooks, without those that only `helm test` runs.
    pub fn hook_objects(&self) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();

        for hook in self.hooks.list("") {
            if hook.list("/events").iter().any(|event| event != "test") {
                objects.extend(self.parse(hook.text("/manifest"))?);
            }
        }
        Ok(objects)
    }

    fn parse(&self, text: &str) -> Result<Vec<Value>, Error> {
        olm_render::chart::objects("the release", text.as_bytes()).map_err(|_| Error::Manifest(self.revision))
    }
}

/// Helm reads a hook's annotations once, when it renders the chart, and from then on goes by these fields.
fn stored_hook(hook: &Hook, manifest: String) -> Value {
    json!({
        "name": hook.name(),
        "kind": hook.kind(),
        "path": format!("{}/{}", hook.kind(), hook.name()),
        "manifest": manifest,
        "events": hook.events,
        "weight": hook.weight,
        "delete_policies": hook.delete_policies,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(api_version: &str, kind: &str, name: &str) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
    }

    fn secret(text: &[u8]) -> Value {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text).unwrap();
        let release = BASE64_STANDARD.encode(BASE64_STANDARD.encode(encoder.finish().unwrap()));

        json!({"metadata": {"namespace": "shop", "name": "db"}, "data": {"release": release}})
    }

    #[test]
    fn a_release_of_helm_3_is_read_and_rewritten_without_loss() {
        let hook = |name: &str, event: &str| json!({"events": [event], "manifest": format!("apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}}}")});
        let stored = json!({
            "name": "db", "namespace": "shop", "version": 3,
            "info": {
                "status": "deployed", "first_deployed": "2024-01-01T00:00:00Z", "last_deployed": "2024-01-02T00:00:00Z",
                "deleted": "", "description": "Upgrade complete", "notes": "Enjoy",
            },
            "chart": {"metadata": {"name": "postgres", "version": "v1.2.3"}, "lock": null},
            "config": {"resources": null},
            "manifest": "---\n# Source: empty.yaml\n---\napiVersion: v1\nkind: Service\nmetadata: {name: db}\n",
            "hooks": [hook("migrate", "pre-upgrade"), hook("probe", "test")],
        });

        let release = Release::decode(&secret(stored.to_string().as_bytes())).unwrap();

        assert_eq!(release.chart_version(), Some(Version::new(1, 2, 3)));
        assert_eq!(release.user_values(), json!({"resources": null}));
        assert_eq!(release.objects().unwrap(), [object("v1", "Service", "db")]);
        assert_eq!(release.hook_objects().unwrap(), [object("batch/v1", "Job", "migrate")]);

        let rewritten = Release::decode(&json!({"data": release.encode().unwrap()})).unwrap();
        assert_eq!(olm_api::json::of(&rewritten), stored);
    }

    #[test]
    fn what_is_no_release_is_refused_by_the_name_of_its_secret() {
        let key = Key::new("shop", "db");
        let mut not_base64 = secret(b"{}");
        not_base64["data"]["release"] = "!".into();

        let cases = [
            (not_base64, Error::Damaged(key.clone())),
            (secret(br#"{"version": "hunter2"}"#), Error::Damaged(key.clone())),
            (secret(&vec![b' '; MAX_UNPACKED as usize + 1]), Error::TooLarge(key)),
        ];
        for (secret, error) in cases {
            assert_eq!(Release::decode(&secret).err(), Some(error));
        }
    }

    #[test]
    fn a_written_revision_keeps_its_objects_and_says_when_its_hooks_run() {
        let map = |text: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}, "data": {"text": text}});
        let objects = ["yes", "0123", "a\n---\nb\n", "blank lines\n\n\n", "none\nat the end"].map(map);
        let annotations = json!({"helm.sh/hook": "pre-delete, post-upgrade", "helm.sh/hook-weight": "-5"});
        let running = Running {
            key: &Key::new("shop", "db"),
            revision: 1,
            metadata: json!({}),
            default_values: json!({}),
            values: json!({}),
            objects: &objects,
            hooks: &[json!({"kind": "Job", "metadata": {"name": "tidy", "annotations": annotations}})],
        };

        let release = Release::of(running, None, Timestamp::UNIX_EPOCH).unwrap();

        assert_eq!(release.objects().unwrap(), objects);
        assert_eq!(release.hooks[0]["events"], json!(["pre-delete", "post-upgrade"]));
        assert_eq!(release.hooks[0]["weight"], -5);
    }
}
