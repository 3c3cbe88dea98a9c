//! What is rendered from each published bundle must stay as it is.
//!
//! Fingerprints and the names of roles are hashes of rendered objects, so a change in rendering restarts operators and
//! replaces their roles when the daemon is upgraded. The snapshot holds only digests. To see what changed, set
//! `OLM_RENDERED` to a folder: the objects are written there, to be compared with those of another commit.

use std::{collections::BTreeMap, fmt::Write, path::PathBuf};

use olm_api::{Csv, OperatorGroup, json, kind, labels};
use olm_catalog::{Content, Property, bundle::Directory, property};
use olm_render::extension::{self, Authority, Settings};
use olm_render::{convert, copy, deployment, hash, permissions, roles, serving, steps};
use serde_json::{Value, json};

use super::files::{bundle_folders, load_catalog, subfolders};

const NAMESPACE: &str = "operators";
const CA: &str = "authority";
const CA_BASE64: &str = "YXV0aG9yaXR5";

struct Bundle {
    /// The corpus's folder, then the bundle's name.
    title: String,
    content: Content,
    properties: Vec<Property>,
}

/// Every bundle whose manifests are in the corpus. Most file-based catalogs only name images.
fn bundles() -> Vec<Bundle> {
    let mut bundles = Vec::new();
    for folder in subfolders("corpus/bundles").iter().flat_map(|package| bundle_folders(package)) {
        let Directory { content, properties, .. } = Directory::read(&folder).unwrap();
        bundles.push(Bundle { title: format!("bundles/{}", content.name()), content, properties });
    }

    let old = subfolders("corpus/packagemanifests").into_iter().map(|name| format!("packagemanifests/{name}"));
    let file_based = subfolders("corpus/fbc").into_iter().map(|name| format!("fbc/{name}/catalog"));
    for folder in old.chain(file_based) {
        let catalog = load_catalog(&format!("corpus/{folder}"));
        for bundle in catalog.packages.values().flat_map(|package| &package.bundles) {
            if let Ok(content) = catalog.content(bundle) {
                let title = format!("{folder}/{}", bundle.name);
                bundles.push(Bundle { title, content, properties: bundle.properties.clone() });
            }
        }
    }
    bundles
}

/// An admin's overrides, which both APIs take in the same form.
fn overrides() -> Value {
    json!({
        "env": [{"name": "LEVEL", "value": "debug"}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "resources": {"limits": {"memory": "1Gi"}},
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "annotations": {"team": "platform"},
        "args": ["--level=2"],
        "replicas": 2,
    })
}

/// The CSV as the daemon reads it back, once a plan has made it and its group has annotated it.
fn stored_csv(bundle: &Bundle, manifest: &Value) -> Csv {
    let mut manifest = manifest.clone();
    steps::stamp(&mut manifest, "earlier", &property::annotation(&bundle.properties));

    let mut csv: Csv = json::decode(&manifest).unwrap();
    csv.metadata.namespace = NAMESPACE.into();
    csv.metadata.uid = "csv-uid".into();
    csv.metadata.annotations.insert(labels::TARGETS.into(), NAMESPACE.into());
    csv.metadata.annotations.insert(labels::GROUP_NAMESPACE.into(), NAMESPACE.into());
    csv
}

/// The Deployments, with and without overrides, and what their pods need in order to serve.
fn workloads(csv: &Csv) -> Vec<Value> {
    let config = json::decode(&overrides()).unwrap();
    let mut objects = Vec::new();
    for workload in &csv.spec.install.spec.deployments {
        let serves = !serving::ports(&csv.spec, &workload.name).is_empty();
        objects.push(deployment::render(csv, workload, serves.then_some(CA), None));
        objects.push(deployment::render(csv, workload, serves.then_some(CA), Some(&config)));
        if serves {
            objects.push(serving::service(csv, workload));
            objects.extend(serving::rights(csv, workload, |_| false));
        }
    }
    objects
}

/// What tells the API server to call the operator.
fn registrations(csv: &Csv) -> Vec<Value> {
    let group = json!({"metadata": {"uid": "group-uid"}, "spec": {"targetNamespaces": [NAMESPACE]}});
    let group: OperatorGroup = json::decode(&group).unwrap();

    let mut objects = Vec::new();
    for hook in &csv.spec.webhookdefinitions {
        objects.push(match serving::admission_kind(hook) {
            Some(kind) => serving::admission(&kind, csv, &group, hook, CA_BASE64),
            None => serving::conversion(csv, hook, CA_BASE64),
        });
    }
    for api in &csv.spec.apiservicedefinitions.owned {
        objects.push(serving::api_service(csv, api, CA_BASE64));
    }
    objects
}

fn through_a_subscription(bundle: &Bundle) -> Value {
    let mut objects = steps::objects(&bundle.content, NAMESPACE);
    let csv = stored_csv(bundle, &objects[0]);
    for object in &mut objects {
        convert::modernize(object);
    }

    objects.extend(workloads(&csv));
    objects.extend(registrations(&csv));
    for crd in &csv.spec.customresourcedefinitions.owned {
        let owner = olm_render::meta(olm_api::Key::cluster(&crd.name), Default::default()).as_owner(&kind::CRD);
        objects.extend(roles::for_api(&crd.gvk(), &crd.name, &owner));
    }
    objects.push(permissions::condition_spec(&csv));
    objects.push(json::of(&copy::render(&csv)));
    objects.into()
}

/// The objects for each of several configurations, or null for one that the bundle's install modes forbid.
fn through_an_extension(bundle: &Bundle) -> Value {
    let spec = &bundle.content.csv.spec;
    let mut authorities = BTreeMap::new();
    for workload in &spec.install.spec.deployments {
        if !serving::ports(spec, &workload.name).is_empty() {
            authorities.insert(workload.name.clone(), Authority { pem: CA.into(), base64: CA_BASE64.into() });
        }
    }

    let render = |inline: Value| {
        let settings = Settings::new(&inline, spec, NAMESPACE).ok()?;
        extension::objects(&bundle.content, NAMESPACE, &settings, &authorities).ok()
    };
    let configurations = [Value::Null, json!({"watchNamespace": "watched"}), json!({"deploymentConfig": overrides()})];
    json!(configurations.map(render))
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn every_bundle_renders_as_it_did() {
    let folder = std::env::var_os("OLM_RENDERED").map(PathBuf::from);

    let mut digests = String::new();
    for bundle in bundles() {
        let rendered = json!({"v0": through_a_subscription(&bundle), "v1": through_an_extension(&bundle)});
        if let Some(folder) = &folder {
            let path = folder.join(format!("{}.json", bundle.title));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{rendered:#}\n")).unwrap();
        }

        let digest = |api: &str| hash::sha256(&rendered[api].to_string());
        writeln!(digests, "v0 {:.12}  v1 {:.12}  {}", digest("v0"), digest("v1"), bundle.title).unwrap();
    }

    insta::assert_snapshot!(digests);
}
