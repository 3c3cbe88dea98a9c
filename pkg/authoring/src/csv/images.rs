//! The images that a CSV names. Mirroring tools copy those in `relatedImages`, and need them to be pinned by digest.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::Json;
use serde_json::{Value, json};

use super::{DEPLOYMENTS, Losses};

const CONTAINER_LISTS: [&str; 2] = ["/spec/template/spec/containers", "/spec/template/spec/initContainers"];
/// By convention, an operator learns its operands' images from variables that start like this.
const VARIABLE_PREFIX: &str = "RELATED_IMAGE_";

fn containers(csv: &Value) -> impl Iterator<Item = &Value> {
    csv.list(DEPLOYMENTS).iter().flat_map(|deployment| CONTAINER_LISTS.iter().flat_map(|list| deployment.list(list)))
}

fn is_image_variable(variable: &Value) -> bool {
    variable.text("/name").starts_with(VARIABLE_PREFIX)
}

fn variables(csv: &Value) -> impl Iterator<Item = &Value> {
    containers(csv).flat_map(|container| container.list("/env")).filter(|variable| is_image_variable(variable))
}

/// The related images that a CSV's author listed, and that no variable accounts for.
pub(super) fn listed_by_hand(csv: &Value) -> Vec<Value> {
    let mut listed = csv.list("/spec/relatedImages").to_vec();
    listed.retain(|related| !variables(csv).any(|variable| variable["value"] == related["image"]));
    listed
}

/// Lists the images of a CSV's variables, and then those of `by_hand` that they do not supersede.
pub(super) fn relate(csv: &mut Value, by_hand: Vec<Value>, losses: &mut Losses) {
    let mut related = Vec::new();
    for variable in variables(csv) {
        let variable_name = variable.text("/name");
        if !variable["valueFrom"].is_null() {
            losses.warn(format!("{variable_name} has no fixed value; list its image under spec.relatedImages"));
        }

        let name = variable_name.trim_start_matches(VARIABLE_PREFIX).replace('_', "-").to_lowercase();
        add(&mut related, &name, variable.text("/value"));
    }

    let mut others = by_hand;
    others.retain(|other| {
        !related.iter().any(|found| found["name"] == other["name"] || found["image"] == other["image"])
    });
    related.extend(others);

    if related.is_empty() {
        csv.slot(&["spec"]).unset("relatedImages");
    } else {
        *csv.slot(&["spec", "relatedImages"]) = related.into();
    }
}

/// Lists an image once, under a name that no other has.
fn add(related: &mut Vec<Value>, name: &str, image: &str) {
    if image.is_empty() || related.iter().any(|listed| listed["image"] == image) {
        return;
    }

    let is_taken = related.iter().any(|listed| listed["name"] == name);
    let name = if is_taken { format!("{name}-{}", related.len() + 1) } else { name.to_owned() };
    related.push(json!({"name": name, "image": image}));
}

/// Every image that a CSV runs or lists.
pub fn all(csv: &Value) -> BTreeSet<String> {
    let mut images = BTreeSet::new();
    visit(&mut csv.clone(), |image| {
        images.insert(image.clone());
    });
    images
}

/// Replaces each image by its entry in `pinned`, and lists the containers' own images as related too.
pub fn pin(csv: &mut Value, pinned: &BTreeMap<String, String>) {
    visit(csv, |image| {
        if let Some(by_digest) = pinned.get(image) {
            image.clone_from(by_digest);
        }
    });

    let mut related = csv.list("/spec/relatedImages").to_vec();
    for container in containers(csv) {
        add(&mut related, container.text("/name"), container.text("/image"));
    }
    *csv.slot(&["spec", "relatedImages"]) = related.into();
}

fn visit(csv: &mut Value, mut visitor: impl FnMut(&mut String)) {
    let mut visit_at = |holder: &mut Value, pointer: &str| {
        if let Some(Value::String(image)) = holder.pointer_mut(pointer)
            && !image.is_empty()
        {
            visitor(image);
        }
    };

    visit_at(csv, "/metadata/annotations/containerImage");
    for related in csv.each_mut("/spec/relatedImages") {
        visit_at(related, "/image");
    }

    for deployment in csv.each_mut(DEPLOYMENTS) {
        for list in CONTAINER_LISTS {
            for container in deployment.each_mut(list) {
                visit_at(container, "/image");
                for variable in container.each_mut("/env").iter_mut().filter(|variable| is_image_variable(variable)) {
                    visit_at(variable, "/value");
                }
            }
        }
    }
}
