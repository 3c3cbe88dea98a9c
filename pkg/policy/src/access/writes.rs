//! Every object that the daemon writes for a bundle or a chart, from the functions that render them for the daemon.

use std::{collections::BTreeMap, sync::Arc};

use olm_api::{ClusterExtension, Csv, Json, Key, Kind, Meta, OperatorGroup, json, kind};
use olm_catalog::Content;
use olm_render::{
    convert,
    extension::{self, Authority, Settings},
    permissions, roles, serving, steps,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{footprint, promotion, update::Origin};

/// One object that an install writes.
pub struct Write {
    pub kind: Kind,
    /// The name is empty if it cannot be known beforehand.
    pub key: Key,
    pub object: Value,
    pub origin: Origin,
    /// Whether it is one of a chart's hooks, which are deleted again.
    pub is_hook: bool,
}

/// Where an object goes. One that names no namespace goes into `home`, if its kind has namespaces.
pub fn placed(kind: &Kind, object: &Value, home: &str) -> Key {
    let mut key = Key::of(object);

    if !kind.namespaced {
        key.namespace.clear();
    } else if key.namespace.is_empty() {
        key.namespace = home.into();
    }
    key
}

impl Write {
    pub fn new(kind: Kind, object: Value, home: &str, origin: Origin) -> Self {
        Self { key: placed(&kind, &object, home), kind, object, origin, is_hook: false }
    }

    fn of_bundle(object: Value, home: &str) -> Result<Self, String> {
        let kind_name = object.text("/kind");
        let kind = bundle_kind(&object).ok_or_else(|| format!("a bundle may not hold a {kind_name}"))?;

        Ok(Self::new(kind, object, home, Origin::Bundle))
    }
}

/// The kind of an object that a bundle ships or that is made from it. The cluster need not serve the kind yet.
fn bundle_kind(object: &Value) -> Option<Kind> {
    let name = object.text("/kind");
    let allowed = steps::allowed(name);

    let api_version = allowed.map_or(object.text("/apiVersion"), |allowed| allowed.api_version);
    if let Some(known) = kind::known(api_version, name) {
        return Some(known.clone());
    }

    allowed.map(|allowed| Kind {
        api_version: allowed.api_version.into(),
        kind: allowed.kind.into(),
        plural: format!("{}s", name.to_lowercase()).into(),
        namespaced: !steps::is_unwatched(name),
    })
}

/// What an InstallPlan and its CSV write. `group` has its targets in its status, and `is_taken` is as for
/// [`serving::rights`].
pub fn of_plan(
    content: &Content,
    group: &OperatorGroup,
    is_taken: &dyn Fn(&Key) -> bool,
) -> Result<Vec<Write>, String> {
    let home = &group.metadata.namespace;
    let mut csv = content.csv.clone();
    csv.metadata.namespace.clone_from(home);

    let mut objects = steps::objects(content, home);
    for object in &mut objects {
        // A plan puts an object into its own namespace, whichever the manifest names.
        object.slot(&["metadata"]).unset("namespace");
        convert::modernize(object);

        if object["kind"] == *kind::CRD.kind
            && let Some(conversion) = footprint::conversion(&csv, &kind::CRD, object)
        {
            *object.slot(&["spec", "conversion"]) = conversion;
        }
    }

    objects.extend(footprint::of_csv(&csv, None).into_iter().map(|foreseen| foreseen.object));
    objects.extend(serving_bindings(&csv, is_taken));
    objects.extend(webhook_configurations(&csv, group));
    objects.extend(promotions(&csv, group));

    objects.into_iter().map(|object| Write::of_bundle(object, home)).collect()
}

fn servers(csv: &Csv) -> impl Iterator<Item = &olm_api::csv::StrategyDeployment> {
    let deployments = csv.spec.install.spec.deployments.iter();

    deployments.filter(|deployment| !serving::ports(&csv.spec, &deployment.name).is_empty())
}

/// The bindings outside a CSV's namespace, by which its serving pods check their callers.
pub fn serving_bindings(csv: &Csv, is_taken: &dyn Fn(&Key) -> bool) -> Vec<Value> {
    let mut bindings = Vec::new();

    for deployment in servers(csv) {
        let [_, _, auth_delegator, auth_reader] = serving::rights(csv, deployment, is_taken);
        bindings.extend([auth_delegator, auth_reader]);
    }
    bindings
}

fn webhook_configurations(csv: &Csv, group: &OperatorGroup) -> Vec<Value> {
    let mut configurations = Vec::new();

    for webhook in &csv.spec.webhookdefinitions {
        if let Some(kind) = serving::admission_kind(webhook) {
            let mut configuration = serving::admission(&kind, csv, group, webhook, "");

            // The name comes from the UID that the CSV will get.
            configuration.slot(&["metadata"]).unset("name");
            configurations.push(configuration);
        }
    }
    configurations
}

/// The roles and bindings that repeat a CSV's `permissions` in its group's targets.
fn promotions(csv: &Csv, group: &OperatorGroup) -> Vec<Value> {
    let generated = permissions::render(csv, &csv.metadata.namespace);
    let grants = promotion::grants(csv, &of_kind(&generated, &kind::ROLE), &of_kind(&generated, &kind::ROLE_BINDING));
    let mut objects = Vec::new();

    for target in group.status.namespaces.iter().filter(|target| **target != csv.metadata.namespace) {
        let copy = Meta { namespace: target.clone(), ..csv.metadata.clone() };
        let copy = (!group.is_global()).then_some(&copy);

        for grant in &grants {
            if let Some(preferred) = promotion::candidates(csv, grant, copy).first() {
                objects.extend([roles::role_object(&preferred.role), roles::binding_object(&preferred.binding)]);
            }
        }
    }
    objects
}

fn of_kind<T: DeserializeOwned>(objects: &[Value], kind: &Kind) -> Vec<Arc<T>> {
    let matching = objects.iter().filter(|object| object["kind"] == *kind.kind);

    matching.filter_map(|object| json::decode(object).ok()).map(Arc::new).collect()
}

/// The Subscription that a plan makes for a dependency.
pub fn of_dependency(namespace: &str, name: &str) -> Write {
    Write::new(kind::SUBSCRIPTION, json!({"metadata": {"name": name}}), namespace, Origin::Daemon)
}

/// What an extension writes for a bundle.
pub fn of_extension(content: &Content, extension: &ClusterExtension) -> Result<Vec<Write>, String> {
    let home = &extension.spec.namespace;
    let settings = Settings::new(extension.inline_config(), &content.csv.spec, home)?;

    let mut authorities = BTreeMap::new();
    let mut certificates = Vec::new();
    for deployment in servers(&content.csv) {
        let secret = json!({"metadata": {"name": serving::secret_name(&deployment.name)}});

        certificates.push(Write::new(kind::SECRET, secret, home, Origin::Daemon));
        authorities.insert(deployment.name.clone(), Authority { pem: String::new(), base64: String::new() });
    }

    let objects = extension::objects(content, home, &settings, &authorities)?;
    objects.into_iter().map(|object| Write::of_bundle(object, home)).chain(certificates.into_iter().map(Ok)).collect()
}
