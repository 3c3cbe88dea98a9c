//! An extension's dependencies, which anything installed through either API can meet.

use std::cell::RefCell;

use anyhow::{Result, anyhow, bail};
use olm_api::{ClusterExtension, Meta, field, kind, labels};
use olm_catalog::{Bundle, lenient_version, property};
use olm_resolver::{Budget, Choice, Dependencies, Exhausted, Failure, Input, Installed, Request, Source};
use serde_json::json;

use super::{Context, state::State};

/// What runs beside an extension, each with whether it is an extension that was made as a dependency.
fn others(context: &Context, it: &ClusterExtension) -> Vec<(Installed, bool)> {
    let extensions = context
        .extensions
        .all()
        .into_iter()
        .filter(|other| other.metadata.name != it.metadata.name && !other.metadata.is_deleting());
    let extensions = extensions.filter_map(|other| {
        Some((Installed::of_bundle_status(&other)?, other.metadata.annotations.contains_key(labels::GENERATED_BY)))
    });
    let csvs = context
        .csvs
        .all()
        .into_iter()
        .filter(|csv| csv.status.phase == Some(olm_api::csv::Phase::Succeeded) && !csv.is_copy());
    extensions
        .chain(csvs.map(|csv| (Installed::of(&csv, None), false)))
        .filter(|(other, _)| other.package != it.package())
        .collect()
}

/// An operator that has something it needs from an extension.
struct User {
    name: String,
    dependencies: Dependencies,
    /// How many of them the extension's installed bundle leaves to others.
    unmet_now: usize,
}

impl User {
    /// Each has a small budget of its own. Any tenant can write a CSV, so one that is too costly holds nothing back.
    fn of(operator: &Installed, provider: &Installed) -> Option<Self> {
        let mut dependencies = operator.dependencies(&Budget::small()).ok()?;
        if !dependencies.any_met_by(provider).ok()? {
            return None;
        }

        let unmet_now = dependencies.unmet(std::slice::from_ref(provider)).ok()?.len();
        Some(Self { name: operator.name.clone(), dependencies, unmet_now })
    }

    fn is_stranded_by(&mut self, provider: &Installed) -> bool {
        self.dependencies.unmet(std::slice::from_ref(provider)).is_ok_and(|unmet| unmet.len() > self.unmet_now)
    }
}

/// Names an operator that has what it needs from this extension now, and would not from another bundle.
pub(super) fn stranded(
    context: &Context,
    it: &ClusterExtension,
    state: &State,
) -> impl Fn(&Bundle) -> Option<String> + use<> {
    let now = state.installed.as_ref().map(|own| Installed {
        name: own.name.clone(),
        package: it.package().into(),
        version: lenient_version(&own.version),
        properties: property::from_annotation(&own.properties).unwrap_or_default(),
    });
    let all = if now.is_some() { others(context, it) } else { Vec::new() };
    // A pin that a dependent raised is followed, though that dependent's installed version may want the old one.
    let raiser =
        context.extensions.find("", it.metadata.annotation(labels::GENERATED_BY)).map(|it| it.package().to_owned());
    let operators = all.iter().map(|(other, _)| other).filter(|other| Some(&other.package) != raiser.as_ref());
    let users = RefCell::new(Vec::from_iter(operators.filter_map(|other| User::of(other, now.as_ref()?))));

    move |bundle| {
        let provider = Installed::from_bundle(bundle);
        users.borrow_mut().iter_mut().find_map(|user| user.is_stranded_by(&provider).then(|| user.name.clone()))
    }
}

/// Makes an extension for a dependency, pinned to the version that was chosen, or raises the pin of one made before.
async fn request(context: &Context, it: &ClusterExtension, choice: &Choice) -> Result<()> {
    let (package, version) = (&choice.bundle.package, choice.bundle.version.to_string());
    match context.extensions.all().iter().find(|other| other.package() == package) {
        Some(other)
            if other.metadata.annotations.contains_key(labels::GENERATED_BY)
                && lenient_version(field::text(&other.spec.source.catalog.version))
                    .is_some_and(|it| it < choice.bundle.version) =>
        {
            let patch = json!({"metadata": {"annotations": {labels::GENERATED_BY: it.metadata.name}}, "spec": {"source": {"catalog": {"version": version, "upgradeConstraintPolicy": "SelfCertified"}}}});
            context.client.patch(&kind::CLUSTER_EXTENSION, &other.metadata.key(), &patch).await?;
        }
        Some(_) => {}
        None => {
            let selector = json!({"matchLabels": {olm_api::clustercatalog::NAME_LABEL: choice.catalog.name}});
            let source = json!({"sourceType": "Catalog", "catalog": {"packageName": package, "version": version, "selector": selector}});
            let spec = json!({"namespace": it.spec.namespace, "serviceAccount": it.spec.service_account, "source": source, "install": {"dependencies": "Install"}});
            let metadata = Meta {
                name: package.clone(),
                annotations: [(labels::GENERATED_BY.into(), it.metadata.name.clone())].into(),
                ..Meta::default()
            };
            context
                .client
                .create(
                    &kind::CLUSTER_EXTENSION,
                    &olm_render::object(&kind::CLUSTER_EXTENSION, metadata, json!({"spec": spec})),
                )
                .await?;
        }
    }
    Ok(())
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

fn question(
    context: &Context,
    extension: &ClusterExtension,
    sources: &[Source],
    source: &Source,
    bundle: &Bundle,
) -> Question {
    let others = others(context, extension);
    let mut present: Vec<_> = others.iter().map(|(other, _)| other.clone()).collect();

    // Operators that need each other would otherwise both wait.
    if let Some(asker) = context.extensions.find("", extension.metadata.annotation(labels::GENERATED_BY)) {
        let packages = sources.iter().filter_map(|source| source.catalog.packages.get(asker.package()));
        present.extend(packages.flat_map(|package| &package.bundles).map(|bundle| Installed::from_bundle(bundle)));
    }

    let may_install = extension
        .spec
        .install
        .as_ref()
        .is_some_and(|install| install.dependencies == Some(olm_api::extension::Dependencies::Install));
    let input = may_install.then(|| {
        let request = Request {
            name: extension.metadata.name.clone(),
            catalog: source.key.clone(),
            package: extension.package().into(),
            starting_csv: bundle.name.clone(),
            ..Request::default()
        };
        let chosen_by_users = others.into_iter().filter(|(_, is_generated)| !is_generated);

        Input {
            namespace: extension.spec.namespace.clone(),
            requests: vec![request],
            installed: chosen_by_users.map(|(other, _)| other.without_needs()).collect(),
            sources: sources.to_vec(),
            ..Input::default()
        }
    });

    Question { bundle: Installed::from_bundle(bundle), present, input }
}

/// Fails while a dependency is unmet, having asked for it if the extension allows that.
pub(super) async fn meet(
    context: &Context,
    extension: &ClusterExtension,
    sources: &[Source],
    source: &Source,
    bundle: &Bundle,
) -> Result<()> {
    if !Installed::from_bundle(bundle).has_dependencies() {
        return Ok(());
    }

    let question = question(context, extension, sources, source, bundle);
    let may_install = question.input.is_some();
    let key = extension.metadata.key();
    let Some(answer) = context.own.solver.answer(&key, context.queue(), question, solve).await? else {
        bail!("its dependencies are still being resolved");
    };

    let answer = answer.map_err(|failure| anyhow!(failure.message))?;
    if answer.unmet.is_empty() {
        return Ok(());
    }

    let needs = format!("it requires an operator {}", answer.unmet.join(", and an operator "));
    if !may_install {
        bail!("{needs}; install that, or set spec.install.dependencies to Install");
    }
    for choice in &answer.to_install {
        request(context, extension, choice).await?;
    }
    bail!("{needs}, which is being installed")
}
