//! Reads and writes YAML for the editor, so that the pages need no parser of their own.

use anyhow::anyhow;
use axum::Json;
use olm_api::Json as _;
use olm_catalog::document;
use serde_json::{Value, json};

use super::{Answer, reply};

pub(super) async fn parse(Json(body): Json<Value>) -> Answer {
    // The parser gives a place as `FILE:NUMBER`. With this name for the file, it becomes "line 3".
    let documents = document::all("line", body.text("/text").as_bytes())
        .map_err(|problem| anyhow!("{}: {}", problem.place.replace(':', " "), problem.cause))?;

    match documents.as_slice() {
        [value] => reply(json!({"value": value})),
        _ => Err(anyhow!("there must be one document, not {}", documents.len()).into()),
    }
}

pub(super) async fn format(Json(body): Json<Value>) -> Answer {
    reply(json!({"text": document::to_yaml(&body["value"])?}))
}
