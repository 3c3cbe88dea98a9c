//! Reads what a cluster runs from the output of `kubectl olm export`.
//!
//! An export pins each Subscription and ClusterExtension to its installed version. The objects as `kubectl get` prints
//! them will do as well, since their status names the installed bundle. That serves a cluster that runs upstream OLM.

use std::io::Read;

use olm_api::{ClusterExtension, Json, Subscription, json, kind};
use olm_catalog::{Version, document, lenient_version};
use olm_client::export::MIRROR_OF;
use olm_policy::images::title;
use serde_json::Value;

use super::Error;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Export {
    /// The operators that come from catalogs.
    pub installed: Vec<Installed>,
    /// The charts that ClusterExtensions name directly.
    pub charts: Vec<Chart>,
    /// The CatalogSources and ClusterCatalogs that have an image.
    pub catalogs: Vec<Catalog>,
    pub notes: Vec<String>,
}

/// A catalog as the far side knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    pub name: String,
    /// For a smaller catalog, it is the image that this was cut from.
    pub image: String,
}

/// An operator on the far side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    pub package: String,
    pub version: Version,
    /// The name of its bundle, if that is known.
    pub bundle: Option<String>,
    /// The channels that it follows. With none, it follows all.
    pub channels: Vec<String>,
    /// The names of the bundles that it must not run.
    pub rejected: Vec<String>,
}

/// A Helm chart that is in no catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chart {
    /// `https://…` or `oci://…`, without the chart's name.
    pub repository: String,
    pub name: String,
    /// A version or a range. With none, the newest is meant.
    pub version: Option<String>,
    /// The values to render it with, which can change its images. They are null if there are none.
    pub values: Value,
}

/// Errors call the file by its `name`.
pub fn read(name: &str, reader: impl Read) -> Result<Export, Error> {
    let invalid = |cause: String| olm_catalog::Error::new(name, cause);
    let documents = document::all(name, reader)?;
    let objects = documents.iter().flat_map(|document| document.list("/items").iter().chain([document]));

    let mut export = Export::default();
    let mut strangers = Vec::new();
    for object in objects {
        match object.text("/kind") {
            "" => {
                let cause = "a document is no Kubernetes object; give the output of `kubectl olm export`";
                return Err(invalid(cause.into()).into());
            }
            _ if is_of(object, &kind::SUBSCRIPTION) => export.add_subscription(object).map_err(invalid)?,
            _ if is_of(object, &kind::CLUSTER_EXTENSION) => export.add_extension(object).map_err(invalid)?,
            _ if is_of(object, &kind::CATALOG_SOURCE) => export.add_catalog(object, "/spec/image"),
            _ if is_of(object, &kind::CLUSTER_CATALOG) => export.add_catalog(object, "/spec/source/image/ref"),
            "List" | "Namespace" | "OperatorGroup" => {}
            _ => strangers.push(title(object)),
        }
    }

    // A file that is empty by mistake must not pass for a cluster on which nothing can be stranded.
    if export.installed.is_empty() && export.charts.is_empty() && export.notes.is_empty() {
        let cause = "it has no Subscription and no ClusterExtension; give the output of `kubectl olm export`";
        return Err(invalid(cause.into()).into());
    }

    // One of these may be a Subscription with a slip in its kind, whose operator would be stranded without a word.
    export
        .notes
        .extend(strangers.iter().map(|object| format!("{object} is passed over, as an export has no such kind")));
    Ok(export)
}

/// Other projects have kinds of the same names.
fn is_of(object: &Value, kind: &olm_api::Kind) -> bool {
    let group_of = |api_version: &str| api_version.split('/').next().map(String::from);

    object.text("/kind") == kind.kind && group_of(object.text("/apiVersion")) == group_of(&kind.api_version)
}

impl Export {
    fn add_catalog(&mut self, object: &Value, image_pointer: &str) {
        let source = object["metadata"]["annotations"][MIRROR_OF].as_str();
        let image = source.unwrap_or(object.text(image_pointer));
        let catalog = Catalog { name: object.text("/metadata/name").into(), image: image.into() };

        if !catalog.image.is_empty() {
            self.catalogs.push(catalog);
        }
    }

    fn add_subscription(&mut self, object: &Value) -> Result<(), String> {
        let Subscription { spec, status, .. } = decode(object)?;
        if spec.name.is_empty() {
            return Err(format!("{} has no spec.name", title(object)));
        }

        let bundle = status.installed_csv.filter(|name| !name.is_empty());
        let version = bundle.as_deref().and_then(version_in_name).or_else(|| exact(spec.version.as_deref()?));
        let Some(version) = version else {
            self.note_unknown_version(object);
            return Ok(());
        };

        let channels = Vec::from_iter(spec.channel.filter(|channel| !channel.is_empty()));
        self.installed.push(Installed { package: spec.name, version, bundle, channels, rejected: spec.rejected_csvs });
        Ok(())
    }

    fn add_extension(&mut self, object: &Value) -> Result<(), String> {
        let extension: ClusterExtension = decode(object)?;
        if extension.package().is_empty() {
            return Err(format!("{} names no package and no chart", title(object)));
        }

        let running = extension.status.install.as_ref().map(|install| &install.bundle);
        if let Some(chart) = extension.chart() {
            let version = running.map(|bundle| bundle.version.clone()).or_else(|| chart.version.clone());
            let values = object["spec"]["config"]["inline"].clone();
            if !object.list("/spec/config/valuesFrom").is_empty() {
                let extension = title(object);
                self.notes.push(format!("{extension} takes values from other objects, whose images may be missed"));
            }

            self.charts.push(Chart { repository: chart.repository.clone(), name: chart.name.clone(), version, values });
            return Ok(());
        }

        let version = running.and_then(|bundle| lenient_version(&bundle.version)).or_else(|| exact(extension.pin()?));
        let Some(version) = version else {
            self.note_unknown_version(object);
            return Ok(());
        };

        self.installed.push(Installed {
            package: extension.package().into(),
            version,
            bundle: running.map(|bundle| bundle.name.clone()),
            channels: extension.spec.source.catalog.channels.clone(),
            rejected: extension.spec.rejected_csvs.clone(),
        });
        Ok(())
    }

    fn note_unknown_version(&mut self, object: &Value) {
        self.notes.push(format!("{} is passed over, as it does not say which version is installed", title(object)));
    }
}

fn decode<T: serde::de::DeserializeOwned>(object: &Value) -> Result<T, String> {
    let mut object = object.clone();
    json::drop_nulls(&mut object);

    serde_path_to_error::deserialize(&object).map_err(|error| format!("{}: {error}", title(&object)))
}

/// The version of a pin that allows only one.
fn exact(pin: &str) -> Option<Version> {
    pin.trim().trim_start_matches(['=', 'v']).parse().ok()
}

/// By convention, a bundle's name ends in its version, as in `etcd.v0.9.4` or `etcd.0.9.4`.
pub(super) fn version_in_name(bundle: &str) -> Option<Version> {
    let mut endings = bundle.match_indices(['.', '-']).map(|(index, _)| &bundle[index + 1..]);

    endings.find_map(exact)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CATALOG: &str = "apiVersion: operators.coreos.com/v1alpha1\nkind: CatalogSource\nmetadata: {name: hub}\n";
    const SUBSCRIPTION: &str = "apiVersion: operators.coreos.com/v1alpha1\nkind: Subscription\nmetadata: {name: db}\n";
    const EXTENSION: &str = "apiVersion: olm.operatorframework.io/v1\nkind: ClusterExtension\nmetadata: {name: web}\n";

    fn read_text(text: &str) -> Result<Export, String> {
        read("export.yaml", text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn pins_give_the_installed_versions() {
        let export = read_text(&format!(
            "kind: Namespace\n---\n{CATALOG}spec: {{image: 'a.io/index:1'}}\n---\n\
             {SUBSCRIPTION}spec: {{name: db, channel: stable, version: 1.2.0, rejectedCSVs: [db.v1.2.0+2]}}\n---\n\
             {EXTENSION}spec: {{source: {{catalog: {{packageName: web, version: 2.0.0}}}}}}\n---\n\
             {EXTENSION}spec: {{source: {{chart: {{repository: 'oci://a.io/charts', name: ui, version: 3.0.0}}}}, \
             config: {{configType: Inline, inline: {{replicas: 2}}}}}}\n"
        ))
        .unwrap();

        let db = Installed {
            package: "db".into(),
            version: Version::new(1, 2, 0),
            bundle: None,
            channels: vec!["stable".into()],
            rejected: vec!["db.v1.2.0+2".into()],
        };
        let web = Installed {
            package: "web".into(),
            version: Version::new(2, 0, 0),
            bundle: None,
            channels: Vec::new(),
            rejected: Vec::new(),
        };
        let ui = Chart {
            repository: "oci://a.io/charts".into(),
            name: "ui".into(),
            version: Some("3.0.0".into()),
            values: serde_json::json!({"replicas": 2}),
        };
        let catalogs = vec![Catalog { name: "hub".into(), image: "a.io/index:1".into() }];
        assert_eq!(export, Export { installed: vec![db, web], charts: vec![ui], catalogs, notes: Vec::new() });
    }

    #[test]
    fn the_status_of_a_live_object_outranks_its_pin() {
        let live =
            format!("{SUBSCRIPTION}spec: {{name: db, version: 2.0.0}}\nstatus: {{installedCSV: db-2.v1.0.0-rc.1}}");
        let list = format!("kind: List\nitems:\n- {}", live.replace('\n', "\n  "));

        let installed = &read_text(&list).unwrap().installed[0];
        assert_eq!(installed.version.to_string(), "1.0.0-rc.1");
        assert_eq!(installed.bundle.as_deref(), Some("db-2.v1.0.0-rc.1"));
    }

    #[test]
    fn a_range_is_not_taken_for_a_version() {
        let export = read_text(&format!("{SUBSCRIPTION}spec: {{name: db, version: '1.2'}}")).unwrap();

        assert_eq!(export.installed, []);
        assert_eq!(export.notes, ["Subscription/db is passed over, as it does not say which version is installed"]);
    }

    #[test]
    fn a_mistyped_kind_is_named() {
        let good = format!("{SUBSCRIPTION}spec: {{name: db, version: 1.2.0}}");
        let export = read_text(&format!("{good}\n---\n{}", good.replace("Subscription", "subscription"))).unwrap();

        assert_eq!(export.notes, ["subscription/db is passed over, as an export has no such kind"]);
    }

    #[test]
    fn a_file_that_is_no_export_is_refused() {
        let cases = [
            (String::new(), "it has no Subscription and no ClusterExtension"),
            ("apiVersion: messaging.knative.dev/v1\nkind: Subscription".into(), "it has no Subscription"),
            ("NAME VERSION".into(), "a document is no Kubernetes object"),
            (format!("{SUBSCRIPTION}spec: {{}}"), "Subscription/db has no spec.name"),
            (format!("{SUBSCRIPTION}spec: {{name: db, channel: 4.10}}"), "Subscription/db: spec.channel: invalid type"),
        ];

        for (text, cause) in cases {
            let error = read_text(&text).unwrap_err();
            assert!(error.starts_with(&format!("export.yaml: {cause}")), "{error}");
        }
    }
}
