//! An extension's dependencies, which anything installed through either API can meet.

use anyhow::{Result, anyhow, bail};
use olm_api::{ClusterExtension, Meta, StringMap, clustercatalog::NAME_LABEL, extension, kind, labels};
use olm_catalog::lenient_version;
use olm_resolver::{
    Budget, Choice, Dependencies, Exhausted, Failure, Input, Installed, Request, Source, extension::Offer,
};
use serde_json::json;

use super::{
    Context,
    dependents::{self, Neighbour},
};

/// Fails while a dependency of the offered bundle is unmet, having asked for it if the extension allows that.
pub(super) async fn meet(
    context: &Context,
    extension: &ClusterExtension,
    sources: &[Source],
    offer: Offer<'_>,
) -> Result<()> {
    if !Installed::from_bundle(offer.bundle).has_dependencies() {
        return Ok(());
    }

    let question = question(context, extension, sources, offer);
    let key = extension.metadata.key();
    let Some(answer) = context.solver.answer(&key, &context.queue, question, solve).await? else {
        bail!("its dependencies are still being resolved");
    };

    let answer = answer.map_err(|failure| anyhow!(failure.message))?;
    if answer.unmet.is_empty() {
        return Ok(());
    }

    let needs = format!("it requires an operator {}", answer.unmet.join(", and an operator "));
    if !installs_dependencies(extension) {
        bail!("{needs}; install that, or set spec.install.dependencies to Install");
    }

    for dependency in &answer.to_install {
        request(context, extension, dependency).await?;
    }
    bail!("{needs}, which is being installed")
}

fn installs_dependencies(extension: &ClusterExtension) -> bool {
    let setting = extension.spec.install.as_ref().and_then(|install| install.dependencies.as_ref());

    setting == Some(&extension::Dependencies::Install)
}

/// What decides whether a bundle's dependencies are met, and how to meet them.
#[derive(Hash)]
struct Question {
    bundle: Installed,
    /// What counts as being there.
    present: Vec<Installed>,
    /// What to resolve if the extension may install its dependencies. Its `installed` are the possible providers.
    input: Option<Input>,
}

#[derive(Clone)]
pub(super) struct Answer {
    /// Each completes "requires an operator …".
    unmet: Vec<String>,
    to_install: Vec<Choice>,
}

pub(super) type Solver = crate::solver::Solver<Result<Answer, Failure>>;

/// The operators that meet one of the dependencies.
fn providers(dependencies: &mut Dependencies, operators: &[Installed]) -> Result<Vec<Installed>, Exhausted> {
    let mut providers = Vec::new();
    for operator in operators {
        if dependencies.any_met_by(operator)? {
            providers.push(operator.clone());
        }
    }

    providers.dedup_by_key(|provider| provider.package.clone());
    Ok(providers)
}

fn solve(question: &Question, budget: &Budget) -> Result<Answer, Failure> {
    let mut dependencies = question.bundle.dependencies(budget)?;
    let mut answer = Answer { unmet: dependencies.unmet(&question.present)?, to_install: Vec::new() };
    let Some(input) = question.input.as_ref().filter(|_| !answer.unmet.is_empty()) else {
        return Ok(answer);
    };

    let input = Input { installed: providers(&mut dependencies, &input.installed)?, ..input.clone() };
    for choice in olm_resolver::resolve_within(&input, budget)? {
        let is_present = question.present.iter().any(|operator| operator.name == choice.bundle.name);
        if choice.request.is_none()
            && !is_present
            && dependencies.any_met_by(&Installed::from_bundle(&choice.bundle))?
        {
            answer.to_install.push(choice);
        }
    }
    Ok(answer)
}

fn question(context: &Context, extension: &ClusterExtension, sources: &[Source], offer: Offer) -> Question {
    let neighbours = dependents::neighbours(context, extension);
    let mut present: Vec<_> = neighbours.iter().map(|neighbour| neighbour.operator.clone()).collect();

    // The extension that asked for this one counts as there. Operators that need each other would otherwise both wait.
    if let Some(requester) = dependents::requester(context, extension) {
        for source in sources {
            if let Some(package) = source.catalog.packages.get(requester.package()) {
                present.extend(package.bundles.iter().map(|bundle| Installed::from_bundle(bundle)));
            }
        }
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

    let pin = existing.spec.source.catalog.version.as_deref().and_then(lenient_version);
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
