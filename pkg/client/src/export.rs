//! What is installed, as manifests that give another cluster the same versions.
//!
//! `pins` makes the manifest of each operator, `portable` takes from an object what belongs to this cluster, and
//! `references` finds the Secrets and other objects that the manifests name and do not hold.

mod pins;
mod portable;
mod references;

use std::collections::BTreeSet;

use anyhow::Result;
use olm_api::{
    CatalogSource, ClusterCatalog, Key, Meta, OlmConfig, OperatorGroup, builtin::Partial, field, json, kind,
};
use olm_resolver::Installed as Operator;
pub use references::Reference;
use serde_json::Value;

use self::pins::Pinned;
use crate::{
    OlmApi, Session, contents::Offers, install::is_stock_namespace, installed::Installed, session::is_forbidden,
};

/// On a catalog that `mirror` wrote: the image of the catalog that it was cut from.
pub const MIRROR_OF: &str = "olm.operatorframework.io/mirror-of";

#[derive(Default)]
pub struct Export {
    /// In the order in which to apply them.
    pub manifests: Vec<Value>,
    /// What the other cluster must have besides.
    pub needs: BTreeSet<Reference>,
    /// What was left out or changed, and why.
    pub warnings: Vec<String>,
}

/// An install, with what it provides and needs.
struct Member<'a> {
    install: &'a Installed,
    operator: Operator,
}

impl<'a> Member<'a> {
    /// `None` while it has no version.
    fn of(install: &'a Installed) -> Option<Self> {
        let operator = match &install.extension {
            Some(extension) => Operator::of_bundle_status(extension)?,
            None => Operator::of(install.running.as_ref()?, Some(&install.package)),
        };
        Some(Self { install, operator })
    }

    fn is(&self, install: &Installed) -> bool {
        self.install.api == install.api && self.install.key() == install.key()
    }

    /// The operators that meet its dependencies. One beside it is taken before any that is elsewhere.
    fn providers<'b>(&self, all: &'b [Member<'a>]) -> Vec<&'b Member<'a>> {
        let mut providers: Vec<&Member> =
            all.iter().filter(|other| !other.is(self.install) && self.operator.needs(&other.operator)).collect();

        let beside = providers.iter().filter(|other| other.install.namespace == self.install.namespace);
        let packages_beside: Vec<&String> = beside.map(|other| &other.install.package).collect();

        providers.retain(|other| {
            other.install.namespace == self.install.namespace
                || (!packages_beside.contains(&&other.install.package) && self.can_use(other))
        });
        providers
    }

    /// Any operator can meet an extension's dependency. A Subscription's provider must watch its namespace.
    fn can_use(&self, other: &Self) -> bool {
        let namespace = &self.install.namespace;

        match (&other.install.running, &other.install.extension) {
            _ if self.install.api == OlmApi::V1 => true,
            (_, Some(extension)) => olm_policy::providers::extension_serves(extension, namespace),
            (csv, None) => csv.as_ref().is_some_and(|csv| olm_policy::providers::serves(csv, namespace)),
        }
    }
}

/// The chosen members with their providers, each after those that it needs. The daemon would otherwise install a
/// dependency by itself, at its newest version, before `kubectl apply` has come to that dependency's pin.
fn in_order<'a, 'b>(chosen: &[Installed], all: &'b [Member<'a>]) -> Vec<&'b Member<'a>> {
    fn visit<'a, 'b>(
        member: &'b Member<'a>,
        all: &'b [Member<'a>],
        seen: &mut Vec<&'b Member<'a>>,
        ordered: &mut Vec<&'b Member<'a>>,
    ) {
        if seen.iter().any(|other| other.is(member.install)) {
            return;
        }
        seen.push(member);

        for provider in member.providers(all) {
            visit(provider, all, seen, ordered);
        }
        ordered.push(member);
    }

    let mut seen = Vec::new();
    let mut ordered = Vec::new();
    for member in all.iter().filter(|member| chosen.iter().any(|install| member.is(install))) {
        visit(member, all, &mut seen, &mut ordered);
    }
    ordered
}

/// The objects that the exported operators stand on.
#[derive(Default)]
struct Ground {
    namespaces: BTreeSet<String>,
    /// The namespaces whose OperatorGroup is needed.
    groups: BTreeSet<String>,
    /// A ClusterCatalog has no namespace.
    catalogs: BTreeSet<Key>,
}

impl Ground {
    fn add(&mut self, install: &Installed) {
        self.namespaces.insert(install.namespace.clone());

        if let Some(subscription) = &install.subscription {
            self.groups.insert(install.namespace.clone());
            self.namespaces.insert(subscription.spec.source_namespace.clone());
            self.catalogs.insert(subscription.spec.catalog());
        }
        if let Some(extension) = install.extension.as_ref().filter(|extension| extension.chart().is_none()) {
            self.namespaces.extend(extension.watched_namespaces().into_iter().map(String::from));
            self.catalogs.extend(install.catalog.as_deref().map(Key::cluster));
        }
    }
}

impl Session {
    /// All installs or, for a user who may not list those, the ones in the namespaces of the chosen.
    async fn installs_around(&self, chosen: &[Installed]) -> Result<Vec<Installed>> {
        match self.installed("").await {
            Err(error) if is_forbidden(&error) => {}
            all => return all,
        }

        let namespaces: BTreeSet<_> = chosen.iter().map(|install| &install.namespace).collect();
        let mut visible = Vec::new();
        for namespace in namespaces {
            visible.extend(self.installed(namespace).await?);
        }
        Ok(visible)
    }

    /// The manifests of some installs, and of the operators that they depend on.
    pub async fn export(&self, chosen: &[Installed]) -> Result<Export> {
        let mut export = Export::default();
        for install in chosen.iter().filter(|install| Member::of(install).is_none()) {
            export.warnings.push(format!("{} is left out, as no version of it is installed yet", install.title()));
        }

        let mut everything = self.installs_around(chosen).await?;
        everything
            .retain(|other| !chosen.iter().any(|install| install.api == other.api && install.key() == other.key()));
        everything.extend_from_slice(chosen);
        everything.sort_by_key(|install| (install.key(), install.api.as_str()));
        let all: Vec<Member> = everything.iter().filter_map(Member::of).collect();

        let mut offers = Offers::default();
        let mut ground = Ground::default();
        let mut operators = Vec::new();

        for member in in_order(chosen, &all) {
            let install = member.install;
            let providers: Vec<&Installed> = member.providers(&all).iter().map(|provider| provider.install).collect();

            let Pinned { manifest, warnings } = pins::pin(install, &providers, offers.of(self, install).await);
            export.warnings.extend(warnings.iter().map(|warning| format!("{} {warning}", install.title())));

            if let Some(manifest) = manifest {
                ground.add(install);
                operators.push(manifest);
            }
        }

        let groups = self.export_groups(&mut ground).await?;
        let catalogs = self.export_catalogs(&ground, &mut export.warnings).await?;
        export.manifests = [self.export_namespaces(&ground).await?, groups, catalogs, operators].concat();

        export.needs = export.manifests.iter().flat_map(references::of).collect();
        export.warnings.extend(self.note_on_cluster_holds().await?);
        Ok(export)
    }

    /// Adds the groups' targets to the ground.
    async fn export_groups(&self, ground: &mut Ground) -> Result<Vec<Value>> {
        let mut manifests = Vec::new();

        for namespace in &ground.groups {
            for group in self.list::<OperatorGroup>(&kind::OPERATOR_GROUP, namespace, "").await? {
                ground.namespaces.extend(group.status.namespaces.iter().filter(|name| !name.is_empty()).cloned());
                manifests.push(portable::group(&group));
            }
        }
        Ok(manifests)
    }

    async fn export_catalogs(&self, ground: &Ground, warnings: &mut Vec<String>) -> Result<Vec<Value>> {
        let mut manifests = Vec::new();

        for key in &ground.catalogs {
            let manifest = if OlmApi::of_catalog(key) == OlmApi::V1 {
                let catalog: Option<ClusterCatalog> = self.get_if_allowed(&kind::CLUSTER_CATALOG, key).await?;
                catalog.map(|catalog| {
                    portable::manifest(&kind::CLUSTER_CATALOG, &catalog.metadata, json::of(&catalog.spec))
                })
            } else {
                let catalog: Option<CatalogSource> = self.get_if_allowed(&kind::CATALOG_SOURCE, key).await?;

                if let Some(address) = catalog.as_ref().and_then(|catalog| catalog.spec.address.as_ref()) {
                    warnings
                        .push(format!("catalog {key} is read from {address}, which the other cluster must reach too"));
                }
                catalog.map(|catalog| {
                    portable::manifest(&kind::CATALOG_SOURCE, &catalog.metadata, json::of(&catalog.spec))
                })
            };

            match manifest {
                Some(manifest) => manifests.push(manifest),
                None => warnings.push(format!("catalog {key} is left out, as it is gone or you may not read it")),
            }
        }
        Ok(manifests)
    }

    async fn export_namespaces(&self, ground: &Ground) -> Result<Vec<Value>> {
        let mut manifests = Vec::new();

        // Every cluster has these, and a tool that prunes what has left Git must not take them.
        let is_everywhere = |name: &str| is_stock_namespace(name) || matches!(name, "default" | "kube-system");

        for name in ground.namespaces.iter().filter(|name| !is_everywhere(name)) {
            let live: Option<Partial> = self.get_if_allowed(&kind::NAMESPACE, &Key::cluster(name)).await?;
            let metadata = live.map_or_else(|| Meta { name: name.clone(), ..Meta::default() }, |live| live.metadata);

            manifests.push(portable::manifest(&kind::NAMESPACE, &metadata, Value::Null));
        }
        Ok(manifests)
    }

    /// A warning if the cluster has holds of its own. A freeze of staging is not meant for production.
    async fn note_on_cluster_holds(&self) -> Result<Option<String>> {
        let config: Option<OlmConfig> =
            self.get_if_allowed(&kind::OLM_CONFIG, &Key::cluster(olm_api::olmconfig::NAME)).await?;
        let has_holds = config.is_some_and(|config| config.spec.suspend || !field::is_default(&config.spec.upgrades));

        Ok(has_holds.then(|| "the holds of the OLMConfig are left out, as they are this cluster's own".into()))
    }
}
