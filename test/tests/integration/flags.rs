//! Wrong options end the daemon before it reaches any cluster.

use olm_test::{catalog::write_tree, program};

fn run(args: &str) -> (Option<i32>, String) {
    let files = [("typo.yaml", "csvController:\n  concurentSyncs: 3\n"), ("bad.pem", "nonsense")];
    let folder = write_tree(&files.map(|(name, text)| (name.to_owned(), text.into())).into());
    let output =
        program().current_dir(folder.path()).env("HOME", folder.path()).args(args.split(' ')).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn each_wrong_option_is_named_with_the_nearest_right_one() {
    let cases = [
        ("--leader-elct", r#"unknown flag: --leader-elct (did you mean "leader-elect"?)"#),
        ("--leader-elect false", "does not take any arguments"),
        ("--controllers=*,-dmeo", r#""dmeo" is not in the list of known controllers (did you mean "demo"?)"#),
        ("--feature-gates=PackageManifestWach=true", r#"(did you mean "PackageManifestWatch"?)"#),
        ("--config=typo.yaml", r#"unknown key "csvController.concurentSyncs" (did you mean "concurrentSyncs"?)"#),
        ("--cluster-cidr=10.0.0.0/8", "--cluster-cidr belongs to kube-controller-manager"),
        ("--kubeconfig=absent", "cannot use kubeconfig absent"),
        ("--tls-cert-file=bad.pem --tls-private-key-file=bad.pem", "bad.pem"),
        ("--secure-port=0 --registry-ca-file=bad.pem", "cannot use the CA file bad.pem"),
        ("--secure-port=0 --catalog-pods=nevr", r#"(did you mean "never"?)"#),
        ("--leader-elect-renew-deadline=20s", "must be greater than the renew deadline"),
        ("--port=8080", "use --secure-port"),
    ];
    for (args, words) in cases {
        let (code, text) = run(&format!("--master=https://127.0.0.1:{} {args}", olm_test::free_port()));
        assert!(code == Some(1) && text.starts_with("Error: ") && text.contains(words), "{args}: {code:?} {text}");
    }
}

#[test]
fn prints_its_help_version_and_manifests() {
    let cases = [
        ("--help", "Leader election flags:"),
        ("--version", "olm-controller-manager v"),
        ("--version=raw", "gitTreeState"),
        ("manifests crds", "demoes.operator.cloud.com"),
        ("manifests static-pod", "hostNetwork: true"),
    ];
    for (args, words) in cases {
        let (code, text) = run(args);
        assert!(code == Some(0) && text.contains(words), "{args}: {code:?} {text}");
    }
}
