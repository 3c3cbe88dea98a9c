//! OLM's own series. Those about objects are made at each scrape, so they go when the object does.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use olm_api::csv;
use olm_runtime::metrics::{Counter, Gauge, Scrape, on_scrape};
use parking_lot::Mutex;

use crate::{
    cluster::{Stores, Subscriptions},
    content::Catalogs,
};

/// A gauge, because upstream's name lacks the ending that a counter gets.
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

struct Summary {
    recent: VecDeque<f64>,
    sum: f64,
    count: u64,
}

const OUTCOMES: [&str; 2] = ["failed", "succeeded"];
static RESOLUTIONS: Mutex<[Summary; 2]> =
    Mutex::new([const { Summary { recent: VecDeque::new(), sum: 0.0, count: 0 } }; 2]);

#[derive(Clone, Copy)]
pub enum Resolution {
    Failed,
    Succeeded,
}

pub fn resolved(outcome: Resolution, elapsed: Duration) {
    let summary = &mut RESOLUTIONS.lock()[outcome as usize];
    summary.recent.push_front(elapsed.as_secs_f64());
    summary.recent.truncate(500);
    (summary.sum, summary.count) = (summary.sum + elapsed.as_secs_f64(), summary.count + 1);
}

/// The metrics crate has no summaries.
fn report_resolutions(scrape: &mut Scrape) {
    const NAME: &str = "olm_resolution_duration_seconds";
    scrape.line(format!("# HELP {NAME} Time to resolve a namespace\n# TYPE {NAME} summary"));
    for (outcome, Summary { recent, sum, count }) in OUTCOMES.iter().zip(&*RESOLUTIONS.lock()) {
        let mut sorted = Vec::from(recent.clone());
        sorted.sort_by(f64::total_cmp);
        for quantile in [0.9, 0.95, 0.99] {
            let value = sorted.get((sorted.len() as f64 * quantile) as usize).unwrap_or(&f64::NAN);
            scrape.line(format!("{NAME}{{outcome=\"{outcome}\",quantile=\"{quantile}\"}} {value}"));
        }
        scrape
            .line(format!("{NAME}_sum{{outcome=\"{outcome}\"}} {sum}\n{NAME}_count{{outcome=\"{outcome}\"}} {count}"));
    }
}

/// The labels of a Subscription's series.
fn sync_labels(subscription: &olm_api::Subscription) -> [&str; 5] {
    let spec = &subscription.spec;
    [
        &subscription.metadata.name,
        &subscription.status.installed_csv,
        &spec.channel,
        &spec.name,
        &spec.install_plan_approval,
    ]
    .map(String::as_str)
}

/// Counts a reconcile. If the Subscription has gone or changed meanwhile, nothing else would remove the series.
pub fn synced(subscriptions: &Subscriptions, subscription: &olm_api::Subscription) {
    let labels = sync_labels(subscription);
    SYNCS.add(&labels, 1);
    if subscriptions.get(&subscription.metadata.key()).is_none_or(|now| sync_labels(&now) != labels) {
        SYNCS.remove(&labels);
    }
}

pub fn report_operators(stores: &Stores) {
    let csvs = stores.csvs();
    let subscriptions = stores.subscriptions();
    let plans = stores.plans();

    UPGRADES.add(&[], 0.0);
    WARNINGS.add(&[], 0);
    subscriptions.on_change(|change| {
        change
            .old
            .map(sync_labels)
            .filter(|old| change.new.map(sync_labels) != Some(*old))
            .into_iter()
            .for_each(|old| SYNCS.remove(&old));
    });
    on_scrape(move |scrape| {
        let csvs: Vec<_> = csvs.all().into_iter().filter(|csv| !csv.is_copy()).collect();
        scrape.gauge("csv_count", "ClusterServiceVersions, without copies", &[])(&[], csvs.len() as f64);
        scrape.gauge("subscription_count", "Subscriptions", &[])(&[], subscriptions.keys().len() as f64);
        scrape.gauge("install_plan_count", "InstallPlans", &[])(&[], plans.keys().len() as f64);
        let succeeded = scrape.gauge("csv_succeeded", "1 in phase Succeeded", &["namespace", "name", "version"]);
        let abnormal =
            scrape.gauge("csv_abnormal", "1 in any other phase", &["namespace", "name", "version", "phase", "reason"]);
        for csv in &csvs {
            let labels =
                [&csv.metadata.namespace, &csv.metadata.name, &csv.spec.version, &csv.status.phase, &csv.status.reason]
                    .map(String::as_str);
            succeeded(&labels[..3], f64::from(csv.status.phase == csv::SUCCEEDED));
            if csv.status.phase != csv::SUCCEEDED {
                abnormal(&labels, 1.0);
            }
        }
        report_resolutions(scrape);
    });
}

pub fn report_catalogs(catalogs: Arc<Catalogs>) {
    on_scrape(move |scrape| {
        const LABELS: &[&str] = &["namespace", "name"];
        let keys = catalogs.sources.keys();
        scrape.gauge("catalog_source_count", "CatalogSources", &[])(&[], keys.len() as f64);
        let ready = scrape.gauge("catalogsource_ready", "1 while the catalog serves", LABELS);
        let stale = scrape.gauge("catalogsource_stale", "1 while it serves a last good copy", LABELS);
        let read_at =
            scrape.gauge("catalogsource_last_success_timestamp_seconds", "When its source was last read", LABELS);
        for key in keys {
            let (labels, state) = ([key.namespace.as_str(), &key.name], catalogs.state(&key));
            ready(&labels, f64::from(state.loaded.is_some()));
            stale(&labels, f64::from(state.loaded.is_some() && state.failure.is_some()));
            state.read_at.into_iter().for_each(|time| read_at(&labels, time.as_second() as f64));
        }
    });
}
