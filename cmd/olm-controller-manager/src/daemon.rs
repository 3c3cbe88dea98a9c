//! Flags, to options, to registered controllers, to a running manager.

use anyhow::Result;
use olm_api::kind;
use olm_controllers::{
    GATES, REGISTRY, Shared, demo,
    servers::{metricscertificate, packageserver},
    v1::clustercatalog,
};
use olm_runtime::{
    flags::{FlagSet, Settings},
    gates::{self, Gates},
    logging,
    manager::{self, Identity, Manager},
    selection::{self, Descriptor},
};

use crate::{CRATE_PREFIX, NAME, config_file, version};

const IDENTITY: Identity = Identity {
    component: NAME,
    // Some managed clusters forbid writes in kube-system. Where they are allowed, the Lease there keeps out a daemon of
    // the first release, which knows no other, and lasts if the namespace olm is deleted.
    lease_namespaces: &["olm", "kube-system"],
    field_manager: olm_api::FIELD_MANAGER,
    event_source: "operator-lifecycle-manager",
    account_prefix: "olm-",
    ca_name_prefix: olm_api::CA_NAME_PREFIX,
    config_group: "olmcontrollermanager.config.operatorframework.io",
    secure_port: 10261,
    known_kinds: kind::SERVED,
    large_kinds: &[kind::CSV],
};

pub fn flags() -> FlagSet {
    let mut sections = manager::sections(&IDENTITY);
    sections.extend(olm_controllers::sections());

    FlagSet::new(sections)
        .with_environment("OLM_")
        .with_config_file(config_file::open)
        .with_more_help("controllers", &selection::help(REGISTRY))
        .with_more_help("feature-gates", &gates::help(GATES))
}

pub async fn run(settings: Settings) -> Result<()> {
    // Logging starts first, so that warnings about the gates are seen.
    logging::init(&settings.get()?, CRATE_PREFIX)?;

    let options: manager::Options = settings.get()?;
    let gates = Gates::parse(GATES, &options.feature_gates)?;
    let selected = selection::select(REGISTRY, &options.controllers, &gates)?;

    let manager = Manager::new(IDENTITY, settings, gates).await?;
    let shared = Shared::new(&manager)?;
    tracing::info!(version = version::VERSION, cluster = options.cluster_name, "Starting");
    start_servers(&manager, &shared, &selected).await?;

    let runs_demo = selected.iter().any(|descriptor| descriptor.alias == demo::ALIAS);
    let on_becoming_leader = || {
        // Webhooks that an earlier run registered would now have nothing to answer them.
        if !runs_demo {
            demo::withdraw(&shared);
        }
        shared
    };
    manager.run(on_becoming_leader, &selected).await
}

/// Starts the servers of the selected controllers. They answer on every replica, whether or not it leads.
async fn start_servers(manager: &Manager, shared: &Shared, selected: &[&Descriptor<Shared>]) -> Result<()> {
    let runs_cluster_catalogs = selected.iter().any(|descriptor| descriptor.alias == clustercatalog::ALIAS);
    let daemon = packageserver::Daemon { version: version::VERSION, runs_cluster_catalogs };

    for descriptor in selected {
        match descriptor.alias {
            clustercatalog::ALIAS => clustercatalog::serve(manager, shared).await?,
            demo::ALIAS => demo::serve(manager, shared)?,
            metricscertificate::ALIAS => metricscertificate::serve(manager)?,
            packageserver::ALIAS => packageserver::serve(manager, shared, daemon).await?,
            _ => {}
        }
    }

    Ok(())
}
