//! Reads oc-mirror's ImageSetConfiguration. Each field that is not acted on is named in a note.

mod file;
#[cfg(test)]
mod tests;

use std::{io::Read, path::PathBuf};

use olm_api::{Json, json};
use olm_authoring::catalog::without_scheme;
use olm_catalog::{Range, document, lenient_version};
use olm_registry::Reference;
use regex::Regex;
use serde_json::Value;

use self::file::{File, Text};
use super::{Channels, Chart, Error, Packages, Versions, Wanted, WantedChannel};

const KIND: &str = "ImageSetConfiguration";
const API_VERSIONS: [&str; 2] = ["mirror.openshift.io/v2alpha1", "mirror.openshift.io/v1alpha2"];

#[derive(Debug, Default)]
pub struct ImageSet {
    pub catalogs: Vec<Operators>,
    pub additional_images: Vec<Reference>,
    pub blocked: Blocked,
    pub charts: Vec<Chart>,
    pub local_charts: Vec<PathBuf>,
    pub notes: Vec<String>,
}

/// What is wanted of one catalog.
#[derive(Debug, PartialEq, Eq)]
pub struct Operators {
    pub catalog: String,
    /// The path of the smaller catalog's repository, with no host.
    pub target_catalog: Option<String>,
    pub target_tag: Option<String>,
    pub wanted: Vec<Wanted>,
}

/// The images that must not be mirrored, as regular expressions that may match any part of a reference.
#[derive(Clone, Debug, Default)]
pub struct Blocked(Vec<Regex>);

impl Blocked {
    pub fn contains(&self, image: &Reference) -> bool {
        let reference = image.to_string();
        self.0.iter().any(|pattern| pattern.is_match(&reference))
    }
}

/// Errors call the file by its `name`.
pub fn read(name: &str, reader: impl Read) -> Result<ImageSet, Error> {
    let documents = document::all(name, reader)?;
    let mut image_set = parse(documents).map_err(|cause| olm_catalog::Error::new(name, cause))?;

    for note in &mut image_set.notes {
        *note = format!("{name}: {note}");
    }
    Ok(image_set)
}

fn parse(documents: Vec<Value>) -> Result<ImageSet, String> {
    let count = documents.len();
    let Ok([mut document]) = <[Value; 1]>::try_from(documents) else {
        return Err(format!("it must hold one {KIND}, and has {count} documents"));
    };
    if document.text("/kind") != KIND {
        return Err(format!("its kind is {:?}, and must be {KIND}", document.text("/kind")));
    }

    json::drop_nulls(&mut document);
    let file: File = serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
    if !API_VERSIONS.contains(&file.api_version.as_str()) {
        return Err(format!("the apiVersion of this {} must be {}", file.kind, API_VERSIONS.join(" or ")));
    }

    let mut image_set = ImageSet::default();
    if file.api_version != API_VERSIONS[0] {
        image_set.notes.push(format!("its fields are read with the meanings that they have in {}", API_VERSIONS[0]));
    }
    image_set.ignore("archiveSize", &file.archive_size, "a folder is not cut into archives");
    image_set.ignore("storageConfig", &file.storage_config, "the target itself tells what has been mirrored");
    image_set.ignore("mirror.platform", &file.mirror.platform, "OpenShift's releases are not mirrored");
    image_set.ignore("mirror.samples", &file.mirror.samples, "samples are not mirrored");

    for (index, operator) in file.mirror.operators.into_iter().enumerate() {
        image_set.add_operator(&format!("mirror.operators[{index}]"), operator)?;
    }
    image_set.add_images(&file.mirror.additional_images, &file.mirror.blocked_images)?;
    image_set.add_charts(file.mirror.helm)?;

    let ImageSet { catalogs, additional_images, charts, local_charts, .. } = &image_set;
    if catalogs.is_empty() && additional_images.is_empty() && charts.is_empty() && local_charts.is_empty() {
        return Err("it names no operators, images or charts to mirror".into());
    }
    Ok(image_set)
}

impl ImageSet {
    /// Notes that a field is not acted on, if it is set.
    fn ignore(&mut self, path: &str, value: &Value, why: &str) {
        if !matches!(value, Value::Null | Value::Bool(false)) {
            self.notes.push(format!("{path} is ignored: {why}"));
        }
    }

    fn add_operator(&mut self, path: &str, operator: file::Operator) -> Result<(), String> {
        let ignored = [
            ("targetName", &operator.target_name, "use targetCatalog"),
            ("targetCatalogSourceTemplate", &operator.target_catalog_source_template, "edit the written CatalogSource"),
            ("skipDependencies", &operator.skip_dependencies, "dependencies are always mirrored"),
            ("originalRef", &operator.original_ref, "use targetCatalog"),
            ("platforms", &operator.platforms, "every platform is mirrored, so that digests hold"),
        ];
        for (key, value, why) in ignored {
            self.ignore(&format!("{path}.{key}"), value, why);
        }

        let catalog = catalog_image(&operator.catalog).map_err(|cause| format!("{path}.catalog: {cause}"))?;
        let Text(target_catalog) = operator.target_catalog;
        let Text(target_tag) = operator.target_tag;
        check_target(target_catalog.as_deref(), target_tag.as_deref()).map_err(|cause| format!("{path}.{cause}"))?;

        let versions = if operator.full { Versions::All } else { Versions::Newest };
        let mut wanted = Vec::new();
        for (index, package) in operator.packages.into_iter().enumerate() {
            wanted.push(self.wanted(&format!("{path}.packages[{index}]"), package, &versions)?);
        }
        if wanted.is_empty() {
            wanted.push(Wanted { package: Packages::All, channels: Channels::All, versions, default_channel: None });
        }

        // Two smaller catalogs of one name would take each other's place.
        let is_same = |other: &&mut Operators| {
            other.catalog == catalog && other.target_catalog == target_catalog && other.target_tag == target_tag
        };
        match self.catalogs.iter_mut().find(is_same) {
            Some(same) => same.wanted.extend(wanted),
            None => self.catalogs.push(Operators { catalog, target_catalog, target_tag, wanted }),
        }
        Ok(())
    }

    /// `otherwise` are the versions that are meant where no range is given.
    fn wanted(&mut self, path: &str, package: file::Package, otherwise: &Versions) -> Result<Wanted, String> {
        const USE_VERSIONS: &str = "use minVersion and maxVersion";

        if package.name.is_empty() {
            return Err(format!("{path} has no name"));
        }
        self.ignore(&format!("{path}.minBundle"), &package.min_bundle, USE_VERSIONS);
        self.ignore(&format!("{path}.bundles"), &package.bundles, USE_VERSIONS);
        let package_range = range(path, &package.min_version, &package.max_version)?;

        let mut channels = Vec::new();
        for (index, channel) in package.channels.into_iter().enumerate() {
            let path = format!("{path}.channels[{index}]");
            self.ignore(&format!("{path}.minBundle"), &channel.min_bundle, USE_VERSIONS);

            let versions = range(&path, &channel.min_version, &channel.max_version)?;
            if versions.is_some() && package_range.is_some() {
                return Err(format!("{path} has a range of versions, and so has its package; keep one of them"));
            }
            channels.push(WantedChannel { name: channel.name.0.ok_or(format!("{path} has no name"))?, versions });
        }

        let has_range = package_range.is_some() || channels.iter().any(|channel| channel.versions.is_some());
        if has_range && *otherwise == Versions::All {
            return Err(format!("{path} has a range of versions, and its catalog has `full: true`; keep one of them"));
        }

        Ok(Wanted {
            package: Packages::Named(package.name),
            channels: if channels.is_empty() { Channels::All } else { Channels::Named(channels) },
            versions: package_range.unwrap_or_else(|| otherwise.clone()),
            default_channel: package.default_channel.0,
        })
    }

    fn add_images(&mut self, additional: &[file::Image], blocked: &[file::Image]) -> Result<(), String> {
        for (index, image) in additional.iter().enumerate() {
            let path = format!("mirror.additionalImages[{index}]");
            self.ignore_image_options(&path, image);

            let reference = without_scheme(&image.name).parse().map_err(|error| format!("{path}.name: {error}"))?;
            self.additional_images.push(reference);
        }

        for (index, image) in blocked.iter().enumerate() {
            let path = format!("mirror.blockedImages[{index}]");
            self.ignore_image_options(&path, image);

            // An empty pattern would block everything.
            if image.name.is_empty() {
                return Err(format!("{path} has no name"));
            }
            self.blocked.0.push(Regex::new(&image.name).map_err(|error| format!("{path}.name: {error}"))?);
        }
        Ok(())
    }

    fn ignore_image_options(&mut self, path: &str, image: &file::Image) {
        self.ignore(&format!("{path}.targetRepo"), &image.target_repo, "an image keeps its path");
        self.ignore(&format!("{path}.targetTag"), &image.target_tag, "an image keeps its tag");
        self.ignore(&format!("{path}.platforms"), &image.platforms, "every platform is mirrored, so that digests hold");
    }

    fn add_charts(&mut self, helm: file::Helm) -> Result<(), String> {
        for (index, repository) in helm.repositories.into_iter().enumerate() {
            let path = format!("mirror.helm.repositories[{index}]");
            if repository.url.is_empty() {
                return Err(format!("{path} has no url"));
            }
            if repository.charts.is_empty() {
                self.notes.push(format!("{path} is ignored: only the charts that are listed are mirrored"));
            }

            for (index, chart) in repository.charts.into_iter().enumerate() {
                let path = format!("{path}.charts[{index}]");
                self.ignore_chart_options(&path, &chart);

                if chart.name.is_empty() {
                    return Err(format!("{path} has no name"));
                }
                self.charts.push(Chart {
                    repository: repository.url.clone(),
                    name: chart.name,
                    version: chart.version.0,
                    values: chart.values,
                });
            }
        }

        for (index, chart) in helm.local.into_iter().enumerate() {
            let path = format!("mirror.helm.local[{index}]");
            self.ignore_chart_options(&path, &chart);
            self.ignore(&format!("{path}.values"), &chart.values, "they are read only for a chart of a repository");

            if chart.path.is_empty() {
                return Err(format!("{path} has no path"));
            }
            self.local_charts.push(chart.path.into());
        }
        Ok(())
    }

    fn ignore_chart_options(&mut self, path: &str, chart: &file::Chart) {
        self.ignore(&format!("{path}.imagePaths"), &chart.image_paths, "every pod template is searched for images");
        self.ignore(&format!("{path}.valuesFiles"), &chart.values_files, "no file of values is read");
    }
}

fn catalog_image(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("it is missing".into());
    }
    if text.starts_with("oci:") {
        return Err(format!("{text} is an OCI layout on disk, which cannot be read; push it to a registry"));
    }

    let image = without_scheme(text.trim());
    image.parse::<Reference>().map_err(|error| error.to_string())?;
    Ok(image.into())
}

fn check_target(repository: Option<&str>, tag: Option<&str>) -> Result<(), String> {
    let is_valid = |reference: String| reference.parse::<Reference>().is_ok();

    if let Some(repository) = repository
        && (repository.contains([':', '@']) || !is_valid(format!("localhost/{repository}")))
    {
        return Err(format!("targetCatalog: {repository:?} must be a path such as team/catalog, with no tag"));
    }
    if let Some(tag) = tag
        && (tag.contains([':', '@', '/']) || !is_valid(format!("localhost/catalog:{tag}")))
    {
        return Err(format!("targetTag: {tag:?} is no tag"));
    }
    Ok(())
}

/// Both bounds are included, and so are the pre-releases between them.
fn range(path: &str, lowest: &Text, highest: &Text) -> Result<Option<Versions>, String> {
    let bound = |key: &str, Text(text): &Text| match text {
        Some(text) => lenient_version(text).map(Some).ok_or(format!("{path}.{key}: {text:?} is no version")),
        None => Ok(None),
    };

    let text = match (bound("minVersion", lowest)?, bound("maxVersion", highest)?) {
        (None, None) => return Ok(None),
        (Some(lowest), None) => format!(">={lowest}"),
        (None, Some(highest)) => format!("<={highest}"),
        (Some(lowest), Some(highest)) if lowest.cmp_precedence(&highest).is_gt() => {
            return Err(format!("{path}: minVersion {lowest} is above maxVersion {highest}"));
        }
        (Some(lowest), Some(highest)) => format!(">={lowest} <={highest}"),
    };
    Range::blang(&text).map(|range| Some(Versions::Range(range))).map_err(|cause| format!("{path}: {cause}"))
}
