//! Lets a developer's machine stand in for an operator: its webhooks point there, and its pods are stopped.
//!
//! What an object had is recorded on it in the same write that changes it, so any later run can restore it. The daemon
//! neither repairs nor judges an object with such a record.

mod deployments;
mod probe;
mod webhooks;

use std::time::Duration;

use anyhow::{Result, bail};
use deployments::Mark;
use olm_api::{Json, Key, Kind, Meta, builtin::Deployment, extension::OWNER_NAME, json, kind, labels};
use serde_json::{Value, json};

use crate::{Check, Failure, OlmApi, Session, installed::Installed, words};

const KINDS_WITH_WEBHOOKS: [Kind; 3] = [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK, kind::CRD];

/// How long restored pods have to become ready, before the daemon judges them again.
const TIME_TO_START: Duration = Duration::from_secs(60);

/// The parts of an operator. With none, it stands for every operator that is redirected.
#[derive(Default)]
pub struct Operator {
    pub services: Vec<Key>,
    pub deployments: Vec<Key>,
}

/// Where an operator's webhooks are to be called.
pub struct Endpoint {
    /// `https://ADDRESS:PORT`
    pub base_url: String,
    /// As PEM.
    pub ca: String,
}

/// What becomes of an operator's pods in the cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    Stop,
    KeepRunning,
}

/// The objects that a redirection has changed, each as `KIND NAME`.
#[derive(Default)]
pub struct Redirected {
    pub webhooks: Vec<String>,
    pub stopped: Vec<String>,
    /// The Deployments that could not be stopped, because they serve an aggregated API.
    pub serving_apis: Vec<String>,
}

impl Operator {
    fn is_everything(&self) -> bool {
        self.services.is_empty() && self.deployments.is_empty()
    }

    fn has_marked(&self, deployment: &Value) -> bool {
        let Some(mark) = Mark::of(deployment) else {
            return false;
        };

        self.is_everything()
            || self.deployments.contains(&Key::of(deployment))
            || self.services.iter().any(|service| mark.has_service(service))
    }
}

fn selects(service: &Value, deployment: &Value) -> bool {
    let selector = &service["spec"]["selector"];
    selector.is_object() && json::covers(&deployment["spec"]["template"]["metadata"]["labels"], selector)
}

fn title(kind: &Kind, key: &Key) -> String {
    format!("{} {key}", kind.kind)
}

fn is_part_of(deployment: &Meta, install: &Installed) -> bool {
    match install.api {
        OlmApi::V0 => deployment.namespace == install.namespace && install.has_csv(deployment.label(labels::OWNER)),
        OlmApi::V1 => deployment.label(OWNER_NAME) == install.name,
    }
}

impl Session {
    /// Adds the Deployments behind the named Services, and then the Services of all those Deployments.
    ///
    /// A webhook that was left out would have no pod to answer it.
    pub async fn whole_operator(&self, mut operator: Operator) -> Result<Operator> {
        for key in &operator.services {
            let service: Value = self.client.get(&kind::SERVICE, key).await?.unwrap_or_default();
            let candidates = self.client.list(&kind::DEPLOYMENT, &key.namespace, "").await?;

            let selected = candidates.iter().filter(|deployment| selects(&service, deployment));
            operator.deployments.extend(selected.map(Key::of));
        }
        operator.deployments.sort();
        operator.deployments.dedup();

        for key in &operator.deployments {
            operator.services.extend(self.services_of(key).await?);
        }
        operator.services.sort();
        operator.services.dedup();
        Ok(operator)
    }

    /// The Services that select a Deployment's pods.
    async fn services_of(&self, key: &Key) -> Result<Vec<Key>> {
        let Some(deployment) = self.client.get::<Value>(&kind::DEPLOYMENT, key).await? else {
            bail!(Failure::NotFound(format!("there is no Deployment {key}")));
        };

        let services = self.client.list(&kind::SERVICE, &key.namespace, "").await?;
        Ok(services.iter().filter(|service| selects(service, &deployment)).map(Key::of).collect())
    }

    /// Whether an operator has webhooks. It fails if the operator has no Deployment either.
    pub async fn has_webhooks(&self, operator: &Operator) -> Result<bool> {
        for kind in KINDS_WITH_WEBHOOKS {
            let mut copies = self.client.list(&kind, "", "").await?;
            if copies.iter_mut().any(|copy| webhooks::redirect(copy, &operator.services, "", "")) {
                return Ok(true);
            }
        }

        if operator.deployments.is_empty() {
            let names = words::list(operator.services.iter().map(Key::to_string));
            bail!(Failure::NotFound(format!(
                "no webhook or CRD points at Service {names}; install the operator first"
            )));
        }
        Ok(false)
    }

    /// An operator without webhooks needs no endpoint.
    pub async fn redirect(&self, operator: &Operator, endpoint: Option<&Endpoint>, pods: Pods) -> Result<Redirected> {
        let mut redirected = Redirected::default();

        if let Some(Endpoint { base_url, ca }) = endpoint {
            let redirect = |object: &mut Value| webhooks::redirect(object, &operator.services, base_url, ca);
            redirected.webhooks = self.edit_webhooks(redirect).await?;
        }

        let url = endpoint.map(|endpoint| endpoint.base_url.as_str());
        for key in &operator.deployments {
            let services = self.services_of(key).await?;
            let stops_pods = pods == Pods::Stop && !self.serve_aggregated_api(&services).await?;

            let mark = |deployment: &mut Value| {
                deployments::mark(deployment, &services, url, stops_pods);
                true
            };
            self.edit(&kind::DEPLOYMENT, key, mark).await?;

            if stops_pods {
                redirected.stopped.push(title(&kind::DEPLOYMENT, key));
            } else if pods == Pods::Stop {
                redirected.serving_apis.push(title(&kind::DEPLOYMENT, key));
            }
        }
        Ok(redirected)
    }

    /// An APIService cannot point at a URL, and one that nothing answers breaks discovery for the whole cluster.
    async fn serve_aggregated_api(&self, services: &[Key]) -> Result<bool> {
        let service_of = |api: &Value| Key::new(api.text("/spec/service/namespace"), api.text("/spec/service/name"));

        let apis = self.client.list(&kind::API_SERVICE, "", "").await?;
        Ok(apis.iter().any(|api| services.contains(&service_of(api))))
    }

    /// The marked Deployments of an operator.
    async fn marked_deployments(&self, operator: &Operator) -> Result<Vec<Key>> {
        let all: Vec<Value> = self.list_if_allowed(&kind::DEPLOYMENT, "", "").await?;
        Ok(all.iter().filter(|deployment| operator.has_marked(deployment)).map(Key::of).collect())
    }

    /// Starts an operator's pods and restores its webhooks, and names those objects. [`Self::hand_back`] must follow.
    pub async fn restore(&self, operator: &Operator) -> Result<Vec<String>> {
        // A run that was killed may have left its probe.
        self.delete_probe().await?;

        let mut restored = Vec::new();
        for key in self.marked_deployments(operator).await? {
            self.edit(&kind::DEPLOYMENT, &key, deployments::resume).await?;
            restored.push(title(&kind::DEPLOYMENT, &key));
        }

        let services = (!operator.is_everything()).then_some(operator.services.as_slice());
        restored.extend(self.edit_webhooks(|object| webhooks::restore(object, services)).await?);
        Ok(restored)
    }

    /// Takes the marks off a restored operator once its pods are ready, so that the daemon sees no outage.
    ///
    /// Pods that take too long are handed back as they are. Returns what those were still waiting for.
    pub async fn hand_back(&self, operator: &Operator) -> Result<Vec<String>> {
        let impatient = Self { timeout: self.timeout.min(TIME_TO_START), ..self.clone() };
        let mut delays = Vec::new();

        for key in self.marked_deployments(operator).await? {
            if let Err(delay) = impatient.wait(|| self.has_started(&key)).await {
                delays.push(delay.to_string());
            }
            self.unmark(&key).await?;
        }
        Ok(delays)
    }

    /// A change to a Deployment's annotations raises its generation, which the daemon takes for a rollout. Through the
    /// status subresource it does not.
    async fn unmark(&self, key: &Key) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {labels::REDIRECTED: null}}});

        let outcome = match self.client.patch_status(&kind::DEPLOYMENT, key, &patch).await {
            Err(error) if error.is_forbidden() => self.client.patch(&kind::DEPLOYMENT, key, &patch).await,
            other => other,
        };
        match outcome {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn has_started(&self, key: &Key) -> Result<Check<()>> {
        let deployment: Option<Deployment> = self.client.get(&kind::DEPLOYMENT, key).await?;

        match deployment.and_then(|deployment| deployment.waiting_for()) {
            Some(_) => Ok(Check::WaitingFor(format!("the pods of Deployment {key}"))),
            None => Ok(Check::Done(())),
        }
    }

    /// Sets [`Installed::redirect`] of those installs that a developer's machine stands in for.
    pub async fn find_redirects(&self, namespace: &str, installs: &mut [Installed]) -> Result<()> {
        let mut owned: Vec<Value> = self.list_if_allowed(&kind::DEPLOYMENT, namespace, labels::OWNER).await?;
        owned.extend(self.list_if_allowed::<Value>(&kind::DEPLOYMENT, namespace, OWNER_NAME).await?);

        for deployment in &owned {
            let metadata = Meta::of(deployment);
            if let Some(mark) = Mark::of(deployment)
                && let Some(install) = installs.iter_mut().find(|install| is_part_of(&metadata, install))
            {
                install.redirect = Some(mark.describe(&metadata.name));
            }
        }
        Ok(())
    }

    /// Writes each object with webhooks for which `edit` returns true, and names them.
    async fn edit_webhooks(&self, edit: impl Fn(&mut Value) -> bool) -> Result<Vec<String>> {
        let mut changed = Vec::new();

        for kind in KINDS_WITH_WEBHOOKS {
            for mut listed in self.client.list(&kind, "", "").await? {
                if edit(&mut listed) {
                    let key = Key::of(&listed);
                    self.edit(&kind, &key, &edit).await?;
                    changed.push(title(&kind, &key));
                }
            }
        }
        Ok(changed)
    }

    /// Writes an object if `edit` returns true, and starts again after a conflict.
    async fn edit(&self, kind: &Kind, key: &Key, edit: impl Fn(&mut Value) -> bool) -> Result<()> {
        self.wait(|| self.try_edit(kind, key, &edit)).await
    }

    async fn try_edit(&self, kind: &Kind, key: &Key, edit: impl Fn(&mut Value) -> bool) -> Result<Check<()>> {
        let Some(mut object) = self.client.get::<Value>(kind, key).await? else {
            return Ok(Check::Done(()));
        };
        if !edit(&mut object) {
            return Ok(Check::Done(()));
        }

        match self.client.replace(kind, &object).await {
            Ok(_) => Ok(Check::Done(())),
            Err(error) if error.is_conflict() => {
                Ok(Check::WaitingFor(format!("{} to stop changing", title(kind, key))))
            }
            Err(error) => Err(error.into()),
        }
    }
}
