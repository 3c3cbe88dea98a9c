//! Lays a Subscription's `spec.config` over a Deployment.

use olm_api::{Json, json, subscription::Config};
use serde_json::Value;

/// Replaces the entry of the same name in place, and appends the rest.
pub fn by_name(parent: &mut Value, key: &str, entries: &[Value]) {
    for entry in entries {
        let list = parent.slot(&[key]).items();
        match list.iter_mut().find(|old| old["name"] == entry["name"]) {
            Some(old) => *old = entry.clone(),
            None => list.push(entry.clone()),
        }
    }
}

fn append_new(parent: &mut Value, key: &str, entries: &[Value]) {
    for entry in entries {
        let list = parent.slot(&[key]).items();
        if !list.contains(entry) {
            list.push(entry.clone());
        }
    }
}

fn affinity(pod: &mut Value, wanted: &Value) {
    let Some(parts) = wanted.as_object() else { return };
    let current = pod.slot(&["affinity"]).fields();
    for (name, part) in parts {
        if part.as_object().is_some_and(|part| part.is_empty()) {
            current.remove(name);
        } else {
            current.insert(name.clone(), part.clone());
        }
    }
    if parts.is_empty() || current.is_empty() {
        pod.unset("affinity");
    }
}

/// An argument that sets a flag replaces the one that set it before.
fn arguments(pod: &mut Value, added: &[String]) {
    let containers = pod.each_mut("/containers");
    let main = containers.iter().position(|it| it["name"] == "manager").unwrap_or(0);
    let Some(container) = containers.get_mut(main).filter(|_| !added.is_empty()) else { return };
    let flag = |argument: &str| {
        argument.split_once('=').filter(|_| argument.starts_with('-')).map(|(flag, _)| flag.to_owned())
    };
    let arguments = container.slot(&["args"]).items();
    arguments
        .retain(|old| flag(old.text("")).is_none_or(|old| added.iter().all(|new| flag(new).as_ref() != Some(&old))));
    arguments.extend(added.iter().map(|it| it.as_str().into()));
}

/// Rewrites the images of a Deployment's spec, and those that its containers are told of as `RELATED_IMAGE_*`.
pub fn rewrite_images(spec: &mut Value, rewrite: impl Fn(&str) -> Option<String>) {
    let change = |image: &mut Value| rewrite(image.text("")).into_iter().for_each(|new| *image = new.into());
    for list in ["/template/spec/containers", "/template/spec/initContainers"] {
        for container in spec.each_mut(list) {
            container.get_mut("image").into_iter().for_each(change);
            let related =
                container.each_mut("/env").iter_mut().filter(|it| it.text("/name").starts_with("RELATED_IMAGE_"));
            related.filter_map(|it| it.get_mut("value")).for_each(change);
        }
    }
}

pub fn apply(deployment: &mut Value, config: &Config) {
    for (key, value) in &config.annotations {
        for path in [&["metadata", "annotations"][..], &["spec", "template", "metadata", "annotations"]] {
            deployment.slot(path).fields().entry(key).or_insert(value.as_str().into());
        }
    }
    config.replicas.into_iter().for_each(|replicas| *deployment.slot(&["spec", "replicas"]) = replicas.into());
    let pod = deployment.slot(&["spec", "template", "spec"]);
    arguments(pod, &config.args);
    by_name(pod, "imagePullSecrets", json::of(&config.image_pull_secrets).list(""));
    if let Some(name) = &config.priority_class_name {
        *pod.slot(&["priorityClassName"]) = name.as_str().into();
        pod.unset("priority");
    }
    by_name(pod, "volumes", &config.volumes);
    append_new(pod, "tolerations", &config.tolerations);
    affinity(pod, &config.affinity);
    if let Some(selector) = &config.node_selector {
        *pod.slot(&["nodeSelector"]) = json::of(selector);
    }
    for container in pod.each_mut("/containers") {
        by_name(container, "env", &config.env);
        by_name(container, "volumeMounts", &config.volume_mounts);
        append_new(container, "envFrom", &config.env_from);
        if !config.resources.is_null() {
            *container.slot(&["resources"]) = config.resources.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn configured(pod: Value, config: Value) -> Value {
        let mut deployment = json!({"spec": {"template": {"spec": pod}}});
        apply(&mut deployment, &json::decode(&config).unwrap());
        deployment["spec"]["template"]["spec"].clone()
    }

    #[test]
    fn an_override_after_a_new_entry_is_kept() {
        let pod = configured(
            json!({"volumes": [{"name": "a", "x": 1}]}),
            json!({"volumes": [{"name": "b"}, {"name": "a", "x": 2}]}),
        );
        assert_eq!(pod["volumes"], json!([{"name": "a", "x": 2}, {"name": "b"}]));
    }

    #[test]
    fn an_empty_affinity_removes_only_its_own_kind() {
        let pod = json!({"affinity": {"nodeAffinity": {"a": 1}, "podAntiAffinity": {"b": 1}}});
        assert_eq!(
            configured(pod.clone(), json!({"affinity": {"podAntiAffinity": {}}})),
            json!({"affinity": {"nodeAffinity": {"a": 1}}})
        );
        assert_eq!(configured(pod.clone(), json!({"affinity": {}})), json!({}));
        assert_eq!(configured(pod.clone(), json!({})), pod);
    }

    #[test]
    fn init_containers_are_untouched() {
        let pod = configured(json!({"initContainers": [{}], "containers": [{}]}), json!({"env": [{"name": "A"}]}));
        assert_eq!(pod, json!({"initContainers": [{}], "containers": [{"env": [{"name": "A"}]}]}));
    }
}
