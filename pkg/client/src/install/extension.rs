//! Installs a package of a ClusterCatalog, with a ClusterExtension.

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

use super::{Declaration, Order, Start, Transaction, placement};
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
        "namespace": order.namespace,
        "source": {"sourceType": SourceType::Catalog, "catalog": filter},
        "install": {"dependencies": Dependencies::Install},
        "config": inline.map(|inline| json!({"configType": ConfigType::Inline, "inline": inline})),
        "approval": order.manual.then_some(Approval::Manual),
        "onFailure": order.on_failure,
    });
    manifest(&kind::CLUSTER_EXTENSION, Key::cluster(&listed.package_name), spec)
}

/// An extension as an order asks for it.
struct Draft {
    manifest: Value,
    watch: Vec<String>,
    /// Its extension has a namespace, even where the manifest leaves that to the daemon.
    scene: Scene,
}

impl Session {
    pub(super) async fn plan_extension(&self, listed: &Listed, order: &Order) -> Result<Transaction> {
        let package = &listed.package_name;
        let view = self.view(order.namespace.as_ref().unwrap_or(&self.namespace)).await?;
        let Draft { mut manifest, watch, scene } = self.draft(listed, order, &view).await?;
        let namespace = scene.extension.spec.namespace.clone();

        if let Some(same) = view.extension_of(package).or(view.extension(package)) {
            if !json::covers(&json::of(&same.spec), &manifest["spec"]) {
                bail!(Refused::new(
                    format!("ClusterExtension {} exists with other settings", same.metadata.name),
                    "change it with `kubectl olm upgrade` or `kubectl olm set`",
                ));
            }

            let home = if same.spec.namespace.is_empty() { &namespace } else { &same.spec.namespace };
            return Ok(Transaction::resuming(OlmApi::V1, Key::new(home, &same.metadata.name)));
        }
        self.check_not_in_v0(package, &view).await?;

        let mut needed = watch.clone();
        needed.push(namespace.clone());
        let mut manifests = self.missing_namespaces(&needed).await?;

        // The daemon makes the namespace of an extension that names none. One that exists has to be named.
        let is_own_namespace = |missing: &Value| Key::of(missing).name == namespace;
        let is_left_to_daemon = order.namespace.is_none() && manifests.iter().any(is_own_namespace);
        if is_left_to_daemon {
            manifests.retain(|missing| !is_own_namespace(missing));
        } else {
            manifest["spec"]["namespace"] = namespace.as_str().into();
        }

        manifests.push(manifest);

        let choices = scene.with_dependencies(&scene.choose(None)?, &view)?;
        let mut preview = scene.outline(&choices, &view);
        let fetched = self.fetch_for_extension(&scene, &choices, &view).await?;
        self.examine(&mut preview, &view, &fetched, Checks::Enforced).await?;

        Ok(Transaction {
            api: OlmApi::V1,
            namespace,
            name: package.clone(),
            watch,
            manifests,
            preview,
            ..Transaction::default()
        })
    }

    pub(super) async fn declare_extension(&self, listed: &Listed, order: &Order) -> Result<Declaration> {
        let draft = self.draft(listed, order, &View::default()).await?;

        let mut manifests = Vec::from_iter(order.namespace.as_deref().and_then(placement::declared_namespace));
        manifests.push(draft.manifest);
        Ok(Declaration { manifests, warnings: Vec::new() })
    }

    async fn draft(&self, listed: &Listed, order: &Order, view: &View) -> Result<Draft> {
        let start = self.start(listed, order).await?;

        let unplaced: ClusterExtension = json::decode(&extension_manifest(listed, &start, order, &[]))?;
        let mut scene = self.extension_scene(unplaced, view).await?;
        self.settle_namespace(&mut scene, &start.as_choice(listed)).await?;

        let modes = self.install_modes(listed, &start.channel, &start.bundle.name).await?;
        let watch = placement::choose_targets(&scene.extension.spec.namespace, order.watch.as_deref(), None, &modes)?;

        let manifest = extension_manifest(listed, &start, order, &watch);
        scene.extension.spec.config = json::decode(&manifest["spec"]["config"])?;
        Ok(Draft { manifest, watch, scene })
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
