//! Damages valid documents: first their structure, so that they get past the parser, and sometimes their text.

use std::hash::{DefaultHasher, Hasher};

use olm_catalog::document;
use serde_json::{Value, json};

/// Makes the same numbers from the same seed.
pub struct Random(DefaultHasher);

impl Random {
    pub fn new(seed: u64) -> Self {
        let mut state = DefaultHasher::new();
        state.write_u64(seed);
        Self(state)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % limit.max(1)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// Mostly small, and now and then up to 2 to the power of `bits`.
    pub fn count(&mut self, bits: usize) -> usize {
        let most = self.below(bits + 1);
        1 << self.below(most + 1)
    }
}

const SYNTAX: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    ",",
    ": ",
    "- ",
    "? ",
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\t",
    "#",
    "|\n",
    ">-\n",
    "\n---\n",
    "\n...\n",
    "&a ",
    "*a",
    "<<: *a\n",
    "!!binary ",
    "!!set ",
    "%TAG ! x\n",
    "\u{feff}",
    "é",
    "\\ud800",
    "1e999",
    "0x",
    "~",
    "{\"a\":1},",
    "{\"\":",
];

/// Some value within `value`, or all of it.
fn part<'a>(random: &mut Random, value: &'a mut Value) -> &'a mut Value {
    let children = match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    };
    if children == 0 || random.one_in(5) {
        return value;
    }

    let position = random.below(children);
    match value {
        Value::Array(items) => part(random, &mut items[position]),
        Value::Object(fields) => part(random, fields.values_mut().nth(position).unwrap()),
        other => other,
    }
}

fn change(random: &mut Random, document: &mut Value, donor: &mut Value) {
    let donation = part(random, donor).clone();
    let target = part(random, document);
    let room = (4 << 20) / target.to_string().len();

    *target = match (random.below(5), target.take()) {
        (0, Value::Array(items)) => vec![items; random.count(14).min(room)].concat().into(),
        (0, Value::String(text)) => text.repeat(random.count(18).min(room)).into(),
        (1, Value::String(text)) => String::from_utf8_lossy(&bytes(random, text.into_bytes())).into(),
        (2, inner) => (0..random.count(7)).fold(inner, |inner, _| json!([inner])),
        (3, _) => donation,
        _ => random.pick(&[json!(null), json!(""), json!([]), json!({}), json!(-1), json!(1e300), json!(true)]).clone(),
    };
}

pub fn bytes(random: &mut Random, mut text: Vec<u8>) -> Vec<u8> {
    let start = random.below(text.len());
    let end = (start + random.count(6)).min(text.len());

    let replacement = match random.below(4) {
        0 => Vec::new(),
        1 => vec![random.below(256) as u8],
        2 => text[start..end].repeat(random.count(14)),
        _ => random.pick(SYNTAX).repeat(random.count(18)).into_bytes(),
    };
    text.splice(start..end, replacement);
    text
}

/// YAML fields in which each list repeats the one before it.
fn aliases(random: &mut Random) -> String {
    let seeds = ["x".repeat(random.count(16)), "{a: {b: {}}}".into(), "[]".into()];
    let mut text = format!("\nlevel0: &level0 {}\n", random.pick(&seeds));

    for level in 1..=random.count(3) {
        let repeats = format!("*level{},", level - 1).repeat(random.count(12));
        text += &format!("level{level}: &level{level} [{repeats}]\n");
    }
    text
}

/// A file of these documents, changed in a few ways.
pub fn documents(random: &mut Random, originals: &[Value]) -> Vec<u8> {
    let mut documents = originals.to_vec();
    for _ in 0..random.below(3) {
        let mut donor = random.pick(originals).clone();
        let position = random.below(documents.len());
        change(random, &mut documents[position], &mut donor);
    }

    let is_yaml = random.one_in(2);
    let mut text = String::new();
    for document in &documents {
        let mut written = document.to_string();
        if is_yaml {
            written = format!("---\n{}", document::to_yaml(document).unwrap_or(written));
            if random.one_in(20) {
                written += &aliases(random);
            }
        }
        let copies = if random.one_in(20) { random.count(10).min((4 << 20) / written.len()) } else { 1 };
        text += &written.repeat(copies);
    }

    if random.one_in(3) { bytes(random, text.into_bytes()) } else { text.into_bytes() }
}

/// Overwrites a few bytes of a file whose parts must stay where they are. Padding is passed over.
pub fn in_place(random: &mut Random, original: &[u8]) -> Vec<u8> {
    let mut changed = original.to_vec();
    let mut left = random.count(5);

    while left > 0 {
        let position = random.below(changed.len());
        if changed[position] != 0 {
            changed[position] = if random.one_in(2) { random.below(256) as u8 } else { *random.pick(original) };
            left -= 1;
        }
    }
    changed
}
