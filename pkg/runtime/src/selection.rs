//! The registry's entries, and which of them `--controllers` turns on.

use anyhow::{Result, bail};

use crate::{Controller, flags::Section, gates::Gates, manager::Setup, suggest};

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
        format!("{}-controller", self.alias)
    }

    fn is_named(&self, entry: &str) -> bool {
        let name = entry.strip_prefix('-').unwrap_or(entry);
        name.strip_suffix("-controller").unwrap_or(name) == self.alias
    }
}

pub fn select<'a, C>(all: &'a [Descriptor<C>], entries: &[String], gates: &Gates) -> Result<Vec<&'a Descriptor<C>>> {
    if let Some(unknown) = entries.iter().find(|entry| *entry != "*" && !all.iter().any(|known| known.is_named(entry)))
    {
        let name = unknown.trim_start_matches('-');
        bail!("{name:?} is not in the list of known controllers{}", suggest(name, all.iter().map(|known| known.alias)));
    }
    let wanted = |known: &Descriptor<C>| match entries.iter().find(|entry| known.is_named(entry)) {
        Some(entry) => !entry.starts_with('-'),
        None => known.on_by_default && entries.iter().any(|entry| entry == "*"),
    };
    Ok(all.iter().filter(|known| wanted(known) && known.gate.is_none_or(|gate| gates.enabled(gate))).collect())
}

pub fn help<C>(all: &[Descriptor<C>]) -> String {
    let names = |all: Vec<String>| if all.is_empty() { "none".into() } else { all.join(", ") };
    let off = names(all.iter().filter(|known| !known.on_by_default).map(Descriptor::name).collect());
    format!(
        "All controllers: {}\nDisabled-by-default controllers: {off}",
        names(all.iter().map(Descriptor::name).collect())
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{flags::Options, lease};

    #[test]
    fn the_first_entry_that_names_a_controller_decides() {
        let plain = |alias| Descriptor::<()>::new(alias, lease::Options::section, |_, _| bail!("not built"));
        let all = [
            plain("a"),
            plain("b"),
            Descriptor { on_by_default: false, ..plain("off") },
            Descriptor { gate: Some("Closed"), ..plain("gated") },
        ];
        let run = |entries: &str| {
            let entries: Vec<_> = entries.split(',').map(String::from).collect();
            select(&all, &entries, &Gates::default()).map(|on| on.iter().map(|d| d.alias).collect::<Vec<_>>().join(","))
        };
        for (entries, on) in [
            ("*", "a,b"),
            ("a", "a"),
            ("-a", ""),
            ("*,off", "a,b,off"),
            ("a,-a", "a"),
            ("-a-controller,*", "b"),
            ("gated", ""),
        ] {
            assert_eq!(run(entries).unwrap(), on, "{entries}");
        }
        assert!(
            run("*,-nope").unwrap_err().to_string().starts_with("\"nope\" is not in the list of known controllers")
        );
    }
}
