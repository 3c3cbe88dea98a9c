//! Reads the objects that installs are made of, and finds an install by its name.

use anyhow::{Result, bail};
use olm_api::{
    Cause, ClusterExtension, Csv, InstallPlan, Key, Kind, Subscription,
    builtin::{Crd, Deployment, Pod},
    csv,
    extension::OWNER_NAME,
    json, kind, labels,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Installed, Phase, State, Status};
use crate::{Failure, OlmApi, Session, session::is_forbidden, words};

/// The objects of one namespace, or of all.
#[derive(Default)]
pub(super) struct Objects {
    pub subscriptions: Vec<Subscription>,
    pub csvs: Vec<Csv>,
    /// `None` if the user may not list them.
    pub plans: Option<Vec<InstallPlan>>,
    pub extensions: Vec<ClusterExtension>,
    /// Only those that belong to an extension.
    pub crds: Vec<Crd>,
}

impl Objects {
    /// One install for each Subscription, for each extension, and for each CSV that is part of no other.
    pub(super) fn installs(&self) -> Vec<Installed> {
        let mut installs = Vec::new();

        for subscription in &self.subscriptions {
            installs.push(Installed::of_subscription(subscription, &self.csvs, self.plans.as_deref()));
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
        let mut installs = match self.read_objects(namespace).await {
            Ok(objects) => objects.installs(),
            Err(error) if namespace.is_empty() && is_forbidden(&error) => {
                let own = &self.namespace;
                return Err(error.context(format!(
                    "you may not see the operators of all namespaces, or of {own}; give yours with -n"
                )));
            }
            Err(error) => return Err(error),
        };

        for install in installs.iter_mut().filter(|install| may_have_stuck_pods(install)) {
            if let Some(cause) = self.pod_problem(install).await? {
                install.set_failing((&cause).into());
            }
        }

        installs.sort_by_key(Installed::key);
        Ok(installs)
    }

    /// The one install that the name of a package, Subscription, extension or CSV stands for.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Installed> {
        self.find_through(None, namespace, name).await
    }

    /// As [`Self::find`], within one API if one is given. A Subscription and an extension can have the same name.
    pub async fn find_through(&self, api: Option<OlmApi>, namespace: &str, name: &str) -> Result<Installed> {
        let mut installs = self.installed(namespace).await?;
        installs.retain(|install| api.is_none_or(|api| install.api == api));

        self.find_among(&installs, namespace, name).await
    }

    /// As [`Self::find`], among installs that have been read from this namespace.
    pub async fn find_among(&self, installs: &[Installed], namespace: &str, name: &str) -> Result<Installed> {
        match only_named(installs, namespace, name) {
            Ok(install) => Ok(install.clone()),
            Err(Failure::NotFound(absence)) => match self.out_of_sight(namespace).await? {
                Some(caveat) => bail!(Failure::NotFound(format!("{absence}\n{caveat}"))),
                None => bail!(Failure::NotFound(absence)),
            },
            Err(failure) => Err(failure.into()),
        }
    }

    /// A sentence on the operators that [`Self::installed`] leaves out for lack of rights, if there can be any.
    pub async fn out_of_sight(&self, namespace: &str) -> Result<Option<String>> {
        let mut hidden = Vec::new();

        if namespace.is_empty() && self.reach().await?.namespace().is_some() {
            hidden.push(format!("operators outside namespace {}", self.namespace));
        }
        if self.extensions_in(namespace).await?.is_none() {
            hidden.push("ClusterExtensions".into());
        }

        Ok((!hidden.is_empty()).then(|| format!("Your rights do not show {}.", hidden.join(", or "))))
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
        let (subscriptions, csvs, plans, extensions) = futures::try_join!(
            self.list::<Subscription>(&kind::SUBSCRIPTION, namespace, ""),
            self.csvs(namespace),
            self.list_unless_forbidden::<InstallPlan>(&kind::INSTALL_PLAN, namespace),
            self.extensions_in(namespace),
        )?;
        let extensions = extensions.unwrap_or_default();

        let mut crds = Vec::new();
        if !extensions.is_empty() {
            crds = self.list_if_allowed(&kind::CRD, "", OWNER_NAME).await?;
        }
        Ok(Objects { subscriptions, csvs, plans, extensions, crds })
    }

    /// The extensions whose operators run in a namespace, or in any. `None` if the user may not list them.
    pub(super) async fn extensions_in(&self, namespace: &str) -> Result<Option<Vec<ClusterExtension>>> {
        let mut extensions = self.list_unless_forbidden::<ClusterExtension>(&kind::CLUSTER_EXTENSION, "").await?;

        if let Some(extensions) = &mut extensions {
            extensions.retain(|extension| namespace.is_empty() || extension.spec.namespace == namespace);
        }
        Ok(extensions)
    }

    async fn list_unless_forbidden<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str) -> Result<Option<Vec<T>>> {
        match self.list(kind, namespace, "").await {
            Err(error) if is_forbidden(&error) => Ok(None),
            listed => listed.map(Some),
        }
    }

    /// Why one of an operator's pods does not run. Upstream OLM never says that, and the daemon looks only now and then.
    async fn pod_problem(&self, install: &Installed) -> Result<Option<Cause>> {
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
        Ok(pods.iter().find_map(Pod::cause))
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

fn may_have_stuck_pods(install: &Installed) -> bool {
    let has_pods = matches!(install.phase, Some(Phase::Csv(csv::Phase::Installing | csv::Phase::Failed)));
    let is_leaving = matches!(install.status, Status::RollingBack | Status::Removing);

    // An extension that has yet to be given a namespace has no pods, and an empty namespace would mean all.
    has_pods && !is_leaving && install.state != State::Stalled && !install.namespace.is_empty()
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
            let places = words::list(named.iter().map(|install| format!("{} ({})", install.key(), install.api)));
            Err(Failure::Undecided(format!(
                "{name} is installed more than once: {places}; give a namespace or that name"
            )))
        }
    }
}
