//! How an operator is doing, by its ClusterExtension.

use olm_api::{
    ClusterExtension, Condition, Conditions, Gvk,
    builtin::Crd,
    csv,
    extension::{ConditionType, Reason},
    field,
};

use super::{Installed, Phase, Rollback, State};
use crate::{OlmApi, packages::Api};

impl Installed {
    pub(super) fn of_extension(extension: &ClusterExtension, crds: &[Crd]) -> Self {
        let ClusterExtension { metadata, spec, status } = extension;
        let bundle = status.install.as_ref().map(|install| &install.bundle);

        let mut install = Self {
            api: OlmApi::V1,
            namespace: spec.namespace.clone(),
            name: metadata.name.clone(),
            package: extension.package().into(),
            channel: field::optional(spec.source.catalog.channels.join(",")),
            pin: spec.source.catalog.version.clone(),
            csv: bundle.and_then(|bundle| field::optional(&bundle.name)),
            version: bundle.and_then(|bundle| field::optional(&bundle.version)),
            held: describe_rejections(extension),
            provides: owned_apis(extension, crds),
            extension: Some(extension.clone()),
            ..Self::default()
        };
        install.set_rollback(Rollback::of_extension(extension));

        let progress = current_progress(extension);
        if let Some(progress) = progress {
            install.apply_progress(progress, status.conditions.find(ConditionType::Available));
        }

        let phase = if install.is_ready() {
            csv::Phase::Succeeded
        } else if progress.is_some_and(Condition::is_false) {
            csv::Phase::Failed
        } else {
            csv::Phase::Installing
        };
        install.phase = Some(Phase::Csv(phase));
        install
    }

    fn apply_progress(&mut self, progress: &Condition, availability: Option<&Condition>) {
        match field::optional(&progress.reason) {
            Some(Reason::Succeeded) => match availability {
                Some(availability) if !availability.is_true() => {
                    self.set_state(State::Progressing, &availability.message);
                }
                _ => self.state = State::Ready,
            },
            Some(Reason::RollingOut) | None => self.set_state(State::Progressing, &progress.message),
            Some(_) if progress.is_false() => self.set_state(State::Stalled, &progress.message),
            Some(_) => self.set_state(State::Troubled, &progress.message),
        }
    }
}

/// The `Progressing` condition, unless it was written before the last edit.
fn current_progress(extension: &ClusterExtension) -> Option<&Condition> {
    let progress = extension.status.conditions.find(ConditionType::Progressing)?;
    if progress.observed_generation == extension.metadata.generation { Some(progress) } else { None }
}

fn describe_rejections(extension: &ClusterExtension) -> Option<String> {
    let rejected = &extension.spec.rejected_csvs;
    if rejected.is_empty() {
        return None;
    }

    Some(format!("rejected until `kubectl olm upgrade {} --retry`: {}", extension.metadata.name, rejected.join(", ")))
}

/// The APIs of the CRDs that carry the extension's labels.
fn owned_apis(extension: &ClusterExtension, crds: &[Crd]) -> Vec<Api> {
    let labels = extension.owner_labels();
    let is_owned = |crd: &&Crd| labels.iter().all(|(key, value)| crd.metadata.label(key) == value);

    crds.iter().filter(is_owned).map(api_of).collect()
}

fn api_of(crd: &Crd) -> Api {
    let stored = crd.spec.versions.iter().find(|version| version.storage);
    let version = stored.map_or("", |version| &version.name);

    Api {
        name: crd.metadata.name.clone(),
        gvk: Gvk::new(&crd.spec.group, version, &crd.spec.names.kind),
        display_name: crd.spec.names.kind.clone(),
        description: String::new(),
    }
}
