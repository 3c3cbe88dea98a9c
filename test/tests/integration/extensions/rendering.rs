//! What a chart sees while it is rendered, where its values come from, and what it is kept from.

use olm_api::{Json, kind::*};
use olm_catalog::{Property, fbc};
use olm_test::{ControlPlane, chart::TestChart, registry::Files, sample::Sample};
use serde_json::{Value, json};

use super::inline_config;
use crate::support::bundles::deployment_spec;
use crate::support::clusters::{shared_cluster, shared_daemon};
use crate::support::extensions::{self, wait_installed, wait_progressing};

/// Keeps the password that the cluster has, as many published charts do.
const PASSWORD: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata: {name: password}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlpha 20 | b64enc }}{{ end }}
"#;

/// Makes a namespace and a catalog for the versions of one chart, each replacing the one before it.
fn publish(cluster: &ControlPlane, versions: &[TestChart]) {
    let name = &versions[0].name;
    let mut documents = vec![fbc::package(name, "stable")];
    let mut entries = Vec::new();
    let mut replaces = None;

    for chart in versions {
        let version = &chart.version;
        let files: Files = chart.files.iter().map(|(path, text)| (format!("{name}/{path}"), text.clone())).collect();
        let image = cluster.registry.push(&format!("charts/{name}:{version}"), &files, json!({}));

        documents.push(fbc::bundle(name, version, &image, &[Property::package(name, version)], &[]));
        entries.push(json!({"name": version, "replaces": replaces.replace(version)}));
    }
    documents.push(json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}));

    cluster.apply(&NAMESPACE, name, json!({}));
    extensions::serve(cluster, name, &documents);
}

/// The template of a ConfigMap. Each entry is a key, and the pipeline that gives its text.
fn config_map(name: &str, entries: &[(&str, &str)]) -> String {
    let mut template = format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n");

    for (key, pipeline) in entries {
        template += &format!("  {key}: {{{{ {pipeline} | quote }}}}\n");
    }
    template
}

fn crd(kind: &str, group: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("{plural}.{group}")});

    json!({"apiVersion": CRD.api_version, "kind": CRD.kind, "metadata": metadata, "spec": spec}).to_string()
}

fn with_values(values: Value) -> Value {
    json!({"config": inline_config(values)})
}

#[test]
fn a_chart_sees_the_cluster_and_its_release_as_under_helm() {
    let cluster = shared_cluster();
    let seen = config_map(
        "seen",
        &[
            ("release", r#"printf "%s %d %t" .Release.Name .Release.Revision .Release.IsUpgrade"#),
            ("builtIn", r#".Capabilities.APIVersions.Has "apps/v1/Deployment""#),
            ("removed", r#".Capabilities.APIVersions.Has "policy/v1beta1""#),
            ("own", r#".Capabilities.APIVersions.Has "rseen.example.com/v1/Gadget""#),
            ("listed", r#"(lookup "v1" "ConfigMap" "rseen-other" "").items | toJson | contains "planted""#),
            ("host", r#"getHostByName "localhost""#),
            ("user", ".Values.user"),
        ],
    );
    let subchart = |name: &str, kind: &str| {
        let chart = TestChart::new(name, "1.0.0").with("templates/map.yaml", config_map(name, &[]));
        chart.with("crds/crd.yaml", crd(kind, "rseen.example.com")).pack()
    };
    let dependencies = "[{name: used, version: 1.0.0}, {name: unused, version: 1.0.0, condition: unused.enabled}]";
    let chart = TestChart::new("rseen", "1.0.0")
        .with("Chart.yaml", format!("apiVersion: v2\nname: rseen\nversion: 1.0.0\ndependencies: {dependencies}"))
        .with("values.yaml", "unused: {enabled: false}")
        .with("charts/used-1.0.0.tgz", subchart("used", "Used"))
        .with("charts/unused-1.0.0.tgz", subchart("unused", "Unused"))
        .with("crds/gadget.yaml", crd("Gadget", "rseen.example.com"))
        .with("templates/gadget.yaml", "apiVersion: rseen.example.com/v1\nkind: Gadget\nmetadata: {name: first}")
        .with("templates/far.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: far, namespace: rseen-other}")
        .with("templates/seen.yaml", seen);
    let with_short_name = crd("Gadget", "rseen.example.com").replace(r#""plural""#, r#""shortNames":["rgd"],"plural""#);
    let next = TestChart::new("rseen", "2.0.0").with("crds/gadget.yaml", with_short_name);
    publish(cluster, &[chart, next]);
    cluster.apply(&NAMESPACE, "rseen-other", json!({}));
    cluster.apply(&CONFIG_MAP, "rseen-other/planted", json!({}));

    let spec = |user: u64| json!({"releaseName": "named", "config": inline_config(json!({"user": user}))});
    extensions::apply(cluster, "rseen", json!({"version": "1.0.0"}), spec(1));
    wait_installed(cluster, "rseen", "1.0.0");

    let seen = cluster.get(&CONFIG_MAP, "rseen/seen");
    let expected = json!({
        "release": "named 1 false", "builtIn": "true", "removed": "false", "own": "true", "listed": "true",
        "host": "", "user": "1",
    });
    assert_eq!(seen["data"], expected);
    assert_eq!(seen["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert_eq!(seen["metadata"]["annotations"]["meta.helm.sh/release-name"], "named");

    let gadgets = cluster.get(&CRD, "gadgets.rseen.example.com");
    assert!(gadgets["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null());
    assert!(cluster.get(&cluster.kind("rseen.example.com/v1", "Gadget"), "rseen/first").is_object());
    assert!(cluster.get(&CONFIG_MAP, "rseen-other/far").is_object());
    assert!(cluster.get(&CONFIG_MAP, "rseen/used").is_object());
    assert!(cluster.get(&CRD, "useds.rseen.example.com").is_object());
    assert!(cluster.get(&CRD, "unuseds.rseen.example.com").is_null());

    extensions::apply(cluster, "rseen", json!({"version": "1.0.0"}), spec(1_000_680_000));

    let seen = cluster.wait(&CONFIG_MAP, "rseen/seen", "/data/release", "named 2 true");
    assert_eq!(seen["data"]["user"], "1000680000");

    // Helm itself would leave a CRD of `crds/` as it is.
    extensions::apply(cluster, "rseen", json!({}), spec(1));
    cluster.wait(&CRD, "gadgets.rseen.example.com", "/spec/names/shortNames/0", "rgd");
    wait_installed(cluster, "rseen", "2.0.0");
}

#[test]
fn random_values_change_only_when_helm_would_change_them() {
    let cluster = shared_cluster();
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "rkept"},
        "spec": deployment_spec(&Sample::new("rkept", "1.0.0")),
    });
    let versions = ["1.0.0", "2.0.0"].map(|version| {
        TestChart::new("rkept", version)
            .with("templates/account.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: rkept}")
            .with("templates/deployment.yaml", deployment.to_string())
            .with("templates/password.yaml", PASSWORD)
            .with("templates/map.yaml", config_map("made", &[("random", "randAlpha 20"), ("size", ".Values.size")]))
    });
    publish(cluster, &versions);
    let first = json!({"version": "1.0.0"});

    extensions::apply(cluster, "rkept", first.clone(), with_values(json!({"size": 1})));
    wait_installed(cluster, "rkept", "1.0.0");
    let password = cluster.get(&SECRET, "rkept/password")["data"].take();

    extensions::apply(cluster, "rkept", first.clone(), with_values(json!({"size": 2})));
    let made = cluster.wait(&CONFIG_MAP, "rkept/made", "/data/size", "2")["data"].take();

    // An override is no reason to render.
    let mut overridden = with_values(json!({"size": 2}));
    overridden["config"]["deploymentConfig"] = json!({"replicas": 3, "env": [{"name": "LEVEL", "value": "debug"}]});
    extensions::apply(cluster, "rkept", first, overridden);

    let scaled = cluster.wait(&DEPLOYMENT, "rkept/rkept", "/spec/replicas", 3);
    let variables = scaled.list("/spec/template/spec/containers/0/env");
    assert!(variables.contains(&json!({"name": "LEVEL", "value": "debug"})));
    wait_installed(cluster, "rkept", "1.0.0");
    assert_eq!(cluster.get(&CONFIG_MAP, "rkept/made")["data"], made);

    extensions::apply(cluster, "rkept", json!({}), with_values(json!({"size": 3})));
    wait_installed(cluster, "rkept", "2.0.0");
    assert_eq!(cluster.get(&CONFIG_MAP, "rkept/made")["data"]["size"], "3");

    // A rollback restores what ran, with its values, until those of the spec change again.
    cluster.patch(&CLUSTER_EXTENSION, "rkept", json!({"spec": {"rejectedCSVs": ["2.0.0"]}}));
    cluster.wait(&CLUSTER_EXTENSION, "rkept", "/status/install/bundle/version", "1.0.0");
    cluster.wait_event("default", "ValuesRolledBack", "1.0.0 gets back the values");
    assert_eq!(cluster.get(&CONFIG_MAP, "rkept/made")["data"], made);

    cluster.patch(&CLUSTER_EXTENSION, "rkept", json!({"spec": with_values(json!({"size": 4}))}));
    cluster.wait(&CONFIG_MAP, "rkept/made", "/data/size", "4");
    assert_eq!(cluster.get(&SECRET, "rkept/password")["data"], password);
}

#[test]
fn values_follow_their_secrets_and_config_maps_and_no_message_quotes_a_secret() {
    let cluster = shared_cluster();
    let labelled =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: labelled, labels: {word: '{{ .Values.db.word }}'}}";
    let schema = json!({"properties": {"db": {"properties": {"word": {"pattern": "^[a-z]"}}}}});
    let versions = ["1.0.0", "2.0.0"].map(|version| {
        TestChart::new("rfrom", version)
            .with("values.yaml", "db: {port: 1, dropped: true}")
            .with("values.schema.json", schema.to_string())
            .with("templates/labelled.yaml", labelled)
            .with("templates/map.yaml", config_map("merged", &[("db", "toJson .Values.db")]))
    });
    publish(cluster, &versions);
    let set_word = |word: &str| cluster.apply(&SECRET, "rfrom/login", json!({"stringData": {"word": word}}));
    let wait_word = |word: &str| {
        let merged = json!({"host": "inline", "port": 1, "user": "admin", "word": word});
        cluster.wait(&CONFIG_MAP, "rfrom/merged", "/data/db", merged.to_string());
    };

    let mut spec = with_values(json!({"db": {"host": "inline"}}));
    spec["config"]["valuesFrom"] = json!([
        {"kind": "ConfigMap", "name": "base"},
        {"kind": "ConfigMap", "name": "absent", "optional": true},
        {"kind": "Secret", "name": "login", "key": "word", "targetPath": "db.word"},
    ]);
    let base = "db: {host: base, user: admin, word: base, dropped: null}";
    cluster.apply(&CONFIG_MAP, "rfrom/base", json!({"data": {"values.yaml": base}}));
    extensions::apply(cluster, "rfrom", json!({"version": "1.0.0"}), spec.clone());
    wait_progressing(cluster, "rfrom", "InvalidConfiguration", "Secret rfrom/login of spec.config.valuesFrom is not");

    set_word("first");
    wait_word("first");

    // The first is refused by helm, and the second by the API server.
    set_word("1st-swordfish");
    wait_progressing(cluster, "rfrom", "InvalidConfiguration", "'***' does not match pattern");
    wait_word("first");
    set_word("second swordfish");
    wait_progressing(cluster, "rfrom", "Retrying", r#"Invalid value: "***""#);

    set_word("third");
    wait_word("third");
    wait_installed(cluster, "rfrom", "1.0.0");

    // An upgrade that waits does not hold back the values of the version that runs.
    spec["approval"] = "Manual".into();
    extensions::apply(cluster, "rfrom", json!({}), spec);
    cluster.wait(&CLUSTER_EXTENSION, "rfrom", "/status/waiting/bundle/version", "2.0.0");
    set_word("fourth");
    wait_word("fourth");

    let events = Value::from(cluster.list(&cluster.kind("v1", "Event"), "default", ""));
    assert!(!events.to_string().contains("swordfish"));
    assert!(!shared_daemon().log().contains("swordfish"));
}

#[test]
fn a_chart_reads_only_what_its_account_may() {
    let cluster = shared_cluster();
    let template = config_map("copied", &[("word", r#"(lookup "v1" "Secret" "rscope" "looked-up").data.word"#)]);
    publish(cluster, &[TestChart::new("rscope", "1.0.0").with("templates/map.yaml", template)]);
    cluster.apply(&SECRET, "rscope/values", json!({"stringData": {"values.yaml": "a: 1"}}));
    cluster.apply(&SECRET, "rscope/looked-up", json!({"data": {"word": "b3Blbg=="}}));
    cluster.apply(&SERVICE_ACCOUNT, "rscope/installer", json!({}));

    let allow = |secrets: &[&str]| {
        let rules = json!([
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": secrets},
        ]);
        cluster.apply(&ROLE, "rscope/installer", json!({"rules": rules}));
    };
    allow(&["neither"]);
    let role = json!({"apiGroup": ROLE.group(), "kind": "Role", "name": "installer"});
    let subjects = json!([{"kind": "ServiceAccount", "name": "installer", "namespace": "rscope"}]);
    cluster.apply(&ROLE_BINDING, "rscope/installer", json!({"roleRef": role, "subjects": subjects}));

    let config = json!({"configType": "Inline", "valuesFrom": [{"kind": "Secret", "name": "values"}]});
    extensions::apply(cluster, "rscope", json!({}), json!({"serviceAccount": {"name": "installer"}, "config": config}));
    wait_progressing(cluster, "rscope", "Retrying", r#"secrets "values" is forbidden"#);

    allow(&["values"]);
    wait_progressing(cluster, "rscope", "Retrying", r#"the chart's lookup failed: secrets "looked-up" is forbidden"#);

    allow(&["values", "looked-up"]);
    cluster.wait(&CONFIG_MAP, "rscope/copied", "/data/word", "b3Blbg==");
}

#[test]
fn a_bad_chart_or_value_is_named_and_the_running_version_is_untouched() {
    let cluster = shared_cluster();

    // Either reference would fail the install if helm followed it.
    let refusing = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&refusing, "false").unwrap();
    let schema = json!({"properties": {"size": {"type": "integer", "allOf": [
        {"$ref": format!("file://{}", refusing.path().display())},
        {"$ref": format!("http://{}/rbad-schema.json", cluster.registry.host)},
    ]}}});

    let template = config_map("made", &[("random", "randAlpha 20"), ("size", "tpl .Values.text .")]);
    let chart = |version: &str, more: &str| {
        TestChart::new("rbad", version)
            .with("Chart.yaml", format!("apiVersion: v2\nname: rbad\nversion: {version}\n{more}"))
            .with("values.yaml", "{size: 1, text: plain}")
            .with("values.schema.json", schema.to_string())
            .with("templates/map.yaml", template.clone())
    };
    let versions = [
        chart("1.0.0", ""),
        chart("2.0.0", "kubeVersion: '<1.10'"),
        chart("3.0.0", "dependencies: [{name: absent, version: 1.0.0}]"),
    ];
    publish(cluster, &versions);

    extensions::apply(cluster, "rbad", json!({"version": "1.0.0"}), json!({}));
    wait_installed(cluster, "rbad", "1.0.0");
    let made = cluster.get(&CONFIG_MAP, "rbad/made");
    assert_eq!(cluster.registry.requests("rbad-schema"), Vec::<String>::new());

    let cases = [
        ("1.0.0", json!({"size": "large"}), "at '/size': got string, want integer"),
        ("1.0.0", json!({"text": "{{ .Values.no.such }}"}), "rbad/templates/map.yaml:7:11"),
        ("1.0.0", json!({"text": r#"{{ repeat 1000000000 "x" }}"#}), "may take at most 512 MiB"),
        ("2.0.0", json!({"size": 1}), "chart requires kubeVersion: <1.10"),
        ("3.0.0", json!({"size": 1}), "missing in charts/ directory: absent"),
    ];
    for (version, values, words) in cases {
        let filter = json!({"version": version, "upgradeConstraintPolicy": "SelfCertified"});
        extensions::apply(cluster, "rbad", filter, with_values(values));

        wait_progressing(cluster, "rbad", "InvalidConfiguration", words);
        assert_eq!(cluster.get(&CONFIG_MAP, "rbad/made"), made, "{words}");
    }
}
