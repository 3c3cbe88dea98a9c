//! The bundles that a Subscription could move to, or why its catalog has none.

use olm_catalog::{Channel, Package, Range, chart};

use super::{COMPARISONS_PER_LOOKUP, Candidate};
use crate::{
    Budget, Exhausted, Input, Installed, Request, Source, Work,
    path::{Graph, Step},
};

/// The most channels or versions that a hint names.
const MAX_SUGGESTIONS: usize = 10;

/// Why a Subscription has nothing to choose from.
#[derive(Clone)]
pub(crate) struct NoOffers {
    /// Completes "no operators found …".
    pub looked_for: String,
    pub hint: String,
}

/// Charges for [`find`], which goes through the channels of a Subscription's package.
pub(super) fn charge(input: &Input, request: &Request, budget: &Budget) -> Result<(), Exhausted> {
    let Some(source) = input.source(&request.catalog) else { return Ok(()) };
    let Some(package) = source.catalog.packages.get(&request.package) else { return Ok(()) };

    for entry in package.entries() {
        let edges = entry.skips.len() + entry.skip_range.len() / 2;
        let properties = package.bundle(&entry.name).map_or(0, |bundle| bundle.properties.len());

        budget.spend(Work::Comparisons, COMPARISONS_PER_LOOKUP + edges + properties / 8)?;
    }
    Ok(())
}

/// What a Subscription could move to, best first. For one that is installed, having no upgrade is no error.
pub(crate) fn find<'a>(
    input: &'a Input,
    request: &Request,
    current: Option<&Installed>,
) -> Result<Vec<Candidate<'a>>, NoOffers> {
    let source = input.source(&request.catalog).ok_or_else(|| no_catalog(request))?;
    let package = source.catalog.packages.get(&request.package).ok_or_else(|| no_package(request, source))?;

    if current.is_none() && !package.bundles.iter().any(|bundle| source.can_install(bundle)) {
        let looked_for = format!("in {}", describe_package(request));
        return Err(NoOffers { looked_for, hint: chart::NEEDS_EXTENSION.into() });
    }

    let mut channels: Vec<_> = package.preferred_channels().collect();
    if !request.channel.is_empty() {
        channels.retain(|channel| channel.name == request.channel);
    }
    if channels.is_empty() {
        return Err(no_channel(request, package));
    }

    let pin = Range::pin(&request.pin).map_err(|cause| malformed_pin(request, cause))?;
    let graph = Graph { package, channels: &channels, pin: pin.as_ref(), failed: &request.failed };
    let steps = match current {
        Some(current) => graph.next(current),
        None if request.starting_csv.is_empty() => graph.starts(),
        None => steps_named(&request.starting_csv, &channels),
    };

    let mut offers = Vec::new();
    for step in steps {
        // A step lives only as long as the graph does, and a candidate has to outlive that.
        if let Some(channel) = package.channel(&step.channel.name)
            && let Some(bundle) = package.bundle(&step.entry.name)
            && let Some(offer) = Candidate::listed(input, source, channel, bundle)
        {
            offers.push(offer);
        }
    }

    if offers.is_empty() && current.is_none() {
        return Err(nothing_to_start_with(request, &graph));
    }
    Ok(offers)
}

/// A `startingCSV` may be any entry, even one that is skipped or outside the pin.
fn steps_named<'a>(name: &str, channels: &[&'a Channel]) -> Vec<Step<'a>> {
    let mut steps = Vec::new();

    for &channel in channels {
        if let Some(entry) = channel.entries.iter().find(|entry| entry.name == name) {
            steps.push(Step { channel, entry });
        }
    }
    steps
}

fn no_catalog(request: &Request) -> NoOffers {
    let Request { name, catalog, .. } = request;

    NoOffers {
        looked_for: format!(
            "from catalog {} in namespace {} referenced by subscription {name}",
            catalog.name, catalog.namespace
        ),
        hint: "check spec.source and spec.sourceNamespace; a catalog must be in this namespace or the global one"
            .into(),
    }
}

fn no_package(request: &Request, source: &Source) -> NoOffers {
    let hint = match source.catalog.why_left_out(&request.package) {
        Some(fault) => format!("the catalog left out {fault}"),
        None => "check spec.name against `kubectl get packagemanifests`".into(),
    };

    NoOffers { looked_for: format!("in {}", describe_package(request)), hint }
}

fn no_channel(request: &Request, package: &Package) -> NoOffers {
    let names = suggestions(package.channels.iter().map(|channel| &channel.name));

    NoOffers {
        looked_for: format!("in {}", describe_channel(request)),
        hint: format!("set spec.channel to one of: {names}"),
    }
}

fn malformed_pin(request: &Request, cause: String) -> NoOffers {
    NoOffers { looked_for: format!("for the pin of subscription {}", request.name), hint: cause }
}

/// Blames the narrowest thing that the Subscription asks for.
fn nothing_to_start_with(request: &Request, graph: &Graph) -> NoOffers {
    let place = describe_channel(request);
    let entries = graph.channels.iter().flat_map(|channel| channel.chain());

    if !request.starting_csv.is_empty() {
        let names = suggestions(entries.map(|entry| &entry.name));
        return NoOffers {
            looked_for: format!("with name {} in {place}", request.starting_csv),
            hint: format!("remove spec.startingCSV, or set it to one of: {names}"),
        };
    }

    if graph.pin.is_some() {
        let bundles = entries.filter_map(|entry| graph.package.bundle(&entry.name));
        let versions = suggestions(bundles.map(|bundle| &bundle.version));
        return NoOffers {
            looked_for: format!("with version {} in {place}", request.pin),
            hint: format!("set spec.version to one of: {versions}"),
        };
    }

    NoOffers {
        looked_for: format!("in {place} that are not deprecated"),
        hint: "choose another channel or catalog".into(),
    }
}

fn describe_package(request: &Request) -> String {
    format!("package {} in the catalog referenced by subscription {}", request.package, request.name)
}

fn describe_channel(request: &Request) -> String {
    if request.channel.is_empty() {
        return describe_package(request);
    }
    format!("channel {} of {}", request.channel, describe_package(request))
}

fn suggestions(all: impl Iterator<Item = impl ToString>) -> String {
    let first: Vec<_> = all.take(MAX_SUGGESTIONS).map(|suggestion| suggestion.to_string()).collect();
    first.join(", ")
}
