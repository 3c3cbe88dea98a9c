//! Gives the daemon its mirrors in one step: as values of its chart, or as a patch of its Deployment.

use olm_api::json;
use olm_client::GLOBAL_NAMESPACE;
use olm_registry::Reference;
use serde_json::{Value, json};

use super::CA_FILE;

/// The name of the Deployment and of its container.
const DAEMON: &str = "olm-controller-manager";
const VOLUME: &str = "mirror";
const MOUNT_PATH: &str = "/etc/olm-mirror";

pub(super) struct Settings<'a> {
    pub registries_conf: &'a str,
    pub ca: Option<&'a str>,
    /// The daemon's image in the mirror.
    pub image: Option<Reference>,
}

/// A file of the daemon's, and the variable that names it.
struct File<'a> {
    name: &'a str,
    variable: &'a str,
    text: &'a str,
}

impl Settings<'_> {
    pub(super) fn chart_values(&self) -> Value {
        // The chart joins the two with a colon, so a digest is split at its own.
        let name = self.image.as_ref().map(Reference::to_string);
        let parts = name.as_ref().and_then(|name| name.rsplit_once(':'));
        let image = parts.map(|(repository, tag)| json!({"repository": repository, "tag": tag}));

        let mut values = json!({
            "registriesConf": self.registries_conf,
            "extraCAs": self.ca,
            "image": image,
            "publicCatalog": {"enabled": false},
        });
        json::drop_nulls(&mut values);
        values
    }

    /// A strategic merge patch. The files are annotations of the pod, which a volume shows to it. So there is no second
    /// object to apply, and the daemon restarts exactly when a file changes.
    pub(super) fn deployment_patch(&self) -> Value {
        let mut files =
            vec![File { name: "registries.conf", variable: "OLM_REGISTRIES_CONF", text: self.registries_conf }];
        files.extend(self.ca.map(|text| File { name: CA_FILE, variable: "OLM_REGISTRY_CA_FILE", text }));

        let mut annotations = json!({});
        let mut items = Vec::new();
        let mut env = Vec::new();
        for File { name, variable, text } in files {
            let annotation = format!("olm.operatorframework.io/{name}");

            items.push(
                json!({"path": name, "fieldRef": {"fieldPath": format!("metadata.annotations['{annotation}']")}}),
            );
            env.push(json!({"name": variable, "value": format!("{MOUNT_PATH}/{name}")}));
            annotations[annotation] = text.into();
        }

        let image = self.image.as_ref().map(Reference::to_string);
        env.extend(image.iter().map(|image| json!({"name": "OLM_SELF_IMAGE", "value": image})));

        let mount = json!({"name": VOLUME, "mountPath": MOUNT_PATH, "readOnly": true});
        let mut container = json!({"name": DAEMON, "image": image, "env": env, "volumeMounts": [mount]});
        json::drop_nulls(&mut container);

        let pod = json!({"containers": [container], "volumes": [{"name": VOLUME, "downwardAPI": {"items": items}}]});
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": DAEMON, "namespace": GLOBAL_NAMESPACE},
            "spec": {"template": {"metadata": {"annotations": annotations}, "spec": pod}},
        })
    }
}
