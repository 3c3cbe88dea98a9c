//! The steps of each recorded case, and how they are played.

use std::collections::BTreeSet;

use olm_api::{Json, Key, json, kind::*};
use olm_test::{ControlPlane, registry::Files};
use serde_json::Value;

use super::compare::wait_matching;
use super::files::{first_manifest, inputs, numbered, objects_in, read_stage, stages};
use crate::corpus::through_subscriptions::clean_up;
use crate::support::objects::name_of;
use crate::support::subscriptions::approve;
use crate::support::waits::wait_until;
use Step::*;

pub struct Case {
    /// The name of its folder.
    pub name: &'static str,
    steps: &'static [Step],
}

enum Step {
    /// Applies each input up to this number that has not yet been applied.
    ApplyUpTo(u32),
    ApprovePlans,
    CompareWithStage(u32),
    /// Stands in for a stage that shows a defect of upstream's, and waits for what is right. It is given the inputs.
    ExpectInstead(fn(&ControlPlane, &Files)),
    /// Goes on with case 11, which uninstalls the operator of case 4.
    Uninstall,
}

pub const CASES: [Case; 10] = [
    Case { name: "01-own-namespace", steps: &[ApplyUpTo(4), CompareWithStage(1)] },
    Case { name: "02-all-namespaces", steps: &[ApplyUpTo(9), CompareWithStage(1)] },
    Case {
        name: "03-multi-namespace",
        steps: &[ApplyUpTo(4), CompareWithStage(1), ApplyUpTo(5), ExpectInstead(former_target_loses_its_copy)],
    },
    Case {
        name: "04-webhooks",
        steps: &[ApplyUpTo(4), CompareWithStage(1), ApplyUpTo(5), CompareWithStage(2), Uninstall],
    },
    Case { name: "05-apiservice", steps: &[ApplyUpTo(9), CompareWithStage(1)] },
    Case { name: "06-dependencies", steps: &[ApplyUpTo(9), CompareWithStage(1)] },
    Case {
        name: "07-subscription-config",
        steps: &[ApplyUpTo(4), ExpectInstead(subscriptions_volume_wins), ApplyUpTo(9), CompareWithStage(3)],
    },
    Case {
        name: "08-manual-approval",
        steps: &[
            ApplyUpTo(4),
            CompareWithStage(1),
            ApprovePlans,
            CompareWithStage(2),
            ApplyUpTo(5),
            CompareWithStage(3),
            ApprovePlans,
            CompareWithStage(4),
        ],
    },
    Case {
        name: "09-scoped-service-account",
        steps: &[ApplyUpTo(4), ExpectInstead(plan_waits_for_rights), ApplyUpTo(5), CompareWithStage(2)],
    },
    Case { name: "10-configmap-catalog", steps: &[ApplyUpTo(9), CompareWithStage(1)] },
];

/// Plays a case, and cleans up after it. Returns a report for each stage that did not match.
pub fn replay(cluster: &ControlPlane, case: &Case) -> Vec<String> {
    let inputs = inputs(case.name);
    let stages = stages(case.name);
    let mut unapplied = inputs.clone();
    let mut reports = Vec::new();

    for step in case.steps {
        match step {
            ApplyUpTo(last) => apply_up_to(cluster, &mut unapplied, *last),
            ApprovePlans => {
                for plan in cluster.list(&INSTALL_PLAN, "", "") {
                    approve(cluster, &name_of(&plan));
                }
            }
            CompareWithStage(number) => {
                let stage = objects_in(numbered(&stages, &number.to_string()));
                if let Err(differences) = wait_matching(cluster, &stage) {
                    reports.push(format!("== {}, stage {number}\n{differences}", case.name));
                }
            }
            ExpectInstead(wait_for_right_result) => wait_for_right_result(cluster, &inputs),
            Uninstall => reports.extend(uninstall(cluster)),
        }
    }

    remove_operators_and_catalogs(cluster);
    reports
}

fn apply_up_to(cluster: &ControlPlane, unapplied: &mut Files, last: u32) {
    let due = unapplied.extract_if(.., |file_name, _| input_number(file_name).is_some_and(|number| number <= last));

    for (_, text) in due {
        cluster.apply_file(str::from_utf8(&text).unwrap());
    }
}

/// The number of a manifest among a case's inputs. The files of its catalog and bundles have none.
fn input_number(file_name: &str) -> Option<u32> {
    file_name.get(..2)?.parse().ok()
}

fn remove_operators_and_catalogs(cluster: &ControlPlane) {
    let subscriptions = cluster.list(&SUBSCRIPTION, "", "");
    let namespaces: BTreeSet<_> = subscriptions.iter().map(|subscription| Key::of(subscription).namespace).collect();
    for namespace in namespaces {
        clean_up(cluster, &namespace);
    }

    for source in cluster.list(&CATALOG_SOURCE, "olm", "") {
        cluster.delete(&CATALOG_SOURCE, &name_of(&source));
    }
}

/// Input 5 takes a namespace out of an OperatorGroup's selector.
fn former_target_loses_its_copy(cluster: &ControlPlane, inputs: &Files) {
    let former_target = Key::of(&first_manifest(numbered(inputs, "05"))).name;
    let groups = cluster.list(&OPERATOR_GROUP, "", "");
    let group = groups.iter().find(|group| group["spec"]["selector"].is_object()).unwrap();

    let copies = format!("olm.copiedFrom={}", Key::of(group).namespace);
    wait_until("the copy is gone", || cluster.list(&CSV, &former_target, &copies).is_empty());
}

/// The Subscription of input 4 and its operator each have a volume named `both`.
fn subscriptions_volume_wins(cluster: &ControlPlane, inputs: &Files) {
    let subscription = first_manifest(numbered(inputs, "04"));
    let configured = subscription.list("/spec/config/volumes").iter().find(|volume| volume["name"] == "both").unwrap();

    cluster.wait_until(&DEPLOYMENT, &format!("{}-operator", name_of(&subscription)), |deployment| {
        deployment.list("/spec/template/spec/volumes").iter().any(|volume| json::covers(volume, configured))
    });
}

/// The Subscription of input 4 is installed by a ServiceAccount that has no rights yet.
fn plan_waits_for_rights(cluster: &ControlPlane, inputs: &Files) {
    let subscription = first_manifest(numbered(inputs, "04"));
    cluster.wait_condition(&SUBSCRIPTION, &name_of(&subscription), "InstallPlanPending", "forbidden");
}

/// Deletes the Subscription and then the CSV. What upstream removed must go, and what it left must stay.
fn uninstall(cluster: &ControlPlane) -> Vec<String> {
    let without_subscription = read_stage("11-uninstall", "1-subscription-deleted");
    let without_csv = without_leaks(read_stage("11-uninstall", "2-csv-deleted"));
    let mut reports = Vec::new();
    let mut compare_with = |stage: &[Value]| {
        if let Err(differences) = wait_matching(cluster, stage) {
            reports.push(format!("== 11-uninstall\n{differences}"));
        }
    };

    cluster.delete(&SUBSCRIPTION, "hooks/easel");
    compare_with(&without_subscription);

    cluster.delete(&CSV, "hooks/easel.v1.1.0");
    for object in &without_subscription {
        let stays = without_csv.iter().any(|kept| kept["metadata"]["uid"] == object["metadata"]["uid"]);
        if !stays {
            let kind = cluster.kind(object.text("/apiVersion"), object.text("/kind"));
            cluster.wait_gone(&kind, &name_of(object));
        }
    }
    assert!(cluster.list(&VALIDATING_WEBHOOK, "", "olm.owner").is_empty());
    assert!(cluster.list(&MUTATING_WEBHOOK, "", "olm.owner").is_empty());
    compare_with(&without_csv);

    reports
}

/// Takes out what upstream wrongly leaves: its binding in `kube-system`, and the group's rules for the operator's API.
fn without_leaks(mut objects: Vec<Value>) -> Vec<Value> {
    objects.retain(|object| object["metadata"]["namespace"] != "kube-system");

    for object in &mut objects {
        if object.text("/metadata/name").starts_with("olm.og.") {
            object.unset("rules");
        }
    }
    objects
}
