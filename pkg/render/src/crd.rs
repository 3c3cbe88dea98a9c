//! The annotations that say which CSVs' bundles brought a CRD, or another object that several may share.

use olm_api::{Key, StringMap, labels};

use crate::hash;

/// The key and value of the annotation that says that a CSV's bundle brought an object.
pub fn alongside(csv: &Key) -> (String, String) {
    let value = csv.to_string();
    let key = format!("{}{}", labels::ALONGSIDE_PREFIX, hash::fnv(&value));

    (key, value)
}

/// The CSVs whose bundles brought an object.
pub fn installed_alongside(annotations: &StringMap) -> Vec<Key> {
    let mut csvs = Vec::new();

    for (key, value) in annotations {
        if key.starts_with(labels::ALONGSIDE_PREFIX)
            && let Some((namespace, name)) = value.split_once('/')
        {
            csvs.push(Key::new(namespace, name));
        }
    }
    csvs
}
