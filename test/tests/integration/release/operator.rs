//! An operator with two versions, which is installed through either API in the namespace named as its package.

use olm_api::{Json, kind::*};
use olm_catalog::bundle::Directory;
use olm_test::catalog::{read_tree, write_tree};
use olm_test::{ControlPlane, registry::Files};
use serde_json::{Value, json};

use crate::corpus::files::shared;
use crate::support::extensions;

#[derive(Clone, Copy)]
pub enum Api {
    V0,
    V1,
}

pub struct Bundle {
    files: Files,
    package: String,
    csv: String,
    version: String,
}

impl Bundle {
    fn read(files: Files) -> Self {
        let Directory { content, package, .. } = Directory::read(write_tree(&files).path()).unwrap();
        Self { files, package, csv: content.name().into(), version: content.version() }
    }
}

pub struct Operator {
    pub package: String,
    pub first: Bundle,
    pub second: Bundle,
    api: Api,
    /// More fields for the spec of its Subscription or ClusterExtension.
    spec: Value,
    /// Whether a Subscription's group targets all namespaces, or only its own.
    is_global: bool,
}

impl Operator {
    pub fn new(api: Api, bundles: [Files; 2]) -> Self {
        let [first, second] = bundles.map(Bundle::read);
        Self { package: first.package.clone(), first, second, api, spec: json!({}), is_global: false }
    }

    /// Two versions of a package of the corpus.
    pub fn published(api: Api, package: &str, versions: [&str; 2]) -> Self {
        Self::new(api, versions.map(|version| read_tree(&shared(&format!("corpus/bundles/{package}/{version}")))))
    }

    pub fn with_spec(self, spec: Value) -> Self {
        Self { spec, ..self }
    }

    pub fn in_all_namespaces(self) -> Self {
        Self { is_global: true, ..self }
    }

    /// Makes these bundles the content of the operator's catalog, and waits until the daemon has it.
    pub fn offer(&self, cluster: &ControlPlane, bundles: &[&Bundle]) {
        let package = &self.package;
        let files: Vec<Files> = bundles.iter().map(|bundle| bundle.files.clone()).collect();
        let documents = cluster.registry.push_bundles(package, &files);

        match self.api {
            Api::V0 => {
                let name = format!("{package}/catalog");
                let repository = format!("{package}/{:.8}", olm_render::hash::sha256(&json!(documents).to_string()));
                let image = cluster.registry.push_catalog(&repository, &documents);
                let spec = json!({"sourceType": "grpc", "image": image});
                let applied = cluster.apply(&CATALOG_SOURCE, &name, json!({"spec": spec}));
                let generation = applied["metadata"]["generation"].clone();
                cluster.wait(&CATALOG_SOURCE, &name, "/status/observedGeneration", generation);
                cluster.wait_condition(&CATALOG_SOURCE, &name, "Ready", "");
            }
            Api::V1 => extensions::serve(cluster, package, &documents),
        }
    }

    /// Asks for the first version.
    pub fn install(&self, cluster: &ControlPlane) {
        let package = &self.package;
        cluster.apply(&NAMESPACE, package, json!({}));
        self.offer(cluster, &[&self.first]);

        match self.api {
            Api::V0 => {
                let own = [package.as_str()];
                cluster.namespace(package, if self.is_global { &[] } else { &own });
                cluster.subscribe(package, package, self.spec.clone());
            }
            Api::V1 => extensions::apply(cluster, package, json!({}), self.spec.clone()),
        }
    }

    /// Takes the first version out of the catalog and the registry.
    pub fn withdraw_first(&self, cluster: &ControlPlane) {
        cluster.registry.edit(&format!("/{0}/{0}/", self.package), |_| false);
        self.offer(cluster, &[&self.second]);
    }

    #[track_caller]
    pub fn wait_running(&self, cluster: &ControlPlane, bundle: &Bundle) {
        let package = &self.package;
        match self.api {
            Api::V0 => {
                let name = format!("{package}/{package}");
                cluster.wait_succeeded(&format!("{package}/{}", bundle.csv));
                cluster.wait_condition(&SUBSCRIPTION, &name, "Ready", &bundle.csv);
                cluster.wait_until(&SUBSCRIPTION, &name, |found| found.text("/status/trialCSV").is_empty());
            }
            Api::V1 => extensions::wait_installed(cluster, package, &bundle.version),
        }
    }
}
