//! Feature gates, with Kubernetes' stages and rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::{flags::parse_bool, metrics, suggest};

/// Kubernetes lets an entry name the component that a gate belongs to. This is the only one here.
const COMPONENT_PREFIX: &str = "kube:";

/// These two set every gate of a stage that is not set by its own name.
const ALL_ALPHA: Gate = Gate { name: "AllAlpha", stage: Stage::Alpha, default: false, needs: &[] };
const ALL_BETA: Gate = Gate { name: "AllBeta", stage: Stage::Beta, default: false, needs: &[] };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Alpha,
    Beta,
    /// Locked to its default.
    Ga,
    Deprecated,
}

impl Stage {
    fn label(self) -> &'static str {
        match self {
            Self::Alpha => "ALPHA",
            Self::Beta => "BETA",
            Self::Ga => "",
            Self::Deprecated => "DEPRECATED",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub name: &'static str,
    pub stage: Stage,
    pub default: bool,
    /// The gates that must be on while this one is.
    pub needs: &'static [&'static str],
}

/// The values that `--feature-gates` states, by name.
type Stated<'a> = BTreeMap<&'a str, bool>;

impl Gate {
    fn value(&self, stated: &Stated) -> Result<bool> {
        let Self { name, stage, default, .. } = *self;

        let by_name = stated.get(name);
        let by_stage = match stage {
            Stage::Alpha => stated.get(ALL_ALPHA.name),
            Stage::Beta => stated.get(ALL_BETA.name),
            Stage::Ga | Stage::Deprecated => None,
        };
        let value = by_name.or(by_stage).copied().unwrap_or(default);

        if stage == Stage::Ga && value != default {
            bail!("cannot set feature gate {name} to {value}, feature is locked to {default}");
        }
        if by_name.is_some() && matches!(stage, Stage::Ga | Stage::Deprecated) {
            tracing::warn!(gate = name, "Setting a GA or deprecated feature gate, which will be removed");
        }

        Ok(value)
    }
}

/// Whether each known gate is on.
#[derive(Clone, Debug, Default)]
pub struct Gates(BTreeMap<&'static str, bool>);

impl Gates {
    /// Reads the entries of `--feature-gates`, and reports the result as a metric.
    pub fn parse(known: &[Gate], entries: &[String]) -> Result<Self> {
        let stated = parse_entries(known, entries)?;

        let mut gates = Self::default();
        for gate in known {
            let value = gate.value(&stated)?;
            gates.0.insert(gate.name, value);
            metrics::FEATURES.set(&[gate.name, gate.stage.label()], f64::from(value));
        }

        gates.check_dependencies(known)?;
        Ok(gates)
    }

    pub fn enabled(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }

    fn check_dependencies(&self, known: &[Gate]) -> Result<()> {
        for gate in known.iter().filter(|gate| self.enabled(gate.name)) {
            for needed in gate.needs {
                ensure!(self.enabled(needed), "{} is enabled, but depends on {needed}, which is disabled", gate.name);
            }
        }

        Ok(())
    }
}

fn parse_entries<'a>(known: &[Gate], entries: &'a [String]) -> Result<Stated<'a>> {
    let prefixed = entries.iter().filter(|entry| entry.starts_with(COMPONENT_PREFIX)).count();
    ensure!(
        prefixed == 0 || prefixed == entries.len(),
        "feature gates with and without the prefix {COMPONENT_PREFIX} cannot be mixed"
    );

    let mut stated = Stated::new();
    for entry in entries {
        let entry = entry.trim_start_matches(COMPONENT_PREFIX);
        let (name, value) = entry.split_once('=').with_context(|| format!("missing bool value for {entry}"))?;

        let name = name.trim();
        if settable(known).all(|gate| gate.name != name) {
            bail!("unrecognized feature gate: {name}{}", suggest(name, known.iter().map(|gate| gate.name)));
        }

        let value = parse_bool(value.trim()).map_err(|fault| anyhow!("invalid value of {name}: {fault}"))?;
        stated.insert(name, value);
    }

    Ok(stated)
}

/// Every gate that an entry may name.
fn settable(known: &[Gate]) -> impl Iterator<Item = &Gate> {
    [&ALL_ALPHA, &ALL_BETA].into_iter().chain(known)
}

/// A line for each gate that can be changed.
pub fn help(known: &[Gate]) -> String {
    let lines: Vec<String> = settable(known)
        .filter(|gate| gate.stage != Stage::Ga)
        .map(|gate| format!("{}=true|false ({} - default={})", gate.name, gate.stage.label(), gate.default))
        .collect();

    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [Gate; 3] = [
        Gate { name: "Young", stage: Stage::Alpha, default: false, needs: &["Older"] },
        Gate { name: "Older", stage: Stage::Beta, default: true, needs: &[] },
        Gate { name: "Done", stage: Stage::Ga, default: true, needs: &[] },
    ];

    fn enabled_by(flag: &str) -> Result<Vec<&'static str>> {
        let entries: Vec<String> = flag.split(',').map(String::from).collect();
        let gates = Gates::parse(&KNOWN, &entries)?;

        Ok(KNOWN.iter().map(|gate| gate.name).filter(|name| gates.enabled(name)).collect())
    }

    #[test]
    fn a_name_wins_over_its_stage_in_any_order() {
        assert_eq!(enabled_by("AllAlpha=true").unwrap(), ["Young", "Older", "Done"]);
        assert_eq!(enabled_by("Young=false,AllAlpha=true,AllBeta=false").unwrap(), ["Done"]);
        assert_eq!(enabled_by("kube:Older=false,kube:Older = 1").unwrap(), ["Older", "Done"]);
    }

    #[test]
    fn wrong_settings_are_fatal() {
        let cases = [
            ("young=true", "unrecognized feature gate: young (did you mean \"Young\"?)"),
            ("Young", "missing bool value for Young"),
            ("Done=false", "cannot set feature gate Done to false, feature is locked to true"),
            ("Young=true,Older=false", "Young is enabled, but depends on Older, which is disabled"),
            ("kube:Young=true,Older=true", "feature gates with and without the prefix kube: cannot be mixed"),
        ];

        for (flag, expected) in cases {
            assert_eq!(enabled_by(flag).unwrap_err().to_string(), expected);
        }
    }
}
