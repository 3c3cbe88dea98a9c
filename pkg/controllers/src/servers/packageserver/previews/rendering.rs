//! Renders a preview's chart as the controller would, and compares the result with what the extension has.

use olm_api::{
    ClusterExtension, Json, Key, Meta,
    chartpreview::{Fate, Present, Reason, Rendering},
    kind,
};
use olm_catalog::bundle::is_crd;
use olm_policy::removal;
use olm_render::{chart::release_name, extension::chart_overrides};
use serde_json::Value;

use super::{Error, Subject};
use crate::content::helm::{self, Helm, Request, Values};

impl From<helm::Error> for Error {
    fn from(error: helm::Error) -> Self {
        match error {
            helm::Error::Chart(cause) => Self::chart(Reason::Invalid, cause),
            helm::Error::Forbidden(refusal) => Self::chart(Reason::Forbidden, refusal),
            helm::Error::Other(error) => Self::Other(error),
        }
    }
}

fn overrides_of(extension: &ClusterExtension) -> &Value {
    extension.spec.config.as_ref().map_or(&Value::Null, |config| &config.deployment_config)
}

pub(super) async fn render(helm: &Helm, subject: &Subject, archive: &[u8]) -> Result<Rendering, Error> {
    let extension = &subject.question.extension;
    let namespace = &extension.spec.namespace;
    if namespace.is_empty() {
        return Err(Error::chart(Reason::Invalid, "a chart is rendered for a namespace, and spec.namespace is empty"));
    }
    chart_overrides(overrides_of(extension)).map_err(|cause| Error::chart(Reason::Invalid, cause))?;

    let values = Values::read(&subject.reader, namespace, extension.spec.config.as_ref()).await?;
    let request = Request {
        archive,
        release: release_name(extension),
        namespace,
        revision: helm::next_revision(&subject.state),
        values: &values,
        client: &subject.reader,
    };
    let helm::Rendered { mut objects, mut hooks, lookups, .. } = helm.render(request).await?;

    // Until a rollout has finished, the next one is an install again.
    let record = subject.record.as_ref().filter(|_| subject.state.installed.is_some());
    let before = record.map(|record| record.rendered.as_slice()).unwrap_or_default();
    let has_new_overrides = subject.live.as_ref().is_some_and(|live| overrides_of(live) != overrides_of(extension));
    let present = before.iter().filter_map(|old| compare(old, &objects, has_new_overrides)).collect();

    objects.iter_mut().chain(&mut hooks).for_each(empty_if_secret);
    Ok(Rendering { objects, hooks, present, lookups: lookups.into_iter().collect() })
}

/// What becomes of an object that was rendered before. `None` if the chart drops it, and it stays in the cluster.
///
/// Only its name is told, since it may hold values that the caller is not allowed to read.
fn compare(old: &Value, objects: &[Value], has_new_overrides: bool) -> Option<Present> {
    let key = Key::of(old);
    let is_overridden = has_new_overrides && old["kind"] == *kind::DEPLOYMENT.kind;

    let fate = match objects.iter().find(|new| new["kind"] == old["kind"] && Key::of(new) == key) {
        Some(new) if new == old && !is_overridden => Fate::Unchanged,
        Some(_) => Fate::Changed,
        None if is_crd(old) || removal::asks_to_be_kept(&Meta::of(old)) => return None,
        None => Fate::Removed,
    };

    Some(Present {
        api_version: old.text("/apiVersion").into(),
        kind: old.text("/kind").into(),
        namespace: key.namespace,
        name: key.name,
        fate,
    })
}

fn empty_if_secret(object: &mut Value) {
    if object["kind"] != *kind::SECRET.kind {
        return;
    }

    for field in ["data", "stringData"] {
        if let Some(entries) = object.get_mut(field) {
            entries.fields().values_mut().for_each(|value| *value = "".into());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, content: u32) -> Value {
        json!({"kind": kind, "metadata": {"name": "db"}, "spec": content})
    }

    #[test]
    fn an_object_is_unchanged_only_if_it_renders_the_same_and_is_not_overridden_anew() {
        let objects = [object("Service", 1), object("Deployment", 1)];
        let cases = [
            (object("Service", 1), true, Some(Fate::Unchanged)),
            (object("Service", 2), false, Some(Fate::Changed)),
            (object("Deployment", 1), false, Some(Fate::Unchanged)),
            (object("Deployment", 1), true, Some(Fate::Changed)),
            (object("ConfigMap", 1), false, Some(Fate::Removed)),
            (object("CustomResourceDefinition", 1), false, None),
        ];

        for (old, has_new_overrides, expected) in cases {
            let fate = compare(&old, &objects, has_new_overrides).map(|present| present.fate);
            assert_eq!(fate, expected, "{old}");
        }
    }

    #[test]
    fn a_secret_keeps_only_its_keys() {
        let mut secret = json!({"kind": "Secret", "data": {"a": "eA=="}, "stringData": "malformed"});

        empty_if_secret(&mut secret);

        assert_eq!(secret, json!({"kind": "Secret", "data": {"a": ""}, "stringData": {}}));
    }
}
