//! Moves a running chart from a Helm release to a ClusterExtension without restarting it. `revert` is the way back.
//!
//! The daemon does the moving. Each write here can be repeated, so an interrupted adoption is simply run again.

mod revert;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{
    ClusterExtension, Condition, Conditions, Json, Key, Meta,
    builtin::Partial,
    chartpreview::{Fate, Present, Rendering},
    condition::ReadinessType,
    extension::{ADOPTS_RELEASE, ConditionType, Reason, ValuesKind, ValuesReference},
    json, kind,
    meta::is_dns_label,
};
use olm_catalog::document;
use olm_policy::helm::{
    custody,
    history::{self, History, Refusal},
    release::Release,
};
pub use revert::Reversal;
use serde_json::{Value, json};

use crate::{
    Check, Failure, Session,
    charts::{self, Reference, RenderedChart, values},
    install::Order,
    preview::{Preview, charts::live_key},
};

/// A label on the Secret that an adoption made for a release's values.
const HOLDS_VALUES: &str = "olm.operatorframework.io/adopted-values";

/// The takeover of one release.
pub struct Adoption {
    pub extension: ClusterExtension,
    /// What has yet to be written. There is nothing if an earlier run has created the extension.
    pub writes: Option<Writes>,
}

pub struct Writes {
    pub revision: u32,
    /// The extension.
    pub manifest: Value,
    /// The Secret with the values that the user gave Helm, if there are any. They may be passwords, which every reader
    /// of ClusterExtensions would see in the spec.
    pub values: Option<Value>,
    /// How many of the release's objects exist.
    pub objects: usize,
    pub preview: Preview,
}

fn values_secret(release: &Key) -> Key {
    Key::new(&release.namespace, &format!("{}-helm-values", release.name))
}

/// `Ready`, if the daemon has judged the extension's present spec.
fn readiness(extension: &ClusterExtension) -> Option<&Condition> {
    let ready = extension.status.conditions.find(ReadinessType::Ready);

    ready.filter(|ready| ready.observed_generation == extension.metadata.generation)
}

/// How an adoption ends.
#[derive(Debug, PartialEq)]
enum Outcome {
    Adopted,
    Refused(String),
}

/// A release whose pods are failing can be adopted too, so it is enough that its objects have been written.
fn outcome(extension: &ClusterExtension) -> Check<Outcome> {
    let conditions = &extension.status.conditions;
    if conditions.find(ConditionType::Available).is_some() {
        return Check::Done(Outcome::Adopted);
    }

    let name = &extension.metadata.name;
    let Some(ready) = readiness(extension) else {
        return Check::WaitingFor(format!("the daemon to see ClusterExtension {name}"));
    };

    let reason = Reason::from(ready.reason.as_str());
    let is_refused = matches!(reason, Reason::Forbidden | Reason::ServiceAccountNotFound | Reason::SignatureRefused);
    if is_refused || conditions.is_true(ReadinessType::Stalled) {
        return Check::Done(Outcome::Refused(ready.message.clone()));
    }
    Check::WaitingFor(format!("ClusterExtension {name}: {}", ready.message))
}

impl Session {
    /// Writes nothing. `order` may name the extension, its ServiceAccount and the repository's login.
    pub async fn plan_adoption(&self, name: &str, reference: &Reference, order: &Order) -> Result<Adoption> {
        let key = Key::new(&self.namespace, name);
        let extension_name = order.chart.name.as_deref().unwrap_or(name);

        if let Some(extension) = self.begun_adoption(&key, extension_name, reference).await? {
            return Ok(Adoption { extension, writes: None });
        }

        let release = match self.helm_history(&key).await?.adoptable(&reference.name) {
            Err(absent @ Refusal::Absent(_)) => {
                bail!(Failure::NotFound(format!("{absent}; `helm list -A` shows each release's namespace, for -n")))
            }
            other => other?,
        };
        let version = release.chart_version().context("the release does not say which version of its chart it runs")?;
        let values = self.values_of(&key, &release).await?;

        let mut order =
            Order { namespace: Some(key.namespace.clone()), version: Some(version.to_string()), ..order.clone() };
        order.chart.name = Some(extension_name.into());
        order.chart.release_name = (extension_name != name).then(|| name.into());
        if values.is_some() {
            let name = values_secret(&key).name;
            order.chart.values_from = vec![ValuesReference { kind: ValuesKind::Secret, name, ..Default::default() }];
        }

        if let Some(tag) = &reference.version {
            ensure!(
                olm_catalog::lenient_version(tag).as_ref() == Some(&version),
                "release {name} runs version {version}, not {tag}"
            );
        }
        let described = self.describe_chart(reference, &order).await;
        let chart = described.with_context(|| format!("release {name} runs version {version}"))?.chart;

        let mut manifest = charts::declare(reference, &order)?.manifests.pop().context("there is no extension")?;
        *manifest.slot(&["metadata", "annotations", ADOPTS_RELEASE]) = release.revision.to_string().into();
        let extension: ClusterExtension = json::decode(&manifest)?;

        let checked = self.client.dry_run().create(&kind::CLUSTER_EXTENSION, &manifest).await;
        checked.with_context(|| format!("cannot create ClusterExtension {extension_name}"))?;

        let mut rendering =
            Rendering { objects: release.objects()?, hooks: release.hook_objects()?, ..Default::default() };
        let warnings = self.find_present(&key, &mut rendering).await?;
        let objects = rendering.present.len();

        let mut preview = self.preview_release(&extension, RenderedChart { chart, rendering }).await?;
        preview.warnings.extend(warnings);

        Ok(Adoption {
            extension,
            writes: Some(Writes { revision: release.revision, manifest, values, objects, preview }),
        })
    }

    /// The extension that has the release already, or is taking it. It fails if another is in the way.
    async fn begun_adoption(
        &self,
        release: &Key,
        name: &str,
        reference: &Reference,
    ) -> Result<Option<ClusterExtension>> {
        let extensions: Vec<ClusterExtension> = self.list(&kind::CLUSTER_EXTENSION, "", "").await?;

        let Some(extension) = extensions.iter().find(|extension| history::release_of(extension) == *release) else {
            let is_taken = extensions.iter().any(|extension| extension.metadata.name == name);
            ensure!(!is_taken, "ClusterExtension {name} exists; choose another name with --name");
            return Ok(None);
        };

        let name = &extension.metadata.name;
        ensure!(!extension.hands_over_to_helm(), "{name} is going back to Helm; finish that with --revert first");
        ensure!(!extension.metadata.is_deleting(), "ClusterExtension {name} is being deleted");
        ensure!(
            extension.metadata.annotations.contains_key(ADOPTS_RELEASE) && extension.package() == reference.name,
            "ClusterExtension {name} installs {} under this release's name",
            extension.package()
        );
        Ok(Some(extension.clone()))
    }

    async fn helm_history(&self, release: &Key) -> Result<History> {
        // The name becomes a part of a label selector.
        ensure!(release.name.split('.').all(is_dns_label), "{:?} is not the name of a Helm release", release.name);

        let secrets = self.client.list(&kind::SECRET, &release.namespace, &history::selector(&release.name)).await;
        Ok(History::new(release.clone(), secrets.context("cannot read Helm's Secrets")?))
    }

    /// The Secret for a release's values, unless it has none.
    async fn values_of(&self, key: &Key, release: &Release) -> Result<Option<Value>> {
        if !values::has_any(&release.values) {
            return Ok(None);
        }

        let Key { namespace, name } = values_secret(key);
        if let Some(existing) = self.client.get::<Partial>(&kind::SECRET, &values_secret(key)).await? {
            ensure!(
                existing.metadata.labels.contains_key(HOLDS_VALUES),
                "Secret {namespace}/{name} exists, and that name is needed for the release's values"
            );
        }

        Ok(Some(json!({
            "apiVersion": kind::SECRET.api_version,
            "kind": kind::SECRET.kind,
            "metadata": {"namespace": namespace, "name": name, "labels": {HOLDS_VALUES: "true"}},
            "stringData": {"values.yaml": document::to_yaml(&release.values)?},
        })))
    }

    /// Notes which of a release's objects exist. Returns a warning for each that is missing, or is no longer its own.
    async fn find_present(&self, release: &Key, rendering: &mut Rendering) -> Result<Vec<String>> {
        let mut warnings = Vec::new();

        for object in &rendering.objects {
            let Some(kind) = self.kind_of(object).await? else {
                bail!(
                    "the release has a {} of {}, which the cluster does not serve; upgrade it with Helm first",
                    object["kind"],
                    object["apiVersion"]
                );
            };
            let stated = Key::of(object);
            let key = live_key(&kind, stated.clone(), &release.namespace);

            // What the user may not read is left for the daemon to check.
            match self.client.get::<Partial>(&kind, &key).await {
                Ok(None) => {
                    warnings.push(format!("{} {key} is missing, and will be made again", kind.kind));
                    continue;
                }
                Ok(Some(live)) if !custody::is_marked_for(release, &live.metadata) => {
                    warnings.push(format!("{} {key} is not marked as this release's", kind.kind));
                }
                Err(error) if !error.is_forbidden() => return Err(error.into()),
                _ => {}
            }

            rendering.present.push(Present {
                api_version: kind.api_version.to_string(),
                kind: kind.kind.to_string(),
                namespace: stated.namespace,
                name: stated.name,
                fate: Fate::Unchanged,
            });
        }
        Ok(warnings)
    }

    /// Creates the extension, and waits until it has the release. If the daemon refuses, all is put back as it was.
    pub async fn adopt(&self, adoption: &Adoption) -> Result<()> {
        if let Some(writes) = &adoption.writes {
            if let Some(secret) = &writes.values {
                self.write_values(secret).await.context("cannot store the release's values")?;
            }
            self.create_if_absent(&writes.manifest).await?;
        }

        let key = adoption.extension.metadata.key();
        let extension = self.extension(&key).await?;
        self.tie_values_to(&extension).await?;

        let Outcome::Refused(cause) = self.wait(|| async { Ok(outcome(&self.extension(&key).await?)) }).await? else {
            return Ok(());
        };

        // To delete the extension at once would uninstall the release, should the daemon succeed in this very moment.
        self.give_to_helm(&extension).await?;
        bail!("{cause}\nThe release stays with Helm.")
    }

    /// A Secret that an earlier adoption has left may be about to be collected as garbage, so it is made anew.
    async fn write_values(&self, secret: &Value) -> Result<()> {
        if let Some(left) = self.client.get::<Partial>(&kind::SECRET, &Key::of(secret)).await?
            && left.metadata.labels.contains_key(HOLDS_VALUES)
        {
            self.client.delete(&kind::SECRET, &left.metadata).await?;
        }

        self.client.create(&kind::SECRET, secret).await?;
        Ok(())
    }

    /// The Secret of the values goes with the extension, as Helm's own copy goes with a release.
    async fn tie_values_to(&self, extension: &ClusterExtension) -> Result<()> {
        let key = values_secret(&history::release_of(extension));
        let secret: Meta = self.client.get::<Partial>(&kind::SECRET, &key).await?.unwrap_or_default().metadata;

        if secret.labels.contains_key(HOLDS_VALUES) && !secret.is_owned_by(&extension.metadata) {
            let patch =
                json!({"metadata": {"ownerReferences": [extension.metadata.as_owner(&kind::CLUSTER_EXTENSION)]}});
            self.client.patch(&kind::SECRET, &key, &patch).await?;
        }
        Ok(())
    }

    async fn extension(&self, key: &Key) -> Result<ClusterExtension> {
        let extension = self.client.get(&kind::CLUSTER_EXTENSION, key).await?;

        extension.with_context(|| format!("ClusterExtension {key} has been deleted"))
    }
}
