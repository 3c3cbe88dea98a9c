//! Copies each CSV into the namespaces that it serves, and reports on OLMConfig whether that is turned off.
//!
//! A key is a source CSV's, or else that of OLMConfig `cluster`.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use olm_api::{Condition, Conditions, Csv, Json, Key, OlmConfig, OperatorGroup, builtin::Partial, json, kind};
use olm_render::{copy, group};
use olm_runtime::{
    Controller, Next, Store, Watch,
    client::{self, FIELD_MANAGER},
    manager::Setup,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Shared, apply,
    cluster::{self, Cluster, Copy, keys},
};

olm_runtime::options! {
    struct Options("copiedCSVController", "Copied CSV controller") {
        /// How many CSVs are copied at once.
        "concurrent-copiedcsv-syncs" concurrent_syncs: usize = 2,
        /// Namespaces that get copies even when OLMConfig turns them off.
        "protected-copied-csv-namespaces" protected_namespaces: Vec<String> = Vec::new(),
    }
}

struct Own {
    configs: Arc<Store<OlmConfig>>,
    protected: Vec<String>,
    /// Copies whose spec somebody changed, and to which generation. Removing a field leaves no other trace in the metadata.
    edited: Arc<Mutex<HashMap<Key, i64>>>,
    /// Where admission changes a copy's metadata: the digest that was sent, and the one that was stored.
    mutated: Arc<Mutex<HashMap<Key, [u64; 2]>>>,
}

type Context = cluster::Context<Own>;

fn config_key() -> Key {
    Key::cluster("cluster")
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let (options, it) = (setup.settings.get::<Options>()?, shared.cluster());
    let (configs, edited) =
        (shared.cache.store(Watch::one(kind::OLM_CONFIG, config_key())), Arc::<Mutex<HashMap<_, _>>>::default());
    let mutated = Arc::<Mutex<HashMap<_, _>>>::default();
    let own = Own {
        mutated: mutated.clone(),
        configs: configs.clone(),
        protected: options.protected_namespaces,
        edited: edited.clone(),
    };
    it.copies.on_change(move |change| {
        if let Some(gone) = change.old.filter(|old| change.new.is_none_or(|new| new.metadata.uid != old.metadata.uid)) {
            edited.lock().remove(&gone.metadata.key());
            mutated.lock().remove(&gone.metadata.key());
            return;
        }
        let changed = change
            .old
            .zip(change.new)
            .filter(|(old, new)| old.digest == new.digest && old.metadata.generation != new.metadata.generation);
        edited.lock().extend(changed.map(|(_, new)| (new.metadata.key(), new.metadata.generation)));
    });
    let serving = |it: &Cluster, namespace: &Partial| {
        let groups = it.groups.all().into_iter().filter(|group| group.targets(&namespace.metadata.name));
        groups.flat_map(|group| it.csvs.keys_within(&group.metadata.namespace)).collect()
    };
    Ok(Context::controller(shared, setup, options.concurrent_syncs, own, reconcile)
        .reconciles(&it.csvs)
        .watches(&it.copies, |copy: &Copy| vec![copy.source(), config_key()])
        .watches(&it.groups, keys(shared, |it, group: &OperatorGroup| it.csvs.keys_within(&group.metadata.namespace)))
        .watches_when(&it.namespaces, |_, _| false, keys(shared, serving))
        .watches(&configs, keys(shared, |it, _| [it.csvs.keys(), vec![config_key()]].concat())))
}

/// Whether a CSV has a phase, and has passed its group's gates.
pub fn is_admitted(csv: &Csv, group: &OperatorGroup) -> bool {
    let annotated =
        group::annotations(group).iter().all(|(key, value)| csv.metadata.annotations.get(key) == Some(value));
    let refused = [group::CONFLICT, group::STATIC].contains(&csv.status.reason.as_str());
    annotated && !refused && !csv.status.phase.is_empty() && group::mode_fault(&csv.spec, group).is_none()
}

fn is_disabled(context: &Context) -> bool {
    context.own.configs.get(&config_key()).is_some_and(|config| config.disables_copies())
}

async fn report(context: &Context) -> Result<()> {
    let Some(config) = context.own.configs.get(&config_key()) else { return Ok(()) };
    let unwanted = |copy: &Arc<Copy>| {
        !context.own.protected.contains(&copy.metadata.namespace)
            && context.group(&copy.source().namespace).is_ok_and(|it| it.is_global())
    };
    let (holds, reason, message) = match config.disables_copies() {
        false => (false, "CopiedCSVsEnabled", "Copied CSVs are enabled and present across the cluster"),
        true if context.copies.all().iter().any(unwanted) => {
            (false, "CopiedCSVsDisabled", "Copied CSVs are disabled, and some remain")
        }
        true => (true, "CopiedCSVsDisabled", "Copied CSVs are disabled, and none remain for all-namespace operators"),
    };
    let mut status = config.status.clone();
    status.conditions.set(Condition::new("DisabledCopiedCSVs", holds, reason, message));
    context.client.set_status(&kind::OLM_CONFIG, &config, &status).await?;
    Ok(())
}

async fn write(context: &Context, template: &Value, key: Key, live: Option<Arc<Copy>>) -> client::Result<()> {
    let (client, mut object) = (&context.client, template.clone());
    let status = object.unset("status");
    *object.slot(&["metadata", "namespace"]) = key.namespace.as_str().into();
    let written = match live {
        None => client.create(&kind::CSV, &object).await,
        Some(live) => {
            // Forgetting the other writers, and our own status entry, is what `Copy::untouched` relies on.
            let writer = json!({"manager": FIELD_MANAGER, "operation": "Update", "apiVersion": kind::CSV.api_version,
                "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {}}});
            json::merge(
                object.slot(&["metadata"]),
                &json!({"resourceVersion": live.metadata.resource_version, "managedFields": [writer]}),
            );
            client.replace(&kind::CSV, &object).await
        }
    };
    let written = match written {
        // The namespace is going.
        Err(error) if error.is_not_found() || error.message.contains("being terminated") => return Ok(()),
        other => other?,
    };
    context
        .own
        .edited
        .lock()
        .retain(|edited, generation| *edited != key || Some(*generation) > written["metadata"]["generation"].as_i64());
    let digests = [&object, &written].map(|it| Copy::digest_of(&apply::meta_of(it)));
    context.own.mutated.lock().extend((digests[0] != digests[1]).then(|| (key.clone(), digests)));
    let mut patch = json::diff(&written["status"], &status.unwrap_or_default());
    // A write that changes nothing would not be recorded as ours.
    if patch.fields().is_empty() {
        patch["cleanup"] = if written["status"]["cleanup"].is_null() { json!({}) } else { Value::Null };
    }
    client::found(client.patch_status(&kind::CSV, &key, &json!({"status": patch})).await).map(drop)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next> {
    if key == config_key() {
        return report(&context).await.map(|()| Next::Idle);
    }
    let source = context.csvs.get(&key).filter(|csv| !csv.metadata.is_deleting() && !csv.is_copy());
    let group = context
        .group(&key.namespace)
        .ok()
        .filter(|group| source.as_ref().is_some_and(|csv| group::mode_fault(&csv.spec, group).is_none()));
    let group = group.filter(|_| source.as_ref().is_some_and(|csv| csv.status.reason != group::CONFLICT));
    let hidden = group.as_ref().is_some_and(|group| group.is_global()) && is_disabled(&context);
    let wanted = |namespace: &String| {
        *namespace != key.namespace
            && group.as_ref().is_some_and(|it| it.targets(namespace))
            && (!hidden || context.own.protected.contains(namespace))
    };
    let stale: Vec<_> =
        context.copies.indexed(&key.to_string()).into_iter().filter(|it| !wanted(&it.metadata.namespace)).collect();
    let deletions = stale.iter().map(|copy| context.client.delete(&kind::CSV, &copy.metadata)).collect();
    let mut outcomes = apply::together(deletions).await;

    if let Some(source) = source.filter(|csv| group.as_ref().is_some_and(|group| is_admitted(csv, group))) {
        if hidden && source.status.phase == olm_api::csv::SUCCEEDED {
            context.recorder.warning(
                &kind::CSV,
                &source.metadata,
                "DisabledCopiedCSVs",
                &format!("CSV copying disabled for {key}"),
            );
        }
        let copy = copy::render(&source);
        let (digest, template, mut writes) = (Copy::digest_of(&copy.metadata), json::of(&copy), Vec::new());
        for namespace in
            context.namespaces.all().iter().filter(|it| wanted(&it.metadata.name) && !it.metadata.is_deleting())
        {
            let place = Key::new(&namespace.metadata.name, &key.name);
            let live = context.copies.get(&place);
            let intact = |it: &Arc<Copy>| {
                it.source() != key
                    || ((it.digest == digest || context.own.mutated.lock().get(&place) == Some(&[digest, it.digest]))
                        && it.untouched
                        && !context.own.edited.lock().contains_key(&place))
            };
            if !live.as_ref().is_some_and(intact) && context.csvs.get(&place).is_none() {
                writes.push(Box::pin(write(&context, &template, place, live)));
            }
            // In turns, so that no reconcile is long; the writes wake the next.
            if writes.len() == 200 {
                break;
            }
        }
        outcomes.extend(apply::together(writes).await);
    }
    outcomes.into_iter().collect::<Result<(), _>>()?;
    Ok(Next::Idle)
}
