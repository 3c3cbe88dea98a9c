//! The candidates that a namespace could hold, and the rules among them, each with its cause.
//!
//! There are four kinds of rule:
//!
//! 1. An installed operator that has no Subscription stays, and so does one that serves the namespace from elsewhere.
//! 2. A Subscription gets one of the bundles that its catalog offers, or keeps the one that it has.
//! 3. A candidate that is chosen brings a provider for each of its dependencies.
//! 4. At most one candidate of each package is chosen, and at most one provider of each API.
//!
//! Only the bundles that a rule asks for become candidates, so the size of a catalog hardly matters. Rules of the third
//! kind are added in rounds: see [`exploration`].

mod candidate;
mod exploration;
pub(crate) mod offers;
mod providers;

use std::collections::{BTreeMap, BTreeSet};

use olm_api::Gvk;
use olm_catalog::property;

use crate::{
    Budget, Choice, Exhausted, Input, Installed, Outsider, Request, Work,
    predicate::Tester,
    solve::{CandidateId, Pick, Rule},
};
pub(crate) use candidate::Candidate;
use candidate::Identity;
use offers::NoOffers;
use providers::{Providers, Search};

// About how many bytes each of these takes, here and in the solver together.
const CANDIDATE_BYTES: usize = 600;
const API_BYTES: usize = 300;
const RULE_BYTES: usize = 300;
const MEMBER_BYTES: usize = 32;

/// Looking something up by its name takes about as long as this many comparisons.
const COMPARISONS_PER_LOOKUP: usize = 4;

/// Why a rule exists.
#[derive(Clone)]
pub(crate) enum Cause<'a> {
    /// An operator is installed, and no Subscription could replace it.
    Unreferenced(&'a Installed),
    /// An operator runs elsewhere, and serves the namespace.
    Serves(&'a Outsider),
    Subscription(&'a Request),
    /// A Subscription has nothing to choose from.
    NoOffers(&'a Request, NoOffers),
    /// A dependency, in words that complete "requires an operator …".
    Dependency(String),
    /// What is wrong with a dependency, which nothing can then meet.
    MalformedDependency(String),
    SamePackage(&'a str),
    SameApi(Gvk),
}

pub(crate) struct Problem<'a> {
    /// The installed operators come first, and then those that serve the namespace.
    pub candidates: Vec<Candidate<'a>>,
    /// Those of the fourth kind come last.
    pub rules: Vec<Rule>,
    /// The cause of each rule, at the same position.
    pub causes: Vec<Cause<'a>>,

    input: &'a Input,
    budget: &'a Budget,
    tester: Tester,
    ids: BTreeMap<Identity<'a>, CandidateId>,
    /// The versions of a package mostly have the same dependencies, so each is searched for only once.
    searches: BTreeMap<Search<'a>, Providers<'a>>,
    /// The candidates whose dependencies have their rules.
    explored: BTreeSet<CandidateId>,
    /// How many members of each rule have been explored.
    breadth: usize,
}

impl<'a> Problem<'a> {
    pub(crate) fn new(input: &'a Input, budget: &'a Budget) -> Result<Self, Exhausted> {
        let mut problem = Self {
            candidates: Vec::new(),
            rules: Vec::new(),
            causes: Vec::new(),
            input,
            budget,
            tester: Tester::new(budget),
            ids: BTreeMap::new(),
            searches: BTreeMap::new(),
            explored: BTreeSet::new(),
            breadth: 0,
        };
        // Each Subscription is compared with each installed operator and each catalog.
        budget.spend(Work::Comparisons, input.requests.len() * (input.installed.len() + input.sources.len()))?;

        problem.add_installed()?;
        problem.add_serving()?;
        let running = 0..problem.candidates.len();
        problem.add_subscriptions()?;

        // What is installed is likely to stay, though it is a Subscription's last choice.
        for operator in running {
            problem.explore(operator)?;
        }
        problem.explore_further()?;
        Ok(problem)
    }

    /// What to install for a candidate that the solver picked, unless it is there already.
    pub(crate) fn choice(&self, pick: Pick) -> Option<Choice> {
        let Candidate::Listed { source, channel, bundle } = self.candidates[pick.candidate] else { return None };
        let request = match self.causes[pick.rule] {
            Cause::Subscription(request) => Some(request),
            _ => None,
        };

        Some(Choice {
            bundle: bundle.clone(),
            catalog: source.key.clone(),
            channel: channel.into(),
            request: request.map(|request| request.name.clone()),
            replaces: request.and_then(|request| request.installed.clone()),
        })
    }

    // Operators and Subscriptions are taken by name, so that the answer does not depend on the order of the input.
    fn add_installed(&mut self) -> Result<(), Exhausted> {
        let mut operators: Vec<_> = self.input.installed.iter().collect();
        operators.sort_by_key(|operator| &operator.name);

        for operator in operators {
            let id = self.add_candidate(Candidate::Installed(operator))?;

            let has_subscription = self.input.requests.iter().any(|request| request.has_installed(operator));
            if !has_subscription {
                self.require(None, vec![id], Cause::Unreferenced(operator))?;
            }
        }
        Ok(())
    }

    /// The namespace's own operator or Subscription for a package counts in place of an outsider. Outsiders thus never
    /// conflict with what is here, but only with another copy that a dependency would bring.
    fn add_serving(&mut self) -> Result<(), Exhausted> {
        let Input { installed, requests, providers, .. } = self.input;

        let mut names: BTreeSet<&str> = installed.iter().map(|operator| operator.name.as_str()).collect();
        let mut packages: BTreeSet<&str> = installed.iter().map(|operator| operator.package.as_str()).collect();
        packages.extend(requests.iter().map(|request| request.package.as_str()));

        for provider in providers {
            let Installed { name, package, .. } = &provider.operator;
            let is_new_package = package.is_empty() || packages.insert(package);

            if is_new_package && names.insert(name) {
                let id = self.add_candidate(Candidate::Serving(provider))?;
                self.require(None, vec![id], Cause::Serves(provider))?;
            }
        }
        Ok(())
    }

    fn add_subscriptions(&mut self) -> Result<(), Exhausted> {
        let mut requests: Vec<_> = self.input.requests.iter().collect();
        requests.sort_by_key(|request| &request.name);

        for request in requests {
            self.add_subscription(request)?;
        }
        Ok(())
    }

    fn add_subscription(&mut self, request: &'a Request) -> Result<(), Exhausted> {
        let current = self.input.installed.iter().find(|operator| request.has_installed(operator));
        let is_held = request.hold && current.is_some();

        let mut among = Vec::new();
        if !is_held {
            offers::charge(self.input, request, self.budget)?;
            let offers = match offers::find(self.input, request, current) {
                Ok(offers) => offers,
                Err(why) => return self.require(None, Vec::new(), Cause::NoOffers(request, why)),
            };

            for offer in offers {
                among.push(self.add_candidate(offer)?);
            }
        }

        // Staying at the installed version is the last resort.
        if let Some(current) = current {
            among.push(self.add_candidate(Candidate::Installed(current))?);
        }
        self.require(None, among, Cause::Subscription(request))
    }

    fn allow_one_per_package(&mut self) {
        let mut by_package = BTreeMap::<&str, Vec<CandidateId>>::new();
        for (id, candidate) in self.candidates.iter().enumerate() {
            if let Some(package) = candidate.package() {
                by_package.entry(package).or_default().push(id);
            }
        }

        for (package, group) in by_package {
            self.allow_one(group, Cause::SamePackage(package));
        }
    }

    fn allow_one_per_api(&mut self) {
        let mut by_api = BTreeMap::<Gvk, Vec<CandidateId>>::new();
        for (id, candidate) in self.candidates.iter().enumerate() {
            // Which group may provide an API is decided when a plan is checked, by what each CSV owns.
            if matches!(candidate, Candidate::Serving(_)) {
                continue;
            }

            for gvk in property::values(candidate.facts().properties, property::GVK) {
                by_api.entry(gvk).or_default().push(id);
            }
        }

        for (gvk, mut group) in by_api {
            // A bundle may list one API twice.
            group.dedup();

            // Within one package, the rule for the package says it better.
            if !self.is_one_package(&group) {
                self.allow_one(group, Cause::SameApi(gvk));
            }
        }
    }

    fn is_one_package(&self, group: &[CandidateId]) -> bool {
        let mut packages = group.iter().map(|id| self.candidates[*id].package());
        let Some(first) = packages.next().flatten() else { return false };

        packages.all(|package| package == Some(first))
    }

    /// A bundle is one candidate however many channels list it. The first to ask for it names the channel.
    fn add_candidate(&mut self, candidate: Candidate<'a>) -> Result<CandidateId, Exhausted> {
        self.budget.spend(Work::Comparisons, COMPARISONS_PER_LOOKUP)?;
        let identity = candidate.identity();
        if let Some(id) = self.ids.get(&identity) {
            return Ok(*id);
        }

        let apis = candidate.facts().properties.iter().filter(|provided| provided.is(property::GVK));
        let api_bytes: usize = apis.map(|api| API_BYTES + api.text.len()).sum();
        self.budget.allocate(CANDIDATE_BYTES + api_bytes)?;

        let id = self.candidates.len();
        self.candidates.push(candidate);
        self.ids.insert(identity, id);
        Ok(id)
    }

    /// Adds a [`Rule::OneOf`].
    fn require(
        &mut self,
        when: Option<CandidateId>,
        among: Vec<CandidateId>,
        cause: Cause<'a>,
    ) -> Result<(), Exhausted> {
        let text_bytes = match &cause {
            Cause::Dependency(text) | Cause::MalformedDependency(text) => text.len(),
            _ => 0,
        };
        self.budget.allocate(RULE_BYTES + text_bytes + MEMBER_BYTES * among.len())?;

        self.add_rule(Rule::OneOf { when, among }, cause);
        Ok(())
    }

    /// Adds a [`Rule::AtMostOne`]. Its memory was charged with the candidates.
    fn allow_one(&mut self, group: Vec<CandidateId>, cause: Cause<'a>) {
        if group.len() > 1 {
            self.add_rule(Rule::AtMostOne(group), cause);
        }
    }

    fn add_rule(&mut self, rule: Rule, cause: Cause<'a>) {
        self.rules.push(rule);
        self.causes.push(cause);
    }
}
