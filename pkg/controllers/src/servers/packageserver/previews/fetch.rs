//! Finds the chart that a preview is about: in the extension's own record, in a catalog, or in a repository.

use anyhow::anyhow;
use olm_api::{
    Key, Verification,
    chartpreview::{self, Reason},
    extension::ChartSource,
    json, kind,
};
use olm_catalog::{
    chart::{self, Chart, Published},
    lenient_version,
};
use olm_policy::extension::{
    chart_source::{self, Listing},
    choice,
};
use olm_registry::Fault;
use serde_json::Value;
use tokio::task::block_in_place;

use super::{Error, Previews, Subject};
use crate::content::{ChartRequest, Fetching};

pub(super) struct Fetched {
    pub archive: Vec<u8>,
    bundle: String,
    version: String,
    verification: Option<Verification>,
    /// Those of its repository, the newest first.
    versions: Vec<Published>,
}

impl Fetched {
    pub fn describe(&self) -> Result<chartpreview::Status, Error> {
        let chart =
            block_in_place(|| Chart::read(&self.archive)).map_err(|cause| Error::chart(Reason::Invalid, cause))?;

        let chart = chartpreview::Chart {
            bundle: self.bundle.clone(),
            version: self.version.clone(),
            metadata: json::of(&chart.metadata),
            readme: chart.readme,
            default_values: chart.values,
            values_schema: chart.schema.unwrap_or_default(),
            verification: self.verification.clone(),
        };
        let versions = self.versions.iter().map(|published| published.version.to_string()).collect();

        Ok(chartpreview::Status { chart: Some(chart), versions, ..Default::default() })
    }
}

impl From<olm_registry::Error> for Error {
    fn from(error: olm_registry::Error) -> Self {
        let reason = match error.fault {
            Fault::Invalid => Reason::Invalid,
            Fault::Untrusted => Reason::SignatureRefused,
            _ => Reason::Unreachable,
        };

        Self::chart(reason, format!("{:.2000}", error.message))
    }
}

fn archive_in(manifests: &[Value], bundle: &str) -> Result<Vec<u8>, Error> {
    match chart::archive_in(manifests) {
        Some(archive) => archive.map_err(|cause| Error::chart(Reason::Invalid, cause)),
        None => Err(Error::chart(Reason::NotFound, format!("{bundle} is not a Helm chart"))),
    }
}

impl Subject {
    /// The chart of the current revision, if that has this version. The controller does not fetch it again either.
    fn recorded(&self, version: Option<&str>) -> Result<Option<Fetched>, Error> {
        let current = self.state.current().filter(|current| Some(current.version.as_str()) == version);
        let (Some(current), Some(record)) = (current, &self.record) else {
            return Ok(None);
        };

        let archive = archive_in(&record.manifests, &current.name)?;
        Ok(Some(Fetched {
            archive,
            bundle: current.name.clone(),
            version: current.version.clone(),
            verification: current.verification.clone(),
            versions: Vec::new(),
        }))
    }

    /// The version that the controller would take from these.
    fn choose(&self, source: &ChartSource, versions: &[Published]) -> Result<String, Error> {
        let listing = Listing { versions: Some(versions.into()), failure: None };
        let selected = chart_source::select(source, &self.state, &listing);

        match choice::from_catalogs(&self.question.extension, &self.state, &selected.sources, &|_| None) {
            Ok(offer) => Ok(offer.bundle.version.to_string()),
            Err(setback) => {
                // This one is worded for a user who has only typed a version.
                let no_match = chart::choose(versions, source.version.as_deref()).err();
                Err(Error::chart(Reason::NotFound, no_match.unwrap_or(setback.message)))
            }
        }
    }

    /// A login that the caller may not read is no fault of the chart's, so that is told apart here.
    async fn check_login_is_readable(&self, source: &ChartSource) -> Result<(), Error> {
        let Some(name) = &source.secret_name else { return Ok(()) };
        let secret = Key::new(&self.question.extension.spec.namespace, name);

        match self.reader.get::<Value>(&kind::SECRET, &secret).await {
            Err(refusal) if refusal.is_forbidden() => Err(Error::chart(Reason::Forbidden, refusal)),
            _ => Ok(()),
        }
    }

    fn request_for(&self, source: ChartSource) -> ChartRequest {
        let spec = &self.question.extension.spec;

        ChartRequest {
            source,
            namespace: spec.namespace.clone(),
            reader: self.reader.clone(),
            is_admins: spec.service_account.is_none(),
        }
    }
}

impl Previews {
    pub(super) async fn fetch(&self, subject: &Subject) -> Result<Fetched, Error> {
        let source = subject.question.extension.chart();

        if let Some(mut recorded) = subject.recorded(subject.question.version.as_deref())? {
            // A chart that is installed can be described while its repository is down.
            if let Some(source) = source.filter(|_| !subject.question.render) {
                let request = subject.request_for(ChartSource { version: None, ..source.clone() });
                recorded.versions = self.repositories.versions(&request).await.unwrap_or_default();
            }
            return Ok(recorded);
        }

        match source {
            Some(source) => self.fetch_from_repository(subject, source).await,
            None => self.fetch_from_catalog(subject).await,
        }
    }

    async fn fetch_from_repository(&self, subject: &Subject, source: &ChartSource) -> Result<Fetched, Error> {
        subject.check_login_is_readable(source).await?;

        let pin = subject.question.version.clone().or_else(|| source.version.clone());
        let request = subject.request_for(ChartSource { version: pin, ..source.clone() });
        let versions = self.repositories.versions(&request).await?;

        let version = match &subject.question.version {
            Some(version) => version.clone(),
            None => subject.choose(source, &versions)?,
        };
        if let Some(recorded) = subject.recorded(Some(&version))? {
            return Ok(Fetched { versions, ..recorded });
        }

        let published =
            chart::choose(&versions, Some(&version)).map_err(|cause| Error::chart(Reason::NotFound, cause))?;
        let archive = self.repositories.download(&request, published).await?;

        Ok(Fetched {
            archive: archive.bytes,
            verification: archive.verification,
            bundle: chart::bundle_name(&source.name, &published.version),
            version: published.version.to_string(),
            versions,
        })
    }

    async fn fetch_from_catalog(&self, subject: &Subject) -> Result<Fetched, Error> {
        let chartpreview::Spec { extension, catalog, version, .. } = &subject.question;
        let (Some(catalog), Some(version)) = (catalog, version) else {
            return Err(Error::chart(Reason::NotFound, "a chart of a catalog needs spec.catalog and spec.version"));
        };

        let package = extension.package();
        let missing =
            || Error::chart(Reason::NotFound, format!("catalog {catalog} does not serve {package} {version}"));

        let key = Key::cluster(catalog);
        let source = self.catalogs.source(&key).ok_or_else(missing)?;
        let loaded = self.catalogs.state(&key).loaded.as_ref().ok_or_else(missing)?.catalog.clone();

        let wanted = lenient_version(version);
        let bundles = &loaded.packages.get(package).ok_or_else(missing)?.bundles;
        let bundle = bundles.iter().find(|bundle| Some(&bundle.version) == wanted.as_ref()).ok_or_else(missing)?;

        let (content, verification) = if bundle.image.is_empty() {
            let content =
                block_in_place(|| loaded.content(bundle)).map_err(|cause| Error::chart(Reason::Invalid, cause))?;
            (content, self.catalogs.verification_of(&key, &loaded))
        } else {
            match self.bundles.fetch(&source, &bundle.image).await {
                Ok(fetched) => (fetched.content, fetched.verification),
                Err(Fetching::Refused(cause)) => return Err(Error::chart(Reason::SignatureRefused, cause)),
                Err(_) => return Err(anyhow!("{} could not be pulled", bundle.image).into()),
            }
        };

        Ok(Fetched {
            archive: archive_in(&content.objects, &bundle.name)?,
            bundle: bundle.name.clone(),
            version: bundle.version.to_string(),
            verification,
            versions: Vec::new(),
        })
    }
}
