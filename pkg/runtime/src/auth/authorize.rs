//! Whether a user may make a request. All but the simplest cases are asked of the API server, in a SubjectAccessReview.

use std::fmt;

use axum::extract::Request;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use serde_json::json;

use super::{authenticate::User, review_cache::ReviewCache};
use crate::{Client, GoDuration, client};

crate::options! {
    struct Authorization("authorization", "Authorization") {
        /// A kubeconfig that may create SubjectAccessReviews. In a pod, its own identity is the default. With neither,
        /// only system:masters and the always-allowed paths pass.
        "authorization-kubeconfig" kubeconfig: String = String::new(),
        /// Paths that anyone may read. A trailing * matches any rest.
        "authorization-always-allow-paths" always_allow_paths: Vec<String> =
            vec!["/healthz".into(), "/readyz".into(), "/livez".into()],
        /// How long to remember that a request was allowed.
        "authorization-webhook-cache-authorized-ttl" authorized_ttl: GoDuration = GoDuration::secs(10),
        /// How long to remember that a request was denied.
        "authorization-webhook-cache-unauthorized-ttl" unauthorized_ttl: GoDuration = GoDuration::secs(10),
    }
}

/// What a request asks for.
pub enum Access {
    Resource(Box<ResourceAttributes>),
    NonResource { verb: String, path: String },
}

/// Describes a request by its method and path alone.
pub fn non_resource(request: &Request) -> Access {
    Access::NonResource { verb: request.method().as_str().to_lowercase(), path: request.uri().path().into() }
}

impl From<ResourceAttributes> for Access {
    fn from(attributes: ResourceAttributes) -> Self {
        Self::Resource(Box::new(attributes))
    }
}

/// As the API server words it in a refusal.
impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NonResource { verb, path } => write!(formatter, "{verb} path {}", json!(path)),
            Self::Resource(attributes) => write!(
                formatter,
                "{} resource {} in API group {} in the namespace {:?}",
                attributes.verb.as_deref().unwrap_or_default(),
                json!(attributes.resource),
                json!(attributes.group),
                attributes.namespace.as_deref().unwrap_or_default(),
            ),
        }
    }
}

pub(super) struct Authorizer {
    options: Authorization,
    client: Option<Client>,
    verdicts: ReviewCache<bool>,
}

impl Authorizer {
    pub fn new(options: Authorization, client: Option<Client>) -> Self {
        Self { options, client, verdicts: ReviewCache::new() }
    }

    pub async fn allows(&self, user: &User, access: &Access) -> client::Result<bool> {
        if user.is_in("system:masters") || self.is_always_allowed(access) {
            return Ok(true);
        }

        match &self.client {
            Some(client) => self.review(client, review_spec(user, access)).await,
            None => Ok(false),
        }
    }

    fn is_always_allowed(&self, access: &Access) -> bool {
        let Access::NonResource { path, .. } = access else {
            return false;
        };

        self.options.always_allow_paths.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix),
            None => pattern == path,
        })
    }

    async fn review(&self, client: &Client, spec: SubjectAccessReviewSpec) -> client::Result<bool> {
        let question = json!(spec).to_string();
        if let Some(allowed) = self.verdicts.get(&question) {
            return Ok(allowed);
        }

        let review = client.review(&SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?;
        let allowed = review.status.is_some_and(|status| status.allowed);

        let life = if allowed { self.options.authorized_ttl } else { self.options.unauthorized_ttl };
        self.verdicts.insert(&question, allowed, life.0);
        Ok(allowed)
    }
}

fn review_spec(user: &User, access: &Access) -> SubjectAccessReviewSpec {
    let mut spec = SubjectAccessReviewSpec {
        user: Some(user.name.clone()),
        uid: user.uid.clone(),
        groups: Some(user.groups.clone()),
        extra: Some(user.extra.clone()),
        ..SubjectAccessReviewSpec::default()
    };

    match access {
        Access::Resource(attributes) => spec.resource_attributes = Some(ResourceAttributes::clone(attributes)),
        Access::NonResource { verb, path } => {
            spec.non_resource_attributes =
                Some(NonResourceAttributes { verb: Some(verb.clone()), path: Some(path.clone()) });
        }
    }

    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(path: &str) -> Access {
        Access::NonResource { verb: "get".into(), path: path.into() }
    }

    fn list_pods() -> Access {
        Access::from(ResourceAttributes {
            verb: Some("list".into()),
            group: Some(String::new()),
            resource: Some("pods".into()),
            namespace: Some("shop".into()),
            ..ResourceAttributes::default()
        })
    }

    #[tokio::test]
    async fn without_a_server_only_masters_and_open_paths_pass() {
        let always_allow_paths = vec!["/healthz".into(), "/debug/*".into()];
        let authorizer = Authorizer::new(Authorization { always_allow_paths, ..Authorization::default() }, None);
        let cases = [
            ("guests", get("/healthz"), true),
            ("guests", get("/healthz/more"), false),
            ("guests", get("/debug/more"), true),
            ("guests", list_pods(), false),
            ("system:masters", list_pods(), true),
        ];

        for (group, access, expected) in cases {
            let user = User { groups: vec![group.into()], ..User::default() };
            assert_eq!(authorizer.allows(&user, &access).await.unwrap(), expected, "{group}: {access}");
        }
    }

    #[test]
    fn an_access_is_worded_as_the_api_server_does() {
        assert_eq!(get("/metrics").to_string(), r#"get path "/metrics""#);
        assert_eq!(list_pods().to_string(), r#"list resource "pods" in API group "" in the namespace "shop""#);
    }
}
