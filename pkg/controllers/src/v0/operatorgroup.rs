//! Works out each OperatorGroup's targets, and keeps what follows from them.
//!
//! A key with only a namespace stands for that namespace's groups: their status, their provided APIs, their operators'
//! rights in the targets ([`promotion`]) and the roles for users ([`roles`]). A key with only a name stands for the
//! labels of the Namespace of that name.

mod promotion;
mod roles;
mod watches;

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::{
    Key, OperatorGroup, StringMap,
    builtin::{ApiService, Crd, Partial},
    json, kind, labels,
};
use olm_policy::operatorgroup::{self as policy, Observed};
use olm_runtime::{Client, Controller, Failure, Recorder, Requeue, Store, client::found, manager::Setup};
use serde_json::json;

use crate::{
    Shared,
    apply::{self, Precondition},
    cluster::{self, Copy, Csvs, Groups, Rbac},
    install::Installers,
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("operatorGroupController", "OperatorGroup controller") {
        /// How many namespaces' groups are reconciled at once.
        "concurrent-operatorgroup-syncs" concurrent_syncs: usize = 3,
    }
}

/// The reason of the Event about a role that cannot be written, since something else has its name.
const NAME_TAKEN: &str = "NameTaken";

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    installers: Installers,
    groups: Groups,
    namespaces: Arc<Store<Partial>>,
    csvs: Csvs,
    copies: Arc<Store<Copy>>,
    crds: Arc<Store<Crd>>,
    api_services: Arc<Store<ApiService>>,
    accounts: Arc<Store<Partial>>,
    rbac: Rbac,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        installers: wiring.installers(),
        groups: stores.groups(),
        namespaces: stores.namespaces(),
        csvs: stores.csvs(),
        copies: stores.copies(),
        crds: stores.crds(),
        api_services: stores.api_services(),
        accounts: stores.accounts(),
        rbac: stores.rbac(),
    });

    let controller = wiring.controller(options.concurrent_syncs, context.clone(), reconcile);
    Ok(watches::add(controller, &context))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    if key.namespace.is_empty() {
        label_namespace(&context, &key).await?;
    } else {
        reconcile_groups(&context, &key.namespace).await?;
    }
    Ok(Requeue::OnChange)
}

/// Gives a namespace a label for each group that targets it. Webhooks select a group's targets by these.
async fn label_namespace(context: &Context, key: &Key) -> Result<(), Failure> {
    let Some(namespace) = context.namespaces.get(key).filter(|namespace| !namespace.metadata.is_deleting()) else {
        return Ok(());
    };

    let mut present = namespace.metadata.labels.clone();
    present.retain(|label, _| label.starts_with(labels::GROUP_UID_PREFIX));

    let mut wanted = StringMap::new();
    for group in context.groups.targeting(&key.name) {
        if !group.is_global() {
            wanted.insert(format!("{}{}", labels::GROUP_UID_PREFIX, group.metadata.uid), String::new());
        }
    }

    if present != wanted {
        let patch = json!({"metadata": {"labels": json::diff(&json::of(&present), &json::of(&wanted))}});
        found(apply::amend(&context.client, &kind::NAMESPACE, &namespace.metadata, patch, Precondition::None).await)?;
    }
    Ok(())
}

async fn reconcile_groups(context: &Context, namespace: &str) -> Result<(), Failure> {
    let groups = context.groups.within(namespace);
    for group in &groups {
        write_status(context, group, groups.len()).await?;
    }

    // The groups are read again, since writing their status has given them new resource versions.
    for group in context.groups.within(namespace) {
        prune_apis(context, &group).await?;
    }

    // A promotion that fails must not keep users from their roles.
    let promoted = promotion::sync(context, namespace).await;
    roles::sync(context, namespace).await?;
    Ok(promoted?)
}

async fn write_status(context: &Context, group: &OperatorGroup, groups_in_namespace: usize) -> Result<(), Failure> {
    let namespaces = match policy::selector(group) {
        Some(selector) => cluster::namespaces::candidates(&context.namespaces, selector),
        None => Vec::new(),
    };
    let account_name = group.spec.service_account_name.as_ref();
    let account = account_name.and_then(|name| context.accounts.find(&group.metadata.namespace, name));
    let service_account = account.as_ref().map(|account| &account.metadata);

    let observed = Observed { namespaces: &namespaces, groups_in_namespace, service_account };
    let status = policy::status(group, &observed, Timestamp::now());
    context.client.set_status(&kind::OPERATOR_GROUP, group, &status).await?;

    // Upstream labels the account too, and sees only labelled ones if it takes over again.
    if let Some(account) = service_account
        && account.label(labels::MANAGED) != "true"
    {
        let patch = json!({"metadata": {"labels": labels::managed()}});
        apply::amend(&context.client, &kind::SERVICE_ACCOUNT, account, patch, Precondition::None).await?;
    }
    Ok(())
}

/// The CSV controller adds to a group's provided APIs. Those that no member provides any more are removed here.
async fn prune_apis(context: &Context, group: &OperatorGroup) -> Result<(), Failure> {
    let operators = context.csvs.operators(&group.metadata.namespace);

    if let Some(apis) = policy::pruned_apis(group, &operators) {
        let patch = json!({"metadata": {"annotations": {labels::PROVIDED_APIS: Vec::from_iter(apis).join(",")}}});
        apply::amend(&context.client, &kind::OPERATOR_GROUP, &group.metadata, patch, Precondition::Unchanged).await?;
    }
    Ok(())
}
