//! Feeds damaged and inflated input to the readers of catalogs, bundles and CEL rules. `make test-fuzz` runs it.
//!
//! A reader may refuse anything. It must not panic, and it must not pass the cap on this process's memory.

#![allow(clippy::unwrap_used, reason = "the helpers of tests fail as the tests do")]

mod mutate;
mod rules;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use mutate::Random;
use olm_api::Key;
use olm_catalog::{Catalog, Content, Entry, Property, bundle::Directory, document, fbc, legacy, property, sqlite};
use olm_resolver::{Budget, Input, Installed, Request, Source};
use olm_test::{catalog::write_tree, sample::Sample};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};

const MEMORY_CAP: u64 = 1 << 30;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Calls `read`, which says whether it accepted an input, until the time is up. Each input is saved first, as running
/// out of memory ends the process at once.
fn fuzz(target: &str, make: impl Fn(&mut Random) -> Vec<u8>, read: impl Fn(&[u8]) -> bool + Sync) {
    setrlimit(Resource::Data, Rlimit { current: Some(MEMORY_CAP), maximum: Some(MEMORY_CAP) }).unwrap();
    let seed = setting("FUZZ_SEED", 1);
    let saved = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{target}"));
    println!("FUZZ_SEED={seed}; the last input is in {}", saved.display());

    let mut random = Random::new(seed);
    let deadline = Instant::now() + Duration::from_secs(setting("FUZZ_SECONDS", 90));
    let mut accepted = 0;
    let mut refused = 0;
    let mut slowest = Duration::ZERO;
    while Instant::now() < deadline {
        let input = make(&mut random);
        std::fs::write(&saved, &input).unwrap();

        let started = Instant::now();
        if on_a_daemon_stack(|| read(&input)) {
            accepted += 1;
        } else {
            refused += 1;
        }
        if started.elapsed() > slowest {
            slowest = started.elapsed();
            std::fs::write(saved.with_extension("slowest"), &input).unwrap();
        }
    }

    println!("{accepted} accepted and {refused} refused; the slowest took {slowest:?}");
    assert!(accepted > 0 && refused > 0, "the inputs do not reach both outcomes");
}

fn on_a_daemon_stack(work: impl FnOnce() -> bool + Send) -> bool {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

fn samples() -> [Sample; 3] {
    let constraint = json!({"any": {"constraints": [
        {"cel": {"rule": "properties.exists(p, p.type == 'olm.gvk')"}},
        {"not": {"constraints": [{"package": {"packageName": "db", "versionRange": "<1.x || !2.0.0"}}]}},
    ]}});

    [
        Sample::new("db", "1.0.0"),
        Sample::new("db", "2.0.0").with(json!({"replaces": "db.v1.0.0", "skips": ["db.v1.5.0"]})),
        Sample::new("app", "1.0.0")
            .needing(property::PACKAGE, json!({"packageName": "db", "version": ">=1.0.0"}))
            .needing(property::CONSTRAINT, constraint),
    ]
}

fn catalog_documents() -> Vec<Value> {
    let mut documents = Vec::new();
    let mut entries = Vec::new();
    for sample in samples() {
        let Directory { content, package, properties, .. } =
            Directory::read(write_tree(&sample.files()).path()).unwrap();
        documents.push(fbc::bundle(&package, content.name(), "", &properties, &content.manifests()));
        entries.push(Entry { skip_range: ">=0.1.0 <1.0.0".into(), ..content.entry() });
    }

    let notice = json!({"reference": {"schema": "olm.bundle", "name": "db.v1.0.0"}, "message": "old"});
    documents.extend([
        fbc::package("db", "stable"),
        fbc::channel("db", "stable", &entries[..2]),
        fbc::package("app", "stable"),
        fbc::channel("app", "stable", &entries[2..]),
        json!({"schema": "olm.deprecations", "package": "db", "entries": [notice]}),
    ]);
    documents
}

fn package_manifest() -> Value {
    json!({"packageName": "db", "defaultChannel": "stable", "channels": [
        {"name": "stable", "currentCSV": "db.v2.0.0"},
        {"name": "old", "currentCSV": "db.v1.0.0"},
    ]})
}

/// Does with a catalog what the daemon would. Returns whether there is one.
fn exercise(catalog: olm_catalog::Result<Catalog>) -> bool {
    let Ok(catalog) = catalog else { return false };
    let key = Key::new("olm", "fuzzed");
    let mut input = Input::default();

    for package in catalog.packages.values().take(4) {
        for bundle in package.bundles.iter().take(4) {
            let _ = catalog.content(bundle).as_ref().map(Content::manifests);
        }
        let name = package.name.clone();
        input.requests.push(Request { package: name.clone(), name, catalog: key.clone(), ..Request::default() });
    }

    input.sources.push(Source { key, priority: 0, catalog: catalog.into() });
    olm_resolver::settle(&input, &Budget::small());
    true
}

/// Several files as one input, with a NUL between them.
fn files(random: &mut Random, documents: &[Value]) -> Vec<u8> {
    let damaged = random.below(documents.len());

    let mut files = Vec::new();
    for (position, document) in documents.iter().enumerate() {
        if position == damaged {
            files.push(mutate::documents(random, std::slice::from_ref(document)));
        } else {
            files.push(document.to_string().into_bytes());
        }
    }
    files.join(&0)
}

fn folder(names: &[&str], input: &[u8]) -> tempfile::TempDir {
    let parts = input.splitn(names.len(), |byte| *byte == 0);
    write_tree(&names.iter().zip(parts).map(|(name, part)| (name.to_string(), part.to_vec())).collect())
}

#[test]
#[ignore = "runs for minutes: make test-fuzz"]
fn file_based_catalogs() {
    let documents = catalog_documents();

    fuzz(
        "file-based",
        |random| mutate::documents(random, &documents),
        |input| {
            let root = folder(&["catalog.yaml"], input);
            exercise(fbc::load(root.path(), root.path()))
        },
    );
}

#[test]
#[ignore = "runs for minutes: make test-fuzz"]
fn config_maps_and_package_manifests() {
    let [old, new, _] = samples();
    let lists = [json!([package_manifest()]), json!([old.csv, new.csv]), json!(old.objects)];
    let loose = [package_manifest(), old.csv, new.csv, old.objects[0].clone()];

    fuzz(
        "package-manifests",
        |random| {
            let documents = if random.one_in(2) { &lists[..] } else { &loose[..] };
            files(random, documents)
        },
        |input| {
            let keys = ["packages", "clusterServiceVersions", "customResourceDefinitions"].map(String::from);
            let texts = input.split(|byte| *byte == 0).map(|part| String::from_utf8_lossy(part).into_owned());
            let root = folder(&["db.package.yaml", "old.yaml", "new.yaml", "crd.yaml"], input);

            exercise(legacy::load_config_map(&keys.into_iter().zip(texts).collect(), root.path()))
                || exercise(legacy::load_directory(root.path(), root.path()))
        },
    );
}

#[test]
#[ignore = "runs for minutes: make test-fuzz"]
fn bundles() {
    let [.., sample] = samples();
    let original = sample.files();
    let names: Vec<_> = original.keys().map(String::as_str).collect();
    let documents: Vec<_> = original.values().flat_map(|text| document::all("", text.as_slice()).unwrap()).collect();

    fuzz("bundle", |random| files(random, &documents), |input| Directory::read(folder(&names, input).path()).is_ok());
}

#[test]
#[ignore = "runs for minutes: make test-fuzz"]
fn sqlite_databases() {
    let text: String = catalog_documents().iter().map(Value::to_string).collect();
    let root = folder(&["catalog.json"], text.as_bytes());
    let file = root.path().join("index.db");
    sqlite::save(&fbc::load(root.path(), root.path()).unwrap(), &file).unwrap();
    let original = std::fs::read(&file).unwrap();

    fuzz(
        "sqlite",
        |random| mutate::in_place(random, &original),
        |input| {
            std::fs::write(&file, input).unwrap();
            exercise(sqlite::load(&file, root.path()))
        },
    );
}

#[test]
#[ignore = "runs for minutes: make test-fuzz"]
fn cel_rules() {
    let operator = |properties| Installed { name: "a".into(), package: "a".into(), version: None, properties };
    let provider = operator(vec![
        Property::package("db", "1.2.3"),
        Property::new("notes", &json!("n".repeat(50_000))),
        Property::new("numbers", &json!([0, -1, 1.5, u64::MAX, null, {"a": [true]}])),
    ]);

    fuzz("cel", rules::rule, |input| {
        let constraint = json!({"cel": {"rule": String::from_utf8_lossy(input)}});
        let user = operator(vec![Property::new(property::CONSTRAINT, &constraint)]);
        user.unmet(std::slice::from_ref(&provider)).is_empty()
    });
}
