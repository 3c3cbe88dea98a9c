//! A removal takes only what is the operator's, and only what it showed.

use olm_api::{Json, kind::*};
use serde_json::{Value, json};

use super::{Api, Operator, through_both_apis};

const PURGE: &str = "olm.operatorframework.io/purge";

fn preview(operator: &Operator, flags: &str) -> Value {
    serde_json::from_str(&operator.olm("uninstall", format!("--dry-run -o json {flags}").trim_end())).unwrap()
}

through_both_apis!(a_crd_of_helms_outlives_a_purge_with_its_resources);
fn a_crd_of_helms_outlives_a_purge_with_its_resources(api: Api) {
    let operator = Operator::new(api, "helms-crd");
    let cluster = operator.cluster;
    let bundle = operator.bundle(1);

    let mut helms = bundle.objects[0].clone();
    helms["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "widgets"});
    cluster.apply(&CRD, &operator.crd(), helms);
    let widget = cluster.apply(&operator.widgets(), &operator.own("one"), json!({}));

    operator.install(&bundle, "Ignore");
    assert_eq!(preview(&operator, "--purge")["purgedInstances"], 0);
    operator.olm("uninstall", "--purge -y");

    assert_eq!(cluster.get(&operator.widgets(), &operator.own("one")), widget);
}

#[test]
fn an_extension_leaves_an_empty_crd_that_the_user_applied() {
    let operator = Operator::new(Api::V1, "users-crd");
    let bundle = operator.bundle(1);
    let applied = operator.cluster.apply(&CRD, &operator.crd(), bundle.objects[0].clone());

    operator.install(&bundle, "Repair");
    operator.uninstall();

    let crd = operator.cluster.get(&CRD, &operator.crd());
    assert_eq!(crd["metadata"]["uid"], applied["metadata"]["uid"]);
    assert!(crd["metadata"]["deletionTimestamp"].is_null());
}

through_both_apis!(a_crd_that_another_operator_requires_stays_and_the_preview_says_so);
fn a_crd_that_another_operator_requires_stays_and_the_preview_says_so(api: Api) {
    let provider = Operator::new(Api::V1, if api == Api::V0 { "required-by-csv" } else { "required-by-extension" });
    let user = Operator::new(api, "requires-crd");
    let cluster = provider.cluster;

    provider.install(&provider.bundle(1), "Repair");
    if api == Api::V0 {
        // An extension meets a Subscription's dependency only in a namespace that it watches.
        let watched = json!({"watchNamespace": null, "watchNamespaces": [provider.name, user.name]});
        cluster.patch(&CLUSTER_EXTENSION, &provider.name, json!({"spec": {"config": {"inline": watched}}}));
    }

    let required = json!([{"name": provider.crd(), "version": "v1", "kind": "Widget"}]);
    user.install(&user.bundle(1).with(json!({"customresourcedefinitions": {"required": required}})), "Ignore");

    assert!(preview(&provider, "--purge")["keeps"][0].text("").ends_with("uses too"));
    provider.annotate(PURGE, "true");
    cluster.delete(&CLUSTER_EXTENSION, &provider.name);
    cluster.wait_gone(&CLUSTER_EXTENSION, &provider.name);

    let crd = cluster.get(&CRD, &provider.crd());
    assert!(crd.is_object() && crd["metadata"]["deletionTimestamp"].is_null());
}

/// Installs an operator, and makes a widget where it watches and one where it does not.
fn with_two_widgets(operator: &Operator) {
    operator.install(&operator.bundle(1), "Ignore");

    for widget in [operator.own("watched"), "default/unwatched".into()] {
        operator.cluster.apply(&operator.widgets(), &widget, json!({}));
    }
}

#[track_caller]
fn assert_only_the_unwatched_widget_is_left(operator: &Operator) {
    let left = operator.cluster.list(&operator.widgets(), "", "");
    assert_eq!(left.iter().map(|widget| widget.text("/metadata/name")).collect::<Vec<_>>(), ["unwatched"]);
}

through_both_apis!(a_purge_spares_the_namespaces_that_the_operator_never_watched);
fn a_purge_spares_the_namespaces_that_the_operator_never_watched(api: Api) {
    let operator = Operator::new(api, "watched-only");
    with_two_widgets(&operator);

    operator.olm("uninstall", "--purge -y");
    assert_only_the_unwatched_widget_is_left(&operator);
}

#[test]
fn the_purge_annotation_shows_in_the_preview_and_the_daemon_does_the_same() {
    let operator = Operator::new(Api::V1, "annotated-purge");
    with_two_widgets(&operator);
    operator.annotate(PURGE, "true");

    let shown = preview(&operator, "");
    assert_eq!([&shown["instances"], &shown["purgedInstances"]], [2, 1]);

    operator.cluster.delete(&CLUSTER_EXTENSION, &operator.name);
    operator.cluster.wait_gone(&CLUSTER_EXTENSION, &operator.name);
    assert_only_the_unwatched_widget_is_left(&operator);
}

through_both_apis!(a_confirmed_purge_stops_at_a_resource_that_it_did_not_show);
fn a_confirmed_purge_stops_at_a_resource_that_it_did_not_show(api: Api) {
    let operator = Operator::new(api, "made-since");
    let cluster = operator.cluster;
    operator.install(&operator.bundle(1), "Ignore");

    let command = format!("uninstall {0} -n {0} --purge", operator.name);
    let shown = cluster.on_terminal_with(&command, || {
        cluster.apply(&operator.widgets(), &operator.own("late"), json!({}));
        "y"
    });

    assert!(shown.contains("its 0 resources") && shown.contains("would now remove"), "{shown}");
    assert!(shown.ends_with("[exit 4]\n"), "{shown}");
    assert!(cluster.get(&operator.widgets(), &operator.own("late")).is_object());
    assert!(operator.image().ends_with(":1.0.0"));
}

#[test]
fn an_object_whose_api_version_changes_is_kept() {
    let operator = Operator::new(Api::V1, "api-version");
    let cluster = operator.cluster;

    let mut links = operator.bundle(1).objects.remove(0);
    let mut older = links["spec"]["versions"][0].clone();
    older["name"] = "v1beta1".into();
    older["storage"] = false.into();
    links["spec"]["versions"].items().push(older);
    links["spec"]["group"] = "console.openshift.io".into();
    links["spec"]["names"] = json!({"kind": "ConsoleLink", "plural": "consolelinks"});
    cluster.apply(&CRD, "consolelinks.console.openshift.io", links);
    let kind = cluster.kind("console.openshift.io/v1", "ConsoleLink");

    let first = operator.bundle(1).shipping("console.openshift.io/v1beta1", "ConsoleLink", "link", json!({}));
    let second = operator.bundle(2).shipping("console.openshift.io/v1", "ConsoleLink", "link", json!({}));

    operator.install(&first, "Repair");
    let before = cluster.wait_until(&kind, &operator.own("link"), Value::is_object);

    operator.offer(&[&first, &second]);
    operator.wait_running(&second);
    assert_eq!(cluster.get(&kind, &operator.own("link"))["metadata"]["uid"], before["metadata"]["uid"]);
}
