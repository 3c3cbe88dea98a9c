//! Files as people save them, errors that name a line, and the limits on what a file may cost.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{budget::Exceeded, interrupt::Signal};

fn read(content: impl AsRef<[u8]>) -> Result<Vec<Value>> {
    all("file", content.as_ref())
}

fn with_bom_and_crlf(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()
}

fn as_utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = "a: é\nmode: 0644\n---\nb: 1\n";
    let cases: [(&str, Vec<u8>); 7] = [
        ("a BOM and CRLF", with_bom_and_crlf(clean)),
        ("UTF-16", as_utf16(clean)),
        ("lines that end in a lone CR", clean.replace('\n', "\r").into()),
        ("a directive and empty documents", format!("%YAML 1.1\n---\n# nothing\n---\n{clean}---\n").into()),
        ("a repeated key, and content on the separator", "a: x\na: é\nmode: 420\n--- {b: 1}".into()),
        ("JSON with a BOM and tabs", "\u{feff}{\n\t\"a\": \"é\", \"mode\": 420}{\"b\":\t1}".into()),
        ("YAML that starts as JSON", "{\"a\": \"é\", \"mode\": 420}\n---\n{b: 1}".into()),
    ];

    for (case, bytes) in cases {
        assert_eq!(read(bytes).unwrap(), [json!({"a": "é", "mode": 420}), json!({"b": 1})], "{case}");
    }
}

#[test]
fn a_text_file_reads_the_same_however_it_was_saved() {
    let clean = "first é\nsecond\n";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.txt");

    for bytes in [with_bom_and_crlf(clean), as_utf16(clean), clean.replace('\n', "\r").into()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(text(&path).unwrap(), clean);
    }
}

#[test]
fn an_error_names_the_line_in_the_file() {
    let bad_escape = "a: 1\n---\nb: 1\nc: \"\\q\"\n";
    assert_eq!(read(bad_escape).unwrap_err().place, "file:4");

    let several_chunks = "{\"key\": \"value\"}\n".repeat(40_000) + "{\"a\": }";
    assert_eq!(read(several_chunks).unwrap_err().place, "file:40001");

    let latin1 = b"a: 1\nb: \xe9\n";
    assert_eq!(read(latin1).unwrap_err().place, "file:2");
}

#[test]
fn endless_input_is_refused() {
    for opening in ["{\"a\": \"", "a: "] {
        let endless = opening.as_bytes().chain(io::repeat(b'x'));
        assert_eq!(all("file", endless).unwrap_err(), too_large("file", 1));
    }
}

#[test]
fn deep_input_is_refused() {
    let deep_yaml = format!("a: {}{}", "[".repeat(200), "]".repeat(200));
    let deep_json = format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200));

    assert!(read(deep_yaml).is_err());
    assert!(read(deep_json).is_err());
}

#[test]
fn a_json_document_is_refused_by_its_length_or_by_its_memory() {
    let long = format!("{{\"a\": \"{}\"}}", "x".repeat(70 << 20));
    let dense = format!("{{\"a\": [{}{{}}]}}", r#"{"a":1},"#.repeat(200_000));

    assert_eq!(read(long).unwrap_err(), too_large("file", 1));
    assert_eq!(read(dense).unwrap_err(), Error::at_line("file", 1, Exceeded::Document));
}

#[test]
fn small_documents_count_together_when_all_are_held() {
    let many = r#"{"a":1}"#.repeat(400_000);

    assert_eq!(each("file", many.as_bytes(), &mut |_| Ok(())), Ok(()));
    assert_eq!(read(many).unwrap_err().cause, Exceeded::Held { limit: budget::MAX_BUNDLE }.to_string());
}

#[test]
fn aliases_count_over_all_files_even_those_that_fail() {
    let aliased = format!("a: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a,".repeat(4000));
    let aliased_and_broken = format!("{aliased}c: *unknown\n");

    for first_file in [&aliased, &aliased_and_broken] {
        let budget = Budget::catalog();
        let _ = first_within(&budget, "first", first_file.as_bytes());
        assert_eq!(budget.check(), Ok(()));

        let error = first_within(&budget, "second", aliased.as_bytes()).err();
        assert_eq!(error, Some(Error::at_line("second", 1, Exceeded::Aliases)));
    }
}

#[test]
fn reading_stops_when_it_is_interrupted() {
    let signal = Signal::default();
    signal.raise();

    let error = signal.watch(|| all("file", io::repeat(b'\n'))).unwrap_err();
    assert_eq!(error.cause, Exceeded::Interrupted.to_string());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_we_write_reads_back(texts in prop::collection::vec("(---|[ \n:#'\"a0é{]|yes|0644){0,8}", 1..4)) {
        let values: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
        let as_yaml: String = values.iter().map(|value| format!("---\n{}", to_yaml(value).unwrap())).collect();
        let as_json: String = values.iter().map(Value::to_string).collect();

        prop_assert_eq!(&read(as_yaml).unwrap(), &values);
        prop_assert_eq!(&read(as_json).unwrap(), &values);
    }
}
