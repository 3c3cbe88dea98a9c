//! The images of bundles and catalogs. The same files always give the same digest.

mod elf;
mod server;

use std::{fs::File, path::Path};

use anyhow::Result;
use olm_api::StringMap;
use olm_catalog::document;
use olm_oci::{Compression, Image, ImageConfig, Layer, Node, Platform, Tree, archive};
use olm_registry::Reference;
use serde_json::{Value, json};

use crate::{bundle, catalog::package_files, files::Output};

/// What a catalog's image holds beneath the catalog.
pub enum Base<'a> {
    /// Nothing. Upstream OLM reads such an image through `extractContent`.
    Scratch,
    /// A program that serves the catalog: the one at this path, or else the one that is running.
    Server(Option<&'a Path>),
}

fn pack(tree: &Tree) -> Result<Layer> {
    Ok(Layer::gzip(tree, Compression::default())?)
}

/// An image that holds files and cannot be run.
fn data_image(tree: &Tree, labels: &StringMap) -> Result<Image> {
    let config = ImageConfig { container: json!({"Labels": labels}), ..ImageConfig::default() };
    Ok(Image::new(&config, vec![pack(tree)?]))
}

pub fn of_bundle(root: &Path) -> Result<Image> {
    let mut tree = Tree::default();
    for name in ["manifests", "metadata", "tests"] {
        let folder = root.join(name);
        if !folder.is_dir() {
            continue;
        }
        for path in document::visible_files(&folder)? {
            tree.insert(path.strip_prefix(root)?, Node::File(std::fs::read(&path)?));
        }
    }

    data_image(&tree, &bundle::annotations(root)?)
}

/// `documents` are in the order of [`crate::catalog::sort`].
pub fn of_catalog(documents: &[Value], base: Base, mut labels: StringMap) -> Result<Image> {
    let configs = catalog_files(documents)?;
    labels.insert(olm_registry::CONFIGS_LABEL.into(), "/configs".into());

    let Base::Server(program) = base else {
        return data_image(&configs, &labels);
    };

    let server = server::Server::read(program)?;
    let config = ImageConfig {
        platform: Platform::linux(server.architecture),
        created: None,
        container: json!({
            "Labels": labels,
            "Entrypoint": [format!("/{}", server::PATH)],
            "Cmd": ["serve", "/configs"],
            "User": "1001",
            "Env": ["PATH=/bin", "LD_LIBRARY_PATH=/usr/lib"],
            "ExposedPorts": {"50051/tcp": {}},
        }),
    };
    Ok(Image::new(&config, vec![pack(&server.files)?, pack(&configs)?]))
}

/// One file for each package, with one document to a line.
fn catalog_files(documents: &[Value]) -> Result<Tree> {
    let mut tree = Tree::default();
    for file in package_files(documents)? {
        let text: String = file.documents.iter().map(|document| format!("{document}\n")).collect();
        tree.insert(Path::new("configs").join(file.stem).with_extension("json"), Node::File(text.into()));
    }
    Ok(tree)
}

/// Writes an OCI archive.
pub fn save(image: &Image, name: &Reference, path: &Path) -> Result<()> {
    let bytes = archive::write(image, &archive::Name { reference: &name.to_string(), tag: &name.target })?;

    let mut output = Output::default();
    output.add(path.into(), bytes);
    output.write()
}

/// Reads what [`save`] wrote.
pub fn load(path: &Path) -> Result<Image> {
    Ok(archive::read(File::open(path)?)?)
}
