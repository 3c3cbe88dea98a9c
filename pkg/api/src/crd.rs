//! The CRDs, generated from the types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{Json, Kind, builtin::ConditionStatus, json::merge, kind};
use crate::{catalogsource, csv, demo, installplan, operator, operatorgroup, subscription};

mod v1;

/// Every CRD that the daemon serves, by name.
pub fn all() -> Vec<Value> {
    let levels = json!({"enum": ["", "Normal", "Debug", "Trace", "TraceAll"], "default": "Normal"});
    let keyed = |keys: &[&str]| json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys});
    let settings = json!({"type": "object", "nullable": true});
    let duration = json!({"pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$", "maxLength": 32});
    let generation_keys = ["group", "resource", "namespace", "name"];
    vec![
 v1::catalog(), v1::extension(),
        Builder::new::<catalogsource::Spec, catalogsource::Status>(&kind::CATALOG_SOURCE, &["catsrc"])
            .require("", &["spec"])
            .require("spec", &["sourceType"])
            .refine("spec.grpcPodConfig.securityContextConfig", json!({"enum": ["legacy", "restricted"]}))
            .columns(&[
                ("Display", ".spec.displayName"),
                ("Type", ".spec.sourceType"),
                ("Publisher", ".spec.publisher")]).column("Age", "date", ".metadata.creationTimestamp").condition_column("Ready")
            .finish(&[]),
        Builder::new::<csv::Spec, csv::Status>(&kind::CSV, &["csv", "csvs"])
            .require("", &["spec"])
            .require("spec", &["install"])
            .require("spec.install", &["strategy"])
            .refine("spec.webhookdefinitions.*.containerPort", json!({"default": 443, "minimum": 1, "maximum": 65535}))
            .refine(
                "spec.webhookdefinitions.*.type",
                json!({"enum": [csv::VALIDATING, csv::MUTATING, csv::CONVERSION]}),
            )
            .columns(&[("Display", ".spec.displayName"), ("Version", ".spec.version"), ("Release", ".spec.release")])
            .columns(&[("Replaces", ".spec.replaces"), ("Phase", ".status.phase")])
            .finish(&[]),
        with_second_version(Builder::new::<demo::Spec, demo::Status>(&kind::DEMO, &[])
            .require("", &["spec"])
            .refine("spec.managementState", json!({"pattern": "^(Managed|Unmanaged|Force|Removed)$"}))
            .refine("spec.logLevel", levels.clone())
            .refine("spec.operatorLogLevel", levels)
            .refine("spec.observedConfig", settings.clone())
            .refine("spec.unsupportedConfigOverrides", settings)
            .refine(
                "status.latestAvailableRevision",
                json!({"x-kubernetes-validations": [{"rule": "self >= oldSelf"}]}),
            )
            .refine("status.conditions", keyed(&["type"]))
            .require("status.conditions.*", &["type", "status", "lastTransitionTime"])
            .refine("status.conditions.*.type", json!({"maxLength": 316}))
            .refine("status.conditions.*.status", json!({"enum": ["True", "False", "Unknown"]}))
            .refine("status.generations", keyed(&generation_keys))
            .require("status.generations.*", &generation_keys)
            .column("State", "string", ".spec.managementState")
            .condition_column("Available") .column("Age", "date", ".metadata.creationTimestamp") .finish(&[])),
        Builder::new::<installplan::Spec, installplan::Status>(&kind::INSTALL_PLAN, &["ip"])
            .require("", &["spec"])
            .require("spec", &["approval", "approved", "clusterServiceVersionNames"])
            .columns(&[("CSV", ".spec.clusterServiceVersionNames[0]"), ("Approval", ".spec.approval")])
            .column("Approved", "boolean", ".spec.approved")
            .finish(&[]),
        Builder::new::<operator::ConfigSpec, ConditionStatus>(&kind::OLM_CONFIG, &[]).finish(&[]),
        Builder::new::<operator::ConditionSpec, operator::OperatorConditionStatus>(&kind::OPERATOR_CONDITION, &["condition"])
            .finish(&["v1"]),
        Builder::new::<operatorgroup::Spec, operatorgroup::Status>(&kind::OPERATOR_GROUP, &["og"])
            .refine("spec", json!({"default": {"upgradeStrategy": "Default"}}))
            .refine(
                "spec.upgradeStrategy",
                json!({"default": "Default", "enum": ["Default", "TechPreviewUnsafeFailForward"]}),
            )
            .finish(&["v1alpha2"]),
        Builder::new::<operator::OperatorSpec, operator::OperatorStatus>(&kind::OPERATOR, &[]).finish(&[]),
        Builder::new::<subscription::Spec, subscription::Status>(&kind::SUBSCRIPTION, &["sub", "subs"])
            .require("", &["spec"])
            .require("spec", &["name", "source", "sourceNamespace"])
            .columns(&[("Package", ".spec.name"), ("Source", ".spec.source"), ("Channel", ".spec.channel")]).condition_column("Ready")
.refine("spec.version", version_range())
.refine("spec.onFailure", json!({"enum": ["Retry", "Rollback"]}))
.refine("spec.drift", json!({"enum": ["Ignore", "Repair"]}))
.refine("spec.rollback.stabilityPeriod", duration.clone())
.refine("spec.rollback.deadline", duration)
.refine("spec.rollback", rule("duration(has(self.stabilityPeriod) ? self.stabilityPeriod : '1m') < duration(has(self.deadline) ? self.deadline : '5m')", "stabilityPeriod (default 1m) must be shorter than deadline (default 5m)"))
.refine("spec.config.replicas", json!({"minimum": 0}))
.refine("spec.config.priorityClassName", subdomain())
.require("spec.config.imagePullSecrets.*", &["name"])
.refine("spec.config.imagePullSecrets.*.name", subdomain())
            .finish(&[]),
    ]
}

/// The CRDs to apply to a cluster. Beside upstream's OLM v1, its two kinds stay its own.
pub fn own(has_upstream_v1: bool) -> Vec<Value> {
    all().into_iter().filter(|crd| !has_upstream_v1 || crd["spec"]["group"] != kind::CLUSTER_CATALOG.group()).collect()
}

/// Adds Demo's grouped version, whose fields have the schemas of those that they stand for.
fn with_second_version(mut crd: Value) -> Value {
    let mut version = crd["spec"]["versions"][0].clone();
    let spec = version.slot(&["schema", "openAPIV3Schema", "properties", "spec"]);
    let flat = spec["properties"].take();
    for (name, path) in demo::MOVES {
        *spec.slot(&path.iter().flat_map(|key| ["properties", key]).collect::<Vec<_>>()) = flat[name].clone();
    }
    ["logging", "config"]
        .into_iter()
        .for_each(|group| merge(&mut spec["properties"][group], &json!({"type": "object", "default": {}})));
    merge(&mut version, &json!({"name": demo::V2, "storage": false}));
    version["additionalPrinterColumns"][0]["jsonPath"] = ".spec.state".into();
    crd["spec"]["versions"].items().push(version);
    crd["spec"]["conversion"] = demo::conversion();
    crd
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"x-kubernetes-validations": [{"rule": rule, "message": message}]})
}

fn subdomain() -> Value {
    json!({"pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$", "maxLength": 253})
}

fn version_range() -> Value {
    let term = r"(=|!=|>|<|>=|=>|<=|=<|~|~>|\^)? *v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?";
    let mut schema = rule(
        &format!(r"self.matches(r'^ *({term}(( +| *, *| *\|\| *){term})*)? *$')"),
        "must be a version or a range, such as 1.4.2, ~1.4 or >=1.2 <2",
    );
    schema["maxLength"] = 64.into();
    schema
}

struct Builder {
    kind: Kind,
    short_names: &'static [&'static str],
    schema: Value,
    columns: Vec<Value>,
}

impl Builder {
    fn new<Spec: JsonSchema, Status: JsonSchema>(kind: &Kind, short_names: &'static [&'static str]) -> Self {
        let schema = json!({"type": "object", "properties": {
            "apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"},
            "spec": schema_of::<Spec>(), "status": schema_of::<Status>(),
        }});
        Self { kind: kind.clone(), short_names, schema, columns: Vec::new() }
    }

    /// Adds keywords to the schema at a dotted path, where `*` is a list's items.
    fn refine(mut self, path: &str, keywords: Value) -> Self {
        let parts = path.split('.').filter(|part| !part.is_empty());
        let steps: Vec<_> =
            parts.flat_map(|part| if part == "*" { vec!["items"] } else { vec!["properties", part] }).collect();
        merge(self.schema.slot(&steps), &keywords);
        self
    }

    fn require(self, path: &str, fields: &[&str]) -> Self {
        self.refine(path, json!({"required": fields}))
    }

    fn column(mut self, name: &str, kind: &str, path: &str) -> Self {
        self.columns.push(json!({"name": name, "type": kind, "jsonPath": path}));
        self
    }

    fn condition_column(self, kind: &str) -> Self {
        self.column(kind, "string", &format!(".status.conditions[?(@.type==\"{kind}\")].status"))
    }

    fn columns(self, columns: &[(&str, &str)]) -> Self {
        columns.iter().fold(self, |builder, (name, path)| builder.column(name, "string", path))
    }

    /// Older versions share the schema, so that a write through one prunes nothing.
    fn finish(self, older: &[&str]) -> Value {
        let Self { kind, short_names, schema, columns } = self;
        let version = |name: &str| {
            json!({"name": name, "served": true, "storage": name == kind.version(), "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": (!columns.is_empty()).then_some(&columns)})
        };
        let versions: Vec<_> = [kind.version()].iter().chain(older).map(|name| version(name)).collect();
        let mut crd = json!({
            "apiVersion": kind::CRD.api_version, "kind": kind::CRD.kind, "metadata": {"name": kind.crd_name()},
            "spec": {"group": kind.group(), "scope": if kind.namespaced { "Namespaced" } else { "Cluster" }, "versions": versions,
                "names": {"kind": kind.kind, "listKind": format!("{}List", kind.kind), "plural": kind.plural,
                    "singular": kind.kind.to_lowercase(), "shortNames": (!short_names.is_empty()).then_some(short_names),
                    "categories": (kind.group() == kind::CSV.group()).then_some(["olm"])}},
        });
        crate::json::drop_nulls(&mut crd);
        crd
    }
}

pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    structural(&settings.into_generator().into_root_schema_for::<T>().to_value())
}

/// Keeps only what a structural schema may say. An untyped part keeps whatever it is given.
fn structural(schema: &Value) -> Value {
    let kind = schema["type"].as_str().or(schema["type"][0].as_str());
    let mut out = json!({"description": schema["description"], "type": kind, "format": schema["format"]});
    if let Some(properties) = schema["properties"].as_object() {
        out["properties"] = properties.iter().map(|(name, field)| (name.clone(), structural(field))).collect();
    }
    for key in ["items", "additionalProperties"] {
        if schema[key].is_object() || (key == "items" && kind == Some("array")) {
            out[key] = structural(&schema[key]);
        }
    }
    if kind.is_none() || schema["additionalProperties"] == true {
        out["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_crd_fits_the_annotation_of_a_client_side_apply() {
        assert_eq!(all().len(), 11);
        for crd in all() {
            assert!(crd.to_string().len() < 128 << 10, "{}", crd["metadata"]["name"]);
        }
    }

    #[test]
    fn a_csv_keeps_the_fields_that_we_do_not_read() {
        let schema = schema_of::<csv::Spec>();
        assert_eq!(schema["x-kubernetes-preserve-unknown-fields"], true);
        let spec = json!({"icon": [{"mediatype": "image/png"}], "installModes": [{"type": "OwnNamespace", "supported": false}]});
        assert_eq!(crate::json::of(&crate::json::decode::<csv::Spec>(&spec).unwrap()), spec);
    }
}
