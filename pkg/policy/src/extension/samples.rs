//! Small extensions, states and catalogs for the tests. The package is `demo`, and a bundle is named as its version.

use olm_api::{ClusterExtension, Key};
use olm_catalog::{Builder, Entry, Format, Property, fbc};
use olm_resolver::Source;
use serde_json::{Value, json};

use super::state::{Revision, State};

/// An extension with these fields in its `spec.source.catalog`.
pub fn extension(mut filter: Value, rejected: &[&str]) -> ClusterExtension {
    filter["packageName"] = json!("demo");
    let spec = json!({"source": {"catalog": filter}, "rejectedCSVs": rejected});

    serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": spec})).unwrap()
}

pub fn revision(version: &str) -> Revision {
    Revision { name: version.into(), version: version.into(), ..Revision::default() }
}

pub fn installed(version: &str) -> State {
    State { installed: Some(revision(version)), ..State::default() }
}

/// A catalog in which each version replaces the one before it. `more` are further documents.
pub fn catalog(versions: &[&str], more: &[Value]) -> Source {
    let mut documents = vec![fbc::package("demo", "stable")];
    let mut entries = Vec::new();
    let mut previous = "";

    for version in versions {
        documents.push(fbc::bundle("demo", version, "image", &[Property::package("demo", version)], &[]));
        entries.push(Entry { name: (*version).into(), replaces: previous.into(), ..Entry::default() });
        previous = version;
    }
    documents.push(fbc::channel("demo", "stable", &entries));
    documents.extend_from_slice(more);

    let mut builder = Builder::new(&std::env::temp_dir(), Format::FileBased).unwrap();
    builder.add_package("demo", Ok(documents));
    Source { key: Key::cluster("catalog"), priority: 0, catalog: builder.finish().unwrap().into() }
}
