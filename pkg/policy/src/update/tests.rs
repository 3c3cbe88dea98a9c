use super::{others::RESTARTED_AT, *};

fn holding(value: Option<&str>) -> Value {
    match value {
        Some(value) => json!({"data": {"key": value}}),
        None => json!({}),
    }
}

/// The value after a bundle that shipped `before` was installed, the value became `stored`, and `after` is shipped.
fn merged(kind: &Kind, merge: Merge, [before, stored, after]: [Option<&str>; 3]) -> Option<String> {
    let mut live = holding(stored);
    live["metadata"] = first(&holding(before), Merge::Upgrade)["metadata"].take();

    next(kind, &live, &holding(after), merge)["data"]["key"].as_str().map(String::from)
}

#[test]
fn a_value_follows_the_bundle_until_somebody_changes_it() {
    let old = Some("old");
    let new = Some("new");
    let mine = Some("mine");

    // Shipped before, stored, and shipped now; then the result of an upgrade, and of repairing a ConfigMap.
    let cases = [
        ([old, old, new], new, new),
        ([old, mine, new], mine, new),
        ([old, mine, old], mine, old),
        ([old, None, new], None, new),
        ([old, old, None], None, None),
        ([old, mine, None], mine, mine),
        ([None, None, new], new, new),
        ([None, mine, new], mine, new),
        ([None, mine, None], mine, mine),
    ];

    for (history, upgraded, repaired) in cases {
        assert_eq!(merged(&kind::SECRET, Merge::Upgrade, history).as_deref(), upgraded, "{history:?}");
        assert_eq!(merged(&kind::CONFIG_MAP, Merge::Upgrade, history).as_deref(), upgraded, "{history:?}");
        assert_eq!(merged(&kind::SECRET, Merge::Repair, history).as_deref(), upgraded, "{history:?}");
        assert_eq!(merged(&kind::CONFIG_MAP, Merge::Repair, history).as_deref(), repaired, "{history:?}");
    }

    assert_eq!(merged(&kind::SECRET, Merge::Share, [old, old, None]).as_deref(), old);
    assert_eq!(merged(&kind::SECRET, Merge::Replace, [None, mine, new]).as_deref(), new);
    assert_eq!(merged(&kind::SECRET, Merge::Generate, [old, mine, new]).as_deref(), new);
}

#[test]
fn plain_text_and_folded_values_are_recorded_as_the_server_stores_them() {
    let shipped = json!({"kind": "Secret", "stringData": {"plain": "changeme"}, "data": {"folded": "YWJj\nZGVm"}});
    let created = first(&shipped, Merge::Upgrade);

    assert_eq!(created["data"], json!({"plain": "Y2hhbmdlbWU=", "folded": "YWJjZGVm"}));
    assert!(!has_edited_values(&kind::SECRET, &created));
}

#[test]
fn without_a_record_the_field_managers_tell_what_was_shipped() {
    let by_upstream = json!({"f:data": {"f:shipped": {}}, "f:metadata": {"f:labels": {"f:dropped": {}}}});
    let by_admin = json!({"f:data": {"f:edited": {}}, "f:metadata": {"f:labels": {"f:mine": {}}}});
    let live = json!({
        "metadata": {
            "labels": {"dropped": "", "mine": ""},
            "managedFields": [{"manager": "catalog", "fieldsV1": by_upstream}, {"manager": "kubectl", "fieldsV1": by_admin}],
        },
        "data": {"shipped": "old", "edited": "mine"},
    });

    let upgraded =
        next(&kind::CONFIG_MAP, &live, &json!({"data": {"shipped": "new", "edited": "new"}}), Merge::Upgrade);

    assert_eq!(upgraded["data"], json!({"shipped": "new", "edited": "mine"}));
    assert_eq!(upgraded["metadata"]["labels"], json!({"mine": ""}));
}

#[test]
fn a_label_goes_when_the_bundle_drops_it_unless_the_object_is_shared() {
    let mut live = first(&json!({"metadata": {"labels": {"aggregate": "true", "olm.owner": "a"}}}), Merge::Upgrade);
    live["metadata"]["labels"]["mine"] = "".into();
    let labels_after = |merge| next(&kind::CLUSTER_ROLE, &live, &json!({}), merge)["metadata"]["labels"].take();

    assert_eq!(labels_after(Merge::Upgrade), json!({"mine": "", "olm.owner": "a"}));
    assert_eq!(labels_after(Merge::Share), live["metadata"]["labels"]);
}

#[test]
fn an_account_keeps_its_pull_secrets_and_owners() {
    let live = json!({"imagePullSecrets": [{"name": "a"}], "metadata": {"ownerReferences": [{"uid": "1"}]}});
    let wanted = json!({"imagePullSecrets": [{"name": "b"}], "metadata": {"ownerReferences": [{"uid": "2"}]}});

    let account = next(&kind::SERVICE_ACCOUNT, &live, &wanted, Merge::Upgrade);

    assert_eq!(account["imagePullSecrets"], json!([{"name": "a"}, {"name": "b"}]));
    assert_eq!(account["metadata"], json!({"ownerReferences": [{"uid": "1"}, {"uid": "2"}]}));
}

#[test]
fn an_autoscaler_and_a_restart_are_not_undone() {
    let restarted = json!({"metadata": {"annotations": {RESTARTED_AT: "noon"}}});
    let live = json!({"spec": {"replicas": 3, "template": restarted}});
    let repaired = |spec: Value| next(&kind::DEPLOYMENT, &live, &json!({"spec": spec}), Merge::Repair)["spec"].take();

    assert_eq!(repaired(json!({})), live["spec"]);
    assert_eq!(repaired(json!({"replicas": 1}))["replicas"], 1);
}

#[test]
fn an_autoscaler_outranks_a_stated_number_of_pods_until_that_changes() {
    let stating = |replicas: u8| json!({"spec": {"replicas": replicas}});
    let cases = [
        ("kube-controller-manager", "scale", Merge::Repair, 1, 5),
        ("keda", "scale", Merge::Generate, 1, 5),
        ("keda", "scale", Merge::Upgrade, 1, 5),
        ("keda", "scale", Merge::Upgrade, 2, 2),
        ("kubectl", "scale", Merge::Repair, 1, 1),
        ("argocd", "", Merge::Repair, 1, 1),
    ];

    for (manager, subresource, merge, stated, expected) in cases {
        let entry = json!({"manager": manager, "subresource": subresource, "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let mut live = first(&stating(1), Merge::Upgrade);
        json::merge(&mut live, &json!({"metadata": {"managedFields": [entry]}, "spec": {"replicas": 5}}));

        let written = next(&kind::DEPLOYMENT, &live, &stating(stated), merge);
        assert_eq!(written["spec"]["replicas"], expected, "{manager} {merge:?} {stated}");
    }
}

#[test]
fn only_a_providers_exclusions_stay_in_a_webhooks_selector() {
    let excluding = |key: &str| json!({"key": key, "operator": "NotIn", "values": ["true"]});
    let selecting = |expressions: &[Value]| json!({"webhooks": [{"name": "check", "namespaceSelector": {"matchExpressions": expressions}}]});
    let only_control_plane = json!({"key": "control-plane", "operator": "Exists"});

    let wanted = selecting(&[excluding("shipped")]);
    let live = selecting(&[excluding("shipped"), excluding("mine"), only_control_plane, excluding("control-plane")]);
    let expected = selecting(&[excluding("shipped"), excluding("control-plane")]);

    assert_eq!(next(&kind::MUTATING_WEBHOOK, &live, &wanted, Merge::Generate)["webhooks"], expected["webhooks"]);
    assert_eq!(applied(&kind::VALIDATING_WEBHOOK, &live, &wanted), expected);
}

#[test]
fn what_was_added_is_a_difference_where_there_are_no_defaults() {
    let cases = [
        (
            json!({"spec": {"ports": [{"port": 80, "protocol": "TCP"}]}}),
            json!({"spec": {"ports": [{"port": 80}]}}),
            true,
        ),
        (json!({"spec": {"ingress": [{}]}}), json!({"spec": {}}), false),
        (json!({"subjects": [{"name": "intruder"}]}), json!({}), false),
        (json!({"rules": [{"verbs": ["*"]}]}), json!({}), false),
        (json!({"spec": {"podSelector": {"matchLabels": {"a": "b"}}}}), json!({"spec": {"podSelector": {}}}), false),
        (json!({"spec": {"ingress": [{"from": [{}]}]}}), json!({"spec": {"ingress": [{}]}}), false),
        (json!({"data": {"extra": ""}}), json!({}), false),
        (json!({"metadata": {}}), json!({"metadata": {"labels": {"empty": ""}}}), false),
    ];

    for (live, wanted, expected) in cases {
        assert_eq!(is_current(&live, &wanted), expected, "{live}");
    }
}

#[test]
fn a_zero_that_asks_for_the_default_is_no_difference() {
    let service = |target: u16| json!({"spec": {"ports": [{"port": 80, "targetPort": target}]}});
    assert!(has_same_content(&service(80), &service(0)));
    assert!(!has_same_content(&service(80), &service(8080)));

    let binding = |group: &str| json!({"roleRef": {"apiGroup": group, "kind": "Role", "name": "reader"}});
    assert!(has_same_content(&binding("rbac.authorization.k8s.io"), &binding("")));
}
