//! Reads the records of a ClusterExtension, for its controller and for previews.

use anyhow::Result;
use olm_api::{ClusterExtension, Key};
use olm_policy::extension::state::{Record, State};
use olm_render::record::{EXTENSION_PREFIX, STATE};

use super::Revisions;

/// The owner under which an extension's records are kept.
pub fn extension_owner(extension: &Key) -> String {
    format!("{EXTENSION_PREFIX}{extension}")
}

impl Revisions {
    pub async fn extension_state(&self, extension: &ClusterExtension) -> Result<State> {
        // The state of another package is that of an earlier extension of this name, which lost its finalizer.
        Ok(match self.load(&extension_owner(&extension.metadata.key()), STATE).await? {
            Some(state) if state["package"] == extension.package() => serde_json::from_value(state)?,
            _ => State { package: extension.package().into(), ..State::default() },
        })
    }

    /// `None` if the record has been deleted.
    pub async fn extension_record(&self, extension: &ClusterExtension, name: &str) -> Result<Option<Record>> {
        let found = self.load(&extension_owner(&extension.metadata.key()), name).await?;

        Ok(found.map(serde_json::from_value).transpose()?)
    }
}
