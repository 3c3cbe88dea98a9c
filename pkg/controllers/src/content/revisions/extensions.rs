//! Reads the records of a ClusterExtension, for its controller and for previews.

use anyhow::Result;
use olm_api::ClusterExtension;
use olm_policy::extension::state::{Record, Revision, State};
use olm_render::record::{EXTENSION_PREFIX, STATE};

use super::Revisions;

fn owner(extension: &ClusterExtension) -> String {
    format!("{EXTENSION_PREFIX}{}", extension.metadata.key())
}

impl Revisions {
    pub async fn extension_state(&self, extension: &ClusterExtension) -> Result<State> {
        // The state of another package is that of an earlier extension of this name, which lost its finalizer.
        Ok(match self.load(&owner(extension), STATE).await? {
            Some(state) if state["package"] == extension.package() => serde_json::from_value(state)?,
            _ => State { package: extension.package().into(), ..State::default() },
        })
    }

    /// `None` if the record has been deleted.
    pub async fn extension_record(&self, extension: &ClusterExtension, revision: &Revision) -> Result<Option<Record>> {
        let found = self.load(&owner(extension), &revision.record).await?;

        Ok(found.map(serde_json::from_value).transpose()?)
    }
}
