//! Asks the [gate](olm_policy::extension::gate) whether a bundle may be installed now, and describes one that may not.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension,
    csv::InstallModeType,
    extension::{BundleName, Waiting},
    installplan::Change,
    upgrades::Held,
};
use olm_catalog::Content;
use olm_policy::extension::{
    attempt::Setback,
    gate::{self, Hold, Step},
    state::State,
};
use olm_render::changes;

use super::{Context, records};

/// What the rules for upgrades have against a bundle.
#[derive(Default)]
pub(super) struct Restraint {
    pub held: Option<Held>,
    /// What it gains, if that needs approval.
    pub gains: Vec<Change>,
}

/// `None` lets a bundle through that is not active yet. A hold for which something is wrong is an error.
pub(super) fn ask(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    bundle: BundleName,
    restraint: &Restraint,
) -> Result<Option<Waiting>> {
    let installed = state.installed.as_ref();
    let condition = installed.and_then(|installed| context.conditions.find(&extension.spec.namespace, &installed.name));

    let step = Step {
        extension,
        state,
        bundle: &bundle.name,
        is_adoption: context.csv_to_adopt(extension, state).is_some(),
        objection: condition.and_then(|condition| condition.upgrade_blocker()),
        gains_rights: !restraint.gains.is_empty(),
        held: restraint.held.as_ref(),
    };
    let Some(hold) = gate::hold(step) else {
        return Ok(None);
    };

    let message = hold.message(&bundle.name);
    match hold {
        Hold::NotUpgradeable(_) => bail!(Setback::new(hold.reason(), message)),
        Hold::Approval | Hold::Held(_) | Hold::Trial { .. } => {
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
    mut gains: Vec<Change>,
) -> Result<Vec<Change>> {
    let replaced = match &state.installed {
        Some(installed) => records::load(context, extension, installed).await?.csv(),
        None => None,
    };
    let is_global = is_global(extension, content);

    gains.extend(changes::of_bundle(content, replaced.as_ref(), is_global, |name| context.crds.find("", name)));
    Ok(changes::summary(gains))
}

/// Whether a bundle will watch all namespaces.
pub(super) fn is_global(extension: &ClusterExtension, content: &Content) -> bool {
    extension.watched_namespaces().is_empty() && content.csv.spec.supports(InstallModeType::AllNamespaces)
}
