//! Reads the documents of a catalog from any of the things that can hold one.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};
use olm_catalog::{
    budget::Budget,
    bundle::Directory,
    chart::{MAX_ARCHIVE, bundle_name},
    document, fbc, legacy, sqlite,
};
use olm_registry::{Credentials, Fault, Images, Pulled, Reference, charts::OCI_SCHEME};

use super::{
    Documents,
    chart::{self, Packed},
};
use crate::bundle::{ANNOTATIONS_FILE, is_bundle};

const SQLITE_MAGIC: [u8; 15] = *b"SQLite format 3";

pub struct Reader<'a> {
    pub images: &'a Images,
    /// Names the image of a bundle's folder or a chart's archive, from `{{.Package}}`, `{{.Name}}` and `{{.Version}}`.
    pub image_template: Option<&'a str>,
    /// The repository in which a source of the form `CHART[:VERSION]` is looked for.
    pub chart_repository: Option<&'a str>,
}

impl Reader<'_> {
    /// `source` is `-` for standard input, a path, a chart in a repository, or else an image.
    pub async fn read(&self, source: &str, documents: &mut Documents) -> Result<()> {
        if source == "-" {
            return read_stream("standard input", io::stdin().lock(), documents);
        }

        // A folder that happens to be named as a chart must not take that chart's place. `./NAME` still names it.
        let path = Path::new(source);
        let names_chart = self.chart_repository.is_some() && !source.contains('/') && !path.is_file();
        if names_chart || !path.exists() {
            return self.read_remote(source, documents).await;
        }
        if path.extension().is_some_and(|extension| extension == "tgz") {
            return self.read_packed_chart(path, documents).await.with_context(|| source.to_owned());
        }
        if is_chart_folder(path) {
            bail!("{source} is the folder of a Helm chart; pack it with `helm package`, and name the archive");
        }
        // A pipe can be read only once, so nothing may look at its start.
        if !path.is_file() && !path.is_dir() {
            return read_stream(source, File::open(path)?, documents);
        }
        self.read_path(path, documents)
    }

    async fn read_remote(&self, source: &str, documents: &mut Documents) -> Result<()> {
        if source.starts_with("https://") || source.starts_with("http://") {
            bail!("{source} is a URL; name a chart of such a repository as `CHART[:VERSION] --repo URL`");
        }

        let in_repository = match source.trim_end_matches('/').rsplit_once('/') {
            Some(parts) if source.starts_with(OCI_SCHEME) && !source.contains('@') => Some(parts),
            Some(_) => None,
            None => self.chart_repository.map(|repository| (repository, source)),
        };
        let Some((repository, name)) = in_repository else {
            return self.read_image(source, documents).await;
        };

        let outcome = chart::read_repository(self.images, repository, name, documents).await;
        outcome.with_context(|| format!("cannot read chart {name} in {repository}"))
    }

    async fn read_packed_chart(&self, path: &Path, documents: &mut Documents) -> Result<()> {
        let mut archive = Vec::new();
        File::open(path)?.take(MAX_ARCHIVE as u64 + 1).read_to_end(&mut archive)?;
        let packed = Packed::read(archive)?;

        let package = &packed.chart.metadata.name;
        let version = &packed.chart.version;
        let image = self.image_of(package, &bundle_name(package, version), &version.to_string());

        documents.add_chart(self.images, packed, image.trim_start_matches(OCI_SCHEME)).await;
        Ok(())
    }

    async fn read_image(&self, source: &str, documents: &mut Documents) -> Result<()> {
        let unreadable = || format!("{source} is neither a path that exists nor an image that can be read");
        let name = source.trim_start_matches(OCI_SCHEME);
        let image = image_reference(name).with_context(unreadable)?;
        let credentials = Credentials::of_current_user(&image);

        let pulled = self.images.catalog_or_bundle(&image, &credentials).await;
        if pulled.as_ref().is_err_and(|error| error.fault == Fault::Invalid)
            && let Ok(Some(chart)) = self.images.chart(&image, &credentials).await
        {
            documents.add_chart(self.images, Packed::read(chart.archive).with_context(unreadable)?, name).await;
            return Ok(());
        }

        match pulled.with_context(unreadable)? {
            Pulled::Bundle(bundle) => documents.add_bundle(&bundle, name),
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
                let image = self.image_of(&bundle.package, bundle.content.name(), &bundle.content.version());
                documents.add_bundle(&bundle, &image)?;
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
    fn image_of(&self, package: &str, name: &str, version: &str) -> String {
        // A tag may not hold a plus sign.
        let version = version.replace('+', "_");

        self.image_template
            .unwrap_or_default()
            .replace("{{.Package}}", package)
            .replace("{{.Name}}", name)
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

pub fn is_chart_folder(path: &Path) -> bool {
    path.join("Chart.yaml").is_file()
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
