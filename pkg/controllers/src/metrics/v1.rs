//! The metrics of ClusterExtensions and ClusterCatalogs.

use std::sync::Arc;

use olm_api::{ClusterCatalog, ClusterExtension, Conditions, condition::ReadinessType};
use olm_runtime::{
    Store,
    metrics::{Scrape, on_scrape},
};
use tokio::sync::watch;

use super::{
    holds::{self, HeldOperator},
    report_content, report_count,
};
use crate::{cluster::Extensions, content::Catalogs};

/// Reports ClusterExtensions from now on, while `is_ours` says that upstream's OLM v1 is not running.
pub fn report_extensions(extensions: Extensions, is_ours: watch::Receiver<bool>) {
    on_scrape(move |scrape| {
        let extensions = if *is_ours.borrow() { extensions.all() } else { Vec::new() };

        report_count(scrape, "cluster_extension_count", "ClusterExtensions", extensions.len());
        report_readiness(scrape, &extensions);
        report_waiting(scrape, &extensions);
        report_holds(scrape, &extensions);
    });
}

fn report_readiness(scrape: &mut Scrape, extensions: &[Arc<ClusterExtension>]) {
    let set = scrape.gauge("clusterextension_ready", "1 while it is Ready", &["name", "package", "version", "reason"]);

    for extension in extensions {
        let status = &extension.status;
        let version = status.install.as_ref().map_or("", |install| &install.bundle.version);
        let reason = status.conditions.find(ReadinessType::Ready).map_or("", |ready| &ready.reason);
        let is_ready = status.conditions.is_true(ReadinessType::Ready);

        set(&[&extension.metadata.name, extension.package(), version, reason], f64::from(is_ready));
    }
}

fn report_waiting(scrape: &mut Scrape, extensions: &[Arc<ClusterExtension>]) {
    let help = "1 while its next version is kept waiting";
    let set = scrape.gauge("clusterextension_waiting", help, &["name", "version", "reason"]);

    for extension in extensions {
        if let Some(waiting) = &extension.status.waiting {
            set(&[&extension.metadata.name, &waiting.bundle.version, waiting.reason.as_str()], 1.0);
        }
    }
}

fn report_holds(scrape: &mut Scrape, extensions: &[Arc<ClusterExtension>]) {
    let held = extensions.iter().filter_map(|extension| {
        let held = extension.status.held.as_ref()?;
        Some(HeldOperator { metadata: &extension.metadata, package: extension.package(), held })
    });

    holds::report(scrape, "clusterextension", held);
}

/// Reports ClusterCatalogs from now on, while `is_ours` says that upstream's OLM v1 is not running.
pub fn report_cluster_catalogs(
    store: Arc<Store<ClusterCatalog>>,
    catalogs: Arc<Catalogs>,
    is_ours: watch::Receiver<bool>,
) {
    on_scrape(move |scrape| {
        let all = if *is_ours.borrow() { store.all() } else { Vec::new() };
        report_count(scrape, "cluster_catalog_count", "ClusterCatalogs", all.len());

        // One that an admin has made unavailable is not meant to serve, and must raise no alert.
        let available = all.iter().filter(|catalog| catalog.is_available());
        let keys: Vec<_> = available.map(|catalog| catalog.metadata.key()).collect();
        report_content(scrape, "clustercatalog", &catalogs, &keys);
    });
}
