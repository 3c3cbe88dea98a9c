//! OLMConfig's switch that turns off the copies of operators which serve all namespaces, and what is said about it.

use olm_api::{
    Condition, Conditions, Key,
    csv::Phase,
    kind,
    olmconfig::{ConditionType, Reason},
};
use olm_runtime::Failure;

use super::{Context, Source};

pub(super) fn disables_copies(context: &Context) -> bool {
    context.configs.current().is_some_and(|config| config.disables_copies())
}

/// The condition becomes true once the last of those copies has gone.
pub(super) async fn write_status(context: &Context) -> Result<(), Failure> {
    let Some(config) = context.configs.current() else {
        return Ok(());
    };

    let type_ = ConditionType::DisabledCopiedCsvs;
    let condition = if !config.disables_copies() {
        let message = "Copied CSVs are enabled and present across the cluster";
        Condition::new(type_, false, Reason::CopiedCsvsEnabled, message)
    } else if disabled_copies_remain(context) {
        Condition::new(type_, false, Reason::CopiedCsvsDisabled, "Copied CSVs are disabled, and some remain")
    } else {
        let message = "Copied CSVs are disabled, and none remain for all-namespace operators";
        Condition::new(type_, true, Reason::CopiedCsvsDisabled, message)
    };

    let mut status = config.status.clone();
    status.conditions.set(condition);
    context.client.set_status(&kind::OLM_CONFIG, &config, &status).await?;
    Ok(())
}

fn disabled_copies_remain(context: &Context) -> bool {
    let global_groups = context.groups.targeting("");
    let sources = global_groups.iter().flat_map(|group| context.csvs.keys_within(&group.metadata.namespace));
    let mut copies = sources.flat_map(|source| context.copies.indexed_keys(&source.to_string()));

    copies.any(|copy| !context.protected_namespaces.contains(&copy.namespace))
}

/// Records an Event when a CSV comes to run without copies. A restart of the daemon does not record it again.
pub(super) fn warn_if_copies_are_disabled(context: &Context, key: &Key, source: Option<&Source>) {
    let mut ran_without_copies = context.ran_without_copies.lock();

    let Some(csv) = context.csvs.get(key) else {
        ran_without_copies.remove(key);
        return;
    };

    let is_running = csv.status.phase == Some(Phase::Succeeded);
    let runs_without_copies = is_running && source.is_some_and(|source| source.copies_are_disabled);
    let when_last_seen = ran_without_copies.insert(key.clone(), runs_without_copies);

    if runs_without_copies && when_last_seen == Some(false) {
        let message = format!("CSV copying disabled for {key}");
        context.recorder.warning(&kind::CSV, &csv.metadata, "DisabledCopiedCSVs", &message);
    }
}
