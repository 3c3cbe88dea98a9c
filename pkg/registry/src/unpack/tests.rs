//! Layers are written here header by header, since an image builder would refuse the paths that matter most.

use std::io::Cursor;

use tar::{EntryType, Header};

use super::*;
use Content::{HardLink, Symlink, Text};

const LIMITS: Limits = Limits { download_mib: 1, expanded_mib: 1, files: 20 };

#[derive(Clone, Copy)]
enum Content<'a> {
    Text(&'a str),
    Symlink(&'a str),
    HardLink(&'a str),
}

fn layer(entries: &[(&str, Content)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());

    for (path, content) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());

        let mut data = "";
        match content {
            Text(text) => data = text,
            Symlink(original) => {
                header.set_entry_type(EntryType::Symlink);
                header.set_link_name(original).unwrap();
            }
            HardLink(original) => {
                header.set_entry_type(EntryType::Link);
                header.set_link_name(original).unwrap();
            }
        }

        header.set_size(data.len() as u64);
        header.set_cksum();
        archive.append(&header, data.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Unpacks the folder `c` of these layers.
fn unpack_into(target: &Path, layers: &[&[u8]]) -> Result<()> {
    let readers = layers.iter().map(|layer| Cursor::new(layer.to_vec())).collect();
    unpack(readers, &["c".into()], target, LIMITS)
}

fn refusal(layer: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    unpack_into(folder.path(), &[layer]).unwrap_err().message
}

/// Every file below a folder, as `NAME=TEXT`.
fn files(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.push(format!("{}={}", path.file_name().unwrap().display(), fs::read_to_string(&path).unwrap()));
        }
    }
    found.sort();
    found
}

#[test]
fn upper_layers_replace_and_delete() {
    let lower = layer(&[
        ("c/a", Text("old")),
        ("c/gone", Text("1")),
        ("c/d/hidden", Text("1")),
        ("c/kept", Text("1")),
        ("other/x", Text("1")),
    ]);
    let upper = layer(&[
        ("./c/a", Text("new")),
        ("c/.wh.gone", Text("")),
        ("c/d/fresh", Text("2")),
        ("c/d/.wh..wh..opq", Text("")),
        ("c/twin", HardLink("c/a")),
    ]);
    let folder = tempfile::tempdir().unwrap();

    unpack_into(folder.path(), &[&lower, &upper]).unwrap();

    assert_eq!(files(folder.path()), ["a=new", "fresh=2", "kept=1", "twin=new"]);
}

#[test]
fn no_path_or_link_leads_out() {
    let outer = tempfile::tempdir().unwrap();
    let target = outer.path().join("target");
    fs::write(outer.path().join("secret"), "s").unwrap();
    let hostile = layer(&[
        ("c/up", Symlink("../..")),
        ("c/up/x", Text("1")),
        ("c/../../c/y", Text("2")),
        ("c/h", HardLink("../secret")),
        ("c/s", Symlink("../../secret")),
    ]);

    unpack_into(&target, &[&hostile]).unwrap();

    assert_eq!(files(&target), ["x=1", "y=2"]);
    assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 2);
}

#[test]
fn a_layer_may_lack_its_padding_but_not_its_data() {
    let whole = layer(&[("c/a", Text("text"))]);
    let end_of_data = size_of::<Header>() + "text".len();
    assert_eq!(refusal(&whole[..end_of_data - 1]), "a layer ends in the middle of c/a");

    let folder = tempfile::tempdir().unwrap();
    unpack_into(folder.path(), &[&whole[..end_of_data]]).unwrap();
    assert_eq!(files(folder.path()), ["a=text"]);
}

#[test]
fn limits_count_what_is_skipped_too() {
    let too_many = layer(&[("x", Text("")); 21]);
    let too_large = layer(&[("x", Text(&"0".repeat(2 << 20)))]);

    for layer in [too_many, too_large] {
        assert_eq!(refusal(&layer), "it unpacks to more than the limit of 1 MiB or 20 files");
    }
}

#[test]
fn a_huge_name_is_not_read_into_memory() {
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut Header::new_gnu(), "n".repeat(1 << 19), io::empty()).unwrap();

    assert_eq!(refusal(&archive.into_inner().unwrap()), "an entry's headers are too large");
}

#[test]
fn a_long_path_is_refused_only_if_it_is_wanted() {
    let layer_with_long_path = |folder: &str| {
        let mut header = Header::new_gnu();
        header.set_size(0);

        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header, format!("{folder}/{}", "n".repeat(MAX_PATH)), io::empty()).unwrap();
        archive.into_inner().unwrap()
    };
    let folder = tempfile::tempdir().unwrap();

    assert_eq!(refusal(&layer_with_long_path("c")), "a path is longer than the limit of 512 bytes");
    assert_eq!(unpack_into(folder.path(), &[&layer_with_long_path("other")]), Ok(()));
}
