//! What the pages ask for. Every error is a status and `{"message": …}`.

use olm_api::Json as _;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use olm_api::{Key, json, kind};
use olm_catalog::document;
use olm_client::{
    Failure, Session,
    catalogs::NewCatalog,
    install::Order,
    installed::Rollback,
    packages::{self, Listed},
    uninstall::Extent,
};
use olm_runtime::ApiError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A listing is reused for this long, since each icon and each poll needs it.
const LISTING_LIFE: Duration = Duration::from_secs(5);

struct Console {
    session: Session,
    listing: tokio::sync::Mutex<Option<(Instant, Arc<Vec<Listed>>)>>,
}

type Shared = State<Arc<Console>>;

struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = match (self.0.downcast_ref::<ApiError>(), self.0.downcast_ref()) {
            // 401 means the console's own token.
            (Some(ApiError { code: 0 | 401, .. }), _) => StatusCode::BAD_GATEWAY,
            (Some(error), _) => StatusCode::from_u16(error.code).unwrap_or(StatusCode::BAD_GATEWAY),
            (_, Some(Failure::NotFound(_))) => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_REQUEST,
        };
        (code, Json(json!({"message": format!("{:#}", self.0)}))).into_response()
    }
}

type Answer = Result<Response, Refusal>;

fn reply(value: impl Serialize) -> Answer {
    Ok(Json(value).into_response())
}

/// Names a package, an install, a plan or a catalog.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Named {
    api: String,
    namespace: String,
    #[serde(alias = "package", alias = "plan")]
    name: String,
    catalog: String,
    catalog_namespace: String,
    channel: String,
}

impl Named {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Console {
    async fn listing(&self, life: Duration) -> Result<Arc<Vec<Listed>>> {
        let mut kept = self.listing.lock().await;
        match kept.clone().filter(|(read, _)| read.elapsed() < life) {
            Some((_, all)) => Ok(all),
            None => Ok(kept.insert((Instant::now(), self.session.packages("").await?.into())).1.clone()),
        }
    }

    async fn package(&self, named: &Named, life: Duration) -> Result<Listed> {
        let (all, catalog) =
            (self.listing(life).await?, Key::new(&named.catalog_namespace, &named.catalog).to_string());
        Ok(packages::offers(&all, &named.name, &catalog)?.swap_remove(0).clone())
    }
}

async fn context(State(it): Shared) -> Answer {
    let v1 = it.session.client.page(&kind::CLUSTER_EXTENSION, "", "", None).await.is_ok();
    reply(
        json!({"context": it.session.context, "server": it.session.client.host(), "namespace": it.session.namespace, "v1": v1}),
    )
}

async fn tiles(State(it): Shared) -> Answer {
    reply(it.listing(Duration::ZERO).await?.iter().map(Listed::tile).collect::<Vec<_>>())
}

async fn icon(State(it): Shared, Query(named): Query<Named>) -> Answer {
    let answer =
        it.session.client.exchange("GET", &it.package(&named, Duration::MAX).await?.path("/icon"), None).await?;
    let kind = answer
        .headers()
        .get("content-type")
        .and_then(|it| it.to_str().ok())
        .filter(|it| it.starts_with("image/") && answer.status().is_success());
    let kind = kind.ok_or_else(|| Failure::NotFound("the package has no icon".into()))?.to_owned();
    // An SVG that is opened by itself must not run either.
    let headers = [
        ("content-type", kind.as_str()),
        ("content-security-policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"),
        ("cache-control", "private, max-age=600"),
    ];
    Ok((headers, answer.into_body()).into_response())
}

async fn package(State(it): Shared, Query(named): Query<Named>) -> Answer {
    reply(it.session.info(&it.package(&named, LISTING_LIFE).await?, &named.channel).await?)
}

async fn install(State(it): Shared, uri: Uri, Json(body): Json<Value>) -> Answer {
    let listed = it.package(&json::decode(&body)?, LISTING_LIFE).await?;
    let transaction = it.session.plan_install(&listed, &json::decode::<Order>(&body)?).await?;
    if transaction.resumes {
        return Err(
            anyhow!("{} is installed in namespace {} already", listed.package_name, transaction.namespace).into()
        );
    }
    if !uri.path().ends_with("/preview") {
        it.session.commit(&transaction).await?;
    }
    reply(transaction)
}

async fn installed(State(it): Shared, Query(named): Query<Named>) -> Answer {
    let (mut all, offered) =
        (it.session.installed(&named.namespace).await?, it.listing(LISTING_LIFE).await.unwrap_or_default());
    for each in &mut all {
        each.compare(&offered);
        if let Some(pending) = each.pending.clone() {
            let changes = it.session.review(each, &pending).await?.0;
            each.pending = Some(olm_client::installed::Pending { changes, ..pending });
        }
    }
    reply(all)
}

/// A request to do what a dialog showed, which is refused if that is no longer what would happen.
#[derive(Deserialize)]
struct Confirmed<Shown> {
    #[serde(flatten)]
    named: Named,
    shown: Shown,
}

/// What was shown is the plan's fingerprint.
async fn approve(State(console): Shared, Json(request): Json<Confirmed<String>>) -> Answer {
    console.session.approve(&request.named.key(), &request.shown).await?;
    reply(json!({}))
}

async fn roll_back(State(console): Shared, Json(request): Json<Confirmed<Rollback>>) -> Answer {
    console.session.roll_back(&request.named.api, &request.named.key(), &request.shown).await?;
    reply(json!({}))
}

async fn preview_uninstall(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let named: Named = json::decode(&body)?;
    let install = console.session.exactly(&named.api, &named.key()).await?;

    reply(console.session.plan_uninstall(&install, json::decode::<Extent>(&body)?).await?)
}

/// What was shown is the removal's fingerprint.
async fn uninstall(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let Confirmed::<String> { named, shown } = json::decode(&body)?;
    let extent: Extent = json::decode(&body)?;

    // A page that is closed must not stop it halfway.
    let removal =
        tokio::spawn(async move { console.session.uninstall(&named.api, &named.key(), extent, &shown).await });
    reply(removal.await??)
}

async fn catalogs(State(it): Shared) -> Answer {
    reply(it.session.catalogs("").await?)
}

async fn add_catalog(State(it): Shared, Json(new): Json<NewCatalog>) -> Answer {
    reply(it.session.add_catalog(&new).await.map(|key| json!({"namespace": key.namespace, "name": key.name}))?)
}

async fn remove_catalog(State(it): Shared, Json(named): Json<Named>) -> Answer {
    reply(it.session.remove_catalog(&named.key()).await.map(|()| json!({}))?)
}

async fn parse_yaml(Json(body): Json<Value>) -> Answer {
    match &document::all("line", body.text("/text").as_bytes())
        .map_err(|it| anyhow!("{}: {}", it.place.replace(':', " "), it.cause))?[..]
    {
        [value] => reply(json!({"value": value})),
        all => Err(anyhow!("there must be one document, not {}", all.len()).into()),
    }
}

async fn format_yaml(Json(body): Json<Value>) -> Answer {
    reply(json!({"text": document::to_yaml(&body["value"])?}))
}

async fn pass(State(it): Shared, method: Method, uri: Uri, headers: HeaderMap, body: String) -> Answer {
    let path = uri.path_and_query().map_or("", |it| it.as_str()).trim_start_matches("/k8s");
    let kind = headers.get("content-type").and_then(|it| it.to_str().ok()).unwrap_or("application/json");
    let body = Some(body).filter(|it| !it.is_empty()).map(|it| serde_json::from_str::<Value>(&it)).transpose()?;
    let exchange = it.session.client.exchange(
        method.as_str(),
        path,
        body.as_ref().map(|value| olm_runtime::client::Body { content_type: kind, value }),
    );
    let answer =
        tokio::time::timeout(Duration::from_secs(60), exchange).await.context("the API server did not answer")??;
    let code = if answer.status() == StatusCode::UNAUTHORIZED { StatusCode::BAD_GATEWAY } else { answer.status() };
    Ok((code, [("content-type", "application/json")], answer.into_body()).into_response())
}

pub(crate) fn routes(session: Session) -> Router {
    Router::new()
        .route("/api/context", get(context))
        .route("/api/packages", get(tiles))
        .route("/api/icon", get(icon))
        .route("/api/package", get(package))
        .route("/api/install", post(install))
        .route("/api/install/preview", post(install))
        .route("/api/installed", get(installed))
        .route("/api/approve", post(approve))
        .route("/api/rollback", post(roll_back))
        .route("/api/uninstall", post(uninstall))
        .route("/api/uninstall/preview", post(preview_uninstall))
        .route("/api/catalogs", get(catalogs).post(add_catalog))
        .route("/api/catalogs/remove", post(remove_catalog))
        .route("/api/yaml/parse", post(parse_yaml))
        .route("/api/yaml/format", post(format_yaml))
        .route("/k8s/api/{*path}", any(pass))
        .route("/k8s/apis/{*path}", any(pass))
        .layer(DefaultBodyLimit::max(4 << 20))
        .with_state(Arc::new(Console { session, listing: Default::default() }))
}
