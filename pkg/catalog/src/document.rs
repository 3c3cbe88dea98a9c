//! Reads files of JSON or YAML documents. All YAML comes in through here, as JSON values, the way Go reads it.
//!
//! Only one document is in memory at a time. An input of several files passes one [`Budget`] to the functions whose
//! names end in `_within`; the others give a file a budget of its own.

use std::{
    cell::Cell,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::{Value, value::RawValue};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::{
    Error, Result,
    budget::{self, Budget, Exceeded},
};

/// The largest document, in bytes. The largest published ones are under 10 MiB.
pub const MAX_DOCUMENT: usize = 64 << 20;
pub const MAX_DEPTH: usize = 100;
/// The most keys and values in a YAML document, which bounds its memory before that can be measured.
const MAX_NODES: usize = 500_000;
const CHUNK: usize = 256 << 10;

pub enum Document<'a> {
    Json(&'a str),
    Yaml(Value),
}

impl Document<'_> {
    pub fn into_value(self) -> Result<Value, String> {
        match self {
            Self::Json(text) => {
                budget::check_json(text)?;
                serde_json::from_str(text).map_err(|error| error.to_string())
            }
            Self::Yaml(value) => Ok(value),
        }
    }
}

/// Takes a document, and says what is wrong with it.
pub type Visit<'a> = dyn FnMut(Document) -> Result<(), String> + 'a;

/// Also takes the line at which the document starts.
pub type VisitAt<'a> = dyn FnMut(Document, usize) -> Result<(), String> + 'a;

fn at(name: &str, line: usize, cause: impl ToString) -> Error {
    Error::new(format!("{name}:{line}"), cause)
}

fn too_large(name: &str, line: usize) -> Error {
    at(name, line, format!("a document is larger than the limit of {} MiB", MAX_DOCUMENT >> 20))
}

fn lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// Visits each document that is not empty. `name` is for errors.
pub fn each(name: &str, reader: impl Read, visit: &mut Visit) -> Result<()> {
    each_at(name, reader, &mut |document, _| visit(document))
}

pub fn each_at(name: &str, reader: impl Read, visit: &mut VisitAt) -> Result<()> {
    each_within(&Budget::catalog(), name, reader, visit)
}

pub fn each_within(budget: &Budget, name: &str, reader: impl Read, visit: &mut VisitAt) -> Result<()> {
    let reader = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);

    split(budget, name, &mut Charged { reader, budget }, visit)
}

/// Charges a budget for what is read.
struct Charged<'a, R> {
    reader: R,
    budget: &'a Budget,
}

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.budget.read(count).map_err(std::io::Error::other)?;
        Ok(count)
    }
}

/// A small text file, whatever its encoding and line ends.
pub fn text(path: &Path) -> Result<String> {
    let read = || -> std::io::Result<String> {
        let (mut decoder, mut text) = (encoding_rs_io::DecodeReaderBytesBuilder::new(), String::new());
        decoder
            .utf8_passthru(true)
            .strip_bom(true)
            .build(File::open(path)?)
            .take(MAX_DOCUMENT as u64 + 1)
            .read_to_string(&mut text)?;
        Ok(text)
    };
    match read().map_err(|error| Error::new(path.display(), error))? {
        text if text.len() > MAX_DOCUMENT => Err(too_large(&path.display().to_string(), 1)),
        text => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

/// Reads concatenated JSON objects. A file whose first or second object is not JSON is YAML.
fn split(budget: &Budget, name: &str, reader: &mut dyn Read, visit: &mut VisitAt) -> Result<()> {
    let (mut buffer, mut line, mut certain) = (Vec::new(), 1, false);
    loop {
        let wanted = buffer.len().clamp(CHUNK, MAX_DOCUMENT / 4);
        let ended =
            (&mut *reader).take(wanted as u64).read_to_end(&mut buffer).map_err(|error| Error::new(name, error))?
                < wanted;
        let mut stream = serde_json::Deserializer::from_slice(&buffer).into_iter::<&RawValue>();
        let (mut found, mut fault) = (Vec::new(), None);
        while let Some(next) = stream.next() {
            match next {
                Ok(raw) => found.push((stream.byte_offset() - raw.get().len(), raw.get())),
                Err(error) => {
                    fault = Some(error).filter(|error| ended || !error.is_eof());
                    break;
                }
            }
        }
        certain |= found.len() >= 2;
        let opens_as_json = buffer.trim_ascii_start().first().is_none_or(|first| *first == b'{');
        if (line == 1 && !opens_as_json) || (!certain && fault.is_some()) {
            return split_yaml(budget, name, &mut BufReader::new(buffer.as_slice().chain(reader)), visit);
        }
        let (mut used, mut reached) = (0, line);
        for (start, text) in found.into_iter().filter(|_| certain || ended) {
            reached += lines(&buffer[used..start]);
            if text.len() > MAX_DOCUMENT {
                return Err(too_large(name, reached));
            }
            visit(Document::Json(text), reached).map_err(|cause| at(name, reached, cause))?;
            reached += lines(text.as_bytes());
            used = start + text.len();
        }
        if let Some(error) = fault {
            return Err(at(
                name,
                line + error.line() - 1,
                error.to_string().split(" at line ").next().unwrap_or_default(),
            ));
        }
        if ended {
            return Ok(());
        }
        line = reached;
        buffer.drain(..used);
        if buffer.len() > MAX_DOCUMENT {
            return Err(too_large(name, line));
        }
    }
}

fn split_yaml(budget: &Budget, name: &str, reader: &mut dyn BufRead, visit: &mut VisitAt) -> Result<()> {
    let (mut text, mut first_line) = (Vec::new(), 1);
    loop {
        let start = text.len();
        let room = (MAX_DOCUMENT + 1 - start) as u64;
        let ended = reader.take(room).read_until(b'\n', &mut text).map_err(|error| Error::new(name, error))? == 0;
        if text.len() > MAX_DOCUMENT {
            return Err(too_large(name, first_line));
        }
        let marker =
            text[start..].strip_prefix(b"---").is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
        // A directive belongs to the document that follows it.
        let only_directives = || {
            text[..start]
                .split(|byte| *byte == b'\n')
                .all(|line| matches!(line.first(), None | Some(b'%' | b'#' | b'\r')))
        };
        if ended || (marker && !only_directives()) {
            // There are several where lines end in a lone CR.
            for value in yaml(budget, name, first_line, &text[..start])?.into_iter().filter(|value| !value.is_null()) {
                visit(Document::Yaml(value), first_line).map_err(|cause| at(name, first_line, cause))?;
            }
            first_line += lines(&text[..start]);
            text.drain(..start);
        }
        if ended {
            return Ok(());
        }
    }
}

/// About how much memory a parse took beyond what its text could have taken without aliases.
fn added_by_aliases(report: &serde_saphyr::budget::BudgetReport, text_length: usize) -> usize {
    if report.aliases == 0 {
        return 0;
    }
    (report.total_scalar_bytes + 64 * report.nodes).saturating_sub(8 * text_length)
}

fn yaml(budget: &Budget, name: &str, first_line: usize, bytes: &[u8]) -> Result<Vec<Value>> {
    let text = str::from_utf8(bytes).map_err(|error| {
        at(name, first_line + lines(&bytes[..error.valid_up_to()]), "the text is not UTF-8; save it as UTF-8")
    })?;
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_DOCUMENT,
            enforce_alias_anchor_ratio: false,
        },
    };

    let report = Rc::new(Cell::default());
    let reported = report.clone();
    let options = options.with_budget_report(move |report| reported.set(report));
    let parsed = serde_saphyr::from_multiple_with_options::<Value>(text, options);

    // A document that failed has had its cost too.
    let report = report.take();
    budget.expand_aliases(added_by_aliases(&report, text.len())).map_err(|limit| at(name, first_line, limit))?;
    if report.nodes > MAX_NODES {
        return Err(at(name, first_line, format!("a document has more than the limit of {MAX_NODES} keys and values")));
    }

    let values = parsed.map_err(|error| {
        let line = first_line + error.location().map_or(0, |place| place.line().saturating_sub(1) as usize);
        at(name, line, error.to_string().split(" at line ").next().unwrap_or_default())
    })?;
    if values.iter().map(budget::memory).sum::<usize>() > budget::MAX_VALUES {
        return Err(at(name, first_line, Exceeded::Document));
    }
    Ok(values)
}

/// Every document of a small input.
pub fn all(name: &str, reader: impl Read) -> Result<Vec<Value>> {
    all_within(&Budget::bundle(), name, reader)
}

/// Charges the budget for holding the documents, as well as for reading them.
pub fn all_within(budget: &Budget, name: &str, reader: impl Read) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    each_within(budget, name, reader, &mut |document, _| {
        let value = document.into_value()?;
        budget.hold(budget::memory(&value))?;
        values.push(value);
        Ok(())
    })?;
    Ok(values)
}

/// A file's path below `root`, as errors show it.
pub(crate) fn shown(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).display().to_string()
}

pub(crate) fn open(root: &Path, path: &Path) -> Result<File> {
    File::open(path).map_err(|error| Error::new(shown(root, path), error))
}

/// The first document of a file, or null. What follows it is not judged.
pub fn first(root: &Path, path: &Path) -> Result<Value> {
    first_within(&Budget::bundle(), &shown(root, path), open(root, path)?)
}

/// Charges the budget for reading the document, and not for holding it.
pub fn first_within(budget: &Budget, name: &str, reader: impl Read) -> Result<Value> {
    let mut found = None;
    let outcome = each_within(budget, name, reader, &mut |document, _| {
        found = Some(document.into_value()?);
        // Only an error ends the reading.
        Err(String::new())
    });
    found.map_or(outcome.map(|()| Value::Null), Ok)
}

/// The files below a folder, in order. Links to files count, and unpacking an image makes none. The `..data` folders of
/// a mounted ConfigMap are passed over, as its links lead there.
pub(crate) fn files(root: &Path, configure: impl FnOnce(&mut ignore::WalkBuilder)) -> Result<Vec<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(root);
    configure(
        walk.standard_filters(false)
            .filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".."))
            .sort_by_file_name(Ord::cmp),
    );
    let entries = walk.build().collect::<Result<Vec<_>, _>>().map_err(|error| {
        Error::new(root.display(), if root.exists() { error.to_string() } else { "it does not exist".into() })
    })?;
    let regular = entries.into_iter().filter(|entry| {
        entry.file_type().is_some_and(|kind| kind.is_file() || (kind.is_symlink() && entry.path().is_file()))
    });
    Ok(regular.map(ignore::DirEntry::into_path).collect())
}

/// The files at or below a path, leaving out hidden ones.
pub fn visible_files(root: &Path) -> Result<Vec<PathBuf>> {
    files(root, |walk| {
        walk.hidden(true);
    })
}

pub fn to_yaml(value: &Value) -> Result<String> {
    serde_saphyr::to_string(value).map_err(|error| Error::new("YAML", error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let clean = "a: é\nmode: 0644\n---\nb: 1\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            format!("%YAML 1.1\n---\n# nothing\n---\n{clean}---\n"),
            "a: x\na: é\nmode: 420\n--- {b: 1}".into(),
            "\u{feff}{\n\t\"a\": \"é\", \"mode\": 420}{\"b\":\t1}".into(),
            "{\"a\": \"é\", \"mode\": 420}\n---\n{b: 1}".into(),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(all("f", bytes.as_slice()).unwrap(), [json!({"a": "é", "mode": 420}), json!({"b": 1})]);
        }
    }

    #[test]
    fn an_error_names_the_line_in_the_file() {
        let many = format!("{}{{\"a\": }}", "{\"key\": \"value\"}\n".repeat(40_000));
        for (bytes, place) in
            [(&b"a: 1\n---\nb: 1\nc: \"\\q\"\n"[..], "f:4"), (many.as_bytes(), "f:40001"), (b"a: 1\nb: \xe9\n", "f:2")]
        {
            assert_eq!(all("f", bytes).unwrap_err().place, place);
        }
    }

    #[test]
    fn endless_or_deep_input_is_refused() {
        for opening in ["{\"a\": \"", "a: "] {
            assert!(all("f", opening.as_bytes().chain(std::io::repeat(b'x'))).unwrap_err().cause.contains("64 MiB"));
        }
        assert!(all("f", format!("a: {}{}", "[".repeat(200), "]".repeat(200)).as_bytes()).is_err());
        assert!(all("f", format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200)).as_bytes()).is_err());
    }

    #[test]
    fn a_json_document_is_refused_by_its_length_or_by_its_memory() {
        let long = format!("{{\"a\": \"{}\"}}", "x".repeat(70 << 20));
        let dense = format!("{{\"a\": [{}{{}}]}}", r#"{"a":1},"#.repeat(200_000));

        assert_eq!(all("f", long.as_bytes()).unwrap_err(), too_large("f", 1));
        assert_eq!(all("f", dense.as_bytes()).unwrap_err(), at("f", 1, Exceeded::Document));
    }

    #[test]
    fn small_documents_count_together_when_all_are_held() {
        let many = r#"{"a":1}"#.repeat(400_000);

        assert_eq!(each("f", many.as_bytes(), &mut |_| Ok(())), Ok(()));
        assert_eq!(
            all("f", many.as_bytes()).unwrap_err().cause,
            Exceeded::Held { limit: budget::MAX_BUNDLE }.to_string()
        );
    }

    #[test]
    fn aliases_count_over_all_files_even_those_that_fail() {
        let aliased = format!("a: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a,".repeat(4000));

        for first_file in [aliased.clone(), format!("{aliased}c: *unknown\n")] {
            let budget = Budget::catalog();
            let _ = first_within(&budget, "first", first_file.as_bytes());
            assert_eq!(budget.check(), Ok(()));

            let error = first_within(&budget, "second", aliased.as_bytes()).map(drop).unwrap_err();
            assert_eq!(error, at("second", 1, Exceeded::Aliases));
        }
    }

    #[test]
    fn reading_stops_when_it_is_interrupted() {
        let signal = crate::interrupt::Signal::default();
        signal.raise();

        let error = signal.watch(|| all("f", std::io::repeat(b'\n'))).unwrap_err();
        assert_eq!(error.cause, Exceeded::Interrupted.to_string());
    }

    #[test]
    fn lines_may_end_in_a_lone_cr() {
        assert_eq!(
            all("f", &b"a: 1\r---\rb: 2\r"[..]).unwrap(),
            [serde_json::json!({"a": 1}), serde_json::json!({"b": 2})]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn what_we_write_reads_back(texts in prop::collection::vec("(---|[ \n:#'\"a0é{]|yes|0644){0,8}", 1..4)) {
            let values: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
            let yaml: String = values.iter().map(|value| format!("---\n{}", to_yaml(value).unwrap())).collect();
            prop_assert_eq!(&all("f", yaml.as_bytes()).unwrap(), &values);
            prop_assert_eq!(&all("f", values.iter().map(Value::to_string).collect::<String>().as_bytes()).unwrap(), &values);
        }
    }
}
