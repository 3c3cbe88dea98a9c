//! An extension's status, from how its reconcile went.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use olm_api::{
    ClusterExtension, Condition, ConditionStatus, Conditions,
    extension::{BundleName, ConditionType, Installed, Reason, Status},
};
use olm_catalog::{Catalog, Package};

use super::state::{Revision, State};

/// The API server refuses a condition with a longer message.
const MAX_MESSAGE: usize = 32_768;

/// What a reconcile did and found.
#[derive(Default)]
pub struct Attempt {
    pub search: Search,
    /// Names the catalog or bundle that is still being read, so that no bundle could be chosen yet.
    pub reading: Option<String>,
    /// `None` if the objects could not be written.
    pub probes: Option<Probes>,
    pub setback: Option<Setback>,
}

/// What the catalogs had for an extension.
#[derive(Default)]
pub struct Search {
    /// The catalog in which the package was found.
    pub catalog: Option<Arc<Catalog>>,
    /// The bundle that they offer, whether or not its rollout could start.
    pub chosen: Option<BundleName>,
    /// Why they offer nothing to an extension that stays where a rollback left it.
    pub no_upgrade: Option<String>,
}

/// Whether the objects of the current revision are ready.
#[derive(Clone, Debug, PartialEq)]
pub enum Probes {
    Passed,
    /// Describes the first object that is not.
    WaitingFor(String),
}

/// An error that is shown in the status.
pub enum Setback {
    Retrying(String),
    /// It lasts until someone changes the spec.
    Blocked {
        reason: Reason,
        message: String,
    },
}

/// When to look at the extension again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recheck {
    OnChange,
    WithBackoff,
    After(Duration),
}

pub struct Report {
    pub status: Status,
    pub recheck: Recheck,
}

/// The report on an extension whose state could be read.
pub fn report(extension: &ClusterExtension, state: &State, attempt: &Attempt, now: Timestamp) -> Report {
    let mut draft = Draft::new(extension, now);

    if state.installed.is_some()
        && let Some(probes) = &attempt.probes
    {
        draft.show_availability(probes);
    }

    draft.show_progress(state, attempt);

    // While the catalogs are being read again, what was said from them before still stands.
    if attempt.reading.is_none() || draft.earlier_progress().is_none() {
        draft.show_deprecations(attempt.search.catalog.as_deref(), state.installed.as_ref());
    }

    draft.show_install(state, attempt);
    draft.report
}

/// The report on an extension whose state could not be read, so that nothing is known of what it has installed.
pub fn report_unreadable(extension: &ClusterExtension, setback: &Setback, now: Timestamp) -> Report {
    let (Setback::Retrying(message) | Setback::Blocked { message, .. }) = setback;
    let mut draft = Draft::new(extension, now);

    draft.set(ConditionType::Installed, ConditionStatus::Unknown, Reason::Failed, message);
    draft.show_setback(setback);
    draft.report
}

/// A report while it is being written.
struct Draft<'a> {
    extension: &'a ClusterExtension,
    now: Timestamp,
    report: Report,
}

impl<'a> Draft<'a> {
    fn new(extension: &'a ClusterExtension, now: Timestamp) -> Self {
        let status = Status { observed_generation: extension.metadata.generation, ..extension.status.clone() };

        Self { extension, now, report: Report { status, recheck: Recheck::OnChange } }
    }

    fn set(&mut self, type_: ConditionType, status: ConditionStatus, reason: Reason, message: &str) {
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE)];

        let mut condition = Condition::new(type_, status, reason, message);
        condition.observed_generation = self.extension.metadata.generation;
        self.report.status.conditions.set_at(condition, self.now);
    }

    fn set_progressing(&mut self, reason: Reason, message: &str) {
        self.set(ConditionType::Progressing, ConditionStatus::True, reason, message);
    }

    /// The `Progressing` condition that an earlier reconcile wrote for this same spec.
    fn earlier_progress(&self) -> Option<&'a Condition> {
        let progress = self.extension.status.conditions.find(ConditionType::Progressing);

        progress.filter(|progress| progress.observed_generation == self.extension.metadata.generation)
    }

    fn show_availability(&mut self, probes: &Probes) {
        let available = ConditionType::Available;

        match probes {
            Probes::Passed => self.set(available, ConditionStatus::True, Reason::ProbesSucceeded, ""),
            Probes::WaitingFor(object) => self.set(available, ConditionStatus::False, Reason::ProbeFailure, object),
        }
    }

    fn show_progress(&mut self, state: &State, attempt: &Attempt) {
        let earlier = self.earlier_progress();

        if let Some(setback) = &attempt.setback {
            return self.show_setback(setback);
        }

        if let Some(reading) = &attempt.reading {
            // What was said of this same spec stands while the catalogs load, so that a restart changes nothing.
            if earlier.is_none() || attempt.search.catalog.is_some() {
                self.set_progressing(Reason::RollingOut, reading);
            }
            return;
        }

        // An operator that becomes unready after its rollout has finished is not rolling out again.
        let was_at_rest = earlier.is_some_and(|progress| progress.reason == Reason::Succeeded);
        if let Some(Probes::WaitingFor(object)) = &attempt.probes
            && (state.target.is_some() || !was_at_rest)
        {
            return self.show_rollout(state, object);
        }

        let message = match &attempt.search.no_upgrade {
            Some(cause) => format!("Desired state reached by a rollback. No upgrade is on offer: {cause}"),
            None => "Desired state reached".into(),
        };
        self.set_progressing(Reason::Succeeded, &message);
    }

    fn show_setback(&mut self, setback: &Setback) {
        match setback {
            Setback::Retrying(message) => {
                self.set_progressing(Reason::Retrying, message);
                self.report.recheck = Recheck::WithBackoff;
            }
            Setback::Blocked { reason, message } => {
                self.set(ConditionType::Progressing, ConditionStatus::False, reason.clone(), message);
            }
        }
    }

    fn show_rollout(&mut self, state: &State, waiting_for: &str) {
        let minutes = self.extension.spec.progress_deadline_minutes.unwrap_or(0).unsigned_abs();

        if let Some(started) = state.started
            && minutes > 0
        {
            let allowed = Duration::from_mins(minutes.into());
            let spent = self.now.duration_since(started).unsigned_abs();

            let Some(left) = allowed.checked_sub(spent) else {
                let message = format!("not rolled out within {minutes} minutes: {waiting_for}");
                let reason = Reason::ProgressDeadlineExceeded;
                return self.set(ConditionType::Progressing, ConditionStatus::False, reason, &message);
            };
            self.report.recheck = Recheck::After(left);
        }

        self.set_progressing(Reason::RollingOut, waiting_for);
    }

    fn show_deprecations(&mut self, catalog: Option<&Catalog>, installed: Option<&Revision>) {
        let Some(package) = catalog.and_then(|catalog| catalog.packages.get(self.extension.package())) else {
            return self.show_deprecations_as_unknown();
        };

        let of_package = Vec::from_iter(package.deprecation.as_deref());
        let of_channels = channel_notices(package, &self.extension.spec.source.catalog.channels);
        let bundle = installed.and_then(|installed| package.bundle(&installed.name));
        let of_bundle = Vec::from_iter(bundle.and_then(|bundle| bundle.deprecation.as_deref()));
        let all = [of_package.as_slice(), &of_channels, &of_bundle].concat();

        self.show_notices(ConditionType::Deprecated, &all);
        self.show_notices(ConditionType::PackageDeprecated, &of_package);
        self.show_notices(ConditionType::ChannelDeprecated, &of_channels);

        if installed.is_some() {
            self.show_notices(ConditionType::BundleDeprecated, &of_bundle);
        } else {
            let message = "no bundle is installed";
            self.set(ConditionType::BundleDeprecated, ConditionStatus::Unknown, Reason::Absent, message);
        }
    }

    fn show_deprecations_as_unknown(&mut self) {
        let message = "no catalog has been found to offer the package";

        for type_ in [
            ConditionType::Deprecated,
            ConditionType::PackageDeprecated,
            ConditionType::ChannelDeprecated,
            ConditionType::BundleDeprecated,
        ] {
            self.set(type_, ConditionStatus::Unknown, Reason::DeprecationStatusUnknown, message);
        }
    }

    fn show_notices(&mut self, type_: ConditionType, notices: &[&str]) {
        if notices.is_empty() {
            self.set(type_, ConditionStatus::False, Reason::NotDeprecated, "");
        } else {
            self.set(type_, ConditionStatus::True, Reason::Deprecated, &notices.join("\n"));
        }
    }

    fn show_install(&mut self, state: &State, attempt: &Attempt) {
        let Some(installed) = &state.installed else {
            let reason = if attempt.setback.is_some() { Reason::Failed } else { Reason::Absent };

            self.report.status.install = None;
            return self.set(ConditionType::Installed, ConditionStatus::False, reason, "No bundle installed");
        };

        self.report.status.install = Some(Installed {
            bundle: installed.bundle_name(),
            previous: state.previous.as_ref().map(Revision::bundle_name),
            rolling_out: self.next_bundle(state, attempt).filter(|next| next.name != installed.name),
            catalog: None,
            properties: installed.properties.clone(),
        });

        let bundle = if installed.image.is_empty() { &installed.name } else { &installed.image };
        let message = format!("Installed bundle {bundle} successfully");
        self.set(ConditionType::Installed, ConditionStatus::True, Reason::Succeeded, &message);
    }

    /// The bundle that the extension is moving to, or would move to if nothing were in its way.
    fn next_bundle(&self, state: &State, attempt: &Attempt) -> Option<BundleName> {
        if let Some(target) = &state.target {
            return Some(target.bundle_name());
        }

        // While the catalogs are being read again, what was chosen from them before still stands.
        if attempt.reading.is_some() && attempt.search.chosen.is_none() {
            return self.extension.status.install.as_ref()?.rolling_out.clone();
        }
        attempt.search.chosen.clone()
    }
}

/// The deprecation notices of the channels that an extension follows. One that names none follows all.
fn channel_notices<'a>(package: &'a Package, followed: &[String]) -> Vec<&'a str> {
    let channels = package.channels.iter().filter(|channel| followed.is_empty() || followed.contains(&channel.name));

    channels.filter_map(|channel| channel.deprecation.as_deref()).collect()
}
