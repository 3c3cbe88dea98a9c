//! Replaces a running upstream OLM by the daemon, and goes back. Each step can be repeated.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{
    ClusterExtension, Conditions, InstallPlan, Json, Key, Subscription,
    builtin::{Deployment, Partial, Pod},
    installplan, kind, labels,
};
use olm_catalog::document;
use olm_runtime::client::found;
use serde_json::{Value, json};

use crate::{GLOBAL_NAMESPACE, Session};

const DAEMON: &str = "olm-controller-manager";
const UPSTREAM: [&str; 2] = ["olm-operator", "catalog-operator"];
/// On upstream's Deployments: how many pods they had.
const REPLICAS: &str = "olm.operatorframework.io/replicas-before-takeover";
const QUICKSTART: &str = include_str!("../../../deploy/quickstart/olm.yaml");
const STOCK_IMAGE: &str = "localhost/olm-controller-manager:latest";

pub enum Daemon<'a> {
    /// Deploy this image, with these further flags.
    Deploy(&'a str, &'a [String]),
    /// The daemon's Deployment exists.
    Deployed,
    /// It runs some other way, with `--controllers=*,takeover`.
    Elsewhere,
}

fn own(name: &str) -> Key {
    Key::new(GLOBAL_NAMESPACE, name)
}

/// What of a Subscription upstream would silently ignore.
fn additions(it: &Subscription) -> Vec<&'static str> {
    let (spec, config) = (&it.spec, it.spec.config.clone().unwrap_or_default());
    let overrides = config.replicas.is_some()
        || !config.args.is_empty()
        || config.priority_class_name.is_some()
        || !config.image_pull_secrets.is_empty()
        || config.mirror_images;
    let all = [
        (spec.version.is_some(), "a pin"),
        (overrides, "overrides"),
        (it.rejected_csvs().next().is_some(), "rejected versions"),
    ];
    all.into_iter().filter_map(|(is_used, what)| is_used.then_some(what)).collect()
}

fn is_unfinished_and_ours(plan: &InstallPlan) -> bool {
    !plan.csvs_by_subscription().is_empty() && plan.status.phase != Some(installplan::Phase::Complete)
}

impl Session {
    async fn upstream(&self) -> Result<Vec<Deployment>> {
        let mut all = Vec::new();
        for name in UPSTREAM {
            let found = self.client.get(&kind::DEPLOYMENT, &own(name)).await?;
            all.push(found.with_context(|| {
                format!("upstream OLM is not installed in namespace {GLOBAL_NAMESPACE}: there is no Deployment {name}")
            })?);
        }
        Ok(all)
    }

    async fn has_upstream_v1(&self) -> Result<bool> {
        Ok(self
            .client
            .get::<Partial>(&kind::NAMESPACE, &Key::cluster(olm_api::takeover::V1_NAMESPACE))
            .await?
            .is_some())
    }

    async fn scale(&self, name: &str, replicas: u64, annotations: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}});
        if found(self.client.patch(&kind::DEPLOYMENT, &own(name), &patch).await)?.is_none() {
            return Ok(());
        }
        self.wait(|| async {
            let live: Deployment = self.client.get(&kind::DEPLOYMENT, &own(name)).await?.unwrap_or_default();
            let selector: Vec<_> = live.match_labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
            let pods: Vec<Pod> = self.all(&kind::POD, GLOBAL_NAMESPACE, &selector.join(",")).await?;
            let waiting = if replicas == 0 {
                (!pods.is_empty()).then(|| format!("the pods of {name} to stop"))
            } else {
                live.waiting_for()
            };
            Ok(waiting.map_or(Ok(()), |it| Err(pods.iter().find_map(Pod::startup_problem).unwrap_or(it))))
        })
        .await
    }

    /// Checks the cluster, and says what a takeover will do.
    pub async fn plan_takeover(&self, daemon: &Daemon<'_>) -> Result<Vec<String>> {
        self.upstream().await?;
        let is_openshift = self.client.discover("config.openshift.io/v1", "ClusterVersion").await?.is_some();
        ensure!(!is_openshift, "on OpenShift the cluster manages OLM itself, and would start it again");
        let is_deployed = self.client.get::<Partial>(&kind::DEPLOYMENT, &own(DAEMON)).await?.is_some();
        let start = match daemon {
            Daemon::Deploy(image, _) => format!("deploy {image}, and wait until it runs"),
            Daemon::Deployed if is_deployed => format!("turn on the takeover controller of Deployment {DAEMON}"),
            Daemon::Deployed => {
                bail!("the daemon is not deployed; give --image, or --no-deploy if it runs as a static pod")
            }
            Daemon::Elsewhere => "rely on a daemon that runs with --controllers=*,takeover".into(),
        };
        let all = self.installed("").await?;
        let troubled = all
            .iter()
            .filter(|it| it.troubled && it.name != "packageserver")
            .map(|it| format!("note: {} is in trouble already: {}", it.key(), it.cause));
        let steps = [
            start,
            format!("stop {}", UPSTREAM.join(" and ")),
            "update OLM's CRDs, which gain optional fields".into(),
            "retire upstream's package server, catalog pods and unpack leftovers".into(),
            format!(
                "check the {} operator(s), none of which is restarted",
                all.iter().filter(|it| it.name != "packageserver").count()
            ),
        ];
        Ok(steps.into_iter().chain(troubled).collect())
    }

    async fn deploy(&self, daemon: &Daemon<'_>) -> Result<()> {
        let mut more = Vec::new();
        if let Daemon::Deploy(image, flags) = daemon {
            ensure!(
                image.chars().all(|c| c.is_ascii_alphanumeric() || "./:@_-[]".contains(c)),
                "{image:?} is no image"
            );
            more.extend_from_slice(flags);
            for object in document::all("olm.yaml", QUICKSTART.replace(STOCK_IMAGE, image).as_bytes())? {
                let kind = self
                    .client
                    .discover(object.text("/apiVersion"), object.text("/kind"))
                    .await?
                    .context("a kind of the manifests is not served")?;
                // The stock namespaces, groups and catalog are the cluster's own by now.
                if kind != kind::NAMESPACE && kind.group() != kind::CSV.group() {
                    self.client.apply(&kind, &object).await?;
                }
            }
        }
        let Some(mut live) = self
            .client
            .get::<Value>(&kind::DEPLOYMENT, &own(DAEMON))
            .await?
            .filter(|_| !matches!(daemon, Daemon::Elsewhere))
        else {
            return Ok(());
        };
        let containers = live.slot(&["spec", "template", "spec", "containers"]);
        for arguments in containers.items().iter_mut().take(1).map(|it| it.slot(&["args"]).items()) {
            let has_list = arguments.iter().any(|it| it.text("").starts_with("--controllers"));
            more.extend(
                arguments
                    .iter()
                    .all(|it| !it.text("").contains("takeover"))
                    .then(|| format!("--controllers={}takeover", if has_list { "" } else { "*," })),
            );
            arguments.extend(more.drain(..).map(Value::from));
        }
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        self.client.patch(&kind::DEPLOYMENT, &own(DAEMON), &patch).await?;
        self.scale(DAEMON, live["spec"]["replicas"].as_u64().unwrap_or(1).max(1), json!({})).await
    }

    async fn package_server(&self) -> Result<Result<String, String>> {
        let live: olm_api::builtin::ApiService = self
            .client
            .get(&kind::API_SERVICE, &Key::cluster(olm_api::takeover::API_SERVICE))
            .await?
            .unwrap_or_default();
        let serves = live.status.conditions.is_true("Available") && self.packages(GLOBAL_NAMESPACE).await.is_ok();
        Ok(if serves {
            Ok(live.spec.text("/service/name").into())
        } else {
            Err("PackageManifests to be served".into())
        })
    }

    /// The daemon starts first, and stays idle while upstream runs, so a daemon that cannot start costs nothing.
    pub async fn take_over(&self, daemon: &Daemon<'_>, report: &dyn Fn(&str)) -> Result<()> {
        let healthy: BTreeSet<_> = self
            .installed("")
            .await?
            .iter()
            .filter(|it| it.ready && it.subscription.is_some())
            .map(|it| it.key())
            .collect();
        report("Starting the daemon");
        self.deploy(daemon).await?;
        report("Stopping upstream OLM");
        // The fields that the daemon writes must exist before it acts.
        let crds = if self.has_upstream_v1().await? { olm_api::crd::all_but_v1() } else { olm_api::crd::all() };
        for crd in crds {
            self.client.apply(&kind::CRD, &crd).await?;
        }
        for Deployment { metadata, spec, .. } in self.upstream().await? {
            let before = spec["replicas"].as_u64().filter(|it| *it > 0).map(|it| json!({REPLICAS: it.to_string()}));
            self.scale(&metadata.name, 0, before.unwrap_or(json!({}))).await?;
        }
        report("Waiting for the daemon to take over");
        self.wait(|| async {
            let all = self.installed("").await?;
            let is_seen = |it: &&crate::installed::Installed| {
                it.subscription.as_ref().is_none_or(|it| it.status.observed_generation > 0)
            };
            Ok(
                match all.iter().find(|it| {
                    !is_seen(it) || (healthy.contains(&it.key()) && !it.ready) || it.key() == own("packageserver")
                }) {
                    Some(it) if it.name == "packageserver" => {
                        Err("upstream's package server to be retired; the daemon needs --controllers=*,takeover".into())
                    }
                    Some(it) => Err(format!("{} to be taken up: {}", it.key(), it.cause)),
                    None => self.package_server().await?.map(drop),
                },
            )
        })
        .await
    }

    /// Checks that upstream can run the cluster again, and says what going back will do.
    pub async fn plan_return(&self) -> Result<Vec<String>> {
        self.upstream().await?;
        let subscriptions: Vec<Subscription> = self.all(&kind::SUBSCRIPTION, "", "").await?;
        let mut causes: Vec<_> = subscriptions
            .iter()
            .flat_map(|it| {
                additions(it).into_iter().map(|what| format!("Subscription {} uses {what}", it.metadata.key()))
            })
            .collect();
        let extensions: Vec<ClusterExtension> =
            if self.has_upstream_v1().await? { Vec::new() } else { self.all(&kind::CLUSTER_EXTENSION, "", "").await? };
        causes
            .extend(extensions.iter().map(|it| format!("ClusterExtension {} would have no manager", it.metadata.name)));
        ensure!(causes.is_empty(), "upstream OLM cannot carry on from here: {}", causes.join("; "));
        let plans: Vec<InstallPlan> = self.all(&kind::INSTALL_PLAN, "", "").await?;
        let deleted = plans
            .iter()
            .filter(|it| is_unfinished_and_ours(it))
            .map(|it| format!("delete InstallPlan {}, which upstream will plan again", it.metadata.key()));
        Ok([format!("stop {DAEMON}")]
            .into_iter()
            .chain(deleted)
            .chain([format!("start {}, and upstream's package server", UPSTREAM.join(" and "))])
            .collect())
    }

    pub async fn give_back(&self, report: &dyn Fn(&str)) -> Result<()> {
        report("Stopping the daemon");
        self.scale(DAEMON, 0, json!({})).await?;
        // A daemon that runs elsewhere goes idle as soon as it sees this.
        let upstream = self.upstream().await?;
        let wanted = |it: &Deployment| it.metadata.annotation(REPLICAS).parse().unwrap_or(1);
        report("Starting upstream OLM");
        self.scale(UPSTREAM[0], wanted(&upstream[0]), json!({})).await?;
        for plan in
            self.all::<InstallPlan>(&kind::INSTALL_PLAN, "", "").await?.iter().filter(|it| is_unfinished_and_ours(it))
        {
            self.client.delete(&kind::INSTALL_PLAN, &plan.metadata).await?;
        }
        let plans: Vec<InstallPlan> = self.all(&kind::INSTALL_PLAN, "", "").await?;
        for Subscription { metadata, mut status, .. } in self.all(&kind::SUBSCRIPTION, "", "").await? {
            // Upstream would keep these as they are for ever.
            status
                .conditions
                .retain(|it| !["Ready", "Reconciling", "Stalled", "OperatorUnhealthy"].contains(&it.type_.as_str()));
            let mut patch = json!({"conditions": status.conditions, "observedGeneration": null});
            if status.install_plan_ref.is_some_and(|own| plans.iter().all(|it| it.metadata.uid != own.uid)) {
                let state = (status.installed_csv.is_some()).then_some(olm_api::subscription::State::AtLatestKnown);
                patch = json!({"conditions": null, "observedGeneration": null, "installPlanRef": null, "installplan": null, "currentCSV": status.installed_csv, "state": state});
            }
            self.client.patch_status(&kind::SUBSCRIPTION, &metadata.key(), &json!({"status": patch})).await?;
        }
        let saved: Value =
            self.client.get(&kind::CONFIG_MAP, &own(olm_api::takeover::RECORD)).await?.unwrap_or_default();
        let registered =
            self.client.get::<Partial>(&kind::API_SERVICE, &Key::cluster(olm_api::takeover::API_SERVICE)).await?;
        if let Some(ours) = registered.filter(|it| it.metadata.label(labels::OWNER).is_empty()) {
            self.client.delete(&kind::API_SERVICE, &ours.metadata).await?;
        }
        if let Ok(csv) = serde_json::from_str(saved.text("/data/packageserver")) {
            self.create_if_absent(&csv).await?;
        }
        self.scale(UPSTREAM[1], wanted(&upstream[1]), json!({})).await
    }
}
