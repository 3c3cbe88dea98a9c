//! The Subscription or ClusterExtension that installs exactly the version that an operator has now.

use std::collections::BTreeSet;

use olm_api::{ClusterExtension, Subscription, extension::Dependencies, field, installplan::Approval, json, kind};
use olm_catalog::lenient_version;
use serde_json::Value;

use super::portable;
use crate::{OlmApi, installed::Installed, packages::Listed};

#[derive(Default)]
pub(super) struct Pinned {
    pub manifest: Option<Value>,
    /// Each follows the operator's title in a sentence.
    pub warnings: Vec<String>,
}

/// What makes a catalog give one bundle and no other.
struct Pin {
    bundle: String,
    /// Without build metadata, which a pin passes over.
    version: String,
    /// The other bundles of that version.
    rebuilds: BTreeSet<String>,
    /// A channel that has the bundle, if those that are followed do not.
    channel: Option<String>,
}

fn without_build(version: &str) -> &str {
    version.split_once('+').map_or(version, |(version, _build)| version)
}

impl Pin {
    fn of(install: &Installed, listed: Option<&Listed>) -> Option<Self> {
        let bundle = install.csv.clone()?;
        let version = without_build(&lenient_version(field::text(&install.version))?.to_string()).to_owned();
        let channels = listed.map(|listed| listed.channels.as_slice()).unwrap_or_default();

        let entries = channels.iter().flat_map(|channel| &channel.entries);
        let rebuilds = entries.filter(|entry| entry.name != bundle && without_build(&entry.version) == version);
        let rebuilds = rebuilds.map(|entry| entry.name.clone()).collect();

        let followed = install.followed_channels();
        let holding = channels.iter().filter(|channel| channel.entries.iter().any(|entry| entry.name == bundle));
        let holding: Vec<&String> = holding.map(|channel| &channel.name).collect();
        let is_followed = followed.is_empty() || holding.iter().any(|name| followed.contains(name));
        let channel = holding.first().filter(|_| !is_followed).map(ToString::to_string);

        Some(Self { bundle, version, rebuilds, channel })
    }

    /// The bundles that must not run. The installed one may be listed here, after a rollback that was refused.
    fn rejected(&self, listed: &[String]) -> Vec<String> {
        let mut rejected = self.rebuilds.clone();

        rejected.extend(listed.iter().filter(|name| **name != self.bundle).cloned());
        Vec::from_iter(rejected)
    }
}

/// `providers` are the operators that meet the install's dependencies.
pub(super) fn pin(install: &Installed, providers: &[&Installed], listed: Option<&Listed>) -> Pinned {
    let left_out = |why: &str| Pinned { manifest: None, warnings: vec![format!("is left out, as {why}")] };
    let Some(pin) = Pin::of(install, listed) else {
        return left_out("it has no version to pin it to");
    };

    let mut pinned = match (&install.subscription, &install.extension) {
        (Some(subscription), _) if !subscription.metadata.is_deleting() => {
            of_subscription(subscription, &pin, providers)
        }
        (_, Some(extension)) if !extension.metadata.is_deleting() => of_extension(extension, &pin, providers),
        (None, None) => return left_out("it came from no catalog"),
        _ => return left_out("it is being removed"),
    };

    let is_from_catalog = install.extension.as_ref().is_none_or(|extension| extension.chart().is_none());
    if is_from_catalog && !listed.is_some_and(|listed| listed.has_bundle(&pin.bundle)) {
        pinned
            .warnings
            .push("may not install elsewhere, as its catalog cannot be read or no longer has that version".into());
    }
    if let Some(channel) = &pin.channel {
        pinned.warnings.push(format!("is exported with channel {channel}, as its own does not have that version"));
    }
    if !install.runs {
        pinned.warnings.push(format!("is not running here: {}", install.detail()));
    }
    pinned
}

fn of_subscription(subscription: &Subscription, pin: &Pin, providers: &[&Installed]) -> Pinned {
    let mut spec = subscription.spec.clone();
    let mut warnings = Vec::new();

    spec.version = Some(pin.version.clone());
    spec.starting_csv = None;
    spec.rejected_csvs = pin.rejected(&spec.rejected_csvs);
    spec.channel = pin.channel.clone().or(spec.channel);

    // No manifest can approve a plan that does not exist yet, and a plan that waits holds its whole namespace.
    if spec.is_manual() {
        spec.install_plan_approval = Some(Approval::Automatic);
        warnings.push(
            "is exported with Automatic approval, so that it installs; its pin holds it in place of Manual".into(),
        );
    }

    let is_elsewhere =
        |provider: &&&Installed| provider.api == OlmApi::V1 || provider.namespace != subscription.metadata.namespace;
    for provider in providers.iter().filter(is_elsewhere) {
        let title = provider.title();
        warnings
            .push(format!("needs {title}, which must run on the other cluster first, or it gets a copy of its own"));
    }

    Pinned {
        manifest: Some(portable::manifest(&kind::SUBSCRIPTION, &subscription.metadata, json::of(&spec))),
        warnings,
    }
}

fn of_extension(extension: &ClusterExtension, pin: &Pin, providers: &[&Installed]) -> Pinned {
    let mut spec = extension.spec.clone();
    let mut warnings = Vec::new();

    match &mut spec.source.chart {
        Some(chart) => chart.version = Some(pin.version.clone()),
        None => spec.source.catalog.version = Some(pin.version.clone()),
    }
    if let Some(channel) = &pin.channel {
        spec.source.catalog.channels = vec![channel.clone()];
    }
    spec.rejected_csvs = pin.rejected(&spec.rejected_csvs);
    spec.approved_csvs = if spec.is_manual() { vec![pin.bundle.clone()] } else { Vec::new() };

    if let Some(install) = &mut spec.install
        && install.dependencies == Some(Dependencies::Install)
        && providers.iter().any(|provider| provider.api == OlmApi::V0)
    {
        install.dependencies = Some(Dependencies::Require);
        warnings.push(
            "is exported with `dependencies: Require`, so that it waits for the Subscription that it needs".into(),
        );
    }

    Pinned {
        manifest: Some(portable::manifest(&kind::CLUSTER_EXTENSION, &extension.metadata, json::of(&spec))),
        warnings,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object;

    fn subscribed(version: &str, spec: &Value) -> Installed {
        Installed {
            csv: Some(format!("db.v{version}")),
            version: Some(version.into()),
            runs: true,
            subscription: Some(object(json!({"metadata": {"name": "db", "namespace": "db"}, "spec": spec}))),
            ..Installed::default()
        }
    }

    fn catalog() -> Listed {
        let entry = |version| json!({"name": format!("db.v{version}"), "version": version});

        object(json!({"channels": [
            {"name": "fast", "entries": [entry("2.0.0")]},
            {"name": "slow", "entries": [entry("1.0.0+2"), entry("1.0.0+1")]},
        ]}))
    }

    #[test]
    fn the_pin_leads_to_the_installed_bundle_whatever_the_spec_said() {
        let spec =
            json!({"channel": "fast", "version": "2.x", "startingCSV": "db.v0.1.0", "rejectedCSVs": ["db.v1.0.0+1"]});
        let pinned = pin(&subscribed("1.0.0+1", &spec), &[], Some(&catalog()));

        let expected = json!({"channel": "slow", "version": "1.0.0", "rejectedCSVs": ["db.v1.0.0+2"]});
        assert_eq!(pinned.manifest.unwrap()["spec"], expected);
        assert_eq!(pinned.warnings, ["is exported with channel slow, as its own does not have that version"]);
    }

    #[test]
    fn a_version_that_has_left_its_catalog_is_exported_with_a_warning() {
        let pinned = pin(&subscribed("0.1.0", &json!({})), &[], Some(&catalog()));

        assert_eq!(pinned.manifest.unwrap()["spec"], json!({"version": "0.1.0"}));
        assert!(pinned.warnings[0].contains("no longer has that version"));
    }
}
