//! What the next InstallPlan of a namespace would hold, by the daemon's own resolver.
//!
//! A namespace is resolved as a whole, so the plan for one Subscription also has any upgrade that its neighbours await.

use std::sync::Arc;

use anyhow::{Result, bail};
use olm_api::{InstallPlan, OperatorGroup, Subscription, kind, labels, subscription::Reason};
use olm_policy::{
    plans::Namespace,
    resolution,
    subscriptions::{
        hold::{self, Record, Surroundings},
        next_plan,
    },
};
use olm_resolver::{Budget, Choice, Input, Installed, Outsider, Place, Stranding};

use super::{Fetched, MAX_HOPS, Planned, Preview, Refused, Route, View, arrival::listed_for};
use crate::{
    Session,
    graph::{Catalogs, Precision},
    packages::Listed,
};

/// A namespace in which one Subscription is new or has changed, ready to be resolved.
pub(crate) struct Scene {
    /// The name of that Subscription.
    subject: String,
    pub namespace: Namespace,
    visible: Vec<Listed>,
    input: Input,
    pub precision: Precision,
}

/// What the resolver answers.
#[derive(Default)]
pub(crate) struct Resolved {
    /// The subject's own bundle comes first.
    pub choices: Vec<Choice>,
    /// An upgrade of the subject that an operator elsewhere could not use.
    pub held_back: Option<Stranding>,
}

impl Scene {
    pub fn listed(&self, choice: &Choice) -> Result<&Listed> {
        listed_for(&self.visible, choice)
    }

    pub fn resolve(&self) -> Result<Resolved, Refused> {
        let mut settlement = olm_resolver::settle(&self.input, &Budget::full());
        if let Some(failure) = settlement.set_aside.remove(&self.subject) {
            return Err(failure.into());
        }

        // Without a move of the subject, the neighbours' upgrades are no consequence of what the user asks.
        let mut choices = settlement.choices;
        if !choices.iter().any(|choice| self.is_subject(choice)) {
            choices.clear();
        }

        choices.sort_by_key(|choice| (!self.is_subject(choice), choice.request.is_some()));
        Ok(Resolved { choices, held_back: settlement.held_back.remove(&self.subject) })
    }

    pub fn is_subject(&self, choice: &Choice) -> bool {
        choice.request.as_ref() == Some(&self.subject)
    }

    /// These choices, and then every later one that the daemon makes for as long as it upgrades the subject.
    pub fn steps(&self, first: &[Choice]) -> Vec<Choice> {
        let mut steps = first.to_vec();
        let mut input = self.input.clone();
        let mut latest = first.to_vec();

        for _ in 0..MAX_HOPS {
            for choice in &latest {
                install(&mut input, choice);
            }

            latest = olm_resolver::settle(&input, &Budget::full()).choices;
            if !latest.iter().any(|choice| self.is_subject(choice)) {
                break;
            }
            steps.extend_from_slice(&latest);
        }
        steps
    }

    /// Where each operator ends if the daemon goes on upgrading after these choices.
    pub fn destinations(&self, first: &[Choice]) -> Vec<Choice> {
        let mut destinations: Vec<Choice> = Vec::new();

        for choice in self.steps(first) {
            match destinations.iter_mut().find(|earlier| earlier.bundle.package == choice.bundle.package) {
                Some(earlier) => earlier.bundle = choice.bundle,
                None => destinations.push(choice),
            }
        }
        destinations
    }

    /// A preview that names the bundles, and the operators that they rely on.
    pub fn outline(&self, choices: &[Choice], view: &View) -> Preview {
        let mut preview = Preview::default();

        for choice in choices {
            let replaced =
                self.input.installed.iter().find(|operator| Some(&operator.name) == choice.replaces.as_ref());
            let neighbour = self.neighbour_of(choice);
            preview.packages.push(Planned { neighbour: neighbour.is_some(), ..Planned::of(choice, replaced) });

            if let Some(neighbour) = neighbour
                && neighbour.spec.is_manual()
            {
                preview.warnings.push(format!(
                    "going ahead also approves {} for Subscription {}, since a namespace has one InstallPlan at a time",
                    choice.bundle.name, neighbour.metadata.name
                ));
            }
        }

        let here = |operator: &Installed| Outsider {
            operator: operator.clone(),
            place: Place::Namespace(self.namespace.name.clone()),
        };
        let mut running: Vec<Outsider> = self.input.installed.iter().map(here).collect();
        running.extend_from_slice(&self.input.providers);

        preview.note_providers(choices, &running, view);
        preview
    }

    fn neighbour_of(&self, choice: &Choice) -> Option<&Subscription> {
        let name = choice.request.as_ref().filter(|name| **name != self.subject)?;

        self.namespace.subscriptions.iter().find(|subscription| subscription.metadata.name == *name)
    }

    /// Leaves out the neighbours that the daemon would keep where they are.
    fn set_aside_held_neighbours(&mut self, view: &View) {
        for subscription in &self.namespace.subscriptions {
            let name = &subscription.metadata.name;
            if *name == self.subject {
                continue;
            }

            let rival = view.extension_of(&subscription.spec.name).filter(|extension| !extension.hands_over());
            let surroundings = Surroundings {
                rival_extension: rival.map(|extension| extension.metadata.name.as_str()),
                unread_catalog: None,
                record: Record::Kept,
            };
            let has_held_plan = self.namespace.plan_of(subscription).is_some_and(|plan| plan.is_held());

            let passed_over = next_plan::passed_over(&self.namespace, subscription);
            resolution::pass_over(&mut self.input, subscription, &passed_over);

            let mut conditions = subscription.status.conditions.iter();
            let is_refused = conditions.any(|condition| condition.reason == Reason::SignatureRefused);

            let is_held = has_held_plan || is_refused || subscription.status.held.is_some();
            if is_held || hold::why_held(&self.namespace, subscription, &surroundings).is_some() {
                self.input.set_aside(name);
            }
        }
    }
}

/// Changes a resolver's input as if a choice had been installed.
fn install(input: &mut Input, choice: &Choice) {
    input.installed.retain(|operator| Some(&operator.name) != choice.replaces.as_ref());
    input.installed.push(Installed::from_bundle(&choice.bundle));

    if let Some(request) = input.requests.iter_mut().find(|request| Some(&request.name) == choice.request.as_ref()) {
        request.installed = Some(choice.bundle.name.clone());
    }
}

impl Session {
    /// `subject` takes the place of any Subscription of its name.
    pub(crate) async fn scene(&self, subject: Subscription, view: &View) -> Result<Scene> {
        let name = subject.metadata.namespace.clone();
        let subject_name = subject.metadata.name.clone();
        let catalog = subject.spec.catalog();

        let mut subscriptions: Vec<Subscription> = self.list(&kind::SUBSCRIPTION, &name, "").await?;
        subscriptions.retain(|other| other.metadata.name != subject_name && !other.metadata.is_deleting());
        subscriptions.push(subject);

        let plans: Vec<InstallPlan> = self.list_if_allowed(&kind::INSTALL_PLAN, &name, "").await?;
        let namespace = Namespace {
            subscriptions,
            csvs: view.census.csvs.iter().filter(|csv| csv.metadata.namespace == name).cloned().collect(),
            plans: plans.into_iter().map(Arc::new).collect(),
            group: view.groups.iter().find(|group| group.metadata.namespace == name).cloned(),
            name,
        };
        let group = namespace.group.clone().unwrap_or_default();

        let mut visible = self.packages(&namespace.name).await?;
        if resolution::hides_global_catalogs(&group) {
            if catalog.namespace != namespace.name {
                bail!(Refused::new(
                    format!("OperatorGroup {} hides the global catalogs, and so {catalog}", group.metadata.key()),
                    "choose a catalog of that namespace, or another namespace",
                ));
            }
            visible.retain(|listed| listed.catalog().namespace == namespace.name);
        }

        let packages: Vec<&str> = namespace.subscriptions.iter().map(|other| other.spec.name.as_str()).collect();
        let Catalogs { sources, precision } = self.catalogs_for(&visible, &packages).await?;
        let input = Input { sources, ..resolution::input(&namespace, &group, &view.census) };

        let mut scene = Scene { subject: subject_name, namespace, visible, input, precision };
        scene.set_aside_held_neighbours(view);
        Ok(scene)
    }

    /// The chosen bundles, as they would arrive under a group.
    pub(crate) async fn fetch_planned(
        &self,
        scene: &Scene,
        choices: &[Choice],
        group: &Arc<OperatorGroup>,
    ) -> Result<Fetched> {
        let mut fetched = Fetched::default();

        for choice in choices {
            let manifests = self.manifests(scene.listed(choice)?, &choice.bundle.name).await?;
            let replaced = choice.replaces.as_ref().and_then(|name| scene.namespace.csv(name)).cloned();
            fetched.add(choice, manifests, replaced, Route::Plan(group.clone()));
        }

        let subscriptions = scene.namespace.subscriptions.iter().map(|subscription| &subscription.metadata);
        let plans = scene.namespace.plans.iter().map(|plan| &plan.metadata);
        for metadata in subscriptions.chain(plans) {
            fetched.accepted_losses.extend(metadata.annotations.get(labels::ACCEPT_DATA_LOSS).cloned());
        }
        Ok(fetched)
    }
}
