//! The paths under which the API server keeps objects.

use olm_objects::{Key, Kind, kind};

use super::{ApiError, Result};

/// Escapes one part of a URL, so that a name from untrusted input cannot address anything else.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// The path of an object, or of a collection if the key has no name.
pub fn path(kind: &Kind, key: &Key) -> String {
    let mut path = kind::discovery_path(&kind.api_version);

    if kind.namespaced && !key.namespace.is_empty() {
        path += &format!("/namespaces/{}", escape(&key.namespace));
    }
    path += &format!("/{}", kind.plural);
    if !key.name.is_empty() {
        path += &format!("/{}", escape(&key.name));
    }

    path
}

/// The path of a kind's objects in a namespace, or in all of them if that is empty.
pub(super) fn collection_path(kind: &Kind, namespace: &str) -> String {
    path(kind, &Key::new(namespace, ""))
}

/// The path of one object. Without this check, a missing name would address the whole collection.
pub(super) fn object_path(kind: &Kind, key: &Key) -> Result<String> {
    if matches!(key.name.as_str(), "" | "." | "..") {
        return Err(ApiError::bad_request(&format!("{:?} is not a valid name for a {}", key.name, kind.kind)));
    }

    Ok(path(kind, key))
}

/// Whether an `apiVersion` can be put into a path as it is.
pub(super) fn is_safe_api_version(api_version: &str) -> bool {
    api_version.splitn(2, '/').all(|part| !part.is_empty() && !part.starts_with('.') && escape(part) == part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_addresses_one_object_and_nothing_else() {
        let pod_path = |name| object_path(&kind::POD, &Key::new("shop", name)).ok();

        assert_eq!(pod_path("web").unwrap(), "/api/v1/namespaces/shop/pods/web");
        assert_eq!(pod_path("a/b c?").unwrap(), "/api/v1/namespaces/shop/pods/a%2Fb%20c%3F");
        assert_eq!(pod_path(""), None);
        assert_eq!(pod_path(".."), None);
    }

    #[test]
    fn an_api_version_has_at_most_two_plain_parts() {
        let cases = [("v1", true), ("apps/v1", true), ("", false), ("../v1", false), ("apps/v1/pods", false)];

        for (api_version, expected) in cases {
            assert_eq!(is_safe_api_version(api_version), expected, "{api_version}");
        }
    }
}
