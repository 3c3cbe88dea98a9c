//! A Helm chart as an [`Arrival`]. The daemon renders it, and from there on it is checked and described as a bundle is.

mod outline;

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use olm_api::{
    ClusterExtension, Json, Key,
    chartpreview::{self, Fate, Present, Rendering},
    labels,
};
use olm_policy::extension::hooks::{Event, Hook};
use serde_json::Value;

use super::{Arrival, Checks, Fetched, Line, Planned, Preview, Route, View};
use crate::{
    Session,
    charts::{RenderedChart, current_version},
};

pub const HOOKS: &str = "Hooks";
/// The topic of the objects that a chart no longer has.
pub const REMOVALS: &str = "Objects that it deletes";

/// What tells a rendered object from the others.
#[derive(PartialEq)]
struct Identity<'a> {
    kind: &'a str,
    key: Key,
}

impl Arrival {
    /// Whether it is a chart that renders this object just as it did before.
    pub fn leaves_unchanged(&self, object: &Value) -> bool {
        let identity = Identity { kind: object.text("/kind"), key: Key::of(object) };
        let mut present = self.chart.iter().flat_map(|rendering| &rendering.present);

        present.any(|present| present.fate == Fate::Unchanged && identity_of(present) == identity)
    }

    /// An object's name, with its namespace if that is not the operator's own.
    pub fn name_of(&self, key: Key) -> String {
        if self.chart.is_none() || key.namespace == self.namespace() { key.name } else { key.to_string() }
    }
}

fn identity_of(present: &Present) -> Identity<'_> {
    Identity { kind: &present.kind, key: Key::new(&present.namespace, &present.name) }
}

/// The hooks that can still run. Those of an install are over once the extension has objects.
fn coming_hooks(rendering: &Rendering) -> impl Iterator<Item = Hook<'_>> {
    let is_coming =
        |event: &Event| rendering.present.is_empty() || !matches!(event, Event::PreInstall | Event::PostInstall);

    rendering.hooks.iter().filter_map(Hook::of).filter(move |hook| hook.events.iter().any(is_coming))
}

/// The lines that only a chart has: its hooks, and the objects that it no longer renders.
pub(super) fn lines(arrival: &Arrival) -> Vec<Line> {
    let Some(rendering) = &arrival.chart else { return Vec::new() };
    let mut lines = Vec::new();

    for hook in coming_hooks(rendering) {
        let events: Vec<&str> = hook.events.iter().map(Event::as_str).collect();
        let name = match hook.name() {
            "" => format!("{}*", hook.object.text("/metadata/generateName")),
            _ => arrival.name_of(Key::of(hook.object)),
        };

        let text = format!("{}: {} {name}", events.join(", "), hook.kind());
        lines.push(Line::new(HOOKS, text));
    }
    lines.sort_by(|left, right| left.text.cmp(&right.text));

    for present in rendering.present.iter().filter(|present| present.fate == Fate::Removed) {
        let Identity { kind, key } = identity_of(present);
        lines.push(Line::new(REMOVALS, format!("{kind} {}", arrival.name_of(key))));
    }
    lines
}

/// Gives the objects that state no namespace the extension's. One that is cluster-scoped is none the worse for it.
fn placed<'a>(objects: impl Iterator<Item = &'a Value>, namespace: &str) -> Vec<Value> {
    let mut objects: Vec<Value> = objects.cloned().collect();

    for object in objects.iter_mut().filter(|object| Key::of(object).namespace.is_empty()) {
        *object.slot(&["metadata", "namespace"]) = namespace.into();
    }
    objects
}

impl Session {
    /// What an extension's chart would bring, and what it renders to. Without a version, the daemon chooses one.
    pub(crate) async fn preview_chart(
        &self,
        extension: &ClusterExtension,
        version: Option<&str>,
        view: &View,
    ) -> Result<(Preview, Option<Rendering>)> {
        let mut preview = Preview::default();
        let mut fetched = Fetched::default();
        fetched.accepted_losses.extend(extension.metadata.annotations.get(labels::ACCEPT_DATA_LOSS).cloned());

        let answer = self.render_chart(extension, version).await?;
        if let Ok(RenderedChart { chart, .. }) = &answer {
            let installed = olm_resolver::Installed::of_bundle_status(extension);

            preview.packages.push(Planned {
                package: extension.package().into(),
                csv: chart.bundle.clone(),
                version: chart.version.clone(),
                catalog: extension.chart().map(|source| source.repository.clone()).unwrap_or_default(),
                from: installed.as_ref().and_then(|_| current_version(extension)),
                replaces: installed.map(|installed| installed.name),
                ..Planned::default()
            });
            if chart.metadata["deprecated"] == true {
                preview.warnings.push("its publisher has deprecated this chart".into());
            }
        }

        self.add_chart(&mut fetched, Arc::new(extension.clone()), answer).await?;
        self.examine(&mut preview, view, &fetched, Checks::Enforced).await?;
        Ok((preview, fetched.into_rendering(extension.package())))
    }

    /// What would change if an extension took over a Helm release with these objects and hooks.
    pub(crate) async fn preview_release(
        &self,
        extension: &ClusterExtension,
        release: RenderedChart,
    ) -> Result<Preview> {
        let mut preview = Preview::default();
        preview.packages.push(Planned {
            package: extension.package().into(),
            csv: release.chart.bundle.clone(),
            version: release.chart.version.clone(),
            catalog: extension.chart().map(|source| source.repository.clone()).unwrap_or_default(),
            ..Planned::default()
        });

        let mut fetched = Fetched::default();
        self.add_chart(&mut fetched, Arc::new(extension.clone()), Ok(release)).await?;

        // Until the daemon has taken them, the release's own objects would count as being in the way.
        let view = self.view(&extension.spec.namespace).await?;
        self.examine(&mut preview, &view, &fetched, Checks::Deferred).await?;
        Ok(preview)
    }

    /// Renders a chart that a catalog offers, and adds it to what arrives.
    pub(super) async fn fetch_listed_chart(
        &self,
        fetched: &mut Fetched,
        extension: Arc<ClusterExtension>,
        choice: &olm_resolver::Choice,
    ) -> Result<()> {
        let question = chartpreview::Spec {
            extension: ClusterExtension::clone(&extension),
            catalog: Some(choice.catalog.name.clone()),
            version: Some(choice.bundle.version.to_string()),
            ..chartpreview::Spec::default()
        };

        let answer = self.render(question).await?;
        self.add_chart(fetched, extension, answer).await
    }

    async fn add_chart(
        &self,
        fetched: &mut Fetched,
        extension: Arc<ClusterExtension>,
        answer: Result<RenderedChart, String>,
    ) -> Result<()> {
        let package = extension.package().to_owned();
        let RenderedChart { chart, rendering } = match answer {
            Ok(rendered) => rendered,
            Err(why) => {
                fetched.missing.push(format!("the objects of chart {package} are neither shown nor checked: {why}"));
                return Ok(());
            }
        };

        let namespace = &extension.spec.namespace;
        let coming =
            placed(rendering.objects.iter().chain(coming_hooks(&rendering).map(|hook| hook.object)), namespace);
        let mut content = outline::as_bundle(&chart.bundle, &chart.version, &coming);

        let mut replaced = None;
        if !rendering.present.is_empty() {
            let before = outline::as_bundle("", "", &self.live_objects(&rendering.present, namespace).await?);

            content.objects.retain(|object| !is_bound_already(object, &before.objects));
            replaced = Some(Arc::new(before.csv));
        }

        fetched.arrivals.push(Arrival {
            package,
            content,
            properties: String::new(),
            replaced,
            related_images: Vec::new(),
            route: Route::Extension(extension),
            chart: Some(rendering),
        });
        Ok(())
    }

    /// The present objects that have rights, webhooks or images. What the user may not read is shown as new.
    async fn live_objects(&self, present: &[Present], home: &str) -> Result<Vec<Value>> {
        let read = async |present: &Present| -> Result<Option<Value>> {
            let Some(kind) = self.client.discover(&present.api_version, &present.kind).await? else { return Ok(None) };
            let key = live_key(&kind, Key::new(&present.namespace, &present.name), home);

            match self.client.get(&kind, &key).await {
                Err(error) if error.is_forbidden() => Ok(None),
                answer => Ok(answer?),
            }
        };

        let mut reads = Vec::new();
        for present in present.iter().filter(|present| outline::is_outlined(&present.kind)) {
            reads.push(read(present));
        }

        let live: Vec<Value> = try_join_all(reads).await?.into_iter().flatten().collect();
        Ok(placed(live.iter(), home))
    }
}

/// Where the cluster has an object that a chart has rendered. `home` is the extension's namespace.
pub(crate) fn live_key(kind: &olm_api::Kind, stated: Key, home: &str) -> Key {
    if !kind.namespaced {
        Key::cluster(&stated.name)
    } else if stated.namespace.is_empty() {
        Key::new(home, &stated.name)
    } else {
        stated
    }
}

fn is_bound_already(binding: &Value, live: &[Value]) -> bool {
    let grants_the_same = |live: &Value| {
        let parts = ["roleRef", "subjects"];
        Key::of(live) == Key::of(binding) && parts.iter().all(|part| olm_api::json::covers(&live[part], &binding[part]))
    };

    binding["roleRef"].is_object() && live.iter().any(grants_the_same)
}
