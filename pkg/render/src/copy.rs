//! The copy of a CSV that tells a namespace which operator serves it.

use olm_api::{Csv, Meta, labels};

use crate::hash;

/// The copy, without a namespace. Its fingerprint covers all of it.
pub fn render(source: &Csv) -> Csv {
    let Meta { name, namespace, labels, annotations, .. } = source.metadata.clone();
    let mut copy = Csv { metadata: Meta { name, labels, annotations, ..Meta::default() }, ..source.clone() };
    copy.metadata.labels.retain(|key, _| !key.starts_with(labels::COMPONENT_PREFIX));
    copy.metadata.annotations.retain(|key, _| key != labels::TARGETS && key != labels::LAST_APPLIED);
    copy.status.reason = Some(olm_api::csv::Reason::Copied);
    copy.status.message = format!("The operator is running in {namespace} but is managing this namespace");
    copy.metadata.labels.insert(labels::COPIED_FROM.into(), namespace);
    let fingerprint = hash::of_json(&copy);
    copy.metadata.annotations.insert(labels::FINGERPRINT.into(), fingerprint);
    copy
}
