//! Reads the documents of a catalog from any of the things that can hold one.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use olm_catalog::{budget::Budget, bundle::Directory, document, fbc, legacy, sqlite};
use olm_registry::{Credentials, Images, Pulled, Reference};

use super::Documents;
use crate::bundle::{ANNOTATIONS_FILE, is_bundle};

const SQLITE_MAGIC: [u8; 15] = *b"SQLite format 3";

pub struct Reader<'a> {
    pub images: &'a Images,
    /// Names the image of a bundle's folder, from `{{.Package}}`, `{{.Name}}` and `{{.Version}}`.
    pub image_template: Option<&'a str>,
}

impl Reader<'_> {
    /// `source` is `-` for standard input, a path, or else an image.
    pub async fn read(&self, source: &str, documents: &mut Documents) -> Result<()> {
        if source == "-" {
            return read_stream("standard input", io::stdin().lock(), documents);
        }

        let path = Path::new(source);
        if !path.exists() {
            return self.read_image(source, documents).await;
        }
        // A pipe can be read only once, so nothing may look at its start.
        if !path.is_file() && !path.is_dir() {
            return read_stream(source, File::open(path)?, documents);
        }
        self.read_path(path, documents)
    }

    async fn read_image(&self, source: &str, documents: &mut Documents) -> Result<()> {
        let unreadable = || format!("{source} is neither a path that exists nor an image that can be read");
        let image = image_reference(source).with_context(unreadable)?;
        let credentials = Credentials::of_current_user(&image);

        match self.images.catalog_or_bundle(&image, &credentials).await.with_context(unreadable)? {
            Pulled::Bundle(bundle) => documents.add_bundle(&bundle, source),
            Pulled::Catalog(catalog) => documents.add_catalog(&catalog),
        }
    }

    fn read_path(&self, path: &Path, documents: &mut Documents) -> Result<()> {
        let scratch = self.images.store.scratch();
        if is_database(path) {
            return documents.add_catalog(&sqlite::load(path, scratch)?);
        }

        let bundle_folders = bundles_below(path);
        if !bundle_folders.is_empty() {
            for folder in bundle_folders {
                let bundle = Directory::read(&folder).with_context(|| folder.display().to_string())?;
                documents.add_bundle(&bundle, &self.image_of(&bundle))?;
            }
            return Ok(());
        }

        match fbc::documents(path)? {
            Some(file_based) => documents.all.extend(file_based),
            None => documents.add_catalog(&legacy::load_directory(path, scratch)?)?,
        }
        Ok(())
    }

    /// With no template the image is empty, which in a catalog means that the manifests are inline.
    fn image_of(&self, bundle: &Directory) -> String {
        // A tag may not hold a plus sign.
        let version = bundle.content.version().replace('+', "_");

        self.image_template
            .unwrap_or_default()
            .replace("{{.Package}}", &bundle.package)
            .replace("{{.Name}}", bundle.content.name())
            .replace("{{.Version}}", &version)
    }
}

/// The folders at or below `root` that are bundles. A folder that has any is read as nothing else.
pub fn bundles_below(root: &Path) -> Vec<PathBuf> {
    let mut bundles = Vec::new();
    for path in document::visible_files(root).unwrap_or_default() {
        if path.ends_with(ANNOTATIONS_FILE)
            && let Some(folder) = path.parent().and_then(Path::parent)
            && is_bundle(folder)
        {
            bundles.push(folder.to_owned());
        }
    }

    // A bundle that lacks its annotations should be reported as a broken bundle.
    if bundles.is_empty() && is_bundle(root) {
        bundles.push(root.to_owned());
    }
    bundles
}

fn read_stream(name: &str, stream: impl Read, documents: &mut Documents) -> Result<()> {
    documents.all.extend(document::all_within(&Budget::edited_catalog(), name, stream)?);
    Ok(())
}

/// A bare word or something like a path is more likely a mistyped file than an image on Docker Hub.
fn image_reference(source: &str) -> Option<Reference> {
    if !source.contains([':', '/']) || source.starts_with(['.', '/']) {
        return None;
    }
    source.parse().ok()
}

fn is_database(path: &Path) -> bool {
    let mut start = [0; SQLITE_MAGIC.len()];
    let outcome = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    outcome.is_ok() && start == SQLITE_MAGIC
}
