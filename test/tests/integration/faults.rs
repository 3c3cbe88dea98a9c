//! Each scenario must end as it does in a clean run, whatever goes wrong on the way. `make test-faults` runs them all.

mod outages;
mod races;

use crate::extensions::{extend, serve};
use crate::migration::{identities, trust_catalog};
use crate::upgrades::{brisk_rollback, unpullable};
use crate::webhooks::hooked;
use crate::{offer, versions};
use olm_api::Json;
use olm_api::kind::*;
use olm_test::ControlPlane;
use olm_test::eventually;
use olm_test::proxy::{Fault, Proxy};
use olm_test::sample::Sample;
use serde_json::Value;
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Instant;

/// Takes a name for its namespace and package, and a function to call where the faults are to begin.
type Scenario = fn(&ControlPlane, &str, &(dyn Fn() + Sync));

fn samples(name: &str) -> [Sample; 2] {
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]);
    let permissions =
        json!({"install": {"spec": {"clusterPermissions": [{"serviceAccountName": name, "rules": rules}]}}});
    versions(name).map(|it| {
        let mut it =
            hooked(it).with(permissions.clone()).shipping("v1", "ConfigMap", "own", json!({"data": {"a": "1"}}));
        it.csv["spec"]["webhookdefinitions"][0]["generateName"] = format!("{name}.example.com").into();
        it
    })
}

/// Installs the first sample, and gives it a resource.
fn running(it: &ControlPlane, name: &str, spec: Value) -> olm_api::Kind {
    offer(it, name, &[&samples(name)[0]]);
    it.subscribe(name, name, spec);
    it.wait_condition(&SUBSCRIPTION, &format!("{name}/{name}"), "Ready", "is running");
    let widget = it.kind(&format!("{name}.example.com/v1"), "Widget");
    it.apply(&widget, &format!("{name}/data"), json!({"spec": {"size": 1}}));
    widget
}

fn install(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    begin();
    running(it, name, json!({}));
}

fn upgrade(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    running(it, name, json!({}));
    begin();
    it.registry.publish(name, &samples(name).each_ref());
    it.wait_condition(&SUBSCRIPTION, &format!("{name}/{name}"), "Ready", "v2.0.0 is running");
}

fn rotation(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    running(it, name, json!({}));
    begin();
    let csv = format!("{name}/{name}.v1.0.0");
    it.patch_status(&CSV, &csv, json!({"certsRotateAt": "2000-01-01T00:00:00Z"}));
    it.wait_until(&CSV, &csv, |it| it.text("/status/certsRotateAt") > "2020" && it["status"]["phase"] == "Succeeded");
}

fn uninstall(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    running(it, name, json!({}));
    begin();
    it.olm_ok(&format!("uninstall {name} -y"));
}

fn rollback(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    let [a, b] = samples(name);
    running(it, name, brisk_rollback());
    begin();
    it.registry.publish(name, &[&a, &unpullable(b)]);
    it.wait_condition(&SUBSCRIPTION, &format!("{name}/{name}"), "Stalled", "v1.0.0 is running, because");
}

fn migration(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    let kinds = [running(it, name, json!({})), POD, SERVICE_ACCOUNT, SECRET];
    let before = identities(it, name, &kinds);
    it.wait_packages();
    trust_catalog(it, name);
    begin();
    // The client may find the package server gone, and is then run again, as its user would.
    for (words, is_extension) in [("", true), (" --revert", false)] {
        eventually(|| {
            Some(it.olm(&format!("migrate {name} -y --timeout 3m{words}")))
                .filter(|it| it.0 != 0)
                .map_or(Ok(()), |it| Err(it.2))
        });
        assert_eq!(
            (it.get(&CLUSTER_EXTENSION, name).is_object(), identities(it, name, &kinds)),
            (is_extension, before.clone())
        );
    }
}

fn extension(it: &ControlPlane, name: &str, begin: &(dyn Fn() + Sync)) {
    it.apply(&NAMESPACE, name, json!({}));
    serve(it, name, &it.registry.push_bundles(name, &samples(name).map(|it| it.files())));
    begin();
    for version in ["1.0.0", "2.0.0"] {
        extend(it, name, json!({"version": version}), json!({}));
        it.wait(&CLUSTER_EXTENSION, name, "/status/install/bundle/version", version);
        it.apply(&it.kind(&format!("{name}.example.com/v1"), "Widget"), &format!("{name}/data"), json!({}));
    }
}

/// Everything that bears a run's name, with its owners, its state and how often its pods were rolled.
fn end_state(it: &ControlPlane, name: &str) -> Vec<String> {
    let namespaced = [
        SUBSCRIPTION,
        INSTALL_PLAN,
        CSV,
        OPERATOR_CONDITION,
        DEPLOYMENT,
        POD,
        SERVICE,
        SECRET,
        CONFIG_MAP,
        SERVICE_ACCOUNT,
        ROLE,
        ROLE_BINDING,
    ];
    let others = [
        CRD,
        CLUSTER_ROLE,
        CLUSTER_ROLE_BINDING,
        VALIDATING_WEBHOOK,
        CLUSTER_EXTENSION,
        it.kind(&format!("{name}.example.com/v1"), "Widget"),
    ];
    let describe = |kind: &olm_api::Kind, object: &Value| {
        let named = |it: &Value| {
            let shown = Some(it.text("/generateName")).filter(|it| !it.is_empty()).unwrap_or(it.text("/name"));
            shown
                .replace(name, "NAME")
                .split('-')
                .filter(|part| part.len() < 8 || !part.chars().all(char::is_alphanumeric))
                .collect::<Vec<_>>()
                .join("-")
        };
        let owners: BTreeSet<_> = object.list("/metadata/ownerReferences").iter().map(named).collect();
        let facts = [
            "/metadata/labels/olm.owner",
            "/status/phase",
            "/status/installedCSV",
            "/spec/clusterServiceVersionNames/0",
            "/metadata/annotations/deployment.kubernetes.io~1revision",
            "/spec/containers/0/image",
        ];
        format!(
            "{} {} {owners:?} {}",
            kind.kind,
            named(&object["metadata"]),
            facts.map(|it| object.text(it)).join(" ").replace(name, "NAME")
        )
    };
    let of = |kind: &olm_api::Kind| {
        it.list(kind, "", "")
            .iter()
            .filter(|it| it["metadata"].to_string().contains(name))
            .map(|it| describe(kind, it))
            .collect::<Vec<_>>()
    };
    let mut all: Vec<_> = namespaced.iter().chain(&others).flat_map(of).collect();
    all.sort();
    all
}

/// Runs a scenario clean, and then under each fault with its seed.
fn survives(it: &ControlPlane, label: &str, scenario: Scenario, faults: &[(Fault, u64)]) {
    let (proxy, mut clean) = (Proxy::start(it), None::<Vec<String>>);
    let ports = [(); 2].map(|()| olm_test::free_port());
    let flags = [
        "--advertise-address=127.0.0.1",
        "--controllers=*,-demo",
        &format!("--package-server-port={}", ports[0]),
        &format!("--catalog-server-port={}", ports[1]),
    ];
    for (index, (fault, seed)) in [(Fault::None, 0)].iter().chain(faults).enumerate() {
        let name = format!("{label}{index:02}");
        proxy.supervise(it, &flags, || {
            scenario(it, &name, &|| {
                proxy.wait_quiet();
                proxy.inject(*fault, *seed);
            });
            proxy.wait_quiet();
            let injected = proxy.inject(Fault::None, 0);
            println!("{name}: {fault:?} with seed {seed}: {injected} faults");
            assert_eq!(injected > 0, *fault != Fault::None);
            // Garbage collection takes its own time.
            let mut last = (Vec::new(), Instant::now());
            eventually(|| {
                let now = end_state(it, &name);
                let Some(clean) = &clean else {
                    last = if now == last.0 { (now, last.1) } else { (now, Instant::now()) };
                    return (last.1.elapsed().as_secs() >= 3).then_some(()).ok_or("it is still changing".into());
                };
                let only = |a: &[String], b: &[String]| {
                    a.iter()
                        .filter(|line| {
                            a.iter().filter(|it| it == line).count() != b.iter().filter(|it| it == line).count()
                        })
                        .cloned()
                        .collect::<Vec<_>>()
                };
                (now == *clean).then_some(()).ok_or_else(|| {
                    format!("{name} has {:#?} in the place of {:#?}", only(&now, clean), only(clean, &now))
                })
            });
            assert!(clean.get_or_insert(last.0).iter().any(|it| it.starts_with("Widget data")));
            proxy.wait_quiet();
        });
        let written = proxy.writes().len();
        proxy.supervise(it, &flags, || {
            it.wait_packages();
            proxy.wait_quiet();
        });
        assert_eq!(proxy.writes()[written..], [""; 0], "a restart after {name}");
    }
}

/// A restart takes seconds on a busy machine, so the long scenarios are killed at some of their writes only.
#[test]
fn a_sample_of_faults_changes_no_outcome() {
    let it = ControlPlane::start();
    survives(
        &it,
        "up",
        upgrade,
        &[(Fault::Kill(4), 0), (Fault::Errors, 1), (Fault::Watches, 1), (Fault::LostReplies, 1)],
    );
    survives(&it, "ro", rotation, &[(Fault::Kill(1), 0)]);
    survives(&it, "mi", migration, &[(Fault::Kill(9), 0)]);
}

fn every_fault() -> Vec<(Fault, u64)> {
    let seeded = [1, 2]
        .into_iter()
        .flat_map(|seed| [Fault::Errors, Fault::Watches, Fault::LostReplies].map(|fault| (fault, seed)));
    [1, 2, 3].map(|stride| (Fault::Kill(stride), 0)).into_iter().chain(seeded).collect()
}

macro_rules! under_every_fault {
    ($($test:ident $scenario:ident,)*) => {$(
        #[test]
        #[ignore = "long: make test-faults"]
        fn $test() {
            survives(&ControlPlane::start(), "run", $scenario, &every_fault());
        }
    )*};
}

under_every_fault! {
    an_install_survives install,
    an_upgrade_with_webhooks_survives upgrade,
    an_uninstall_survives uninstall,
    a_rollback_survives rollback,
    a_rotation_survives rotation,
    an_extension_and_its_upgrade_survive extension,
    a_migration_and_its_revert_survive migration,
}

macro_rules! takeover_under {
    ($($test:ident $fault:expr,)*) => {$(
        #[test]
        #[ignore = "long, and needs the recordings: make test-faults"]
        fn $test() {
            crate::corpus::takeover::take_over_twice($fault);
        }
    )*};
}

takeover_under! {
    a_takeover_survives_kills Fault::Kill(1),
    a_takeover_survives_errors Fault::Errors,
    a_takeover_survives_bad_watches Fault::Watches,
    a_takeover_survives_lost_replies Fault::LostReplies,
}
