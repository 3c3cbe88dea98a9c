//! The order in which a purge deletes custom resources.
//!
//! The finalizer of a queue may have to reach its cluster, and that of the cluster may wait for its queues. Either way
//! the queue must go first. No API states such a dependency, so it is read from how resources refer to each other.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::Meta;
use serde_json::Value;

/// Groups resources, by their indexes, so that a group can be deleted once those before it have gone.
///
/// A resource comes before one that owns it, or that its spec or labels name. One that another resource controls goes
/// in the same group, right after it, since it would be made again for as long as its controller stayed.
pub fn waves(resources: &[&Value]) -> Vec<Vec<usize>> {
    let graph = Graph::of(resources);

    let mut remaining: BTreeSet<usize> = graph.roots.iter().copied().collect();
    let mut waves = Vec::new();

    while !remaining.is_empty() {
        let in_use = graph.needs.iter().filter(|(dependant, _)| remaining.contains(dependant));
        let in_use: BTreeSet<usize> = in_use.map(|(_, needed)| *needed).collect();

        // Resources that refer to each other in a circle have no order, and go together.
        let mut free: BTreeSet<usize> = remaining.difference(&in_use).copied().collect();
        if free.is_empty() {
            free.clone_from(&remaining);
        }

        let mut wave: Vec<usize> = (0..resources.len()).filter(|index| free.contains(&graph.roots[*index])).collect();
        wave.sort_by_key(|index| graph.roots[*index] != *index);

        waves.push(wave);
        remaining.retain(|root| !free.contains(root));
    }
    waves
}

struct Graph {
    /// For each resource, the topmost one that controls it, or else itself.
    roots: Vec<usize>,
    /// Pairs of roots: a dependant, and what it needs.
    needs: BTreeSet<(usize, usize)>,
}

impl Graph {
    fn of(resources: &[&Value]) -> Self {
        let metadata: Vec<Meta> = resources.iter().map(|resource| Meta::of(resource)).collect();
        let index = Index::of(&metadata);
        let roots: Vec<usize> = (0..metadata.len()).map(|position| index.root(position)).collect();

        let mut references = BTreeSet::new();
        for (position, resource) in resources.iter().enumerate() {
            let needed = index.referred_to_by(position, resource);
            references.extend(needed.into_iter().map(|needed| (roots[position], roots[needed])));
        }

        // Two that name each other say nothing of their order. That happens by chance where they share a name.
        let is_one_way = |(dependant, needed): &&(usize, usize)| !references.contains(&(*needed, *dependant));
        let needs = references.iter().filter(is_one_way).copied().collect();

        Self { roots, needs }
    }
}

/// Finds resources by what others know of them.
struct Index<'a> {
    metadata: &'a [Meta],
    by_uid: BTreeMap<&'a str, usize>,
    by_name: BTreeMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn of(metadata: &'a [Meta]) -> Self {
        let mut index = Self { metadata, by_uid: BTreeMap::new(), by_name: BTreeMap::new() };

        for (position, resource) in metadata.iter().enumerate() {
            index.by_uid.insert(&resource.uid, position);
            index.by_name.entry(&resource.name).or_default().push(position);
        }
        index
    }

    fn controller(&self, position: usize) -> Option<usize> {
        let owner = self.metadata[position].owner_references.iter().find(|owner| owner.controller == Some(true))?;
        self.by_uid.get(owner.uid.as_str()).copied()
    }

    fn root(&self, position: usize) -> usize {
        let mut seen = BTreeSet::from([position]);
        let mut root = position;

        while let Some(controller) = self.controller(root) {
            if !seen.insert(controller) {
                return position;
            }
            root = controller;
        }
        root
    }

    fn referred_to_by(&self, position: usize, resource: &Value) -> Vec<usize> {
        let metadata = &self.metadata[position];

        let mut texts: BTreeSet<&str> = metadata.labels.values().map(String::as_str).collect();
        collect_texts(&resource["spec"], &mut texts);

        // A reference into another namespace has to name that too.
        let is_within_reach = |other: &usize| {
            let namespace = &self.metadata[*other].namespace;
            namespace.is_empty() || *namespace == metadata.namespace || texts.contains(namespace.as_str())
        };
        let named = texts.iter().filter_map(|text| self.by_name.get(text)).flatten().copied().filter(is_within_reach);
        let owners = metadata.owner_references.iter().filter_map(|owner| self.by_uid.get(owner.uid.as_str()).copied());

        named.chain(owners).collect()
    }
}

fn collect_texts<'a>(value: &'a Value, texts: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => {
            texts.insert(text);
        }
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use olm_api::{Json, json};
    use serde_json::json;

    use super::*;

    fn resource(name: &str, fields: Value) -> Value {
        let mut resource = json!({"metadata": {"namespace": "team", "name": name, "uid": name}});
        json::merge(&mut resource, &fields);
        resource
    }

    fn naming(name: &str, other: &str) -> Value {
        resource(name, json!({"spec": {"references": [{"name": other}]}}))
    }

    fn owned(name: &str, owner: &str, controller: bool) -> Value {
        resource(name, json!({"metadata": {"ownerReferences": [{"uid": owner, "controller": controller}]}}))
    }

    #[test]
    fn dependants_go_before_what_they_depend_on() {
        let cluster = || resource("cluster", json!({}));
        let labelled = resource("topic", json!({"metadata": {"labels": {"example.com/cluster": "cluster"}}}));
        let stranger = resource("queue", json!({"metadata": {"namespace": "far"}, "spec": {"name": "cluster"}}));
        let remote = json!({"metadata": {"namespace": "far"}, "spec": {"name": "cluster", "namespace": "team"}});

        let cases = [
            (vec![], ""),
            (vec![cluster(), resource("other", json!({}))], "cluster other"),
            (vec![cluster(), naming("host", "cluster"), naming("queue", "host")], "queue, host, cluster"),
            (vec![cluster(), labelled], "topic, cluster"),
            (vec![cluster(), stranger], "cluster queue"),
            (vec![cluster(), resource("queue", remote)], "queue, cluster"),
            (vec![cluster(), owned("user", "cluster", false)], "user, cluster"),
            (vec![owned("node", "cluster", true), cluster(), naming("backup", "node")], "backup, cluster node"),
            (vec![naming("a", "a")], "a"),
            (vec![naming("a", "b"), naming("b", "a")], "a b"),
            (vec![naming("a", "b"), naming("b", "c"), naming("c", "a"), naming("d", "a")], "d, a b c"),
            (vec![owned("a", "b", true), owned("b", "a", true)], "a b"),
        ];

        for (resources, expected) in cases {
            let names = |wave: &Vec<usize>| {
                wave.iter().map(|index| resources[*index].text("/metadata/name")).collect::<Vec<_>>().join(" ")
            };
            let waves = waves(&Vec::from_iter(&resources));

            assert_eq!(waves.iter().map(names).collect::<Vec<_>>().join(", "), expected);
        }
    }
}
