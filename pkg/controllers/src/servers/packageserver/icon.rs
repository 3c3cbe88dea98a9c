//! The subresource `icon`: a package's picture, or a placeholder.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use olm_catalog::{Icon, Package, budget::Budget};
use serde_json::Value;

use super::listing::Listing;

const PLACEHOLDER: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path fill="#8a8d90" d="M8 1l6 3.5v7L8 15l-6-3.5v-7z"/></svg>"##;

struct Tagged {
    icon: Icon,
    /// Empty for the placeholder, which is how clients know it.
    etag: String,
}

pub fn respond(listing: &Listing, package: &Package) -> Response {
    let Tagged { icon, etag } = find(listing, package).unwrap_or_else(placeholder);

    // An SVG can hold scripts, and a catalog is not trusted.
    let headers = [
        (header::CONTENT_TYPE, icon.media_type.as_str()),
        (header::ETAG, etag.as_str()),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, icon.bytes).into_response()
}

fn placeholder() -> Tagged {
    let icon = Icon { media_type: "image/svg+xml".into(), bytes: PLACEHOLDER.into() };
    Tagged { icon, etag: String::new() }
}

/// The icon of a CSV, or else that of its package. One that is no picture does not count.
pub fn stated(listing: &Listing, package: &Package, csv: &Value) -> Option<Icon> {
    Icon::of_csv(csv).or_else(|| Icon::decode(&listing.catalog.describe(package).ok()?["icon"]))
}

/// The icon that goes with the head of the preferred channel.
fn find(listing: &Listing, package: &Package) -> Option<Tagged> {
    let channel = package.preferred_channels().next()?;
    let csv = listing.head_csv(package, channel, &Budget::package()).unwrap_or_default();
    let icon = stated(listing, package, &csv)?;

    let etag = format!("\"{}.{}.{}\"", package.name, channel.name, channel.head());
    Some(Tagged { icon, etag })
}
