//! Wrong options end the daemon before it reaches any cluster.

use olm_test::{catalog::write_tree, free_port, program, registry::Files};

struct Exit {
    code: Option<i32>,
    /// Standard output, then standard error.
    output: String,
}

/// Runs the daemon to its end, in a folder that holds a misspelt configuration, a broken certificate and a policy.
fn run_daemon(arguments: &str) -> Exit {
    let folder = write_tree(&Files::from([
        ("typo.yaml".into(), "csvController:\n  concurentSyncs: 3\n".into()),
        ("bad.pem".into(), "nonsense".into()),
        (
            "gpg.json".into(),
            r#"{"default": [{"type": "signedBy", "keyType": "GPGKeys", "keyPath": "bad.pem"}]}"#.into(),
        ),
    ]));

    let mut command = program();
    command.current_dir(folder.path()).env("HOME", folder.path()).args(arguments.split(' '));
    let ended = command.output().unwrap();

    let output = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
    Exit { code: ended.status.code(), output }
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
        ("--secure-port=0 --signature-policy=absent.json", "absent.json"),
        ("--secure-port=0 --signature-policy=bad.pem", "cannot use --signature-policy"),
        ("--secure-port=0 --signature-policy=gpg.json", "signedBy"),
        ("--leader-elect-renew-deadline=20s", "must be greater than the renew deadline"),
        ("--port=8080", "use --secure-port"),
    ];

    for (arguments, words) in cases {
        let Exit { code, output } = run_daemon(&format!("--master=https://127.0.0.1:{} {arguments}", free_port()));

        assert_eq!(code, Some(1), "{arguments}: {output}");
        assert!(output.starts_with("Error: "), "{arguments}: {output}");
        assert!(output.contains(words), "{arguments}: {output}");
    }
}

#[test]
fn the_platform_has_the_name_that_kubernetes_gives_it() {
    let version: serde_json::Value = serde_json::from_str(&run_daemon("--version=raw").output).unwrap();

    let platforms = ["linux/amd64", "linux/arm64", "linux/ppc64le", "linux/s390x"];
    assert!(platforms.iter().any(|platform| version["platform"] == *platform), "{version}");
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

    for (arguments, words) in cases {
        let Exit { code, output } = run_daemon(arguments);

        assert_eq!(code, Some(0), "{arguments}: {output}");
        assert!(output.contains(words), "{arguments}: {output}");
    }
}
