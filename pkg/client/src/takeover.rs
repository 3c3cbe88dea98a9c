//! Replaces a running upstream OLM by the daemon. Each step can be repeated.
//!
//! `deployments` starts and stops the two, and `give_back` goes the other way.

mod deployments;
mod give_back;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use deployments::{CATALOG_OPERATOR, DAEMON, OLM_OPERATOR, olm_key};
use olm_api::{
    Key,
    builtin::{ApiService, Partial},
    field, kind,
    takeover::{API_SERVICE, V1_NAMESPACE},
};

use crate::{Check, GLOBAL_NAMESPACE, Session, installed::Installed, words};

/// The name of the CSV by which upstream runs its package server. It is no operator of the user's.
const PACKAGE_SERVER: &str = "packageserver";

/// How the daemon comes to run.
pub enum Daemon<'a> {
    /// It is to be deployed from an image, with further flags.
    Deploy { image: &'a str, flags: &'a [String] },
    /// Its Deployment exists.
    Deployed,
    /// It runs some other way, with `--controllers=*,takeover`.
    Elsewhere,
}

/// What a takeover will do, and which operators are in trouble before it.
fn takeover_steps(daemon: &Daemon, installs: &[Installed]) -> Vec<String> {
    let operators: Vec<&Installed> = installs.iter().filter(|install| install.name != PACKAGE_SERVER).collect();
    let start = match daemon {
        Daemon::Deploy { image, .. } => format!("deploy {image}, and wait until it runs"),
        Daemon::Deployed => format!("turn on the takeover controller of Deployment {DAEMON}"),
        Daemon::Elsewhere => "rely on a daemon that runs with --controllers=*,takeover".into(),
    };

    let mut steps = vec![
        start,
        format!("stop {OLM_OPERATOR} and {CATALOG_OPERATOR}"),
        "update OLM's CRDs, which gain optional fields".into(),
        "retire upstream's package server, catalog pods and unpack leftovers".into(),
        format!("check {}, with no restart", words::count(operators.len(), "operator")),
    ];

    for operator in operators.iter().filter(|operator| operator.is_in_trouble()) {
        steps.push(format!("note: {} is in trouble already: {}", operator.key(), field::text(&operator.cause)));
    }
    steps
}

/// What the daemon has yet to do with the installs. Those that were ready before must be ready again.
fn outstanding(installs: &[Installed], ready_before: &BTreeSet<Key>) -> Option<String> {
    let install = installs.iter().find(|install| {
        let is_seen = install.subscription.is_none() || install.is_seen_by_daemon();
        let is_worse = ready_before.contains(&install.key()) && !install.is_ready();

        !is_seen || is_worse || install.key() == olm_key(PACKAGE_SERVER)
    })?;

    if install.name == PACKAGE_SERVER {
        return Some("upstream's package server to be retired; the daemon needs --controllers=*,takeover".into());
    }
    Some(format!("{} to be taken up: {}", install.key(), install.detail()))
}

impl Session {
    /// Checks the cluster, and says what a takeover will do.
    pub async fn plan_takeover(&self, daemon: &Daemon<'_>) -> Result<Vec<String>> {
        self.upstream().await?;

        let is_openshift = self.client.discover("config.openshift.io/v1", "ClusterVersion").await?.is_some();
        ensure!(!is_openshift, "on OpenShift the cluster manages OLM itself, and would start it again");

        let deployment: Option<Partial> = self.client.get(&kind::DEPLOYMENT, &olm_key(DAEMON)).await?;
        if matches!(daemon, Daemon::Deployed) && deployment.is_none() {
            bail!("the daemon is not deployed; give --image, or --no-deploy if it runs as a static pod");
        }

        Ok(takeover_steps(daemon, &self.installed("").await?))
    }

    /// The daemon starts first, and stays idle while upstream runs, so a daemon that cannot start costs nothing.
    pub async fn take_over(&self, daemon: &Daemon<'_>, report: &dyn Fn(&str)) -> Result<()> {
        let mut installs = self.installed("").await?;
        installs.retain(|install| install.is_ready() && install.subscription.is_some());
        let ready_before: BTreeSet<Key> = installs.iter().map(Installed::key).collect();

        report("Starting the daemon");
        self.start_daemon(daemon).await?;

        // The fields that the daemon writes must exist before it acts.
        report("Stopping upstream OLM");
        self.update_crds().await?;
        self.stop_upstream().await?;

        report("Waiting for the daemon to take over");
        self.wait(|| self.check_taken_over(&ready_before)).await
    }

    /// Whether upstream's OLM v1 is installed. It goes on managing the ClusterExtensions, and their CRDs stay its own.
    async fn has_upstream_v1(&self) -> Result<bool> {
        let namespace: Option<Partial> = self.client.get(&kind::NAMESPACE, &Key::cluster(V1_NAMESPACE)).await?;
        Ok(namespace.is_some())
    }

    async fn update_crds(&self) -> Result<()> {
        let crds = if self.has_upstream_v1().await? { olm_api::crd::all_but_v1() } else { olm_api::crd::all() };

        for crd in crds {
            self.client.apply(&kind::CRD, &crd).await?;
        }
        Ok(())
    }

    async fn check_taken_over(&self, ready_before: &BTreeSet<Key>) -> Result<Check<()>> {
        if let Some(awaited) = outstanding(&self.installed("").await?, ready_before) {
            return Ok(Check::WaitingFor(awaited));
        }

        let service: Option<ApiService> = self.client.get(&kind::API_SERVICE, &Key::cluster(API_SERVICE)).await?;
        if service.is_some_and(|service| service.is_available()) && self.packages(GLOBAL_NAMESPACE).await.is_ok() {
            return Ok(Check::Done(()));
        }
        Ok(Check::WaitingFor("PackageManifests to be served".into()))
    }
}

#[cfg(test)]
mod tests {
    use olm_api::Subscription;

    use super::*;
    use crate::installed::State;

    fn operator(state: State, observed_generation: i64) -> Installed {
        let mut subscription = Subscription::default();
        subscription.status.observed_generation = observed_generation;

        Installed {
            namespace: "ns".into(),
            name: "db".into(),
            state,
            cause: Some("why".into()),
            subscription: Some(subscription),
            ..Installed::default()
        }
    }

    fn package_server() -> Installed {
        Installed { namespace: "olm".into(), name: PACKAGE_SERVER.into(), ..Installed::default() }
    }

    #[test]
    fn the_steps_count_the_operators_and_name_those_in_trouble() {
        let steps = takeover_steps(&Daemon::Deployed, &[operator(State::Troubled, 0), package_server()]);

        let expected = ["check 1 operator, with no restart", "note: ns/db is in trouble already: why"];
        assert_eq!(steps[4..], expected);
    }

    #[test]
    fn a_takeover_ends_when_each_operator_is_seen_and_is_no_worse_off() {
        let was_ready = BTreeSet::from([Key::new("ns", "db")]);
        let was_not = BTreeSet::new();
        let retirement = "upstream's package server to be retired; the daemon needs --controllers=*,takeover";
        let cases = [
            (operator(State::Ready, 1), &was_ready, None),
            (operator(State::Troubled, 1), &was_not, None),
            (operator(State::Troubled, 1), &was_ready, Some("ns/db to be taken up: why")),
            (operator(State::Ready, 0), &was_ready, Some("ns/db to be taken up: why")),
            (package_server(), &was_not, Some(retirement)),
        ];

        for (row, (install, ready_before, expected)) in cases.into_iter().enumerate() {
            assert_eq!(outstanding(&[install], ready_before).as_deref(), expected, "row {row}");
        }
    }
}
