//! `kubectl olm mirror` between two test registries. It needs no cluster, and is given none.

use std::{
    cell::Cell,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use olm_api::Json;
use olm_catalog::document;
use olm_registry::{CONFIGS_LABEL, mirrors::Mirrors};
use olm_test::{Registry, beside, chart::TestChart, eventually, registry::Files, sample::Sample};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Two registries, and the folder of a user who can reach both.
struct Gap {
    outer: Registry,
    inner: Registry,
    home: TempDir,
}

struct Ended {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Gap {
    fn new() -> Self {
        Self { outer: Registry::start(), inner: Registry::start(), home: tempfile::tempdir().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// `words` is split at spaces, and `INNER` in it is the mirror.
    fn command(&self, words: &str) -> Command {
        let words = words.replace("INNER", &format!("{}/mirror", self.inner.host));

        let mut command = Command::new(beside("kubectl-olm"));
        command.args(words.split(' ')).current_dir(self.home.path()).stdin(Stdio::null());
        command.env_clear().env("HOME", self.home.path()).env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    fn olm(&self, words: &str) -> Ended {
        let output = self.command(words).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The report of a run that must succeed.
    #[track_caller]
    fn mirror(&self, words: &str) -> Value {
        let ended = self.olm(&format!("mirror {words} -o json"));
        assert_eq!(ended.code, 0, "{}", ended.stderr);

        serde_json::from_str(&ended.stdout).unwrap()
    }

    /// Publishes an image whose content no other has.
    fn image(&self, name: &str) -> String {
        self.outer.push(name, &Files::from([("name".into(), name.into())]), json!({}))
    }

    /// An operator whose image is published.
    fn operator(&self, package: &str, version: &str) -> Sample {
        let image = self.image(&format!("images/{package}:{version}"));
        running(Sample::new(package, version), json!({"name": "main", "image": image}))
    }

    fn catalog_source(&self) -> Value {
        let text = fs::read(self.path("cluster-files/catalogsource.yaml")).unwrap();
        let [source] = document::all("", text.as_slice()).unwrap().try_into().unwrap();
        source
    }

    /// The bundles that the written CatalogSource offers.
    fn offered(&self) -> Vec<String> {
        let source = self.catalog_source();
        let rendered = self.olm(&format!("catalog render {} -o json", source.text("/spec/image")));
        assert_eq!(rendered.code, 0, "{}", rendered.stderr);

        let documents = document::all("catalog.json", rendered.stdout.as_bytes()).unwrap();
        let bundles = documents.iter().filter(|document| document["schema"] == "olm.bundle");
        bundles.map(|bundle| bundle.text("/name").into()).collect()
    }
}

fn running(sample: Sample, container: Value) -> Sample {
    sample.running(json!({"template": {"spec": {"containers": [container]}}}))
}

fn new_bytes(report: &Value) -> u64 {
    report.list("/images").iter().map(|image| image["newBytes"].as_u64().unwrap()).sum()
}

#[test]
fn a_later_folder_adds_to_what_an_earlier_one_brought() {
    let gap = Gap::new();
    let web = gap.operator("web", "1.0.0").needing("olm.package", json!({"packageName": "db", "version": "1.0.0"}));
    let catalog = gap.outer.publish("hub", &[&web, &gap.operator("db", "1.0.0"), &gap.operator("queue", "1.0.0")]);

    let rehearsal = gap.mirror(&format!("web --catalog {catalog} --to first --dry-run"));
    assert!(!gap.path("first").exists());

    let first = gap.mirror(&format!("web --catalog {catalog} --to first"));
    assert_eq!(first["images"], rehearsal["images"]);
    assert_eq!(first.list("/images").len(), 4);
    assert_eq!(new_bytes(&gap.mirror(&format!("web --catalog {catalog} --to first"))), 0);

    assert_eq!(new_bytes(&gap.mirror("--from first --to INNER")), new_bytes(&first));
    assert_eq!(gap.offered(), ["db.v1.0.0", "web.v1.0.0"]);
    assert_eq!(new_bytes(&gap.mirror("--from first --to INNER")), 0);

    // The second transfer knows nothing of the first, and is pushed from where the first one's files are not.
    let elsewhere = Registry::start();
    let tool = elsewhere.push("images/db:1.0.0", &Files::new(), json!({}));
    gap.mirror(&format!("--image {tool} --to second"));
    gap.mirror(&format!("queue --catalog {catalog} --to third"));
    gap.mirror("--from third --to INNER");
    fs::remove_dir_all(gap.path("cluster-files")).unwrap();
    gap.mirror("--from second --to INNER");

    assert_eq!(gap.offered(), ["db.v1.0.0", "queue.v1.0.0", "web.v1.0.0"]);
    for host in [&gap.outer.host, &elsewhere.host] {
        assert!(gap.path(&format!("cluster-files/containerd/{host}/hosts.toml")).exists(), "{host}");
    }
}

#[test]
fn a_missing_image_withholds_only_its_bundle_and_a_wrong_guess_is_no_failure() {
    let gap = Gap::new();
    let missing = format!("{}/images/web:1.0.0", gap.outer.host);
    let web = running(Sample::new("web", "1.0.0"), json!({"name": "main", "image": missing}));

    let operand = gap.image("images/operand:1");
    let absent = format!("{}/images/absent:1", gap.outer.host);
    let env = json!([{"name": "OPERAND_IMAGE", "value": operand}, {"name": "OTHER_IMAGE", "value": absent}]);
    let db =
        running(Sample::new("db", "1.0.0"), json!({"name": "main", "image": gap.image("images/db:1"), "env": env}));
    let command = format!("web db --catalog {} --to INNER", gap.outer.publish("hub", &[&web, &db]));

    let ended = gap.olm(&format!("mirror {command}"));
    assert_eq!(ended.code, 5, "{}", ended.stderr);
    for expected in [
        format!("Failed:\n  web: {missing}: "),
        format!("Guessed from variables and arguments:\n  {operand} (db)\n"),
        format!("do not give them:\n  db: {absent}: "),
        "not whole:\n  web.v1.0.0\n".into(),
    ] {
        assert!(ended.stderr.contains(&expected), "{expected}\n{}", ended.stderr);
    }
    assert_eq!(gap.offered(), ["db.v1.0.0"]);

    gap.image("images/web:1.0.0");
    assert_eq!(gap.mirror(&command).list("/wrongGuesses").len(), 1);
    assert_eq!(gap.offered(), ["db.v1.0.0", "web.v1.0.0"]);
}

#[test]
fn a_damaged_folder_pushes_nothing_until_it_is_written_again() {
    let gap = Gap::new();
    let command = format!("db --catalog {} --to usb", gap.outer.publish("hub", &[&gap.operator("db", "1.0.0")]));
    gap.mirror(&command);

    for blob in fs::read_dir(gap.path("usb/blobs/sha256")).unwrap() {
        let path = blob.unwrap().path();
        let whole = fs::read(&path).unwrap();
        fs::write(&path, vec![b'x'; whole.len()]).unwrap();

        let ended = gap.olm("mirror --from usb --to INNER");
        assert!(ended.code == 1 && ended.stderr.contains("damaged"), "{}", ended.stderr);
        assert!(ended.stderr.contains("mirror to a new folder"), "{}", ended.stderr);
        fs::write(&path, whole).unwrap();
    }
    assert_eq!(gap.inner.requests("/v2/"), Vec::<String>::new());

    fs::remove_dir_all(gap.path("usb/blobs")).unwrap();
    gap.mirror(&command);
    gap.mirror("--from usb --to INNER");
    assert_eq!(gap.offered(), ["db.v1.0.0"]);
}

#[test]
fn charts_of_either_kind_arrive_with_the_images_that_they_render() {
    let gap = Gap::new();
    let chart = |name: &str, hook_image: &str| {
        let pod = |name: &str, annotations: Value, image: &str| {
            let metadata = json!({"name": name, "annotations": annotations});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"image": image}]}})
        };
        TestChart::new(name, "1.0.0")
            .with("templates/main.yaml", pod("main", json!({}), "{{ .Values.image }}").to_string())
            .with("templates/hook.yaml", pod("hook", json!({"helm.sh/hook": "pre-install"}), hook_image).to_string())
    };

    let [main, hook] = ["images/main:1", "images/hook:1"].map(|name| gap.image(name));
    let registry = gap.outer.push_chart("charts", &chart("db", &hook));
    let repository = gap.outer.index_chart("stable", &chart("web", &hook));
    gap.outer.index_chart("stable", &chart("broken", &format!("{}/images/absent:1", gap.outer.host)));

    let ended = gap.olm(&format!("mirror {registry}/db web broken --repo {repository} --set image={main} --to usb"));
    assert!(ended.code == 5 && ended.stderr.contains("not whole:\n  broken.v1.0.0\n"), "{}", ended.stderr);

    let report = gap.mirror("--from usb --to INNER");
    for image in [main, hook] {
        let copied = report.list("/images").iter().find(|copied| copied["image"] == image).unwrap();
        assert!(["db", "web"].iter().all(|chart| copied.list("/packages").contains(&json!(chart))), "{copied}");
    }

    // The daemon reads a chart with the same code as `catalog render`, and through the same rules.
    let rules = fs::read_to_string(gap.path("cluster-files/registries.conf")).unwrap();
    let mirrors = Mirrors::parse(&rules).unwrap();
    assert_eq!(report.list("/charts").len(), 2);

    for chart in report.list("/charts") {
        let image = chart.text("/reference").trim_start_matches("oci://");
        let image = mirrors.rewrite(image).unwrap_or_else(|| image.into());
        assert!(image.starts_with(&gap.inner.host), "{image}");

        let rendered = gap.olm(&format!("catalog render oci://{image}"));
        assert!(rendered.stdout.contains(chart.text("/name")), "{}", rendered.stderr);
    }
}

#[test]
fn a_folder_that_was_left_half_written_is_refused_until_a_run_finishes() {
    let gap = Gap::new();
    let command = format!("db --catalog {} --to usb", gap.outer.publish("hub", &[&gap.operator("db", "1.0.0")]));
    gap.mirror(&command);

    // The first answer for this image never ends, so the run is still under way when it is killed.
    let stalling = gap.image("stalling/tool:1");
    let mut run = gap.command(&format!("mirror --image {stalling} --to usb")).spawn().unwrap();
    eventually(|| gap.outer.requests("/stalling/").pop().ok_or_else(|| "no request yet".into()));
    run.kill().unwrap();
    run.wait().unwrap();

    let ended = gap.olm("mirror --from usb --to INNER");
    assert!(ended.code == 1 && ended.stderr.contains("did not finish"), "{}", ended.stderr);

    gap.mirror(&command);
    gap.mirror("--from usb --to INNER");
}

#[test]
fn a_folder_stops_offering_a_bundle_whose_image_is_lost_for_good() {
    let gap = Gap::new();
    let catalog = gap.outer.publish("hub", &[&gap.operator("db", "1.0.0"), &gap.operator("web", "1.0.0")]);
    let report = gap.mirror(&format!("db --catalog {catalog} --to usb"));

    let lost = report.list("/images").iter().find(|image| image.text("/image").contains("/images/db")).unwrap();
    fs::remove_file(gap.path("usb/blobs").join(lost.text("/digest").replace(':', "/"))).unwrap();
    gap.outer.edit("/images/db/", |_| false);

    let ended = gap.olm(&format!("mirror web --catalog {catalog} --to usb"));
    assert!(ended.code == 5 && ended.stderr.contains("not whole:\n  db.v1.0.0\n"), "{}", ended.stderr);

    gap.mirror("--from usb --to INNER");
    assert_eq!(gap.offered(), ["web.v1.0.0"]);
}

#[test]
fn a_new_tag_takes_a_catalogs_place_in_a_folder_that_has_lost_an_image() {
    let gap = Gap::new();
    let samples = [gap.operator("db", "1.0.0"), gap.operator("web", "1.0.0")];
    let documents = gap.outer.push_bundles("hub", &samples.each_ref().map(Sample::files));
    let report = gap.mirror(&format!("db --catalog {} --to usb", gap.outer.push_catalog("hub", &documents)));

    let lost = report.list("/images").iter().find(|image| image.text("/image").contains("/images/db")).unwrap();
    fs::remove_file(gap.path("usb/blobs").join(lost.text("/digest").replace(':', "/"))).unwrap();
    gap.outer.edit("/images/db/", |_| false);

    let text: String = documents.iter().map(|document| format!("{document}\n")).collect();
    let files = Files::from([("configs/catalog.json".into(), text.into())]);
    let next = gap.outer.push("hub/catalog:next", &files, json!({"Labels": {CONFIGS_LABEL: "/configs"}}));
    let ended = gap.olm(&format!("mirror web --catalog {next} --to usb"));
    assert!(ended.code == 5 && ended.stderr.contains("takes the place of"), "{}", ended.stderr);

    gap.mirror("--from usb --to INNER");
    assert_eq!(gap.catalog_source()["metadata"]["name"], "hub-catalog");
    assert_eq!(gap.offered(), ["web.v1.0.0"]);
}

#[test]
fn a_new_tag_of_a_catalog_keeps_its_name_and_the_bundles_as_they_were_copied() {
    let gap = Gap::new();
    let samples = [gap.operator("db", "1.0.0"), gap.operator("web", "1.0.0")];
    let mut documents = gap.outer.push_bundles("hub", &samples.each_ref().map(Sample::files));
    gap.mirror(&format!("db --catalog {} --to INNER", gap.outer.push_catalog("hub", &documents)));

    documents[0]["image"] = format!("{}/hub/db:rebuilt", gap.outer.host).into();
    let text: String = documents.iter().map(|document| format!("{document}\n")).collect();
    let files = Files::from([("configs/catalog.json".into(), text.into())]);
    let next = gap.outer.push("hub/catalog:next", &files, json!({"Labels": {CONFIGS_LABEL: "/configs"}}));

    let report = gap.mirror(&format!("web --catalog {next} --to INNER"));
    assert_eq!(report["filesChanged"], true);

    let source = gap.catalog_source();
    assert_eq!(source["metadata"]["name"], "hub-catalog");
    assert!(source.text("/spec/image").ends_with(":next"));
    assert_eq!(gap.offered(), ["db.v1.0.0", "web.v1.0.0"]);
    assert!(!gap.olm(&format!("catalog render {}", source.text("/spec/image"))).stdout.contains("rebuilt"));
}

#[test]
fn an_export_of_the_far_side_leads_back_to_the_original_catalog() {
    let gap = Gap::new();
    let first = gap.operator("db", "1.0.0");
    gap.mirror(&format!("db --catalog {} --to INNER", gap.outer.publish("hub", &[&first])));

    let spec = json!({"name": "db", "version": "1.0.0"});
    let subscription = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription", "spec": spec});
    fs::write(gap.path("export.json"), format!("{}\n{subscription}", gap.catalog_source())).unwrap();

    gap.outer.publish("hub", &[&first, &gap.operator("db", "2.0.0").with(json!({"replaces": "db.v1.0.0"}))]);
    gap.mirror("--installed export.json --to usb");
    assert_eq!(gap.mirror("--from usb --to INNER")["filesChanged"], false);
    assert_eq!(gap.offered(), ["db.v1.0.0", "db.v2.0.0"]);
}

#[test]
fn a_configuration_that_blocks_a_bundles_image_leaves_that_bundle_out() {
    let gap = Gap::new();
    let catalog = gap.outer.publish("hub", &[&gap.operator("db", "1.0.0"), &gap.operator("web", "1.0.0")]);

    let contents = json!({"operators": [{"catalog": catalog}], "blockedImages": [{"name": "hub/web"}]});
    let config =
        json!({"apiVersion": "mirror.openshift.io/v2alpha1", "kind": "ImageSetConfiguration", "mirror": contents});
    fs::write(gap.path("set.yaml"), config.to_string()).unwrap();

    gap.mirror("-c set.yaml --to INNER");
    assert_eq!(gap.offered(), ["db.v1.0.0"]);
}

#[test]
fn each_name_of_an_image_and_the_catalog_are_signed() {
    let gap = Gap::new();
    fs::write(gap.path("cosign.key"), olm_signature::generate_key_pair(b"").unwrap().private_pem).unwrap();

    let catalog = gap.outer.publish("hub", &[&gap.operator("db", "1.0.0")]);
    let [one, two] = ["tool:1", "tool:2"].map(|name| gap.outer.push(name, &Files::new(), json!({})));
    gap.mirror(&format!("db --catalog {catalog} --image {one} --image {two} --to INNER --sign-key cosign.key"));

    // Each name is signed as it was, and as it is in the mirror.
    for (repository, expected) in [("tool", 4), ("hub/catalog", 2)] {
        let signatures = Cell::new(0);
        gap.inner.edit(&format!("/{repository}/manifests/sha256-"), |manifest| {
            signatures.set(serde_json::from_slice::<Value>(manifest).unwrap().list("/layers").len());
            true
        });
        assert_eq!(signatures.get(), expected, "{repository}");
    }
}

#[test]
fn a_later_push_says_what_its_flags_change() {
    let gap = Gap::new();
    fs::write(gap.path("cosign.key"), olm_signature::generate_key_pair(b"").unwrap().private_pem).unwrap();
    let catalog = gap.outer.publish("hub", &[&gap.operator("db", "1.0.0"), &gap.operator("web", "1.0.0")]);
    let warns_of_key = |report: &Value| report["warnings"].to_string().contains("--sign-key");

    gap.mirror(&format!("db --catalog {catalog} --to INNER --sign-key cosign.key"));
    let same = gap.mirror(&format!("db --catalog {catalog} --to INNER"));
    assert!(!warns_of_key(&same), "{same}");
    assert_eq!(same["filesChanged"], false);

    let changed = gap.mirror(&format!("web --catalog {catalog} --to INNER --cluster-registry inner.test/mirror"));
    assert!(warns_of_key(&changed), "{changed}");
    assert_eq!(changed["filesChanged"], true);
    assert!(changed.text("/catalogs/0/image").starts_with("inner.test/mirror/"), "{changed}");
}

#[test]
fn a_request_that_cannot_be_met_is_refused_before_anything_is_copied() {
    let gap = Gap::new();
    let catalog = gap.outer.publish("hub", &[&gap.operator("db", "1.0.0")]);

    let cases = [
        ("db --catalog CATALOG --to out.d", 1, "write ./out.d or docker://out.d"),
        ("dbb --catalog CATALOG --to INNER", 3, "no package \"dbb\""),
        ("db --to INNER", 1, "--catalog IMAGE"),
        ("--catalog CATALOG --to INNER", 1, "name the packages"),
        ("--to INNER", 1, "nothing to mirror"),
        ("db --catalog CATALOG --to usb --sign-key cosign.key", 1, "--sign-key is for the run that pushes"),
        ("db --from usb --to INNER", 2, "cannot be used with"),
    ];
    for (words, code, message) in cases {
        let ended = gap.olm(&format!("mirror {}", words.replace("CATALOG", &catalog)));
        assert!(ended.code == code && ended.stderr.contains(message), "{words}: {} {}", ended.code, ended.stderr);
    }
    assert_eq!(gap.inner.requests("PUT"), Vec::<String>::new());
}
