//! Writes into a CatalogSource's status what [`olm_policy::catalogsource`] makes of its loading, with the times.
//!
//! Clients detect a reload by comparing those times, which are whole seconds. A reload takes less than a second, so a
//! time that moves always moves by at least one.

use jiff::{SignedDuration, Timestamp};
use olm_api::{
    CatalogSource, Conditions, Meta,
    catalogsource::{ConditionType, ConfigMapRef, Connection, ConnectionState, Reason, RegistryService, Status},
    time,
};
use olm_policy::catalogsource::{self as policy, Content, Observed, Report};
use olm_registry::{Fault, grpc::PORT};

use crate::content::{Origin, State, left_out, poll_interval};

/// `service` names the Service in front of the catalog. `object_problems` says what is wrong with that or with its pod.
pub(super) fn update(
    status: &mut Status,
    source: &CatalogSource,
    state: &State,
    service: Option<&str>,
    object_problems: &[String],
) {
    if is_reloading_after_restart(source, state) {
        return;
    }

    let now = time::now();
    let report = report(source, state, object_problems);
    let has_changed = has_changed(status, &report);

    if has_changed && report.connection_state == ConnectionState::Ready && poll_interval(source).is_some() {
        status.latest_image_registry_poll = Some(now);
    }

    status.reason = report.reason;
    status.message = report.message;
    status.verification = state.loaded.as_ref().and_then(|loaded| loaded.verification.clone());
    status.observed_generation = source.metadata.generation;
    status.conditions.set(report.serving);
    report.readiness.write_to(&mut status.conditions, source.metadata.generation);

    status.registry_service = Some(registry_service(status, source, service, now));
    status.config_map_reference = state.config_map.as_ref().map(|config_map| reference(status, config_map, now));

    let mut last_connect = match &status.connection_state {
        None => Some(now),
        Some(stored) if has_changed => Some(later_than(stored.last_connect, now)),
        Some(stored) => stored.last_connect,
    };

    // Clients take a ConfigMap's content as loaded once the connection is newer than the ConfigMap's last update.
    if let Some(config_map) = &status.config_map_reference
        && last_connect <= config_map.last_update_time
    {
        last_connect = Some(later_than(config_map.last_update_time, now));
    }

    let address = address(source, service);
    status.connection_state = Some(Connection { address, last_observed_state: report.connection_state, last_connect });
}

/// A restart of the daemon is no change in the catalog's state, so the stored status stands until the reading ends.
fn is_reloading_after_restart(source: &CatalogSource, state: &State) -> bool {
    let stored = &source.status;

    // Upstream records no generation.
    let is_of_this_spec = stored.observed_generation == 0 || stored.observed_generation == source.metadata.generation;

    state.is_loading() && !state.respecified && stored.state().is_some() && is_of_this_spec
}

fn report(source: &CatalogSource, state: &State, object_problems: &[String]) -> Report {
    let content = state.loaded.as_ref().map(|loaded| Content {
        packages: loaded.catalog.packages.len(),
        digest: &loaded.digest,
        read_at: state.read_at,
        left_out: left_out(loaded),
    });
    let is_refused = state.failure.as_ref().is_some_and(|failure| failure.fault == Fault::Untrusted);
    let failure_reason = match Origin::of(source) {
        _ if is_refused => Reason::SignatureRefused,
        Err(_) => Reason::SpecInvalidError,
        Ok(Origin::ConfigMap(_)) => Reason::ConfigMapError,
        Ok(Origin::Image(_) | Origin::Address(_)) => Reason::RegistryServerError,
    };
    let interval_problem = poll_interval(source).and_then(|interval| interval.problem);

    // An image that is left to the node is merely loading, unless its pod has a problem.
    let failure = state.failure.as_ref();
    let failure = failure.filter(|failure| failure.fault != Fault::LeftToNode || !object_problems.is_empty());

    policy::report(&Observed {
        content,
        failure: failure.map(|failure| failure.message.as_str()),
        failure_reason,
        object_problems,
        interval_problem: interval_problem.as_deref(),
    })
}

/// Whether the catalog is in another state, or serves other content, than the status says. The message of a catalog that
/// is ready has the digest of its content.
fn has_changed(status: &Status, report: &Report) -> bool {
    let Some(stored) = status.conditions.find(ConditionType::Serving) else {
        return true;
    };

    let is_ready = report.connection_state == ConnectionState::Ready;
    stored.reason != report.serving.reason || (is_ready && stored.message != report.serving.message)
}

/// Where the catalog can be reached over gRPC, if anywhere.
fn address(source: &CatalogSource, service: Option<&str>) -> Option<String> {
    if let Ok(Origin::Address(address)) = Origin::of(source) {
        return Some(address.into());
    }
    service.map(|name| format!("{name}.{}.svc:{PORT}", source.metadata.namespace))
}

fn registry_service(status: &Status, source: &CatalogSource, service: Option<&str>, now: Timestamp) -> RegistryService {
    let created_at = status.registry_service.as_ref().map_or(Some(now), |stored| stored.created_at);
    let mut registry_service = RegistryService { protocol: "grpc".into(), created_at, ..RegistryService::default() };

    if let Some(name) = service {
        registry_service.service_name = Some(name.into());
        registry_service.service_namespace = Some(source.metadata.namespace.clone());
        registry_service.port = Some(PORT.to_string());
    }
    registry_service
}

fn reference(status: &Status, config_map: &Meta, now: Timestamp) -> ConfigMapRef {
    let last_update_time = match &status.config_map_reference {
        None => Some(now),
        Some(stored) if stored.resource_version == config_map.resource_version => stored.last_update_time,
        Some(stored) => Some(later_than(stored.last_update_time, now)),
    };

    ConfigMapRef {
        name: config_map.name.clone(),
        namespace: config_map.namespace.clone(),
        uid: config_map.uid.clone(),
        resource_version: config_map.resource_version.clone(),
        last_update_time,
    }
}

/// Now, or a second after `earlier` if that is later.
fn later_than(earlier: Option<Timestamp>, now: Timestamp) -> Timestamp {
    match earlier.and_then(|earlier| earlier.checked_add(SignedDuration::from_secs(1)).ok()) {
        Some(next) => time::whole_seconds(next.max(now)),
        None => now,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_moves_moves_by_at_least_a_second() {
        let at = |second| Timestamp::from_second(second).unwrap();

        for (earlier, expected) in [(None, 10), (Some(3), 10), (Some(10), 11), (Some(12), 13)] {
            assert_eq!(later_than(earlier.map(at), at(10)), at(expected), "{earlier:?}");
        }
    }
}
