//! Words a conflict as a chain from the Subscription to what cannot hold, with a hint.
//!
//! Each rule of the conflict becomes a clause. The message goes into a status, so every part of it has a limit.

use std::collections::BTreeSet;

use crate::{
    Failure, Reason,
    problem::{Candidate, Cause, Problem},
    solve::{CandidateId, Rule, RuleId},
};

const MAX_CLAUSES: usize = 12;
/// The most characters of the whole chain.
const MAX_CHAIN: usize = 16_000;
/// The most characters of a hint, or of what a clause quotes from a catalog.
const MAX_QUOTE: usize = 2500;

/// The hint for a conflict in which nothing is missing, and no dependency or stray CSV has a part.
const RIVALS_HINT: &str = "a namespace can hold only one of them; remove one Subscription";

/// `conflict` lists rules that cannot hold together.
pub(crate) fn explain(problem: &Problem, conflict: &[RuleId]) -> Failure {
    let wanted = wanted_candidates(problem, conflict);

    let mut clauses = Vec::new();
    let mut hints = Vec::new();
    let mut requests = Vec::new();
    for rule in in_chain_order(problem, conflict) {
        let cause = &problem.causes[rule];
        let parties = Parties::of(&problem.rules[rule], &wanted);

        add_clause(&mut clauses, parties.subject, clause_text(problem, cause, &parties.members));
        hints.extend(hint(cause, &parties.members));
        if let Cause::Subscription(request) | Cause::NoOffers(request, _) = cause {
            requests.push(request.name.clone());
        }
    }

    let chain = chain(problem, &clauses);
    let best_hint = hints.iter().min_by_key(|hint| hint.rank).map_or(RIVALS_HINT, |hint| &hint.text);
    let cause = format!("constraints not satisfiable: {chain:.MAX_CHAIN$}");
    Failure { requests, ..Failure::new(Reason::Unsatisfiable, cause, format!("{best_hint:.MAX_QUOTE$}")) }
}

/// What the namespace asks for comes first, then dependencies in the order in which their bundles were reached, and
/// last the limits that those run into.
fn in_chain_order(problem: &Problem, conflict: &[RuleId]) -> Vec<RuleId> {
    let mut ordered = conflict.to_vec();

    ordered.sort_by_key(|rule| match problem.rules[*rule] {
        Rule::OneOf { when, .. } => when,
        Rule::AtMostOne(_) => Some(CandidateId::MAX),
    });
    ordered
}

/// The candidates that some rule of the conflict asks for.
fn wanted_candidates(problem: &Problem, conflict: &[RuleId]) -> BTreeSet<CandidateId> {
    let mut wanted = BTreeSet::new();

    for &rule in conflict {
        if let Rule::OneOf { among, .. } = &problem.rules[rule] {
            wanted.extend(among);
        }
    }
    wanted
}

/// The candidates that a rule's clause names.
struct Parties {
    /// The bundle whose dependency the rule is, if it is one.
    subject: Option<CandidateId>,
    members: Vec<CandidateId>,
}

impl Parties {
    fn of(rule: &Rule, wanted: &BTreeSet<CandidateId>) -> Self {
        match rule {
            Rule::OneOf { when, among } => Self { subject: *when, members: among.clone() },
            Rule::AtMostOne(group) => {
                // The rest of the group has no part in the conflict.
                let members = group.iter().copied().filter(|member| wanted.contains(member)).collect();
                Self { subject: None, members }
            }
        }
    }
}

struct Clause {
    /// The bundles that the text is about. If there are none, the text has a subject of its own.
    subjects: Vec<CandidateId>,
    text: String,
}

/// Bundles with the same need share one clause.
fn add_clause(clauses: &mut Vec<Clause>, subject: Option<CandidateId>, text: String) {
    match clauses.iter_mut().find(|clause| clause.text == text) {
        Some(clause) => clause.subjects.extend(subject),
        None => clauses.push(Clause { subjects: Vec::from_iter(subject), text }),
    }
}

fn clause_text(problem: &Problem, cause: &Cause, members: &[CandidateId]) -> String {
    let any_member = list(problem, members, "or");
    let all_members = list(problem, members, "and");

    match cause {
        Cause::Subscription(request) => {
            let name = &request.name;
            format!("subscription {name} exists, subscription {name} requires {any_member}")
        }
        Cause::NoOffers(request, why) => {
            format!("no operators found {}, subscription {} exists", why.looked_for, request.name)
        }
        Cause::Unreferenced(operator) => {
            format!("clusterserviceversion {} exists and is not referenced by a subscription", operator.name)
        }
        Cause::Serves(provider) => format!("{provider} serves this namespace already"),
        Cause::Dependency(need) if members.is_empty() => {
            format!("requires an operator {need:.MAX_QUOTE$}, which no catalog has")
        }
        Cause::Dependency(need) => format!("requires an operator {need:.MAX_QUOTE$}, which means {any_member}"),
        Cause::MalformedDependency(fault) => format!("cannot be used: {fault:.MAX_QUOTE$}"),
        Cause::SamePackage(package) => format!("{all_members} originate from package {package}"),
        Cause::SameApi(gvk) => format!("{all_members} provide {gvk}"),
    }
}

/// Joins the clauses. Of a long chain, the start and the last clause say the most.
fn chain(problem: &Problem, clauses: &[Clause]) -> String {
    let mut sentences = Vec::new();
    for Clause { subjects, text } in clauses {
        sentences.push(match subjects.len() {
            0 => text.clone(),
            1 => format!("bundle {} {text}", list(problem, subjects, "and")),
            _ => format!("each of {} {text}", list(problem, subjects, "and")),
        });
    }

    if sentences.len() > MAX_CLAUSES {
        let left_out = MAX_CLAUSES - 2..sentences.len() - 1;
        let note = format!("{} more steps", left_out.len());
        sentences.splice(left_out, [note]);
    }
    sentences.join(", ")
}

/// Names candidates as in "a, b or c". Of more than four, it names two and counts the others.
fn list(problem: &Problem, candidates: &[CandidateId], conjunction: &str) -> String {
    let name = |id: CandidateId| match problem.candidates[id] {
        Candidate::Installed(operator) => format!("{} (installed)", operator.name),
        Candidate::Serving(provider) => provider.to_string(),
        Candidate::Listed { bundle, .. } => bundle.name.clone(),
    };

    let mut seen = BTreeSet::new();
    let mut distinct = candidates.to_vec();
    distinct.retain(|id| seen.insert(*id));

    match distinct.as_slice() {
        [] => "nothing".into(),
        [only] => name(*only),
        [first, second, others @ ..] if others.len() > 2 => {
            format!("{}, {} {conjunction} {} others", name(*first), name(*second), others.len())
        }
        [leading @ .., last] => {
            let leading: Vec<_> = leading.iter().copied().map(name).collect();
            format!("{} {conjunction} {}", leading.join(", "), name(*last))
        }
    }
}

struct Hint {
    rank: HintRank,
    text: String,
}

/// Only one hint is shown: the first of the rank that comes first here.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum HintRank {
    /// Something is missing or broken, whatever else the namespace holds.
    Missing,
    /// A CSV that may be left over is in the way.
    LeftOver,
    /// An operator that serves the namespace has a version that does not fit.
    Outsider,
    /// All that is needed exists, but does not fit together.
    Mismatch,
}

fn hint(cause: &Cause, members: &[CandidateId]) -> Option<Hint> {
    let hint = |rank, text: &str| Some(Hint { rank, text: text.into() });

    match cause {
        Cause::NoOffers(_, why) => hint(HintRank::Missing, &why.hint),
        Cause::MalformedDependency(_) => hint(HintRank::Missing, "ask the catalog's publisher to mend the bundle"),
        Cause::Dependency(_) if members.is_empty() => {
            hint(HintRank::Missing, "add a catalog that has the missing operator")
        }
        Cause::Dependency(_) => {
            hint(HintRank::Mismatch, "choose a channel or version whose dependencies fit what is installed")
        }
        Cause::Unreferenced(operator) => {
            let text = format!("delete ClusterServiceVersion {} if it is no longer wanted", operator.name);
            hint(HintRank::LeftOver, &text)
        }
        Cause::Serves(provider) => {
            let text =
                format!("replace {provider} by a version that fits, or choose a version whose dependencies it meets");
            hint(HintRank::Outsider, &text)
        }
        Cause::Subscription(_) | Cause::SamePackage(_) | Cause::SameApi(_) => None,
    }
}
