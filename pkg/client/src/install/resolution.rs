//! Asks the daemon's own resolver which bundles a new Subscription would get.

use anyhow::{Result, anyhow, bail};
use olm_api::{ClusterExtension, Csv, Subscription, kind};
use olm_resolver::{Choice, Input, Installed, Request};

use crate::{
    Session,
    graph::{Catalogs, Precision},
    packages::Listed,
};

pub(super) struct Resolution {
    pub choices: Vec<Choice>,
    pub precision: Precision,
}

impl Session {
    /// Resolves a new Subscription against what its namespace has installed.
    pub(super) async fn resolve(
        &self,
        visible: &[Listed],
        new: &Subscription,
        existing: &[Subscription],
    ) -> Result<Resolution> {
        let namespace = &new.metadata.namespace;
        let package = &new.spec.name;

        let csvs = self.csvs(namespace).await?;
        let extensions: Vec<ClusterExtension> = self.list_if_allowed(&kind::CLUSTER_EXTENSION, "", "").await?;
        if let Some(extension) = extensions.iter().find(|extension| extension.package() == package) {
            bail!("package {package} is installed by ClusterExtension {}", extension.metadata.name);
        }

        let Catalogs { sources, precision } = self.catalogs_for(visible, &[package]).await?;

        let installed = newest_csvs(&csvs, existing);

        // The package may run without a Subscription, and then the new one carries on from that version.
        let running = installed.iter().find(|operator| operator.package == *package);
        let request = Request::of(new, running.map(|operator| operator.name.clone()));

        let input =
            Input { namespace: namespace.clone(), requests: vec![request], installed, sources, ..Input::default() };
        let choices = olm_resolver::resolve(&input).map_err(|failure| anyhow!(failure.message))?;

        Ok(Resolution { choices, precision })
    }
}

/// The CSVs that nothing replaces, as the resolver sees them.
fn newest_csvs(csvs: &[Csv], subscriptions: &[Subscription]) -> Vec<Installed> {
    let mut installed = Vec::new();

    for csv in csvs {
        if csvs.iter().any(|other| other.replaces(csv)) {
            continue;
        }

        let subscription = subscriptions
            .iter()
            .find(|subscription| subscription.status.installed_csv.as_ref() == Some(&csv.metadata.name));
        installed.push(Installed::of(csv, subscription.map(|subscription| subscription.spec.name.as_str())));
    }
    installed
}
