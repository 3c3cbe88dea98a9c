//! Package manifests in a ConfigMap, which has a YAML list each of CRDs, CSVs and packages.
//!
//! A bundle is a CSV and the CRDs that it owns.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use olm_api::{Json, StringMap};
use serde_json::Value;

use super::convert::{self, Fault};
use crate::{
    Builder, Catalog, Content, Error, Format, Result,
    budget::Budget,
    bundle::{crd_versions, is_crd},
    document,
};

/// Reads a ConfigMap's data.
pub fn load_config_map(data: &StringMap, scratch: &Path) -> Result<Catalog> {
    let budget = Budget::bundle();
    let mut crds = optional_list(&budget, data, "customResourceDefinitions")?.unwrap_or_default();
    let mut csvs = required_list(&budget, data, "clusterServiceVersions")?;
    let packages = required_list(&budget, data, "packages")?;

    fill_in_kinds(&mut csvs, &mut crds);
    let objects = Objects::index(&csvs, &crds);

    let mut builder = Builder::within(&budget, scratch, Format::Converted)?;
    for package in &packages {
        convert::add_package(&mut builder, package, &|csv| objects.bundle(csv, &budget))?;
    }
    builder.finish()
}

/// The objects under one key of a ConfigMap, if it has that key.
fn optional_list(budget: &Budget, data: &StringMap, key: &str) -> Result<Option<Vec<Value>>> {
    let Some(text) = data.get(key) else { return Ok(None) };
    let documents = document::all_within(budget, key, text.as_bytes())?;

    match documents.into_iter().next() {
        None => Ok(Some(Vec::new())),
        Some(Value::Array(items)) if items.iter().all(Value::is_object) => Ok(Some(items)),
        Some(_) => Err(Error::new(key, "it must be a YAML list of objects")),
    }
}

fn required_list(budget: &Budget, data: &StringMap, key: &str) -> Result<Vec<Value>> {
    optional_list(budget, data, key)?.ok_or_else(|| Error::new(key, "the ConfigMap has no such key"))
}

/// The key of a list says what its objects are, so they need not say it themselves.
fn fill_in_kinds(csvs: &mut [Value], crds: &mut [Value]) {
    for csv in csvs {
        csv["kind"] = "ClusterServiceVersion".into();
    }

    for crd in crds {
        if !is_crd(crd) || crd.text("/apiVersion").is_empty() {
            crd["kind"] = "CustomResourceDefinition".into();
            crd["apiVersion"] = "apiextensions.k8s.io/v1beta1".into();
        }
    }
}

/// The objects of a ConfigMap by name. Where a name is repeated, the first counts.
#[derive(Default)]
struct Objects<'a> {
    csvs: BTreeMap<&'a str, &'a Value>,
    /// By name, and then by each version that they define.
    crds: BTreeMap<&'a str, BTreeMap<&'a str, &'a Value>>,
}

impl<'a> Objects<'a> {
    fn index(csvs: &'a [Value], crds: &'a [Value]) -> Self {
        let mut objects = Self::default();

        for csv in csvs {
            objects.csvs.entry(csv.text("/metadata/name")).or_insert(csv);
        }
        for crd in crds {
            let by_version = objects.crds.entry(crd.text("/metadata/name")).or_default();
            for version in crd_versions(crd) {
                by_version.entry(version).or_insert(crd);
            }
        }
        objects
    }

    fn crd(&self, name: &str, version: &str) -> Option<&'a Value> {
        self.crds.get(name)?.get(version).copied()
    }

    fn bundle(&self, csv: &str, budget: &Budget) -> Result<Option<Content>, Fault> {
        let Some(&csv) = self.csvs.get(csv) else { return Ok(None) };

        // A CSV lists a CRD once for each version that it owns.
        let mut manifests = vec![csv];
        let mut included = BTreeSet::new();
        for owned in csv.list("/spec/customresourcedefinitions/owned") {
            let name = owned.text("/name");

            if let Some(crd) = self.crd(name, owned.text("/version"))
                && included.insert(name)
            {
                manifests.push(crd);
            }
        }

        // Any number of CSVs can own one large CRD, so each copy is charged.
        for manifest in &manifests {
            budget.copy(manifest).map_err(Fault::invalid_bundle)?;
        }
        let manifests = manifests.into_iter().cloned().collect();
        Content::new(manifests).map(Some).map_err(Fault::invalid_bundle)
    }
}
