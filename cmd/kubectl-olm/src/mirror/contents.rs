//! The flags that say what to mirror.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use olm_client::charts::{
    Reference as ChartReference,
    values::{self, Typing},
};
use olm_mirror::{
    charts,
    run::{CatalogOrder, Order},
    select::{Wanted, export, image_set},
};
use olm_registry::Reference;
use serde_json::{Value, json};

#[derive(clap::Args)]
#[group(id = "contents")]
pub struct Contents {
    /// Packages as NAME[@RANGE], or charts as oci://HOST/PATH/CHART[@RANGE] or FILE.tgz
    #[arg(value_name = "PACKAGE[@RANGE]")]
    names: Vec<String>,
    /// The catalog that has the packages; may be repeated, and the first that has a package gives it
    #[arg(long, value_name = "IMAGE")]
    catalog: Vec<Reference>,
    /// Take the packages from this channel; may be repeated
    #[arg(long, requires = "catalog")]
    channel: Vec<String>,
    /// The names are those of charts in this Helm repository
    #[arg(long, value_name = "URL", conflicts_with = "catalog")]
    repo: Option<String>,
    /// An ImageSetConfiguration of oc-mirror
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What `export` printed on the cluster, or - for standard input. Each version in it keeps an upgrade path
    #[arg(long, value_name = "FILE")]
    installed: Option<PathBuf>,
    /// A further image, such as one that only an operator's code names; may be repeated
    #[arg(long, value_name = "IMAGE")]
    image: Vec<Reference>,
    /// The image of olm-controller-manager, which the files for the cluster then name
    #[arg(long, value_name = "IMAGE")]
    daemon_image: Option<Reference>,
    /// A YAML file of values with which charts are rendered, to find their images
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Such values in Helm's syntax
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Contents {
    pub fn order(&self) -> Result<Order> {
        let mut order = Order {
            catalogs: self.catalog.iter().cloned().map(CatalogOrder::new).collect(),
            images: self.image.clone(),
            daemon_image: self.daemon_image.clone(),
            values: self.chart_values()?,
            ..Order::default()
        };

        for name in &self.names {
            self.add_name(name, &mut order)?;
        }
        if let Some(path) = &self.config {
            order.add_image_set(image_set::read(&path.to_string_lossy(), open(path)?)?)?;
        }
        if let Some(path) = &self.installed {
            order.add_export(export::read(&path.to_string_lossy(), open(path)?)?);
        }

        let has_packages = order.names_packages() || !order.installed.is_empty();
        let has_charts = !order.charts.is_empty() || !order.chart_files.is_empty();
        let has_images = !order.images.is_empty() || order.daemon_image.is_some();

        ensure!(!has_packages || !order.catalogs.is_empty(), "name the catalog of the packages, with --catalog IMAGE");
        ensure!(has_packages || self.catalog.is_empty(), "name the packages to take from the catalog");
        ensure!(
            has_packages || has_charts || has_images,
            "there is nothing to mirror; name packages and their --catalog, charts, or a folder with --from"
        );
        Ok(order)
    }

    fn add_name(&self, text: &str, order: &mut Order) -> Result<()> {
        if text.ends_with(".tgz") && !text.contains("://") {
            order.chart_files.push(text.into());
            return Ok(());
        }

        let (name, range) = text.split_once('@').map_or((text, None), |(name, range)| (name, Some(range)));
        let repository = self.repo.as_deref().filter(|_| !name.contains("://"));
        let Some(chart) = ChartReference::parse(name, repository)? else {
            ensure!(
                !name.contains('/'),
                "{text} is no package; name a catalog with --catalog, and an image with --image"
            );
            order.packages.push(text.parse::<Wanted>()?.in_channels(&self.channel));
            return Ok(());
        };

        let source = chart.source(range, None).with_context(|| text.to_owned())?;
        order.charts.push(charts::Wanted {
            repository: source.repository,
            name: source.name,
            version: source.version,
            values: Value::Null,
        });
        Ok(())
    }

    fn chart_values(&self) -> Result<Value> {
        let mut merged = json!({});

        for path in &self.values {
            let mut text = Vec::new();
            open(path)?.read_to_end(&mut text).with_context(|| format!("cannot read {}", path.display()))?;
            values::merge(&mut merged, values::parse(&path.to_string_lossy(), &text)?);
        }
        for assignments in &self.set {
            values::assign(&mut merged, assignments, Typing::Guessed).context("--set")?;
        }
        Ok(merged)
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?))
}
