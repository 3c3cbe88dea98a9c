//! What a ClusterExtension would install, by the daemon's own rules: its bundle, and an extension for each dependency.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Result, bail};
use olm_api::{
    ClusterCatalog, ClusterExtension,
    clustercatalog::NAME_LABEL,
    csv::Phase,
    extension::{Dependencies, Install, SourceType},
    kind, labels,
};
use olm_catalog::Bundle;
use olm_policy::extension::{
    choice, namespace,
    state::{Revision, State},
};
use olm_resolver::{
    Budget, Choice, Input, Installed, Outsider, Place, Reliance, Request, Source,
    shortfall::{self, Question},
};

use super::{Fetched, MAX_HOPS, Planned, Preview, Refused, Route, View, arrival::listed_for};
use crate::{Session, install::default_namespace, packages::Listed};

/// An extension that is new or has changed, with the catalogs that it selects.
pub(crate) struct Scene {
    pub extension: ClusterExtension,
    visible: Vec<Listed>,
    sources: Vec<Source>,
    /// The operators of other packages, installed through either API.
    neighbours: Vec<Outsider>,
}

impl Scene {
    /// The bundle that the extension would move to from this one, or start with. It may be the same.
    pub fn choose(&self, installed: Option<&Installed>) -> Result<Choice, Refused> {
        let revision = installed.map(|operator| Revision {
            name: operator.name.clone(),
            version: super::version_of(operator).unwrap_or_default(),
            ..Revision::default()
        });
        let state = State { installed: revision, ..State::default() };

        let stranded_by = |bundle: &Bundle| self.stranded_by(installed?, bundle);
        let offer = choice::from_catalogs(&self.extension, &state, &self.sources, &stranded_by)
            .map_err(|setback| Refused { cause: setback.message, hint: None })?;

        Ok(Choice {
            bundle: offer.bundle.clone(),
            catalog: offer.source.key.clone(),
            channel: self.extension.spec.source.catalog.channels.join(","),
            request: Some(self.extension.metadata.name.clone()),
            replaces: installed.map(|operator| operator.name.clone()),
        })
    }

    /// The package that a choice was made from.
    pub fn listed(&self, choice: &Choice) -> Result<&Listed> {
        listed_for(&self.visible, choice)
    }

    /// Where the extension ends if the daemon goes on upgrading after this choice.
    pub fn destination(&self, first: &Choice) -> Choice {
        let mut destination = first.clone();

        for _ in 0..MAX_HOPS {
            match self.choose(Some(&Installed::from_bundle(&destination.bundle))) {
                Ok(next) if next.bundle.name != destination.bundle.name => destination.bundle = next.bundle,
                _ => break,
            }
        }
        destination
    }

    fn stranded_by(&self, installed: &Installed, bundle: &Bundle) -> Option<String> {
        let upgraded = Installed::from_bundle(bundle);
        let is_stranded = |neighbour: &&Outsider| {
            Reliance::of(&neighbour.operator, installed).is_some_and(|mut reliance| reliance.is_broken_by(&upgraded))
        };

        self.neighbours.iter().find(is_stranded).map(|neighbour| neighbour.operator.name.clone())
    }

    /// The extension's own bundle, followed by all that the daemon would install for it.
    pub fn with_dependencies(&self, own: &Choice, view: &View) -> Result<Vec<Choice>, Refused> {
        let mut choices = vec![own.clone()];
        let mut unexamined = VecDeque::from([own.clone()]);

        while let Some(dependant) = unexamined.pop_front() {
            let answer = shortfall::solve(&self.question(&dependant, &choices, view), &Budget::full())?;

            if !answer.unmet.is_empty() && !self.installs_dependencies() {
                let cause =
                    format!("{} requires an operator {}", dependant.bundle.name, answer.unmet.join(", and one "));
                return Err(Refused::new(cause, "install that, or set spec.install.dependencies to Install"));
            }

            for mut dependency in answer.to_install {
                if choices.iter().any(|chosen| chosen.bundle.package == dependency.bundle.package) {
                    continue;
                }

                dependency.replaces = self.neighbour(&dependency.bundle.package).map(|operator| operator.name.clone());
                choices.push(dependency.clone());
                unexamined.push_back(dependency);
            }
        }
        Ok(choices)
    }

    fn installs_dependencies(&self) -> bool {
        let install = self.extension.spec.install.as_ref();

        install.is_some_and(|install| install.dependencies == Some(Dependencies::Install))
    }

    fn neighbour(&self, package: &str) -> Option<&Installed> {
        self.neighbours.iter().map(|neighbour| &neighbour.operator).find(|operator| operator.package == package)
    }

    fn question(&self, dependant: &Choice, chosen: &[Choice], view: &View) -> Question {
        let mut present: Vec<Installed> = self.neighbours.iter().map(|neighbour| neighbour.operator.clone()).collect();
        present.extend(chosen.iter().map(|choice| Installed::from_bundle(&choice.bundle)));

        let request = Request {
            name: dependant.bundle.package.clone(),
            catalog: dependant.catalog.clone(),
            package: dependant.bundle.package.clone(),
            starting_csv: dependant.bundle.name.clone(),
            ..Request::default()
        };

        // What the daemon installed may move to another version. What users installed is taken as it is.
        let chosen_by_users = self.neighbours.iter().filter(|neighbour| !is_generated(neighbour, view));
        let input = Input {
            requests: vec![request],
            installed: chosen_by_users.map(|neighbour| neighbour.operator.clone().without_needs()).collect(),
            sources: self.sources.clone(),
            ..Input::default()
        };

        let input = self.installs_dependencies().then_some(input);
        Question { bundle: Installed::from_bundle(&dependant.bundle), present, input }
    }

    /// A preview that names the bundles, and the operators that they rely on.
    pub fn outline(&self, choices: &[Choice], view: &View) -> Preview {
        let own = Installed::of_bundle_status(&self.extension);
        let mut preview = Preview::default();

        for choice in choices {
            let replaced = if choice.request.is_some() { own.as_ref() } else { self.neighbour(&choice.bundle.package) };
            preview.packages.push(Planned::of(choice, replaced));
        }

        preview.note_providers(choices, &self.neighbours, view);
        preview
    }

    /// The extension that would install a bundle. A new one for a dependency is in the same namespace.
    pub fn extension_for(&self, choice: &Choice, view: &View) -> Arc<ClusterExtension> {
        if choice.request.is_some() {
            return Arc::new(self.extension.clone());
        }
        if let Some(existing) = view.extension_of(&choice.bundle.package) {
            return existing.clone();
        }

        let mut extension = ClusterExtension::default();
        extension.metadata.name.clone_from(&choice.bundle.package);
        extension.spec.namespace.clone_from(&self.extension.spec.namespace);
        extension.spec.source.source_type = SourceType::Catalog;
        extension.spec.source.catalog.package_name.clone_from(&choice.bundle.package);
        extension.spec.install = Some(Install { dependencies: Some(Dependencies::Install), ..Install::default() });
        Arc::new(extension)
    }
}

fn is_generated(neighbour: &Outsider, view: &View) -> bool {
    let Place::Extension(name) = &neighbour.place else { return false };

    view.extension(name).is_some_and(|extension| extension.metadata.annotations.contains_key(labels::GENERATED_BY))
}

/// Any operator that runs can meet an extension's dependency, whatever it watches.
fn neighbours(extension: &ClusterExtension, view: &View) -> Vec<Outsider> {
    let mut neighbours = Vec::new();

    for other in view.census.extensions.iter().filter(|other| !other.metadata.is_deleting()) {
        if let Some(operator) = Installed::of_bundle_status(other) {
            neighbours.push(Outsider { operator, place: Place::Extension(other.metadata.name.clone()) });
        }
    }
    for csv in view.census.csvs.iter().filter(|csv| csv.status.phase == Some(Phase::Succeeded)) {
        let place = Place::Namespace(csv.metadata.namespace.clone());
        neighbours.push(Outsider { operator: Installed::of(csv, None), place });
    }

    neighbours.retain(|neighbour| neighbour.operator.package != extension.package());
    neighbours
}

impl Session {
    pub(crate) async fn extension_scene(&self, extension: ClusterExtension, view: &View) -> Result<Scene> {
        let mut visible = self.cluster_packages().await?;

        if let Some(selector) = &extension.spec.source.catalog.selector {
            let catalogs: Vec<ClusterCatalog> = self.list_if_allowed(&kind::CLUSTER_CATALOG, "", "").await?;

            visible.retain(|listed| {
                let name = listed.catalog().name;
                let catalog = catalogs.iter().find(|catalog| catalog.metadata.name == name);

                let mut labels = catalog.map(|catalog| catalog.metadata.labels.clone()).unwrap_or_default();
                labels.insert(NAME_LABEL.into(), name);
                selector.matches(&labels)
            });
        }

        let package = extension.package();
        if visible.iter().all(|listed| listed.package_name != package) {
            bail!(Refused::new(
                format!("no ClusterCatalog that the extension selects has package {package}"),
                "`kubectl olm catalog list` shows whether they can be read",
            ));
        }

        let sources = self.catalogs_for(&visible, &[package]).await?.sources;
        Ok(Scene { neighbours: neighbours(&extension, view), extension, visible, sources })
    }

    /// Gives an extension that names no namespace the one that the daemon will make for this bundle.
    pub(crate) async fn settle_namespace(&self, scene: &mut Scene, own: &Choice) -> Result<()> {
        if !scene.extension.spec.namespace.is_empty() {
            return Ok(());
        }

        let listed = scene.listed(own)?;
        scene.extension.spec.namespace = match self.manifests(listed, &own.bundle.name).await? {
            Ok(manifests) => {
                namespace::suggested(&listed.package_name, &manifests.content.csv.metadata.annotations).name
            }
            Err(_) => default_namespace(&listed.package_name, listed.suggested_namespace()),
        };
        Ok(())
    }

    /// The chosen bundles, as they would arrive.
    pub(crate) async fn fetch_for_extension(&self, scene: &Scene, choices: &[Choice], view: &View) -> Result<Fetched> {
        let mut fetched = Fetched::default();

        for choice in choices {
            let listed = scene.listed(choice)?;
            let extension = scene.extension_for(choice, view);
            fetched.accepted_losses.extend(extension.metadata.annotations.get(labels::ACCEPT_DATA_LOSS).cloned());

            if self.offers_chart(listed, &choice.bundle).await? {
                self.fetch_listed_chart(&mut fetched, extension, choice).await?;
                continue;
            }

            // An extension has no CSV in the cluster, so the installed one is read from the catalog too.
            let mut replaced = None;
            if let Some(name) = &choice.replaces {
                match self.manifests(listed, name).await? {
                    Ok(manifests) => replaced = Some(Arc::new(manifests.content.csv)),
                    Err(_) => fetched.missing.push(format!("{name} cannot be read, so what it has is shown as new")),
                }
            }

            let manifests = self.manifests(listed, &choice.bundle.name).await?;
            fetched.add(choice, manifests, replaced, Route::Extension(extension));
        }
        Ok(fetched)
    }
}
