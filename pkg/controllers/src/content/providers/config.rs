//! The kubelet's `CredentialProviderConfig`. Fields that are not known here are passed over.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use olm_api::{Json, json};
use olm_catalog::document;
use olm_runtime::GoDuration;
use serde::Deserialize;

const KIND: &str = "CredentialProviderConfig";
/// The versions of the exchange with a plugin. They have the same fields.
const API_VERSIONS: [&str; 3] = [
    "credentialprovider.kubelet.k8s.io/v1",
    "credentialprovider.kubelet.k8s.io/v1beta1",
    "credentialprovider.kubelet.k8s.io/v1alpha1",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Provider {
    /// The name of the plugin's file.
    pub name: String,
    pub match_images: Vec<String>,
    pub default_cache_duration: GoDuration,
    pub api_version: String,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Variable>>,
    pub token_attributes: Option<TokenAttributes>,
}

#[derive(Deserialize)]
pub(super) struct Variable {
    pub name: String,
    #[serde(default)]
    pub value: String,
}

/// Asks that the plugin is given a token of the ServiceAccount on whose behalf it runs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TokenAttributes {
    pub service_account_token_audience: String,
    pub require_service_account: bool,
    pub required_service_account_annotation_keys: Vec<String>,
    pub optional_service_account_annotation_keys: Vec<String>,
}

/// Reads one file, or the JSON and YAML files of a folder in the order of their names.
pub(super) fn read(path: &Path) -> Result<Vec<Provider>> {
    let mut providers = Vec::new();

    if path.is_dir() {
        for file in files_in(path)? {
            providers.extend(parse(&document::text(&file)?).with_context(|| file.display().to_string())?);
        }
    } else {
        providers = parse(&document::text(path)?)?;
    }

    check(&providers)?;
    Ok(providers)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();

    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| ["json", "yaml", "yml"].iter().any(|known| extension == *known)) {
            files.push(path);
        }
    }

    files.sort();
    Ok(files)
}

fn parse(text: &str) -> Result<Vec<Provider>> {
    let config = document::all("", text.as_bytes())?.pop().unwrap_or_default();
    ensure!(config.text("/kind") == KIND, "it is not a {KIND}");

    json::decode(&config["providers"]).context("its providers are malformed")
}

fn check(providers: &[Provider]) -> Result<()> {
    ensure!(!providers.is_empty(), "it has no providers");
    let mut names = HashSet::new();

    for Provider { name, match_images, api_version, .. } in providers {
        let is_file_name = Path::new(name).file_name().is_some_and(|file_name| file_name == name.as_str());

        ensure!(is_file_name, "provider {name:?} must be named as its file in the folder of plugins");
        ensure!(names.insert(name), "provider {name} is listed twice");
        ensure!(!match_images.is_empty(), "provider {name} has no matchImages");
        ensure!(API_VERSIONS.contains(&api_version.as_str()), "provider {name} needs apiVersion {}", API_VERSIONS[0]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
  - name: ecr
    matchImages: ['*.dkr.ecr.*.amazonaws.com']
    defaultCacheDuration: 12h
    apiVersion: credentialprovider.kubelet.k8s.io/v1
    args:
";

    fn read_folder(files: &[(&str, &str)]) -> Result<Vec<Provider>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        read(folder.path())
    }

    #[test]
    fn a_folder_is_read_in_order() {
        let other = CONFIG.replace("name: ecr", "name: acr");
        let providers = read_folder(&[("2.yml", &other), ("1.yaml", CONFIG), ("README", "{")]).unwrap();

        let names: Vec<_> = providers.iter().map(|provider| provider.name.as_str()).collect();
        assert_eq!(names, ["ecr", "acr"]);
        assert_eq!(providers[0].default_cache_duration, GoDuration::secs(12 * 3600));
    }

    #[test]
    fn a_wrong_config_is_refused_with_its_cause() {
        let cases = [
            ("kind: Credential", "kind: Other", "it is not a CredentialProviderConfig"),
            ("name: ecr", "name: ../ecr", "must be named as its file"),
            ("matchImages", "images", "has no matchImages"),
            ("12h", "soon", "invalid duration"),
            ("credentialprovider.", "", "needs apiVersion"),
        ];

        for (right, wrong, cause) in cases {
            let error = read_folder(&[("a.yaml", &CONFIG.replace(right, wrong))]).err().unwrap();
            assert!(format!("{error:#}").contains(cause), "{error:#}");
        }
        assert!(read_folder(&[("a.yaml", CONFIG), ("b.yaml", CONFIG)]).is_err());
    }
}
