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
use olm_api::{Key, field::non_empty};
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
    /// Empty for an install that does not name its catalog. Any catalog's offer is then taken.
    catalog: String,
    /// Empty for a ClusterCatalog.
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
        let packages = Arc::new(self.session.offered("", None).await?);
        *last = Some(Listing { read_at, packages: packages.clone() });
        Ok(packages)
    }

    pub(super) async fn package(&self, wanted: &PackageRef, max_age: Duration) -> Result<Listed> {
        let all = self.packages(max_age).await?;
        if wanted.catalog.is_empty() {
            return Ok(packages::offers(&all, &wanted.name, None)?[0].clone());
        }

        let catalog = Key::new(&wanted.catalog_namespace, &wanted.catalog);
        Ok(packages::find(&all, &wanted.name, &catalog)?.clone())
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
    let Some(icon) = console.session.icon(&listed).await? else {
        return Err(Failure::NotFound("the package has no icon".into()).into());
    };

    let headers = [
        ("content-type", icon.media_type.as_str()),
        ("content-security-policy", ICON_POLICY),
        ("cache-control", "private, max-age=600"),
    ];
    Ok((headers, icon.bytes).into_response())
}
