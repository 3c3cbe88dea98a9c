//! Keeps the upgrades that wait for a person out of the plans of those that need not.
//!
//! A namespace usually gets one plan. Two kinds of upgrade get their own: one that needs approval for its new rights, and
//! one that is held and can be approved meanwhile.

use anyhow::Result;
use olm_api::{Subscription, subscription::State};
use olm_policy::subscriptions::next_plan;

use super::{
    fetch::Bundle,
    holds::Admit,
    plan::{self, Planner},
    resolve::{Decision, Resolver},
    rights::{self, Gain},
};

impl Resolver<'_> {
    pub(super) fn gains(&self, bundles: &[Bundle]) -> Vec<Gain> {
        rights::gains(self.context, self.namespace, self.restraints, bundles)
    }

    pub(super) fn planner<'a>(&'a self, gains: &'a [Gain]) -> Planner<'a> {
        Planner { context: self.context, namespace: self.namespace, held_plans: self.held_plans, gains }
    }

    /// The part of a decision that is planned first. The plan wakes the namespace for the rest.
    ///
    /// That part is the upgrades that gain no rights, or else one that does. Upgrades that cannot go without each other
    /// stay together. `None` while a resolution goes on in the background.
    pub(super) async fn first_part(&self, whole: Decision) -> Result<Option<Decision>> {
        let gains = self.gains(&whole.bundles);
        let upgrades = whole.bundles.iter().filter(|bundle| bundle.choice.request.is_some());
        if gains.is_empty() || upgrades.count() == 1 {
            return Ok(Some(whole));
        }

        let first_unplanned = gains.iter().find(|gain| self.is_unplanned(gain));
        for included in [None, first_unplanned.map(|gain| &gain.subscription)] {
            let mut round = self.round(None);
            for gain in gains.iter().filter(|gain| Some(&gain.subscription) != included) {
                round.set_aside(&gain.subscription, None);
            }

            match self.decide(&mut round).await? {
                Some(part) if part.bundles.is_empty() => {}
                part => return Ok(part),
            }
        }
        Ok(Some(whole))
    }

    fn is_unplanned(&self, gain: &Gain) -> bool {
        let subscription = self.namespace.subscriptions.iter().find(|owner| owner.metadata.name == gain.subscription);

        subscription.is_some_and(|subscription| next_plan::moves(subscription, &gain.csv, self.held_plans))
    }

    /// Gives one held upgrade that will need approval its plan, so that nobody has to be there when the window opens.
    /// Returns whether it did.
    pub(super) async fn plan_ahead(&self) -> Result<bool> {
        for subscription in &self.namespace.subscriptions {
            let may_need_approval = subscription.spec.is_manual() || self.restraints.holds_new_rights(subscription);
            let has_plan = subscription.status.state == Some(State::UpgradePending);
            if !self.restraints.is_held(subscription) || !may_need_approval || has_plan {
                continue;
            }

            let bundles = self.upgrade_alone(subscription).await?;
            let gains = self.gains(&bundles);
            let is_moved = bundles.iter().any(|bundle| plan::is_for(&bundle.choice, subscription));

            if is_moved && (subscription.spec.is_manual() || !gains.is_empty()) {
                self.planner(&gains).create(&Vec::from_iter(&bundles), vec![subscription]).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A Subscription's next bundle and its new dependencies, once they can be had. Whatever is wrong with them is
    /// reported when the hold ends.
    async fn upgrade_alone(&self, subscription: &Subscription) -> Result<Vec<Bundle>> {
        let mut round = self.round(Some(subscription));

        for neighbour in &self.namespace.subscriptions {
            if neighbour.metadata.name != subscription.metadata.name {
                round.set_aside(&neighbour.metadata.name, None);
            }
        }
        self.restraints.exclude(&mut round.input, subscription, Admit::Soonest);

        Ok(self.decide(&mut round).await?.map(|decision| decision.bundles).unwrap_or_default())
    }
}
