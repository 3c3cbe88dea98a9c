//! Creates and updates one object.

use anyhow::{Result, bail};
use olm_api::{Json, Key, Kind, Meta, Resource, json, kind, labels};
use olm_policy::{
    census::Census,
    crd::{self, Change},
    ownership::{self, Claim},
    update::{self, Merge, values},
};
use olm_render::extension::{forget_v0, forget_v1};
use olm_runtime::{ApiError, Client, Store};
use serde_json::Value;

use super::{Installer, Origin, Outcome, Purpose, Wanted, Written};
use crate::apply;

impl Wanted {
    /// The object as it will be once its operator runs.
    pub(super) fn when_running(&self) -> Value {
        let mut object = self.object.clone();

        if let Some(conversion) = &self.conversion {
            *object.slot(&["spec", "conversion"]) = conversion.clone();
        }
        object
    }

    /// A chart may hold any kind, such as a volume claim, whose fields other controllers fill in. Those are applied
    /// server-side, which keeps what others set. The kinds whose additions matter are replaced as a bundle's are.
    fn is_applied(&self) -> bool {
        let is_replaced = values::has_values(&self.kind)
            || self.kind.group() == kind::ROLE.group()
            || self.kind == kind::DEPLOYMENT
            || self.kind.kind == "NetworkPolicy";

        self.origin == Origin::Chart && !is_replaced
    }

    fn merge(&self, claim: Claim, purpose: Purpose) -> Merge {
        match (claim, purpose) {
            (Claim::Replace, _) => Merge::Replace,
            _ if self.origin == Origin::Daemon => Merge::Generate,
            (Claim::Share, _) => Merge::Share,
            (_, Purpose::Install) => Merge::Upgrade,
            (_, Purpose::Repair) => Merge::Repair,
        }
    }
}

fn unchanged(live: Value) -> Written {
    Written { outcome: Outcome::Unchanged, live }
}

fn updated(before: &Value, live: Value) -> Written {
    let is_same = live["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"];

    Written { outcome: if is_same { Outcome::Unchanged } else { Outcome::Updated }, live }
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

        if !cached.is_some_and(|cached| update::is_current(&json::of(&*cached), object)) {
            self.write(&Wanted::new(store.kind.clone(), object.clone(), origin), Purpose::Install).await?;
        }
        Ok(())
    }

    /// OLM v0 writes CRDs with the daemon's rights. [`olm_policy::crd::change`] decides how far those are lent.
    pub(super) fn writer(&self, wanted: &Wanted) -> &Client {
        if wanted.kind == kind::CRD && !self.claimant.is_extension() { &self.daemon } else { &self.scoped }
    }

    async fn write_over(&self, wanted: &Wanted, live: Option<Value>, purpose: Purpose) -> Result<Written> {
        let Some(live) = live else {
            return self.create(wanted).await;
        };
        let metadata = Meta::of(&live);
        let census = self.census(&wanted.kind, &metadata).await;

        let claim = ownership::claim(&self.claimant, &wanted.kind, &live, &wanted.when_running(), &census);
        let claim = match (claim, purpose) {
            (Ok(Claim::UseAsIs), _) => return Ok(unchanged(live)),
            (Ok(claim @ (Claim::Own | Claim::Replace)), _) | (Ok(claim), Purpose::Install) => claim,
            (Err(obstacle), Purpose::Install) => bail!(obstacle),
            // Operators that ship the same object would undo each other's repairs for ever.
            (_, Purpose::Repair) => return Ok(unchanged(live)),
        };

        // A plan does replace a redirected CRD, but keeps its conversion.
        if apply::is_redirected(&metadata) && (self.claimant.is_extension() || wanted.kind != kind::CRD) {
            return Ok(unchanged(live));
        }

        let next = self.next(wanted, &live, claim, purpose, &census);
        if !self.needs_write(wanted, &live, &next, claim, purpose).await? {
            return Ok(unchanged(live));
        }

        if wanted.kind == kind::CRD {
            match self.check_crd_change(wanted, &live, &census).await? {
                Change::Replace => {}
                Change::Join => return Ok(updated(&live, self.join_crd(wanted, &metadata).await?)),
                Change::Leave => return Ok(unchanged(live)),
            }
        }

        let stored = if wanted.is_applied() {
            self.writer(wanted).apply(&wanted.kind, &wanted.object).await?
        } else {
            self.replace(wanted, &live, &next, claim).await?
        };
        self.note_verified(&wanted.kind, &stored);
        Ok(updated(&live, stored))
    }

    async fn create(&self, wanted: &Wanted) -> Result<Written> {
        let client = self.writer(wanted);

        let live = if wanted.is_applied() {
            client.apply(&wanted.kind, &wanted.object).await?
        } else {
            let merge = wanted.merge(Claim::Own, Purpose::Install);
            client.create(&wanted.kind, &update::first(&wanted.object, merge)).await?
        };

        self.note_verified(&wanted.kind, &live);
        Ok(Written { outcome: Outcome::Created, live })
    }

    /// The object to store in the place of `live`, with the marks of those that own it from now on.
    pub(super) fn next(&self, wanted: &Wanted, live: &Value, claim: Claim, purpose: Purpose, census: &Census) -> Value {
        let metadata = Meta::of(live);
        let is_extension = self.claimant.is_extension();
        let mut base = live.clone();
        let mut object = wanted.object.clone();

        if claim == Claim::Replace || (is_extension && !self.claimant.is_named_by(&metadata)) {
            forget_v0(&mut base);
        }
        if claim == Claim::Replace || is_extension || census.extension_of(&metadata).is_none() {
            forget_v1(&mut base);
        }
        if claim == Claim::Update {
            forget_v0(&mut object);
            forget_v1(&mut object);
        }

        if let Some(conversion) = &wanted.conversion {
            if crd::has_conversion_webhook(live) {
                // The CSV controller keeps the conversion, and resources could not be read while it was missing.
                *object.slot(&["spec", "conversion"]) = live["spec"]["conversion"].clone();
            } else if crd::conversion::moves_stored_fields(live, &object) {
                // The webhook does not answer yet. Until it does, a write has to fail rather than lose its values.
                *object.slot(&["spec", "conversion"]) = conversion.clone();
            }
        }

        let mut merge = wanted.merge(claim, purpose);
        if merge == Merge::Share && ownership::is_shared_only_with_same_version(&self.claimant, &metadata, census) {
            merge = Merge::Upgrade;
        }
        update::next(&wanted.kind, &base, &object, merge)
    }

    async fn needs_write(
        &self,
        wanted: &Wanted,
        live: &Value,
        next: &Value,
        claim: Claim,
        purpose: Purpose,
    ) -> Result<bool> {
        // An object without marks does not show which bundle wrote it last.
        if claim == Claim::Update || !update::has_same_metadata(live, next) {
            return Ok(true);
        }

        // The API server adds to a Job's selector, and a Job cannot be changed anyway.
        if wanted.is_applied() && wanted.kind.kind == "Job" {
            let fingerprint = |object: &Value| Meta::of(object).annotation(labels::FINGERPRINT).to_owned();
            return Ok(fingerprint(live) != fingerprint(&wanted.object));
        }

        if purpose == Purpose::Repair
            && !wanted.is_applied()
            && let Some(has_drifted) = self.ask_about_drift(wanted, live, next).await?
        {
            return Ok(has_drifted);
        }
        Ok(!update::has_same_content(live, next))
    }

    /// An object whose immutable part differs is made anew, unless that could lose something.
    async fn replace(&self, wanted: &Wanted, live: &Value, next: &Value, claim: Claim) -> Result<Value> {
        let client = self.writer(wanted);

        let error = match client.replace(&wanted.kind, next).await {
            Err(error) if error.is_immutable_change() => error,
            other => return Ok(other?),
        };

        let fresh = update::first(&wanted.object, wanted.merge(claim, Purpose::Install));
        let holds_admins_values = values::entries(next) != values::entries(&fresh);

        if wanted.kind == kind::CRD || claim == Claim::Update || holds_admins_values {
            bail!(error);
        }

        client.delete(&wanted.kind, &Meta::of(live)).await?;
        Ok(client.create(&wanted.kind, &fresh).await?)
    }
}
