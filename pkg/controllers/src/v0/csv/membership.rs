//! The gates that a CSV passes in every phase: one OperatorGroup, fitting install modes, and APIs of its own.

use std::sync::Arc;

use anyhow::Result;
use olm_api::{Csv, OperatorGroup, csv, json, kind, labels};
use olm_render::group::{self, Claim};
use serde_json::json;

use super::Context;
use crate::cluster::index::owned_by;

type Membership = Result<Arc<OperatorGroup>, (csv::Reason, String)>;

/// Adds the finalizer and the group's annotations, and returns the CSV as it then is.
pub(super) async fn annotate(context: &Context, csv: Arc<Csv>, group: Option<&OperatorGroup>) -> Result<Arc<Csv>> {
    let mut metadata = csv.metadata.clone();
    match group {
        Some(group) => metadata.annotations.extend(group::annotations(group)),
        None => metadata
            .annotations
            .retain(|key, _| ![labels::GROUP, labels::GROUP_NAMESPACE, labels::TARGETS].contains(&key.as_str())),
    }
    if !metadata.finalizers.iter().any(|it| it == labels::CSV_FINALIZER) {
        metadata.finalizers.push(labels::CSV_FINALIZER.into());
    }
    if metadata == csv.metadata {
        return Ok(csv);
    }
    let patch = json!({"metadata": json::diff(&json::of(&csv.metadata), &json::of(&metadata))});
    Ok(Arc::new(json::decode(&context.client.patch_seen(&kind::CSV, &csv.metadata, patch).await?)?))
}

pub(super) async fn admit(context: &Context, csv: &Csv, group: Membership) -> Result<Membership> {
    let mut group = match group {
        Ok(group) => group,
        Err((reason @ csv::Reason::NoOperatorGroup, _)) => {
            return Ok(Err((reason, "csv in namespace with no operatorgroups".into())));
        }
        Err((reason, _)) => {
            return Ok(Err((
                reason,
                "csv created in namespace with multiple operatorgroups, can't pick one automatically".into(),
            )));
        }
    };
    if let Some(fault) = group::mode_fault(&csv.spec, &group) {
        return Ok(Err(fault));
    }
    let (wanted, mut turn) = (group::provided(&csv.spec), None);
    // One on its way out claims nothing, so that its group can let go of what the successor dropped.
    while !wanted.is_empty() && csv.status.phase != Some(csv::Phase::Deleting) {
        let all = context.groups_providing(&wanted);
        group = context.groups.get(&group.metadata.key()).unwrap_or(group);
        match group::claim(&wanted, &group, all.iter().map(Arc::as_ref)) {
            Claim::Held => break,
            Claim::Rewrite(_) if turn.is_none() => turn = Some(context.own.claiming.lock().await),
            Claim::Rewrite(apis) => {
                let patch =
                    json!({"metadata": {"annotations": {labels::PROVIDED_APIS: Vec::from_iter(apis).join(",")}}});
                group = Arc::new(json::decode(
                    &context.client.patch_seen(&kind::OPERATOR_GROUP, &group.metadata, patch).await?,
                )?);
            }
            Claim::Refused(reason, message) => {
                let owned = owned_by(&kind::CSV, &csv.metadata.key());
                super::installer(context, csv, &group)
                    .remove_where(&context.deployments, &owned, |deployment| deployment.is_owned_by(&csv.metadata))
                    .await?;
                return Ok(Err((reason, message)));
            }
        }
    }
    Ok(Ok(group))
}
