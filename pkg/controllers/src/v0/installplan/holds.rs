//! The last check of the [holds](olm_policy::holds), just before a plan's first write.
//!
//! The Subscription controller starts no plan that is held. But a plan may have been stuck until its window closed, and
//! anybody who can edit plans can start one. No plan gets past the cluster's freeze here.

use jiff::Timestamp;
use olm_api::{Csv, extension::BundleName, field, installplan::Step, json, kind};
use olm_catalog::bundle::is_csv;
use olm_policy::{
    holds::{Hold, Holds},
    plans::{self, holds::Upgrade},
};
use serde_json::Value;

use super::run::Run;
use crate::content::Pointer;

/// What holds one of a plan's upgrades. `manifests` has an entry for each step.
pub(super) fn first_hold(run: &Run, steps: &[Step], manifests: &[Value]) -> Option<Hold> {
    if steps.iter().all(points_to_record) {
        return None;
    }

    let live = run.context.csvs.operators(run.namespace());
    let live: Vec<&Csv> = live.iter().map(AsRef::as_ref).collect();
    let mut planned = Vec::new();

    for (step, manifest) in steps.iter().zip(manifests) {
        if manifest.is_null() && step.resource.kind == kind::CSV.kind {
            // This CSV has been written, so its manifest was not loaded.
            planned.extend(live.iter().find(|csv| csv.metadata.name == step.resolving).map(|csv| Csv::clone(csv)));
        } else if step.resource.kind == kind::CSV.kind || is_csv(manifest) {
            planned.extend(json::decode::<Csv>(manifest).ok());
        }
    }

    plans::holds::upgrades(&planned, &live).iter().find_map(|upgrade| hold_on(run, upgrade))
}

/// A rollback is told by its steps, which lead to the daemon's record of a version that has run. Unlike the plan's
/// annotation, those cannot be used to install anything else.
fn points_to_record(step: &Step) -> bool {
    serde_json::from_str::<Pointer>(&step.resource.manifest).is_ok_and(|pointer| pointer.is_revision())
}

fn hold_on(run: &Run, upgrade: &Upgrade) -> Option<Hold> {
    let config = run.context.config.current();
    let subscriptions = run.context.subscriptions.within(run.namespace());

    let owner = subscriptions.iter().find(|subscription| {
        subscription.status.installed_csv.as_ref() == Some(&upgrade.from.metadata.name)
            && plans::is_for(run.plan, subscription)
    });
    let holds = match owner {
        Some(subscription) => Holds::of_subscription(subscription, config.as_deref(), Timestamp::now()),
        None => Holds::of_freeze(config.as_deref(), Timestamp::now()),
    };

    let Csv { metadata, spec, .. } = upgrade.to;
    holds.on(&BundleName { name: metadata.name.clone(), version: field::text(&spec.version).into() })
}
