//! How the commands that an admin runs find the cluster.

use anyhow::Result;
use olm_api::FIELD_MANAGER;
use olm_runtime::{
    connect::{Connector, Options},
    flags::Settings,
};

/// Without `--kubeconfig` or `--master`, it looks where kubectl does. The daemon would use its pod's identity.
pub async fn connect(settings: &Settings) -> Result<Connector> {
    let options: Options = settings.get()?;

    if options.kubeconfig.is_empty() && options.master.is_empty() {
        Connector::for_user(None, None, FIELD_MANAGER).await
    } else {
        Connector::new(&options, FIELD_MANAGER).await
    }
}
