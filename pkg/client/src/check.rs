//! Which installed operators are fit for another version of Kubernetes, and which version of the others would be.

use anyhow::{Context as _, Result};
use olm_api::field;
use olm_catalog::{Version, chart, lenient_version};
use olm_policy::kube_upgrade::{self, Findings, Upgrade};
use serde::Serialize;

use crate::{
    OlmApi, Session,
    contents::{Contents, Offers},
    installed::Installed,
    packages::Listed,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Fit,
    Unfit,
    /// No fault was found, and not everything could be checked.
    Unknown,
}

/// The check of one operator. Its JSON is what `-o json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub api: OlmApi,
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub version: String,
    pub verdict: Verdict,
    /// Why it is not fit.
    pub faults: Vec<String>,
    /// What could not be checked.
    pub unchecked: Vec<String>,
    /// For one that is not fit: the lowest later version that is, by preference in its own channel.
    pub nearest_fit: Option<Candidate>,
}

#[derive(Serialize)]
pub struct Candidate {
    pub version: Version,
    pub bundle: String,
    /// Set if the operator has to change to this channel.
    pub channel: Option<String>,
}

/// Reads a version of Kubernetes, such as `1.35` or `v1.35.2-gke.1`.
pub fn kube_version(text: &str) -> Result<Version> {
    let version = lenient_version(text).filter(|version| version.major == 1 && text.contains('.'));
    let Version { major, minor, patch, .. } =
        version.with_context(|| format!("{text:?} is not a version of Kubernetes; write it like 1.35"))?;

    Ok(Version::new(major, minor, patch))
}

fn examine(contents: &Contents, upgrade: &Upgrade) -> Findings {
    let mut findings = kube_upgrade::examine(contents.evidence(), upgrade);

    findings.doubts.extend(contents.gap.clone());
    findings
}

fn verdict(findings: &Findings) -> Verdict {
    if !findings.faults.is_empty() {
        Verdict::Unfit
    } else if findings.doubts.is_empty() {
        Verdict::Fit
    } else {
        Verdict::Unknown
    }
}

/// Each entry of a package, with its channel unless the install follows that.
fn catalog_candidates(install: &Installed, listed: &Listed) -> Vec<Candidate> {
    let followed = install.followed_channels();
    let mut candidates = Vec::new();

    for channel in &listed.channels {
        let is_followed = followed.is_empty() || followed.contains(&channel.name);

        for entry in channel.entries.iter().filter(|entry| !install.rejected.contains(&entry.name)) {
            if let Some(version) = lenient_version(&entry.version) {
                let channel = (!is_followed).then(|| channel.name.clone());
                candidates.push(Candidate { version, bundle: entry.name.clone(), channel });
            }
        }
    }
    candidates
}

impl Installed {
    /// An empty list means all.
    pub(crate) fn followed_channels(&self) -> Vec<String> {
        match (&self.subscription, &self.extension) {
            (Some(subscription), _) => Vec::from_iter(subscription.spec.channel.clone()),
            (None, Some(extension)) => extension.spec.source.catalog.channels.clone(),
            (None, None) => Vec::new(),
        }
    }
}

impl Session {
    pub async fn check_kube_version(&self, installs: &[Installed], target: &Version) -> Result<Vec<Report>> {
        let upgrade = Upgrade { from: kube_version(&self.client.server_version().await?)?, to: target.clone() };
        let mut offers = Offers::default();
        let mut reports = Vec::new();

        for install in installs {
            let mut findings = examine(&self.contents(install, &mut offers).await?, &upgrade);
            let verdict = verdict(&findings);

            let mut nearest_fit = None;
            if verdict == Verdict::Unfit {
                let listed = offers.of(self, install).await;
                nearest_fit = self.nearest_fit(install, listed, &upgrade, &mut findings).await;
            }

            reports.push(Report {
                api: install.api,
                namespace: install.namespace.clone(),
                name: install.name.clone(),
                package: install.package.clone(),
                version: field::text(&install.version).into(),
                verdict,
                faults: Vec::from_iter(findings.faults),
                unchecked: Vec::from_iter(findings.doubts),
                nearest_fit,
            });
        }
        Ok(reports)
    }

    /// What keeps a version from being judged is added to the doubts of `findings`.
    async fn nearest_fit(
        &self,
        install: &Installed,
        listed: Option<&Listed>,
        upgrade: &Upgrade,
        findings: &mut Findings,
    ) -> Option<Candidate> {
        let mut candidates = match self.candidates(install, listed).await {
            Ok(candidates) => candidates,
            Err(error) => {
                findings.doubts.insert(format!("its later versions are not known: {error:#}"));
                return None;
            }
        };

        let installed = lenient_version(field::text(&install.version));
        candidates.retain(|candidate| Some(&candidate.version) > installed.as_ref());
        candidates.sort_by_key(|candidate| (candidate.channel.is_some(), candidate.version.clone()));
        candidates.dedup_by(|later, earlier| later.bundle == earlier.bundle);

        for candidate in candidates {
            let version = candidate.version.to_string();
            let found = examine(&self.offered_contents(install, listed, &candidate.bundle, &version).await, upgrade);

            match verdict(&found) {
                Verdict::Fit => return Some(candidate),
                Verdict::Unfit => {}
                Verdict::Unknown => {
                    findings.doubts.extend(found.doubts.iter().map(|doubt| format!("version {version}: {doubt}")));
                }
            }
        }
        None
    }

    async fn candidates(&self, install: &Installed, listed: Option<&Listed>) -> Result<Vec<Candidate>> {
        if install.extension.as_ref().is_none_or(|extension| extension.chart().is_none()) {
            return Ok(catalog_candidates(install, listed.context("no catalog that can be read has the package")?));
        }

        let info = self.describe_installed_chart(install).await?.context("its repository cannot be read")?;
        let releases =
            info.versions.iter().filter_map(|text| lenient_version(text)).filter(|version| version.pre.is_empty());

        let candidate =
            |version| Candidate { bundle: chart::bundle_name(&install.package, &version), version, channel: None };
        Ok(releases.map(candidate).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_of_kubernetes_is_read_as_people_and_vendors_write_it() {
        for (text, expected) in [("1.35", "1.35.0"), ("v1.35.2", "1.35.2"), ("v1.35.2-gke.100", "1.35.2")] {
            assert_eq!(kube_version(text).unwrap().to_string(), expected);
        }
        for text in ["", "1", "35", "4.19", "latest", "1.x"] {
            assert!(kube_version(text).is_err(), "{text}");
        }
    }
}
