//! Words a conflict as a chain from the Subscription to what cannot hold, with a hint.

use std::collections::BTreeSet;

use crate::{
    Exhausted,
    problem::{Candidate, Cause, Problem},
    solve::Rule,
};

const MAX_CLAUSES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No set of bundles will do.
    Unsatisfiable,
    /// Whether any will do is not known.
    OverBudget,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
    /// The Subscriptions that are part of the conflict.
    pub requests: Vec<String>,
}

impl Failure {
    /// The same without the other Subscriptions' names, to be kept for one of them.
    pub(crate) fn for_one(&self) -> Self {
        Self { reason: self.reason, message: self.message.clone(), requests: Vec::new() }
    }
}

impl From<Exhausted> for Failure {
    fn from(exhausted: Exhausted) -> Self {
        let hint = "choose another version or catalog, or ask the catalog's publisher to simplify its dependencies";
        let message = format!("the dependencies are too costly to resolve: {exhausted}; hint: {hint}");

        Self { reason: Reason::OverBudget, message, requests: Vec::new() }
    }
}

fn list(problem: &Problem, numbers: &[usize], last: &str) -> String {
    let show = |number: &usize| match problem.candidates[*number] {
        Candidate::Installed(installed) => format!("{} (installed)", installed.name),
        listed => listed.name().into(),
    };
    let mut seen = BTreeSet::new();
    match numbers.iter().filter(|number| seen.insert(**number)).collect::<Vec<_>>().as_slice() {
        [] => "nothing".into(),
        [only] => show(only),
        [first, second, rest @ ..] if rest.len() > 2 => {
            format!("{}, {} {last} {} others", show(first), show(second), rest.len())
        }
        [most @ .., end] => {
            let most: Vec<_> = most.iter().copied().map(show).collect();
            format!("{} {last} {}", most.join(", "), show(end))
        }
    }
}

pub(crate) fn explain(problem: &Problem, core: &[usize]) -> Failure {
    let rules = || core.iter().map(|rule| &problem.rules[*rule]);
    let wanted =
        |(rule, _): &(Rule, Cause)| if let Rule::OneOf { among, .. } = rule { among.clone() } else { Vec::new() };
    let involved: BTreeSet<_> = rules().flat_map(wanted).collect();
    // Each clause with the bundles that it is about; bundles with the same need share one.
    let (mut clauses, mut hints, mut requests) = (Vec::<(Vec<usize>, String)>::new(), Vec::new(), Vec::new());
    for (rule, cause) in rules() {
        let (subject, members) = match rule {
            Rule::OneOf { when, among } => (Vec::from_iter(*when), among.clone()),
            Rule::AtMostOne(group) => (Vec::new(), group.iter().copied().filter(|it| involved.contains(it)).collect()),
        };
        let (either, all) = (list(problem, &members, "or"), list(problem, &members, "and"));
        let text = match cause {
            Cause::Subscription(request) => {
                requests.push(request.name.clone());
                format!("subscription {0} exists, subscription {0} requires {either}", request.name)
            }
            Cause::Empty(request, missing, hint) => {
                requests.push(request.name.clone());
                hints.push((0, hint.clone()));
                format!("no operators found {missing}, subscription {} exists", request.name)
            }
            Cause::Unreferenced => {
                let name = members.first().map_or("", |it| problem.candidates[*it].name());
                hints.push((1, format!("delete ClusterServiceVersion {name} if it is no longer wanted")));
                format!("clusterserviceversion {name} exists and is not referenced by a subscription")
            }
            Cause::Dependency(need) if members.is_empty() => {
                hints.push((0, "add a catalog that has the missing operator".into()));
                format!("requires an operator {need:.2500}, which no catalog has")
            }
            Cause::Dependency(need) => {
                hints.push((2, "choose a channel or version whose dependencies fit what is installed".into()));
                format!("requires an operator {need:.2500}, which means {either}")
            }
            Cause::Malformed(fault) => {
                hints.push((0, "ask the catalog's publisher to mend the bundle".into()));
                format!("cannot be used: {fault:.2500}")
            }
            Cause::Package(name) => format!("{all} originate from package {name}"),
            Cause::Api(gvk) => format!("{all} provide {gvk}"),
        };
        match clauses.iter_mut().find(|(_, said)| *said == text) {
            Some((subjects, _)) => subjects.extend(subject),
            None => clauses.push((subject, text)),
        }
    }
    let word = |(subjects, text): &(Vec<usize>, String)| match subjects.len() {
        0 => text.clone(),
        1 => format!("bundle {} {text}", list(problem, subjects, "and")),
        _ => format!("each of {} {text}", list(problem, subjects, "and")),
    };
    let mut chain: Vec<_> = clauses.iter().map(word).collect();
    if chain.len() > MAX_CLAUSES {
        let cut = MAX_CLAUSES - 2..chain.len() - 1;
        let note = format!("{} more steps", cut.len());
        chain.splice(cut, [note]);
    }
    let fallback = "a namespace can hold only one of them; remove one Subscription".into();
    let hint = hints.into_iter().min_by_key(|(rank, _)| *rank).map_or(fallback, |(_, hint)| hint);
    let message = format!("constraints not satisfiable: {:.16000}; hint: {hint:.2500}", chain.join(", "));
    Failure { reason: Reason::Unsatisfiable, message, requests }
}
