//! Moves a running operator from a Subscription to a ClusterExtension, and back, without restarting it.
//!
//! The daemon does the moving. Each write here can be repeated, so an interrupted migration is simply run again.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use olm_api::{
    CatalogSource, ClusterCatalog, Json, Key, OperatorGroup, Subscription,
    clustercatalog::NAME_LABEL,
    extension::{ADOPTS, HANDS_OVER},
    field, json, kind,
};
use olm_runtime::GoDuration;
use serde_json::{Value, json};

use crate::{
    Session,
    installed::{Installed, V0, V1},
    manifest, stated,
};

/// On an extension: the Subscription that it came from.
const ORIGIN: &str = "olm.operatorframework.io/migrated-from";

/// The objects that stand for an install in the other API, in the order in which to create them.
pub struct Migration {
    pub from: Installed,
    pub manifests: Vec<Value>,
}

/// A ClusterCatalog with the image of a CatalogSource, by name.
enum Counterpart {
    Existing(String),
    New(String),
}

fn obstacles(
    it: &Installed,
    subscription: &Subscription,
    group: &OperatorGroup,
    source: Option<&CatalogSource>,
) -> Vec<&'static str> {
    let checks = [
        (!it.ready, "it is not running and settled"),
        (subscription.spec.has_failure_policy(), "OLM v1 has no onFailure; remove it first"),
        (
            subscription.rejected_csvs().next().is_some(),
            "OLM v1 has no rejected versions; pin the version and remove them first",
        ),
        (
            group.spec.target_namespaces.is_empty() && !group.is_global(),
            "its OperatorGroup selects namespaces by label, and OLM v1 needs a list",
        ),
        (source.is_none(), "its CatalogSource is gone"),
        (
            source.is_some_and(|it| it.spec.image.is_none() || it.spec.address.is_some()),
            "its catalog is no image, and a ClusterCatalog must be",
        ),
        (
            source.is_some_and(|it| !it.spec.secrets.is_empty()),
            "a ClusterCatalog has no pull secrets of its own; use the daemon's --global-pull-secret and remove spec.secrets",
        ),
        (
            source.is_some_and(|it| it.spec.grpc_pod_config.as_ref().is_some_and(|it| it.extract_content.is_some())),
            "its catalog's image is read by extractContent, which a ClusterCatalog lacks",
        ),
    ];
    checks.into_iter().filter_map(|(holds, why)| holds.then_some(why)).collect()
}

fn cluster_catalog(source: &CatalogSource, name: &str) -> Value {
    let interval = source
        .spec
        .update_strategy
        .iter()
        .flat_map(|it| &it.registry_poll)
        .find_map(|it| field::text(&it.interval).parse::<GoDuration>().ok());
    let minutes = interval
        .filter(|_| !field::text(&source.spec.image).contains('@'))
        .map(|it| it.0.as_secs().div_ceil(60).max(1));
    let spec = json!({"priority": source.spec.priority, "source": {"type": "Image", "image": {"ref": field::text(&source.spec.image), "pollIntervalMinutes": minutes}}});
    manifest(&kind::CLUSTER_CATALOG, Key::cluster(name), spec)
}

fn extension(it: &Installed, Subscription { spec, .. }: &Subscription, group: &OperatorGroup, catalog: &str) -> Value {
    let mut inline = match &group.status.namespaces[..] {
        _ if group.is_global() => json!({}),
        [only] => json!({"watchNamespace": only}),
        several => json!({"watchNamespaces": several}),
    };
    json::merge(
        &mut inline,
        &json!({"deploymentConfig": spec.config.clone().map(|it| olm_api::subscription::Config { selector: Value::Null, ..it })}),
    );
    // OLM v1 has no approvals. A pin at what runs asks for the same: nothing moves until someone says so.
    let version = if spec.is_manual() { &it.version } else { field::text(&spec.version) };
    let filter = json!({"packageName": spec.name, "version": stated(version), "channels": spec.channel.is_some().then_some([field::text(&spec.channel)]),
        "selector": {"matchLabels": {NAME_LABEL: catalog}}});
    // The two APIs have opposite defaults.
    let drift = if spec.repairs_drift() { "Repair" } else { "Ignore" };
    let wanted = json!({"namespace": it.namespace, "drift": drift, "source": {"sourceType": "Catalog", "catalog": filter},
        "serviceAccount": group.spec.service_account_name.is_some().then(|| json!({"name": group.spec.service_account_name})),
        "config": (inline != json!({})).then(|| json!({"configType": "Inline", "inline": inline}))});
    let mut extension = manifest(&kind::CLUSTER_EXTENSION, Key::cluster(&spec.name), wanted);
    extension["metadata"]["annotations"] =
        json!({ADOPTS: it.csv, ORIGIN: json!({"name": it.name, "spec": spec}).to_string()});
    extension
}

impl Session {
    /// Whether every namespace can use a catalog. The daemon has a flag for that, so another namespace's view is read.
    async fn is_global(&self, catalog: &Key) -> Result<bool> {
        let elsewhere = if catalog.namespace == "default" { "kube-system" } else { "default" };
        Ok(self.packages(elsewhere).await?.iter().any(|listed| listed.catalog() == *catalog))
    }

    /// The ClusterCatalog that is to supply a migrated operator.
    async fn counterpart(&self, source: &CatalogSource) -> Result<Counterpart> {
        let catalogs: Vec<ClusterCatalog> = self.all(&kind::CLUSTER_CATALOG, "", "").await?;
        let has_same_image =
            |catalog: &&ClusterCatalog| catalog.spec.source.image.reference == field::text(&source.spec.image);
        if let Some(same) = catalogs.iter().filter(has_same_image).find(|catalog| catalog.is_available()) {
            return Ok(Counterpart::Existing(same.metadata.name.clone()));
        }

        // Whoever writes a namespace's catalog could otherwise supply the upgrades of every extension.
        let key = source.metadata.key();
        ensure!(
            self.is_global(&key).await?,
            "catalog {key} serves only its own namespace, and a ClusterCatalog could supply any extension's upgrades; \
             if you trust {} that far, make a ClusterCatalog of it first",
            field::text(&source.spec.image)
        );

        let is_taken = catalogs.iter().any(|catalog| catalog.metadata.name == key.name);
        Ok(Counterpart::New(if is_taken { format!("{}-{}", key.name, key.namespace) } else { key.name }))
    }

    /// Writes nothing. `all` is everything that is installed.
    pub async fn plan_migration(&self, it: &Installed, all: &[Installed]) -> Result<Migration> {
        if let Some(begun) = all.iter().find(|other| other.package == it.package && other.api == V1) {
            let adopts = begun
                .extension
                .as_ref()
                .is_some_and(|it| !it.metadata.annotation(ADOPTS).is_empty() && !it.hands_over());
            ensure!(
                adopts && begun.namespace == it.namespace,
                "{} is installed by ClusterExtension {}; if a revert was interrupted, run it again",
                it.package,
                begun.name
            );
            return Ok(Migration { from: begun.clone(), manifests: Vec::new() });
        }
        let subscription = it
            .subscription
            .as_ref()
            .with_context(|| format!("{} has no Subscription, so no catalog to follow", it.name))?;
        let group =
            self.all::<OperatorGroup>(&kind::OPERATOR_GROUP, &it.namespace, "").await?.pop().unwrap_or_default();
        let source: Option<CatalogSource> =
            self.client.get(&kind::CATALOG_SOURCE, &subscription.spec.catalog()).await?;
        let mut causes = obstacles(it, subscription, &group, source.as_ref());
        if all.iter().filter(|other| other.package == it.package).count() > 1 {
            causes.push("it is installed in several namespaces, and OLM v1 installs a package once");
        }
        let offered = self.packages(&it.namespace).await?;
        let listed = offered
            .iter()
            .find(|listed| listed.package_name == it.package && listed.catalog() == subscription.spec.catalog());
        if !listed
            .is_some_and(|listed| listed.channels.iter().flat_map(|it| &it.entries).any(|entry| entry.name == it.csv))
        {
            causes.push("its catalog no longer has the installed version");
        }
        let (Some(source), true) = (source, causes.is_empty()) else {
            bail!("{} cannot be migrated: {}", it.package, causes.join("; "))
        };
        let counterpart = self.counterpart(&source).await;
        let manifests = match counterpart.with_context(|| format!("{} cannot be migrated", it.package))? {
            Counterpart::Existing(name) => vec![extension(it, subscription, &group, &name)],
            Counterpart::New(name) => vec![cluster_catalog(&source, &name), extension(it, subscription, &group, &name)],
        };
        for object in &manifests {
            Session { client: self.client.dry_run(), ..self.clone() }
                .create_if_absent(object)
                .await
                .with_context(|| format!("{} cannot be migrated", it.package))?;
        }
        Ok(Migration { from: it.clone(), manifests })
    }

    pub async fn migrate(&self, Migration { from, manifests }: &Migration) -> Result<()> {
        for object in manifests {
            self.create_if_absent(object).await?;
        }
        self.wait(|| async {
            let all = self.installed(&from.namespace).await?;
            let own: Vec<_> = all.iter().filter(|it| it.package == from.package).collect();
            let new = own.iter().find(|it| it.api == V1).context("the ClusterExtension has been deleted")?;
            ensure!(!new.stalled, crate::Failure::NotReady(new.cause.clone()));
            let old_is_gone = own.len() == 1
                && self.csvs(&from.namespace).await?.iter().all(|it| {
                    !it.metadata.labels.contains_key(olm_api::extension::ADOPTED) || it.metadata.name != new.csv
                });
            Ok(if new.ready && old_is_gone {
                Ok(())
            } else {
                Err(format!("ClusterExtension {}: {}", new.name, new.cause))
            })
        })
        .await
    }

    /// Writes nothing.
    pub async fn plan_revert(&self, it: &Installed) -> Result<Migration> {
        let extension = it.extension.as_ref().with_context(|| format!("{} is no ClusterExtension", it.name))?;
        let mut origin: Value = serde_json::from_str(extension.metadata.annotation(ORIGIN))
            .map_err(|_| anyhow!("{} was not migrated from a Subscription", it.name))?;
        ensure!(it.ready || extension.hands_over(), "{} cannot be reverted: it is not running and settled", it.package);
        let old: olm_api::subscription::Spec = json::decode(&origin["spec"])?;
        let filter = &extension.spec.source.catalog;
        ensure!(filter.channels.len() < 2, "{} cannot be reverted: a Subscription follows one channel", it.package);
        let offered = self.packages(&it.namespace).await?;
        let listed = crate::packages::offers(&offered, &it.package, &old.catalog().to_string())?;
        ensure!(
            listed.iter().flat_map(|it| &it.channels).flat_map(|it| &it.entries).any(|entry| entry.name == it.csv),
            "{} cannot be reverted: catalog {} lacks {}",
            it.package,
            old.catalog(),
            it.csv
        );
        let watch: Vec<_> = extension.watched_namespaces().into_iter().map(String::from).collect();
        let mut manifests = self.make_room(&it.namespace, Some(&watch), &Default::default()).await?.manifests;
        let pin =
            if old.is_manual() && field::text(&filter.version) == it.version { &old.version } else { &filter.version };
        let now = json!({"startingCSV": it.csv, "version": pin, "channel": filter.channels.first(), "config": null});
        json::merge(&mut origin["spec"], &now);
        json::merge(&mut origin["spec"], &json!({"rejectedCSVs": json::of(&extension.spec)["rejectedCSVs"]}));
        json::merge(&mut origin["spec"], &json!({"config": extension.inline_config()["deploymentConfig"]}));
        if extension.repairs_drift() != old.repairs_drift() {
            json::merge(&mut origin["spec"], &json!({"drift": extension.repairs_drift().then_some("Repair")}));
        }
        manifests.push(manifest(
            &kind::SUBSCRIPTION,
            Key::new(&it.namespace, origin.text("/name")),
            origin["spec"].clone(),
        ));
        Ok(Migration { from: it.clone(), manifests })
    }

    pub async fn revert(&self, Migration { from, manifests }: &Migration) -> Result<()> {
        let extension = from.extension.as_ref().context("there is no ClusterExtension")?;
        self.client
            .patch(
                &kind::CLUSTER_EXTENSION,
                &extension.metadata.key(),
                &json!({"metadata": {"annotations": {HANDS_OVER: "true"}}}),
            )
            .await?;
        for object in manifests {
            self.create_if_absent(object).await?;
        }
        self.wait(|| async {
            let all = self.installed(&from.namespace).await?;
            let new = all
                .iter()
                .find(|it| it.api == V0 && it.package == from.package)
                .context("the Subscription has been deleted")?;
            if let Some(pending) = new.pending.as_ref().filter(|it| it.csvs == [from.csv.clone()]) {
                self.approve_if_unchanged(&Key::new(&from.namespace, &pending.plan), &pending.fingerprint).await?;
            }
            Ok(if new.ready { Ok(()) } else { Err(format!("Subscription {}: {}", new.key(), new.cause)) })
        })
        .await?;
        self.client.delete(&kind::CLUSTER_EXTENSION, &extension.metadata).await?;
        self.wait_gone(&kind::CLUSTER_EXTENSION, &extension.metadata).await
    }
}
