use serde_json::json;

use super::{
    resources::{Loss, Reach, Review, inspections},
    *,
};
use crate::samples::{self, CRD_NAME, brought_by, census, crd, with_metadata};

#[test]
fn a_crd_that_another_install_uses_is_never_moved_back() {
    let older = samples::csv("first", "widget", "1.0.0");
    let newer = samples::csv("second", "widget", "2.0.0");
    let newest = samples::replacing(samples::csv("second", "widget", "3.0.0"), &newer);
    let stranger = samples::csv("third", "gadget", "9.0.0");

    let live = with_metadata(crd(&["v1"], &["size", "colour"]), &brought_by(&[&newer]));
    let not_served =
        Obstacle::CrdIsNewer { crd: CRD_NAME.into(), version: "v0".into(), user: "second/widget.v2.0.0".into() };

    let cases = [
        (&older, vec![&newer], crd(&["v1"], &["size", "shape"]), Ok(Change::Join)),
        (&older, vec![&newer], crd(&["v1", "v0"], &["size"]), Err(not_served)),
        (&older, vec![], crd(&["v1"], &["size"]), Ok(Change::Replace)),
        (&newest, vec![&newer, &older], crd(&["v1"], &["size"]), Ok(Change::Replace)),
        (&stranger, vec![&newer], crd(&["v1"], &["size"]), Ok(Change::Join)),
        (&stranger, vec![&newer], crd(&["v1"], &["size", "colour", "shape"]), Ok(Change::Replace)),
    ];

    for (csv, installed, wanted, expected) in cases {
        let decided = change(&Claimant::of_csv(csv), Authority::Full, &live, &wanted, &census(&installed, &[]));
        assert_eq!(decided, expected, "{} beside {} installs", csv.metadata.name, installed.len());
    }
}

#[test]
fn lent_rights_change_no_crd_but_the_installs_own() {
    let tenant = samples::csv("tenant", "widget", "1.0.0");
    let upgrade = samples::replacing(samples::csv("tenant", "widget", "2.0.0"), &tenant);
    let other = samples::csv("other", "widget", "1.0.0");

    let same = crd(&["v1"], &["size"]);
    let wider = crd(&["v1"], &["size", "colour"]);
    let refused = Err(Obstacle::CrdIsShared { crd: CRD_NAME.into() });

    // Who brought the CRD, who is installed, and what the tenant's upgrade ships.
    let cases = [
        (vec![&tenant], vec![&tenant], &wider, Ok(Change::Replace)),
        (vec![&tenant], vec![&tenant, &other], &wider, refused.clone()),
        (vec![&tenant], vec![&tenant, &other], &same, Ok(Change::Join)),
        (vec![&other], vec![&tenant, &other], &same, Ok(Change::Leave)),
        (vec![&other], vec![&tenant], &wider, refused),
    ];

    for (index, (bringers, installed, wanted, expected)) in cases.into_iter().enumerate() {
        let live = with_metadata(same.clone(), &brought_by(&bringers));
        let decided = change(&Claimant::of_csv(&upgrade), Authority::Lent, &live, wanted, &census(&installed, &[]));
        assert_eq!(decided, expected, "case {index}");
    }
}

#[test]
fn a_stored_version_and_a_required_one_must_stay() {
    let claimant = Claimant::of_csv(&samples::csv("home", "widget", "2.0.0"));
    let mut live = crd(&["v1", "v2"], &[]);
    live["status"] = json!({"storedVersions": ["v1"]});

    let mut user = samples::csv("elsewhere", "user", "1.0.0");
    let definitions = &mut user.spec.customresourcedefinitions;
    definitions.required = std::mem::take(&mut definitions.owned);
    definitions.required[0].version = "v2".into();

    let decide = |wanted: Value| change(&claimant, Authority::Full, &live, &wanted, &census(&[&user], &[]));

    assert!(matches!(decide(crd(&["v2", "v3"], &[])), Err(Obstacle::StoredVersionRemoved { .. })));
    assert!(matches!(decide(crd(&["v1", "v3"], &[])), Err(Obstacle::RequiredVersionRemoved { .. })));
    assert_eq!(decide(crd(&["v1", "v2", "v3"], &[])), Ok(Change::Replace));
}

fn with_spec_schema(schema: &Value) -> Value {
    let mut crd = crd(&["v1"], &[]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = schema.clone();
    crd
}

fn review(live: &Value, wanted: &Value, spec: &Value, reach: Reach) -> Review {
    let resource = json!({"metadata": {"namespace": "team", "name": "one"}, "spec": spec, "status": {"seen": true}});
    let mut review = Review::default();

    for inspection in inspections(live, wanted) {
        review.examine(&inspection, &resource, reach);
    }
    review
}

fn lost(review: &Review, loss: Loss) -> String {
    match review.data_loss(CRD_NAME, "widget.v2.0.0", loss) {
        Some(Obstacle::DataLoss { resources, .. }) => resources,
        _ => String::new(),
    }
}

#[test]
fn only_a_value_that_somebody_set_counts_as_lost() {
    let empty = json!({});
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let plain = json!({"properties": {"a": {}}});
    let defaulted = json!({"properties": {"a": {"default": 1}}});
    let nested_default = json!({"properties": {"a": {"default": {}, "properties": {"b": {"default": 1}}}}});
    let list = |item: &Value| json!({"properties": {"list": {"type": "array", "items": item}}});
    let map = |entry: &Value| json!({"additionalProperties": entry});
    let open_but_described =
        json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"a": {"type": "object"}}});

    // The old schema of `spec`, the new one, a resource's `spec`, and what it would lose.
    let cases = [
        (&plain, &empty, json!({"a": false}), "team/one (spec.a)"),
        (&plain, &empty, json!({}), ""),
        (&plain, &open, json!({"a": {"deep": 1}}), ""),
        (&open, &plain, json!({"a": 1, "b": 1}), "team/one (spec.b)"),
        (&open, &open_but_described, json!({"a": {"deep": 1}}), "team/one (spec.a.deep)"),
        (&defaulted, &empty, json!({"a": 1}), ""),
        (&defaulted, &empty, json!({"a": 2}), "team/one (spec.a)"),
        (&nested_default, &empty, json!({"a": {"b": 1}}), ""),
        (&nested_default, &empty, json!({"a": {"b": 2}}), "team/one (spec.a)"),
        (&list(&plain), &list(&empty), json!({"list": [{}, {"a": 1}]}), "team/one (spec.list[*].a)"),
        (&map(&plain), &map(&empty), json!({"any": {"a": 1}}), "team/one (spec.any.a)"),
    ];

    for (old, new, spec, expected) in cases {
        let review = review(&with_spec_schema(old), &with_spec_schema(new), &spec, Reach::Within);

        assert_eq!(lost(&review, Loss::Refused), expected, "{old} to {new} with {spec}");
        assert_eq!(lost(&review, Loss::Accepted), "");
    }
}

#[test]
fn a_new_storage_version_prunes_too_unless_a_webhook_converts() {
    let live = crd(&["v1"], &["size"]);
    let mut wanted = crd(&["v2", "v1"], &["size"]);
    wanted["spec"]["versions"][0]["schema"] = crd(&["v2"], &["length"])["spec"]["versions"][0]["schema"].take();
    let lost_by = |wanted: &Value| lost(&review(&live, wanted, &json!({"size": "9"}), Reach::Within), Loss::Refused);

    assert_eq!(lost_by(&wanted), "team/one (spec.size)");

    wanted["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert_eq!(lost_by(&wanted), "");
}

#[test]
fn a_resource_beyond_reach_is_neither_shown_nor_given_up() {
    let live = with_spec_schema(&json!({"properties": {"password": {}, "size": {}}}));
    let wanted = with_spec_schema(&json!({"properties": {"password": {"enum": ["guess"]}}}));

    let review = review(&live, &wanted, &json!({"password": "hunter2", "size": 1}), Reach::Beyond);
    let said = format!("{} {}", review.invalid_resource(CRD_NAME).unwrap(), lost(&review, Loss::Accepted));

    assert!(said.contains("whose loss it cannot accept"), "{said}");
    assert!(["hunter2", "team", "size"].iter().all(|secret| !said.contains(secret)), "{said}");
}

#[test]
fn a_loss_is_accepted_for_one_version() {
    let claimant = Claimant::of_csv(&samples::csv("home", "widget", "2.0.0"));
    let is_accepted = |annotation| Loss::stated_by(annotation, &claimant) == Loss::Accepted;

    assert!(is_accepted("widget.v2.0.0") && is_accepted("2.0.0"));
    assert!(!is_accepted("") && !is_accepted("true") && !is_accepted("widget.v1.0.0"));
}
