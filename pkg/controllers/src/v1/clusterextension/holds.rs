//! Applies the [holds](olm_policy::holds) to an extension's choice of bundle, and finds the rights that it would gain.

use std::{collections::HashMap, slice};

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{ClusterExtension, Key, extension::BundleName, installplan::Change, kind, labels};
use olm_catalog::{Bundle, Content, Precedence, chart};
use olm_policy::{
    extension::{
        choice::{self, name_of},
        state::{Record, State},
    },
    holds::{
        Holds, Wait,
        rights::{self, Home},
    },
};
use olm_render::changes::RIGHTS;
use olm_resolver::extension::Offer;
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::{Context, dependencies, dependents::Dependents, gate, records, sources, target};
use crate::{
    content::content_id,
    holds::{self, Operator, Upgrades},
};

pub(super) fn of(context: &Context, extension: &ClusterExtension) -> Holds {
    Holds::of_extension(extension, context.config.current().as_deref(), Timestamp::now())
}

/// Whether the holds apply to a bundle. They do not to a first install, to a way back, or to a rollout that has begun.
pub(super) fn is_upgrade(state: &State, bundle: &BundleName) -> bool {
    let Some(installed) = &state.installed else {
        return false;
    };

    state.active(&bundle.name).is_none() && Precedence::parse(&bundle.name, &bundle.version) > installed.precedence()
}

/// Notes the upgrades that the catalog of `offer` has in the extension's channels.
pub(super) async fn note_offers(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    holds: &mut Holds,
    Offer { source, bundle: best }: Offer<'_>,
) -> Result<()> {
    let has_annotation = |key: &str| extension.metadata.annotations.contains_key(key);
    let has_work = holds.has_minimum_age() || has_annotation(labels::FIRST_SEEN) || has_annotation(labels::UPGRADE_NOW);

    let Some(installed) = state.installed.as_ref().filter(|_| has_work) else {
        return Ok(());
    };
    let Some(package) = source.catalog.packages.get(extension.package()) else {
        return Ok(());
    };

    let followed = &extension.filter().channels;
    let channels = package.channels.iter().filter(|channel| followed.is_empty() || followed.contains(&channel.name));
    let listed = channels.flat_map(|channel| &channel.entries).filter_map(|entry| package.bundle(&entry.name));
    let later = listed.filter(|bundle| Some(bundle.precedence()) > installed.precedence());
    let upgrades = Upgrades { all: later.map(AsRef::as_ref).collect(), next: &[best], pin: extension.pin() };

    let content = |bundle: &Bundle| {
        let offer = Offer { source, bundle: package.bundle(&bundle.name)? };
        sources::fetch(context, extension, offer).ok().flatten()
    };
    let offered = holds::identify(holds, upgrades, content);

    let installed = installed.bundle_name();
    let operator = Operator { kind: &kind::CLUSTER_EXTENSION, metadata: &extension.metadata, installed: &installed };
    holds::note(&context.client, operator, holds, &offered).await?;
    Ok(())
}

/// The best of the upgrades that can be taken soonest. With frequent releases, the newest is never old enough.
pub(super) fn soonest<'a>(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    holds: &Holds,
    best: Offer<'a>,
) -> Offer<'a> {
    let wait = |bundle: &Bundle| {
        let bundle = name_of(bundle);
        if is_upgrade(state, &bundle) { holds.wait(&bundle) } else { Wait::Free }
    };
    if wait(best.bundle) == Wait::Free || extension.spec.approved_csvs.contains(&best.bundle.name) {
        return best;
    }

    // A version that is free sooner may never run, and then nothing else would wake the extension for this one.
    if let Some(hold) = holds.on(&name_of(best.bundle)) {
        holds::wake_after(&context.queue, extension.metadata.key(), &hold);
    }

    let dependents = Dependents::of(context, extension, state);
    let mut soonest = best;

    // Each round rules out the bundle of the one before.
    loop {
        let longest_wait = wait(soonest.bundle);
        let ruled_out = |bundle: &Bundle| {
            if wait(bundle) >= longest_wait { Some("its hold".into()) } else { dependents.stranded_by(bundle) }
        };

        match block_in_place(|| choice::from_catalogs(extension, state, slice::from_ref(best.source), &ruled_out)) {
            Ok(sooner) if Some(sooner.bundle.precedence()) > state.installed_precedence() => soonest = sooner,
            _ => return soonest,
        }
    }
}

/// The last comparison of rights for each extension, so that a chart which waits is not rendered again and again.
#[derive(Default)]
pub(super) struct Comparisons(Mutex<HashMap<Key, Comparison>>);

struct Comparison {
    inputs: String,
    gains: Vec<Change>,
}

impl Comparisons {
    pub fn forget(&self, extension: &Key) {
        self.0.lock().remove(extension);
    }

    fn recall(&self, extension: &Key, inputs: &str) -> Option<Vec<Change>> {
        self.0.lock().get(extension).filter(|last| last.inputs == inputs).map(|last| last.gains.clone())
    }
}

/// The rights and webhooks that an upgrade gains, and the operators that it brings with it.
pub(super) async fn gains(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    offer: Offer<'_>,
    content: &Content,
) -> Result<Vec<Change>> {
    let Some(installed) = &state.installed else {
        return Ok(Vec::new());
    };

    // The installed record changes with a chart's values.
    let key = extension.metadata.key();
    let inputs = format!("{} {} {}", installed.record, content_id(content), extension.metadata.generation);

    let mut gains = match context.comparisons.recall(&key, &inputs) {
        Some(gains) => gains,
        None => {
            let old = records::load(context, extension, installed).await?;
            let new = target::preview(context, extension, state, offer, content).await?;
            let home = Home { namespace: &extension.spec.namespace, is_global: gate::is_global(extension, content) };

            let gains = rights::gained(&objects_of(old), &objects_of(new), home);
            context.comparisons.0.lock().insert(key, Comparison { inputs, gains: gains.clone() });
            gains
        }
    };

    for dependency in dependencies::would_install(context, extension, offer)? {
        gains.push(Change { topic: RIGHTS.into(), text: format!("those of a new operator {dependency}") });
    }
    Ok(gains)
}

/// A chart's hooks count, since their Jobs run with the rights that they bring.
fn objects_of(record: Record) -> Vec<serde_json::Value> {
    if chart::is_chart(&record.manifests) { [record.rendered, record.hooks].concat() } else { record.manifests }
}
