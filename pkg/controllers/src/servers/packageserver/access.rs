//! Says what a request asks for in the terms of RBAC, so that the guard can ask the API server whether it is allowed.

use axum::{
    extract::{Query, Request},
    http::Method,
};
use olm_runtime::auth::{self, Access, ResourceAttributes};

use super::{API_VERSION, GROUP, VERSION, request::Parameters};

pub fn describe(request: &Request) -> Access {
    match resource_attributes(request) {
        Some(attributes) => Access::from(attributes),
        None => auth::non_resource(request),
    }
}

/// `None` for a path that names no resource, such as that of a discovery document.
fn resource_attributes(request: &Request) -> Option<ResourceAttributes> {
    let path = request.uri().path().strip_prefix(&format!("/apis/{API_VERSION}/"))?;
    if path.is_empty() {
        return None;
    }

    let all_segments: Vec<&str> = path.split('/').collect();
    let (namespace, segments) = match all_segments.as_slice() {
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        rest => ("", rest),
    };
    let segment = |index: usize| segments.get(index).map(ToString::to_string);

    let name = segment(1);
    let is_watch = Query::<Parameters>::try_from_uri(request.uri()).is_ok_and(|query| query.is_watch());
    let verb = match name {
        _ if request.method() == Method::POST => "create",
        Some(_) => "get",
        None if is_watch => "watch",
        None => "list",
    };

    Some(ResourceAttributes {
        group: Some(GROUP.into()),
        version: Some(VERSION.into()),
        namespace: Some(namespace.into()),
        verb: Some(verb.into()),
        resource: segment(0),
        name,
        subresource: segment(2),
        ..ResourceAttributes::default()
    })
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;

    fn described(path: &str) -> Option<String> {
        let request = Request::get(format!("/apis/{API_VERSION}{path}")).body(Body::empty()).unwrap();
        let ResourceAttributes { verb, namespace, resource, name, subresource, .. } = resource_attributes(&request)?;

        Some([verb, namespace, resource, name, subresource].map(Option::unwrap_or_default).join(","))
    }

    #[test]
    fn the_path_and_the_query_give_the_verb_and_the_object() {
        let cases = [
            ("", None),
            ("/", None),
            ("/packagemanifests", Some("list,,packagemanifests,,")),
            ("/packagemanifests?watch=false", Some("list,,packagemanifests,,")),
            ("/namespaces/team/packagemanifests?watch=1", Some("watch,team,packagemanifests,,")),
            ("/namespaces/team/packagemanifests/etcd?watch=1", Some("get,team,packagemanifests,etcd,")),
            ("/namespaces/team/packagemanifests/etcd/graph", Some("get,team,packagemanifests,etcd,graph")),
            ("/namespaces/team/packagecatalogs", Some("list,team,packagecatalogs,,")),
            ("/clusterpackagemanifests/etcd/icon", Some("get,,clusterpackagemanifests,etcd,icon")),
        ];

        for (path, expected) in cases {
            assert_eq!(described(path).as_deref(), expected, "{path}");
        }
    }
}
