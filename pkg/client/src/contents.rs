//! What an installed operator consists of: the manifests of its bundle, or what its chart rendered to.
//!
//! The revision record is asked first, then the catalog, and then the InstallPlan. If none of them can say, the answer
//! has a gap, so that no caller takes a part for the whole.

use std::collections::{BTreeMap, btree_map::Entry};

use anyhow::Result;
use olm_api::{ClusterExtension, Csv, InstallPlan, Json, Key, field, kind};
use olm_catalog::{
    Content,
    bundle::is_csv,
    chart::{self, Chart},
    property,
};
use olm_policy::{extension::state::Record, kube_upgrade::Evidence};
use serde_json::Value;

use crate::{
    OlmApi, Session,
    installed::Installed,
    packages::{self, Listed},
};

#[derive(Default)]
pub(crate) struct Contents {
    /// A chart has none.
    pub csv: Option<Csv>,
    /// The bundle's other manifests, or the chart's objects.
    pub objects: Vec<Value>,
    pub hooks: Vec<Value>,
    /// A chart's `kubeVersion`.
    pub kube_version: Option<String>,
    /// The properties that its catalog gives it, as in the annotation of a CSV.
    pub properties: String,
    /// Why this is not all of it.
    pub gap: Option<String>,
}

impl Contents {
    fn of_bundle(Content { csv, objects }: Content) -> Self {
        Self { csv: Some(csv), objects, ..Self::default() }
    }

    fn of_record(record: Record) -> Option<Self> {
        let Some(archive) = chart::archive_in(&record.manifests) else {
            return Content::new(record.manifests).ok().map(Self::of_bundle);
        };
        let kube_version = field::optional(Chart::read(&archive.ok()?).ok()?.metadata.kube_version);

        Some(Self { objects: record.rendered, hooks: record.hooks, kube_version, ..Self::default() })
    }

    fn unknown(why: impl Into<String>) -> Self {
        Self { gap: Some(why.into()), ..Self::default() }
    }

    pub fn evidence(&self) -> Evidence<'_> {
        Evidence {
            csv: self.csv.as_ref(),
            properties: &self.properties,
            objects: &self.objects,
            hooks: &self.hooks,
            kube_version: self.kube_version.as_deref(),
        }
    }
}

/// The packages on offer to each namespace that has been asked about. ClusterCatalogs' are under no namespace.
#[derive(Default)]
pub(crate) struct Offers(BTreeMap<Option<String>, Vec<Listed>>);

impl Offers {
    /// The entry of an install's package in the catalog that it follows. A catalog that cannot be read has none.
    pub async fn of(&mut self, session: &Session, install: &Installed) -> Option<&Listed> {
        let catalog = Key::new(field::text(&install.catalog_namespace), install.catalog.as_deref()?);
        let viewpoint = (install.api == OlmApi::V0).then(|| install.namespace.clone());

        let offered = match self.0.entry(viewpoint) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(session.offered(&install.namespace, Some(install.api)).await.unwrap_or_default())
            }
        };
        packages::find(offered, &install.package, &catalog).ok()
    }
}

/// The installs that a command is about.
pub struct Selection {
    pub installs: Vec<Installed>,
    /// A sentence on those that the user's rights hide.
    pub hidden: Option<String>,
}

impl Session {
    /// The installs of a namespace and an API. An empty namespace means all, and so do no API and no names.
    pub async fn select(&self, namespace: &str, api: Option<OlmApi>, names: &[String]) -> Result<Selection> {
        let mut installs = self.installed(namespace).await?;
        installs.retain(|install| api.is_none_or(|api| install.api == api));

        if !names.is_empty() {
            let mut named = BTreeMap::new();
            for name in names {
                let install = self.find_among(&installs, namespace, name).await?;
                named.insert((install.key(), install.api.as_str()), install);
            }
            return Ok(Selection { installs: named.into_values().collect(), hidden: None });
        }

        // Whoever has listed the Subscriptions of one namespace has seen them all.
        let sees_all = api == Some(OlmApi::V0) && (!namespace.is_empty() || self.reach().await?.namespace().is_none());
        let hidden = if sees_all { None } else { self.out_of_sight(namespace).await? };
        Ok(Selection { installs, hidden })
    }

    pub(crate) async fn contents(&self, install: &Installed, offers: &mut Offers) -> Result<Contents> {
        let Some(bundle) = &install.csv else {
            return Ok(Contents::unknown("no version of it is installed yet"));
        };

        let record = match &install.extension {
            Some(extension) => self.extension_record(extension).await?,
            None => self.subscription_record(&install.key(), bundle).await?,
        };
        let mut contents = match record.and_then(Contents::of_record) {
            Some(recorded) => recorded,
            None => {
                let listed = offers.of(self, install).await;
                self.offered_contents(install, listed, bundle, field::text(&install.version)).await
            }
        };

        if let Some(csv) = &install.running {
            if contents.gap.is_some()
                && let Some(objects) = self.planned_objects(csv).await?
            {
                contents = Contents { objects, ..Contents::default() };
            }

            // An admin may have edited it.
            contents.csv = Some(csv.clone());
        }
        if let Some(status) = install.extension.as_ref().and_then(|extension| extension.status.install.as_ref()) {
            contents.properties.clone_from(&status.properties);
        }
        Ok(contents)
    }

    /// Any version of an install's package, as its catalog or its repository has it now.
    pub(crate) async fn offered_contents(
        &self,
        install: &Installed,
        listed: Option<&Listed>,
        bundle: &str,
        version: &str,
    ) -> Contents {
        let extension = install.extension.as_ref();

        let outcome = match (extension.filter(|extension| extension.chart().is_some()), listed) {
            (Some(extension), _) => self.chart_contents(extension, version).await,
            (None, Some(listed)) if listed.has_bundle(bundle) => {
                self.catalog_contents(extension, listed, bundle, version).await
            }
            (None, _) => Ok(Contents::unknown(format!("no catalog that can be read has {bundle}"))),
        };
        outcome.unwrap_or_else(|error| Contents::unknown(format!("{bundle} cannot be read: {error:#}")))
    }

    async fn catalog_contents(
        &self,
        extension: Option<&ClusterExtension>,
        listed: &Listed,
        bundle: &str,
        version: &str,
    ) -> Result<Contents> {
        let graph = self.graph(listed, Some(bundle)).await?;
        let properties = property::annotation(&graph.properties(bundle));

        let contents = match (graph.content(bundle), extension) {
            (Some(content), Some(extension)) if chart::is_chart(&content.objects) => {
                self.chart_contents(extension, version).await?
            }
            (Some(content), _) => Contents::of_bundle(content),
            (None, _) => Contents::unknown(format!("its catalog does not show the manifests of {bundle}")),
        };
        Ok(Contents { properties, ..contents })
    }

    async fn chart_contents(&self, extension: &ClusterExtension, version: &str) -> Result<Contents> {
        Ok(match self.render_chart(extension, Some(version)).await? {
            Ok(rendered) => Contents {
                kube_version: field::optional(rendered.chart.metadata.text("/kubeVersion")),
                objects: rendered.rendering.objects,
                hooks: rendered.rendering.hooks,
                ..Contents::default()
            },
            Err(why) => Contents::unknown(why),
        })
    }

    /// The manifests that came with a CSV, if its plan holds them itself, as that of a bundle without a catalog does.
    async fn planned_objects(&self, csv: &Csv) -> Result<Option<Vec<Value>>> {
        let mut plans: Vec<InstallPlan> =
            self.list_if_allowed(&kind::INSTALL_PLAN, &csv.metadata.namespace, "").await?;
        plans.sort_by_key(|plan| std::cmp::Reverse(plan.spec.generation));

        for plan in plans {
            let steps = plan.status.plan.iter().filter(|step| step.resolving == csv.metadata.name);
            let manifests: Option<Vec<Value>> =
                steps.map(|step| serde_json::from_str(&step.resource.manifest).ok()).collect();

            // The steps of any other plan only point to the bundle.
            if let Some(mut manifests) = manifests.filter(|manifests| manifests.iter().any(is_csv)) {
                manifests.retain(|manifest| !is_csv(manifest));
                return Ok(Some(manifests));
            }
        }
        Ok(None)
    }
}
