//! How a user names a chart that is in no catalog: `oci://HOST/PATH/CHART[:VERSION]`, or a name and a repository's URL.

use anyhow::{Result, bail, ensure};
use olm_api::extension::ChartSource;
use olm_registry::charts;

use crate::install::check_pin;

const OCI: &str = "oci://";

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub repository: String,
    pub name: String,
    /// The tag of an OCI reference.
    pub version: Option<String>,
}

impl Reference {
    /// `None` if the target is something else, such as a package or a bundle's image.
    pub fn parse(target: &str, repository: Option<&str>) -> Result<Option<Self>> {
        let Some(repository) = repository else {
            return Self::of_url(target);
        };

        ensure!(!target.contains(['/', ':']), "with --repo, give only the chart's name");
        ensure!(
            !repository.contains('@'),
            "a repository's URL must not hold a login; put that in a Secret, and name it with --repo-secret"
        );
        ensure!(
            [OCI, "https://", "http://"].iter().any(|scheme| repository.starts_with(scheme)),
            "--repo takes a URL that begins with https:// or oci://; `helm repo list` shows that of {repository:?}"
        );

        let repository = repository.strip_suffix("/index.yaml").unwrap_or(repository).trim_end_matches('/');
        charts::Address::new(repository, target)?;
        Ok(Some(Self { repository: repository.into(), name: target.into(), version: None }))
    }

    fn of_url(target: &str) -> Result<Option<Self>> {
        if target.starts_with(OCI) {
            let charts::Reference { repository, name, version } = charts::Reference::parse(target)?;
            return Ok(Some(Self { repository, name, version }));
        }

        ensure!(!target.contains("://"), "name a chart as oci://HOST/PATH/CHART, or as CHART --repo URL");
        Ok(None)
    }

    /// The source of an extension. A tag pins it, as `pin` does.
    pub fn source(&self, pin: Option<&str>, secret_name: Option<&str>) -> Result<ChartSource> {
        let version = match (self.version.as_deref(), pin) {
            (Some(tag), Some(pin)) if tag.trim_start_matches('v') != pin.trim_start_matches('v') => {
                bail!("the reference names version {tag}, and --version {pin}; give only one")
            }
            (tag, pin) => pin.or(tag),
        };
        version.map(check_pin).transpose()?;

        Ok(ChartSource {
            repository: self.repository.clone(),
            name: self.name.clone(),
            version: version.map(String::from),
            secret_name: secret_name.map(String::from),
            ..ChartSource::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The source's repository, name and pin, or else the error.
    fn read(target: &str, repository: Option<&str>, pin: Option<&str>) -> String {
        let source = Reference::parse(target, repository)
            .and_then(|reference| reference.map(|reference| reference.source(pin, None)).transpose());

        match source {
            Ok(Some(source)) => format!("{} {} {}", source.repository, source.name, source.version.unwrap_or_default()),
            Ok(None) => "no chart".into(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_chart_is_named_as_helm_names_it() {
        let cases = [
            ("oci://example.com/charts/db", None, Some("~1.2"), "oci://example.com/charts db ~1.2"),
            ("oci://example.com:5000/db:1.2.3", None, None, "oci://example.com:5000 db 1.2.3"),
            ("db", Some("https://example.com/charts/"), None, "https://example.com/charts db "),
            ("db", Some("https://example.com/index.yaml"), None, "https://example.com db "),
            ("db", None, None, "no chart"),
            ("example.com/db-bundle:v1", None, None, "no chart"),
        ];

        for (target, repository, pin, expected) in cases {
            assert_eq!(read(target, repository, pin), expected);
        }
    }

    #[test]
    fn any_other_way_is_refused_with_the_right_one() {
        let cases = [
            ("oci://example.com/db:1.2.3", None, Some("2.0.0"), "give only one"),
            ("https://example.com/db-1.2.3.tgz", None, None, "CHART --repo URL"),
            ("stable/db", Some("https://example.com"), None, "only the chart's name"),
            ("db", Some("stable"), None, "helm repo list"),
            ("db", Some("https://ada:hunter2@example.com"), None, "--repo-secret"),
        ];

        for (target, repository, pin, expected) in cases {
            let error = read(target, repository, pin);
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
