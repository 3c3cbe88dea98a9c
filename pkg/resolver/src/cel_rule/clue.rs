//! Reads from a rule which texts a bundle's properties must hold for it to be true.
//!
//! Most rules look like `properties.exists(p, p.type == 'certified' && …)`. Only `exists`, `&&`, `||` and the
//! comparison of a field with a text are understood. Along that way every variable stands for a part of the
//! properties, so a field can equal a text only if the properties hold that text.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators},
};

use super::rewrite::{is_accumulator, is_name};
use crate::predicate::Clue;

pub(super) fn of(expression: &IdedExpr) -> Clue {
    match &expression.expr {
        Expr::Call(call) => of_call(call),
        Expr::Comprehension(comprehension) => condition_of_exists(comprehension).map_or(Clue::Unknown, of),
        _ => Clue::Unknown,
    }
}

fn of_call(call: &CallExpr) -> Clue {
    match (call.func_name.as_str(), call.args.as_slice()) {
        (operators::LOGICAL_AND, parts) => Clue::All(parts.iter().map(of).collect()),
        (operators::LOGICAL_OR, parts) => Clue::Any(parts.iter().map(of).collect()),
        (operators::EQUALS, [left, right]) if is_field(left) => of_text(right),
        (operators::EQUALS, [left, right]) if is_field(right) => of_text(left),
        _ => Clue::Unknown,
    }
}

fn of_text(expression: &IdedExpr) -> Clue {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Clue::Mentions(str::to_owned(text)),
        _ => Clue::Unknown,
    }
}

/// The parser turns `range.exists(x, condition)` into a loop whose step is `@result || condition`.
fn condition_of_exists(comprehension: &ComprehensionExpr) -> Option<&IdedExpr> {
    let Expr::Call(step) = &comprehension.loop_step.expr else { return None };
    let [result, condition] = step.args.as_slice() else { return None };

    let is_exists = step.func_name == operators::LOGICAL_OR && is_accumulator(result);
    (is_exists && is_name(&comprehension.iter_range)).then_some(condition)
}

/// A bare variable does not count, as it may stand for the key of an object.
fn is_field(expression: &IdedExpr) -> bool {
    matches!(expression.expr, Expr::Select(_)) && is_name(expression)
}
