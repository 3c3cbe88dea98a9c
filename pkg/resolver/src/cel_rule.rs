//! A CEL rule about a bundle's properties, evaluated within a budget.
//!
//! The CEL library has no cost limit. So `rewrite` changes a rule's syntax tree to pass its values and the ranges of
//! its loops through the functions of `meter`, which charge for them and fail once the budget is spent. A step is one
//! node of the tree, one value, or 32 bytes of text.

mod clue;
mod meter;
mod pattern;
mod rewrite;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr};
use olm_catalog::{Property, lenient_version};
use serde_json::Value;

use crate::{Budget, Exhausted, Work, predicate::Clue};
use meter::{MAX_STEPS, Meter};

// These bound the parser's stack and time.
const MAX_RULE: usize = 2048;
const MAX_OPERATORS: usize = 100;
const MAX_BRACKETS: usize = 8;
const MAX_LOOPS: usize = 4;

/// A bundle with so many properties that a rule's loops would visit more than this does not match.
const MAX_VISITS: usize = 200_000;
const STEPS_PER_PARSED_BYTE: usize = 200;

static STANDARD_LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

pub(crate) struct CelRule {
    pub text: String,
    pub clue: Clue,
    /// The tree, with its charges added.
    expression: IdedExpr,
    loops: usize,
}

impl CelRule {
    /// If the budget runs out, the error says so and the budget remembers it.
    pub(crate) fn compile(text: &str, budget: &Budget) -> Result<Self, String> {
        let loops = count_loops(text);
        let is_too_complex = text.len() > MAX_RULE
            || loops > MAX_LOOPS
            || bracket_depth(text) > MAX_BRACKETS
            || count_operators(text) > MAX_OPERATORS;
        if is_too_complex {
            return Err(format!(
                "a CEL rule is past the limits of {MAX_RULE} bytes, {MAX_OPERATORS} operators, \
                {MAX_BRACKETS} nested brackets and {MAX_LOOPS} loops"
            ));
        }

        let parsing_steps = STEPS_PER_PARSED_BYTE * (10 + text.len());
        budget.spend(Work::Cel, parsing_steps).map_err(|exhausted| exhausted.to_string())?;

        let program = STANDARD_LIBRARY.compile(text).map_err(|error| {
            let report = error.to_string();
            let first_line = report.lines().next().unwrap_or_default();
            format!("the CEL rule {text:?} is malformed: {first_line}")
        })?;

        let mut expression = program.expression().clone();
        rewrite::add_charges(&mut expression);
        Ok(Self { text: text.into(), clue: clue::of(program.expression()), expression, loops })
    }

    /// About how many properties its loops visit. Two loops are taken to be nested, and any more to follow them.
    fn visits(&self, properties: &[Property]) -> usize {
        let nesting = self.loops.min(2) as u32;
        properties.len().saturating_pow(nesting)
    }
}

// The limits protect the parser, so these three look at the text. What is inside a string counts too.

fn count_loops(text: &str) -> usize {
    let without_spaces: String = text.split_whitespace().collect();
    let macros = ["exists(", "exists_one(", "existsOne(", "all(", "map(", "filter(", "optMap", "optFlatMap"];

    macros.iter().map(|name| without_spaces.matches(name).count()).sum()
}

fn count_operators(text: &str) -> usize {
    text.chars().filter(|character| "([{.?!+-*/%<>=&|".contains(*character)).count()
}

fn bracket_depth(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;

    for character in text.chars() {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Evaluates rules, and charges a budget for them.
pub(crate) struct Evaluator {
    budget: Budget,
    meter: Arc<Meter>,
    context: Context<'static, 'static>,
}

impl Evaluator {
    pub(crate) fn new(budget: &Budget) -> Self {
        let mut context = Context::with_env(STANDARD_LIBRARY.clone());
        let meter = Meter::install(&mut context, budget);

        // Adding a function fails only if the standard library has its name.
        let _ = context.add_function("semver_compare", semver_compare);

        Self { budget: budget.clone(), meter, context }
    }

    /// Whether a rule is true of a bundle. One that ends in an error is not.
    pub(crate) fn holds(&mut self, rule: &CelRule, properties: &[Property]) -> Result<bool, Exhausted> {
        if rule.visits(properties) > MAX_VISITS {
            return Ok(false);
        }

        // This pays for turning the properties into CEL's values, and for the part of the rule outside its loops.
        let bytes: usize = properties.iter().map(|property| property.kind.len() + property.text.len()).sum();
        self.budget.spend(Work::Cel, 10 + (bytes + rule.text.len()) / 4)?;

        let properties: Value = properties.iter().map(Property::to_json).collect();
        if self.context.add_variable("properties", properties).is_err() {
            return Ok(false);
        }

        self.meter.reset();
        let answer = self.context.resolve(&rule.expression);

        // CEL's logic can swallow an error, so the answer does not tell whether a charge failed.
        if self.meter.is_past_limit() {
            self.budget.exhaust(Exhausted::CelRule { rule: format!("{:.200}", rule.text), limit: MAX_STEPS });
        }
        self.budget.check()?;

        Ok(answer.is_ok_and(|answer| answer == true.into()))
    }
}

/// The function that OLM adds to CEL. Returns -1, 0 or 1.
fn semver_compare(left: Arc<String>, right: Arc<String>) -> Result<i64, ExecutionError> {
    let parse =
        |text| lenient_version(text).ok_or_else(|| ExecutionError::function_error("semver_compare", "not a version"));

    let ordering = parse(&left)?.cmp_precedence(&parse(&right)?);
    Ok(ordering as i64)
}
