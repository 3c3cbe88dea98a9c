//! Works out a Demo's next status. It does no I/O, and the time is passed in.

use jiff::Timestamp;
use olm_api::{
    Condition, Conditions, Demo,
    builtin::Deployment,
    demo::{ConditionType, Generation, Reason, Status},
    field, labels,
};

/// Kubernetes counts a Deployment's rollouts in this annotation.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// What one reconcile found.
#[derive(Default)]
pub struct Findings<'a> {
    /// The condition `PrereqsSatisfied`, if the prerequisites were checked.
    pub prerequisites: Option<Condition>,
    /// The Deployment that has the operand's name.
    pub deployment: Option<&'a Deployment>,
    /// Why the operand could not be written or deleted.
    pub failure: Option<&'a str>,
}

/// It starts from the stored status, so that a condition keeps its transition time while its status stays the same.
pub fn next(demo: &Demo, findings: Findings, now: Timestamp) -> Status {
    let deployment = findings.deployment.filter(|deployment| deployment.metadata.is_owned_by(&demo.metadata));

    let mut status = demo.status.clone();
    status.observed_generation = demo.metadata.generation;
    status.ready_replicas = deployment.map_or(0, |deployment| deployment.status.ready_replicas);
    status.generations = deployment.into_iter().map(generation).collect();

    if let Some(deployment) = deployment
        && deployment.waiting_for().is_none()
    {
        // The CRD refuses a lower revision, which a Deployment has after it was deleted and created again.
        let revision = deployment.metadata.annotation(REVISION).parse().unwrap_or(0);
        status.latest_available_revision = status.latest_available_revision.max(revision);
        status.version = Some(env!("CARGO_PKG_VERSION").into());
    }

    if let Some(prerequisites) = findings.prerequisites {
        status.conditions.set_at(prerequisites, now);
    }
    status.conditions.set_at(available(deployment), now);
    status.conditions.set_at(progressing(deployment), now);
    status.conditions.set_at(degraded(deployment, findings.failure), now);
    status.conditions.set_at(upgradeable(demo), now);
    status
}

fn generation(deployment: &Deployment) -> Generation {
    let metadata = &deployment.metadata;

    Generation {
        group: "apps".into(),
        resource: "deployments".into(),
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone(),
        last_generation: metadata.generation,
        hash: field::optional(metadata.annotation(labels::FINGERPRINT)),
    }
}

fn available(deployment: Option<&Deployment>) -> Condition {
    let reason = match deployment {
        Some(deployment) if deployment.status.ready_replicas > 0 => Reason::AsExpected,
        Some(_) => Reason::NoReadyPod,
        None => Reason::NoOperand,
    };
    Condition::new(ConditionType::Available, reason == Reason::AsExpected, reason, "")
}

fn progressing(deployment: Option<&Deployment>) -> Condition {
    match deployment.and_then(Deployment::waiting_for) {
        Some(message) => Condition::new(ConditionType::Progressing, true, Reason::RollingOut, message),
        None => Condition::new(ConditionType::Progressing, false, Reason::AsExpected, ""),
    }
}

fn degraded(deployment: Option<&Deployment>, failure: Option<&str>) -> Condition {
    let stuck_rollout = deployment.filter(|deployment| deployment.is_past_deadline()).and_then(Deployment::waiting_for);

    match failure.or(stuck_rollout.as_deref()) {
        Some(message) => Condition::new(ConditionType::Degraded, true, Reason::SyncError, message),
        None => Condition::new(ConditionType::Degraded, false, Reason::AsExpected, ""),
    }
}

fn upgradeable(demo: &Demo) -> Condition {
    let overrides = demo.spec.unsupported_config_overrides.as_object();

    if overrides.is_some_and(|overrides| !overrides.is_empty()) {
        Condition::new(ConditionType::Upgradeable, false, Reason::UnsupportedConfigOverrides, "")
    } else {
        Condition::new(ConditionType::Upgradeable, true, Reason::AsExpected, "")
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::{Value, json};

    use super::*;
    use crate::demo::sample;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn deployment(owner_uid: &str, status: Value) -> Deployment {
        let metadata = json!({"ownerReferences": [{"uid": owner_uid}], "annotations": {REVISION: "2"}});
        json::decode(&json!({"metadata": metadata, "status": status})).unwrap()
    }

    fn ready(owner_uid: &str) -> Deployment {
        deployment(owner_uid, json!({"readyReplicas": 1, "conditions": [{"type": "Available", "status": "True"}]}))
    }

    fn true_conditions(status: &Status) -> Vec<&str> {
        let holding = status.conditions.iter().filter(|condition| condition.is_true());
        holding.map(|condition| condition.type_.as_str()).collect()
    }

    #[test]
    fn the_conditions_follow_the_deployment_and_the_failure() {
        let starting = deployment("web-uid", json!({}));
        let past_deadline = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
        let stuck = deployment("web-uid", json!({"conditions": [past_deadline]}));
        let cases = [
            ("no operand", None, None, vec!["Upgradeable"]),
            ("starting", Some(starting), None, vec!["Progressing", "Upgradeable"]),
            ("stuck", Some(stuck), None, vec!["Progressing", "Degraded", "Upgradeable"]),
            ("ready", Some(ready("web-uid")), None, vec!["Available", "Upgradeable"]),
            ("a write failed", Some(ready("web-uid")), Some("refused"), vec!["Available", "Degraded", "Upgradeable"]),
            ("somebody else's", Some(ready("other-uid")), None, vec!["Upgradeable"]),
        ];

        for (name, deployment, failure, expected) in cases {
            let findings = Findings { prerequisites: None, deployment: deployment.as_ref(), failure };
            let status = next(&sample(json!({})), findings, NOW);

            assert_eq!(true_conditions(&status), expected, "{name}");
            assert_eq!(status.observed_generation, 3, "{name}");
        }
    }

    #[test]
    fn overrides_make_a_demo_not_upgradeable() {
        let demo = sample(json!({"unsupportedConfigOverrides": {"greeting": "Hi"}}));

        let status = next(&demo, Findings::default(), NOW);

        assert!(status.conditions.find(ConditionType::Upgradeable).unwrap().is_false());
    }

    #[test]
    fn the_latest_available_revision_never_falls() {
        for (stored, expected) in [(1, 2), (5, 5)] {
            let mut demo = sample(json!({}));
            demo.status.latest_available_revision = stored;

            let status = next(&demo, Findings { deployment: Some(&ready("web-uid")), ..Findings::default() }, NOW);

            assert_eq!(status.latest_available_revision, expected);
        }
    }

    #[test]
    fn the_same_findings_later_give_the_same_status() {
        let mut demo = sample(json!({}));
        demo.status = next(&demo, Findings::default(), NOW);

        let later = Timestamp::from_second(60).unwrap();
        assert_eq!(next(&demo, Findings::default(), later), demo.status);
    }
}
