//! Turns bundles and configuration into Kubernetes objects. Nothing here does I/O.
//!
//! Much of the output is hashed into fingerprints and names that clusters already hold. A change to a single byte of
//! it can restart users' operators or rename their roles.
//!
//! Objects are untyped JSON wherever they hold a part of a bundle, so that fields which this version does not know
//! still reach the cluster.
//!
//! | Module | What it makes |
//! |---|---|
//! | [`steps`] | The steps of an InstallPlan, from a bundle. |
//! | [`deployment`], [`config`] | An operator's Deployments, with a Subscription's `spec.config` laid over them. |
//! | [`permissions`], [`roles`] | The RBAC of an operator, and that of its users and its OperatorGroup. |
//! | [`serving`] | The Services, webhook configurations and APIServices through which an operator is called. |
//! | [`extension`] | All of those for a ClusterExtension. |
//! | [`chart`] | What Helm adds to a chart: its merged values, and the marks of its release. |
//! | [`copy`], [`crd`], [`group`] | Copied CSVs, the annotations of shared CRDs, and OperatorGroup membership. |
//! | [`convert`] | Current manifests, from those of API versions that Kubernetes no longer serves. |
//! | [`changes`], [`schema`] | A summary of what a bundle changes, and a check of a resource against a CRD. |
//! | [`removed_apis`] | The table of the API versions that Kubernetes removes. |
//! | [`record`] | The Secrets that hold a revision record. |
//! | [`hash`] | The hashes in upstream's names and labels. |

pub mod changes;
pub mod chart;
pub mod config;
pub mod convert;
pub mod copy;
pub mod crd;
pub mod deployment;
pub mod extension;
pub mod group;
pub mod hash;
pub mod permissions;
pub mod record;
pub mod removed_apis;
pub mod roles;
pub mod schema;
pub mod serving;
pub mod steps;

use olm_api::{Csv, Json, Key, Kind, Meta, StringMap, json, kind, labels};
use serde_json::Value;

/// An object of a kind, from its metadata and its other top-level fields. Whatever is `null` is left out.
pub fn object(kind: &Kind, metadata: Meta, mut fields: Value) -> Value {
    *fields.slot(&["apiVersion"]) = json::of(&kind.api_version);
    *fields.slot(&["kind"]) = json::of(&kind.kind);
    *fields.slot(&["metadata"]) = json::of(&metadata);

    json::drop_nulls(&mut fields);
    fields
}

/// Metadata with a name and labels.
pub fn meta(key: Key, labels: StringMap) -> Meta {
    Meta { namespace: key.namespace, name: key.name, labels, ..Meta::default() }
}

/// The metadata of an object in a CSV's namespace, which is deleted with the CSV.
pub fn beside(csv: &Csv, name: &str) -> Meta {
    let mut labels = labels::managed();
    labels.extend(labels::components(&csv.metadata));

    let owner_references = vec![csv.metadata.as_owner(&kind::CSV)];
    Meta { owner_references, ..meta(Key::new(&csv.metadata.namespace, name), labels) }
}

/// The labels that tie an object to a CSV and to its Operator.
pub fn owned_labels(csv: &Meta) -> StringMap {
    let mut labels = labels::owned_by(&kind::CSV, &csv.key());
    labels.extend(labels::components(csv));
    labels
}

/// The CSV `hooks/easel.v1.0.0` with a spec, for this crate's tests.
#[cfg(test)]
fn sample(spec: Value) -> Csv {
    let metadata = serde_json::json!({"name": "easel.v1.0.0", "namespace": "hooks", "uid": "u"});
    json::decode(&serde_json::json!({"metadata": metadata, "spec": spec})).unwrap()
}
