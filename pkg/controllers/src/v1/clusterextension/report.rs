//! Shows how a reconcile went: in the status, in Events, and in when the extension is looked at again.

use olm_api::{ClusterExtension, extension::Reason, kind};
use olm_policy::{
    Obstacle,
    extension::{
        attempt::Setback,
        events::{self, Event},
        status::{Recheck, Report},
    },
};
use olm_runtime::{ApiError, Failure, Requeue, failure::Class};

use super::Context;

/// Makes an error into what the status shows.
///
/// An error that says nothing about the extension is passed on instead: the cache was behind, or the API server is
/// away. A 500 is shown, as that is also the answer to applying a field that the schema lacks.
pub(super) fn as_setback(error: anyhow::Error) -> Result<Setback, Failure> {
    let failure = Failure::from(error);
    let api_error = failure.source_as::<ApiError>();
    if api_error.is_some_and(|error| error.is_conflict() || error.is_unanswered()) {
        return Err(failure);
    }

    let message = failure.message.clone();
    if let Some(obstacle) = failure.source_as::<Obstacle>() {
        return Ok(Setback::of_obstacle(obstacle, message));
    }

    let reason = match failure.source_as::<Setback>() {
        Some(setback) => setback.reason.clone(),
        None if api_error.is_some_and(ApiError::is_forbidden) => Reason::Forbidden,
        None if failure.class == Class::Stalled => Reason::Blocked,
        None => Reason::Retrying,
    };
    Ok(Setback { reason, message })
}

pub(super) async fn write(context: &Context, extension: &ClusterExtension, report: Report) -> Result<Requeue, Failure> {
    // The finalizer may have been added meanwhile, which changes nothing that was decided.
    if let Some(latest) = context.extensions.get(&extension.metadata.key())
        && latest.metadata.uid == extension.metadata.uid
        && latest.metadata.generation == extension.metadata.generation
    {
        context.client.set_status(&kind::CLUSTER_EXTENSION, &latest, &report.status).await?;

        for event in events::between(&latest.status, &report.status) {
            record(context, extension, &event);
        }
    }

    Ok(match report.recheck {
        Recheck::OnChange => Requeue::OnChange,
        Recheck::WithBackoff => Requeue::WithBackoff,
        Recheck::After(delay) => Requeue::After(delay),
    })
}

fn record(context: &Context, extension: &ClusterExtension, event: &Event) {
    let kind = &kind::CLUSTER_EXTENSION;
    let metadata = &extension.metadata;

    match event {
        Event::Normal { reason, message } => context.recorder.normal(kind, metadata, reason.as_str(), message),
        Event::Warning { reason, message } => context.recorder.warning(kind, metadata, reason.as_str(), message),
    }
}
