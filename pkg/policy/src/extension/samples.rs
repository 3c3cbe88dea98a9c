//! Small extensions, states, attempts and catalogs for the tests. The package is `demo`, and a bundle is named as its version.

use jiff::Timestamp;
use olm_api::{ClusterExtension, Key, extension::Reason, json};
use olm_catalog::{Builder, Entry, Format, Property, fbc};
use olm_resolver::Source;
use serde_json::{Value, json};

use super::{
    attempt::{Attempt, Probes, Setback},
    state::{Revision, State},
};

/// An extension with these fields in its `spec.source.catalog`.
pub fn extension(filter: Value, rejected: &[&str]) -> ClusterExtension {
    with_spec(json!({"source": {"catalog": filter}, "rejectedCSVs": rejected}))
}

/// An extension with these fields in its `spec`.
pub fn with_spec(mut spec: Value) -> ClusterExtension {
    json::merge(&mut spec, &json!({"source": {"catalog": {"packageName": "demo"}}}));

    serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": spec})).unwrap()
}

pub fn revision(version: &str) -> Revision {
    Revision { name: version.into(), version: version.into(), ..Revision::default() }
}

pub fn installed(version: &str) -> State {
    State { installed: Some(revision(version)), ..State::default() }
}

/// An upgrade under `onFailure: Rollback` whose rollout has just begun.
pub fn on_trial(from: &str, to: &str) -> State {
    let mut state = installed(from);
    state.begin_rollout(&with_spec(json!({"onFailure": "Rollback"})), revision(to), Timestamp::UNIX_EPOCH);
    state
}

/// An upgrade from 1.0.0 to 2.0.0 whose rollout has just begun.
pub fn upgrading() -> State {
    State { target: Some(revision("2.0.0")), started: Some(Timestamp::UNIX_EPOCH), ..installed("1.0.0") }
}

pub fn ready() -> Attempt {
    Attempt { probes: Some(Probes::Passed), ..Attempt::default() }
}

pub fn unready() -> Attempt {
    Attempt { probes: Some(Probes::WaitingFor("a Deployment".into())), ..Attempt::default() }
}

pub fn reading() -> Attempt {
    Attempt { reading: Some("a catalog".into()), ..ready() }
}

/// The current revision is ready, and choosing the next has met a setback.
pub fn failing(reason: Reason) -> Attempt {
    Attempt { setback: Some(Setback::new(reason, "it went wrong")), ..ready() }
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
    builder.add_package("bystander", Ok(bystander()));
    Source { key: Key::cluster("catalog"), priority: 0, catalog: builder.finish().unwrap().into() }
}

/// A package that keeps a catalog readable when `demo` is faulty.
fn bystander() -> Vec<Value> {
    let entry = Entry { name: "1.0.0".into(), ..Entry::default() };

    vec![
        fbc::package("bystander", "stable"),
        fbc::channel("bystander", "stable", &[entry]),
        fbc::bundle("bystander", "1.0.0", "image", &[Property::package("bystander", "1.0.0")], &[]),
    ]
}
