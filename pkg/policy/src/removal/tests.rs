use olm_api::json;
use serde_json::{Value, json};

use super::*;
use crate::samples::{self, brought_by, census, extension_claimant, labelled_for_extension, with_metadata};

fn meta(parts: &[&Value]) -> Meta {
    Meta::of(&parts.iter().fold(json!({}), |object, part| with_metadata(object, part)))
}

#[test]
fn an_object_goes_with_the_last_install_that_ships_it() {
    let csv = samples::csv("home", "own", "1.0.0");
    let other = samples::csv("away", "other", "1.0.0");
    let extension = samples::extension("extension");
    let census = census(&[&other], &[&extension]);

    let leaving_csv = Claimant::of_csv(&csv);
    let leaving_extension = extension_claimant(&extension);
    let of_extension = labelled_for_extension(&extension);
    let keep = json!({"annotations": {"helm.sh/resource-policy": "keep"}});

    let cases = [
        (&leaving_csv, meta(&[&brought_by(&[&csv])]), Fate::Delete),
        (&leaving_csv, meta(&[&brought_by(&[&csv, &other])]), Fate::HandTo(other.metadata.key())),
        (&leaving_csv, meta(&[&brought_by(&[&csv]), &of_extension]), Fate::Disown),
        (&leaving_csv, meta(&[]), Fate::Leave),
        (&leaving_extension, meta(&[&of_extension]), Fate::Delete),
        (&leaving_extension, meta(&[&of_extension, &brought_by(&[&other])]), Fate::Disown),
        (&leaving_extension, meta(&[&of_extension, &keep]), Fate::Disown),
        (&leaving_extension, meta(&[]), Fate::Leave),
    ];

    for (leaving, object, expected) in cases {
        assert_eq!(fate(leaving, &object, &census), expected, "{object:?}");
    }
}

#[test]
fn a_purge_takes_only_the_operators_crd_and_the_resources_that_it_watches() {
    let csv = samples::csv("home", "own", "1.0.0");
    let extension = samples::extension("own");
    let other = samples::csv("away", "other", "1.0.0");

    let resource = |namespace: &str| Meta { namespace: namespace.into(), ..Meta::default() };
    let watched = [resource("home")];
    let mixed = [resource("home"), resource("away")];
    let purge = Depth::Purge(Scope::of_targets("home"));
    let helm = json!({"annotations": {"meta.helm.sh/release-name": "widgets"}});

    for (leaving, marks) in [
        (Claimant::of_csv(&csv), brought_by(&[&csv])),
        (extension_claimant(&extension), labelled_for_extension(&extension)),
    ] {
        let decide = |metadata: &[&Value], resources: Option<&[Meta]>, depth: &Depth, installed: &[&Csv]| {
            let crd = metadata.iter().fold(samples::crd(&["v1"], &[]), |crd, part| with_metadata(crd, part));
            let removal = of_crd(&leaving, &json::decode(&crd).unwrap(), resources, depth, &census(installed, &[]));
            (removal.purged.len(), removal.kept_because)
        };
        let used = Reason::UsedBy(Holder::Csv(other.metadata.key()));

        assert_eq!(decide(&[&marks], Some(&watched), &purge, &[]), (1, None));
        assert_eq!(decide(&[&marks], Some(&mixed), &purge, &[]), (1, Some(Reason::HasOthersResources)));
        assert_eq!(decide(&[&marks], None, &purge, &[]), (0, Some(Reason::ResourcesUnknown)));
        assert_eq!(decide(&[&marks], Some(&watched), &purge, &[&other]), (0, Some(used)));
        assert_eq!(decide(&[], Some(&[]), &purge, &[]), (0, Some(Reason::NotTheOperators)));
        assert_eq!(decide(&[&marks, &helm], Some(&watched), &purge, &[]), (0, Some(Reason::NotTheOperators)));
        assert_eq!(decide(&[&marks], Some(&watched), &Depth::KeepResources, &[]), (0, Some(Reason::NotPurged)));

        let (_, kept_when_empty) = decide(&[&marks], Some(&[]), &Depth::KeepResources, &[]);
        assert_eq!(kept_when_empty.is_none(), leaving.is_extension());
    }
}

#[test]
fn the_marks_of_an_extensions_own_release_do_not_keep_its_crd() {
    let extension = samples::extension("own");
    let census = census(&[], &[&extension]);

    for (release, expected) in [("own", None), ("other", Some(Reason::NotTheOperators))] {
        let helm = json!({"annotations": {
            "meta.helm.sh/release-name": release,
            "meta.helm.sh/release-namespace": extension.spec.namespace,
        }});
        let crd = with_metadata(with_metadata(samples::crd(&["v1"], &[]), &labelled_for_extension(&extension)), &helm);
        let crd = json::decode(&crd).unwrap();

        let removal = of_crd(&extension_claimant(&extension), &crd, Some(&[]), &Depth::KeepResources, &census);

        assert_eq!(removal.kept_because, expected, "{release}");
    }
}
