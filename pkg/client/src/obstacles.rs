//! Asks the daemon's own rules whether anything is in the way of an install.

use std::sync::Arc;

use anyhow::{Result, bail};
use olm_api::{ClusterExtension, Csv, Gvk, Json, Key, Kind, OperatorGroup, kind};
use olm_catalog::{Content, bundle::is_csv};
use olm_policy::{
    Obstacle,
    census::{Census, Claimant},
    crd::{
        self, Authority, Change,
        resources::{self, Loss, Reach, Review},
    },
    fitness::{self, Server},
    footprint,
    ownership::{self, Claim},
};
use olm_render::{convert, steps};
use serde_json::Value;

use crate::Session;

/// Where bundles are to be installed, and what is there already.
struct Site {
    group: OperatorGroup,
    other_groups: Vec<Arc<OperatorGroup>>,
    census: Census,
    /// The APIs that the bundles provide.
    arriving: Vec<Gvk>,
}

impl Session {
    /// The installs that the user may see.
    pub(crate) async fn census(&self) -> Result<Census> {
        let csvs = self.csvs("").await?;
        let extensions: Vec<ClusterExtension> = self.list_if_allowed(&kind::CLUSTER_EXTENSION, "", "").await?;

        Ok(Census {
            csvs: csvs.into_iter().map(Arc::new).collect(),
            extensions: extensions.into_iter().map(Arc::new).collect(),
        })
    }

    async fn unfitness(&self, site: &Site, csv: &Csv) -> Result<Vec<Obstacle>> {
        let mut missing_apis = Vec::new();
        for api in csv.spec.native_apis.iter().filter(|api| !site.arriving.contains(api)) {
            if self.client.discover(&kind::api_version(&api.group, &api.version), &api.kind).await?.is_none() {
                missing_apis.push(api.clone());
            }
        }
        let server = Server { version: self.client.server_version().await?, missing_apis };

        let mut obstacles = fitness::in_cluster(csv, &server);
        obstacles.extend(fitness::in_group(csv, &site.group, &site.other_groups, &site.census));
        Ok(obstacles)
    }

    /// What stands in the way of replacing a CRD. Resources that the user may not list are left to the daemon.
    async fn crd_obstacle(&self, site: &Site, claimant: &Claimant, live: &Value, wanted: &Value) -> Option<Obstacle> {
        match crd::change(claimant, Authority::Full, live, wanted, &site.census) {
            Ok(Change::Replace) => {}
            Ok(Change::Join | Change::Leave) => return None,
            Err(obstacle) => return Some(obstacle),
        }

        let mut review = Review::default();
        for inspection in resources::inspections(live, wanted) {
            for resource in self.client.list(&inspection.kind, "", "").await.unwrap_or_default() {
                review.examine(&inspection, &resource, Reach::Within);
            }
        }

        let name = Key::of(wanted).name;
        if !crd::has_conversion_webhook(wanted)
            && let Some(invalid) = review.invalid_resource(&name)
        {
            return Some(invalid);
        }
        review.data_loss(&name, &claimant.bundle, Loss::Refused)
    }

    async fn object_obstacle(
        &self,
        site: &Site,
        csv: &Csv,
        kind: &Kind,
        mut wanted: Value,
    ) -> Result<Option<Obstacle>> {
        let namespace = if kind.namespaced { csv.metadata.namespace.as_str() } else { "" };
        let key = Key::new(namespace, wanted.text("/metadata/name"));

        let live: Value = match self.client.get(kind, &key).await {
            Ok(Some(live)) => live,
            Ok(None) => return Ok(None),
            Err(error) if error.is_forbidden() => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        if let Some(conversion) = footprint::conversion(csv, kind, &wanted) {
            *wanted.slot(&["spec", "conversion"]) = conversion;
        }

        let claimant = Claimant::of_csv(csv);
        Ok(match ownership::claim(&claimant, kind, &live, &wanted, &site.census) {
            Err(obstacle) => Some(obstacle),
            Ok(claim) if *kind == kind::CRD && claim != Claim::UseAsIs => {
                self.crd_obstacle(site, &claimant, &live, &wanted).await
            }
            Ok(_) => None,
        })
    }

    async fn obstacles(&self, site: &Site, arrival: &Arrival) -> Result<Vec<Obstacle>> {
        let csv = arrival.csv(&site.group.metadata.namespace);
        let mut obstacles = self.unfitness(site, &csv).await?;

        for mut manifest in steps::objects(&arrival.content, &csv.metadata.namespace) {
            convert::modernize(&mut manifest);
            let kind = self.kind_of(&manifest).await?;

            if let Some(kind) = kind
                && !is_csv(&manifest)
                && kind != kind::SUBSCRIPTION
            {
                obstacles.extend(self.object_obstacle(site, &csv, &kind, manifest).await?);
            }
        }
        for foreseen in footprint::of_csv(&csv, None) {
            obstacles.extend(self.object_obstacle(site, &csv, &foreseen.kind, foreseen.object).await?);
        }
        Ok(obstacles)
    }

    /// Fails if the daemon would hold or refuse the install of these bundles for a group with these targets.
    ///
    /// A loss of values is the admin's to accept, so it is returned as a warning and is no failure.
    pub(crate) async fn check_install(&self, mut group: OperatorGroup, arrivals: &[Arrival]) -> Result<Vec<String>> {
        let groups: Vec<OperatorGroup> = self.list_if_allowed(&kind::OPERATOR_GROUP, "", "").await?;
        if let Some(existing) = groups.iter().find(|other| other.metadata.namespace == group.metadata.namespace) {
            group.metadata = existing.metadata.clone();
            group.spec = existing.spec.clone();
        }

        let site = Site {
            group,
            other_groups: groups.into_iter().map(Arc::new).collect(),
            census: self.census().await?,
            arriving: arrivals.iter().flat_map(|arrival| arrival.content.csv.spec.provided()).collect(),
        };

        let mut refusals = Vec::new();
        let mut warnings = Vec::new();
        for arrival in arrivals {
            for obstacle in self.obstacles(&site, arrival).await? {
                match obstacle {
                    Obstacle::DataLoss { .. } => warnings.push(format!("the install will wait, as {obstacle}")),
                    _ => refusals.push(obstacle.to_string()),
                }
            }
        }

        if !refusals.is_empty() {
            bail!("it cannot be installed: {}", refusals.join("; "));
        }
        Ok(warnings)
    }
}

/// A bundle that is about to be installed, with what its plan will record on the CSV.
pub(crate) struct Arrival {
    pub package: String,
    pub content: Content,
    /// The annotation of its properties, which names its package.
    pub properties: String,
    /// The installed CSV that it replaces.
    pub replaces: Option<String>,
}

impl Arrival {
    fn csv(&self, namespace: &str) -> Csv {
        let mut csv = self.content.csv.clone();

        csv.metadata.namespace = namespace.into();
        csv.metadata.annotations.insert(olm_api::labels::PROPERTIES.into(), self.properties.clone());
        if let Some(replaced) = &self.replaces {
            csv.spec.replaces = Some(replaced.clone());
        }
        csv
    }
}
