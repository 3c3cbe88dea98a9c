//! The flags that set `spec.upgrades`.

use anyhow::Result;
use olm_api::{
    field,
    upgrades::{Upgrades, Window, WindowKind},
};
use olm_client::upgrade::{RuleEdits, check_rules, parse_window, rules_patch};
use serde_json::Value;

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Upgrade only at these times, such as "0 2 * * SAT for 4h in Europe/Berlin"; repeat it for each
    #[arg(long, value_name = "WINDOW", value_parser = |text: &str| window(WindowKind::Allow, text))]
    allow_window: Option<Vec<WindowFlag>>,
    /// Never upgrade at these times, such as "0 12 * * FRI for 66h"; repeat it for each
    #[arg(long, value_name = "WINDOW", value_parser = |text: &str| window(WindowKind::Deny, text))]
    deny_window: Option<Vec<WindowFlag>>,
    /// Upgrade only to a version that has been on offer this long, such as 72h
    #[arg(long, value_name = "DURATION", value_parser = minimum_age)]
    minimum_age: Option<String>,
    /// Make an upgrade that would gain a right or a webhook wait for approval
    #[arg(long, value_name = "BOOL", value_parser = ["true", "false", ""])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hold_new_rights: Option<String>,
}

/// Empty text stands for no window.
type WindowFlag = Option<Window>;

fn window(kind: WindowKind, text: &str) -> Result<WindowFlag> {
    if text.is_empty() {
        return Ok(None);
    }

    let window = parse_window(kind, text)?;
    check_rules(&Upgrades { windows: vec![window.clone()], ..Upgrades::default() })?;
    Ok(Some(window))
}

fn minimum_age(text: &str) -> Result<String> {
    check_rules(&Upgrades { minimum_age: field::optional(text), ..Upgrades::default() })?;

    Ok(text.into())
}

impl Flags {
    /// The flags' IDs, for a group of a command's.
    pub const IDS: [&str; 4] = ["allow_window", "deny_window", "minimum_age", "hold_new_rights"];

    pub(super) fn edits(&self) -> RuleEdits {
        let windows = |flags: &Vec<WindowFlag>| flags.iter().flatten().cloned().collect();

        RuleEdits {
            allow_windows: self.allow_window.as_ref().map(windows),
            deny_windows: self.deny_window.as_ref().map(windows),
            minimum_age: self.minimum_age.as_deref().map(field::optional),
            hold_new_rights: self.hold_new_rights.as_ref().map(|text| text.parse().ok()),
        }
    }

    /// The rules of a new install, if it is to have any.
    pub fn rules(&self) -> Option<Upgrades> {
        let rules = self.edits().applied_to(&Upgrades::default());

        if rules == Upgrades::default() { None } else { Some(rules) }
    }

    /// The merge patch of an operator's `spec.upgrades`, if the flags change that.
    pub fn patch(&self, present: &Upgrades) -> Result<Option<Value>> {
        let wanted = self.edits().applied_to(present);

        if wanted == *present { Ok(None) } else { rules_patch(present, &wanted).map(Some) }
    }
}
