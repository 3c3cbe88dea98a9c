//! Chooses an extension's bundle, and makes it the target if nothing is in its way.
//!
//! A rollback comes first. It is made from the records alone, so it works while every catalog is down.

use anyhow::{Context as _, Result, bail};
use olm_api::{
    ClusterExtension,
    extension::{BundleName, Reason, Waiting},
};
use olm_policy::{
    extension::{
        attempt::{Search, Setback},
        choice, outlook,
        state::{Revision, State},
        unread::{Selected, Unread},
    },
    holds::Holds,
    rollback::Verdict,
};
use olm_resolver::extension::Offer;
use olm_runtime::Priority;
use tokio::task::block_in_place;

use super::{
    Context, about_bundle, dependencies,
    dependents::Dependents,
    gate::{self, Restraint},
    holds, namespace, sources, target,
};

pub(super) enum Advance {
    /// The state has what the spec asks for, as far as the gate lets it.
    Chosen,
    /// Describes a catalog or a bundle that is being read, or another step that will queue the extension when it ends.
    Reading(String),
}

impl Advance {
    /// A catalog that has failed gives an error.
    pub fn waiting_for(unread: &Unread) -> Result<Self> {
        match unread.setback() {
            Some(setback) => bail!(setback),
            None => Ok(Self::Reading(unread.describe_reading())),
        }
    }
}

/// Moves the state towards what the spec asks for. What the catalogs had is noted in `search`, even after an error.
pub(super) async fn advance(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    search: &mut Search,
) -> Result<Advance> {
    state.forget_stale_trials(extension);
    state.forget_outdated_rollback(extension);
    state.note_abandoned_upgrade(extension);

    if let Err(refusal) = roll_back(context, extension, state).await {
        // A later version is the other way to leave a rejected one.
        let onward = follow_catalogs(context, extension, state, search).await;
        let has_left = state.history().verdict(&state.rejections(extension)) == Verdict::Stay;

        return if has_left { onward } else { Err(refusal) };
    }

    // A rollback arrives before any upgrade starts from there.
    if state.rolled_back.is_some()
        && let Some(destination) = state.target.clone()
    {
        target::from_record(context, extension, state, destination).await?;
        return Ok(Advance::Chosen);
    }

    follow_catalogs(context, extension, state, search).await
}

/// Makes the last good bundle the target, if the current one is rejected.
async fn roll_back(context: &Context, extension: &ClusterExtension, state: &mut State) -> Result<()> {
    let destination = match state.history().verdict(&state.rejections(extension)) {
        Verdict::Stay => return Ok(()),
        Verdict::GoBack(recorded) => state.revision(recorded).cloned(),
        Verdict::NoWayBack => None,
    };

    let Some(destination) = destination else {
        let rejected = state.current().map_or("", |revision| &revision.name);
        let message = format!("{rejected} is rejected, but no earlier version may take its place");
        bail!(Setback::new(Reason::RollbackRefused, message));
    };

    let name = destination.name.clone();
    let outcome = target::from_record(context, extension, state, destination).await;
    outcome.with_context(|| format!("cannot go back to {name}"))?;

    state.note_rollback(extension, name);
    Ok(())
}

async fn follow_catalogs(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    search: &mut Search,
) -> Result<Advance> {
    let selected = sources::select(context, extension, state);
    search.outage.clone_from(&selected.outage);
    let choice = block_in_place(|| choose(context, extension, state, &selected, search));

    if let Some(unread) = selected.needed(state, choice.as_ref().ok().copied()) {
        search.outlook = None;
        let outcome = wait_for(unread, state, search);

        // The package's name may simply be wrong, which the failure of a catalog must not hide.
        let others_lack_it = choice.is_err() && !selected.sources.is_empty();
        return if others_lack_it {
            outcome.context("no catalog that is served offers a bundle for this spec")
        } else {
            outcome
        };
    }

    let offer = match choice {
        Ok(offer) => offer,
        Err(setback) => {
            let Some(revision) = choice::from_records(extension, state, &selected.sources).cloned() else {
                bail!(setback);
            };
            if state.rolled_back.is_some() {
                search.no_upgrade = Some(setback.message);
            }
            return take_record(context, extension, state, revision, search).await;
        }
    };

    let mut holds = holds::of(context, extension);
    if selected.outage.is_none() {
        // What a repository that is away seems to offer must not make the daemon forget what it has seen.
        holds::note_offers(context, extension, state, &mut holds, offer).await?;
    }
    let offer = holds::soonest(context, extension, state, &holds, offer);

    let bundle = choice::name_of(offer.bundle);
    search.catalog = Some(offer.source.catalog.clone());
    search.chosen = Some(bundle.clone());

    let outcome = take_offer(context, extension, state, &selected, offer, &holds, search).await;
    if state.active(&bundle.name).is_some() {
        state.catalog = Some(offer.source.key.name.clone());
    }
    outcome.with_context(|| about_bundle(&bundle.name, &bundle.version))
}

/// What the catalogs that have been read offer. It also notes what else they have.
fn choose<'a>(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    selected: &'a Selected,
    search: &mut Search,
) -> Result<Offer<'a>, Setback> {
    if let Some(csv) = context.csv_to_adopt(extension, state) {
        return choice::for_adoption(extension, &csv, &selected.sources);
    }

    let dependents = Dependents::of(context, extension, state);
    let stranded_by = |bundle: &_| dependents.stranded_by(bundle);
    let choice = choice::from_catalogs(extension, state, &selected.sources, &stranded_by);

    let source = match &choice {
        Ok(offer) => Some(offer.source),
        Err(_) => state.catalog.as_ref().and_then(|followed| selected.source(followed)),
    };
    let outlook = source.map(|source| outlook::of(extension, state, source, &stranded_by));
    search.outlook = Some(outlook.unwrap_or_default());

    choice
}

/// An extension that a rollback has left where it is asks nothing more of its catalogs, so their failure is only noted.
fn wait_for(unread: &Unread, state: &State, search: &mut Search) -> Result<Advance> {
    if state.rolled_back.is_some()
        && let Some(setback) = unread.setback()
    {
        search.no_upgrade = Some(setback.message);
        return Ok(Advance::Chosen);
    }
    Advance::waiting_for(unread)
}

async fn take_record(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    revision: Revision,
    search: &mut Search,
) -> Result<Advance> {
    if state.active(&revision.name).is_none() {
        let bundle = revision.bundle_name();
        let restraint = restrain(context, extension, state, &holds::of(context, extension), &bundle, search);

        if let Some(waiting) = gate::ask(context, extension, state, bundle, &restraint)? {
            search.held = Some(waiting);
            return Ok(Advance::Chosen);
        }
    }

    target::from_record(context, extension, state, revision).await?;
    Ok(Advance::Chosen)
}

/// Finds what holds a bundle for the time being, and has the extension queued when that ends.
fn restrain(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    holds: &Holds,
    bundle: &BundleName,
    search: &mut Search,
) -> Restraint {
    let hold = if holds::is_upgrade(state, bundle) { holds.on(bundle) } else { None };
    if let Some(hold) = &hold {
        crate::holds::wake_after(&context.queue, extension.metadata.key(), hold);
    }

    search.held_by_rule = hold.map(|hold| hold.held);
    Restraint { held: search.held_by_rule.clone(), gains: Vec::new() }
}

async fn take_offer(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    selected: &Selected,
    offer: Offer<'_>,
    holds: &Holds,
    search: &mut Search,
) -> Result<Advance> {
    if let Some(revision) = state.active(&offer.bundle.name).cloned() {
        return take_record(context, extension, state, revision, search).await;
    }
    if state.is_empty() {
        context.adoption.check_rivals(extension)?;
    }
    let pulling = || Advance::Reading(format!("bundle {:?} is being pulled", offer.bundle.image));

    let bundle = choice::name_of(offer.bundle);
    let is_upgrade = holds::is_upgrade(state, &bundle);
    let mut restraint = restrain(context, extension, state, holds, &bundle, search);

    let is_up_to_person = extension.spec.is_manual() || extension.spec.approved_csvs.contains(&bundle.name);
    if is_upgrade && holds.holds_new_rights().is_some() && !is_up_to_person {
        let gains = match sources::fetch(context, extension, offer) {
            Ok(Some(content)) => holds::gains(context, extension, state, offer, &content).await,
            Ok(None) => return Ok(pulling()),
            Err(error) => Err(error),
        };

        // What is wrong with a bundle that is held anyway is reported when the hold ends.
        restraint.gains = if restraint.held.is_some() { gains.unwrap_or_default() } else { gains? };
        if restraint.held.is_none() && !restraint.gains.is_empty() {
            search.held_by_rule = holds.on_new_rights(&bundle);
        }
    }

    if let Some(mut waiting) = gate::ask(context, extension, state, bundle, &restraint)? {
        if waiting.reason == Reason::RequiresApproval {
            let Some(content) = sources::fetch(context, extension, offer)? else {
                return Ok(pulling());
            };
            waiting.summary = gate::summarize(context, extension, state, &content, restraint.gains).await?;
        }
        search.held = Some(waiting);
        return Ok(Advance::Chosen);
    }

    // Nothing is wrong with an operator whose upgrade must wait for that of another.
    if is_upgrade && let Some(held) = dependencies::held_provider(context, extension, &selected.sources, offer) {
        let message = format!("{} waits for a dependency: {}", offer.bundle.name, held.message);
        let bundle = choice::name_of(offer.bundle);

        search.held = Some(Waiting { bundle, reason: Reason::UpgradeHeld, message, summary: Vec::new() });
        return Ok(Advance::Chosen);
    }

    // Dependencies are installed into the same namespace, so it comes before them.
    if extension.spec.namespace.is_empty() {
        let Some(content) = sources::fetch(context, extension, offer)? else {
            return Ok(pulling());
        };
        namespace::assign(context, extension, &content.csv).await?;
        return Ok(Advance::Reading("its namespace is being set".into()));
    }

    // An operator that is taken over runs already, so its dependencies are not in question.
    if context.csv_to_adopt(extension, state).is_none()
        && let Some(pending) = dependencies::meet(context, extension, selected, offer).await?
    {
        return Ok(pending);
    }

    let Some(delivery) = sources::deliver(context, extension, offer)? else {
        return Ok(pulling());
    };
    if is_upgrade && crate::holds::has_moved(holds, offer.bundle, &delivery.content) {
        // The next reconcile sees the new digest, and starts the bundle's age again.
        context.queue.add(extension.metadata.key(), Priority::High);
        return Ok(pulling());
    }

    target::from_catalog(context, extension, state, offer, &delivery).await?;
    Ok(Advance::Chosen)
}
