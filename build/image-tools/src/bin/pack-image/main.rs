//! Packs the daemon and helm into a reproducible OCI archive, for `make image`.

mod arguments;
mod libraries;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use clap::Parser;
use jiff::Timestamp;
use olm_oci::{Compression, Image, ImageConfig, Layer, Node, Platform, Tree, archive};
use serde_json::json;

use crate::arguments::{Arguments, Binary};

const DAEMON: &str = "olm-controller-manager";
const PROGRAMS: &str = "usr/local/bin";
const USER: &str = "65532:65532";

fn main() -> Result<()> {
    let arguments = Arguments::parse();

    let mut images = BTreeMap::new();
    for binary in &arguments.binaries {
        images.insert(binary.platform.clone(), image_of(binary, &arguments)?);
    }
    let image = join(images);

    let reference = arguments.name.to_string();
    let bytes = archive::write(&image, &archive::Name { reference: &reference, tag: &arguments.name.tag })?;
    replace_file(&arguments.output, &bytes).with_context(|| format!("cannot write {}", arguments.output.display()))?;

    println!("{}", image.digest());
    Ok(())
}

/// Only an image for several platforms has an index.
fn join(mut images: BTreeMap<Platform, Image>) -> Image {
    if images.len() == 1
        && let Some((_, image)) = images.pop_first()
    {
        return image;
    }
    Image::index(images)
}

fn image_of(binary: &Binary, arguments: &Arguments) -> Result<Image> {
    let mut tree = root_filesystem(&binary.path, arguments)?;
    let mut environment = vec![format!("PATH=/{PROGRAMS}")];
    let mut compression = Compression::best();

    if arguments.with_host_libraries {
        for library in libraries::of(&binary.path)? {
            tree.insert(library.in_image, Node::Program(read(&library.on_host)?));
        }
        environment.push(format!("LD_LIBRARY_PATH=/{}", libraries::FOLDER));
        // Such an image is for tests, where time matters more than size.
        compression = Compression::fast();
    }

    let config = ImageConfig {
        platform: binary.platform.clone(),
        created: Some(Timestamp::from_second(arguments.epoch.try_into()?)?.to_string()),
        container: json!({
            "User": USER,
            "Entrypoint": [format!("/{PROGRAMS}/{DAEMON}")],
            "Env": environment,
            "Labels": {
                "org.opencontainers.image.title": DAEMON,
                "org.opencontainers.image.licenses": "Apache-2.0",
                "org.opencontainers.image.version": arguments.version,
                "org.opencontainers.image.revision": arguments.revision,
            },
        }),
    };
    let helm = helm_filesystem(&binary.platform, arguments)?;

    Ok(Image::new(&config, vec![Layer::gzip(&helm, compression)?, Layer::gzip(&tree, compression)?]))
}

/// It has no time of its own, so that a node which has the layer from one release need not pull it for the next.
fn helm_filesystem(platform: &Platform, arguments: &Arguments) -> Result<Tree> {
    let helm = arguments.helm.iter().find(|helm| helm.platform == *platform);
    let helm = helm.with_context(|| format!("no --helm is given for {}/{}", platform.os, platform.architecture))?;

    let mut tree = Tree::modified_at(0);
    tree.insert(Path::new(PROGRAMS).join("helm"), Node::Program(read(&helm.path)?));
    Ok(tree)
}

fn root_filesystem(daemon: &Path, arguments: &Arguments) -> Result<Tree> {
    let mut tree = Tree::modified_at(arguments.epoch);
    for path in files_below(&arguments.rootfs)? {
        tree.insert(path.strip_prefix(&arguments.rootfs)?, Node::File(read(&path)?));
    }

    tree.insert("tmp", Node::WritableFolder);
    tree.insert(Path::new(PROGRAMS).join(DAEMON), Node::Program(read(daemon)?));
    Ok(tree)
}

fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_below(&path)?);
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// An interrupted run leaves the old file in place.
fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }

    let partial = path.with_extension("partial");
    fs::write(&partial, bytes)?;
    fs::rename(partial, path)
}
