//! The subresource `icon`: a package's picture, or a placeholder.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use base64::prelude::*;
use olm_api::Json;
use olm_catalog::{Package, budget::Budget};

use super::listing::Listing;

const PLACEHOLDER: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path fill="#8a8d90" d="M8 1l6 3.5v7L8 15l-6-3.5v-7z"/></svg>"##;

struct Icon {
    media_type: String,
    etag: String,
    bytes: Vec<u8>,
}

pub fn respond(listing: &Listing, package: &Package) -> Response {
    let icon = find(listing, package).unwrap_or_else(placeholder);

    // An SVG can hold scripts, and a catalog is not trusted.
    let headers = [
        (header::CONTENT_TYPE, icon.media_type.as_str()),
        (header::ETAG, icon.etag.as_str()),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, icon.bytes).into_response()
}

fn placeholder() -> Icon {
    Icon { media_type: "image/svg+xml".into(), etag: String::new(), bytes: PLACEHOLDER.into() }
}

/// The icon of the CSV at the head of the preferred channel, or else that of the package itself.
fn find(listing: &Listing, package: &Package) -> Option<Icon> {
    let channel = package.preferred_channels().next()?;
    let csv = listing.head_csv(package, channel, &Budget::package()).unwrap_or_default();

    let mut stated = csv["spec"]["icon"][0].clone();
    if !stated.is_object() {
        stated = listing.catalog.describe(package).ok()?["icon"].clone();
    }

    let media_type = stated.text("/mediatype");
    let base64 = stated.text("/base64data").replace(char::is_whitespace, "");
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    if bytes.is_empty() || !media_type.starts_with("image/") {
        return None;
    }

    let etag = format!("\"{}.{}.{}\"", package.name, channel.name, channel.head());
    Some(Icon { media_type: media_type.into(), etag, bytes })
}
