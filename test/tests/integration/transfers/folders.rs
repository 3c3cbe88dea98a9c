//! Into a folder, and out of it.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use olm_mirror::{
    folder::{self, Folder, LIST},
    transfer::{Destination, Error, Item, Source},
};
use olm_oci::Blob;
use olm_registry::Reference;
use serde_json::{Value, json};

use super::{Gap, LAYER_SIZE, all_copied, failure, image_of, items, layer};

fn file_of(folder: &Path, blob: &Blob) -> PathBuf {
    folder.join("blobs").join(blob.digest().replace(':', "/"))
}

fn to_folder_since(gap: &Gap, name: &Reference, path: &Path, earlier: &Path) {
    let mut folder = Folder::create(path).unwrap();
    folder.omit_carried_by(earlier).unwrap();

    all_copied(gap.copy(items(&[name]), Destination::Folder(&folder)).unwrap());
}

#[test]
fn a_folder_is_an_oci_layout_that_is_topped_up_and_ignores_stray_files() {
    let gap = Gap::new("mirror");
    let stick = gap.folder("stick");
    let (first, second) = (image_of(&["base", "one"]), image_of(&["base", "two"]));
    let names = [gap.publish("first:1", &first), gap.publish("second:1", &second)];

    all_copied(gap.to_folder(&[&names[0]], &stick));
    for stray in [".DS_Store", "._index.json", "blobs/sha256/._0123", "blobs/Thumbs.db"] {
        fs::write(stick.join(stray), "stray").unwrap();
    }
    all_copied(gap.to_folder(&[&names[1]], &stick));
    assert_eq!(gap.downloads("base"), 1);

    let index: Value = serde_json::from_slice(&fs::read(stick.join("index.json")).unwrap()).unwrap();
    assert_eq!(index["manifests"][1]["digest"], second.digest());
    assert_eq!(
        index["manifests"][1]["annotations"],
        json!({"org.opencontainers.image.ref.name": names[1].to_string()})
    );

    // A copy of the folder may well have lost the empty one in it.
    fs::remove_dir(stick.join("partial")).unwrap();
    all_copied(gap.push_folder(&stick).unwrap());
    gap.assert_arrived(&names[0], &first);
    gap.assert_arrived(&names[1], &second);
}

#[test]
fn an_interrupted_blob_is_resumed_unless_its_start_is_wrong() {
    let gap = Gap::new("mirror");
    let stick = gap.folder("stick");
    let image = image_of(&["begun", "spoilt", "whole"]);
    let name = gap.publish("app:1", &image);

    let partial = |word: &str| gap.folder("stick/partial").join(layer(word).blob.digest().replace("sha256:", ""));
    fs::write(partial("begun"), &layer("begun").blob.bytes[..1000]).unwrap();
    fs::write(partial("spoilt"), "something else").unwrap();
    fs::write(partial("whole"), layer("whole").blob.bytes).unwrap();

    all_copied(gap.to_folder(&[&name], &stick));

    assert!(gap.outer.requests(&layer("begun").blob.digest())[0].ends_with("bytes=1000-"));
    assert_eq!([gap.downloads("begun"), gap.downloads("spoilt"), gap.downloads("whole")], [1, 2, 0]);
    all_copied(gap.push_folder(&stick).unwrap());
    gap.assert_arrived(&name, &image);
}

#[test]
fn damage_is_found_before_anything_is_pushed_and_the_next_run_repairs_it() {
    let gap = Gap::new("mirror");
    let stick = gap.folder("stick");
    let (older, newer) = (image_of(&["lost", "intact"]), image_of(&["flipped", "linked"]));
    let names = [gap.publish("older:1", &older), gap.publish("newer:1", &newer)];
    all_copied(gap.to_folder(&[&names[0], &names[1]], &stick));

    // The link leads to the right content, and is refused all the same.
    let outside = gap.folder("outside").join("layer");
    fs::rename(file_of(&stick, &layer("linked").blob), &outside).unwrap();
    symlink(&outside, file_of(&stick, &layer("linked").blob)).unwrap();
    fs::remove_file(file_of(&stick, &layer("lost").blob)).unwrap();
    fs::write(file_of(&stick, &layer("flipped").blob), vec![0; LAYER_SIZE]).unwrap();
    fs::write(file_of(&stick, &newer.manifest), "").unwrap();

    let message = gap.push_folder(&stick).unwrap_err().to_string();
    assert_eq!(message.lines().count(), 5, "{message}");
    assert!(message.contains(&format!("is missing (part of {})", names[0])), "{message}");
    assert!(message.contains("is a link or a special file") && message.contains("does not match"), "{message}");
    assert!(gap.inner.requests("").is_empty());

    // The older image is repaired though it is no longer asked for.
    assert_eq!(all_copied(gap.to_folder(&[&names[1]], &stick)).len(), 2);
    assert_eq!(gap.downloads("intact"), 1);

    all_copied(gap.push_folder(&stick).unwrap());
    gap.assert_arrived(&names[0], &older);
    gap.assert_arrived(&names[1], &newer);
}

#[test]
fn a_damaged_image_leaves_the_list_only_if_no_later_run_could_repair_it() {
    let gap = Gap::new("mirror");
    let stick = gap.folder("stick");
    let delayed = gap.publish("delayed:1", &image_of(&["delayed"]));
    let gone = gap.publish("gone:1", &image_of(&["gone"]));
    let built = Item::Memory { name: "chart.invalid/built:1".parse().unwrap(), image: image_of(&["built"]) };

    let all = Source::Items(vec![Item::Registry(delayed.clone()), Item::Registry(gone), built]);
    all_copied(gap.copy(all, Destination::Folder(&Folder::create(&stick).unwrap())).unwrap());
    for word in ["delayed", "gone", "built"] {
        fs::remove_file(file_of(&stick, &layer(word).blob)).unwrap();
    }

    gap.outer.edit("/gone/", |_| false);
    gap.outer.edit("/delayed/blobs/", |_| false);
    assert!(gap.to_folder(&[], &stick).iter().all(|outcome| outcome.result.is_err()));

    gap.publish("delayed:1", &image_of(&["delayed"]));
    all_copied(gap.to_folder(&[], &stick));

    assert_eq!(all_copied(gap.push_folder(&stick).unwrap()).len(), 1);
    gap.assert_arrived(&delayed, &image_of(&["delayed"]));
}

#[test]
fn a_damaged_list_is_begun_anew_with_no_download() {
    let gap = Gap::new("mirror");
    let stick = gap.folder("stick");
    let name = gap.publish("app:1", &image_of(&["layer"]));
    all_copied(gap.to_folder(&[&name], &stick));

    fs::write(stick.join(LIST), "{").unwrap();
    assert!(matches!(Folder::open(&stick), Err(folder::Error::DamagedList { .. })));
    assert!(Folder::preview(&stick).unwrap().was_reset());

    all_copied(gap.to_folder(&[&name], &stick));
    assert_eq!(gap.downloads("layer"), 1);
    assert_eq!(Folder::open(&stick).unwrap().images().len(), 1);
}

#[test]
fn a_later_folder_leaves_out_what_earlier_ones_carried() {
    let gap = Gap::new("mirror");
    let folders = ["first", "second", "third"].map(|name| gap.folder(name));
    let images = [image_of(&["base", "one"]), image_of(&["two"]), image_of(&["base", "two", "three"])];
    let names = [gap.publish("a:1", &images[0]), gap.publish("b:1", &images[1]), gap.publish("c:1", &images[2])];

    all_copied(gap.to_folder(&[&names[0]], &folders[0]));
    to_folder_since(&gap, &names[1], &folders[1], &folders[0]);

    // The list of the last folder is all that is needed.
    let kept = gap.folder("kept").join("last.json");
    fs::copy(folders[1].join(LIST), &kept).unwrap();
    to_folder_since(&gap, &names[2], &folders[2], &kept);

    let is_carried = |word| file_of(&folders[2], &layer(word).blob).exists();
    assert_eq!(["base", "two", "three"].map(is_carried), [false, false, true]);

    all_copied(gap.push_folder(&folders[1]).unwrap());
    let too_early = gap.push_folder(&folders[2]).unwrap();
    assert!(matches!(too_early[0].result, Err(Error::EarlierTransferMissing { count: 1, .. })), "{too_early:?}");
    assert!(failure(&too_early[0]).contains(&names[0].to_string()));

    all_copied(gap.push_folder(&folders[0]).unwrap());
    all_copied(gap.push_folder(&folders[2]).unwrap());
    gap.assert_arrived(&names[2], &images[2]);
}

#[test]
fn an_image_that_was_built_is_never_left_out_and_is_read_back() {
    let gap = Gap::new("mirror");
    let name: Reference = "catalog.invalid/small:1".parse().unwrap();
    let image = image_of(&["catalog"]);
    let built = || Source::Items(vec![Item::Memory { name: name.clone(), image: image.clone() }]);

    let earlier = Folder::create(gap.folder("first")).unwrap();
    all_copied(gap.copy(built(), Destination::Folder(&earlier)).unwrap());

    let mut later = Folder::create(gap.folder("second")).unwrap();
    later.omit_carried_by(earlier.path()).unwrap();
    all_copied(gap.copy(built(), Destination::Folder(&later)).unwrap());

    assert!(later.read_image(&name).unwrap() == Some(image));
}

#[test]
fn runs_are_kept_apart_and_a_preview_makes_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("stick");

    Folder::preview(&path).unwrap();
    assert!(!path.exists());

    let _writing = Folder::create(&path).unwrap();
    assert_eq!(Folder::create(&path).err(), Some(folder::Error::InUse(path.clone())));
    assert_eq!(Folder::open(&path).err(), Some(folder::Error::InUse(path.clone())));
}

#[test]
fn links_and_another_tools_layout_are_refused() {
    let gap = Gap::new("mirror");
    let outside = gap.folder("outside");

    for (index, name) in ["blobs", "partial", "oci-layout", LIST].into_iter().enumerate() {
        let path = gap.folder(&index.to_string());
        symlink(outside.join("target"), path.join(name)).unwrap();

        assert_eq!(Folder::create(&path).err(), Some(folder::Error::NotPlain(path.join(name))));
        assert_eq!(Folder::open(&path).err(), Some(folder::Error::NotPlain(path.join(name))));
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);

    fs::write(outside.join("index.json"), r#"{"manifests": []}"#).unwrap();
    assert_eq!(Folder::create(&outside).err(), Some(folder::Error::Foreign(outside)));
}
