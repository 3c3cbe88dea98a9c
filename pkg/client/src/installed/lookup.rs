//! Reads the objects that installs are made of, and finds an install by its name.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension, Csv, InstallPlan, Key, Subscription,
    builtin::{Crd, Deployment, Pod},
    csv,
    extension::OWNER_NAME,
    json, kind, labels,
};
use serde_json::Value;

use super::{Installed, Phase, State};
use crate::{Failure, OlmApi, Session};

/// The objects of one namespace, or of all.
#[derive(Default)]
pub(super) struct Objects {
    pub subscriptions: Vec<Subscription>,
    pub csvs: Vec<Csv>,
    pub plans: Vec<InstallPlan>,
    pub extensions: Vec<ClusterExtension>,
    /// Only those that belong to an extension.
    pub crds: Vec<Crd>,
}

impl Objects {
    /// One install for each Subscription, for each extension, and for each CSV that is part of no other.
    pub(super) fn installs(&self) -> Vec<Installed> {
        let mut installs = Vec::new();

        for subscription in &self.subscriptions {
            installs.push(Installed::of_subscription(subscription, &self.csvs, &self.plans));
        }
        for extension in &self.extensions {
            installs.push(Installed::of_extension(extension, &self.crds));
        }
        for csv in &self.csvs {
            if !self.is_part_of_another(csv, &installs) {
                installs.push(Installed::of_csv(csv));
            }
        }
        installs
    }

    fn is_part_of_another(&self, csv: &Csv, installs: &[Installed]) -> bool {
        let namespace = &csv.metadata.namespace;

        let is_replaced = self.csvs.iter().any(|other| other.metadata.namespace == *namespace && other.replaces(csv));
        let is_subscribed = self.subscriptions.iter().any(|subscription| {
            subscription.metadata.namespace == *namespace
                && csv.metadata.labels.contains_key(&labels::component(&subscription.spec.name, namespace))
        });
        let is_shown =
            installs.iter().any(|install| install.namespace == *namespace && install.has_csv(&csv.metadata.name));

        is_replaced || is_subscribed || is_shown
    }
}

impl Session {
    /// What is installed in a namespace. An empty namespace means all.
    pub async fn installed(&self, namespace: &str) -> Result<Vec<Installed>> {
        let mut installs = self.read_objects(namespace).await?.installs();

        for install in installs.iter_mut().filter(|install| !install.is_ready()) {
            let has_pods = matches!(install.phase, Some(Phase::Csv(csv::Phase::Installing | csv::Phase::Failed)));
            if has_pods
                && install.state != State::Stalled
                && let Some(problem) = self.pod_problem(install).await?
            {
                install.set_state(State::Troubled, &problem);
            }
            install.add_hint();
        }

        installs.sort_by_key(Installed::key);
        Ok(installs)
    }

    /// The one install that the name of a package, Subscription, extension or CSV stands for.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Installed> {
        let installs = self.installed(namespace).await?;
        Ok(only_named(&installs, namespace, name)?.clone())
    }

    /// The install of exactly this API, namespace and name.
    pub async fn exactly(&self, api: OlmApi, key: &Key) -> Result<Installed> {
        let installs = self.installed(&key.namespace).await?;

        match installs.into_iter().find(|install| install.api == api && install.name == key.name) {
            Some(install) => Ok(install),
            None => bail!(Failure::NotFound(format!("{key} is not installed"))),
        }
    }

    /// The install of this name, or else what the plan that is to make a CSV of this name says.
    pub async fn installed_or_planned(&self, key: &Key) -> Result<Installed> {
        let installs = self.installed(&key.namespace).await?;
        if let Some(install) = installs.into_iter().find(|install| install.name == key.name) {
            return Ok(install);
        }

        let plans: Vec<InstallPlan> = self.list_if_allowed(&kind::INSTALL_PLAN, &key.namespace, "").await?;
        Ok(Installed::of_plan(key, &plans))
    }

    async fn read_objects(&self, namespace: &str) -> Result<Objects> {
        let (subscriptions, csvs, plans, mut extensions) = futures::try_join!(
            self.list::<Subscription>(&kind::SUBSCRIPTION, namespace, ""),
            self.csvs(namespace),
            self.list_if_allowed::<InstallPlan>(&kind::INSTALL_PLAN, namespace, ""),
            self.list_if_allowed::<ClusterExtension>(&kind::CLUSTER_EXTENSION, "", ""),
        )?;

        if !namespace.is_empty() {
            extensions.retain(|extension| extension.spec.namespace == namespace);
        }

        let mut crds = Vec::new();
        if !extensions.is_empty() {
            crds = self.list_if_allowed(&kind::CRD, "", OWNER_NAME).await?;
        }
        Ok(Objects { subscriptions, csvs, plans, extensions, crds })
    }

    /// Why one of an operator's pods does not run. Neither upstream's CSVs nor ClusterExtensions say that.
    async fn pod_problem(&self, install: &Installed) -> Result<Option<String>> {
        let selectors = self.pod_selectors(install).await?;
        if selectors.is_empty() {
            return Ok(None);
        }

        let is_selected = |pod: &Pod| {
            let labels = json::of(&pod.metadata.labels);
            selectors.iter().any(|selector| selector.is_object() && json::covers(&labels, selector))
        };

        let mut pods: Vec<Pod> = self.list_if_allowed(&kind::POD, &install.namespace, "").await?;
        pods.retain(|pod| !pod.metadata.is_deleting() && is_selected(pod));
        Ok(pods.iter().find_map(Pod::startup_problem))
    }

    /// The `matchLabels` of each of an operator's Deployments.
    async fn pod_selectors(&self, install: &Installed) -> Result<Vec<Value>> {
        if let Some(csv) = &install.running {
            let deployments = csv.spec.install.spec.deployments.iter();
            return Ok(deployments.map(|deployment| deployment.spec["selector"]["matchLabels"].clone()).collect());
        }

        let owned = format!("{OWNER_NAME}={}", install.name);
        let deployments: Vec<Deployment> = self.list_if_allowed(&kind::DEPLOYMENT, &install.namespace, &owned).await?;
        Ok(deployments.iter().map(|deployment| json::of(&deployment.match_labels())).collect())
    }
}

pub(super) fn only_named<'a>(installs: &'a [Installed], namespace: &str, name: &str) -> Result<&'a Installed, Failure> {
    let is_named = |install: &&Installed| install.package == name || install.name == name || install.has_csv(name);
    let named: Vec<&Installed> = installs.iter().filter(is_named).collect();

    match named[..] {
        [only] => Ok(only),
        [] => {
            let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
            let suggestion = olm_runtime::suggest(name, installs.iter().map(|install| install.package.as_str()));
            Err(Failure::NotFound(format!("{name:?} is not installed{place}{suggestion}")))
        }
        _ => {
            let places: Vec<_> = named.iter().map(|install| format!("{} ({})", install.key(), install.api)).collect();
            let places = places.join(", ");
            Err(Failure::Undecided(format!(
                "{name} is installed more than once: {places}; give a namespace or that name"
            )))
        }
    }
}
