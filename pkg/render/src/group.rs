//! Whether a CSV can be a member of an OperatorGroup.

use std::collections::BTreeSet;

use olm_api::{
    Gvk, OperatorGroup, StringMap,
    csv::{self, InstallModeType, Reason},
    labels,
};

pub const CONFLICT: Reason = Reason::InterOperatorGroupOwnerConflict;
pub const STATIC: Reason = Reason::CannotModifyStaticOperatorGroupProvidedApis;

/// The annotations of a member.
pub fn annotations(group: &OperatorGroup) -> StringMap {
    let mut targets = group.status.namespaces.clone();
    targets.sort();
    let (name, namespace) = (group.metadata.name.clone(), group.metadata.namespace.clone());
    [
        (labels::GROUP.into(), name),
        (labels::GROUP_NAMESPACE.into(), namespace),
        (labels::TARGETS.into(), targets.join(",")),
    ]
    .into()
}

/// The reason and message for which a CSV cannot serve a group's targets.
pub fn mode_fault(spec: &csv::Spec, group: &OperatorGroup) -> Option<(Reason, String)> {
    let (targets, mut seen) = (&group.status.namespaces, BTreeSet::new());
    if targets.is_empty() {
        return Some((Reason::NoTargetNamespaces, "no targets found in the operatorgroup".into()));
    }
    if let Some(twice) = spec.install_modes.iter().find(|mode| !seen.insert(mode.type_.as_str())) {
        return Some((
            Reason::InvalidInstallModes,
            format!("InstallMode list contains duplicates, cannot make set: {}", twice.type_),
        ));
    }
    let own = targets.contains(&group.metadata.namespace);
    let needs = [
        (group.is_global(), InstallModeType::AllNamespaces, "all namespaces".to_owned()),
        (targets.len() == 1 && !own && !group.is_global(), InstallModeType::SingleNamespace, "one namespace".into()),
        (targets.len() > 1, InstallModeType::MultiNamespace, format!("{} namespaces", targets.len())),
        (own, InstallModeType::OwnNamespace, "own namespace".into()),
    ];
    let (_, mode, what) = needs.into_iter().find(|(needed, mode, _)| *needed && !spec.supports(mode.clone()))?;
    Some((
        Reason::UnsupportedOperatorGroup,
        format!("{mode} InstallModeType not supported, cannot configure to watch {what}"),
    ))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    Held,
    /// The group's provided APIs must become these, and the question be asked again.
    Rewrite(BTreeSet<String>),
    Refused(Reason, String),
}

pub fn provided(spec: &csv::Spec) -> BTreeSet<String> {
    spec.provided().iter().map(Gvk::dotted).collect()
}

/// Decides whether a group may provide `wanted`, given every group of the cluster.
pub fn claim<'a>(
    wanted: &BTreeSet<String>,
    group: &OperatorGroup,
    all: impl IntoIterator<Item = &'a OperatorGroup>,
) -> Claim {
    let mut others =
        all.into_iter().filter(|other| other.metadata.key() != group.metadata.key() && group.intersects(other));
    let (rival, listed) = (others.find(|other| !other.provided_apis().is_disjoint(wanted)), group.provided_apis());
    match (wanted.is_subset(&listed), rival) {
        (true, None) => Claim::Held,
        (false, Some(rival)) => Claim::Refused(
            CONFLICT,
            format!("intersecting operatorgroups provide the same apis: see {}", rival.metadata.key()),
        ),
        _ if group.spec.static_provided_apis => {
            Claim::Refused(STATIC, "static provided api operatorgroup cannot be modified by these apis".into())
        }
        (false, None) => Claim::Rewrite(&listed | wanted),
        (true, Some(_)) => Claim::Rewrite(&listed - wanted),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;

    fn group(namespace: &str, targets: &[&str], apis: &str, fixed: bool) -> OperatorGroup {
        let metadata = json!({"namespace": namespace, "name": "g", "annotations": {labels::PROVIDED_APIS: apis}});
        json::decode(
            &json!({"metadata": metadata, "spec": {"staticProvidedAPIs": fixed}, "status": {"namespaces": targets}}),
        )
        .unwrap()
    }

    #[test]
    fn each_set_of_targets_needs_its_modes() {
        let fits = |modes: &[&str], targets: &[&str]| {
            let modes: Vec<_> =
                modes.iter().map(|mode| json!({"type": format!("{mode}Namespace"), "supported": true})).collect();
            mode_fault(&crate::sample(json!({"installModes": modes})).spec, &group("a", targets, "", false)).is_none()
        };
        assert!(fits(&["Own"], &["a"]) && !fits(&["Single"], &["a"]));
        assert!(fits(&["Single"], &["b"]) && !fits(&["Own"], &["b"]));
        assert!(
            fits(&["Multi"], &["b", "c"]) && !fits(&["Multi"], &["a", "b"]) && fits(&["Multi", "Own"], &["a", "b"])
        );
        assert!(!fits(&["Own", "Single", "Multi"], &[""]) && !fits(&["Own", "Own"], &["a"]) && !fits(&["Own"], &[]));
    }

    #[test]
    fn apis_are_claimed_by_the_contracts_table() {
        let decide = |own: &str, theirs: &str, fixed: bool| {
            let others = [group("b", &[""], theirs, false)];
            match claim(&["X".into()].into(), &group("a", &["a"], own, fixed), &others) {
                Claim::Held => "held".into(),
                Claim::Rewrite(apis) => format!("{apis:?}"),
                Claim::Refused(reason, _) => reason.to_string(),
            }
        };
        let row = |own, theirs| [decide(own, theirs, false), decide(own, theirs, true)];
        assert_eq!(row("X", ""), ["held", "held"]);
        assert_eq!(row("", ""), [r#"{"X"}"#, STATIC.as_str()]);
        assert_eq!(row("", "X"), [CONFLICT.as_str(), CONFLICT.as_str()]);
        assert_eq!(row("X", "X"), ["{}", STATIC.as_str()]);
    }
}
