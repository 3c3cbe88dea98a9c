//! Lets a store hold its objects as text, which it decodes for each reader.
//!
//! A decoded object is dozens of small allocations, and each of its maps has room for eleven entries. As text it takes
//! about a quarter of that memory, and reading it takes some microseconds. That suits a kind with many small objects
//! that are looked up by key or by index. It does not suit one whose objects are large, or are often read all together.

use std::sync::Arc;

use olm_objects::{Key, Resource};

use super::state::version_of;

/// How objects become text, and objects again.
pub struct Packing<T> {
    pub pack: fn(&T) -> serde_json::Result<String>,
    /// It gets the object's key, so the text need not repeat that.
    pub unpack: fn(&Key, &str) -> serde_json::Result<T>,
}

impl<T: Resource> Packing<T> {
    /// The object's own JSON, which has only the fields that `T` keeps.
    pub fn json() -> Self {
        Self { pack: |object| serde_json::to_string(object), unpack: |_, text| serde_json::from_str(text) }
    }
}

/// A [`Packing`], with the test by which it proves that it loses nothing.
pub(super) struct Packer<T> {
    packing: Packing<T>,
    is_same: fn(&T, &T) -> bool,
}

impl<T: PartialEq> From<Packing<T>> for Packer<T> {
    fn from(packing: Packing<T>) -> Self {
        Self { packing, is_same: T::eq }
    }
}

impl<T> Packer<T> {
    /// The object's text, unless that would not give the very same object again.
    fn pack(&self, key: &Key, object: &T) -> Option<Box<str>> {
        let text = (self.packing.pack)(object).ok()?;
        let unpacked = (self.packing.unpack)(key, &text).ok()?;

        // A copy is of the exact size. Shrinking the string might leave it in its larger allocation.
        (self.is_same)(object, &unpacked).then(|| text.as_str().into())
    }
}

/// An object as its store holds it.
pub(super) enum Held<T> {
    Decoded(Arc<T>),
    Packed { version: u64, text: Box<str> },
}

impl<T: Resource> Held<T> {
    pub fn new(key: &Key, object: Arc<T>, packer: Option<&Packer<T>>) -> Self {
        match packer.and_then(|packer| packer.pack(key, &object)) {
            Some(text) => Self::Packed { version: version_of(object.meta()), text },
            None => Self::Decoded(object),
        }
    }

    pub fn version(&self) -> u64 {
        match self {
            Self::Decoded(object) => version_of(object.meta()),
            Self::Packed { version, .. } => *version,
        }
    }

    /// With the key and the packer that [`Self::new`] had, this is never `None`: the text was unpacked once already.
    pub fn object(&self, key: &Key, packer: Option<&Packer<T>>) -> Option<Arc<T>> {
        match self {
            Self::Decoded(object) => Some(object.clone()),
            Self::Packed { text, .. } => (packer?.packing.unpack)(key, text).ok().map(Arc::new),
        }
    }
}

#[cfg(test)]
mod tests {
    use olm_objects::builtin::Partial;
    use serde_json::json;

    use super::*;

    fn pod() -> Arc<Partial> {
        let metadata = json!({"name": "web", "resourceVersion": "7", "labels": {"app": "web"}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_packed_object_comes_back_the_same() {
        let key = pod().metadata.key();
        let packer = Packing::json().into();

        let held = Held::new(&key, pod(), Some(&packer));

        assert!(matches!(held, Held::Packed { .. }));
        assert_eq!(held.version(), 7);
        assert_eq!(held.object(&key, Some(&packer)), Some(pod()));
    }

    #[test]
    fn an_object_that_packing_would_change_stays_decoded() {
        let key = pod().metadata.key();

        for pack in [|_: &Partial| Ok("{}".to_owned()), |_: &Partial| Ok("no JSON".to_owned())] {
            let packer = Packing { pack, ..Packing::json() }.into();
            let held = Held::new(&key, pod(), Some(&packer));

            assert_eq!(held.object(&key, Some(&packer)), Some(pod()));
        }
    }
}
