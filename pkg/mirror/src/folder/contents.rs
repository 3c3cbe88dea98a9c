//! The list of a folder's images. It is a stored format: a release must read what every earlier one wrote.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use olm_oci::media_type;
use olm_registry::{
    Reference,
    manifest::{Attached, Descriptor, Digest},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, Result};

const VERSION: u64 = 1;
const REF_NAME: &str = "org.opencontainers.image.ref.name";
/// The annotation that tells our `index.json` from that of another tool.
const OUR_MARK: &str = "io.operatorframework.olm.mirror.version";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub images: Vec<Entry>,
    /// What earlier transfers carried, and this folder may therefore lack.
    pub earlier: Vec<Carried>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(with = "image_name")]
    pub name: Reference,
    pub manifest: Descriptor,
    /// Whether the image was made by the run itself, so that no registry has it.
    pub is_built: bool,
    pub attachments: Vec<Attachment>,
    /// Every manifest of the image and of its attachments. None is ever left out of a folder.
    pub manifests: BTreeSet<Digest>,
    /// Every config and layer of those.
    pub blobs: BTreeSet<Digest>,
}

/// A signature, or another artifact that is about a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub subject: Digest,
    /// The tag that it is found by. One with none is a referrer.
    pub tag: Option<Attached>,
    pub manifest: Descriptor,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Carried {
    #[serde(with = "image_name")]
    pub name: Reference,
    pub blobs: BTreeSet<Digest>,
}

/// The list as it is stored. Its checksum is of the values, so the file may be laid out in any way.
#[derive(Serialize, Deserialize)]
struct List<C> {
    version: u64,
    checksum: Digest,
    contents: C,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

impl Contents {
    pub(super) fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged = |cause: String| Error::DamagedList { path: path.into(), cause };
        let malformed = |error: serde_json::Error| damaged(format!("{:.400}", error.to_string()));

        // An editor on Windows puts a byte order mark in front.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);

        let Versioned { version } = serde_json::from_slice(bytes).map_err(malformed)?;
        if version > VERSION {
            return Err(Error::NewerFormat { path: path.into(), version });
        }

        let list: List<Self> = serde_json::from_slice(bytes).map_err(malformed)?;
        if list.checksum != list.contents.checksum() {
            return Err(damaged("it does not match its checksum".into()));
        }
        Ok(list.contents)
    }

    fn checksum(&self) -> Digest {
        Digest::of(serde_json::to_vec(self).unwrap_or_default())
    }

    pub(super) fn to_list(&self) -> Vec<u8> {
        let list = List { version: VERSION, checksum: self.checksum(), contents: self };
        serde_json::to_vec_pretty(&list).unwrap_or_default()
    }

    /// The `index.json` of an OCI image layout, in which each image has its whole original name.
    pub(super) fn to_index(&self) -> Vec<u8> {
        let mut named = BTreeMap::new();
        let mut referrers = BTreeMap::new();

        for entry in &self.images {
            named.insert(entry.name.to_string(), &entry.manifest);

            for Attachment { subject, tag, manifest } in &entry.attachments {
                match tag {
                    Some(tag) => {
                        named.insert(format!("{}:{}", entry.name.name(), subject.attachment_tag(*tag)), manifest)
                    }
                    None => referrers.insert(&manifest.digest, manifest),
                };
            }
        }

        let with_name = |(name, manifest): (String, &Descriptor)| Descriptor {
            annotations: [(REF_NAME.into(), name)].into(),
            ..manifest.clone()
        };
        let manifests: Vec<_> = named.into_iter().map(with_name).chain(referrers.into_values().cloned()).collect();

        let index = json!({
            "schemaVersion": 2,
            "mediaType": media_type::INDEX,
            "manifests": manifests,
            "annotations": {OUR_MARK: VERSION.to_string()},
        });
        serde_json::to_vec_pretty(&index).unwrap_or_default()
    }

    /// Replaces the image of the same name. If that is the same image, it keeps its signatures.
    pub(super) fn add(&mut self, mut entry: Entry) {
        match self.images.binary_search_by_key(&entry.name.to_string(), |known| known.name.to_string()) {
            Ok(index) if self.images[index].manifest == entry.manifest => {
                let known = &mut self.images[index];

                entry.attachments.retain(|attachment| !known.attachments.contains(attachment));
                known.attachments.extend(entry.attachments);
                known.manifests.extend(entry.manifests);
                known.blobs.extend(entry.blobs);
            }
            Ok(index) => self.images[index] = entry,
            Err(index) => self.images.insert(index, entry),
        }
    }

    pub(super) fn add_earlier(&mut self, image: Carried) {
        match self.earlier.iter_mut().find(|known| known.name == image.name) {
            Some(known) => known.blobs.extend(image.blobs),
            None => self.earlier.push(image),
        }
    }

    /// All that the far side has once this folder has been pushed.
    pub(super) fn into_carried(self) -> Vec<Carried> {
        let own = self.images.into_iter().map(|entry| Carried { name: entry.name, blobs: entry.blobs });
        self.earlier.into_iter().chain(own).collect()
    }
}

pub(super) fn is_our_index(bytes: &[u8]) -> bool {
    serde_json::from_slice::<Value>(bytes).is_ok_and(|index| index["annotations"][OUR_MARK].is_string())
}

mod image_name {
    use olm_registry::Reference;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(name: &Reference, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(name)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Reference, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|_| D::Error::custom(format!("{text:?} is not an image reference")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release with folders wrote it, but for its white space.
    const VERSION_1: &str = include_str!("version-1.json");

    fn parse(text: &str) -> Result<Contents> {
        Contents::parse(text.as_bytes(), Path::new("list"))
    }

    #[test]
    fn the_first_version_is_read_and_written_back_whole() {
        let contents = parse(VERSION_1).unwrap();

        assert_eq!(contents.images[0].name.to_string(), "quay.io/team/app:1.0");
        assert_eq!(contents.images[0].attachments[0].tag, Some(Attached::Signatures));
        assert_eq!(contents.earlier[0].name.to_string(), "quay.io/team/app:0.9");
        assert_eq!(Contents::parse(&contents.to_list(), Path::new("list")), Ok(contents));
    }

    #[test]
    fn a_list_that_went_through_windows_is_the_same() {
        assert_eq!(parse(&format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))), Ok(parse(VERSION_1).unwrap()));
    }

    #[test]
    fn a_changed_list_is_refused_with_the_cause() {
        let cases = [
            ("app:1.0", "app:1.1", "does not match its checksum"),
            ("team/app:1.0", "../app:1.0", r#""quay.io/../app:1.0" is not an image reference"#),
            ("sha256:1111", "sha256:../.", "is not a SHA-256 digest"),
            (r#""version": 1"#, r#""version": 2"#, "needs a newer kubectl olm"),
        ];

        for (old, new, expected) in cases {
            let message = parse(&VERSION_1.replace(old, new)).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
