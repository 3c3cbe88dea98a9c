//! An operator together with the operators that it depends on.

use anyhow::Result;
use olm_api::{ClusterExtension, Key, kind, labels};
use olm_policy::providers;
use serde::Serialize;

use crate::{
    OlmApi, Session,
    installed::{Installed, Tone},
};

#[derive(Serialize)]
pub struct Rollout {
    pub operator: Installed,
    /// All that it needs, directly or through others.
    pub dependencies: Vec<Installed>,
    /// Whether the operator is ready, and all of its dependencies run.
    pub ready: bool,
}

impl Rollout {
    pub(super) fn new(operator: Installed, dependencies: Vec<Installed>) -> Self {
        let ready = operator.is_ready() && dependencies.iter().all(has_arrived);

        Self { operator, dependencies, ready }
    }

    /// The operator, and then its dependencies.
    pub fn members(&self) -> impl Iterator<Item = &Installed> {
        std::iter::once(&self.operator).chain(&self.dependencies)
    }

    /// The dependencies that do not run yet.
    pub fn lagging(&self) -> impl Iterator<Item = &Installed> {
        self.dependencies.iter().filter(|dependency| !has_arrived(dependency))
    }
}

/// A dependency that runs does its job, even if something keeps it from upgrading.
fn has_arrived(dependency: &Installed) -> bool {
    dependency.is_ready() || (dependency.runs && dependency.status.tone() != Tone::Busy)
}

fn as_resolver_sees(install: &Installed) -> Option<olm_resolver::Installed> {
    match &install.running {
        Some(csv) => Some(olm_resolver::Installed::of(csv, Some(&install.package))),
        None => olm_resolver::Installed::of_bundle_status(install.extension.as_ref()?),
    }
}

/// Whether an operator could meet another's dependency from where it runs.
fn is_within_reach(user: &Installed, used: &Installed) -> bool {
    if user.namespace == used.namespace {
        return true;
    }

    match (&used.running, &used.extension) {
        // An extension takes any operator that runs, so one that does not run is no concern of it.
        _ if user.extension.is_some() => used.runs,
        (Some(csv), _) => providers::serves(csv, &user.namespace),
        (None, Some(extension)) => providers::extension_serves(extension, &user.namespace),
        (None, None) => false,
    }
}

fn depends_on(user: &Installed, used: &Installed) -> bool {
    // An extension waits for the ones that were made for it, before its status names any bundle.
    if let Some(extension) = &used.extension
        && user.extension.is_some()
        && extension.metadata.annotation(labels::GENERATED_BY) == user.name
    {
        return true;
    }

    match (as_resolver_sees(user), as_resolver_sees(used)) {
        (Some(needy), Some(provider)) => is_within_reach(user, used) && needy.needs(&provider),
        _ => false,
    }
}

fn dependencies_among(operator: &Installed, mut others: Vec<Installed>) -> Vec<Installed> {
    others.retain(|other| other.api != operator.api || other.key() != operator.key());

    let mut dependencies: Vec<Installed> = others.extract_if(.., |other| depends_on(operator, other)).collect();
    let mut visited = 0;
    while let Some(user) = dependencies.get(visited).cloned() {
        dependencies.extend(others.extract_if(.., |other| depends_on(&user, other)));
        visited += 1;
    }
    dependencies
}

/// Whether one of these operators has a dependency that none of them meets.
fn needs_an_outsider(rollout: &Rollout) -> bool {
    let operators: Vec<_> = rollout.members().filter_map(as_resolver_sees).collect();

    operators.iter().any(|operator| !operator.unmet(&operators).is_empty())
}

impl Session {
    /// How an install is going. `key` names a Subscription, a ClusterExtension or a CSV.
    pub async fn rollout(&self, api: OlmApi, key: &Key) -> Result<Rollout> {
        let mut key = key.clone();

        // An extension that leaves its namespace to the daemon has none at first.
        if api == OlmApi::V1 {
            let name = Key::cluster(&key.name);
            if let Some(extension) = self.client.get::<ClusterExtension>(&kind::CLUSTER_EXTENSION, &name).await? {
                key.namespace = extension.spec.namespace;
            }
        }

        let local = self.installed(&key.namespace).await?;
        let operator = match local.iter().find(|install| install.api == api && install.name == key.name) {
            Some(install) => install.clone(),
            None => self.installed_or_planned(&key).await?,
        };

        let rollout = Rollout::new(operator.clone(), dependencies_among(&operator, local.clone()));
        if key.namespace.is_empty() || !needs_an_outsider(&rollout) {
            return Ok(rollout);
        }

        // A user with rights in one namespace gets only that one again.
        let mut all = self.installed("").await?;
        all.retain(|install| install.namespace != key.namespace);
        all.extend(local);

        let dependencies = dependencies_among(&operator, all);
        Ok(Rollout::new(operator, dependencies))
    }
}
