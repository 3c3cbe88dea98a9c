use olm_api::{json, rbac::RoleRef};
use serde_json::json;

use super::*;

const AGGREGATE: &str = "rbac.authorization.k8s.io/aggregate-to-view";

fn widgets() -> Rule {
    Rule::new("example.com", "widgets", &["get", "list"])
}

fn secrets() -> Rule {
    Rule::new("", "secrets", &["get"])
}

fn nodes() -> Rule {
    Rule::new("", "nodes", &["get"])
}

fn account(namespace: &str, name: &str) -> Subject {
    Subject { kind: "ServiceAccount".into(), name: name.into(), namespace: namespace.into(), ..Subject::default() }
}

fn operator() -> Subject {
    account("home", "operator")
}

fn tenant() -> Subject {
    Subject { kind: "User".into(), name: "operator".into(), ..Subject::default() }
}

fn csv() -> Csv {
    let strategy = json!({
        "permissions": [
            {"serviceAccountName": "operator", "rules": [widgets()]},
            {"serviceAccountName": "helper", "rules": [secrets()]},
        ],
        "clusterPermissions": [{"serviceAccountName": "operator", "rules": [nodes()]}],
    });
    let csv = json!({"metadata": {"name": "easel.v1", "namespace": "home"}, "spec": {"install": {"spec": strategy}}});
    json::decode(&csv).unwrap()
}

fn subscribed_csv() -> Csv {
    let mut csv = csv();
    csv.metadata.labels.insert(labels::component("easel", "home"), String::new());
    csv
}

/// The name of the first role of this kind that OLM generates.
fn generated_name(role_kind: &str) -> String {
    let objects = permissions::render(&csv(), "home");
    Key::of(objects.iter().find(|object| object["kind"] == role_kind).unwrap()).name
}

fn owned(name: &str) -> Meta {
    olm_render::meta(Key::new("home", name), labels::owned_by(&kind::CSV, &csv().metadata.key()))
}

fn role(name: &str, rules: Vec<Rule>) -> Arc<Role> {
    Arc::new(Role { metadata: owned(name), rules: Some(rules), ..Role::default() })
}

fn binding(name: &str, role: &str, subjects: Vec<Subject>) -> Arc<Binding> {
    let role_ref = RoleRef { kind: "Role".into(), name: role.into(), ..RoleRef::default() };
    Arc::new(Binding { metadata: owned(name), role_ref, subjects })
}

fn sound_grant(csv: &Csv, name: &str) -> Grant {
    grants(csv, &[role(name, vec![widgets()])], &[binding(name, name, vec![operator()])]).remove(0)
}

#[test]
fn only_declared_rules_go_only_to_the_accounts_that_declare_them() {
    let narrower = Rule::new("example.com", "widgets", &["get"]);
    let everything = Rule::new("*", "*", &["*"]);
    let helper = account("home", "helper");

    let cases = [
        ("as declared", vec![widgets()], vec![operator()], Some(widgets())),
        ("an account with no namespace", vec![widgets()], vec![account("", "operator")], Some(widgets())),
        ("less than declared", vec![narrower.clone()], vec![operator()], Some(narrower)),
        ("an added rule", vec![widgets(), secrets()], vec![operator()], Some(widgets())),
        ("a wildcard", vec![everything], vec![operator()], Some(widgets())),
        ("an added user", vec![widgets()], vec![tenant(), operator()], Some(widgets())),
        ("an added account of the CSV", vec![widgets()], vec![helper, operator()], Some(widgets())),
        ("another account's rule", vec![secrets()], vec![operator()], None),
        ("a cluster permission", vec![nodes()], vec![operator()], None),
        ("a user of the account's name", vec![widgets()], vec![tenant()], None),
        ("an undeclared account", vec![widgets()], vec![account("home", "default")], None),
        ("an account elsewhere", vec![widgets()], vec![account("other", "operator")], None),
    ];
    for (case, rules, subjects, expected) in cases {
        let found = grants(&csv(), &[role("own", rules)], &[binding("own", "own", subjects)]);

        let granted = found.first().map(|grant| (grant.role.rules().to_vec(), grant.binding.subjects.clone()));
        assert_eq!(granted, expected.map(|rule| (vec![rule], vec![operator()])), "{case}");
    }
}

#[test]
fn a_pair_made_by_hand_is_dropped_if_the_generated_one_gives_as_much() {
    let generated = generated_name("Role");
    let roles = [role("a-copy", vec![widgets()]), role(&generated, vec![widgets()])];
    let bindings = [
        binding("a-copy", "a-copy", vec![operator()]),
        binding("another-binding", &generated, vec![operator()]),
        binding(&generated, &generated, vec![operator()]),
    ];

    let names: Vec<_> =
        grants(&csv(), &roles, &bindings).into_iter().map(|grant| grant.binding.metadata.name).collect();
    assert_eq!(names, [generated]);
}

#[test]
fn labels_that_olm_did_not_give_are_not_copied_and_aggregating_ones_are_taken_off() {
    let mut labelled = Role::clone(&role("own", vec![widgets()]));
    for label in [AGGREGATE, "example.com/gathered", "team", "operators.coreos.com/other.home"] {
        labelled.metadata.labels.insert(label.into(), "true".into());
    }
    let live = labelled.metadata.clone();

    let found = grants(&csv(), &[labelled.into()], &[binding("own", "own", vec![operator()])]);
    let wanted = &found[0].role.metadata;

    assert_eq!(wanted.labels, owned("own").labels);
    let removed = aggregating_labels(&live, wanted, |label| label == "example.com/gathered");
    assert_eq!(removed, ["example.com/gathered", AGGREGATE]);
}

/// Changes what the cluster holds under a candidate's names.
type Arrange = fn(&Candidate, &mut Occupants);

fn nothing(_: &Candidate, _: &mut Occupants) {}

fn promoted(candidate: &Candidate, occupants: &mut Occupants) {
    occupants.role = Some(candidate.role.clone().into());
    occupants.binding = Some(candidate.binding.clone().into());
    occupants.bindings_of_role.push(candidate.binding.clone().into());
}

fn promoted_by_upstream(candidate: &Candidate, occupants: &mut Occupants) {
    let mut unmarked = candidate.clone();
    unmarked.role.metadata.annotations.clear();
    unmarked.binding.metadata.annotations.clear();
    promoted(&unmarked, occupants);
}

fn foreign_role(_: &Candidate, occupants: &mut Occupants) {
    occupants.role = Some(Arc::default());
}

fn foreign_binding(_: &Candidate, occupants: &mut Occupants) {
    occupants.binding = Some(Arc::default());
}

fn dangling_binding(candidate: &Candidate, occupants: &mut Occupants) {
    occupants.bindings_of_role.push(binding("waiting", &candidate.role.metadata.name, vec![tenant()]));
}

fn promoted_and_also_bound(candidate: &Candidate, occupants: &mut Occupants) {
    promoted(candidate, occupants);
    dangling_binding(candidate, occupants);
}

fn emptied_and_also_bound(candidate: &Candidate, occupants: &mut Occupants) {
    promoted_and_also_bound(candidate, occupants);
    occupants.role = Some(Role { rules: None, ..candidate.role.clone() }.into());
}

fn decision(csv: &Csv, grant: &Grant, copy: Option<&Meta>, cluster: [Arrange; 3], has_access: bool) -> Decision {
    let mut options = Vec::new();
    for (candidate, arrange) in candidates(csv, grant, copy).into_iter().zip(cluster) {
        let mut occupants = Occupants::default();
        arrange(&candidate, &mut occupants);
        options.push((candidate, occupants));
    }
    decide(csv, grant, &options, has_access)
}

#[test]
fn a_name_is_used_only_if_nobody_loses_or_gains_by_it() {
    use Decision::{NoFreeName, NotNeeded, Promote};

    let cases: [(&str, [Arrange; 3], bool, Decision); 11] = [
        ("all free", [nothing, nothing, nothing], false, Promote(0)),
        ("access by other means", [nothing, nothing, nothing], true, NotNeeded),
        ("promoted before the access came", [promoted, nothing, nothing], true, Promote(0)),
        ("promoted by upstream", [promoted_by_upstream, nothing, nothing], true, Promote(0)),
        ("promoted under the second name", [nothing, promoted, nothing], false, Promote(1)),
        ("someone's role", [foreign_role, nothing, nothing], false, Promote(1)),
        ("someone's binding", [foreign_binding, nothing, nothing], false, Promote(1)),
        ("a binding that awaits the name", [dangling_binding, foreign_role, nothing], false, Promote(2)),
        ("a later binding to the promoted role", [promoted_and_also_bound, nothing, nothing], false, Promote(0)),
        ("a binding that awaits the repair", [emptied_and_also_bound, nothing, nothing], false, Promote(1)),
        ("all taken", [foreign_role, foreign_binding, dangling_binding], false, NoFreeName),
    ];

    let csv = subscribed_csv();
    let grant = sound_grant(&csv, &generated_name("Role"));
    let copy = Meta { name: "easel.v1".into(), namespace: "target".into(), ..Meta::default() };
    for (case, cluster, has_access, expected) in cases {
        assert_eq!(decision(&csv, &grant, None, cluster, has_access), expected, "{case}, cluster-wide");
        assert_eq!(decision(&csv, &grant, Some(&copy), cluster, has_access), expected, "{case}, in a target");
    }
}

#[test]
fn a_name_chosen_by_hand_is_new_only_for_a_csv_that_was_applied_by_hand() {
    let cases: [(&str, Csv, Arrange, usize); 3] = [
        ("applied by hand", csv(), nothing, 0),
        ("installed by a Subscription", subscribed_csv(), nothing, 2),
        ("promoted already", subscribed_csv(), promoted_by_upstream, 0),
    ];
    for (case, csv, first, position) in cases {
        let grant = sound_grant(&csv, "chosen");
        assert_eq!(
            decision(&csv, &grant, None, [first, nothing, nothing], false),
            Decision::Promote(position),
            "{case}"
        );
    }
}

#[test]
fn the_role_of_a_cluster_permission_is_not_taken_for_a_promotion() {
    let grant = sound_grant(&csv(), &generated_name("ClusterRole"));

    assert_eq!(decision(&csv(), &grant, None, [promoted_by_upstream, nothing, nothing], false), Decision::Promote(1));
}
