//! Works out what installing a package takes, and then creates it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use olm_api::{
    ClusterExtension, Csv, Json, Key, OperatorGroup, Subscription,
    builtin::{Crd, Partial},
    csv, field,
    installplan::Change,
    json, kind,
};
use olm_catalog::{Content, Range, bundle::is_crd, property};
use olm_render::{changes, group::mode_fault};
use olm_resolver::{Choice, Input, Installed, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Session, manifest, obstacles::Arrival, packages::Listed, stated};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    pub channel: String,
    /// A pin.
    pub version: String,
    pub manual: bool,
    pub on_failure: String,
    /// Empty for the one that the package suggests, or else one named as the package.
    pub namespace: String,
    /// No namespaces means all. `None` takes the namespace's group, or else the widest that the package supports.
    pub watch: Option<Vec<String>>,
}

#[derive(Serialize)]
pub struct Planned {
    pub package: String,
    pub csv: String,
    pub version: String,
    pub channel: String,
    pub catalog: String,
    pub dependency: bool,
}

#[derive(Default, Serialize)]
pub struct Transaction {
    pub namespace: String,
    /// Of the Subscription, or else the CSV.
    pub name: String,
    pub watch: Vec<String>,
    pub packages: Vec<Planned>,
    pub changes: Vec<Change>,
    /// What is missing from the cluster, in the order in which to create it.
    pub manifests: Vec<Value>,
    pub partial: Vec<String>,
    /// What the daemon will wait for before it installs.
    pub warnings: Vec<String>,
    /// The same Subscription exists, so there is only its progress to follow.
    #[serde(skip)]
    pub resumes: bool,
}

pub fn default_namespace(package: &str, suggested: &str) -> String {
    if olm_api::meta::is_dns_label(suggested) { suggested.into() } else { package.replace('.', "-") }
}

pub(crate) fn targeting(namespace: &str, watch: &[String]) -> OperatorGroup {
    let mut group = OperatorGroup::default();
    group.metadata.namespace = namespace.into();
    group.status.namespaces = if watch.is_empty() { vec![String::new()] } else { watch.to_vec() };
    group
}

impl Session {
    /// Starts a transaction with the namespaces and the OperatorGroup that a CSV needs.
    pub(crate) async fn make_room(
        &self,
        namespace: &str,
        watch: Option<&[String]>,
        spec: &csv::Spec,
    ) -> Result<Transaction> {
        for name in watch.into_iter().flatten().map(String::as_str).chain([namespace]) {
            ensure!(
                olm_api::meta::is_dns_label(name),
                "{name:?} is no namespace name; use lower-case letters, digits and inner dashes"
            );
        }
        let groups: Vec<OperatorGroup> = self.all(&kind::OPERATOR_GROUP, namespace, "").await?;
        ensure!(
            groups.len() < 2,
            "namespace {namespace} has {} OperatorGroups, and must have one; delete the others",
            groups.len()
        );
        let existing = groups
            .first()
            .map(|it| if it.status.namespaces.is_empty() { &it.spec.target_namespaces } else { &it.status.namespaces });
        let existing: Option<BTreeSet<_>> =
            existing.map(|all| all.iter().filter(|it| !it.is_empty()).cloned().collect());
        let usual = if spec.supports(olm_api::csv::InstallModeType::AllNamespaces) || spec.install_modes.is_empty() {
            Vec::new()
        } else {
            vec![namespace.into()]
        };
        let targets =
            watch.map(|it| it.iter().cloned().collect()).or(existing.clone()).unwrap_or(usual.into_iter().collect());
        ensure!(
            existing.is_none_or(|it| it == targets),
            "the OperatorGroup of namespace {namespace} watches other namespaces; install into another, or leave out the namespaces to watch"
        );
        let watch = Vec::from_iter(targets);
        if let Some((_, fault)) =
            mode_fault(spec, &targeting(namespace, &watch)).filter(|_| !spec.install_modes.is_empty())
        {
            let supported: Vec<_> =
                spec.install_modes.iter().filter(|it| it.supported).map(|it| it.type_.as_str()).collect();
            bail!(
                "{fault}; it supports {}, so choose another namespace or other namespaces to watch",
                supported.join(", ")
            );
        }
        let mut manifests = Vec::new();
        for name in BTreeSet::from_iter(watch.iter().map(String::as_str).chain([namespace])) {
            // A user who may not read namespaces may not make them either.
            if matches!(self.client.get::<Partial>(&kind::NAMESPACE, &Key::cluster(name)).await, Ok(None)) {
                manifests.push(manifest(&kind::NAMESPACE, Key::cluster(name), Value::Null));
            }
        }
        let spec = json!({"targetNamespaces": (!watch.is_empty()).then_some(&watch)});
        manifests
            .extend(groups.is_empty().then(|| manifest(&kind::OPERATOR_GROUP, Key::new(namespace, namespace), spec)));
        Ok(Transaction { namespace: namespace.into(), watch, manifests, ..Transaction::default() })
    }

    pub(crate) async fn changes(&self, new: &Content, old: Option<&Csv>, is_global: bool) -> Vec<Change> {
        let mut live = BTreeMap::new();
        for name in new.objects.iter().filter(|it| is_crd(it)).map(|it| it.text("/metadata/name")) {
            live.extend(
                self.client
                    .get::<Crd>(&kind::CRD, &Key::cluster(name))
                    .await
                    .ok()
                    .flatten()
                    .map(|crd| (name, Arc::new(crd))),
            );
        }
        changes::of_bundle(new, old, is_global, |name| live.get(name).cloned())
    }

    /// What the resolver chooses for a new Subscription beside those that a namespace has, and whether that is exact.
    async fn choices(
        &self,
        visible: &[Listed],
        new: &Subscription,
        others: &[Subscription],
    ) -> Result<(Vec<Choice>, bool)> {
        let namespace = &new.metadata.namespace;
        let (csvs, extensions) =
            (self.csvs(namespace).await?, self.any::<ClusterExtension>(&kind::CLUSTER_EXTENSION, "", "").await?);
        if let Some(rival) = extensions.iter().find(|it| it.package() == new.spec.name) {
            bail!("package {} is installed by ClusterExtension {}", new.spec.name, rival.metadata.name);
        }
        let (sources, is_exact) = self.sources(visible, [new.spec.name.clone()].into()).await?;
        let owner = |csv: &Csv| {
            others
                .iter()
                .find(|it| field::text(&it.status.installed_csv) == csv.metadata.name)
                .map(|it| it.spec.name.as_str())
        };
        let current = csvs.iter().filter(|csv| !csvs.iter().any(|other| other.replaces(csv)));
        let mut installed: Vec<_> = current.map(|csv| Installed::of(csv, owner(csv))).collect();
        installed.extend(extensions.iter().filter_map(|it| Installed::of_extension(it, namespace)));
        let running = installed.iter().find(|it| it.package == new.spec.name).map(|it| it.name.clone());
        let input = Input {
            namespace: namespace.clone(),
            requests: vec![Request::of(new, running)],
            installed,
            sources,
            ..Input::default()
        };
        Ok((olm_resolver::resolve(&input).map_err(|failure| anyhow!(failure.message))?, is_exact))
    }

    /// Writes nothing.
    pub async fn plan_install(&self, listed: &Listed, order: &Order) -> Result<Transaction> {
        let (package, catalog, channel) = (&listed.package_name, listed.catalog(), listed.channel(&order.channel)?);
        let mut namespace = if order.namespace.is_empty() {
            default_namespace(package, listed.suggested_namespace())
        } else {
            order.namespace.clone()
        };
        let mut visible = self.packages(&namespace).await?;
        if visible.iter().all(|it| it.catalog() != catalog) {
            ensure!(order.namespace.is_empty(), "catalog {catalog} serves only its own namespace, not {namespace}");
            (visible, namespace) = (self.packages(&catalog.namespace).await?, catalog.namespace.clone());
        }
        if !order.version.is_empty() {
            Range::masterminds(&order.version).map_err(|cause| anyhow!(cause))?;
        }
        let spec = json!({"name": package, "channel": channel.name, "source": catalog.name, "sourceNamespace": catalog.namespace,
            "version": stated(&order.version), "installPlanApproval": order.manual.then_some("Manual"), "onFailure": stated(&order.on_failure)});
        let mut wanted = manifest(&kind::SUBSCRIPTION, Key::new(&namespace, package), spec);
        let (new, others): (Subscription, Vec<Subscription>) =
            (json::decode(&wanted)?, self.all(&kind::SUBSCRIPTION, &namespace, "").await?);
        if let Some(same) = others.iter().find(|it| it.spec.name == *package || it.metadata.name == *package) {
            ensure!(
                json::covers(&json::of(&same.spec), &wanted["spec"]),
                "Subscription {} exists with other settings; change it with `kubectl olm upgrade`",
                same.metadata.key()
            );
            return Ok(Transaction {
                namespace,
                name: same.metadata.name.clone(),
                resumes: true,
                ..Transaction::default()
            });
        }
        let (choices, is_exact) = self.choices(&visible, &new, &others).await?;
        let (mut contents, mut partial) = (Vec::new(), BTreeSet::new());
        for Choice { bundle, catalog, .. } in &choices {
            let from = visible
                .iter()
                .find(|it| it.package_name == bundle.package && it.catalog() == *catalog)
                .context("a package has left its catalog")?;
            let graph = self.graph(from, &bundle.name).await?;
            match graph.content(&bundle.name) {
                Some(content) => contents.push((bundle, content)),
                None => drop(partial.insert(graph.why_partial(&bundle.name))),
            }
        }
        let of_head = csv::Spec { install_modes: channel.head.install_modes.clone(), ..Default::default() };
        let spec =
            contents.iter().find(|(bundle, _)| bundle.package == *package).map_or(&of_head, |(_, it)| &it.csv.spec);
        let mut transaction = self.make_room(&namespace, order.watch.as_deref(), spec).await?;
        for (_, content) in &contents {
            if let Some((_, fault)) = mode_fault(&content.csv.spec, &targeting(&namespace, &transaction.watch)) {
                bail!("its dependency {} cannot run there: {fault}; choose other namespaces to watch", content.name());
            }
            transaction.changes.extend(self.changes(content, None, transaction.watch.is_empty()).await);
        }

        // Upstream OLM has none of these rules.
        if is_exact {
            let mut arrivals = Vec::new();
            for (bundle, content) in &contents {
                let choice = choices.iter().find(|choice| choice.bundle.name == bundle.name);
                let replaces = choice.and_then(|choice| choice.replaces.clone()).unwrap_or_default();
                arrivals.push(Arrival { content, properties: property::annotation(&bundle.properties), replaces });
            }
            transaction.warnings = self.check_install(targeting(&namespace, &transaction.watch), &arrivals).await?;
        }

        if !is_exact && (!order.version.is_empty() || !order.on_failure.is_empty()) {
            ensure!(order.on_failure.is_empty(), "upstream OLM has no onFailure");
            let start = choices.iter().find(|it| it.request.is_some()).map(|it| &it.bundle.name);
            json::merge(
                &mut wanted["spec"],
                &json!({"version": null, "startingCSV": start, "installPlanApproval": "Manual"}),
            );
            partial.insert("upstream OLM has no pins, so the version is held by Manual approval".into());
        }
        let planned = |it: &Choice| Planned {
            package: it.bundle.package.clone(),
            csv: it.bundle.name.clone(),
            version: it.bundle.version.to_string(),
            channel: it.channel.clone(),
            catalog: it.catalog.name.clone(),
            dependency: it.request.is_none(),
        };
        transaction.manifests.push(wanted);
        let (changes, packages) =
            (changes::arrange(std::mem::take(&mut transaction.changes)), choices.iter().map(planned).collect());
        Ok(Transaction {
            name: package.clone(),
            changes,
            packages,
            partial: partial.into_iter().collect(),
            ..transaction
        })
    }

    pub async fn commit(&self, transaction: &Transaction) -> Result<()> {
        for object in &transaction.manifests {
            match object.text("/kind") {
                "InstallPlan" => self.start_plan(object).await?,
                _ => self.create_if_absent(object).await?,
            }
        }
        Ok(())
    }
}
