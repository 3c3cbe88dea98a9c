//! Feature gates, with Kubernetes' stages and rules.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};

use crate::{flags::parse_bool, metrics, suggest};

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
    pub needs: &'static [&'static str],
}

#[derive(Clone, Debug, Default)]
pub struct Gates(BTreeMap<&'static str, bool>);

impl Gates {
    pub fn parse(known: &[Gate], entries: &[String]) -> Result<Self> {
        let prefixed = entries.iter().filter(|entry| entry.starts_with("kube:")).count();
        ensure!(
            prefixed == 0 || prefixed == entries.len(),
            "feature gates with and without the prefix kube: cannot be mixed"
        );
        let mut set = BTreeMap::new();
        for entry in entries.iter().map(|entry| entry.trim_start_matches("kube:")) {
            let (name, value) = entry.split_once('=').ok_or_else(|| anyhow!("missing bool value for {entry}"))?;
            let name = name.trim();
            if !matches!(name, "AllAlpha" | "AllBeta") && known.iter().all(|gate| gate.name != name) {
                bail!("unrecognized feature gate: {name}{}", suggest(name, known.iter().map(|gate| gate.name)));
            }
            set.insert(name, parse_bool(value.trim()).map_err(|why| anyhow!("invalid value of {name}: {why}"))?);
        }
        let mut gates = Self::default();
        for gate in known {
            let (name, named) = (gate.name, set.get(gate.name));
            let by_stage = match gate.stage {
                Stage::Alpha => set.get("AllAlpha"),
                Stage::Beta => set.get("AllBeta"),
                Stage::Ga | Stage::Deprecated => None,
            };
            let on = *named.or(by_stage).unwrap_or(&gate.default);
            if gate.stage == Stage::Ga && on != gate.default {
                bail!("cannot set feature gate {name} to {on}, feature is locked to {}", gate.default);
            }
            if named.is_some() && matches!(gate.stage, Stage::Ga | Stage::Deprecated) {
                tracing::warn!(gate = name, "Setting a GA or deprecated feature gate, which will be removed");
            }
            gates.0.insert(name, on);
            metrics::FEATURES.set(&[name, gate.stage.label()], f64::from(on));
        }
        for gate in known.iter().filter(|gate| gates.enabled(gate.name)) {
            if let Some(off) = gate.needs.iter().find(|needed| !gates.enabled(needed)) {
                bail!("{} is enabled, but depends on {off}, which is disabled", gate.name);
            }
        }
        Ok(gates)
    }

    pub fn enabled(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }
}

pub fn help(known: &[Gate]) -> String {
    let all = [("AllAlpha", Stage::Alpha, false), ("AllBeta", Stage::Beta, false)].into_iter();
    let gates = all.chain(known.iter().map(|gate| (gate.name, gate.stage, gate.default)));
    let settable = gates.filter(|(_, stage, _)| *stage != Stage::Ga);
    let lines =
        settable.map(|(name, stage, default)| format!("{name}=true|false ({} - default={default})", stage.label()));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(entries: &str) -> Result<Vec<bool>> {
        let known = [
            Gate { name: "Young", stage: Stage::Alpha, default: false, needs: &["Older"] },
            Gate { name: "Older", stage: Stage::Beta, default: true, needs: &[] },
            Gate { name: "Done", stage: Stage::Ga, default: true, needs: &[] },
        ];
        let gates = Gates::parse(&known, &entries.split(',').map(String::from).collect::<Vec<_>>())?;
        Ok(known.iter().map(|gate| gates.enabled(gate.name)).collect())
    }

    #[test]
    fn a_name_wins_over_its_stage_in_any_order() {
        assert_eq!(parse("AllAlpha=true").unwrap(), [true, true, true]);
        assert_eq!(parse("Young=false,AllAlpha=true,AllBeta=false").unwrap(), [false, false, true]);
        assert_eq!(parse("kube:Older=false,kube:Older = 1").unwrap(), [false, true, true]);
    }

    #[test]
    fn wrong_settings_are_fatal() {
        for (entries, expected) in [
            ("young=true", "unrecognized feature gate: young (did you mean \"Young\"?)"),
            ("Young", "missing bool value for Young"),
            ("Done=false", "cannot set feature gate Done to false, feature is locked to true"),
            ("Young=true,Older=false", "Young is enabled, but depends on Older, which is disabled"),
        ] {
            assert_eq!(parse(entries).unwrap_err().to_string(), expected);
        }
    }
}
