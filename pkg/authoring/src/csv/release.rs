//! One version of a package, in the nested layout of package manifests:
//!
//! ```text
//! PACKAGE/PACKAGE.package.yaml
//! PACKAGE/VERSION/PACKAGE.vVERSION.clusterserviceversion.yaml, with its CRDs beside it
//! ```

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use olm_api::{Json, json};
use serde_json::{Value, json};

use super::{Generated, Input, file_name, generate, name};
use crate::files::{self, Draft, Output};

pub struct Release<'a> {
    pub package: &'a str,
    pub version: &'a str,
    /// An earlier version to start from, and to replace.
    pub from_version: Option<&'a str>,
    /// The channel whose head it becomes, if not the default channel.
    pub channel: Option<&'a str>,
    pub is_default_channel: bool,
    /// Whether the manifests that are beside the CSV already are rewritten.
    pub update_crds: bool,
}

impl Release<'_> {
    /// The files of this version, in the folder of packages at `root`.
    pub fn draft(&self, objects: &[Value], root: &Path) -> Result<Draft> {
        ensure!(self.channel != Some(""), "--csv-channel is empty");
        let folder = root.join(self.package);

        let Generated { csv, others, warnings } = self.generate_csv(objects, &folder)?;
        let mut draft = Draft { files: Output::default(), warnings };
        draft.files.add_yaml(self.csv_path(&folder, self.version), &csv)?;

        let package_path = folder.join(format!("{}.package.yaml", self.package));
        let before = files::existing(&package_path)?;
        let after = self.package_file(before.clone(), name(&csv));
        draft.warnings.extend(lost_upgrade_paths(&before, &after, &csv));
        draft.files.add_yaml(package_path, &after)?;

        for object in &others {
            let path = folder.join(self.version).join(file_name(object));

            // A catalog cannot load a CSV without its CRDs, so those that are missing are always written.
            if self.update_crds || !path.exists() {
                draft.files.add_yaml(path, object)?;
            } else if files::existing(&path)? != *object {
                draft
                    .warnings
                    .push(format!("{} differs from the project's; --update-crds rewrites it", path.display()));
            }
        }
        Ok(draft)
    }

    fn csv_path(&self, folder: &Path, version: &str) -> PathBuf {
        folder.join(version).join(format!("{}.v{version}.clusterserviceversion.yaml", self.package))
    }

    /// The base is this version's own CSV if it has been written before, or else that of the earlier version.
    fn generate_csv(&self, objects: &[Value], folder: &Path) -> Result<Generated> {
        let input = Input { package: self.package, version: self.version, objects, extra_accounts: &[] };
        let mut base = files::existing(&self.csv_path(folder, self.version))?;
        let Some(from_version) = self.from_version else {
            return generate(&input, base);
        };
        ensure!(from_version != self.version, "--from-version must differ from --csv-version");

        let earlier_path = self.csv_path(folder, from_version);
        let earlier = files::existing(&earlier_path)?;
        ensure!(earlier.is_object(), "--from-version {from_version}: {} does not exist", earlier_path.display());

        let replaces = name(&earlier).to_owned();
        if base.is_null() {
            base = earlier;
            base.slot(&["spec"]).unset("skips");
        }

        let mut generated = generate(&input, base)?;
        *generated.csv.slot(&["spec", "replaces"]) = replaces.into();
        Ok(generated)
    }

    /// Makes a CSV the head of its channel. Names are read as any scalar, since YAML takes `4.1` for a number.
    fn package_file(&self, mut file: Value, csv_name: &str) -> Value {
        *file.slot(&["packageName"]) = self.package.into();

        let default_channel = json::scalar_text(&file["defaultChannel"]);
        let channel = match self.channel {
            Some(channel) => channel,
            None if default_channel.is_empty() => "alpha",
            None => &default_channel,
        };

        let channels = file.slot(&["channels"]).items();
        channels.retain(|listed| json::scalar_text(&listed["name"]) != channel);
        channels.push(json!({"name": channel, "currentCSV": csv_name}));
        channels.sort_by_key(|listed| json::scalar_text(&listed["name"]));

        if self.is_default_channel || default_channel.is_empty() {
            *file.slot(&["defaultChannel"]) = channel.into();
        }
        file
    }
}

/// Warns of a head that the new CSV pushes out of its channel and does not replace.
fn lost_upgrade_paths(package_before: &Value, package_after: &Value, csv: &Value) -> Vec<String> {
    let new_head = name(csv);

    let mut warnings = Vec::new();
    for channel in package_before.list("/channels") {
        let old_head = channel.text("/currentCSV");
        let has_moved = !package_after.list("/channels").contains(channel) && old_head != new_head;

        if has_moved && old_head != csv.text("/spec/replaces") {
            warnings.push(format!(
                "{old_head} was the channel's head, and {new_head} does not replace it; \
                 give --from-version to keep an upgrade path"
            ));
        }
    }
    warnings
}
