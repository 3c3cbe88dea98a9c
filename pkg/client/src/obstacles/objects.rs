//! What a bundle would do to each object that it writes, and whether it may.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use olm_api::{Gvk, Json, Key, Kind, kind};
use olm_catalog::bundle::{is_crd, is_csv};
use olm_policy::{
    Obstacle,
    census::Claimant,
    crd::{
        self, Authority, Change,
        resources::{self, Loss, Reach, Review},
    },
    fitness::compares_schemas,
    footprint,
    ownership::{self, Claim},
    update::Origin,
};
use olm_render::{changes::served_versions, convert, steps};
use serde_json::Value;

use super::{Effect, Findings, Outcome, Site, ways_out::ASK_THE_PUBLISHER};
use crate::{
    Session,
    preview::{Arrival, Refused, Route, charts::live_key, crds},
};

/// The check of one object.
struct Inspection<'a> {
    session: &'a Session,
    site: &'a Site<'a>,
    arrival: &'a Arrival,
    claimant: &'a Claimant,
    findings: Findings,
}

/// Every object that the daemon would write for a bundle, other than its CSV.
fn wanted_objects(arrival: &Arrival) -> Result<Vec<Value>, Refused> {
    let unusable = |fault: String| Refused::new(format!("{}: {fault}", arrival.content.name()), ASK_THE_PUBLISHER);

    if let Some(rendering) = &arrival.chart {
        return Ok(rendering.objects.iter().filter(|object| !arrival.leaves_unchanged(object)).cloned().collect());
    }
    if let Route::Extension(extension) = &arrival.route {
        let settings = arrival.settings(extension);
        let settings =
            settings.map_err(|fault| Refused { cause: format!("{}: {fault}", arrival.content.name()), hint: None })?;

        return olm_render::extension::objects(&arrival.content, arrival.namespace(), &settings, &BTreeMap::new())
            .map_err(unusable);
    }

    let csv = arrival.csv();
    let mut objects = steps::objects(&arrival.content, arrival.namespace());
    objects.retain(|object| !is_csv(object));

    for object in &mut objects {
        let kind_name = object.text("/kind");
        let Some(allowed) = steps::allowed(kind_name) else {
            return Err(unusable(format!("a bundle may not hold a {kind_name} ({})", Key::of(object).name)));
        };

        let group = |api_version| kind::split_api_version(api_version).0;
        if group(object.text("/apiVersion")) != group(allowed.api_version) {
            *object.slot(&["apiVersion"]) = allowed.api_version.into();
        }

        convert::modernize(object);
        if is_crd(object)
            && let Some(conversion) = footprint::conversion(&csv, &kind::CRD, object)
        {
            *object.slot(&["spec", "conversion"]) = conversion;
        }
    }

    objects.extend(footprint::of_csv(&csv, None).into_iter().map(|foreseen| foreseen.object));
    Ok(objects)
}

/// Whether a preview lists an object. The roles and Services that are made from a CSV are told by its rights and webhooks.
fn is_shown(arrival: &Arrival, object: &Value) -> bool {
    let is_this = |shipped: &Value| shipped["kind"] == object["kind"] && Key::of(shipped).name == Key::of(object).name;

    arrival.chart.is_some()
        || matches!(object.text("/kind"), "Deployment" | "APIService")
        || arrival.content.objects.iter().any(is_this)
}

impl Session {
    pub(super) async fn inspect_objects(&self, site: &Site<'_>, arrival: &Arrival) -> Result<Findings> {
        let mut findings = Findings::default();
        let objects = match wanted_objects(arrival) {
            Ok(objects) => objects,
            Err(refused) => {
                findings.refuse(refused);
                return Ok(findings);
            }
        };

        let claimant = arrival.claimant();
        let mut inspections = Vec::new();
        for object in &objects {
            let inspection =
                Inspection { session: self, site, arrival, claimant: &claimant, findings: Findings::default() };
            inspections.push(inspection.run(object));
        }

        for of_one_object in try_join_all(inspections).await? {
            findings.merge(of_one_object);
        }
        Ok(findings)
    }
}

impl Inspection<'_> {
    async fn run(mut self, wanted: &Value) -> Result<Findings> {
        let outcome = match self.session.kind_of(wanted).await? {
            Some(kind) => self.of_served(&kind, wanted).await?,
            None => self.of_unserved(wanted),
        };

        if is_shown(self.arrival, wanted) {
            let versions = if is_crd(wanted) { served_versions(wanted) } else { Vec::new() };

            self.findings.effects.push(Effect {
                kind: wanted.text("/kind").into(),
                name: self.arrival.name_of(Key::of(wanted)),
                versions: versions.into_iter().map(String::from).collect(),
                outcome,
            });
        }
        Ok(self.findings)
    }

    fn note(&mut self, obstacle: &Obstacle) {
        self.findings.add(self.site, self.arrival, obstacle);
    }

    fn of_unserved(&mut self, wanted: &Value) -> Outcome {
        let kind_name = wanted.text("/kind");
        let api_version = wanted.text("/apiVersion");
        let (group, version) = kind::split_api_version(api_version);

        if self.site.brings(&Gvk::new(group, version, kind_name)) {
            return Outcome::Added;
        }
        if !steps::allowed(kind_name).is_some_and(|allowed| allowed.optional) {
            let bundle = &self.claimant.bundle;
            let cause = format!("{bundle} ships a {kind_name} of {api_version}, which the cluster does not serve");
            let hint = match self.arrival.chart {
                Some(_) => format!("first install what provides {group}, or turn that part off in the chart's values"),
                None => ASK_THE_PUBLISHER.into(),
            };
            self.findings.refuse(Refused::new(cause, hint));
        }
        Outcome::LeftOut
    }

    async fn of_served(&mut self, kind: &Kind, wanted: &Value) -> Result<Outcome> {
        // A Subscription that a bundle ships is only ever created.
        if *kind == kind::SUBSCRIPTION {
            return Ok(Outcome::Added);
        }
        if *kind == kind::CRD
            && let Err(obstacle) = crd::check_group(wanted)
        {
            self.note(&obstacle);
            return Ok(Outcome::Kept);
        }

        // Only a chart can put an object into another namespace.
        let stated = Key::of(wanted);
        let stated = if self.arrival.chart.is_some() { stated } else { Key::cluster(&stated.name) };

        let live: Value = match self.session.client.get(kind, &live_key(kind, stated, self.arrival.namespace())).await {
            Ok(Some(live)) => live,
            Ok(None) => return Ok(Outcome::Added),
            Err(error) if error.is_forbidden() => {
                self.findings.unreadable_kinds.insert(kind.kind.to_string());
                return Ok(Outcome::Unknown);
            }
            Err(error) => return Err(error.into()),
        };

        match ownership::claim(self.claimant, kind, &live, wanted, &self.site.view.census) {
            Ok(Claim::UseAsIs) => Ok(Outcome::Kept),
            Ok(_) if *kind == kind::CRD => Ok(self.of_crd(&live, wanted).await),
            Ok(_) => Ok(Outcome::Updated),
            Err(obstacle) => {
                self.note(&obstacle);
                Ok(Outcome::Updated)
            }
        }
    }

    async fn of_crd(&mut self, live: &Value, wanted: &Value) -> Outcome {
        match crd::change(self.claimant, Authority::Full, live, wanted, &self.site.view.census) {
            Ok(Change::Replace) => {}
            Ok(Change::Join | Change::Leave) => return Outcome::Kept,
            Err(obstacle) => self.note(&obstacle),
        }

        self.review_resources(live, wanted).await;

        let origin = if self.arrival.chart.is_some() { Origin::Chart } else { Origin::Bundle };
        if let Route::Extension(extension) = &self.arrival.route
            && compares_schemas(extension, origin)
        {
            self.compare_strictly(live, wanted).await;
        }

        let difference = crds::compare(live, wanted);
        if difference.clauses.is_empty() { Outcome::Kept } else { Outcome::Replaced(difference) }
    }

    /// Whether the resources that exist would stay valid and whole.
    async fn review_resources(&mut self, live: &Value, wanted: &Value) {
        let name = Key::of(wanted).name;
        let mut review = Review::default();

        for inspection in resources::inspections(live, wanted) {
            let Ok(resources) = self.session.client.list(&inspection.kind, "", "").await else {
                let gap = format!("the resources of CRD {name} cannot be listed, so they are not checked");
                self.findings.other_gaps.insert(gap);
                continue;
            };

            for resource in resources {
                review.examine(&inspection, &resource, Reach::Within);
            }
        }

        if !crd::has_conversion_webhook(wanted)
            && let Some(invalid) = review.invalid_resource(&name)
        {
            self.note(&invalid);
        }

        let mut annotations = self.site.fetched.accepted_losses.iter();
        let is_accepted = annotations.any(|annotation| Loss::stated_by(annotation, self.claimant) == Loss::Accepted);
        if !is_accepted && let Some(loss) = review.data_loss(&name, &self.claimant.bundle, Loss::Refused) {
            self.note(&loss);
        }
    }

    /// The API server's own rewriting of a schema is no change, so a fault counts only if it survives a dry run.
    async fn compare_strictly(&mut self, live: &Value, wanted: &Value) {
        if crd::strict::check(live, wanted).is_ok() {
            return;
        }

        let mut next = live.clone();
        *next.slot(&["spec", "versions"]) = wanted["spec"]["versions"].clone();
        let mut stored = wanted.clone();
        if let Ok(rewritten) = self.session.client.dry_run().replace(&kind::CRD, &next).await {
            *stored.slot(&["spec", "versions"]) = rewritten["spec"]["versions"].clone();
        }

        if let Err(faults) = crd::strict::check(live, &stored) {
            self.note(&Obstacle::UnprovenSchemaChange(faults));
        }
    }
}
