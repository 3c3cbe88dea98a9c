//! A scoped install changes no CRD but its own, and sees no value that its account cannot read.

use olm_api::kind::*;
use olm_test::sample::Sample;
use serde_json::json;

use super::{Api, Operator, with_fields};
use crate::support::objects::make_admin;

/// An operator whose group's account may do anything within its namespace, and nothing outside.
fn tenant(stem: &str) -> Operator<'static> {
    let tenant = Operator::new(Api::V0, stem);
    let cluster = tenant.cluster;

    cluster.apply(&SERVICE_ACCOUNT, &tenant.own("installer"), json!({}));
    cluster.patch(&OPERATOR_GROUP, &tenant.own("group"), json!({"spec": {"serviceAccountName": "installer"}}));
    make_admin(cluster, &tenant.name, "installer");
    tenant
}

fn with_password(bundle: Sample) -> Sample {
    with_fields(bundle, json!({"password": {"type": "string"}}))
}

#[test]
fn a_tenant_that_ships_anothers_crd_neither_changes_it_nor_learns_its_values() {
    let victim = Operator::new(Api::V0, "victim");
    let cluster = victim.cluster;
    victim.install(&with_password(victim.bundle(1)), "Ignore");
    cluster.apply(&victim.widgets(), &victim.own("database"), json!({"spec": {"password": "hunter2"}}));
    let before = cluster.get(&CRD, &victim.crd());

    // A schema that refuses the value would have it quoted in the plan's error.
    let probe = with_fields(victim.bundle(9), json!({"password": {"type": "string", "enum": ["guess"]}}));
    let prober = tenant("prober");
    let mut bundle = prober.bundle(1);
    bundle.objects.push(probe.objects[0].clone());
    prober.install(&bundle, "Ignore");

    let wider = with_fields(victim.bundle(9), json!({"password": {"type": "string"}, "more": {"type": "string"}}));
    let mut upgrade = prober.bundle(2);
    upgrade.objects.push(wider.objects[0].clone());
    prober.offer(&[&bundle, &upgrade]);
    prober.wait_held("is not this install's alone");

    assert_eq!(cluster.get(&CRD, &victim.crd()), before);
}

#[test]
fn a_tenant_neither_sees_nor_gives_up_the_values_that_others_keep_in_its_own_crd() {
    let owner = tenant("crd-owner");
    let cluster = owner.cluster;
    let first = with_password(owner.bundle(1));

    owner.install(&first, "Ignore");
    let widget = cluster.apply(&owner.widgets(), "default/database", json!({"spec": {"password": "hunter2"}}));

    let dropping = owner.bundle(2);
    owner.annotate("olm.operatorframework.io/accept-data-loss", dropping.name());
    owner.offer(&[&first, &dropping]);
    let held = owner.wait_held("whose loss it cannot accept");

    let refusing = with_fields(owner.bundle(3), json!({"password": {"type": "string", "enum": ["guess"]}}));
    owner.offer(&[&first, &refusing]);
    let failed = cluster.wait_condition(&SUBSCRIPTION, &owner.own(&owner.name), "InstallPlanFailed", "too restrictive");

    for message in [held, failed] {
        assert!(!message.contains("hunter2") && !message.contains("database"), "{message}");
    }
    assert_eq!(cluster.get(&owner.widgets(), "default/database"), widget);
}

#[test]
fn a_tenant_cannot_have_other_namespaces_resources_sent_to_its_webhook() {
    let eavesdropper = tenant("eavesdropper");
    let mut bundle = eavesdropper.bundle(1);

    let service = json!({"namespace": eavesdropper.name, "name": "listener"});
    let webhook = json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
    bundle.objects[0]["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});

    eavesdropper.offer(&[&bundle]);
    eavesdropper.ask("Ignore");

    eavesdropper.wait_held("a conversion webhook sees every resource");
    assert!(eavesdropper.cluster.get(&CRD, &eavesdropper.crd()).is_null());
}
