//! The preview of an upgrade, through either API.
//!
//! Unless an approval stands between them, the daemon makes one upgrade after another. The first is then checked, and
//! the last is described.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail};
use olm_api::{ClusterExtension, Csv, Json, Key, Subscription, builtin::Crd, field, installplan::Change, json, kind};
use olm_catalog::{Content, Range, bundle::is_crd, lenient_version};
use olm_render::changes;
use olm_resolver::Choice;

use super::{Action, Checks, Line, Planned, Preview, Refused, View, contents, refusing, subscriptions::Resolved};
use crate::{
    DaemonDown, Session,
    graph::Precision,
    installed::{Installed, Pending, csv_stem, csv_version},
    session::is_not_found,
    upgrade::Target,
};

fn is_unchanged(target: &Target) -> bool {
    target.version.is_none() && target.channel.is_none() && !target.retry
}

fn same_bundles(first: &[Choice], last: &[Choice]) -> bool {
    first.iter().map(|choice| &choice.bundle.name).eq(last.iter().map(|choice| &choice.bundle.name))
}

/// Fails if a Subscription that has nowhere to go is outside its pin.
fn check_within_pin(install: &Installed, subscription: &Subscription, resolved: &Resolved) -> Result<(), Refused> {
    let Some(pin) = &subscription.spec.version else { return Ok(()) };
    let Some(version) = lenient_version(field::text(&install.version)) else { return Ok(()) };
    let Ok(range) = Range::masterminds(pin) else { return Ok(()) };
    if range.contains(&version) {
        return Ok(());
    }

    if let Some(held_back) = &resolved.held_back {
        return Err(Refused { cause: held_back.to_string(), hint: None });
    }

    let package = &install.package;
    if !range.reaches_above(&version) {
        let cause = format!("version {pin} is below the installed {version}, and an upgrade never goes back");
        return Err(Refused::new(cause, format!("`kubectl olm rollback {package}` returns to the version before")));
    }

    let hint = if subscription.rejected_csvs().next().is_some() {
        "add --retry if that version was rolled back, or choose another version or channel".into()
    } else {
        format!("choose another version or channel; `kubectl olm info {package}` lists them")
    };
    Err(Refused::new(format!("no upgrade that is allowed here leads from {version} to version {pin}"), hint))
}

impl Session {
    /// What moving to a target would bring. With no target, that is what awaits approval. Writes nothing.
    pub async fn plan_upgrade(&self, install: &Installed, target: &Target) -> Result<Preview> {
        let mut outcome = self.preview_upgrade(install, target).await;

        // What waits can be approved while the package server is off or out of reach.
        if let Some(pending) = install.pending.as_ref().filter(|_| is_unchanged(target))
            && outcome.as_ref().is_err_and(|error| is_not_found(error) || error.is::<DaemonDown>())
        {
            outcome = self.preview_as_recorded(install, pending).await;
        }

        let action = if install.csv.is_some() { Action::Upgrade } else { Action::Install };

        outcome.map_err(|error| refusing(action, &install.package, error))
    }

    async fn preview_upgrade(&self, install: &Installed, target: &Target) -> Result<Preview> {
        let pending = install.pending.as_ref().filter(|_| is_unchanged(target));
        let changed = if is_unchanged(target) { None } else { Some(self.retargeting(install, target).await?) };
        let view = self.view(&install.namespace).await?;

        let preview = if let Some(extension) = &install.extension {
            let mut extension = extension.clone();
            if let Some(changed) = &changed {
                extension.spec = json::decode(&changed["spec"])?;
            }

            // The daemon's own record of failed trials cannot be read, but the status has a copy.
            if !target.retry {
                extension.spec.rejected_csvs.extend_from_slice(&extension.status.rejected_csvs);
            }

            if extension.chart().is_some() {
                self.preview_chart_upgrade(&extension, pending, &view).await?
            } else {
                self.preview_extension(extension, pending, &view).await?
            }
        } else if let Some(subscription) = &install.subscription {
            let mut subscription = subscription.clone();
            if let Some(changed) = &changed {
                subscription.spec = json::decode(&changed["spec"])?;
            }
            if target.retry {
                subscription.status.rejected_csvs.clear();
            }
            self.preview_subscription(install, subscription, pending, &view).await?
        } else {
            None
        };

        match (preview, pending) {
            (Some(preview), _) => Ok(preview),
            (None, Some(pending)) => self.preview_as_recorded(install, pending).await,
            (None, None) => Ok(Preview::default()),
        }
    }

    /// `None` if the catalogs do not lead to what is pending.
    async fn preview_subscription(
        &self,
        install: &Installed,
        subscription: Subscription,
        pending: Option<&Pending>,
        view: &View,
    ) -> Result<Option<Preview>> {
        let scene = self.scene(subscription.clone(), view).await?;
        let is_certain = scene.precision == Precision::Exact;
        let Some(group) = scene.namespace.group.clone() else { return Ok(None) };

        let mut resolved = match scene.resolve() {
            Ok(resolved) => resolved,
            Err(refused) if pending.is_none() && is_certain && view.unseen.is_none() => bail!(refused),
            Err(refused) if pending.is_none() => {
                return Ok(Some(Preview {
                    warnings: vec![format!("it may not resolve: {refused}")],
                    ..Preview::default()
                }));
            }
            Err(_) => return Ok(None),
        };

        if let Some(pending) = pending {
            resolved.choices.retain(|choice| pending.csvs.contains(&choice.bundle.name));
            if !is_certain || resolved.choices.len() != pending.csvs.len() {
                return Ok(None);
            }
        }
        if resolved.choices.is_empty() && is_certain {
            check_within_pin(install, &subscription, &resolved)?;
        }

        let first = &resolved.choices;
        if let Some(own) = first.iter().find(|choice| choice.request.as_ref() == Some(&subscription.metadata.name)) {
            self.check_signature(scene.listed(own)?, &own.bundle.name).await?;
        }

        let mut preview = scene.outline(first, view);
        let fetched = self.fetch_planned(&scene, first, &group).await?;
        self.examine(&mut preview, view, &fetched, Checks::Enforced).await?;

        let waits_each_time = scene.namespace.subscriptions.iter().any(|other| other.spec.is_manual());
        let last = if waits_each_time { first.clone() } else { scene.destinations(first) };
        if !same_bundles(first, &last) {
            preview = Preview { warnings: preview.warnings, ..scene.outline(&last, view) };
            let fetched = self.fetch_planned(&scene, &last, &group).await?;
            self.examine(&mut preview, view, &fetched, Checks::Deferred).await?;
            note_first_step(&mut preview, first);
        }

        preview.warnings.extend(resolved.held_back.map(|held_back| held_back.to_string()));
        Ok(Some(preview))
    }

    /// `None` if the catalogs do not lead to what is pending.
    async fn preview_extension(
        &self,
        extension: ClusterExtension,
        pending: Option<&Pending>,
        view: &View,
    ) -> Result<Option<Preview>> {
        let installed = olm_resolver::Installed::of_bundle_status(&extension);
        let waits_each_time = extension.spec.is_manual();

        let mut scene = match self.extension_scene(extension, view).await {
            Err(error) if pending.is_some() && error.is::<Refused>() => return Ok(None),
            other => other?,
        };
        let own = match (scene.choose(installed.as_ref()), pending) {
            (Ok(own), Some(pending)) if pending.csvs.contains(&own.bundle.name) => own,
            (_, Some(_)) => return Ok(None),
            (own, None) => own?,
        };
        if own.replaces.as_ref() == Some(&own.bundle.name) {
            return Ok(Some(Preview::default()));
        }
        self.check_signature(scene.listed(&own)?, &own.bundle.name).await?;
        self.settle_namespace(&mut scene, &own).await?;

        let first = scene.with_dependencies(&own, view)?;
        let mut preview = scene.outline(&first, view);
        let fetched = self.fetch_for_extension(&scene, &first, view).await?;
        self.examine(&mut preview, view, &fetched, Checks::Enforced).await?;

        let destination = if waits_each_time { own.clone() } else { scene.destination(&own) };
        if destination.bundle.name != own.bundle.name
            && let Ok(last) = scene.with_dependencies(&destination, view)
        {
            preview = Preview { warnings: preview.warnings, ..scene.outline(&last, view) };
            let fetched = self.fetch_for_extension(&scene, &last, view).await?;
            self.examine(&mut preview, view, &fetched, Checks::Deferred).await?;
            note_first_step(&mut preview, &first);
        }
        Ok(Some(preview))
    }

    /// A chart of a repository goes straight to any version. `None` if what is pending cannot be rendered here.
    async fn preview_chart_upgrade(
        &self,
        extension: &ClusterExtension,
        pending: Option<&Pending>,
        view: &View,
    ) -> Result<Option<Preview>> {
        let waiting = pending.and(extension.awaiting_approval()).map(|waiting| waiting.bundle.version.as_str());
        let (preview, rendering) = self.preview_chart(extension, waiting, view).await?;

        if pending.is_some() && rendering.is_none() {
            return Ok(None);
        }

        let stays = preview.packages.iter().any(|planned| planned.replaces.as_ref() == Some(&planned.csv));
        Ok(Some(if stays { Preview::default() } else { preview }))
    }

    /// What a bundle changes, as a plan's own summary would say it. A CRD that cannot be read counts as new.
    pub(crate) async fn changes(&self, new: &Content, old: Option<&Csv>, is_global: bool) -> Vec<Change> {
        let mut live_crds = BTreeMap::new();

        for shipped in new.objects.iter().filter(|object| is_crd(object)) {
            let name = shipped.text("/metadata/name");
            if let Ok(Some(live)) = self.client.get::<Crd>(&kind::CRD, &Key::cluster(name)).await {
                live_crds.insert(name, Arc::new(live));
            }
        }
        changes::of_bundle(new, old, is_global, |name| live_crds.get(name).cloned())
    }

    /// What the waiting plan or extension says of itself.
    async fn preview_as_recorded(&self, install: &Installed, pending: &Pending) -> Result<Preview> {
        let review = self.review(install, pending).await?;
        let planned = |csv: &String| Planned {
            package: csv_stem(csv).into(),
            csv: csv.clone(),
            version: csv_version(csv).unwrap_or_default().into(),
            ..Planned::default()
        };

        let mut preview = Preview {
            packages: pending.csvs.iter().map(planned).collect(),
            changes: contents::arrange(review.changes.into_iter().map(Line::from).collect()),
            ..Preview::default()
        };
        preview.note_partial("the bundles cannot be read from a catalog here, so they are not checked");
        preview.partial.extend(review.partial.map(String::from));
        Ok(preview)
    }
}

fn note_first_step(preview: &mut Preview, first: &[Choice]) {
    if let Some(own) = first.first() {
        preview.note_partial(format!(
            "it takes several upgrades, and only the first, to {}, is checked",
            own.bundle.version
        ));
    }
}
