//! What a user can do about each obstacle.

use olm_api::{
    Key,
    csv::{self, InstallModeType},
};
use olm_policy::{Obstacle, Unfitness, ownership::Holder};

use super::Site;
use crate::preview::{Arrival, Refused, Route};

pub(super) const ASK_THE_PUBLISHER: &str =
    "choose another version (--version), or ask its publisher to mend the bundle";

pub(super) fn of(obstacle: &Obstacle, site: &Site, arrival: &Arrival) -> Refused {
    let hint = match obstacle {
        Obstacle::Unfit { cause, .. } => return of_unfitness(obstacle, cause, site, arrival),

        // Their own messages give the way out.
        Obstacle::Conflict { holder: Holder::Nobody, .. } | Obstacle::DataLoss { .. } => {
            return Refused { cause: obstacle.to_string(), hint: None };
        }

        Obstacle::Conflict { key, holder, .. } if key.namespace.is_empty() => format!("uninstall {holder} first"),
        Obstacle::Conflict { holder, .. } => {
            format!("install into another namespace (-n), or uninstall {holder} first")
        }
        Obstacle::CrdIsNewer { user, .. } => format!("choose a version that is as new as that of {user} (--version)"),
        Obstacle::CrdIsShared { .. } | Obstacle::ConversionSeesAll { .. } => {
            "ask a cluster admin to give the account that right".into()
        }
        Obstacle::CrdIsOlms { .. } => ASK_THE_PUBLISHER.into(),
        Obstacle::StoredVersionRemoved { crd, version } => format!(
            "choose a version that still has {version}, or rewrite the resources and take {version} out of \
             status.storedVersions of CRD {crd}"
        ),
        Obstacle::RequiredVersionRemoved { user, .. } => format!("upgrade or uninstall {user} first"),
        Obstacle::InvalidResource { .. } => "correct or delete that resource first".into(),
        Obstacle::UnprovenSchemaChange(_) => "if that is safe for your resources, set the extension's \
                                              spec.install.preflight.crdUpgradeSafety.enforcement to None"
            .into(),
    };
    Refused::new(obstacle, hint)
}

fn of_unfitness(obstacle: &Obstacle, unfitness: &Unfitness, site: &Site, arrival: &Arrival) -> Refused {
    let hint = match unfitness {
        Unfitness::KubernetesTooOld { .. } => "upgrade Kubernetes, or choose an older version (--version)".into(),
        Unfitness::MissingApi(api) => {
            format!("first install what serves that API; `kubectl olm provides {}` looks for a package", api.kind)
        }
        Unfitness::Malformed(_) => ASK_THE_PUBLISHER.into(),
        Unfitness::InstallModes(_) => for_install_modes(&arrival.content.csv.spec, arrival.namespace()),
        Unfitness::StaticApis(_) => {
            "add its APIs to the group's annotation olm.providedAPIs, or install into another namespace (-n)".into()
        }
        Unfitness::CrdOwned { owner, .. } => format!("uninstall {owner} first"),
        Unfitness::ApisTaken(_) => match rival(site, arrival) {
            Some(rival) => {
                let cause = format!(
                    "{} in namespace {} provides the APIs of {} already, for namespaces that this would watch",
                    rival.name,
                    rival.namespace,
                    arrival.content.name()
                );
                let hint =
                    format!("watch only namespaces that {} does not (--watch), or uninstall it first", rival.name);
                return Refused::new(cause, hint);
            }
            None => "watch only namespaces that the other group does not (--watch)".into(),
        },
    };
    Refused::new(obstacle, hint)
}

/// The CSV of another namespace whose group keeps a bundle from providing its APIs.
fn rival(site: &Site, arrival: &Arrival) -> Option<Key> {
    let Route::Plan(group) = &arrival.route else { return None };
    let apis = arrival.content.csv.spec.provided();

    let intersects = |namespace: &str| {
        let mut groups = site.view.groups.iter();
        namespace != arrival.namespace()
            && groups.any(|other| other.metadata.namespace == namespace && group.intersects(other))
    };
    let mut csvs = site.view.census.csvs.iter();
    let rival = csvs.find(|csv| !csv.spec.provided().is_disjoint(&apis) && intersects(&csv.metadata.namespace))?;

    Some(rival.metadata.key())
}

/// Says what an operator can watch, and how to ask for that.
pub(crate) fn for_install_modes(spec: &csv::Spec, namespace: &str) -> String {
    let own = format!("its own namespace (--watch {namespace})");
    let modes = [
        (InstallModeType::AllNamespaces, "all namespaces (--watch all)"),
        (InstallModeType::OwnNamespace, &own),
        (InstallModeType::SingleNamespace, "one other namespace (--watch NAME)"),
        (InstallModeType::MultiNamespace, "several namespaces (--watch A,B)"),
    ];

    let supported: Vec<&str> =
        modes.into_iter().filter(|(mode, _)| spec.supports(mode.clone())).map(|(_, text)| text).collect();
    if supported.is_empty() {
        return ASK_THE_PUBLISHER.into();
    }
    format!("it can watch {}; a namespace that has an OperatorGroup keeps its targets", supported.join(", or "))
}
