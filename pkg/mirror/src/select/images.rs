//! The images that a bundle or a chart needs on the far side.
//!
//! Many operators do not list the images of their operands, and get them in a variable, an argument or a ConfigMap.
//! Those are recognised by their shape, and are marked as guessed.

use std::collections::BTreeMap;

use olm_api::Json;
use olm_authoring::catalog::{field, text_field, without_scheme};
use olm_catalog::{
    Filter,
    bundle::{is_crd, is_csv},
};
use olm_policy::images::{Found, Role, pod_specs, title};
use olm_registry::Reference;
use serde_json::Value;

use super::{Error, Kept};

/// What parts the words of a list, a JSON text, a command line or a configuration file.
const SEPARATORS: &str = ",;=\"'`[]{}()<>|\\";

#[derive(Debug, Default)]
pub struct Images {
    /// Each once, in the order of their references.
    pub images: Vec<Image>,
    /// Why the list may lack some images.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub reference: Reference,
    /// Whether it only looks like an image, and nothing declares it as one.
    pub is_guessed: bool,
    /// An object that names it, as `Kind/name`.
    pub named_by: String,
}

/// `pulled` are the manifests in the bundle's image, or the objects that its chart renders. Those that the catalog
/// holds itself need not be given.
pub fn of_bundle(kept: &Kept, pulled: &[Value]) -> Result<Images, Error> {
    let bundle = &kept.bundle;
    let filter = Filter {
        schema: Some("olm.bundle".into()),
        package: Some(bundle.package.clone()),
        name: Some(bundle.name.clone()),
    };

    let mut found = Found::default();
    let in_catalog = format!("Bundle/{}", bundle.name);
    found.add(&bundle.image, Role::Related, &in_catalog);
    for text in kept.catalog.documents(&filter) {
        let document = serde_json::from_slice(&text?).map_err(|error| olm_catalog::Error::new(&bundle.name, error))?;
        add_related(&mut found, field(&document, "relatedImages"), &in_catalog);
    }

    let inline = if bundle.inline { kept.catalog.detail(bundle)?.objects } else { Vec::new() };
    Ok(search(found, inline.iter().chain(pulled)))
}

pub fn of_objects(objects: &[Value]) -> Images {
    search(Found::default(), objects.iter())
}

fn add_related(found: &mut Found, related: &Value, object: &str) {
    for entry in related.list("") {
        found.add(text_field(entry, "image"), Role::Related, object);
    }
}

fn search<'a>(mut found: Found, objects: impl Iterator<Item = &'a Value>) -> Images {
    let mut guessed = Vec::new();

    // A chart may render its objects inside a List.
    for object in objects.flat_map(|object| object.list("/items").iter().chain([object])) {
        let named_by = title(object);

        found.search(object, None);
        if is_csv(object) {
            add_related(&mut found, &object["spec"]["relatedImages"], &named_by);
        }
        for reference in guesses(object) {
            guessed.push(Image { reference, is_guessed: true, named_by: named_by.clone() });
        }
    }

    let mut declared = Vec::new();
    for mention in found.mentions {
        match without_scheme(&mention.image).parse() {
            Ok(reference) => declared.push(Image { reference, is_guessed: false, named_by: mention.object }),
            Err(error) => {
                found.gaps.insert(format!("{}: {error}", mention.object));
            }
        }
    }

    let mut images = BTreeMap::new();
    for image in declared.into_iter().chain(guessed) {
        images.entry(image.reference.to_string()).or_insert(image);
    }
    Images { images: images.into_values().collect(), gaps: Vec::from_iter(found.gaps) }
}

fn guesses(object: &Value) -> Vec<Reference> {
    let mut guesses = Vec::new();

    for pod in pod_specs(object) {
        for container in pod.list("/containers").iter().chain(pod.list("/initContainers")) {
            for variable in container.list("/env") {
                guesses.extend(guess(variable.text("/name"), variable.text("/value")));
            }

            // The value of a flag is either in the same argument or in the next.
            let mut previous = "";
            for argument in container.list("/command").iter().chain(container.list("/args")) {
                let argument = argument.text("");
                let flag = argument.split_once('=').filter(|(name, _)| name.starts_with('-'));
                let (name, value) = flag.unwrap_or((previous, argument));

                guesses.extend(guess(name, value));
                previous = if argument.starts_with('-') && flag.is_none() { argument } else { "" };
            }
        }
    }

    if object["kind"] == "ConfigMap" {
        for (key, value) in object["data"].as_object().into_iter().flatten() {
            guesses.extend(guess(key, value.text("")));
        }
    }
    // Custom resources that run a pod, such as a Prometheus, usually name its image here.
    if !is_crd(object) {
        guesses.extend(guess("image", object.text("/spec/image")));
    }
    guesses
}

/// The images in the value of a setting. The more its name speaks of an image, the less the value has to look like one.
fn guess(name: &str, value: &str) -> Vec<Reference> {
    let name = name.to_lowercase();
    let is_whole_name = |word: &str| word.contains(['/', ':']) && name.ends_with("image") && word == value.trim();
    let is_tagged_path = |word: &str| word.rsplit_once('/').is_some_and(|(_, last)| last.contains([':', '@']));

    let mut images = Vec::new();
    for word in value.split(|character: char| character.is_whitespace() || SEPARATORS.contains(character)) {
        let bare = without_scheme(word);
        let is_likely = is_whole_name(word) || (is_tagged_path(bare) && (name.contains("image") || has_host(bare)));

        if is_likely || bare.contains("@sha256:") {
            images.extend(bare.parse().ok());
        }
    }
    images
}

/// Whether a path begins with a domain name, as opposed to a folder, a version or an address.
fn has_host(path: &str) -> bool {
    let host = path.split(['/', ':']).next().unwrap_or_default();
    let Some((name, domain)) = host.rsplit_once('.') else { return false };

    !name.is_empty() && domain.len() > 1 && domain.bytes().all(|letter| letter.is_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_looks_like_an_image_is_guessed() {
        let cases: [(&str, &str, &[&str]); 16] = [
            ("BUILDER", "quay.io/a/b:1", &["quay.io/a/b:1"]),
            ("CACHE_IMAGE", "memcached:1.5", &["docker.io/library/memcached:1.5"]),
            ("DB_IMAGE", "centos/mysql", &["docker.io/centos/mysql:latest"]),
            ("IMAGE_V1", "team/cni:1.0", &["docker.io/team/cni:1.0"]),
            ("KAFKA_IMAGES", "3.9=quay.io/a/k:1\n4.0=quay.io/a/k:2", &["quay.io/a/k:1", "quay.io/a/k:2"]),
            ("VERSIONS", r#"[{"image": "quay.io/a/b:1", "v": "1:2"}]"#, &["quay.io/a/b:1"]),
            ("SHIM", "oci://registry.example:5000/shim:1", &["registry.example:5000/shim:1"]),
            ("METRICS_DOMAIN", "tekton.dev/operator", &[]),
            ("IMAGE_REGISTRY", "quay.io/team", &[]),
            ("IMAGE_REGISTRY", "registry.example:5000", &[]),
            ("IMAGE_PULL_POLICY", "IfNotPresent", &[]),
            ("GC_IMAGE", "None", &[]),
            ("LOGO_IMAGE", "https://example.com/a:b", &[]),
            ("AGENT_IMAGE", "quay.io/a/b:$(TAG)", &[]),
            ("UPSTREAM", "127.0.0.1/a:80", &[]),
            ("MOUNT", "./data/a:ro", &[]),
        ];

        for (name, value, expected) in cases {
            let guessed: Vec<String> = guess(name, value).iter().map(ToString::to_string).collect();
            assert_eq!(guessed, expected, "{name}={value}");
        }
    }

    #[test]
    fn an_image_is_guessed_only_if_nothing_declares_it() {
        let pod = json!({
            "initContainers": [{"image": "a.io/init:1"}],
            "containers": [{
                "image": "a.io/main:1",
                "args": ["--proxy-image", "team/proxy", "--self=a.io/main:1", "--solver=a.io/solver:1"],
                "env": [{"name": "RELATED_IMAGE_DB", "value": "oci://a.io/db:1"}],
            }],
        });
        let csv = json!({"kind": "ClusterServiceVersion", "metadata": {"name": "a.v1"}, "spec": {
            "relatedImages": [{"image": "a.io/listed:1"}, {"image": "a.io/Bad"}],
            "install": {"spec": {"deployments": [{"spec": {"template": {"spec": pod}}}]}},
        }});
        let job = json!({"kind": "Job", "spec": {"template": {"spec": {"containers": [{"image": "a.io/job:1"}]}}}});
        let settings = json!({"kind": "ConfigMap", "data": {"config.yaml": "agent:\n  image: a.io/agent:1\n"}});

        let found = of_objects(&[csv, json!({"kind": "List", "items": [job]}), settings]);

        let with = |is_guessed: bool| {
            let images = found.images.iter().filter(|image| image.is_guessed == is_guessed);
            Vec::from_iter(images.map(|image| image.reference.to_string()))
        };
        assert_eq!(with(false), ["a.io/db:1", "a.io/init:1", "a.io/job:1", "a.io/listed:1", "a.io/main:1"]);
        assert_eq!(with(true), ["a.io/agent:1", "a.io/solver:1", "docker.io/team/proxy:latest"]);
        assert_eq!(
            found.gaps,
            ["ClusterServiceVersion/a.v1: a.io/Bad is not an image reference: its repository is malformed"]
        );
    }
}
