use olm_api::extension::{ADOPTS, HANDS_OVER};
use serde_json::json;

use super::*;
use crate::samples::{self, census, extension_claimant, labelled_for_csv, labelled_for_extension, with_metadata};

const SHIPPED: &str = "shipped";
const OTHER: &str = "other";

/// The claim on an object that holds `value`, when the bundle ships [`SHIPPED`]. An error is the holder.
fn decide(claimant: &Claimant, kind: &Kind, metadata: &Value, value: &str, census: &Census) -> Result<Claim, Holder> {
    let live = with_metadata(json!({"metadata": {"name": "thing"}, "data": {"key": value}}), metadata);
    let wanted = json!({"data": {"key": SHIPPED}});

    claim(claimant, kind, &live, &wanted, census).map_err(|obstacle| match obstacle {
        Obstacle::Conflict { holder, .. } => holder,
        other => panic!("{other}"),
    })
}

#[test]
fn both_apis_treat_an_object_that_no_install_holds_alike() {
    let csv = samples::csv("home", "own", "1.0.0");
    let extension = samples::extension("own");

    let unmarked = json!({});
    let replaceable = json!({"annotations": {labels::REPLACEABLE: "true"}});
    let managed = json!({"labels": labels::managed()});
    let restored = json!({"labels": {labels::MANAGED: "true", "operators.coreos.com/own.home": ""}});
    let of_a_gone_csv = labelled_for_csv(&samples::csv("home", "gone", "1.0.0"));
    let of_a_catalog = json!({"labels": labels::managed(), "ownerReferences": [{"kind": "CatalogSource"}]});
    let from_upstream = json!({"managedFields": [{"manager": "catalog"}]});

    let cases = [
        (kind::CONFIG_MAP, &unmarked, OTHER, Err(Holder::Nobody)),
        (kind::CLUSTER_ROLE, &unmarked, OTHER, Err(Holder::Nobody)),
        (kind::CONFIG_MAP, &unmarked, SHIPPED, Ok(Claim::UseAsIs)),
        (kind::DEPLOYMENT, &unmarked, SHIPPED, Err(Holder::Nobody)),
        (kind::SERVICE_ACCOUNT, &unmarked, OTHER, Ok(Claim::UseAsIs)),
        (kind::SERVICE_ACCOUNT, &managed, OTHER, Ok(Claim::UseAsIs)),
        (kind::SERVICE_ACCOUNT, &restored, OTHER, Ok(Claim::Own)),
        (kind::SECRET, &replaceable, OTHER, Ok(Claim::Replace)),
        (kind::SECRET, &managed, OTHER, Ok(Claim::Own)),
        (kind::SECRET, &of_a_gone_csv, OTHER, Ok(Claim::Own)),
        (kind::CONFIG_MAP, &of_a_catalog, OTHER, Err(Holder::Nobody)),
        (kind::CLUSTER_ROLE, &managed, OTHER, Ok(Claim::Update)),
        (kind::CLUSTER_ROLE, &from_upstream, OTHER, Ok(Claim::Update)),
        (kind::API_SERVICE, &managed, SHIPPED, Err(Holder::Nobody)),
    ];

    for claimant in [Claimant::of_csv(&csv), extension_claimant(&extension)] {
        for (kind, metadata, value, expected) in &cases {
            let decided = decide(&claimant, kind, metadata, value, &Census::default());
            assert_eq!(decided, *expected, "{} with {metadata} for {:?}", kind.kind, claimant.api);
        }
    }
}

#[test]
fn a_csv_inherits_from_its_chain_and_shares_with_other_operators() {
    let first = samples::csv("home", "own", "1.0.0");
    let second = samples::replacing(samples::csv("home", "own", "2.0.0"), &first);
    let third = samples::replacing(samples::csv("home", "own", "3.0.0"), &second);
    let neighbour = samples::csv("home", "neighbour", "1.0.0");
    let extension = samples::extension("extension");
    let census = census(&[&first, &second, &neighbour], &[&extension]);

    let of_extension = labelled_for_extension(&extension);
    let extension_holds = Err(Holder::Extension("extension".into()));

    let cases = [
        (&third, kind::DEPLOYMENT, labelled_for_csv(&first), OTHER, Ok(Claim::Own)),
        (&first, kind::DEPLOYMENT, labelled_for_csv(&second), OTHER, Ok(Claim::Own)),
        (&third, kind::CONFIG_MAP, labelled_for_csv(&neighbour), OTHER, Ok(Claim::Share)),
        (&third, kind::DEPLOYMENT, labelled_for_csv(&neighbour), OTHER, Err(Holder::Csv(neighbour.metadata.key()))),
        (&third, kind::CONFIG_MAP, of_extension.clone(), SHIPPED, Ok(Claim::Share)),
        (&third, kind::CONFIG_MAP, of_extension.clone(), OTHER, extension_holds.clone()),
        (&third, kind::CRD, of_extension.clone(), SHIPPED, extension_holds),
        (&third, kind::SERVICE_ACCOUNT, of_extension, OTHER, Ok(Claim::UseAsIs)),
    ];

    for (csv, kind, metadata, value, expected) in cases {
        let decided = decide(&Claimant::of_csv(csv), &kind, &metadata, value, &census);
        assert_eq!(decided, expected, "{} with {metadata}", kind.kind);
    }
}

#[test]
fn only_a_migration_moves_an_object_between_the_apis() {
    let csv = samples::csv("home", "own", "1.0.0");
    let plain = samples::extension("own");

    let mut adopting = plain.clone();
    adopting.metadata.annotations.insert(ADOPTS.into(), csv.metadata.name.clone());
    let mut handing_over = plain.clone();
    handing_over.metadata.annotations.insert(HANDS_OVER.into(), "true".into());

    let to_extension = |extension| {
        let census = census(&[&csv], &[extension]);
        decide(&extension_claimant(extension), &kind::DEPLOYMENT, &labelled_for_csv(&csv), OTHER, &census)
    };
    assert_eq!(to_extension(&adopting), Ok(Claim::Own));
    assert_eq!(to_extension(&plain), Err(Holder::Csv(csv.metadata.key())));

    let to_csv = |extension| {
        let census = census(&[&csv], &[extension]);
        decide(&Claimant::of_csv(&csv), &kind::DEPLOYMENT, &labelled_for_extension(extension), OTHER, &census)
    };
    assert_eq!(to_csv(&handing_over), Ok(Claim::Own));
    assert_eq!(to_csv(&plain), Err(Holder::Extension("own".into())));
}

#[test]
fn a_users_crd_is_used_only_if_it_has_all_that_the_shipped_one_has() {
    let claimant = Claimant::of_csv(&samples::csv("home", "own", "1.0.0"));
    let shipped = samples::crd(&["v1"], &["size"]);
    let is_usable = |live: Value| claim(&claimant, &kind::CRD, &live, &shipped, &Census::default()).ok();

    assert_eq!(is_usable(samples::crd(&["v1"], &["size"])), Some(Claim::UseAsIs));
    assert_eq!(is_usable(samples::crd(&["v1", "v2"], &["size", "colour"])), Some(Claim::UseAsIs));
    assert_eq!(is_usable(samples::crd(&["v1"], &["colour"])), None);
    assert_eq!(is_usable(samples::crd(&["v2"], &["size"])), None);
}

#[test]
fn an_object_is_shared_with_the_same_version_once_every_other_install_has_reached_it() {
    let own = samples::csv("first", "db", "2.0.0");
    let behind = samples::csv("second", "db", "1.0.0");
    let level = samples::csv("second", "db", "2.0.0");
    let ahead = samples::csv("second", "db", "3.0.0");
    let stranger = samples::csv("second", "cache", "2.0.0");
    let cases = [
        (vec![&level], true),
        (vec![&behind, &level], true),
        (vec![&behind], false),
        (vec![&level, &ahead], false),
        (vec![&stranger], false),
    ];

    for (others, expected) in cases {
        let object = Meta::of(&json!({"metadata": samples::brought_by(&others)}));
        let found = is_shared_only_with_same_version(&Claimant::of_csv(&own), &object, &census(&others, &[]));

        assert_eq!(found, expected, "{:?}", object.annotations);
    }
}
