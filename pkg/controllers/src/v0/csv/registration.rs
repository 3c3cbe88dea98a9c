//! Tells the API server to call an operator: its admission webhooks, its conversion webhooks and its APIServices.

use anyhow::{Result, bail};
use olm_api::{Csv, Json, Key, OperatorGroup, builtin::Whole, csv::WebhookType, field, json, kind, labels};
use olm_render::serving;
use olm_runtime::Store;

use super::{Context, certificates::Certificates};
use crate::{
    cluster::index::owned_by,
    install::{Installer, Origin},
};

pub(super) async fn ensure(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
) -> Result<()> {
    ensure_admission(&context.validating_webhooks, installer, csv, group, certificates).await?;
    ensure_admission(&context.mutating_webhooks, installer, csv, group, certificates).await?;
    ensure_conversion(context, installer, csv, certificates).await?;
    ensure_api_services(context, installer, csv, certificates).await
}

/// Writes the webhook configurations of one kind, and removes those that the CSV no longer lists.
async fn ensure_admission(
    configurations: &Store<Whole>,
    installer: &Installer,
    csv: &Csv,
    group: &OperatorGroup,
    certificates: &Certificates,
) -> Result<()> {
    let owned = owned_by(&kind::CSV, &csv.metadata.key());
    let existing = configurations.indexed(&owned);
    let mut wanted_names = Vec::new();

    for webhook in &csv.spec.webhookdefinitions {
        if serving::admission_kind(webhook).as_ref() != Some(&configurations.kind) {
            continue;
        }
        let ca_bundle = certificates.ca_bundle(&webhook.deployment_name)?;
        let mut wanted = serving::admission(&configurations.kind, csv, group, webhook, &ca_bundle);

        // Upstream gives a configuration a random name, so an existing one is found by its label.
        let label = serving::webhook_label(webhook);
        if let Some(live) = existing.iter().find(|live| live.metadata.label(labels::WEBHOOK_NAME) == label) {
            *wanted.slot(&["metadata", "name"]) = live.metadata.name.as_str().into();
        }

        installer.ensure(configurations, &wanted, Origin::Daemon).await?;
        wanted_names.push(Key::of(&wanted).name);
    }

    installer.remove_where(configurations, &owned, |live| !wanted_names.contains(&live.name)).await
}

async fn ensure_conversion(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    certificates: &Certificates,
) -> Result<()> {
    for webhook in &csv.spec.webhookdefinitions {
        if webhook.type_ != WebhookType::Conversion {
            continue;
        }
        if let Some(error) = serving::conversion_fault(&csv.spec, webhook) {
            bail!(error);
        }

        let ca_bundle = certificates.ca_bundle(&webhook.deployment_name)?;
        let conversion = serving::conversion(csv, webhook, &ca_bundle);

        for name in &webhook.conversion_crds {
            if let Some(crd) = context.crds.find("", name) {
                installer.convert(&crd, &conversion).await?;
            }
        }
    }
    Ok(())
}

async fn ensure_api_services(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    certificates: &Certificates,
) -> Result<()> {
    for api in &csv.spec.apiservicedefinitions.owned {
        let ca_bundle = certificates.ca_bundle(field::text(&api.deployment_name))?;
        let mut wanted = serving::api_service(csv, api, &ca_bundle);

        let config = context.subscriptions.of_csv(csv).and_then(|subscription| subscription.spec.config.clone());
        let annotations = config.map(|config| config.annotations).unwrap_or_default();
        *wanted.slot(&["metadata", "annotations"]) = json::of(&annotations);

        installer.ensure(&context.api_services, &wanted, Origin::Daemon).await?;
    }
    Ok(())
}
