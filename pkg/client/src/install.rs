//! Works out what installing a package takes, and then creates it.
//!
//! Planning writes nothing, and gives a [`Transaction`] to show to the user. [`Session::commit`] carries it out. A package
//! of a CatalogSource gets a `subscription`, and one of a ClusterCatalog an `extension`. `placement` says where it goes.
//! A Helm `chart` is an extension too, with or without a catalog.

mod chart;
mod extension;
mod placement;
mod subscription;

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
pub use chart::{ChartOptions, declare_chart};
use olm_api::{
    Json, Key, chartpreview::Rendering, csv, field::non_empty, kind, subscription::OnFailure, upgrades::Upgrades,
};
use olm_catalog::{Bundle, Range};
use olm_resolver::{Choice, Request, Source, extension::Query};
pub(crate) use placement::{default_namespace, is_stock_namespace};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    OlmApi, Session,
    graph::Precision,
    packages::Listed,
    preview::{Action, Preview, Refusal, Refused, refusing},
    words,
};

/// The most versions that a hint names.
const MAX_SUGGESTIONS: usize = 10;

/// What the user asks of an install.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    #[serde(deserialize_with = "non_empty")]
    pub channel: Option<String>,
    /// A pin: one version or a range.
    #[serde(deserialize_with = "non_empty")]
    pub version: Option<String>,
    /// Whether upgrades wait for approval.
    pub manual: bool,
    #[serde(deserialize_with = "non_empty")]
    pub on_failure: Option<OnFailure>,
    /// By default the one that the package suggests, or else one named as the package. A user who has rights in only one
    /// namespace gets that one.
    #[serde(deserialize_with = "non_empty")]
    pub namespace: Option<String>,
    /// An empty list means all namespaces. `None` takes those of the namespace's group, or else the widest that the
    /// package supports.
    pub watch: Option<Vec<String>>,
    /// When upgrades may start.
    pub upgrades: Option<Upgrades>,
    /// The account in the operator's namespace with whose rights it is installed.
    #[serde(deserialize_with = "non_empty")]
    pub service_account: Option<String>,
    pub chart: ChartOptions,
}

/// All that an install would do.
#[derive(Default, Serialize)]
pub struct Transaction {
    pub api: OlmApi,
    pub namespace: String,
    /// The name of the Subscription or the ClusterExtension, or else of the CSV.
    pub name: String,
    /// An empty list means all namespaces.
    pub watch: Vec<String>,
    /// What is missing from the cluster, in the order in which to create it.
    pub manifests: Vec<Value>,
    /// The same install exists, so there is only its progress to follow.
    pub resumes: bool,
    /// Whether it installs a Helm chart, whose values say what it watches.
    pub chart: bool,
    /// What the chart renders to, unless the daemon could not be asked.
    #[serde(skip)]
    pub rendering: Option<Rendering>,
    #[serde(flatten)]
    pub preview: Preview,
    /// What the user may not create. They may still see the preview.
    #[serde(skip)]
    pub(crate) forbidden: Vec<Refused>,
}

impl Transaction {
    pub(crate) fn resuming(api: OlmApi, key: Key) -> Self {
        Self { api, namespace: key.namespace, name: key.name, resumes: true, ..Self::default() }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Fails unless the user may create all of the manifests, so that no install is left half made.
    pub fn check_rights(&self) -> Result<()> {
        if self.forbidden.is_empty() {
            return Ok(());
        }
        Err(refusing(Action::Install, &self.name, Refusal::of(self.forbidden.clone()).into()))
    }
}

/// The objects that ask for an install, to be kept in Git. They follow from the catalog and the order alone.
pub struct Declaration {
    pub manifests: Vec<Value>,
    /// Why they should not be applied to this cluster as they are.
    pub warnings: Vec<String>,
}

/// The bundle that an order starts with, by its catalog alone.
pub(crate) struct Start {
    pub channel: String,
    pub bundle: Arc<Bundle>,
    precision: Precision,
}

impl Start {
    fn as_choice(&self, listed: &Listed) -> Choice {
        Choice {
            bundle: self.bundle.clone(),
            catalog: listed.catalog(),
            channel: self.channel.clone(),
            request: Some(listed.package_name.clone()),
            replaces: None,
        }
    }
}

fn is_chart(sources: &[Source], package: &str) -> bool {
    let mut listings = sources.iter().filter_map(|source| source.catalog.packages.get(package));

    listings.any(|listing| listing.bundles.iter().all(|bundle| bundle.is_chart()))
}

/// Fails unless the text is a version or a range that a Subscription can be pinned to.
pub(crate) fn check_pin(pin: &str) -> Result<()> {
    Range::masterminds(pin).map_err(|cause| anyhow!(cause))?;
    Ok(())
}

impl Session {
    /// Writes nothing. It fails with a [`Refusal`] if the install is bound to fail.
    pub async fn plan_install(&self, listed: &Listed, order: &Order) -> Result<Transaction> {
        let outcome = match listed.api() {
            OlmApi::V0 => self.plan_subscription(listed, order).await,
            OlmApi::V1 => self.plan_extension(listed, order).await,
        };

        let transaction = outcome.map_err(|error| refusing(Action::Install, &listed.package_name, error))?;
        self.with_rights_checked(transaction).await
    }

    /// The manifests of an install, which are the same whatever the cluster holds.
    pub async fn declare_install(&self, listed: &Listed, order: &Order) -> Result<Declaration> {
        let outcome = match listed.api() {
            OlmApi::V0 => self.declare_subscription(listed, order).await,
            OlmApi::V1 => self.declare_extension(listed, order).await,
        };

        outcome.map_err(|error| refusing(Action::Install, &listed.package_name, error))
    }

    /// Creates what a transaction lists. It can be repeated if it is interrupted.
    pub async fn commit(&self, transaction: &Transaction) -> Result<()> {
        transaction.check_rights()?;

        for object in &transaction.manifests {
            if object.text("/kind") == kind::INSTALL_PLAN.kind {
                self.start_plan(object).await?;
            } else {
                self.create_if_absent(object).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn with_rights_checked(&self, mut transaction: Transaction) -> Result<Transaction> {
        for object in &transaction.manifests {
            let key = Key::of(object);

            if let Some(kind) = self.kind_of(object).await?
                && !self.may("create", &kind, &key.namespace).await?
            {
                let cause = format!("it takes {} {key}, which you may not create", kind.kind);
                transaction.preview.warnings.push(cause.clone());
                transaction.forbidden.push(Refused::new(cause, "ask a cluster admin to create that"));
            }
        }
        Ok(transaction)
    }

    pub(crate) async fn start(&self, listed: &Listed, order: &Order) -> Result<Start> {
        let package = &listed.package_name;
        let channel = listed.channel(order.channel.as_deref())?;
        let pin = order.version.as_deref().unwrap_or_default();
        if listed.api() == OlmApi::V0 {
            order.chart.check_unused(package)?;
        }
        if order.version.is_some() {
            check_pin(pin)?;
        }

        let catalogs = self.catalogs_for(std::slice::from_ref(listed), &[package]).await?;
        let bundle = match listed.api() {
            OlmApi::V0 => {
                let request = Request {
                    catalog: listed.catalog(),
                    package: package.clone(),
                    channel: channel.name.clone(),
                    pin: pin.into(),
                    ..Request::default()
                };
                olm_resolver::first_choice(&request, &catalogs.sources)
            }
            OlmApi::V1 => {
                let query =
                    Query { package, version: pin, channels: std::slice::from_ref(&channel.name), installed: None };
                query.choose(&catalogs.sources, &|_| true).ok().map(|offer| offer.bundle.clone())
            }
        };

        let Some(bundle) = bundle else {
            if listed.api() == OlmApi::V0 && is_chart(&catalogs.sources, package) {
                bail!(Refused::new(
                    "it is a Helm chart, which a Subscription cannot install",
                    "add its catalog as a ClusterCatalog, and give --api v1",
                ));
            }

            let wanted =
                order.version.as_ref().map_or("version that may be installed".into(), |pin| format!("version {pin}"));
            let versions = channel.entries.iter().take(MAX_SUGGESTIONS).map(|entry| &entry.version);

            bail!(Refused::new(
                format!("channel {} has no {wanted}", channel.name),
                format!("choose another channel or version; the newest of this channel are {}", words::list(versions)),
            ));
        };
        Ok(Start { channel: channel.name.clone(), bundle, precision: catalogs.precision })
    }

    /// A CSV's spec with at least the install modes of a bundle. Without its manifests, the channel's head is the best guess.
    async fn install_modes(&self, listed: &Listed, channel: &str, bundle: &str) -> Result<csv::Spec> {
        if let Ok(manifests) = self.manifests(listed, bundle).await? {
            return Ok(manifests.content.csv.spec);
        }

        let install_modes = listed.channel(Some(channel))?.head.install_modes.clone();
        Ok(csv::Spec { install_modes, ..csv::Spec::default() })
    }
}
