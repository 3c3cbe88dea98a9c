//! Lists what bundles bring, and sums that up.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{Csv, Json, installplan::Change, kind};
use olm_render::changes::{
    self, CLUSTER_RIGHTS, CRDS, Grant, IMAGES, OBJECTS, RELATED_IMAGES, RIGHTS, TOPICS, WEBHOOKS,
};

use super::{Arrival, HOOKS, Line, Preview, REMOVALS, RiskSummary, charts};
use crate::{
    obstacles::{Effect, Outcome},
    words::count,
};

pub(super) fn describe(preview: &mut Preview, arrivals: &[Arrival], effects: &[Effect]) {
    let mut lines = Vec::new();

    for arrival in arrivals {
        let new = &arrival.content.csv;
        let old = arrival.replaced.as_deref();

        for grant in changes::grants(&arrival.content, old, arrival.is_global()) {
            note_risks(&mut preview.risks, &arrival.package, &grant);
            lines.push(Line { risks: grant.risks.clone(), ..Line::new(grant.topic(), grant.text) });
        }

        lines.extend(changes::added_webhooks(new, old).into_iter().map(Line::from));
        lines.extend(changes::changed_images(new, old).into_iter().map(Line::from));
        lines.extend(related_images(arrival).into_iter().map(|image| Line::new(RELATED_IMAGES, image.into())));
        lines.extend(charts::lines(arrival));
    }
    lines.extend(effects.iter().map(of_effect));

    preview.risks.sort_by_key(|summary| (!summary.cluster_wide, summary.risk));
    preview.changes = arrange(lines);
    preview.totals = totals(&preview.changes, effects);
}

impl From<Change> for Line {
    fn from(change: Change) -> Self {
        Self::new(&change.topic, change.text)
    }
}

fn note_risks(summaries: &mut Vec<RiskSummary>, package: &str, grant: &Grant) {
    let cluster_wide = grant.is_cluster_wide;

    for &risk in &grant.risks {
        match summaries.iter_mut().find(|summary| summary.risk == risk && summary.cluster_wide == cluster_wide) {
            Some(summary) if summary.packages.iter().any(|known| known == package) => {}
            Some(summary) => summary.packages.push(package.into()),
            None => summaries.push(RiskSummary {
                risk,
                cluster_wide,
                text: risk.describe(),
                packages: vec![package.into()],
            }),
        }
    }
}

/// The images that an operator may start besides its own, without those that its installed version has.
fn related_images(arrival: &Arrival) -> BTreeSet<&str> {
    let csv = &arrival.content.csv;

    let mut images = stated_images(csv);
    images.extend(arrival.related_images.iter().map(String::as_str));

    let known = arrival.replaced.as_deref().map(stated_images).unwrap_or_default();
    let own = changes::images(csv);
    images.retain(|image| !image.is_empty() && !known.contains(image) && !own.values().any(|own| own == image));
    images
}

fn stated_images(csv: &Csv) -> BTreeSet<&str> {
    let listed = csv.spec.rest.get("relatedImages").map(|listed| listed.list("")).unwrap_or_default();

    listed.iter().map(|related| related.text("/image")).collect()
}

fn is_crd(effect: &Effect) -> bool {
    effect.kind == kind::CRD.kind
}

fn of_effect(effect: &Effect) -> Line {
    let Effect { kind, name, versions, outcome } = effect;
    let topic = if is_crd(effect) { CRDS } else { OBJECTS };
    let subject = if is_crd(effect) { name.clone() } else { format!("{kind} {name}") };
    let with_versions =
        if versions.is_empty() { subject.clone() } else { format!("{subject} ({})", versions.join(", ")) };

    let text = match outcome {
        Outcome::Added => format!("adds {with_versions}"),
        Outcome::Unknown => format!("adds or updates {with_versions}"),
        Outcome::Updated => format!("updates {subject}"),
        Outcome::Kept => format!("uses {subject} as it is"),
        Outcome::LeftOut => format!("leaves out {subject}, since the cluster does not serve that kind"),
        Outcome::Replaced(difference) => format!("updates {subject}, which {}", difference.clauses.join("; ")),
    };

    let takes_away = matches!(outcome, Outcome::Replaced(difference) if difference.takes_away);
    Line { takes_away, ..Line::new(topic, text) }
}

/// The lines by topic, without repeats.
pub(super) fn arrange(mut lines: Vec<Line>) -> Vec<Line> {
    let mut seen = BTreeSet::new();
    lines.retain(|line| seen.insert((line.topic.clone(), line.text.clone())));

    let topics = [TOPICS.as_slice(), &[REMOVALS, HOOKS]].concat();
    lines.sort_by_key(|line| topics.iter().position(|topic| *topic == line.topic).unwrap_or(topics.len()));
    lines
}

fn totals(lines: &[Line], effects: &[Effect]) -> Vec<String> {
    let mut by_topic = BTreeMap::<&str, usize>::new();
    for line in lines {
        *by_topic.entry(&line.topic).or_default() += 1;
    }
    let of_topic = |topic: &str| by_topic.get(topic).copied().unwrap_or(0);
    let crds =
        |test: fn(&Outcome) -> bool| effects.iter().filter(|effect| is_crd(effect) && test(&effect.outcome)).count();

    let deployments = effects.iter().filter(|effect| effect.kind == kind::DEPLOYMENT.kind).count();

    let numbers = [
        (crds(|outcome| *outcome == Outcome::Added), "new CRD"),
        (crds(|outcome| matches!(outcome, Outcome::Replaced(_))), "changed CRD"),
        (crds(|outcome| *outcome == Outcome::Unknown), "CRD"),
        (of_topic(WEBHOOKS), "webhook"),
        (deployments, "Deployment"),
        (of_topic(OBJECTS).saturating_sub(deployments), "other object"),
        (of_topic(HOOKS), "hook"),
        (of_topic(REMOVALS), "deletion"),
        (of_topic(CLUSTER_RIGHTS) + of_topic(RIGHTS), "RBAC rule"),
        (of_topic(IMAGES), "image"),
        (of_topic(RELATED_IMAGES), "related image"),
    ];
    numbers.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect()
}
