//! Installs a Helm chart: the options that only a chart has, and the extension for one that is in no catalog.

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension,
    extension::{Config, ConfigType, SourceType, ValuesReference},
    field::non_empty,
    json,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Declaration, Order, Transaction, default_namespace, extension};
use crate::{
    Session,
    charts::{Reference, values},
    preview::{Action, Refused, refusing},
    words,
};

/// What the user asks of the install of a chart, beyond what they can ask of any.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartOptions {
    /// The name of the extension. The default is the chart's.
    #[serde(deserialize_with = "non_empty")]
    pub name: Option<String>,
    /// The default is the name of the extension.
    #[serde(deserialize_with = "non_empty")]
    pub release_name: Option<String>,
    pub values: Value,
    pub values_from: Vec<ValuesReference>,
    /// The Secret with the repository's login.
    #[serde(deserialize_with = "non_empty")]
    pub secret_name: Option<String>,
}

impl ChartOptions {
    /// `spec.config`, unless there are no values.
    pub(super) fn config(&self) -> Option<Config> {
        let has_inline = values::has_any(&self.values);
        if !has_inline && self.values_from.is_empty() {
            return None;
        }

        Some(Config {
            config_type: ConfigType::Inline,
            inline: if has_inline { self.values.clone() } else { Value::Null },
            values_from: self.values_from.clone(),
            ..Config::default()
        })
    }

    /// Fails if any is given, for the install of a bundle.
    pub fn check_unused(&self, package: &str) -> Result<(), Refused> {
        let unused = given(&[
            ("values (-f, --set)", values::has_any(&self.values)),
            ("--values-from or --set-from", !self.values_from.is_empty()),
            ("--name", self.name.is_some()),
            ("--release-name", self.release_name.is_some()),
            ("--repo-secret", self.secret_name.is_some()),
        ]);

        if unused.is_empty() {
            return Ok(());
        }
        Err(Refused::new(format!("{package} is a bundle, and only a Helm chart takes {unused}"), "leave that out"))
    }
}

/// The names of the options that are given, as a list.
fn given(options: &[(&str, bool)]) -> String {
    words::list(options.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| name))
}

/// Fails if an order has what means nothing for a chart.
pub(super) fn check_order(order: &Order, is_listed: bool) -> Result<(), Refused> {
    if order.watch.is_some() {
        return Err(Refused::new("a Helm chart takes no --watch", "its values say which namespaces it watches"));
    }
    if is_listed && order.chart.secret_name.is_some() {
        return Err(Refused::new("a chart of a catalog takes no --repo-secret", "its catalog has the login"));
    }
    if !is_listed && order.channel.is_some() {
        return Err(Refused::new("a chart's repository has no --channel", "choose among its versions with --version"));
    }
    Ok(())
}

fn chart_manifest(reference: &Reference, order: &Order) -> Result<Value> {
    check_order(order, false)?;
    let chart = reference.source(order.version.as_deref(), order.chart.secret_name.as_deref())?;

    let spec = json!({"source": {"sourceType": SourceType::Chart, "chart": chart}});
    Ok(extension::manifest_with(spec, &reference.name, order))
}

fn namespace_for(reference: &Reference, order: &Order) -> String {
    order.namespace.clone().unwrap_or_else(|| default_namespace(&reference.name, ""))
}

/// The manifests that install a chart. Nothing is asked of the cluster or of the repository.
pub fn declare_chart(reference: &Reference, order: &Order) -> Result<Declaration> {
    let manifest =
        chart_manifest(reference, order).map_err(|error| refusing(Action::Install, &reference.name, error))?;

    Ok(extension::declaration(manifest, &namespace_for(reference, order), order))
}

impl Session {
    /// As [`Self::plan_install`], for a chart that is in no catalog.
    pub async fn plan_chart(&self, reference: &Reference, order: &Order) -> Result<Transaction> {
        let outcome = self.plan_chart_extension(reference, order).await;

        let transaction = outcome.map_err(|error| refusing(Action::Install, &reference.name, error))?;
        self.with_rights_checked(transaction).await
    }

    async fn plan_chart_extension(&self, reference: &Reference, order: &Order) -> Result<Transaction> {
        let manifest = chart_manifest(reference, order)?;
        let mut extension: ClusterExtension = json::decode(&manifest)?;
        extension.spec.namespace = namespace_for(reference, order);

        let view = self.view(&self.namespace).await?;
        let mut transaction = self.place_extension(manifest, &extension, Vec::new(), order, &view).await?;
        transaction.chart = true;
        if transaction.resumes {
            return Ok(transaction);
        }

        let (preview, rendering) = self.preview_chart(&extension, None, &view).await?;
        if rendering.is_none() {
            self.check_storable(&extension).await?;
        }
        Ok(Transaction { preview, rendering, ..transaction })
    }

    /// The daemon checks this when it renders a chart. Without that, a namespace could be made for nothing.
    async fn check_storable(&self, extension: &ClusterExtension) -> Result<()> {
        match self.client.dry_run().create(&olm_api::kind::CLUSTER_EXTENSION, extension).await {
            Err(error) if error.is_invalid() || error.is_unknown_kind() => {
                bail!(Refused::new(error, "if that is no mistake of yours, install or update OLM's CRDs and daemon"))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    fn declared(order: Value) -> Result<Vec<Value>> {
        let reference = Reference::parse("oci://example.com/charts/db", None)?.unwrap();

        Ok(declare_chart(&reference, &object(order))?.manifests)
    }

    #[test]
    fn a_declaration_has_all_that_was_asked_for_and_keeps_a_null() {
        let values_from = json!([{"kind": "Secret", "name": "db-values"}]);
        let chart =
            json!({"name": "main", "values": {"probe": null}, "valuesFrom": values_from, "secretName": "login"});

        let manifests = declared(json!({"version": "~1.2", "manual": true, "chart": chart})).unwrap();

        let source =
            json!({"repository": "oci://example.com/charts", "name": "db", "version": "~1.2", "secretName": "login"});
        let spec = json!({
            "namespace": "db",
            "source": {"sourceType": "Chart", "chart": source},
            "config": {"configType": "Inline", "inline": {"probe": null}, "valuesFrom": values_from},
            "approval": "Manual",
        });
        assert_eq!(manifests[0]["kind"], "Namespace");
        assert_eq!(manifests[1]["metadata"], json!({"name": "main"}));
        assert_eq!(manifests[1]["spec"], spec);
    }

    #[test]
    fn options_that_mean_nothing_are_refused_by_name() {
        for (order, expected) in [(json!({"watch": []}), "--watch"), (json!({"channel": "stable"}), "--channel")] {
            let refusal = declared(order).unwrap_err().to_string();
            assert!(refusal.contains(expected), "{refusal}");
        }

        let options: ChartOptions = object(json!({"values": {"a": 1}, "releaseName": "db"}));
        let refused = options.check_unused("db").unwrap_err();
        assert_eq!(refused.cause, "db is a bundle, and only a Helm chart takes values (-f, --set) and --release-name");
    }
}
