//! Lays a Subscription's `spec.config` over a Deployment.

use olm_api::{Json, json, subscription::Config};
use serde_json::Value;

/// The container that gets `args`, if a pod has one of this name. Otherwise its first container does.
const MAIN_CONTAINER: &str = "manager";

pub fn apply(deployment: &mut Value, config: &Config) {
    // An annotation that the Deployment or its pods have already is kept.
    for (key, value) in &config.annotations {
        let own = deployment.slot(&["metadata", "annotations"]).fields();
        own.entry(key).or_insert(value.as_str().into());

        let of_pods = deployment.slot(&["spec", "template", "metadata", "annotations"]).fields();
        of_pods.entry(key).or_insert(value.as_str().into());
    }

    if let Some(replicas) = config.replicas {
        *deployment.slot(&["spec", "replicas"]) = replicas.into();
    }
    apply_to_pod(deployment.slot(&["spec", "template", "spec"]), config);
}

fn apply_to_pod(pod: &mut Value, config: &Config) {
    add_arguments(pod, &config.args);
    by_name(pod, "imagePullSecrets", json::of(&config.image_pull_secrets).list(""));
    by_name(pod, "volumes", &config.volumes);
    append_new(pod, "tolerations", &config.tolerations);
    override_affinity(pod, &config.affinity);

    if let Some(name) = &config.priority_class_name {
        *pod.slot(&["priorityClassName"]) = name.as_str().into();
        // The API server refuses a pod whose priority is not that of its class.
        pod.unset("priority");
    }
    if let Some(selector) = &config.node_selector {
        *pod.slot(&["nodeSelector"]) = json::of(selector);
    }

    for container in pod.each_mut("/containers") {
        apply_to_container(container, config);
    }
}

fn apply_to_container(container: &mut Value, config: &Config) {
    by_name(container, "env", &config.env);
    by_name(container, "volumeMounts", &config.volume_mounts);
    append_new(container, "envFrom", &config.env_from);

    if !config.resources.is_null() {
        *container.slot(&["resources"]) = config.resources.clone();
    }
}

/// Adds entries to the list under `key`. Each replaces the entry of the same name in place, or else is appended.
pub fn by_name(parent: &mut Value, key: &str, entries: &[Value]) {
    for entry in entries {
        // The list is looked up inside the loop, so that none is made when there is nothing to add.
        let list = parent.slot(&[key]).items();

        match list.iter_mut().find(|old| old["name"] == entry["name"]) {
            Some(old) => *old = entry.clone(),
            None => list.push(entry.clone()),
        }
    }
}

/// Appends the entries that the list under `key` does not have yet.
fn append_new(parent: &mut Value, key: &str, entries: &[Value]) {
    for entry in entries {
        let list = parent.slot(&[key]).items();

        if !list.contains(entry) {
            list.push(entry.clone());
        }
    }
}

/// Each stated kind of affinity replaces the pod's. An empty one removes it, and an empty whole removes all.
fn override_affinity(pod: &mut Value, wanted: &Value) {
    let Some(wanted) = wanted.as_object() else {
        return;
    };

    let affinity = pod.slot(&["affinity"]).fields();
    for (kind, rules) in wanted {
        if rules.as_object().is_some_and(|rules| rules.is_empty()) {
            affinity.remove(kind);
        } else {
            affinity.insert(kind.clone(), rules.clone());
        }
    }

    if wanted.is_empty() || affinity.is_empty() {
        pod.unset("affinity");
    }
}

/// An argument that sets a flag replaces those that set it before.
fn add_arguments(pod: &mut Value, added: &[String]) {
    if added.is_empty() {
        return;
    }

    let containers = pod.each_mut("/containers");
    let main = containers.iter().position(|container| container["name"] == MAIN_CONTAINER).unwrap_or(0);
    let Some(container) = containers.get_mut(main) else {
        return;
    };

    let added_flags: Vec<&str> = added.iter().filter_map(|argument| flag_set_by(argument)).collect();
    let is_replaced = |argument: &Value| flag_set_by(argument.text("")).is_some_and(|flag| added_flags.contains(&flag));

    let arguments = container.slot(&["args"]).items();
    arguments.retain(|argument| !is_replaced(argument));
    arguments.extend(added.iter().map(|argument| argument.as_str().into()));
}

/// The flag of an argument of the form `--flag=value`.
fn flag_set_by(argument: &str) -> Option<&str> {
    let (flag, _) = argument.split_once('=')?;
    if flag.starts_with('-') { Some(flag) } else { None }
}

/// Rewrites the images of a Deployment's spec, and those that its containers are told of as `RELATED_IMAGE_*`.
pub fn rewrite_images(spec: &mut Value, rewrite: impl Fn(&str) -> Option<String>) {
    let rewrite_field = |parent: &mut Value, key: &str| {
        if let Some(image) = parent.get_mut(key)
            && let Some(rewritten) = rewrite(image.text(""))
        {
            *image = rewritten.into();
        }
    };

    for pointer in ["/template/spec/containers", "/template/spec/initContainers"] {
        for container in spec.each_mut(pointer) {
            rewrite_field(container, "image");

            for variable in container.each_mut("/env") {
                if variable.text("/name").starts_with("RELATED_IMAGE_") {
                    rewrite_field(variable, "value");
                }
            }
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

    #[test]
    fn an_argument_replaces_the_same_flag_of_the_main_container() {
        let containers = json!([{"name": "proxy"}, {"name": "manager", "args": ["--level=1", "--fast", "level=1"]}]);

        let pod = configured(json!({"containers": containers}), json!({"args": ["--level=2", "level=2"]}));

        assert_eq!(pod["containers"][0], json!({"name": "proxy"}));
        assert_eq!(pod["containers"][1]["args"], json!(["--fast", "level=1", "--level=2", "level=2"]));
    }
}
