//! CRDs are never downgraded. An extension that goes back to an older bundle keeps those of the bundle that it leaves.

use std::sync::Arc;

use olm_api::{Json, builtin::Crd};
use olm_catalog::bundle::{crd_versions, is_crd};
use serde_json::Value;

use super::state::Record;

/// The older operator cannot run on the newer CRD.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it needs version {version} of CRD {crd}, which is no longer served, and CRDs are never downgraded")]
pub struct VersionGone {
    pub crd: String,
    pub version: String,
}

/// Puts the CRDs of the `newer` record in the place of those of the `older` one. `live` finds a CRD in the cluster.
pub fn keep_newer_crds(
    older: &mut Record,
    newer: &Record,
    live: impl Fn(&str) -> Option<Arc<Crd>>,
) -> Result<(), VersionGone> {
    let older_objects = older.manifests.iter_mut().chain(&mut older.rendered);

    for older_crd in older_objects.filter(|object| is_crd(object)) {
        let name = older_crd.text("/metadata/name").to_owned();
        let Some(newer_crd) = find_crd(newer, &name) else {
            continue;
        };

        // What never got as far as the cluster need not be kept.
        let version_count = newer_crd.list("/spec/versions").len();
        let was_written = live(&name).is_some_and(|live| live.spec.versions.len() >= version_count);
        if !was_written {
            continue;
        }

        for version in crd_versions(older_crd) {
            if serves(older_crd, version) && !serves(newer_crd, version) {
                return Err(VersionGone { crd: name, version: version.into() });
            }
        }
        *older_crd = newer_crd.clone();
    }
    Ok(())
}

fn find_crd<'a>(record: &'a Record, name: &str) -> Option<&'a Value> {
    let mut objects = record.manifests.iter().chain(&record.rendered);

    objects.find(|object| is_crd(object) && object.text("/metadata/name") == name)
}

/// A `v1beta1` CRD may name a version without listing it, so a version is served unless it says otherwise.
fn serves(crd: &Value, version: &str) -> bool {
    let is_turned_off = |listed: &Value| listed["name"] == version && listed["served"] == false;

    crd_versions(crd).contains(&version) && !crd.list("/spec/versions").iter().any(is_turned_off)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(versions: Value) -> Value {
        json!({"kind": "CustomResourceDefinition", "metadata": {"name": "widgets"}, "spec": {"versions": versions}})
    }

    fn record(crd: &Value) -> Record {
        Record { manifests: vec![crd.clone()], rendered: Vec::new() }
    }

    #[test]
    fn going_back_keeps_a_newer_crd_that_is_in_the_cluster_and_still_serves_the_old_version() {
        let old = crd(json!([{"name": "v1", "served": true}]));
        let both = crd(json!([{"name": "v1", "served": true}, {"name": "v2", "served": true}]));
        let only_new = crd(json!([{"name": "v1", "served": false}, {"name": "v2", "served": true}]));
        let gone = VersionGone { crd: "widgets".into(), version: "v1".into() };
        let cases = [
            ("the newer CRD was written", &both, &both, Ok(both.clone())),
            ("the newer CRD was never written", &only_new, &old, Ok(old.clone())),
            ("the old version is no longer served", &only_new, &only_new, Err(gone)),
        ];

        for (case, newer, live, expected) in cases {
            let live = Arc::new(serde_json::from_value::<Crd>(live.clone()).unwrap());
            let mut older = record(&old);

            let outcome = keep_newer_crds(&mut older, &record(newer), |_| Some(live.clone()));

            assert_eq!(outcome.map(|()| older.manifests.remove(0)), expected, "{case}");
        }
    }
}
