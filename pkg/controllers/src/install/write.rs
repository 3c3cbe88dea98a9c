//! Creates and updates one object.

use anyhow::{Result, bail};
use olm_api::{Json, Key, Kind, Meta, Resource, kind, labels};
use olm_policy::{
    access::{Method, Via},
    census::Census,
    crd::{self, Change},
    ownership::{self, Claim},
    removal,
    update::{self, Merge, Rewrite, values},
};
use olm_runtime::{ApiError, Client, Store};
use serde_json::Value;

use super::{Installer, Origin, Outcome, Purpose, Wanted, Written};
use crate::apply::{self, Premise, Request, Restraint, Update, Verdict};

impl Wanted {
    /// The object as it will be once its operator runs.
    pub(super) fn when_running(&self) -> Value {
        let mut object = self.object.clone();

        if let Some(conversion) = &self.conversion {
            *object.slot(&["spec", "conversion"]) = conversion.clone();
        }
        object
    }

    fn is_applied(&self) -> bool {
        Method::of(&self.kind, self.origin) == Method::Apply
    }

    fn premise(&self, claim: Claim, purpose: Purpose) -> Premise {
        if claim == Claim::Update {
            Premise::Unmarked
        } else if purpose == Purpose::Repair && !self.fingerprint().is_empty() {
            Premise::Fingerprinted
        } else {
            Premise::None
        }
    }

    /// The API server adds to a Job's selector, and a Job cannot be changed anyway.
    fn is_unchanged_job(&self, live: &Meta) -> bool {
        self.is_applied() && self.kind.kind == "Job" && live.annotation(labels::FINGERPRINT) == self.fingerprint()
    }
}

fn updated(before: &Value, live: Value) -> Written {
    let is_same = live["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"];

    Written { outcome: if is_same { Outcome::Unchanged } else { Outcome::Updated }, live, is_postponed: false }
}

impl Installer {
    /// Fails if something stands in the way of writing the object. It writes nothing.
    pub async fn check(&self, wanted: &Wanted) -> Result<()> {
        self.check_crd_definition(wanted)?;

        let Some(live) = self.read(wanted).await? else {
            return Ok(());
        };
        let census = self.census(&wanted.kind, &Meta::of(&live)).await;
        let claim = ownership::claim(&self.claimant, &wanted.kind, &live, &wanted.when_running(), &census)?;

        if wanted.kind == kind::CRD && claim != Claim::UseAsIs {
            self.check_crd_change(wanted, &live, &census).await?;
        }
        Ok(())
    }

    /// Whether the install could write over an object that it would have to change.
    pub fn may_claim(&self, kind: &Kind, live: &Value) -> bool {
        ownership::claim(&self.claimant, kind, live, &Value::Null, &self.cached_census(kind, &Meta::of(live))).is_ok()
    }

    /// Makes the object be as wanted, as far as it is the install's.
    pub async fn write(&self, wanted: &Wanted, purpose: Purpose) -> Result<Written> {
        if self.can_do_without(wanted) {
            return self.write_unless_denied(wanted, purpose).await;
        }
        self.write_required(wanted, purpose).await
    }

    pub(super) async fn write_required(&self, wanted: &Wanted, purpose: Purpose) -> Result<Written> {
        self.check_crd_definition(wanted)?;

        let live = self.read(wanted).await?;
        self.forget_reading(wanted);

        let error = match self.write_over(wanted, live, purpose).await {
            Err(error) if ApiError::of(&error).is_some_and(ApiError::is_conflict) => error,
            other => return other,
        };

        // The object has changed, or come into being, since it was read. Everything is decided again.
        match self.reader(&wanted.kind).refresh(&wanted.kind, &wanted.key()).await? {
            Some(live) => self.write_over(wanted, Some(live), purpose).await,
            None => Err(error),
        }
    }

    /// As [`Self::write`], but it sends nothing if the cached object is as wanted.
    pub async fn ensure<T: Resource>(&self, store: &Store<T>, object: &Value, origin: Origin) -> Result<()> {
        let cached = store.get(&Key::of(object));

        if !cached.is_some_and(|cached| apply::needs_no_request(&*cached, object)) {
            self.write(&Wanted::new(store.kind.clone(), object.clone(), origin), Purpose::Install).await?;
        }
        Ok(())
    }

    pub(super) fn writer(&self, wanted: &Wanted) -> &Client {
        self.client_of(Via::of(&self.claimant).writer(&wanted.kind))
    }

    async fn write_over(&self, wanted: &Wanted, live: Option<Value>, purpose: Purpose) -> Result<Written> {
        let Some(live) = live else {
            return self.create(wanted).await;
        };
        let metadata = Meta::of(&live);
        let census = self.census(&wanted.kind, &metadata).await;

        let claim = ownership::claim(&self.claimant, &wanted.kind, &live, &wanted.when_running(), &census);
        let claim = match (claim, purpose) {
            (Ok(Claim::UseAsIs), _) => return Ok(Written::unchanged(live)),
            (Ok(claim @ (Claim::Own | Claim::Replace)), _) | (Ok(claim), Purpose::Install) => claim,
            (Err(obstacle), Purpose::Install) => bail!(obstacle),
            // Operators that ship the same object would undo each other's repairs for ever.
            (_, Purpose::Repair) => return Ok(Written::unchanged(live)),
        };

        // A plan does replace a redirected CRD, but keeps its conversion. A Deployment is upgraded, but stays stopped.
        let keeps_redirection = (wanted.kind == kind::CRD && !self.claimant.is_extension())
            || (wanted.kind == kind::DEPLOYMENT && purpose == Purpose::Install);
        if apply::is_redirected(&metadata) && !keeps_redirection {
            return Ok(Written::unchanged(live));
        }

        let next = self.next(wanted, &live, claim, purpose, &census);
        if wanted.is_unchanged_job(&metadata) && update::has_same_metadata(&live, &next) {
            return Ok(Written::unchanged(live));
        }

        let applied = wanted.is_applied().then(|| update::applied(&wanted.kind, &live, &wanted.object));
        let update = Update {
            client: self.writer(wanted),
            kind: &wanted.kind,
            live: &live,
            wanted: &wanted.object,
            next: &next,
            request: applied.as_ref().map_or(Request::Replace, Request::Apply),
            purpose,
            premise: wanted.premise(claim, purpose),
        };

        let verdict = if self.is_dry_run { update.verdict_by_looks() } else { update.verdict().await? };
        let fields = match verdict {
            Verdict::Write(fields) => fields,
            Verdict::Leave(restraint) => {
                return Ok(Written { is_postponed: restraint == Restraint::Postponed, ..Written::unchanged(live) });
            }
        };

        if wanted.kind == kind::CRD {
            match self.check_crd_change(wanted, &live, &census).await? {
                Change::Replace => {}
                Change::Join => return Ok(updated(&live, self.join_crd(wanted, &metadata).await?)),
                Change::Leave => return Ok(Written::unchanged(live)),
            }
        }

        let stored = match update.request {
            Request::Apply(object) => update.client.apply(&wanted.kind, object).await?,
            Request::Replace => self.replace(wanted, &live, &next, claim).await?,
        };
        if !self.is_dry_run {
            update.note_written(&fields, &stored);
        }
        Ok(updated(&live, stored))
    }

    async fn create(&self, wanted: &Wanted) -> Result<Written> {
        let client = self.writer(wanted);

        let live = if wanted.is_applied() {
            client.apply(&wanted.kind, &wanted.object).await?
        } else {
            let merge = Merge::of(wanted.origin, Claim::Own, Purpose::Install);
            client.create(&wanted.kind, &update::first(&wanted.object, merge)).await?
        };

        if !self.is_dry_run {
            apply::note_created(&wanted.kind, &wanted.object, &live);
        }
        Ok(Written { outcome: Outcome::Created, live, is_postponed: false })
    }

    /// The object to store in the place of `live`.
    pub(super) fn next(&self, wanted: &Wanted, live: &Value, claim: Claim, purpose: Purpose, census: &Census) -> Value {
        let mut object = wanted.object.clone();

        if let Some(coming) = &wanted.conversion
            && let Some(conversion) = crd::conversion::until_running(live, &object, coming)
        {
            *object.slot(&["spec", "conversion"]) = conversion.clone();
        }

        let rewrite = Rewrite { claimant: &self.claimant, census, claim, origin: wanted.origin, purpose };
        rewrite.next(&wanted.kind, live, object)
    }

    /// An object whose immutable part differs is made anew, unless that could lose something.
    async fn replace(&self, wanted: &Wanted, live: &Value, next: &Value, claim: Claim) -> Result<Value> {
        let client = self.writer(wanted);

        let error = match client.replace(&wanted.kind, next).await {
            Err(error) if error.is_immutable_change() => error,
            other => return Ok(other?),
        };

        let fresh = update::first(&wanted.object, Merge::of(wanted.origin, claim, Purpose::Install));
        let holds_admins_values = values::entries(next) != values::entries(&fresh);
        let is_kept = removal::asks_to_be_kept(&Meta::of(live));

        if wanted.kind == kind::CRD || claim == Claim::Update || holds_admins_values || is_kept {
            bail!(error);
        }

        client.delete(&wanted.kind, &Meta::of(live)).await?;
        Ok(client.create(&wanted.kind, &fresh).await?)
    }
}
