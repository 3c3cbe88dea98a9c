//! What must be in the cluster before a CSV can be installed, as `status.requirementStatus` lists it.

mod accounts;

use std::time::Duration;

use olm_api::{
    Csv, Gvk, Kind,
    builtin::Crd,
    csv::{Definition, Phase, Requirement, RequirementStatus},
    field, kind,
};
use olm_catalog::lenient_version;
use olm_render::crd::installed_alongside;

use super::{Context, recheck::Recheck};

/// No watch reports that the cluster was upgraded.
const VERSION_POLL: Duration = Duration::from_secs(600);
/// The pause after the API server did not tell its version.
const VERSION_RETRY: Duration = Duration::from_secs(5);

fn requirement(kind: &Kind, name: &str, status: RequirementStatus, message: impl Into<String>) -> Requirement {
    Requirement {
        group: kind.group().into(),
        version: kind.version().into(),
        kind: kind.kind.to_string(),
        name: name.into(),
        status,
        message: message.into(),
        ..Requirement::default()
    }
}

/// The state of each requirement, in upstream's order. `None` if the last findings are to stand.
pub(super) async fn check(context: &Context, csv: &Csv, recheck: &mut Recheck) -> Option<Vec<Requirement>> {
    let spec = &csv.spec;
    let mut requirements = Vec::new();

    if let Some(minimum) = &spec.min_kube_version {
        let server_version = context.client.server_version().await.ok();

        // Not knowing is no reason to fail an operator that runs.
        if server_version.is_none() && csv.status.phase == Some(Phase::Succeeded) {
            return None;
        }

        let version = kubernetes_version(&csv.metadata.name, minimum, server_version.as_deref());
        if !version.is_met() {
            recheck.within(if server_version.is_some() { VERSION_POLL } else { VERSION_RETRY });
        }
        requirements.push(version);
    }

    requirements.extend(crds(context, csv));

    for api in &spec.apiservicedefinitions.required {
        requirements.push(required_api_service(context, api, recheck).await);
    }
    for api in &spec.apiservicedefinitions.owned {
        requirements.push(owned_api_service(csv, api));
    }
    for api in &spec.native_apis {
        requirements.push(native_api(context, api, recheck).await);
    }

    requirements.extend(accounts::check(context, csv));
    Some(requirements)
}

fn kubernetes_version(csv_name: &str, minimum: &str, server: Option<&str>) -> Requirement {
    let is_recent_enough = match (server.and_then(lenient_version), lenient_version(minimum)) {
        (Some(server), Some(minimum)) => server >= minimum,
        _ => false,
    };
    let server = server.unwrap_or_default();

    if is_recent_enough {
        let message = format!("CSV minKubeVersion ({minimum}) less than server version (v{server})");
        requirement(&kind::CSV, csv_name, RequirementStatus::Present, message)
    } else {
        let message =
            format!("CSV version requirement not met: minKubeVersion ({minimum}) > server version ({server})");
        requirement(&kind::CSV, csv_name, RequirementStatus::PresentNotSatisfied, message)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Owned,
    Required,
}

/// A CSV lists a CRD once for each version. Findings that are alike are shown once.
fn crds(context: &Context, csv: &Csv) -> Vec<Requirement> {
    let definitions = &csv.spec.customresourcedefinitions;
    let mut requirements = Vec::new();

    for (usage, listed) in [(Usage::Owned, &definitions.owned), (Usage::Required, &definitions.required)] {
        for definition in listed {
            let finding = crd(context, csv, definition, usage);

            if !requirements.contains(&finding) {
                requirements.push(finding);
            }
        }
    }
    requirements
}

fn crd(context: &Context, csv: &Csv, wanted: &Definition, usage: Usage) -> Requirement {
    let finding = |status, message: &str| requirement(&kind::CRD, &wanted.name, status, message);
    let is_owned = usage == Usage::Owned;

    let Some(crd) = context.crds.find("", &wanted.name) else {
        return finding(RequirementStatus::NotPresent, "CRD is not present");
    };

    // A successor's plan may have stopped serving the version already.
    let is_version_met = crd.serves(&wanted.version) || (is_owned && is_from_successor(context, csv, &crd));
    if !is_version_met {
        return finding(RequirementStatus::NotPresent, "CRD version not served");
    }

    if !crd.is_established() {
        let message = "CRD is present but the Established condition is False (not available)";
        return finding(RequirementStatus::PresentNotAvailable, message);
    }
    if is_owned && is_still_predecessors(context, csv, &crd) {
        let message = "CRD installed alongside an earlier CSV, and not yet this one";
        return finding(RequirementStatus::PresentNotSatisfied, message);
    }

    let present = finding(RequirementStatus::Present, "CRD is present and Established condition is true");
    Requirement { uuid: field::optional(&crd.metadata.uid), ..present }
}

fn was_installed_with(crd: &Crd, csv: &Csv) -> bool {
    installed_alongside(&crd.metadata.annotations).contains(&csv.metadata.key())
}

fn is_from_successor(context: &Context, csv: &Csv, crd: &Crd) -> bool {
    context.csvs.successors(csv).iter().any(|successor| was_installed_with(crd, successor))
}

/// Whether the plan of an upgrade has yet to update the CRD. A rollback does not wait for that.
fn is_still_predecessors(context: &Context, csv: &Csv, crd: &Crd) -> bool {
    if was_installed_with(crd, csv) {
        return false;
    }

    let predecessor = context.csvs.predecessor(csv);
    predecessor.is_some_and(|predecessor| was_installed_with(crd, &predecessor) && !predecessor.is_rolled_back())
}

async fn required_api_service(context: &Context, api: &Definition, recheck: &mut Recheck) -> Requirement {
    let is_available = context.discovery.is_available(api, recheck).await;
    let status = if is_available { RequirementStatus::Present } else { RequirementStatus::NotPresent };

    requirement(&kind::API_SERVICE, &api.api_service_name(), status, "")
}

fn owned_api_service(csv: &Csv, api: &Definition) -> Requirement {
    let deployments = &csv.spec.install.spec.deployments;
    let has_deployment = deployments.iter().any(|deployment| deployment.name == field::text(&api.deployment_name));
    let status =
        if has_deployment { RequirementStatus::DeploymentFound } else { RequirementStatus::DeploymentNotFound };

    requirement(&kind::API_SERVICE, &api.api_service_name(), status, "")
}

async fn native_api(context: &Context, api: &Gvk, recheck: &mut Recheck) -> Requirement {
    let Gvk { group, version, kind } = api.clone();
    let named = Requirement { group, version, kind, ..Requirement::default() };

    if context.discovery.lists(api, recheck).await {
        Requirement { status: RequirementStatus::Present, message: "Native API exists".into(), ..named }
    } else {
        Requirement { status: RequirementStatus::NotPresent, message: "Native API does not exist".into(), ..named }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_must_be_known_to_be_recent_enough() {
        let cases = [
            ("1.30.0", Some("1.30.0"), true),
            ("v1.9.0", Some("1.30.0"), true),
            ("1.31.0", Some("1.30.0"), false),
            ("recent", Some("1.30.0"), false),
            ("1.30.0", None, false),
        ];

        for (minimum, server, is_met) in cases {
            assert_eq!(kubernetes_version("etcd.v1", minimum, server).is_met(), is_met, "{minimum} on {server:?}");
        }
    }
}
