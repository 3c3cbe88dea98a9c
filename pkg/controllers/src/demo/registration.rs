//! Tells the API server of Demo's webhooks, where the daemon is its own certificate authority.

use super::webhook::{MUTATE, VALIDATE};
use crate::servers::front::Front;
use crate::shared::Registrar;
use crate::{Shared, apply};
use anyhow::Result;
use olm_api::Json;
use olm_api::Key;
use olm_api::StringMap;
use olm_api::builtin::Crd;
use olm_api::builtin::Partial;
use olm_api::builtin::Whole;
use olm_api::demo;
use olm_api::json;
use olm_api::kind;
use olm_api::labels;
use olm_runtime::ApiError;
use olm_runtime::Client;
use olm_runtime::Controller;
use olm_runtime::Requeue;
use olm_runtime::Store;
use olm_runtime::Watch;
use serde_json::Value;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const NAME: &str = "olm-demo";

/// The mutating and the validating configuration. They match Demos alone, so a dead webhook blocks nothing else.
pub fn configurations() -> [Value; 2] {
    [(kind::MUTATING_WEBHOOK, "mdemo", MUTATE), (kind::VALIDATING_WEBHOOK, "vdemo", VALIDATE)].map(|(kind, name, path)| {
        let rule = json!({"apiGroups": [kind::DEMO.group()], "apiVersions": [kind::DEMO.version()], "resources": [kind::DEMO.plural], "operations": ["CREATE", "UPDATE"]});
        let hook = json!({"name": format!("{name}.{}", kind::DEMO.group()), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": demo::client_config(path), "namespaceSelector": {}, "rules": [rule]});
        olm_render::object(&kind, olm_render::meta(Key::cluster(NAME), StringMap::new()), json!({"webhooks": [hook]}))
    })
}

/// Deletes the configurations that a daemon registered. With nothing to answer, they would refuse every Demo.
async fn remove(client: &Client) -> Result<()> {
    for kind in [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK] {
        let live = client.get::<Partial>(&kind, &Key::cluster(NAME)).await?;
        if let Some(own) =
            live.filter(|it| it.metadata.label(labels::MANAGED) == "true" && !apply::is_redirected(&it.metadata))
        {
            client.delete(&kind, &own.metadata).await?;
        }
    }
    Ok(())
}

/// For a new leader whose Demo controller is off. Any other daemon that serves the webhooks registers them again.
pub fn withdraw(shared: &Shared) {
    let client = shared.client.clone();
    tokio::spawn(async move {
        while remove(&client).await.is_err_and(|error| !error.downcast_ref().is_some_and(ApiError::is_forbidden)) {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    });
}

pub(super) struct Registration {
    /// `None` where the webhooks are turned off.
    front: Option<Front>,
    stores: [Arc<Store<Whole>>; 2],
    crds: Arc<Store<Crd>>,
}

impl Registration {
    /// No Demo has this key, as it has no namespace.
    pub fn key() -> Key {
        Key::cluster(NAME)
    }

    pub fn new(shared: &Shared, port: u16) -> Option<Self> {
        let registrar = shared.webhooks.get().filter(|it| **it != Registrar::Other)?;
        Some(Self {
            front: (*registrar == Registrar::Daemon).then(|| Front::new(shared, demo::webhook_service(), port)),
            stores: [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK]
                .map(|kind| shared.cache.store(Watch::one(kind, Self::key()))),
            crds: shared.cache.store(Watch::one(kind::CRD, Key::cluster(&kind::DEMO.crd_name()))),
        })
    }

    pub fn wakes(&self, controller: Controller) -> Controller {
        let controller = self.front.iter().fold(controller, |controller, front| front.wakes(controller, Self::key()));
        controller.reconciles(&self.stores[0]).reconciles(&self.stores[1]).watches(&self.crds, |_| vec![Self::key()])
    }

    pub async fn keep(&self, client: &Client) -> Result<Requeue> {
        let Some(front) = &self.front else {
            remove(client).await?;
            return Ok(Requeue::OnChange);
        };
        let reach = front.keep(client).await?;
        let injected = json!({"caBundle": reach.ca_bundle, "service": {"port": reach.port}});
        for crd in self.crds.all().iter().filter(|it| !apply::is_redirected(&it.metadata)) {
            let mut wanted = demo::conversion();
            json::merge(wanted.slot(&["webhook", "clientConfig"]), &injected);
            if !json::covers(&crd.spec.conversion, &wanted) {
                client
                    .patch_seen(
                        &kind::CRD,
                        &crd.metadata,
                        json!({"spec": {"conversion": json::diff(&crd.spec.conversion, &wanted)}}),
                    )
                    .await?;
            }
        }
        for (store, mut wanted) in self.stores.iter().zip(configurations()) {
            wanted["metadata"] = json::of(&front.registration(NAME));
            json::merge(&mut wanted["webhooks"][0]["clientConfig"], &injected);
            if !store.get(&Self::key()).is_some_and(|it| apply::is_redirected(&it.metadata)) {
                apply::ensure(client, store, &wanted).await?;
            }
        }
        Ok(Requeue::After(reach.life))
    }
}
