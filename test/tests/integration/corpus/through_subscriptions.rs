//! Installs published bundles through OLM v0, reports how that went, and leaves the cluster ready for the next.

use std::time::Duration;

use olm_api::{Json, Key, json, kind::*};
use olm_catalog::{Content, bundle::Directory};
use olm_test::{ControlPlane, block_on, catalog::read_tree, within};
use serde_json::{Value, json};

use super::files::{bundle_folders, provider_bundles, single_bundle_catalog};
use super::{Attempt, NEEDS_A_POD, Outcome};
use crate::support::objects::{NOT_COPIED, name_of};

/// Makes a namespace, with an OperatorGroup that suits a bundle's install modes.
fn prepare_namespace(cluster: &ControlPlane, namespace: &str, content: &Content) {
    let csv = &content.csv.spec;
    let group_spec = if csv.supports(olm_api::csv::InstallModeType::AllNamespaces) {
        json!({})
    } else if csv.supports(olm_api::csv::InstallModeType::OwnNamespace) {
        json!({"targetNamespaces": [namespace]})
    } else {
        json!({"targetNamespaces": ["default"]})
    };

    cluster.apply(&NAMESPACE, namespace, json!({}));
    cluster.apply(&OPERATOR_GROUP, &format!("{namespace}/group"), json!({"spec": group_spec}));
}

/// Removes a namespace with its operators, and every CRD that a plan made.
pub fn clean_up(cluster: &ControlPlane, namespace: &str) {
    remove_operators(cluster, namespace);
    remove_crds(cluster);
    cluster.delete(&NAMESPACE, namespace);
}

pub fn remove_operators(cluster: &ControlPlane, namespace: &str) {
    for kind in [SUBSCRIPTION, INSTALL_PLAN, CSV, CATALOG_SOURCE, OPERATOR_GROUP] {
        for object in cluster.list(&kind, namespace, NOT_COPIED) {
            cluster.delete(&kind, &name_of(&object));
            cluster.wait_gone(&kind, &name_of(&object));
        }
    }
}

pub fn remove_crds(cluster: &ControlPlane) {
    let crds: Vec<_> = cluster.list(&CRD, "", "olm.managed=true").iter().map(name_of).collect();
    for crd in &crds {
        cluster.delete(&CRD, crd);
    }
    for crd in &crds {
        cluster.wait_gone(&CRD, crd);
    }
}

/// Waits for a CSV to succeed, or for a cause why it will not.
fn wait_outcome(cluster: &ControlPlane, namespace: &str, csv: &str) -> Outcome {
    within(Duration::from_secs(90), || check_outcome(cluster, namespace, csv))?
}

/// The outcome of an install if it has one yet, or else what it is waiting for.
fn check_outcome(cluster: &ControlPlane, namespace: &str, csv: &str) -> Result<Outcome, String> {
    let status = cluster.get(&CSV, &format!("{namespace}/{csv}"))["status"].take();
    let subscriptions = cluster.list(&SUBSCRIPTION, namespace, "");
    let plans = cluster.list(&INSTALL_PLAN, namespace, "");

    let phase = status.text("/phase");
    if phase == "Succeeded" {
        return Ok(Ok(()));
    }

    // The daemon may complain of the OperatorGroup until it has seen the new one.
    if let Some(message) = first_failure(&subscriptions)
        && !message.contains("OperatorGroup:")
    {
        return Ok(Err(message.to_owned()));
    }

    let missing = missing_requirements(&status);
    let nothing_more_is_coming =
        subscriptions.len() == 1 && plans.iter().all(|plan| plan["status"]["phase"] == "Complete");
    if phase == "Pending" && !missing.is_empty() && nothing_more_is_coming {
        return Ok(outcome_after_grace(cluster, namespace, csv, &missing));
    }

    if phase == "Installing" && status["message"] == "apiServices not installed" {
        return Ok(Err(NEEDS_A_POD.into()));
    }

    Err(format!("{csv} is stuck: {} {} {missing:?}", status["phase"], status["message"]))
}

/// Gives a pending CSV a moment to notice what its plan made, before its requirements count as missing.
fn outcome_after_grace(cluster: &ControlPlane, namespace: &str, csv: &str, missing: &[String]) -> Outcome {
    within(Duration::from_secs(3), || {
        let is_pending = cluster.get(&CSV, &format!("{namespace}/{csv}"))["status"]["phase"] == "Pending";
        if is_pending { Err(format!("the cluster lacks {}", missing.join(", "))) } else { Ok(()) }
    })?;

    wait_outcome(cluster, namespace, csv)
}

/// The message of the first condition by which any of these Subscriptions reports a failure.
fn first_failure(subscriptions: &[Value]) -> Option<&str> {
    for subscription in subscriptions {
        for condition in subscription.list("/status/conditions") {
            let condition_type = condition.text("/type");
            if condition_type.ends_with("Failed") || condition_type == "OperatorUnhealthy" {
                return Some(condition.text("/message"));
            }
        }
    }
    None
}

fn missing_requirements(csv_status: &Value) -> Vec<String> {
    let mut missing = Vec::new();
    for requirement in csv_status.list("/requirementStatus") {
        if requirement["status"] == "NotPresent" {
            missing.push(format!("{} {}", requirement.text("/kind"), requirement.text("/name")));
        }
    }
    missing
}

/// Installs a package's bundle number `first`, counted from 0, and upgrades through each later one until one fails or
/// the chain ends. The attempts on the package's own bundles come first, and then those on its dependencies.
pub fn walk_upgrades(cluster: &ControlPlane, package: &str, first: usize) -> Vec<Attempt> {
    let namespace = format!("{package}-{first}");
    let mut offered = provider_bundles(package);
    let mut attempts = Vec::new();
    let mut previous: Option<Directory> = None;

    for (step, folder) in bundle_folders(package)[first..].iter().enumerate() {
        let bundle = Directory::read(folder).unwrap();
        if previous.as_ref().is_some_and(|previous| starts_another_chain(&bundle, previous)) {
            break;
        }

        offered.push(read_tree(folder));
        let mut documents = cluster.registry.push_bundles(&namespace, &offered);
        match &previous {
            Some(previous) => link_across_channels(&mut documents, &bundle, previous),
            None => prepare_namespace(cluster, &namespace, &bundle.content),
        }

        let image = cluster.registry.push_catalog(&format!("{namespace}/{step}"), &documents);
        let attempt = subscribe_to(cluster, &namespace, &image, &bundle);
        let has_failed = attempt.outcome.is_err();
        attempts.push(attempt);
        if has_failed {
            break;
        }
        previous = Some(bundle);
    }

    attempts.extend(wait_for_dependencies(cluster, &namespace));
    clean_up(cluster, &namespace);
    attempts
}

/// Whether a bundle replaces a version that the corpus lacks, in a channel of its own.
fn starts_another_chain(bundle: &Directory, previous: &Directory) -> bool {
    let entry = bundle.content.entry();
    let replaces_another = !entry.replaces.is_empty() && !entry.replaces_or_skips(previous.content.name());

    replaces_another && !previous.channels.contains(&bundle.channels[0])
}

/// Makes a bundle replace the previous one wherever it begins a channel, which is how these packages upgrade from one
/// channel to the next.
fn link_across_channels(documents: &mut [Value], bundle: &Directory, previous: &Directory) {
    for document in documents {
        for entry in document.each_mut("/entries") {
            if entry["name"] == bundle.content.name() && entry["replaces"] == "" {
                entry["replaces"] = previous.content.name().into();
            }
        }
    }
}

/// Points a namespace's catalog at an image, and its Subscription at a bundle's channel.
fn subscribe_to(cluster: &ControlPlane, namespace: &str, catalog_image: &str, bundle: &Directory) -> Attempt {
    cluster.catalog(namespace, catalog_image);
    cluster.wait_condition(&CATALOG_SOURCE, &format!("{namespace}/catalog"), "Serving", "");

    let spec = json!({
        "name": bundle.package,
        "channel": bundle.channels[0],
        "source": "catalog",
        "sourceNamespace": namespace,
    });
    cluster.apply(&SUBSCRIPTION, &format!("{namespace}/main"), json!({"spec": spec}));

    let name = bundle.content.name();
    Attempt { bundle: name.into(), outcome: wait_outcome(cluster, namespace, name) }
}

/// Waits until each Subscription that the daemon made for a dependency has reached its newest version.
fn wait_for_dependencies(cluster: &ControlPlane, namespace: &str) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    for subscription in cluster.list(&SUBSCRIPTION, namespace, "olm.managed=true") {
        let settled = cluster.wait(&SUBSCRIPTION, &name_of(&subscription), "/status/state", "AtLatestKnown");

        let outcome = wait_outcome(cluster, namespace, settled.text("/status/installedCSV"));
        attempts.push(Attempt { bundle: subscription.text("/spec/startingCSV").into(), outcome });
    }
    attempts
}

/// Installs one bundle of the package-manifest format by itself, and checks that its examples read back whole.
pub fn install_old_bundle(cluster: &ControlPlane, namespace: &str, package: &str, content: &Content) -> Outcome {
    prepare_namespace(cluster, namespace, content);
    make_required_crds(cluster, content);

    let image = cluster.registry.push_catalog(namespace, &single_bundle_catalog(package, content));
    cluster.catalog(namespace, &image);
    cluster.subscribe(namespace, package, json!({}));

    let outcome = wait_outcome(cluster, namespace, content.name());
    if outcome.is_ok() {
        for example in own_examples(content) {
            assert_example_is_kept(cluster, namespace, content.name(), example);
        }
    }

    clean_up(cluster, namespace);
    outcome
}

/// Makes stand-ins for the CRDs that a bundle needs from other operators.
pub fn make_required_crds(cluster: &ControlPlane, content: &Content) {
    for required in &content.csv.spec.customresourcedefinitions.required {
        let is_shipped = content.objects.iter().any(|object| object["metadata"]["name"] == *required.name);
        if is_shipped {
            continue;
        }

        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let crd = json!({
            "metadata": {
                "name": required.name,
                "labels": {"olm.managed": "true"},
                "annotations": {"olm.operatorframework.io/replaceable": "true"},
            },
            "spec": {
                "group": required.gvk().group,
                "scope": "Namespaced",
                "names": {"kind": required.kind, "plural": required.name.split('.').next()},
                "versions": [{"name": required.version, "served": true, "storage": true, "schema": schema}],
            },
        });
        // If this fails and the CRD is not there already, the bundle's outcome says so.
        let _ = block_on(cluster.0.create(&CRD, &crd));
    }
}

/// The examples in a CSV that are of the APIs which it provides.
fn own_examples(content: &Content) -> Vec<Value> {
    let annotation = content.csv.metadata.annotation("alm-examples");
    let mut examples: Vec<Value> = serde_json::from_str(annotation).unwrap_or_default();

    let provided = content.csv.spec.provided();
    examples.retain(|example| {
        provided.iter().any(|api| {
            api.kind == example.text("/kind") && api_version(&api.group, &api.version) == example.text("/apiVersion")
        })
    });
    examples
}

/// The API server may refuse an example, but the converted CRD must not make it prune one.
fn assert_example_is_kept(cluster: &ControlPlane, namespace: &str, bundle: &str, mut example: Value) {
    let kind = cluster.kind(example.text("/apiVersion"), example.text("/kind"));
    example["metadata"] = json!({"name": "example"});
    let path = format!("{}?dryRun=All", olm_runtime::client::path(&kind, &Key::new(namespace, "")));

    match block_on(cluster.0.post_path(&path, &example)) {
        Ok(stored) => {
            let is_kept = json::covers(&stored["spec"], &example["spec"]);
            assert!(is_kept, "{bundle}: {} became {}", example["spec"], stored["spec"]);
        }
        Err(refusal) => println!("{bundle}: an example is refused: {refusal:.200}"),
    }
}
