//! The images that installed operators run, or may run.
//!
//! A workload is read from the cluster, since overrides, mirrors and admission may have changed what was shipped.

use anyhow::Result;
use olm_api::{Csv, Json, Key, field, kind};
use olm_policy::images::{Found, pod_specs};
pub use olm_policy::images::{Mention, Role};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    OlmApi, Session,
    contents::{Contents, Offers},
    installed::Installed,
};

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
