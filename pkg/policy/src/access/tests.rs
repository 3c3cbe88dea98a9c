use olm_api::{Kind, OperatorGroup, json, kind, rbac::Rule};
use olm_catalog::Content;
use serde_json::{Value, json};

use super::{
    Needs, Span, Via,
    writes::{self, Write},
};
use crate::{samples, update::Origin};

/// Each rule as `NAMESPACE: VERBS RESOURCES NAMES`.
fn lines(via: Via, span: Span, writes: &[Write]) -> Vec<String> {
    let mut needs = Needs::default();
    needs.add(via, span, writes);

    let mut lines = Vec::new();
    for (namespace, rules) in needs.rules() {
        for Rule { verbs, resources, resource_names, .. } in rules {
            let line = format!("{namespace}: {} {} {}", verbs.join(","), resources.join(","), resource_names.join(","));
            lines.push(line.trim().to_owned());
        }
    }
    lines
}

fn write(kind: Kind, name: &str, origin: Origin, mut fields: Value) -> Write {
    json::merge(&mut fields, &json!({"metadata": {"name": name}}));
    Write::new(kind, fields, "home", origin)
}

#[test]
fn each_way_of_writing_takes_its_own_verbs() {
    use {Origin::*, Span::*, Via::*};

    let cases: [(Via, Span, Kind, Origin, &[&str]); 8] = [
        (Plan, OneVersion, kind::SERVICE, Bundle, &["home: create services", "home: get,update services a"]),
        (Plan, Upgrade, kind::SERVICE, Bundle, &["home: create services", "home: delete,get,update services a"]),
        (Extension, OneVersion, kind::SERVICE, Bundle, &["home: create services", "home: update services a"]),
        (Extension, Upgrade, kind::SERVICE, Chart, &["home: create,patch services a"]),
        (Extension, OneVersion, kind::SECRET, Chart, &["home: create secrets", "home: update secrets a"]),
        (Plan, Upgrade, kind::CRD, Bundle, &[]),
        (
            Extension,
            Upgrade,
            kind::CRD,
            Bundle,
            &[": create customresourcedefinitions", ": update customresourcedefinitions a"],
        ),
        (
            Plan,
            Upgrade,
            kind::CSV,
            Bundle,
            &["home: create clusterserviceversions", "home: get,patch clusterserviceversions a"],
        ),
    ];

    for (via, span, kind, origin, expected) in cases {
        assert_eq!(lines(via, span, &[write(kind, "a", origin, json!({}))]), expected);
    }
}

#[test]
fn only_a_role_whose_rights_are_not_held_takes_bind_and_only_an_aggregated_one_escalate() {
    let role = |name, fields| write(kind::CLUSTER_ROLE, name, Origin::Bundle, fields);
    let binding = |name| {
        write(kind::ROLE_BINDING, name, Origin::Bundle, json!({"roleRef": {"kind": "ClusterRole", "name": name}}))
    };

    let mut writes =
        vec![role("own", json!({"rules": [Rule::new("", "pods", &["list"])]})), binding("own"), binding("view")];
    let plain = lines(Via::Extension, Span::OneVersion, &writes);
    assert!(
        plain.contains(&": list pods".into()) && plain.contains(&"home: bind clusterroles view".into()),
        "{plain:?}"
    );
    assert!(!plain.concat().contains("escalate"));

    writes.extend([role("all", json!({"aggregationRule": {"clusterRoleSelectors": [{}]}})), binding("all")]);
    let aggregated = lines(Via::Extension, Span::OneVersion, &writes);
    assert!(aggregated.contains(&": create,escalate clusterroles".into()), "{aggregated:?}");
    assert!(aggregated.contains(&"home: bind clusterroles all,view".into()), "{aggregated:?}");
}

#[test]
fn a_rule_that_others_imply_is_left_out() {
    let rules = json!({"rules": [Rule::new("", "services", &["*"]), Rule::new("", "services", &["get"])]});
    let writes =
        [write(kind::CLUSTER_ROLE, "a", Origin::Bundle, rules), write(kind::SERVICE, "a", Origin::Bundle, json!({}))];

    let expected = [": create clusterroles", ": get,update clusterroles a", ": * services"];
    assert_eq!(lines(Via::Plan, Span::OneVersion, &writes), expected);
}

#[test]
fn an_operators_rights_are_needed_wherever_its_group_targets() {
    let mut csv = samples::csv("", "db", "1.0.0");
    let permission = json!({"serviceAccountName": "db", "rules": [Rule::new("", "pods", &["list"])]});
    csv.spec.install.spec.permissions = vec![json::decode(&permission).unwrap()];
    let content = Content { csv, objects: Vec::new() };

    let cases: [(&[&str], &[&str]); 3] =
        [(&["home"], &["home: list pods"]), (&["a"], &["a: list pods", "home: list pods"]), (&[""], &[": list pods"])];

    for (targets, expected) in cases {
        let group = json!({"metadata": {"namespace": "home"}, "status": {"namespaces": targets}});
        let group: OperatorGroup = json::decode(&group).unwrap();

        let mut lines = lines(Via::Plan, Span::OneVersion, &writes::of_plan(&content, &group, &|_| false).unwrap());
        lines.retain(|line| line.contains("pods"));
        assert_eq!(lines, expected);
    }
}
