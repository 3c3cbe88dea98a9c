//! The regular expressions of CEL's `matches`. A short pattern can be costly both to compile and to run.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use crate::{Budget, Work};

const MAX_LENGTH: usize = 2048;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// Compiling stops at the size limit, so no pattern costs more than one with this many positions.
const MAX_CHARGED_POSITIONS: usize = 1000;
/// How many compiled patterns are kept for the next bundle.
const MAX_KEPT: usize = 8;
/// Reading a class such as `(?i)\pL` goes through much of Unicode.
const STEPS_PER_BYTE: usize = 2000;
const STEPS_PER_POSITION: usize = 2000;

pub(super) struct Pattern {
    regex: Regex,
    positions: usize,
}

impl Pattern {
    /// At worst, each position of the pattern is tried at each byte of the text.
    pub(super) fn steps(&self, text: &str) -> usize {
        self.positions.saturating_mul(1 + text.len()) / 8
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

/// How long a pattern is once its repetitions are written out.
fn count_positions(pattern: &Hir) -> usize {
    let inner = match pattern.kind() {
        HirKind::Literal(literal) => return literal.0.len(),
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 0,
        HirKind::Capture(group) => count_positions(&group.sub),
        HirKind::Repetition(repeated) => {
            let times = repeated.max.unwrap_or(repeated.min).max(1);
            count_positions(&repeated.sub).saturating_mul(times as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(count_positions).fold(0, usize::saturating_add)
        }
    };
    inner.saturating_add(1)
}

fn compile(text: &str, budget: &Budget) -> Option<Pattern> {
    budget.spend(Work::Cel, STEPS_PER_BYTE * (1 + text.len())).ok()?;
    let syntax = regex_syntax::parse(text).ok()?;
    let positions = count_positions(&syntax);

    budget.spend(Work::Cel, STEPS_PER_POSITION * positions.min(MAX_CHARGED_POSITIONS)).ok()?;
    let regex = RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build().ok()?;

    Some(Pattern { regex, positions })
}

/// The patterns that were used last, so that each is compiled once and not for every bundle.
#[derive(Default)]
pub(super) struct Patterns(Mutex<HashMap<String, Option<Arc<Pattern>>>>);

impl Patterns {
    /// `None` if the pattern is malformed or too large, or the budget is spent.
    pub(super) fn compile(&self, text: &str, budget: &Budget) -> Option<Arc<Pattern>> {
        if text.len() > MAX_LENGTH {
            return None;
        }

        let mut kept = self.0.lock();
        if let Some(known) = kept.get(text) {
            return known.clone();
        }
        if kept.len() == MAX_KEPT {
            kept.clear();
        }

        let pattern = compile(text, budget).map(Arc::new);
        kept.insert(text.into(), pattern.clone());
        pattern
    }
}
