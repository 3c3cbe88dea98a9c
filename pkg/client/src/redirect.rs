//! Points the webhooks of a Service at a developer's machine, and back.
//!
//! What an object had is recorded on it in the same write that changes it, so any later run can restore it.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use anyhow::{Result, anyhow, bail};
use base64::prelude::*;
use olm_api::{Json, Key, Kind, Meta, json, kind, labels};
use olm_runtime::{ApiError, serving};
use serde_json::{Value, json};

use crate::{Check, Failure, Session};

const KINDS_WITH_WEBHOOKS: [Kind; 3] = [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK, kind::CRD];

/// The name of the webhook configuration, the namespace and the label by which reach is checked.
const PROBE: &str = "kubectl-olm-dev-probe";

/// By the name of each webhook that was changed, the `clientConfig` that it had.
type Originals = BTreeMap<String, Value>;

struct Webhook<'a> {
    name: String,
    client_config: &'a mut Value,
}

/// The webhooks of a webhook configuration, or the conversion webhook of a CRD.
fn webhooks(object: &mut Value) -> Vec<Webhook<'_>> {
    if object.get("webhooks").is_none() {
        return match object.pointer_mut("/spec/conversion/webhook/clientConfig") {
            Some(client_config) => vec![Webhook { name: "conversion".into(), client_config }],
            None => Vec::new(),
        };
    }

    let mut webhooks = Vec::new();
    for webhook in object.each_mut("/webhooks") {
        let name = webhook.text("/name").to_owned();
        if let Some(client_config) = webhook.get_mut("clientConfig") {
            webhooks.push(Webhook { name, client_config });
        }
    }
    webhooks
}

fn service_of(client_config: &Value) -> Key {
    Key::new(client_config.text("/service/namespace"), client_config.text("/service/name"))
}

fn recorded_originals(object: &Value) -> Originals {
    let record = &object["metadata"]["annotations"][labels::REDIRECTED];
    serde_json::from_str(record.text("")).unwrap_or_default()
}

/// Points an object's webhooks of these Services at a URL, and returns whether it has any.
fn redirect_webhooks(object: &mut Value, services: &[Key], base_url: &str, ca: &str) -> bool {
    let mut originals = recorded_originals(object);
    let mut has_changed = false;

    for Webhook { name, client_config } in webhooks(object) {
        // A webhook that is redirected already names its Service only in the record.
        let original = originals.get(&name).unwrap_or(client_config).clone();
        if !services.contains(&service_of(&original)) {
            continue;
        }

        let url = format!("{base_url}{}", original.text("/service/path"));
        *client_config = json!({"url": url, "caBundle": BASE64_STANDARD.encode(ca)});
        originals.insert(name, original);
        has_changed = true;
    }

    *object.slot(&["metadata", "annotations", labels::REDIRECTED]) = json::of(&originals).to_string().into();
    has_changed
}

/// Restores an object's webhooks of these Services, or all for no Services, and returns whether it has any.
fn restore_webhooks(object: &mut Value, services: &[Key]) -> bool {
    let (restored, remaining): (Originals, Originals) = recorded_originals(object)
        .into_iter()
        .partition(|(_, original)| services.is_empty() || services.contains(&service_of(original)));

    for Webhook { name, client_config } in webhooks(object) {
        if let Some(original) = restored.get(&name) {
            *client_config = original.clone();
        }
    }

    let record = if remaining.is_empty() { None } else { Some(json::of(&remaining).to_string()) };
    json::merge(object.slot(&["metadata", "annotations"]), &json!({labels::REDIRECTED: record}));
    !restored.is_empty()
}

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
    /// The Services that select a Deployment's pods.
    pub async fn services_of(&self, key: &Key) -> Result<Vec<Key>> {
        let Some(deployment) = self.client.get::<Value>(&kind::DEPLOYMENT, key).await? else {
            bail!(Failure::NotFound(format!("there is no Deployment {key}")));
        };
        let pod_labels = &deployment["spec"]["template"]["metadata"]["labels"];

        let mut selecting = Vec::new();
        for service in self.client.list(&kind::SERVICE, &key.namespace, "").await? {
            let selector = &service["spec"]["selector"];
            if selector.is_object() && json::covers(pod_labels, selector) {
                selecting.push(Key::of(&service));
            }
        }
        Ok(selecting)
    }

    /// Names the objects that it has changed. `base_url` is `https://ADDRESS:PORT`, and `ca` is PEM.
    pub async fn redirect(&self, services: &[Key], base_url: &str, ca: &str) -> Result<Vec<String>> {
        let changed = self.edit_webhooks(|object| redirect_webhooks(object, services, base_url, ca)).await?;

        if changed.is_empty() {
            let names: Vec<String> = services.iter().map(Key::to_string).collect();
            let names = names.join(" or ");
            bail!(Failure::NotFound(format!(
                "no webhook or CRD points at Service {names}; install the operator first"
            )));
        }
        Ok(changed)
    }

    /// Names the objects that it has changed. With no Services, it restores all.
    pub async fn restore(&self, services: &[Key]) -> Result<Vec<String>> {
        // A run that was killed may have left its probe.
        self.delete_probe().await?;
        self.edit_webhooks(|object| restore_webhooks(object, services)).await
    }

    /// Writes each object for which `edit` returns true, and names them.
    async fn edit_webhooks(&self, edit: impl Fn(&mut Value) -> bool) -> Result<Vec<String>> {
        let mut changed = Vec::new();

        for kind in KINDS_WITH_WEBHOOKS {
            for mut listed in self.client.list(&kind, "", "").await? {
                if edit(&mut listed) {
                    let key = Key::of(&listed);
                    self.wait(|| self.try_edit(&kind, &key, &edit)).await?;
                    changed.push(format!("{} {key}", kind.kind));
                }
            }
        }
        Ok(changed)
    }

    async fn try_edit(&self, kind: &Kind, key: &Key, edit: impl Fn(&mut Value) -> bool) -> Result<Check<()>> {
        let mut object: Value = self.client.get(kind, key).await?.unwrap_or_default();
        if !edit(&mut object) {
            return Ok(Check::Done(()));
        }

        match self.client.replace(kind, &object).await {
            Ok(_) => Ok(Check::Done(())),
            Err(error) if error.is_conflict() => Ok(Check::WaitingFor(format!("{} {key} to stop changing", kind.kind))),
            Err(error) => Err(error.into()),
        }
    }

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

    async fn delete_probe(&self) -> Result<()> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_that_was_redirected_twice_is_restored_as_it_was() {
        let webhook = |service: &str| json!({"name": service, "clientConfig": {"service": {"namespace": "ns", "name": service, "path": "/check"}}});
        let original = json!({"metadata": {"annotations": {}}, "webhooks": [webhook("db"), webhook("cache")]});
        let services = [Key::new("ns", "db")];
        let mut object = original.clone();

        assert!(redirect_webhooks(&mut object, &services, "https://first", "ca"));
        assert!(redirect_webhooks(&mut object, &services, "https://second", "ca"));
        assert_eq!(object["webhooks"][0]["clientConfig"], json!({"url": "https://second/check", "caBundle": "Y2E="}));
        assert_eq!(object["webhooks"][1], webhook("cache"));

        assert!(!restore_webhooks(&mut object, &[Key::new("ns", "cache")]));
        assert!(restore_webhooks(&mut object, &[]));
        assert_eq!(object, original);
    }
}
