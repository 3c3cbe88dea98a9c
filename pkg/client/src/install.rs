//! Works out what installing a package takes, and then creates it.
//!
//! Planning writes nothing, and gives a [`Transaction`] to show to the user. [`Session::commit`] carries it out.

mod placement;
mod resolution;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use olm_api::{
    Csv, Json, Key, Subscription,
    builtin::Crd,
    csv,
    field::non_empty,
    installplan::{Approval, Change},
    json, kind,
    subscription::OnFailure,
};
use olm_catalog::{Content, Range, bundle::is_crd, property};
use olm_render::{changes, group::mode_fault};
use olm_resolver::Choice;
pub(crate) use placement::default_namespace;
use resolution::Resolution;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Session, graph::Precision, manifest, obstacles::Arrival, packages::Listed};

/// What the user asks of an install.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    #[serde(deserialize_with = "non_empty")]
    pub channel: Option<String>,
    /// A pin: one version or a range.
    #[serde(deserialize_with = "non_empty")]
    pub version: Option<String>,
    /// Whether upgrades wait for approval.
    pub manual: bool,
    #[serde(deserialize_with = "non_empty")]
    pub on_failure: Option<OnFailure>,
    /// By default the one that the package suggests, or else one named as the package.
    #[serde(deserialize_with = "non_empty")]
    pub namespace: Option<String>,
    /// An empty list means all namespaces. `None` takes those of the namespace's group, or else the widest that the
    /// package supports.
    pub watch: Option<Vec<String>>,
}

/// One bundle that a transaction installs.
#[derive(Serialize)]
pub struct Planned {
    pub package: String,
    pub csv: String,
    pub version: String,
    pub channel: String,
    pub catalog: String,
    pub dependency: bool,
}

impl Planned {
    fn of(choice: &Choice) -> Self {
        Self {
            package: choice.bundle.package.clone(),
            csv: choice.bundle.name.clone(),
            version: choice.bundle.version.to_string(),
            channel: choice.channel.clone(),
            catalog: choice.catalog.name.clone(),
            dependency: choice.request.is_none(),
        }
    }
}

/// All that an install would do.
#[derive(Default, Serialize)]
pub struct Transaction {
    pub namespace: String,
    /// The name of the Subscription, or else of the CSV.
    pub name: String,
    /// An empty list means all namespaces.
    pub watch: Vec<String>,
    pub packages: Vec<Planned>,
    pub changes: Vec<Change>,
    /// What is missing from the cluster, in the order in which to create it.
    pub manifests: Vec<Value>,
    /// Why something could not be shown.
    pub partial: Vec<String>,
    /// What the daemon will wait for before it installs.
    pub warnings: Vec<String>,
    /// The same install exists, so there is only its progress to follow.
    #[serde(skip)]
    pub resumes: bool,
}

impl Transaction {
    pub(crate) fn resuming(namespace: String, name: &str) -> Self {
        Self { namespace, name: name.into(), resumes: true, ..Self::default() }
    }
}

/// The namespace to install into, and the packages that it can see.
struct Destination {
    namespace: String,
    visible: Vec<Listed>,
}

/// Fails unless the text is a version or a range that a Subscription can be pinned to.
pub(crate) fn check_pin(pin: &str) -> Result<()> {
    Range::masterminds(pin).map_err(|cause| anyhow!(cause))?;
    Ok(())
}

fn subscription_manifest(listed: &Listed, channel: &str, namespace: &str, order: &Order) -> Value {
    let catalog = listed.catalog();
    let approval = if order.manual { Some(Approval::Manual) } else { None };
    let spec = json!({
        "name": listed.package_name,
        "channel": channel,
        "source": catalog.name,
        "sourceNamespace": catalog.namespace,
        "version": order.version,
        "installPlanApproval": approval,
        "onFailure": order.on_failure,
    });

    manifest(&kind::SUBSCRIPTION, Key::new(namespace, &listed.package_name), spec)
}

/// Upstream OLM has no pins. The nearest thing is to start at the chosen version, and to approve no upgrade.
fn replace_pin_by_manual_approval(subscription: &mut Value, choices: &[Choice]) {
    let requested = choices.iter().find(|choice| choice.request.is_some());
    let starting_csv = requested.map(|choice| &choice.bundle.name);
    let patch = json!({"version": null, "startingCSV": starting_csv, "installPlanApproval": Approval::Manual});

    json::merge(&mut subscription["spec"], &patch);
}

impl Session {
    /// Writes nothing.
    pub async fn plan_install(&self, listed: &Listed, order: &Order) -> Result<Transaction> {
        let package = &listed.package_name;
        let channel = listed.channel(order.channel.as_deref())?;
        let Destination { namespace, visible } = self.destination(listed, order).await?;
        if let Some(pin) = &order.version {
            check_pin(pin)?;
        }

        let mut wanted = subscription_manifest(listed, &channel.name, &namespace, order);
        let subscription: Subscription = json::decode(&wanted)?;
        let existing: Vec<Subscription> = self.list(&kind::SUBSCRIPTION, &namespace, "").await?;

        if let Some(same) = existing.iter().find(|other| other.spec.name == *package || other.metadata.name == *package)
        {
            ensure!(
                json::covers(&json::of(&same.spec), &wanted["spec"]),
                "Subscription {} exists with other settings; change it with `kubectl olm upgrade`",
                same.metadata.key()
            );
            return Ok(Transaction::resuming(namespace, &same.metadata.name));
        }

        let Resolution { choices, precision } = self.resolve(&visible, &subscription, &existing).await?;
        let mut partial = BTreeSet::new();
        let arrivals = self.arrivals(&visible, &choices, &mut partial).await?;

        // Without the bundle's manifests, the install modes of the channel's head are the best guess.
        let of_head = csv::Spec { install_modes: channel.head.install_modes.clone(), ..csv::Spec::default() };
        let requested = arrivals.iter().find(|arrival| arrival.package == *package);
        let spec = requested.map_or(&of_head, |arrival| &arrival.content.csv.spec);

        let mut transaction = self.plan_placement(&namespace, order.watch.as_deref(), spec).await?;
        transaction.name = package.clone();
        transaction.packages = choices.iter().map(Planned::of).collect();
        transaction.changes = self.changes_of_arrivals(&transaction, &arrivals).await?;

        match precision {
            Precision::Exact => transaction.warnings = self.check_install(transaction.group(), &arrivals).await?,
            Precision::Forbidden => {}
            // This is upstream OLM, which has none of the rules that are checked above.
            Precision::Approximate => {
                ensure!(order.on_failure.is_none(), "upstream OLM has no onFailure");
                if order.version.is_some() {
                    replace_pin_by_manual_approval(&mut wanted, &choices);
                    partial.insert("upstream OLM has no pins, so the version is held by Manual approval".into());
                }
            }
        }

        transaction.manifests.push(wanted);
        transaction.partial = partial.into_iter().collect();
        Ok(transaction)
    }

    /// Creates what a transaction lists. It can be repeated if it is interrupted.
    pub async fn commit(&self, transaction: &Transaction) -> Result<()> {
        for object in &transaction.manifests {
            if object.text("/kind") == kind::INSTALL_PLAN.kind {
                self.start_plan(object).await?;
            } else {
                self.create_if_absent(object).await?;
            }
        }
        Ok(())
    }

    async fn destination(&self, listed: &Listed, order: &Order) -> Result<Destination> {
        let catalog = listed.catalog();
        let namespace = match &order.namespace {
            Some(namespace) => namespace.clone(),
            None => default_namespace(&listed.package_name, listed.suggested_namespace()),
        };

        let visible = self.packages(&namespace).await?;
        if visible.iter().any(|other| other.catalog() == catalog) {
            return Ok(Destination { namespace, visible });
        }

        // A catalog that is not global can only install into its own namespace.
        ensure!(order.namespace.is_none(), "catalog {catalog} serves only its own namespace, not {namespace}");
        let visible = self.packages(&catalog.namespace).await?;
        Ok(Destination { namespace: catalog.namespace, visible })
    }

    /// Fetches the manifests of the chosen bundles. For each that cannot be had, the reason is added to `partial`.
    async fn arrivals(
        &self,
        visible: &[Listed],
        choices: &[Choice],
        partial: &mut BTreeSet<String>,
    ) -> Result<Vec<Arrival>> {
        let mut arrivals = Vec::new();

        for Choice { bundle, catalog, replaces, .. } in choices {
            let listed = visible
                .iter()
                .find(|listed| listed.package_name == bundle.package && listed.catalog() == *catalog)
                .context("a package has left its catalog")?;

            let graph = self.graph(listed, Some(&bundle.name)).await?;
            let Some(content) = graph.content(&bundle.name) else {
                partial.insert(graph.why_partial(&bundle.name));
                continue;
            };

            arrivals.push(Arrival {
                package: bundle.package.clone(),
                content,
                properties: property::annotation(&bundle.properties),
                replaces: replaces.clone(),
            });
        }
        Ok(arrivals)
    }

    /// What the bundles add to the cluster. It fails if one of them cannot watch the transaction's namespaces.
    async fn changes_of_arrivals(&self, transaction: &Transaction, arrivals: &[Arrival]) -> Result<Vec<Change>> {
        let group = transaction.group();
        let mut all = Vec::new();

        for Arrival { content, .. } in arrivals {
            if let Some((_, fault)) = mode_fault(&content.csv.spec, &group) {
                bail!("its dependency {} cannot run there: {fault}; choose other namespaces to watch", content.name());
            }
            all.extend(self.changes(content, None, group.is_global()).await);
        }
        Ok(changes::arrange(all))
    }

    /// What a bundle changes in rights, CRDs and images. A CRD that cannot be read counts as new.
    pub(crate) async fn changes(&self, new: &Content, old: Option<&Csv>, is_global: bool) -> Vec<Change> {
        let mut live_crds = BTreeMap::new();

        for shipped in new.objects.iter().filter(|object| is_crd(object)) {
            let name = shipped.text("/metadata/name");
            if let Ok(Some(live)) = self.client.get::<Crd>(&kind::CRD, &Key::cluster(name)).await {
                live_crds.insert(name, Arc::new(live));
            }
        }
        changes::of_bundle(new, old, is_global, |name| live_crds.get(name).cloned())
    }
}
