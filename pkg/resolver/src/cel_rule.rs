//! A CEL rule about a bundle's properties, evaluated within a budget.
//!
//! The evaluator has no cost limit. So a rule's syntax tree is rewritten to pass its values and the ranges of its
//! loops through functions of ours, which charge for them and fail once the budget is spent. A step is one node of
//! the tree, one value, or 32 bytes of text.

mod pattern;

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use cel::{
    Context, Env, ExecutionError, FunctionContext, IdedExpr,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
        types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};
use olm_catalog::{Property, lenient_version};
use serde_json::Value;

use crate::budget::{Budget, Exhausted, Work};
use pattern::Patterns;

// These bound the parser's stack and time.
const MAX_RULE: usize = 2048;
const MAX_OPERATORS: usize = 100;
const MAX_BRACKETS: usize = 8;
const MAX_LOOPS: usize = 4;

/// The most that one rule may spend on one bundle.
const MAX_STEPS: usize = 2_000_000;
/// A bundle with so many properties that a rule's loops would visit more than this does not match.
const MAX_VISITS: usize = 200_000;
const BYTES_PER_STEP: usize = 32;
const STEPS_PER_PARSED_BYTE: usize = 200;

// No rule can name these, as an identifier cannot start with `@`.
const CHARGE_VALUE: &str = "@value";
const CHARGE_LOOP: &str = "@loop";
const MATCHES: &str = "@matches";

static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

pub struct CelRule {
    pub text: String,
    expression: IdedExpr,
    loops: usize,
}

fn count_loops(text: &str) -> usize {
    let bare: String = text.split_whitespace().collect();
    let macros = ["exists(", "exists_one(", "existsOne(", "all(", "map(", "filter(", "optMap", "optFlatMap"];

    macros.iter().map(|name| bare.matches(name).count()).sum()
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

impl CelRule {
    /// If the budget runs out, the error says so and the budget remembers it.
    pub fn compile(text: &str, budget: &Budget) -> Result<Self, String> {
        let loops = count_loops(text);
        let operators = text.matches(|character| "([{.?!+-*/%<>=&|".contains(character)).count();
        if text.len() > MAX_RULE || loops > MAX_LOOPS || bracket_depth(text) > MAX_BRACKETS || operators > MAX_OPERATORS
        {
            return Err(format!(
                "a CEL rule is past the limits of {MAX_RULE} bytes, {MAX_OPERATORS} operators, {MAX_BRACKETS} nested brackets and {MAX_LOOPS} loops"
            ));
        }
        budget.spend(Work::Cel, STEPS_PER_PARSED_BYTE * (10 + text.len())).map_err(|spent| spent.to_string())?;

        let program = STANDARD.compile(text).map_err(|error| {
            format!("the CEL rule {text:?} is malformed: {}", error.to_string().lines().next().unwrap_or_default())
        })?;
        let mut expression = program.expression().clone();
        add_charges(&mut expression);

        Ok(Self { text: text.into(), expression, loops })
    }
}

/// Puts `expression` inside a call of `function`, as its first argument.
fn wrap(expression: &mut IdedExpr, function: &str, second: Option<Expr>) {
    let id = expression.id;
    let mut args = vec![std::mem::take(expression)];
    args.extend(second.map(|expr| IdedExpr { id, expr }));

    *expression = IdedExpr { id, expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }) };
}

/// Whether this is a name such as `a.b.c`, which the evaluator looks up as a whole.
fn is_name(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Ident(_) => true,
        Expr::Select(select) => !select.test && is_name(&select.operand),
        _ => false,
    }
}

fn is_accumulator(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name.starts_with('@'))
}

/// Whether a call copies data. The evaluator knows a loop's step by its shape, so that has to stay as it is.
fn makes_a_value(call: &CallExpr) -> bool {
    use operators::{CONDITIONAL, EQUALS, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_EQUALS};

    let only_decides =
        [CONDITIONAL, EQUALS, NOT_EQUALS, LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT].contains(&call.func_name.as_str());
    !only_decides && !call.args.first().is_some_and(is_accumulator)
}

fn add_charges_to_call(call: &mut CallExpr) -> usize {
    if call.func_name == "matches" {
        call.func_name = MATCHES.into();
        call.args.splice(..0, call.target.take().map(|target| *target));
    }

    let mut steps = call.args.iter_mut().map(add_charges).sum();
    if let Some(target) = &mut call.target {
        // In `optional.of(x)`, the target is part of the function's name.
        let is_namespace = matches!(&target.expr, Expr::Ident(name) if name.trim_start_matches('.') == "optional")
            && ["of", "ofNonZeroValue", "none"].contains(&call.func_name.as_str());
        if !is_namespace {
            steps += add_charges(target);
        }
    }
    steps
}

fn add_charges_to_entry(entry: &mut EntryExpr) -> usize {
    match entry {
        EntryExpr::MapEntry(entry) => add_charges(&mut entry.key) + add_charges(&mut entry.value),
        EntryExpr::StructField(field) => add_charges(&mut field.value),
    }
}

/// Rewrites a tree so that it charges for its work. Returns the steps that it takes besides, which a loop around it
/// pays for in advance.
fn add_charges(expression: &mut IdedExpr) -> usize {
    let is_charged = match &expression.expr {
        Expr::Ident(_) => !is_accumulator(expression),
        Expr::Select(_) => true,
        Expr::Call(call) => makes_a_value(call),
        _ => false,
    };

    let inner_steps = match &mut expression.expr {
        Expr::Literal(literal) => size(literal.to_val().as_ref()),
        Expr::Ident(name) => name.len() / BYTES_PER_STEP,
        Expr::Select(select) if is_name(&select.operand) => name_steps(&select.operand),
        Expr::Select(select) => add_charges(&mut select.operand),
        Expr::Call(call) => add_charges_to_call(call),
        Expr::List(list) => list.elements.iter_mut().map(add_charges).sum(),
        Expr::Map(map) => map.entries.iter_mut().map(|entry| add_charges_to_entry(&mut entry.expr)).sum(),
        Expr::Struct(fields) => fields.entries.iter_mut().map(|entry| add_charges_to_entry(&mut entry.expr)).sum(),
        Expr::Comprehension(looping) => {
            let each_round = add_charges(&mut looping.loop_cond) + add_charges(&mut looping.loop_step);
            let once = [&mut looping.iter_range, &mut looping.accu_init, &mut looping.result].map(add_charges);

            let each_round = Expr::Literal(LiteralValue::Int((each_round as i64).into()));
            wrap(&mut looping.iter_range, CHARGE_LOOP, Some(each_round));
            once.iter().sum()
        }
        Expr::Unspecified => 0,
    };

    if is_charged {
        wrap(expression, CHARGE_VALUE, None);
    }
    1 + inner_steps
}

fn name_steps(name: &IdedExpr) -> usize {
    match &name.expr {
        Expr::Select(select) => 1 + name_steps(&select.operand),
        _ => 1,
    }
}

/// The steps that it takes to copy or compare a value.
fn size(value: &dyn Val) -> usize {
    if let Some(text) = value.downcast_ref::<CelString>() {
        1 + text.inner().len() / BYTES_PER_STEP
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        1 + bytes.inner().len() / BYTES_PER_STEP
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        1 + list.inner().iter().map(|item| size(item.as_ref())).sum::<usize>()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        2 + map.inner().iter().map(|(key, item)| size(key.inner()) + size(item.as_ref())).sum::<usize>()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        1 + optional.option().map_or(0, size)
    } else {
        1
    }
}

/// What the functions within a rule share.
struct Meter {
    budget: Budget,
    /// For the bundle at hand.
    steps: AtomicUsize,
    patterns: Patterns,
}

type Outcome<'context, 'call> = Result<CowVal<'context, 'call>, ExecutionError>;
type MeteredFunction =
    for<'context, 'call> fn(&Meter, &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call>;
type BoxedFunction =
    Box<dyn for<'context, 'call> Fn(&mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> + Send + Sync>;

impl Meter {
    fn is_past_limit(&self) -> bool {
        self.steps.load(Ordering::Relaxed) > MAX_STEPS
    }

    fn charge(&self, steps: usize) -> Result<(), ExecutionError> {
        let steps = steps.min(MAX_STEPS + 1);
        self.steps.fetch_add(steps, Ordering::Relaxed);

        if self.is_past_limit() || self.budget.spend(Work::Cel, steps).is_err() {
            return Err(ExecutionError::function_error(CHARGE_VALUE, "the budget is spent"));
        }
        Ok(())
    }

    fn charge_value<'context, 'call>(&self, call: &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> {
        let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
        self.charge(size(value.as_ref()))?;
        Ok(value)
    }

    fn charge_loop<'context, 'call>(&self, call: &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> {
        let [range, each_round] = call.args.as_slice() else { return Err(ExecutionError::MissingArgumentOrTarget) };
        let rounds = range.as_sizer().map_or(0, |range| *range.size().inner());
        let each_round = each_round.downcast_ref::<CelInt>().map_or(1, |steps| *steps.inner());

        self.charge(rounds.saturating_mul(each_round) as usize)?;
        Ok(call.args.swap_remove(0))
    }

    fn matches<'context, 'call>(&self, call: &mut FunctionContext<'context, 'call>) -> Outcome<'context, 'call> {
        let [text, pattern] = call.args.as_slice() else { return Err(ExecutionError::MissingArgumentOrTarget) };
        let (Some(text), Some(pattern)) = (text.downcast_ref::<CelString>(), pattern.downcast_ref::<CelString>())
        else {
            return Err(ExecutionError::function_error("matches", "it takes two strings"));
        };

        let pattern = self.patterns.compile(pattern.inner(), &self.budget);
        let pattern = pattern.ok_or_else(|| ExecutionError::function_error("matches", "the pattern cannot be used"))?;
        self.charge(pattern.steps(text.inner()))?;
        Ok(CowVal::owned(CelBool::from(pattern.is_match(text.inner()))))
    }
}

fn semver_compare(left: Arc<String>, right: Arc<String>) -> Result<i64, ExecutionError> {
    match (lenient_version(&left), lenient_version(&right)) {
        (Some(left), Some(right)) => Ok(left.cmp_precedence(&right) as i64),
        _ => Err(ExecutionError::function_error("semver_compare", "not a version")),
    }
}

/// Evaluates rules, and charges a budget for them.
pub struct Evaluator {
    meter: Arc<Meter>,
    functions: Context<'static, 'static>,
}

impl Evaluator {
    pub fn new(budget: &Budget) -> Self {
        let meter = Arc::new(Meter { budget: budget.clone(), steps: 0.into(), patterns: Patterns::default() });
        let mut functions = Context::with_env(STANDARD.clone());

        // Adding a function fails only if the standard library has its name.
        let _ = functions.add_function("semver_compare", semver_compare);
        let metered: [(&str, MeteredFunction); 3] =
            [(CHARGE_VALUE, Meter::charge_value), (CHARGE_LOOP, Meter::charge_loop), (MATCHES, Meter::matches)];
        for (name, function) in metered {
            let meter = meter.clone();
            let boxed: BoxedFunction = Box::new(move |call| function(&meter, call));
            let _ = functions.add_function(name, boxed);
        }

        Self { meter, functions }
    }

    pub fn budget(&self) -> &Budget {
        &self.meter.budget
    }

    /// Whether a rule is true of a bundle. One that ends in an error is not.
    pub fn holds(&mut self, rule: &CelRule, properties: &[Property]) -> Result<bool, Exhausted> {
        if properties.len().saturating_pow(rule.loops.min(2) as u32) > MAX_VISITS {
            return Ok(false);
        }

        let bytes: usize = properties.iter().map(|property| property.kind.len() + property.text.len()).sum();
        self.budget().spend(Work::Cel, 10 + (bytes + rule.text.len()) / 4)?;
        let properties: Value = properties.iter().map(Property::to_json).collect();
        if self.functions.add_variable("properties", properties).is_err() {
            return Ok(false);
        }

        self.meter.steps.store(0, Ordering::Relaxed);
        let answer = self.functions.resolve(&rule.expression);

        // CEL's logic can swallow an error, so the answer does not tell whether a charge failed.
        if self.meter.is_past_limit() {
            self.budget().exhaust(Exhausted::CelRule { rule: format!("{:.200}", rule.text), limit: MAX_STEPS });
        }
        self.budget().check()?;
        Ok(answer.is_ok_and(|answer| answer == true.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn properties() -> Vec<Property> {
        vec![
            Property::package("etcd", "1.2.3"),
            Property::new("tags", &json!(["fast", "small"])),
            Property::new("notes", &json!("n".repeat(100_000))),
        ]
    }

    fn evaluate(text: &str) -> Result<bool, Exhausted> {
        let budget = Budget::full();
        let rule = CelRule::compile(text, &budget).unwrap();
        Evaluator::new(&budget).holds(&rule, &properties())
    }

    #[test]
    fn charging_does_not_change_what_a_rule_means() {
        let mut plain = Context::with_env(STANDARD.clone());
        plain.add_variable("properties", properties().iter().map(Property::to_json).collect::<Value>()).unwrap();

        for (text, expected) in [
            ("properties.exists(p, p.value.packageName == 'etcd')", true),
            ("properties.exists(p, p.value.missing == 1 || p.type == 'tags')", true),
            ("properties.all(p, has(p.type) && p.type.size() > 3)", true),
            ("properties.all(p, p.type == 'tags')", false),
            ("properties.exists_one(p, p.type.startsWith('olm.'))", true),
            ("properties.map(p, p.type) == ['olm.package', 'tags', 'notes']", true),
            ("'fast' in properties.filter(p, p.type == 'tags')[0].value", true),
            (r"properties[0].value.version.matches('^\\d+\\.\\d+') && matches('ab', 'a.')", true),
            ("'a'.matches('(')", false),
            ("optional.of(1).hasValue() && type(1) == int && {'a': 1 + 1}.a == 2", true),
            ("unknown", false),
        ] {
            let unmetered = STANDARD.compile(text).unwrap().execute(&plain);
            assert_eq!(unmetered.is_ok_and(|answer| answer == true.into()), expected, "{text}");
            assert_eq!(evaluate(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_rule_that_blows_up_is_stopped() {
        let list = format!("[{}]", ["0"; 200].join(","));
        let tenfold = |name: &str| [name; 10].join("+");

        for text in [
            format!("{list}.exists(a, {list}.exists(b, {list}.exists(c, {list}.exists(d, false))))"),
            format!("{list}.all(a, {list}.all(b, {list}.all(c, unknown))) || true"),
            format!(
                "[properties[2].value].map(a, {}).map(b, {}).map(c, {}) == []",
                tenfold("a"),
                tenfold("b"),
                tenfold("c")
            ),
            format!("{list}.map(a, {list}.map(b, properties)) == []"),
            "properties[2].value.matches('(n?){900}x')".into(),
        ] {
            assert!(matches!(evaluate(&text), Err(Exhausted::CelRule { .. })), "{text}");
        }
    }

    #[test]
    fn compiling_ever_new_patterns_is_charged() {
        let numbers = (0..200).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
        let text = format!("[{numbers}].exists(n, 'a'.matches('^' + string(n)))");
        let budget = Budget::small();
        let rule = CelRule::compile(&text, &budget).unwrap();

        let outcome = Evaluator::new(&budget).holds(&rule, &[]);
        assert!(matches!(outcome, Err(Exhausted::Total { work: Work::Cel, .. })), "{outcome:?}");
    }
}
