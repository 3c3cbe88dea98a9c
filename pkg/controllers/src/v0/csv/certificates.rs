//! The certificates of the Deployments that serve a CSV's webhooks and APIServices. Nothing here writes.
//!
//! An admin asks for new ones by setting `status.certsRotateAt` to the past. The status is written after the Secrets, so
//! each Secret notes which request it answers. Otherwise a reconcile that was cut short would rotate it twice.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::{
    Csv, Key,
    csv::{Status, StrategyDeployment},
    kind, labels, time,
};
use olm_render::{hash, serving};
use olm_runtime::pki::Issued;
use serde_json::Value;

use super::{Context, recheck::Recheck};
use crate::install::certificate::{self, OPERATOR_CA};

/// The annotation that names the request for a rotation which a Secret answers.
const ROTATION: &str = "olm.operatorframework.io/rotation";

#[derive(Default)]
pub(super) struct Certificates {
    by_deployment: BTreeMap<String, Issued>,
    /// When the first of them has to be renewed.
    first_due: Option<Timestamp>,
    /// Set if any of them is newer than the status.
    renewed_at: Option<Timestamp>,
    /// The request for a rotation that they answer.
    rotation: Option<String>,
}

impl Certificates {
    fn add(&mut self, deployment: &str, issued: Issued, due: Option<Timestamp>) {
        self.by_deployment.insert(deployment.into(), issued);

        if let Some(due) = due
            && self.first_due.is_none_or(|first| due < first)
        {
            self.first_due = Some(due);
        }
    }

    pub(super) fn are_renewed(&self) -> bool {
        self.renewed_at.is_some()
    }

    /// The CAs to trust for a Deployment, as PEM.
    pub(super) fn ca(&self, deployment: &str) -> Option<&str> {
        Some(&self.by_deployment.get(deployment)?.ca)
    }

    /// The same, as a `caBundle`.
    pub(super) fn ca_bundle(&self, deployment: &str) -> Result<String> {
        let ca = self.ca(deployment).with_context(|| format!("the CSV has no deployment {deployment:?}"))?;
        Ok(BASE64_STANDARD.encode(ca))
    }

    /// The Secret that holds a Deployment's certificate. `None` if the Deployment serves nothing.
    pub(super) fn secret(&self, csv: &Csv, deployment: &str) -> Option<Value> {
        let issued = self.by_deployment.get(deployment)?;

        let mut metadata = olm_render::beside(csv, &serving::secret_name(deployment));
        metadata.annotations.insert(labels::CA_HASH.into(), hash::sha256(&issued.ca));
        if let Some(rotation) = &self.rotation {
            metadata.annotations.insert(ROTATION.into(), rotation.clone());
        }
        Some(certificate::secret(metadata, issued, OPERATOR_CA))
    }

    pub(super) fn record_times(&self, status: &mut Status) {
        status.certs_rotate_at = self.first_due.map(time::whole_seconds);

        if self.are_renewed() {
            status.certs_last_updated = self.renewed_at;
        } else if status.certs_last_updated.is_none() && !self.by_deployment.is_empty() {
            status.certs_last_updated = Some(time::now());
        }
    }
}

/// A Deployment that needs a certificate.
struct Server<'a> {
    deployment: &'a str,
    secret: Key,
    host_names: Vec<String>,
}

impl<'a> Server<'a> {
    fn new(namespace: &str, deployment: &'a StrategyDeployment) -> Self {
        Self {
            deployment: &deployment.name,
            secret: Key::new(namespace, &serving::secret_name(&deployment.name)),
            host_names: serving::host_names(namespace, &deployment.name).into(),
        }
    }

    fn host_name(&self) -> &str {
        self.host_names.first().map_or("", String::as_str)
    }

    fn cached_certificate(&self, context: &Context) -> Option<Issued> {
        certificate::read(&*context.secrets.get(&self.secret)?, OPERATOR_CA)
    }

    /// When a certificate will be due. `None` if it is due already, or is for another server.
    fn due(&self, issued: &Issued) -> Option<Timestamp> {
        certificate::due(issued, self.host_name())
    }

    fn has_answered(&self, context: &Context, rotation: &str) -> bool {
        context.secrets.get(&self.secret).is_some_and(|secret| secret.metadata.annotation(ROTATION) == rotation)
    }
}

fn servers(csv: &Csv) -> Vec<Server<'_>> {
    let deployments = csv.spec.install.spec.deployments.iter();
    let serving = deployments.filter(|deployment| !serving::ports(&csv.spec, &deployment.name).is_empty());

    serving.map(|deployment| Server::new(&csv.metadata.namespace, deployment)).collect()
}

/// The name of the rotation that a status asks for, if it asks for one.
fn requested_rotation(status: &Status, now: Timestamp) -> Option<String> {
    let rotate_at = status.certs_rotate_at.filter(|rotate_at| *rotate_at <= now)?;
    let last_updated = status.certs_last_updated.map(time::text).unwrap_or_default();

    Some(format!("{last_updated} {}", time::text(rotate_at)))
}

/// The stored certificates, unless one has to be issued. Asks to look again when one will have to be.
pub(super) fn usable(context: &Context, csv: &Csv, status: &Status, recheck: &mut Recheck) -> Option<Certificates> {
    let now = Timestamp::now();
    let mut certificates = Certificates::default();

    for server in servers(csv) {
        if requested_rotation(status, now).is_some() {
            return None;
        }

        let issued = server.cached_certificate(context)?;
        let due = server.due(&issued)?;
        certificates.add(server.deployment, issued, Some(due));
    }

    for due in [certificates.first_due, status.certs_rotate_at].into_iter().flatten() {
        recheck.within(now.duration_until(due).unsigned_abs());
    }
    Some(certificates)
}

/// The certificates to install with: the stored ones that are still good, and new ones in the place of the others.
pub(super) async fn issue(context: &Context, csv: &Csv, status: &Status) -> Result<Certificates> {
    let rotation = requested_rotation(status, Timestamp::now());
    let mut certificates = Certificates { rotation: rotation.clone(), ..Certificates::default() };

    for server in servers(csv) {
        let mut must_rotate = false;

        let stored = if let Some(rotation) = &rotation {
            // A write whose reply was lost may have answered the request. Even then the pods have yet to get it.
            context.client.refresh(&kind::SECRET, &server.secret).await?;
            must_rotate = !server.has_answered(context, rotation);
            certificates.renewed_at = Some(time::now());

            server.cached_certificate(context)
        } else {
            certificate::latest(&context.client, &context.secrets, &server.secret, OPERATOR_CA, server.host_name())
                .await?
        };

        let issued = match stored {
            Some(stored) if !must_rotate && server.due(&stored).is_some() => stored,
            old => {
                certificates.renewed_at = Some(time::now());
                certificate::renew(&server.host_names, old.as_ref())?
            }
        };

        let due = server.due(&issued);
        certificates.add(server.deployment, issued, due);
    }
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_the_past_asks_for_a_rotation_and_names_it() {
        let at = |second| Timestamp::from_second(second).ok();
        let cases = [
            (at(1), None, None),
            (at(1), at(11), None),
            (at(1), at(10), Some("1970-01-01T00:00:01Z 1970-01-01T00:00:10Z")),
            (None, at(2), Some(" 1970-01-01T00:00:02Z")),
        ];

        for (certs_last_updated, certs_rotate_at, expected) in cases {
            let status = Status { certs_last_updated, certs_rotate_at, ..Status::default() };
            assert_eq!(requested_rotation(&status, at(10).unwrap()).as_deref(), expected);
        }
    }
}
