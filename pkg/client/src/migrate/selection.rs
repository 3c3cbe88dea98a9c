//! Which operators a migration is about, and what keeps one from moving.

use anyhow::{Result, ensure};
use olm_api::{CatalogSource, ClusterExtension, OperatorGroup, extension::ADOPTS};

use crate::{OlmApi, installed::Installed, packages::Listed};

/// Whether an install is an extension that a migration made.
fn is_migrated(install: &Installed) -> bool {
    install.extension.as_ref().is_some_and(|extension| !extension.metadata.annotation(ADOPTS).is_empty())
}

/// The installs that a move to `destination` is about, one for each package.
///
/// Without a name, that is every install that can move there. An empty namespace means all.
pub fn select<'a>(
    all: &'a [Installed],
    destination: OlmApi,
    namespace: &str,
    name: Option<&str>,
) -> Vec<&'a Installed> {
    let is_meant = |install: &Installed| match (name, destination) {
        (Some(name), _) => install.package == name || install.name == name,
        (None, OlmApi::V0) => is_migrated(install),
        (None, OlmApi::V1) => install.subscription.is_some() || (is_migrated(install) && !install.is_ready()),
    };
    let is_in_namespace = |install: &Installed| namespace.is_empty() || install.namespace == namespace;

    let mut selected: Vec<&Installed> =
        all.iter().filter(|install| is_in_namespace(install) && is_meant(install)).collect();

    // Midway, a package shows in both APIs. The extension is kept, since it records how far the move has come.
    selected.sort_by_key(|install| (&install.package, install.api != OlmApi::V1));
    selected.dedup_by_key(|install| &install.package);
    selected
}

/// The extension that an earlier run made for this install. Any other extension of its package is an error.
pub(super) fn interrupted_migration<'a>(install: &Installed, all: &'a [Installed]) -> Result<Option<&'a Installed>> {
    let Some(other) = all.iter().find(|other| other.package == install.package && other.api == OlmApi::V1) else {
        return Ok(None);
    };

    let is_reverting = other.extension.as_ref().is_some_and(ClusterExtension::hands_over);
    ensure!(
        is_migrated(other) && !is_reverting && other.namespace == install.namespace,
        "{} is installed by ClusterExtension {}; if a revert was interrupted, run it again",
        install.package,
        other.name
    );
    Ok(Some(other))
}

/// A Subscription that is to become a ClusterExtension, with what surrounds it.
pub(super) struct Candidate<'a> {
    pub install: &'a Installed,
    pub group: &'a OperatorGroup,
    pub source: Option<&'a CatalogSource>,
    /// Everything that is installed.
    pub all: &'a [Installed],
    /// The packages that its namespace can see.
    pub offered: &'a [Listed],
}

impl Candidate<'_> {
    /// Every reason why it cannot be migrated.
    pub fn obstacles(&self) -> Vec<&'static str> {
        let Self { install, group, .. } = self;
        let mut obstacles = Vec::new();

        if !install.is_ready() {
            obstacles.push("it is not running and settled");
        }
        if group.spec.target_namespaces.is_empty() && !group.is_global() {
            obstacles.push("its OperatorGroup selects namespaces by label, and OLM v1 needs a list");
        }

        match self.source {
            Some(source) => obstacles.extend(catalog_obstacles(source)),
            None => obstacles.push("its CatalogSource is gone"),
        }

        if self.all.iter().filter(|other| other.package == install.package).count() > 1 {
            obstacles.push("it is installed in several namespaces, and OLM v1 installs a package once");
        }
        if !self.is_still_offered() {
            obstacles.push("its catalog no longer has the installed version");
        }
        obstacles
    }

    fn is_still_offered(&self) -> bool {
        let Some(csv_name) = &self.install.csv else { return false };
        self.install.listed_in(self.offered).is_some_and(|listed| listed.has_bundle(csv_name))
    }
}

/// What a CatalogSource has that a ClusterCatalog cannot.
fn catalog_obstacles(CatalogSource { spec, .. }: &CatalogSource) -> Vec<&'static str> {
    let mut obstacles = Vec::new();

    if spec.image.is_none() || spec.address.is_some() {
        obstacles.push("its catalog is no image, and a ClusterCatalog must be");
    }
    if spec.grpc_pod_config.as_ref().is_some_and(|config| config.extract_content.is_some()) {
        obstacles.push("its catalog's image is read by extractContent, which a ClusterCatalog lacks");
    }
    obstacles
}
