//! The documents by which the API server and kubectl learn of PackageManifests.

use axum::{Json, Router, routing::get};
use serde_json::{Value, json};

use super::GROUP;

const MODEL: &str = "com.coreos.operators.packages.v1.PackageManifest";

fn kind() -> Value {
    json!({"group": GROUP, "version": "v1", "kind": "PackageManifest"})
}

fn schema() -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    let object = |description: &str| json!({"type": "object", "description": description});
    let channel = json!({"type": "object", "properties": {
        "name": text("The channel."), "currentCSV": text("Its head."), "currentCSVDesc": object("What the head says of itself."),
        "entries": {"type": "array", "items": object("A version."), "description": "Its versions, the highest first."},
        "deprecation": object("Set if the channel is deprecated."),
    }});
    let status = json!({"type": "object", "description": "What the catalog says of the package.", "properties": {
        "catalogSource": text("The CatalogSource that has the package."), "catalogSourceNamespace": text("Its namespace."),
        "catalogSourceDisplayName": text("Its display name."), "catalogSourcePublisher": text("Its publisher."),
        "packageName": text("The name for a Subscription's spec.name."), "defaultChannel": text("The channel that is preferred."),
        "provider": object("Who makes the operator."), "deprecation": object("Set if the package is deprecated."),
        "channels": {"type": "array", "items": channel, "description": "The channels, by name."},
    }});
    json!({"type": "object", "description": "A package that a Subscription can install.", "x-kubernetes-group-version-kind": [kind()],
        "properties": {"apiVersion": text("The API version."), "kind": text("The kind."), "metadata": object("Standard metadata."),
            "spec": object("Always empty."), "status": status}})
}

pub(super) fn routes(watchable: bool) -> Router {
    let (api_version, base) = (format!("{GROUP}/v1"), format!("/apis/{GROUP}/v1"));
    let version = json!({"groupVersion": api_version, "version": "v1"});
    let group = json!({"kind": "APIGroup", "apiVersion": "v1", "name": GROUP, "versions": [version], "preferredVersion": version});
    let resource = |name: &str, singular: &str, verbs: &[&str]| json!({"name": format!("packagemanifests{name}"), "singularName": singular, "namespaced": true, "kind": "PackageManifest", "verbs": verbs});
    let verbs = &["get", "list", "watch"][..if watchable { 3 } else { 2 }];
    let resources =
        [resource("", "packagemanifest", verbs), resource("/icon", "", &["get"]), resource("/graph", "", &["get"])];
    let paths = |answer: Value| {
        let list = json!({"operationId": "listPackageManifests", "x-kubernetes-action": "list", "x-kubernetes-group-version-kind": kind(), "responses": {"200": answer}});
        json!({format!("{base}/packagemanifests"): {"get": list}})
    };
    let (info, models) = (json!({"title": "PackageManifests", "version": "v1"}), json!({MODEL: schema()}));
    let v2 = paths(json!({"description": "OK", "schema": {"$ref": format!("#/definitions/{MODEL}")}}));
    let v3 = paths(
        json!({"description": "OK", "content": {"application/json": {"schema": {"$ref": format!("#/components/schemas/{MODEL}")}}}}),
    );
    let documents = [
        ("/apis".into(), json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [group]})),
        (format!("/apis/{GROUP}"), group),
        (
            base.clone(),
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": resources}),
        ),
        ("/openapi/v2".into(), json!({"swagger": "2.0", "info": info, "paths": v2, "definitions": models})),
        ("/openapi/v3".into(), json!({"paths": {&base[1..]: {"serverRelativeURL": format!("/openapi/v3{base}")}}})),
        (
            format!("/openapi/v3{base}"),
            json!({"openapi": "3.0.0", "info": info, "paths": v3, "components": {"schemas": models}}),
        ),
    ];
    documents
        .into_iter()
        .fold(Router::new(), |router, (path, document)| router.route(&path, get(|| async { Json(document) })))
}
