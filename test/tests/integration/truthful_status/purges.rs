//! A purge that has to wait for a finalizer.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use olm_api::kind::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::objects::widget_kind;
use crate::support::subscriptions::install_with_spec;

#[test]
fn a_purge_takes_dependants_first_names_what_it_waits_for_and_stops_when_interrupted() {
    let cluster = shared_cluster();
    let [sample] = versions("ordered");
    let subscription = install_with_spec(cluster, &sample, json!({}));

    // By name, the broker would go first.
    let widgets = widget_kind(cluster, "ordered");
    let metadata = json!({"labels": {"example.com/broker": "broker"}, "finalizers": ["example.com/drain"]});
    cluster.apply(&widgets, "ordered/broker", json!({}));
    cluster.apply(&widgets, "ordered/queue", json!({"metadata": metadata}));

    let mut purge = cluster.client("uninstall ordered -n ordered --purge -y").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(purge.stderr.take().unwrap()).lines().map(Result::unwrap);
    let waiting = lines.find(|line| line.starts_with("Waiting"));
    assert_eq!(
        waiting.unwrap(),
        "Waiting for Widget ordered/queue to go, which the finalizer example.com/drain holds."
    );

    kill_process(Pid::from_child(&purge), Signal::INT).unwrap();
    assert_eq!(purge.wait().unwrap().code(), Some(130));

    cluster.patch(&widgets, "ordered/queue", json!({"metadata": {"finalizers": null}}));
    cluster.wait_gone(&widgets, "ordered/queue");
    assert!(cluster.get(&widgets, "ordered/broker").is_object());
    assert!(cluster.get(&SUBSCRIPTION, &subscription).is_object());

    cluster.olm_ok("uninstall ordered -n ordered --purge -y");
    assert!(cluster.get(&CRD, "widgets.ordered.example.com").is_null());
}
