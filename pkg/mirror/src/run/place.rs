//! The folder or registry that a run delivers to, and what earlier runs have left there.

use std::fs::{self, File};

use anyhow::{Context as _, Result};
use flate2::read::GzDecoder;
use olm_catalog::{Catalog, Filter, budget::Budget, document};
use olm_oci::media_type;
use olm_registry::{Credentials, Images, Reference};
use serde_json::Value;

use crate::{
    folder::Folder,
    inventory::Inventory,
    transfer::{Destination, Prefix, Transfer},
};

/// This file is in a folder from the start of a run that writes it until that run's end.
const UNFINISHED: &str = "unfinished";

pub enum Place {
    Folder(Box<Folder>),
    Registry(Prefix),
}

impl Place {
    pub(super) fn destination(&self) -> Destination<'_> {
        match self {
            Self::Folder(folder) => Destination::Folder(folder),
            Self::Registry(prefix) => Destination::Registry(prefix),
        }
    }

    /// An image's name in the registry. In a folder it has none but its own.
    pub(super) fn name_of(&self, image: &Reference) -> Option<Reference> {
        match self {
            Self::Folder(_) => None,
            Self::Registry(prefix) => Some(prefix.place(image)),
        }
    }

    /// Notes in a folder that a run is writing it.
    pub(super) fn begin(&self) -> Result<()> {
        match self {
            Self::Folder(folder) if !is_unfinished(folder) => {
                File::create_new(folder.path().join(UNFINISHED)).map(drop).context("cannot write the folder")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn finish(&self) -> Result<()> {
        match self {
            Self::Folder(folder) => fs::remove_file(folder.path().join(UNFINISHED)).context("cannot write the folder"),
            Self::Registry(_) => Ok(()),
        }
    }

    /// `None` if no run has finished there.
    pub(super) async fn inventory(
        &self,
        transfer: &Transfer<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Inventory>> {
        let found = match self {
            Self::Folder(folder) => unless_damaged(inventory_in(folder), warnings),
            Self::Registry(prefix) => {
                let unreadable = || format!("cannot read what {prefix} holds already");
                let image =
                    transfer.read_image(self.destination(), &Inventory::name()).await.with_context(unreadable)?;
                image.as_ref().map(Inventory::of_image).transpose().with_context(unreadable)?
            }
        };
        Ok(found)
    }

    /// The documents of the catalog that the place has under a name. There are none if it has no such catalog.
    pub(super) async fn catalog(
        &self,
        images: &Images,
        image: &Reference,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Value>> {
        let found = match self {
            Self::Folder(folder) => unless_damaged(catalog_in(folder, image), warnings),
            Self::Registry(prefix) => {
                let name = prefix.place(image);
                let unreadable = || format!("cannot read {name}, to which this transfer would add");
                catalog_at(images, &name).await.with_context(unreadable)?
            }
        };
        Ok(found.unwrap_or_default())
    }
}

/// Writing a folder again is how it is mended, so its damage must not stop that. A cluster loses nothing by it, since a
/// registry keeps what it has been given.
fn unless_damaged<T>(found: Result<Option<T>>, warnings: &mut Vec<String>) -> Option<T> {
    found.unwrap_or_else(|error| {
        warnings.push(format!("the folder was damaged, so it may now offer only what this run brings: {error:#}"));
        None
    })
}

pub(super) fn is_unfinished(folder: &Folder) -> bool {
    folder.path().join(UNFINISHED).symlink_metadata().is_ok()
}

pub(super) fn inventory_in(folder: &Folder) -> Result<Option<Inventory>> {
    let image = folder.read_image(&Inventory::name())?;
    image.as_ref().map(Inventory::of_image).transpose().context("cannot read its inventory")
}

/// Only `mirror` writes a folder, so each file of a catalog's image there is known to be a part of the catalog.
pub(super) fn catalog_in(folder: &Folder, name: &Reference) -> Result<Option<Vec<Value>>> {
    let Some(image) = folder.read_image(name)? else {
        return Ok(None);
    };

    let budget = Budget::edited_catalog();
    let mut documents = Vec::new();
    for layer in image.blobs.iter().filter(|blob| blob.media_type == media_type::GZIP_LAYER) {
        for file in tar::Archive::new(GzDecoder::new(layer.bytes.as_slice())).entries()? {
            documents.extend(document::all_within(&budget, &name.to_string(), file?)?);
        }
    }
    Ok(Some(documents))
}

async fn catalog_at(images: &Images, name: &Reference) -> Result<Option<Vec<Value>>> {
    let credentials = Credentials::of_current_user(name);
    let Some(manifest) = images.remote(name, &credentials)?.find_manifest(&name.target).await? else {
        return Ok(None);
    };

    let loaded = images.catalog(&name.pinned(manifest.digest.as_str()), "", &credentials, None).await?;
    documents_of(&loaded.catalog).map(Some)
}

fn documents_of(catalog: &Catalog) -> Result<Vec<Value>> {
    catalog.documents(&Filter::default()).map(|text| Ok(serde_json::from_slice(&text?)?)).collect()
}
