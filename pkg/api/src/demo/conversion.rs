//! Conversion between Demo's two versions, and where the API server finds the webhook that does it.
//!
//! It moves JSON, not typed fields, because a conversion must keep even a `null` or an empty string as it is.

use serde_json::{Value, json};

use crate::{Json, Key, kind};

/// The second served version.
pub const V2: &str = "v2alpha1";
/// The path of the conversion webhook.
pub const CONVERT: &str = "/convert";

/// Where each version keeps one field of the spec.
struct FieldPaths {
    v1: &'static [&'static str],
    v2: &'static [&'static str],
}

const FIELDS: [FieldPaths; 5] = [
    FieldPaths { v1: &["managementState"], v2: &["state"] },
    FieldPaths { v1: &["logLevel"], v2: &["logging", "operand"] },
    FieldPaths { v1: &["operatorLogLevel"], v2: &["logging", "operator"] },
    FieldPaths { v1: &["observedConfig"], v2: &["config", "observed"] },
    FieldPaths { v1: &["unsupportedConfigOverrides"], v2: &["config", "overrides"] },
];

/// Converts a Demo to an `apiVersion`.
pub fn convert(mut demo: Value, to: &str) -> Result<Value, String> {
    let v1 = kind::DEMO.api_version;
    let v2 = kind::api_version(kind::DEMO.group(), V2);
    let from = demo.text("/apiVersion");
    for api_version in [from, to] {
        if api_version != v1 && api_version != v2 {
            return Err(format!("{api_version:?} is no version of Demo"));
        }
    }
    if from == to {
        return Ok(demo);
    }

    let spec = if to == v2 { spec_to_v2(&demo["spec"]) } else { spec_to_v1(&demo["spec"]) };
    *demo.slot(&["apiVersion"]) = to.into();
    *demo.slot(&["spec"]) = spec;
    Ok(demo)
}

fn spec_to_v2(v1_spec: &Value) -> Value {
    // The groups are always there, because the schema defaults them.
    let mut v2_spec = json!({"logging": {}, "config": {}});
    for field in FIELDS {
        if let Some(value) = value_at(v1_spec, field.v1) {
            *v2_spec.slot(field.v2) = value.clone();
        }
    }
    v2_spec
}

fn spec_to_v1(v2_spec: &Value) -> Value {
    let mut v1_spec = json!({});
    for field in FIELDS {
        if let Some(value) = value_at(v2_spec, field.v2) {
            *v1_spec.slot(field.v1) = value.clone();
        }
    }
    v1_spec
}

fn value_at<'a>(spec: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(spec, |value, key| value.get(key))
}

/// The Service in front of Demo's webhooks.
pub fn webhook_service() -> Key {
    Key::new("olm", "olm-webhook")
}

/// The `clientConfig` of the webhook at a path, without a CA.
pub fn client_config(path: &str) -> Value {
    let service = webhook_service();
    json!({"service": {"namespace": service.namespace, "name": service.name, "path": path, "port": 443}})
}

/// The CRD's `spec.conversion`, without a CA.
pub fn conversion() -> Value {
    json!({
        "strategy": "Webhook",
        "webhook": {"clientConfig": client_config(CONVERT), "conversionReviewVersions": ["v1"]},
    })
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    const V1_API: &str = "operator.cloud.com/v1";
    const V2_API: &str = "operator.cloud.com/v2alpha1";

    /// A field that is absent, or holds a scalar or a small object.
    fn field() -> impl Strategy<Value = Option<Value>> {
        let scalar = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), ".{0,4}".prop_map(Value::from)];
        let object_of = |value| prop::collection::vec(("[a-c]", value), 0..3).prop_map(Value::from_iter);
        prop::option::of(scalar.prop_recursive(2, 6, 3, object_of))
    }

    /// An object of those fields that are present.
    fn object(fields: &[(&str, &Option<Value>)]) -> Value {
        fields.iter().filter_map(|(key, value)| Some((*key, (*value).clone()?))).collect()
    }

    fn demo(api_version: &str, spec: Value) -> Value {
        json!({"apiVersion": api_version, "metadata": {"name": "web"}, "spec": spec, "status": {"readyReplicas": 1}})
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn conversion_loses_nothing_either_way(
            state in field(),
            operand_level in field(),
            operator_level in field(),
            observed in field(),
            overrides in field(),
        ) {
            let v1_spec = object(&[
                ("managementState", &state),
                ("logLevel", &operand_level),
                ("operatorLogLevel", &operator_level),
                ("observedConfig", &observed),
                ("unsupportedConfigOverrides", &overrides),
            ]);
            let logging = object(&[("operand", &operand_level), ("operator", &operator_level)]);
            let config = object(&[("observed", &observed), ("overrides", &overrides)]);
            let v2_spec = object(&[("state", &state), ("logging", &Some(logging)), ("config", &Some(config))]);
            let v1 = demo(V1_API, v1_spec);
            let v2 = demo(V2_API, v2_spec);

            prop_assert_eq!(convert(v1.clone(), V2_API), Ok(v2.clone()));
            prop_assert_eq!(convert(v2, V1_API), Ok(v1));
        }
    }
}
