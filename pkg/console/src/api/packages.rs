//! The packages on offer, and their icons.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{
    extract::{Query, State},
    response::IntoResponse,
};
use olm_api::{Key, field, field::non_empty};
use olm_client::{
    Failure,
    packages::{self, Listed, Tile},
};
use serde::Deserialize;

use super::{Answer, Console, Shared, reply};

/// A listing is reused for this long, since each icon and each poll needs it.
pub(super) const RECENT: Duration = Duration::from_secs(5);

/// An SVG that is opened by itself must not run either.
const ICON_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// The packages of all catalogs, as they were last read.
pub(super) struct Listing {
    read_at: Instant,
    packages: Arc<Vec<Listed>>,
}

/// Names a package, and perhaps one of its channels.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PackageRef {
    #[serde(alias = "package")]
    name: String,
    catalog: String,
    catalog_namespace: String,
    #[serde(deserialize_with = "non_empty")]
    channel: Option<String>,
}

impl Console {
    /// The lock is held while the listing is read, so that requests which arrive together share one.
    pub(super) async fn packages(&self, max_age: Duration) -> Result<Arc<Vec<Listed>>> {
        let mut last = self.listing.lock().await;
        if let Some(listing) = last.as_ref()
            && listing.read_at.elapsed() < max_age
        {
            return Ok(listing.packages.clone());
        }

        let read_at = Instant::now();
        let packages = Arc::new(self.session.packages("").await?);
        *last = Some(Listing { read_at, packages: packages.clone() });
        Ok(packages)
    }

    pub(super) async fn package(&self, wanted: &PackageRef, max_age: Duration) -> Result<Listed> {
        let all = self.packages(max_age).await?;
        let catalog: Option<String> = field::optional(Key::new(&wanted.catalog_namespace, &wanted.catalog).to_string());

        let offers = packages::offers(&all, &wanted.name, catalog.as_deref())?;
        Ok(offers[0].clone())
    }
}

pub(super) async fn tiles(State(console): Shared) -> Answer {
    let packages = console.packages(Duration::ZERO).await?;
    reply(packages.iter().map(Listed::tile).collect::<Vec<Tile>>())
}

pub(super) async fn describe(State(console): Shared, Query(wanted): Query<PackageRef>) -> Answer {
    let listed = console.package(&wanted, RECENT).await?;
    let mut info = console.session.info(&listed, wanted.channel.as_deref()).await?;

    for channel in &mut info.channels {
        channel.locate_skip_ranges();
    }
    reply(info)
}

pub(super) async fn icon(State(console): Shared, Query(wanted): Query<PackageRef>) -> Answer {
    let listed = console.package(&wanted, Duration::MAX).await?;
    let answer = console.session.client.exchange("GET", &listed.path("/icon"), None).await?;

    let content_type = answer.headers().get("content-type").and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_owned();
    if !answer.status().is_success() || !content_type.starts_with("image/") {
        return Err(Failure::NotFound("the package has no icon".into()).into());
    }

    let headers = [
        ("content-type", content_type.as_str()),
        ("content-security-policy", ICON_POLICY),
        ("cache-control", "private, max-age=600"),
    ];
    Ok((headers, answer.into_body()).into_response())
}
