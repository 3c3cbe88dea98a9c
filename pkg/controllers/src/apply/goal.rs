//! What the daemon remembers of its writes, so that it fights neither admission nor another controller.
//!
//! An object that admission has changed never looks as it was sent, so the daemon notes the revision at which it found
//! nothing to do. It also notes each repair, and delays those that keep being undone. Forgetting any of this, as a new
//! leader does, costs only a dry run or an early repair.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::LazyLock,
};

use jiff::Timestamp;
use olm_api::{Kind, Meta};
use olm_policy::drift::{
    FieldPath, LastWrite,
    contest::{self, Contest, Turn},
};
use olm_runtime::{controller::current, events::Event};
use parking_lot::Mutex;
use serde_json::Value;

/// The reason of the Event about a field that somebody keeps changing.
const FIELD_CONTESTED: &str = "FieldContested";
/// Each of the two maps is emptied when it has this many entries.
const MAX_REMEMBERED: usize = 20_000;

/// All controllers share this, so that what one has written the next need not verify.
static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);

/// Both maps are keyed by [`Goal::subject`].
#[derive(Default)]
struct Memory {
    settled: HashMap<u64, Settled>,
    repairs: HashMap<u64, Repairs>,
}

/// A revision of an object that needs no write.
struct Settled {
    wanted: u64,
    revision: u64,
    scrutiny: Scrutiny,
}

struct Repairs {
    wanted: u64,
    contest: Contest,
    /// The revision whose repair is waiting.
    postponed: Option<u64>,
}

/// How closely an object is compared with what is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scrutiny {
    /// It has to have what is stated. A field that somebody added may stay.
    Stated,
    /// It may have nothing else, but for what the API server and admission add.
    Exact,
}

/// Why an object that does not look as wanted is left as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restraint {
    /// A write would change nothing that is the daemon's to decide.
    Settled,
    /// Somebody keeps undoing the write. The running reconcile has been queued for the time of the next one.
    Postponed,
}

/// What is wanted of one object, or of some of its fields. It holds only hashes, which never leave this process.
pub struct Goal {
    subject: u64,
    wanted: u64,
    revision: u64,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A generation, where the kind has one, does not move with the status. It may not move with the metadata either.
fn revision(object: &Meta) -> u64 {
    if object.generation == 0 {
        return hash(&object.resource_version);
    }

    let owners: Vec<_> = object.owner_references.iter().map(|owner| &owner.uid).collect();
    hash((object.generation, &object.labels, &object.annotations, &object.finalizers, owners))
}

impl Goal {
    pub fn of_object(live: &Meta, wanted: impl Hash) -> Self {
        Self::of_fields(live, &[], wanted)
    }

    pub(super) fn of_fields(live: &Meta, fields: &[FieldPath], wanted: impl Hash) -> Self {
        Self { subject: hash((&live.uid, fields)), wanted: hash(wanted), revision: revision(live) }
    }

    /// What was decided about this very revision of the object, if that still holds.
    pub fn recall(&self, scrutiny: Scrutiny) -> Option<Restraint> {
        let memory = MEMORY.lock();

        if self
            .settled(&memory)
            .is_some_and(|settled| settled.revision == self.revision && settled.scrutiny >= scrutiny)
        {
            return Some(Restraint::Settled);
        }

        let repairs = memory.repairs.get(&self.subject)?;
        if repairs.wanted != self.wanted || repairs.postponed != Some(self.revision) {
            return None;
        }
        current::requeue_after(repairs.contest.time_left(Timestamp::now())?);
        Some(Restraint::Postponed)
    }

    fn settled<'a>(&self, memory: &'a Memory) -> Option<&'a Settled> {
        memory.settled.get(&self.subject).filter(|settled| settled.wanted == self.wanted)
    }

    pub(super) fn last_write(&self) -> LastWrite {
        match self.settled(&MEMORY.lock()) {
            Some(settled) if settled.scrutiny == Scrutiny::Exact => LastWrite::AsWanted,
            _ => LastWrite::Unknown,
        }
    }

    /// Notes that this revision of the object needs no write.
    pub(super) fn settle(&self, scrutiny: Scrutiny) {
        let settled = &mut MEMORY.lock().settled;

        if settled.len() >= MAX_REMEMBERED {
            settled.clear();
        }
        settled.insert(self.subject, Settled { wanted: self.wanted, revision: self.revision, scrutiny });
    }

    pub(super) fn unsettle(&self) {
        MEMORY.lock().settled.remove(&self.subject);
    }

    /// Whether these fields may be written now. If not, the running reconcile is queued for when they may.
    ///
    /// `live` gives the object with its `managedFields`. It is awaited only for the one report of a contest.
    pub async fn may_write(
        &self,
        kind: &Kind,
        object: &Meta,
        fields: &[FieldPath],
        live: impl Future<Output = Value>,
    ) -> bool {
        let delay = match self.turn(fields) {
            Turn::Now => return true,
            Turn::Wait(delay) => delay,
            Turn::FirstWait(delay) => {
                let message = contest::describe(&format!("{} {}", kind.kind, object.key()), &live.await, fields);

                tracing::warn!(cause = message, "A field is contested");
                current::record(Event::warning(object.reference(kind), FIELD_CONTESTED, &message));
                delay
            }
        };

        current::requeue_after(delay);
        false
    }

    /// Whether fields may be given new values now, for a writer that makes those up anew each time. Each revision of
    /// the object counts as one repair, however many attempts it takes.
    pub async fn may_regenerate(kind: &Kind, live: &Value, fields: &[FieldPath]) -> bool {
        let metadata = Meta::of(live);
        let goal = Self::of_fields(&metadata, fields, ());

        if goal.recall(Scrutiny::Stated) == Some(Restraint::Settled) {
            return true;
        }
        if !goal.may_write(kind, &metadata, fields, async { live.clone() }).await {
            return false;
        }

        goal.note_written(fields);
        goal.settle(Scrutiny::Stated);
        true
    }

    fn turn(&self, fields: &[FieldPath]) -> Turn {
        let now = Timestamp::now();
        let mut memory = MEMORY.lock();

        let Some(repairs) = memory.repairs.get_mut(&self.subject).filter(|repairs| self.continues(repairs, now)) else {
            return Turn::Now;
        };

        let turn = repairs.contest.turn(fields, now);
        repairs.postponed = (turn != Turn::Now).then_some(self.revision);
        turn
    }

    /// A write of something new is no repair, and ends a contest.
    fn continues(&self, repairs: &Repairs, now: Timestamp) -> bool {
        repairs.wanted == self.wanted && !repairs.contest.is_over(now)
    }

    /// Notes that these fields have been written.
    pub fn note_written(&self, fields: &[FieldPath]) {
        let now = Timestamp::now();
        let all_repairs = &mut MEMORY.lock().repairs;

        let mut contest = match all_repairs.remove(&self.subject) {
            Some(repairs) if self.continues(&repairs, now) => repairs.contest,
            _ => Contest::new(now),
        };
        contest.note_repair(fields, now);

        // The map grows only if it is full of contests that are not over.
        if all_repairs.len() == all_repairs.capacity() {
            all_repairs.retain(|_, repairs| !repairs.contest.is_over(now));
        }
        if all_repairs.len() >= MAX_REMEMBERED {
            all_repairs.clear();
        }
        all_repairs.insert(self.subject, Repairs { wanted: self.wanted, contest, postponed: None });
    }
}
