//! Puts the preview of an install or an upgrade into words: a short summary, and with `-o wide` every change.

use olm_api::{Json, Key};
use olm_client::preview::{HOOKS, Line, Planned, Preview, Provider, REMOVALS, RiskSummary};
use serde_json::Value;

use crate::{
    cli::Global,
    ui::{self, MARK},
};

/// `creations` are the objects that the client itself will create.
pub fn describe(global: &Global, heading: &str, preview: &Preview, creations: &[Value]) -> String {
    let packages = packages(heading, &preview.packages);
    let details = details(global, preview, creations);

    if details.is_empty() { packages } else { format!("{packages}\n{details}") }
}

/// All that follows the heading and the packages.
pub fn details(global: &Global, preview: &Preview, creations: &[Value]) -> String {
    // What a plan records of itself has no totals, so it can only be shown whole.
    let shows_all = ui::is_wide(global) || preview.totals.is_empty();

    let mut paragraphs = vec![facts(preview, creations)];
    if shows_all {
        paragraphs.push(changes(&preview.changes));
    } else {
        let losses = preview.changes.iter().filter(|line| line.takes_away);
        paragraphs.push(ui::section("CRDs that lose something", losses.map(marked)));

        for topic in [REMOVALS, HOOKS] {
            paragraphs.push(ui::section(topic, preview.changes.iter().filter(|line| line.topic == topic).map(marked)));
        }
    }

    let risks = preview.risks.chunk_by(|left, right| left.cluster_wide == right.cluster_wide);
    paragraphs.push(risks.map(|of_one_scope| risks_section(of_one_scope, preview.packages.len().max(1))).collect());
    paragraphs.push(ui::section("Warnings", preview.warnings.iter().map(|warning| format!("{MARK} {warning}"))));
    paragraphs.push(ui::section("Limits of this preview", &preview.partial));

    if !shows_all {
        paragraphs.push("-o wide lists every right, CRD, object and image.\n".into());
    }

    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n")
}

fn packages(heading: &str, packages: &[Planned]) -> String {
    let heading = ui::line(heading);
    if packages.is_empty() {
        return format!("{heading}.\n");
    }

    let rows = packages.iter().map(|planned| {
        let version = match &planned.from {
            Some(from) => format!("{from} -> {}", planned.version),
            None => planned.version.clone(),
        };
        let role = if planned.dependency {
            "(dependency)"
        } else if planned.neighbour {
            "(neighbour)"
        } else {
            ""
        };

        [&planned.package, &version, &planned.channel, &planned.catalog, role].map(String::from).to_vec()
    });

    let rows: String = ui::columns(rows).lines().map(|row| format!("  {row}\n")).collect();
    format!("{heading}:\n{rows}")
}

fn facts(preview: &Preview, creations: &[Value]) -> String {
    let provider =
        |Provider { package, version, namespace, .. }: &Provider| format!("{package} {version} in {namespace}");

    let facts = [
        ("Uses", ui::list(preview.uses.iter().map(provider))),
        ("Creates", name_objects(creations)),
        ("Brings", ui::list(&preview.totals)),
    ];

    let stated = facts.into_iter().filter(|(_, items)| !items.is_empty());
    stated.map(|(verb, items)| format!("{verb} {}.\n", ui::line(items))).collect()
}

/// Objects that follow each other and have one name share it, as in `Namespace and Subscription etcd`.
fn name_objects(objects: &[Value]) -> String {
    let mut phrases = Vec::new();

    for namesakes in objects.chunk_by(|left, right| Key::of(left).name == Key::of(right).name) {
        let kinds = ui::list(namesakes.iter().map(|object| object.text("/kind")));
        phrases.push(format!("{kinds} {}", Key::of(&namesakes[0]).name));
    }
    phrases.join(", ")
}

/// Names who gets a right only where there are several operators, and not all of them do.
fn risks_section(of_one_scope: &[RiskSummary], operators: usize) -> String {
    let is_cluster_wide = of_one_scope.iter().any(|summary| summary.cluster_wide);
    let title =
        if is_cluster_wide { "Dangerous rights in all namespaces" } else { "Dangerous rights in its namespaces" };

    let lines = of_one_scope.iter().map(|RiskSummary { text, packages, .. }| {
        if packages.len() == operators {
            format!("{MARK} {text}")
        } else {
            format!("{MARK} {text} ({})", packages.join(", "))
        }
    });
    ui::section(title, lines)
}

/// A section for each topic.
fn changes(lines: &[Line]) -> String {
    let topics = lines.chunk_by(|left, right| left.topic == right.topic);

    topics.map(|of_one_topic| ui::section(&ui::line(&of_one_topic[0].topic), of_one_topic.iter().map(marked))).collect()
}

fn marked(line: &Line) -> String {
    let risks: Vec<&str> = line.risks.iter().map(|risk| risk.name()).collect();

    if !risks.is_empty() {
        format!("{MARK} {} [{}]", line.text, risks.join(", "))
    } else if line.takes_away {
        format!("{MARK} {}", line.text)
    } else {
        line.text.clone()
    }
}
