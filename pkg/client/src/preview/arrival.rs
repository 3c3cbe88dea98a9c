//! A bundle that is about to be installed, and the way by which it comes.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use olm_api::{ClusterExtension, Csv, OperatorGroup, chartpreview::Rendering, labels};
use olm_catalog::{Bundle, Content, chart, property};
use olm_policy::census::Claimant;
use olm_render::extension::Settings;
use olm_resolver::Choice;

use super::{Refused, SIGN_OR_ALLOW};
use crate::{OlmApi, Session, packages::Listed};

#[derive(Clone)]
pub(crate) enum Route {
    /// An InstallPlan installs it, under this group.
    Plan(Arc<OperatorGroup>),
    /// This extension installs it. Its namespace is set.
    Extension(Arc<ClusterExtension>),
}

pub(crate) struct Arrival {
    pub package: String,
    pub content: Content,
    /// The annotation of its properties, which names its package.
    pub properties: String,
    /// The CSV of the installed bundle that it replaces.
    pub replaced: Option<Arc<Csv>>,
    /// The images that the catalog lists for it.
    pub related_images: Vec<String>,
    pub route: Route,
    /// What it renders to, if it is a chart. Its content then only outlines that, in the form of a bundle.
    pub chart: Option<Rendering>,
}

impl Arrival {
    pub fn namespace(&self) -> &str {
        match &self.route {
            Route::Plan(group) => &group.metadata.namespace,
            Route::Extension(extension) => &extension.spec.namespace,
        }
    }

    /// Whether it will watch all namespaces.
    pub fn is_global(&self) -> bool {
        match &self.route {
            _ if self.chart.is_some() => false,
            Route::Plan(group) => group.is_global(),
            Route::Extension(extension) => self.settings(extension).is_ok_and(|settings| settings.watched.is_empty()),
        }
    }

    pub fn settings(&self, extension: &ClusterExtension) -> Result<Settings, String> {
        Settings::new(extension.inline_config(), &self.content.csv.spec, self.namespace())
    }

    /// Its CSV, with what a plan would record on it.
    pub fn csv(&self) -> Csv {
        let mut csv = self.content.csv.clone();

        csv.metadata.namespace = self.namespace().into();
        csv.metadata.annotations.insert(labels::PROPERTIES.into(), self.properties.clone());
        if let Some(replaced) = &self.replaced {
            csv.spec.replaces = Some(replaced.metadata.name.clone());
        }
        csv
    }

    pub fn claimant(&self) -> Claimant {
        match &self.route {
            Route::Plan(_) => Claimant::of_csv(&self.csv()),
            Route::Extension(extension) => {
                Claimant::of_extension(extension, self.content.name(), &self.content.version())
            }
        }
    }
}

/// The bundles of one preview.
#[derive(Default)]
pub(crate) struct Fetched {
    pub arrivals: Vec<Arrival>,
    /// For each bundle whose manifests cannot be had, the reason.
    pub missing: Vec<String>,
    /// The bundles whose data loss the user has accepted, by name or by version.
    pub accepted_losses: Vec<String>,
}

/// The manifests of a chosen bundle.
pub(crate) struct Manifests {
    pub content: Content,
    related_images: Vec<String>,
}

impl Fetched {
    pub fn add(
        &mut self,
        choice: &Choice,
        manifests: Result<Manifests, String>,
        replaced: Option<Arc<Csv>>,
        route: Route,
    ) {
        match manifests {
            Ok(Manifests { content, related_images }) => self.arrivals.push(Arrival {
                package: choice.bundle.package.clone(),
                content,
                properties: property::annotation(&choice.bundle.properties),
                replaced,
                related_images,
                route,
                chart: None,
            }),
            Err(why) => self.missing.push(why),
        }
    }

    /// What a package renders to, if it is a chart that has arrived.
    pub fn into_rendering(self, package: &str) -> Option<Rendering> {
        self.arrivals.into_iter().find(|arrival| arrival.package == package)?.chart
    }
}

/// The entry of a listing that a choice was made from.
pub(crate) fn listed_for<'a>(visible: &'a [Listed], choice: &Choice) -> Result<&'a Listed> {
    let is_its_own =
        |listed: &&Listed| listed.package_name == choice.bundle.package && listed.catalog() == choice.catalog;

    visible.iter().find(is_its_own).context("a package has left its catalog")
}

impl Session {
    /// Whether a version of a package is a Helm chart. A catalog that was written by hand may not say so itself.
    pub(crate) async fn offers_chart(&self, listed: &Listed, bundle: &Bundle) -> Result<bool> {
        if bundle.properties.iter().any(|stated| stated.to_json()["type"] == property::CHART) {
            return Ok(true);
        }

        let manifests = self.manifests(listed, &bundle.name).await?;
        Ok(manifests.is_ok_and(|manifests| chart::is_chart(&manifests.content.objects)))
    }

    /// Fails if the daemon's signature policy does not accept a bundle.
    pub(crate) async fn check_signature(&self, listed: &Listed, bundle: &str) -> Result<()> {
        match self.graph(listed, Some(bundle)).await?.refusal(bundle) {
            Some(refusal) => bail!(Refused::new(refusal, SIGN_OR_ALLOW)),
            None => Ok(()),
        }
    }

    /// The inner error says why the manifests cannot be had, which leaves a preview partial.
    pub(crate) async fn manifests(&self, listed: &Listed, bundle: &str) -> Result<Result<Manifests, String>> {
        let graph = self.graph(listed, Some(bundle)).await?;

        Ok(match graph.content(bundle) {
            Some(content) if listed.api() == OlmApi::V0 && chart::is_chart(&content.objects) => bail!(Refused::new(
                format!("{bundle} is a Helm chart, which a Subscription cannot install"),
                "install it from a ClusterCatalog (--api v1)",
            )),
            Some(content) => Ok(Manifests { content, related_images: graph.related_images(bundle) }),
            None => Err(graph.why_partial(bundle)),
        })
    }
}
