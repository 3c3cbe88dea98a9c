//! The objects that the CSV controller will make for a CSV, so that a conflict can be found before the CSV exists.

use olm_api::{Csv, Json, Key, Kind, csv::WebhookType, kind, subscription::Config};
use olm_render::{beside, deployment, object, serving};
use serde_json::{Value, json};

pub struct Foreseen {
    pub kind: Kind,
    /// It lacks the certificate, which has yet to be issued.
    pub object: Value,
}

/// The `spec.conversion` that a shipped object will get, if it is a CRD that the CSV has a conversion webhook for.
pub fn conversion(csv: &Csv, kind: &Kind, object: &Value) -> Option<Value> {
    let name = Key::of(object).name;
    let mut hooks =
        csv.spec.webhookdefinitions.iter().filter(|hook| *kind == kind::CRD && hook.type_ == WebhookType::Conversion);

    hooks.find(|hook| hook.conversion_crds.contains(&name)).map(|hook| serving::conversion(csv, hook, ""))
}

/// Webhook configurations and the bindings outside the CSV's namespace are left out, as they take names that are free.
pub fn of_csv(csv: &Csv, config: Option<&Config>) -> Vec<Foreseen> {
    let mut footprint = Vec::new();
    let mut add = |kind: Kind, mut object: Value| {
        object.slot(&["metadata"]).unset("ownerReferences");
        footprint.push(Foreseen { kind, object });
    };

    for strategy in &csv.spec.install.spec.deployments {
        add(kind::DEPLOYMENT, deployment::render(csv, strategy, None, config));

        if serving::ports(&csv.spec, &strategy.name).is_empty() {
            continue;
        }

        let secret_metadata = beside(csv, &serving::secret_name(&strategy.name));
        let [role, binding, ..] = serving::rights(csv, strategy, |_| false);

        add(kind::SECRET, object(&kind::SECRET, secret_metadata, json!({"data": {"olmCAKey": ""}})));
        add(kind::SERVICE, serving::service(csv, strategy));
        add(kind::ROLE, role);
        add(kind::ROLE_BINDING, binding);
    }

    for api in &csv.spec.apiservicedefinitions.owned {
        add(kind::API_SERVICE, serving::api_service(csv, api, ""));
    }
    footprint
}
