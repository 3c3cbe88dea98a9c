//! One version of one kind in a project, and the rules that its names follow.

use anyhow::{Result, bail, ensure};
use olm_api::meta::is_dns_label;
use serde::{Deserialize, Serialize};

use crate::plural;

/// The name of a kind's list adds `List` to it, and may have 63 characters.
const MAX_KIND: usize = 59;
/// A type of one of these names would hide one that the generated code uses.
const RESERVED_BY_RUST: [&str; 6] = ["Self", "String", "Vec", "Option", "Result", "Default"];

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    /// Without the project's domain.
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    /// Whether it is one of Kubernetes' own kinds.
    pub(crate) built_in: bool,
    /// A built-in kind has none here, because its type knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scope: Option<Scope>,
    pub(crate) controller: bool,
    pub(crate) webhooks: Webhooks,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Scope {
    Namespaced,
    Cluster,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Webhooks {
    pub defaulting: bool,
    pub validation: bool,
    pub conversion: bool,
}

impl Resource {
    pub fn new(group: String, version: String, kind: String, irregular_plural: Option<String>) -> Result<Self> {
        if !group.split('.').all(is_lower_case_word) {
            bail!("{group:?} is no API group; use lower-case letters, digits and dashes, like \"apps\"");
        }
        ensure!(is_version(&version), "{version:?} is no API version; write it like v1, v1beta1 or v2alpha1");
        check_kind(&kind)?;

        let plural = irregular_plural.unwrap_or_else(|| plural::of(&kind));
        ensure!(is_lower_case_word(&plural), "{plural:?} is no plural; use lower-case letters");

        Ok(Self { group, version, kind, plural, ..Self::default() })
    }

    /// The commands that add it to a project.
    pub(crate) fn commands(&self) -> Vec<String> {
        let Self { group, version, kind, plural, controller, webhooks, .. } = self;
        let names = format!("--group {group} --version {version} --kind {kind}");
        let mut commands =
            vec![format!("kubectl olm create api {names} --plural {plural} --resource --controller={controller}")];

        let flags = [
            (webhooks.defaulting, "--defaulting"),
            (webhooks.validation, "--programmatic-validation"),
            (webhooks.conversion, "--conversion"),
        ];
        let given: Vec<&str> = flags.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag)).collect();
        if !given.is_empty() {
            commands.push(format!("kubectl olm create webhook {names} {}", given.join(" ")));
        }
        commands
    }

    pub(crate) fn is_same_kind(&self, other: &Self) -> bool {
        self.group == other.group && self.kind == other.kind
    }
}

/// A DNS label that starts with a letter.
pub(crate) fn is_lower_case_word(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase())
}

fn check_kind(kind: &str) -> Result<()> {
    if !is_lower_case_word(&kind.to_lowercase()) || kind.contains('-') || kind.len() > MAX_KIND {
        bail!("{kind:?} is no kind; use at most {MAX_KIND} letters and digits, like \"CronJob\"");
    }
    ensure!(!RESERVED_BY_RUST.contains(&kind), "{kind} is a name of Rust's own; choose another kind");

    let mut letters = kind.chars();
    if let Some(first) = letters.next()
        && !first.is_ascii_uppercase()
    {
        bail!("a kind starts with a capital letter; give --kind {}{}", first.to_uppercase(), letters.as_str());
    }
    Ok(())
}

/// Whether the text is like `v1`, `v1alpha2` or `v1beta2`.
fn is_version(text: &str) -> bool {
    let Some(numbers) = text.strip_prefix('v') else {
        return false;
    };

    match numbers.split_once("alpha").or(numbers.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(numbers),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_says_what_to_write() {
        let cases = [
            ("A_", "v1", "Demo", "no API group"),
            ("a", "1", "Demo", "like v1, v1beta1"),
            ("a", "v1", "Démo", "no kind"),
            ("a", "v1", "demo", "give --kind Demo"),
            // The Kelvin sign is not ASCII, though its lower case is.
            ("a", "v1", "\u{212a}ite", "starts with a capital letter"),
        ];

        for (group, version, kind, advice) in cases {
            let error = Resource::new(group.into(), version.into(), kind.into(), None).err().unwrap();
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}
