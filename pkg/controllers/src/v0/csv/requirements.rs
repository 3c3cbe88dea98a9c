//! What must be in the cluster before a CSV can be installed.

use std::collections::BTreeMap;

use olm_api::{
    Conditions, Csv, Gvk, Json, Kind,
    csv::{self, Definition, Dependent, DependentStatus, Requirement, RequirementStatus},
    field, json, kind, labels,
};
use olm_catalog::lenient_version;
use olm_policy::census::Claimant;
use olm_render::{crd::installed_alongside, hash, permissions::account};
use olm_runtime::Requeue;
use serde_json::Value;

use super::{Context, phases::Progress};

const PRESENT: RequirementStatus = RequirementStatus::Present;
const ABSENT: RequirementStatus = RequirementStatus::NotPresent;
const UNSATISFIED: RequirementStatus = RequirementStatus::PresentNotSatisfied;

fn entry(kind: &Kind, name: &str, status: RequirementStatus, message: impl Into<String>) -> Requirement {
    let [group, version, kind, name] = [kind.group(), kind.version(), &kind.kind, name].map(String::from);
    Requirement { group, version, kind, name, status, message: message.into(), ..Requirement::default() }
}

/// Whether discovery lists an API.
pub(super) async fn is_discovered(context: &Context, api: &Gvk) -> bool {
    if context.own.discovered.lock().contains(api) {
        return true;
    }
    let api_version =
        kind::api_version(&olm_runtime::client::escape(&api.group), &olm_runtime::client::escape(&api.version));
    let path = kind::discovery_path(&api_version);
    let listing =
        tokio::time::timeout(std::time::Duration::from_secs(5), context.client.get_path::<Value>(&path)).await;
    let found =
        matches!(listing, Ok(Ok(listing)) if listing.list("/resources").iter().any(|it| it["kind"] == *api.kind));
    context.own.discovered.lock().extend(found.then(|| api.clone()));
    found
}

pub(super) async fn is_available(context: &Context, api: &Definition, progress: &mut Progress) -> bool {
    let available = context
        .api_services
        .find("", &api.api_service_name())
        .is_some_and(|it| it.status.conditions.is_true("Available"));
    let discovered = available && is_discovered(context, &api.gvk()).await;
    if available && !discovered {
        progress.next = Requeue::WithBackoff;
    }
    discovered
}

fn crd(context: &Context, csv: &Csv, wanted: &Definition, owned: bool) -> Requirement {
    let Some(crd) = context.crds.find("", &wanted.name) else {
        return entry(&kind::CRD, &wanted.name, ABSENT, "CRD is not present");
    };
    let brought_by = installed_alongside(&crd.metadata.annotations);
    let brought = |csv: &Csv| brought_by.contains(&csv.metadata.key());
    // A successor's plan may have stopped serving the version already.
    let superseded = || owned && context.successors(csv).iter().any(|it| brought(it));
    let (status, message) = if !crd.serves(&wanted.version) && !superseded() {
        (ABSENT, "CRD version not served")
    } else if !crd.is_established() {
        (
            RequirementStatus::PresentNotAvailable,
            "CRD is present but the Established condition is False (not available)",
        )
    } else if owned
        && !brought(csv)
        && context.predecessor(csv).is_some_and(|old| brought(&old) && !old.is_rolled_back())
    {
        (UNSATISFIED, "CRD installed alongside an earlier CSV, and not yet this one")
    } else {
        (PRESENT, "CRD is present and Established condition is true")
    };
    let uuid = if status == PRESENT { field::optional(&crd.metadata.uid) } else { None };
    Requirement { uuid, ..entry(&kind::CRD, &wanted.name, status, message) }
}

fn accounts(context: &Context, csv: &Csv) -> Vec<Requirement> {
    let (namespace, strategy, mut found) = (csv.metadata.namespace.as_str(), &csv.spec.install.spec, BTreeMap::new());
    let local = strategy.permissions.iter().map(|it| (it, "namespaced", namespace));
    for (permission, scope, within) in local.chain(strategy.cluster_permissions.iter().map(|it| (it, "cluster", ""))) {
        let name = account(permission);
        let owners = context.accounts.find(namespace, name).map(|it| it.metadata.owners(&kind::CSV));
        let (status, message) = match &owners {
            None => (ABSENT, "Service account does not exist"),
            Some(owners) if !owners.is_empty() && !owners.contains(&csv.metadata.key()) => {
                (UNSATISFIED, "Service account is owned by another ClusterServiceVersion")
            }
            Some(_) => (PRESENT, ""),
        };
        let rights = context.rights(namespace, name, within);
        let planned = |role: &olm_api::rbac::Role| {
            !role.metadata.namespace.is_empty() && labels::owner(&role.metadata, &kind::CSV) == Some(csv.metadata.key())
        };
        if status == PRESENT && rights.roles.iter().any(|role| planned(role) && role.rules() == permission.rules) {
            continue;
        }
        let requirement =
            found.entry(name).or_insert_with(|| entry(&kind::SERVICE_ACCOUNT, name, status.clone(), message));
        for rule in permission.rules.iter().filter(|_| status == PRESENT) {
            let granted = rights.allow(std::slice::from_ref(rule));
            let [group, version, kind] = [kind::ROLE.group(), "v1", "PolicyRule"].map(String::from);
            let status = if granted { DependentStatus::Satisfied } else { DependentStatus::NotSatisfied };
            let message = format!("{scope} rule:{}", hash::go_json(rule));
            requirement.dependents.push(Dependent { group, version, kind, status, message, uuid: None });
            if !granted {
                (requirement.status, requirement.message) =
                    (UNSATISFIED, "Policy rule not satisfied for service account".into());
            }
        }
    }
    found.into_values().collect()
}

/// Fills in `requirementStatus`, and returns whether all is met.
pub(super) async fn check(context: &Context, csv: &Csv, progress: &mut Progress) -> bool {
    let (spec, mut all) = (&csv.spec, Vec::new());
    if spec.min_kube_version.is_some() {
        let (least, server) = (field::text(&spec.min_kube_version), context.client.server_version().await);
        let (status, message) = match (server, lenient_version(least)) {
            // Not knowing is no reason to fail an operator that runs.
            (Err(_), _) if csv.status.phase == Some(csv::Phase::Succeeded) => return true,
            (Ok(server), Some(wanted)) if lenient_version(&server).is_some_and(|it| it >= wanted) => {
                (PRESENT, format!("CSV minKubeVersion ({least}) less than server version (v{server})"))
            }
            (server, _) => {
                progress.again_within(std::time::Duration::from_secs(if server.is_ok() { 600 } else { 5 }));
                (
                    UNSATISFIED,
                    format!(
                        "CSV version requirement not met: minKubeVersion ({least}) > server version ({})",
                        server.unwrap_or_default()
                    ),
                )
            }
        };
        all.push(entry(&kind::CSV, &csv.metadata.name, status, message));
    }
    let crds = &spec.customresourcedefinitions;
    for (wanted, owned) in crds.owned.iter().map(|it| (it, true)).chain(crds.required.iter().map(|it| (it, false))) {
        let requirement = crd(context, csv, wanted, owned);
        all.extend((!all.contains(&requirement)).then_some(requirement));
    }
    for api in &spec.apiservicedefinitions.required {
        let status = if is_available(context, api, progress).await { PRESENT } else { ABSENT };
        all.push(entry(&kind::API_SERVICE, &api.api_service_name(), status, ""));
    }
    for api in &spec.apiservicedefinitions.owned {
        let found = spec.install.spec.deployments.iter().any(|it| it.name == field::text(&api.deployment_name));
        all.push(entry(
            &kind::API_SERVICE,
            &api.api_service_name(),
            if found { RequirementStatus::DeploymentFound } else { RequirementStatus::DeploymentNotFound },
            "",
        ));
    }
    for api in &spec.native_apis {
        let found = is_discovered(context, api).await;
        let (status, message) =
            if found { (PRESENT, "Native API exists") } else { (ABSENT, "Native API does not exist") };
        let Gvk { group, version, kind } = api.clone();
        all.push(Requirement { group, version, kind, status, message: message.into(), ..Requirement::default() });
        progress.next = if found { progress.next } else { Requeue::WithBackoff };
    }
    all.extend(accounts(context, csv));
    progress.status.requirement_status = all;
    progress.status.requirement_status.iter().all(|it| it.is_met())
}

/// Why an APIService is not this CSV's to take.
fn api_service_conflict(context: &Context, csv: &Csv, api: &Definition) -> Option<String> {
    let live = context.api_services.find("", &api.api_service_name())?;
    let installer = context.installers.with_daemon_rights(Claimant::of_csv(csv));

    (!installer.may_claim(&kind::API_SERVICE, &json::of(&*live)))
        .then(|| format!("unable to adopt APIService {}", live.metadata.name))
}

/// Of two CSVs that own one CRD, the one that is installed, or else the older, keeps it.
pub(super) fn owner_conflict(context: &Context, csv: &Csv) -> Option<String> {
    let rank = |it: &Csv| {
        (
            matches!(it.status.phase, None | Some(csv::Phase::Pending) | Some(csv::Phase::Failed)),
            it.metadata.creation_timestamp.clone(),
            it.metadata.name.clone(),
        )
    };
    let shared = |other: &Csv| csv.spec.customresourcedefinitions.owned.iter().find(|it| other.spec.owns_crd(&it.name));
    let rivals = context
        .operators(&csv.metadata.namespace)
        .into_iter()
        .filter(|other| rank(other) < rank(csv) && !context.in_one_chain(other, csv));
    let mut conflicts = rivals.filter_map(|other| {
        Some(format!("conflicting CRD owner in namespace: {} owns {}", other.metadata.name, shared(&other)?.name))
    });
    conflicts
        .next()
        .or_else(|| csv.spec.apiservicedefinitions.owned.iter().find_map(|api| api_service_conflict(context, csv, api)))
}
