//! How much work one resolution may do.
//!
//! Work is counted and not timed, so an input passes or fails on any machine alike.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use olm_catalog::interrupt;

/// Filling this many bytes of memory takes about as long as one comparison.
const BYTES_PER_COMPARISON: usize = 32;

/// A kind of work, each with a limit of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Comparing a bundle with a dependency or an upgrade edge.
    Comparisons,
    /// Steps of CEL rules, summed over all rules and bundles.
    Cel,
    /// The bytes that candidates and rules take at once.
    Memory,
    /// Dead ends of the search.
    Conflicts,
    /// The size of the problem, once for each time that the search goes through it.
    Search,
}

impl Work {
    const ALL: [Self; 5] = [Self::Comparisons, Self::Cel, Self::Memory, Self::Conflicts, Self::Search];

    pub const fn limit(self) -> usize {
        match self {
            Self::Comparisons => 50_000_000,
            Self::Cel => 100_000_000,
            Self::Memory => 256 << 20,
            Self::Conflicts => 20_000,
            Self::Search => 2_000_000_000,
        }
    }

    fn unit(self) -> &'static str {
        match self {
            Self::Comparisons => "comparisons of bundles",
            Self::Cel => "steps of CEL rules",
            Self::Memory => "bytes of candidates and rules",
            Self::Conflicts => "dead ends in the search",
            Self::Search => "steps of search",
        }
    }
}

/// Why the work was given up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    #[error("the budget of {limit} {} is spent", work.unit())]
    Total { work: Work, limit: usize },
    #[error("the CEL rule {rule:?} is past the budget of {limit} steps for one bundle")]
    CelRule { rule: String, limit: usize },
    #[error("nobody waits for the answer any more")]
    Interrupted,
}

/// Clones share one account. Once it is exhausted, every later charge fails for the same reason.
#[derive(Clone)]
pub struct Budget(Arc<Account>);

struct Account {
    /// Each limit is divided by this.
    divisor: usize,
    spent: [AtomicUsize; Work::ALL.len()],
    exhausted: OnceLock<Exhausted>,
}

impl Budget {
    fn divided_by(divisor: usize) -> Self {
        Self(Arc::new(Account { divisor, spent: Default::default(), exhausted: OnceLock::new() }))
    }

    pub fn full() -> Self {
        Self::divided_by(1)
    }

    /// A hundredth of the full budget, which is enough for a usual resolution and takes only a moment to spend.
    pub fn small() -> Self {
        Self::divided_by(100)
    }

    /// A new account, with this one's limits divided by `parts`.
    pub(crate) fn fresh_share(&self, parts: usize) -> Self {
        Self::divided_by(self.0.divisor * parts)
    }

    pub fn spent(&self, work: Work) -> usize {
        self.0.spent[work as usize].load(Ordering::Relaxed)
    }

    /// Fails if an earlier charge did.
    pub fn check(&self) -> Result<(), Exhausted> {
        match self.0.exhausted.get() {
            Some(reason) => Err(reason.clone()),
            None => Ok(()),
        }
    }

    /// Records why the budget is spent, unless it already is. Returns the first reason.
    pub(crate) fn exhaust(&self, reason: Exhausted) -> Exhausted {
        self.0.exhausted.get_or_init(|| reason).clone()
    }

    pub(crate) fn spend(&self, work: Work, amount: usize) -> Result<(), Exhausted> {
        let spent = self.spent(work).saturating_add(amount);
        self.0.spent[work as usize].store(spent, Ordering::Relaxed);

        let limit = work.limit() / self.0.divisor;
        if spent > limit {
            return Err(self.exhaust(Exhausted::Total { work, limit }));
        }
        if interrupt::is_raised() {
            return Err(self.exhaust(Exhausted::Interrupted));
        }
        self.check()
    }

    /// Charges for memory, and for the time that it takes to fill.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<(), Exhausted> {
        self.spend(Work::Memory, bytes)?;
        self.spend(Work::Comparisons, bytes / BYTES_PER_COMPARISON)
    }

    /// Memory is the one kind of work that can be given back.
    pub(crate) fn free_memory(&self) {
        self.0.spent[Work::Memory as usize].store(0, Ordering::Relaxed);
    }

    /// Charges this account with the work that was done on another.
    pub(crate) fn absorb(&self, other: &Self) -> Result<(), Exhausted> {
        for work in Work::ALL {
            // The other's memory has been freed by now.
            if work != Work::Memory {
                self.spend(work, other.spent(work))?;
            }
        }
        Ok(())
    }
}
