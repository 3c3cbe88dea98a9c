//! Reads the user from the headers of a front proxy, such as the API server's aggregator.
//!
//! The caller has already verified the proxy's certificate.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderValue};

use super::{Authentication, authenticate::User, lookup::Lookup};

/// Which proxies are believed, and in which headers they name the user.
pub(super) struct FrontProxy {
    /// Common names. Empty allows any.
    allowed_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    pub fn from_flags(options: &Authentication) -> Self {
        Self {
            allowed_names: options.requestheader_allowed_names.clone(),
            username_headers: options.requestheader_username_headers.clone(),
            uid_headers: options.requestheader_uid_headers.clone(),
            group_headers: options.requestheader_group_headers.clone(),
            extra_prefixes: options.requestheader_extra_headers_prefix.clone(),
        }
    }

    pub fn from_cluster(lookup: &Lookup) -> Self {
        Self {
            allowed_names: lookup.list("requestheader-allowed-names"),
            username_headers: lookup.list("requestheader-username-headers"),
            uid_headers: lookup.list("requestheader-uid-headers"),
            group_headers: lookup.list("requestheader-group-headers"),
            extra_prefixes: lookup.list("requestheader-extra-headers-prefix"),
        }
    }

    /// The user for whom a proxy with this common name speaks, if it is allowed to and names one.
    pub fn user(&self, proxy_name: &str, headers: &HeaderMap) -> Option<User> {
        let is_allowed = self.allowed_names.is_empty() || self.allowed_names.iter().any(|name| name == proxy_name);
        if !is_allowed {
            return None;
        }

        Some(User {
            name: values(headers, &self.username_headers).next()?,
            uid: values(headers, &self.uid_headers).next(),
            groups: values(headers, &self.group_headers).collect(),
            extra: self.extra(headers),
        })
    }

    fn extra(&self, headers: &HeaderMap) -> BTreeMap<String, Vec<String>> {
        let mut extra = BTreeMap::<String, Vec<String>>::new();

        for prefix in &self.extra_prefixes {
            let prefix = prefix.to_lowercase();

            for (name, value) in headers {
                // The rest of the header's name is the attribute's key, percent-encoded.
                if let Some(encoded_key) = name.as_str().strip_prefix(&prefix)
                    && let Some((key, _)) = form_urlencoded::parse(encoded_key.as_bytes()).next()
                {
                    extra.entry(key.into()).or_default().push(text(value));
                }
            }
        }

        extra
    }
}

/// The values of these headers that are not empty, in order.
fn values(headers: &HeaderMap, names: &[String]) -> impl Iterator<Item = String> {
    names.iter().flat_map(|name| headers.get_all(name.to_lowercase())).map(text).filter(|value| !value.is_empty())
}

fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aggregator() -> FrontProxy {
        let requestheader_allowed_names = vec!["aggregator".into()];
        FrontProxy::from_flags(&Authentication { requestheader_allowed_names, ..Authentication::default() })
    }

    fn headers() -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.append("x-remote-user", HeaderValue::from_static("ada"));
        headers.append("x-remote-group", HeaderValue::from_static("staff"));
        headers.append("x-remote-group", HeaderValue::from_static(""));
        headers.append("x-remote-extra-example.com%2fteam", HeaderValue::from_static("shop"));
        headers
    }

    #[test]
    fn an_allowed_proxy_names_the_user() {
        let user = aggregator().user("aggregator", &headers()).unwrap();

        assert_eq!(user.name, "ada");
        assert_eq!(user.groups, ["staff"]);
        assert_eq!(user.extra["example.com/team"], ["shop"]);
    }

    #[test]
    fn another_proxy_or_a_missing_name_gives_no_user() {
        assert!(aggregator().user("another", &headers()).is_none());
        assert!(aggregator().user("aggregator", &HeaderMap::new()).is_none());
    }
}
