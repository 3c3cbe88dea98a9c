//! Writes. The answer to each enters the cache before the call returns, and each gets one log line at `-v=2`.
//!
//! That line names the object and never shows its content, which may be a Secret's.

use olm_objects::{HasStatus, Json, Key, Kind, Meta, json};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Body, Client, Result, WriteMode, decode_answer, found,
    url::{collection_path, object_path},
};

const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// The ways to store an object.
#[derive(Clone, Copy)]
enum Verb {
    Create,
    Replace,
    ReplaceStatus,
    Apply,
    Patch,
    PatchStatus,
    JsonPatch,
}

impl Verb {
    fn method(self) -> &'static str {
        match self {
            Self::Create => "POST",
            Self::Replace | Self::ReplaceStatus => "PUT",
            Self::Apply | Self::Patch | Self::PatchStatus | Self::JsonPatch => "PATCH",
        }
    }

    fn body(self, value: &Value) -> Body<'_> {
        match self {
            Self::Create | Self::Replace | Self::ReplaceStatus => Body::json(value),
            Self::Apply => Body { content_type: APPLY_PATCH, value },
            Self::Patch | Self::PatchStatus => Body { content_type: MERGE_PATCH, value },
            Self::JsonPatch => Body { content_type: JSON_PATCH, value },
        }
    }

    /// What follows the object's path, up to where the next parameter can be added.
    fn path_suffix(self) -> &'static str {
        match self {
            Self::Create | Self::Replace | Self::Patch | Self::JsonPatch => "?",
            Self::ReplaceStatus | Self::PatchStatus => "/status?",
            Self::Apply => "?force=true&",
        }
    }

    fn log_message(self) -> &'static str {
        match self {
            Self::Create => "Created",
            Self::Replace => "Updated",
            Self::ReplaceStatus | Self::PatchStatus => "Updated status",
            Self::Apply => "Applied",
            Self::Patch | Self::JsonPatch => "Patched",
        }
    }
}

impl Client {
    pub async fn create(&self, kind: &Kind, object: &impl Serialize) -> Result<Value> {
        let object = with_type_fields(kind, json::of(object));
        let path = collection_path(kind, object.text("/metadata/namespace"));

        self.write(Verb::Create, kind, &path, &object).await
    }

    /// Replaces a whole object, guarded by its `resourceVersion` if it has one.
    pub async fn replace(&self, kind: &Kind, object: &impl Serialize) -> Result<Value> {
        let object = with_type_fields(kind, json::of(object));
        self.update(Verb::Replace, kind, &Key::of(&object), &object).await
    }

    /// Server-side apply, taking over conflicting fields.
    pub async fn apply(&self, kind: &Kind, object: &impl Serialize) -> Result<Value> {
        let object = with_type_fields(kind, json::of(object));
        self.update(Verb::Apply, kind, &Key::of(&object), &object).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: &Kind, key: &Key, patch: &Value) -> Result<Value> {
        self.update(Verb::Patch, kind, key, patch).await
    }

    /// A JSON patch, which is a list of operations. Unlike a merge patch, it can store a `null`.
    pub async fn json_patch(&self, kind: &Kind, key: &Key, operations: &Value) -> Result<Value> {
        self.update(Verb::JsonPatch, kind, key, operations).await
    }

    /// A merge patch that fails with a conflict if the object has changed since `seen`.
    pub async fn patch_seen(&self, kind: &Kind, seen: &Meta, mut patch: Value) -> Result<Value> {
        *patch.slot(&["metadata", "resourceVersion"]) = seen.resource_version.as_str().into();
        self.patch(kind, &seen.key(), &patch).await
    }

    pub async fn patch_status(&self, kind: &Kind, key: &Key, patch: &Value) -> Result<Value> {
        self.update(Verb::PatchStatus, kind, key, patch).await
    }

    /// Replaces a custom resource's status, which costs the server less than a patch. It conflicts if the object has
    /// changed since `seen`.
    pub async fn replace_status(&self, kind: &Kind, seen: &Meta, status: Value) -> Result<Value> {
        let object = with_type_fields(kind, json!({"metadata": seen, "status": status}));
        self.update(Verb::ReplaceStatus, kind, &seen.key(), &object).await
    }

    /// Writes a status if it differs, and returns whether it did. It conflicts if the object has changed since `seen`.
    pub async fn set_status<T: HasStatus>(&self, kind: &Kind, seen: &T, status: &T::Status) -> Result<bool> {
        if seen.status() == status {
            return Ok(false);
        }

        let mut changes = json::of(status);
        json::drop_nulls(&mut changes);

        // A first status is sent whole. A zero that is always written is absent from a new object, yet it is no
        // difference between the two structs.
        if *seen.status() != T::Status::default() {
            changes = json::diff(&json::of(seen.status()), &changes);
        }

        let patch = json!({"metadata": {"resourceVersion": seen.meta().resource_version}, "status": changes});
        let written = found(self.patch_status(kind, &seen.meta().key(), &patch).await)?;
        Ok(written.is_some())
    }

    /// Deletes an object, unless it is gone or its name now belongs to another.
    pub async fn delete(&self, kind: &Kind, seen: &Meta) -> Result<()> {
        let key = seen.key();
        let options = self.delete_options(seen);

        let text = match self.send("DELETE", &object_path(kind, &key)?, Some(Body::json(&options))).await {
            Ok(text) => text,
            Err(error) if error.is_not_found() || error.is_uid_mismatch() => {
                self.common.sinks.deleted(kind, seen);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        self.log_write("Deleted", kind, &key);

        // An object that finalizers or a grace period hold back is still there, and is the answer.
        let answer: Value = decode_answer(&text)?;
        if answer.text("/metadata/deletionTimestamp").is_empty() {
            self.common.sinks.deleted(kind, seen);
        } else {
            self.common.sinks.written(kind, &text);
        }

        Ok(())
    }

    fn delete_options(&self, seen: &Meta) -> Value {
        let mut options = json!({"propagationPolicy": "Background"});

        if !seen.uid.is_empty() {
            options["preconditions"] = json!({"uid": seen.uid});
        }
        if self.write_mode == WriteMode::DryRun {
            options["dryRun"] = json!(["All"]);
        }

        options
    }

    /// Writes to an object by its name.
    async fn update(&self, verb: Verb, kind: &Kind, key: &Key, value: &Value) -> Result<Value> {
        let result = self.write(verb, kind, &object_path(kind, key)?, value).await;

        if let Err(error) = &result
            && (error.is_unanswered() || error.is_server_error())
        {
            self.common.sinks.maybe_written(kind, key);
        }

        result
    }

    async fn write(&self, verb: Verb, kind: &Kind, path: &str, value: &Value) -> Result<Value> {
        let mut path = format!("{path}{}fieldManager={}", verb.path_suffix(), self.common.field_manager);
        if self.write_mode == WriteMode::DryRun {
            path.push_str("&dryRun=All");
        }

        let text = self.send(verb.method(), &path, Some(verb.body(value))).await?;
        self.common.sinks.written(kind, &text);

        let stored: Value = decode_answer(&text)?;
        self.log_write(verb.log_message(), kind, &Key::of(&stored));
        Ok(stored)
    }

    fn log_write(&self, message: &str, kind: &Kind, key: &Key) {
        if self.write_mode == WriteMode::Logged {
            tracing::info!(v = 2, kind = %kind.kind, name = %key, "{message}");
        }
    }
}

fn with_type_fields(kind: &Kind, mut object: Value) -> Value {
    *object.slot(&["apiVersion"]) = kind.api_version.as_ref().into();
    *object.slot(&["kind"]) = kind.kind.as_ref().into();
    object
}

#[cfg(test)]
mod tests {
    use axum::{Json, Router};
    use olm_objects::kind;
    use tracing::Instrument;

    use super::*;
    use crate::{connect, logging::capture::Capture};

    /// A client of a server that answers each request with this object.
    async fn client_answered_with(object: Value) -> Client {
        crate::pki::install_provider();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let options =
            connect::Options { master: format!("http://{}", listener.local_addr().unwrap()), ..Default::default() };
        let server = Router::new().fallback(move || async move { Json(object) });
        tokio::spawn(axum::serve(listener, server).into_future());

        connect::Connector::new(&options, "test").await.unwrap().client().unwrap()
    }

    #[tokio::test]
    async fn each_real_write_is_logged_without_its_content() {
        let secret = json!({"metadata": {"namespace": "shop", "name": "login"}, "stringData": {"password": "hunter2"}});
        let client = client_answered_with(secret.clone()).await;
        let log = Capture::start("text", 2);

        let reconcile = async {
            client.create(&kind::SECRET, &secret).await.unwrap();
            client.dry_run().replace(&kind::SECRET, &secret).await.unwrap();
            client.clone().unlogged().replace(&kind::SECRET, &secret).await.unwrap();
            client.delete(&kind::SECRET, &Meta::of(&secret)).await.unwrap();
        };
        reconcile.instrument(tracing::info_span!("reconcile", controller = "shop-controller")).await;

        assert_eq!(
            log.without_headers(),
            [
                r#""Created" controller="shop-controller" kind="Secret" name="shop/login""#,
                r#""Deleted" controller="shop-controller" kind="Secret" name="shop/login""#,
            ]
        );
    }
}
