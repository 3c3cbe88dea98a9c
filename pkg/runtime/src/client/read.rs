//! Reads that go to the API server and not to the cache: objects, lists, discovery and the server's version.

use std::time::Duration;

use olm_objects::{Json, Key, Kind, kind};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Client, Result, decode_answer, escape, found,
    url::{collection_path, is_safe_api_version, object_path},
};

const PAGE_SIZE: usize = 250;
/// How long the server's version is remembered.
const VERSION_LIFE: Duration = Duration::from_secs(600);

/// One page of a list.
pub struct Page {
    pub items: Vec<Value>,
    /// The token that asks for the next page, unless this is the last.
    pub next: Option<String>,
}

pub(super) struct ServerVersion {
    version: String,
    read_at: Instant,
}

impl Client {
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>> {
        found(self.get_path(&object_path(kind, key)?).await)
    }

    /// As [`Self::get`], and the cache takes the object in. A write whose reply was lost has not reached the cache.
    pub async fn refresh(&self, kind: &Kind, key: &Key) -> Result<Option<Value>> {
        let Some(text) = found(self.send("GET", &object_path(kind, key)?, None).await)? else {
            return Ok(None);
        };

        self.common.sinks.written(kind, &text);
        decode_answer(&text).map(Some)
    }

    /// One page of a list. An empty namespace or label selector leaves nothing out.
    pub async fn page(&self, kind: &Kind, namespace: &str, labels: &str, token: Option<&str>) -> Result<Page> {
        let path = format!(
            "{}?limit={PAGE_SIZE}&labelSelector={}&continue={}",
            collection_path(kind, namespace),
            escape(labels),
            escape(token.unwrap_or_default()),
        );
        let mut list: Value = self.get_path(&path).await?;

        let items = std::mem::take(list.slot(&["items"]).items());
        let next = match list.text("/metadata/continue") {
            "" => None,
            token => Some(token.to_owned()),
        };
        Ok(Page { items, next })
    }

    /// Every page of a list.
    pub async fn list(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        let Page { mut items, mut next } = self.page(kind, namespace, labels, None).await?;

        while let Some(token) = next {
            let page = self.page(kind, namespace, labels, Some(&token)).await?;
            items.extend(page.items);
            next = page.next;
        }

        Ok(items)
    }

    /// Finds where the server keeps a kind, if it serves it.
    pub async fn discover(&self, api_version: &str, kind_name: &str) -> Result<Option<Kind>> {
        let known = self.known_kinds.iter().find(|known| known.api_version == api_version && known.kind == kind_name);
        if let Some(known) = known.or_else(|| Kind::built_in(api_version, kind_name)) {
            return Ok(Some(known.clone()));
        }
        if !is_safe_api_version(api_version) {
            return Ok(None);
        }

        let Some(document) = found(self.get_path::<Value>(&kind::discovery_path(api_version)).await)? else {
            return Ok(None);
        };

        for resource in document.list("/resources") {
            let plural = resource.text("/name");
            let is_subresource = plural.contains('/');

            if resource["kind"] == kind_name && !is_subresource {
                return Ok(Some(Kind {
                    api_version: api_version.to_owned().into(),
                    kind: kind_name.to_owned().into(),
                    plural: plural.to_owned().into(),
                    namespaced: resource["namespaced"] == true,
                }));
            }
        }

        Ok(None)
    }

    /// The API server's version as three numbers, without a vendor's suffix. It is asked again after ten minutes.
    pub async fn server_version(&self) -> Result<String> {
        if let Some(remembered) = self.server_version.lock().as_ref()
            && remembered.read_at.elapsed() < VERSION_LIFE
        {
            return Ok(remembered.version.clone());
        }

        let answer: Value = self.get_path("/version").await?;
        let version = plain_version(answer.text("/gitVersion")).to_owned();

        *self.server_version.lock() = Some(ServerVersion { version: version.clone(), read_at: Instant::now() });
        Ok(version)
    }
}

fn plain_version(git_version: &str) -> &str {
    git_version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_loses_its_vendor_suffix() {
        for git_version in ["v1.33.2", "v1.33.2-eks-1a2b", "v1.33.2+k3s1"] {
            assert_eq!(plain_version(git_version), "1.33.2");
        }
    }
}
