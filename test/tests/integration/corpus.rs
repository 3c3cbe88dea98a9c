//! Published operators, from the corpus that `OLM_SHARED` names. `make test-corpus` runs these.

mod recordings;
mod rendering;
pub mod takeover;

use anyhow::Result;
use std::{path::PathBuf, time::Duration};

use olm_api::{Json, Key, json, kind::*};
use olm_catalog::{Catalog, Content, Range, bundle::Directory, fbc, sqlite};
use olm_test::{ControlPlane, block_on, catalog::read_tree, within};
use serde_json::{Value, json};

use crate::spare;

/// Why a bundle that owns an APIService does not install on the simulated node.
pub const NEEDS_A_POD: &str = "its APIService needs a real pod";

pub fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var("OLM_SHARED").expect("OLM_SHARED")).join(path)
}

pub fn names(folder: &str) -> Vec<String> {
    let folders = std::fs::read_dir(shared(folder)).unwrap().map(Result::unwrap).filter(|it| it.path().is_dir());
    let mut names: Vec<_> = folders.map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort_by_key(|name| (olm_catalog::lenient_version(name), name.clone()));
    names
}

pub fn load(folder: &str) -> Catalog {
    fbc::load(&shared(folder), &std::env::temp_dir()).unwrap()
}

/// A namespace, with a group that suits a bundle.
pub fn prepare(it: &ControlPlane, namespace: &str, content: &Content) {
    let mut spec = json!({});
    if !content.csv.spec.supports("AllNamespaces") {
        spec["targetNamespaces"] =
            json!([if content.csv.spec.supports("OwnNamespace") { namespace } else { "default" }]);
    }
    it.apply(&NAMESPACE, namespace, json!({}));
    it.apply(&OPERATOR_GROUP, &format!("{namespace}/group"), json!({"spec": spec}));
}

/// Waits for a CSV to succeed, or for a cause why it will not.
pub fn outcome(it: &ControlPlane, namespace: &str, csv: &str) -> Result<(), String> {
    let settled = within(Duration::from_secs(90), || {
        let status = it.get(&CSV, &format!("{namespace}/{csv}"))["status"].take();
        let subscriptions = it.list(&SUBSCRIPTION, namespace, "");
        let mut conditions = subscriptions.iter().flat_map(|it| it.list("/status/conditions"));
        let failed = conditions.find(|it| it.text("/type").ends_with("Failed") || it["type"] == "OperatorUnhealthy");
        let unmet: Vec<_> = status
            .list("/requirementStatus")
            .iter()
            .filter(|it| it["status"] == "NotPresent")
            .map(|it| format!("{} {}", it.text("/kind"), it.text("/name")))
            .collect();
        let planning = it.list(&INSTALL_PLAN, namespace, "").iter().any(|plan| plan["status"]["phase"] != "Complete");
        match (status.text("/phase"), failed) {
            ("Succeeded", _) => Ok(Ok(())),
            (_, Some(failed)) if !failed.text("/message").contains("OperatorGroup:") => {
                Ok(Err(failed.text("/message").to_owned()))
            }
            ("Pending", _) if !unmet.is_empty() && !planning && subscriptions.len() == 1 => {
                Ok(within(Duration::from_secs(3), || {
                    (it.get(&CSV, &format!("{namespace}/{csv}"))["status"]["phase"] != "Pending")
                        .then_some(())
                        .ok_or(format!("the cluster lacks {}", unmet.join(", ")))
                })
                .and_then(|()| outcome(it, namespace, csv)))
            }
            ("Installing", _) if status["message"] == "apiServices not installed" => Ok(Err(NEEDS_A_POD.into())),
            _ => Err(format!("{csv} is stuck: {} {} {unmet:?}", status["phase"], status["message"])),
        }
    });
    settled?
}

/// Removes the operators of a namespace, and every CRD that a plan made.
pub fn clear(it: &ControlPlane, namespace: &str) {
    for kind in [SUBSCRIPTION, INSTALL_PLAN, CSV, CATALOG_SOURCE, OPERATOR_GROUP] {
        for key in it.list(&kind, namespace, "!olm.copiedFrom").iter().map(|it| Key::of(it).to_string()) {
            it.delete(&kind, &key);
            it.wait_gone(&kind, &key);
        }
    }
    let crds: Vec<_> = it.list(&CRD, "", "olm.managed=true").iter().map(|it| Key::of(it).name).collect();
    crds.iter().for_each(|name| it.delete(&CRD, name));
    crds.iter().for_each(|name| it.wait_gone(&CRD, name));
    it.delete(&NAMESPACE, namespace);
}

/// Installs a package's bundle of some rank, then upgrades through each later one. Returns each one's outcome.
pub fn walk(it: &ControlPlane, package: &str, providers: &[&str], from: usize) -> Vec<(String, Result<(), String>)> {
    let (namespace, own) = (format!("{package}-{from}"), folders(package).split_off(from));
    let mut files: Vec<_> = providers.iter().flat_map(|it| folders(it)).map(|it| read_tree(&it)).collect();
    let (mut outcomes, mut channels) = (Vec::new(), Vec::new());
    for folder in &own {
        let bundle = Directory::read(folder).unwrap();
        // One that replaces a version which the corpus lacks, in a channel of its own, starts another chain.
        let (entry, before) = (bundle.content.entry(), outcomes.last().map(|(name, _): &(String, _)| name.as_str()));
        if before.is_some_and(|it| !entry.replaces.is_empty() && !entry.replaces_or_skips(it))
            && !channels.contains(&bundle.channels[0])
        {
            break;
        }
        channels.clone_from(&bundle.channels);
        files.push(read_tree(folder));
        let mut documents = it.registry.push_bundles(&namespace, &files);
        // Channels that begin with the bundle before are how these packages upgrade between channels.
        let previous = outcomes.last().map(|(name, _): &(String, _)| name.clone());
        for entry in documents
            .iter_mut()
            .flat_map(|it| it.each_mut("/entries"))
            .filter(|it| it["name"] == bundle.content.name() && it["replaces"] == "")
        {
            entry["replaces"] = previous.clone().unwrap_or_default().into();
        }
        if outcomes.is_empty() {
            prepare(it, &namespace, &bundle.content);
        }
        it.catalog(&namespace, &it.registry.push_catalog(&format!("{namespace}/{}", outcomes.len()), &documents));
        it.wait_condition(&CATALOG_SOURCE, &format!("{namespace}/catalog"), "Serving", "");
        it.apply(&SUBSCRIPTION, &format!("{namespace}/main"), json!({"spec": {"name": bundle.package, "channel": bundle.channels[0], "source": "catalog", "sourceNamespace": namespace}}));
        outcomes.push((bundle.content.name().into(), outcome(it, &namespace, bundle.content.name())));
        if outcomes.last().is_some_and(|(_, outcome)| outcome.is_err()) {
            break;
        }
    }
    for subscription in it.list(&SUBSCRIPTION, &namespace, "olm.managed=true") {
        let name = subscription.text("/spec/startingCSV");
        let settled = it.wait(&SUBSCRIPTION, &Key::of(&subscription).to_string(), "/status/state", "AtLatestKnown");
        outcomes.push((name.into(), outcome(it, &namespace, settled.text("/status/installedCSV"))));
    }
    clear(it, &namespace);
    outcomes
}

/// Installs a bundle of a catalog through a ClusterExtension, with its dependencies, and removes them all again.
pub fn install_extension(
    it: &ControlPlane,
    name: &str,
    package: &str,
    content: &Content,
    documents: &[Value],
) -> Result<(), String> {
    it.apply(&NAMESPACE, name, json!({}));
    crate::extensions::serve(it, name, documents);
    let elsewhere = !["AllNamespaces", "OwnNamespace"].iter().any(|mode| content.csv.spec.supports(mode));
    let config = elsewhere.then(|| json!({"configType": "Inline", "inline": {"watchNamespace": "default"}}));
    let filter = json!({"packageName": package, "version": content.version().split('+').next()});
    crate::extensions::extend(it, name, filter, json!({"config": config, "install": {"dependencies": "Install"}}));
    let outcome = within(Duration::from_secs(120), || {
        let all = it.list(&CLUSTER_EXTENSION, "", "");
        let said: Vec<_> = all
            .iter()
            .flat_map(|it| it.list("/status/conditions"))
            .filter(|it| it["type"] == "Progressing" && it["reason"] != "Succeeded")
            .collect();
        match it.get(&CLUSTER_EXTENSION, name).text("/status/install/bundle/name") {
            installed if installed == content.name() => Ok(Ok(())),
            _ if said.iter().any(|it| it.text("/message").contains("APIService")) => Ok(Err(NEEDS_A_POD.into())),
            _ if said.iter().any(|it| it["status"] == "False") => Ok(Err(json!(said).to_string())),
            _ => Err(json!(said).to_string()),
        }
    });
    for own in [name.into()].into_iter().chain(it.list(&CLUSTER_EXTENSION, "", "").iter().map(|it| Key::of(it).name)) {
        it.delete(&CLUSTER_EXTENSION, &own);
        it.wait_gone(&CLUSTER_EXTENSION, &own);
    }
    it.delete(&CLUSTER_CATALOG, name);
    clear(it, name);
    outcome?
}

/// The folder of each of a package's bundles, the oldest first.
pub fn folders(package: &str) -> Vec<PathBuf> {
    names(&format!("corpus/bundles/{package}"))
        .iter()
        .map(|it| shared(&format!("corpus/bundles/{package}/{it}")))
        .collect()
}

/// Installs one of a package's bundles through a ClusterExtension.
pub fn extend_with(it: &ControlPlane, package: &str, providers: &[&str], rank: usize) -> (String, Result<(), String>) {
    let (name, folder) = (format!("x-{package}-{rank}"), &folders(package)[rank]);
    let files: Vec<_> =
        providers.iter().flat_map(|it| folders(it)).chain([folder.clone()]).map(|it| read_tree(&it)).collect();
    let bundle = Directory::read(folder).unwrap();
    (
        bundle.content.name().into(),
        install_extension(it, &name, &bundle.package, &bundle.content, &it.registry.push_bundles(&name, &files)),
    )
}

/// A catalog that holds one bundle alone, without its requirements.
pub fn alone(package: &str, content: &Content) -> [Value; 3] {
    let mut properties = content.properties(package);
    properties.retain(|it| !it.kind.ends_with(".required"));
    let channel =
        fbc::channel(package, "only", &[olm_catalog::Entry { name: content.name().into(), ..Default::default() }]);
    [
        fbc::package(package, "only"),
        channel,
        fbc::bundle(package, content.name(), "", &Vec::from_iter(properties), &content.manifests()),
    ]
}

/// Installs one old bundle from a catalog that holds it alone, and checks that its examples read back whole.
pub fn install_old(it: &ControlPlane, namespace: &str, package: &str, content: &Content) -> Result<(), String> {
    prepare(it, namespace, content);
    // Stand-ins for the APIs of other operators.
    for needed in content
        .csv
        .spec
        .customresourcedefinitions
        .required
        .iter()
        .filter(|it| !content.objects.iter().any(|own| own["metadata"]["name"] == *it.name))
    {
        let version = json!({"name": needed.version, "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": needed.gvk().group, "scope": "Namespaced", "names": {"kind": needed.kind, "plural": needed.name.split('.').next()}, "versions": [version]});
        let metadata = json!({
            "name": needed.name,
            "labels": {"olm.managed": "true"},
            "annotations": {"olm.operatorframework.io/replaceable": "true"},
        });
        let _ = block_on(it.0.create(&CRD, &json!({"metadata": metadata, "spec": spec})));
    }
    it.catalog(namespace, &it.registry.push_catalog(namespace, &alone(package, content)));
    it.subscribe(namespace, package, json!({}));
    let installed = outcome(it, namespace, content.name());
    let examples: Vec<Value> =
        serde_json::from_str(content.csv.metadata.annotation("alm-examples")).unwrap_or_default();
    for example in examples.iter().filter(|_| installed.is_ok()) {
        let serves = |api: &olm_api::Gvk| {
            api.kind == example.text("/kind") && api_version(&api.group, &api.version) == example.text("/apiVersion")
        };
        if content.csv.spec.provided().iter().any(serves) {
            let (kind, mut example) = (it.kind(example.text("/apiVersion"), example.text("/kind")), example.clone());
            example["metadata"] = json!({"name": "example"});
            let path = format!("{}?dryRun=All", olm_runtime::client::path(&kind, &Key::new(namespace, "")));
            match block_on(it.0.post_path(&path, &example)) {
                Ok(stored) => assert!(
                    json::covers(&stored["spec"], &example["spec"]),
                    "{}: {} became {}",
                    content.name(),
                    example["spec"],
                    stored["spec"]
                ),
                Err(refusal) => println!("{}: an example is refused: {refusal:.200}", content.name()),
            }
        }
    }
    clear(it, namespace);
    installed
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn chosen_packages_install_and_upgrade() {
    let it = spare();
    let _daemon = it.daemon(&[]);
    let upgrading = [
        ("prometheus", 3),
        ("strimzi-kafka-operator", 3),
        ("keycloak-operator", 3),
        ("rabbitmq-cluster-operator", 4),
        ("3scale-community-operator", 3),
        ("keda", 1),
    ];
    let moodle = ["moodle-operator", "keydb-operator", "nfs-operator", "postgres-operator-krestomatio"];
    for (package, providers, count) in upgrading.into_iter().map(|(name, count)| (name, &[][..], count)).chain([(
        "lms-moodle-operator",
        &moodle[..],
        5,
    )]) {
        let outcomes = walk(&it, package, providers, 0);
        assert_eq!(outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).count(), count, "{outcomes:?}");
    }
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn chosen_packages_install_as_extensions() {
    let it = spare();
    let _daemon = it.daemon(&[]);
    for (package, providers) in
        [("keycloak-operator", &[][..]), ("rabbitmq-messaging-topology-operator", &["rabbitmq-cluster-operator"])]
    {
        assert_eq!(extend_with(&it, package, providers, 0).1, Ok(()), "{package}");
    }
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn a_sample_of_old_bundles_installs() {
    let it = spare();
    let _daemon = it.daemon(&[]);
    for name in ["3scale-community-operator", "etcd", "cockroachdb", "kiali"] {
        let catalog = load(&format!("corpus/packagemanifests/{name}"));
        let package = catalog.packages.values().next().unwrap();
        assert_eq!(
            install_old(&it, &format!("old-{name}"), &package.name, &catalog.content(&package.bundles[0]).unwrap()),
            Ok(()),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn everything_loads() {
    let count = |catalog: Catalog| {
        assert_eq!(catalog.problems, []);
        catalog.packages.values().map(|package| package.bundles.len()).sum::<usize>()
    };
    assert_eq!(
        names("corpus/fbc").iter().map(|name| count(load(&format!("corpus/fbc/{name}/catalog")))).sum::<usize>(),
        454
    );
    // One of the 171 is in no channel.
    assert_eq!(
        names("corpus/packagemanifests")
            .iter()
            .map(|name| count(load(&format!("corpus/packagemanifests/{name}"))))
            .sum::<usize>(),
        170
    );
    assert_eq!(count(sqlite::load(&shared("recordings/sqlite/bundles.db"), &std::env::temp_dir()).unwrap()), 2);
    let bundles = names("corpus/bundles").into_iter().flat_map(|package| {
        names(&format!("corpus/bundles/{package}")).into_iter().map(move |it| format!("corpus/bundles/{package}/{it}"))
    });
    assert_eq!(
        bundles
            .filter(|folder| Directory::read(&shared(folder))
                .inspect_err(|error| println!("{folder}: {error}"))
                .is_ok())
            .count(),
        113
    );
}

#[test]
#[ignore = "needs the contracts: make test-corpus"]
fn every_row_of_the_range_table_holds() {
    let text = std::fs::read_to_string(shared("contracts/catalogs.md")).unwrap();
    let rows: Vec<_> = text
        .lines()
        .skip_while(|line| !line.starts_with("| Range |"))
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .collect();
    assert!(rows.len() >= 30);
    for row in rows {
        let row = row.replace("\\|", "¦").replace("**", "");
        let [_, range, version, blang, masterminds, _] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let range = range.trim_matches('`').replace('¦', "|");
        let answer = |parsed: Result<Range, String>| {
            parsed.map_or("error", |it| if it.contains(&version.parse().unwrap()) { "yes" } else { "no" })
        };
        assert_eq!(
            [answer(Range::blang(&range)), answer(Range::masterminds(&range))],
            [blang, masterminds.split(' ').next().unwrap()],
            "{range}"
        );
    }
}
