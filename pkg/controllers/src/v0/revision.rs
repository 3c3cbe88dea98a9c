//! Keeps a record of the bundles of each Subscription that may need them again, and repairs drift from that record.
//!
//! A rollback or a repair may come long after a version has left its catalog, and its plan has been pruned. [`record`]
//! therefore saves the bundle while it can still be found, and [`repair`] puts its objects back.

mod record;
mod repair;

use std::{sync::Arc, time::Duration};

use olm_api::{
    Csv, InstallPlan, Key, Resource, Subscription,
    builtin::{Deployment, Partial, Whole},
    field, kind, labels,
};
use olm_runtime::{Client, Controller, Failure, GoDuration, Queue, Recorder, Requeue, Store, Watch, manager::Setup};

use crate::{
    Shared,
    cluster::{Csvs, Groups, MANAGED, Subscriptions},
    content::{Catalogs, Manifests, Revisions, owning_subscription, subscription_owner},
    install::{BundleObjects, Installers},
    wiring::{Wiring, with_context},
};

olm_runtime::options! {
    struct Options("revisionController", "Revision controller") {
        /// How many Subscriptions have their bundles recorded or repaired at once.
        "concurrent-revision-syncs" concurrent_syncs: usize = 2,
        /// How often drift is looked for in objects of kinds that the daemon does not watch.
        "drift-check-period" drift_check_period: GoDuration = GoDuration::secs(300),
    }
}

const MIN_DRIFT_CHECK_PERIOD: Duration = Duration::from_secs(1);

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    queue: Arc<Queue>,
    installers: Installers,
    catalogs: Arc<Catalogs>,
    revisions: Revisions,
    manifests: Manifests,
    objects: BundleObjects,

    subscriptions: Subscriptions,
    plans: Arc<Store<InstallPlan>>,
    csvs: Csvs,
    groups: Groups,
    namespaces: Arc<Store<Partial>>,
    accounts: Arc<Store<Partial>>,
    deployments: Arc<Store<Deployment>>,

    drift_check_period: Duration,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        queue: wiring.queue(),
        installers: wiring.installers(),
        catalogs: wiring.catalogs(),
        revisions: wiring.revisions(),
        manifests: wiring.manifests(),
        objects: wiring.bundle_objects(),
        subscriptions: stores.subscriptions(),
        plans: stores.plans(),
        csvs: stores.csvs(),
        groups: stores.groups(),
        namespaces: stores.namespaces(),
        accounts: stores.accounts(),
        deployments: stores.deployments(),
        drift_check_period: options.drift_check_period.0.max(MIN_DRIFT_CHECK_PERIOD),
    });

    // These are not read. A change to one of their objects may be drift.
    let rbac = stores.rbac();
    let services = stores.services();
    let secrets = stores.secrets();
    let config_maps = stores.config_maps();
    let network_policies = stores.watch::<Whole>(Watch::labelled(kind::NETWORK_POLICY, MANAGED));

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .reconciles(&context.subscriptions)
        .watches(&context.revisions.heads, |chunk| Vec::from_iter(owning_subscription(chunk)))
        .watches(&context.csvs, with_context(&context, recording_owners))
        .watches(&context.plans, with_context(&context, recording_owners))
        .watches(&context.accounts, with_context(&context, recording_owners))
        .watches_when(&context.accounts, ignore_updates, with_context(&context, possible_users))
        .watches(&rbac.roles, with_context(&context, recording_owners))
        .watches(&rbac.bindings, with_context(&context, recording_owners))
        .watches(&rbac.cluster_roles, with_context(&context, recording_owners))
        .watches(&rbac.cluster_bindings, with_context(&context, recording_owners))
        .watches(&services, with_context(&context, recording_owners))
        .watches(&secrets, with_context(&context, recording_owners))
        .watches(&config_maps, with_context(&context, recording_owners))
        .watches(&network_policies, with_context(&context, recording_owners));
    Ok(controller)
}

/// Whether a Subscription may need its bundle again, to roll back or to repair drift.
fn keeps_records(subscription: &Subscription) -> bool {
    let has_rejections = subscription.rejected_csvs().next().is_some();
    subscription.spec.rolls_back() || subscription.spec.repairs_drift() || has_rejections
}

/// The Subscriptions that keep records, among those whose Operator's label an object has.
fn recording_owners<T: Resource>(context: &Context, object: &T) -> Vec<Key> {
    let metadata = object.meta();

    // A cluster-scoped object names its operator's namespace in a label.
    let namespace = match metadata.label(labels::OWNER_NAMESPACE) {
        "" => &metadata.namespace,
        labelled => labelled,
    };

    let mut owners = context.subscriptions.within(namespace);
    owners.retain(|subscription| {
        keeps_records(subscription)
            && metadata.labels.contains_key(&labels::component(&subscription.spec.name, namespace))
    });
    owners.iter().map(|subscription| subscription.metadata.key()).collect()
}

/// An account that an admin made has no label that leads to the operators which use it.
fn possible_users(context: &Context, account: &Partial) -> Vec<Key> {
    context.subscriptions.keys_within(&account.metadata.namespace)
}

/// Lets a watch report only creations and deletions.
fn ignore_updates(_old: &Partial, _new: &Partial) -> bool {
    false
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let owner = subscription_owner(&key);

    let Some(subscription) = context.subscriptions.get(&key) else {
        return Ok(context.revisions.abandon(&context.client, &owner).await?);
    };
    if !keeps_records(&subscription) {
        context.revisions.prune(&context.client, &owner, &[]).await?;
        return Ok(repair::restore_accounts(&context, &subscription).await?);
    }

    // After a restore the status has yet to be found again, and no record may be pruned before then.
    let Some(installed) = context.installed_csv(&subscription) else {
        return Ok(Requeue::OnChange);
    };
    let after_recording = keep_records(&context, &subscription, &installed).await?;

    if subscription.spec.repairs_drift() {
        repair::repair_drift(&context, &subscription).await?;
        context.queue.add_after(key, context.drift_check_period);
        return Ok(after_recording);
    }

    match repair::restore_accounts(&context, &subscription).await? {
        Requeue::OnChange => Ok(after_recording),
        sooner => Ok(sooner),
    }
}

/// Records the bundles that a Subscription may need, and deletes the records that it cannot.
async fn keep_records(context: &Context, subscription: &Subscription, installed: &Csv) -> anyhow::Result<Requeue> {
    let owner = subscription_owner(&subscription.metadata.key());
    let installed_name = installed.metadata.name.as_str();
    let previous_name = field::text(&installed.spec.replaces);

    // A Subscription that kept no records before its version was rejected has none of the version to go back to.
    let mut needed = vec![installed_name];
    if subscription.rejects(installed_name) && subscription.status.previous_csv.is_some() {
        needed.push(previous_name);
    }

    let mut requeue = Requeue::OnChange;
    for csv_name in needed {
        if !context.revisions.is_whole(&owner, csv_name) && !record::save(context, subscription, csv_name).await? {
            requeue = Requeue::WithBackoff;
        }
    }

    let kept = [installed_name, previous_name, field::text(&subscription.status.current_csv)];
    context.revisions.prune(&context.client, &owner, &kept).await?;
    Ok(requeue)
}

impl Context {
    fn installed_csv(&self, subscription: &Subscription) -> Option<Arc<Csv>> {
        self.csvs.find(&subscription.metadata.namespace, subscription.status.installed_csv.as_ref()?)
    }
}
