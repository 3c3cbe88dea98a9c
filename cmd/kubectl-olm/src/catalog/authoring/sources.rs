//! Reads and checks what a catalog command was given.
//!
//! A single folder or file of a catalog is read as it streams, which takes little memory and keeps the line of each
//! problem. Anything else is first read whole, so that templates can be expanded and loose bundles linked.

use std::{collections::BTreeMap, env, path::Path};

use anyhow::{Result, bail, ensure};
use olm_authoring::{
    Mode,
    catalog::{self, Documents},
    files,
    lint::Report,
    template::Template,
};
use olm_catalog::{Catalog, Filter, Problem, check::Checker, document::Document, fbc, legacy};
use olm_registry::{Reference, charts::OCI_SCHEME};
use serde_json::Value;

use crate::{
    bundle::report,
    registries::{Flags, Registries},
};

#[derive(clap::Args)]
pub struct Sources {
    /// File-based catalogs, templates, bundles, package manifests, databases, images, or charts as oci://HOST/CHART[:VERSION] or CHART.tgz
    #[arg(required = true)]
    sources: Vec<String>,
    /// Where the edges between loose bundles come from
    #[arg(long, default_value = "replaces")]
    mode: ModeFlag,
    /// The image of a bundle's folder, from {{.Package}}, {{.Name}} and {{.Version}}. Without one, its manifests are inline
    #[arg(long, alias = "alpha-image-ref-template")]
    image_ref_template: Option<String>,
    /// A chart repository, in which a source of the form CHART[:VERSION] is looked for. The version may be a range
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// Take a template's bundles from this catalog where it has their images, and pull only the rest
    #[arg(long, value_name = "CATALOG")]
    reuse: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ModeFlag {
    Replaces,
    Semver,
    #[value(name = "semver-skippatch")]
    SemverSkipPatch,
}

impl From<ModeFlag> for Mode {
    fn from(flag: ModeFlag) -> Self {
        match flag {
            ModeFlag::Replaces => Self::Replaces,
            ModeFlag::Semver => Self::Semver,
            ModeFlag::SemverSkipPatch => Self::SemverSkipPatch,
        }
    }
}

impl Sources {
    pub fn new(sources: Vec<String>, mode: ModeFlag) -> Self {
        Self { sources, mode, image_ref_template: None, repo: None, reuse: Vec::new() }
    }

    /// The path of the only source, if that is a manifest or a folder with no bundles, and so can be streamed.
    pub(super) fn catalog_path(&self) -> Option<&Path> {
        let [source] = self.sources.as_slice() else {
            return None;
        };
        let path = Path::new(source);

        let can_stream = if path.is_dir() {
            self.repo.is_none() && catalog::bundles_below(path).is_empty() && !catalog::is_chart_folder(path)
        } else {
            path.is_file() && files::is_manifest(path)
        };
        if can_stream { Some(path) } else { None }
    }

    /// The sorted documents, in which loose bundles have no package or channel.
    pub async fn read_as_is(&self, flags: &Flags) -> Result<Documents> {
        let mut documents = self.read_and_expand(flags).await?;
        catalog::sort(&mut documents.all);
        Ok(documents)
    }

    /// The sorted documents of a whole catalog.
    pub(super) async fn read_linked(&self, flags: &Flags) -> Result<Documents> {
        let mut documents = self.read_and_expand(flags).await?;
        documents.link(self.mode.into())?;
        catalog::sort(&mut documents.all);
        Ok(documents)
    }

    /// The sorted documents of a whole catalog. If it has problems, it prints them and fails.
    pub async fn read_valid(&self, flags: &Flags) -> Result<Documents> {
        let documents = self.read_linked(flags).await?;
        report::conclude_in_text(&self.check_documents(&documents)?)?;
        Ok(documents)
    }

    async fn read_and_expand(&self, flags: &Flags) -> Result<Documents> {
        let registries = Registries { chart_repository: self.repo.clone(), ..Registries::new(flags)? };
        let mut documents = registries.read(&self.sources, self.image_ref_template.as_deref()).await?;
        let reusable = registries.read(&self.reuse, None).await?;

        for document in std::mem::take(&mut documents.all) {
            match Template::of(&document)? {
                Some(template) => documents.all.extend(expand(&template, &reusable.all, &registries).await?),
                None => documents.all.push(document),
            }
        }
        Ok(documents)
    }

    pub async fn check(&self, flags: &Flags) -> Result<Report> {
        if let Some(path) = self.catalog_path() {
            let mut checker = Checker::new(&env::temp_dir(), image_fault)?;
            let is_file_based = checker.add_folder(path)?;
            if is_file_based {
                return Ok(Report::of_errors(checker.finish()));
            }

            // Package manifests with problems of their own cannot be converted for the remaining checks.
            let problems = legacy::problems(path)?;
            if !problems.is_empty() {
                return Ok(Report::of_errors(problems));
            }
        }

        self.check_documents(&self.read_linked(flags).await?)
    }

    fn check_documents(&self, documents: &Documents) -> Result<Report> {
        let place = self.sources.join(", ");

        let mut checker = Checker::new(&env::temp_dir(), image_fault)?;
        for document in &documents.all {
            checker.add(Document::Yaml(document.clone()), place.clone());
        }

        let mut errors = checker.finish();
        if documents.all.is_empty() {
            errors.push(Problem::new(place, "there is no catalog here", "name a folder of packages or bundles"));
        }
        Ok(Report::of_errors(errors))
    }

    /// A catalog with any error is refused.
    pub(super) async fn load(&self, flags: &Flags) -> Result<Catalog> {
        let scratch = env::temp_dir();

        if let Some(path) = self.catalog_path() {
            match fbc::load(path, &scratch) {
                Ok(catalog) if needs_expansion(&catalog) => {}
                Ok(catalog) if catalog.problems.is_empty() => return Ok(catalog),
                faulty => {
                    // The check finds more than the load does, and words it better.
                    refuse_errors(&self.check(flags).await?)?;
                    return Ok(faulty?);
                }
            }
        }

        let documents = self.read_linked(flags).await?;
        refuse_errors(&self.check_documents(&documents)?)?;
        documents.load(&scratch)
    }
}

/// Whether a streamed catalog is not yet whole, because it has a template or no package at all.
fn needs_expansion(catalog: &Catalog) -> bool {
    let has_schema = |schema: &str| {
        let filter = Filter { schema: Some(schema.into()), ..Filter::default() };
        !catalog.select(&filter).is_empty()
    };
    catalog.packages.is_empty() || fbc::TEMPLATES.into_iter().any(has_schema)
}

/// Prints all problems. The error repeats the first, since it may be all that a pod's status shows.
fn refuse_errors(report: &Report) -> Result<()> {
    if let Err(summary) = report::conclude_in_text(report) {
        let first = report.errors.first().map(ToString::to_string).unwrap_or_default();
        bail!("{summary}; the first is {first}");
    }
    Ok(())
}

/// Renders a template's bundles, from among `reusable` or else from their images, and expands it.
pub async fn expand(template: &Template, reusable: &[Value], registries: &Registries) -> Result<Vec<Value>> {
    let mut rendered = BTreeMap::new();

    for image in template.images() {
        ensure!(!image.is_empty(), "a bundle of the template has no image; write it as `- image: IMAGE`");

        let bundle = match reusable.iter().find(|document| document["image"] == image.trim_start_matches(OCI_SCHEME)) {
            Some(bundle) => bundle.clone(),
            None => pull_bundle(image, registries).await?,
        };
        rendered.insert(image.to_owned(), bundle);
    }
    template.expand(&rendered)
}

async fn pull_bundle(image: &str, registries: &Registries) -> Result<Value> {
    let documents = registries.read(&[image.into()], None).await?;

    match <[Value; 1]>::try_from(documents.all) {
        Ok([bundle]) if bundle["schema"] == "olm.bundle" => Ok(bundle),
        _ => bail!("{image} is no bundle, nor one version of a chart"),
    }
}

fn image_fault(image: &str) -> Option<String> {
    image.parse::<Reference>().err().map(|error| error.message)
}
