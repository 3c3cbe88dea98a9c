//! The order of a channel, and the first fault of a package, as a loaded catalog shows them.

use serde_json::{Value, json};

use crate::{Builder, Catalog, Entry, Format, Property, Result, fbc};

fn bundle(name: &str, version: &str) -> Value {
    fbc::bundle("p", name, "example.com/image", &[Property::package("p", version)], &[])
}

/// The documents of a package `p`, with one channel `stable` and a bundle for each of its entries.
fn documents(entries: Value) -> Vec<Value> {
    let entries: Vec<Entry> = serde_json::from_value(entries).unwrap();
    let mut documents = vec![fbc::package("p", "stable"), fbc::channel("p", "stable", &entries)];

    for (minor, entry) in entries.iter().enumerate() {
        documents.push(bundle(&entry.name, &format!("1.{minor}.0")));
    }
    documents
}

fn load(documents: Vec<Value>, format: Format) -> Result<Catalog> {
    let mut builder = Builder::new(&std::env::temp_dir(), format)?;
    builder.add_package("p", Ok(documents));
    builder.finish()
}

/// The names in the channel's chain, or the fault.
fn chain(entries: &Value, format: Format) -> String {
    match load(documents(entries.clone()), format) {
        Ok(catalog) => {
            let chain = catalog.packages["p"].channels[0].chain();
            chain.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>().join(" ")
        }
        Err(error) => error.cause,
    }
}

#[test]
fn a_chain_runs_from_the_one_head() {
    let cases = [
        (json!([{"name": "a", "replaces": "gone"}, {"name": "b", "replaces": "a"}]), "b a"),
        (json!([{"name": "a"}, {"name": "b", "replaces": "a"}, {"name": "c", "replaces": "a", "skips": ["b"]}]), "c a"),
        (json!([{"name": "b"}, {"name": "a"}]), "channel stable: it has several heads: a, b"),
        (json!([]), "channel stable: it has no head: it is empty, or every entry is replaced or skipped"),
        (
            json!([{"name": "a", "replaces": "b"}, {"name": "b", "replaces": "a"}, {"name": "c", "replaces": "b"}]),
            "channel stable: its replaces chain has a cycle at b",
        ),
    ];

    for (entries, expected) in cases {
        assert_eq!(chain(&entries, Format::FileBased), expected);
        assert_eq!(chain(&entries, Format::Converted), expected);
    }
}

#[test]
fn only_the_older_formats_follow_replaces_through_a_skipped_entry() {
    let entries =
        json!([{"name": "a"}, {"name": "b", "replaces": "a"}, {"name": "c", "replaces": "b", "skips": ["b"]}]);

    assert_eq!(chain(&entries, Format::Converted), "c a");
    assert_eq!(chain(&entries, Format::FileBased), "channel stable: entry a cannot reach the head");
}

fn deprecation(schema: &str, name: &str, message: &str) -> Value {
    let entry = json!({"reference": {"schema": schema, "name": name}, "message": message});
    json!({"schema": "olm.deprecations", "package": "p", "entries": [entry]})
}

#[test]
fn a_document_that_does_not_fit_the_others_is_a_fault() {
    let beta = |entries: Value| json!({"schema": "olm.channel", "package": "p", "name": "beta", "entries": entries});
    let cases = [
        (fbc::package("p", "stable"), "it has 2 olm.package documents, not one"),
        (fbc::channel("p", "stable", &[]), "channel stable is defined twice"),
        (bundle("a", "2.0.0"), "bundle a is defined twice"),
        (bundle("b", "2.0.0"), "bundle b is in no channel"),
        (beta(json!([{"name": "b"}])), "channel entry b has no bundle"),
        (beta(json!([{"name": "a"}, {"name": "a"}])), "channel beta: entry a is listed twice"),
        (beta(json!([{"name": "a", "skips": [""]}])), "entry a skips an empty name"),
        (
            beta(json!([{"name": "a", "skipRange": "1.2"}])),
            r#"skipRange of a: "1.2" is not a version range; write it like ">=1.0.0 <2.0.0""#,
        ),
        (deprecation("olm.bundle", "b", "old"), r#"a deprecation refers to olm.bundle "b", which does not exist"#),
        (deprecation("olm.bundle", "a", ""), "the deprecation of olm.bundle a is repeated or has no message"),
    ];

    for (extra, expected) in cases {
        let mut documents = documents(json!([{"name": "a"}]));
        documents.push(extra);

        assert_eq!(load(documents, Format::FileBased).unwrap_err().cause, expected);
    }
}
