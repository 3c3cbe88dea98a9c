//! OLM's own metrics. Those that upstream has too are under its names.
//!
//! A series about an object is made afresh at each scrape, so that it goes when the object does. A counter cannot be
//! made that way, so whoever counts for an object also removes its series.

mod holds;
mod resolutions;
mod v1;

use std::sync::Arc;

use olm_api::{Csv, Key, Subscription, csv::Phase, field};
use olm_runtime::{
    cache::Change,
    metrics::{Counter, Gauge, Scrape, on_scrape},
};

pub use resolutions::{Resolution, resolved};
pub use v1::{report_cluster_catalogs, report_extensions};

use self::holds::HeldOperator;
use crate::{
    cluster::{Stores, Subscriptions},
    content::Catalogs,
};

/// This is a gauge, because upstream's name lacks the ending that a counter gets.
pub static UPGRADES: Gauge = Gauge::new("csv_upgrade_count", "Upgrades of a CSV", &[]);
pub static WARNINGS: Counter =
    Counter::new("installplan_warnings", "Warnings from the API server while plans ran", &[]);
pub static SNAPSHOTS: Counter =
    Counter::new("catalog_source_snapshots", "Readings of new content", &["namespace", "name"]);
static SYNCS: Counter = Counter::new(
    "subscription_sync",
    "Reconciles of a Subscription",
    &["name", "installed", "channel", "package", "approval"],
);

/// The values of the labels of [`SYNCS`].
fn sync_labels(subscription: &Subscription) -> [&str; 5] {
    [
        &subscription.metadata.name,
        field::text(&subscription.status.installed_csv),
        field::text(&subscription.spec.channel),
        &subscription.spec.name,
        field::text(&subscription.spec.install_plan_approval),
    ]
}

/// Counts a reconcile of a Subscription.
pub fn synced(subscriptions: &Subscriptions, reconciled: &Subscription) {
    let labels = sync_labels(reconciled);
    SYNCS.add(&labels, 1);

    // If the Subscription has gone or changed meanwhile, its series has been removed once already, and nothing would
    // remove it again.
    let current = subscriptions.get(&reconciled.metadata.key());
    if current.is_none_or(|current| sync_labels(&current) != labels) {
        SYNCS.remove(&labels);
    }
}

fn remove_outdated_sync_series(change: &Change<Subscription>) {
    let Some(old_labels) = change.old.map(sync_labels) else {
        return;
    };

    if change.new.map(sync_labels) != Some(old_labels) {
        SYNCS.remove(&old_labels);
    }
}

/// Reports CSVs, Subscriptions, InstallPlans and resolutions from now on.
pub fn report_operators(stores: &Stores) {
    let csvs = stores.csvs();
    let subscriptions = stores.subscriptions();
    let plans = stores.plans();

    // A series exists only once it has been added to.
    UPGRADES.add(&[], 0.0);
    WARNINGS.add(&[], 0);
    subscriptions.on_change(remove_outdated_sync_series);

    on_scrape(move |scrape| {
        let mut operators = csvs.all();
        operators.retain(|csv| !csv.is_copy());

        report_count(scrape, "csv_count", "ClusterServiceVersions, without copies", operators.len());
        report_count(scrape, "subscription_count", "Subscriptions", subscriptions.keys().len());
        report_count(scrape, "install_plan_count", "InstallPlans", plans.keys().len());
        report_phases(scrape, &operators);
        report_holds(scrape, &subscriptions.all());
        resolutions::report(scrape);
    });
}

fn report_count(scrape: &mut Scrape, name: &str, help: &str, count: usize) {
    let set = scrape.gauge(name, help, &[]);
    set(&[], count as f64);
}

fn report_holds(scrape: &mut Scrape, subscriptions: &[Arc<Subscription>]) {
    let held = subscriptions.iter().filter_map(|subscription| {
        let Subscription { metadata, spec, status } = subscription.as_ref();
        Some(HeldOperator { metadata, package: &spec.name, held: status.held.as_ref()? })
    });

    holds::report(scrape, "subscription", held);
}

fn report_phases(scrape: &mut Scrape, csvs: &[Arc<Csv>]) {
    let set_succeeded = scrape.gauge("csv_succeeded", "1 in phase Succeeded", &["namespace", "name", "version"]);
    let set_abnormal =
        scrape.gauge("csv_abnormal", "1 in any other phase", &["namespace", "name", "version", "phase", "reason"]);

    for csv in csvs {
        let namespace = &csv.metadata.namespace;
        let name = &csv.metadata.name;
        let version = field::text(&csv.spec.version);
        let has_succeeded = csv.status.phase == Some(Phase::Succeeded);

        set_succeeded(&[namespace, name, version], f64::from(has_succeeded));
        if !has_succeeded {
            set_abnormal(
                &[namespace, name, version, field::text(&csv.status.phase), field::text(&csv.status.reason)],
                1.0,
            );
        }
    }
}

/// Reports CatalogSources from now on.
pub fn report_catalogs(catalogs: Arc<Catalogs>) {
    on_scrape(move |scrape| {
        let keys = catalogs.sources.keys();

        report_count(scrape, "catalog_source_count", "CatalogSources", keys.len());
        report_content(scrape, "catalogsource", &catalogs, &keys);
    });
}

/// Reports how the reading of some catalogs is going, in metrics whose names begin with `prefix`.
fn report_content(scrape: &mut Scrape, prefix: &str, catalogs: &Catalogs, keys: &[Key]) {
    // Prometheus takes an empty label for none, so a ClusterCatalog has no namespace there.
    const LABELS: &[&str] = &["namespace", "name"];

    let set_ready = scrape.gauge(&format!("{prefix}_ready"), "1 while the catalog serves", LABELS);
    let set_stale = scrape.gauge(&format!("{prefix}_stale"), "1 while it serves a last good copy", LABELS);
    let set_read_at =
        scrape.gauge(&format!("{prefix}_last_success_timestamp_seconds"), "When its source was last read", LABELS);

    for key in keys {
        let labels = [key.namespace.as_str(), key.name.as_str()];
        let state = catalogs.state(key);

        set_ready(&labels, f64::from(state.loaded.is_some()));
        set_stale(&labels, f64::from(state.loaded.is_some() && state.failure.is_some()));
        if let Some(read_at) = state.read_at {
            set_read_at(&labels, read_at.as_second() as f64);
        }
    }
}
