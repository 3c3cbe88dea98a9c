//! The gates that a CSV passes in every phase: one OperatorGroup, fitting install modes, and APIs of its own.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use olm_api::{
    Csv, OperatorGroup,
    csv::{Phase, Reason},
    json, kind, labels,
};
use olm_policy::csv::NextPhase;
use olm_render::group::{self, Claim};
use serde_json::json;

use super::{Context, deployments};
use crate::{
    apply::{self, Precondition},
    cluster::NoUsableGroup,
};

pub(super) enum Admission {
    /// The CSV is a member of this group, which lists its APIs as provided.
    Member(Arc<OperatorGroup>),
    /// It is no member, and fails as given.
    Refused(NextPhase),
}

fn refused(reason: Reason, message: impl Into<String>) -> Admission {
    Admission::Refused(NextPhase::new(Phase::Failed, reason, message))
}

/// Adds the finalizer and the group's annotations, and returns the CSV as it then is.
pub(super) async fn annotate(context: &Context, csv: Arc<Csv>, group: Option<&OperatorGroup>) -> Result<Arc<Csv>> {
    let mut metadata = csv.metadata.clone();

    if let Some(group) = group {
        metadata.annotations.extend(group::annotations(group));
    } else {
        for annotation in [labels::GROUP, labels::GROUP_NAMESPACE, labels::TARGETS] {
            metadata.annotations.remove(annotation);
        }
    }
    if !metadata.finalizers.iter().any(|finalizer| finalizer == labels::CSV_FINALIZER) {
        metadata.finalizers.push(labels::CSV_FINALIZER.into());
    }

    if metadata == csv.metadata {
        return Ok(csv);
    }

    let patch = json!({"metadata": json::diff(&json::of(&csv.metadata), &json::of(&metadata))});
    match apply::amend(&context.client, &kind::CSV, &csv.metadata, patch, Precondition::Unchanged).await? {
        Some(patched) => Ok(Arc::new(json::decode(&patched)?)),
        // The Deployments are rendered from these annotations, and must not follow whoever keeps changing them.
        None => Ok(Arc::new(Csv { metadata, ..Csv::clone(&csv) })),
    }
}

pub(super) async fn admit(
    context: &Context,
    csv: &Csv,
    group: Result<Arc<OperatorGroup>, NoUsableGroup>,
) -> Result<Admission> {
    let group = match group {
        Ok(group) => group,
        Err(error) => return Ok(without_group(error)),
    };

    if let Some((reason, message)) = group::mode_fault(&csv.spec, &group) {
        return Ok(refused(reason, message));
    }

    // A CSV on its way out claims nothing, so that its group can let go of what the successor dropped.
    let apis = group::provided(&csv.spec);
    if apis.is_empty() || csv.status.phase == Some(Phase::Deleting) {
        return Ok(Admission::Member(group));
    }
    claim_apis(context, csv, group, &apis).await
}

fn without_group(error: NoUsableGroup) -> Admission {
    let message = match error {
        NoUsableGroup::Missing => "csv in namespace with no operatorgroups",
        NoUsableGroup::TooMany { .. } => {
            "csv created in namespace with multiple operatorgroups, can't pick one automatically"
        }
    };
    refused(error.reason(), message)
}

/// Makes the group list the CSV's APIs as provided. If it cannot, the operator is stopped.
async fn claim_apis(
    context: &Context,
    csv: &Csv,
    mut group: Arc<OperatorGroup>,
    apis: &BTreeSet<String>,
) -> Result<Admission> {
    // Most reconciles change nothing, so the lock is taken only once a write seems needed. The question is then asked
    // again, since another CSV may have claimed the API meanwhile.
    let mut lock = None;

    loop {
        let providers = context.groups.providing(apis);
        if let Some(latest) = context.groups.get(&group.metadata.key()) {
            group = latest;
        }

        match group::claim(apis, &group, providers.iter().map(Arc::as_ref)) {
            Claim::Held => return Ok(Admission::Member(group)),
            Claim::Rewrite(_) if lock.is_none() => lock = Some(context.claiming.lock().await),
            Claim::Rewrite(provided) => match set_provided_apis(context, &group, provided).await? {
                Some(patched) => group = patched,
                None => return Ok(Admission::Member(group)),
            },
            Claim::Refused(reason, message) => {
                deployments::remove_all(context, &context.installer(csv, &group), csv).await?;
                return Ok(refused(reason, message));
            }
        }
    }
}

/// `None` if the write was put off, because somebody keeps undoing it. The APIs are the group's all the same.
async fn set_provided_apis(
    context: &Context,
    group: &OperatorGroup,
    apis: BTreeSet<String>,
) -> Result<Option<Arc<OperatorGroup>>> {
    let patch = json!({"metadata": {"annotations": {labels::PROVIDED_APIS: Vec::from_iter(apis).join(",")}}});
    let patched =
        apply::amend(&context.client, &kind::OPERATOR_GROUP, &group.metadata, patch, Precondition::Unchanged).await?;

    Ok(patched.as_ref().map(json::decode).transpose()?.map(Arc::new))
}
