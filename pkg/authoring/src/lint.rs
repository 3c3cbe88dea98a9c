//! Finds every problem of a bundle's folder in one run, each with its place and its fix.

mod annotations;
mod csv;
mod deployments;
mod findings;
mod metadata;
mod objects;
mod operatorhub;
mod removed_apis;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use findings::Findings;
use flate2::{Compression, write::GzEncoder};
use olm_catalog::{Problem, Version, bundle::is_csv, document};
pub use operatorhub::standard_categories;
use serde::Serialize;
use serde_json::Value;

use crate::files::{self, Manifest};

/// What upstream can unpack into one ConfigMap, gzipped.
const MAX_GZIPPED: usize = 1 << 20;
const NEARLY_MAX_GZIPPED: usize = MAX_GZIPPED * 85 / 100;

const RUN_GENERATE: &str = "run `kubectl olm bundle generate`";

#[derive(Default, Serialize)]
pub struct Report {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Report {
    pub fn of_errors(errors: Vec<Problem>) -> Self {
        Self { errors, warnings: Vec::new() }
    }
}

/// The checks that are made only when they are asked for.
#[derive(Default)]
pub struct Optional {
    /// The provider, maintainers, links and icon that OperatorHub shows.
    pub listing: bool,
    pub capabilities: bool,
    /// The categories that a CSV may choose from.
    pub categories: Option<Vec<String>>,
    /// Whether to look for APIs that Kubernetes no longer serves.
    pub removed_apis: bool,
    /// A version of Kubernetes that must serve the bundle's APIs, as the CSV's `minKubeVersion` must.
    pub kubernetes: Option<Version>,
}

impl Optional {
    /// What OperatorHub asks of a listing.
    pub fn operatorhub() -> Self {
        Self { listing: true, capabilities: true, categories: Some(standard_categories()), ..Self::default() }
    }
}

pub fn bundle(root: &Path, optional: &Optional) -> Report {
    if !root.is_dir() {
        let fix = "name a bundle's folder, or run `kubectl olm bundle generate`";
        return Report::of_errors(vec![Problem::new(root.display(), "there is no such folder", fix)]);
    }

    let mut report = Report::default();
    let mut gzipped = GzEncoder::new(Vec::new(), Compression::default());
    let manifests = read_folder(&root.join("manifests"), &mut gzipped, &mut report);
    let metadata_files = read_folder(&root.join("metadata"), &mut gzipped, &mut report);

    let package = metadata::check(root, &metadata_files, &mut report);

    let values: Vec<&Value> = manifests.iter().map(|manifest| &manifest.value).collect();
    let first_csv = values.iter().copied().find(|value| is_csv(value));
    if first_csv.is_none() {
        let folder = root.join("manifests");
        report.errors.push(Problem::new(folder.display(), "the bundle has no ClusterServiceVersion", RUN_GENERATE));
    }

    for (index, manifest) in manifests.iter().enumerate() {
        let mut findings = Findings::new(manifest, &mut report);
        objects::check(&mut findings, &values[..index], first_csv);

        if is_csv(&manifest.value) {
            csv::check(&mut findings, &values, &package);
            operatorhub::check(&mut findings, optional);
        }
        if optional.removed_apis {
            removed_apis::check(&mut findings, first_csv, optional.kubernetes.as_ref());
        }
    }

    if let Ok(bytes) = gzipped.finish() {
        check_size(root, bytes.len(), &mut report);
    }
    report
}

/// The objects in a folder's files. The bytes of each file are also written to `gzipped`, to be measured.
fn read_folder(folder: &Path, gzipped: &mut impl Write, report: &mut Report) -> Vec<Manifest> {
    let Ok(paths) = document::visible_files(folder) else {
        report.errors.push(Problem::new(folder.display(), "the bundle has no such folder", RUN_GENERATE));
        return Vec::new();
    };

    let mut manifests = Vec::new();
    for path in paths {
        if path.parent() != Some(folder) {
            let place = format!("{}:1", path.display());
            report.warnings.push(Problem::new(place, "files in sub-folders are not read", "move it up"));
            continue;
        }

        // A bundle may hold other files too, such as a README, which need not parse.
        let mut in_file = Vec::new();
        if let Err(error) = read_file(&path, gzipped, &mut in_file)
            && files::is_manifest(&path)
        {
            report.errors.push(Problem::new(error.place, error.cause, "mend the syntax there"));
        }

        if let Some(second) = in_file.get(1) {
            let cause = "only a file's first object is installed";
            report.errors.push(Problem::new(second.place(), cause, "give each object a file of its own"));
        }
        manifests.extend(in_file.into_iter().filter(|manifest| manifest.value.is_object()));
    }
    manifests
}

fn read_file(path: &Path, gzipped: &mut impl Write, manifests: &mut Vec<Manifest>) -> olm_catalog::Result<()> {
    let name = path.display().to_string();
    let unreadable = |error: io::Error| olm_catalog::Error::new(&name, error);

    let mut start = File::open(path).map_err(unreadable)?.take(document::MAX_DOCUMENT as u64);
    io::copy(&mut start, gzipped).map_err(unreadable)?;

    files::read_into(&name, File::open(path).map_err(unreadable)?, manifests)
}

fn check_size(root: &Path, gzipped_size: usize, report: &mut Report) {
    let cause = format!("gzipped, the bundle takes {} KiB, and upstream OLM unpacks at most 1024", gzipped_size >> 10);
    let problem = Problem::new(root.display(), cause, "drop descriptions from the largest CRDs");

    if gzipped_size > MAX_GZIPPED {
        report.errors.push(problem);
    } else if gzipped_size > NEARLY_MAX_GZIPPED {
        report.warnings.push(problem);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Output;

    const FAULTY_CSV: &str = "\
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: Bad_Name
spec:
  displayName: x
  customresourcedefinitions:
    owned:
    - name: ws.a.io
      version: v1
  version: one
";
    const JOB: &str = "\
# A job
---
apiVersion: batch/v1
kind: Job
metadata: {name: j}
";

    #[test]
    fn one_run_names_every_problem_with_its_line() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let mut files = Output::default();
        files.add(root.join("manifests/csv.yaml"), FAULTY_CSV);
        files.add(root.join("manifests/job.yaml"), JOB);
        files.add(root.join("manifests/torn.yaml"), "a: b\n c: [\n");
        files.add(root.join("metadata/annotations.yaml"), "annotations: {}\n");
        files.write().unwrap();

        let errors = bundle(root, &Optional::default()).errors;

        for place in ["torn.yaml:2", "annotations.yaml:1", "csv.yaml:4", "csv.yaml:8", "csv.yaml:11", "job.yaml:4"] {
            assert!(errors.iter().any(|error| error.place.ends_with(place)), "{place} is not among {errors:#?}");
        }
    }
}
