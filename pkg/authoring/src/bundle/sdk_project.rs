//! The files that kubebuilder and operator-sdk keep in a project: `PROJECT`, and the CSV's base in `config/manifests`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use olm_api::{json, kind};
use olm_catalog::{bundle::is_csv, document};
use serde_json::{Value, json};

use crate::{
    catalog::check_package_name,
    csv,
    files::{self, Draft},
};

pub const KUSTOMIZE_DIR: &str = "config/manifests";

const BASE_SUFFIX: &str = ".clusterserviceversion.yaml";
/// The comments in Go types from which operator-sdk describes a CSV's APIs.
const GO_MARKER: &str = "+operator-sdk:csv:";

/// The name in the current folder's `PROJECT` file, if it has one.
pub fn name() -> Result<Option<String>> {
    let project = files::existing(Path::new("PROJECT"))?;
    let name = json::scalar_text(&project["projectName"]);

    Ok(if name.is_empty() { None } else { Some(name) })
}

fn base_path(kustomize_dir: &Path, package: &str) -> PathBuf {
    kustomize_dir.join("bases").join(format!("{package}{BASE_SUFFIX}"))
}

/// The base that is named after the package, or else the only one, as a package may be named unlike its project.
fn find_base(kustomize_dir: &Path, package: &str) -> Option<PathBuf> {
    let named = base_path(kustomize_dir, package);
    if named.exists() {
        return Some(named);
    }

    let mut bases = document::visible_files(&kustomize_dir.join("bases")).ok()?;
    bases.retain(|path| path.to_string_lossy().ends_with(BASE_SUFFIX));
    if bases.len() == 1 { bases.pop() } else { None }
}

pub(super) fn read_base(kustomize_dir: &Path, package: &str) -> Result<Option<Value>> {
    let Some(path) = find_base(kustomize_dir, package) else {
        return Ok(None);
    };

    let base = files::existing(&path)?;
    ensure!(is_csv(&base), "{} does not start with a ClusterServiceVersion", path.display());
    Ok(Some(base))
}

/// The CSV's base, and the kustomization that gathers a bundle's manifests.
pub struct Bases<'a> {
    pub package: &'a str,
    pub input_dir: &'a Path,
    pub output_dir: &'a Path,
    /// The folder of the project's Go types.
    pub apis_dir: &'a Path,
}

impl Bases<'_> {
    /// Only what is missing is written, since both files are the author's to edit.
    pub fn draft(&self) -> Result<Draft> {
        check_package_name(self.package)?;
        let mut draft = Draft::default();

        let base = read_base(self.input_dir, self.package)?;
        let found = find_base(self.output_dir, self.package);
        let path = found.clone().unwrap_or_else(|| base_path(self.output_dir, self.package));
        if found.is_none() || self.input_dir != self.output_dir {
            draft.files.add_yaml(path.clone(), &base.unwrap_or_else(|| self.blank_base()))?;
        }

        let kustomization = self.output_dir.join("kustomization.yaml");
        if !kustomization.exists() {
            let mut resources = vec![path.strip_prefix(self.output_dir)?.display().to_string()];
            for sibling in ["default", "samples", "scorecard"] {
                if self.output_dir.with_file_name(sibling).is_dir() {
                    resources.push(format!("../{sibling}"));
                }
            }
            draft.files.add_yaml(kustomization, &json!({"resources": resources}))?;
        }

        if self.has_go_markers() {
            let base = path.display();
            draft.warnings.push(format!("{GO_MARKER} markers are not read; when you change one, edit {base} to match"));
        }
        Ok(draft)
    }

    /// As in operator-sdk, it supports only AllNamespaces, which suits any operator.
    fn blank_base(&self) -> Value {
        let identity = json!({
            "apiVersion": kind::CSV.api_version,
            "kind": kind::CSV.kind,
            "metadata": {"name": format!("{}.v0.0.0", self.package), "namespace": "placeholder"},
            "spec": {"version": "0.0.0"},
        });

        let mut base = csv::blank(self.package, csv::Reach::WholeCluster);
        json::merge(&mut base, &identity);
        base
    }

    fn has_go_markers(&self) -> bool {
        let mut sources = document::visible_files(self.apis_dir).unwrap_or_default();
        sources.retain(|path| path.extension().is_some_and(|extension| extension == "go"));
        sources.iter().any(|path| document::text(path).is_ok_and(|text| text.contains(GO_MARKER)))
    }
}
