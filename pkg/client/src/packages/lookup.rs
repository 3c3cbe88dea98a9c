//! Reads the packages that a user can see, and picks the one that the user means.

use anyhow::{Context as _, Result, bail};
use olm_api::{Key, field};
use serde::Deserialize;

use super::{Listed, cluster_collection_path, collection_path};
use crate::{
    Failure, OlmApi, Server, Session,
    session::{is_forbidden, is_not_found},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct ManifestList {
    items: Vec<Manifest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Placement,
    status: Listed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Placement {
    namespace: String,
}

impl ManifestList {
    fn into_packages(self) -> Vec<Listed> {
        let mut packages = Vec::new();
        for Manifest { metadata, status } in self.items {
            packages.push(Listed { listed_in: field::optional(metadata.namespace), ..status });
        }

        sort(&mut packages);
        packages
    }
}

/// By name, with a CatalogSource's offer before a ClusterCatalog's.
fn sort(packages: &mut [Listed]) {
    packages.sort_by_cached_key(|listed| (listed.package_name.clone(), listed.api() == OlmApi::V1, listed.catalog()));
}

/// Each catalog's offer of a package, of which there is at least one. `catalog` is `NAME` or `NAMESPACE/NAME`.
///
/// The offers are of one API. That is v1 only if no CatalogSource has the package.
pub fn offers<'a>(all: &'a [Listed], package: &str, catalog: Option<&str>) -> Result<Vec<&'a Listed>> {
    let is_meant = |listed: &&Listed| {
        catalog.is_none_or(|catalog| listed.catalog_source == catalog || listed.catalog().to_string() == catalog)
    };
    let candidates = all.iter().filter(is_meant);

    let mut offers: Vec<&Listed> = candidates.clone().filter(|listed| listed.package_name == package).collect();
    if offers.iter().any(|listed| listed.api() == OlmApi::V0) {
        offers.retain(|listed| listed.api() == OlmApi::V0);
    }
    if !offers.is_empty() {
        return Ok(offers);
    }

    let suggestion = suggestion(package, candidates.map(|listed| listed.package_name.as_str()));

    bail!(Failure::NotFound(match catalog {
        Some(catalog) => format!("{}{suggestion}", not_in_catalog(package, catalog)),
        None => format!("no catalog has package {package:?}{suggestion}"),
    }))
}

/// ` (did you mean "x"?)` for a name that is not among `names`, or nothing if none is like it.
pub fn suggestion<'a>(wrong: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    match names.clone().find(|name| name.contains(wrong)) {
        Some(longer) => format!(" (did you mean {longer:?}?)"),
        None => olm_runtime::suggest(wrong, names),
    }
}

/// The offer of exactly this catalog. A key with no namespace is a ClusterCatalog's.
pub fn find<'a>(all: &'a [Listed], package: &str, catalog: &Key) -> Result<&'a Listed> {
    match all.iter().find(|listed| listed.package_name == package && listed.catalog() == *catalog) {
        Some(listed) => Ok(listed),
        None => bail!(Failure::NotFound(not_in_catalog(package, &catalog.to_string()))),
    }
}

fn not_in_catalog(package: &str, catalog: &str) -> String {
    format!("catalog {catalog} is not ready, or has no package {package:?}")
}

impl Session {
    /// What a Subscription in a namespace can install. For an empty namespace, what any can, as far as the user may see.
    pub async fn packages(&self, namespace: &str) -> Result<Vec<Listed>> {
        let mut namespace = namespace;
        let mut answer = self.ask_package_server::<ManifestList>(&collection_path(namespace)).await;

        if namespace.is_empty() && answer.as_ref().is_err_and(is_forbidden) {
            namespace = &self.namespace;
            answer = self.ask_package_server(&collection_path(namespace)).await;
        }

        match answer {
            Ok(list) => Ok(list.into_packages()),
            Err(error) if is_not_found(&error) => {
                Err(error.context("the cluster does not serve PackageManifests; is OLM installed and running?"))
            }
            Err(error) if is_forbidden(&error) && namespace == self.namespace => Err(self.outside_own_namespace(error)),
            Err(error) => Err(error),
        }
    }

    /// What a ClusterExtension can install. There is nothing if the package server is not this daemon's.
    pub async fn cluster_packages(&self) -> Result<Vec<Listed>> {
        match self.ask_package_server::<ManifestList>(&cluster_collection_path()).await {
            Err(error) if is_not_found(&error) => Ok(Vec::new()),
            answer => Ok(answer.context("cannot read the packages of ClusterCatalogs")?.into_packages()),
        }
    }

    /// The packages of one API, or else of each that the user may read. `namespace` is as for [`Self::packages`].
    pub async fn offered(&self, namespace: &str, api: Option<OlmApi>) -> Result<Vec<Listed>> {
        match api {
            Some(OlmApi::V0) => self.packages(namespace).await,
            Some(OlmApi::V1) if self.server().await? == Server::Upstream => {
                bail!("upstream OLM's package server does not show the packages of ClusterCatalogs")
            }
            Some(OlmApi::V1) => self.cluster_packages().await,
            None => self.of_both_apis(namespace).await,
        }
    }

    async fn of_both_apis(&self, namespace: &str) -> Result<Vec<Listed>> {
        match futures::join!(self.packages(namespace), self.cluster_packages()) {
            (Ok(mut packages), Ok(of_cluster)) => {
                packages.extend(of_cluster);
                sort(&mut packages);
                Ok(packages)
            }
            (Ok(packages), Err(error)) if is_forbidden(&error) => Ok(packages),
            (Err(error), Ok(of_cluster)) if is_forbidden(&error) && !of_cluster.is_empty() => Ok(of_cluster),
            (Err(error), _) | (_, Err(error)) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object;

    fn manifest(package: &str, catalog: &str, listed_in: &str) -> Value {
        let (namespace, name) = catalog.split_once('/').unwrap_or(("", catalog));
        let status = json!({"packageName": package, "catalogSource": name, "catalogSourceNamespace": namespace});

        json!({"metadata": {"namespace": listed_in}, "status": status})
    }

    fn packages() -> Vec<Listed> {
        let items = [
            manifest("postgres", "main", ""),
            manifest("postgres", "olm/main", "team"),
            manifest("postgres", "team/main", "team"),
            manifest("redis", "extras", ""),
        ];
        object::<ManifestList>(json!({"items": items})).into_packages()
    }

    #[test]
    fn a_package_is_offered_by_each_catalog_that_is_meant_and_through_v0_if_it_can_be() {
        let cases = [
            ("postgres", None, "olm/main team/main"),
            ("postgres", Some("main"), "olm/main team/main"),
            ("postgres", Some("team/main"), "team/main"),
            ("redis", None, "extras"),
            ("redis", Some("extras"), "extras"),
            ("postgres", Some("other"), r#"catalog other is not ready, or has no package "postgres""#),
            ("gres", None, r#"no catalog has package "gres" (did you mean "postgres"?)"#),
        ];

        for (package, catalog, expected) in cases {
            let outcome = match offers(&packages(), package, catalog) {
                Ok(offers) => offers.iter().map(|listed| listed.catalog().to_string()).collect::<Vec<_>>().join(" "),
                Err(error) => error.to_string(),
            };
            assert_eq!(outcome, expected);
        }
    }

    #[test]
    fn a_package_is_read_where_it_was_listed() {
        let cases = [
            (
                Key::new("olm", "main"),
                "namespaces/team/packagemanifests/postgres/icon?catalog=main&catalogNamespace=olm",
            ),
            (Key::cluster("main"), "clusterpackagemanifests/postgres/icon?catalog=main&catalogNamespace="),
        ];

        for (catalog, expected) in cases {
            let path = find(&packages(), "postgres", &catalog).unwrap().path("/icon");
            assert_eq!(path, format!("/apis/packages.operators.coreos.com/v1/{expected}"));
        }
    }
}
