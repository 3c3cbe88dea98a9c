//! Small catalogs, whose versions are known by their major numbers.

use std::{collections::BTreeMap, sync::Arc};

use olm_authoring::catalog::Documents;
use olm_catalog::{Catalog, Entry, Property, Version, fbc};
use serde_json::{Value, json};

use crate::select::{Installed, Request, Source};

#[derive(Clone, Debug)]
pub(super) struct Package {
    name: String,
    /// The first is the default channel.
    channels: Vec<(String, Vec<Entry>)>,
    properties: BTreeMap<u64, Vec<Property>>,
}

impl Package {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), channels: Vec::new(), properties: BTreeMap::new() }
    }

    fn bundle_name(&self, major: u64) -> String {
        format!("{}.v{major}.0.0", self.name)
    }

    /// Adds a channel in which each version replaces the one before it. The methods that add edges change the last one.
    pub(super) fn chain(mut self, channel: &str, majors: &[u64]) -> Self {
        let mut entries: Vec<Entry> = Vec::new();
        for &major in majors {
            let replaces = entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
            entries.push(Entry { name: self.bundle_name(major), replaces, ..Entry::default() });
            self.properties.entry(major).or_default();
        }

        self.channels.push((channel.into(), entries));
        self
    }

    pub(super) fn has(&self, major: u64) -> bool {
        self.properties.contains_key(&major)
    }

    fn entries(&mut self) -> &mut Vec<Entry> {
        &mut self.channels.last_mut().unwrap().1
    }

    fn entry(&mut self, major: u64) -> &mut Entry {
        let name = self.bundle_name(major);
        self.entries().iter_mut().find(|entry| entry.name == name).unwrap()
    }

    pub(super) fn replaces(mut self, major: u64, replaced: u64) -> Self {
        self.entry(major).replaces = self.bundle_name(replaced);
        self
    }

    pub(super) fn skip_range(mut self, major: u64, range: &str) -> Self {
        self.entry(major).skip_range = range.into();
        self
    }

    /// Adds a version that another skips.
    pub(super) fn skipped(mut self, major: u64, by: u64) -> Self {
        let name = self.bundle_name(major);
        self.entry(by).skips.push(name.clone());
        self.entries().push(Entry { name, ..Entry::default() });
        self.properties.entry(major).or_default();
        self
    }

    pub(super) fn with(mut self, major: u64, kind: &str, value: &Value) -> Self {
        self.properties.entry(major).or_default().push(Property::new(kind, value));
        self
    }

    pub(super) fn requires(self, major: u64, package: &str, range: &str) -> Self {
        self.with(major, "olm.package.required", &json!({"packageName": package, "versionRange": range}))
    }

    pub(super) fn documents(&self) -> Vec<Value> {
        let mut documents = vec![fbc::package(&self.name, &self.channels[0].0)];
        documents.extend(self.channels.iter().map(|(name, entries)| fbc::channel(&self.name, name, entries)));

        for (&major, others) in &self.properties {
            let identity = Property::package(&self.name, &format!("{major}.0.0"));
            let image = format!("example.com/{}:{major}", self.name);
            let properties = [&[identity], others.as_slice()].concat();
            documents.push(fbc::bundle(&self.name, &self.bundle_name(major), &image, &properties, &[]));
        }
        documents
    }
}

pub(super) fn catalog(all: &[Value]) -> Arc<Catalog> {
    let mut documents = Documents::default();
    documents.all = all.to_vec();

    let catalog = documents.load(&std::env::temp_dir()).unwrap();
    assert_eq!(catalog.problems, []);
    catalog.into()
}

pub(super) fn source_of(catalog: Arc<Catalog>) -> Source {
    Source { name: "hub".into(), catalog, earlier: None, wanted: Vec::new() }
}

pub(super) fn source(packages: &[Package]) -> Source {
    source_of(catalog(&Vec::from_iter(packages.iter().flat_map(Package::documents))))
}

pub(super) fn request(packages: &[Package], wanted: &[&str]) -> Request {
    let wanted = wanted.iter().map(|text| text.parse().unwrap()).collect();
    Request { sources: vec![source(packages)], wanted, ..Request::default() }
}

/// An empty channel means that it follows all.
pub(super) fn installed(package: &str, major: u64, channel: &str) -> Installed {
    Installed {
        package: package.into(),
        version: Version::new(major, 0, 0),
        bundle: None,
        channels: Vec::from_iter(olm_api::field::optional(channel.to_owned())),
        rejected: Vec::new(),
    }
}
