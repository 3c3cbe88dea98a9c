//! Asks a Subscription's channel what its pin and its rejections mean for the versions there.

use olm_api::{Subscription, field};
use olm_catalog::Range;
use olm_registry::Loaded;
use olm_resolver::{
    Installed,
    path::{Graph, Verdict},
};

use crate::content::Catalogs;

/// The content of a Subscription's catalog, if it is loaded and the Subscription may see it.
pub(super) fn catalog_of(catalogs: &Catalogs, subscription: &Subscription) -> Option<Loaded> {
    let key = subscription.spec.catalog();
    if key.namespace != subscription.metadata.namespace && !catalogs.is_global(&key) {
        return None;
    }

    catalogs.state(&key).loaded.clone()
}

/// Whether a Subscription's catalog has a bundle, or is still being read.
pub(super) fn may_offer(catalogs: &Catalogs, subscription: &Subscription, bundle: &str) -> bool {
    let key = subscription.spec.catalog();
    let Some(loaded) = catalog_of(catalogs, subscription) else {
        return catalogs.sources.get(&key).is_some() && catalogs.state(&key).is_loading();
    };

    loaded.catalog.packages.get(&subscription.spec.name).is_some_and(|package| package.bundle(bundle).is_some())
}

/// Puts a question to a Subscription's upgrade graph. `None` if the catalog cannot say, or the pin is malformed.
fn ask<T>(catalogs: &Catalogs, subscription: &Subscription, question: impl FnOnce(&Graph) -> T) -> Option<T> {
    ask_of(&catalog_of(catalogs, subscription)?, subscription, question)
}

/// As [`ask`], of a catalog's content that the caller has.
pub(super) fn ask_of<T>(loaded: &Loaded, subscription: &Subscription, question: impl FnOnce(&Graph) -> T) -> Option<T> {
    let spec = &subscription.spec;
    let package = loaded.catalog.packages.get(&spec.name)?;

    let mut channels: Vec<_> = package.preferred_channels().collect();
    if let Some(followed) = &spec.channel {
        channels.retain(|channel| channel.name == *followed);
    }

    let pin = match &spec.version {
        Some(pin) if !pin.trim().is_empty() => Some(Range::masterminds(pin).ok()?),
        _ => None,
    };
    let rejected: Vec<_> = subscription.rejected_csvs().cloned().collect();

    let graph = Graph { package, channels: &channels, pin: pin.as_ref(), failed: &rejected };
    Some(tokio::task::block_in_place(|| question(&graph)))
}

/// Whether the best version to start from is newer than the one that was planned.
pub(super) fn has_newer_start(catalogs: &Catalogs, subscription: &Subscription) -> bool {
    if subscription.spec.starting_csv.is_some() {
        return false;
    }
    let planned = field::text(&subscription.status.current_csv);

    let is_newer = ask(catalogs, subscription, |graph| {
        let version = |name: &str| graph.package.bundle(name).map(|bundle| &bundle.version);
        graph.starts().first().is_some_and(|best| version(&best.entry.name) > version(planned))
    });
    is_newer.unwrap_or(false)
}

/// How a Subscription's pin stands to the version that it has installed. `None` if the catalog cannot say.
pub(super) fn verdict(catalogs: &Catalogs, subscription: &Subscription, installed: &Installed) -> Option<Verdict> {
    ask(catalogs, subscription, |graph| graph.verdict(installed))
}

/// Whether the channel would lead to the pin if no version were rejected.
pub(super) fn has_path_but_for_rejections(
    catalogs: &Catalogs,
    subscription: &Subscription,
    installed: &Installed,
) -> bool {
    let verdict = ask(catalogs, subscription, |graph| Graph { failed: &[], ..*graph }.verdict(installed));
    verdict.is_some_and(|verdict| verdict != Verdict::NoPath)
}
