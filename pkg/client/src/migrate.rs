//! Moves a running operator from a Subscription to a ClusterExtension, and back, without restarting it.
//!
//! The daemon does the moving. Each write here can be repeated, so an interrupted migration is simply run again.
//! `selection` says which operators are meant and which cannot move, and `translation` makes the other API's objects.

mod selection;
#[cfg(test)]
mod tests;
mod translation;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{
    CatalogSource, ClusterCatalog, Json, Key, OperatorGroup, csv,
    extension::{ADOPTED, HANDS_OVER},
    field, kind,
};
pub use selection::select;
use serde_json::{Value, json};
use translation::Origin;

use crate::{
    Check, Failure, OlmApi, Session,
    installed::{Installed, State},
    packages,
};

/// The move of one operator to the other API.
pub struct Migration {
    pub from: Installed,
    /// The objects that stand for it in the other API, in the order in which to create them.
    pub manifests: Vec<Value>,
}

/// The name of a ClusterCatalog with the image of a CatalogSource.
enum Counterpart {
    Existing(String),
    New(String),
}

/// The objects that several migrations create, each once. Operators from one catalog share a ClusterCatalog.
pub fn distinct_manifests(migrations: &[Migration]) -> Result<Vec<Value>> {
    let mut manifests: Vec<Value> = Vec::new();

    for object in migrations.iter().flat_map(|migration| &migration.manifests) {
        let kind = object.text("/kind");
        let key = Key::of(object);

        match manifests.iter().find(|other| other.text("/kind") == kind && Key::of(other) == key) {
            None => manifests.push(object.clone()),
            Some(other) if other == object => {}
            Some(_) => bail!("two catalogs would become {kind} {key}; migrate one package at a time"),
        }
    }
    Ok(manifests)
}

impl Session {
    /// Writes nothing. `all` is everything that is installed.
    pub async fn plan_migration(&self, install: &Installed, all: &[Installed]) -> Result<Migration> {
        if let Some(begun) = selection::interrupted_migration(install, all)? {
            return Ok(Migration { from: begun.clone(), manifests: Vec::new() });
        }
        let Some(subscription) = &install.subscription else {
            bail!("{} has no Subscription, so no catalog to follow", install.name);
        };

        let mut groups: Vec<OperatorGroup> = self.list(&kind::OPERATOR_GROUP, &install.namespace, "").await?;
        let group = groups.pop().unwrap_or_default();
        let source: Option<CatalogSource> =
            self.client.get(&kind::CATALOG_SOURCE, &subscription.spec.catalog()).await?;
        let offered = self.packages(&install.namespace).await?;

        let refusal = format!("{} cannot be migrated", install.package);
        let candidate =
            selection::Candidate { install, group: &group, source: source.as_ref(), all, offered: &offered };
        let obstacles = candidate.obstacles();
        let source = match source {
            Some(source) if obstacles.is_empty() => source,
            _ => bail!("{refusal}: {}", obstacles.join("; ")),
        };

        let mut manifests = Vec::new();
        let catalog_name = match self.counterpart(&source).await.context(refusal.clone())? {
            Counterpart::Existing(name) => name,
            Counterpart::New(name) => {
                manifests.push(translation::cluster_catalog(&source, &name));
                name
            }
        };
        manifests.push(translation::extension(install, subscription, &group, &catalog_name));

        // The CRDs have rules of their own, and only the API server can apply those.
        let dry_run = Session { client: self.client.dry_run(), ..self.clone() };
        for object in &manifests {
            dry_run.create_if_absent(object).await.context(refusal.clone())?;
        }
        Ok(Migration { from: install.clone(), manifests })
    }

    /// The ClusterCatalog that is to supply a migrated operator.
    async fn counterpart(&self, source: &CatalogSource) -> Result<Counterpart> {
        let image = field::text(&source.spec.image);
        let key = source.metadata.key();
        let catalogs: Vec<ClusterCatalog> = self.list(&kind::CLUSTER_CATALOG, "", "").await?;

        let same =
            catalogs.iter().find(|catalog| catalog.spec.source.image.reference == image && catalog.is_available());
        if let Some(same) = same {
            return Ok(Counterpart::Existing(same.metadata.name.clone()));
        }

        // Whoever writes a namespace's catalog could otherwise supply the upgrades of every extension.
        ensure!(
            self.is_global(&key).await?,
            "catalog {key} serves only its own namespace, and a ClusterCatalog could supply any extension's upgrades; \
             if you trust {image} that far, make a ClusterCatalog of it first"
        );

        let is_taken = catalogs.iter().any(|catalog| catalog.metadata.name == key.name);
        Ok(Counterpart::New(if is_taken { format!("{}-{}", key.name, key.namespace) } else { key.name }))
    }

    /// Whether every namespace can use a catalog. The daemon has a flag for that, so another namespace's view is read.
    async fn is_global(&self, catalog: &Key) -> Result<bool> {
        let elsewhere = if catalog.namespace == "default" { "kube-system" } else { "default" };
        Ok(self.packages(elsewhere).await?.iter().any(|listed| listed.catalog() == *catalog))
    }

    /// Creates the extension, and waits until it has taken the operator over.
    pub async fn migrate(&self, migration: &Migration) -> Result<()> {
        for object in &migration.manifests {
            self.create_if_absent(object).await?;
        }
        self.wait(|| self.check_migrated(&migration.from)).await
    }

    async fn check_migrated(&self, from: &Installed) -> Result<Check<()>> {
        let mut installs = self.installed(&from.namespace).await?;
        installs.retain(|install| install.package == from.package);

        let extension = installs.iter().find(|install| install.api == OlmApi::V1);
        let extension = extension.context("the ClusterExtension has been deleted")?;
        let cause = field::text(&extension.cause);
        ensure!(extension.state != State::Stalled, Failure::NotReady(cause.into()));

        let is_v0_gone = installs.len() == 1 && !self.has_adopted_csv(extension).await?;
        if extension.is_ready() && is_v0_gone {
            return Ok(Check::Done(()));
        }
        Ok(Check::WaitingFor(format!("ClusterExtension {}: {}", extension.name, extension.detail())))
    }

    /// Whether the CSV that an extension takes over is still there. It is not listed as an install of its own.
    async fn has_adopted_csv(&self, extension: &Installed) -> Result<bool> {
        let csvs = self.csvs(&extension.namespace).await?;
        Ok(csvs.iter().any(|csv| csv.metadata.labels.contains_key(ADOPTED) && extension.has_csv(&csv.metadata.name)))
    }

    /// Writes nothing.
    pub async fn plan_revert(&self, install: &Installed) -> Result<Migration> {
        let Installed { name, package, namespace, .. } = install;
        let extension = install.extension.as_ref().with_context(|| format!("{name} is no ClusterExtension"))?;
        ensure!(extension.chart().is_none(), "{name} is a Helm chart, which a Subscription cannot install");
        let origin = Origin::of(extension).with_context(|| format!("{name} was not migrated from a Subscription"))?;

        ensure!(
            install.is_ready() || extension.hands_over(),
            "{package} cannot be reverted: it is not running and settled"
        );
        let catalog = origin.typed_spec()?.catalog().to_string();
        ensure!(
            extension.spec.source.catalog.channels.len() < 2,
            "{package} cannot be reverted: a Subscription follows one channel"
        );

        let csv_name = field::text(&install.csv);
        let offered = self.packages(namespace).await?;
        let offers = packages::offers(&offered, package, Some(&catalog))?;
        ensure!(
            offers.iter().any(|listed| listed.has_bundle(csv_name)),
            "{package} cannot be reverted: catalog {catalog} lacks {csv_name}"
        );

        let watch: Vec<String> = extension.watched_namespaces().into_iter().map(String::from).collect();
        let mut manifests = self.plan_placement(namespace, Some(&watch), &csv::Spec::default()).await?.manifests;
        manifests.push(translation::subscription(install, extension, origin)?);

        Ok(Migration { from: install.clone(), manifests })
    }

    /// Creates the Subscription, waits until it has taken the operator back, and deletes the extension.
    pub async fn revert(&self, Migration { from, manifests }: &Migration) -> Result<()> {
        let extension = from.extension.as_ref().context("there is no ClusterExtension")?;

        let patch = json!({"metadata": {"annotations": {HANDS_OVER: "true"}}});
        self.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &patch).await?;

        for object in manifests {
            self.create_if_absent(object).await?;
        }
        self.wait(|| self.advance_revert(from)).await?;

        self.client.delete(&kind::CLUSTER_EXTENSION, &extension.metadata).await?;
        self.wait_gone(&kind::CLUSTER_EXTENSION, &extension.metadata).await
    }

    /// Approves the plan for the version that runs already, and says whether the Subscription is ready.
    async fn advance_revert(&self, from: &Installed) -> Result<Check<()>> {
        let installs = self.installed(&from.namespace).await?;
        let subscribed = installs.iter().find(|install| install.api == OlmApi::V0 && install.package == from.package);
        let subscribed = subscribed.context("the Subscription has been deleted")?;

        if let Some(pending) = &subscribed.pending
            && let [only_csv] = pending.csvs.as_slice()
            && from.has_csv(only_csv)
        {
            self.approve_if_unchanged(&Key::new(&from.namespace, &pending.plan), &pending.fingerprint).await?;
        }

        if subscribed.is_ready() {
            return Ok(Check::Done(()));
        }
        Ok(Check::WaitingFor(format!("Subscription {}: {}", subscribed.key(), subscribed.detail())))
    }
}
