//! An extension's dependencies, which anything installed through either API can meet.

use std::collections::HashSet;

use anyhow::{Context as _, Result, bail};
use olm_api::{
    ClusterExtension, Key, Meta, StringMap,
    clustercatalog::NAME_LABEL,
    extension::{self, Reason},
    kind, labels,
    upgrades::Held,
};
use olm_catalog::lenient_version;
use olm_policy::extension::{attempt::Setback, unread::Selected};
use olm_resolver::{
    Budget, Choice, Failure, Input, Installed, Request, Source,
    extension::Offer,
    shortfall::{Answer, Question, solve},
};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Context,
    dependents::{self, Neighbour},
    resolve::Advance,
};

/// Fails while a dependency of the offered bundle is unmet, having asked for it if the extension allows that. Returns
/// what it is waiting for if it cannot tell yet, and `None` once all are met.
pub(super) async fn meet(
    context: &Context,
    extension: &ClusterExtension,
    selected: &Selected,
    offer: Offer<'_>,
) -> Result<Option<Advance>> {
    if !Installed::from_bundle(offer.bundle).has_dependencies() {
        return Ok(None);
    }

    let question = question(context, extension, &selected.sources, offer);
    let key = extension.metadata.key();
    let Some(answer) = context.solver.answer(&key, &context.queue, question, solve).await? else {
        return Ok(Some(Advance::Reading("its dependencies are being resolved".into())));
    };

    let answer = match (answer, selected.unread.first()) {
        (Ok(answer), _) => answer,
        (Err(failure), Some(unread)) => return Advance::waiting_for(unread).map(Some).context(failure.message),
        (Err(failure), None) => bail!(missing(failure.message)),
    };
    if answer.unmet.is_empty() {
        return Ok(None);
    }

    let needs = format!("it requires an operator {}", answer.unmet.join(", and an operator "));
    if !installs_dependencies(extension) {
        bail!(missing(format!("{needs}; install that, or set spec.install.dependencies to Install")));
    }

    for dependency in &answer.to_install {
        // The dependant's own catalog is preferred to any other, whatever their priorities.
        if dependency.catalog != offer.source.key
            && let Some(unread) = selected.needed_for_dependency(&dependency.catalog.name)
        {
            return Advance::waiting_for(unread).map(Some).context(needs);
        }
        request(context, extension, dependency).await?;
    }
    bail!(Setback::new(Reason::Installing, format!("{needs}, which is being installed")))
}

/// The dependencies that would be installed for a bundle. Each completes "an operator …".
pub(super) fn would_install(context: &Context, extension: &ClusterExtension, offer: Offer) -> Result<Vec<String>> {
    if !installs_dependencies(extension) {
        return Ok(Vec::new());
    }

    let question = Question { input: None, ..question(context, extension, &[], offer) };
    let answer = tokio::task::block_in_place(|| solve(&question, &Budget::small()));
    Ok(answer.map_err(|failure| missing(failure.message))?.unmet)
}

/// The hold on another extension, if a different version of that one is all that a bundle lacks.
pub(super) fn held_provider(
    context: &Context,
    extension: &ClusterExtension,
    sources: &[Source],
    offer: Offer,
) -> Option<Held> {
    let mut others = context.extensions.all();
    others.retain(|other| other.status.held.is_some() && other.package() != extension.package());
    if others.is_empty() {
        return None;
    }

    let is_met_with = |more: Vec<Installed>| {
        let mut question = Question { input: None, ..question(context, extension, sources, offer) };
        question.present.extend(more);
        tokio::task::block_in_place(|| solve(&question, &Budget::small())).is_ok_and(|answer| answer.unmet.is_empty())
    };
    if is_met_with(Vec::new()) {
        return None;
    }

    others.sort_by_key(|other| other.metadata.key());
    let provider = others.iter().find(|other| is_met_with(versions_of(other.package(), sources)))?;
    provider.status.held.clone()
}

/// Every version of a package, as it would be once installed.
fn versions_of(package: &str, sources: &[Source]) -> Vec<Installed> {
    let packages = sources.iter().filter_map(|source| source.catalog.packages.get(package));

    packages.flat_map(|package| &package.bundles).map(|bundle| Installed::from_bundle(bundle)).collect()
}

fn missing(message: String) -> Setback {
    Setback::new(Reason::DependenciesMissing, message)
}

fn installs_dependencies(extension: &ClusterExtension) -> bool {
    let setting = extension.spec.install.as_ref().and_then(|install| install.dependencies.as_ref());

    setting == Some(&extension::Dependencies::Install)
}

pub(super) type Solver = crate::solver::Solver<Result<Answer, Failure>>;

/// The extensions that have asked whether a bundle's dependencies are met. Any new operator may change the answer.
#[derive(Default)]
pub(super) struct Askers(Mutex<HashSet<Key>>);

impl Askers {
    pub fn keys(&self) -> Vec<Key> {
        self.0.lock().iter().cloned().collect()
    }

    pub fn forget(&self, extension: &Key) {
        self.0.lock().remove(extension);
    }
}

fn question(context: &Context, extension: &ClusterExtension, sources: &[Source], offer: Offer) -> Question {
    // This comes first, so that an operator which arrives too late to be read below wakes the extension.
    context.askers.0.lock().insert(extension.metadata.key());

    let neighbours = dependents::neighbours(context, extension);
    let mut present: Vec<_> = neighbours.iter().map(|neighbour| neighbour.operator.clone()).collect();

    // The extension that asked for this one counts as there. Operators that need each other would otherwise both wait.
    if let Some(requester) = dependents::requester(context, extension) {
        present.extend(versions_of(requester.package(), sources));
    }

    let mut question = Question { bundle: Installed::from_bundle(offer.bundle), present, input: None };
    if installs_dependencies(extension) {
        question.input = Some(resolver_input(extension, sources, offer, neighbours));
    }
    question
}

fn resolver_input(extension: &ClusterExtension, sources: &[Source], offer: Offer, neighbours: Vec<Neighbour>) -> Input {
    let request = Request {
        name: extension.metadata.name.clone(),
        catalog: offer.source.key.clone(),
        package: extension.package().into(),
        starting_csv: offer.bundle.name.clone(),
        ..Request::default()
    };

    // What the daemon installed may move to another version. What users installed is taken as it is.
    let chosen_by_users = neighbours.into_iter().filter(|neighbour| !neighbour.is_generated);

    Input {
        namespace: extension.spec.namespace.clone(),
        requests: vec![request],
        installed: chosen_by_users.map(|neighbour| neighbour.operator.without_needs()).collect(),
        sources: sources.to_vec(),
        ..Input::default()
    }
}

/// Makes an extension for a dependency, or raises the pin of one that was made before.
async fn request(context: &Context, requester: &ClusterExtension, dependency: &Choice) -> Result<()> {
    let extensions = context.extensions.all();
    let Some(existing) = extensions.iter().find(|other| other.package() == dependency.bundle.package) else {
        return create_extension(context, requester, dependency).await;
    };

    let pin = existing.pin().and_then(lenient_version);
    let is_pinned_too_low = pin.is_some_and(|pin| pin < dependency.bundle.version);

    if dependents::is_generated(existing) && is_pinned_too_low {
        let filter = json!({
            "version": dependency.bundle.version.to_string(),
            "upgradeConstraintPolicy": extension::UpgradeConstraintPolicy::SelfCertified,
        });
        let patch = json!({
            "metadata": {"annotations": {labels::GENERATED_BY: requester.metadata.name}},
            "spec": {"source": {"catalog": filter}},
        });
        context.client.patch(&kind::CLUSTER_EXTENSION, &existing.metadata.key(), &patch).await?;
    }
    Ok(())
}

/// The new extension is pinned to the version and the catalog that were chosen, and has the requester's rights.
async fn create_extension(context: &Context, requester: &ClusterExtension, dependency: &Choice) -> Result<()> {
    let package = &dependency.bundle.package;
    let annotations = StringMap::from([(labels::GENERATED_BY.into(), requester.metadata.name.clone())]);
    let metadata = Meta { name: package.clone(), annotations, ..Meta::default() };

    let filter = json!({
        "packageName": package,
        "version": dependency.bundle.version.to_string(),
        "selector": {"matchLabels": {NAME_LABEL: dependency.catalog.name}},
    });
    let spec = json!({
        "namespace": requester.spec.namespace,
        "serviceAccount": requester.spec.service_account,
        "source": {"sourceType": extension::SourceType::Catalog, "catalog": filter},
        "install": {"dependencies": extension::Dependencies::Install},
    });

    let object = olm_render::object(&kind::CLUSTER_EXTENSION, metadata, json!({"spec": spec}));
    context.client.create(&kind::CLUSTER_EXTENSION, &object).await?;
    Ok(())
}
