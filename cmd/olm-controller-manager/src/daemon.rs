//! Flags, to options, to registered controllers, to a running manager.

use olm_controllers::{demo, servers::metricscertificate, v1::clustercatalog};
use std::path::Path;

use anyhow::{Result, ensure};
use olm_controllers::{GATES, REGISTRY, Shared, servers::packageserver};
use olm_runtime::{
    flags::Parser,
    gates,
    manager::{self, Identity, Manager},
    selection,
};
use serde_json::Value;

use crate::{COMMANDS, NAME, version};

const IDENTITY: Identity = Identity {
    component: NAME,
    field_manager: olm_api::FIELD_MANAGER,
    event_source: "operator-lifecycle-manager",
    account_prefix: "olm-",
    config_group: "olmcontrollermanager.config.operatorframework.io",
    known_kinds: olm_api::kind::SERVED,
};

fn read_config(path: &Path) -> Result<Value> {
    let mut documents = olm_catalog::document::all(&path.display().to_string(), std::fs::File::open(path)?)?;
    ensure!(documents.len() <= 1, "it holds {} documents, and must hold one", documents.len());
    Ok(documents.pop().unwrap_or_default())
}

pub fn parser() -> Parser {
    let commands: String = COMMANDS.iter().map(|(name, about)| format!("\n  {name:14}{about}")).collect();
    let about = format!(
        "Installs and upgrades Kubernetes operators from catalogs. Each flag can also be given as OLM_<FLAG_NAME>.\n\nCommands:{commands}"
    );
    let sections = manager::sections().into_iter().chain(olm_controllers::sections()).collect();
    let mut parser = Parser {
        name: NAME,
        about,
        sections,
        env_prefix: "OLM_",
        read_config: Some(read_config),
        refusal: crate::foreign::refusal,
    };
    parser.extend_help("controllers", &selection::help(REGISTRY));
    parser.extend_help("feature-gates", &gates::help(GATES));
    parser
}

pub async fn run(args: &[String]) -> Result<()> {
    // A Service named olm would set OLM_PORT to a URL.
    let env = |name: &str| std::env::var(name).ok().filter(|value| !value.starts_with("tcp://"));
    let Some(settings) = crate::settings(&parser(), args, &env)? else { return Ok(()) };
    let gates = manager::prepare(&settings, GATES)?;
    let selected = selection::select(REGISTRY, &settings.get::<manager::Options>()?.controllers, &gates)?;
    let manager = Manager::new(IDENTITY, settings, gates).await?;
    let shared = Shared::new(&manager)?;
    tracing::info!(version = version::VERSION, cluster = manager.options.cluster_name, "Starting");
    for descriptor in &selected {
        match descriptor.alias {
            clustercatalog::ALIAS => clustercatalog::serve(&manager, &shared).await?,
            demo::ALIAS => demo::serve(&manager, &shared)?,
            metricscertificate::ALIAS => metricscertificate::serve(&manager)?,
            packageserver::ALIAS => packageserver::serve(&manager, &shared).await?,
            _ => {}
        }
    }
    let lead = || {
        if selected.iter().all(|descriptor| descriptor.alias != demo::ALIAS) {
            demo::withdraw(&shared);
        }
        shared
    };
    manager.run(lead, &selected).await
}
