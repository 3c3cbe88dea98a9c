//! Checks the direction of this crate's imports: a controller may use the libraries, and nothing may use a controller.
//!
//! What two controllers share belongs in a library folder, such as `cluster` or `content`.

use std::{fs, path::Path};

/// Each module of these folders is a controller.
const CONTROLLER_FOLDERS: [&str; 2] = ["v0", "v1"];
/// The controllers that are elsewhere.
const OTHER_CONTROLLERS: [&[&str]; 4] =
    [&["demo"], &["handover", "takeover"], &["servers", "metricscertificate"], &["servers", "packageserver"]];

/// The controller that a path within the crate leads into. A whole folder of controllers counts as one of its own.
fn controller_of(path: &[String]) -> Option<String> {
    if CONTROLLER_FOLDERS.contains(&path.first()?.as_str()) {
        return Some(path[..path.len().min(2)].join("::"));
    }

    let controller = OTHER_CONTROLLERS.iter().find(|controller| path.iter().take(controller.len()).eq(**controller))?;
    Some(controller.join("::"))
}

/// Splits code into words and single marks, and leaves out comment lines.
fn tokens(code: &str) -> Vec<&str> {
    let is_mark = |character: char| !character.is_alphanumeric() && character != '_';
    let mut tokens = Vec::new();

    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        for piece in line.split_inclusive(is_mark) {
            let (word, mark) = piece.split_at(piece.find(is_mark).unwrap_or(piece.len()));
            tokens.extend([word, mark].into_iter().filter(|token| !token.trim().is_empty()));
        }
    }
    tokens
}

/// Reads a path or a tree of paths, such as `a::{b, c::d}`, and adds each whole path to `found`. Returns the rest.
fn read_paths<'a>(mut tokens: &'a [&'a str], mut path: Vec<String>, found: &mut Vec<Vec<String>>) -> &'a [&'a str] {
    while let [segment, rest @ ..] = tokens {
        tokens = rest;

        match *segment {
            "{" => return read_group(tokens, &path, found),
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" | "*" => {}
            name => path.push(name.into()),
        }

        let [":", ":", rest @ ..] = tokens else { break };
        tokens = rest;
    }

    found.push(path);
    tokens
}

fn read_group<'a>(mut tokens: &'a [&'a str], prefix: &[String], found: &mut Vec<Vec<String>>) -> &'a [&'a str] {
    loop {
        tokens = match tokens {
            [] => return tokens,
            ["}", rest @ ..] => return rest,
            [",", rest @ ..] | ["as", _, rest @ ..] => rest,
            _ => read_paths(tokens, prefix.to_vec(), found),
        };
    }
}

/// Every path that a module's code names by `crate::` or `super::`, in a `use` line or anywhere else.
fn named_paths(module: &[String], code: &str) -> Vec<Vec<String>> {
    let tokens = tokens(code);
    let mut rest = tokens.as_slice();
    let mut module = module.to_vec();
    let mut found = Vec::new();

    while let [_, after_first @ ..] = rest {
        if let ["mod", "tests", "{", ..] = rest {
            module.push("tests".into());
        }
        rest = match rest {
            ["crate" | "super", ":", ":", ..] => read_paths(rest, module.clone(), &mut found),
            _ => after_first,
        };
    }
    found
}

/// The other controllers that a module uses.
fn forbidden_imports(module: &[String], code: &str) -> Vec<String> {
    let own = controller_of(module);
    let used = named_paths(module, code);

    used.iter().filter_map(|path| controller_of(path)).filter(|used| Some(used) != own.as_ref()).collect()
}

/// Checks each file under a folder, and returns how many there are.
fn check_folder(folder: &Path, parent: &[String], faults: &mut Vec<String>) -> usize {
    let mut files = 0;

    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let mut module = parent.to_vec();
        module.push(path.file_stem().unwrap().to_string_lossy().into());

        if path.is_dir() {
            files += check_folder(&path, &module, faults);
            continue;
        }

        // The crate's root registers the controllers, and this file has examples of what is forbidden.
        let is_exempt = module == ["lib"] || module == ["imports"];
        if path.extension().is_some_and(|extension| extension == "rs") && !is_exempt {
            for controller in forbidden_imports(&module, &fs::read_to_string(&path).unwrap()) {
                faults.push(format!("{} uses {controller}", module.join("::")));
            }
            files += 1;
        }
    }
    files
}

#[test]
fn nothing_imports_a_controller() {
    let mut faults = Vec::new();
    let files = check_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut faults);

    assert!(files > 50, "only {files} source files were found");
    assert!(faults.is_empty(), "move what is shared into a library folder:\n{}", faults.join("\n"));
}

#[test]
fn an_import_of_a_controller_is_noticed_however_it_is_written() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("cluster", "let keys = crate::v0::installplan::keys(plan);", &["v0::installplan"]),
        ("shared", "use crate::{content::{self, Access as A}, demo::Registrar};", &["demo"]),
        ("v0::csv", "use super::{csv::Own, revision};", &["v0::revision"]),
        ("v0::csv::health", "use super::super::catalog::*;", &["v0::catalog"]),
        ("v0::csv", "use crate::v1;", &["v1"]),
        ("handover::takeover", "use crate::servers::{front, packageserver};", &["servers::packageserver"]),
        ("v0::csv::health", "use super::Context; use crate::v0::csv::phases;", &[]),
        ("v0::csv", "pub(super) fn run() {} mod tests { use super::*; }", &[]),
        ("install", "/// See [`crate::v0::csv`].", &[]),
    ];

    for (module, code, expected) in cases {
        let module: Vec<String> = module.split("::").map(String::from).collect();
        assert_eq!(forbidden_imports(&module, code), expected, "{code}");
    }
}
