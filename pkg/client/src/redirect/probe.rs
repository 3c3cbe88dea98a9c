//! Checks that the API server can open a connection to this machine.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, anyhow};
use olm_api::{Meta, kind};
use olm_runtime::{ApiError, serving};
use serde_json::{Value, json};

use crate::{Check, Session};

/// The name of the webhook configuration, the namespace and the label by which reach is checked.
const PROBE: &str = "kubectl-olm-dev-probe";

/// A webhook configuration that matches only the creation of a namespace with the probe's label.
fn probe_configuration(target: SocketAddr) -> Value {
    json!({
        "metadata": {"name": PROBE},
        "webhooks": [{
            "name": "probe.olm.operatorframework.io",
            "clientConfig": {"url": format!("https://{target}/")},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 3,
            "objectSelector": {"matchLabels": {PROBE: "true"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["CREATE"]}],
        }],
    })
}

impl Session {
    /// Has the API server call a webhook at an address of this machine, for one dry run that nothing else matches.
    pub async fn check_reach(&self, address: IpAddr, port: u16) -> Result<()> {
        let any_address: IpAddr =
            if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };

        // The developer's own server may have the port already.
        let listener = serving::listen(any_address, port).or_else(|_| serving::listen(any_address, 0))?;
        let target = SocketAddr::new(address, listener.local_addr()?.port());
        self.client.apply(&kind::VALIDATING_WEBHOOK, &probe_configuration(target)).await?;

        // Nothing answers the call, so the dry run is refused either way. A connection is what counts.
        let outcome = tokio::select! {
            biased;
            _ = listener.accept() => Ok(()),
            refusal = self.wait(|| self.trigger_probe()) => refusal.and_then(|cause| Err(out_of_reach(target, &cause))),
        };

        self.delete_probe().await?;
        outcome
    }

    /// Makes the dry run, which succeeds until the API server has taken up the probe.
    async fn trigger_probe(&self) -> Result<Check<ApiError>> {
        let namespace = json!({"metadata": {"name": PROBE, "labels": {PROBE: "true"}}});

        match self.client.dry_run().create(&kind::NAMESPACE, &namespace).await {
            Ok(_) => Ok(Check::WaitingFor("the API server to take up a webhook".into())),
            Err(refusal) => Ok(Check::Done(refusal)),
        }
    }

    pub(super) async fn delete_probe(&self) -> Result<()> {
        let probe = Meta { name: PROBE.into(), ..Meta::default() };
        Ok(self.client.delete(&kind::VALIDATING_WEBHOOK, &probe).await?)
    }
}

fn out_of_reach(target: SocketAddr, cause: &ApiError) -> anyhow::Error {
    anyhow!(
        "the API server cannot reach this machine at {target}; \
         give --address one that it can reach, and open the port ({cause})"
    )
}
