//! The APIs that a chart is told of, which become its `.Capabilities.APIVersions`.
//!
//! They are read in two requests, from aggregated discovery. To ask each group in turn would take hundreds in a large
//! cluster, and would wait for every APIService that is down.

use std::collections::BTreeMap;

use olm_api::{Json, Kind, builtin::Crd, kind};
use olm_runtime::{ApiError, Client};
use serde_json::{Value, json};

/// The second is for Kubernetes before 1.30, and has the same fields.
const AGGREGATED: &str = concat!(
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,",
    "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList",
);

#[derive(Default)]
pub(super) struct Discovery {
    /// By `apiVersion`. The plural of a subresource is its path, such as `deployments/scale`.
    kinds: BTreeMap<String, Vec<Kind>>,
}

impl Discovery {
    pub async fn read(client: &Client) -> Result<Self, ApiError> {
        let client = client.accepting(AGGREGATED);
        let mut discovery = Self::default();

        for path in ["/api", "/apis"] {
            let groups: Value = client.get_path(path).await?;

            for group in groups.list("/items") {
                discovery.add_group(group);
            }
        }
        Ok(discovery)
    }

    fn add_group(&mut self, group: &Value) {
        // A version is stale while its APIService is down.
        for version in group.list("/versions").iter().filter(|version| version["freshness"] != "Stale") {
            let api_version = kind::api_version(group.text("/metadata/name"), version.text("/version"));

            for resource in version.list("/resources") {
                let plural = resource.text("/resource");
                let namespaced = resource["scope"] == "Namespaced";
                self.add(&api_version, resource.text("/responseKind/kind"), plural, namespaced);

                for subresource in resource.list("/subresources") {
                    let path = format!("{plural}/{}", subresource.text("/subresource"));
                    self.add(&api_version, subresource.text("/responseKind/kind"), &path, namespaced);
                }
            }
        }
    }

    /// Adds the APIs of a CRD that the cluster may not have yet.
    pub fn add_crd(&mut self, crd: &Crd) {
        let stored = crd.stored_kind();

        // These become parts of a path, and a chart wrote them.
        let is_name = |name: &str| name.split('.').all(olm_api::meta::is_dns_label);
        if !is_name(&crd.spec.group) || !is_name(&stored.plural) {
            return;
        }

        for version in crd.spec.versions.iter().filter(|version| version.served && is_name(&version.name)) {
            let api_version = kind::api_version(&crd.spec.group, &version.name);
            self.add(&api_version, &stored.kind, &stored.plural, stored.namespaced);
        }
    }

    fn add(&mut self, api_version: &str, name: &str, plural: &str, namespaced: bool) {
        if name.is_empty() || self.find(api_version, plural).is_some() {
            return;
        }

        let kind = Kind {
            api_version: api_version.to_owned().into(),
            kind: name.to_owned().into(),
            plural: plural.to_owned().into(),
            namespaced,
        };
        self.kinds.entry(api_version.into()).or_default().push(kind);
    }

    pub fn find(&self, api_version: &str, plural: &str) -> Option<&Kind> {
        self.kinds.get(api_version)?.iter().find(|kind| kind.plural == plural)
    }

    /// The answer to `/apis`.
    pub fn group_list(&self) -> Value {
        let mut versions_by_group = BTreeMap::<&str, Vec<Value>>::new();

        for api_version in self.kinds.keys() {
            if let Some((group, version)) = api_version.split_once('/') {
                let entry = json!({"groupVersion": api_version, "version": version});
                versions_by_group.entry(group).or_default().push(entry);
            }
        }

        let groups = versions_by_group.iter().map(|(name, versions)| json!({"name": name, "versions": versions}));
        json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": Vec::from_iter(groups)})
    }

    /// The answer to the path of one version of a group.
    pub fn resource_list(&self, api_version: &str) -> Option<Value> {
        let describe = |kind: &Kind| json!({"name": kind.plural, "kind": kind.kind, "namespaced": kind.namespaced});
        let resources: Vec<Value> = self.kinds.get(api_version)?.iter().map(describe).collect();

        Some(
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
        )
    }
}
