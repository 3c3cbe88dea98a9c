//! `install -o rbac`: prints the ServiceAccount and the roles with which an install can be scoped.

use anyhow::Result;
use olm_api::Key;
use olm_client::rights::Rights;

use crate::{cli::Global, ui};

pub fn print(global: &Global, rights: &Rights) -> Result<()> {
    ui::manifests(global, &rights.manifests)?;

    for warning in &rights.warnings {
        ui::warn(ui::line(warning));
    }
    if !rights.is_in_use {
        let Key { namespace, name } = &rights.account;
        ui::note(ui::line(format!("Apply these, and then install with -n {namespace} --service-account {name}.")));
    }
    Ok(())
}
