//! Checks a resource against a CRD's OpenAPI schema. Formats and CEL rules are not checked.
//!
//! JSON Schema crates do not fit: they know neither `nullable` nor Kubernetes' defaulting, and bring a URL resolver.

use olm_api::{Json, json::Fields};
use regex::Regex;
use serde_json::Value;

/// Decimal fractions are inexact as floats, so a quotient this near to a whole number counts as one.
const MULTIPLE_TOLERANCE: f64 = 1e-9;

/// The error is the first fault, as `path: cause`.
pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    check(schema, value, "")
}

fn check(schema: &Value, value: &Value, path: &str) -> Result<(), String> {
    // The API server drops a null that the schema does not allow.
    if value.is_null() || !schema.is_object() {
        return Ok(());
    }

    if let Err(cause) = check_value_itself(schema, value) {
        return Err(match value {
            Value::Object(_) | Value::Array(_) => format!("{path}: {path} in body {cause}"),
            scalar => format!("{path}: Invalid value: {scalar}: {path} in body {cause}"),
        });
    }

    for part in schema.list("/allOf") {
        check(part, value, path)?;
    }
    if let Value::Object(fields) = value {
        check_fields(schema, fields, path)?;
    }
    if let Value::Array(items) = value {
        for (index, item) in items.iter().enumerate() {
            check(&schema["items"], item, &format!("{path}[{index}]"))?;
        }
    }
    Ok(())
}

fn check_fields(schema: &Value, fields: &Fields, path: &str) -> Result<(), String> {
    let path_of = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };

    for name in schema.list("/required").iter().filter_map(Value::as_str) {
        // The API server fills in defaults before it validates.
        let has_default = !schema["properties"][name]["default"].is_null();

        if !fields.contains_key(name) && !has_default {
            return Err(format!("{}: Required value", path_of(name)));
        }
    }

    for (name, field) in fields {
        let field_schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
        check(field_schema, field, &path_of(name))?;
    }
    Ok(())
}

/// Checks a value, leaving aside the fields or items that it holds. The error is a cause without a path.
fn check_value_itself(schema: &Value, value: &Value) -> Result<(), String> {
    check_type(schema, value)?;

    let allowed = schema.list("/enum");
    if !allowed.is_empty() && !allowed.contains(value) {
        return Err(format!("should be one of {}", schema["enum"]));
    }
    check_alternatives(schema, value)?;

    match value {
        Value::Number(number) => number.as_f64().map_or(Ok(()), |number| check_number(schema, number)),
        Value::String(text) => check_string(schema, text),
        Value::Array(items) => check_count(items.len(), &schema["minItems"], &schema["maxItems"], "items"),
        Value::Object(fields) => {
            check_count(fields.len(), &schema["minProperties"], &schema["maxProperties"], "fields")
        }
        Value::Bool(_) | Value::Null => Ok(()),
    }
}

fn check_type(schema: &Value, value: &Value) -> Result<(), String> {
    let type_ = schema.text("/type");
    if !has_type(type_, value) {
        return Err(format!("must be of type {type_}"));
    }

    if schema["x-kubernetes-int-or-string"] == true && !value.is_string() && !has_type("integer", value) {
        return Err("must be an integer or a string".into());
    }
    Ok(())
}

fn has_type(type_: &str, value: &Value) -> bool {
    match type_ {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    }
}

/// Checks `anyOf`, `oneOf` and `not`.
fn check_alternatives(schema: &Value, value: &Value) -> Result<(), String> {
    let fits = |alternative: &Value| validate(alternative, value).is_ok();
    let count_fitting = |keyword: &str| {
        let alternatives = schema[keyword].as_array()?;
        Some(alternatives.iter().filter(|alternative| fits(alternative)).count())
    };

    if count_fitting("anyOf") == Some(0) || count_fitting("oneOf").is_some_and(|count| count != 1) {
        return Err("fits none, or too many, of the alternatives".into());
    }
    if schema["not"].is_object() && fits(&schema["not"]) {
        return Err("fits a forbidden schema".into());
    }
    Ok(())
}

fn check_number(schema: &Value, number: f64) -> Result<(), String> {
    if let Some(minimum) = schema["minimum"].as_f64() {
        if schema["exclusiveMinimum"] == true && number <= minimum {
            return Err(format!("should be greater than {minimum}"));
        }
        if number < minimum {
            return Err(format!("should be greater than or equal to {minimum}"));
        }
    }

    if let Some(maximum) = schema["maximum"].as_f64() {
        if schema["exclusiveMaximum"] == true && number >= maximum {
            return Err(format!("should be less than {maximum}"));
        }
        if number > maximum {
            return Err(format!("should be less than or equal to {maximum}"));
        }
    }

    if let Some(step) = schema["multipleOf"].as_f64() {
        let quotient = number / step;
        if (quotient - quotient.round()).abs() > MULTIPLE_TOLERANCE {
            return Err(format!("should be a multiple of {step}"));
        }
    }
    Ok(())
}

fn check_string(schema: &Value, text: &str) -> Result<(), String> {
    check_count(text.chars().count(), &schema["minLength"], &schema["maxLength"], "characters")?;

    // A pattern that cannot be compiled here is not checked.
    if let Some(pattern) = schema["pattern"].as_str()
        && Regex::new(pattern).is_ok_and(|regex| !regex.is_match(text))
    {
        return Err(format!("should match '{pattern}'"));
    }
    Ok(())
}

/// Checks a number of characters, items or fields. A bound that is no number does not apply.
fn check_count(count: usize, minimum: &Value, maximum: &Value, unit: &str) -> Result<(), String> {
    let count = count as f64;

    if let Some(minimum) = minimum.as_f64()
        && count < minimum
    {
        return Err(format!("should be greater than or equal to {minimum} {unit}"));
    }
    if let Some(maximum) = maximum.as_f64()
        && count > maximum
    {
        return Err(format!("should be less than or equal to {maximum} {unit}"));
    }
    Ok(())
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
