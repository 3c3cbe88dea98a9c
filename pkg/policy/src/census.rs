//! The installs of a cluster, through either API, and the one on whose behalf a decision is made.

use std::sync::Arc;

use olm_api::{
    ClusterExtension, Csv, Gvk, Key, Meta,
    builtin::Crd,
    extension::{ADOPTS, OWNER_NAME},
    field, kind, labels,
};
use olm_catalog::{Version, lenient_version, property};
use olm_render::crd::installed_alongside;
use olm_resolver::Installed;

use crate::ownership::Holder;

/// The install that wants to write or remove something.
#[derive(Clone, Debug)]
pub struct Claimant {
    pub api: Api,
    /// Where the operator runs.
    pub namespace: String,
    /// The name of the bundle, which is also that of its CSV.
    pub bundle: String,
    /// Empty for a CSV that was applied by hand.
    pub package: String,
    pub version: Option<Version>,
}

#[derive(Clone, Debug)]
pub enum Api {
    V0 {
        /// The name of the CSV that this one takes over from.
        replaces: String,
    },
    V1 {
        /// The value of the label by which the extension's objects name it.
        owner_label: String,
        /// The CSV that the extension was migrated from, if it was.
        adopts: Option<Key>,
    },
}

impl Claimant {
    pub fn of_csv(csv: &Csv) -> Self {
        let installed = Installed::of(csv, None);

        Self {
            api: Api::V0 { replaces: field::text(&csv.spec.replaces).to_owned() },
            namespace: csv.metadata.namespace.clone(),
            bundle: installed.name,
            package: installed.package,
            version: installed.version,
        }
    }

    /// For a CSV of which only the name is known.
    pub fn of_csv_key(csv: &Key) -> Self {
        Self {
            api: Api::V0 { replaces: String::new() },
            namespace: csv.namespace.clone(),
            bundle: csv.name.clone(),
            package: String::new(),
            version: None,
        }
    }

    pub fn of_extension(extension: &ClusterExtension, bundle: &str, version: &str) -> Self {
        let namespace = extension.spec.namespace.clone();
        let adopts = extension.metadata.annotations.get(ADOPTS).map(|csv| Key::new(&namespace, csv));

        Self {
            api: Api::V1 { owner_label: owner_label(extension), adopts },
            namespace,
            bundle: bundle.into(),
            package: extension.package().into(),
            version: lenient_version(version),
        }
    }

    pub fn is_extension(&self) -> bool {
        matches!(self.api, Api::V1 { .. })
    }

    /// Whether an object's label names this extension.
    pub fn is_named_by(&self, object: &Meta) -> bool {
        matches!(&self.api, Api::V1 { owner_label, .. } if object.label(OWNER_NAME) == owner_label)
    }
}

fn owner_label(extension: &ClusterExtension) -> String {
    extension.owner_labels().remove(OWNER_NAME).unwrap_or_default()
}

/// The CSVs that an object's references, labels and annotations name. They need not exist any more.
pub fn named_csvs(object: &Meta) -> Vec<Key> {
    let mut named = object.owners(&kind::CSV);
    named.extend(labels::owner(object, &kind::CSV));
    named.extend(installed_alongside(&object.annotations));
    named
}

/// The installs that exist. It may leave out those that have nothing to do with the object in question.
#[derive(Clone, Default)]
pub struct Census {
    /// Without copies.
    pub csvs: Vec<Arc<Csv>>,
    pub extensions: Vec<Arc<ClusterExtension>>,
}

impl Census {
    pub fn csv(&self, key: &Key) -> Option<&Arc<Csv>> {
        self.csvs.iter().find(|csv| csv.metadata.namespace == key.namespace && csv.metadata.name == key.name)
    }

    /// The extension that an object's label names.
    pub fn extension_of(&self, object: &Meta) -> Option<&Arc<ClusterExtension>> {
        let label = object.labels.get(OWNER_NAME)?;
        self.extensions.iter().find(|extension| owner_label(extension) == *label)
    }

    /// Whether `ancestor` is reached by following `replaces` from the CSV named `start`, which itself counts.
    fn leads_to(&self, namespace: &str, start: &str, ancestor: &str) -> bool {
        let mut name = start;

        // CSVs may replace each other in a circle, so the walk is bounded.
        for _ in 0..=self.csvs.len() {
            if name == ancestor {
                return true;
            }
            match self.csv(&Key::new(namespace, name)) {
                Some(csv) => name = field::text(&csv.spec.replaces),
                None => return false,
            }
        }
        false
    }

    /// Whether a CSV is the claimant, an earlier or later version of it, or the one that it is taking over.
    pub fn is_same_install(&self, claimant: &Claimant, csv: &Key) -> bool {
        match &claimant.api {
            Api::V1 { adopts, .. } => adopts.as_ref() == Some(csv),
            Api::V0 { replaces } => {
                let is_earlier = || self.leads_to(&csv.namespace, replaces, &csv.name);
                let is_same_or_later = || self.leads_to(&csv.namespace, &csv.name, &claimant.bundle);

                csv.namespace == claimant.namespace && (is_same_or_later() || is_earlier())
            }
        }
    }

    /// Whether an extension is the claimant, or is handing its operator over to the claimant.
    pub fn is_same_extension(&self, claimant: &Claimant, extension: &ClusterExtension) -> bool {
        match &claimant.api {
            Api::V1 { owner_label: own, .. } => owner_label(extension) == *own,
            Api::V0 { .. } => extension.hands_over() && extension.spec.namespace == claimant.namespace,
        }
    }

    /// The census once an install has gone.
    pub fn without(&self, gone: &Claimant) -> Self {
        let mut rest = self.clone();

        rest.csvs.retain(|csv| !self.is_same_install(gone, &csv.metadata.key()));
        rest.extensions.retain(|extension| !self.is_same_extension(gone, extension));
        rest
    }

    /// The installs other than the claimant that provide or require a CRD.
    pub fn other_users(&self, claimant: &Claimant, crd: &Crd) -> Vec<Holder> {
        let mut users = Vec::new();
        let brought_by = named_csvs(&crd.metadata);

        for csv in &self.csvs {
            let key = csv.metadata.key();
            let definitions = &csv.spec.customresourcedefinitions;
            let mut listed = definitions.owned.iter().chain(&definitions.required);
            let uses_crd = brought_by.contains(&key) || listed.any(|api| api.name == crd.metadata.name);

            if uses_crd && !csv.metadata.is_deleting() && !self.is_same_install(claimant, &key) {
                users.push(Holder::Csv(key));
            }
        }

        for extension in &self.extensions {
            let is_other = !extension.metadata.is_deleting() && !self.is_same_extension(claimant, extension);

            if is_other && extension_uses(extension, crd) {
                users.push(Holder::Extension(extension.metadata.name.clone()));
            }
        }
        users
    }
}

fn extension_uses(extension: &ClusterExtension, crd: &Crd) -> bool {
    if crd.metadata.label(OWNER_NAME) == owner_label(extension) {
        return true;
    }

    let Some(installed) = Installed::of_bundle_status(extension) else {
        return false;
    };
    let provided = property::values::<Gvk>(&installed.properties, property::GVK);
    let required = property::values::<Gvk>(&installed.properties, property::GVK_REQUIRED);

    provided.chain(required).any(|api| api.group == crd.spec.group && api.kind == crd.spec.names.kind)
}
