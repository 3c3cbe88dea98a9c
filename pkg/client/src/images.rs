//! The images that installed operators run, or may run.
//!
//! A workload is read from the cluster, since overrides, mirrors and admission may have changed what was shipped.

use std::collections::BTreeSet;

use anyhow::Result;
use olm_api::{Csv, Json, Key, field, kind};
use olm_catalog::bundle::is_crd;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    OlmApi, Session,
    contents::{Contents, Offers},
    installed::Installed,
};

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

/// A mention, with the operator whose it is. Its JSON is what `-o json` prints.
#[derive(Serialize)]
pub struct Use {
    #[serde(flatten)]
    pub mention: Mention,
    pub api: OlmApi,
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub version: String,
}

#[derive(Default)]
pub struct Listing {
    /// In the order of their images.
    pub uses: Vec<Use>,
    /// Why the list may lack some images.
    pub gaps: Vec<String>,
}

/// The images of one operator.
#[derive(Debug, Default)]
struct Found {
    mentions: BTreeSet<Mention>,
    gaps: BTreeSet<String>,
}

impl Found {
    fn add(&mut self, image: &str, role: Role, object: &str) {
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
    fn search(&mut self, object: &Value, role: Option<Role>) {
        let name = format!("{}/{}", object.text("/kind"), Key::of(object).name);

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

fn pod_specs(object: &Value) -> Vec<&Value> {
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

fn deployments_of(csv: &Csv) -> impl Iterator<Item = Value> {
    csv.spec.install.spec.deployments.iter().map(|deployment| {
        let metadata = olm_render::meta(Key::cluster(&deployment.name), Default::default());
        olm_render::object(&kind::DEPLOYMENT, metadata, json!({"spec": deployment.spec}))
    })
}

impl Session {
    pub async fn images(&self, installs: &[Installed]) -> Result<Listing> {
        let mut offers = Offers::default();
        let mut listing = Listing::default();

        // One that has no version yet runs nothing.
        for install in installs.iter().filter(|install| install.csv.is_some()) {
            let found = self.images_of(install, &mut offers).await?;

            listing.gaps.extend(found.gaps.iter().map(|gap| format!("{}: {gap}", install.title())));
            listing.uses.extend(found.mentions.into_iter().map(|mention| Use {
                mention,
                api: install.api,
                namespace: install.namespace.clone(),
                name: install.name.clone(),
                package: install.package.clone(),
                version: field::text(&install.version).into(),
            }));
        }

        listing.uses.sort_by(|left, right| left.mention.image.cmp(&right.mention.image));
        Ok(listing)
    }

    async fn images_of(&self, install: &Installed, offers: &mut Offers) -> Result<Found> {
        let Contents { csv, mut objects, hooks, gap, .. } = self.contents(install, offers).await?;
        let mut found = Found::default();

        if let Some(csv) = &csv {
            objects.extend(deployments_of(csv));
            self.add_related(install, csv, offers, &mut found).await;
        } else {
            // All of a bundle's images are in its CSV, so only then does a gap matter.
            found.gaps.extend(gap);
        }

        for shipped in objects.iter().filter(|object| !pod_specs(object).is_empty()) {
            let live = self.live_workload(shipped, &install.namespace, &mut found).await?;
            found.search(live.as_ref().unwrap_or(shipped), None);
        }
        for hook in &hooks {
            found.search(hook, Some(Role::Hook));
        }
        Ok(found)
    }

    async fn add_related(&self, install: &Installed, csv: &Csv, offers: &mut Offers, found: &mut Found) {
        let bundle = &csv.metadata.name;
        let object = format!("{}/{bundle}", kind::CSV.kind);

        for related in csv.spec.rest.get("relatedImages").map(|listed| listed.list("")).unwrap_or_default() {
            found.add(related.text("/image"), Role::Related, &object);
        }

        // A catalog may list more than the CSV does, but the operator cannot know of those. Missing them is no gap.
        if let Some(listed) = offers.of(self, install).await
            && let Ok(graph) = self.graph(listed, Some(bundle)).await
        {
            for image in graph.related_images(bundle) {
                found.add(&image, Role::Related, &object);
            }
        }
    }

    async fn live_workload(&self, shipped: &Value, home: &str, found: &mut Found) -> Result<Option<Value>> {
        let Some(kind) = self.kind_of(shipped).await? else {
            return Ok(None);
        };
        let key = olm_policy::access::writes::placed(&kind, shipped, home);

        match self.client.get(&kind, &key).await {
            Err(error) if error.is_forbidden() => {
                found.gaps.insert(format!("you may not read {} {key}, so its images are listed as shipped", kind.kind));
                Ok(None)
            }
            live => Ok(live?),
        }
    }
}

#[cfg(test)]
mod tests {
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
