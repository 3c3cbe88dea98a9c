//! Tells the API server of Demo's webhooks, where the daemon is its own certificate authority.
//!
//! This is a small loop with one key. It runs beside the Demo controller, under the same Lease and with the same
//! identity. It keeps the certificate, the Service, both webhook configurations, and the CA in the CRD's conversion.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::admissionregistration::v1::{
        MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ServiceReference, ValidatingWebhook,
        ValidatingWebhookConfiguration, WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use olm_api::{
    Json, Key, Meta, StringMap,
    builtin::{Crd, Partial, Whole},
    demo, json, kind, labels,
};
use olm_runtime::{ApiError, Client, Controller, Failure, Queue, Requeue, Store, Watch};
use serde_json::{Value, json};

use super::webhook::{MUTATE_PATH, VALIDATE_PATH};
use crate::{
    Shared,
    apply::{self, Precondition},
    servers::front::{self, Front, Reach},
    shared::Registrar,
};

/// The name of both webhook configurations.
const NAME: &str = "olm-demo";
/// The name of this loop in logs and metrics.
const LOOP_NAME: &str = "demo-webhook-registration";
const WITHDRAWAL_RETRY: Duration = Duration::from_secs(5);

struct Context {
    client: Client,
    /// `None` while the webhooks are turned off, and so must be withdrawn.
    front: Option<Front>,
    mutating: Arc<Store<Whole>>,
    validating: Arc<Store<Whole>>,
    /// Holds only Demo's own CRD.
    crds: Arc<Store<Crd>>,
}

/// The loop, or `None` if registering the webhooks is somebody else's job.
pub(super) fn build(shared: &Shared, client: Client, port: u16) -> Option<Controller> {
    let front = match shared.webhooks.get()? {
        Registrar::Daemon => Some(Front::new(shared, demo::webhook_service(), port)),
        Registrar::Withdrawn => None,
        Registrar::Other => return None,
    };
    let context = Arc::new(Context {
        client,
        front,
        mutating: shared.cache.store(Watch::one(kind::MUTATING_WEBHOOK, key())),
        validating: shared.cache.store(Watch::one(kind::VALIDATING_WEBHOOK, key())),
        crds: shared.cache.store(Watch::one(kind::CRD, Key::cluster(&kind::DEMO.crd_name()))),
    });

    let mut controller = Controller::new(Queue::new(LOOP_NAME), 1, context.clone(), reconcile)
        .reconciles(&context.mutating)
        .reconciles(&context.validating)
        .watches(&context.crds, |_| vec![key()]);

    if let Some(front) = &context.front {
        controller = front.wakes(controller, key());
    }
    Some(controller)
}

fn key() -> Key {
    Key::cluster(NAME)
}

async fn reconcile(context: Arc<Context>, _: Key) -> Result<Requeue, Failure> {
    let Some(front) = context.front.as_ref().filter(|front| !front.is_closing()) else {
        delete_configurations(&context.client).await?;
        return Ok(Requeue::OnChange);
    };

    let reach = front.keep(&context.client).await?;
    register_conversion(&context, &reach).await?;

    let mutating = mutating_configuration(front.registration(NAME), Some(&reach));
    ensure_configuration(&context.client, &context.mutating, &mutating).await?;

    let validating = validating_configuration(front.registration(NAME), Some(&reach));
    ensure_configuration(&context.client, &context.validating, &validating).await?;

    Ok(Requeue::After(reach.life))
}

/// Points the conversion webhook of Demo's CRD at this daemon.
async fn register_conversion(context: &Context, reach: &Reach) -> Result<(), ApiError> {
    let mut wanted = demo::conversion();
    *wanted.slot(&["webhook", "clientConfig"]) = json::of(&client_config(demo::CONVERT, Some(reach)));

    for crd in context.crds.all() {
        if apply::is_redirected(&crd.metadata) || json::covers(&crd.spec.conversion, &wanted) {
            continue;
        }

        let patch = json!({"spec": {"conversion": json::diff(&crd.spec.conversion, &wanted)}});
        apply::amend(&context.client, &kind::CRD, &crd.metadata, patch, Precondition::Unchanged).await?;
    }
    Ok(())
}

async fn ensure_configuration(client: &Client, store: &Store<Whole>, wanted: &Value) -> Result<(), ApiError> {
    if store.get(&key()).is_some_and(|live| apply::is_redirected(&live.metadata)) {
        return Ok(());
    }
    apply::ensure(client, store, wanted).await
}

/// Deletes the configurations that a daemon registered. With nothing to answer, they would refuse every Demo.
async fn delete_configurations(client: &Client) -> Result<(), ApiError> {
    for kind in [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK] {
        let Some(live) = client.get::<Partial>(&kind, &key()).await? else {
            continue;
        };

        if live.metadata.label(labels::MANAGED) == "true" && !apply::is_redirected(&live.metadata) {
            client.delete(&kind, &live.metadata).await?;
        }
    }
    Ok(())
}

/// Deletes the configurations in the background, for a new leader whose Demo controller is off.
///
/// Any other daemon that serves the webhooks registers them again.
pub fn withdraw(shared: &Shared) {
    let client = shared.client.clone();

    tokio::spawn(async move {
        // Trying again cannot help a daemon that lacks the right.
        while let Err(error) = delete_configurations(&client).await
            && !error.is_forbidden()
        {
            tokio::time::sleep(WITHDRAWAL_RETRY).await;
        }
    });
}

/// The mutating and the validating configuration without a CA, for manifests that somebody else applies.
pub fn configurations() -> [Value; 2] {
    let metadata = olm_render::meta(key(), StringMap::new());
    [mutating_configuration(metadata.clone(), None), validating_configuration(metadata, None)]
}

fn mutating_configuration(metadata: Meta, reach: Option<&Reach>) -> Value {
    let webhook = MutatingWebhook {
        name: format!("mdemo.{}", kind::DEMO.group()),
        admission_review_versions: vec!["v1".into()],
        side_effects: "None".into(),
        client_config: client_config(MUTATE_PATH, reach),
        namespace_selector: Some(LabelSelector::default()),
        rules: Some(vec![writes_of_demos()]),
        ..MutatingWebhook::default()
    };
    let configuration = MutatingWebhookConfiguration { webhooks: Some(vec![webhook]), ..Default::default() };

    olm_render::object(&kind::MUTATING_WEBHOOK, metadata, json::of(&configuration))
}

fn validating_configuration(metadata: Meta, reach: Option<&Reach>) -> Value {
    let webhook = ValidatingWebhook {
        name: format!("vdemo.{}", kind::DEMO.group()),
        admission_review_versions: vec!["v1".into()],
        side_effects: "None".into(),
        client_config: client_config(VALIDATE_PATH, reach),
        namespace_selector: Some(LabelSelector::default()),
        rules: Some(vec![writes_of_demos()]),
        ..ValidatingWebhook::default()
    };
    let configuration = ValidatingWebhookConfiguration { webhooks: Some(vec![webhook]), ..Default::default() };

    olm_render::object(&kind::VALIDATING_WEBHOOK, metadata, json::of(&configuration))
}

/// The webhooks match Demos alone, so one that is down blocks nothing else.
fn writes_of_demos() -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![kind::DEMO.group().into()]),
        api_versions: Some(vec![kind::DEMO.version().into()]),
        resources: Some(vec![kind::DEMO.plural.to_string()]),
        operations: Some(vec!["CREATE".into(), "UPDATE".into()]),
        scope: None,
    }
}

fn client_config(path: &str, reach: Option<&Reach>) -> WebhookClientConfig {
    let Key { namespace, name } = demo::webhook_service();
    let port = reach.map_or(front::SERVICE_PORT, |reach| reach.port);

    WebhookClientConfig {
        service: Some(ServiceReference { namespace, name, path: Some(path.into()), port: Some(port.into()) }),
        ca_bundle: reach.map(|reach| reach.ca_bundle.clone()),
        url: None,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    #[test]
    fn a_registered_webhook_has_the_ca_and_the_port_of_its_front() {
        let reach = Reach { ca_bundle: ByteString("ca".into()), port: 9443, life: Duration::ZERO };

        let configuration = validating_configuration(Meta::default(), Some(&reach));

        let service = json!({"namespace": "olm", "name": "olm-webhook", "path": VALIDATE_PATH, "port": 9443});
        let expected = json!([{
            "name": "vdemo.operator.cloud.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"caBundle": "Y2E=", "service": service},
            "namespaceSelector": {},
            "rules": [{
                "apiGroups": ["operator.cloud.com"],
                "apiVersions": ["v1"],
                "resources": ["demoes"],
                "operations": ["CREATE", "UPDATE"],
            }],
        }]);
        assert_eq!(configuration["webhooks"], expected);
    }

    #[test]
    fn the_shipped_crd_and_the_configurations_name_the_same_service() {
        let shipped = demo::conversion();

        assert_eq!(json::of(&client_config(demo::CONVERT, None)), shipped["webhook"]["clientConfig"]);
    }
}
