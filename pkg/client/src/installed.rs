//! What is installed, how it is doing, and why.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension, Conditions, Csv, Gvk, InstallPlan, Key, Subscription,
    builtin::{Crd, Deployment, Pod},
    csv, field,
    installplan::{self, Change},
    json, kind, labels,
};
use olm_catalog::lenient_version;
use olm_policy::rollback::History;
use serde::{Deserialize, Serialize};

use crate::{
    Failure, Session,
    packages::{self, Api, Listed},
};

pub const V0: &str = "v0";
pub const V1: &str = "v1";

#[derive(Clone, Serialize)]
pub struct Pending {
    pub plan: String,
    /// Tells this plan from any other that has its name. An approval must quote it.
    pub fingerprint: String,
    pub csvs: Vec<String>,
    pub changes: Vec<Change>,
}

/// A digest of a plan's identity and of what it installs. Its progress does not count.
pub(crate) fn fingerprint(plan: &InstallPlan) -> String {
    let resources: Vec<_> = plan.status.plan.iter().map(|step| &step.resource).collect();
    olm_render::hash::of_json(&(&plan.metadata.uid, &plan.spec.cluster_service_version_names, resources))
}

/// What a rollback would do. The request for one must quote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    /// The UID of the Subscription or ClusterExtension.
    pub uid: String,
    /// The bundle that is rejected.
    pub from: String,
    pub to: String,
}

impl Rollback {
    fn of_subscription(subscription: &Subscription, installed: &Csv, plan: Option<&InstallPlan>) -> Option<Self> {
        let Subscription { metadata, status, .. } = subscription;
        let is_stuck = plan.is_some_and(|plan| plan.is_held() || plan.status.phase == Some(installplan::Phase::Failed));

        // An upgrade that cannot start is given up first, which leaves the version that runs in place.
        let (from, to) = if is_stuck && status.current_csv != status.installed_csv {
            (field::text(&status.current_csv), field::text(&status.installed_csv))
        } else if status.previous_csv == installed.spec.replaces {
            (field::text(&status.installed_csv), field::text(&status.previous_csv))
        } else {
            return None;
        };

        if to.is_empty() || subscription.rejected_csvs().any(|rejected| rejected == to) {
            return None;
        }
        Some(Self { uid: metadata.uid.clone(), from: from.to_owned(), to: to.to_owned() })
    }

    fn of_extension(extension: &ClusterExtension) -> Option<Self> {
        let history = History::of_status(extension.status.install.as_ref()?);
        let from = history.current()?.name.clone();
        let to = history.destination(&extension.spec.rejected_csvs)?.name.clone();
        Some(Self { uid: extension.metadata.uid.clone(), from, to })
    }
}

/// A Subscription, a ClusterExtension, or a CSV that has neither.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub api: &'static str,
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub display_name: String,
    pub channel: String,
    pub catalog: String,
    pub pin: String,
    pub manual: bool,
    pub csv: String,
    pub version: String,
    pub phase: String,
    pub ready: bool,
    pub cause: String,
    pub hint: String,
    /// A newer version in the channel.
    pub available: String,
    pub held: String,
    /// The bundle that a rollback returns to.
    pub previous: String,
    pub rollback: Option<Rollback>,
    pub pending: Option<Pending>,
    pub provides: Vec<Api>,
    /// Something is wrong, and not merely under way.
    #[serde(skip)]
    pub troubled: bool,
    /// Waiting will not help.
    #[serde(skip)]
    pub stalled: bool,
    #[serde(skip)]
    pub subscription: Option<Subscription>,
    #[serde(skip)]
    pub running: Option<Csv>,
    #[serde(skip)]
    pub extension: Option<ClusterExtension>,
}

/// What to do about a cause, by its words.
const HINTS: [(&str, &str); 10] = [
    ("ImagePull", "check the image's name, and that the nodes can pull it; spec.config.imagePullSecrets adds a login"),
    ("cannot be scheduled", "free a node for it, or set spec.config.nodeSelector, tolerations or resources"),
    ("CrashLoop", "read the pod's log with `kubectl logs --previous`"),
    ("exited with code", "read the pod's log with `kubectl logs --previous`"),
    ("OperatorGroup", "give the namespace exactly one OperatorGroup, of targets that the operator supports"),
    ("InstallModeType", "change the OperatorGroup's targets, or install into another namespace"),
    ("forbidden", "grant the installing ServiceAccount that right"),
    ("unpacking failed", "check that the bundle image exists, and the catalog's spec.secrets"),
    ("catalog", "see `kubectl olm catalog list`"),
    ("awaits approval", "run `kubectl olm approve`"),
];

impl Installed {
    fn trouble(&mut self, cause: &str, stalled: bool) {
        (self.cause, self.ready, self.troubled, self.stalled) = (cause.into(), false, true, stalled);
    }

    fn of_csv(csv: &Csv) -> Self {
        let Csv { metadata, spec, status } = csv;
        let package = olm_resolver::Installed::of(csv, None).package;
        let mut it = Self {
            api: V0,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            package: if package.is_empty() {
                metadata.name.split(".v").next().unwrap_or_default().into()
            } else {
                package
            },
            display_name: field::text(&spec.display_name).to_owned(),
            csv: metadata.name.clone(),
            version: field::text(&spec.version).to_owned(),
            phase: status.phase.as_ref().unwrap_or(&csv::Phase::Pending).to_string(),
            ready: status.phase == Some(csv::Phase::Succeeded),
            provides: packages::apis(&spec.customresourcedefinitions, &spec.apiservicedefinitions),
            running: Some(csv.clone()),
            ..Self::default()
        };
        let unmet = status.requirement_status.iter().filter(|it| !it.is_met());
        let unmet: String = unmet
            .map(|it| {
                format!(
                    "; {} {}: {}",
                    it.kind,
                    it.name,
                    if it.message.is_empty() { it.status.as_str() } else { &it.message }
                )
            })
            .collect();
        let trouble = olm_policy::csv::Trouble::of(status);
        if trouble.is_some() || (status.phase == Some(csv::Phase::Pending) && !status.message.is_empty()) {
            it.trouble(
                &format!(
                    "{}{unmet}",
                    match trouble {
                        Some(olm_policy::csv::Trouble::PodsDoNotRun { cause }) => cause,
                        _ => &status.message,
                    }
                ),
                false,
            );
        }
        it
    }

    fn of_subscription(subscription: &Subscription, csvs: &[Csv], plans: &[InstallPlan]) -> Self {
        let Subscription { metadata, spec, status } = subscription;
        let csv = |name: &str| csvs.iter().find(|it| it.metadata.key() == Key::new(&metadata.namespace, name));
        let plan = status
            .install_plan_ref
            .as_ref()
            .and_then(|own| plans.iter().find(|it| it.metadata.key() == Key::new(&metadata.namespace, &own.name)));
        let said =
            |kinds: &[&str]| kinds.iter().find_map(|kind| status.conditions.find(kind).filter(|it| it.is_true()));
        let rollback = csv(field::text(&status.installed_csv))
            .and_then(|installed| Rollback::of_subscription(subscription, installed, plan));
        let shown = csv(field::text(&status.current_csv)).or(csv(field::text(&status.installed_csv)));
        let mut it = Self {
            api: V0,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            package: spec.name.clone(),
            channel: field::text(&spec.channel).to_owned(),
            catalog: spec.source.clone(),
            pin: field::text(&spec.version).to_owned(),
            manual: spec.is_manual(),
            previous: rollback.as_ref().map(|rollback| rollback.to.clone()).unwrap_or_default(),
            rollback,
            held: said(&["RolledBack", "UpgradeHeld"]).map(|it| it.message.clone()).unwrap_or_default(),
            subscription: Some(subscription.clone()),
            ..shown.map_or_else(
                || Self {
                    phase: if plan.is_some() { csv::Phase::Installing.as_str() } else { "Resolving" }.into(),
                    ..Self::default()
                },
                Self::of_csv,
            )
        };
        if let Some(plan) =
            plan.filter(|it| it.status.phase == Some(installplan::Phase::RequiresApproval) && !it.spec.approved)
        {
            it.pending = Some(Pending {
                plan: plan.metadata.name.clone(),
                fingerprint: fingerprint(plan),
                csvs: plan.spec.cluster_service_version_names.clone(),
                changes: plan.status.summary.clone(),
            });
            if shown.is_none() {
                it.phase = installplan::Phase::RequiresApproval.to_string();
            }
        }
        let retrying = said(&["InstallPlanPending"]).filter(|it| !it.message.is_empty());
        let failure = said(&["InstallPlanFailed", "BundleUnpackFailed", "ResolutionFailed"]).or(retrying);
        // What was said before an approval is out of date.
        let is_just_approved =
            it.pending.is_none() && status.conditions.find("Ready").is_some_and(|it| it.reason.ends_with("Approval"));
        match (status.conditions.find("Ready"), said(&["Stalled"])) {
            (Some(_), _) if status.observed_generation != metadata.generation || is_just_approved => {
                (it.ready, it.troubled, it.pending) = (false, false, None)
            }
            (Some(_), Some(stalled)) => it.trouble(&stalled.message, true),
            (Some(ready), _) if ready.is_true() => {}
            (_, _) if failure.is_some() => it.trouble(failure.map_or("", |it| &it.message), false),
            (Some(ready), _) if !it.troubled => (it.ready, it.cause) = (false, ready.message.clone()),
            _ => it.ready &= status.state == Some(olm_api::subscription::State::AtLatestKnown) || it.pending.is_some(),
        }
        it
    }

    fn of_extension(extension: &ClusterExtension, crds: &[Crd]) -> Self {
        let ClusterExtension { metadata, spec, status } = extension;
        let (install, labels) = (status.install.clone().unwrap_or_default(), extension.owner_labels());
        let progress = status
            .conditions
            .find("Progressing")
            .filter(|it| it.observed_generation == metadata.generation)
            .cloned()
            .unwrap_or_default();
        let api = |crd: &Crd| {
            let version = crd.spec.versions.iter().find(|it| it.storage).map_or("", |it| &it.name);
            let gvk = Gvk::new(&crd.spec.group, version, &crd.spec.names.kind);
            Api { name: crd.metadata.name.clone(), display_name: gvk.kind.clone(), gvk, description: String::new() }
        };
        let failing = status.conditions.find("Available").filter(|it| !it.is_true() && progress.reason == "Succeeded");
        let ready = progress.reason == "Succeeded" && failing.is_none();
        let rollback = Rollback::of_extension(extension);
        let held = match spec.rejected_csvs.as_slice() {
            [] => String::new(),
            rejected => {
                format!("rejected until `kubectl olm upgrade {} --retry`: {}", metadata.name, rejected.join(", "))
            }
        };
        let mut it = Self {
            api: V1,
            namespace: spec.namespace.clone(),
            name: metadata.name.clone(),
            package: extension.package().into(),
            channel: spec.source.catalog.channels.join(","),
            pin: spec.source.catalog.version.clone().unwrap_or_default(),
            csv: install.bundle.name,
            version: install.bundle.version,
            previous: rollback.as_ref().map(|rollback| rollback.to.clone()).unwrap_or_default(),
            rollback,
            held,
            phase: if ready {
                csv::Phase::Succeeded
            } else if progress.is_false() {
                csv::Phase::Failed
            } else {
                csv::Phase::Installing
            }
            .to_string(),
            ready,
            cause: if ready { String::new() } else { failing.unwrap_or(&progress).message.clone() },
            provides: crds
                .iter()
                .filter(|crd| labels.iter().all(|(key, value)| crd.metadata.label(key) == value))
                .map(api)
                .collect(),
            extension: Some(extension.clone()),
            ..Self::default()
        };
        if !["", "Succeeded", "RollingOut"].contains(&progress.reason.as_str()) {
            it.trouble(&progress.message, progress.is_false());
        }
        it
    }

    /// Sets [`Self::available`].
    pub fn compare(&mut self, offered: &[Listed]) {
        let catalog = self.subscription.as_ref().map(|it| it.spec.catalog());
        let listed = offered.iter().find(|it| it.package_name == self.package && Some(it.catalog()) == catalog);
        let head = listed.and_then(|it| it.channel(&self.channel).ok()).map(|it| &it.head.version);
        self.available = head
            .filter(|it| !self.version.is_empty() && lenient_version(it) > lenient_version(&self.version))
            .cloned()
            .unwrap_or_default();
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Session {
    /// Upstream does not say why a pod is not running, and a ClusterExtension does not.
    async fn diagnose(&self, it: &mut Installed) -> Result<()> {
        let of_csv = it
            .running
            .iter()
            .flat_map(|csv| &csv.spec.install.spec.deployments)
            .map(|it| it.spec["selector"]["matchLabels"].clone());
        let mut selectors: Vec<_> = of_csv.collect();
        if it.extension.is_some() {
            let own = format!("{}={}", olm_api::extension::OWNER_NAME, it.name);
            selectors.extend(
                self.any::<Deployment>(&kind::DEPLOYMENT, &it.namespace, &own)
                    .await?
                    .iter()
                    .map(|it| json::of(&it.match_labels())),
            );
        }
        let pods: Vec<Pod> =
            if selectors.is_empty() { Vec::new() } else { self.any(&kind::POD, &it.namespace, "").await? };
        let own = pods.iter().filter(|pod| {
            !pod.metadata.is_deleting()
                && selectors.iter().any(|it| it.is_object() && json::covers(&json::of(&pod.metadata.labels), it))
        });
        if let Some(cause) = own.filter_map(Pod::startup_problem).next() {
            it.trouble(&cause, false);
        }
        Ok(())
    }

    /// An empty namespace means all.
    pub async fn installed(&self, namespace: &str) -> Result<Vec<Installed>> {
        let (subscriptions, csvs, plans, mut extensions) = futures::try_join!(
            self.all::<Subscription>(&kind::SUBSCRIPTION, namespace, ""),
            self.csvs(namespace),
            self.any::<InstallPlan>(&kind::INSTALL_PLAN, namespace, ""),
            self.any::<ClusterExtension>(&kind::CLUSTER_EXTENSION, "", ""),
        )?;
        extensions.retain(|it| namespace.is_empty() || it.spec.namespace == namespace);
        let crds = if extensions.is_empty() {
            Vec::new()
        } else {
            self.any(&kind::CRD, "", olm_api::extension::OWNER_NAME).await?
        };
        let mut all: Vec<_> = subscriptions.iter().map(|it| Installed::of_subscription(it, &csvs, &plans)).collect();
        all.extend(extensions.iter().map(|it| Installed::of_extension(it, &crds)));
        let is_spoken_for = |csv: &Csv| {
            let replaced = csvs.iter().any(|it| it.metadata.namespace == csv.metadata.namespace && it.replaces(csv));
            let named = |it: &Subscription| {
                it.metadata.namespace == csv.metadata.namespace
                    && csv.metadata.labels.contains_key(&labels::component(&it.spec.name, &it.metadata.namespace))
            };
            replaced
                || subscriptions.iter().any(named)
                || all.iter().any(|it| it.namespace == csv.metadata.namespace && it.csv == csv.metadata.name)
        };
        all.extend(csvs.iter().filter(|csv| !is_spoken_for(csv)).map(Installed::of_csv).collect::<Vec<_>>());
        for it in all.iter_mut().filter(|it| !it.ready) {
            if !it.stalled
                && [csv::Phase::Installing.as_str(), csv::Phase::Failed.as_str()].contains(&it.phase.as_str())
            {
                self.diagnose(it).await?;
            }
            (it.cause, it.hint) = match it.cause.split_once("; hint: ") {
                Some((cause, hint)) => (cause.into(), hint.into()),
                None => (
                    it.cause.clone(),
                    HINTS
                        .iter()
                        .find(|(words, _)| it.troubled && it.cause.contains(words))
                        .map_or("", |(_, hint)| hint)
                        .into(),
                ),
            };
        }
        all.sort_by_key(Installed::key);
        Ok(all)
    }

    /// The one install that a package, Subscription, extension or CSV name stands for.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Installed> {
        let all = self.installed(namespace).await?;
        let named: Vec<_> = all.iter().filter(|it| it.package == name || it.name == name || it.csv == name).collect();
        match named[..] {
            [only] => Ok(only.clone()),
            [] => {
                let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
                bail!(Failure::NotFound(format!(
                    "{name:?} is not installed{place}{}",
                    olm_runtime::suggest(name, all.iter().map(|it| it.package.as_str()))
                )))
            }
            _ => {
                let places: Vec<_> = named.iter().map(|it| format!("{} ({})", it.key(), it.api)).collect();
                bail!(Failure::Undecided(format!(
                    "{name} is installed more than once: {}; give a namespace or that name",
                    places.join(", ")
                )))
            }
        }
    }

    /// The install of exactly this API, namespace and name.
    pub async fn exactly(&self, api: &str, key: &Key) -> Result<Installed> {
        let found = self.installed(&key.namespace).await?.into_iter().find(|it| it.api == api && it.name == key.name);
        Ok(found.ok_or_else(|| Failure::NotFound(format!("{key} is not installed")))?)
    }
}
