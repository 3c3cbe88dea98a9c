//! The rights of an install through OLM v0, whose OperatorGroup names the account.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, anyhow};
use olm_api::{Key, OperatorGroup, Subscription, json, kind, rbac::Binding};
use olm_catalog::{Content, bundle::Directory};
use olm_policy::access::{Span, Via, writes};
use olm_render::steps;

use super::{Draft, Rights};
use crate::{
    OlmApi, Session,
    direct::SUGGESTED_NAMESPACE,
    install::{Order, check_pin, default_namespace},
    installed::Installed,
    packages::Listed,
};

impl Session {
    /// As [`Self::rights_for_package`], for a bundle that is in no catalog.
    pub async fn rights_for_bundle(&self, bundle: &Directory, order: &Order) -> Result<Rights> {
        let Directory { content, package, .. } = bundle;
        let suggested = default_namespace(package, content.csv.metadata.annotation(SUGGESTED_NAMESPACE));
        let namespace = self.namespace_for(order, suggested).await?;

        let group = self.plan_placement(&namespace, order.watch.as_deref(), &content.csv.spec).await?.group;
        let mut draft = Draft::new(&namespace, group.spec.service_account_name.clone());

        let here = Order { namespace: Some(namespace), ..order.clone() };
        let present = self.present_install(package, OlmApi::V0, &here).await?;
        let span = if present.is_some() { Span::Upgrade } else { Span::OneVersion };

        if let Some(install) = &present
            && let Some(running) = self.running_content(install, &mut draft).await?
        {
            self.add_planned(&mut draft, package, &running, &group, span).await?;
        }
        self.add_planned(&mut draft, package, content, &group, span).await?;
        self.finish_rights(draft, order).await
    }

    pub(super) async fn draft_for_subscription(
        &self,
        listed: &Listed,
        order: &Order,
        present: Option<&Installed>,
    ) -> Result<Draft> {
        let subscription = self.wanted_subscription(listed, order, present).await?;
        let namespace = subscription.metadata.namespace.clone();

        let scene = self.scene(subscription, &self.view(&namespace).await?).await?;
        let steps = scene.steps(&scene.resolve()?.choices);

        let offered = self.packages(&namespace).await?;
        let mut contents = Vec::new();
        for choice in &steps {
            contents.push(self.chosen_content(&offered, choice).await?);
        }

        let modes = contents.first().map(|content| content.csv.spec.clone()).unwrap_or_default();
        let group = self.plan_placement(&namespace, order.watch.as_deref(), &modes).await?.group;
        let mut draft = Draft::new(&namespace, group.spec.service_account_name.clone());

        let is_moved = |package: &str| steps.iter().any(|choice| choice.bundle.package == package);
        let span_of = |package: &str| {
            let is_upgraded = steps.iter().any(|choice| choice.bundle.package == package && choice.replaces.is_some());
            if is_upgraded { Span::Upgrade } else { Span::OneVersion }
        };

        for install in self.installed(&namespace).await? {
            let is_concerned = install.package == listed.package_name || is_moved(&install.package);

            if install.api == OlmApi::V0
                && is_concerned
                && let Some(running) = self.running_content(&install, &mut draft).await?
            {
                self.add_planned(&mut draft, &install.package, &running, &group, span_of(&install.package)).await?;
            }
        }

        for (choice, content) in steps.iter().zip(&contents) {
            let package = &choice.bundle.package;
            self.add_planned(&mut draft, package, content, &group, span_of(package)).await?;

            if choice.request.is_none() {
                let name = steps::dependency_subscription_name(package, &choice.channel, &choice.catalog);
                draft.needs(package).add(Via::Plan, Span::OneVersion, &[writes::of_dependency(&namespace, &name)]);
            }
        }
        Ok(draft)
    }

    /// The Subscription that the order would make, or the one that exists with the order's pin and channel.
    async fn wanted_subscription(
        &self,
        listed: &Listed,
        order: &Order,
        present: Option<&Installed>,
    ) -> Result<Subscription> {
        if let Some(mut subscription) = present.and_then(|install| install.subscription.clone()) {
            order.version.as_deref().map(check_pin).transpose()?;

            subscription.spec.version = order.version.clone().or(subscription.spec.version);
            subscription.spec.channel = order.channel.clone().or(subscription.spec.channel);
            return Ok(subscription);
        }

        let declaration = self.declare_install(listed, &Order { service_account: None, ..order.clone() }).await?;
        let mut subscription: Subscription =
            json::decode(declaration.manifests.last().context("nothing is declared")?)?;

        // The package may run without a Subscription, and then the new one carries on from that version.
        let beside = present.filter(|install| install.namespace == subscription.metadata.namespace);
        subscription.status.installed_csv = beside.and_then(|install| install.csv.clone());
        Ok(subscription)
    }

    async fn add_planned(
        &self,
        draft: &mut Draft,
        package: &str,
        content: &Content,
        group: &OperatorGroup,
        span: Span,
    ) -> Result<()> {
        let taken = self.taken_bindings(content, &draft.namespace).await?;

        let writes = writes::of_plan(content, group, &|key| taken.contains(key));
        let writes = writes.map_err(|fault| anyhow!("{}: {fault}", content.name()))?;

        draft.needs(package).add(Via::Plan, span, &writes);
        Ok(())
    }

    /// The names of serving bindings that the same operator has in another namespace.
    async fn taken_bindings(&self, content: &Content, namespace: &str) -> Result<BTreeSet<Key>> {
        let mut taken = BTreeSet::new();

        for key in writes::serving_bindings(&content.csv, &|_| false).iter().map(Key::of) {
            let kind = if key.namespace.is_empty() { kind::CLUSTER_ROLE_BINDING } else { kind::ROLE_BINDING };
            let live: Option<Binding> = self.get_if_allowed(&kind, &key).await?;

            if live.is_some_and(|live| live.subjects.iter().any(|subject| subject.namespace != namespace)) {
                taken.insert(key);
            }
        }
        Ok(taken)
    }
}
