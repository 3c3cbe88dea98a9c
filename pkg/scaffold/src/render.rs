//! Turns the folders of `templates/` into a project's files.
//!
//! `__NAME__` is a placeholder, in paths and contents. `dot-` starts a hidden name, and `.tmpl` is dropped. A template
//! named `FILE.+MARKER` is put above the line of FILE that has `+scaffold:MARKER`, unless it is there already.
//! A line that starts with `?WORD ` is only for kinds that are `own`, `built-in`, `namespaced` or `cluster`.

use std::path::Path;

use anyhow::{Context as _, Result};
use include_dir::{Dir, File, include_dir};
use jiff::Timestamp;
use olm_authoring::files::Output;
use olm_catalog::document;

use crate::{Project, Resource, Scope, built_in};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

pub(crate) struct Renderer<'a> {
    project: &'a Project,
    root: &'a Path,
    placeholders: Placeholders,
    /// The words after `?` that fit the kind.
    traits: &'static [&'static str],
    output: Output,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(project: &'a Project, resource: Option<&Resource>, root: &'a Path) -> Self {
        let traits: &[&str] = match resource.and_then(|resource| resource.scope) {
            Some(Scope::Namespaced) => &["own", "namespaced"],
            Some(Scope::Cluster) => &["own", "cluster"],
            None => &["built-in"],
        };
        Self { project, root, placeholders: Placeholders::new(project, resource), traits, output: Output::default() }
    }

    /// Each set is a folder of `templates/`.
    pub(crate) fn render(mut self, template_sets: &[&str]) -> Result<Output> {
        for folder in template_sets.iter().filter_map(|set| TEMPLATES.get_dir(set)) {
            for template in files_below(folder) {
                let name = self.file_name(template.path().strip_prefix(folder.path())?);
                let text = select_lines(template.contents_utf8().unwrap_or_default(), self.traits);
                let text = self.placeholders.fill(&text);

                match name.split_once(".+") {
                    Some((file, marker)) => self.add_to_file(file, marker, &text)?,
                    None => self.create_file(&name, text),
                }
            }
        }
        Ok(self.output)
    }

    fn file_name(&self, template: &Path) -> String {
        // With a slash in front, `dot-` is found at the start of the first name as of any other.
        let path = self.placeholders.fill(&format!("/{}", template.display()));
        path.replace("/dot-", "/.").replace(".tmpl", "").trim_start_matches('/').into()
    }

    fn create_file(&mut self, name: &str, mut text: String) {
        let path = self.root.join(name);
        if path.exists() {
            return;
        }

        if name.ends_with(".rs") && self.project.license != "none" {
            let copyright = self.placeholders.fill("// Copyright __YEAR__ __OWNER__");
            text = format!("{}\n// SPDX-License-Identifier: Apache-2.0\n\n{text}", copyright.trim_end());
        }
        self.output.add(path, text);
    }

    fn add_to_file(&mut self, name: &str, marker: &str, addition: &str) -> Result<()> {
        let path = self.root.join(name);

        // An earlier template of this run may have changed the file already.
        let text = match self.output.get(&path) {
            Some(pending) => String::from_utf8_lossy(pending).into_owned(),
            None => document::text(&path)?,
        };
        if without_formatting(&text).contains(&without_formatting(addition)) {
            return Ok(());
        }

        let edited = insert_above_marker(&text, marker, addition).with_context(|| {
            format!("{name} has lost its comment +scaffold:{marker}; put it back where this belongs:\n{addition}")
        })?;
        self.output.add(path, edited);
        Ok(())
    }
}

/// The name and the value of each placeholder, in the order in which they are filled.
struct Placeholders(Vec<(&'static str, String)>);

impl Placeholders {
    fn new(project: &Project, resource: Option<&Resource>) -> Self {
        let mut values = vec![
            ("PROJECT", project.project_name.clone()),
            ("DOMAIN", project.domain.clone()),
            ("YEAR", Timestamp::now().strftime("%Y").to_string()),
        ];

        if let Some(Resource { group, version, kind, plural, built_in, .. }) = resource {
            let lower_kind = kind.to_lowercase();
            let module = format!("{group}_{version}_{lower_kind}").replace(['.', '-'], "_");

            let mut full_group = format!("{group}.{}", project.domain);
            let mut group_in_path = full_group.replace('.', "-");
            let mut rust_type = format!("crate::api::{module}::{kind}");
            if *built_in {
                full_group = built_in::api_group(group).into();
                group_in_path = group.clone();
                rust_type = format!("k8s_openapi::api::{group}::{version}::{kind}");
            }

            values.extend([
                ("MODULE", module),
                ("TYPE", rust_type),
                ("HOOKPATH", format!("{group_in_path}-{version}-{lower_kind}")),
                ("SHORTGROUP", group.clone()),
                ("GROUP", full_group),
                ("VERSION", version.clone()),
                ("LOWERKIND", lower_kind),
                ("KIND", kind.clone()),
                ("PLURAL", plural.clone()),
            ]);
        }

        // The owner is free text. It goes last, so that nothing in it is taken for a placeholder.
        values.push(("OWNER", project.owner.clone()));
        Self(values)
    }

    fn fill(&self, template: &str) -> String {
        let mut text = template.to_owned();
        for (name, value) in &self.0 {
            text = text.replace(&format!("__{name}__"), value);
        }
        text
    }
}

fn select_lines(template: &str, traits: &[&str]) -> String {
    let mut text = String::new();

    for line in template.split_inclusive('\n') {
        match line.strip_prefix('?').and_then(|rest| rest.split_once(' ')) {
            Some((word, rest)) if traits.contains(&word) => text += rest,
            Some(_) => {}
            None => text += line,
        }
    }
    text
}

fn files_below<'a>(folder: &'a Dir) -> Vec<&'a File<'a>> {
    folder.files().chain(folder.dirs().flat_map(files_below)).collect()
}

/// Drops what a formatter may change: spacing and trailing commas.
fn without_formatting(text: &str) -> String {
    text.replace(|character: char| character.is_whitespace() || character == ',', "")
}

/// `None` if the text has no such marker.
fn insert_above_marker(text: &str, marker: &str, addition: &str) -> Option<String> {
    let comment = format!("+scaffold:{marker}");
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();

    let position = lines.iter().position(|line| line.split_whitespace().any(|word| word.ends_with(&comment)))?;
    lines.insert(position, addition);
    Some(lines.concat())
}
