//! Checks a resource against a CRD's OpenAPI schema. JSON Schema crates know neither `nullable` nor Kubernetes'
//! defaulting, and bring a URL resolver. Formats and CEL rules are not checked.

use olm_api::Json;
use serde_json::Value;

/// The first fault, as `path: cause`.
pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    check(schema, value, "")
}

fn has_type(kind: &str, value: &Value) -> bool {
    match kind {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    }
}

fn bounds(schema: &Value, size: f64, [low, high]: [&str; 2], unit: &str) -> Option<String> {
    let open = |key: &str| unit.is_empty() && schema[key] == true;
    let words = |exclusive: bool| if exclusive { "" } else { "or equal to " };
    let (above, below) = (open("exclusiveMinimum"), open("exclusiveMaximum"));
    let small = schema[low].as_f64().filter(|least| size < *least || (above && size == *least));
    let large = schema[high].as_f64().filter(|most| size > *most || (below && size == *most));
    let small = small.map(|least| format!("should be greater than {}{least}{unit}", words(above)));
    small.or(large.map(|most| format!("should be less than {}{most}{unit}", words(below))))
}

/// What is wrong with a value itself, leaving aside what it holds.
fn own_fault(schema: &Value, value: &Value, path: &str) -> Option<String> {
    if !has_type(schema.text("/type"), value) {
        return Some(format!("must be of type {}", schema.text("/type")));
    }
    if schema["x-kubernetes-int-or-string"] == true && !value.is_string() && !has_type("integer", value) {
        return Some("must be an integer or a string".into());
    }
    if !schema.list("/enum").is_empty() && !schema.list("/enum").contains(value) {
        return Some(format!("should be one of {}", schema["enum"]));
    }
    let passing =
        |key: &str| schema[key].as_array().map(|all| all.iter().filter(|it| check(it, value, path).is_ok()).count());
    if passing("anyOf") == Some(0) || passing("oneOf").is_some_and(|count| count != 1) {
        return Some("fits none, or too many, of the alternatives".into());
    }
    if schema["not"].is_object() && check(&schema["not"], value, path).is_ok() {
        return Some("fits a forbidden schema".into());
    }
    match value {
        Value::Number(number) => {
            let number = number.as_f64()?;
            let step =
                schema["multipleOf"].as_f64().filter(|step| (number / step - (number / step).round()).abs() > 1e-9);
            bounds(schema, number, ["minimum", "maximum"], "")
                .or(step.map(|step| format!("should be a multiple of {step}")))
        }
        Value::String(text) => {
            let pattern = schema["pattern"].as_str().and_then(|pattern| regex::Regex::new(pattern).ok());
            let mismatch = pattern.filter(|it| !it.is_match(text)).map(|it| format!("should match '{it}'"));
            bounds(schema, text.chars().count() as f64, ["minLength", "maxLength"], " characters").or(mismatch)
        }
        Value::Array(items) => bounds(schema, items.len() as f64, ["minItems", "maxItems"], " items"),
        Value::Object(fields) => bounds(schema, fields.len() as f64, ["minProperties", "maxProperties"], " fields"),
        _ => None,
    }
}

fn check(schema: &Value, value: &Value, path: &str) -> Result<(), String> {
    // The API server drops a null that the schema does not allow.
    if value.is_null() || !schema.is_object() {
        return Ok(());
    }
    if let Some(fault) = own_fault(schema, value, path) {
        let shown =
            if value.is_object() || value.is_array() { String::new() } else { format!("Invalid value: {value}: ") };
        return Err(format!("{path}: {shown}{path} in body {fault}"));
    }
    let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    schema.list("/allOf").iter().try_for_each(|part| check(part, value, path))?;
    if let Some(fields) = value.as_object() {
        let absent = |name: &&str| !fields.contains_key(*name) && schema["properties"][*name]["default"].is_null();
        if let Some(name) = schema.list("/required").iter().filter_map(Value::as_str).find(absent) {
            return Err(format!("{}: Required value", below(name)));
        }
        for (name, field) in fields {
            check(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), field, &below(name))?;
        }
    }
    value
        .list("")
        .iter()
        .enumerate()
        .try_for_each(|(index, item)| check(&schema["items"], item, &format!("{path}[{index}]")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_keyword_passes_one_value_and_refuses_another() {
        let cases = [
            (json!({"type": "integer"}), json!(2), json!(2.5)),
            (json!({"maximum": 2, "exclusiveMaximum": true}), json!(1), json!(2)),
            (json!({"minimum": 2}), json!(2), json!(1)),
            (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35)),
            (json!({"enum": ["a"]}), json!("a"), json!("b")),
            (json!({"pattern": "^a", "maxLength": 2}), json!("aé"), json!("b")),
            (json!({"items": {"type": "string"}}), json!(["a", null]), json!([1])),
            (json!({"required": ["a", "b"], "properties": {"b": {"default": 1}}}), json!({"a": 1}), json!({"b": 1})),
            (json!({"additionalProperties": {"type": "string"}}), json!({"a": ""}), json!({"a": 1})),
            (json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}), json!({"a": 1}), json!({"a": 1, "b": 1})),
            (json!({"x-kubernetes-int-or-string": true}), json!("1%"), json!(true)),
        ];
        for (schema, good, bad) in cases {
            assert_eq!(validate(&schema, &good), Ok(()), "{schema}");
            assert!(validate(&schema, &bad).is_err(), "{schema}");
        }
    }

    #[test]
    fn a_fault_names_its_path() {
        let schema = json!({"properties": {"spec": {"properties": {"size": {"maximum": 1}}}}});
        let fault = validate(&schema, &json!({"spec": {"size": 2}})).unwrap_err();
        assert_eq!(fault, "spec.size: Invalid value: 2: spec.size in body should be less than or equal to 1");
    }
}
