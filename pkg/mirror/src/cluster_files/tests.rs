use std::path::Path;

use olm_registry::mirrors::Mirrors;

use super::*;

fn files(transport: Transport, inventory: Inventory) -> BTreeMap<PathBuf, String> {
    let site = Site { registry: "inner.test:5000/mirror".parse().unwrap(), transport };
    let hosts = ["docker.io", "quay.io", "outer.test:8443", "inner.test:5000"].map(String::from).into();

    render(&site, &Inventory { hosts, ..inventory }).unwrap()
}

#[test]
fn each_registry_has_its_own_place_and_the_mirror_is_left_alone() {
    let files = files(Transport::Trusted, Inventory::default());
    let mirrors = Mirrors::parse(&files[Path::new("registries.conf")]).unwrap();

    let cases = [
        ("team/db:1", Some("inner.test:5000/mirror/docker.io/team/db:1")),
        ("quay.io/team/db:1", Some("inner.test:5000/mirror/quay.io/team/db:1")),
        ("outer.test:8443/team/db:1", Some("inner.test:5000/mirror/outer.test_8443/team/db:1")),
        ("inner.test:5000/mirror/quay.io/team/db:1", None),
        ("inner.test:5000/team/db:1", None),
    ];
    for (image, expected) in cases {
        assert_eq!(mirrors.rewrite(image).as_deref(), expected);
    }
}

#[test]
fn containerd_has_no_way_back_to_the_original_registry() {
    let files = files(Transport::PrivateCa("PEM".into()), Inventory::default());
    let hosts: Value = toml::from_str(&files[Path::new("containerd/quay.io/hosts.toml")]).unwrap();

    let url = "https://inner.test:5000/v2/mirror/quay.io";
    let options = json!({"capabilities": ["pull", "resolve"], "override_path": true, "ca": "ca.crt"});
    let mut expected = options.clone();
    expected["server"] = url.into();
    expected["host"] = json!({url: options});

    assert_eq!(hosts, expected);
    assert_eq!(files[Path::new("containerd/quay.io/ca.crt")], "PEM");
}

#[test]
fn only_a_mirror_that_was_called_insecure_is_reached_so() {
    let cases = [
        (Transport::Trusted, vec![]),
        (Transport::Unverified, vec!["insecure = true", "skip_verify = true"]),
        (Transport::PlainHttp, vec!["insecure = true", "http://"]),
    ];

    for (transport, expected) in cases {
        let text: String = files(transport, Inventory::default()).into_values().collect();
        let marks = ["insecure = true", "skip_verify = true", "http://"];
        assert_eq!(Vec::from_iter(marks.into_iter().filter(|mark| text.contains(mark))), expected);
    }
}

#[test]
fn the_chart_can_name_a_daemon_that_was_mirrored_by_its_digest() {
    let digest = olm_oci::digest("");
    let daemon_image = format!("quay.io/olm@{digest}").parse().ok();

    let files = files(Transport::Trusted, Inventory { daemon_image, ..Inventory::default() });
    let values = document::all("", files[Path::new("values.yaml")].as_bytes()).unwrap().remove(0);

    let [repository, tag] = ["repository", "tag"].map(|part| values["image"][part].as_str().unwrap());
    assert_eq!(format!("{repository}:{tag}"), format!("inner.test:5000/mirror/quay.io/olm@{digest}"));
    assert_eq!(values["registriesConf"], files[Path::new("registries.conf")]);
}
