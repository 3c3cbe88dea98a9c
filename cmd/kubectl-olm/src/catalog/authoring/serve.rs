//! `catalog serve`, which also runs as the server in a catalog's pod.
//!
//! A hidden flag is one that `opm` has and that existing pods and scripts pass. It has no effect.

use std::{fs, net::IpAddr, path::PathBuf, sync::Arc};

use anyhow::Result;
use olm_catalog::Catalog;
use olm_registry::grpc;

use super::Sources;
use crate::{registries::Flags, ui};

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    listen: Listen,
    /// Made if it is missing, and otherwise unused: nothing needs a cache
    #[arg(long)]
    cache_dir: Option<PathBuf>,
    /// Check the catalog, and exit
    #[arg(long)]
    cache_only: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    cache_enforce_integrity: Option<Option<String>>,
    #[arg(long, hide = true)]
    pprof_addr: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    pprof_capture_profiles: Option<Option<String>>,
}

impl Serve {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let loaded = self.sources.load(flags).await;
        if !self.cache_only {
            return self.listen.serve(loaded).await;
        }

        // Dockerfiles copy this folder from the stage that ran this.
        if let Some(folder) = &self.cache_dir {
            fs::create_dir_all(folder)?;
        }
        loaded?;
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Listen {
    #[arg(short, long, default_value = "50051")]
    port: u16,
    #[arg(long, default_value = "0.0.0.0")]
    bind_address: IpAddr,
    /// A file that gets the cause of a failure, if it exists
    #[arg(short, long, default_value = "/dev/termination-log")]
    termination_log: PathBuf,
    #[arg(long, hide = true)]
    debug: bool,
}

impl Listen {
    /// Serves a catalog until a signal comes. If it could not be loaded, the cause goes to the termination log too.
    pub async fn serve(&self, loaded: Result<Catalog>) -> Result<()> {
        let catalog = Arc::new(loaded.inspect_err(|error| self.log_termination(error))?);

        let interrupted = crate::interrupted()?;
        let listener = olm_runtime::serving::listen(self.bind_address, self.port)?;
        ui::note(format!("Serving {} on {}", ui::count(catalog.packages.len(), "package"), listener.local_addr()?));

        tokio::select! {
            outcome = grpc::serve(listener, Arc::new(move || Some(catalog.clone()))) => Ok(outcome?),
            () = interrupted => Ok(()),
        }
    }

    /// The kubelet shows this file in the pod's status. Outside a pod there is none.
    fn log_termination(&self, error: &anyhow::Error) {
        if self.termination_log.exists() {
            let _ = fs::write(&self.termination_log, format!("{error:#}"));
        }
    }
}
