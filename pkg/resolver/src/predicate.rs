//! A dependency, as a test on one candidate bundle.

mod clue;
mod tester;

use std::fmt;

use olm_api::{Gvk, Json, json};
use olm_catalog::{Property, Range, Version, property};
use serde_json::{Value, json};

use crate::{Budget, Exhausted, Work, cel_rule::CelRule};
pub(crate) use clue::Clue;
pub(crate) use tester::Tester;

/// The longest dependency, in bytes of JSON.
const MAX_CONSTRAINT: usize = 131_072;

/// What a predicate can see of a bundle.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub package: &'a str,
    pub version: Option<&'a Version>,
    pub properties: &'a [Property],
}

impl<'a> Facts<'a> {
    pub(crate) fn dependencies(self) -> impl Iterator<Item = &'a Property> {
        self.properties.iter().filter(|property| is_dependency(property))
    }
}

pub(crate) fn is_dependency(property: &Property) -> bool {
    matches!(
        &*property.kind,
        property::GVK_REQUIRED | property::PACKAGE_REQUIRED | property::LABEL_REQUIRED | property::CONSTRAINT
    )
}

pub(crate) enum Dependency {
    Valid(Predicate),
    /// Says what is wrong with it. Nothing can meet such a dependency.
    Malformed(String),
}

impl Dependency {
    /// Reads a property that [`is_dependency`].
    pub(crate) fn read(property: &Property, budget: &Budget) -> Result<Self, Exhausted> {
        if property.text.len() > MAX_CONSTRAINT {
            return Ok(Self::Malformed(format!("a constraint is over {MAX_CONSTRAINT} bytes")));
        }
        budget.spend(Work::Comparisons, 10 + property.text.len() / 2)?;

        let value = property.value();
        let parsed = match &*property.kind {
            property::GVK_REQUIRED => Predicate::api(&value),
            property::PACKAGE_REQUIRED => Predicate::package(&value),
            property::LABEL_REQUIRED => Ok(Predicate::label(&value)),
            _ => Predicate::constraint(&value, budget),
        };

        // A CEL rule that the budget could not pay for is not malformed.
        budget.check()?;
        match parsed {
            Ok(predicate) => Ok(Self::Valid(predicate)),
            Err(fault) => Ok(Self::Malformed(fault)),
        }
    }
}

/// All parts of a predicate are tested on the same bundle.
pub(crate) enum Predicate {
    /// `provided` is the property of a bundle that provides the API.
    Api {
        gvk: Gvk,
        provided: Property,
    },
    Label(Property),
    Package {
        name: String,
        range: Range,
    },
    Cel {
        rule: CelRule,
        message: String,
    },
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    /// None of the parts.
    Not(Vec<Predicate>),
}

impl Predicate {
    fn api(value: &Value) -> Result<Self, String> {
        let gvk: Gvk = json::decode(value).map_err(|error| format!("a required API is malformed: {error}"))?;
        let provided = Property::gvk(property::GVK, &gvk);

        Ok(Self::Api { gvk, provided })
    }

    fn package(value: &Value) -> Result<Self, String> {
        let range = Range::blang(value.text("/versionRange"))?;
        Ok(Self::Package { name: value.text("/packageName").into(), range })
    }

    fn label(value: &Value) -> Self {
        Self::Label(Property::new(property::LABEL, &json!({"label": value["label"]})))
    }

    /// Reads an `olm.constraint`, which has one field for its test and may have a `failureMessage`.
    fn constraint(value: &Value, budget: &Budget) -> Result<Self, String> {
        let fields = value.as_object().into_iter().flatten();
        let tests: Vec<_> = fields.filter(|(key, test)| *key != "failureMessage" && !test.is_null()).collect();
        let [(kind, test)] = tests[..] else {
            return Err("a constraint must have exactly one of gvk, package, cel, all, any and not".into());
        };

        match kind.as_str() {
            "gvk" => Self::api(test),
            "package" => Self::package(test),
            "cel" => {
                let rule = CelRule::compile(test.text("/rule"), budget)?;
                Ok(Self::Cel { rule, message: value.text("/failureMessage").into() })
            }
            "all" => Self::parts(test, budget).map(Self::All),
            "any" => Self::parts(test, budget).map(Self::Any),
            "not" => Self::parts(test, budget).map(Self::Not),
            other => Err(format!("a constraint has the unknown field {other:?}")),
        }
    }

    fn parts(compound: &Value, budget: &Budget) -> Result<Vec<Self>, String> {
        compound.list("/constraints").iter().map(|part| Self::constraint(part, budget)).collect()
    }

    pub(crate) fn clue(&self) -> Clue {
        match self {
            Self::Api { provided: wanted, .. } | Self::Label(wanted) => Clue::Provides(wanted.clone()),
            Self::Package { name, .. } => Clue::Package(name.clone()),
            Self::Cel { rule, .. } => rule.clue.clone(),
            Self::All(parts) => Clue::All(parts.iter().map(Self::clue).collect()),
            Self::Any(parts) => Clue::Any(parts.iter().map(Self::clue).collect()),
            Self::Not(_) => Clue::Unknown,
        }
    }
}

/// Completes "requires an operator …".
impl fmt::Display for Predicate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api { gvk: Gvk { group, version, kind }, .. } => {
                write!(formatter, "providing an API with group: {group}, version: {version}, kind: {kind}")
            }
            Self::Label(label) => write!(formatter, "with label: {}", label.value().text("/label")),
            Self::Package { name, range } => {
                write!(formatter, "with package: {name} and with version in range: {range}")
            }
            Self::Cel { rule, message } => {
                write!(formatter, "with constraint: {:?} and message: {message:?}", rule.text)
            }
            Self::All(parts) => write!(formatter, "({})", join(parts, " and ")),
            Self::Any(parts) => write!(formatter, "({})", join(parts, " or ")),
            Self::Not(parts) => write!(formatter, "not ({})", join(parts, " or ")),
        }
    }
}

fn join(parts: &[Predicate], separator: &str) -> String {
    let parts: Vec<_> = parts.iter().map(Predicate::to_string).collect();
    parts.join(separator)
}
