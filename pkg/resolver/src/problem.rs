//! The candidates that a namespace could hold, and the rules among them, each with its cause.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use olm_api::{Gvk, Key};
use olm_catalog::{Bundle, Channel, Package, Property, Range, property};

use crate::{
    Choice, Input, Installed, Request, Source,
    budget::{Budget, Exhausted, Work},
    predicate::{self, Facts, Predicate, Tester},
    solve::Rule,
};

// About how many bytes each of these takes, here and in the solver together.
const CANDIDATE_BYTES: usize = 600;
const API_BYTES: usize = 300;
const RULE_BYTES: usize = 300;
const MEMBER_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub enum Candidate<'a> {
    Installed(&'a Installed),
    Listed { source: &'a Source, channel: &'a str, bundle: &'a Arc<Bundle> },
}

impl<'a> Candidate<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Installed(installed) => &installed.name,
            Self::Listed { bundle, .. } => &bundle.name,
        }
    }

    fn catalog(self) -> Option<&'a Key> {
        match self {
            Self::Installed(_) => None,
            Self::Listed { source, .. } => Some(&source.key),
        }
    }

    fn facts(self) -> Facts<'a> {
        match self {
            Self::Installed(it) => {
                Facts { package: &it.package, version: it.version.as_ref(), properties: &it.properties }
            }
            Self::Listed { bundle: it, .. } => {
                Facts { package: &it.package, version: Some(&it.version), properties: &it.properties }
            }
        }
    }
}

pub enum Cause<'a> {
    Subscription(&'a Request),
    /// A Subscription with nothing to choose from: what is missing, and a hint.
    Empty(&'a Request, String, String),
    Unreferenced,
    Dependency(String),
    Malformed(String),
    Package(&'a str),
    Api(Gvk),
}

pub struct Problem<'a> {
    input: &'a Input,
    budget: &'a Budget,
    tester: Tester,
    pub candidates: Vec<Candidate<'a>>,
    pub rules: Vec<(Rule, Cause<'a>)>,
    numbers: BTreeMap<(Option<&'a Key>, &'a str, &'a str), usize>,
    /// The answer for each dependency, by its text and the catalog that comes first.
    providers: BTreeMap<(Option<&'a Key>, &'a Property), Providers>,
}

#[derive(Clone)]
struct Providers {
    candidates: Vec<usize>,
    /// The dependency in words, or what is wrong with it.
    need: Result<String, String>,
}

fn names<'a>(all: impl Iterator<Item = &'a String>) -> String {
    all.take(10).map(String::as_str).collect::<Vec<_>>().join(", ")
}

impl<'a> Problem<'a> {
    pub fn new(input: &'a Input, budget: &'a Budget) -> Result<Self, Exhausted> {
        let mut problem = Self {
            input,
            budget,
            tester: Tester::new(budget),
            candidates: Vec::new(),
            rules: Vec::new(),
            numbers: BTreeMap::new(),
            providers: BTreeMap::new(),
        };
        budget.spend(Work::Comparisons, input.requests.len() * (input.installed.len() + input.sources.len()))?;

        let mut installed: Vec<_> = input.installed.iter().collect();
        installed.sort_by_key(|operator| &operator.name);
        for operator in installed {
            let number = problem.number(Candidate::Installed(operator))?;
            if input.requests.iter().all(|request| request.installed.as_ref() != Some(&operator.name)) {
                problem.require(None, vec![number], Cause::Unreferenced)?;
            }
        }

        let mut requests: Vec<_> = input.requests.iter().collect();
        requests.sort_by_key(|request| &request.name);
        for request in requests {
            problem.subscribe(request)?;
        }

        // A candidate's dependencies add candidates, which have dependencies in turn.
        let mut next = 0;
        while next < problem.candidates.len() {
            problem.depend(next)?;
            next += 1;
        }

        problem.limit();
        Ok(problem)
    }

    /// A bundle is one candidate however many channels list it; the first to ask names the channel.
    fn number(&mut self, candidate: Candidate<'a>) -> Result<usize, Exhausted> {
        self.budget.spend(Work::Comparisons, 4)?;
        let facts = candidate.facts();
        let identity = (candidate.catalog(), facts.package, candidate.name());
        if let Some(number) = self.numbers.get(&identity) {
            return Ok(*number);
        }

        let apis = facts.properties.iter().filter(|property| &*property.kind == property::GVK);
        let api_bytes: usize = apis.map(|api| API_BYTES + api.text.len()).sum();
        self.budget.allocate(CANDIDATE_BYTES + api_bytes)?;

        let number = self.candidates.len();
        self.candidates.push(candidate);
        self.numbers.insert(identity, number);
        Ok(number)
    }

    fn require(&mut self, when: Option<usize>, among: Vec<usize>, cause: Cause<'a>) -> Result<(), Exhausted> {
        let words = match &cause {
            Cause::Dependency(words) | Cause::Malformed(words) => words.len(),
            _ => 0,
        };
        self.budget.allocate(RULE_BYTES + words + MEMBER_BYTES * among.len())?;

        self.rules.push((Rule::OneOf { when, among }, cause));
        Ok(())
    }

    fn listed(
        &self,
        source: &'a Source,
        package: &'a Package,
        channel: &'a Channel,
        name: &str,
    ) -> Option<Candidate<'a>> {
        let bundle = package.bundle(name).filter(|it| !it.is_withdrawn() && !self.input.excluded.contains(&it.name))?;
        Some(Candidate::Listed { source, channel: &channel.name, bundle })
    }

    /// Charges for going through the channels of a package.
    fn charge_for_reading(&self, package: &Package) -> Result<(), Exhausted> {
        for entry in package.channels.iter().flat_map(|channel| &channel.entries) {
            let properties = package.bundle(&entry.name).map_or(0, |bundle| bundle.properties.len());
            self.budget
                .spend(Work::Comparisons, 4 + entry.skips.len() + entry.skip_range.len() / 2 + properties / 8)?;
        }
        Ok(())
    }

    fn subscribe(&mut self, request: &'a Request) -> Result<(), Exhausted> {
        let current = self.input.installed.iter().find(|operator| request.installed.as_ref() == Some(&operator.name));

        let mut offers = Vec::new();
        if !request.hold || current.is_none() {
            let source = self.input.sources.iter().find(|source| source.key == request.catalog);
            if let Some(package) = source.and_then(|source| source.catalog.packages.get(&request.package)) {
                self.charge_for_reading(package)?;
            }
            offers = match self.offers(request, current) {
                Ok(offers) => offers,
                Err((missing, hint)) => return self.require(None, Vec::new(), Cause::Empty(request, missing, hint)),
            };
        }

        offers.extend(current.map(Candidate::Installed));
        let among = offers.into_iter().map(|offer| self.number(offer)).collect::<Result<_, _>>()?;
        self.require(None, among, Cause::Subscription(request))
    }

    /// What a Subscription could move to, best first.
    fn offers(
        &self,
        request: &'a Request,
        current: Option<&Installed>,
    ) -> Result<Vec<Candidate<'a>>, (String, String)> {
        let Request { name, catalog, package: wanted, channel, starting_csv, .. } = request;
        let Some(source) = self.input.sources.iter().find(|source| source.key == *catalog) else {
            let missing = format!(
                "from catalog {} in namespace {} referenced by subscription {name}",
                catalog.name, catalog.namespace
            );
            return Err((
                missing,
                "check spec.source and spec.sourceNamespace; a catalog must be in this namespace or the global one"
                    .into(),
            ));
        };
        let place = format!("package {wanted} in the catalog referenced by subscription {name}");
        let Some(package) = source.catalog.packages.get(wanted) else {
            let fault = source.catalog.problems.iter().find(|it| it.place == format!("package {wanted}"));
            let hint = fault.map_or("check spec.name against `kubectl get packagemanifests`".into(), |it| {
                format!("the catalog left out {it}")
            });
            return Err((format!("in {place}"), hint));
        };
        let place = if channel.is_empty() { place } else { format!("channel {channel} of {place}") };
        let channels: Vec<_> =
            package.preferred_channels().filter(|it| channel.is_empty() || it.name == *channel).collect();
        if channels.is_empty() {
            return Err((
                format!("in {place}"),
                format!("set spec.channel to one of: {}", names(package.channels.iter().map(|it| &it.name))),
            ));
        }
        let pin = Some(&request.pin).filter(|it| !it.trim().is_empty()).map(|it| Range::masterminds(it)).transpose();
        let pin = pin.map_err(|fault| (format!("for the pin of subscription {name}"), fault))?;
        let graph = crate::path::Graph { package, channels: &channels, pin: pin.as_ref(), failed: &request.failed };
        let pinned = current.is_none() && !starting_csv.is_empty();
        let steps: Vec<(&str, &str)> = match current {
            Some(current) => graph.next(current),
            None if pinned => channels
                .iter()
                .flat_map(|channel| {
                    channel
                        .entries
                        .iter()
                        .filter(|it| it.name == *starting_csv)
                        .map(|it| crate::path::Step { channel, entry: it })
                })
                .collect(),
            None => graph.starts(),
        }
        .into_iter()
        .map(|crate::path::Step { channel, entry }| (channel.name.as_str(), entry.name.as_str()))
        .collect();
        let offers = steps
            .into_iter()
            .filter_map(|(channel, entry)| self.listed(source, package, package.channel(channel)?, entry));
        match offers.collect::<Vec<_>>() {
            offers if !offers.is_empty() || current.is_some() => Ok(offers),
            _ if pinned => {
                let known = names(channels.iter().flat_map(|it| it.chain()).map(|it| &it.name));
                Err((
                    format!("with name {starting_csv} in {place}"),
                    format!("remove spec.startingCSV, or set it to one of: {known}"),
                ))
            }
            _ if pin.is_some() => {
                let known: Vec<_> = channels
                    .iter()
                    .flat_map(|it| it.chain())
                    .filter_map(|it| Some(package.bundle(&it.name)?.version.to_string()))
                    .collect();
                Err((
                    format!("with version {} in {place}", request.pin),
                    format!("set spec.version to one of: {}", names(known.iter())),
                ))
            }
            _ => Err((format!("in {place} that are not deprecated"), "choose another channel or catalog".into())),
        }
    }

    /// The channels of a catalog that may hold a match, the default channels first.
    fn channels(
        &self,
        source: &'a Source,
        predicate: &Predicate,
    ) -> Result<Vec<(&'a Package, &'a Channel)>, Exhausted> {
        let catalog = &source.catalog;
        let packages = predicate.narrow(catalog).unwrap_or_else(|| catalog.packages.values().collect());

        let mut channels = Vec::new();
        for package in packages {
            channels.extend(package.channels.iter().map(|channel| (package, channel)));
        }
        self.budget.spend(Work::Comparisons, 4 + channels.len())?;

        channels.sort_by_key(|(package, channel)| package.default_channel != channel.name);
        Ok(channels)
    }

    /// Every bundle that passes a test, in the order in which dependencies are preferred.
    fn matching(&mut self, predicate: &Predicate, first: Option<&Key>) -> Result<Vec<usize>, Exhausted> {
        let mut found = Vec::new();

        // The installed operators have the lowest numbers.
        let installed = self.candidates.iter().take_while(|candidate| candidate.catalog().is_none());
        for (number, candidate) in installed.enumerate() {
            if self.tester.matches(predicate, candidate.facts())? {
                found.push(number);
            }
        }

        let mut sources: Vec<_> = self.input.sources.iter().collect();
        sources.sort_by_key(|source| {
            let is_foreign = source.key.namespace != self.input.namespace;
            (Some(&source.key) != first, Reverse(source.priority), is_foreign, &source.key.name)
        });
        for source in sources {
            for (package, channel) in self.channels(source, predicate)? {
                for entry in channel.chain() {
                    let properties = package.bundle(&entry.name).map_or(0, |bundle| bundle.properties.len());
                    self.budget.spend(Work::Comparisons, 1 + properties / 8)?;

                    if let Some(candidate) = self.listed(source, package, channel, &entry.name)
                        && self.tester.matches(predicate, candidate.facts())?
                    {
                        found.push(self.number(candidate)?);
                    }
                }
            }
        }
        Ok(found)
    }

    fn providers(&mut self, catalog: Option<&'a Key>, dependency: &'a Property) -> Result<Providers, Exhausted> {
        if let Some(known) = self.providers.get(&(catalog, dependency)) {
            return Ok(known.clone());
        }

        let providers = match Predicate::read(dependency, self.budget)? {
            Ok(predicate) => {
                Providers { candidates: self.matching(&predicate, catalog)?, need: Ok(predicate.to_string()) }
            }
            Err(fault) => Providers { candidates: Vec::new(), need: Err(fault) },
        };
        self.providers.insert((catalog, dependency), providers.clone());
        Ok(providers)
    }

    fn depend(&mut self, number: usize) -> Result<(), Exhausted> {
        let candidate = self.candidates[number];

        for dependency in candidate.facts().properties.iter().filter(|property| predicate::is_dependency(property)) {
            let Providers { candidates, need } = self.providers(candidate.catalog(), dependency)?;
            self.require(Some(number), candidates, need.map_or_else(Cause::Malformed, Cause::Dependency))?;
        }
        Ok(())
    }

    fn limit(&mut self) {
        let (mut packages, mut apis) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<Gvk, Vec<_>>::new());
        for (number, facts) in self.candidates.iter().map(|it| it.facts()).enumerate() {
            packages.entry(facts.package).or_default().push(number);
            property::values(facts.properties, property::GVK).for_each(|gvk| apis.entry(gvk).or_default().push(number));
        }
        packages.remove("");
        // Within one package, the rule for the package says it better.
        let package = |number: &usize| self.candidates[*number].facts().package;
        apis.retain(|_, group| group.iter().any(|it| package(it).is_empty() || package(it) != package(&group[0])));
        let groups = packages.into_iter().map(|(name, group)| (group, Cause::Package(name)));
        for (mut group, cause) in groups.chain(apis.into_iter().map(|(gvk, group)| (group, Cause::Api(gvk)))) {
            group.dedup();
            self.rules.extend((group.len() > 1).then_some((Rule::AtMostOne(group), cause)));
        }
    }

    /// What to install for a chosen candidate, unless it is there already.
    pub fn choice(&self, candidate: usize, rule: usize) -> Option<Choice> {
        let Candidate::Listed { source, channel, bundle } = self.candidates[candidate] else { return None };
        let request = if let Cause::Subscription(request) = self.rules[rule].1 { Some(request) } else { None };
        Some(Choice {
            bundle: bundle.clone(),
            catalog: source.key.clone(),
            channel: channel.into(),
            request: request.map(|it| it.name.clone()),
            replaces: request.and_then(|it| it.installed.clone()),
        })
    }
}
