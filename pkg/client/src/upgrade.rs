//! Moves an install to another pin or channel, and lets its rejected versions be tried again.
//!
//! `approval`, `holds`, `rollback` and `settings` make the other changes to an install, and `patch` is how they are
//! written. `rules` says when upgrades may begin, and `cluster` sets that for all operators.

mod approval;
mod cluster;
mod holds;
mod patch;
mod rollback;
mod rules;
mod settings;

use anyhow::{Result, ensure};
pub use approval::Review;
pub use cluster::{ClusterEdit, ClusterHolds};
pub use holds::destination;
use jiff::Timestamp;
use olm_api::{Json, Subscription, field, labels};
pub use rules::{RuleEdits, check_rules, describe_rules, parse_window, rules_patch};
use serde_json::{Value, json};
pub use settings::{FieldChange, Reconfiguration, Settings, ValuesChange};

use self::patch::Patch;
use crate::{Check, OlmApi, Session, install::check_pin, installed::Installed, packages};

/// How often a write is tried while the daemon's status updates get in its way.
const ATTEMPTS: usize = 10;

/// A change to one optional setting.
#[derive(Clone)]
pub enum Edit {
    Set(String),
    Remove,
}

impl Edit {
    /// On a command line, empty text removes a setting.
    pub fn from_flag(text: String) -> Self {
        if text.is_empty() { Self::Remove } else { Self::Set(text) }
    }

    fn value(&self) -> Option<&str> {
        match self {
            Self::Set(text) => Some(text),
            Self::Remove => None,
        }
    }
}

/// Where an install is to move. `None` leaves a setting as it is.
#[derive(Default)]
pub struct Target {
    pub version: Option<Edit>,
    pub channel: Option<Edit>,
    /// Lets rejected versions be tried again.
    pub retry: bool,
}

impl Target {
    fn patch(&self, install: &Installed, now: Timestamp) -> Value {
        let mut patch = json!({});

        if self.retry {
            // The annotation has the daemon forget the versions that it rejected by itself.
            *patch.slot(&["spec", "rejectedCSVs"]) = Value::Null;
            *patch.slot(&["metadata", "annotations", labels::RETRY]) = json!(now.to_string());
        }

        if let Some(version) = &self.version {
            let path: &[&str] = match install.api {
                OlmApi::V0 => &["spec", "version"],
                OlmApi::V1 if install.chart.is_some() => &["spec", "source", "chart", "version"],
                OlmApi::V1 => &["spec", "source", "catalog", "version"],
            };
            *patch.slot(path) = json!(version.value());
        }

        if let Some(channel) = self.channel.as_ref().map(Edit::value) {
            match install.api {
                OlmApi::V0 => *patch.slot(&["spec", "channel"]) = json!(channel),
                OlmApi::V1 => {
                    *patch.slot(&["spec", "source", "catalog", "channels"]) = json!(channel.map(|name| [name]))
                }
            }
        }
        patch
    }
}

/// Whether the daemon has seen the latest request to retry.
fn has_seen_retry(install: &Installed) -> bool {
    let (metadata, observed) = match (&install.extension, &install.subscription) {
        (Some(extension), _) => (&extension.metadata, &extension.status.observed_retry),
        (None, Some(subscription)) => (&subscription.metadata, &subscription.status.observed_retry),
        (None, None) => return true,
    };
    field::text(observed) == metadata.annotation(labels::RETRY)
}

impl Session {
    /// Changes the pin or the channel of an install, or lets its rejected versions be tried again.
    pub async fn retarget(&self, install: &Installed, target: &Target) -> Result<()> {
        self.write_patch(&self.target_patch(install, target).await?).await
    }

    /// The manifest that [`Self::retarget`] would leave. Nothing is written.
    pub async fn retargeting(&self, install: &Installed, target: &Target) -> Result<Value> {
        self.rehearse(&self.target_patch(install, target).await?).await
    }

    async fn target_patch<'a>(&self, install: &'a Installed, target: &Target) -> Result<Patch<'a>> {
        if let Some(Edit::Set(pin)) = &target.version {
            check_pin(pin)?;
            ensure!(
                !self.is_under_upstream(install).await?,
                "upstream OLM has no pins; use Manual approval to stop at a version"
            );
        }
        ensure!(
            target.channel.is_none() || install.chart.is_none(),
            "{} comes from a chart repository, which has no channels; choose with --version",
            install.package
        );
        if let (Some(subscription), Some(channel)) = (&install.subscription, &target.channel) {
            self.check_channel(subscription, channel.value()).await?;
        }

        Patch::of(install, target.patch(install, Timestamp::now()))
    }

    /// Fails unless a Subscription's catalog has the channel, or else a default one.
    async fn check_channel(&self, subscription: &Subscription, channel: Option<&str>) -> Result<()> {
        let visible = self.packages(&subscription.metadata.namespace).await?;
        let catalog = subscription.spec.catalog().to_string();

        for listed in packages::offers(&visible, &subscription.spec.name, Some(&catalog))? {
            listed.channel(channel)?;
        }
        Ok(())
    }

    /// Waits until the daemon has seen a request to retry. Until then, the status is about the attempt before.
    pub async fn wait_for_retry(&self, install: &Installed) -> Result<()> {
        // Upstream OLM would never answer.
        if self.timeout.is_zero() || !install.is_seen_by_daemon() {
            return Ok(());
        }

        self.wait(|| async {
            let is_seen = has_seen_retry(&self.exactly(install.api, &install.key()).await?);
            Ok(if is_seen { Check::Done(()) } else { Check::WaitingFor("the daemon".into()) })
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_patches_only_what_it_names() {
        let target = Target { version: Some(Edit::Remove), channel: Some(Edit::Set("beta".into())), retry: false };
        let patch = |api| target.patch(&Installed { api, ..Installed::default() }, Timestamp::UNIX_EPOCH);
        let catalog = json!({"version": null, "channels": ["beta"]});

        assert_eq!(patch(OlmApi::V0), json!({"spec": {"version": null, "channel": "beta"}}));
        assert_eq!(patch(OlmApi::V1), json!({"spec": {"source": {"catalog": catalog}}}));
    }

    #[test]
    fn a_charts_pin_is_in_its_own_source() {
        let install = Installed { api: OlmApi::V1, chart: Some(Default::default()), ..Installed::default() };
        let target = Target { version: Some(Edit::Set("~1.4".into())), ..Target::default() };

        let patch = target.patch(&install, Timestamp::UNIX_EPOCH);

        assert_eq!(patch, json!({"spec": {"source": {"chart": {"version": "~1.4"}}}}));
    }

    #[test]
    fn a_retry_clears_the_rejections_and_tells_the_daemon() {
        let target = Target { retry: true, ..Target::default() };
        let metadata = json!({"annotations": {labels::RETRY: "1970-01-01T00:00:00Z"}});

        for api in [OlmApi::V0, OlmApi::V1] {
            let patch = target.patch(&Installed { api, ..Installed::default() }, Timestamp::UNIX_EPOCH);
            assert_eq!(patch, json!({"metadata": metadata, "spec": {"rejectedCSVs": null}}));
        }
    }
}
