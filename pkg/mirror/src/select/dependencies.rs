//! Keeps what the resolver would install with each kept bundle.
//!
//! Each bundle is resolved by itself, as if it were alone in a namespace. All that the answer holds is kept where the
//! resolver can choose it, so the same answer exists in the smaller catalogs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_api::Key;
use olm_catalog::{Bundle, Property};
use olm_resolver::{Choice, Input, Installed as Operator};

use super::{
    Reason, Source,
    cut::Need,
    graph::Graph,
    plan::{PackageId, Plan},
};

/// The resolver takes a catalog that has a namespace for a CatalogSource, whose charts nothing can install.
const NAMESPACE: &str = "mirror";

/// Which bundles a resolution may choose.
pub(super) enum Among {
    Kept,
    AllBut(BTreeSet<String>),
}

/// Asks the resolver about the catalogs of a run.
pub(super) struct Resolver {
    /// Each source, and then each earlier catalog.
    catalogs: Vec<olm_resolver::Source>,
    /// The index of the source that each catalog belongs to, by the name in its key.
    sources: BTreeMap<String, usize>,
    not_kept: BTreeSet<String>,
    /// What was chosen for each kept bundle that has dependencies, by its name.
    pub providers: BTreeMap<String, Vec<Choice>>,
}

impl Resolver {
    pub(super) fn new(sources: &[Source]) -> Self {
        let mut resolver = Self {
            catalogs: Vec::new(),
            sources: BTreeMap::new(),
            not_kept: BTreeSet::new(),
            providers: BTreeMap::new(),
        };

        let current = sources.iter().enumerate().map(|(index, source)| (index, &source.catalog));
        let earlier = sources.iter().enumerate().filter_map(|(index, source)| Some((index, source.earlier.as_ref()?)));
        for (priority, (index, catalog)) in (i64::MIN..0).rev().zip(current.chain(earlier)) {
            let key = Key { namespace: NAMESPACE.into(), name: resolver.catalogs.len().to_string() };
            let bundles = catalog.packages.values().flat_map(|package| &package.bundles);

            resolver.not_kept.extend(bundles.map(|bundle| bundle.name.clone()));
            resolver.sources.insert(key.name.clone(), index);
            resolver.catalogs.push(olm_resolver::Source { key, priority, catalog: catalog.clone() });
        }
        resolver
    }

    pub(super) fn note_kept(&mut self, bundle: &str) {
        self.not_kept.remove(bundle);
    }

    pub(super) fn key_of(&self, source: usize) -> Key {
        self.catalogs[source].key.clone()
    }

    /// A namespace with nothing in it. As for any bundle of a catalog, its own catalog is searched first.
    pub(super) fn input(&self, own_source: usize) -> Input {
        let mut sources = self.catalogs.clone();
        sources[own_source].priority = 0;

        Input { namespace: NAMESPACE.into(), sources, ..Input::default() }
    }

    pub(super) fn resolve(&mut self, mut input: Input, among: Among) -> Result<Vec<Choice>, olm_resolver::Failure> {
        let Among::AllBut(excluded) = among else {
            // This set names most of a catalog, so it is lent and not copied.
            input.excluded = std::mem::take(&mut self.not_kept);
            let answer = olm_resolver::resolve(&input);
            self.not_kept = input.excluded;
            return answer;
        };

        olm_resolver::resolve(&Input { excluded, ..input })
    }
}

impl Plan<'_> {
    pub(super) fn keep_dependencies(&mut self) {
        while let Some((source, bundle)) = self.unresolved.pop_front() {
            let operator = Operator::from_bundle(&bundle);
            if !operator.has_dependencies() || bundle.is_withdrawn() {
                continue;
            }

            match self.providers_of(source, &operator) {
                Ok(choices) => {
                    self.keep_providers(&operator, &choices);
                    self.resolver.providers.insert(bundle.name.clone(), choices);
                }
                Err(failure) => self.keep_what_can_be_met(source, &bundle, &failure),
            }
        }
    }

    /// Adds as little as it can: nothing, or else only packages of which nothing is kept, or else any bundle.
    fn providers_of(&mut self, source: usize, operator: &Operator) -> Result<Vec<Choice>, olm_resolver::Failure> {
        let input = Input { installed: vec![operator.clone()], ..self.resolver.input(source) };

        if let Ok(choices) = self.resolver.resolve(input.clone(), Among::Kept) {
            return Ok(choices);
        }
        if let Ok(choices) = self.resolver.resolve(input.clone(), Among::AllBut(self.other_versions(|_, _| true))) {
            return Ok(choices);
        }
        let failure = match self.resolver.resolve(input.clone(), Among::AllBut(BTreeSet::new())) {
            Ok(choices) => return Ok(choices),
            Err(failure) => failure,
        };

        // A ClusterExtension can also have a chart as its dependency.
        let mut of_extension = input;
        for source in &mut of_extension.sources {
            source.key.namespace.clear();
        }
        self.resolver.resolve(of_extension, Among::AllBut(BTreeSet::new())).or(Err(failure))
    }

    /// The bundles that are not kept, of the packages that have some kept. `counts` gets each with the newest kept.
    pub(super) fn other_versions(&self, counts: impl Fn(&Bundle, &Bundle) -> bool) -> BTreeSet<String> {
        let mut names = BTreeSet::new();

        for package in self.packages.values() {
            let Some(newest) = package.kept().max_by_key(|bundle| bundle.precedence()) else { continue };

            for (name, offered) in &package.offering.bundles {
                if self.resolver.not_kept.contains(name) && counts(&offered.bundle, newest) {
                    names.insert(name.clone());
                }
            }
        }
        names
    }

    /// Takes the dependencies one at a time, so that one that is missing does not cost the bundle the others.
    fn keep_what_can_be_met(&mut self, source: usize, bundle: &Arc<Bundle>, failure: &olm_resolver::Failure) {
        let bare = Operator::from_bundle(bundle).without_needs();
        let mut is_explained = false;

        for dependency in bundle.properties.iter().filter(|property| !bare.properties.contains(property)) {
            let mut operator = bare.clone();
            operator.properties.push(dependency.clone());

            if let Ok(choices) = self.providers_of(source, &operator) {
                self.keep_providers(&operator, &choices);
                continue;
            }
            is_explained = true;

            let need = format!("{} requires an operator {}", bundle.name, operator.unmet(&[]).join(" and "));
            if self.is_met_by_installed(&operator) {
                self.notes.insert(format!("{need}, which is installed from another catalog"));
            } else if self.is_offered(&operator) {
                self.fail(&bundle.package, format!("{need}, which cannot be installed with it: {}", failure.cause));
            } else {
                self.fail(&bundle.package, format!("{need}, which no catalog of this run has"));
            }
        }

        if !is_explained {
            let message = format!("the dependencies of {} cannot be met together: {}", bundle.name, failure.cause);
            self.fail(&bundle.package, message);
        }
    }

    /// Whether an operator from some other catalog meets the dependency. An export tells only packages and versions, so
    /// this cannot see who provides an API.
    fn is_met_by_installed(&self, operator: &Operator) -> bool {
        let is_listed =
            |package: &str| self.request.sources.iter().any(|source| source.catalog.packages.contains_key(package));

        self.request.installed.iter().filter(|installed| !is_listed(&installed.package)).any(|installed| {
            operator.needs(&Operator {
                name: installed.package.clone(),
                package: installed.package.clone(),
                version: Some(installed.version.clone()),
                properties: vec![Property::package(&installed.package, &installed.version.to_string())],
            })
        })
    }

    fn is_offered(&self, operator: &Operator) -> bool {
        let packages = self.request.sources.iter().flat_map(|source| source.catalog.packages.values());
        let Ok(mut dependencies) = operator.dependencies(&olm_resolver::Budget::full()) else { return true };

        let mut bundles = packages.flat_map(|package| &package.bundles);
        bundles.any(|bundle| dependencies.any_met_by(&Operator::from_bundle(bundle)).unwrap_or(true))
    }

    fn keep_providers(&mut self, operator: &Operator, choices: &[Choice]) {
        let mut operators = vec![operator.clone()];
        operators.extend(choices.iter().map(|choice| Operator::from_bundle(&choice.bundle)));

        for provider in choices {
            let provided = Operator::from_bundle(&provider.bundle);
            let dependant = operators.iter().find(|other| other.needs(&provided)).unwrap_or(operator);

            let channel = self.channel_that_keeps(provider).unwrap_or_else(|| provider.channel.clone());
            self.keep_choice(provider, &channel, Reason::DependencyOf { bundle: dependant.name.clone() });
        }
    }

    fn package_of(&self, choice: &Choice) -> PackageId {
        PackageId { source: self.resolver.sources[&choice.catalog.name], name: choice.bundle.package.clone() }
    }

    /// A channel that is mirrored with the bundle already, and in which the resolver could have found it as well.
    fn channel_that_keeps(&self, choice: &Choice) -> Option<String> {
        let package = self.packages.get(&self.package_of(choice))?;
        let name = &choice.bundle.name;

        let is_in_chain = |graph: &&Graph| graph.node(name).is_some_and(|node| node.is_in_chain);
        let mut graphs = package.offering.graphs.iter().filter(is_in_chain);
        graphs.find(|graph| package.need(graph, name).is_some()).map(|graph| graph.channel.clone())
    }

    pub(super) fn keep_choice(&mut self, choice: &Choice, channel: &str, reason: Reason) {
        let id = self.package_of(choice);
        let Some(offering) = self.offering(&id) else { return };
        let name = &choice.bundle.name;

        match offering.graph(channel).and_then(|graph| Some((graph, graph.node(name)?))) {
            Some((graph, node)) => self.keep(&id, graph, node, Need::InChain, reason),
            None => self.fail(&id.name, format!("{name} ({reason}) is left out, as another bundle has its version")),
        }
    }
}
