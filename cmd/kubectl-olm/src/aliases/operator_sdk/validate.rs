//! `operator-sdk bundle validate`, and its selectors for optional validators.

use std::{env, path::PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::{Args, ValueEnum};
use olm_api::{Json, json};
use olm_authoring::{
    files,
    lint::{self, Optional, Report},
};
use olm_catalog::lenient_version;
use serde_json::{Value, json};

use crate::{
    bundle::{report, source},
    registries::Flags,
    ui::{self, Encoding},
};

/// Names a JSON file whose `categories` take the place of operatorhub.io's.
const CATEGORIES_VARIABLE: &str = "OPERATOR_BUNDLE_CATEGORIES";

const SELECTORS: &str = "\
suite=operatorframework      All of these
name=operatorhubv2           The provider, maintainers, links and icon
name=capabilities            The level of capability
name=categories              The categories
name=alpha-deprecated-apis   APIs that minKubeVersion, or --optional-values=k8s-version=1.25, does not serve
name=operatorhub             The same as the suite";

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    JsonAlpha1,
}

#[derive(Args)]
pub struct Validate {
    /// A bundle's folder or image
    #[arg(required_unless_present = "list_optional")]
    bundle: Option<PathBuf>,
    /// More checks, such as suite=operatorframework; may be repeated
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    select_optional: Vec<String>,
    /// List the selectors of those checks
    #[arg(long)]
    list_optional: bool,
    /// Values for those checks, such as k8s-version=1.25
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',')]
    optional_values: Vec<String>,
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[arg(short = 'b', long, hide = true)]
    image_builder: Option<String>,
    #[arg(long, hide = true)]
    alpha_select_external: Option<String>,
}

impl Validate {
    pub async fn run(self, registries: &Flags) -> Result<()> {
        let (Some(bundle), false) = (&self.bundle, self.list_optional) else {
            return ui::say(SELECTORS);
        };
        ensure!(self.alpha_select_external.is_none(), "external validators are not offered; run them on the folder");

        let found = source::check(bundle, &self.optional()?, registries).await?;
        if matches!(self.output, Format::JsonAlpha1) {
            ui::raw(ui::encode(&to_json(&found), Encoding::Json)?.as_bytes())?;
        }
        report::conclude_in_text(&found)
    }

    fn optional(&self) -> Result<Optional> {
        let mut optional = Optional::default();
        for selector in &self.select_optional {
            select(selector, &mut optional)?;
        }

        for pair in &self.optional_values {
            match pair.strip_prefix("k8s-version=") {
                Some(version) => {
                    let parsed = lenient_version(version);
                    optional.kubernetes = Some(parsed.with_context(|| format!("{pair} gives no version, like 1.30"))?);
                }
                None => ui::warn(ui::line(format!("no check uses {pair}"))),
            }
        }
        Ok(optional)
    }
}

fn select(selector: &str, optional: &mut Optional) -> Result<()> {
    match selector.replace("==", "=").trim() {
        "" => {}
        "suite=operatorframework" | "name=operatorhub" => {
            *optional = Optional { removed_apis: true, categories: Some(categories()?), ..Optional::operatorhub() };
        }
        "name=operatorhubv2" => optional.listing = true,
        "name=capabilities" => optional.capabilities = true,
        "name=categories" => optional.categories = Some(categories()?),
        "name=alpha-deprecated-apis" => optional.removed_apis = true,

        // A Makefile that asks for these still gets the checks that decide whether the bundle installs.
        "name=community" | "name=good-practices" | "name=multiarch" => {
            ui::warn(format!("the validator {selector} is not offered, and did not run; use operator-sdk for it"));
        }
        _ => bail!("{selector:?} selects no validator; --list-optional lists the selectors"),
    }
    Ok(())
}

fn categories() -> Result<Vec<String>> {
    let Some(path) = env::var_os(CATEGORIES_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from) else {
        return Ok(lint::standard_categories());
    };

    let file = files::existing(&path)?;
    let categories = file.list("/categories");
    ensure!(!categories.is_empty(), "{CATEGORIES_VARIABLE} names {}, which lists no categories", path.display());
    Ok(categories.iter().map(json::scalar_text).collect())
}

/// A report in the shape that operator-sdk calls `json-alpha1`.
fn to_json(report: &Report) -> Value {
    let errors = report.errors.iter().map(|error| json!({"type": "error", "message": error.to_string()}));
    let warnings = report.warnings.iter().map(|warning| json!({"type": "warning", "message": warning.to_string()}));

    json!({"passed": report.errors.is_empty(), "outputs": errors.chain(warnings).collect::<Vec<_>>()})
}
