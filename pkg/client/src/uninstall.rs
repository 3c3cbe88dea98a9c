//! Removes an operator. Its CRDs and their resources stay unless they are to be purged.
//!
//! A removal is first planned, which writes nothing. `execute` then deletes only what that plan listed.

mod execute;
mod kept;

use std::collections::BTreeSet;

use anyhow::Result;
pub use execute::{Awaited, Report};
use olm_api::{
    Key, Kind, Meta,
    builtin::{Crd, Deployment},
    extension::{OWNER_NAME, PURGE},
    field, kind, labels,
};
use olm_policy::{
    census::{Census, Claimant},
    providers,
    removal::{self, CrdRemoval, Depth, Reason, Scope},
};
use olm_render::hash;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Session, installed::Installed, packages::Api, words::count};

/// How much is removed with an operator.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Extent {
    /// Also deletes its custom resources and its CRDs.
    pub purge: bool,
    /// Also removes what was installed only for this operator.
    pub dependencies: bool,
    /// Runs none of a chart's delete hooks.
    #[serde(rename = "skipHooks")]
    pub skip_hooks: bool,
}

/// All that an uninstall would do.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub removes: Vec<String>,
    pub keeps: Vec<String>,
    pub unneeded: Vec<String>,
    pub needed_by: Vec<String>,
    /// Why [`Self::needed_by`] may be incomplete.
    pub caveat: Option<String>,
    /// The number of custom resources of the operator's APIs.
    pub instances: usize,
    /// How many of those are deleted.
    pub purged_instances: usize,
    /// Changes whenever anything else would be deleted.
    pub fingerprint: String,
    #[serde(skip)]
    parts: Vec<Part>,
}

/// One operator that goes.
struct Part {
    install: Installed,
    resources: Vec<Purged>,
    /// The CRDs that go with it.
    crds: Vec<Crd>,
}

/// A custom resource that goes.
struct Purged {
    kind: Kind,
    metadata: Meta,
    object: Value,
}

impl Purged {
    fn new(kind: &Kind, object: Value) -> Self {
        Self { kind: kind.clone(), metadata: Meta::of(&object), object }
    }
}

fn as_resolver_sees(install: &Installed) -> Option<olm_resolver::Installed> {
    match &install.running {
        Some(csv) => Some(olm_resolver::Installed::of(csv, Some(&install.package))),
        None => olm_resolver::Installed::of_bundle_status(install.extension.as_ref()?),
    }
}

fn needs(user: &Installed, used: &Installed) -> bool {
    let is_served = used.running.as_ref().is_some_and(|csv| providers::serves(csv, &user.namespace));
    let is_within_reach =
        is_served || user.namespace == used.namespace || user.extension.is_some() || used.extension.is_some();
    if !is_within_reach {
        return false;
    }

    match (as_resolver_sees(user), as_resolver_sees(used)) {
        (Some(user), Some(used)) => user.needs(&used),
        _ => false,
    }
}

fn serves_other_namespaces(install: &Installed) -> bool {
    let only_its_own = Scope::Namespaces([install.namespace.clone()].into());
    install.running.as_ref().is_some_and(|csv| Scope::of_csv(csv) != only_its_own)
}

/// The Subscription or ClusterExtension, if there is one.
fn request_of(install: &Installed) -> Option<&Meta> {
    let subscription = install.subscription.as_ref().map(|subscription| &subscription.metadata);
    subscription.or(install.extension.as_ref().map(|extension| &extension.metadata))
}

/// The operators that were installed as dependencies, and that nothing needs once `target` has gone.
fn unneeded_after(target: &Installed, others: &[Installed]) -> Vec<Installed> {
    // A provider in another namespace came with some other operator, and may have users of its own.
    let is_dependency = |install: &Installed| {
        install.namespace == target.namespace
            && request_of(install).is_some_and(|request| request.annotations.contains_key(labels::GENERATED_BY))
    };

    let mut staying = others.to_vec();
    let mut unneeded: Vec<Installed> = Vec::new();

    while let Some(index) = staying.iter().position(|install| {
        let was_needed = needs(target, install) || unneeded.iter().any(|user| needs(user, install));
        is_dependency(install) && was_needed && !staying.iter().any(|user| needs(user, install))
    }) {
        unneeded.push(staying.remove(index));
    }
    unneeded
}

fn claimant(install: &Installed) -> Claimant {
    match (&install.extension, &install.running) {
        (Some(extension), _) => {
            Claimant::of_extension(extension, field::text(&install.csv), field::text(&install.version))
        }
        (None, Some(csv)) => Claimant::of_csv(csv),
        (None, None) => Claimant::of_csv_key(&install.key()),
    }
}

impl Removal {
    fn describe_install(&mut self, install: &Installed) {
        let contents = "with its Deployments, RBAC and webhooks";

        if install.subscription.is_some() {
            self.removes.push(format!("Subscription {}", install.key()));
        }
        if let Some(csv) = &install.running {
            self.removes.push(format!("ClusterServiceVersion {}, {contents}", csv.metadata.key()));
        }
        if install.extension.is_some() {
            self.removes.push(format!("ClusterExtension {}, {contents}", install.name));
        }
    }

    fn describe_crd(&mut self, name: &str, resource_count: Option<usize>, outcome: &CrdRemoval) {
        let purged = outcome.purged.len();
        self.instances += resource_count.unwrap_or(0);
        self.purged_instances += purged;

        let Some(reason) = &outcome.kept_because else {
            self.removes.push(format!("CRD {name} and its {}", count(purged, "resource")));
            return;
        };
        if purged > 0 {
            self.removes.push(format!("{} of CRD {name}", count(purged, "resource")));
        }

        let kept = resource_count.map_or("resources".into(), |all| count(all - purged, "resource"));
        self.keeps.push(match reason {
            Reason::NotPurged => format!("CRD {name} and its {kept}"),
            reason => format!("CRD {name} and its {kept}, {reason}"),
        });
    }

    /// A hash of the identity of everything that is deleted.
    fn seal(&mut self) {
        let mut uids = Vec::new();

        for Part { install, resources, crds } in &self.parts {
            uids.extend(request_of(install).map(|request| &request.uid));
            uids.extend(install.running.as_ref().map(|csv| &csv.metadata.uid));
            uids.extend(crds.iter().map(|crd| &crd.metadata.uid));
            uids.extend(resources.iter().map(|resource| &resource.metadata.uid));
        }
        self.fingerprint = hash::of_json(&(uids, &self.needed_by));
    }
}

impl Session {
    /// `None` if they cannot be listed. An empty namespace means all.
    async fn resources_of(&self, kind: &Kind, namespace: &str) -> Option<Vec<Value>> {
        self.client.list(kind, namespace, "").await.ok()
    }

    async fn depth(&self, install: &Installed, extent: Extent) -> Result<Depth> {
        let Some(extension) = &install.extension else {
            return Ok(match &install.running {
                Some(csv) if extent.purge => Depth::Purge(Scope::of_csv(csv)),
                _ => Depth::KeepResources,
            });
        };
        if !extent.purge && extension.metadata.annotation(PURGE) != "true" {
            return Ok(Depth::KeepResources);
        }

        let selector = format!("{OWNER_NAME}={}", extension.owner_labels().remove(OWNER_NAME).unwrap_or_default());
        let deployments: Vec<Deployment> =
            self.list_if_allowed(&kind::DEPLOYMENT, &install.namespace, &selector).await?;

        Ok(Depth::Purge(Scope::of_extension(extension, deployments.first())))
    }

    async fn plan_part(
        &self,
        install: Installed,
        extent: Extent,
        census: &Census,
        removal: &mut Removal,
    ) -> Result<Part> {
        let depth = self.depth(&install, extent).await?;
        let mut resources = Vec::new();
        let mut crds = Vec::new();
        removal.describe_install(&install);

        if let Some(extension) = &install.extension
            && extension.status.install.as_ref().map_or(extension.chart().is_some(), |installed| installed.chart)
        {
            removal.keeps.extend(self.kept_objects(extension).await);
        }

        // A CRD is listed once for each of its versions.
        let mut names = BTreeSet::new();
        let mut apis: Vec<&Api> = install.provides.iter().filter(|api| names.insert(&api.name)).collect();
        apis.sort_by_key(|api| &api.name);

        for api in apis {
            let crd = match self.client.get::<Crd>(&kind::CRD, &Key::cluster(&api.name)).await {
                Ok(Some(crd)) => crd,
                Ok(None) => continue,
                Err(error) if error.is_forbidden() => {
                    resources.extend(self.plan_without_crd(&install, api, &depth, removal).await?);
                    continue;
                }
                Err(error) => return Err(error.into()),
            };

            let kind = crd.stored_kind();
            let objects = self.resources_of(&kind, "").await;
            let listed: Option<Vec<Meta>> = objects.as_ref().map(|objects| objects.iter().map(Meta::of).collect());

            let outcome = removal::of_crd(&claimant(&install), &crd, listed.as_deref(), &depth, census);
            let purged: BTreeSet<&String> = outcome.purged.iter().map(|resource| &resource.uid).collect();

            // A chart may ship resources of its own CRD, which go with its other objects.
            let is_shipped = |resource: &&Meta| {
                claimant(&install).is_named_by(resource)
                    && kept::reason_to_stay(&kind, resource).is_none()
                    && !purged.contains(&resource.uid)
            };
            let shipped: Vec<_> = listed.iter().flatten().filter(is_shipped).collect();
            for resource in &shipped {
                removal.removes.push(format!("{} {}, which the chart ships", kind.kind, resource.key()));
            }
            removal.describe_crd(&api.name, listed.as_ref().map(|all| all.len() - shipped.len()), &outcome);

            let all = objects.into_iter().flatten().map(|object| Purged::new(&kind, object));
            resources.extend(all.filter(|resource| purged.contains(&resource.metadata.uid)));

            if outcome.kept_because.is_none() {
                crds.push(crd);
            }
        }
        Ok(Part { install, resources, crds })
    }

    /// For a user who may not read CRDs, such as the admin of one namespace. The CRD stays, and a purge takes only the
    /// resources in the operator's own namespace.
    async fn plan_without_crd(
        &self,
        install: &Installed,
        api: &Api,
        depth: &Depth,
        removal: &mut Removal,
    ) -> Result<Vec<Purged>> {
        let name = &api.name;
        let namespace = &install.namespace;

        if matches!(depth, Depth::KeepResources) {
            removal.keeps.push(format!("CRD {name} and its resources"));
            return Ok(Vec::new());
        }

        // Only one operator can serve an API in a namespace. If this one does not, the resources may be another's.
        let is_provider = install.runs && install.running.as_ref().is_some_and(|csv| providers::serves(csv, namespace));
        if !is_provider || !removal.needed_by.is_empty() {
            removal.keeps.push(format!("CRD {name} and its resources, which another operator may use"));
            return Ok(Vec::new());
        }

        let api_version = kind::api_version(&api.gvk.group, &api.gvk.version);
        let Some(kind) = self.client.discover(&api_version, &api.gvk.kind).await? else {
            return Ok(Vec::new());
        };

        let objects = if kind.namespaced { self.resources_of(&kind, namespace).await } else { None };
        let Some(objects) = objects else {
            removal.keeps.push(format!("CRD {name} and its resources, {}", Reason::ResourcesUnknown));
            return Ok(Vec::new());
        };

        removal.instances += objects.len();
        removal.purged_instances += objects.len();
        if !objects.is_empty() {
            removal.removes.push(format!("{} of CRD {name} in {namespace}", count(objects.len(), "resource")));
        }
        removal.keeps.push(format!("CRD {name}, which you may not delete"));

        Ok(objects.into_iter().map(|object| Purged::new(&kind, object)).collect())
    }

    /// Writes nothing.
    pub async fn plan_uninstall(&self, target: &Installed, extent: Extent) -> Result<Removal> {
        let mut others = self.installed("").await?;
        others.retain(|other| other.api != target.api || other.key() != target.key());

        let package = |install: &Installed| install.package.clone();
        let unneeded = unneeded_after(target, &others);
        let mut removal = Removal {
            needed_by: others.iter().filter(|other| needs(other, target)).map(package).collect(),
            unneeded: unneeded.iter().map(package).collect(),
            ..Removal::default()
        };

        if serves_other_namespaces(target) {
            removal.caveat = self.out_of_sight("").await?;
        }

        let mut going = vec![target.clone()];
        if extent.dependencies {
            going.extend(unneeded);
        }

        let mut census = self.census().await?;
        for install in going {
            let part = self.plan_part(install, extent, &census, &mut removal).await?;

            // By the turn of its dependencies, this operator no longer uses their CRDs.
            census = census.without(&claimant(&part.install));
            removal.parts.push(part);
        }

        removal.seal();
        Ok(removal)
    }
}
