//! Whose API a CRD is, and which ClusterRoles OLM may write to give users that API.

use olm_api::{Meta, kind, labels};
use olm_render::{crd::installed_alongside, roles::AGGREGATE_PREFIX};

/// Whether a CSV that lists a CRD as owned is taken at its word.
///
/// A scoped group's tenant can list any CRD. The annotation that names the CSVs which brought it is on a cluster-scoped
/// object, so the tenant cannot write that.
pub fn may_claim_crd(csv_namespace: &str, is_scoped: bool, crd: &Meta) -> bool {
    !is_scoped || installed_alongside(&crd.annotations).iter().any(|csv| csv.namespace == csv_namespace)
}

/// Whether the ClusterRole that has a wanted role's name is that role, as OLM made it earlier.
pub fn may_overwrite(live: &Meta, wanted: &Meta) -> bool {
    if let Some(group) = labels::owner(wanted, &kind::OPERATOR_GROUP) {
        // Kubernetes can make a deleted aggregating role again, with nothing but its name and rules.
        let is_revived = live.labels.is_empty() && live.annotations.is_empty() && live.owner_references.is_empty();
        return is_revived || labels::owner(live, &kind::OPERATOR_GROUP) == Some(group);
    }

    // A restore from a backup drops owners and keeps labels.
    if live.owner_references.is_empty() {
        let mut api_labels = wanted.labels.keys().filter(|label| label.starts_with(AGGREGATE_PREFIX));
        return api_labels.any(|label| live.labels.contains_key(label));
    }

    // The name of an aggregated API's role leaves out its group, so two may want one name. The first keeps it.
    live.owner_references.iter().all(|owner| wanted.owner_references.iter().any(|api| api.name == owner.name))
}

#[cfg(test)]
mod tests {
    use olm_api::{Key, json};
    use serde_json::{Value, json};

    use super::*;

    fn meta(fields: Value) -> Meta {
        json::decode(&fields).unwrap()
    }

    #[test]
    fn a_scoped_csv_can_claim_only_a_crd_that_its_namespace_brought() {
        let brought_by = |namespace: &str| {
            let (key, value) = olm_render::crd::alongside(&Key::new(namespace, "easel.v1"));
            meta(json!({"annotations": {key: value}}))
        };
        let labelled = meta(json!({"labels": {labels::component("easel", "home"): ""}}));

        let cases = [
            ("unscoped", false, Meta::default(), true),
            ("its own", true, brought_by("home"), true),
            ("another namespace's", true, brought_by("other"), false),
            ("applied by hand", true, Meta::default(), false),
            ("only labelled", true, labelled, false),
        ];
        for (case, is_scoped, crd, expected) in cases {
            assert_eq!(may_claim_crd("home", is_scoped, &crd), expected, "{case}");
        }
    }

    #[test]
    fn only_olms_own_roles_are_overwritten() {
        let api_labels = json!({format!("{AGGREGATE_PREFIX}1234-view"): "true"});
        let of_api = json!({"labels": api_labels, "ownerReferences": [{"name": "widgets.example.com"}]});
        let of_group = |name: &str| json!({"labels": labels::owned_by(&kind::OPERATOR_GROUP, &Key::new("home", name))});

        let cases = [
            ("the API's", of_api.clone(), &of_api, true),
            ("the API's, restored", json!({"labels": api_labels}), &of_api, true),
            ("another API's", json!({"ownerReferences": [{"name": "v1.other.example.com"}]}), &of_api, false),
            ("an admin's", json!({}), &of_api, false),
            ("shipped by a bundle", json!({"labels": labels::managed()}), &of_api, false),
            ("the group's", of_group("group"), &of_group("group"), true),
            ("the group's, revived", json!({}), &of_group("group"), true),
            ("another group's", of_group("other"), &of_group("group"), false),
            ("a chart's", json!({"labels": {"app": "chart"}}), &of_group("group"), false),
        ];
        for (case, live, wanted, expected) in cases {
            assert_eq!(may_overwrite(&meta(live), &meta(wanted.clone())), expected, "{case}");
        }
    }
}
