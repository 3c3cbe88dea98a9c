//! The names of an API, and the rules that they follow.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::Webhooks;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Resource {
    /// Without the project's domain.
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    pub(crate) controller: bool,
    pub(crate) webhooks: Webhooks,
}

/// English plurals as kubebuilder forms them, for the endings that kinds have.
fn plural(kind: &str) -> String {
    const ENDINGS: [(&str, &str); 32] = [
        ("person", "people"),
        ("child", "children"),
        ("index", "indices"),
        ("matrix", "matrices"),
        ("vertex", "vertices"),
        ("datum", "data"),
        ("data", "data"),
        ("info", "infoes"),
        ("series", "series"),
        ("species", "species"),
        ("sheep", "sheep"),
        ("quiz", "quizzes"),
        ("photo", "photos"),
        ("piano", "pianos"),
        ("ay", "ays"),
        ("ey", "eys"),
        ("oy", "oys"),
        ("uy", "uys"),
        ("y", "ies"),
        ("io", "ios"),
        ("oo", "oos"),
        ("eo", "eos"),
        ("o", "oes"),
        ("sis", "ses"),
        ("ss", "sses"),
        ("us", "uses"),
        ("alias", "aliases"),
        ("s", "s"),
        ("x", "xes"),
        ("ch", "ches"),
        ("sh", "shes"),
        ("lf", "lves"),
    ];
    let lower = kind.to_lowercase();
    ENDINGS
        .iter()
        .find_map(|(one, many)| Some(format!("{}{many}", lower.strip_suffix(one)?)))
        .unwrap_or(format!("{lower}s"))
}

fn is_version(text: &str) -> bool {
    let is_number = |it: &str| !it.is_empty() && it.bytes().all(|c| c.is_ascii_digit());
    let parts = |rest: &str| {
        rest.split_once("alpha")
            .or(rest.split_once("beta"))
            .map_or(is_number(rest), |(a, b)| is_number(a) && is_number(b))
    };
    text.strip_prefix('v').is_some_and(parts)
}

impl Resource {
    pub fn new(group: String, version: String, kind: String, stated_plural: Option<String>) -> Result<Self> {
        let is_word = |it: &str| olm_api::meta::is_dns_label(it) && it.starts_with(|c: char| c.is_ascii_lowercase());
        ensure!(
            group.split('.').all(is_word),
            "{group:?} is no API group; use lower-case letters, digits and dashes, like \"apps\""
        );
        ensure!(is_version(&version), "{version:?} is no API version; write it like v1, v1beta1 or v2alpha1");
        ensure!(
            is_word(&kind.to_lowercase()) && !kind.contains('-') && kind.len() <= 59,
            "{kind:?} is no kind; use at most 59 letters and digits, like \"CronJob\""
        );
        ensure!(
            !["Self", "String", "Vec", "Option", "Result", "Default"].contains(&kind.as_str()),
            "{kind} is a name of Rust's own; choose another kind"
        );
        ensure!(
            kind.starts_with(|c: char| c.is_ascii_uppercase()),
            "a kind starts with a capital letter; give --kind {}{}",
            kind.chars().take(1).flat_map(char::to_uppercase).collect::<String>(),
            kind.chars().skip(1).collect::<String>()
        );
        let plural = stated_plural.unwrap_or_else(|| plural(&kind));
        ensure!(is_word(&plural), "{plural:?} is no plural; use lower-case letters");
        Ok(Self { group, version, kind, plural, ..Self::default() })
    }

    pub(crate) fn is_same_kind(&self, other: &Self) -> bool {
        (&self.group, &self.kind) == (&other.group, &other.kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_and_refusals() {
        assert_eq!(
            ["Demo", "Policy", "Gateway", "Ingress", "Box", "Memcached"].map(plural),
            ["demoes", "policies", "gateways", "ingresses", "boxes", "memcacheds"]
        );
        let refusal = |group: &str, version: &str, kind: &str| {
            Resource::new(group.into(), version.into(), kind.into(), None).err().unwrap().to_string()
        };
        assert!(refusal("a", "v1", "demo").ends_with("--kind Demo"));
        assert!(refusal("A_", "v1", "Demo").contains("no API group"));
        assert!(refusal("a", "1", "Demo").contains("v1beta1"));
        assert!(refusal("a", "v1", "Démo").contains("no kind"));
        assert!(refusal("a", "v1", "\u{212a}ite").contains("starts with a capital letter"));
    }
}
