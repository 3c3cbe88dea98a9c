//! The functions that a rewritten rule calls to pay for its work.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use cel::{
    Context, ExecutionError, FunctionContext,
    common::{
        types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};

use super::pattern::Patterns;
use crate::{Budget, Work};

/// The most that one rule may spend on one bundle.
pub(super) const MAX_STEPS: usize = 2_000_000;
pub(super) const BYTES_PER_STEP: usize = 32;

// No rule can name these, as an identifier cannot start with `@`.
pub(super) const CHARGE_VALUE: &str = "@value";
pub(super) const CHARGE_LOOP: &str = "@loop";
pub(super) const MATCHES: &str = "@matches";

type Outcome<'context, 'call> = Result<CowVal<'context, 'call>, ExecutionError>;
type MeterMethod = for<'context, 'call> fn(&Meter, &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call>;
type CelFunction =
    Box<dyn for<'context, 'call> Fn(&mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> + Send + Sync>;

/// What the functions within a rule share.
pub(super) struct Meter {
    budget: Budget,
    /// What the rule has spent on the bundle at hand.
    steps: AtomicUsize,
    patterns: Patterns,
}

impl Meter {
    /// Makes a meter, and adds its functions to a context.
    pub(super) fn install(context: &mut Context, budget: &Budget) -> Arc<Self> {
        let meter =
            Arc::new(Self { budget: budget.clone(), steps: AtomicUsize::new(0), patterns: Patterns::default() });

        meter.add_function(context, CHARGE_VALUE, Self::charge_value);
        meter.add_function(context, CHARGE_LOOP, Self::charge_loop);
        meter.add_function(context, MATCHES, Self::matches);
        meter
    }

    fn add_function(self: &Arc<Self>, context: &mut Context, name: &str, method: MeterMethod) {
        let meter = self.clone();
        let function: CelFunction = Box::new(move |call| method(&meter, call));

        // Adding a function fails only if the standard library has its name.
        let _ = context.add_function(name, function);
    }

    /// Starts counting for another rule or bundle.
    pub(super) fn reset(&self) {
        self.steps.store(0, Ordering::Relaxed);
    }

    pub(super) fn is_past_limit(&self) -> bool {
        self.steps.load(Ordering::Relaxed) > MAX_STEPS
    }

    fn charge(&self, steps: usize) -> Result<(), ExecutionError> {
        // One step past the limit is enough to fail, and any more could overflow the counter.
        let steps = steps.min(MAX_STEPS + 1);
        self.steps.fetch_add(steps, Ordering::Relaxed);

        if self.is_past_limit() || self.budget.spend(Work::Cel, steps).is_err() {
            return Err(ExecutionError::function_error(CHARGE_VALUE, "the budget is spent"));
        }
        Ok(())
    }

    /// `@value(value)` charges for the value's size, and returns it.
    fn charge_value<'context, 'call>(&self, call: &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> {
        let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;

        self.charge(steps_to_copy(value.as_ref()))?;
        Ok(value)
    }

    /// `@loop(range, steps_per_round)` charges for a round for each element of the range, and returns the range.
    fn charge_loop<'context, 'call>(&self, call: &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> {
        let [range, steps_per_round] = call.args.as_slice() else {
            return Err(ExecutionError::MissingArgumentOrTarget);
        };
        let rounds = range.as_sizer().map_or(0, |range| *range.size().inner());
        let steps_per_round = steps_per_round.downcast_ref::<CelInt>().map_or(1, |steps| *steps.inner());

        self.charge(rounds.saturating_mul(steps_per_round) as usize)?;
        Ok(call.args.swap_remove(0))
    }

    /// `@matches(text, pattern)` is CEL's `matches`, which charges for compiling the pattern and for running it.
    fn matches<'context, 'call>(&self, call: &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> {
        let [text, pattern] = call.args.as_slice() else { return Err(ExecutionError::MissingArgumentOrTarget) };
        let failure = |cause| ExecutionError::function_error("matches", cause);

        let text = text.downcast_ref::<CelString>().ok_or_else(|| failure("it takes two strings"))?;
        let pattern = pattern.downcast_ref::<CelString>().ok_or_else(|| failure("it takes two strings"))?;
        let Some(pattern) = self.patterns.compile(pattern.inner(), &self.budget) else {
            return Err(failure("the pattern cannot be used"));
        };

        self.charge(pattern.steps(text.inner()))?;
        Ok(CowVal::owned(CelBool::from(pattern.is_match(text.inner()))))
    }
}

/// The steps that it takes to copy or compare a value.
pub(super) fn steps_to_copy(value: &dyn Val) -> usize {
    if let Some(text) = value.downcast_ref::<CelString>() {
        1 + text.inner().len() / BYTES_PER_STEP
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        1 + bytes.inner().len() / BYTES_PER_STEP
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        let items = list.inner().iter().map(|item| steps_to_copy(item.as_ref()));
        1 + items.sum::<usize>()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter().map(|(key, item)| steps_to_copy(key.inner()) + steps_to_copy(item.as_ref()));
        2 + entries.sum::<usize>()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        1 + optional.option().map_or(0, steps_to_copy)
    } else {
        1
    }
}
