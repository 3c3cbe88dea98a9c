//! Finds the cached Namespaces that a selector may match, without decoding all of them.

use std::sync::Arc;

use olm_api::{StringMap, builtin::Partial, labels, selector::Selector};
use olm_runtime::Store;

use super::index;

/// Kubernetes gives each namespace this label, with its name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Labels that nearly every namespace has with a value of its own are left out, as their keys would take much memory.
fn label_keys(pairs: &StringMap) -> impl Iterator<Item = String> {
    let indexed =
        pairs.iter().filter(|(label, _)| *label != NAME_LABEL && !label.starts_with(labels::GROUP_UID_PREFIX));
    indexed.map(|(label, value)| format!("label:{label}={value}"))
}

/// A Namespace is also found by its labels.
pub(super) fn index_keys(namespace: &Partial) -> Vec<String> {
    let mut keys = index::common_keys(namespace);
    keys.extend(label_keys(&namespace.metadata.labels));
    keys
}

/// The namespaces that a selector matches, and perhaps others, in the order of their names.
pub fn candidates(namespaces: &Store<Partial>, selector: &Selector) -> Vec<Arc<Partial>> {
    if let Some(name) = selector.match_labels.get(NAME_LABEL) {
        return Vec::from_iter(namespaces.find("", name));
    }

    match label_keys(&selector.match_labels).next() {
        Some(key) => namespaces.indexed(&key),
        None => namespaces.all(),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::Meta;

    use super::*;

    #[test]
    fn a_namespace_is_found_by_the_labels_that_people_gave_it() {
        let mut metadata = Meta::default();
        metadata.labels.insert("team".into(), "red".into());
        metadata.labels.insert(NAME_LABEL.into(), "app".into());
        metadata.labels.insert(format!("{}1234", labels::GROUP_UID_PREFIX), String::new());

        assert_eq!(index_keys(&Partial { metadata }), ["label:team=red"]);
    }
}
