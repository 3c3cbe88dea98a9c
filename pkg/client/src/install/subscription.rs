//! Installs a package of a CatalogSource, with a Subscription.

use anyhow::{Result, bail, ensure};
use olm_api::{Key, OperatorGroup, Subscription, installplan::Approval, json, kind};
use serde_json::{Value, json};

use super::{Declaration, Order, Start, Transaction, default_namespace, placement};
use crate::{
    OlmApi, Session,
    graph::Precision,
    manifest,
    packages::Listed,
    preview::{Checks, Refused},
};

/// The Subscription for an order.
fn subscription_manifest(listed: &Listed, start: &Start, namespace: &str, order: &Order) -> Result<Value> {
    let catalog = listed.catalog();
    let mut spec = json!({
        "name": listed.package_name,
        "channel": start.channel,
        "source": catalog.name,
        "sourceNamespace": catalog.namespace,
        "version": order.version,
        "installPlanApproval": order.manual.then_some(Approval::Manual),
        "onFailure": order.on_failure,
        "upgrades": order.upgrades,
    });

    if start.precision == Precision::Approximate {
        ensure!(order.on_failure.is_none(), "upstream OLM has no onFailure");
        ensure!(order.upgrades.is_none(), "upstream OLM has no upgrade windows or other holds");

        // Upstream OLM has no pins. The nearest thing is to start at the chosen version, and to approve no upgrade.
        if order.version.is_some() {
            let held =
                json!({"version": null, "startingCSV": start.bundle.name, "installPlanApproval": Approval::Manual});
            json::merge(&mut spec, &held);
        }
    }
    Ok(manifest(&kind::SUBSCRIPTION, Key::new(namespace, &listed.package_name), spec))
}

impl Session {
    pub(super) async fn plan_subscription(&self, listed: &Listed, order: &Order) -> Result<Transaction> {
        let package = &listed.package_name;
        let start = self.start(listed, order).await?;
        let namespace = self.destination(listed, order).await?;
        let wanted = subscription_manifest(listed, &start, &namespace, order)?;

        if let Some(key) = self.same_subscription(&wanted).await? {
            return Ok(Transaction::resuming(OlmApi::V0, key));
        }

        let view = self.view(&namespace).await?;
        view.check_only_copy(package, &namespace)?;

        // The package may run without a Subscription, and then the new one carries on from that version.
        let mut subscription: Subscription = json::decode(&wanted)?;
        let running = view.newest_of_package(package, &namespace);
        subscription.status.installed_csv = running.map(|csv| csv.metadata.name.clone());
        let scene = self.scene(subscription, &view).await?;

        let mut doubts = Vec::new();
        let choices = match scene.resolve() {
            Ok(resolved) => resolved.choices,
            // An operator that the user cannot see may meet the dependency.
            Err(refused) if view.unseen.is_some() => {
                doubts.push(format!(
                    "it will not install unless an operator that you cannot see provides for it: {refused}"
                ));
                vec![start.as_choice(listed)]
            }
            Err(refused) => bail!(refused),
        };

        let own = choices.first().map_or(&start.bundle.name, |choice| &choice.bundle.name);
        self.check_signature(listed, own).await?;

        let modes = self.install_modes(listed, &start.channel, own).await?;
        let placement = self.plan_placement(&namespace, order.watch.as_deref(), &modes).await?;
        let placement = self.scope(placement, order).await?;

        let mut preview = scene.outline(&choices, &view);
        preview.warnings.extend(doubts);
        let fetched = self.fetch_planned(&scene, &choices, &placement.group).await?;
        self.examine(&mut preview, &view, &fetched, Checks::Enforced).await?;

        if start.precision == Precision::Approximate && order.version.is_some() {
            preview.note_partial("upstream OLM has no pins, so the version is held by Manual approval");
        }

        let mut manifests = placement.manifests;
        manifests.push(wanted);
        Ok(Transaction {
            namespace,
            name: package.clone(),
            watch: placement.watch,
            manifests,
            preview,
            ..Transaction::default()
        })
    }

    pub(super) async fn declare_subscription(&self, listed: &Listed, order: &Order) -> Result<Declaration> {
        let start = self.start(listed, order).await?;
        self.check_signature(listed, &start.bundle.name).await?;

        let namespace = self.destination(listed, order).await?;
        let modes = self.install_modes(listed, &start.channel, &start.bundle.name).await?;

        let existing: Vec<OperatorGroup> = self.list_if_allowed(&kind::OPERATOR_GROUP, &namespace, "").await?;
        let mut declaration = placement::declare(&namespace, order.watch.as_deref(), &modes, &existing)?;
        if let Some(account) = &order.service_account
            && !placement::name_account(&mut declaration.manifests, account)
        {
            bail!(placement::other_account(&namespace, account));
        }

        declaration.manifests.push(subscription_manifest(listed, &start, &namespace, order)?);
        Ok(declaration)
    }

    /// The namespace to install into.
    async fn destination(&self, listed: &Listed, order: &Order) -> Result<String> {
        let catalog = listed.catalog();
        let suggested = default_namespace(&listed.package_name, listed.suggested_namespace());
        let namespace = self.namespace_for(order, suggested).await?;

        if self.packages(&namespace).await?.iter().any(|other| other.catalog() == catalog) {
            return Ok(namespace);
        }

        // A catalog that is not global can only install into its own namespace.
        if order.namespace.is_some() {
            bail!(Refused::new(
                format!("catalog {catalog} serves only its own namespace, not {namespace}"),
                format!("install into that (-n {}), or choose another catalog", catalog.namespace),
            ));
        }
        Ok(catalog.namespace)
    }

    /// The Subscription that an earlier run of the same order made.
    async fn same_subscription(&self, wanted: &Value) -> Result<Option<Key>> {
        let Key { namespace, name: package } = Key::of(wanted);
        let existing: Vec<Subscription> = self.list(&kind::SUBSCRIPTION, &namespace, "").await?;

        let Some(same) = existing.iter().find(|other| other.spec.name == package || other.metadata.name == package)
        else {
            return Ok(None);
        };
        if !json::covers(&json::of(&same.spec), &wanted["spec"]) {
            bail!(Refused::new(
                format!("Subscription {} exists with other settings", same.metadata.key()),
                "change it with `kubectl olm upgrade` or `kubectl olm set`",
            ));
        }
        Ok(Some(same.metadata.key()))
    }
}
