//! The discovery and OpenAPI documents, by which the API server and kubectl learn of PackageManifests.

use axum::{
    Json, Router,
    routing::{MethodRouter, get},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList, GroupVersionForDiscovery,
};
use olm_api::{chartpreview, json};
use serde::Serialize;
use serde_json::{Value, json};

use super::{API_VERSION, CATALOG_KIND, CLUSTER_KIND, GROUP, KIND, VERSION};

/// The name of PackageManifest's schema in the OpenAPI documents.
const MODEL: &str = "com.coreos.operators.packages.v1.PackageManifest";

/// `verbs` are those that PackageManifests are served with.
pub fn routes(verbs: &[&str], daemon_version: &str) -> Router {
    // Every user may read this document, so it is where `kubectl olm version` looks. Other clients pass the field over.
    let mut resource_list = json::of(&resources(verbs));
    resource_list["daemonVersion"] = daemon_version.into();

    let v3_path = format!("/openapi/v3/apis/{API_VERSION}");
    let v3_index = json!({"paths": {format!("apis/{API_VERSION}"): {"serverRelativeURL": v3_path}}});

    Router::new()
        .route("/apis", document(APIGroupList { groups: vec![group()] }))
        .route(&format!("/apis/{GROUP}"), document(group()))
        .route(&format!("/apis/{API_VERSION}"), document(resource_list))
        .route("/openapi/v2", document(openapi_v2()))
        .route("/openapi/v3", document(v3_index))
        .route(&v3_path, document(openapi_v3()))
}

/// A route that always answers with the same JSON.
fn document(content: impl Serialize) -> MethodRouter {
    let content = json::of(&content);
    get(|| async { Json(content) })
}

fn group() -> APIGroup {
    let version = GroupVersionForDiscovery { group_version: API_VERSION.into(), version: VERSION.into() };

    APIGroup {
        name: GROUP.into(),
        versions: vec![version.clone()],
        preferred_version: Some(version),
        ..APIGroup::default()
    }
}

fn resources(verbs: &[&str]) -> APIResourceList {
    let cluster_scoped = |resource| APIResource { namespaced: false, ..resource };

    let resources = vec![
        resource(KIND, verbs),
        subresource(KIND, "icon"),
        subresource(KIND, "graph"),
        cluster_scoped(resource(CLUSTER_KIND, &["get", "list"])),
        cluster_scoped(subresource(CLUSTER_KIND, "icon")),
        cluster_scoped(subresource(CLUSTER_KIND, "graph")),
        resource(CATALOG_KIND, &["list"]),
        cluster_scoped(resource(chartpreview::KIND, &["create"])),
    ];
    APIResourceList { group_version: API_VERSION.into(), resources }
}

fn resource(kind: &str, verbs: &[&str]) -> APIResource {
    let singular_name = kind.to_lowercase();

    APIResource {
        name: format!("{singular_name}s"),
        singular_name,
        namespaced: true,
        kind: kind.into(),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..APIResource::default()
    }
}

fn subresource(kind: &str, name: &str) -> APIResource {
    let parent = resource(kind, &["get"]);
    APIResource { name: format!("{}/{name}", parent.name), singular_name: String::new(), ..parent }
}

fn openapi_v2() -> Value {
    let response = json!({"description": "OK", "schema": {"$ref": format!("#/definitions/{MODEL}")}});

    json!({"swagger": "2.0", "info": info(), "paths": paths(response), "definitions": {MODEL: schema()}})
}

fn openapi_v3() -> Value {
    let content = json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{MODEL}")}}});
    let response = json!({"description": "OK", "content": content});

    json!({"openapi": "3.0.0", "info": info(), "paths": paths(response), "components": {"schemas": {MODEL: schema()}}})
}

fn info() -> Value {
    json!({"title": "PackageManifests", "version": VERSION})
}

fn group_version_kind() -> Value {
    json!({"group": GROUP, "version": VERSION, "kind": KIND})
}

fn paths(response: Value) -> Value {
    let list = json!({
        "operationId": "listPackageManifests",
        "x-kubernetes-action": "list",
        "x-kubernetes-group-version-kind": group_version_kind(),
        "responses": {"200": response},
    });
    json!({format!("/apis/{API_VERSION}/packagemanifests"): {"get": list}})
}

/// What `kubectl explain packagemanifests` shows.
fn schema() -> Value {
    json!({
        "type": "object",
        "description": "A package that a Subscription can install.",
        "x-kubernetes-group-version-kind": [group_version_kind()],
        "properties": {
            "apiVersion": string("The API version."),
            "kind": string("The kind."),
            "metadata": object("Standard metadata."),
            "spec": object("Always empty."),
            "status": status_schema(),
        },
    })
}

fn status_schema() -> Value {
    json!({
        "type": "object",
        "description": "What the catalog says of the package.",
        "properties": {
            "catalogSource": string("The CatalogSource that has the package."),
            "catalogSourceNamespace": string("Its namespace."),
            "catalogSourceDisplayName": string("Its display name."),
            "catalogSourcePublisher": string("Its publisher."),
            "packageName": string("The name for a Subscription's spec.name."),
            "defaultChannel": string("The channel that is preferred."),
            "provider": object("Who makes the operator."),
            "deprecation": object("Set if the package is deprecated."),
            "hasIcon": {"type": "boolean", "description": "Whether the subresource icon is more than a placeholder."},
            "channels": array(channel_schema(), "The channels, by name."),
        },
    })
}

fn channel_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "name": string("The channel."),
            "currentCSV": string("Its head."),
            "currentCSVDesc": object("What the head says of itself."),
            "entries": array(object("A version."), "Its versions, the highest first."),
            "deprecation": object("Set if the channel is deprecated."),
        },
    })
}

fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn object(description: &str) -> Value {
    json!({"type": "object", "description": description})
}

fn array(items: Value, description: &str) -> Value {
    json!({"type": "array", "items": items, "description": description})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_group_and_its_resources_are_as_discovery_expects() {
        let version = json!({"groupVersion": "packages.operators.coreos.com/v1", "version": "v1"});
        assert_eq!(
            json::of(&group()),
            json!({"kind": "APIGroup", "apiVersion": "v1", "name": GROUP, "versions": [version], "preferredVersion": version})
        );

        let icon = json!({
            "name": "packagemanifests/icon",
            "singularName": "",
            "namespaced": true,
            "kind": "PackageManifest",
            "verbs": ["get"],
        });
        let list = json::of(&resources(&["get", "list"]));
        assert_eq!(list["kind"], "APIResourceList");
        assert_eq!(list["resources"][1], icon);
    }
}
