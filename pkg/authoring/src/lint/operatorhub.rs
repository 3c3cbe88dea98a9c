//! What OperatorHub asks of a ClusterServiceVersion before it lists it.

use olm_api::Json;
use serde_json::Value;

use super::{Findings, Optional, annotations::pointer_to};

const ICON_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/svg+xml"];
const CAPABILITIES: [&str; 5] = ["Basic Install", "Seamless Upgrades", "Full Lifecycle", "Deep Insights", "Auto Pilot"];
const CATEGORIES: [&str; 17] = [
    "AI/Machine Learning",
    "Application Runtime",
    "Big Data",
    "Cloud Provider",
    "Database",
    "Developer Tools",
    "Drivers and plugins",
    "Integration & Delivery",
    "Logging & Tracing",
    "Modernization & Migration",
    "Monitoring",
    "Networking",
    "Observability",
    "OpenShift Optional",
    "Security",
    "Storage",
    "Streaming & Messaging",
];

/// The categories of operatorhub.io.
pub fn standard_categories() -> Vec<String> {
    CATEGORIES.map(String::from).into()
}

pub(super) fn check(findings: &mut Findings, optional: &Optional) {
    if optional.listing {
        check_listing(findings);
    }
    if optional.capabilities {
        check_choices(findings, "capabilities", &CAPABILITIES);
    }
    if let Some(categories) = &optional.categories {
        let known: Vec<&str> = categories.iter().map(String::as_str).collect();
        check_choices(findings, "categories", &known);
    }
}

fn check_listing(findings: &mut Findings) {
    let csv = findings.object();

    if csv.text("/spec/provider/name").is_empty() {
        findings.error("/spec/provider", "there is no provider", "set spec.provider.name");
    }
    if !csv.list("/spec/maintainers").iter().all(is_complete_maintainer) {
        findings.error("/spec/maintainers", "a maintainer is incomplete", "give each a name and an email address");
    }
    if !csv.list("/spec/links").iter().all(is_complete_link) {
        findings.error("/spec/links", "a link is incomplete", "give each a name and a URL");
    }

    check_icon(findings);
}

fn is_complete_maintainer(maintainer: &Value) -> bool {
    !maintainer.text("/name").is_empty() && maintainer.text("/email").contains('@')
}

fn is_complete_link(link: &Value) -> bool {
    !link.text("/name").is_empty() && link.text("/url").contains("://")
}

fn check_icon(findings: &mut Findings) {
    match findings.object().list("/spec/icon") {
        [] => findings.warn("/spec", "there is no icon", "set spec.icon"),
        [icon] if !icon.text("/base64data").is_empty() && ICON_TYPES.contains(&icon.text("/mediatype")) => {}
        _ => {
            let fix = "give one GIF, JPEG, PNG or SVG, with base64data and mediatype";
            findings.error("/spec/icon", "the icon is not usable", fix);
        }
    }
}

/// Checks an annotation that lists values with commas between them.
fn check_choices(findings: &mut Findings, annotation: &str, known: &[&str]) {
    let pointer = pointer_to(annotation);

    for choice in findings.object().text(&pointer).split(',').map(str::trim) {
        if !choice.is_empty() && !known.contains(&choice) {
            let fix = format!("use one of: {}", known.join(", "));
            findings.error(&pointer, format!("{choice:?} is not among the {annotation}"), &fix);
        }
    }
}
