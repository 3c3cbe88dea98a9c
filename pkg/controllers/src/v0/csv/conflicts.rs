//! Finds an API that a CSV lists as its own, but that belongs to another operator.

use olm_api::{Csv, json, kind};
use olm_policy::{census::Claimant, csv::has_precedence};

use super::Context;

/// Describes the first conflict, if there is one.
pub(super) fn find(context: &Context, csv: &Csv) -> Option<String> {
    crd_conflict(context, csv).or_else(|| api_service_conflict(context, csv))
}

fn crd_conflict(context: &Context, csv: &Csv) -> Option<String> {
    let owned = &csv.spec.customresourcedefinitions.owned;

    for other in context.csvs.operators(&csv.metadata.namespace) {
        // The versions of one operator share their CRDs.
        if let Some(shared) = owned.iter().find(|crd| other.spec.owns_crd(&crd.name))
            && has_precedence(&other, csv)
            && !context.csvs.in_one_chain(&other, csv)
        {
            return Some(format!("conflicting CRD owner in namespace: {} owns {}", other.metadata.name, shared.name));
        }
    }
    None
}

fn api_service_conflict(context: &Context, csv: &Csv) -> Option<String> {
    for api in &csv.spec.apiservicedefinitions.owned {
        let Some(live) = context.api_services.find("", &api.api_service_name()) else {
            continue;
        };

        let installer = context.installers.with_daemon_rights(Claimant::of_csv(csv));
        if !installer.may_claim(&kind::API_SERVICE, &json::of(&*live)) {
            return Some(format!("unable to adopt APIService {}", live.metadata.name));
        }
    }
    None
}
