//! Moving a chart between the real `helm` and a ClusterExtension, with `kubectl olm adopt`.

mod faults;

use std::process::Command;

use olm_api::{Json, Kind, kind::*};
use olm_test::{ControlPlane, chart::TestChart, eventually, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::deployment_spec;
use crate::support::clusters::{client_errors, shared_cluster};
use crate::support::extensions::{self, OWNER_LABEL, wait_installed};
use crate::support::objects::{identities, image_of, make_admin};

/// A chart with a Deployment, a random value, a CRD in `crds/`, and a hook that notes when it ran.
fn chart(name: &str, version: &str) -> TestChart {
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": deployment_spec(&Sample::new(name, version)),
    });
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{name}.example.com")},
        "spec": {
            "group": format!("{name}.example.com"),
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, \
                    data: {greeting: {{ quote .Values.greeting }}, random: x{{ randAlpha 20 }} }}";
    let hook = "{apiVersion: v1, kind: ConfigMap, data: {revision: '{{ .Release.Revision }}'}, \
                metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'} } }";

    // The label differs with the version, and stays behind if Helm still owns it.
    let account =
        format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, labels: {{v{version}: here}} }} }}");

    TestChart::new(name, version)
        .with("values.yaml", "greeting: hello\n")
        .with("crds/widget.yaml", crd.to_string())
        .with("templates/deployment.yaml", deployment.to_string())
        .with("templates/account.yaml", account)
        .with("templates/settings.yaml", settings)
        .with("templates/hook.yaml", hook)
}

/// A release that has the name of its chart and of its namespace.
struct Release<'a> {
    cluster: &'a ControlPlane,
    name: &'a str,
    repository: String,
    helm_home: tempfile::TempDir,
}

impl<'a> Release<'a> {
    /// Publishes versions 1.0.0 and 2.0.0 of the chart, and installs nothing.
    fn new(cluster: &'a ControlPlane, name: &'a str) -> Self {
        cluster.apply(&NAMESPACE, name, json!({}));
        cluster.registry.index_chart(name, &chart(name, "1.0.0"));
        let repository = cluster.registry.index_chart(name, &chart(name, "2.0.0"));

        Self { cluster, name, repository, helm_home: tempfile::tempdir().unwrap() }
    }

    /// Runs helm, and returns its output or its errors.
    fn helm(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new("helm");
        command.args(words.split(' ')).args(["--namespace", self.name]);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.helm_home.path()).env("KUBECONFIG", &self.cluster.kubeconfig);

        let output = command.output().expect("helm");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    fn helm_json(&self, words: &str) -> Value {
        serde_json::from_str(&self.helm(&format!("{words} --output json")).unwrap()).unwrap()
    }

    fn helm_upgrade(&self, flags: &str) -> Result<String, String> {
        let Self { name, repository, .. } = self;
        self.helm(&format!("upgrade --install {name} {name} --repo {repository} {flags}"))
    }

    fn adopt_command(&self) -> String {
        let Self { name, repository, .. } = self;
        format!("adopt {name} -n {name} --chart {name} --repo {repository} --yes")
    }

    fn revert(&self) {
        self.cluster.olm_ok(&format!("adopt {0} -n {0} --revert --yes", self.name));
    }

    fn get(&self, kind: &Kind, name: &str) -> Value {
        self.cluster.get(kind, &format!("{}/{name}", self.name))
    }

    /// What neither an adoption nor its revert may change, once the Deployment has only its latest pod.
    fn running(&self) -> Value {
        let deployment = self.cluster.wait_until(&DEPLOYMENT, &format!("{0}/{0}", self.name), |deployment| {
            let status = &deployment["status"];
            let is_seen = status["observedGeneration"] == deployment["metadata"]["generation"];

            is_seen && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == 1)
        });

        json!({
            "identities": identities(self.cluster, self.name, &[POD, DEPLOYMENT, CONFIG_MAP, SERVICE_ACCOUNT]),
            "template": deployment["spec"]["template"],
            "settings": self.get(&CONFIG_MAP, "settings")["data"],
        })
    }

    /// Each revision that Helm knows, as `NUMBER STATUS CHART`.
    fn history(&self) -> Vec<String> {
        let history = self.helm_json(&format!("history {}", self.name));
        let line = |entry: &Value| format!("{} {} {}", entry["revision"], entry.text("/status"), entry.text("/chart"));

        history.list("").iter().map(line).collect()
    }

    fn crd(&self) -> Value {
        self.cluster.get(&CRD, &format!("widgets.{}.example.com", self.name))
    }

    fn assert_nothing_is_an_extensions(&self) {
        for kind in [DEPLOYMENT, CONFIG_MAP, SERVICE_ACCOUNT] {
            assert_eq!(self.cluster.list(&kind, self.name, OWNER_LABEL), [] as [Value; 0]);
        }
        assert!(self.crd()["metadata"]["labels"].is_null());
        assert!(self.cluster.get(&CLUSTER_EXTENSION, self.name).is_null());
    }
}

#[test]
fn a_release_is_adopted_upgraded_and_given_back_with_no_restart() {
    let cluster = shared_cluster();
    cluster.wait_packages();
    let release = Release::new(cluster, "moved");

    // Client-side apply is how Helm 3 writes. The short history leaves no revision 1.
    for greeting in ["first", "second", "hunter2"] {
        let flags = format!("--version 1.0.0 --server-side=false --history-max 2 --set greeting={greeting}");
        release.helm_upgrade(&flags).unwrap();
    }
    let edit = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 7}}}});
    cluster.patch(&DEPLOYMENT, "moved/moved", edit);
    let under_helm = release.running();

    let preview = cluster.olm_ok(&format!("{} --dry-run", release.adopt_command()));
    assert!(preview.contains("Adopts revision 3") && preview.contains("takes over 3 objects"), "{preview}");
    release.assert_nothing_is_an_extensions();

    cluster.olm_ok(&release.adopt_command());
    cluster.olm_ok(&release.adopt_command());
    wait_installed(cluster, "moved", "1.0.0");

    assert_eq!(release.running(), under_helm);
    assert_eq!(release.crd()["metadata"]["labels"][OWNER_LABEL], "moved");
    assert!(!cluster.get(&CLUSTER_EXTENSION, "moved").to_string().contains("hunter2"));
    assert!(release.helm("uninstall moved").unwrap_err().contains("not found"));
    assert!(release.helm_upgrade("--version 2.0.0").unwrap_err().contains("already exists"));

    cluster.olm_ok("upgrade moved --version 2.0.0 --yes");
    assert_eq!(release.get(&CONFIG_MAP, "hook").text("/data/revision"), "4");
    assert_eq!(release.get(&CONFIG_MAP, "settings").text("/data/greeting"), "hunter2");
    assert!(release.get(&SERVICE_ACCOUNT, "moved")["metadata"]["labels"]["v1.0.0"].is_null());
    let upgraded = release.running();

    release.revert();
    release.revert();

    assert_eq!(release.running(), upgraded);
    release.assert_nothing_is_an_extensions();
    assert_eq!(release.history(), ["2 superseded moved-1.0.0", "3 superseded moved-1.0.0", "4 deployed moved-2.0.0"]);
    assert_eq!(release.helm_json("get values moved"), json!({"greeting": "hunter2"}));

    release.helm("rollback moved 3").unwrap();
    assert!(image_of(cluster, "moved/moved").ends_with("1.0.0"));

    release.helm("uninstall moved").unwrap();
    assert!(release.get(&DEPLOYMENT, "moved").is_null());
    assert!(!release.crd().is_null());
    eventually(|| match cluster.list(&SECRET, "moved", "").len() {
        0 => Ok(()),
        left => Err(format!("{left} Secrets are left")),
    });
}

#[test]
fn helm_4_upgrades_a_chart_that_an_extension_installed_and_an_uninstall_frees_its_name() {
    let cluster = shared_cluster();
    cluster.wait_packages();
    let release = Release::new(cluster, "given");
    cluster.olm_ok(&format!(
        "install given -n given --repo {} --version 1.0.0 --set greeting=hi --yes",
        release.repository
    ));
    let installed = release.running();

    release.revert();

    assert_eq!(release.running(), installed);
    assert_eq!(release.helm_json("list")[0]["chart"], "given-1.0.0");

    release.helm_upgrade("--version 2.0.0 --reuse-values --server-side=true").unwrap();
    assert_eq!(release.get(&CONFIG_MAP, "settings").text("/data/greeting"), "hi");
    assert!(release.get(&SERVICE_ACCOUNT, "given")["metadata"]["labels"]["v1.0.0"].is_null());
    assert!(!release.crd().is_null());

    cluster.olm_ok(&release.adopt_command());
    extensions::uninstall(cluster, "given");

    assert!(release.get(&DEPLOYMENT, "given").is_null());
    assert_eq!(cluster.list(&SECRET, "given", "name=given"), [] as [Value; 0]);
}

#[test]
fn a_refused_adoption_leaves_the_release_with_helm() {
    let cluster = shared_cluster();
    cluster.wait_packages();
    let release = Release::new(cluster, "kept");
    let refusal = |command: String| client_errors(cluster, &command);

    assert!(refusal(release.adopt_command()).contains("there is no Helm release kept in namespace kept"));

    release.helm_upgrade("--version 1.0.0").unwrap();
    let under_helm = release.running();

    let other_chart = refusal(release.adopt_command().replace("--chart kept", "--chart other"));
    assert!(other_chart.contains(r#"is of the chart "kept", not "other""#), "{other_chart}");

    let newer_only = cluster.registry.index_chart("kept-newer", &chart("kept", "2.0.0"));
    let no_version = refusal(release.adopt_command().replace(&release.repository, &newer_only));
    assert!(no_version.contains("release kept runs version 1.0.0"), "{no_version}");

    // The account may do anything in its namespace, but nothing to the CRD.
    make_admin(cluster, "kept", "default");
    let forbidden = refusal(format!("{} --service-account default", release.adopt_command()));
    assert!(forbidden.contains("cannot take over CustomResourceDefinition widgets.kept.example.com"), "{forbidden}");

    release.assert_nothing_is_an_extensions();
    assert_eq!(release.history(), ["1 deployed kept-1.0.0"]);
    assert_eq!(release.running(), under_helm);
}
