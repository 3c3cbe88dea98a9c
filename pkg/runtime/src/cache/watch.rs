//! Feeds a store from the API server. Objects stay text until the store decodes them, so one that cannot be decoded
//! never stops the watch.

use std::{borrow::Cow, sync::Weak, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api,
    core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta},
    runtime::watcher::{self, Event},
};
use olm_objects::{Key, Meta};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Sink, Watch};
use crate::Recorder;

#[derive(Clone, Debug)]
struct Raw<const METADATA_ONLY: bool> {
    meta: ObjectMeta,
    text: Box<RawValue>,
}

impl<'de, const M: bool> Deserialize<'de> for Raw<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        let Identity { name, namespace, uid, resource_version } = head.metadata;
        Ok(Self { meta: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() }, text })
    }
}

impl<const M: bool> kube::Resource for Raw<M> {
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
        M
    }
}

type Item = (Meta, Box<RawValue>);

fn events<const M: bool>(client: kube::Client, watch: &Watch) -> BoxStream<'static, watcher::Result<Event<Item>>> {
    let kind = &watch.kind;
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(kind.group(), kind.version(), &kind.kind),
        &kind.plural,
    );
    let api: Api<Raw<M>> = match &watch.only {
        Some(key) if kind.namespaced => Api::namespaced_with(client, &key.namespace, &resource),
        _ => Api::all_with(client, &resource),
    };
    // CRDs and CSVs can be a megabyte each.
    let large = matches!(kind.plural.as_ref(), "customresourcedefinitions" | "clusterserviceversions") && !M;
    let mut config = watcher::Config::default().labels(watch.labels).page_size(if large { 25 } else { 500 });
    config.field_selector = watch.only.as_ref().map(|key| format!("metadata.name={}", key.name));
    let item = |Raw { meta, text }: Raw<M>| {
        let [name, namespace, uid, resource_version] =
            [meta.name, meta.namespace, meta.uid, meta.resource_version].map(Option::unwrap_or_default);
        (Meta { name, namespace, uid, resource_version, ..Meta::default() }, text)
    };
    let convert = move |event| match event {
        Event::Apply(raw) => Event::Apply(item(raw)),
        Event::Delete(raw) => Event::Delete(item(raw)),
        Event::InitApply(raw) => Event::InitApply(item(raw)),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    };
    watcher::watcher(api, config).map(move |event| event.map(convert)).boxed()
}

pub(super) struct Feed {
    pub watch: Watch,
    pub sink: Weak<dyn Sink>,
    pub recorder: Recorder,
    pub resync: Duration,
}

impl Feed {
    pub(super) async fn run(self, client: kube::Client, metadata_only: bool) {
        let mut events =
            if metadata_only { events::<true>(client, &self.watch) } else { events::<false>(client, &self.watch) };
        let mut resync = tokio::time::interval_at(tokio::time::Instant::now() + self.resync, self.resync);
        let (mut failures, mut said) = (0_u32, String::new());
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                _ = resync.tick() => None,
            };
            let Some(sink) = self.sink.upgrade() else { return };
            match event {
                None => sink.resync(),
                Some(Ok(Event::Init)) => sink.list_started(),
                Some(Ok(event)) => {
                    (failures, said) = (0, String::new());
                    self.deliver(&*sink, event);
                }
                Some(Err(error)) => {
                    drop(sink);
                    self.report(&error, &mut said);
                    failures += 1;
                    tokio::time::sleep(crate::jitter(Duration::from_millis(100 << failures.min(5)), 0.5)).await;
                }
            }
        }
    }

    fn deliver(&self, sink: &dyn Sink, event: Event<Item>) {
        let position = |meta: &Meta| -> (Key, u64) { (meta.key(), meta.resource_version.parse().unwrap_or(0)) };
        let listed = matches!(event, Event::InitApply(_));
        match event {
            Event::Init => {}
            Event::InitDone => sink.list_finished(),
            Event::Delete((meta, _)) => sink.observed_deletion(&meta.key(), position(&meta).1),
            Event::Apply((meta, text)) | Event::InitApply((meta, text)) => {
                let (key, version) = position(&meta);
                if let Err(error) = sink.observed(&key, version, text.get(), listed) {
                    tracing::error!(kind = %self.watch.kind.kind, object = %key, err = error, "Cannot decode an object");
                    self.recorder.warning(
                        &self.watch.kind,
                        &meta,
                        "Undecodable",
                        &format!("the object cannot be read: {error}"),
                    );
                }
            }
        }
    }

    /// Logs a failure once, however long it lasts.
    fn report(&self, error: &watcher::Error, said: &mut String) {
        let (resource, text) = (self.watch.kind.crd_name(), error.to_string());
        if *said == text {
            return;
        }
        match error {
            watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                tracing::info!(resource, "Waiting for the CRD to be installed");
            }
            watcher::Error::WatchError(status) if status.code == 410 => tracing::debug!(resource, "Listing again"),
            _ => tracing::warn!(resource, err = text, "Watch failed, retrying"),
        }
        *said = text;
    }
}
