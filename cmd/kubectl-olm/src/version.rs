//! `version`: the versions of the client, the daemon and Kubernetes.

use anyhow::Result;
use olm_client::Server;
use serde::Serialize;

use crate::{
    cli::{Global, VERSION},
    ui,
};

#[derive(clap::Args)]
pub struct Version {
    /// Only the client's, which needs no cluster
    #[arg(long)]
    client: bool,
}

#[derive(Default, Serialize)]
struct Versions {
    client: &'static str,
    /// A version, or else what the cluster has in the daemon's place.
    #[serde(skip_serializing_if = "Option::is_none")]
    daemon: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kubernetes: Option<String>,
}

impl Versions {
    /// Keeps what it has learnt, even if it fails.
    async fn ask_cluster(&mut self, global: &Global) -> Result<()> {
        let session = global.session().await?;
        self.kubernetes = Some(format!("v{}", session.client.server_version().await?));

        self.daemon = Some(match session.server().await? {
            Server::Daemon { version: Some(version) } => version,
            Server::Daemon { version: None } => "unknown".into(),
            Server::Upstream => "upstream OLM".into(),
            Server::Absent => "none".into(),
        });
        Ok(())
    }

    fn text(&self) -> String {
        let known = [
            ("Client:", Some(self.client)),
            ("Daemon:", self.daemon.as_deref()),
            ("Kubernetes:", self.kubernetes.as_deref()),
        ];
        ui::columns(known.into_iter().filter_map(|(label, version)| Some(vec![label.into(), version?.into()])))
    }
}

/// As kubectl does, it prints what it knows before it reports a cluster that does not answer.
pub async fn run(global: &Global, args: Version) -> Result<()> {
    let mut versions = Versions { client: VERSION, ..Versions::default() };
    let outcome = if args.client { Ok(()) } else { versions.ask_cluster(global).await };

    if !ui::structured(global, &versions)? {
        ui::say(versions.text())?;
    }
    outcome
}
