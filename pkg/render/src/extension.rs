//! The objects of a ClusterExtension: v0's rendering, under OLM v1's names and with no CSV.

mod phases;
mod settings;

use crate::{convert, deployment, hash, meta, object, permissions, serving, steps};
use olm_api::Csv;
use olm_api::Json;
use olm_api::Key;
use olm_api::Meta;
use olm_api::StringMap;
use olm_api::rbac::Rule;
use olm_api::{csv, extension, field, json, kind, labels};
use olm_catalog::Content;
use olm_catalog::bundle::is_crd;
pub use phases::{PHASES, phase, waiting_for};
use serde_json::Value;
use serde_json::json;
pub use settings::Settings;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

/// The certificate authority of a Deployment that serves.
pub struct Authority {
    pub pem: String,
    pub base64: String,
}

/// Why a bundle cannot be installed, whatever its settings.
fn fault(content: &Content) -> Option<String> {
    let spec = &content.csv.spec;
    let foreign = content
        .objects
        .iter()
        .find(|it| steps::allowed(it.text("/kind")).is_none() || it["kind"] == *kind::SUBSCRIPTION.kind);
    let mut servers = spec
        .webhookdefinitions
        .iter()
        .map(|it| it.deployment_name.as_str())
        .chain(spec.apiservicedefinitions.owned.iter().map(|it| field::text(&it.deployment_name)));
    let unknown = servers.find(|name| spec.install.spec.deployments.iter().all(|it| it.name != **name));
    let mut rules = spec.webhookdefinitions.iter().flat_map(|it| &it.rules);
    let faults = [
        foreign.map(|it| format!("a bundle may not hold a {} ({})", it.text("/kind"), Key::of(it).name)),
        spec.strategy_error(),
        serving::webhook_fault(spec).map(String::from),
        rules
            .any(|it| it.list("/apiGroups").contains(&kind::CLUSTER_EXTENSION.group().into()))
            .then(|| "webhook rules cannot include the OLM group".into()),
        unknown.map(|name| format!("the CSV has no deployment {name:?}")),
        spec.webhookdefinitions
            .iter()
            .filter(|it| it.type_ == csv::WebhookType::Conversion)
            .find_map(|it| serving::conversion_fault(spec, it)),
    ];
    faults.into_iter().flatten().next()
}

fn rights(csv: &Csv, watched: &[String]) -> Vec<Value> {
    let (strategy, namespace, mut all) = (&csv.spec.install.spec, &csv.metadata.namespace, Vec::new());
    let mut grant =
        |permission: &csv::Permission, place: &str| {
            let account = permissions::account(permission);
            let name = hash::name(&format!("{}-{account}", csv.metadata.name), &hash::base36_of_json(permission), 63);
            let (role, metadata) = (
                if place.is_empty() { kind::CLUSTER_ROLE } else { kind::ROLE },
                meta(Key::new(place, &name), StringMap::new()),
            );
            all.extend((account != "default").then(|| {
                object(&kind::SERVICE_ACCOUNT, meta(Key::new(namespace, account), StringMap::new()), json!({}))
            }));
            all.push(object(&role, metadata.clone(), json!({"rules": permission.rules})));
            all.push(permissions::binding(metadata, &role, &name, &[Key::new(namespace, account)]));
        };
    strategy.cluster_permissions.iter().for_each(|it| grant(it, ""));
    for mut permission in strategy.permissions.iter().cloned() {
        if watched.is_empty() {
            permission.rules.push(Rule::new("", "namespaces", &["get", "list", "watch"]));
            grant(&permission, "");
        } else {
            // An operator keeps its Lease in its own namespace, whatever it watches.
            BTreeSet::from_iter(watched.iter().chain([namespace]))
                .into_iter()
                .for_each(|place| grant(&permission, place));
        }
    }
    all
}

fn workloads(csv: &Csv, settings: &Settings, authorities: &BTreeMap<String, Authority>) -> Vec<Value> {
    let mut all = Vec::new();
    for it in &csv.spec.install.spec.deployments {
        let (mut csv, authority) = (csv.clone(), authorities.get(&it.name));
        csv.metadata.annotations.retain(|key, _| it.spec["template"]["metadata"]["annotations"][key].is_null());
        csv.metadata.annotations.extend([
            (labels::TARGETS.into(), settings.watched.join(",")),
            (labels::GROUP_NAMESPACE.into(), csv.metadata.namespace.clone()),
        ]);
        all.push(deployment::render(&csv, it, authority.map(|it| it.pem.as_str()), settings.config.as_ref()));
        all.extend(authority.map(|_| serving::service(&csv, it)));
        if csv.spec.apiservicedefinitions.owned.iter().any(|api| field::text(&api.deployment_name) == it.name) {
            all.extend(serving::rights(&csv, it, |_| false));
        }
    }
    all.push(object(
        &kind::OPERATOR_CONDITION,
        meta(csv.metadata.key(), StringMap::new()),
        json!({"spec": permissions::condition_spec(csv)}),
    ));
    all
}

fn admission(csv: &Csv, hook: &csv::Webhook, watched: &[String], ca_bundle: &str) -> Option<Value> {
    let mut it = serving::admission(&serving::admission_kind(hook)?, csv, &Default::default(), hook, ca_bundle);
    *it.slot(&["metadata"]) = json!({"name": hook.generate_name.trim_end_matches('-')});
    let within =
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": watched}]});
    it.each_mut("/webhooks")
        .iter_mut()
        .filter(|_| !watched.is_empty())
        .for_each(|it| it["namespaceSelector"] = within.clone());
    Some(it)
}

/// A manifest that a bundle ships, with only the metadata that a bundle may decide.
fn shipped(mut it: Value, converts: bool) -> Value {
    let stated: Meta = json::decode(&it["metadata"]).unwrap_or_default();
    *it.slot(&["metadata"]) = json::of(&Meta {
        name: stated.name,
        labels: stated.labels,
        annotations: stated.annotations,
        ..Meta::default()
    });
    it.unset("status");
    let usual = steps::allowed(it.text("/kind")).map_or("", |it| it.api_version);
    if it.text("/apiVersion").is_empty()
        || kind::split_api_version(it.text("/apiVersion")).0 != kind::split_api_version(usual).0
    {
        *it.slot(&["apiVersion"]) = usual.into();
    }
    converts.then(|| convert::modernize(&mut it));
    it
}

/// A bundle's objects, other than its certificates. Those that it ships have no namespace yet, and of two with one
/// name the later counts.
pub fn objects(
    content: &Content,
    namespace: &str,
    settings: &Settings,
    authorities: &BTreeMap<String, Authority>,
) -> Result<Vec<Value>, String> {
    fault(content).map_or(Ok(()), Err)?;
    let mut csv = content.csv.clone();
    csv.metadata =
        Meta { annotations: csv.metadata.annotations, ..meta(Key::new(namespace, content.name()), StringMap::new()) };
    let bundle = |deployment: &str| authorities.get(deployment).map_or("", |it| &it.base64);
    let (mut all, mut made) = (rights(&csv, &settings.watched), workloads(&csv, settings, authorities));
    all.extend(content.objects.iter().map(|it| shipped(it.clone(), settings.converts)));
    for hook in &csv.spec.webhookdefinitions {
        made.extend(admission(&csv, hook, &settings.watched, bundle(&hook.deployment_name)));
        for crd in all.iter_mut().filter(|it| {
            hook.type_ == csv::WebhookType::Conversion && is_crd(it) && hook.conversion_crds.contains(&Key::of(it).name)
        }) {
            *crd.slot(&["spec", "conversion"]) = serving::conversion(&csv, hook, bundle(&hook.deployment_name));
        }
    }
    made.extend(
        csv.spec
            .apiservicedefinitions
            .owned
            .iter()
            .map(|api| serving::api_service(&csv, api, bundle(field::text(&api.deployment_name)))),
    );
    made.iter_mut().for_each(forget_v0);
    Ok(all.into_iter().chain(made).collect())
}

fn forget(object: &mut Value, is_mark: impl Fn(&str) -> bool, owners: &[&str]) {
    let metadata = object.slot(&["metadata"]);
    for map in ["labels", "annotations"] {
        metadata
            .get_mut(map)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|all| all.retain(|key, _| !is_mark(key)));
    }
    metadata.slot(&["ownerReferences"]).items().retain(|it| !owners.contains(&it.text("/kind")));
}

/// Removes what ties an object to a CSV.
pub fn forget_v0(object: &mut Value) {
    let marks = [
        labels::OWNER,
        labels::COMPONENT_PREFIX,
        labels::ALONGSIDE_PREFIX,
        labels::DEPLOYMENT_HASH,
        labels::FINGERPRINT,
    ];
    forget(object, |key| marks.iter().any(|it| key.starts_with(it)), &[&kind::CSV.kind]);
}

/// Removes what ties an object to an extension.
pub fn forget_v1(object: &mut Value) {
    forget(
        object,
        |key| [extension::OWNER_KIND, extension::OWNER_NAME].contains(&key),
        &[&kind::CLUSTER_EXTENSION.kind],
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(watched: &[&str]) -> Vec<String> {
        let permissions = json!([{"serviceAccountName": "a", "rules": [{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]}]);
        let csv = crate::sample(json!({"install": {"strategy": "deployment", "spec": {"permissions": permissions}}}));
        let settings = Settings { watched: watched.iter().map(|it| it.to_string()).collect(), ..Settings::default() };
        let all = objects(&Content { csv, objects: Vec::new() }, "own", &settings, &BTreeMap::new()).unwrap();
        all.iter().filter(|it| it["rules"].is_array()).map(|it| Key::of(it).to_string()).collect()
    }

    #[test]
    fn roles_have_upstreams_names_in_each_watched_namespace() {
        assert_eq!(
            rendered(&["other"]),
            [
                "other/easel.v1.0.0-a-qioy038t12yn7dofkbdotd4f9p5s5lz51exbnuhm8uu",
                "own/easel.v1.0.0-a-qioy038t12yn7dofkbdotd4f9p5s5lz51exbnuhm8uu"
            ]
        );
        assert_eq!(rendered(&[]), ["easel.v1.0.0-a-2pled5upzsy9lelhz3nzhzemjivlw9do544j31dky5j5"]);
    }
}
