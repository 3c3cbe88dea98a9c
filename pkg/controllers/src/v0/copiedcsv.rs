//! Copies each CSV into the namespaces that it serves, and reports on OLMConfig whether that is turned off.
//!
//! The key of a source CSV queues the keys of those copies that are out of date, and the key of a copy writes that one
//! copy. So the work follows what changed, however many namespaces there are. OLMConfig `cluster` is the one other key.

mod config;
mod ledger;
mod source;
mod write;

use std::{collections::HashMap, sync::Arc, time::Duration};

use olm_api::{Key, OlmConfig, OperatorGroup, builtin::Partial};
use olm_runtime::{
    Client, Controller, Failure, Priority, Queue, Recorder, Requeue, Store, cache::Change, manager::Setup,
};
use parking_lot::Mutex;

use self::{ledger::Ledger, source::Source};
use crate::{
    Shared,
    cluster::{Config, Copy, Csvs, Groups},
    postponement::Postponements,
    wiring::{Wiring, with_context},
};

olm_runtime::options! {
    struct Options("copiedCSVController", "Copied CSV controller") {
        /// How many copies are written at once.
        "concurrent-copiedcsv-syncs" concurrent_syncs: usize = 8,
        /// Namespaces that get copies even when OLMConfig turns them off.
        "protected-copied-csv-namespaces" protected_namespaces: Vec<String> = Vec::new(),
    }
}

/// The longest that the copies of a CSV wait for it to settle. Each of its phases would otherwise cost two large writes
/// in every namespace, just when the operator's pods are starting.
const SETTLING_WAIT: Duration = Duration::from_secs(10);

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    queue: Arc<Queue>,
    csvs: Csvs,
    copies: Arc<Store<Copy>>,
    groups: Groups,
    namespaces: Arc<Store<Partial>>,
    configs: Config,
    protected_namespaces: Vec<String>,
    ledger: Ledger,
    /// The sources whose copies wait for them to settle.
    postponements: Postponements,
    /// Whether each CSV was running with its copies turned off, when it was last seen.
    ran_without_copies: Mutex<HashMap<Key, bool>>,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        queue: wiring.queue(),
        csvs: stores.csvs(),
        copies: stores.copies(),
        groups: stores.groups(),
        namespaces: stores.namespaces(),
        configs: stores.config(),
        protected_namespaces: options.protected_namespaces,
        ledger: Ledger::default(),
        postponements: Postponements::new(SETTLING_WAIT),
        ran_without_copies: Mutex::default(),
    });

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .reconciles(&context.csvs)
        .watches(&context.groups, with_context(&context, members))
        .watches(&context.configs, with_context(&context, every_source_and_config));

    // These two choose each key's priority, which `watches` cannot.
    context.copies.on_change({
        let context = context.clone();
        move |change| on_copy_change(&context, change)
    });
    context.namespaces.on_change({
        let context = context.clone();
        move |change| on_namespace_change(&context, change)
    });
    Ok(controller)
}

fn members(context: &Context, group: &OperatorGroup) -> Vec<Key> {
    context.csvs.keys_within(&group.metadata.namespace)
}

fn every_source_and_config(context: &Context, _: &OlmConfig) -> Vec<Key> {
    let mut keys = context.csvs.keys();
    keys.push(Config::key());
    keys
}

fn on_copy_change(context: &Context, change: &Change<Copy>) {
    context.ledger.observe(change);

    let Some(copy) = change.new.or(change.old) else {
        return;
    };

    // A list or a resync reports every copy. Their few sources then pick out the ones that need work.
    let key = if change.fresh { copy.metadata.key() } else { copy.source() };
    context.queue.add(key, change.priority());

    // OLMConfig's status says whether any copies remain.
    if change.old.is_none() || change.new.is_none() {
        context.queue.add(Config::key(), Priority::Low);
    }
}

/// Queues the copies that a new namespace should get.
fn on_namespace_change(context: &Context, change: &Change<Partial>) {
    let Some(namespace) = change.new else {
        return;
    };
    let is_new = change.fresh && change.old.is_none_or(|old| old.metadata.uid != namespace.metadata.uid);
    if !is_new {
        return;
    }

    let name = &namespace.metadata.name;
    for group in context.groups.targeting(name) {
        for source in members(context, &group) {
            context.queue.add(Key::new(name, &source.name), priority_of_copies(&group));
        }
    }
}

/// An operator's rights in a target wait for its copy there, unless its group is global. Those copies go first.
fn priority_of_copies(group: &OperatorGroup) -> Priority {
    if group.is_global() { Priority::Low } else { Priority::High }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    if key == Config::key() {
        config::write_status(&context).await?;
        return Ok(Requeue::OnChange);
    }

    // A key does not say whether it is a source's or a copy's, so it is tried as both.
    queue_copies(&context, &key);
    write::reconcile_copy(&context, &key).await?;
    Ok(Requeue::OnChange)
}

/// Queues those of a CSV's copies that are unwanted, missing or out of date.
fn queue_copies(context: &Context, key: &Key) {
    let source = Source::find(context, key);
    config::warn_if_copies_are_disabled(context, key, source.as_ref());

    for copy in context.copies.indexed_keys(&key.to_string()) {
        let is_wanted = source.as_ref().is_some_and(|source| source.wants_copy_in(context, &copy.namespace));
        if !is_wanted {
            context.queue.add(copy, Priority::Low);
        }
    }

    let Some(source) = source.filter(|source| source.is_admitted) else {
        context.ledger.forget_source(key);
        context.postponements.forget(key);
        return;
    };

    let outdated = outdated_copies(context, &source);
    if !outdated.is_empty()
        && source.copies_may_wait()
        && let Some(time_left) = context.postponements.postpone(key)
    {
        context.queue.add_after(key.clone(), time_left);
        return;
    }

    context.postponements.forget(key);
    for copy in outdated {
        context.queue.add(copy, priority_of_copies(&source.group));
    }
}

/// The keys of the copies that a source wants, and that are missing or not intact.
fn outdated_copies(context: &Context, source: &Source) -> Vec<Key> {
    let mut outdated = Vec::new();

    for namespace in source.namespaces_with_copies(context) {
        let key = Key::new(&namespace, &source.csv.metadata.name);

        let is_intact = context.copies.get(&key).is_some_and(|copy| context.ledger.is_intact(&copy, &source.csv));
        if !is_intact {
            outdated.push(key);
        }
    }
    outdated
}
