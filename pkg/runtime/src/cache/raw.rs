//! Runs kube's `watcher` over objects that stay text.
//!
//! The store decodes them later, one by one, so an object that cannot be decoded never stops the watch.

use std::borrow::Cow;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    Api,
    core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta},
    runtime::watcher::{self, Event},
};
use olm_objects::{Meta, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Watch;

pub(super) type Events = BoxStream<'static, watcher::Result<Event<Undecoded>>>;

pub(super) struct Undecoded {
    /// Only the name, namespace, UID and resource version.
    pub meta: Meta,
    pub text: Box<RawValue>,
}

/// The events of a watch whose objects will be decoded as `T`.
pub(super) fn watch<T: Resource>(client: kube::Client, watch: &Watch, page_size: u32) -> Events {
    let mut config = watcher::Config::default().labels(watch.labels).page_size(page_size);
    config.field_selector = watch.only.as_ref().map(|key| format!("metadata.name={}", key.name));

    if T::METADATA_ONLY { events::<true>(client, watch, config) } else { events::<false>(client, watch, config) }
}

fn events<const METADATA_ONLY: bool>(client: kube::Client, watch: &Watch, config: watcher::Config) -> Events {
    let kind = &watch.kind;
    let gvk = GroupVersionKind::gvk(kind.group(), kind.version(), &kind.kind);
    let resource = ApiResource::from_gvk_with_plural(&gvk, &kind.plural);

    let api: Api<Raw<METADATA_ONLY>> = match &watch.only {
        Some(key) if kind.namespaced => Api::namespaced_with(client, &key.namespace, &resource),
        _ => Api::all_with(client, &resource),
    };

    let convert = |event: Event<Raw<METADATA_ONLY>>| match event {
        Event::Apply(raw) => Event::Apply(raw.into()),
        Event::Delete(raw) => Event::Delete(raw.into()),
        Event::InitApply(raw) => Event::InitApply(raw.into()),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    };
    watcher::watcher(api, config).map_ok(convert).boxed()
}

/// An [`Undecoded`] as kube needs it. kube asks the type, and not a value, whether to fetch only metadata.
#[derive(Clone, Debug)]
struct Raw<const METADATA_ONLY: bool> {
    meta: ObjectMeta,
    text: Box<RawValue>,
}

/// The only part of an object that is read here.
#[derive(Deserialize)]
struct Head {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Raw<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;

        let Identity { name, namespace, uid, resource_version } = head.metadata;
        let meta = ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() };
        Ok(Self { meta, text })
    }
}

impl<const METADATA_ONLY: bool> From<Raw<METADATA_ONLY>> for Undecoded {
    fn from(raw: Raw<METADATA_ONLY>) -> Self {
        let meta = Meta {
            name: raw.meta.name.unwrap_or_default(),
            namespace: raw.meta.namespace.unwrap_or_default(),
            uid: raw.meta.uid.unwrap_or_default(),
            resource_version: raw.meta.resource_version.unwrap_or_default(),
            ..Meta::default()
        };

        Self { meta, text: raw.text }
    }
}

impl<const METADATA_ONLY: bool> kube::Resource for Raw<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }
}
