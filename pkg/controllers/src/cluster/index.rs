//! The keys by which a store finds objects without going through all of them.
//!
//! Pass a key to `Store::indexed`. Every store of [`Stores`](super::Stores) has the following, except those of copied
//! CSVs, OperatorGroups and ClusterExtensions, which have only keys of their own.
//!
//! | Key | Finds the objects that |
//! |---|---|
//! | an Operator's label, `operators.coreos.com/<name>` | have that label |
//! | the UID of a CSV | have an owner reference to it |
//! | [`owned_by`] | name one CSV or OperatorGroup in their owner labels |
//! | [`owned_within`] | name any CSV, or any OperatorGroup, of one namespace in their owner labels |
//! | [`copied_from`] | are repeated in target namespaces for the operators of one namespace |
//!
//! A key that only one store has is private to that store's type, which has a method to look it up.

use olm_api::{Key, Kind, Resource, kind, labels};

/// The key of the objects whose labels name this owner.
pub fn owned_by(kind: &Kind, owner: &Key) -> String {
    format!("{}:{owner}", kind.kind)
}

/// The key of the objects whose labels name any owner of this kind in this namespace.
pub fn owned_within(kind: &Kind, namespace: &str) -> String {
    format!("{}:{namespace}", kind.kind)
}

/// The key of the objects that are repeated in target namespaces for the operators of this namespace.
pub fn copied_from(namespace: &str) -> String {
    format!("copied-from:{namespace}")
}

/// The keys that an object of any kind has: those of its Operators and of its owners.
pub fn common_keys<T: Resource>(object: &T) -> Vec<String> {
    let metadata = object.meta();
    let mut keys: Vec<String> = labels::components(metadata).into_keys().collect();

    if let Some(namespace) = metadata.labels.get(labels::COPIED_FROM) {
        keys.push(copied_from(namespace));
    }

    for owner_kind in [kind::CSV, kind::OPERATOR_GROUP] {
        if let Some(owner) = labels::owner(metadata, &owner_kind) {
            keys.push(owned_by(&owner_kind, &owner));
            keys.push(owned_within(&owner_kind, &owner.namespace));
        }
    }

    for owner in &metadata.owner_references {
        if owner.kind == kind::CSV.kind {
            keys.push(owner.uid.clone());
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use olm_api::{Meta, builtin::Partial};

    use super::*;

    #[test]
    fn an_object_is_found_by_its_operator_and_by_its_owners() {
        let csv = Meta { namespace: "db".into(), name: "etcd.v1".into(), uid: "1234".into(), ..Meta::default() };

        let mut metadata = Meta { labels: labels::owned_by(&kind::CSV, &csv.key()), ..Meta::default() };
        metadata.labels.insert(labels::component("etcd", "db"), String::new());
        metadata.labels.insert(labels::COPIED_FROM.into(), "db".into());
        metadata.owner_references = vec![csv.as_owner(&kind::CSV), csv.as_owner(&kind::DEPLOYMENT)];

        assert_eq!(
            common_keys(&Partial { metadata }),
            [
                "operators.coreos.com/etcd.db",
                "copied-from:db",
                "ClusterServiceVersion:db/etcd.v1",
                "ClusterServiceVersion:db",
                "1234",
            ]
        );
    }
}
