//! `kubectl olm` with Helm charts: previews, installs, new values and upgrades.

use std::{io::Write, process::Stdio};

use base64::prelude::*;
use olm_api::{Json, Key, kind::*};
use olm_catalog::{Property, document, fbc};
use olm_test::{ControlPlane, block_on, chart::TestChart, sample::Sample};
use serde_json::{Value, json};

use crate::previews::shows;
use crate::support::bundles::deployment_spec;
use crate::support::clusters::shared_cluster;
use crate::support::extensions;
use crate::support::objects::{image_of, role_ref};

const PASSWORD: &str = "correct-horse-battery";

const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  greeting: {{ required "a greeting is needed" .Values.greeting | quote }}
  all: {{ omit .Values "password" | toJson | quote }}
"#;

const LOGIN: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: {{ .Values.password | default "none" | quote }}}
"#;

const HOOK: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: prepare
  annotations: {helm.sh/hook: pre-install}
"#;

/// A chart with a Deployment, a ConfigMap that shows its values, a Secret, a hook, and the right to read `resources`.
fn chart(name: &str, version: &str, resources: &[&str]) -> TestChart {
    let object = |api_version: &str, kind: &str, mut fields: Value| {
        olm_api::json::merge(
            &mut fields,
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
        );
        fields.to_string()
    };
    let rbac = "rbac.authorization.k8s.io/v1";

    let rules: Vec<Value> = resources
        .iter()
        .map(|resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]}))
        .collect();
    let account = json!({"kind": "ServiceAccount", "name": name, "namespace": "{{ .Release.Namespace }}"});
    let binding = json!({"roleRef": role_ref("ClusterRole", name), "subjects": [account]});
    let deployment = json!({"spec": deployment_spec(&Sample::new(name, version))});

    TestChart::new(name, version)
        .with("values.yaml", "# What it says.\ngreeting: hello\nprobe: {port: 80}\n")
        .with("templates/account.yaml", object("v1", "ServiceAccount", json!({})))
        .with("templates/role.yaml", object(rbac, "ClusterRole", json!({"rules": rules})))
        .with("templates/binding.yaml", object(rbac, "ClusterRoleBinding", binding))
        .with("templates/deployment.yaml", object("apps/v1", "Deployment", deployment))
        .with("templates/settings.yaml", SETTINGS)
        .with("templates/login.yaml", LOGIN)
        .with("templates/hook.yaml", HOOK)
}

/// The values that the chart in a namespace was last rendered with.
fn rendered_values(cluster: &ControlPlane, namespace: &str) -> Value {
    serde_json::from_str(cluster.get(&CONFIG_MAP, &format!("{namespace}/settings")).text("/data/all")).unwrap()
}

fn cluster_with_previews() -> &'static ControlPlane {
    let cluster = shared_cluster();

    cluster.wait_packages();
    cluster
}

#[test]
fn a_chart_is_previewed_installed_changed_upgraded_and_removed_without_a_catalog() {
    let cluster = cluster_with_previews();
    let first = chart("onecmd", "1.0.0", &["secrets"])
        .with("templates/old.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}");
    let repository = cluster.registry.push_chart("charts", &first);
    cluster.registry.push_chart("charts", &chart("onecmd", "2.0.0", &["secrets", "nodes"]));
    let install = format!("install {repository}/onecmd --version 1.0.0 --set greeting=hi,size=1000000,probe=null");

    let summary = [
        "Installing a Helm chart into namespace onecmd: onecmd 1.0.0",
        "Brings 1 Deployment, 6 other objects, 1 hook, 1 RBAC rule and 1 image.",
        "Hooks: pre-install: ConfigMap prepare",
        "Dangerous rights in all namespaces: ! read Secrets",
    ];
    shows(cluster, &format!("{install} --dry-run"), 0, &summary);
    assert!(cluster.get(&CLUSTER_EXTENSION, "onecmd").is_null());

    shows(cluster, &format!("{install} -y"), 0, &["Done: onecmd 1.0.0 in onecmd"]);
    assert_eq!(rendered_values(cluster, "onecmd"), json!({"greeting": "hi", "size": 1_000_000}));
    shows(cluster, &format!("{install} -y"), 0, &["is there already"]);
    shows(cluster, &format!("{install},more=1 -y"), 1, &["exists with other settings"]);

    // A second release is refused only for the objects that the two would share.
    shows(cluster, &format!("{install} --name second -n onecmd-second -y"), 1, &["ClusterRole", "uninstall"]);

    // The command ends only when the objects have the new values.
    let changes = ["spec.config.inline.greeting becomes hey; it was hi", "updates ConfigMap settings"];
    shows(cluster, "set onecmd --set greeting=hey --unset size -y", 0, &changes);
    assert_eq!(rendered_values(cluster, "onecmd"), json!({"greeting": "hey"}));

    let scaled = shows(cluster, "set onecmd --replicas 2 -y", 0, &["updates Deployment onecmd"]);
    assert!(!scaled.contains("ConfigMap"), "{scaled}");
    assert_eq!(cluster.get(&DEPLOYMENT, "onecmd/onecmd")["spec"]["replicas"], 2);

    shows(cluster, "set onecmd --set greeting= -y", 1, &["a greeting is needed", "templates/settings.yaml:6"]);
    assert_eq!(cluster.get(&CLUSTER_EXTENSION, "onecmd")["spec"]["config"]["inline"]["greeting"], "hey");

    shows(cluster, "info onecmd", 0, &["Version: 1.0.0", "Versions: 2.0.0, 1.0.0"]);
    shows(cluster, &format!("info {repository}/onecmd --values"), 0, &["# What it says. greeting: hello"]);
    shows(cluster, "list -n onecmd", 0, &["onecmd 1.0.0"]);
    shows(cluster, "why onecmd", 0, &["onecmd 1.0.0 in onecmd"]);

    let gains = ["onecmd 1.0.0 -> 2.0.0", "Cluster-wide rights: get on nodes (core) Objects", "deletes: ConfigMap old"];
    shows(cluster, "upgrade onecmd --version 2.0.0 -o wide -y", 0, &gains);
    assert_eq!(image_of(cluster, "onecmd/onecmd"), "example.com/onecmd:2.0.0");

    shows(cluster, "rollback onecmd -y", 0, &["onecmd.v1.0.0"]);
    assert_eq!(image_of(cluster, "onecmd/onecmd"), "example.com/onecmd:1.0.0");

    shows(cluster, "uninstall onecmd -y", 0, &["onecmd is uninstalled"]);
    assert!(cluster.get(&CLUSTER_ROLE, "onecmd").is_null());
}

#[test]
fn values_come_from_standard_input_and_secrets_and_no_secret_is_shown() {
    let cluster = cluster_with_previews();
    let repository = cluster.registry.index_chart("basic/quiet", &chart("quiet", "1.0.0", &["pods"]));
    cluster.apply(&NAMESPACE, "quiet", json!({}));
    cluster.apply(&SECRET, "quiet/repo", json!({"stringData": {"username": "user", "password": "secret"}}));
    cluster.apply(&SECRET, "quiet/db", json!({"stringData": {"key": PASSWORD}}));

    shows(cluster, &format!("install quiet --repo {repository} -y"), 1, &["--repo-secret"]);

    let flags = "--repo-secret repo --name hushed --approval Manual --set-from password=secret/db:key -f - -o wide -y";
    let mut command = cluster.client(&format!("install quiet --repo {repository} {flags}"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all("\u{feff}greeting: hi\r\nenabled: yes\r\n".as_bytes()).unwrap();

    let output = child.wait_with_output().unwrap();
    let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && shown.contains("adds Secret login"), "{shown}");
    assert!(!shown.contains(PASSWORD), "{shown}");

    assert_eq!(rendered_values(cluster, "quiet"), json!({"greeting": "hi", "enabled": true, "probe": {"port": 80}}));
    assert_eq!(cluster.get(&SECRET, "quiet/login")["data"]["password"], BASE64_STANDARD.encode(PASSWORD));

    let question = json!({"spec": {"extension": cluster.get(&CLUSTER_EXTENSION, "hushed"), "render": true}});
    let answer = block_on(cluster.api.0.post_path("/apis/packages.operators.coreos.com/v1/chartpreviews", &question));
    let objects = answer.unwrap()["status"]["rendering"]["objects"].take();
    let secret = objects.list("").iter().find(|object| object["kind"] == "Secret").unwrap();
    assert_eq!(secret["stringData"], json!({"password": ""}));

    extensions::uninstall(cluster, "hushed");
}

#[test]
fn an_install_that_is_bound_to_fail_is_refused_and_its_manifests_are_still_printed() {
    let cluster = cluster_with_previews();
    let issuer = "{{ if .Values.tls }}{apiVersion: certs.example.com/v1, kind: Issuer, metadata: {name: own}}{{ end }}";
    let elsewhere = "{apiVersion: v1, kind: ConfigMap, metadata: {name: taken, namespace: doomed-other}}";
    let chart = chart("doomed", "1.0.0", &["pods"])
        .with("templates/issuer.yaml", issuer)
        .with("templates/elsewhere.yaml", elsewhere)
        .with("values.schema.json", r#"{"properties": {"size": {"type": "integer"}}}"#);
    let target = format!("{}/doomed", cluster.registry.push_chart("charts", &chart));
    cluster.apply(&NAMESPACE, "doomed-other", json!({}));
    cluster.apply(&CONFIG_MAP, "doomed-other/taken", json!({"data": {"whose": "a user's"}}));

    let cases = [
        ("", r#"ConfigMap "doomed-other/taken" already exists"#),
        (" --set tls=true", "first install what provides certs.example.com"),
        (" --set size=large", "/size"),
        (" --version 9.x", "the newest are 1.0.0"),
        (" --values-from secret/absent", "Secret doomed/absent"),
        (" --release-name Not_A_Name", "spec.releaseName"),
        (" --watch all", "takes no --watch"),
    ];
    for (flags, cause) in cases {
        shows(cluster, &format!("install {target} -y{flags}"), 1, &["doomed cannot be installed", cause]);
    }
    assert!(cluster.get(&NAMESPACE, "doomed").is_null());

    let printed = cluster.olm_ok(&format!("install {target}:1.0.0 -n doomed --set-string on=yes,size=1 -o yaml"));
    let manifests = document::all("the output", printed.as_bytes()).unwrap();
    assert_eq!(manifests[0]["kind"], "Namespace");
    assert_eq!(manifests[1]["spec"]["source"]["chart"]["version"], "1.0.0");
    assert_eq!(manifests[1]["spec"]["config"]["inline"], json!({"on": "yes", "size": "1"}));
}

#[test]
fn a_preview_reads_nothing_that_its_caller_may_not() {
    let cluster = cluster_with_previews();
    let named_by_lookup = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ (lookup "v1" "ConfigMap" "nosy" "private").data.word }} }}"#;
    let chart = TestChart::new("nosy", "1.0.0").with("templates/map.yaml", named_by_lookup);
    let install = format!("install {}/nosy -n nosy --dry-run -o wide", cluster.registry.push_chart("charts", &chart));
    cluster.apply(&NAMESPACE, "nosy", json!({}));
    cluster.apply(&CONFIG_MAP, "nosy/private", json!({"data": {"word": "swordfish"}}));

    shows(cluster, &install, 0, &["adds ConfigMap swordfish"]);

    let cases =
        [("list", r#"cannot create resource "clusterextensions""#), ("create", r#"cannot get resource "configmaps""#)];
    for (verb, cause) in cases {
        let name = format!("nosy-{verb}");
        let rules = json!([
            {"apiGroups": ["olm.operatorframework.io"], "resources": ["clusterextensions"], "verbs": [verb]},
            {"apiGroups": ["operators.coreos.com"], "resources": ["*"], "verbs": ["list"]},
        ]);
        let subjects = json!([{"kind": "ServiceAccount", "namespace": "nosy", "name": name}]);
        cluster.apply(&SERVICE_ACCOUNT, &format!("nosy/{name}"), json!({}));
        cluster.apply(&CLUSTER_ROLE, &name, json!({"rules": rules}));
        cluster.apply(
            &CLUSTER_ROLE_BINDING,
            &name,
            json!({"roleRef": role_ref("ClusterRole", &name), "subjects": subjects}),
        );

        let command = format!("{install} --kubeconfig {}", cluster.kubeconfig_of(&Key::new("nosy", &name)).display());
        let shown = shows(cluster, &command, 0, &["neither shown nor checked", &name, cause]);
        assert!(!shown.contains("swordfish"), "{shown}");
    }

    // The caller may read it, and the account that would install the chart may not.
    let scoped = shows(cluster, &format!("{install} --service-account nosy-list"), 0, &["nosy:nosy-list"]);
    assert!(!scoped.contains("swordfish"), "{scoped}");
}

#[test]
fn a_chart_of_a_catalog_takes_values_and_a_bundle_does_not() {
    let cluster = cluster_with_previews();
    let repository = cluster.registry.push_chart("charts", &chart("shelved", "1.0.0", &["pods"]));
    let image = format!("{}/shelved:1.0.0", repository.trim_start_matches("oci://"));

    let mut documents = cluster.registry.push_bundles("shelved", &[Sample::new("shelved-bundle", "1.0.0").files()]);
    documents.extend([
        fbc::package("shelved", "stable"),
        json!({"schema": "olm.channel", "package": "shelved", "name": "stable", "entries": [{"name": "shelved.v1.0.0"}]}),
        fbc::bundle("shelved", "shelved.v1.0.0", &image, &[Property::package("shelved", "1.0.0")], &[]),
    ]);
    extensions::serve(cluster, "shelved", &documents);

    shows(cluster, "install shelved-bundle --set a=1 -y", 1, &["is a bundle", "values (-f, --set)"]);
    shows(cluster, "info shelved --values", 0, &["greeting: hello"]);

    shows(
        cluster,
        "install shelved --set greeting=hi -y",
        0,
        &["pre-install: ConfigMap prepare", "Done: shelved 1.0.0"],
    );
    assert_eq!(rendered_values(cluster, "shelved")["greeting"], "hi");

    shows(cluster, "set shelved --replicas 2 --reset-values -y", 0, &["updates Deployment shelved"]);
    assert_eq!(rendered_values(cluster, "shelved")["greeting"], "hello");
    assert_eq!(cluster.get(&DEPLOYMENT, "shelved/shelved")["spec"]["replicas"], 2);

    extensions::uninstall(cluster, "shelved");
    cluster.delete(&CLUSTER_CATALOG, "shelved");
}
