//! Makes the folder of a `registry+v1` bundle from a project's manifests.

mod layout;
pub mod metadata;
pub mod sdk_project;

use std::path::Path;

use anyhow::{Result, ensure};
use layout::Layout;
use olm_api::{Json, StringMap, json};
use olm_catalog::bundle::is_csv;
use serde_json::Value;

use crate::{
    csv::{self, Generated, Input},
    files::{self, Draft},
};

pub(crate) const ANNOTATIONS_FILE: &str = "metadata/annotations.yaml";
const SCORECARD_FILE: &str = "tests/scorecard/config.yaml";

pub fn is_bundle(path: &Path) -> bool {
    path.join("manifests").is_dir() && path.join("metadata").is_dir()
}

/// The annotations of a bundle's folder, which its image repeats as labels.
pub fn annotations(root: &Path) -> Result<StringMap> {
    let file = files::existing(&root.join(ANNOTATIONS_FILE))?;
    let Some(annotations) = file["annotations"].as_object() else {
        return Ok(StringMap::default());
    };
    Ok(annotations.iter().map(|(key, value)| (key.clone(), json::scalar_text(value))).collect())
}

/// What the author says of a bundle, apart from its manifests and its metadata.
pub struct Recipe<'a> {
    pub package: &'a str,
    /// Needed unless the CSV's base has one.
    pub version: Option<&'a str>,
    pub replaces: Option<&'a str>,
    /// The folder whose `bases/` may hold the CSV's base.
    pub kustomize_dir: &'a Path,
    pub extra_accounts: &'a [String],
}

impl Recipe<'_> {
    /// The manifests of the bundle at `root`.
    ///
    /// The base is a CSV among the objects, or else the one in `bases/`, or else the one that the last run wrote.
    pub fn generate(&self, objects: &[Value], root: &Path) -> Result<Generated> {
        let authored = self.authored_base(objects)?;
        let is_from_last_run = authored.is_none();
        let base = match authored {
            Some(csv) => csv,
            None => Layout::read(root, self.package)?.csv(),
        };
        let base_name = base.text("/metadata/name").to_owned();

        let version = match self.version {
            Some(version) => version.to_owned(),
            None => json::scalar_text(&base["spec"]["version"]),
        };
        ensure!(!version.is_empty(), "give --version, since the manifests hold no ClusterServiceVersion");

        let input = Input { package: self.package, version: &version, objects, extra_accounts: self.extra_accounts };
        let mut generated = csv::generate(&input, base)?;
        if let Some(replaces) = self.replaces {
            *generated.csv.slot(&["spec", "replaces"]) = replaces.into();
            return Ok(generated);
        }

        let inherited = generated.csv.text("/spec/replaces");
        let is_new_version = is_from_last_run && base_name != generated.csv.text("/metadata/name");
        if is_new_version && !inherited.is_empty() {
            generated.warnings.push(format!(
                "it still replaces {inherited}; give --replaces {base_name} to upgrade from the last version"
            ));
        }
        Ok(generated)
    }

    fn authored_base(&self, objects: &[Value]) -> Result<Option<Value>> {
        let is_of_package = |csv: &&Value| csv.text("/metadata/name").split('.').next() == Some(self.package);
        let csvs: Vec<&Value> = objects.iter().filter(|object| is_csv(object)).collect();

        match csvs.iter().copied().find(is_of_package).or(csvs.first().copied()) {
            Some(csv) => Ok(Some(csv.clone())),
            None => sdk_project::read_base(self.kustomize_dir, self.package),
        }
    }

    /// The files of those manifests, and of the scorecard's configuration if there is one among the objects.
    pub fn draft(&self, generated: Generated, objects: &[Value], root: &Path) -> Result<Draft> {
        let Generated { csv, others, warnings } = generated;
        let mut draft = Draft { warnings, ..Draft::default() };

        let layout = Layout::read(root, self.package)?;
        for object in std::iter::once(&csv).chain(&others) {
            layout.place(object, &mut draft.files)?;
        }
        for path in layout.paths().filter(|path| draft.files.get(path).is_none()) {
            draft.warnings.push(format!("{} is not from these manifests; delete it if it is stale", path.display()));
        }

        if let Some(scorecard) = objects.iter().find(|object| csv::is_scorecard(object)) {
            layout::update(root.join(SCORECARD_FILE), scorecard, &mut draft.files)?;
        }
        Ok(draft)
    }
}
