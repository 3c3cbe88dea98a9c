//! Turns the manifests of a bundle into the objects to write, for an InstallPlan and for drift repair alike.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use olm_api::{Csv, Json, Key, Kind, Meta, builtin::Crd, installplan::Step, json, kind, labels};
use olm_policy::footprint;
use olm_render::{convert, crd::alongside, steps};
use olm_runtime::{Client, Store};
use serde_json::{Value, json};

use super::{Installer, Origin, Wanted, certificate};
use crate::cluster::Csvs;

/// Which object of which bundle a manifest is. A step says this too, since its manifest may leave parts of it out.
#[derive(Clone, Copy)]
pub struct Shipped<'a> {
    /// The name of the bundle's CSV.
    bundle: &'a str,
    group: &'a str,
    version: &'a str,
    /// As a step has it, which tells a bundle's own Secret from a catalog's pull secret.
    kind: &'a str,
    name: &'a str,
}

impl<'a> Shipped<'a> {
    pub fn of_manifest(bundle: &'a str, manifest: &'a Value) -> Self {
        let (group, version) = kind::split_api_version(manifest.text("/apiVersion"));
        Self { bundle, group, version, kind: steps::step_kind(manifest), name: manifest.text("/metadata/name") }
    }

    pub fn of_step(step: &'a Step) -> Self {
        let resource = &step.resource;

        Self {
            bundle: &step.resolving,
            group: &resource.group,
            version: &resource.version,
            kind: &resource.kind,
            name: &resource.name,
        }
    }
}

/// A manifest with its `apiVersion` and name, and only the metadata that a bundle may decide.
pub struct Prepared {
    pub object: Value,
    /// The `apiVersion` that it had, if Kubernetes no longer serves that.
    pub converted_from: Option<String>,
}

/// Turns manifests into objects for an [`Installer`]. [`Self::wanted`] does that in one go. A caller that has checks to
/// make in between calls [`Self::prepare`], then [`Self::locate`], then [`Self::place`].
pub struct BundleObjects {
    pub client: Client,
    pub csvs: Csvs,
    pub crds: Arc<Store<Crd>>,
    pub catalog_namespace: String,
    /// Whether manifests of API versions that Kubernetes no longer serves are converted.
    pub converts_legacy_manifests: bool,
}

impl BundleObjects {
    /// The object that a manifest asks for, marked as that of `csv`. `None` if the cluster lacks its optional API.
    pub async fn wanted(
        &self,
        installer: &Installer,
        shipped: Shipped<'_>,
        manifest: &Value,
        csv: Option<&Csv>,
    ) -> Result<Option<Wanted>> {
        let object = self.prepare(&installer.claimant().namespace, shipped, manifest)?.object;
        let Some(kind) = self.locate(shipped, &object).await? else {
            return Ok(None);
        };

        Ok(Some(self.place(installer, shipped, kind, object, csv).await?))
    }

    /// Whether a CRD serves the object's kind.
    pub fn is_served(&self, shipped: Shipped) -> bool {
        let defines_kind = |crd: &Crd| crd.spec.group == shipped.group && crd.spec.names.kind == shipped.kind;

        self.crds.any(|crd| defines_kind(crd) && crd.is_established() && crd.serves(shipped.version))
    }

    /// The part of the stated metadata that is kept, with the label that marks the object as managed.
    fn metadata(&self, namespace: &str, shipped: Shipped, stated: Meta) -> Result<Meta> {
        let Meta { name, mut labels, mut annotations, mut owner_references, .. } = stated;
        let name = if name.is_empty() { shipped.name.to_owned() } else { name };

        // A plan that a client wrote names an owning CSV with no UID. Other owners are leftovers of an export.
        owner_references
            .retain(|owner| owner.kind == kind::CSV.kind && owner.uid.is_empty() && owner.name != shipped.bundle);
        for owner in &mut owner_references {
            let csv = self.csvs.find(namespace, &owner.name);
            let csv = csv.with_context(|| format!("the owner {} of {name} is not found", owner.name))?;
            owner.uid = csv.metadata.uid.clone();
        }

        // The daemon writes a tenant's CRDs, so it must not copy onto them the marks that say whose they are.
        if shipped.kind == kind::CRD.kind {
            labels.retain(|key, _| !key.starts_with(labels::OWNER) && key != olm_api::extension::OWNER_NAME);
        }
        annotations.retain(|key, _| !key.starts_with(labels::ALONGSIDE_PREFIX) && key != labels::REPLACEABLE);
        labels.extend(labels::managed());

        Ok(Meta { name, labels, annotations, owner_references, ..Meta::default() })
    }

    /// Checks that a bundle may hold the manifest, and takes out what a bundle may not decide.
    pub fn prepare(&self, namespace: &str, shipped: Shipped, manifest: &Value) -> Result<Prepared> {
        let allowed = steps::allowed(shipped.kind)
            .with_context(|| format!("a bundle may not hold a {} ({})", shipped.kind, shipped.name))?;

        let mut object = manifest.clone();

        // This gives the manifest empty metadata if it has none.
        object.slot(&["metadata"]).fields();
        let stated = json::decode(&object["metadata"]).with_context(|| format!("{} {}", shipped.kind, shipped.name))?;

        object.unset("status");
        json::merge(
            &mut object,
            &json!({"apiVersion": api_version(shipped, manifest, &allowed), "kind": allowed.kind}),
        );
        *object.slot(&["metadata"]) = json::of(&self.metadata(namespace, shipped, stated)?);

        let converted_from = if self.converts_legacy_manifests { convert::modernize(&mut object) } else { None };
        Ok(Prepared { object, converted_from })
    }

    /// Where the API server keeps the object. `None` if its API is optional, and the cluster lacks it.
    pub async fn locate(&self, shipped: Shipped<'_>, object: &Value) -> Result<Option<Kind>> {
        let api_version = object.text("/apiVersion");
        let kind_name = object.text("/kind");

        if let Some(kind) = self.client.discover(api_version, kind_name).await? {
            return Ok(Some(kind));
        }

        // Discovery lags a new CRD by moments, so an API that a CRD serves is retried and not skipped.
        let is_optional = steps::allowed(kind_name).is_some_and(|allowed| allowed.optional);
        if is_optional && !self.is_served(shipped) {
            return Ok(None);
        }
        bail!(
            "api-server resource not found installing {kind_name} {}: GroupVersionKind {api_version}, Kind={kind_name} not found on the cluster",
            shipped.name
        )
    }

    /// Places an object in the install's namespace, and marks it as that of `csv`.
    pub async fn place(
        &self,
        installer: &Installer,
        shipped: Shipped<'_>,
        kind: Kind,
        mut object: Value,
        csv: Option<&Csv>,
    ) -> Result<Wanted> {
        if kind.namespaced {
            *object.slot(&["metadata", "namespace"]) = installer.claimant().namespace.as_str().into();
        }

        // In a plan of upstream's, a step of this kind copies a pull secret from the catalog namespace.
        if shipped.kind == kind::SECRET.kind {
            let key = Key::new(&self.catalog_namespace, shipped.name);
            let original: Value =
                installer.client().get(&kind, &key).await?.with_context(|| format!("Secret {key} is not found"))?;

            json::merge(&mut object, &json!({"type": original["type"], "data": original["data"]}));
        }

        if kind == kind::CRD {
            certificate::drop_placeholder(&mut object);
        }

        let mut conversion = None;
        if let Some(csv) = csv {
            conversion = footprint::conversion(csv, &kind, &object);

            // A CSV that has yet to be created cannot be referred to. Its objects are then only being checked.
            if !csv.metadata.uid.is_empty() && kind != kind::SUBSCRIPTION && kind != kind::CSV {
                let marks = marks(&kind, &object, &csv.metadata);
                json::merge(object.slot(&["metadata"]), &marks);
            }
        }

        Ok(Wanted { conversion, ..Wanted::new(kind, object, Origin::Bundle) })
    }
}

/// The version that the manifest or its step states, unless that is of another group than the kind's own.
fn api_version(shipped: Shipped, manifest: &Value, allowed: &steps::Allowed) -> String {
    if allowed.kind == kind::CSV.kind {
        return allowed.api_version.into();
    }

    let group = |api_version: &str| kind::split_api_version(api_version).0.to_owned();
    let of_shipped = kind::api_version(shipped.group, shipped.version);

    [manifest.text("/apiVersion"), &of_shipped]
        .into_iter()
        .find(|stated| !stated.is_empty() && group(stated) == group(allowed.api_version))
        .unwrap_or(allowed.api_version)
        .into()
}

/// The metadata that marks an object as a CSV's.
fn marks(kind: &Kind, object: &Value, csv: &Meta) -> Value {
    let (alongside_key, alongside_value) = alongside(&csv.key());
    let components = labels::components(csv);

    if *kind == kind::CRD {
        json!({"labels": components, "annotations": {alongside_key: alongside_value}})
    } else if kind.namespaced {
        json!({"labels": components, "ownerReferences": [csv.as_owner(&kind::CSV)]})
    } else if object["metadata"]["labels"][labels::OWNER].is_null() {
        json!({"labels": olm_render::owned_labels(csv), "annotations": {alongside_key: alongside_value}})
    } else {
        json!({"labels": components})
    }
}
