//! The checks on a bundle's folder `metadata`: its dependencies and its annotations.

use std::path::Path;

use olm_api::{Json, json, meta::is_dns_label};
use olm_catalog::{Problem, Property, bundle::annotation_key};

use super::{Findings, RUN_GENERATE, Report};
use crate::{bundle::ANNOTATIONS_FILE, files::Manifest};

const DEPENDENCY_TYPES: [&str; 4] = ["olm.package", "olm.gvk", "olm.label", "olm.constraint"];

/// Returns the package that the annotations name, which is empty if they name none.
pub(super) fn check(root: &Path, files: &[Manifest], report: &mut Report) -> String {
    for file in files {
        check_dependencies(&mut Findings::new(file, report));
    }

    let Some(annotations) = files.iter().find(|file| file.value["annotations"].is_object()) else {
        let place = format!("{}:1", root.join(ANNOTATIONS_FILE).display());
        report.errors.push(Problem::new(place, "the bundle has no annotations", RUN_GENERATE));
        return String::new();
    };

    let mut findings = Findings::new(annotations, report);
    check_annotations(&mut findings);
    annotation(&findings, "package")
}

fn check_dependencies(findings: &mut Findings) {
    for dependency in findings.object().list("/dependencies") {
        let dependency_type = dependency.text("/type");
        if !DEPENDENCY_TYPES.contains(&dependency_type) {
            let cause = format!("{} is no type of dependency", dependency["type"]);
            findings.error("/dependencies", cause, "use olm.package, olm.gvk, olm.label or olm.constraint");
            continue;
        }

        let property = Property::from_dependency(dependency_type, &dependency["value"]);
        if let Some(fault) = property.fault().or_else(|| property.range_fault()) {
            findings.error("/dependencies", fault, "mend that dependency");
        }
    }
}

fn check_annotations(findings: &mut Findings) {
    if !is_dns_label(&annotation(findings, "package")) {
        reject_annotation(findings, "package", "set it to a name of lower-case letters, digits and inner dashes");
    }

    let channels = annotation(findings, "channels");
    if channels.split(',').any(|channel| channel.is_empty() || channel != channel.trim()) {
        reject_annotation(findings, "channels", "list channels with commas and no spaces");
    }

    if annotation(findings, "mediatype") != "registry+v1" {
        reject_annotation(findings, "mediatype", "set it to registry+v1");
    }
}

fn annotation(findings: &Findings, name: &str) -> String {
    json::scalar_text(&findings.object()["annotations"][annotation_key(name)])
}

fn reject_annotation(findings: &mut Findings, name: &str, fix: &str) {
    let key = annotation_key(name);
    let value = annotation(findings, name);
    findings.error(&format!("/annotations/{key}"), format!("{key} is {value:?}"), fix);
}
