//! When a CSV's live Deployment is left alone.
//!
//! Writing a Deployment can restart its pods, so that is done only when something that it is rendered from has changed.
//! Its fingerprint annotation is the hash of those inputs.
//!
//! A Deployment that upstream OLM or a ClusterExtension made is *inherited*. Our rendering of it may differ in ways that
//! mean nothing, so it stays as it is until an input changes.

use olm_api::{Json, Meta, builtin::Deployment, kind, labels};
use olm_render::hash;
use serde_json::Value;

/// How the inputs of a live Deployment compare with those of the wanted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inputs {
    Same,
    /// Upstream made it, and left no fingerprint. The present inputs count as its own, and are to be recorded on it.
    Unrecorded,
    /// It was made from other inputs, or not for this CSV.
    Changed,
}

pub fn fingerprint(wanted: &Value) -> &str {
    wanted["metadata"]["annotations"][labels::FINGERPRINT].text("")
}

pub fn compare_inputs(csv: &Meta, live: &Meta, wanted: &Value) -> Inputs {
    if labels::owner(live, &kind::CSV) != Some(csv.key()) {
        return Inputs::Changed;
    }

    match live.annotation(labels::FINGERPRINT) {
        "" => Inputs::Unrecorded,
        recorded if recorded == fingerprint(wanted) => Inputs::Same,
        _ => Inputs::Changed,
    }
}

/// Whether the live Deployment is inherited, and no input has changed since.
///
/// It is known by its spec hash, which differs from ours although the inputs are the same.
pub fn is_inherited(csv: &Meta, live: &Meta, wanted: &Value) -> bool {
    let has_our_spec = wanted["metadata"]["labels"][labels::DEPLOYMENT_HASH] == live.label(labels::DEPLOYMENT_HASH);

    !has_our_spec && live.is_owned_by(csv) && compare_inputs(csv, live, wanted) != Inputs::Changed
}

/// Makes the wanted Deployment keep the pods that an extension runs now. Once written, it counts as inherited.
pub fn inherit_pods(wanted: &mut Value, live: &Deployment) {
    *wanted.slot(&["spec", "template"]) = live.spec["template"].clone();

    let spec_hash = hash::of_json(&wanted["spec"]);
    *wanted.slot(&["metadata", "labels", labels::DEPLOYMENT_HASH]) = spec_hash.into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn csv(name: &str, uid: &str) -> Meta {
        Meta { namespace: "db".into(), name: name.into(), uid: uid.into(), ..Meta::default() }
    }

    fn deployment(owner: &Meta, fingerprint: &str, spec_hash: &str) -> Meta {
        let mut metadata = Meta { labels: labels::owned_by(&kind::CSV, &owner.key()), ..Meta::default() };
        metadata.owner_references.push(owner.as_owner(&kind::CSV));
        metadata.labels.insert(labels::DEPLOYMENT_HASH.into(), spec_hash.into());
        metadata.annotations.insert(labels::FINGERPRINT.into(), fingerprint.into());
        metadata
    }

    #[test]
    fn a_deployment_is_judged_by_its_owner_its_fingerprint_and_its_spec_hash() {
        let own = csv("etcd.v2", "2");
        let older = csv("etcd.v1", "1");
        let namesake = csv("etcd.v2", "0");
        let wanted = json!({"metadata": deployment(&own, "now", "ours")});

        let cases = [
            ("as we wrote it", deployment(&own, "now", "ours"), Inputs::Same, false),
            ("ours, from earlier inputs", deployment(&own, "then", "earlier"), Inputs::Changed, false),
            ("as upstream left it", deployment(&own, "", "theirs"), Inputs::Unrecorded, true),
            ("upstream's, with our fingerprint", deployment(&own, "now", "theirs"), Inputs::Same, true),
            ("the previous version's", deployment(&older, "", "theirs"), Inputs::Changed, false),
            ("a deleted CSV's of this name", deployment(&namesake, "now", "theirs"), Inputs::Same, false),
        ];

        for (case, live, inputs, inherited) in cases {
            assert_eq!(compare_inputs(&own, &live, &wanted), inputs, "{case}");
            assert_eq!(is_inherited(&own, &live, &wanted), inherited, "{case}");
        }
    }

    #[test]
    fn a_deployment_that_keeps_an_extensions_pods_is_inherited_from_then_on() {
        let own = csv("etcd.v2", "2");
        let rendered = json!({"metadata": deployment(&own, "now", "ours"), "spec": {"template": "rendered"}});
        let live = Deployment { spec: json!({"template": "running"}), ..Deployment::default() };

        let mut written = rendered.clone();
        inherit_pods(&mut written, &live);

        assert_eq!(written["spec"]["template"], "running");
        assert!(is_inherited(&own, &Meta::of(&written), &rendered));
    }
}
