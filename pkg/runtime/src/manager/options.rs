//! The flags that every manager has.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Identity;
use crate::{
    GoDuration, auth, connect,
    flags::{Options as _, Section},
    lease, logging, pki, serving,
};

crate::options! {
    struct Options("generic", "Generic") {
        /// The controllers to run: * for all that are on by default, foo to add one, -foo to leave one out. A name
        /// works with or without the ending -controller.
        "controllers" controllers: Vec<String> = vec!["*".into()],
        /// Features to turn on or off, as Name=true or Name=false:
        "feature-gates" feature_gates: Vec<String> = Vec::new(),
        /// Run each controller as its own ServiceAccount in kube-system.
        "use-service-account-credentials" use_service_account_credentials: bool = false,
        /// Everything is reconciled again after between one and two of these periods.
        "min-resync-period" min_resync_period: GoDuration = GoDuration::secs(12 * 3600),
        /// The longest time that one reconcile may take.
        "reconcile-timeout" reconcile_timeout: GoDuration = GoDuration::secs(120),
        /// The cluster's name, shown in the log and in /configz.
        "cluster-name" cluster_name: String = "kubernetes".into(),
        /// The cluster's root CA. It is checked at start, and trusted for registries.
        "root-ca-file" root_ca_file: String = String::new(),
    }
}

impl Options {
    pub(super) fn validate(&self) -> Result<()> {
        ensure_at_least_a_second("min-resync-period", self.min_resync_period)?;
        ensure_at_least_a_second("reconcile-timeout", self.reconcile_timeout)?;

        if !self.root_ca_file.is_empty() {
            let unusable = || format!("cannot use --root-ca-file {}", self.root_ca_file);
            let pem = std::fs::read_to_string(&self.root_ca_file).with_context(unusable)?;
            pki::certificates(&pem).with_context(unusable)?;
        }

        Ok(())
    }
}

fn ensure_at_least_a_second(flag: &str, period: GoDuration) -> Result<()> {
    ensure!(period.0 >= Duration::from_secs(1), "--{flag} ({period}) must be at least 1s");
    Ok(())
}

/// The sections of the runtime, with a program's own defaults.
pub fn sections(identity: &Identity) -> Vec<Section> {
    let election = lease::Options { resource_name: identity.component.into(), ..lease::Options::default() };
    let serving = serving::Options { secure_port: identity.secure_port, ..serving::Options::default() };

    vec![
        Options::section(),
        connect::Options::section(),
        election.section_with_these_defaults(),
        serving.section_with_these_defaults(),
        auth::Authentication::section(),
        auth::Authorization::section(),
        logging::Options::section(),
    ]
}
