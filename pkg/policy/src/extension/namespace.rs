//! The namespace that a bundle suggests for itself.
//!
//! A bundle's annotations are untrusted, so a suggestion that is malformed is passed over for the next.

use olm_api::{Meta, StringMap, kind, meta::is_dns_label};
use serde::Deserialize;
use serde_json::{Value, json};

/// On a CSV: the name of a namespace.
const SUGGESTED: &str = "operatorframework.io/suggested-namespace";
/// On a CSV: a Namespace as JSON, which can also ask for labels and annotations.
const TEMPLATE: &str = "operatorframework.io/suggested-namespace-template";

/// On a Namespace that the daemon made: the package that it was made for.
const MADE_FOR: &str = "olm.operatorframework.io/made-for";

const MAX_NAME_LENGTH: usize = 63;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Suggested {
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
}

#[derive(Deserialize)]
struct Template {
    metadata: Suggested,
}

/// The namespace of a CSV's template, or else the one that it names, or else one that is named as the package.
pub fn suggested(package: &str, csv_annotations: &StringMap) -> Suggested {
    let template = csv_annotations.get(TEMPLATE).and_then(|text| serde_json::from_str::<Template>(text).ok());
    let mut suggested = template.map(|template| template.metadata).unwrap_or_default();

    if !is_dns_label(&suggested.name) {
        suggested.name = match csv_annotations.get(SUGGESTED) {
            Some(name) if is_dns_label(name) => name.clone(),
            _ => named_as(package),
        };
    }
    suggested
}

/// A package's name may have dots, and may be longer than a namespace's.
fn named_as(package: &str) -> String {
    let shortened = format!("{package:.MAX_NAME_LENGTH$}");

    shortened.replace('.', "-").trim_end_matches('-').to_owned()
}

/// Whether an existing namespace may be used although no admin named it. Whoever can create pods in an operator's
/// namespace gets the operator's rights, so it must be one that was made for this package.
pub fn is_made_for(package: &str, namespace: &Meta) -> bool {
    namespace.annotation(MADE_FOR) == package
}

impl Suggested {
    /// The Namespace has no owner, so that garbage collection can never take it along with what users put there.
    pub fn manifest(&self, package: &str) -> Value {
        let Self { name, labels, mut annotations } = self.clone();
        annotations.insert(MADE_FOR.into(), package.into());
        let metadata = Meta { name, labels, annotations, ..Meta::default() };

        json!({"apiVersion": kind::NAMESPACE.api_version, "kind": kind::NAMESPACE.kind, "metadata": metadata})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suggestion(package: &str, name: &str, template: &str) -> Suggested {
        suggested(package, &StringMap::from([(SUGGESTED.into(), name.into()), (TEMPLATE.into(), template.into())]))
    }

    #[test]
    fn the_template_comes_before_the_name_and_the_name_before_the_package() {
        let too_long = format!("{}.io", "a".repeat(62));
        let cases = [
            ("db", "named", r#"{"metadata": {"name": "templated"}}"#, "templated"),
            ("db", "named", r#"{"metadata": {"name": "Not A Name"}}"#, "named"),
            ("db", "named", "not JSON", "named"),
            ("db.io", "Not A Name", "", "db-io"),
            (&too_long, "", "", &too_long[..62]),
        ];

        for (package, name, template, expected) in cases {
            assert_eq!(suggestion(package, name, template).name, expected, "{name} {template}");
        }
    }

    #[test]
    fn a_namespace_is_made_for_one_package() {
        let made = Meta::of(&suggestion("db", "shared", "").manifest("db"));

        assert!(is_made_for("db", &made));
        assert!(!is_made_for("queue", &made));
        assert!(!is_made_for("db", &Meta::default()));
    }

    #[test]
    fn a_template_gives_only_its_name_labels_and_annotations() {
        let mut kept = json!({"name": "db", "labels": {"tier": "data"}, "annotations": {"note": "hello"}});
        let mut metadata = kept.clone();
        metadata["finalizers"] = json!(["example.com/hold"]);
        metadata["ownerReferences"] = json!([{"kind": "Node", "name": "one"}]);
        let template = json!({"kind": "Secret", "metadata": metadata}).to_string();

        let manifest = suggestion("db", "", &template).manifest("db");
        kept["annotations"][MADE_FOR] = "db".into();

        assert_eq!(manifest, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": kept}));
    }
}
