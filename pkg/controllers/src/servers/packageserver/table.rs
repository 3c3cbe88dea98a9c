//! PackageManifests as the Table that `kubectl get` asks for.

use jiff::Timestamp;
use olm_api::Json;
use serde_json::{Value, json};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// A Table with its columns, and without `rows`.
pub fn header() -> Value {
    json!({
        "kind": "Table",
        "apiVersion": "meta.k8s.io/v1",
        "metadata": {},
        "columnDefinitions": [column("Name", "name"), column("Catalog", ""), column("Age", "")],
    })
}

fn column(name: &str, format: &str) -> Value {
    json!({"name": name, "type": "string", "format": format, "description": "", "priority": 0})
}

/// A Table with the row of one manifest.
pub fn of_one(manifest: &Value) -> Value {
    let mut table = header();
    table["rows"] = json!([row(manifest)]);
    table
}

pub fn row(manifest: &Value) -> Value {
    let metadata = &manifest["metadata"];
    let created = metadata.text("/creationTimestamp").parse();
    let seconds = created.map_or(0, |created| Timestamp::now().duration_since(created).as_secs());

    json!({
        "cells": [metadata["name"], manifest["status"]["catalogSourceDisplayName"], age(seconds)],
        "object": {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata},
    })
}

fn age(seconds: i64) -> String {
    if seconds < 2 * MINUTE {
        format!("{}s", seconds.max(0))
    } else if seconds < 3 * HOUR {
        format!("{}m", seconds / MINUTE)
    } else if seconds < 2 * DAY {
        format!("{}h", seconds / HOUR)
    } else {
        format!("{}d", seconds / DAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_one_unit() {
        for (seconds, expected) in [(-5, "0s"), (119, "119s"), (120, "2m"), (10_800, "3h"), (172_800, "2d")] {
            assert_eq!(age(seconds), expected);
        }
    }
}
