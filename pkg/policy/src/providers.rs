//! Dependencies that cross namespaces.
//!
//! Two operators that watch one namespace cannot provide the same API. An operator that serves a namespace must therefore
//! meet the dependencies there, wherever it runs, since a second copy could never start.

use olm_api::{ClusterExtension, Csv, OperatorGroup, csv::Reason, labels};
use olm_resolver::{Installed, Outsider, Place};

use crate::census::Census;

/// The reasons for which an OperatorGroup keeps a CSV from running at all.
const REFUSALS: [Reason; 5] = [
    Reason::InterOperatorGroupOwnerConflict,
    Reason::CannotModifyStaticOperatorGroupProvidedApis,
    Reason::UnsupportedOperatorGroup,
    Reason::InvalidInstallModes,
    Reason::NoTargetNamespaces,
];

/// Whether a CSV watches a namespace. One that is starting or unhealthy counts, since it holds its APIs all the same.
pub fn serves(csv: &Csv, namespace: &str) -> bool {
    let Some(targets) = csv.metadata.annotations.get(labels::TARGETS) else {
        return false;
    };

    is_member(csv) && (targets.is_empty() || targets.split(',').any(|target| target == namespace))
}

/// Whether an extension watches a namespace, or runs in it.
pub fn extension_serves(extension: &ClusterExtension, namespace: &str) -> bool {
    let watched = extension.watched_namespaces();
    let watches = watched.is_empty() || watched.contains(&namespace) || extension.spec.namespace == namespace;

    watches && is_staying(extension)
}

/// The operators that serve a namespace, other than its own CSVs.
pub fn serving(census: &Census, namespace: &str) -> Vec<Outsider> {
    let csvs = census.csvs.iter().filter(|csv| csv.metadata.namespace != namespace && serves(csv, namespace));
    let extensions = census.extensions.iter().filter(|extension| extension_serves(extension, namespace));

    let mut providers: Vec<Outsider> = csvs.filter_map(|csv| of_csv(csv, census)).collect();
    providers.extend(extensions.filter_map(|extension| of_extension(extension)));
    in_order(providers)
}

/// The operators outside a group's namespace that have dependencies, and that the group's operators serve.
pub fn dependants(census: &Census, group: &OperatorGroup) -> Vec<Outsider> {
    let mut dependants = Vec::new();

    for csv in &census.csvs {
        let namespace = &csv.metadata.namespace;
        let is_served = *namespace != group.metadata.namespace && group.targets(namespace);

        if is_served && is_member(csv) && Installed::of(csv, None).has_dependencies() {
            dependants.extend(of_csv(csv, census));
        }
    }
    for extension in &census.extensions {
        if group.targets(&extension.spec.namespace) && is_staying(extension) {
            dependants.extend(of_extension(extension));
        }
    }

    dependants.retain(|dependant| dependant.operator.has_dependencies());
    in_order(dependants)
}

/// Whether a change to a CSV can change what [`serving`] or [`dependants`] say of it.
pub fn changes_others(old: &Csv, new: &Csv) -> bool {
    let before = &old.metadata;
    let after = &new.metadata;

    is_member(old) != is_member(new)
        || before.generation != after.generation
        || old.is_rolled_back() != new.is_rolled_back()
        || [labels::TARGETS, labels::PROPERTIES]
            .iter()
            .any(|key| before.annotations.get(*key) != after.annotations.get(*key))
}

fn is_member(csv: &Csv) -> bool {
    let is_refused = csv.status.reason.as_ref().is_some_and(|reason| REFUSALS.contains(reason));

    !is_refused && !csv.is_copy() && !csv.metadata.is_deleting()
}

fn is_staying(extension: &ClusterExtension) -> bool {
    !extension.hands_over() && !extension.metadata.is_deleting()
}

/// `None` for a CSV that is giving its place to a successor.
fn of_csv(csv: &Csv, census: &Census) -> Option<Outsider> {
    let namespace = &csv.metadata.namespace;
    let mut neighbours = census.csvs.iter().filter(|other| other.metadata.namespace == *namespace);
    if neighbours.any(|other| other.replaces(csv) && !other.metadata.is_deleting()) {
        return None;
    }

    Some(Outsider { operator: Installed::of(csv, None), place: Place::Namespace(namespace.clone()) })
}

fn of_extension(extension: &ClusterExtension) -> Option<Outsider> {
    let operator = Installed::of_bundle_status(extension)?;

    Some(Outsider { operator, place: Place::Extension(extension.metadata.name.clone()) })
}

/// The resolver's answer must not depend on the order in which objects were read.
fn in_order(mut outsiders: Vec<Outsider>) -> Vec<Outsider> {
    outsiders.sort_by_cached_key(Outsider::to_string);
    outsiders
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;
    use crate::samples::{self, census};

    fn watching(namespace: &str, version: &str, targets: &str) -> Csv {
        let mut csv = samples::csv(namespace, "db", version);
        csv.metadata.annotations.insert(labels::TARGETS.into(), targets.into());
        csv
    }

    fn names(outsiders: &[Outsider]) -> String {
        outsiders.iter().map(Outsider::to_string).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_csv_serves_the_namespaces_that_it_watches_unless_its_group_refuses_it() {
        let global = watching("far", "1.0.0", "");
        let mut refused = global.clone();
        refused.status.reason = Some(Reason::InterOperatorGroupOwnerConflict);
        let successor = samples::replacing(watching("far", "2.0.0", ""), &global);

        let cases = [
            (vec![global.clone()], "db.v1.0.0 in namespace far"),
            (vec![watching("far", "1.0.0", "east,home")], "db.v1.0.0 in namespace far"),
            (vec![global, successor], "db.v2.0.0 in namespace far"),
            (vec![watching("far", "1.0.0", "east,homestead")], ""),
            (vec![watching("home", "1.0.0", "")], ""),
            (vec![samples::csv("far", "db", "1.0.0")], ""),
            (vec![refused], ""),
        ];

        for (row, (csvs, expected)) in cases.into_iter().enumerate() {
            assert_eq!(names(&serving(&census(&Vec::from_iter(&csvs), &[]), "home")), expected, "row {row}");
        }
    }

    #[test]
    fn an_extension_serves_the_namespaces_that_it_watches() {
        for (watched, expected) in [(json!(null), "db.v1 of ClusterExtension db"), (json!("east"), "")] {
            let extension = json::decode(&json!({
                "metadata": {"name": "db"},
                "spec": {"namespace": "far", "config": {"inline": {"watchNamespace": watched}}},
                "status": {"install": {"bundle": {"name": "db.v1"}}},
            }));

            assert_eq!(names(&serving(&census(&[], &[&extension.unwrap()]), "home")), expected);
        }
    }

    #[test]
    fn dependants_are_in_the_groups_targets_and_need_something() {
        let required = json!([{"name": samples::CRD_NAME, "version": "v1", "kind": "Widget"}]);
        let needy = |namespace: &str| -> Csv {
            let spec = json!({"customresourcedefinitions": {"required": required}});
            json::decode(&json!({"metadata": {"namespace": namespace, "name": "app"}, "spec": spec})).unwrap()
        };
        let group = json!({"metadata": {"namespace": "far"}, "status": {"namespaces": ["far", "home"]}});

        let csvs = [needy("home"), needy("far"), needy("east"), samples::csv("home", "plain", "1.0.0")];
        let found = dependants(&census(&Vec::from_iter(&csvs), &[]), &json::decode(&group).unwrap());

        assert_eq!(names(&found), "app in namespace home");
    }
}
