//! What an install asks of the API server.

use olm_api::{Json, Meta, kind::*};
use olm_test::{ControlPlane, proxy::Proxy, sample::Sample};
use serde_json::{Value, json};

use crate::support::{
    clusters::{shared_cluster, spare_cluster},
    extensions,
};

/// A busy machine adds statuses that would otherwise be skipped, so the budgets have some room.
///
/// They leave out the creation of cluster-scoped objects, whose paths do not say what they are for.
const SUBSCRIPTION_WRITES: usize = 28;
const EXTENSION_WRITES: usize = 17;

/// The requests whose paths have a package's name, which its namespace and its OperatorGroup have too.
fn requests_for(package: &str, requests: &[String]) -> Vec<String> {
    requests.iter().filter(|request| request.contains(package) && !request.contains("catalog")).cloned().collect()
}

fn count_writes(requests: &[String]) -> usize {
    requests.iter().filter(|request| !request.starts_with("GET")).count()
}

fn install_through_subscription(cluster: &ControlPlane, proxy: &Proxy, package: &str) -> Vec<String> {
    let group = json!({"spec": {"targetNamespaces": [package]}});
    cluster.apply(&NAMESPACE, package, json!({}));
    cluster.apply(&OPERATOR_GROUP, &format!("{package}/{package}"), group);
    cluster.catalog(package, &cluster.registry.publish(package, &[&Sample::new(package, "1.0.0")]));

    cluster.wait(&OPERATOR_GROUP, &format!("{package}/{package}"), "/status/namespaces/0", package);
    cluster.wait(&CATALOG_SOURCE, &format!("{package}/catalog"), "/status/connectionState/lastObservedState", "READY");
    let earlier = proxy.requests().len();

    cluster.subscribe(package, package, json!({}));
    cluster.wait_event(package, "InstallSucceeded", "completed with no errors");
    cluster.wait_until(&OPERATOR, &format!("{package}.{package}"), |operator| {
        operator.list("/status/components/refs").iter().any(|component| component.to_string().contains("is running"))
    });

    requests_for(package, &proxy.requests()[earlier..])
}

fn install_through_extension(cluster: &ControlPlane, proxy: &Proxy, package: &str) -> Vec<String> {
    extensions::publish(cluster, package, &[&Sample::new(package, "1.0.0")]);
    let earlier = proxy.requests().len();

    extensions::apply(cluster, package, json!({}), json!({}));
    extensions::wait_installed(cluster, package, "1.0.0");

    requests_for(package, &proxy.requests()[earlier..])
}

#[test]
fn an_install_keeps_to_its_budget_of_writes() {
    let cluster = spare_cluster();
    let proxy = Proxy::start(&cluster);
    let _daemon = cluster.daemon(&["--leader-elect=false", &proxy.flag()]);

    // The first install competes with the daemon's start, so the cheaper of two counts.
    let installs = ["thrifty-a", "thrifty-b"].map(|package| install_through_subscription(&cluster, &proxy, package));
    let cheapest = installs.iter().min_by_key(|requests| count_writes(requests)).unwrap();
    assert!(count_writes(cheapest) <= SUBSCRIPTION_WRITES, "{cheapest:#?}");

    // The group's roles are patched, with no read and no dry run.
    let of_group_roles: Vec<_> = cheapest.iter().filter(|request| request.contains("olm.og.")).collect();
    assert!(of_group_roles.len() >= 3, "{cheapest:#?}");
    assert!(of_group_roles.iter().all(|request| request.starts_with("PATCH")), "{cheapest:#?}");

    // The steps that get no Event are still in the CSV's history.
    let csv = cluster.get(&CSV, "thrifty-b/thrifty-b.v1.0.0");
    assert_eq!(csv["status"]["conditions"][0]["reason"], "RequirementsUnknown");
    assert!(cluster.list(&EVENT, "thrifty-b", "").iter().all(|event| event["reason"] != "RequirementsUnknown"));

    let requests = install_through_extension(&cluster, &proxy, "thrifty-c");
    assert!(count_writes(&requests) <= EXTENSION_WRITES, "{requests:#?}");

    cluster.delete(&CLUSTER_EXTENSION, "thrifty-c");
    cluster.wait_gone(&CLUSTER_EXTENSION, "thrifty-c");
    cluster.delete(&CLUSTER_CATALOG, "thrifty-c");
}

#[test]
fn the_copies_of_a_pending_csv_wait_but_not_for_ever() {
    let cluster = shared_cluster();
    let created = |csv: &Value| Meta::of(csv).created_at().unwrap().as_second();

    // With no plan to make its CRD, it stays Pending.
    cluster.namespace("unsettled", &[]);
    let source = cluster.apply(&CSV, "unsettled/unsettled.v1.0.0", Sample::new("unsettled", "1.0.0").csv);

    let copy = cluster.wait(&CSV, "default/unsettled.v1.0.0", "/status/phase", "Pending");
    assert!(created(&copy) - created(&source) >= 10);

    cluster.delete(&CSV, "unsettled/unsettled.v1.0.0");
    cluster.wait_gone(&CSV, "default/unsettled.v1.0.0");
}
