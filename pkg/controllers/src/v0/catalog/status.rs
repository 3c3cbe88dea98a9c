//! A CatalogSource's status, from the state of its loading.

use jiff::{SignedDuration, Timestamp};
use olm_api::Readiness;
use olm_api::{
    CatalogSource, Condition, Conditions,
    catalogsource::{ConfigMapRef, Connection, ConnectionState, RegistryService, Status},
    field,
    time::{self, now},
};
use olm_registry::grpc::PORT;

use crate::content::{Origin, State, left_out, poll_interval};

pub const SERVING: &str = "Serving";

/// Now, or a second after `earlier` if that is later. Clients detect a reload by comparing these whole seconds, and
/// one takes less than a second.
fn after(earlier: Option<Timestamp>) -> Option<Timestamp> {
    let next = earlier.and_then(|it| it.checked_add(SignedDuration::from_secs(1)).ok());
    Some(time::whole_seconds(Timestamp::now().max(next.unwrap_or(Timestamp::MIN))))
}

/// `service` fronts the catalog, if any does. `trouble` is what is wrong with its pod or Service.
pub fn describe(
    source: &CatalogSource,
    state: &State,
    service: Option<String>,
    trouble: Option<String>,
    status: &mut Status,
) {
    // A restart is no change of state.
    if state.is_loading()
        && !state.respecified
        && status.state().is_some()
        && [0, source.metadata.generation].contains(&status.observed_generation)
    {
        return;
    }
    let (origin, namespace) = (Origin::of(source), &source.metadata.namespace);
    let causes: Vec<_> = state.failure.iter().map(|error| format!("{:.2000}", error.message)).chain(trouble).collect();
    let cause = causes.join("; ");
    let failed = match origin {
        Err(_) => "SpecInvalidError",
        Ok(Origin::ConfigMap(_)) => "ConfigMapError",
        Ok(_) => "RegistryServerError",
    };
    let (observed, serving) = match (&state.loaded, state.failure.is_some()) {
        (None, false) => (ConnectionState::Connecting, Condition::new(SERVING, false, "Loading", "")),
        (None, true) => (ConnectionState::TransientFailure, Condition::new(SERVING, false, failed, &cause)),
        (Some(_), true) => {
            let read_at = state.read_at.map(time::text).unwrap_or_default();
            (
                ConnectionState::Ready,
                Condition::new(SERVING, true, "Stale", format!("serving the copy read at {read_at}: {cause}")),
            )
        }
        (Some(loaded), false) => {
            let reason = if loaded.catalog.problems.is_empty() { "Loaded" } else { "PartlyLoaded" };
            (
                ConnectionState::Ready,
                Condition::new(
                    SERVING,
                    true,
                    reason,
                    format!("{} packages from {}", loaded.catalog.packages.len(), loaded.digest),
                ),
            )
        }
    };
    (status.reason, status.message) = if !cause.is_empty() {
        (Some(failed.into()), if serving.reason == "Stale" { serving.message.clone() } else { cause })
    } else if let Some(fault) = poll_interval(source).and_then(|poll| poll.problem) {
        (Some(olm_api::catalogsource::Reason::InvalidIntervalError), fault)
    } else {
        (None, state.loaded.as_ref().and_then(left_out).unwrap_or_default())
    };

    let changed = status.conditions.find(SERVING).is_none_or(|old| {
        old.reason != serving.reason || (observed == ConnectionState::Ready && old.message != serving.message)
    });
    let readiness = match (&observed, &*serving.reason) {
        (ConnectionState::Ready, "Stale") => Readiness::ready("Stale", serving.message.clone()),
        (ConnectionState::Ready, _) => Readiness::ready("Serving", serving.message.clone()),
        (_, "SpecInvalidError") => Readiness::stalled(&serving.reason, serving.message.clone()),
        _ => Readiness::reconciling(&serving.reason, serving.message.clone()),
    };
    status.conditions.set(serving);
    status.observed_generation = source.metadata.generation;
    readiness.write_to(&mut status.conditions, source.metadata.generation);
    let address: String = match (origin, &service) {
        (Ok(Origin::Address(address)), _) => address.into(),
        (_, service) => service.as_ref().map(|name| format!("{name}.{namespace}.svc:{PORT}")).unwrap_or_default(),
    };
    let last_connect = status
        .connection_state
        .take()
        .map_or_else(|| Some(now()), |old| if changed { after(old.last_connect) } else { old.last_connect });
    status.connection_state =
        Some(Connection { address: field::optional(address), last_observed_state: observed.clone(), last_connect });
    let created_at = status.registry_service.take().map_or_else(|| Some(now()), |old| old.created_at);
    let (service_name, service_namespace, port) =
        service.map(|name| (Some(name), Some(namespace.clone()), Some(PORT.to_string()))).unwrap_or_default();
    status.registry_service =
        Some(RegistryService { protocol: "grpc".into(), service_name, service_namespace, port, created_at });
    if changed && observed == ConnectionState::Ready && poll_interval(source).is_some() {
        status.latest_image_registry_poll = Some(now());
    }
    let known = status.config_map_reference.take();
    status.config_map_reference = state.config_map.clone().map(|map| {
        let last_update_time = known.map_or_else(
            || Some(now()),
            |old| {
                if old.resource_version == map.resource_version {
                    old.last_update_time
                } else {
                    after(old.last_update_time)
                }
            },
        );
        for connection in status.connection_state.iter_mut().filter(|it| it.last_connect <= last_update_time) {
            connection.last_connect = after(last_update_time);
        }
        ConfigMapRef {
            name: map.name,
            namespace: map.namespace,
            uid: map.uid,
            resource_version: map.resource_version,
            last_update_time,
        }
    });
}
