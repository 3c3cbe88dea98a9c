//! The images that Kubernetes objects name. Listing what is installed and mirroring a bundle both start from these.

use std::collections::BTreeSet;

use olm_api::{Json, Key};
use olm_catalog::bundle::is_crd;
use serde::Serialize;
use serde_json::Value;

/// By convention, an operator learns its operands' images from variables that start like this.
const VARIABLE_PREFIX: &str = "RELATED_IMAGE_";

/// How an operator comes by an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Container,
    InitContainer,
    Volume,
    /// A container of a chart's hook.
    Hook,
    /// A variable `RELATED_IMAGE_*`.
    Variable,
    /// The `relatedImages` of its CSV or of its catalog.
    Related,
}

/// One place that names an image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Mention {
    pub image: String,
    pub role: Role,
    /// The object that names it, as `Kind/name`.
    pub object: String,
}

/// The images of one operator.
#[derive(Debug, Default)]
pub struct Found {
    pub mentions: BTreeSet<Mention>,
    /// Why the list may lack some images.
    pub gaps: BTreeSet<String>,
}

impl Found {
    pub fn add(&mut self, image: &str, role: Role, object: &str) {
        // The list is passed to other programs, so nothing in it may look like a flag or like two words.
        let is_reference = image.starts_with(|first: char| first.is_ascii_alphanumeric())
            && image.chars().all(|character| character.is_ascii_alphanumeric() || "./:@_-+".contains(character));

        if is_reference {
            self.mentions.insert(Mention { image: image.into(), role, object: object.into() });
        } else if !image.is_empty() {
            self.gaps.insert(format!("{object} names the image {image:?}, which is no reference"));
        }
    }

    /// Adds the images of every pod template in an object, however deep. `role` is that of them all, if it is given.
    pub fn search(&mut self, object: &Value, role: Option<Role>) {
        let name = title(object);

        for pod in pod_specs(object) {
            for (list, usual_role) in [("/containers", Role::Container), ("/initContainers", Role::InitContainer)] {
                for container in pod.list(list) {
                    self.add(container.text("/image"), role.unwrap_or(usual_role), &name);
                    self.add_variables(container, &name);
                }
            }
            for volume in pod.list("/volumes") {
                self.add(volume.text("/image/reference"), Role::Volume, &name);
            }
        }
    }

    fn add_variables(&mut self, container: &Value, object: &str) {
        for variable in container.list("/env").iter().filter(|entry| entry.text("/name").starts_with(VARIABLE_PREFIX)) {
            self.add(variable.text("/value"), Role::Variable, object);

            if !variable["valueFrom"].is_null() {
                self.gaps.insert(format!("{object} takes {} from another object", variable.text("/name")));
            }
        }
    }
}

/// The specs of the pod templates in an object, however deep.
pub fn pod_specs(object: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    let mut unvisited = if is_crd(object) { Vec::new() } else { vec![&object["spec"], &object["template"]] };

    while let Some(value) = unvisited.pop() {
        match value {
            Value::Object(_) if value["containers"].is_array() || value["initContainers"].is_array() => {
                found.push(value)
            }
            Value::Object(fields) => unvisited.extend(fields.values()),
            Value::Array(items) => unvisited.extend(items),
            _ => {}
        }
    }
    found
}

/// An object as `Kind/name`.
pub fn title(object: &Value) -> String {
    format!("{}/{}", object.text("/kind"), Key::of(object).name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn search(pod: &Value) -> Found {
        let spec = json!({"jobTemplate": {"spec": {"template": {"spec": pod}}}});

        let mut found = Found::default();
        found.search(&json!({"kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec}), None);
        found
    }

    #[test]
    fn every_image_of_a_pod_template_is_found() {
        let env = json!([{"name": "RELATED_IMAGE_DB", "value": "c:1"}, {"name": "OTHER", "value": "no:1"}]);
        let found = search(&json!({
            "containers": [{"image": "a:1", "env": env}],
            "initContainers": [{"image": "b:1"}],
            "volumes": [{"image": {"reference": "d:1"}}, {"emptyDir": {}}],
        }));

        let images: Vec<_> = found.mentions.iter().map(|mention| (mention.image.as_str(), mention.role)).collect();
        let expected =
            [("a:1", Role::Container), ("b:1", Role::InitContainer), ("c:1", Role::Variable), ("d:1", Role::Volume)];
        assert_eq!(images, expected);
        assert!(found.gaps.is_empty());
    }

    #[test]
    fn what_is_no_reference_is_a_gap_and_not_a_line() {
        let env = json!([{"name": "RELATED_IMAGE_DB", "valueFrom": {}}]);
        let containers =
            json!([{"image": "--output=/etc/x"}, {"image": "a b"}, {"image": "$(REGISTRY)/a", "env": env}]);

        let found = search(&json!({"containers": containers}));
        assert_eq!((found.mentions.len(), found.gaps.len()), (0, 4));
    }
}
