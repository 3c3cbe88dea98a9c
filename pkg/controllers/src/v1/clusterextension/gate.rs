//! Asks the [gate](olm_policy::extension::gate) whether a bundle may be installed now, and describes one that may not.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension,
    csv::InstallModeType,
    extension::{BundleName, Waiting},
    installplan::Change,
};
use olm_catalog::Content;
use olm_policy::extension::{
    attempt::Setback,
    gate::{self, Hold, Step},
    state::State,
};
use olm_render::changes;

use super::{Context, records};

/// `None` lets a bundle through that is not active yet. A hold for which something is wrong is an error.
pub(super) fn ask(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    bundle: BundleName,
) -> Result<Option<Waiting>> {
    let installed = state.installed.as_ref();
    let condition = installed.and_then(|installed| context.conditions.find(&extension.spec.namespace, &installed.name));

    let step = Step {
        extension,
        state,
        bundle: &bundle.name,
        is_adoption: context.csv_to_adopt(extension, state).is_some(),
        objection: condition.and_then(|condition| condition.upgrade_blocker()),
    };
    let Some(hold) = gate::hold(step) else {
        return Ok(None);
    };

    let message = hold.message(&bundle.name);
    match hold {
        Hold::NotUpgradeable(_) => bail!(Setback::new(hold.reason(), message)),
        Hold::Approval | Hold::Trial { .. } => {
            Ok(Some(Waiting { bundle, reason: hold.reason(), message, summary: Vec::new() }))
        }
    }
}

/// What a bundle would change, for whoever is to approve it.
pub(super) async fn summarize(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    content: &Content,
) -> Result<Vec<Change>> {
    let replaced = match &state.installed {
        Some(installed) => records::load(context, extension, installed).await?.csv(),
        None => None,
    };
    let is_global =
        extension.watched_namespaces().is_empty() && content.csv.spec.supports(InstallModeType::AllNamespaces);

    let changes = changes::of_bundle(content, replaced.as_ref(), is_global, |name| context.crds.find("", name));
    Ok(changes::summary(changes))
}
