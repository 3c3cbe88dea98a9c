//! The annotations that say which CSVs' bundles brought a CRD, or another object that several may share.

use olm_api::{Key, labels};

use crate::hash;

/// The annotation that says a CSV's bundle brought an object.
pub fn alongside(csv: &Key) -> (String, String) {
    (format!("{}{}", labels::ALONGSIDE_PREFIX, hash::fnv(&csv.to_string())), csv.to_string())
}

/// The CSVs whose bundles brought an object.
pub fn installed_alongside(annotations: &olm_api::StringMap) -> Vec<Key> {
    let values = annotations.iter().filter(|(key, _)| key.starts_with(labels::ALONGSIDE_PREFIX));
    values.filter_map(|(_, value)| value.split_once('/')).map(|(namespace, name)| Key::new(namespace, name)).collect()
}
