//! The layer of a catalog's image that holds the program which serves it.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context as _, Result, ensure};
use olm_oci::{Node, Tree};

use super::elf;

/// The name under which the image's own command calls the server.
pub(super) const PATH: &str = "bin/opm";
/// The names under which upstream OLM's pods and probes call it.
const ALIASES: [&str; 2] = ["bin/grpc_health_probe", "bin/registry-server"];

const HINT: &str = "give --server-binary a static Linux build of kubectl-olm, or use --base-image scratch";

pub(super) struct Server {
    pub files: Tree,
    pub architecture: &'static str,
}

impl Server {
    /// Takes the given static program, or else the running one with the libraries that it has loaded.
    pub(super) fn read(given: Option<&Path>) -> Result<Self> {
        let path = match given {
            Some(path) => path.to_owned(),
            None => std::env::current_exe()?,
        };
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let program =
            elf::inspect(&bytes).with_context(|| format!("{} is no Linux program; {HINT}", path.display()))?;

        let mut files = Tree::default();
        files.insert(PATH, Node::Program(bytes));
        files.insert("tmp", Node::WritableFolder);
        for alias in ALIASES {
            files.insert(alias, Node::Symlink("opm".into()));
        }

        if let Some(loader) = program.loader {
            ensure!(given.is_none(), "{} is not static; {HINT}", path.display());
            add_loaded_libraries(&mut files)?;
            files.insert(loader.trim_start_matches('/'), Node::Program(fs::read(&loader)?));
        }
        Ok(Self { files, architecture: program.architecture })
    }
}

fn add_loaded_libraries(files: &mut Tree) -> Result<()> {
    let mappings = fs::read_to_string("/proc/self/maps")?;
    let mapped_files = mappings.lines().filter_map(|line| line.split_whitespace().nth(5));
    let libraries: BTreeSet<&str> = mapped_files.filter(|path| path.contains(".so")).collect();

    for library in libraries {
        let file_name = Path::new(library).file_name().unwrap_or_default().to_string_lossy();
        files.insert(Path::new("usr/lib").join(soname(&file_name)), Node::Program(fs::read(library)?));
    }
    Ok(())
}

/// The name that programs ask for. It is `libm.so.6`, whatever follows that in the file's name.
fn soname(file_name: &str) -> String {
    let Some((stem, version)) = file_name.split_once(".so.") else {
        return file_name.into();
    };
    let major = version.split('.').next().unwrap_or_default();
    format!("{stem}.so.{major}")
}
