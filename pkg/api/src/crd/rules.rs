//! Validation rules that several fields share. Those that take a schema are for `#[schemars(transform)]`.

use kube::core::Rule;
use schemars::Schema;
use serde_json::json;

use crate::Json;

const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// A DNS subdomain, as the names of most objects are.
pub fn subdomain(schema: &mut Schema) {
    schema.insert("pattern".into(), SUBDOMAIN.into());
    schema.insert("maxLength".into(), 253.into());
}

/// A list of DNS subdomains.
pub fn subdomains(schema: &mut Schema) {
    let mut item = schemars::json_schema!({"type": "string"});
    subdomain(&mut item);
    schema.insert("items".into(), item.to_value());
}

/// A duration as Go writes it, such as `1m30s`.
pub fn duration(schema: &mut Schema) {
    schema.insert("pattern".into(), r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$".into());
    schema.insert("maxLength".into(), 32.into());
}

/// A schedule in cron's five fields, each within its range, or a nickname such as `@daily`.
pub fn cron(schema: &mut Schema) {
    let field = |value: &str, special: &str| {
        let item = format!(r"((\*|({value})(-({value}))?)(/0?[1-9][0-9]?)?{special})");
        format!("{item}(,{item})*")
    };
    let day = "0?[1-9]|[12][0-9]|3[01]";
    let weekday = "[0-7]|sun|mon|tue|wed|thu|fri|sat";

    let fields = [
        field("[0-5]?[0-9]", ""),
        field("[01]?[0-9]|2[0-3]", ""),
        field(day, &format!(r"|\?|lw?|({day})w")),
        field("0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", ""),
        field(weekday, &format!(r"|\?|({weekday})(#[1-5]|#?l)")),
    ];
    let nickname = "@(yearly|annually|monthly|weekly|daily|hourly)";

    schema.insert("pattern".into(), format!("^ *(?i:{nickname}|{}) *$", fields.join(" +")).into());
}

/// A list of conditions, in which each must have a type. A list can be keyed only by fields that are required.
pub fn conditions_have_types(schema: &mut Schema) {
    if let Some(condition) = schema.get_mut("items") {
        *condition.slot(&["required"]) = json!(["type"]);
    }
}

/// A version, or comparisons joined by spaces, commas or `||`. The field needs a `maxLength`, which bounds the cost.
pub fn version_range() -> Rule {
    let operator = r"(=|!=|>|<|>=|=>|<=|=<|~|~>|\^)?";
    let version = r"v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?";
    let comparison = format!("{operator} *{version}");

    Rule::new(format!(r"self.matches(r'^ *({comparison}(( +| *, *| *\|\| *){comparison})*)? *$')"))
        .message("must be a version or a range, such as 1.4.2, ~1.4 or >=1.2 <2")
}

/// A field that cannot be changed. The message names it by its path within the spec.
pub fn immutable(path: &str) -> Rule {
    Rule::new("self == oldSelf").message(format!("{path} is immutable").as_str())
}

/// An object that keeps whatever fields it is given.
pub fn free_form_object(schema: &mut Schema) {
    schema.insert("type".into(), "object".into());
    schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
}
