//! Points the webhooks of a Service at a developer's machine, and back.
//!
//! What an object had is recorded on it in the same write that changes it, so any later run can restore it.

use std::{collections::BTreeMap, net::IpAddr};

use anyhow::{Result, bail, ensure};
use base64::prelude::*;
use olm_api::{Json, Key, Kind, Meta, json, kind, labels};
use serde_json::{Value, json};

use crate::{Failure, Session};

const KINDS: [Kind; 3] = [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK, kind::CRD];
const PROBE: &str = "kubectl-olm-dev-probe";

/// By the name of each webhook that was changed, its `clientConfig`.
type Originals = BTreeMap<String, Value>;

fn service_of(config: &Value) -> Key {
    Key::new(config.text("/service/namespace"), config.text("/service/name"))
}

/// Each `clientConfig` of an object, with the name of its webhook.
fn configs(object: &mut Value) -> Vec<(String, &mut Value)> {
    if object.get("webhooks").is_none() {
        return Vec::from_iter(
            object.pointer_mut("/spec/conversion/webhook/clientConfig").map(|it| ("conversion".into(), it)),
        );
    }
    object
        .each_mut("/webhooks")
        .iter_mut()
        .filter_map(|hook| Some((hook.text("/name").to_owned(), hook.get_mut("clientConfig")?)))
        .collect()
}

fn originals(object: &Value) -> Originals {
    serde_json::from_str(object["metadata"]["annotations"][labels::REDIRECTED].text("")).unwrap_or_default()
}

impl Session {
    /// The Services that select a Deployment's pods.
    pub async fn services_of(&self, deployment: &Key) -> Result<Vec<Key>> {
        let live: Value = self
            .client
            .get(&kind::DEPLOYMENT, deployment)
            .await?
            .ok_or_else(|| Failure::NotFound(format!("there is no Deployment {deployment}")))?;
        let selects = |it: &&Value| {
            it["spec"]["selector"].is_object()
                && json::covers(&live["spec"]["template"]["metadata"]["labels"], &it["spec"]["selector"])
        };
        Ok(self
            .client
            .list(&kind::SERVICE, &deployment.namespace, "")
            .await?
            .iter()
            .filter(selects)
            .map(Key::of)
            .collect())
    }

    /// Changes each object for which `edit` returns true, and names them.
    async fn edit_webhooks(&self, edit: impl Fn(&mut Value) -> bool) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for kind in KINDS {
            for listed in self.client.list(&kind, "", "").await?.into_iter().filter(|it| edit(&mut it.clone())) {
                let key = Key::of(&listed);
                self.wait(|| async {
                    let mut object = self.client.get::<Value>(&kind, &key).await?.unwrap_or_default();
                    let outcome =
                        if edit(&mut object) { self.client.replace(&kind, &object).await.map(drop) } else { Ok(()) };
                    match outcome {
                        Err(error) if error.is_conflict() => Ok(Err(format!("{} {key} to stop changing", kind.kind))),
                        other => Ok(Ok(other?)),
                    }
                })
                .await?;
                changed.push(format!("{} {key}", kind.kind));
            }
        }
        Ok(changed)
    }

    /// `base` is `https://ADDRESS:PORT`, and `ca` is PEM.
    pub async fn redirect(&self, services: &[Key], base: &str, ca: &str) -> Result<Vec<String>> {
        let changed = self.edit_webhooks(|object| {
            let (mut kept, mut changed) = (originals(object), false);
            for (name, config) in configs(object) {
                let original = kept.get(&name).unwrap_or(config).clone();
                if services.contains(&service_of(&original)) {
                    *config = json!({"url": format!("{base}{}", original.text("/service/path")), "caBundle": BASE64_STANDARD.encode(ca)});
                    kept.insert(name, original);
                    changed = true;
                }
            }
            *object.slot(&["metadata", "annotations", labels::REDIRECTED]) = json::of(&kept).to_string().into();
            changed
        });
        let (changed, names) = (changed.await?, services.iter().map(Key::to_string).collect::<Vec<_>>());
        ensure!(
            !changed.is_empty(),
            Failure::NotFound(format!(
                "no webhook or CRD points at Service {}; install the operator first",
                names.join(" or ")
            ))
        );
        Ok(changed)
    }

    /// With no Services, restores all.
    pub async fn restore(&self, services: &[Key]) -> Result<Vec<String>> {
        self.client.delete(&kind::VALIDATING_WEBHOOK, &Meta { name: PROBE.into(), ..Meta::default() }).await?;
        self.edit_webhooks(|object| {
            let (own, rest): (Originals, Originals) = originals(object)
                .into_iter()
                .partition(|(_, it)| services.is_empty() || services.contains(&service_of(it)));
            for (name, config) in configs(object) {
                own.get(&name).into_iter().for_each(|original| *config = original.clone());
            }
            let record = (!rest.is_empty()).then(|| json::of(&rest).to_string());
            json::merge(object.slot(&["metadata", "annotations"]), &json!({labels::REDIRECTED: record}));
            !own.is_empty()
        })
        .await
    }

    /// Has the API server call a webhook at an address of this machine, for one dry run that nothing else matches.
    pub async fn check_reach(&self, address: IpAddr, port: u16) -> Result<()> {
        let any: IpAddr = if address.is_ipv4() {
            std::net::Ipv4Addr::UNSPECIFIED.into()
        } else {
            std::net::Ipv6Addr::UNSPECIFIED.into()
        };
        // The developer's own server may have the port already.
        let listener = olm_runtime::serving::listen(any, port).or_else(|_| olm_runtime::serving::listen(any, 0))?;
        let target = std::net::SocketAddr::new(address, listener.local_addr()?.port());
        let hook = json!({"name": "probe.olm.operatorframework.io", "clientConfig": {"url": format!("https://{target}/")}, "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "timeoutSeconds": 3, "objectSelector": {"matchLabels": {PROBE: "true"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["CREATE"]}]});
        self.client.apply(&kind::VALIDATING_WEBHOOK, &json!({"metadata": {"name": PROBE}, "webhooks": [hook]})).await?;
        let trigger = self.wait(|| async {
            let outcome = self
                .client
                .dry_run()
                .create(&kind::NAMESPACE, &json!({"metadata": {"name": PROBE, "labels": {PROBE: "true"}}}))
                .await;
            Ok(outcome.err().ok_or("the API server to take up a webhook".into()))
        });
        let outcome = tokio::select! {
            biased;
            _ = listener.accept() => Ok(()),
            refusal = trigger => refusal.and_then(|cause| bail!("the API server cannot reach this machine at {target}; give --address one that it can reach, and open the port ({cause})")),
        };
        self.client.delete(&kind::VALIDATING_WEBHOOK, &Meta { name: PROBE.into(), ..Meta::default() }).await?;
        outcome
    }
}
