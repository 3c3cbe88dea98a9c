//! The daemon's own defaults, on a control plane that imitates what managed clusters forbid.

mod faults;
mod relay;

use std::net::{Ipv4Addr, SocketAddr};

use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, Daemon, QUICKSTART, block_on, eventually, free_port};
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::{LEADER_LEASE, SYSTEM_LEASE};
use crate::support::objects::role_ref;
use crate::support::subscriptions::install;
use crate::support::waits::{wait_for_any, wait_until};
use relay::Relay;

const ADMISSION_V1: &str = "admissionregistration.k8s.io/v1";

/// The daemon listens here and advertises 127.0.0.1, so its port is closed until a relay joins the two.
const BEHIND_FIREWALL: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// As GKE does, this allows the system's priority classes only in a namespace that has a quota for them.
fn start_with_limited_priorities() -> ControlPlane {
    let classes = ["system-cluster-critical", "system-node-critical"];
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": classes});
    let quota = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
    });
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ResourceQuota", "configuration": quota}],
    });

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, admission.to_string()).unwrap();
    let flag = format!("--admission-control-config-file={}", file.path().display());
    ControlPlane::start_with_flags(&QUICKSTART, &[&flag])
}

/// Denies writes of a resource in a namespace, as GKE Autopilot does of all in `kube-system`.
fn deny_writes(cluster: &ControlPlane, namespace: &str, resource: &str) {
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "managed", "expression": format!("has(request.namespace) && request.namespace == '{namespace}'")}],
        "validations": [{"expression": "false", "reason": "Forbidden", "message": "the namespace is managed"}],
    });
    let binding = json!({"policyName": namespace, "validationActions": ["Deny"]});
    cluster.apply(&cluster.kind(ADMISSION_V1, "ValidatingAdmissionPolicy"), namespace, json!({"spec": policy}));
    cluster.apply(&cluster.kind(ADMISSION_V1, "ValidatingAdmissionPolicyBinding"), namespace, json!({"spec": binding}));

    let lease = json!({"metadata": {"namespace": namespace, "name": "probe"}});
    wait_until("the policy is in force", || {
        block_on(cluster.0.dry_run().create(&LEASE, &lease)).is_err_and(|error| error.is_forbidden())
    });
}

/// Waits until `kubectl olm status` reports this about the daemon, and returns its cause.
fn wait_daemon_problem(cluster: &ControlPlane, reason: Option<&str>) -> String {
    eventually(|| {
        let (code, output, errors) = cluster.olm("status -o json");
        let status: Value = serde_json::from_str(&output).map_err(|_| errors)?;
        if status["daemon"]["reason"].as_str() != reason {
            return Err(output);
        }

        assert_eq!(code, if reason.is_some() { 5 } else { 0 }, "{output}");
        Ok(status.text("/daemon/cause").to_owned())
    })
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a str {
    container.list("/env").iter().find(|variable| variable["name"] == name).unwrap().text("/value")
}

fn the_shipped_deployment_gets_a_pod_that_fits(cluster: &ControlPlane) {
    let objects = olm_catalog::document::all("olm.yaml", QUICKSTART[1].as_bytes()).unwrap();
    let deployment = objects.into_iter().find(|object| object["kind"] == "Deployment").unwrap();

    let mut critical = deployment["spec"]["template"].clone();
    critical["metadata"] = json!({"namespace": "olm", "name": "critical"});
    critical["spec"]["priorityClassName"] = "system-cluster-critical".into();
    let refusal = block_on(cluster.0.create(&POD, &critical)).unwrap_err();
    assert!(refusal.message.contains("insufficient quota"), "{refusal}");

    cluster.apply(&DEPLOYMENT, "olm/olm-controller-manager", deployment);
    let pod = wait_for_any(cluster, &POD, "olm", "app.kubernetes.io/name=olm-controller-manager");

    let container = &pod["spec"]["containers"][0];
    assert_eq!(pod["spec"]["priority"], 1_000_000_000);
    assert_eq!(variable(container, "OLM_STORE_SIZE"), "2048");
    assert_eq!(container["resources"]["requests"]["ephemeral-storage"], "3Gi");
    assert_eq!(variable(container, "OLM_PACKAGE_SERVER_PORT"), "10250");
    assert_eq!(variable(container, "OLM_WEBHOOK_PORT"), "10250");
}

fn a_denied_lease_is_named_and_heals(cluster: &ControlPlane, daemon: &Daemon) {
    let cause = wait_daemon_problem(cluster, Some("CannotLead"));
    assert!(cause.contains(&format!("cannot write Lease {LEADER_LEASE}")), "{cause}");
    assert!(cause.contains("the namespace is managed"), "{cause}");

    daemon.wait_log("Cannot take part in the leader election");
    let (code, checks) = daemon.get("/readyz", None);
    assert_eq!(code, 500);
    assert!(checks.contains("[-]lease failed"), "{checks}");
    assert_eq!(daemon.get("/livez", None).0, 200);

    cluster.delete(&cluster.kind(ADMISSION_V1, "ValidatingAdmissionPolicyBinding"), "olm");

    daemon.wait_log("Successfully acquired lease");
    assert_eq!(daemon.get("/readyz", None).0, 200);
    assert!(cluster.get(&LEASE, SYSTEM_LEASE).is_null());
}

fn a_standby_that_could_not_take_over_is_not_ready(cluster: &ControlPlane) {
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"]});
    let binding = json!({
        "roleRef": role_ref("ClusterRole", "lease-reader"),
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "default"}],
    });
    cluster.apply(&CLUSTER_ROLE, "lease-reader", json!({"rules": [rule]}));
    cluster.apply(&CLUSTER_ROLE_BINDING, "lease-reader", binding);
    let kubeconfig = cluster.kubeconfig_of(&Key::new("default", "default"));

    let standby = cluster.daemon(&[&format!("--kubeconfig={}", kubeconfig.display()), "--controllers=demo"]);

    standby.wait_log(&format!("cannot write Lease {LEADER_LEASE}"));
    assert_eq!(standby.get("/readyz", None).0, 500);
}

fn a_closed_port_is_named_and_heals(cluster: &ControlPlane, port: u16) {
    let cause = wait_daemon_problem(cluster, Some("PortUnreachable"));
    assert!(cause.contains(&format!(":{port}")), "{cause}");

    Relay::start(port, SocketAddr::from((BEHIND_FIREWALL, port)));

    wait_daemon_problem(cluster, None);
}

fn one_port_serves_packages_and_webhooks(cluster: &ControlPlane) {
    let [sample] = versions("managed");
    install(cluster, &[&sample]);
    assert!(cluster.olm_ok("search managed -n managed").contains("managed"));

    // The webhooks refuse every Demo while they cannot be called.
    cluster.wait_until(&MUTATING_WEBHOOK, "olm-demo", Value::is_object);
    cluster.wait_until(&VALIDATING_WEBHOOK, "olm-demo", Value::is_object);
    cluster.apply(&DEMO, "default/demo", json!({"spec": {}}));
    cluster.wait_condition(&DEMO, "default/demo", "Available", "");
}

/// A namespace is not gone until every API has answered discovery.
fn deleting_the_daemons_namespace_leaves_discovery_whole(cluster: &ControlPlane) {
    cluster.delete(&NAMESPACE, "olm");

    cluster.wait_gone(&NAMESPACE, "olm");
    assert!(cluster.get(&API_SERVICE, olm_api::takeover::API_SERVICE).is_null());
    assert!(cluster.get(&MUTATING_WEBHOOK, "olm-attribution").is_null());
    assert!(cluster.get(&MUTATING_WEBHOOK, "olm-demo").is_null());
    assert!(cluster.get(&VALIDATING_WEBHOOK, "olm-demo").is_null());
}

#[test]
fn the_daemon_starts_names_what_stops_it_and_leaves_cleanly() {
    let cluster = start_with_limited_priorities();
    the_shipped_deployment_gets_a_pod_that_fits(&cluster);
    deny_writes(&cluster, "kube-system", "*");
    deny_writes(&cluster, "olm", "leases");

    let port = free_port();
    let flags = [
        "--use-service-account-credentials=false",
        "--advertise-address=127.0.0.1",
        &format!("--package-server-bind-address={BEHIND_FIREWALL}"),
        &format!("--webhook-bind-address={BEHIND_FIREWALL}"),
        &format!("--package-server-port={port}"),
        &format!("--webhook-port={port}"),
    ];
    let daemon = cluster.daemon(&flags);

    a_denied_lease_is_named_and_heals(&cluster, &daemon);
    a_standby_that_could_not_take_over_is_not_ready(&cluster);
    a_closed_port_is_named_and_heals(&cluster, port);
    one_port_serves_packages_and_webhooks(&cluster);
    deleting_the_daemons_namespace_leaves_discovery_whole(&cluster);
}
