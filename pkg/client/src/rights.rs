//! The ServiceAccount, roles and bindings with which an install can be scoped.
//!
//! The bundles are those that the daemon's resolver would choose, and [`olm_policy::access`] says what writing them takes.
//! For a package that is installed, the roles cover its present version and each upgrade up to the one that is asked for.

mod extension;
mod subscription;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use olm_api::{Key, kind};
use olm_catalog::Content;
use olm_policy::access::{self, Needs};
use olm_resolver::Choice;
use serde_json::Value;

use crate::{
    Failure, OlmApi, Session,
    contents::Offers,
    install::Order,
    installed::Installed,
    manifest,
    packages::{self, Listed},
    words,
};

/// The name of the account, if neither the user nor the install names one.
const DEFAULT_ACCOUNT: &str = "olm-installer";

pub struct Rights {
    pub account: Key,
    /// The namespaces that are missing, the account, and each package's roles and bindings.
    pub manifests: Vec<Value>,
    /// Whether the install is set to use the account already.
    pub is_in_use: bool,
    pub warnings: Vec<String>,
}

/// The rights of one install, as they are being worked out.
struct Draft {
    namespace: String,
    /// The account that the install's OperatorGroup or extension names.
    present_account: Option<String>,
    by_package: BTreeMap<String, Needs>,
    warnings: Vec<String>,
}

impl Draft {
    fn new(namespace: &str, present_account: Option<String>) -> Self {
        Self { namespace: namespace.into(), present_account, by_package: BTreeMap::new(), warnings: Vec::new() }
    }

    fn needs(&mut self, package: &str) -> &mut Needs {
        self.by_package.entry(package.into()).or_default()
    }
}

impl Session {
    /// Writes nothing.
    pub async fn rights_for_package(&self, listed: &Listed, order: &Order) -> Result<Rights> {
        let present = self.present_install(&listed.package_name, listed.api(), order).await?;

        let draft = match listed.api() {
            OlmApi::V0 => self.draft_for_subscription(listed, order, present.as_ref()).await?,
            OlmApi::V1 => self.draft_for_listed_extension(listed, order, present.as_ref()).await?,
        };
        self.finish_rights(draft, order).await
    }

    /// The install of a package that an order refers to, if there is one.
    async fn present_install(&self, package: &str, api: OlmApi, order: &Order) -> Result<Option<Installed>> {
        let mut installs = self.installed(order.namespace.as_deref().unwrap_or_default()).await?;

        installs.retain(|install| install.api == api && install.package == package);
        if let Some(name) = &order.chart.name {
            installs.retain(|install| install.name == *name);
        }
        if installs.len() > 1 {
            let places = words::list(installs.iter().map(Installed::key));
            bail!(Failure::Undecided(format!("{package} is installed more than once: {places}; give a namespace")));
        }
        Ok(installs.pop())
    }

    /// Roles for less than the whole bundle would fail half way, so a bundle that cannot be read is an error.
    async fn chosen_content(&self, offered: &[Listed], choice: &Choice) -> Result<Content> {
        let listed = packages::find(offered, &choice.bundle.package, &choice.catalog)?;
        let bundle = &choice.bundle.name;
        let graph = self.graph(listed, Some(bundle)).await?;

        graph.content(bundle).ok_or_else(|| anyhow!("the roles cannot be worked out, as {}", graph.why_partial(bundle)))
    }

    /// The bundle that runs, which the daemon goes on repairing until it is replaced.
    async fn running_content(&self, install: &Installed, draft: &mut Draft) -> Result<Option<Content>> {
        if install.csv.is_none() {
            return Ok(None);
        }
        let contents = self.contents(install, &mut Offers::default()).await?;

        if let Some(gap) = contents.gap {
            draft.warnings.push(format!("the roles may not cover {}, as {gap}", install.title()));
        }
        Ok(contents.csv.map(|csv| Content { csv, objects: contents.objects }))
    }

    async fn finish_rights(&self, draft: Draft, order: &Order) -> Result<Rights> {
        let Draft { namespace, present_account, by_package, mut warnings } = draft;
        let name = order.service_account.as_deref().or(present_account.as_deref()).unwrap_or(DEFAULT_ACCOUNT);
        let account = Key::new(&namespace, name);

        let mut roles = Vec::new();
        for (package, needs) in &by_package {
            roles.extend(access::manifests(&account, package, needs));

            if !needs.aggregated_roles.is_empty() {
                warnings.push(format!(
                    "{package} ships the aggregated ClusterRole {}, which takes `escalate`; with that, the account can gain any right",
                    words::list(&needs.aggregated_roles)
                ));
            }
        }

        let mut namespaces: Vec<String> = roles.iter().map(|role| Key::of(role).namespace).collect();
        namespaces.push(namespace.clone());
        namespaces.retain(|name| !name.is_empty());

        let mut manifests = self.missing_namespaces(&namespaces).await?;
        manifests.push(manifest(&kind::SERVICE_ACCOUNT, account.clone(), Value::Null));
        manifests.extend(roles);

        Ok(Rights { is_in_use: present_account.as_deref() == Some(name), account, manifests, warnings })
    }
}
