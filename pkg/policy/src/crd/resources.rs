//! What replacing a CRD would do to the resources that exist.
//!
//! The caller lists the resources of each [`Inspection`], shows each to a [`Review`], and then asks for its verdict.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{Json, Key, Kind, kind};
use serde_json::Value;

use super::{
    coverage::{self, Room},
    has_conversion_webhook,
};
use crate::Obstacle;

/// The most resources, and the most fields of each, that a message names.
const MAX_NAMED: usize = 10;

/// One version in which the resources must be read.
pub struct Inspection<'a> {
    pub kind: Kind,
    /// It tells a default from a value that somebody set.
    old_schema: &'a Value,
    /// The new schemas that may prune what is read in this version.
    pruning_schemas: Vec<&'a Value>,
    /// The new schema of this version, if it changes and stays served.
    validating_schema: Option<&'a Value>,
    /// Whether resources are stored in this version, before the change or after it.
    is_storage: bool,
}

impl Inspection<'_> {
    /// Whether values may be at stake, so that it is not safe to go on without having read the resources.
    pub fn guards_values(&self) -> bool {
        !self.pruning_schemas.is_empty()
    }

    /// A resource that was written in another version need not be valid in this one, and then the change is not to blame.
    fn judges(&self, resource: &Value) -> bool {
        self.is_storage || olm_render::schema::validate(self.old_schema, resource).is_ok()
    }
}

/// The versions whose resources a change from `live` to `wanted` can affect.
pub fn inspections<'a>(live: &'a Value, wanted: &'a Value) -> Vec<Inspection<'a>> {
    let new_storage = coverage::versions(wanted).iter().find(|version| version["storage"] == true);
    let starts_pruning =
        live["spec"]["preserveUnknownFields"] == true && wanted["spec"]["preserveUnknownFields"] != true;
    let mut inspections = Vec::new();

    for old in coverage::versions(live).iter().filter(|version| version["served"] == true) {
        let name = old.text("/name");
        let old_schema = coverage::schema(old);
        let same_version = coverage::version(wanted, name);

        // With no webhook to move its fields, a resource is stored as it is in the new storage version.
        let stored_as = new_storage.filter(|_| !has_conversion_webhook(wanted) && old["storage"] == true);

        let mut pruning_schemas: Vec<_> = same_version.into_iter().chain(stored_as).map(coverage::schema).collect();
        pruning_schemas.dedup();
        pruning_schemas.retain(|new_schema| starts_pruning || !coverage::keeps_values(new_schema, old_schema));

        let still_served = same_version.filter(|version| version["served"] == true);
        let validating_schema = still_served.map(coverage::schema).filter(|new_schema| *new_schema != old_schema);

        if validating_schema.is_some() || !pruning_schemas.is_empty() {
            let kind = Kind {
                api_version: kind::api_version(live.text("/spec/group"), name).into(),
                kind: live.text("/spec/names/kind").to_owned().into(),
                plural: live.text("/spec/names/plural").to_owned().into(),
                namespaced: false,
            };
            let is_storage = old["storage"] == true || new_storage.is_some_and(|version| version["name"] == name);

            inspections.push(Inspection { kind, old_schema, pruning_schemas, validating_schema, is_storage });
        }
    }
    inspections
}

fn field_schema<'a>(schema: &'a Value, field: &str) -> &'a Value {
    match coverage::room_for(schema, field) {
        Room::Described(described) => described,
        Room::Open | Room::None => &Value::Null,
    }
}

/// Whether the API server would have filled in this value by itself.
fn is_default(schema: &Value, value: &Value) -> bool {
    fn matches(schema: &Value, default: &Value, value: &Value) -> bool {
        let (Value::Object(fields), Value::Object(_)) = (value, default) else {
            return value == default;
        };

        // The fields of a default object get defaults of their own.
        fields.iter().all(|(name, field)| match default.get(name) {
            Some(stated) => matches(field_schema(schema, name), stated, field),
            None => is_default(field_schema(schema, name), field),
        })
    }

    value.is_null() || schema.get("default").is_some_and(|default| matches(schema, default, value))
}

/// Adds the path of each field within `value` that somebody set, and that `new_schema` has no room for.
fn find_lost(old_schema: &Value, new_schema: &Value, value: &Value, path: &str, lost: &mut BTreeSet<String>) {
    if is_default(old_schema, value) {
        return;
    }

    if let Value::Array(items) = value
        && !(coverage::keeps_unknown_fields(new_schema) && new_schema["items"]["properties"].is_null())
    {
        for item in items {
            find_lost(&old_schema["items"], &new_schema["items"], item, &format!("{path}[*]"), lost);
        }
    }

    for (name, field) in value.as_object().into_iter().flatten() {
        let is_exempt = path.is_empty() && (coverage::is_object_header(name) || name == "status");
        if is_exempt {
            continue;
        }

        let field_path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let old_field = field_schema(old_schema, name);

        match coverage::room_for(new_schema, name) {
            Room::Described(new_field) => find_lost(old_field, new_field, field, &field_path, lost),
            Room::None if !is_default(old_field, field) => {
                lost.insert(field_path);
            }
            Room::None | Room::Open => {}
        }
    }
}

/// Whether the install's account could read and change a resource by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Within,
    /// Neither its name nor its values are shown, and the install cannot accept their loss.
    Beyond,
}

/// Whether an admin has accepted that this bundle's CRDs drop values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Refused,
    Accepted,
}

impl Loss {
    /// `annotation` accepts the loss if it has the bundle's name or its version.
    pub fn stated_by(annotation: &str, claimant: &crate::census::Claimant) -> Self {
        let is_version = claimant.version.is_some() && olm_catalog::lenient_version(annotation) == claimant.version;

        if annotation == claimant.bundle || is_version { Self::Accepted } else { Self::Refused }
    }
}

/// What has been found in the resources so far.
#[derive(Default)]
pub struct Review {
    lost_fields: BTreeMap<Key, BTreeSet<String>>,
    loses_beyond_reach: bool,
    first_invalid: Option<String>,
}

impl Review {
    pub fn examine(&mut self, inspection: &Inspection, resource: &Value, reach: Reach) {
        let key = Key::of(resource);

        let mut lost = BTreeSet::new();
        for new_schema in &inspection.pruning_schemas {
            find_lost(inspection.old_schema, new_schema, resource, "", &mut lost);
        }
        match reach {
            _ if lost.is_empty() => {}
            Reach::Within => self.lost_fields.entry(key.clone()).or_default().extend(lost),
            Reach::Beyond => self.loses_beyond_reach = true,
        }

        if self.first_invalid.is_none()
            && let Some(schema) = inspection.validating_schema
            && let Err(fault) = olm_render::schema::validate(schema, resource)
            && inspection.judges(resource)
        {
            let kind = format!("{}, Kind={}", inspection.kind.api_version, inspection.kind.kind);

            self.first_invalid = Some(match reach {
                Reach::Within => {
                    format!("error validating {kind} \"{key}\": updated validation is too restrictive: [].{fault}")
                }
                Reach::Beyond => format!(
                    "error validating {kind}: updated validation is too restrictive for a resource beyond the rights \
                     of this install's account"
                ),
            });
        }
    }

    /// The first resource that the new schema refuses.
    pub fn invalid_resource(&self, crd: &str) -> Option<Obstacle> {
        self.first_invalid.clone().map(|cause| Obstacle::InvalidResource { crd: crd.into(), cause })
    }

    /// The values that would be lost without anybody's consent.
    pub fn data_loss(&self, crd: &str, bundle: &str, loss: Loss) -> Option<Obstacle> {
        let mut named = Vec::new();

        if loss == Loss::Refused {
            for (key, fields) in self.lost_fields.iter().take(MAX_NAMED) {
                let fields: Vec<_> = fields.iter().take(MAX_NAMED).map(String::as_str).collect();
                named.push(format!("{key} ({})", fields.join(", ")));
            }
            if self.lost_fields.len() > MAX_NAMED {
                named.push(format!("{} more", self.lost_fields.len() - MAX_NAMED));
            }
        }
        if self.loses_beyond_reach {
            named.push("resources beyond the rights of this install's account, whose loss it cannot accept".into());
        }

        if named.is_empty() {
            return None;
        }
        Some(Obstacle::DataLoss { crd: crd.into(), bundle: bundle.into(), resources: named.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD that stores v1 and also serves v1alpha1, with the fields that each requires.
    fn crd(required_in_v1: &[&str], required_in_v1alpha1: &[&str]) -> Value {
        let version = |name: &str, required: &[&str]| {
            let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "required": required});
            json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
        };

        json!({"spec": {"versions": [version("v1", required_in_v1), version("v1alpha1", required_in_v1alpha1)]}})
    }

    #[test]
    fn a_version_that_is_not_stored_judges_only_the_resources_that_were_valid_in_it() {
        let resource = json!({"size": 1});
        let cases = [
            ("it never suited v1alpha1", crd(&[], &["old"]), crd(&[], &["old", "size"]), false),
            ("v1alpha1 becomes too strict", crd(&[], &[]), crd(&[], &["new"]), true),
            ("it does not suit the stored version", crd(&["old"], &[]), crd(&["old", "size"], &[]), true),
        ];

        for (case, live, wanted, is_refused) in cases {
            let mut review = Review::default();
            for inspection in inspections(&live, &wanted) {
                review.examine(&inspection, &resource, Reach::Within);
            }

            assert_eq!(review.invalid_resource("widgets").is_some(), is_refused, "{case}");
        }
    }
}
