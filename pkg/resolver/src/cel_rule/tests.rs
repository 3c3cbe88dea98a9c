//! A rewritten rule means what it did before, and stops when it costs too much.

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

/// The CEL library's own answer, for the rule as it was written.
fn evaluate_without_charges(text: &str) -> bool {
    let properties: Value = properties().iter().map(Property::to_json).collect();
    let mut context = Context::with_env(STANDARD_LIBRARY.clone());
    context.add_variable("properties", properties).unwrap();

    let answer = STANDARD_LIBRARY.compile(text).unwrap().execute(&context);
    answer.is_ok_and(|answer| answer == true.into())
}

#[test]
fn charging_does_not_change_what_a_rule_means() {
    let cases = [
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
    ];

    for (text, expected) in cases {
        assert_eq!(evaluate_without_charges(text), expected, "{text}");
        assert_eq!(evaluate(text), Ok(expected), "{text}");
    }
}

#[test]
fn a_clue_names_only_texts_that_a_match_must_hold() {
    let mentions = |text: &str| Clue::Mentions(text.into());
    let cases = [
        ("properties.exists(p, p.type == 'a')", mentions("a")),
        ("properties.exists(p, p.value.items.exists(item, 'a' == item.name))", mentions("a")),
        ("properties.exists(p, p.type == 'a' && p.value > 1)", Clue::All(vec![mentions("a"), Clue::Unknown])),
        ("properties.exists(p, p.type == 'a' || p.type == 'b')", Clue::Any(vec![mentions("a"), mentions("b")])),
        ("!properties.exists(p, p.type == 'a')", Clue::Unknown),
        ("properties.all(p, p.type == 'a')", Clue::Unknown),
        ("properties.exists(p, p.type != 'a')", Clue::Unknown),
        ("properties.exists(p, p.type + 's' == 'as')", Clue::Unknown),
        ("properties.exists(p, p.exists(key, key == 'type'))", Clue::Unknown),
        ("[{'type': 'a'}].exists(p, p.type == 'a')", Clue::Unknown),
    ];

    for (text, expected) in cases {
        assert_eq!(CelRule::compile(text, &Budget::full()).unwrap().clue, expected, "{text}");
    }
}

#[test]
fn a_rule_that_blows_up_is_stopped() {
    let list = format!("[{}]", ["0"; 200].join(","));
    let tenfold = ["text"; 10].join("+");

    let cases = [
        ("nested loops", format!("{list}.exists(a, {list}.exists(b, {list}.exists(c, {list}.exists(d, false))))")),
        ("errors that are swallowed", format!("{list}.all(a, {list}.all(b, {list}.all(c, unknown))) || true")),
        (
            "text that grows",
            format!("[properties[2].value].map(text, {tenfold}).map(text, {tenfold}).map(text, {tenfold}) == []"),
        ),
        ("many copies of a large value", format!("{list}.map(a, {list}.map(b, properties)) == []")),
        ("a slow pattern", "properties[2].value.matches('(n?){900}x')".into()),
    ];

    for (case, text) in cases {
        assert!(matches!(evaluate(&text), Err(Exhausted::CelRule { .. })), "{case}");
    }
}

#[test]
fn compiling_ever_new_patterns_is_charged() {
    let numbers: Vec<_> = (0..200).map(|number| number.to_string()).collect();
    let text = format!("[{}].exists(n, 'a'.matches('^' + string(n)))", numbers.join(","));
    let budget = Budget::small();
    let rule = CelRule::compile(&text, &budget).unwrap();

    let outcome = Evaluator::new(&budget).holds(&rule, &[]);
    assert!(matches!(outcome, Err(Exhausted::Total { work: Work::Cel, .. })), "{outcome:?}");
}
