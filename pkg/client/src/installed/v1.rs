//! How an operator is doing, by its ClusterExtension.

use olm_api::{
    ClusterExtension, Condition, Conditions, Gvk,
    builtin::Crd,
    condition::ReadinessType,
    csv,
    extension::{ConditionType, Reason},
    field,
};

use super::{Fault, Installed, Pending, Phase, Rollback, State, Status, hint};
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
            catalog: status.install.as_ref().and_then(|install| install.catalog.clone()),
            chart: spec.source.chart.clone(),
            is_chart: spec.source.chart.is_some() || status.install.as_ref().is_some_and(|install| install.chart),
            pin: extension.pin().map(String::from),
            manual: spec.is_manual(),
            suspended: spec.suspend,
            upgrades: spec.upgrades.clone().unwrap_or_default(),
            csv: bundle.and_then(|bundle| field::optional(&bundle.name)),
            version: bundle.and_then(|bundle| field::optional(&bundle.version)),
            available: status.available.as_ref().and_then(|bundle| field::optional(&bundle.version)),
            verification: status.install.as_ref().and_then(|install| install.verification.clone()),
            provides: owned_apis(extension, crds),
            extension: Some(extension.clone()),
            ..Self::default()
        };
        install.set_rollback(Rollback::of_extension(extension));

        let progress = current(extension, ConditionType::Progressing);
        if let Some(readiness) = current(extension, ReadinessType::Ready) {
            install.apply_waiting(extension, readiness);
            install.apply_extension_readiness(extension, readiness);
        } else if let Some(progress) = progress {
            install.apply_progress(extension, progress);
        } else {
            // The daemon has yet to see this spec.
            install.set_under_way(Status::Resolving, None);
        }

        let is_rolling_out = status.install.as_ref().is_some_and(|install| install.rolling_out.is_some());
        install.runs = install.is_ready() || (status.conditions.is_true(ConditionType::Available) && !is_rolling_out);
        install.phase = Some(Phase::Csv(install.closest_phase(progress)));

        if metadata.is_deleting() && !install.is_in_trouble() && install.status != Status::Removing {
            install.set_under_way(Status::Removing, None);
        }

        install.set_rejected(extension.rejected_csvs());
        install.outlook = install.known_outlook().or_else(|| install.extension_outlook(extension));
        install
    }

    /// Takes over what the status says of the bundle that would come next.
    fn apply_waiting(&mut self, extension: &ClusterExtension, readiness: &Condition) {
        self.pending = Pending::of_extension(extension);

        // An approval and a rejection are worded here, with the command that ends them.
        let waiting = extension.status.waiting.as_ref();
        let hold =
            waiting.filter(|waiting| !matches!(waiting.reason, Reason::RequiresApproval | Reason::VersionRejected));

        // A hold that keeps the extension from being ready is shown as the cause.
        let hold = hold.filter(|hold| readiness.is_true() || readiness.reason != hold.reason);
        self.held = hold.and_then(|hold| field::optional(&hold.message));

        if let Some(hold) = &extension.status.held {
            self.held = field::optional(&hold.message);
            self.hold = Some(hold.clone());
        }
    }

    /// Only this daemon writes `Ready`.
    fn apply_extension_readiness(&mut self, extension: &ClusterExtension, readiness: &Condition) {
        let status = &extension.status;
        let reason = Reason::from(readiness.reason.as_str());
        let fault = fault_of(readiness);

        if reason == Reason::RollbackRefused {
            let progress = status.conditions.find(ConditionType::Progressing);
            let refusal = progress.filter(|progress| progress.reason == Reason::RollbackRefused).unwrap_or(readiness);
            self.refusal = Some(refusal.message.clone());
        }

        match reason {
            Reason::RequiresApproval => self.set_fault(State::Stalled, Status::AwaitingApproval, fault),
            Reason::RolledBack => self.set_fault(State::Stalled, Status::RolledBack, fault),
            _ if readiness.is_true() => self.set_ready(),
            Reason::Resolving => self.set_under_way(Status::Resolving, Some(&readiness.message)),
            Reason::Upgrading => self.set_under_way(Status::Upgrading, None),
            Reason::Removing => self.set_under_way(Status::Removing, Some(&readiness.message)),
            Reason::RollingBack => self.set_under_way(Status::RollingBack, None),
            Reason::Stabilizing => self.set_under_way(Status::Upgrading, Some(super::ON_TRIAL)),
            _ if reason.is_normal_progress() => self.set_under_way(change_of(extension), None),
            _ if status.conditions.is_true(ReadinessType::Stalled) => {
                let of_pods = status.cause.as_ref().filter(|_| reason == Reason::ProgressDeadlineExceeded);
                self.set_blocked(of_pods.map_or(fault, Fault::from));
            }
            Reason::OperatorUnhealthy => self.set_failing(status.cause.as_ref().map_or(fault, Fault::from)),
            _ => self.set_failing(fault),
        }
    }

    /// Upstream's OLM v1 has only `Progressing` and `Available`.
    fn apply_progress(&mut self, extension: &ClusterExtension, progress: &Condition) {
        let availability = extension.status.conditions.find(ConditionType::Available);
        let change = change_of(extension);

        match field::optional(&progress.reason) {
            Some(Reason::Succeeded) => match availability {
                Some(availability) if !availability.is_true() => {
                    self.set_under_way(change, Some(&availability.message))
                }
                _ => self.set_ready(),
            },
            Some(Reason::RollingOut) | None => self.set_under_way(change, Some(&progress.message)),
            Some(_) if progress.is_false() => self.set_blocked(fault_of(progress)),
            Some(_) => self.set_failing(fault_of(progress)),
        }
    }

    fn closest_phase(&self, progress: Option<&Condition>) -> csv::Phase {
        if self.is_ready() {
            csv::Phase::Succeeded
        } else if progress.is_some_and(Condition::is_false) {
            csv::Phase::Failed
        } else {
            csv::Phase::Installing
        }
    }

    fn extension_outlook(&self, extension: &ClusterExtension) -> Option<String> {
        match current(extension, ReadinessType::Ready) {
            Some(readiness) if readiness.is_true() && Reason::from(readiness.reason.as_str()).is_source_outage() => {
                Some(readiness.message.clone())
            }
            Some(_) => self.outlook_by_catalog(),
            None => self.is_ready().then(|| "it follows its ClusterCatalogs, within its pin".into()),
        }
    }
}

/// A condition, unless it was written before the last edit.
fn current(extension: &ClusterExtension, type_: impl AsRef<str>) -> Option<&Condition> {
    let condition = extension.status.conditions.find(type_)?;
    if condition.observed_generation == extension.metadata.generation { Some(condition) } else { None }
}

fn fault_of(condition: &Condition) -> Fault {
    Fault::new(hint::Reason::Extension(condition.reason.as_str().into()), &condition.message)
}

/// The word for the change that is under way, if one is.
fn change_of(extension: &ClusterExtension) -> Status {
    let Some(install) = &extension.status.install else {
        return Status::Installing;
    };

    match &install.rolling_out {
        Some(next) if extension.rejects(&next.name) => Status::RollingBack,
        _ if extension.rejects(&install.bundle.name) => Status::RollingBack,
        Some(_) if !install.bundle.name.is_empty() => Status::Upgrading,
        _ => Status::Installing,
    }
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
