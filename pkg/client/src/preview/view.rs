//! The operators and groups of the cluster, as far as the user may see them.

use std::sync::Arc;

use anyhow::Result;
use olm_api::{ClusterExtension, Csv, OperatorGroup, kind, labels};
use olm_policy::{census::Census, providers};
use olm_resolver::{Installed, Place};

use super::Refused;
use crate::{Session, words};

#[derive(Default)]
pub(crate) struct View {
    pub census: Census,
    pub groups: Vec<Arc<OperatorGroup>>,
    /// Says what the user may not see, if there is such a thing.
    pub unseen: Option<String>,
}

impl View {
    pub fn extension(&self, name: &str) -> Option<&Arc<ClusterExtension>> {
        self.census.extensions.iter().find(|extension| extension.metadata.name == name)
    }

    pub fn extension_of(&self, package: &str) -> Option<&Arc<ClusterExtension>> {
        self.census.extensions.iter().find(|extension| extension.package() == package)
    }

    /// The CSV of a package in a namespace that nothing replaces.
    pub fn newest_of_package(&self, package: &str, namespace: &str) -> Option<&Arc<Csv>> {
        let local: Vec<_> = self.census.csvs.iter().filter(|csv| csv.metadata.namespace == namespace).collect();
        let mut newest = local.iter().copied().filter(|csv| !local.iter().any(|other| other.replaces(csv)));

        newest.find(|csv| Installed::of(csv, None).package == package)
    }

    /// Fails if a package is installed in a way that leaves no room for a CSV of it in this namespace.
    pub fn check_only_copy(&self, package: &str, namespace: &str) -> Result<(), Refused> {
        if let Some(extension) = self.extension_of(package) {
            return Err(Refused::new(
                format!("ClusterExtension {} installs it already", extension.metadata.name),
                "a package is installed through one API only; use that one, or uninstall it first",
            ));
        }

        let serving = providers::serving(&self.census, namespace);
        let Some(copy) = serving.iter().find(|provider| provider.operator.package == package) else {
            return Ok(());
        };

        let home = self.namespace_of(&copy.place);
        Err(Refused::new(
            format!("{copy} serves namespace {namespace} already"),
            format!("use that one, or remove it first with `kubectl olm uninstall {package} -n {home}`"),
        ))
    }

    pub fn namespace_of<'a>(&'a self, place: &'a Place) -> &'a str {
        match place {
            Place::Namespace(name) => name,
            Place::Extension(name) => self.extension(name).map_or("", |extension| &extension.spec.namespace),
        }
    }
}

/// What a copy tells of its original: that it runs elsewhere, and serves the copy's namespace.
fn original_of(mut csv: Csv) -> Csv {
    if let Some(home) = csv.metadata.labels.remove(labels::COPIED_FROM) {
        let served = std::mem::replace(&mut csv.metadata.namespace, home);
        csv.metadata.annotations.insert(labels::TARGETS.into(), served);
        csv.status.reason = None;
    }
    csv
}

impl Session {
    /// The installs that the user may see.
    pub(crate) async fn census(&self) -> Result<Census> {
        self.census_with(self.csvs("").await?).await
    }

    async fn census_with(&self, csvs: Vec<Csv>) -> Result<Census> {
        let extensions: Vec<ClusterExtension> = self.list_if_allowed(&kind::CLUSTER_EXTENSION, "", "").await?;

        Ok(Census {
            csvs: csvs.into_iter().map(Arc::new).collect(),
            extensions: extensions.into_iter().map(Arc::new).collect(),
        })
    }

    /// A user who cannot look beyond `namespace` still learns from its copied CSVs which operators serve it.
    pub(crate) async fn view(&self, namespace: &str) -> Result<View> {
        let (sees_all_csvs, sees_extensions) =
            futures::try_join!(self.may("list", &kind::CSV, ""), self.may("list", &kind::CLUSTER_EXTENSION, ""))?;

        let mut hidden = Vec::new();
        let csvs = if sees_all_csvs {
            self.csvs("").await?
        } else {
            hidden.push("the operators of other namespaces");
            let with_copies: Vec<Csv> = self.list(&kind::CSV, namespace, "").await?;
            with_copies.into_iter().map(original_of).collect()
        };
        if !sees_extensions {
            hidden.push("ClusterExtensions");
        }

        let scope = if sees_all_csvs { "" } else { namespace };
        let groups: Vec<OperatorGroup> = self.list_if_allowed(&kind::OPERATOR_GROUP, scope, "").await?;

        let mut unseen = None;
        if !hidden.is_empty() {
            unseen =
                Some(format!("conflicts with {} are not checked, since you may not list them", words::list(hidden)));
        }
        Ok(View { census: self.census_with(csvs).await?, groups: groups.into_iter().map(Arc::new).collect(), unseen })
    }
}
