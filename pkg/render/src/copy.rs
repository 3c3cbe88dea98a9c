//! The copy of a CSV that tells a namespace which operator serves it.

use olm_api::{Csv, Meta, csv::Reason, labels};

use crate::hash;

/// The copy, without a namespace. Its fingerprint covers all of it.
pub fn render(source: &Csv) -> Csv {
    let mut copy = Csv { metadata: copied_metadata(&source.metadata), ..source.clone() };

    let namespace = &source.metadata.namespace;
    copy.status.reason = Some(Reason::Copied);
    copy.status.message = format!("The operator is running in {namespace} but is managing this namespace");

    let fingerprint = hash::of_json(&copy);
    copy.metadata.annotations.insert(labels::FINGERPRINT.into(), fingerprint);
    copy
}

fn copied_metadata(source: &Meta) -> Meta {
    // A copy is no component of the source's Operator.
    let mut labels = source.labels.clone();
    labels.retain(|key, _| !key.starts_with(labels::COMPONENT_PREFIX));
    labels.insert(labels::COPIED_FROM.into(), source.namespace.clone());

    // The users of one target namespace are not told of the others.
    let mut annotations = source.annotations.clone();
    annotations.remove(labels::TARGETS);
    annotations.remove(labels::LAST_APPLIED);

    Meta { name: source.name.clone(), labels, annotations, ..Meta::default() }
}
