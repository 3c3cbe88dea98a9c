//! Plays through the upgrades of operators that have dependencies, with the resolver.
//!
//! The shortest paths of two packages need not fit together. Say that each version of an operator needs exactly the same
//! version of another, and that only the first can jump from 1 to 3. OLM v0 moves both by one edge at a time and keeps
//! every dependency met, so both are stuck at 1 unless the first has its version 2 mirrored as well.

use olm_resolver::{Choice, Input, Installed as Operator, Request};

use super::{
    Reason,
    dependencies::Among,
    plan::{Journey, Plan},
};

/// No real channel is as long. A catalog whose edges run in a circle would be played through forever.
const MAX_STEPS: usize = 1000;

impl Plan<'_> {
    /// Keeps the versions without which an upgrade would stop short. Returns whether that added any.
    pub(super) fn keep_joint_upgrades(&mut self) -> bool {
        let count_kept = |plan: &Self| plan.packages.values().map(|package| package.reasons.len()).sum::<usize>();
        let count_before = count_kept(self);

        for journey in self.journeys.clone() {
            self.rehearse(&journey);
        }
        count_kept(self) > count_before
    }

    fn rehearse(&mut self, journey: &Journey) {
        let Journey { package: id, channel, origin, .. } = journey;
        let offering = self.packages[id].offering.clone();
        let Some(graph) = offering.graph(channel) else { return };
        let Some(start) = offering.bundles.get(&origin.name) else { return };
        let Some(route) = self.packages[id].cut(graph).route(graph, origin) else { return };
        let Some(&head) = route.last() else { return };

        // The resolver sees the source's edges, so it cannot follow a route through what the publisher has skipped or
        // removed.
        let steps = route.iter().map(|&position| &graph.nodes[position]);
        let has_dependencies = steps.clone().any(|node| Operator::from_bundle(&node.bundle).has_dependencies());
        if !has_dependencies || steps.clone().any(|node| !node.is_in_chain) {
            return;
        }
        let published = self.request.sources[id.source].catalog.packages.get(&id.name);
        if published.and_then(|package| package.channel(channel)).is_none() {
            return;
        }

        let mut running = vec![Choice {
            bundle: start.bundle.clone(),
            catalog: self.resolver.key_of(id.source),
            channel: channel.clone(),
            request: None,
            replaces: None,
        }];
        running.extend(self.resolver.providers.get(&origin.name).into_iter().flatten().cloned());

        for _ in 0..MAX_STEPS {
            if graph.position(&running[0].bundle.name).is_some_and(|position| position <= head) {
                return;
            }

            let moves = self.next_moves(journey, &running);
            if moves.is_empty() {
                break;
            }
            for choice in moves {
                match running.iter_mut().find(|other| other.bundle.package == choice.bundle.package) {
                    Some(replaced) => *replaced = choice,
                    None => running.push(choice),
                }
            }
        }

        self.notes.insert(format!(
            "{} {} may not get past {} in channel {channel}, as its dependencies cannot upgrade along with it",
            id.name, origin.version, running[0].bundle.version
        ));
    }

    /// What the resolver does next with the kept bundles. If that is nothing, more are kept so that it can go on.
    fn next_moves(&mut self, journey: &Journey, running: &[Choice]) -> Vec<Choice> {
        let input = Input {
            requests: running.iter().map(subscription).collect(),
            installed: running.iter().map(|choice| Operator::from_bundle(&choice.bundle)).collect(),
            ..self.resolver.input(journey.package.source)
        };

        let moves = self.resolver.resolve(input.clone(), Among::Kept).unwrap_or_default();
        if !moves.is_empty() {
            return moves;
        }

        let too_new = self.other_versions(|bundle, newest_kept| bundle.precedence() > newest_kept.precedence());
        let moves = self.resolver.resolve(input, Among::AllBut(too_new)).unwrap_or_default();
        for choice in &moves {
            self.keep_choice(choice, &choice.channel, Reason::OnPathFrom { bundle: journey.origin.name.clone() });
        }
        moves
    }
}

fn subscription(running: &Choice) -> Request {
    Request {
        name: running.bundle.package.clone(),
        catalog: running.catalog.clone(),
        package: running.bundle.package.clone(),
        channel: running.channel.clone(),
        installed: Some(running.bundle.name.clone()),
        ..Request::default()
    }
}
