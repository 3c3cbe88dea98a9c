//! An install succeeds under the roles of `install -o rbac`, and not under fewer.

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, chart::TestChart, eventually, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{versions, with_cluster_rules, with_config_map, with_webhook};
use crate::support::clusters::{client_errors, shared_cluster};
use crate::support::objects::name_of;
use crate::support::waits::{wait_for_any, wait_until};
use crate::support::{extensions, subscriptions};

/// What `install ... -o rbac` prints, once the catalog can be read.
#[track_caller]
pub fn printed_roles(cluster: &ControlPlane, install: &str) -> Vec<Value> {
    eventually(|| match cluster.olm(&format!("{install} -o rbac")) {
        (0, output, _) => Ok(olm_catalog::document::all("roles", output.as_bytes()).unwrap()),
        (_, _, errors) => Err(errors),
    })
}

pub fn apply_all(cluster: &ControlPlane, manifests: &[Value]) {
    for manifest in manifests {
        let kind = cluster.kind(manifest.text("/apiVersion"), manifest.text("/kind"));
        cluster.apply(&kind, &name_of(manifest), manifest.clone());
    }
}

fn rules(manifests: &[Value]) -> impl Iterator<Item = &Value> {
    manifests.iter().flat_map(|manifest| manifest.list("/rules"))
}

/// The same roles, without the rules about one resource.
fn without(manifests: &[Value], resource: &str) -> Vec<Value> {
    let mut fewer = manifests.to_vec();

    for role in fewer.iter_mut().filter(|manifest| manifest["rules"].is_array()) {
        role["rules"].items().retain(|rule| rule["resources"] != json!([resource]));
    }
    assert_ne!(fewer, manifests, "no rule is about {resource}");
    fewer
}

/// Two versions with a webhook, a cluster-wide right and a ConfigMap, and the dependency that they need.
fn samples(package: &str) -> [Sample; 3] {
    let library = format!("{package}-lib");

    let [first, second] = versions(package).map(|sample| {
        let sample = with_cluster_rules(sample, json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]));
        let name = format!("of-{}", sample.name());

        with_config_map(with_webhook(sample), &name, json!({}))
            .needing("olm.package", json!({"packageName": library, "version": ">=1.0.0"}))
    });
    [first, second, Sample::new(&library, "1.0.0")]
}

fn assert_narrow(roles: &[Value]) {
    for rule in rules(roles) {
        let text = rule.to_string();
        assert!(!text.contains('*') && !text.contains("escalate") && !text.contains("delete"), "{rule}");

        // The name of a webhook configuration is not known until its CSV exists.
        let changes_or_binds = text.contains("update") || text.contains("bind\"");
        assert!(
            !changes_or_binds || text.contains("resourceNames") || text.contains("webhookconfigurations"),
            "{rule}"
        );
    }
}

#[test]
fn a_subscription_installs_and_upgrades_under_the_printed_roles() {
    let cluster = shared_cluster();
    cluster.apply(&NAMESPACE, "narrow", json!({}));
    cluster.catalog("narrow", &cluster.registry.publish("narrow", &samples("narrow").each_ref()));

    let install = "install narrow -n narrow --watch narrow-target --version 1.0.0 --service-account deployer";
    let roles = printed_roles(cluster, install);
    assert_narrow(&roles);
    assert!(client_errors(cluster, &format!("{install} -y")).contains("ServiceAccount narrow/deployer does not exist"));

    // The account must have the operator's own rights in order to grant them.
    apply_all(cluster, &without(&roles, "nodes"));
    cluster.olm_ok(&format!("{install} -y --timeout=0"));
    wait_until("the plan is refused", || {
        json!(cluster.list(&INSTALL_PLAN, "narrow", "")).to_string().contains("attempting to grant RBAC permissions")
    });

    apply_all(cluster, &roles);
    for csv in ["narrow/narrow.v1.0.0", "narrow/narrow-lib.v1.0.0"] {
        cluster.wait_succeeded(csv);
    }
    wait_for_any(cluster, &ROLE_BINDING, "narrow-target", "olm.owner=narrow.v1.0.0");

    subscriptions::request_rotation(cluster, "narrow/narrow.v1.0.0");
    subscriptions::wait_rotated(cluster, "narrow/narrow.v1.0.0");

    apply_all(cluster, &printed_roles(cluster, "install narrow -n narrow --version 2.0.0"));
    cluster.olm_ok("upgrade narrow -n narrow --version 2.0.0 -y");

    // An uninstall has the daemon's rights.
    cluster.delete(&SERVICE_ACCOUNT, "narrow/deployer");
    cluster.olm_ok("uninstall narrow -n narrow -y");
}

#[test]
fn an_extension_installs_and_upgrades_under_the_printed_roles() {
    let cluster = shared_cluster();
    extensions::publish(cluster, "narrow-ext", &samples("narrow-ext").each_ref());

    let install = "install narrow-ext -n narrow-ext --watch narrow-ext --version 1.0.0 --service-account deployer";
    let roles = printed_roles(cluster, install);
    assert_narrow(&roles);

    apply_all(cluster, &without(&roles, "services"));
    cluster.olm_ok(&format!("{install} -y --timeout=0"));
    cluster.wait_condition(&CLUSTER_EXTENSION, "narrow-ext", "Reconciling", "cannot create resource \"services\"");

    apply_all(cluster, &roles);
    extensions::wait_installed(cluster, "narrow-ext", "1.0.0");

    apply_all(cluster, &printed_roles(cluster, "install narrow-ext --version 2.0.0"));
    cluster.olm_ok("upgrade narrow-ext --version 2.0.0 -y");
    extensions::uninstall(cluster, "narrow-ext");
}

#[test]
fn a_chart_installs_under_the_printed_roles_with_its_hooks_lookups_and_values() {
    let cluster = shared_cluster();
    let found = r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "site").data.zone }}"#;
    let settings =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, data: {{zone: '{found}'}}}}");
    let annotations = "{helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}";
    let hook = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: setup, annotations: {annotations}}}}}");

    let chart = TestChart::new("narrow-chart", "1.0.0")
        .with("templates/settings.yaml", settings)
        .with("templates/hook.yaml", hook)
        .with(
            "templates/account.yaml",
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ .Values.account }} }}",
        );
    let repository = cluster.registry.push_chart("narrow", &chart);

    cluster.apply(&NAMESPACE, "narrow-chart", json!({}));
    cluster.apply(&CONFIG_MAP, "narrow-chart/site", json!({"data": {"zone": "north"}}));
    cluster.apply(&CONFIG_MAP, "narrow-chart/values", json!({"data": {"values.yaml": "account: runner"}}));

    let install = format!("install {repository}/narrow-chart -n narrow-chart --values-from configmap/values");
    let roles = printed_roles(cluster, &install);
    let of_accounts: Vec<&Value> =
        rules(&roles).filter(|rule| rule["resources"] == json!(["serviceaccounts"])).collect();
    assert!(of_accounts.iter().all(|rule| rule["resourceNames"].is_array()), "{of_accounts:?}");

    apply_all(cluster, &roles);
    cluster.olm_ok(&format!("{install} --service-account olm-installer -y"));
    assert_eq!(cluster.get(&CONFIG_MAP, "narrow-chart/settings").text("/data/zone"), "north");
    cluster.wait_gone(&SECRET, "narrow-chart/setup");
}
