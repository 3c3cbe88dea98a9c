//! The metrics of held upgrades, which have the same labels in both APIs.

use olm_api::{Meta, upgrades::Held};
use olm_runtime::metrics::Scrape;

pub(super) struct HeldOperator<'a> {
    pub metadata: &'a Meta,
    pub package: &'a str,
    pub held: &'a Held,
}

/// Reports a gauge whose name begins with `prefix`.
pub(super) fn report<'a>(scrape: &mut Scrape, prefix: &str, operators: impl Iterator<Item = HeldOperator<'a>>) {
    let set = scrape.gauge(
        &format!("{prefix}_upgrade_held_since_timestamp_seconds"),
        "Since when its next upgrade has been held",
        &["namespace", "name", "package", "version", "reason"],
    );

    for HeldOperator { metadata, package, held } in operators {
        if let Some(since) = held.since {
            let labels = [&metadata.namespace, &metadata.name, package, &held.bundle.version, held.reason.as_str()];
            set(&labels, since.as_second() as f64);
        }
    }
}
