//! The objects of one API that ask for the same as those of the other.

use std::collections::BTreeSet;

use anyhow::Result;
use olm_api::{
    CatalogSource, ClusterExtension, Json, Key, Meta, OperatorGroup, Subscription,
    clustercatalog::NAME_LABEL,
    extension::ADOPTS,
    installplan::Approval,
    json, kind, labels,
    subscription::{self, Drift},
};
use olm_runtime::GoDuration;
use serde_json::{Value, json};

use crate::{
    installed::{Installed, SUSPENDED_WITH_NAMESPACE},
    manifest,
};

/// The annotation in which an extension keeps its [`Origin`].
const MIGRATED_FROM: &str = "olm.operatorframework.io/migrated-from";

/// The Subscription that an extension came from.
pub(super) struct Origin {
    name: String,
    /// It stays JSON, so that a field which this release does not know comes back too.
    spec: Value,
}

impl Origin {
    pub fn of(extension: &ClusterExtension) -> Option<Self> {
        let record: Value = serde_json::from_str(extension.metadata.annotation(MIGRATED_FROM)).ok()?;
        Some(Self { name: record.text("/name").into(), spec: record["spec"].clone() })
    }

    pub fn typed_spec(&self) -> Result<subscription::Spec> {
        Ok(json::decode(&self.spec)?)
    }
}

pub(super) fn cluster_catalog(source: &CatalogSource, name: &str) -> Value {
    // Only a global catalog is copied, so its Secrets are in the namespace where a ClusterCatalog's must be.
    let image = json!({
        "ref": source.spec.image,
        "pollIntervalMinutes": poll_minutes(source),
        "pullSecrets": json::of(&source.spec)["secrets"],
    });
    let spec = json!({"priority": source.spec.priority, "source": {"type": "Image", "image": image}});

    manifest(&kind::CLUSTER_CATALOG, Key::cluster(name), spec)
}

/// The poll interval, rounded up to whole minutes. A ClusterCatalog may not poll an image that has a digest.
fn poll_minutes(CatalogSource { spec, .. }: &CatalogSource) -> Option<u64> {
    if spec.image.as_ref()?.contains('@') {
        return None;
    }

    let poll = spec.update_strategy.as_ref()?.registry_poll.as_ref()?;
    let GoDuration(interval) = poll.interval.as_ref()?.parse().ok()?;
    Some(interval.as_secs().div_ceil(60).max(1))
}

/// An extension that adopts what a Subscription has installed.
pub(super) fn extension(
    install: &Installed,
    subscription: &Subscription,
    group: &OperatorGroup,
    catalog: &str,
) -> Value {
    let spec = &subscription.spec;

    // The two APIs have opposite defaults, so it is always stated.
    let drift = if spec.repairs_drift() { Drift::Repair } else { Drift::Ignore };

    let filter = json!({
        "packageName": spec.name,
        "version": spec.version,
        "channels": spec.channel.as_ref().map(|channel| [channel]),
        "selector": {"matchLabels": {NAME_LABEL: catalog}},
    });
    let extension_spec = json!({
        "namespace": install.namespace,
        "approval": spec.is_manual().then_some(Approval::Manual),
        "onFailure": spec.on_failure,
        "rollback": spec.rollback,
        "rejectedCSVs": distinct(subscription.rejected_csvs()),
        "drift": drift,
        "suspend": spec.suspend.then_some(true),
        "upgrades": spec.upgrades,
        "source": {"sourceType": "Catalog", "catalog": filter},
        "serviceAccount": group.spec.service_account_name.as_ref().map(|name| json!({"name": name})),
        "config": extension_config(spec, group),
    });

    let origin = json!({"name": install.name, "spec": spec});
    let mut extension = manifest(&kind::CLUSTER_EXTENSION, Key::cluster(&spec.name), extension_spec);
    extension["metadata"]["annotations"] = json!({ADOPTS: install.csv, MIGRATED_FROM: origin.to_string()});
    carry_hold_records(&subscription.metadata, &mut extension);
    extension
}

/// Keeps how long a bundle has been on offer, and whether the suspension is that of the whole namespace.
fn carry_hold_records(from: &Meta, to: &mut Value) {
    for key in [labels::FIRST_SEEN, SUSPENDED_WITH_NAMESPACE] {
        if let Some(value) = from.annotations.get(key) {
            *to.slot(&["metadata", "annotations", key]) = value.as_str().into();
        }
    }
}

/// Rejections, of an admin and of failed trials, as the other API's spec lists them. `None` if there are none.
fn distinct<'a>(rejected: impl Iterator<Item = &'a String>) -> Option<BTreeSet<&'a String>> {
    let names = BTreeSet::from_iter(rejected);

    if names.is_empty() { None } else { Some(names) }
}

/// The group's targets and the Subscription's overrides, if there are any.
fn extension_config(spec: &subscription::Spec, group: &OperatorGroup) -> Option<Value> {
    let mut inline = match group.status.namespaces.as_slice() {
        _ if group.is_global() => json!({}),
        [only] => json!({"watchNamespace": only}),
        several => json!({"watchNamespaces": several}),
    };

    if let Some(config) = &spec.config {
        // An extension's overrides have no selector.
        let overrides = subscription::Config { selector: Value::Null, ..config.clone() };
        json::merge(&mut inline, &json!({"deploymentConfig": overrides}));
    }

    if inline == json!({}) {
        return None;
    }
    Some(json!({"configType": "Inline", "inline": inline}))
}

/// The Subscription that an extension came from, with what has been changed on the extension since.
pub(super) fn subscription(install: &Installed, extension: &ClusterExtension, origin: Origin) -> Result<Value> {
    let original = origin.typed_spec()?;
    let filter = &extension.spec.source.catalog;
    let mut spec = origin.spec;

    // An earlier release migrated Manual approval as a pin at the installed version, which goes back as what it was.
    let states_approval = extension.spec.approval.is_some();
    let is_stand_in = original.is_manual() && !states_approval && filter.version == install.version;
    let pin = if is_stand_in { &original.version } else { &filter.version };

    // The old overrides are removed first, so that the extension's replace them and are not merged into them.
    let current = json!({
        "startingCSV": install.csv,
        "version": pin,
        "channel": filter.channels.first(),
        "config": null,
        "rollback": null,
        "upgrades": null,
        "suspend": extension.spec.suspend.then_some(true),
        "onFailure": extension.spec.on_failure,
        "rejectedCSVs": distinct(extension.rejected_csvs()),
    });
    json::merge(&mut spec, &current);

    let overrides = json!({"config": extension.inline_config()["deploymentConfig"], "rollback": extension.spec.rollback, "upgrades": extension.spec.upgrades});
    json::merge(&mut spec, &overrides);

    if states_approval {
        json::merge(&mut spec, &json!({"installPlanApproval": extension.spec.approval}));
    }

    if extension.repairs_drift() != original.repairs_drift() {
        let drift = if extension.repairs_drift() { Some(Drift::Repair) } else { None };
        json::merge(&mut spec, &json!({"drift": drift}));
    }

    let mut subscription = manifest(&kind::SUBSCRIPTION, Key::new(&install.namespace, &origin.name), spec);
    carry_hold_records(&extension.metadata, &mut subscription);
    Ok(subscription)
}
