//! A dependency, as a test on one candidate bundle.

use std::fmt;

use olm_api::{Gvk, Json, json};
use olm_catalog::{Catalog, Package, Property, Range, Version, property};
use serde_json::{Value, json};

use crate::{
    budget::{Budget, Exhausted, Work},
    cel_rule::{CelRule, Evaluator},
};

const MAX_CONSTRAINT: usize = 131_072;

/// What a predicate can see of a bundle.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub package: &'a str,
    pub version: Option<&'a Version>,
    pub properties: &'a [Property],
}

pub enum Predicate {
    Api(Gvk, Property),
    Label(Property),
    Package(String, Range),
    Cel { rule: CelRule, message: String },
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Vec<Predicate>),
}

pub fn is_dependency(property: &Property) -> bool {
    [property::GVK_REQUIRED, property::PACKAGE_REQUIRED, property::LABEL_REQUIRED, property::CONSTRAINT]
        .contains(&&*property.kind)
}

impl Predicate {
    /// Reads a property that [`is_dependency`]. The inner error says what is wrong with it.
    pub fn read(property: &Property, budget: &Budget) -> Result<Result<Self, String>, Exhausted> {
        if property.text.len() > MAX_CONSTRAINT {
            return Ok(Err(format!("a constraint is over {MAX_CONSTRAINT} bytes")));
        }
        budget.spend(Work::Comparisons, 10 + property.text.len() / 2)?;

        let value = property.value();
        let predicate = match &*property.kind {
            property::GVK_REQUIRED => Self::api(&value),
            property::PACKAGE_REQUIRED => Self::package(&value),
            property::LABEL_REQUIRED => {
                Ok(Self::Label(Property::new(property::LABEL, &json!({"label": value["label"]}))))
            }
            _ => Self::constraint(&value, budget),
        };

        budget.check()?;
        Ok(predicate)
    }

    fn api(value: &Value) -> Result<Self, String> {
        let gvk: Gvk = json::decode(value).map_err(|error| format!("a required API is malformed: {error}"))?;
        Ok(Self::Api(gvk.clone(), Property::gvk(property::GVK, &gvk)))
    }

    fn package(value: &Value) -> Result<Self, String> {
        Ok(Self::Package(value.text("/packageName").into(), Range::blang(value.text("/versionRange"))?))
    }

    fn constraint(value: &Value, budget: &Budget) -> Result<Self, String> {
        let mut tests =
            value.as_object().into_iter().flatten().filter(|(key, test)| *key != "failureMessage" && !test.is_null());
        let (Some((kind, test)), None) = (tests.next(), tests.next()) else {
            return Err("a constraint must have exactly one of gvk, package, cel, all, any and not".into());
        };
        let parts =
            || test.list("/constraints").iter().map(|part| Self::constraint(part, budget)).collect::<Result<_, _>>();
        match kind.as_str() {
            "gvk" => Self::api(test),
            "package" => Self::package(test),
            "cel" => {
                let rule = CelRule::compile(test.text("/rule"), budget)?;
                Ok(Self::Cel { rule, message: value.text("/failureMessage").into() })
            }
            "all" => parts().map(Self::All),
            "any" => parts().map(Self::Any),
            "not" => parts().map(Self::Not),
            other => Err(format!("a constraint has the unknown field {other:?}")),
        }
    }

    /// The only packages that can hold a match, by name, where that is known without testing every bundle.
    pub fn narrow<'a>(&self, catalog: &'a Catalog) -> Option<Vec<&'a Package>> {
        match self {
            Self::Api(_, wanted) | Self::Label(wanted) => Some(catalog.providers(wanted).collect()),
            Self::Package(name, _) => Some(catalog.packages.get(name).into_iter().collect()),
            Self::All(parts) => parts.iter().find_map(|part| part.narrow(catalog)),
            Self::Any(_) | Self::Not(_) | Self::Cel { .. } => None,
        }
    }
}

/// Tests bundles against predicates, and charges a budget for that.
pub struct Tester(Evaluator);

impl Tester {
    pub fn new(budget: &Budget) -> Self {
        Self(Evaluator::new(budget))
    }

    fn charge(&self, comparisons: usize) -> Result<(), Exhausted> {
        self.0.budget().spend(Work::Comparisons, 1 + comparisons)
    }

    /// Whether the outcome for one of `parts` is `wanted`.
    fn some_part_is(&mut self, wanted: bool, parts: &[Predicate], facts: Facts) -> Result<bool, Exhausted> {
        self.charge(0)?;
        for part in parts {
            if self.matches(part, facts)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn matches(&mut self, predicate: &Predicate, facts: Facts) -> Result<bool, Exhausted> {
        match predicate {
            Predicate::Api(_, wanted) | Predicate::Label(wanted) => {
                self.charge(facts.properties.len() * (1 + wanted.text.len() / 512) / 8)?;
                // Values are written in one canonical form, so equal text is an equal value.
                Ok(facts.properties.contains(wanted))
            }
            Predicate::Package(name, range) => {
                self.charge(range.terms() / 4)?;
                Ok(facts.package == name && facts.version.is_some_and(|version| range.contains(version)))
            }
            Predicate::All(parts) => Ok(!self.some_part_is(false, parts, facts)?),
            Predicate::Any(parts) => self.some_part_is(true, parts, facts),
            Predicate::Not(parts) => Ok(!self.some_part_is(true, parts, facts)?),
            Predicate::Cel { rule, .. } => {
                self.charge(0)?;
                self.0.holds(rule, facts.properties)
            }
        }
    }

    pub fn matches_any<'a>(
        &mut self,
        predicate: &Predicate,
        bundles: impl Iterator<Item = Facts<'a>>,
    ) -> Result<bool, Exhausted> {
        for facts in bundles {
            if self.matches(predicate, facts)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Completes "requires an operator …".
impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |parts: &[Self], word: &str| parts.iter().map(Self::to_string).collect::<Vec<_>>().join(word);
        match self {
            Self::Api(Gvk { group, version, kind }, _) => {
                write!(f, "providing an API with group: {group}, version: {version}, kind: {kind}")
            }
            Self::Label(label) => write!(f, "with label: {}", label.value().text("/label")),
            Self::Package(name, range) => write!(f, "with package: {name} and with version in range: {range}"),
            Self::Cel { rule, message } => write!(f, "with constraint: {:?} and message: {message:?}", rule.text),
            Self::All(parts) => write!(f, "({})", join(parts, " and ")),
            Self::Any(parts) => write!(f, "({})", join(parts, " or ")),
            Self::Not(parts) => write!(f, "not ({})", join(parts, " or ")),
        }
    }
}
