//! The daemon's own ServiceAccount, for a plugin that trades its token for a login.

use anyhow::{Context, Result, ensure};
use olm_api::{Json, Key, StringMap, builtin::Partial, kind};
use olm_runtime::{Client, client::path};
use serde_json::json;

use super::config::TokenAttributes;

const SELF_REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
/// The shortest life that the API server grants.
const TOKEN_SECONDS: u64 = 600;

pub(super) struct Account {
    pub token: String,
    pub annotations: StringMap,
}

/// `None` if the daemon does not run as a ServiceAccount, and the plugin can do without.
pub(super) async fn own(client: &Client, attributes: &TokenAttributes) -> Result<Option<Account>> {
    let review = client.post_path(SELF_REVIEWS, &json!({})).await?;
    let user = review.text("/status/userInfo/username");

    let Some((namespace, name)) = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'))
    else {
        ensure!(!attributes.require_service_account, "the daemon runs as the user {user}");
        return Ok(None);
    };

    let key = Key::new(namespace, name);
    let annotations = annotations(client, &key, attributes).await?;

    let spec = json!({"audiences": [attributes.service_account_token_audience], "expirationSeconds": TOKEN_SECONDS});
    let token_path = format!("{}/token", path(&kind::SERVICE_ACCOUNT, &key));
    let issued = client.post_path(&token_path, &json!({"spec": spec})).await?;

    Ok(Some(Account { token: issued.text("/status/token").into(), annotations }))
}

/// Those of an account's annotations that the plugin asks for.
async fn annotations(client: &Client, key: &Key, attributes: &TokenAttributes) -> Result<StringMap> {
    let account: Option<Partial> = client.get(&kind::SERVICE_ACCOUNT, key).await?;
    let mut annotations = account.with_context(|| format!("{key} is not found"))?.metadata.annotations;

    let required = &attributes.required_service_account_annotation_keys;
    for name in required {
        ensure!(annotations.contains_key(name), "{key} lacks the annotation {name}");
    }

    let optional = &attributes.optional_service_account_annotation_keys;
    annotations.retain(|name, _| required.contains(name) || optional.contains(name));
    Ok(annotations)
}
