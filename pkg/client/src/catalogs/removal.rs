//! Removes a catalog, and says beforehand which operators came from it.

use anyhow::{Result, bail};
use olm_api::{
    ClusterCatalog, ClusterExtension, Key, Subscription, builtin::Partial, clustercatalog::NAME_LABEL, kind,
};
use serde::Serialize;

use super::kind_of;
use crate::{Failure, OlmApi, Session, packages::Listed};

/// A Subscription or a ClusterExtension that takes its upgrades from a catalog.
#[derive(Serialize)]
pub struct User {
    pub api: OlmApi,
    /// Where the operator runs.
    pub namespace: String,
    pub name: String,
    pub package: String,
}

impl User {
    fn of_subscription(Subscription { metadata, spec, .. }: Subscription) -> Self {
        Self { api: OlmApi::V0, namespace: metadata.namespace, name: metadata.name, package: spec.name }
    }

    fn of_extension(extension: ClusterExtension) -> Self {
        let package = extension.package().into();
        Self { api: OlmApi::V1, namespace: extension.spec.namespace, name: extension.metadata.name, package }
    }
}

/// An extension's status names its catalog. Until it does, it draws on each that it selects and that has its package.
///
/// `offered` is what the catalog has. If that is nothing, the catalog is not being served, and could have any package.
fn draws_on(extension: &ClusterExtension, catalog: &ClusterCatalog, offered: &[Listed]) -> bool {
    if extension.chart().is_some() {
        return false;
    }
    if let Some(followed) = extension.status.install.as_ref().and_then(|install| install.catalog.as_ref()) {
        return *followed == catalog.metadata.name;
    }

    let mut labels = catalog.metadata.labels.clone();
    labels.insert(NAME_LABEL.into(), catalog.metadata.name.clone());

    let selector = extension.spec.source.catalog.selector.as_ref();
    let is_selected = selector.is_none_or(|selector| selector.matches(&labels));
    let has_package = offered.is_empty() || offered.iter().any(|listed| listed.package_name == extension.package());

    is_selected && has_package
}

fn no_such_catalog(key: &Key) -> Failure {
    Failure::NotFound(format!("there is no catalog {key}"))
}

impl Session {
    /// The operators that came from a catalog. A key with no namespace is a ClusterCatalog's.
    pub async fn catalog_users(&self, key: &Key) -> Result<Vec<User>> {
        if OlmApi::of_catalog(key) == OlmApi::V1 {
            return self.extensions_from(key).await;
        }

        let mut subscriptions: Vec<Subscription> = self.list(&kind::SUBSCRIPTION, "", "").await?;
        subscriptions.retain(|subscription| subscription.spec.catalog() == *key);
        Ok(subscriptions.into_iter().map(User::of_subscription).collect())
    }

    async fn extensions_from(&self, key: &Key) -> Result<Vec<User>> {
        let Some(catalog) = self.client.get::<ClusterCatalog>(&kind::CLUSTER_CATALOG, key).await? else {
            bail!(no_such_catalog(key));
        };

        // A catalog can be removed while the daemon is down, or by a user who may not read packages.
        let mut offered = self.cluster_packages().await.unwrap_or_default();
        offered.retain(|listed| listed.catalog() == *key);

        let mut extensions: Vec<ClusterExtension> = self.list(&kind::CLUSTER_EXTENSION, "", "").await?;
        extensions.retain(|extension| draws_on(extension, &catalog, &offered));
        Ok(extensions.into_iter().map(User::of_extension).collect())
    }

    /// A key with no namespace is a ClusterCatalog's. Operators that came from the catalog keep running.
    pub async fn remove_catalog(&self, key: &Key) -> Result<()> {
        let kind = kind_of(key);
        let Some(live) = self.client.get::<Partial>(&kind, key).await? else {
            bail!(no_such_catalog(key));
        };

        Ok(self.client.delete(&kind, &live.metadata).await?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object;

    #[test]
    fn an_extension_draws_on_a_catalog_that_it_selects_and_that_may_have_its_package() {
        let catalog: ClusterCatalog = object(json!({"metadata": {"name": "main"}}));
        let named = |name: &str| json!({"matchLabels": {NAME_LABEL: name}});
        let cases = [
            (json!(null), json!([{"packageName": "db"}]), true),
            (json!(null), json!([{"packageName": "cache"}]), false),
            (json!(null), json!([]), true),
            (named("main"), json!([{"packageName": "db"}]), true),
            (named("other"), json!([{"packageName": "db"}]), false),
        ];

        for (row, (selector, offered, expected)) in cases.into_iter().enumerate() {
            let extension =
                object(json!({"spec": {"source": {"catalog": {"packageName": "db", "selector": selector}}}}));
            let offered: Vec<Listed> = object(offered);

            assert_eq!(draws_on(&extension, &catalog, &offered), expected, "row {row}");
        }
    }

    #[test]
    fn an_extension_that_names_its_catalog_draws_on_no_other() {
        let extension = object(json!({"status": {"install": {"catalog": "main"}}}));

        for (name, expected) in [("main", true), ("other", false)] {
            assert_eq!(draws_on(&extension, &object(json!({"metadata": {"name": name}})), &[]), expected);
        }
    }
}
