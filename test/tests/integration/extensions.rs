//! OLM v1.

use crate::upgrades::{IMAGE, unpullable};
use crate::webhooks::hooked;
use crate::{cluster, install, offer, spare, versions};
use base64::prelude::*;
use olm_api::Json;
use olm_api::Key;
use olm_api::kind::*;
use olm_test::ControlPlane;
use olm_test::block_on;
use olm_test::sample::Sample;
use serde_json::Value;
use serde_json::json;

const OWNER: &str = "olm.operatorframework.io/owner-name";

/// Points a ClusterCatalog at new content, and waits until that is served.
pub fn serve(it: &ControlPlane, name: &str, documents: &[Value]) {
    let image = it
        .registry
        .push_catalog(&format!("{name}/{:.8}", &olm_registry::digest(json!(documents).to_string())[7..]), documents);
    it.apply(&CLUSTER_CATALOG, name, json!({"spec": {"source": {"type": "Image", "image": {"ref": image}}}}));
    it.wait_until(&CLUSTER_CATALOG, name, |it| {
        it.text("/status/resolvedSource/image/ref").starts_with(&image.replace(":latest", "@sha256:"))
    });
}

pub fn publish(it: &ControlPlane, name: &str, samples: &[&Sample]) {
    it.apply(&NAMESPACE, name, json!({}));
    serve(it, name, &it.registry.push_bundles(name, &samples.iter().map(|it| it.files()).collect::<Vec<_>>()));
}

/// An extension of the package, namespace and catalog of its name.
pub fn extend(it: &ControlPlane, name: &str, filter: Value, more: Value) {
    let mut spec = json!({"namespace": name, "source": {"sourceType": "Catalog", "catalog": {"packageName": name, "selector": {"matchLabels": {"olm.operatorframework.io/metadata.name": name}}}}});
    olm_api::json::merge(&mut spec["source"]["catalog"], &filter);
    olm_api::json::merge(&mut spec, &more);
    it.apply(&CLUSTER_EXTENSION, name, json!({"spec": spec}));
}

fn inline(values: Value) -> Value {
    json!({"config": {"configType": "Inline", "inline": values}})
}

#[track_caller]
fn progress(it: &ControlPlane, name: &str, reason: &str, words: &str) -> Value {
    let is_it = |it: &Value, condition: &Value| {
        condition["type"] == "Progressing"
            && condition["reason"] == reason
            && condition.text("/message").contains(words)
            && condition["observedGeneration"] == it["metadata"]["generation"]
    };
    it.wait_until(&CLUSTER_EXTENSION, name, |it| {
        it.list("/status/conditions").iter().any(|condition| is_it(it, condition))
    })
}

#[track_caller]
pub fn installed(it: &ControlPlane, name: &str, version: &str) {
    it.wait(&CLUSTER_EXTENSION, name, "/status/install/bundle/version", version);
    progress(it, name, "Succeeded", "Desired state reached");
}

fn uninstall(it: &ControlPlane, name: &str) {
    it.delete(&CLUSTER_EXTENSION, name);
    it.wait_gone(&CLUSTER_EXTENSION, name);
}

#[test]
fn installs_upgrades_edge_by_edge_repairs_drift_and_goes_back_on_request() {
    let (it, [a, b, mut c]) = (cluster(), versions("vone"));
    c.objects[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["added"] =
        json!({"type": "string"});
    let (a, b, c) = (hooked(a).shipping("v1", "ConfigMap", "early", json!({})), hooked(b), hooked(c));
    publish(it, "vone", &[&a, &b, &c]);
    extend(it, "vone", json!({"version": "1.x"}), json!({}));
    installed(it, "vone", "1.0.0");
    let hook = it.list(&VALIDATING_WEBHOOK, "", &format!("{OWNER}=vone")).remove(0);
    assert_eq!(
        hook["webhooks"][0]["clientConfig"]["caBundle"],
        it.get(&SECRET, "vone/vone-service-cert")["data"]["olmCAKey"]
    );
    assert!(it.list(&CSV, "vone", "!olm.copiedFrom").is_empty());
    it.wait(&ROLE_BINDING, "vone/vone.v1.0.0", "/subjects/0/name", "vone");

    extend(it, "vone", json!({"version": "3.x"}), json!({}));
    progress(
        it,
        "vone",
        "Retrying",
        r#"error upgrading from currently installed version "1.0.0": no bundles found for package "vone" matching version "3.x""#,
    );
    it.patch(&DEPLOYMENT, "vone/vone", json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}}));
    it.delete(&CONFIG_MAP, "vone/early");
    it.wait(&DEPLOYMENT, "vone/vone", "/spec/template/spec/serviceAccountName", "vone");
    it.wait_until(&CONFIG_MAP, "vone/early", Value::is_object);

    extend(it, "vone", json!({}), json!({}));
    installed(it, "vone", "3.0.0");
    assert!(it.get(&CONFIG_MAP, "vone/early").is_null());
    assert_eq!(
        (
            it.list(&CLUSTER_ROLE, "", &format!("{OWNER}=vone")).len(),
            it.get(&CLUSTER_EXTENSION, "vone").text("/status/install/previous/version")
        ),
        (1, "2.0.0")
    );

    publish(it, "vone", &[&c]);
    it.olm_ok("rollback vone -y");
    assert_eq!(it.get(&DEPLOYMENT, "vone/vone").text(IMAGE), "example.com/vone:2.0.0");
    assert!(it.get(&CRD, "widgets.vone.example.com").to_string().contains("added"));

    uninstall(it, "vone");
    assert!(
        [CRD, CLUSTER_ROLE, DEPLOYMENT, VALIDATING_WEBHOOK, SECRET]
            .iter()
            .all(|kind| it.list(kind, "", &format!("{OWNER}=vone")).is_empty())
    );
    assert!(
        it.get(&CRD, "widgets.vone.example.com").is_null()
            && !json!(it.list(&SECRET, "olm", "")).to_string().contains("ClusterExtension/vone")
    );
}

#[test]
fn data_outlives_an_extension_unless_it_is_purged() {
    let (it, [a]) = (cluster(), versions("vdata"));
    let large =
        json!({"data": {"text": (0..13_000).map(|it| olm_registry::digest(it.to_string())).collect::<String>()}});
    let other =
        json!({"data": {"text": (0..13_000).map(|it| olm_registry::digest(format!("+{it}"))).collect::<String>()}});
    publish(it, "vdata", &[&a.shipping("v1", "ConfigMap", "a", large).shipping("v1", "ConfigMap", "b", other)]);
    extend(it, "vdata", json!({}), json!({}));
    installed(it, "vdata", "1.0.0");
    assert!(!it.list(&SECRET, "olm", "olm.operatorframework.io/revision-chunk=1").is_empty());
    let widget = it.kind("vdata.example.com/v1", "Widget");
    let data = it.apply(&widget, "vdata/one", json!({}));
    uninstall(it, "vdata");
    assert_eq!((it.get(&widget, "vdata/one"), it.get(&DEPLOYMENT, "vdata/vdata")), (data, Value::Null));
    extend(it, "vdata", json!({}), json!({}));
    installed(it, "vdata", "1.0.0");
    it.patch(
        &CLUSTER_EXTENSION,
        "vdata",
        json!({"metadata": {"annotations": {"olm.operatorframework.io/purge": "true"}}}),
    );
    uninstall(it, "vdata");
    assert!(it.get(&CRD, "widgets.vdata.example.com").is_null());
}

#[test]
fn an_unsafe_crd_a_busy_operator_and_a_dead_pod_each_hold_an_upgrade() {
    let (it, [a, mut b]) = (cluster(), versions("vheld"));
    publish(it, "vheld", &[&a]);
    extend(it, "vheld", json!({}), json!({}));
    installed(it, "vheld", "1.0.0");
    let said = |status: &str| json!({"spec": {"conditions": [{"type": "Upgradeable", "status": status, "reason": "Busy", "message": "migrating"}]}});
    it.patch(&OPERATOR_CONDITION, "vheld/vheld.v1.0.0", said("False"));
    it.wait(&OPERATOR_CONDITION, "vheld/vheld.v1.0.0", "/status/conditions/0/status", "False");
    b.objects[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"] =
        json!(["size"]);
    publish(it, "vheld", &[&a, &hooked(unpullable(b))]);
    progress(it, "vheld", "Retrying", "not upgradeable: migrating");
    it.patch(&OPERATOR_CONDITION, "vheld/vheld.v1.0.0", said("True"));
    progress(
        it,
        "vheld",
        "Retrying",
        r#"error for resolved bundle "vheld.v2.0.0" with version "2.0.0": validating upgrade for CRD "widgets.vheld.example.com": v1 ^.spec: newly requires size"#,
    );
    assert_eq!(it.get(&DEPLOYMENT, "vheld/vheld").text(IMAGE), "example.com/vheld:1.0.0");
    extend(it, "vheld", json!({}), json!({"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}}));
    assert_eq!(progress(it, "vheld", "RollingOut", "phase deploy: ").text("/status/install/bundle/version"), "1.0.0");
    assert!(it.list(&VALIDATING_WEBHOOK, "", &format!("{OWNER}=vheld")).is_empty());
    extend(
        it,
        "vheld",
        json!({"version": "1.0.0"}),
        json!({"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}}),
    );
    installed(it, "vheld", "1.0.0");
    assert_eq!(it.get(&DEPLOYMENT, "vheld/vheld").text(IMAGE), "example.com/vheld:1.0.0");
}

#[test]
fn configuration_is_checked_and_a_service_account_is_honoured() {
    let (it, [a]) = (cluster(), versions("vscoped"));
    publish(it, "vscoped", &[&a]);
    let with = |values: Value| {
        extend(
            it,
            "vscoped",
            json!({}),
            json!({"serviceAccount": {"name": "installer"}, "config": inline(values)["config"]}),
        )
    };
    with(json!({"watch": "default"}));
    progress(it, "vscoped", "InvalidConfiguration", "unknown field `watch`");
    with(
        json!({"watchNamespaces": ["default", "kube-public"], "deploymentConfig": {"env": [{"name": "A", "value": "1"}]}}),
    );
    progress(it, "vscoped", "Retrying", r#"service account "installer" is not found"#);
    it.apply(&SERVICE_ACCOUNT, "vscoped/installer", json!({}));
    progress(it, "vscoped", "Retrying", r#"User "system:serviceaccount:vscoped:installer" cannot create"#);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    it.apply(
        &CLUSTER_ROLE_BINDING,
        "vscoped",
        json!({"roleRef": role, "subjects": [{"kind": "ServiceAccount", "namespace": "vscoped", "name": "installer"}]}),
    );
    installed(it, "vscoped", "1.0.0");
    let pod = &it.get(&DEPLOYMENT, "vscoped/vscoped")["spec"]["template"];
    assert_eq!(
        (pod.text("/metadata/annotations/olm.targetNamespaces"), pod.text("/spec/containers/0/env/0/name")),
        ("default,kube-public", "A")
    );
    let places: Vec<_> =
        it.list(&ROLE, "", &format!("{OWNER}=vscoped")).iter().map(|it| Key::of(it).namespace).collect();
    assert_eq!(places, ["default", "kube-public", "vscoped"]);
    for wrong in [
        json!({"namespace": "other"}),
        json!({"source": {"catalog": {"version": "1 - 2"}}}),
        json!({"progressDeadlineMinutes": 1}),
    ] {
        assert!(
            block_on(it.0.patch(&CLUSTER_EXTENSION, &Key::cluster("vscoped"), &json!({"spec": wrong})))
                .unwrap_err()
                .is_invalid()
        );
    }
}

#[test]
fn dependencies_are_met_through_either_api_and_installed_on_request() {
    let (it, [classic], [old, new], [user], [late]) =
        (cluster(), versions("vclassic"), versions("vneeded"), versions("vneedy"), versions("vlate"));
    let needs = |package: &str| json!({"packageName": package, "version": "<2.0.0"});
    publish(
        it,
        "vneedy",
        &[&old, &new, &user.needing("olm.package", needs("vneeded")).needing("olm.package", needs("vclassic"))],
    );
    extend(it, "vneedy", json!({}), json!({}));
    progress(it, "vneedy", "Retrying", "package: vclassic");
    install(it, &[&classic]);
    progress(
        it,
        "vneedy",
        "Retrying",
        "it requires an operator with package: vneeded and with version in range: <2.0.0; install that",
    );
    extend(it, "vneedy", json!({}), json!({"install": {"dependencies": "Install"}}));
    installed(it, "vneedy", "1.0.0");
    it.patch(
        &CLUSTER_EXTENSION,
        "vneeded",
        json!({"metadata": {"annotations": null}, "spec": {"source": {"catalog": {"version": "2.0.0"}}}}),
    );
    progress(it, "vneeded", "Retrying", "that vneedy.v1.0.0 can use");
    install(it, &[&late.needing("olm.package", needs("vneeded"))]);
    assert_eq!(it.list(&SUBSCRIPTION, "vlate", "").len(), 1);
}

#[test]
fn what_one_owner_installed_is_a_named_conflict_for_another() {
    let (it, [a], [b]) = (cluster(), versions("vfirst"), versions("vsecond"));
    install(it, &[&a]);
    publish(it, "vfirst", &[&a]);
    extend(it, "vfirst", json!({}), json!({}));
    progress(it, "vfirst", "Retrying", r#"package "vfirst" is installed by Subscription vfirst/vfirst"#);
    publish(it, "vsecond", &[&b]);
    it.apply(
        &DEPLOYMENT,
        "vsecond/vsecond",
        json!({"spec": b.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]}),
    );
    extend(it, "vsecond", json!({}), json!({}));
    progress(it, "vsecond", "Retrying", r#"Deployment "vsecond/vsecond" already exists and belongs to something else"#);
    assert!(it.get(&CRD, "widgets.vsecond.example.com").is_null());
    it.delete(&DEPLOYMENT, "vsecond/vsecond");
    installed(it, "vsecond", "1.0.0");
    offer(it, "vsecond-b", &[&b]);
    it.subscribe("vsecond-b", "vsecond", json!({}));
    it.wait_condition(&SUBSCRIPTION, "vsecond-b/vsecond", "ResolutionFailed", "installed by ClusterExtension vsecond");
    uninstall(it, "vsecond");
    it.wait_succeeded("vsecond-b/vsecond.v1.0.0");
}

#[test]
fn a_catalog_is_served_over_https_with_its_deprecations_until_it_is_unavailable() {
    let (it, [a]) = (cluster(), versions("vserved"));
    let mut documents = it.registry.push_bundles("vserved", &[a.files()]);
    documents.push(json!({"schema": "olm.deprecations", "package": "vserved", "entries": [{"reference": {"schema": "olm.channel", "name": "stable"}, "message": "move on"}]}));
    documents.push(json!({"schema": "own", "z": 1, "a": 2}));
    it.apply(&NAMESPACE, "vserved", json!({}));
    serve(it, "vserved", &documents);
    extend(it, "vserved", json!({}), json!({}));
    it.wait_condition(&CLUSTER_EXTENSION, "vserved", "ChannelDeprecated", "move on");
    let catalog = it.get(&CLUSTER_CATALOG, "vserved");
    assert_eq!(catalog["status"]["urls"]["base"], "https://catalogd-service.olm.svc/catalogs/vserved");
    assert_eq!(catalog["metadata"]["labels"]["olm.operatorframework.io/metadata.name"], "vserved");
    let ca = BASE64_STANDARD
        .decode(it.wait_until(&SECRET, "olm/catalogd-service-cert", Value::is_object).text("/data/ca.crt"))
        .unwrap();
    let http = olm_test::https(str::from_utf8(&ca).unwrap());
    let ask = |method: &str, path: &str, header: (&str, &str)| {
        let url = format!("https://catalogd-service.olm.svc:{}/catalogs/{path}", crate::RUNNING.1.catalog_port);
        let answer =
            block_on(async { http.request(method.parse().unwrap(), url).header(header.0, header.1).send().await })
                .unwrap();
        (
            answer.status().as_u16(),
            answer.headers().clone(),
            String::from_utf8_lossy(&block_on(answer.bytes()).unwrap()).into_owned(),
        )
    };
    let get = |path: &str| ask("GET", &format!("vserved/api/v1/{path}"), ("accept", "*/*"));
    let (_, headers, all) = get("all");
    assert_eq!(
        (headers["content-type"].to_str().unwrap(), &all),
        ("application/jsonl", &documents.iter().map(|it| format!("{it}\n")).collect())
    );
    for path in ["vserved/api/v1/all", "vserved/api/v1/metas"] {
        assert_eq!(ask("GET", path, ("if-modified-since", headers["last-modified"].to_str().unwrap())).0, 304);
        assert_eq!(ask("GET", path, ("accept-encoding", "gzip")).1["content-encoding"], "gzip");
        assert_eq!(ask("POST", path, ("accept", "*/*")).0, 405);
    }
    assert_eq!(ask("GET", "vserved/api/v1/all", ("range", "bytes=1-4")).2, all[1..5]);
    assert_eq!(
        (
            get("metas?schema=own").2.as_str(),
            get("metas?package=vserved").2.lines().count(),
            get("metas?name=none").2.as_str()
        ),
        ("{\"a\":2,\"schema\":\"own\",\"z\":1}\n", 3, "")
    );
    assert_eq!(
        (
            get("metas?other=1").0,
            ask("GET", "Bad/api/v1/all", ("accept", "*/*")).0,
            ask("GET", "none/api/v1/all", ("accept", "*/*")).0
        ),
        (400, 400, 404)
    );
    installed(it, "vserved", "1.0.0");
    it.patch(&CLUSTER_CATALOG, "vserved", json!({"spec": {"availabilityMode": "Unavailable"}}));
    assert!(
        it.wait_until(&CLUSTER_CATALOG, "vserved", |it| it["status"]["urls"].is_null())
            .to_string()
            .contains("UserSpecifiedUnavailable")
    );
    assert_eq!(get("all").0, 404);
}

pub fn chart(it: &ControlPlane, version: &str) -> Value {
    let deployment =
        Sample::new("vchart", "{{ .Chart.Version }}").csv["spec"]["install"]["spec"]["deployments"][0]["spec"].take();
    let map = |name: &str, more: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{more}");
    let files = [
        ("Chart.yaml", format!("apiVersion: v2\nname: vchart\nversion: {version}\n")),
        ("values.yaml", "greeting: hello\n".into()),
        ("templates/account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: vchart}}".into()),
        (
            "templates/deployment.yaml",
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "vchart"}, "spec": deployment})
                .to_string(),
        ),
        (
            "templates/map.yaml",
            map(
                "values",
                "data:\n  greeting: {{ required \"a greeting is needed\" .Values.greeting }}\n  random: x{{ randAlpha 20 }}\n",
            ),
        ),
        ("templates/hook.yaml", map("hook", "  annotations: {helm.sh/hook: pre-install}\n")),
        ("templates/own.yaml", map(&format!("only-{version}"), "")),
    ];
    let image = it.registry.push(
        &format!("charts/vchart:{version}"),
        &files.map(|(path, text)| (format!("vchart/{path}"), text.into())).into(),
        json!({}),
    );
    olm_catalog::fbc::bundle("vchart", version, &image, &[olm_catalog::Property::package("vchart", version)], &[])
}

#[test]
fn a_chart_is_rendered_once_for_each_revision_and_waits_for_upstream_v1_to_stop() {
    let (it, name) = (spare(), "olmv1-system/operator-controller-controller-manager");
    ["olmv1-system", "vchart"].iter().for_each(|name| drop(it.apply(&NAMESPACE, name, json!({}))));
    it.apply(
        &DEPLOYMENT,
        name,
        json!({"spec": Sample::new("upstream", "1.0.0").csv["spec"]["install"]["spec"]["deployments"][0]["spec"]}),
    );
    let mut daemon = it.daemon(&[]);
    extend(&it, "vchart", json!({"version": "1.0.0"}), json!({}));
    it.wait_event("olmv1-system", "UpstreamOLMRunning", "upstream OLM v1 is running");
    install(&it, &[&Sample::new("vbeside", "1.0.0")]);
    assert!(it.get(&CLUSTER_EXTENSION, "vchart")["status"].is_null());
    it.delete(&DEPLOYMENT, name);
    let entries = json!({"schema": "olm.channel", "package": "vchart", "name": "stable", "entries": [{"name": "1.0.0"}, {"name": "2.0.0", "replaces": "1.0.0"}]});
    serve(
        &it,
        "vchart",
        &[olm_catalog::fbc::package("vchart", "stable"), entries, chart(&it, "1.0.0"), chart(&it, "2.0.0")],
    );
    progress(&it, "vchart", "Retrying", "needs the feature gate HelmChartSupport");
    daemon.terminate();

    let _daemon =
        it.daemon(&["--feature-gates=HelmChartSupport=true", &format!("PATH={}", std::env::var("PATH").unwrap())]);
    installed(&it, "vchart", "1.0.0");
    let first = it.get(&CONFIG_MAP, "vchart/values")["data"].take();
    assert!(first["greeting"] == "hello" && it.get(&CONFIG_MAP, "vchart/hook").is_null());
    it.delete(&CONFIG_MAP, "vchart/values");
    it.wait(&CONFIG_MAP, "vchart/values", "/data", first);
    extend(&it, "vchart", json!({"version": "1.0.0"}), inline(json!({"greeting": ""})));
    progress(&it, "vchart", "InvalidConfiguration", "a greeting is needed");
    extend(&it, "vchart", json!({}), inline(json!({"greeting": "hi"})));
    installed(&it, "vchart", "2.0.0");
    assert_eq!(
        (it.get(&CONFIG_MAP, "vchart/values").text("/data/greeting"), it.get(&DEPLOYMENT, "vchart/vchart").text(IMAGE)),
        ("hi", "example.com/vchart:2.0.0")
    );
    assert!(it.get(&CONFIG_MAP, "vchart/only-1.0.0").is_null());
    uninstall(&it, "vchart");
    assert!(it.list(&CONFIG_MAP, "vchart", OWNER).is_empty() && it.list(&DEPLOYMENT, "vchart", "").is_empty());
}
