//! Copies each CSV into the namespaces that it serves, and reports on OLMConfig whether that is turned off.
//!
//! A source CSV's key queues the places whose copy is out of date, and a place's key writes that one copy. So the work
//! follows what changed, however many namespaces there are. OLMConfig `cluster` is the one other key.

mod place;

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use olm_api::{Condition, Conditions, Csv, Key, OlmConfig, OperatorGroup, csv::Phase, kind};
use olm_render::group;
use olm_runtime::{Controller, Priority, Requeue, Store, Watch, manager::Setup};
use parking_lot::Mutex;
use place::Ledger;

use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::{self, Copy, is_admitted, keys},
};

olm_runtime::options! {
    struct Options("copiedCSVController", "Copied CSV controller") {
        /// How many copies are written at once.
        "concurrent-copiedcsv-syncs" concurrent_syncs: usize = 8,
        /// Namespaces that get copies even when OLMConfig turns them off.
        "protected-copied-csv-namespaces" protected_namespaces: Vec<String> = Vec::new(),
    }
}

struct Own {
    configs: Arc<Store<OlmConfig>>,
    protected: Vec<String>,
    ledger: Arc<Ledger>,
    /// Whether each source was running with its copies turned off, when last seen.
    hidden: Mutex<HashMap<Key, bool>>,
}

type Context = cluster::Context<Own>;

fn config_key() -> Key {
    Key::cluster("cluster")
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let (options, it) = (setup.settings.get::<Options>()?, shared.cluster());
    let (configs, ledger) =
        (wiring.stores().watch(Watch::one(kind::OLM_CONFIG, config_key())), Arc::<Ledger>::default());
    let own = Own {
        configs: configs.clone(),
        protected: options.protected_namespaces,
        ledger: ledger.clone(),
        hidden: Mutex::default(),
    };
    let controller = Context::controller(wiring, options.concurrent_syncs, own, reconcile)
        .reconciles(&it.csvs)
        .watches(&it.groups, keys(shared, |it, group: &OperatorGroup| it.csvs.keys_within(&group.metadata.namespace)))
        .watches(&configs, keys(shared, |it, _| [it.csvs.keys(), vec![config_key()]].concat()));
    let queue = controller.queue.clone();
    it.copies.on_change(move |change| {
        ledger.observe(change);
        let Some(copy) = change.new.or(change.old) else { return };
        queue.add(if change.fresh { copy.metadata.key() } else { copy.source() }, change.priority());
        if change.old.is_none() || change.new.is_none() {
            queue.add(config_key(), Priority::Low);
        }
    });
    let (queue, cluster) = (controller.queue.clone(), it.clone());
    it.namespaces.on_change(move |change| {
        let is_new = |new: &&olm_api::builtin::Partial| {
            change.fresh && change.old.is_none_or(|old| old.metadata.uid != new.metadata.uid)
        };
        let Some(name) = change.new.filter(is_new).map(|it| &it.metadata.name) else { return };
        for group in cluster.groups_targeting(name) {
            for source in cluster.csvs.keys_within(&group.metadata.namespace) {
                queue.add(Key::new(name, &source.name), if is_urgent(&group) { Priority::High } else { Priority::Low });
            }
        }
    });
    Ok(controller)
}

/// An operator's rights in a target wait for its copy there, unless its group is global. Those copies go first.
fn is_urgent(group: &OperatorGroup) -> bool {
    !group.is_global()
}

/// A CSV that may have copies.
struct Source {
    csv: Arc<Csv>,
    group: Arc<OperatorGroup>,
    /// Whether OLMConfig turns its copies off.
    is_hidden: bool,
    /// Until it is, the copies that it has are left as they are.
    is_admitted: bool,
}

impl Source {
    fn at(context: &Context, key: &Key) -> Option<Self> {
        let csv = context.csvs.get(key).filter(|csv| !csv.metadata.is_deleting() && !csv.is_copy())?;
        let group = context.group(&key.namespace).ok()?;
        let fits = group::mode_fault(&csv.spec, &group).is_none() && csv.status.reason != Some(group::CONFLICT);
        let is_hidden =
            group.is_global() && context.own.configs.get(&config_key()).is_some_and(|it| it.disables_copies());
        fits.then(|| Self { is_admitted: is_admitted(&csv, &group), csv, group, is_hidden })
    }

    fn serves(&self, context: &Context, namespace: &String) -> bool {
        *namespace != self.csv.metadata.namespace
            && self.group.targets(namespace)
            && (!self.is_hidden || context.own.protected.contains(namespace))
    }
}

async fn report(context: &Context) -> Result<()> {
    let Some(config) = context.own.configs.get(&config_key()) else { return Ok(()) };
    let remain = || {
        let global: Vec<_> = context.groups_targeting("").iter().map(|it| it.metadata.namespace.clone()).collect();
        context.copies.any(|copy: &Copy| {
            !context.own.protected.contains(&copy.metadata.namespace) && global.contains(&copy.source().namespace)
        })
    };
    let (holds, reason, message) = match config.disables_copies() {
        false => (false, "CopiedCSVsEnabled", "Copied CSVs are enabled and present across the cluster"),
        true if remain() => (false, "CopiedCSVsDisabled", "Copied CSVs are disabled, and some remain"),
        true => (true, "CopiedCSVsDisabled", "Copied CSVs are disabled, and none remain for all-namespace operators"),
    };
    let mut status = config.status.clone();
    status.conditions.set(Condition::new("DisabledCopiedCSVs", holds, reason, message));
    context.client.set_status(&kind::OLM_CONFIG, &config, &status).await?;
    Ok(())
}

/// Says once that a running operator has no copies. A restart does not say it again.
fn announce(context: &Context, key: &Key, source: Option<&Source>) {
    let mut hidden = context.own.hidden.lock();
    let Some(csv) = context.csvs.get(key) else {
        hidden.remove(key);
        return;
    };
    let is_hidden = source.is_some_and(|it| it.is_hidden) && csv.status.phase == Some(Phase::Succeeded);
    if hidden.insert(key.clone(), is_hidden) == Some(false) && is_hidden {
        let message = format!("CSV copying disabled for {key}");
        context.recorder.warning(&kind::CSV, &csv.metadata, "DisabledCopiedCSVs", &message);
    }
}

/// Queues the places where a CSV's copy is unwanted, missing or out of date.
fn spread(context: &Context, key: &Key) {
    let source = Source::at(context, key);
    announce(context, key, source.as_ref());
    for place in context.copies.indexed_keys(&key.to_string()) {
        if !source.as_ref().is_some_and(|it| it.serves(context, &place.namespace)) {
            context.queue().add(place, Priority::Low);
        }
    }
    let Some(source) = source.filter(|it| it.is_admitted) else { return context.own.ledger.forget(key) };
    let targets = match (source.is_hidden, source.group.is_global()) {
        (true, _) => context.own.protected.clone(),
        (_, true) => context.namespaces.keys().into_iter().map(|it| it.name).collect(),
        _ => source.group.status.namespaces.clone(),
    };
    for namespace in targets.iter().filter(|it| source.serves(context, it)) {
        let place = Key::new(namespace, &key.name);
        if context.copies.get(&place).is_none_or(|copy| !context.own.ledger.is_intact(&copy, &source.csv)) {
            context.queue().add(place, if is_urgent(&source.group) { Priority::High } else { Priority::Low });
        }
    }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    if key == config_key() {
        report(&context).await?;
    } else {
        spread(&context, &key);
        place::settle(&context, &key).await?;
    }
    Ok(Requeue::OnChange)
}
