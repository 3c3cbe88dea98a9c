//! Writes InstallPlans, and removes old ones.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use olm_api::{
    InstallPlan, Key, Meta, ObjectRef, StringMap, Subscription, field,
    installplan::{self, BundleLookup, Spec, Status, Step},
    json, kind, labels,
    subscription::State,
};
use olm_catalog::{Content, property};
use olm_policy::plans;
use olm_render::{changes, hash, object, steps};
use olm_resolver::{Choice, Installed};
use serde_json::json;

use super::{Context, Namespace};
use crate::{
    apply,
    cluster::plans::is_deferred,
    content::{Pointer, content_id},
};

const KEPT: usize = 5;
/// The most bytes of manifests in one plan, well within etcd's limit.
const MAX_INLINE: usize = 256 << 10;

pub(super) struct Item {
    pub choice: Choice,
    pub content: Content,
    /// The image by digest, unless the catalog holds the manifests.
    pub pinned: Option<String>,
}

/// Whether a choice gives a Subscription something that its present plan will not.
pub(super) fn moves(namespace: &Namespace, choice: &Choice, subscription: &Subscription) -> bool {
    let name = &subscription.metadata.name;
    let is_new = choice.bundle.name != field::text(&subscription.status.current_csv);

    choice.request.as_ref() == Some(name) && (is_new || namespace.bystanders.contains(name))
}

/// Whether a Subscription gives up on its pending version, if there is a newer one to take.
pub(super) fn gives_up(namespace: &Namespace, subscription: &Subscription) -> bool {
    let status = &subscription.status;
    let is_obstructed = status.state == Some(State::UpgradePending)
        && namespace
            .plan_of(subscription)
            .is_some_and(|plan| plans::is_obstructed(plan, field::text(&status.current_csv)));

    status.state == Some(State::UpgradeFailed) || (is_obstructed && subscription.spec.has_failure_policy())
}

/// The versions that a Subscription has given up on since its last upgrade.
pub(super) fn passed_over(namespace: &Namespace, subscription: &Subscription) -> Vec<String> {
    let mut versions = Vec::new();
    if let Some(plan) = namespace.plan_of(subscription)
        && subscription.status.state != Some(State::AtLatestKnown)
    {
        versions = plan.passed_over_csvs();
    }

    if gives_up(namespace, subscription) {
        versions.push(field::text(&subscription.status.current_csv).to_owned());
    }
    versions
}

fn generated_subscription(namespace: &str, plan: &str, Choice { bundle, catalog, channel, .. }: &Choice) -> Step {
    let name = format!("{}-{channel}-{}-{}", bundle.package, catalog.name, catalog.namespace)
        .to_lowercase()
        .replace(['_', '+'], "-");
    let mut metadata = olm_render::meta(Key::new(namespace, &name), labels::managed());
    metadata.annotations.insert(labels::GENERATED_BY.into(), plan.into());
    let spec = json!({"name": bundle.package, "channel": channel, "source": catalog.name, "sourceNamespace": catalog.namespace,
        "startingCSV": bundle.name, "installPlanApproval": "Automatic"});
    let subscription = object(&kind::SUBSCRIPTION, metadata, json!({"spec": spec}));
    steps::step(&bundle.name, catalog, &subscription, subscription.to_string())
}

fn status(context: &Context, namespace: &Namespace, name: &str, items: &[&Item]) -> Result<Status> {
    let (mut status, mut room) = (Status::default(), MAX_INLINE);
    for Item { choice, content, pinned } in items {
        let (bundle, catalog, replaces) =
            (&choice.bundle, &choice.catalog, choice.replaces.clone().unwrap_or_default());
        let (mut objects, properties) =
            (steps::objects(content, &namespace.name), property::annotation(&bundle.properties));
        objects.iter_mut().take(1).for_each(|csv| steps::stamp(csv, &replaces, &properties));
        let left =
            if pinned.is_none() { room.checked_sub(objects.iter().map(|it| it.to_string().len()).sum()) } else { None };
        let mut pointer =
            Pointer { replaces: replaces.clone(), properties: properties.clone(), ..Pointer::new(catalog) };
        match (pinned, left) {
            (Some(image), _) => pointer.image.clone_from(image),
            (None, Some(left)) => room = left,
            (None, None) => {
                (pointer.package, pointer.digest) = (bundle.package.clone(), content_id(content));
                context.own.bundles.keep(catalog, &pointer.digest, content)?;
            }
        }
        for object in &objects {
            let manifest = if left.is_some() { object.to_string() } else { json::of(&pointer).to_string() };
            status.plan.push(steps::step(&bundle.name, catalog, object, manifest));
            // Only the CSV, which comes first, needs these.
            (pointer.replaces, pointer.properties) = Default::default();
        }
        if namespace.subscriptions.iter().all(|it| it.spec.name != bundle.package) {
            status.plan.push(generated_subscription(&namespace.name, name, choice));
        }
        let catalog_source_ref =
            ObjectRef { namespace: catalog.namespace.clone(), name: catalog.name.clone(), ..ObjectRef::default() };
        let (path, identifier) = (bundle.image.clone(), bundle.name.clone());
        status.bundle_lookups.extend(pinned.is_some().then(|| BundleLookup {
            path,
            identifier,
            replaces,
            properties,
            catalog_source_ref,
            conditions: Vec::new(),
        }));
    }
    status.catalog_sources =
        Some(items.iter().map(|it| it.choice.catalog.name.clone()).collect::<BTreeSet<_>>().into_iter().collect());
    Ok(status)
}

/// A plan before it has a name.
pub(super) struct Draft<'a> {
    /// The new CSV of each Subscription that moves, by UID.
    pub moved: StringMap,
    /// Each CSV, with its package.
    pub bundles: Vec<(&'a str, &'a str)>,
    pub owners: Vec<&'a Subscription>,
    pub rolls_back: Option<&'a str>,
    /// The failed or held CSVs that it takes a newer version in place of.
    pub passes_over: Vec<String>,
}

impl Draft<'_> {
    fn is_manual(&self) -> bool {
        self.rolls_back.is_none() && self.owners.iter().any(|it| it.spec.is_manual())
    }

    /// The name follows from what is planned, so that a second attempt, by any replica, finds the first.
    pub async fn write(
        &self,
        context: &Context,
        namespace: &Namespace,
        status: impl FnOnce(&str) -> Result<Status>,
    ) -> Result<()> {
        let (client, manual, plans) = (&context.client, self.is_manual(), context.plans.within(&namespace.name));
        let (drafts, started): (Vec<_>, Vec<_>) =
            plans.iter().partition(|it| it.status.phase.is_none() && !it.csvs_by_subscription().is_empty());
        // One whose reply was lost can arrive after this was decided, and then wakes the namespace to decide again.
        let is_news = |it: &&Arc<InstallPlan>| {
            !namespace.plans.iter().any(|seen| seen.metadata.uid == it.metadata.uid && seen.status.phase.is_some())
        };
        if started
            .iter()
            .copied()
            .filter(is_news)
            .any(|it| it.csvs_by_subscription().keys().any(|uid| self.moved.contains_key(uid)))
        {
            return Ok(());
        }
        let known = started
            .iter()
            .map(|it| it.spec.generation)
            .chain(namespace.subscriptions.iter().map(|it| it.status.install_plan_generation));
        let (generation, moved) = (known.max().unwrap_or(0).saturating_add(1), json::of(&self.moved).to_string());
        let names: Vec<_> = self.bundles.iter().map(|(name, _)| name.to_string()).collect();
        let name = format!("install-{:.5}", hash::of_json(&(generation, &moved, &names, manual)).to_lowercase());
        for draft in drafts.into_iter().filter(|draft| draft.metadata.name != name) {
            client.delete(&kind::INSTALL_PLAN, &draft.metadata).await?;
        }
        let labels = self
            .bundles
            .iter()
            .map(|(_, package)| (labels::component(package, &namespace.name), String::new()))
            .collect();

        let mut annotations = StringMap::from([(labels::SUBSCRIPTIONS.into(), moved)]);
        if let Some(csv) = self.rolls_back {
            annotations.insert(labels::ROLLS_BACK.into(), csv.into());
        }
        if !self.passes_over.is_empty() {
            annotations.insert(labels::PASSES_OVER.into(), json::of(&self.passes_over).to_string());
        }

        let metadata = Meta {
            generate_name: "install-".into(),
            annotations,
            owner_references: self.owners.iter().map(|it| it.metadata.as_owner(&kind::SUBSCRIPTION)).collect(),
            ..olm_render::meta(Key::new(&namespace.name, &name), labels)
        };
        let approval = if manual { installplan::Approval::Manual } else { installplan::Approval::Automatic };
        let spec =
            Spec { cluster_service_version_names: names, approval, approved: !manual, generation, ..Spec::default() };
        let phase =
            if manual { Some(installplan::Phase::RequiresApproval) } else { Some(installplan::Phase::Installing) };
        let (status, wanted) =
            (Status { phase, ..status(&name)? }, object(&kind::INSTALL_PLAN, metadata, json!({"spec": spec})));
        let live = apply::create_or_find(client, &kind::INSTALL_PLAN, &wanted).await?;
        if live["status"]["phase"].is_null() {
            let patch = json!({"metadata": {"resourceVersion": Meta::of(&live).resource_version}, "status": status});
            client.patch_status(&kind::INSTALL_PLAN, &Key::of(&live), &patch).await?;
        }
        Ok(())
    }
}

fn summary(context: &Context, namespace: &Namespace, items: &[&Item]) -> Vec<installplan::Change> {
    let is_global = namespace.group.as_ref().is_ok_and(|it| it.is_global());
    let of_item = |item: &&Item| {
        let old = item.choice.replaces.as_ref().and_then(|name| namespace.csv(name));
        changes::of_bundle(&item.content, old.map(Arc::as_ref), is_global, |name| context.crds.find("", name))
    };
    changes::summary(items.iter().flat_map(of_item).collect())
}

async fn create(context: &Context, namespace: &Namespace, items: &[&Item], owners: Vec<&Subscription>) -> Result<()> {
    let mut moved = StringMap::new();
    let mut passes_over = BTreeSet::new();
    for subscription in &owners {
        let name = &subscription.metadata.name;
        let Some(item) = items.iter().find(|item| item.choice.request.as_ref() == Some(name)) else { continue };

        passes_over.extend(passed_over(namespace, subscription));
        if moves(namespace, &item.choice, subscription) {
            moved.insert(subscription.metadata.uid.clone(), item.choice.bundle.name.clone());
        }
    }
    if moved.is_empty() {
        return Ok(());
    }

    let bundles = items.iter().map(|item| (item.choice.bundle.name.as_str(), item.choice.bundle.package.as_str()));
    let passes_over = Vec::from_iter(passes_over);
    let draft = Draft { moved, bundles: bundles.collect(), owners, rolls_back: None, passes_over };
    let summary = if draft.is_manual() { summary(context, namespace, items) } else { Vec::new() };
    draft.write(context, namespace, |name| Ok(Status { summary, ..status(context, namespace, name, items)? })).await
}

/// One plan for the namespace, or with independent plans one for each set of operators that dependencies link.
pub(super) async fn create_all(
    context: &Context,
    namespace: &Namespace,
    items: &[Item],
    installed: &[Installed],
) -> Result<()> {
    if !context.own.independent_plans {
        return create(context, namespace, &Vec::from_iter(items), namespace.subscriptions.iter().collect()).await;
    }
    let all: Vec<_> =
        items.iter().map(|it| Installed::from_bundle(&it.choice.bundle)).chain(installed.iter().cloned()).collect();
    for set in olm_resolver::linked_sets(&all) {
        let has = |package: &str| set.iter().any(|it| it.package == package);
        let own: Vec<_> = items.iter().filter(|it| has(&it.choice.bundle.package)).collect();
        create(context, namespace, &own, namespace.subscriptions.iter().filter(|it| has(&it.spec.name)).collect())
            .await?;
    }
    Ok(())
}

/// Keeps the newest plans, and any that still has work to do.
pub(super) async fn prune(context: &Context, namespace: &Namespace) -> Result<()> {
    let facts = namespace.facts();
    let mut plans = namespace.plans.clone();
    plans.sort_by_key(|plan| (plan.spec.generation, plan.metadata.creation_timestamp.clone(), plan.metadata.key()));

    for plan in plans.iter().rev().skip(KEPT) {
        let has_deferred_step =
            plan.status.plan.iter().any(|step| is_deferred(step) && namespace.csv(&step.resolving).is_some());
        let is_awaited = namespace.subscriptions.iter().any(|subscription| {
            subscription.status.state != Some(State::AtLatestKnown)
                && namespace.plan_of(subscription).is_some_and(|own| own.metadata.uid == plan.metadata.uid)
        });

        if !facts.has_work_left(plan) && !has_deferred_step && !is_awaited {
            context.client.delete(&kind::INSTALL_PLAN, &plan.metadata).await?;
        }
    }
    Ok(())
}
