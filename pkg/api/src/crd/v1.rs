//! The CRDs of OLM v1.

use serde_json::{Value, json};

use super::{Builder, rule, subdomain, version_range};
use crate::{clustercatalog, extension, kind};

fn conditions(builder: Builder) -> Builder {
    let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});
    builder.refine("status.conditions", keyed).require("status.conditions.*", &["type"])
}

pub(super) fn catalog() -> Value {
    let reference = r"^[a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+(:[A-Za-z0-9_][A-Za-z0-9_.-]{0,126}|(:[A-Za-z0-9_.-]+)?@[A-Za-z][A-Za-z0-9+._-]*:[0-9A-Fa-f]{32,})$";
    conditions(Builder::new::<clustercatalog::Spec, clustercatalog::Status>(&kind::CLUSTER_CATALOG, &[]))
        .require("", &["spec"])
        .require("spec", &["source"])
        .require("spec.source", &["type", "image"])
        .require("spec.source.image", &["ref"])
        .refine("spec.source.type", json!({"enum": ["Image"]}))
        .refine("spec.source.image.ref", json!({"maxLength": 1000}))
        .refine(
            "spec.source.image.ref",
            rule(
                &format!("self.matches(r'{reference}')"),
                "must have a host, a path, and a tag or digest, such as quay.io/operatorhubio/catalog:latest",
            ),
        )
        .refine("spec.source.image.pollIntervalMinutes", json!({"minimum": 1}))
        .refine(
            "spec.source.image",
            rule(
                "!has(self.pollIntervalMinutes) || !self.ref.contains('@')",
                "cannot specify pollIntervalMinutes while using digest-based image",
            ),
        )
        .refine("spec.priority", json!({"default": 0}))
        .refine("spec.availabilityMode", json!({"default": "Available", "enum": ["Available", "Unavailable"]}))
        .column("LastUnpacked", "date", ".status.lastUnpacked")
        .condition_column("Serving")
        .column("Age", "date", ".metadata.creationTimestamp")
        .finish(&[])
}

pub(super) fn extension() -> Value {
    let mut builder = conditions(Builder::new::<extension::Spec, extension::Status>(&kind::CLUSTER_EXTENSION, &[]));
    for path in ["spec.namespace", "spec.serviceAccount.name", "spec.source.catalog.packageName"] {
        builder = builder
            .refine(path, subdomain())
            .refine(path, rule("self == oldSelf", &format!("{} is immutable", &path[5..])));
    }
    builder
        .require("", &["spec"])
        .require("spec", &["namespace", "source"])
        .require("spec.serviceAccount", &["name"])
        .require("spec.source", &["sourceType", "catalog"])
        .require("spec.source.catalog", &["packageName"])
        .require("spec.install.preflight", &["crdUpgradeSafety"])
        .require("spec.install.preflight.crdUpgradeSafety", &["enforcement"])
        .require("spec.config", &["configType", "inline"])
        .refine("spec.namespace", json!({"pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "maxLength": 63}))
        .refine("spec.source.sourceType", json!({"enum": ["Catalog"]}))
        .refine("spec.source.catalog.version", version_range())
        .refine("spec.source.catalog.channels", json!({"maxItems": 256}))
        .refine("spec.source.catalog.channels.*", subdomain())
        .refine(
            "spec.source.catalog.upgradeConstraintPolicy",
            json!({"default": "CatalogProvided", "enum": ["CatalogProvided", "SelfCertified"]}),
        )
        .refine("spec.install.preflight.crdUpgradeSafety.enforcement", json!({"enum": ["Strict", "None"]}))
        .refine("spec.install.dependencies", json!({"enum": ["Require", "Install"]}))
        .refine("spec.drift", json!({"enum": ["Ignore", "Repair"]}))
        .refine("spec.config.configType", json!({"enum": ["Inline"]}))
        .refine("spec.config.inline", json!({"type": "object", "minProperties": 1}))
        .refine("spec.progressDeadlineMinutes", json!({"minimum": 10, "maximum": 720}))
        .columns(&[("Installed Bundle", ".status.install.bundle.name"), ("Version", ".status.install.bundle.version")])
        .condition_column("Installed")
        .condition_column("Progressing")
        .column("Age", "date", ".metadata.creationTimestamp")
        .finish(&[])
}
