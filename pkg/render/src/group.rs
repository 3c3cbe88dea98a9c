//! Whether a CSV can be a member of an OperatorGroup, and the annotations that it gets as one.

use std::collections::BTreeSet;

use olm_api::{
    Gvk, OperatorGroup, StringMap,
    csv::{self, InstallModeType, Reason},
    labels,
};

/// Another group with a namespace in common provides one of the CSV's APIs.
pub const CONFLICT: Reason = Reason::InterOperatorGroupOwnerConflict;
/// The group's provided APIs would have to change, and it has `staticProvidedAPIs`.
pub const STATIC: Reason = Reason::CannotModifyStaticOperatorGroupProvidedApis;

/// The annotations of a member.
pub fn annotations(group: &OperatorGroup) -> StringMap {
    let mut targets = group.status.namespaces.clone();
    targets.sort();

    StringMap::from([
        (labels::GROUP.into(), group.metadata.name.clone()),
        (labels::GROUP_NAMESPACE.into(), group.metadata.namespace.clone()),
        (labels::TARGETS.into(), targets.join(",")),
    ])
}

/// The reason and message for which a CSV's install modes cannot serve a group's targets.
pub fn mode_fault(spec: &csv::Spec, group: &OperatorGroup) -> Option<(Reason, String)> {
    if group.status.namespaces.is_empty() {
        return Some((Reason::NoTargetNamespaces, "no targets found in the operatorgroup".into()));
    }

    let mut seen = BTreeSet::new();
    for mode in &spec.install_modes {
        if !seen.insert(mode.type_.as_str()) {
            let message = format!("InstallMode list contains duplicates, cannot make set: {}", mode.type_);
            return Some((Reason::InvalidInstallModes, message));
        }
    }

    for NeededMode { mode, watched } in needed_modes(group) {
        if !spec.supports(mode.clone()) {
            let message = format!("{mode} InstallModeType not supported, cannot configure to watch {watched}");
            return Some((Reason::UnsupportedOperatorGroup, message));
        }
    }
    None
}

/// An install mode that a group's members must support.
struct NeededMode {
    mode: InstallModeType,
    /// What they would watch in that mode, in words.
    watched: String,
}

fn needed_modes(group: &OperatorGroup) -> Vec<NeededMode> {
    let targets = &group.status.namespaces;
    let targets_own_namespace = targets.contains(&group.metadata.namespace);
    let mut needed = Vec::new();

    if group.is_global() {
        needed.push(NeededMode { mode: InstallModeType::AllNamespaces, watched: "all namespaces".into() });
    } else if targets.len() == 1 && !targets_own_namespace {
        needed.push(NeededMode { mode: InstallModeType::SingleNamespace, watched: "one namespace".into() });
    }
    if targets.len() > 1 {
        let watched = format!("{} namespaces", targets.len());
        needed.push(NeededMode { mode: InstallModeType::MultiNamespace, watched });
    }
    if targets_own_namespace {
        needed.push(NeededMode { mode: InstallModeType::OwnNamespace, watched: "own namespace".into() });
    }
    needed
}

/// Whether a group may provide a CSV's APIs.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    /// The group lists the APIs, and no group with a namespace in common does.
    Held,
    /// The group's provided APIs must become these, and the question be asked again.
    Rewrite(BTreeSet<String>),
    Refused(Reason, String),
}

/// A CSV's APIs, as a group's annotation lists them.
pub fn provided(spec: &csv::Spec) -> BTreeSet<String> {
    spec.provided().iter().map(Gvk::dotted).collect()
}

/// Decides whether a group may provide `wanted`, given every group of the cluster.
pub fn claim<'a>(
    wanted: &BTreeSet<String>,
    group: &OperatorGroup,
    all: impl IntoIterator<Item = &'a OperatorGroup>,
) -> Claim {
    let rival = all.into_iter().find(|other| is_rival(other, group, wanted));
    let listed = group.provided_apis();
    let is_listed = wanted.is_subset(&listed);

    let rewritten = match rival {
        None if is_listed => return Claim::Held,
        None => &listed | wanted,
        // Both groups list the APIs, so this one gives them up.
        Some(_) if is_listed => &listed - wanted,
        Some(rival) => {
            let message = format!("intersecting operatorgroups provide the same apis: see {}", rival.metadata.key());
            return Claim::Refused(CONFLICT, message);
        }
    };

    if group.spec.static_provided_apis {
        return Claim::Refused(STATIC, "static provided api operatorgroup cannot be modified by these apis".into());
    }
    Claim::Rewrite(rewritten)
}

fn is_rival(other: &OperatorGroup, group: &OperatorGroup, apis: &BTreeSet<String>) -> bool {
    other.metadata.key() != group.metadata.key() && group.intersects(other) && !other.provided_apis().is_disjoint(apis)
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;

    fn group(namespace: &str, targets: &[&str], apis: &str) -> OperatorGroup {
        let metadata = json!({"namespace": namespace, "name": "group", "annotations": {labels::PROVIDED_APIS: apis}});
        json::decode(&json!({"metadata": metadata, "status": {"namespaces": targets}})).unwrap()
    }

    #[test]
    fn each_set_of_targets_needs_its_modes() {
        let unsupported = || Some(Reason::UnsupportedOperatorGroup);
        let cases: [(&[&str], &[&str], Option<Reason>); 11] = [
            (&["OwnNamespace"], &["own"], None),
            (&["SingleNamespace"], &["own"], unsupported()),
            (&["SingleNamespace"], &["other"], None),
            (&["OwnNamespace"], &["other"], unsupported()),
            (&["MultiNamespace"], &["other", "third"], None),
            (&["MultiNamespace"], &["own", "other"], unsupported()),
            (&["MultiNamespace", "OwnNamespace"], &["own", "other"], None),
            (&["AllNamespaces"], &[""], None),
            (&["OwnNamespace", "SingleNamespace", "MultiNamespace"], &[""], unsupported()),
            (&["OwnNamespace", "OwnNamespace"], &["own"], Some(Reason::InvalidInstallModes)),
            (&["OwnNamespace"], &[], Some(Reason::NoTargetNamespaces)),
        ];

        for (modes, targets, expected) in cases {
            let supported: Vec<_> = modes.iter().map(|mode| json!({"type": mode, "supported": true})).collect();
            let csv = crate::sample(json!({"installModes": supported}));

            let fault = mode_fault(&csv.spec, &group("own", targets, ""));

            assert_eq!(fault.map(|(reason, _)| reason), expected, "{modes:?} for {targets:?}");
        }
    }

    #[test]
    fn a_claim_depends_on_who_lists_the_api() {
        let wanted = BTreeSet::from(["Easel".to_owned()]);
        let conflict =
            || Claim::Refused(CONFLICT, "intersecting operatorgroups provide the same apis: see other/group".into());
        let is_static =
            || Claim::Refused(STATIC, "static provided api operatorgroup cannot be modified by these apis".into());

        // The APIs of this group and of the other, then the claim of an ordinary group and of a static one.
        let cases = [
            ("Easel", "", Claim::Held, Claim::Held),
            ("", "", Claim::Rewrite(wanted.clone()), is_static()),
            ("", "Easel", conflict(), conflict()),
            ("Easel", "Easel", Claim::Rewrite(BTreeSet::new()), is_static()),
        ];

        for (own_apis, other_apis, if_ordinary, if_static) in cases {
            let others = [group("other", &[""], other_apis)];
            let mut own = group("own", &["own"], own_apis);
            assert_eq!(claim(&wanted, &own, &others), if_ordinary);

            own.spec.static_provided_apis = true;
            assert_eq!(claim(&wanted, &own, &others), if_static);
        }
    }
}
