//! Finds out whether an existing object has to be written now. The installer and the daemon's own writes both ask here.

use olm_api::{Kind, Meta, kind};
use olm_policy::{
    drift::{self, FieldPath, LastWrite, Versions},
    update::{self, Purpose},
};
use olm_runtime::{Client, client::Result};
use serde_json::Value;

use super::goal::{Goal, Restraint, Scrutiny};

/// The request that would write an object.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Replace,
    /// A server-side apply of this object.
    Apply(&'a Value),
}

/// What is known about an object before it is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Premise {
    None,
    /// Its fingerprint, if that is the wanted one, stands for all that is wanted.
    Fingerprinted,
    /// Nothing shows who wrote it last, so it is written however it looks.
    Unmarked,
}

pub enum Verdict {
    /// Write the object, for the sake of these fields.
    Write(Vec<FieldPath>),
    Leave(Restraint),
}

/// A write over an existing object, which has yet to be found necessary.
pub struct Update<'a> {
    pub client: &'a Client,
    pub kind: &'a Kind,
    pub live: &'a Value,
    pub wanted: &'a Value,
    /// `wanted`, with all of `live` that is to stay.
    pub next: &'a Value,
    pub request: Request<'a>,
    pub purpose: Purpose,
    pub premise: Premise,
}

impl Update<'_> {
    pub async fn verdict(&self) -> Result<Verdict> {
        let metadata = Meta::of(self.live);
        let goal = Goal::of_object(&metadata, self.wanted);

        if let Some(restraint) = goal.recall(scrutiny(self.purpose)) {
            return Ok(Verdict::Leave(restraint));
        }

        let fields = self.differences(&metadata, &goal).await?;
        if fields.is_empty() {
            goal.settle(scrutiny(self.purpose));
            return Ok(Verdict::Leave(Restraint::Settled));
        }

        let may_write = goal.may_write(self.kind, &metadata, &fields, async { self.live.clone() }).await;
        Ok(if may_write { Verdict::Write(fields) } else { Verdict::Leave(Restraint::Postponed) })
    }

    /// The verdict for a write that is itself only a dry run, and so must leave no trace in the daemon's memory.
    pub fn verdict_by_looks(&self) -> Verdict {
        if self.premise != Premise::Unmarked && self.looks_current() {
            return Verdict::Leave(Restraint::Settled);
        }
        Verdict::Write(whole_object())
    }

    fn looks_current(&self) -> bool {
        update::has_same_metadata(self.live, self.next) && update::has_same_content(self.live, self.next)
    }

    async fn differences(&self, metadata: &Meta, goal: &Goal) -> Result<Vec<FieldPath>> {
        if self.premise == Premise::Unmarked {
            return Ok(whole_object());
        }

        let changed_marks = drift::changed_marks(metadata, &Meta::of(self.next));
        if !changed_marks.is_empty() {
            return Ok(changed_marks);
        }

        // A server-side apply would not take away what was added.
        let looks_for_additions = self.purpose == Purpose::Repair
            && matches!(self.request, Request::Replace)
            && drift::has_server_defaults(self.kind);
        let looks_current = self.looks_current();
        if looks_current && !looks_for_additions {
            return Ok(Vec::new());
        }

        let dry_run = self.client.dry_run();
        let (sent, answer) = match self.request {
            Request::Replace => (self.next, dry_run.replace(self.kind, self.next).await),
            Request::Apply(object) => (object, dry_run.apply(self.kind, object).await),
        };

        let would_be_stored = match answer {
            Ok(object) => object,
            Err(error) if error.is_transient() => return Err(error),
            Err(_) if looks_current => return Ok(Vec::new()),
            // The real write will show the refusal, or get round it by making the object anew.
            Err(_) => return Ok(whole_object()),
        };

        let last_write = if self.premise == Premise::Fingerprinted { LastWrite::AsWanted } else { goal.last_write() };
        Ok(drift::differences(Versions { live: self.live, sent, would_be_stored: &would_be_stored }, last_write))
    }

    /// Takes note of the API server's answer to the write.
    pub fn note_written(&self, fields: &[FieldPath], stored: &Value) {
        Goal::of_object(&Meta::of(stored), self.wanted).note_written(fields);

        // An upgrade keeps an admin's edits to a ConfigMap, which a repair has yet to undo.
        let keeps_edits = self.purpose == Purpose::Install && *self.kind == kind::CONFIG_MAP;
        remember(self.kind, self.wanted, stored, if keeps_edits { Scrutiny::Stated } else { Scrutiny::Exact });
    }
}

fn scrutiny(purpose: Purpose) -> Scrutiny {
    match purpose {
        Purpose::Install => Scrutiny::Stated,
        Purpose::Repair => Scrutiny::Exact,
    }
}

fn whole_object() -> Vec<FieldPath> {
    vec![FieldPath::default()]
}

/// Takes note of the API server's answer to a creation.
pub fn note_created(kind: &Kind, wanted: &Value, stored: &Value) {
    remember(kind, wanted, stored, Scrutiny::Exact);
}

/// What was stored is as wanted, whatever it looks like. No memory is spent on an object whose looks say as much.
fn remember(kind: &Kind, wanted: &Value, stored: &Value, scrutiny: Scrutiny) {
    let goal = Goal::of_object(&Meta::of(stored), wanted);

    if drift::has_server_defaults(kind) || !update::is_current(stored, wanted) {
        goal.settle(scrutiny);
    } else {
        goal.unsettle();
    }
}
