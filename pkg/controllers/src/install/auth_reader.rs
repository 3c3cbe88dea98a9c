//! Does without a serving pod's RoleBinding in `kube-system` on a cluster that lets nobody write there.
//!
//! GKE Autopilot is such a cluster. The binding lets a server read the CA of the API server's client certificate, which
//! few webhooks ask for. A server that does need it fails to start, and the operator's status then shows that.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use olm_api::{Key, Kind, Meta, kind, rbac::Rule};
use olm_render::serving;
use olm_runtime::ApiError;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Installer, Purpose, Wanted, Written};

/// The reason of the Event that says that an operator runs without the binding.
const BINDING_REFUSED: &str = "BindingRefused";
/// A binding that was refused is asked for again by the first reconcile after this time.
const REFUSAL_MEMORY: Duration = Duration::from_secs(600);

/// When each binding was refused.
#[derive(Default)]
pub(super) struct Refusals(Mutex<HashMap<Key, Instant>>);

impl Refusals {
    fn contains(&self, binding: &Key) -> bool {
        self.0.lock().get(binding).is_some_and(|refused_at| refused_at.elapsed() < REFUSAL_MEMORY)
    }

    fn insert(&self, binding: Key) {
        let mut refusals = self.0.lock();

        refusals.retain(|_, refused_at| refused_at.elapsed() < REFUSAL_MEMORY);
        refusals.insert(binding, Instant::now());
    }
}

/// An admission policy or webhook chooses the status of its denial. That is 422 or 400 unless it says otherwise.
fn is_denial(error: &ApiError) -> bool {
    error.is_invalid() || (error.is_forbidden() && !error.is_escalation())
}

impl Installer {
    /// Whether the object is such a binding, and a refusal of it would be the cluster's. A scoped install whose account
    /// lacks the right has to fail, because an admin can mend that.
    pub(super) fn can_do_without(&self, wanted: &Wanted) -> bool {
        let key = wanted.key();
        let create = Rule::new(kind::ROLE_BINDING.group(), &kind::ROLE_BINDING.plural, &["create"]);

        serving::is_auth_reader(&wanted.kind, &key) && self.may(create, &key.namespace)
    }

    pub(super) async fn write_unless_denied(&self, binding: &Wanted, purpose: Purpose) -> Result<Written> {
        let key = binding.key();
        if self.cached.refusals.contains(&key) {
            return Ok(Written::unchanged(Value::Null));
        }

        match self.write_required(binding, purpose).await {
            Err(error) if ApiError::of(&error).is_some_and(is_denial) => {
                if !self.is_dry_run {
                    self.warn(BINDING_REFUSED, &format!("the operator runs without RoleBinding {key}: {error:#}"));
                    self.cached.refusals.insert(key);
                }
                Ok(Written::unchanged(Value::Null))
            }
            other => other,
        }
    }

    /// Deletes an object. If it is such a binding and the cluster denies that, it stays, so that the uninstall can end.
    pub(super) async fn delete_unless_denied(&self, kind: &Kind, object: &Meta) -> Result<()> {
        match self.daemon.delete(kind, object).await {
            Err(error) if is_denial(&error) && serving::is_auth_reader(kind, &object.key()) => {
                tracing::warn!(name = %object.key(), err = %error, "Leaving a RoleBinding that may not be deleted");
                Ok(())
            }
            other => Ok(other?),
        }
    }
}
