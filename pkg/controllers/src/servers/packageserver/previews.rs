//! The resource `chartpreviews`: describes and renders the chart of an extension that a user is about to create or change.
//!
//! Every user may ask, so the rights are checked here. The extension is first written as a dry run in the caller's name,
//! which puts it through RBAC, its schema and any admission policy. From then on, whatever is read must be open to both
//! the caller and the extension's account. Nothing is stored.
//!
//! `fetch` finds the chart, and `rendering` says what it renders to.

mod fetch;
mod rendering;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::State as Shared,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use olm_api::{
    ClusterExtension,
    chartpreview::{self, ChartPreview, Failure, Reason},
    json, kind,
};
use olm_policy::extension::state::{Record, State};
use olm_runtime::{ApiError, Cache, Client, auth::User, serving::status};
use serde_json::json;
use tokio::sync::Semaphore;

use super::API_VERSION;
use crate::{
    cluster::Stores,
    content::{Access, Bundles, Catalogs, ChartRepositories, Revisions, helm::Helm},
    install::scoped_client,
};

/// The API server gives up on a request after a minute.
const DEADLINE: Duration = Duration::from_secs(50);

#[derive(Clone)]
struct Previews {
    client: Client,
    cache: Arc<Cache>,
    access: Arc<Access>,
    catalogs: Arc<Catalogs>,
    bundles: Arc<Bundles>,
    repositories: Arc<ChartRepositories>,
    /// `None` while its feature gate is off.
    helm: Option<Arc<Helm>>,
    /// One preview is made at a time, so that previews hold one chart in memory, and leave a helm for installs.
    turn: Arc<Semaphore>,
}

/// A request that the caller may make, with what the extension has so far.
struct Subject {
    question: chartpreview::Spec,
    /// The extension of that name, as it is now.
    live: Option<ClusterExtension>,
    state: State,
    /// The record of its current revision.
    record: Option<Record>,
    /// Reads only what both the caller and the extension's account may.
    reader: Client,
}

enum Error {
    /// It is about the chart, and goes into the preview's status.
    Chart(Failure),
    /// The API server has refused the extension, or the caller.
    Refused(ApiError),
    Other(anyhow::Error),
}

impl Error {
    fn chart(reason: Reason, message: impl ToString) -> Self {
        Self::Chart(Failure { reason, message: message.to_string() })
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

pub fn routes(shared: &crate::Shared) -> Router {
    let previews = Previews {
        client: shared.client.clone(),
        cache: shared.cache.clone(),
        access: shared.access.clone(),
        catalogs: shared.catalogs(),
        bundles: shared.bundles(),
        repositories: shared.charts(),
        helm: shared.helm(),
        turn: Arc::new(Semaphore::new(1)),
    };

    Router::new().route(&format!("/apis/{API_VERSION}/{}", chartpreview::PLURAL), post(create)).with_state(previews)
}

async fn create(Shared(previews): Shared<Previews>, Extension(caller): Extension<User>, body: Bytes) -> Response {
    let question = match serde_json::from_slice::<ChartPreview>(&body) {
        Ok(preview) => preview.spec,
        Err(error) => return status(StatusCode::BAD_REQUEST, format!("the body is no ChartPreview: {error}")),
    };

    let Ok(outcome) = tokio::time::timeout(DEADLINE, Box::pin(previews.answer(question, caller))).await else {
        return status(
            StatusCode::GATEWAY_TIMEOUT,
            format!("the chart was not fetched and rendered within {DEADLINE:?}"),
        );
    };

    let answer = match outcome {
        Ok(answer) => answer,
        Err(Error::Chart(failure)) => chartpreview::Status { failure: Some(failure), ..Default::default() },
        Err(Error::Refused(refusal)) => {
            return status(StatusCode::from_u16(refusal.code).unwrap_or(StatusCode::BAD_GATEWAY), refusal.message);
        }
        Err(Error::Other(error)) => return status(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")),
    };

    let preview = json!({"kind": chartpreview::KIND, "apiVersion": API_VERSION, "metadata": {}, "status": answer});
    (StatusCode::CREATED, Json(preview)).into_response()
}

impl Previews {
    async fn answer(&self, question: chartpreview::Spec, caller: User) -> Result<chartpreview::Status, Error> {
        let live = self.admit(&question, &caller).await.map_err(Error::Refused)?;
        let Some(helm) = &self.helm else {
            return Err(Error::chart(Reason::TurnedOff, "this cluster's daemon does not install Helm charts"));
        };

        let _turn = self.turn.acquire().await;
        let subject = self.subject(question, live, caller).await?;
        let fetched = self.fetch(&subject).await?;

        let mut answer = fetched.describe()?;
        if subject.question.render {
            answer.rendering = Some(rendering::render(helm, &subject, &fetched.archive).await?);
        }
        Ok(answer)
    }

    /// Fails unless the caller could write the extension as it is asked about. Returns the one that exists.
    async fn admit(&self, question: &chartpreview::Spec, caller: &User) -> Result<Option<ClusterExtension>, ApiError> {
        let ClusterExtension { metadata, spec, .. } = &question.extension;
        let rehearsal = self.client.acting_as(caller.clone()).dry_run();

        let mut live = None;
        if !metadata.name.is_empty() {
            live = self.client.get::<ClusterExtension>(&kind::CLUSTER_EXTENSION, &metadata.key()).await?;
        }

        if live.is_some() {
            let change = json!([{"op": "replace", "path": "/spec", "value": spec}]);
            rehearsal.json_patch(&kind::CLUSTER_EXTENSION, &metadata.key(), &change).await?;
        } else {
            let mut manifest = json!({"metadata": metadata, "spec": spec});
            if metadata.name.is_empty() && !question.render {
                json::merge(&mut manifest, &json!({"metadata": {"generateName": "preview-"}}));
            }
            rehearsal.create(&kind::CLUSTER_EXTENSION, &manifest).await?;
        }
        Ok(live)
    }

    async fn subject(
        &self,
        question: chartpreview::Spec,
        live: Option<ClusterExtension>,
        caller: User,
    ) -> anyhow::Result<Subject> {
        let spec = &question.extension.spec;
        let account = spec.service_account.as_ref().map(|account| account.name.as_str());
        let reader = scoped_client(&self.client, &spec.namespace, account).reading_for(caller);

        let mut state = State::default();
        let mut record = None;
        if let Some(live) = &live {
            // A replica that does not lead watches the records only for as long as this takes.
            let revisions = Revisions::new(self.access.clone(), &Stores::new(self.cache.clone()));
            revisions.heads.wait_synced().await;

            // The question lists the versions that stay rejected, so that a retry can be previewed too.
            state = revisions.extension_state(live).await?;
            state.failed.clear();
            state.forget_outdated_rollback(&question.extension);

            if let Some(current) = state.current() {
                record = revisions.extension_record(live, &current.record).await?;
            }
        }
        Ok(Subject { question, live, state, record, reader })
    }
}
