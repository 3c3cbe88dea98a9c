//! The flags as Markdown, for the generated page of the docs.

use super::{Flag, FlagSet, Section};

impl FlagSet {
    /// A heading and a table for each section.
    pub fn reference(&self) -> String {
        self.sections.iter().map(table).collect()
    }
}

fn table(section: &Section) -> String {
    let mut text = format!("\n## {}\n\n", section.title);
    text += &format!("| Flag | Key under `{}` | Default | Meaning |\n", section.key);
    text += "|---|---|---|---|\n";

    for flag in &section.flags {
        text += &row(section, flag);
    }

    text
}

fn row(section: &Section, flag: &Flag) -> String {
    let default = section.default_text(flag).map(|text| format!("`{text}`")).unwrap_or_default();
    let help = flag.help.replace('|', "\\|").replace('\n', "<br>");

    format!("| `--{}` | `{}` | {default} | {help} |\n", flag.name, flag.key)
}
