//! Whether a bundle can run in this cluster, in its group, and beside the bundles that arrive with it.

use anyhow::Result;
use olm_api::{Csv, Gvk, Json, kind};
use olm_catalog::bundle::{crd_versions, is_crd};
use olm_policy::{
    census::Census,
    fitness::{self, Server},
};

use super::{Findings, Site, ways_out::ASK_THE_PUBLISHER};
use crate::{
    Session,
    preview::{Arrival, Refused, Route},
};

impl Site<'_> {
    /// Whether one of the bundles brings an API.
    pub(super) fn brings(&self, api: &Gvk) -> bool {
        self.fetched.arrivals.iter().any(|arrival| {
            let mut crds = arrival.content.objects.iter().filter(|object| is_crd(object));
            let mut aggregated = arrival.content.csv.spec.apiservicedefinitions.owned.iter();

            aggregated.any(|owned| owned.gvk() == *api)
                || crds.any(|crd| {
                    crd.text("/spec/group") == api.group
                        && crd.text("/spec/names/kind") == api.kind
                        && crd_versions(crd).contains(&api.version.as_str())
                })
        })
    }

    /// Whether one of the bundles ships a CRD of this name, with this version.
    fn ships_crd(&self, name: &str, version: &str) -> bool {
        let mut objects = self.fetched.arrivals.iter().flat_map(|arrival| &arrival.content.objects);

        objects.any(|crd| is_crd(crd) && crd.text("/metadata/name") == name && crd_versions(crd).contains(&version))
    }

    /// The CSVs that stay once the plan is done.
    fn staying(&self) -> Census {
        let mut census = self.view.census.clone();

        for arrival in &self.fetched.arrivals {
            census = census.without(&arrival.claimant());
        }
        census
    }

    /// A bundle that comes earlier and has a Deployment of the same name, with that name.
    fn deployment_clash(&self, arrival: &Arrival) -> Option<Refused> {
        let deployments = |arrival: &Arrival| {
            let deployments = &arrival.content.csv.spec.install.spec.deployments;
            deployments.iter().map(|deployment| deployment.name.clone()).collect::<Vec<_>>()
        };
        let own = deployments(arrival);

        for earlier in self.fetched.arrivals.iter().take_while(|other| other.package != arrival.package) {
            if earlier.namespace() == arrival.namespace()
                && let Some(name) = deployments(earlier).into_iter().find(|name| own.contains(name))
            {
                return Some(Refused::new(
                    format!("{} and {} both have a Deployment {name}", earlier.content.name(), arrival.content.name()),
                    format!("first install {} into another namespace, watching this one", arrival.package),
                ));
            }
        }
        None
    }
}

impl Session {
    async fn serves(&self, api: &Gvk) -> Result<bool> {
        Ok(self.client.discover(&kind::api_version(&api.group, &api.version), &api.kind).await?.is_some())
    }

    pub(super) async fn unfitness(&self, site: &Site<'_>, arrival: &Arrival) -> Result<Findings> {
        // Helm has checked a chart's `kubeVersion`, and its CSV is only an outline.
        if arrival.chart.is_some() {
            return Ok(Findings::default());
        }
        let csv = arrival.csv();

        let mut missing_apis = Vec::new();
        for api in csv.spec.native_apis.iter().filter(|api| !site.brings(api)) {
            if !self.serves(api).await? {
                missing_apis.push(api.clone());
            }
        }

        let server = Server { version: self.client.server_version().await?, missing_apis };
        let mut obstacles = fitness::in_cluster(&csv, &server);
        let mut findings = Findings::default();

        if let Route::Plan(group) = &arrival.route {
            obstacles.extend(fitness::in_group(&csv, group, &site.view.groups, &site.staying()));

            // A bundle that could not be read may bring what is missing.
            if site.fetched.missing.is_empty() {
                findings.refusals = self.missing_crds(site, &csv).await?;
            }
        }

        for obstacle in &obstacles {
            findings.add(site, arrival, obstacle);
        }
        findings.refusals.extend(site.deployment_clash(arrival));
        Ok(findings)
    }

    /// A CSV stays Pending for as long as a CRD that it owns or requires is not served.
    async fn missing_crds(&self, site: &Site<'_>, csv: &Csv) -> Result<Vec<Refused>> {
        let definitions = &csv.spec.customresourcedefinitions;
        let mut refusals = Vec::new();

        for definition in definitions.owned.iter().chain(&definitions.required) {
            let name = &definition.name;
            if site.ships_crd(name, &definition.version) || self.serves(&definition.gvk()).await? {
                continue;
            }

            let cause = format!(
                "{} needs version {} of CRD {name}, which the cluster does not serve and nothing here installs",
                csv.metadata.name, definition.version
            );
            refusals.push(if csv.spec.owns_crd(name) {
                Refused::new(cause, ASK_THE_PUBLISHER)
            } else {
                Refused::new(cause, format!("first install its provider, which `kubectl olm provides {name}` finds"))
            });
        }
        Ok(refusals)
    }
}
