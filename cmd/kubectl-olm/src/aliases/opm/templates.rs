//! `opm alpha render-template` and `opm alpha convert-template`.

use std::env;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use olm_authoring::{
    catalog, graph,
    template::{self, Template},
};
use serde_json::Value;

use super::{Output, encoding};
use crate::{
    catalog::authoring::{Migration, expand, print},
    registries::{Flags, Registries},
    ui::{self, Encoding},
};

const STANDARD_INPUT: &str = "-";
const NO_SUBSTITUTES: &str = "substitutes templates are not offered; use a basic template";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum TemplateType {
    Basic,
    Semver,
    #[value(hide = true)]
    Substitutes,
}

#[derive(clap::Args)]
pub struct Render {
    /// `basic` or `semver`, and then the template's file. By default its schema decides, and standard input is read
    #[arg(value_name = "TYPE FILE", num_args = 0..=2)]
    arguments: Vec<String>,
    #[command(flatten)]
    migration: Migration,
}

impl Render {
    pub async fn run(self, flags: &Flags, output: Option<Output>) -> Result<()> {
        let stated_type = self.arguments.first().and_then(|word| TemplateType::from_str(word, false).ok());
        ensure!(stated_type != Some(TemplateType::Substitutes), NO_SUBSTITUTES);

        let file = match &self.arguments[usize::from(stated_type.is_some())..] {
            [] => STANDARD_INPUT,
            [file] => file.as_str(),
            [unknown, ..] => bail!("{unknown:?} is no type of template; use basic or semver"),
        };

        let registries = Registries::new(flags)?;
        let mut documents = registries.read(&[file.into()], None).await?;
        let template = only_template(std::mem::take(&mut documents.all), stated_type)?;

        documents.all = expand(&template, &[], &registries).await?;
        catalog::sort(&mut documents.all);
        self.migration.apply(&mut documents.all);

        if output == Some(Output::Mermaid) {
            return ui::raw(graph::mermaid(&documents.load(&env::temp_dir())?, None, None).as_bytes());
        }
        print(&documents.all, encoding(output)?)
    }
}

fn only_template(documents: Vec<Value>, stated_type: Option<TemplateType>) -> Result<Template> {
    let mut templates = Vec::new();
    for document in &documents {
        templates.extend(Template::of(document)?);
    }

    match (templates.pop(), stated_type) {
        (Some(_), _) if documents.len() > 1 => bail!("the input has more than a template; give each a file of its own"),
        (Some(Template::Basic(_)), Some(TemplateType::Semver)) => bail!("this is a basic template, not a semver one"),
        (Some(Template::Semver(_)), Some(TemplateType::Basic)) => bail!("this is a semver template, not a basic one"),
        (Some(template), _) => Ok(template),
        // For older releases of `opm`, a basic template was its entries with nothing around them.
        (None, Some(TemplateType::Basic)) if documents.iter().any(|entry| entry["schema"] == "olm.bundle") => {
            Template::basic(documents)
        }
        (None, _) => bail!("the input is no template; its schema must be olm.template.basic or olm.semver"),
    }
}

#[derive(clap::Args)]
pub struct Convert {
    #[arg(value_name = "TYPE")]
    template_type: TemplateType,
    /// The catalog
    #[arg(default_value = STANDARD_INPUT)]
    source: String,
}

impl Convert {
    pub async fn run(self, flags: &Flags, encoding: Encoding) -> Result<()> {
        ensure!(self.template_type == TemplateType::Basic, "a catalog can only be converted to a basic template");

        let documents = Registries::new(flags)?.read(&[self.source], None).await?;
        let has_package = documents.all.iter().any(|document| !catalog::package_of(document).is_empty());
        ensure!(has_package, "the input is no catalog");

        print(&[template::of_catalog(documents.all)?], encoding)
    }
}
