//! Finds the new bundles that cannot be offered without one that did not arrive.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::Json;
use olm_authoring::catalog::{field, package_of, precedence_of, text_field};
use olm_catalog::Property;
use olm_resolver::Installed as Operator;
use serde_json::Value;

use super::{bundles, owner_of};
use crate::{documents::CHANNEL, inventory::Owner};

/// Adds to the incomplete bundles those that depend on them, and those that an older version reaches only through them.
pub(super) fn with_reliant(earlier: &[Value], later: &[Value], incomplete: &BTreeSet<Owner>) -> BTreeSet<Owner> {
    if incomplete.is_empty() {
        return BTreeSet::new();
    }

    let offered_before = bundles(earlier);
    let mut usable: BTreeMap<Owner, Operator> = earlier.iter().chain(later).filter_map(operator_of).collect();
    let mut withheld = incomplete.clone();
    let mut missing = Vec::from_iter(incomplete.difference(&offered_before).filter_map(|owner| usable.remove(owner)));

    while let Some(absent) = missing.pop() {
        let above = entries_above(&absent, later);
        let is_hop = usable.values().any(|other| other.package == absent.package && other.version < absent.version);
        let has_other_provider =
            |operator: &Operator| usable.values().any(|other| other.package == absent.package && operator.needs(other));

        let mut reliant = Vec::new();
        for (owner, operator) in usable.iter().filter(|(owner, _)| !offered_before.contains(owner)) {
            let lacks_dependency = operator.needs(&absent) && !has_other_provider(operator);
            if lacks_dependency || (is_hop && above.contains(owner)) {
                reliant.push(owner.clone());
            }
        }

        missing.extend(reliant.iter().filter_map(|owner| usable.remove(owner)));
        withheld.extend(reliant);
    }
    withheld
}

fn operator_of(document: &Value) -> Option<(Owner, Operator)> {
    let owner = owner_of(document)?;
    let operator = Operator {
        name: owner.bundle.clone(),
        package: owner.package.clone(),
        version: precedence_of(document).map(|precedence| precedence.version),
        properties: field(document, "properties").list("").iter().map(Property::from_json).collect(),
    };
    Some((owner, operator))
}

/// The bundles that replace one, in any channel.
fn entries_above(bundle: &Operator, documents: &[Value]) -> BTreeSet<Owner> {
    let is_its_channel =
        |document: &&Value| text_field(document, "schema") == CHANNEL && package_of(document) == bundle.package;
    let entries = documents.iter().filter(is_its_channel).flat_map(|channel| field(channel, "entries").list(""));

    let above = entries.filter(|entry| text_field(entry, "replaces") == bundle.name);
    above.map(|entry| Owner { package: bundle.package.clone(), bundle: text_field(entry, "name").into() }).collect()
}
