//! How a ClusterExtension keeps out of OLM v0's way, or takes over one of its operators while that runs.
//!
//! An adoption has two steps. [`Adoption::begin`] makes OLM v0 let go of the CSV, before the extension writes anything.
//! [`Adoption::finish`] deletes the CSV, once the extension's own objects are ready.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, anyhow};
use olm_api::{
    ClusterExtension, Csv, Key,
    builtin::Deployment,
    extension::{ADOPTED, ADOPTS, Reason},
    kind,
};
use olm_policy::extension::{attempt::Setback, state::AdoptedPods};
use olm_resolver::Installed;
use olm_runtime::{Client, Store};
use serde_json::json;

use crate::{
    cluster::{Csvs, Stores, Subscriptions, yields},
    install::Wanted,
};

pub struct Adoption {
    client: Client,
    csvs: Csvs,
    subscriptions: Subscriptions,
    deployments: Arc<Store<Deployment>>,
}

impl Adoption {
    pub fn new(stores: &Stores, client: Client) -> Self {
        Self { client, csvs: stores.csvs(), subscriptions: stores.subscriptions(), deployments: stores.deployments() }
    }

    fn is_of_package(&self, csv: &Csv, package: &str) -> bool {
        let subscription = self.subscriptions.of_csv(csv);
        let subscribed_package = subscription.as_ref().map(|subscription| subscription.spec.name.as_str());

        Installed::of(csv, subscribed_package).package == package
    }

    /// The name of the CSV that an extension with nothing installed is to take over.
    pub fn candidate(&self, extension: &ClusterExtension) -> Option<String> {
        // No chart renders the objects that a CSV has.
        if extension.chart().is_some() {
            return None;
        }
        let csv = self.csvs.find(&extension.spec.namespace, extension.metadata.annotation(ADOPTS))?;

        if !self.is_of_package(&csv, extension.package()) || csv.metadata.is_deleting() {
            return None;
        }
        Some(csv.metadata.name.clone())
    }

    /// Fails if OLM v0 has the package of an extension that has not begun to install, other than as the one operator
    /// to adopt.
    pub fn check_rivals(&self, extension: &ClusterExtension) -> Result<()> {
        let package = extension.package();
        let adopted = self.candidate(extension).map(|name| Key::new(&extension.spec.namespace, &name));
        let conflict = |kind: &str, rival: Key| {
            let way_out = match extension.chart() {
                Some(_) => "uninstall that to use the chart",
                None => "uninstall that, or move it with `kubectl olm migrate`",
            };
            let message = format!("package {package:?} is installed by {kind} {rival}; {way_out}");

            anyhow!(Setback::new(Reason::PackageConflict, message))
        };

        for subscription in self.subscriptions.all() {
            let is_adopted = adopted.as_ref().is_some_and(|csv| csv.namespace == subscription.metadata.namespace);

            if subscription.spec.name == package && !is_adopted && !yields(&subscription, extension) {
                return Err(conflict("Subscription", subscription.metadata.key()));
            }
        }

        for csv in self.csvs.all() {
            let is_adopted = adopted == Some(csv.metadata.key());

            if !is_adopted && !csv.is_copy() && self.is_of_package(&csv, package) {
                return Err(conflict("ClusterServiceVersion", csv.metadata.key()));
            }
        }
        Ok(())
    }

    /// The pods that run now, by the name of each wanted Deployment.
    pub fn running_pods(&self, objects: &[Wanted]) -> BTreeMap<String, AdoptedPods> {
        let mut pods = BTreeMap::new();

        for wanted in objects {
            if wanted.kind == kind::DEPLOYMENT
                && let Some(live) = self.deployments.get(&wanted.key())
            {
                let fingerprint = wanted.fingerprint().into();
                let template = live.spec["template"].clone();

                pods.insert(live.metadata.name.clone(), AdoptedPods { fingerprint, template });
            }
        }
        pods
    }

    /// Makes OLM v0 let go of a CSV, so that nothing upgrades it and nothing repairs it.
    pub async fn begin(&self, extension: &ClusterExtension, csv_name: &str) -> Result<()> {
        let namespace = &extension.spec.namespace;
        let Some(csv) = self.csvs.find(namespace, csv_name) else {
            return Ok(());
        };

        // The label comes first. Otherwise the Subscription's settings would leave the Deployments when it is deleted.
        if !csv.is_adopted() {
            let patch = json!({"metadata": {"labels": {ADOPTED: "true"}}});
            self.client.patch(&kind::CSV, &csv.metadata.key(), &patch).await?;
        }

        for subscription in self.subscriptions.within(namespace) {
            if subscription.spec.name == extension.package() {
                self.client.delete(&kind::SUBSCRIPTION, &subscription.metadata).await?;
            }
        }
        Ok(())
    }

    /// Deletes the adopted CSV. By now it owns only what the extension has made anew under other names.
    pub async fn finish(&self, extension: &ClusterExtension, csv_name: &str) -> Result<()> {
        if let Some(csv) = self.csvs.find(&extension.spec.namespace, csv_name)
            && csv.is_adopted()
            && !csv.metadata.is_deleting()
        {
            self.client.delete(&kind::CSV, &csv.metadata).await?;
        }
        Ok(())
    }
}
