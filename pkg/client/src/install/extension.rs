//! Installs a package of a ClusterCatalog with a ClusterExtension, and has what any new extension needs.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension, Key, Subscription,
    clustercatalog::NAME_LABEL,
    extension::{ConfigType, Dependencies, SourceType},
    installplan::Approval,
    json, kind,
};
use olm_resolver::Installed;
use serde_json::{Value, json};

use super::{Declaration, Order, Start, Transaction, chart, placement};
use crate::{
    OlmApi, Session, manifest,
    packages::Listed,
    preview::{Checks, Refused, View, extensions::Scene},
};

/// The extension for an order. It follows only the catalog that was chosen, as a Subscription does.
fn extension_manifest(listed: &Listed, start: &Start, order: &Order, watch: &[String]) -> Value {
    let filter = json!({
        "packageName": listed.package_name,
        "channels": [start.channel],
        "version": order.version,
        "selector": {"matchLabels": {NAME_LABEL: listed.catalog().name}},
    });
    let inline = match watch {
        [] => None,
        [only] => Some(json!({"watchNamespace": only})),
        several => Some(json!({"watchNamespaces": several})),
    };

    let spec = json!({
        "source": {"sourceType": SourceType::Catalog, "catalog": filter},
        "install": {"dependencies": Dependencies::Install},
        "config": inline.map(|inline| json!({"configType": ConfigType::Inline, "inline": inline})),
    });
    manifest_with(spec, &listed.package_name, order)
}

/// An extension with this spec, and with what an order says of any extension.
pub(super) fn manifest_with(mut spec: Value, package: &str, order: &Order) -> Value {
    let ordered = json!({
        "namespace": order.namespace,
        "serviceAccount": order.service_account.as_ref().map(|name| json!({"name": name})),
        "releaseName": order.chart.release_name,
        "approval": order.manual.then_some(Approval::Manual),
        "onFailure": order.on_failure,
        "upgrades": order.upgrades,
    });
    json::merge(&mut spec, &ordered);

    let name = order.chart.name.as_deref().unwrap_or(package);
    let mut extension = manifest(&kind::CLUSTER_EXTENSION, Key::cluster(name), spec);

    // This comes last, since `manifest` drops every null, and among a chart's values one means something.
    if let Some(config) = order.chart.config() {
        extension["spec"]["config"] = json::of(&config);
    }
    extension
}

/// Whether the daemon may make the namespace. It makes an empty one, so not if the order names something in it.
fn leaves_namespace_open(order: &Order) -> bool {
    let names_objects =
        order.service_account.is_some() || order.chart.secret_name.is_some() || !order.chart.values_from.is_empty();

    order.namespace.is_none() && !names_objects
}

/// `namespace` is the one that the extension will have.
pub(super) fn declaration(mut extension: Value, namespace: &str, order: &Order) -> Declaration {
    let mut manifests = Vec::new();

    if !leaves_namespace_open(order) {
        extension["spec"]["namespace"] = namespace.into();
        manifests.extend(placement::declared_namespace(namespace));
    }

    manifests.push(extension);
    Declaration { manifests, warnings: Vec::new() }
}

/// Whether an extension has all that a manifest asks for. A chart's values must be the same, with none to spare.
fn has_settings_of(extension: &ClusterExtension, manifest: &Value, order: &Order) -> bool {
    let has_same_values = order.chart.config().is_none_or(|config| config.inline == *extension.inline_config());

    has_same_values && json::covers(&json::of(&extension.spec), &manifest["spec"])
}

/// An extension as an order asks for it.
struct Draft {
    manifest: Value,
    watch: Vec<String>,
    is_chart: bool,
    /// Its extension has a namespace, even where the manifest leaves that to the daemon.
    scene: Scene,
}

impl Session {
    pub(super) async fn plan_extension(&self, listed: &Listed, order: &Order) -> Result<Transaction> {
        let view = self.view(order.namespace.as_ref().unwrap_or(&self.namespace)).await?;
        let Draft { manifest, watch, is_chart, scene } = self.draft(listed, order, &view).await?;

        let mut transaction = self.place_extension(manifest, &scene.extension, watch, order, &view).await?;
        transaction.chart = is_chart;
        if transaction.resumes {
            return Ok(transaction);
        }

        let choices = scene.with_dependencies(&scene.choose(None)?, &view)?;
        let mut preview = scene.outline(&choices, &view);
        let fetched = self.fetch_for_extension(&scene, &choices, &view).await?;
        self.examine(&mut preview, &view, &fetched, Checks::Enforced).await?;

        Ok(Transaction { preview, rendering: fetched.into_rendering(&listed.package_name), ..transaction })
    }

    /// The transaction that creates an extension, without its preview. `extension` is the manifest with a namespace.
    pub(super) async fn place_extension(
        &self,
        mut manifest: Value,
        extension: &ClusterExtension,
        watch: Vec<String>,
        order: &Order,
        view: &View,
    ) -> Result<Transaction> {
        let package = extension.package();
        let name = extension.metadata.name.clone();
        let namespace = extension.spec.namespace.clone();

        // A chart can have several releases, but the user must ask for another by its name.
        let of_package = if order.chart.name.is_some() { None } else { view.extension_of(package) };

        if let Some(same) = view.extension(&name).or(of_package) {
            if same.package() != package {
                let cause = format!("ClusterExtension {name} exists, and installs {}", same.package());
                bail!(Refused::new(cause, "uninstall that, or for a chart choose another name (--name)"));
            }
            if !has_settings_of(same, &manifest, order) {
                bail!(Refused::new(
                    format!("ClusterExtension {} exists with other settings", same.metadata.name),
                    "change it with `kubectl olm upgrade` or `kubectl olm set`",
                ));
            }

            let home = if same.spec.namespace.is_empty() { &namespace } else { &same.spec.namespace };
            return Ok(Transaction::resuming(OlmApi::V1, Key::new(home, &same.metadata.name)));
        }
        self.check_not_in_v0(package, view).await?;

        let mut needed = watch.clone();
        needed.push(namespace.clone());
        let mut manifests = self.missing_namespaces(&needed).await?;

        // The daemon makes the namespace of an extension that names none. One that exists has to be named.
        let is_own_namespace = |missing: &Value| Key::of(missing).name == namespace;
        if leaves_namespace_open(order) && manifests.iter().any(is_own_namespace) {
            manifests.retain(|missing| !is_own_namespace(missing));
        } else {
            manifest["spec"]["namespace"] = namespace.as_str().into();
        }

        manifests.push(manifest);
        Ok(Transaction { api: OlmApi::V1, namespace, name, watch, manifests, ..Transaction::default() })
    }

    pub(super) async fn declare_extension(&self, listed: &Listed, order: &Order) -> Result<Declaration> {
        let draft = self.draft(listed, order, &View::default()).await?;

        Ok(declaration(draft.manifest, &draft.scene.extension.spec.namespace, order))
    }

    async fn draft(&self, listed: &Listed, order: &Order, view: &View) -> Result<Draft> {
        let start = self.start(listed, order).await?;
        self.check_signature(listed, &start.bundle.name).await?;

        let unplaced: ClusterExtension = json::decode(&extension_manifest(listed, &start, order, &[]))?;
        let mut scene = self.extension_scene(unplaced, view).await?;
        self.settle_namespace(&mut scene, &start.as_choice(listed)).await?;

        if self.offers_chart(listed, &start.bundle).await? {
            chart::check_order(order, true)?;

            let manifest = extension_manifest(listed, &start, order, &[]);
            return Ok(Draft { manifest, watch: Vec::new(), is_chart: true, scene });
        }
        order.chart.check_unused(&listed.package_name)?;

        let modes = self.install_modes(listed, &start.channel, &start.bundle.name).await?;
        let watch = placement::choose_targets(&scene.extension.spec.namespace, order.watch.as_deref(), None, &modes)?;

        let manifest = extension_manifest(listed, &start, order, &watch);
        scene.extension.spec.config = json::decode(&manifest["spec"]["config"])?;
        Ok(Draft { manifest, watch, is_chart: false, scene })
    }

    /// A package that OLM v0 installs, in any namespace, cannot also be an extension.
    async fn check_not_in_v0(&self, package: &str, view: &View) -> Result<()> {
        let subscriptions: Vec<Subscription> = self.list_if_allowed(&kind::SUBSCRIPTION, "", "").await?;
        let subscription = subscriptions.iter().find(|subscription| subscription.spec.name == package);
        let csv = view.census.csvs.iter().find(|csv| Installed::of(csv, None).package == package);

        let rival = match (subscription, csv) {
            (Some(subscription), _) => format!("Subscription {}", subscription.metadata.key()),
            (None, Some(csv)) => format!("ClusterServiceVersion {}", csv.metadata.key()),
            (None, None) => return Ok(()),
        };
        bail!(Refused::new(
            format!("{rival} installs it already"),
            format!("move it with `kubectl olm migrate {package}`, or uninstall it first"),
        ))
    }
}
