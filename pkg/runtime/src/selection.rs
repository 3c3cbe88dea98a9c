//! The controllers that a program has, and which of them `--controllers` turns on.

use anyhow::{Result, bail};

use crate::{Controller, flags::Section, gates::Gates, manager::Setup, suggest};

/// The entry of `--controllers` that stands for all that are on by default.
const ALL: &str = "*";
const NAME_SUFFIX: &str = "-controller";

/// One controller, built from a context `C` that all controllers share.
pub struct Descriptor<C> {
    /// The canonical name is this with `-controller` added.
    pub alias: &'static str,
    pub on_by_default: bool,
    /// The controller is skipped while this feature gate is off.
    pub gate: Option<&'static str>,
    pub options: fn() -> Section,
    pub build: fn(&C, Setup) -> Result<Controller>,
}

impl<C> Descriptor<C> {
    pub const fn new(
        alias: &'static str,
        options: fn() -> Section,
        build: fn(&C, Setup) -> Result<Controller>,
    ) -> Self {
        Self { alias, on_by_default: true, gate: None, options, build }
    }

    pub fn name(&self) -> String {
        format!("{}{NAME_SUFFIX}", self.alias)
    }

    /// Whether an entry of `--controllers` is about this controller, to turn it on or off.
    fn is_named_by(&self, entry: &str) -> bool {
        let name = entry.strip_prefix('-').unwrap_or(entry);
        name.strip_suffix(NAME_SUFFIX).unwrap_or(name) == self.alias
    }

    fn is_selected(&self, entries: &[String], gates: &Gates) -> bool {
        if self.gate.is_some_and(|gate| !gates.enabled(gate)) {
            return false;
        }

        match entries.iter().find(|entry| self.is_named_by(entry)) {
            Some(entry) => !entry.starts_with('-'),
            None => self.on_by_default && entries.iter().any(|entry| entry == ALL),
        }
    }
}

/// The controllers that the entries of `--controllers` turn on. The first entry that names one decides about it.
pub fn select<'a, C>(known: &'a [Descriptor<C>], entries: &[String], gates: &Gates) -> Result<Vec<&'a Descriptor<C>>> {
    for entry in entries {
        if entry != ALL && !known.iter().any(|descriptor| descriptor.is_named_by(entry)) {
            let name = entry.trim_start_matches('-');
            let suggestion = suggest(name, known.iter().map(|descriptor| descriptor.alias));
            bail!("{name:?} is not in the list of known controllers{suggestion}");
        }
    }

    Ok(known.iter().filter(|descriptor| descriptor.is_selected(entries, gates)).collect())
}

/// The lines of the help that list the controllers.
pub fn help<C>(known: &[Descriptor<C>]) -> String {
    let all = name_list(known.iter());
    let off_by_default = name_list(known.iter().filter(|descriptor| !descriptor.on_by_default));

    format!("All controllers: {all}\nDisabled-by-default controllers: {off_by_default}")
}

fn name_list<'a, C: 'a>(descriptors: impl Iterator<Item = &'a Descriptor<C>>) -> String {
    let names: Vec<String> = descriptors.map(Descriptor::name).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{flags::Options, lease};

    fn descriptor(alias: &'static str) -> Descriptor<()> {
        Descriptor::new(alias, lease::Options::section, |_, _| bail!("not built"))
    }

    fn selected_by(flag: &str) -> Result<String> {
        let known = [
            descriptor("pod"),
            descriptor("job"),
            Descriptor { on_by_default: false, ..descriptor("off") },
            Descriptor { gate: Some("Closed"), ..descriptor("gated") },
        ];
        let entries: Vec<String> = flag.split(',').map(String::from).collect();

        let selected = select(&known, &entries, &Gates::default())?;
        Ok(selected.iter().map(|descriptor| descriptor.alias).collect::<Vec<_>>().join(","))
    }

    #[test]
    fn the_first_entry_that_names_a_controller_decides() {
        let cases = [
            ("*", "pod,job"),
            ("pod", "pod"),
            ("-pod", ""),
            ("*,off", "pod,job,off"),
            ("pod,-pod", "pod"),
            ("-pod-controller,*", "job"),
            ("gated", ""),
        ];

        for (flag, expected) in cases {
            assert_eq!(selected_by(flag).unwrap(), expected, "{flag}");
        }
    }

    #[test]
    fn an_unknown_controller_is_fatal() {
        assert_eq!(
            selected_by("*,-pods").unwrap_err().to_string(),
            r#""pods" is not in the list of known controllers (did you mean "pod"?)"#
        );
    }
}
