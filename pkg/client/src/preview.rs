//! What an install or an upgrade would do, worked out before anything is written. It is the same for both APIs.
//!
//! A [`View`] holds what the user may see of the cluster. `subscriptions` and `extensions` ask the daemon's resolver which
//! bundles would come, and fetch each as an [`Arrival`]. `crate::obstacles` runs the daemon's checks on those. The outcome
//! is a [`Preview`], which `contents` and `crds` put into words, or else a [`Refusal`]. One of the
//! `charts` arrives in the same way, once the daemon has rendered it.

mod arrival;
pub(crate) mod charts;
mod contents;
pub(crate) mod crds;
pub(crate) mod extensions;
mod refusal;
pub(crate) mod subscriptions;
mod upgrade;
mod view;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
pub(crate) use arrival::{Arrival, Fetched, Route};
pub use charts::{HOOKS, REMOVALS};
use olm_render::changes::Risk;
use olm_resolver::{Choice, Installed, Outsider, Place};
pub(crate) use refusal::{Action, SIGN_OR_ALLOW, refusing};
pub use refusal::{Refusal, Refused};
use serde::Serialize;
pub(crate) use view::View;

use crate::{OlmApi, Session};

/// More upgrades in a row than any channel has.
pub(crate) const MAX_HOPS: usize = 200;

#[derive(Default, Serialize)]
pub struct Preview {
    pub packages: Vec<Planned>,
    /// The operators that run already, and meet a dependency.
    pub uses: Vec<Provider>,
    /// The dangerous rights among the changes.
    pub risks: Vec<RiskSummary>,
    /// How many changes there are of each sort, such as `2 new CRDs`.
    pub totals: Vec<String>,
    /// Every change, in the order of their topics.
    pub changes: Vec<Line>,
    /// What could not be shown or checked, and why.
    pub partial: Vec<String>,
    /// What the user should know before going ahead.
    pub warnings: Vec<String>,
}

/// One bundle that would be installed.
#[derive(Clone, Default, Serialize)]
pub struct Planned {
    pub package: String,
    pub csv: String,
    pub version: String,
    pub channel: String,
    pub catalog: String,
    pub dependency: bool,
    /// Whether it is for another Subscription of the namespace, which the same plan moves.
    pub neighbour: bool,
    /// The installed bundle that it upgrades.
    pub replaces: Option<String>,
    /// The version of that bundle.
    pub from: Option<String>,
}

impl Planned {
    fn of(choice: &Choice, replaced: Option<&Installed>) -> Self {
        Self {
            package: choice.bundle.package.clone(),
            csv: choice.bundle.name.clone(),
            version: choice.bundle.version.to_string(),
            channel: choice.channel.clone(),
            catalog: choice.catalog.name.clone(),
            dependency: choice.request.is_none(),
            neighbour: false,
            replaces: choice.replaces.clone(),
            from: replaced.and_then(version_of),
        }
    }
}

#[derive(Serialize)]
pub struct Provider {
    pub package: String,
    pub version: String,
    pub namespace: String,
    pub api: OlmApi,
}

/// One sort of dangerous right, and who gets it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RiskSummary {
    pub risk: Risk,
    pub cluster_wide: bool,
    /// Completes "they may …".
    pub text: &'static str,
    pub packages: Vec<String>,
}

/// One change.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    pub topic: String,
    pub text: String,
    pub risks: BTreeSet<Risk>,
    /// Whether it is a CRD that loses a version or a field.
    pub takes_away: bool,
}

impl Line {
    fn new(topic: &str, text: String) -> Self {
        Self { topic: topic.into(), text, risks: BTreeSet::new(), takes_away: false }
    }
}

impl Preview {
    /// The names of the bundles that it shows.
    pub fn csvs(&self) -> Vec<&str> {
        self.packages.iter().map(|planned| planned.csv.as_str()).collect()
    }

    pub(crate) fn note_partial(&mut self, why: impl Into<String>) {
        let why = why.into();

        if !self.partial.contains(&why) {
            self.partial.push(why);
        }
    }

    /// Notes which of the operators that run meet a dependency of the chosen bundles.
    fn note_providers(&mut self, choices: &[Choice], running: &[Outsider], view: &View) {
        let chosen: Vec<Installed> = choices.iter().map(|choice| Installed::from_bundle(&choice.bundle)).collect();

        for Outsider { operator, place } in running {
            let is_replaced = chosen.iter().any(|bundle| bundle.package == operator.package);
            if is_replaced || !chosen.iter().any(|bundle| bundle.needs(operator)) {
                continue;
            }

            self.uses.push(Provider {
                package: if operator.package.is_empty() { operator.name.clone() } else { operator.package.clone() },
                version: version_of(operator).unwrap_or_default(),
                namespace: view.namespace_of(place).into(),
                api: if matches!(place, Place::Extension(_)) { OlmApi::V1 } else { OlmApi::V0 },
            });
        }
    }
}

fn version_of(operator: &Installed) -> Option<String> {
    operator.version.as_ref().map(ToString::to_string)
}

/// Whether an obstacle ends a preview.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Checks {
    Enforced,
    /// The bundles come after others, so the cluster will have changed by the time that they are checked.
    Deferred,
}

impl Session {
    /// Checks the bundles as the daemon will, and adds to the preview what they bring.
    pub(crate) async fn examine(
        &self,
        preview: &mut Preview,
        view: &View,
        fetched: &Fetched,
        checks: Checks,
    ) -> Result<()> {
        let findings = self.inspect(view, fetched).await?;
        if checks == Checks::Enforced {
            if !findings.refusals.is_empty() {
                bail!(Refusal::of(findings.refusals));
            }
            preview.warnings.extend(findings.warnings.iter().cloned());
        }

        contents::describe(preview, &fetched.arrivals, &findings.effects);
        for why in fetched.missing.iter().chain(&view.unseen).chain(&findings.unchecked()) {
            preview.note_partial(why);
        }
        Ok(())
    }
}
