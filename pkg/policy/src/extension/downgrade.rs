//! CRDs are never downgraded. An extension that goes back to an older bundle keeps those that the cluster has.

use olm_api::{Json, builtin::Crd, json, kind};
use olm_catalog::bundle::{crd_versions, is_crd};
use serde_json::{Value, json};

use super::state::Record;
use crate::crd::{
    conversion::{self, WebhookNeeded},
    has_conversion_webhook,
};

/// Why the older operator cannot run on the newer CRD.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it needs version {version} of CRD {crd}, which is no longer served, and CRDs are never downgraded")]
    VersionGone { crd: String, version: String },

    #[error(transparent)]
    WebhookNeeded(#[from] WebhookNeeded),
}

/// The names of the CRDs that a record has.
pub fn crd_names(record: &Record) -> Vec<&str> {
    let crds = record.manifests.iter().chain(&record.rendered).filter(|object| is_crd(object));

    crds.map(|crd| crd.text("/metadata/name")).collect()
}

/// Gives the `older` record the definitions of the `live` CRDs.
///
/// They are not taken from the newer record, as its CRD may be the very thing that the API server refused.
pub fn keep_live_crds(older: &mut Record, live: &[Value]) -> Result<(), Refusal> {
    let csv = older.csv().unwrap_or_default();
    let older_objects = older.manifests.iter_mut().chain(&mut older.rendered);

    for older_crd in older_objects.filter(|object| is_crd(object)) {
        let name = older_crd.text("/metadata/name").to_owned();
        let Some(live_crd) = live.iter().find(|crd| crd.text("/metadata/name") == name) else {
            continue;
        };
        let typed: Crd = json::decode(live_crd).unwrap_or_default();

        let known_versions = crd_versions(older_crd);
        for version in &known_versions {
            if serves(older_crd, version) && !typed.serves(version) {
                return Err(Refusal::VersionGone { crd: name, version: (*version).into() });
            }
        }

        let is_converted = csv.spec.converted_crds().any(|converted| *converted == name);
        if !is_converted && !has_conversion_webhook(older_crd) {
            conversion::check_removal(&typed, &known_versions)?;
        }
        *older_crd = with_definition(older_crd, live_crd);
    }
    Ok(())
}

/// A `v1beta1` CRD may name a version without listing it, so a version is served unless it says otherwise.
fn serves(crd: &Value, version: &str) -> bool {
    !crd.list("/spec/versions").iter().any(|listed| listed["name"] == version && listed["served"] == false)
}

/// The older manifest with the live CRD's versions and schemas. The conversion stays the older operator's to provide.
fn with_definition(older: &Value, live: &Value) -> Value {
    let mut spec = live["spec"].clone();
    spec.unset("conversion");

    if let Some(conversion) = older["spec"].get("conversion")
        && older["apiVersion"] == *kind::CRD.api_version
    {
        *spec.slot(&["conversion"]) = conversion.clone();
    }

    json!({"apiVersion": kind::CRD.api_version, "kind": kind::CRD.kind, "metadata": older["metadata"], "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(versions: Value) -> Value {
        json!({
            "apiVersion": kind::CRD.api_version,
            "kind": kind::CRD.kind,
            "metadata": {"name": "widgets"},
            "spec": {"versions": versions},
        })
    }

    #[test]
    fn going_back_keeps_the_live_crd_if_the_older_operator_can_run_on_it() {
        let old = crd(json!([{"name": "v1", "served": true, "storage": true}]));
        let both = crd(json!([{"name": "v1", "served": true}, {"name": "v2", "served": true, "storage": true}]));
        let only_new = crd(json!([{"name": "v1", "served": false}, {"name": "v2", "served": true, "storage": true}]));
        let mut converted = both.clone();
        converted["spec"]["conversion"] = json!({"strategy": "Webhook"});

        let gone = Refusal::VersionGone { crd: "widgets".into(), version: "v1".into() };
        let needed = WebhookNeeded { crd: "widgets".into(), stored_version: "v2".into() };
        let cases = [
            ("the newer CRD was written", both.clone(), Ok(both)),
            ("the newer CRD was never written", old.clone(), Ok(old.clone())),
            ("the old version is no longer served", only_new, Err(gone)),
            ("the old version needs the newer operator's webhook", converted, Err(needed.into())),
        ];

        for (case, live, expected) in cases {
            let mut older = Record { manifests: vec![old.clone()], ..Record::default() };

            let outcome = keep_live_crds(&mut older, &[live]);

            assert_eq!(outcome.map(|()| older.manifests.remove(0)), expected, "{case}");
        }
    }
}
