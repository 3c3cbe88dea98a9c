//! What a Subscription's pin and rejections mean for the versions of its channel.

use olm_api::{Condition, Conditions, Csv, Subscription, field};
use olm_catalog::{Range, lenient_version};
use olm_resolver::{
    Installed,
    path::{Graph, Verdict},
};

use super::Namespace;
use crate::content::Catalogs;

/// `None` if the catalog cannot say, or the pin is malformed.
fn consult<T>(catalogs: &Catalogs, it: &Subscription, ask: impl FnOnce(&Graph) -> T) -> Option<T> {
    let is_visible = it.spec.source_namespace == it.metadata.namespace || catalogs.is_global(&it.spec.catalog());
    let catalog = catalogs.state(&it.spec.catalog()).loaded.clone().filter(|_| is_visible)?.catalog;
    let package = catalog.packages.get(&it.spec.name)?;
    let channels: Vec<_> = package
        .preferred_channels()
        .filter(|channel| it.spec.channel.is_none() || channel.name == field::text(&it.spec.channel))
        .collect();
    let pin = Some(field::text(&it.spec.version))
        .filter(|it| !it.trim().is_empty())
        .map(Range::masterminds)
        .transpose()
        .ok()?;
    let graph =
        Graph { package, channels: &channels, pin: pin.as_ref(), failed: &Vec::from_iter(it.rejected_csvs().cloned()) };
    Some(tokio::task::block_in_place(|| ask(&graph)))
}

fn installed(namespace: &Namespace, it: &Subscription) -> Option<Installed> {
    namespace.csv(field::text(&it.status.installed_csv)).map(|csv| Installed::of(csv, Some(&it.spec.name)))
}

/// Whether the best version to start from is newer than the one that was planned.
pub(super) fn has_newer(catalogs: &Catalogs, it: &Subscription) -> bool {
    let newer = |graph: &Graph| {
        let version = |name: &str| graph.package.bundle(name).map(|it| &it.version);
        graph
            .starts()
            .first()
            .is_some_and(|best| version(&best.entry.name) > version(field::text(&it.status.current_csv)))
    };
    it.spec.starting_csv.is_none() && consult(catalogs, it, newer).unwrap_or(false)
}

/// Whether the installed version is what the pin asks for.
pub(super) fn is_met(it: &Subscription, csv: &Csv) -> bool {
    let version = lenient_version(field::text(&csv.spec.version));
    field::text(&it.spec.version).trim().is_empty()
        || Range::masterminds(field::text(&it.spec.version))
            .is_ok_and(|pin| version.is_some_and(|it| pin.contains(&it)))
}

pub(super) fn describe(catalogs: &Catalogs, namespace: &Namespace, it: &mut Subscription) {
    let (pin, current) = (field::text(&it.spec.version).to_owned(), installed(namespace, it));
    let verdict = match &current {
        Some(current) if !pin.is_empty() => consult(catalogs, it, |graph| graph.verdict(current)),
        _ => Some(Verdict::Free),
    };
    let name = current.map(|it| it.name).unwrap_or_default();
    let (kind, reason, message) = match verdict {
        None => return,
        Some(Verdict::Free) => ("", "", String::new()),
        Some(Verdict::Holds(newer)) => {
            (UPGRADE_HELD, "Pinned", format!("version {newer} is held back by spec.version {pin}"))
        }
        Some(Verdict::Below) => (
            PIN_UNMET,
            "BelowInstalled",
            format!(
                "spec.version {pin} is below the installed {name}, and a pin never downgrades; raise it, or roll back"
            ),
        ),
        Some(Verdict::NoPath) => (
            PIN_UNMET,
            "NoUpgradePath",
            format!("the channel has no upgrade path from {name} to spec.version {pin}; change the pin or the channel"),
        ),
    };
    for each in [UPGRADE_HELD, PIN_UNMET] {
        it.status.conditions.set_or_unset(each, (each == kind).then(|| Condition::new(kind, true, reason, &message)));
    }
}

const UPGRADE_HELD: &str = "UpgradeHeld";
pub(super) const PIN_UNMET: &str = "PinNotSatisfiable";
