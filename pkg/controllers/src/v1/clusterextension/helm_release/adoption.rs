//! Makes a Helm release an extension's installed revision.
//!
//! The record gets the manifest and the hooks that Helm stored, as a new render could make other random values. The
//! revision is never a target, so no hook runs for it, and the next render is an upgrade.

use anyhow::{Context as _, Result, bail};
use olm_api::{
    ClusterExtension, Json, Key, Meta,
    extension::{ADOPTS_RELEASE, Reason},
    kind, time,
};
use olm_catalog::lenient_version;
use olm_policy::{
    extension::state::{Record, Revision, State},
    helm::{custody, history::History, release::Release},
};
use olm_render::chart::{self as marks, RELEASE_NAME};
use serde_json::{Value, json};

use super::{
    super::{Context, blocked, chart, objects, preflight, records},
    apply_patches, read_history,
};
use crate::{
    content::helm::Values,
    install::{Installer, Origin, Wanted},
};

/// The history of the release that an extension has yet to take over. Where Helm has none, as on a new cluster that the
/// same manifests are applied to, the chart is simply installed.
pub async fn to_adopt(context: &Context, extension: &ClusterExtension, state: &State) -> Result<Option<History>> {
    if !state.is_empty() || !extension.metadata.annotations.contains_key(ADOPTS_RELEASE) {
        return Ok(None);
    }
    preflight::check_namespace(context, extension)?;

    let installer = context.installer(extension, &Revision::default());
    let history = read_history(installer.client(), extension).await.context("cannot read the Helm release")?;

    Ok(if history.is_visible() || history.has_hidden() { Some(history) } else { None })
}

/// `revision` and `record` are of the chart that the extension's source offers.
pub async fn adopt(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    history: &History,
    mut revision: Revision,
    mut record: Record,
) -> Result<()> {
    let release =
        history.adoptable(extension.package()).map_err(|cause| blocked(Reason::Blocked, cause.to_string()))?;

    // The objects and hooks come from Helm's Secret, so the chart's signature does not vouch for them.
    let admitted = context.catalogs.admit_release(&extension.spec.namespace, extension.release_name());
    revision.verification = admitted.map_err(|refusal| blocked(Reason::SignatureRefused, refusal.message))?;

    let installer = context.installer(extension, &revision);
    let values = Values::read(installer.client(), &extension.spec.namespace, extension.spec.config.as_ref()).await?;
    if let Some(difference) = difference(extension, &revision, &values, &release) {
        bail!(blocked(Reason::Blocked, format!("Helm release {} cannot be adopted: {difference}", release.name)));
    }

    // Helm stores no CRD of `crds/`, so those come from a render. That also shows that the next upgrade can be rendered.
    revision.release = Some(release.revision);
    let under_helm = State { installed: Some(revision.clone()), ..State::default() };
    chart::render(context, extension, &under_helm, &mut revision.clone(), &mut record).await?;

    revision.values = Some(values.digest());
    fill_from_release(&mut record, &release)?;

    let adopter = Adopter { context, extension, revision: &revision };
    let outcome = adopter.take_over(history, state, &mut record).await;
    outcome.map_err(|error| chart::without_secrets(error, &record))?;

    revision.record = records::store(context, extension, &record).await?;
    state.begin_rollout(extension, revision, time::now());
    state.finish_rollout(extension, time::now());
    Ok(())
}

/// How the extension asks for something other than what runs. That would be an upgrade, which restarts pods.
fn difference(extension: &ClusterExtension, offered: &Revision, values: &Values, release: &Release) -> Option<String> {
    let expected = extension.metadata.annotation(ADOPTS_RELEASE);
    let values = if values.merged().is_null() { &json!({}) } else { values.merged() };

    if expected != release.revision.to_string() {
        return Some(format!(
            "it is at revision {}, and the annotation {ADOPTS_RELEASE} says {expected:?}",
            release.revision
        ));
    }
    if release.chart_version() != lenient_version(&offered.version) {
        return Some(format!("it does not run version {}; pin the extension to the one that it runs", offered.version));
    }
    if *values != release.user_values() {
        return Some("spec.config has other values than `helm get values` shows".into());
    }
    None
}

/// Puts what Helm stored in the place of all that the record's templates rendered to.
fn fill_from_release(record: &mut Record, release: &Release) -> Result<()> {
    record.rendered.retain(|object| !Meta::of(object).annotations.contains_key(RELEASE_NAME));

    for mut object in release.objects()? {
        marks::mark(&mut object, &release.name, &release.namespace);
        record.rendered.push(object);
    }

    record.hooks = release.hook_objects()?;
    Ok(())
}

struct Adopter<'a> {
    context: &'a Context,
    extension: &'a ClusterExtension,
    revision: &'a Revision,
}

impl Adopter<'_> {
    fn installer(&self) -> Installer {
        self.context.installer(self.extension, self.revision)
    }

    /// Tries every write first, so that a refusal leaves the release to Helm as it was.
    async fn take_over(&self, history: &History, state: &mut State, record: &mut Record) -> Result<()> {
        let Self { context, extension, revision } = *self;
        let objects = objects::render(context, extension, revision, record).await?;
        let hooks = self.hook_objects(record).await?;

        let rehearsal = self.installer().dry_run();
        self.hide(&rehearsal, history).await?;
        for wanted in objects.iter().chain(&hooks) {
            self.take(&rehearsal, wanted).await?;
        }
        preflight::check_revision(context, extension, &rehearsal, &objects, record).await?;
        preflight::check_adoption(&rehearsal, &objects).await?;

        let installer = self.installer();
        self.hide(&installer, history).await?;

        for wanted in &objects {
            if let Some(live) = self.take(&installer, wanted).await? {
                self.keep_running_pods(record, wanted, &live);
            }
        }
        for hook in &hooks {
            if self.take(&installer, hook).await?.is_some() {
                state.hook_objects.insert(objects::item(hook));
            }
        }
        Ok(())
    }

    async fn hide(&self, installer: &Installer, history: &History) -> Result<()> {
        if let Some(placeholder) = history.placeholder(self.extension) {
            installer.client().create(&kind::SECRET, &placeholder).await?;
        }
        apply_patches(installer.client(), history.hide(self.extension)).await
    }

    async fn take(&self, installer: &Installer, wanted: &Wanted) -> Result<Option<Value>> {
        let taken = installer.take_from_helm(self.extension, wanted).await;

        taken.with_context(|| format!("cannot take over {} {}", wanted.kind.kind, wanted.key()))
    }

    /// The objects that the release's hooks may have left, which their next run has to replace.
    async fn hook_objects(&self, record: &Record) -> Result<Vec<Wanted>> {
        let mut located = Vec::new();

        for hook in record.hooks.iter().filter(|hook| !Key::of(hook).name.is_empty()) {
            let Some(kind) = objects::locate(self.context, hook.text("/apiVersion"), hook.text("/kind"), &[]).await?
            else {
                continue;
            };

            let object = objects::mark(self.extension, self.revision, &kind, hook.clone());
            located.push(Wanted::new(kind, object, Origin::Chart));
        }
        Ok(located)
    }

    fn keep_running_pods(&self, record: &mut Record, wanted: &Wanted, live: &Value) {
        let is_rendered_as_wanted = |object: &&mut Value| {
            let stated = Key::of(object);
            let namespace =
                if stated.namespace.is_empty() { &self.extension.spec.namespace } else { &stated.namespace };

            object["kind"] == *wanted.kind.kind && Key::new(namespace, &stated.name) == wanted.key()
        };

        for object in record.rendered.iter_mut().filter(is_rendered_as_wanted) {
            custody::keep_running_pods(&wanted.kind, object, live);
        }
    }
}
