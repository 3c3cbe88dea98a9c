//! Writes an extension's objects phase by phase, and puts back those that drift.

use anyhow::{Context as _, Result};
use olm_api::{ClusterExtension, Meta, kind};
use olm_policy::{
    drift::{self, Rollout},
    extension::attempt::Probes,
};
use olm_render::extension::{self, PHASES};

use super::{Context, watches::Sighting};
use crate::{
    apply,
    install::{Installer, Origin, Purpose, Wanted, Written},
};

/// What a pass over an extension's objects is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// A new revision. Each phase of a bundle waits for the one before it, and those of a chart wait for its CRDs.
    NewRevision,
    /// A new revision whose last hooks are due. No phase waits, so that all objects exist before those run.
    NewRevisionAtOnce,
    /// The installed revision, which is kept to its last phase whatever is not ready.
    Installed(Rollout),
}

struct Writer<'a> {
    context: &'a Context,
    extension: &'a ClusterExtension,
    installer: &'a Installer,
    pass: Pass,
}

impl Writer<'_> {
    fn purpose(&self) -> Purpose {
        match self.pass {
            Pass::Installed(Rollout::Complete) if self.extension.repairs_drift() => Purpose::Repair,
            Pass::Installed(_) | Pass::NewRevision | Pass::NewRevisionAtOnce => Purpose::Install,
        }
    }

    /// Whether it is a chart's Job that has run, and that Kubernetes has deleted for its `ttlSecondsAfterFinished`.
    async fn has_expired(&self, wanted: &Wanted) -> Result<bool> {
        let expires = wanted.origin == Origin::Chart
            && wanted.kind.kind == "Job"
            && !wanted.object["spec"]["ttlSecondsAfterFinished"].is_null();
        let was_written = matches!(self.pass, Pass::Installed(_))
            || self.context.watches.was_written(&self.extension.metadata.key(), wanted);

        Ok(expires && was_written && self.installer.read(wanted).await?.is_none())
    }

    async fn write(&self, wanted: &Wanted) -> Result<Written> {
        if self.has_expired(wanted).await? {
            return Ok(Written::unchanged(serde_json::Value::Null));
        }

        if let Pass::Installed(rollout) = self.pass
            && !self.extension.repairs_drift()
            && wanted.origin != Origin::Daemon
        {
            let live = self.installer.read(wanted).await?;
            let metadata = live.as_ref().map(Meta::of);

            // An object that the extension only used has gone with its owner. That is no admin's choice.
            let is_lost = live.is_none() && self.context.watches.was_borrowed(&self.extension.metadata.key(), wanted);

            if !is_lost && drift::is_ignored(&wanted.kind, metadata.as_ref(), wanted.fingerprint(), rollout) {
                return Ok(Written::unchanged(live.unwrap_or_default()));
            }
        }

        self.installer.write(wanted, self.purpose()).await
    }

    /// Returns what the object has yet to reach.
    async fn keep(&self, wanted: &Wanted) -> Result<Option<String>> {
        let watches = &self.context.watches;
        let key = self.extension.metadata.key();

        if let Some(sighting) = watches.unchanged_since(&key, wanted).await
            && sighting.purpose == self.purpose()
        {
            return Ok(sighting.waiting_for);
        }

        let outcome = self.write(wanted).await;
        let Written { live, is_postponed, .. } =
            outcome.with_context(|| format!("{} {}", wanted.kind.kind, wanted.key()))?;
        if live.is_null() {
            return Ok(None);
        }

        // Without a new sighting, the object is looked at again when its repair is due.
        let waiting_for = extension::waiting_for(&wanted.kind, &live);
        if is_postponed {
            return Ok(waiting_for);
        }

        let metadata = Meta::of(&live);
        let is_own = self.installer.claimant().is_named_by(&metadata);
        let own_watch = if is_own { None } else { Some(watches.watch_borrowed(&key, wanted)) };

        let sighting = Sighting {
            fingerprint: wanted.fingerprint().into(),
            resource_version: metadata.resource_version,
            purpose: self.purpose(),
            waiting_for: waiting_for.clone(),
            own_watch,
        };
        watches.remember(&key, wanted, sighting);

        Ok(waiting_for)
    }
}

/// Writes the objects, which are in the order of their phases.
pub(super) async fn run(
    context: &Context,
    extension: &ClusterExtension,
    installer: &Installer,
    objects: &[Wanted],
    pass: Pass,
) -> Result<Probes> {
    let installer = &installer.clone().reporting_on(extension.metadata.reference(&kind::CLUSTER_EXTENSION));
    let writer = Writer { context, extension, installer, pass };
    let phase_of = |wanted: &Wanted| extension::phase(&wanted.kind.kind);
    let mut first_unready = None;

    for of_phase in objects.chunk_by(|first, second| phase_of(first) == phase_of(second)) {
        let (phase_name, _) = PHASES[phase_of(&of_phase[0])];
        let outcomes = apply::together(of_phase.iter().map(|wanted| writer.keep(wanted)).collect()).await;

        for outcome in outcomes {
            if let Some(what) = outcome? {
                first_unready.get_or_insert(format!("phase {phase_name}: {what}"));
            }
        }

        // Helm waits only for CRDs, and charts rely on that: some operators become ready only once their webhooks exist.
        let holds_back_next = of_phase[0].origin != Origin::Chart || of_phase[0].kind == kind::CRD;
        if pass == Pass::NewRevision && holds_back_next && first_unready.is_some() {
            break;
        }
    }
    Ok(first_unready.map_or(Probes::Passed, Probes::WaitingFor))
}
