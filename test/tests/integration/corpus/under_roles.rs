//! Installs published packages under the roles of `install -o rbac`, through both APIs and several at a time.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{Json, csv::InstallModeType, kind::*};
use olm_catalog::{Content, bundle::Directory};
use olm_test::{ControlPlane, Daemon, catalog::read_tree};
use serde_json::{Value, json};

use super::files::{bundle_folders, load_catalog, provider_bundles, single_bundle_catalog};
use super::through_subscriptions::{make_required_crds, remove_crds, remove_operators};
use crate::least_privilege::{apply_all, printed_roles};
use crate::support::{extensions, objects::name_of};

const AT_ONCE: usize = 6;

/// The newest bundle of a package, with the catalog that offers it.
pub struct Subject {
    package: String,
    content: Content,
    documents: Vec<Value>,
    /// Whether its required CRDs come from no package of the catalog.
    needs_stand_ins: bool,
}

impl Subject {
    pub fn of_bundles(cluster: &ControlPlane, folder: &str) -> Self {
        let newest = bundle_folders(folder).pop().unwrap();
        let Directory { package, content, .. } = Directory::read(&newest).unwrap();

        let mut offered = provider_bundles(folder);
        offered.push(read_tree(&newest));
        let documents = cluster.registry.push_bundles(&format!("scoped-{folder}"), &offered);
        Self { package, content, documents, needs_stand_ins: false }
    }

    pub fn of_package_manifests(folder: &str) -> Self {
        let catalog = load_catalog(&format!("corpus/packagemanifests/{folder}"));
        let package = catalog.packages.values().next().unwrap();
        let newest = package.bundles.iter().max_by_key(|bundle| &bundle.version).unwrap();

        let content = catalog.content(newest).unwrap();
        let documents = single_bundle_catalog(&package.name, &content).into();
        Self { package: package.name.clone(), content, documents, needs_stand_ins: true }
    }

    /// An APIService never becomes available on the simulated node.
    pub fn needs_a_pod(&self) -> bool {
        !self.content.csv.spec.apiservicedefinitions.owned.is_empty()
    }

    /// No webhook answers on the simulated node, so one for pods or the like would stop the other installs.
    fn blocks_others(&self) -> bool {
        let webhooks = self.content.csv.spec.webhookdefinitions.iter();
        let required = webhooks.filter(|webhook| webhook.failure_policy.as_deref() != Some("Ignore"));
        let mut groups = required.flat_map(|webhook| &webhook.rules).flat_map(|rule| rule.list("/apiGroups"));

        groups.any(|group| !group.text("").contains('.') || is_reserved_group(group.text("")))
    }

    fn goes_with(&self, other: &Self) -> bool {
        !self.blocks_others() && !other.blocks_others() && self.claims().is_disjoint(&other.claims())
    }

    /// The packages and API groups of its catalog. Two subjects that share any cannot be installed together.
    fn claims(&self) -> BTreeSet<String> {
        let properties = self.documents.iter().flat_map(|document| document.list("/properties"));
        let mut claims: BTreeSet<String> = properties
            .flat_map(|property| [property.text("/value/group"), property.text("/value/packageName")])
            .filter(|claim| !claim.is_empty())
            .map(String::from)
            .collect();

        claims.extend(self.content.csv.spec.required().into_iter().map(|api| api.group));
        claims
    }

    fn install(&self, cluster: &ControlPlane, api: &str, namespace: &str) -> Result<(), String> {
        cluster.apply(&NAMESPACE, namespace, json!({}));
        if self.needs_stand_ins {
            make_required_crds(cluster, &self.content);
        }

        let catalog = if api == "v0" {
            let spec =
                json!({"sourceType": "grpc", "image": cluster.registry.push_catalog(namespace, &self.documents)});
            cluster.apply(&CATALOG_SOURCE, &format!("{namespace}/catalog"), json!({"spec": spec}));
            "catalog"
        } else {
            extensions::serve(cluster, namespace, &self.documents);
            namespace
        };

        let mut install = format!("install {} --api {api} --catalog {catalog} -n {namespace}", self.package);
        let modes = &self.content.csv.spec;
        if !modes.supports(InstallModeType::AllNamespaces) && !modes.supports(InstallModeType::OwnNamespace) {
            install += " --watch default";
        }

        apply_all(cluster, &printed_roles(cluster, &install));
        match cluster.olm(&format!("{install} --service-account olm-installer -y")) {
            (0, _, _) => Ok(()),
            (_, _, shown) => Err(shown),
        }
    }
}

fn batches(subjects: &[Subject]) -> Vec<Vec<&Subject>> {
    let mut batches: Vec<Vec<&Subject>> = Vec::new();

    for subject in subjects {
        let has_room =
            |batch: &&mut Vec<&Subject>| batch.len() < AT_ONCE && batch.iter().all(|other| other.goes_with(subject));
        match batches.iter_mut().find(has_room) {
            Some(batch) => batch.push(subject),
            None => batches.push(vec![subject]),
        }
    }
    batches
}

/// A refusal need not keep an operator from running, as when its roles are not repeated in its target namespaces.
fn check_log(daemon: &Daemon, namespace: &str) -> Result<(), String> {
    let account = format!("system:serviceaccount:{namespace}:olm-installer");

    daemon.log().lines().find(|line| line.contains(&account)).map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// Returns the cause of each failure, by package and API.
pub fn install_all(cluster: &ControlPlane, daemon: &Daemon, subjects: &[Subject]) -> BTreeMap<String, String> {
    let mut failures = BTreeMap::new();

    for (number, batch) in batches(subjects).iter().enumerate() {
        for api in ["v0", "v1"] {
            let namespaces: Vec<String> =
                (0..batch.len()).map(|index| format!("scoped-{api}-{number}-{index}")).collect();

            std::thread::scope(|scope| {
                let start = |(subject, namespace): (&&'_ Subject, &'_ String)| {
                    subject.install(cluster, api, namespace).and_then(|()| check_log(daemon, namespace))
                };
                let installs: Vec<_> =
                    batch.iter().zip(&namespaces).map(|pair| scope.spawn(move || start(pair))).collect();

                for (subject, install) in batch.iter().zip(installs) {
                    let outcome = install.join().unwrap_or_else(|_| Err("it panicked".into()));
                    println!("{} ({api}): {outcome:?}", subject.content.name());

                    if let Err(cause) = outcome {
                        failures.insert(format!("{} ({api})", subject.package), cause);
                    }
                }
            });
            clean_up(cluster, &namespaces);
        }
    }
    failures
}

fn clean_up(cluster: &ControlPlane, namespaces: &[String]) {
    // The extensions that users made go first, so that they cannot install their dependencies again.
    let mut all = cluster.list(&CLUSTER_EXTENSION, "", "");
    all.sort_by_key(|extension| !extension["metadata"]["annotations"][olm_api::labels::GENERATED_BY].is_null());

    for extension in &all {
        cluster.delete(&CLUSTER_EXTENSION, &name_of(extension));
    }
    for extension in &all {
        cluster.wait_gone(&CLUSTER_EXTENSION, &name_of(extension));
    }

    for namespace in namespaces {
        remove_operators(cluster, namespace);
        cluster.delete(&CLUSTER_CATALOG, namespace);
        cluster.delete(&NAMESPACE, namespace);
    }
    remove_crds(cluster);
}
