//! Where an image keeps its catalog.

use std::path::{Path, PathBuf};

use olm_api::Json;
use olm_catalog::{Catalog, fbc, sqlite};
use serde_json::Value;

use crate::{Fault, Result, unpack::normalize};

pub const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";
const DATABASE_LABEL: &str = "operators.operatorframework.io.index.database.v1";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Location {
    /// A folder or a SQLite database, relative to the image's root.
    pub path: PathBuf,
    /// What it means if nothing is at that path.
    fault_if_missing: Fault,
}

impl Location {
    /// `container` is the field `config` of an image's config. A `folder` that is not empty outranks all that it says.
    pub(super) fn find(container: &Value, folder: &str) -> Result<Self> {
        if !folder.is_empty() {
            // Such an image is known to be no more than data, so running it in a pod cannot help.
            return Ok(Self { path: normalize(Path::new(folder)), fault_if_missing: Fault::Invalid });
        }

        let Some(path) = path_in_labels(container).or_else(|| database_in_command(container)) else {
            return Err(Fault::Opaque.because(format!("it has no label {CONFIGS_LABEL} to say where its catalog is")));
        };
        Ok(Self { path: normalize(&path), fault_if_missing: Fault::Opaque })
    }

    /// Reads the catalog of an image that was unpacked into `root`.
    pub(super) fn load(&self, root: &Path, scratch: &Path) -> Result<Catalog> {
        let path = root.join(&self.path);

        if path.is_dir() {
            Ok(fbc::load(&path, scratch)?)
        } else if path.is_file() {
            Ok(sqlite::load(&path, scratch)?)
        } else {
            Err(self.fault_if_missing.because(format!("it has no /{}", self.path.display())))
        }
    }
}

fn path_in_labels(container: &Value) -> Option<PathBuf> {
    [CONFIGS_LABEL, DATABASE_LABEL]
        .into_iter()
        .filter_map(|label| container["Labels"][label].as_str())
        .find(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// The database that the server of an image with no labels would open.
fn database_in_command(container: &Value) -> Option<PathBuf> {
    let arguments = container.list("/Entrypoint").iter().chain(container.list("/Cmd")).filter_map(Value::as_str);
    let words: Vec<&str> = arguments.flat_map(|argument| argument.split([' ', '='])).collect();

    let runs_registry_server = words.iter().any(|word| word.ends_with("registry-server"));
    let runs_opm_registry_serve = words.windows(2).any(|pair| pair == ["registry", "serve"]);
    if !runs_registry_server && !runs_opm_registry_serve {
        return None;
    }

    let flag_and_value = words.windows(2).find(|pair| matches!(pair[0], "--database" | "-d"));
    let database = flag_and_value.map_or("bundles.db", |pair| pair[1]);
    Some(Path::new(container.text("/WorkingDir")).join(database))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn labels_come_before_the_command() {
        let cases = [
            (json!({"Labels": {CONFIGS_LABEL: "/configs", DATABASE_LABEL: "a.db"}}), "configs"),
            (json!({"Labels": {DATABASE_LABEL: "./index.db"}, "WorkingDir": "/w"}), "index.db"),
            (json!({"Entrypoint": ["/registry-server"], "Cmd": ["--database", "x.db"], "WorkingDir": "/w"}), "w/x.db"),
            (json!({"Cmd": ["opm", "registry", "serve", "--database=/y.db"], "WorkingDir": "/w"}), "y.db"),
            (json!({"Entrypoint": ["/bin/registry-server"]}), "bundles.db"),
        ];
        for (container, expected) in cases {
            assert_eq!(Location::find(&container, "").unwrap().path, Path::new(expected), "{container}");
        }
    }

    #[test]
    fn an_image_that_says_nothing_needs_a_folder() {
        let container = json!({"Cmd": ["sleep"]});

        assert_eq!(Location::find(&container, "").unwrap_err().fault, Fault::Opaque);
        assert_eq!(Location::find(&container, "/data").unwrap().path, Path::new("data"));
    }
}
