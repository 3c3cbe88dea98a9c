//! The CRDs, which are derived from the types.
//!
//! The spec of each kind derives kube's `CustomResource`, which has the kind's names and printer columns, and generates
//! a `KubeResource` whose only use is to give the CRD. Controllers use our own struct for the kind, which has slim
//! metadata and a status that is always there. The rules of a field are `#[schemars]` and `#[x_kube]` attributes on it.

pub(crate) mod rules;
mod structural;

use kube::CustomResourceExt;
use serde_json::Value;

use crate::{
    Json, catalogsource, clustercatalog, csv, demo, extension, installplan, json, olmconfig, operator,
    operatorcondition, operatorgroup, subscription,
};

/// Every CRD that the daemon serves.
pub fn all() -> Vec<Value> {
    let mut crds = vec![clustercatalog::crd(), extension::crd()];
    crds.extend(all_but_v1());
    crds
}

/// The CRDs to apply to a cluster that runs upstream's OLM v1, whose two kinds stay its own.
pub fn all_but_v1() -> Vec<Value> {
    vec![
        catalogsource::crd(),
        csv::crd(),
        demo::crd(),
        installplan::crd(),
        olmconfig::crd(),
        operatorcondition::crd(),
        operatorgroup::crd(),
        operator::crd(),
        subscription::crd(),
    ]
}

/// A derived CRD, to which a kind adds what kube's attributes cannot say.
pub(crate) struct Derived(Value);

const SCHEMA: &[&str] = &["schema", "openAPIV3Schema"];

impl Derived {
    pub fn of<T: CustomResourceExt>() -> Self {
        Self::from_json(json::of(&T::crd()))
    }

    /// This is apart from [`Self::of`] so that it is compiled once, and not once for each kind.
    fn from_json(mut crd: Value) -> Self {
        let names = crd.slot(&["spec", "names"]);
        *names.slot(&["listKind"]) = format!("{}List", names.text("/kind")).into();

        for version in crd.each_mut("/spec/versions") {
            structural::adjust_root(version.slot(SCHEMA));
        }
        Self(crd)
    }

    /// Allows objects that have no `spec`.
    pub fn with_optional_spec(mut self) -> Self {
        for version in self.versions() {
            version.slot(SCHEMA).unset("required");
        }
        self
    }

    /// Also serves an older version. It shares the schema, so that a write through it prunes nothing.
    pub fn with_older_version(mut self, name: &str) -> Self {
        let mut older = self.0["spec"]["versions"][0].clone();
        *older.slot(&["name"]) = name.into();
        *older.slot(&["storage"]) = false.into();

        self.versions().push(older);
        self
    }

    /// Also serves the version of another type, by way of a conversion.
    pub fn with_converted_version(mut self, mut other: Self, conversion: Value) -> Self {
        self.versions().append(other.versions());
        *self.0.slot(&["spec", "conversion"]) = conversion;
        self
    }

    pub fn finish(self) -> Value {
        self.0
    }

    fn versions(&mut self) -> &mut Vec<Value> {
        self.0.slot(&["spec", "versions"]).items()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{builtin::Crd, kind};

    #[test]
    fn each_crd_fits_the_annotation_of_a_client_side_apply() {
        for crd in all() {
            assert!(crd.to_string().len() < 128 << 10, "{}", crd["metadata"]["name"]);
        }
    }

    #[test]
    fn a_new_object_that_people_wait_on_is_not_observed_yet() {
        for crd in [subscription::crd(), catalogsource::crd(), demo::crd()] {
            for version in crd.list("/spec/versions") {
                let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
                assert_eq!(status["default"], serde_json::json!({"observedGeneration": 0}), "{}", crd["metadata"]);
            }
        }
    }

    #[test]
    fn the_crds_define_exactly_the_served_kinds() {
        let mut defined: Vec<_> = all().iter().map(|crd| json::decode::<Crd>(crd).unwrap().stored_kind()).collect();
        defined.sort();
        let mut served = kind::SERVED.to_vec();
        served.sort();

        assert_eq!(defined, served);
    }
}
