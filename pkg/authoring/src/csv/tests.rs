//! Generates CSVs for one small project, which has a webhook, a CRD, and one role that is not its own.

use std::fs;

use olm_catalog::{document, fbc};

use super::*;

const PROJECT: &str = "
kind: Deployment
metadata: {name: op}
spec:
  template:
    metadata: {labels: {app: op}}
    spec:
      serviceAccountName: op
      volumes: [{name: cert, secret: {secretName: tls}}]
      containers:
      - volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]
---
kind: ClusterRole
metadata: {name: wide}
rules: [{verbs: [get]}]
---
kind: ClusterRole
metadata: {name: viewer}
rules: [{verbs: [list]}]
---
kind: RoleBinding
metadata: {name: b}
roleRef: {kind: ClusterRole, name: wide}
subjects: [{kind: ServiceAccount, name: op}]
---
kind: Service
metadata: {name: hooks}
spec: {selector: {app: op}, ports: [{port: 443, targetPort: 9443}]}
---
kind: MutatingWebhookConfiguration
webhooks: [{name: m.a.io, clientConfig: {service: {name: hooks, path: /m}}}]
---
kind: CustomResourceDefinition
metadata: {name: ws.a.io}
spec: {names: {kind: W}, versions: [{name: v1}]}
---
apiVersion: a.io/v1
kind: W
";

fn project() -> Vec<Value> {
    document::all("", PROJECT.as_bytes()).unwrap()
}

fn generated() -> Generated {
    let input = Input { package: "op", version: "1.0.0", objects: &project(), extra_accounts: &[] };
    generate(&input, Value::Null).unwrap()
}

#[test]
fn rights_take_the_scope_of_their_binding() {
    let strategy = &generated().csv["spec"]["install"]["spec"];

    assert_eq!(strategy["permissions"], json!([{"serviceAccountName": "op", "rules": [{"verbs": ["get"]}]}]));
    assert!(strategy["clusterPermissions"].is_null());
}

#[test]
fn a_webhook_finds_its_deployment_and_takes_out_its_certificate() {
    let csv = generated().csv;

    let webhook = &csv["spec"]["webhookdefinitions"][0];
    assert_eq!(webhook["deploymentName"], "op");
    assert_eq!(webhook["webhookPath"], "/m");
    assert_eq!(webhook["targetPort"], 9443);

    let pod = &csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"], json!([]));
}

#[test]
fn only_what_the_csv_does_not_stand_for_is_shipped() {
    let Generated { csv, others, .. } = generated();

    assert_eq!(others.iter().map(name).collect::<Vec<_>>(), ["viewer", "hooks", "ws.a.io"]);
    assert!(csv.text("/metadata/annotations/alm-examples").contains("a.io/v1"));
}

#[test]
fn a_new_version_keeps_hand_edits_and_moves_its_channel() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let write = |release: &Release| release.draft(&project(), root).unwrap().files.write().unwrap();

    let first = Release {
        package: "op",
        version: "1.0.0",
        from_version: None,
        channel: Some("beta"),
        is_default_channel: false,
        update_crds: false,
    };
    write(&first);

    let first_csv = root.join("op/1.0.0/op.v1.0.0.clusterserviceversion.yaml");
    let edited = fs::read_to_string(&first_csv).unwrap().replace("displayName: W", "displayName: Mine");
    fs::write(&first_csv, edited).unwrap();

    write(&Release { version: "1.1.0", from_version: Some("1.0.0"), channel: None, ..first });

    let catalog = fbc::load(root, root).unwrap();
    let package = &catalog.packages["op"];
    let chain = package.channel("beta").unwrap().chain();
    assert_eq!(chain.iter().map(|entry| &entry.name).collect::<Vec<_>>(), ["op.v1.1.0", "op.v1.0.0"]);

    let second_csv = catalog.detail(package.bundle("op.v1.1.0").unwrap()).unwrap().csv;
    assert_eq!(second_csv.text("/spec/customresourcedefinitions/owned/0/displayName"), "Mine");
}
