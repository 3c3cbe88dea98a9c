//! Helm charts, which the daemon fetches and renders for the client, so that users need no `helm` of their own.
//!
//! `reference` reads how a user names a chart, and `values` what they give it. The methods here ask the daemon, with a
//! ChartPreview. `crate::install` and `crate::preview` make an install and its preview from the answer.

mod reference;
pub mod values;

use anyhow::{Result, bail};
use olm_api::{
    ClusterExtension,
    chartpreview::{self, Chart, ChartPreview, Reason, Rendering},
    extension::{Account, SourceType},
    field, json,
};
pub use reference::Reference;
use serde::Serialize;
use serde_json::json;

pub use crate::install::declare_chart as declare;
use crate::{
    Failure, OlmApi, Session,
    install::Order,
    installed::Installed,
    packages::Listed,
    preview::{Refused, SIGN_OR_ALLOW, View},
    session::PACKAGES_PATH,
};

/// One version of a chart, and the others that there are.
#[derive(Serialize)]
pub struct ChartInfo {
    #[serde(flatten)]
    pub chart: Chart,
    /// The URL of its repository, or the name of its catalog.
    pub repository: String,
    /// Newest first.
    pub versions: Vec<String>,
}

pub struct RenderedChart {
    pub chart: Chart,
    pub rendering: Rendering,
}

/// What the daemon says, or else why that cannot be had. An install can go on without it.
type Answer<T> = Result<T, String>;

/// The version that an extension runs, or else the one that it is starting with.
pub(crate) fn current_version(extension: &ClusterExtension) -> Option<String> {
    let install = extension.status.install.as_ref()?;

    field::optional(&install.bundle.version).or_else(|| field::optional(&install.rolling_out.as_ref()?.version))
}

/// Fails if the daemon has found that the chart cannot be installed.
fn judge(mut status: chartpreview::Status) -> Result<Answer<chartpreview::Status>, Refused> {
    let Some(chartpreview::Failure { reason, message }) = status.failure.take() else {
        return Ok(Ok(status));
    };

    let hint = match reason {
        Reason::NotFound => "choose another version (--version)",
        Reason::Unreachable => "if the repository needs a login, name its Secret with --repo-secret",
        Reason::Invalid => "correct the values (-f, --set), or choose another version (--version)",
        Reason::TurnedOff => "a cluster admin can turn on the daemon's feature gate HelmChartSupport",
        Reason::SignatureRefused => SIGN_OR_ALLOW,
        Reason::Forbidden | Reason::Other(_) => return Ok(Err(message)),
    };
    Err(Refused::new(message, hint))
}

impl Session {
    /// Describes a chart that is in no catalog.
    pub async fn describe_chart(&self, reference: &Reference, order: &Order) -> Result<ChartInfo> {
        let mut extension = ClusterExtension::default();
        extension.spec.namespace = order.namespace.clone().unwrap_or_else(|| self.namespace.clone());
        extension.spec.service_account = order.service_account.clone().map(|name| Account { name });
        extension.spec.source.source_type = SourceType::Chart;
        extension.spec.source.chart =
            Some(reference.source(order.version.as_deref(), order.chart.secret_name.as_deref())?);

        self.describe(chartpreview::Spec { extension, ..chartpreview::Spec::default() }).await
    }

    /// Describes the version of a package that an order would install. `None` if that is a bundle.
    pub async fn describe_listed_chart(&self, listed: &Listed, order: &Order) -> Result<Option<ChartInfo>> {
        if listed.api() == OlmApi::V0 {
            return Ok(None);
        }

        let start = self.start(listed, order).await?;
        if !self.offers_chart(listed, &start.bundle).await? {
            return Ok(None);
        }

        let mut extension = ClusterExtension::default();
        extension.spec.source.source_type = SourceType::Catalog;
        extension.spec.source.catalog.package_name.clone_from(&listed.package_name);

        let catalog = Some(listed.catalog().name);
        let version = Some(start.bundle.version.to_string());
        let mut info = self.describe(chartpreview::Spec { extension, catalog, version, render: false }).await?;

        let entries = &listed.channel(Some(&start.channel))?.entries;
        info.versions = entries.iter().map(|entry| entry.version.clone()).collect();
        Ok(Some(info))
    }

    /// Describes the version that is installed. `None` if that is a bundle.
    pub async fn describe_installed_chart(&self, install: &Installed) -> Result<Option<ChartInfo>> {
        let Some(extension) = self.chart_extension(install).await? else { return Ok(None) };

        let question = self.question(extension, current_version(extension).as_deref()).await?;
        Ok(Some(self.describe(question).await?))
    }

    /// An install's extension, if it is one for a chart.
    pub async fn chart_extension<'a>(&self, install: &'a Installed) -> Result<Option<&'a ClusterExtension>> {
        match &install.extension {
            Some(extension) if self.is_chart(extension).await? => Ok(Some(extension)),
            _ => Ok(None),
        }
    }

    pub async fn is_chart(&self, extension: &ClusterExtension) -> Result<bool> {
        if extension.chart().is_some() {
            return Ok(true);
        }
        if let Some(install) = extension.status.install.as_ref().filter(|install| !install.bundle.name.is_empty()) {
            return Ok(install.chart);
        }

        // Nothing has been installed yet, so only a catalog can tell. If none does, it is taken for a bundle.
        let Ok(scene) = self.extension_scene(extension.clone(), &View::default()).await else { return Ok(false) };
        let Ok(choice) = scene.choose(None) else { return Ok(false) };

        self.offers_chart(scene.listed(&choice)?, &choice.bundle).await
    }

    /// Renders an extension's chart, as if the extension had been created or changed.
    ///
    /// Without a version, it takes the one that the daemon would. The inner error says why the daemon cannot be asked.
    pub async fn render_chart(
        &self,
        extension: &ClusterExtension,
        version: Option<&str>,
    ) -> Result<Answer<RenderedChart>> {
        self.render(self.question(extension, version).await?).await
    }

    pub(crate) async fn render(&self, question: chartpreview::Spec) -> Result<Answer<RenderedChart>> {
        let answer = self.ask_about_chart(chartpreview::Spec { render: true, ..question }).await?;

        Ok(answer.map(|status| RenderedChart {
            chart: status.chart.unwrap_or_default(),
            rendering: status.rendering.unwrap_or_default(),
        }))
    }

    /// The daemon chooses among the versions of a repository. Among those of catalogs, the client does.
    async fn question(&self, extension: &ClusterExtension, version: Option<&str>) -> Result<chartpreview::Spec> {
        let mut question = chartpreview::Spec {
            extension: extension.clone(),
            version: version.map(String::from),
            ..chartpreview::Spec::default()
        };
        if extension.chart().is_some() {
            return Ok(question);
        }

        question.catalog = extension.status.install.as_ref().and_then(|install| install.catalog.clone());
        if question.catalog.is_none() || question.version.is_none() {
            let scene = self.extension_scene(extension.clone(), &View::default()).await?;
            let choice = scene.choose(olm_resolver::Installed::of_bundle_status(extension).as_ref())?;

            question.catalog = Some(choice.catalog.name);
            question.version.get_or_insert_with(|| choice.bundle.version.to_string());
        }
        Ok(question)
    }

    async fn describe(&self, question: chartpreview::Spec) -> Result<ChartInfo> {
        let name = question.extension.package().to_owned();
        let repository = question.extension.chart().map(|chart| chart.repository.clone()).or(question.catalog.clone());

        match self.ask_about_chart(question).await {
            Ok(Ok(status)) => Ok(ChartInfo {
                chart: status.chart.unwrap_or_default(),
                repository: repository.unwrap_or_default(),
                versions: status.versions,
            }),
            Ok(Err(why)) => bail!("chart {name} cannot be read: {why}"),
            Err(error) if error.is::<Refused>() => {
                bail!(Failure::NotFound(format!("chart {name} cannot be read: {error}")))
            }
            Err(error) => Err(error),
        }
    }

    async fn ask_about_chart(&self, mut question: chartpreview::Spec) -> Result<Answer<chartpreview::Status>> {
        // The daemon has the status, and it can be large.
        question.extension.status = Default::default();

        let path = format!("{PACKAGES_PATH}/{}", chartpreview::PLURAL);
        let request = json!({"kind": chartpreview::KIND, "spec": question});

        let why = match self.client.post_path(&path, &request).await {
            Ok(response) => return Ok(judge(json::decode::<ChartPreview>(&response)?.status)?),
            Err(error) if error.is_invalid() => bail!(Refused { cause: error.to_string(), hint: None }),
            Err(error) if error.is_not_found() => "this cluster's package server does not render charts".into(),
            Err(error) => {
                // This fails if the daemon is down, as the preview of a bundle does.
                self.server().await?;
                error.to_string()
            }
        };
        Ok(Err(why))
    }
}
