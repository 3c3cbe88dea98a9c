//! Rewrites a rule's syntax tree so that it charges for its own work.
//!
//! `a + b` becomes `@value(@value(a) + @value(b))`, the range of a loop becomes `@loop(range, steps_per_round)`, and
//! `text.matches(pattern)` becomes `@matches(text, pattern)`.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, LiteralValue, operators},
};

use super::meter::{BYTES_PER_STEP, CHARGE_LOOP, CHARGE_VALUE, MATCHES, steps_to_copy};

/// Rewrites a tree. Returns the steps that it does not charge for itself, which a loop around it pays in advance.
pub(super) fn add_charges(expression: &mut IdedExpr) -> usize {
    let is_charged = makes_a_value(expression);

    let inner_steps = match &mut expression.expr {
        Expr::Literal(literal) => steps_to_copy(literal.to_val().as_ref()),
        Expr::Ident(name) => name.len() / BYTES_PER_STEP,
        Expr::Select(select) if is_name(&select.operand) => count_name_parts(&select.operand),
        Expr::Select(select) => add_charges(&mut select.operand),
        Expr::Call(call) => add_charges_to_call(call),
        Expr::List(list) => list.elements.iter_mut().map(add_charges).sum(),
        Expr::Map(map) => map.entries.iter_mut().map(add_charges_to_entry).sum(),
        Expr::Struct(fields) => fields.entries.iter_mut().map(add_charges_to_entry).sum(),
        Expr::Comprehension(comprehension) => add_charges_to_loop(comprehension),
        Expr::Unspecified => 0,
    };

    if is_charged {
        wrap(expression, CHARGE_VALUE, None);
    }
    1 + inner_steps
}

fn add_charges_to_call(call: &mut CallExpr) -> usize {
    if call.func_name == "matches" {
        call.func_name = MATCHES.into();
        if let Some(text) = call.target.take() {
            call.args.insert(0, *text);
        }
    }

    let mut steps = call.args.iter_mut().map(add_charges).sum();
    if !is_in_optional_namespace(call)
        && let Some(target) = &mut call.target
    {
        steps += add_charges(target);
    }
    steps
}

fn add_charges_to_entry(entry: &mut IdedEntryExpr) -> usize {
    match &mut entry.expr {
        EntryExpr::MapEntry(entry) => add_charges(&mut entry.key) + add_charges(&mut entry.value),
        EntryExpr::StructField(field) => add_charges(&mut field.value),
    }
}

/// A loop pays for all its rounds when its range is known, before the first of them.
fn add_charges_to_loop(comprehension: &mut ComprehensionExpr) -> usize {
    let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } = comprehension;
    let steps_per_round = add_charges(loop_cond) + add_charges(loop_step);
    let steps_once = add_charges(iter_range) + add_charges(accu_init) + add_charges(result);

    let steps_per_round = Expr::Literal(LiteralValue::Int((steps_per_round as i64).into()));
    wrap(iter_range, CHARGE_LOOP, Some(steps_per_round));
    steps_once
}

/// Puts `expression` inside a call of `function`, as its first argument.
fn wrap(expression: &mut IdedExpr, function: &str, second_argument: Option<Expr>) {
    let id = expression.id;

    let mut args = vec![std::mem::take(expression)];
    if let Some(expr) = second_argument {
        args.push(IdedExpr { id, expr });
    }

    let call = CallExpr { func_name: function.into(), target: None, args };
    *expression = IdedExpr { id, expr: Expr::Call(call) };
}

/// Whether an expression may copy data.
///
/// The evaluator knows a loop's step by its shape, so whatever touches the loop's accumulator has to stay as it is.
fn makes_a_value(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Ident(_) => !is_accumulator(expression),
        Expr::Select(_) => true,
        Expr::Call(call) => !only_decides(call) && !call.args.first().is_some_and(is_accumulator),
        _ => false,
    }
}

fn only_decides(call: &CallExpr) -> bool {
    use operators::{CONDITIONAL, EQUALS, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_EQUALS};

    [CONDITIONAL, EQUALS, NOT_EQUALS, LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT].contains(&call.func_name.as_str())
}

/// Whether this is the hidden variable in which a loop builds its result.
pub(super) fn is_accumulator(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name.starts_with('@'))
}

/// In `optional.of(x)`, the target is part of the function's name, and no value.
fn is_in_optional_namespace(call: &CallExpr) -> bool {
    let Some(target) = &call.target else { return false };
    let Expr::Ident(name) = &target.expr else { return false };

    name.trim_start_matches('.') == "optional" && matches!(call.func_name.as_str(), "of" | "ofNonZeroValue" | "none")
}

/// Whether this is a name such as `a.b.c`, which the evaluator looks up as a whole.
pub(super) fn is_name(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Ident(_) => true,
        Expr::Select(select) => !select.test && is_name(&select.operand),
        _ => false,
    }
}

fn count_name_parts(name: &IdedExpr) -> usize {
    match &name.expr {
        Expr::Select(select) => 1 + count_name_parts(&select.operand),
        _ => 1,
    }
}
