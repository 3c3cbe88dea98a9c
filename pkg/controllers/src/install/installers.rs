//! What a controller holds in order to make an [`Installer`] for each install that it reconciles.

use std::sync::Arc;

use olm_api::{
    OperatorGroup,
    builtin::{ApiService, Crd, Partial},
    rbac,
};
use olm_policy::{census::Claimant, crd::resources::Loss};
use olm_runtime::{Client, Recorder, Store};

use super::{Installer, auth_reader::Refusals};
use crate::cluster::{Csvs, Extensions, Rbac, Stores};

/// The cached objects that an installer's decisions rest on.
pub(super) struct Cached {
    pub csvs: Csvs,
    pub extensions: Extensions,
    pub crds: Arc<Store<Crd>>,
    pub api_services: Arc<Store<ApiService>>,
    pub accounts: Arc<Store<Partial>>,
    pub rbac: Rbac,
    pub refusals: Refusals,
}

/// Makes installers that act with one controller's identity.
#[derive(Clone)]
pub struct Installers {
    cached: Arc<Cached>,
    client: Client,
    recorder: Recorder,
}

impl Installers {
    pub fn new(stores: &Stores, client: Client, recorder: Recorder) -> Self {
        let cached = Cached {
            csvs: stores.csvs(),
            extensions: stores.extensions(),
            crds: stores.crds(),
            api_services: stores.api_services(),
            accounts: stores.accounts(),
            rbac: stores.rbac(),
            refusals: Refusals::default(),
        };

        Self { cached: Arc::new(cached), client, recorder }
    }

    /// An installer that has the daemon's own rights.
    pub fn with_daemon_rights(&self, claimant: Claimant) -> Installer {
        self.with_account(claimant, None)
    }

    /// An installer that has only the rights of the group's ServiceAccount, if the group names one.
    pub fn for_group(&self, claimant: Claimant, group: &OperatorGroup) -> Installer {
        self.with_account(claimant, group.spec.service_account_name.as_deref())
    }

    /// An installer that has only the rights of a ServiceAccount in the install's namespace, if one is named.
    pub fn with_account(&self, claimant: Claimant, account: Option<&str>) -> Installer {
        let account = account.filter(|name| !name.is_empty());

        Installer {
            cached: self.cached.clone(),
            daemon: self.client.clone(),
            scoped: scoped_client(&self.client, &claimant.namespace, account),
            account: account.map(String::from),
            claimant,
            loss: Loss::Refused,
            subject: None,
            recorder: self.recorder.clone(),
            is_dry_run: false,
            readings: Arc::default(),
        }
    }

    /// The client that installs for a group. It has only the rights of the group's ServiceAccount, if one is named.
    pub fn client_for_group(&self, group: &OperatorGroup) -> Client {
        scoped_client(&self.client, &group.metadata.namespace, group.spec.service_account_name.as_deref())
    }
}

/// A client with only the rights of an account, or else with the daemon's.
pub fn scoped_client(daemon: &Client, namespace: &str, account: Option<&str>) -> Client {
    match account {
        Some(name) => daemon.impersonating(rbac::account_user(namespace, name)),
        None => daemon.clone(),
    }
}
