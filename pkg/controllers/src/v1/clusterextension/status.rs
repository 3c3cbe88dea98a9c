//! An extension's conditions, from how its reconcile went.

use super::resolve::Advance;
use super::state::{Revision, State};
use super::{Blocked, Context};
use anyhow::Result;
use jiff::Timestamp;
use olm_api::ClusterExtension;
use olm_api::Condition;
use olm_api::Conditions;
use olm_api::extension::{BundleName, Installed, Status};
use olm_api::kind;
use olm_catalog::Catalog;
use olm_runtime::ApiError;
use olm_runtime::Requeue;
use std::sync::Arc;
use std::time::Duration;

const MAX_MESSAGE: usize = 32_768;

pub(super) struct Report<'a> {
    it: &'a ClusterExtension,
    status: Status,
    next: Requeue,
    /// The catalog in which the package was found.
    pub package: Option<Arc<Catalog>>,
    /// Why the catalogs offer nothing to an extension that stays where a rollback left it.
    pub no_upgrade: Option<String>,
    /// The bundle that the catalogs offer, whether or not its rollout could start.
    pub chosen: Option<BundleName>,
}

/// Passes on an error that says nothing about the extension: the cache was behind, or the API server is away.
/// A 500 is shown, as that is also the answer to applying a field that the schema lacks.
fn lasting(error: anyhow::Error) -> Result<anyhow::Error> {
    if error.downcast_ref::<ApiError>().is_some_and(|it| it.is_conflict() || it.is_unanswered()) {
        Err(error)
    } else {
        Ok(error)
    }
}

impl<'a> Report<'a> {
    pub fn new(it: &'a ClusterExtension) -> Self {
        Self { it, status: it.status.clone(), next: Requeue::OnChange, package: None, no_upgrade: None, chosen: None }
    }

    fn say(&mut self, kind: &str, holds: Option<bool>, reason: &str, message: &str) {
        let mut condition =
            Condition::new(kind, holds == Some(true), reason, &message[..message.floor_char_boundary(MAX_MESSAGE)]);
        condition.observed_generation = self.it.metadata.generation;
        if holds.is_none() {
            condition.status = olm_api::ConditionStatus::Unknown;
        }
        self.status.conditions.set(condition);
    }

    fn fail(&mut self, error: &anyhow::Error) {
        match error.downcast_ref::<Blocked>() {
            Some(Blocked(reason, _)) => self.say("Progressing", Some(false), reason, &format!("{error:#}")),
            None => {
                self.say("Progressing", Some(true), "Retrying", &format!("{error:#}"));
                self.next = Requeue::WithBackoff;
            }
        }
    }

    pub fn unreadable(&mut self, error: anyhow::Error) -> Result<()> {
        let error = lasting(error)?;
        self.say("Installed", None, "Failed", &format!("{error:#}"));
        self.fail(&error);
        Ok(())
    }

    fn deprecations(&mut self, installed: Option<&Revision>) {
        let catalog = self.package.clone();
        let Some(package) = catalog.as_ref().and_then(|it| it.packages.get(self.it.package())) else {
            for kind in ["Deprecated", "PackageDeprecated", "ChannelDeprecated", "BundleDeprecated"] {
                self.say(kind, None, "DeprecationStatusUnknown", "no catalog has been found to offer the package");
            }
            return;
        };
        let asked = &self.it.spec.source.catalog.channels;
        let channels = package.channels.iter().filter(|it| asked.is_empty() || asked.contains(&it.name));
        let of_channels: Vec<_> = channels.filter_map(|it| it.deprecation.clone()).collect();
        let (of_package, of_bundle) = (
            Vec::from_iter(package.deprecation.clone()),
            Vec::from_iter(installed.and_then(|it| package.bundle(&it.name)?.deprecation.clone())),
        );
        for (level, notices) in [
            ("", [&of_package[..], &of_channels, &of_bundle].concat()),
            ("Package", of_package),
            ("Channel", of_channels),
            ("Bundle", of_bundle),
        ] {
            match (level, notices.is_empty()) {
                ("Bundle", _) if installed.is_none() => {
                    self.say("BundleDeprecated", None, "Absent", "no bundle is installed")
                }
                (_, true) => self.say(&format!("{level}Deprecated"), Some(false), "NotDeprecated", ""),
                (_, false) => self.say(&format!("{level}Deprecated"), Some(true), "Deprecated", &notices.join("\n")),
            }
        }
    }

    fn rolling_out(&mut self, state: &State, what: &str) {
        let minutes = self.it.spec.progress_deadline_minutes.unwrap_or(0).unsigned_abs();
        let spent = state.started.parse().map(|start| Timestamp::now().duration_since(start).unsigned_abs());
        match spent
            .ok()
            .filter(|_| minutes > 0)
            .map(|spent| Duration::from_secs(u64::from(minutes) * 60).checked_sub(spent))
        {
            Some(None) => self.say(
                "Progressing",
                Some(false),
                "ProgressDeadlineExceeded",
                &format!("not rolled out within {minutes} minutes: {what}"),
            ),
            left => {
                self.say("Progressing", Some(true), "RollingOut", what);
                self.next = left.flatten().map_or(Requeue::OnChange, Requeue::After);
            }
        }
    }

    pub fn conclude(
        &mut self,
        state: &State,
        advanced: Result<Advance>,
        maintained: Result<Option<String>>,
    ) -> Result<()> {
        let said = self
            .it
            .status
            .conditions
            .find("Progressing")
            .filter(|it| it.observed_generation == self.it.metadata.generation);
        let (was_at_rest, is_reading) =
            (said.is_some_and(|it| it.reason == "Succeeded"), matches!(advanced, Ok(Advance::Reading(_))));
        if let (Ok(waiting), Some(_)) = (&maintained, &state.installed) {
            self.say(
                "Available",
                Some(waiting.is_none()),
                if waiting.is_none() { "ProbesSucceeded" } else { "ProbeFailure" },
                waiting.as_deref().unwrap_or_default(),
            );
        }
        let has_failed = advanced.is_err() || maintained.is_err();
        match (advanced, maintained) {
            (Err(error), _) | (_, Err(error)) => self.fail(&lasting(error)?),
            // What was said of this same spec stands, so a restart changes nothing.
            (Ok(Advance::Reading(_)), _) if said.is_some() && self.package.is_none() => {}
            (Ok(Advance::Reading(what)), _) => self.say("Progressing", Some(true), "RollingOut", &what),
            (_, Ok(Some(what))) if state.target.is_some() || !was_at_rest => self.rolling_out(state, &what),
            _ => {
                let message = match &self.no_upgrade {
                    Some(cause) => format!("Desired state reached by a rollback. No upgrade is on offer: {cause}"),
                    None => "Desired state reached".into(),
                };
                self.say("Progressing", Some(true), "Succeeded", &message);
            }
        }
        if !is_reading || said.is_none() {
            self.deprecations(state.installed.as_ref());
        }

        // While the catalogs are being read again, what was chosen from them before still stands.
        if is_reading && self.chosen.is_none() {
            self.chosen = self.it.status.install.as_ref().and_then(|install| install.rolling_out.clone());
        }
        let next = state.target.as_ref().map(Revision::bundle_name).or(self.chosen.take());
        self.status.install = state.installed.as_ref().map(|installed| Installed {
            bundle: installed.bundle_name(),
            previous: state.previous.as_ref().map(Revision::bundle_name),
            rolling_out: next.filter(|next| next.name != installed.name),
            properties: installed.properties.clone(),
        });
        match &state.installed {
            Some(it) => self.say(
                "Installed",
                Some(true),
                "Succeeded",
                &format!("Installed bundle {} successfully", if it.image.is_empty() { &it.name } else { &it.image }),
            ),
            None => {
                self.say("Installed", Some(false), if has_failed { "Failed" } else { "Absent" }, "No bundle installed")
            }
        }
        Ok(())
    }

    pub async fn write(self, context: &Context) -> Result<Requeue> {
        // The finalizer may have been added meanwhile, which changes nothing that was decided.
        let is_same = |fresh: &Arc<ClusterExtension>| {
            fresh.metadata.uid == self.it.metadata.uid && fresh.metadata.generation == self.it.metadata.generation
        };
        if let Some(fresh) = context.extensions.get(&self.it.metadata.key()).filter(is_same) {
            context.client.set_status(&kind::CLUSTER_EXTENSION, &fresh, &self.status).await?;
        }
        Ok(self.next)
    }
}
