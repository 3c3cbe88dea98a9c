//! Whether a bundle can run in a cluster at all. This is asked before anything of it is written.

use std::sync::Arc;

use olm_api::{ClusterExtension, Csv, Gvk, OperatorGroup, csv, extension::Enforcement, field};
use olm_catalog::lenient_version;
use olm_render::{group, serving};

use crate::update::Origin;
use crate::{
    Obstacle, Unfitness,
    census::{Census, Claimant},
};

/// What is known of the API server.
pub struct Server {
    pub version: String,
    /// The bundle's native APIs that the server lacks, and that nothing being installed provides.
    pub missing_apis: Vec<Gvk>,
}

fn unfit(bundle: &str, causes: Vec<Unfitness>) -> Vec<Obstacle> {
    causes.into_iter().map(|cause| Obstacle::Unfit { bundle: bundle.into(), cause }).collect()
}

/// What rules a bundle out under either API.
pub fn in_cluster(csv: &Csv, server: &Server) -> Vec<Obstacle> {
    let spec = &csv.spec;
    let mut causes = Vec::new();

    if lenient_version(field::text(&spec.min_kube_version)) > lenient_version(&server.version) {
        let needed = field::text(&spec.min_kube_version).into();
        causes.push(Unfitness::KubernetesTooOld { needed, actual: server.version.clone() });
    }
    causes.extend(server.missing_apis.iter().cloned().map(Unfitness::MissingApi));

    causes.extend(spec.strategy_error().map(Unfitness::Malformed));
    causes.extend(serving::webhook_fault(spec).map(|fault| Unfitness::Malformed(fault.into())));

    for hook in spec.webhookdefinitions.iter().filter(|hook| hook.type_ == csv::WebhookType::Conversion) {
        causes.extend(serving::conversion_fault(spec, hook).map(Unfitness::Malformed));
    }
    unfit(&csv.metadata.name, causes)
}

/// What keeps a CSV out of its OperatorGroup. `groups` has at least those that provide any of the CSV's APIs, and
/// `neighbours` the CSVs that will still be there once the plan is done.
pub fn in_group(
    csv: &Csv,
    own_group: &OperatorGroup,
    groups: &[Arc<OperatorGroup>],
    neighbours: &Census,
) -> Vec<Obstacle> {
    let mut causes = Vec::new();

    if let Some((_, message)) = group::mode_fault(&csv.spec, own_group) {
        causes.push(Unfitness::InstallModes(message));
    }

    let provided = group::provided(&csv.spec);
    if let group::Claim::Refused(reason, message) = group::claim(&provided, own_group, groups.iter().map(Arc::as_ref)) {
        let is_static = reason == group::STATIC;
        causes.push(if is_static { Unfitness::StaticApis(message) } else { Unfitness::ApisTaken(message) });
    }

    let claimant = Claimant::of_csv(csv);
    for other in &neighbours.csvs {
        let is_running_here =
            other.metadata.namespace == claimant.namespace && other.status.phase == Some(csv::Phase::Succeeded);

        if !is_running_here || neighbours.is_same_install(&claimant, &other.metadata.key()) {
            continue;
        }
        if let Some(crd) = csv.spec.customresourcedefinitions.owned.iter().find(|crd| other.spec.owns_crd(&crd.name)) {
            causes.push(Unfitness::CrdOwned { owner: other.metadata.name.clone(), crd: crd.name.clone() });
        }
    }
    unfit(&csv.metadata.name, causes)
}

/// Whether OLM v1's comparison of CRD schemas applies to an extension. For a bundle it does unless the spec turns it off.
///
/// For a chart the spec must turn it on. Charts are not made to pass it, and their ordinary releases often do not, as
/// when Kubernetes drops a field of pods. The check against the resources that exist applies either way.
pub fn compares_schemas(extension: &ClusterExtension, origin: Origin) -> bool {
    let preflight = extension.spec.install.as_ref().and_then(|install| install.preflight.as_ref());

    match preflight {
        Some(preflight) => preflight.crd_upgrade_safety.enforcement != Enforcement::None,
        None => origin != Origin::Chart,
    }
}

#[cfg(test)]
mod tests {
    use olm_api::labels;

    use super::*;
    use crate::samples::{self, census};

    fn said(obstacles: Vec<Obstacle>) -> String {
        obstacles.iter().map(Obstacle::to_string).collect()
    }

    fn group(namespace: &str, target: &str, provides: &str) -> OperatorGroup {
        let mut group = OperatorGroup::default();
        group.metadata.namespace = namespace.into();
        group.metadata.annotations.insert(labels::PROVIDED_APIS.into(), provides.into());
        group.status.namespaces = vec![target.into()];
        group
    }

    #[test]
    fn schemas_are_compared_for_a_bundle_by_default_and_for_a_chart_on_request() {
        let cases = [
            (None, Origin::Bundle, true),
            (None, Origin::Chart, false),
            (Some("None"), Origin::Bundle, false),
            (Some("Strict"), Origin::Chart, true),
        ];

        for (enforcement, origin, expected) in cases {
            let preflight = enforcement.map(|value| serde_json::json!({"crdUpgradeSafety": {"enforcement": value}}));
            let extension = olm_api::json::decode(&serde_json::json!({"spec": {"install": {"preflight": preflight}}}));

            assert_eq!(compares_schemas(&extension.unwrap(), origin), expected, "{enforcement:?} {origin:?}");
        }
    }

    #[test]
    fn a_bundle_needs_its_kubernetes_and_its_native_apis() {
        let route = Gvk::new("route.openshift.io", "v1", "Route");
        let cases = [
            ("", vec![], None),
            ("1.34.0", vec![], None),
            ("1.35.0", vec![], Some("its minKubeVersion is 1.35.0, and this is Kubernetes 1.34.3")),
            ("", vec![route], Some("it needs Route (route.openshift.io/v1), which the cluster does not serve")),
        ];

        for (least, missing_apis, cause) in cases {
            let mut csv = samples::csv("home", "widget", "1.0.0");
            csv.spec.min_kube_version = field::optional(least);

            let expected = cause.map(|cause| format!("widget.v1.0.0 cannot run here: {cause}")).unwrap_or_default();
            assert_eq!(said(in_cluster(&csv, &Server { version: "1.34.3".into(), missing_apis })), expected);
        }
    }

    #[test]
    fn a_csv_needs_its_install_mode_and_apis_of_its_own() {
        let old = samples::csv("home", "widget", "1.0.0");
        let new = samples::replacing(samples::csv("home", "widget", "2.0.0"), &old);
        let rival = samples::csv("home", "rival", "1.0.0");
        let api = "Widget.v1.example.com";

        let cases = [
            (group("home", "home", api), group("away", "away", api), &old, None),
            (group("home", "", api), group("away", "away", ""), &old, Some("AllNamespaces InstallModeType")),
            (group("home", "home", ""), group("away", "", api), &old, Some("intersecting operatorgroups")),
            (group("home", "home", api), group("away", "away", ""), &rival, Some("conflicting CRD owner")),
        ];

        for (own_group, other_group, neighbour, words) in cases {
            let said = said(in_group(&new, &own_group, &[other_group.into()], &census(&[neighbour], &[])));
            assert!(words.map_or(said.is_empty(), |words| said.contains(words)), "{words:?}: {said}");
        }
    }
}
