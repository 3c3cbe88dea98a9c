//! The kubeconfigs and flags with which kubectl logs in, given to `kubectl olm`.

mod issuer;
mod socks;
mod version_one;

use std::path::{Path, PathBuf};

use base64::prelude::*;
use olm_api::{Json, Key};
use olm_catalog::document;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::clusters::shared_cluster;

/// A command that makes several requests at once, and that an anonymous user may not run.
const COMMAND: &str = "list -n default";

/// A copy of the admin's kubeconfig, for a test to change.
struct Kubeconfig {
    folder: TempDir,
    content: Value,
}

impl Kubeconfig {
    fn of_admin() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), content: read(&shared_cluster().kubeconfig) }
    }

    fn user(&mut self) -> &mut Value {
        &mut self.content["users"][0]["user"]
    }

    fn cluster(&mut self) -> &mut Value {
        &mut self.content["clusters"][0]["cluster"]
    }

    fn write(&self) -> PathBuf {
        let path = self.folder.path().join("config");
        std::fs::write(&path, self.content.to_string()).unwrap();
        path
    }
}

fn read(path: &Path) -> Value {
    document::all("kubeconfig", std::fs::read(path).unwrap().as_slice()).unwrap().remove(0)
}

#[track_caller]
fn assert_logs_in(kubeconfig: &Path) {
    shared_cluster().olm_ok(&format!("{COMMAND} --kubeconfig={}", kubeconfig.display()));
}

/// The errors of a command that must fail, on one line.
#[track_caller]
fn refusal(flags: &str) -> String {
    let (code, _, errors) = shared_cluster().olm(&format!("{COMMAND} {flags}"));
    assert_eq!(code, 1, "{errors}");

    errors.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn admin_token() -> String {
    shared_cluster().token(&Key::new("olm", "olm-controller-manager"))
}

fn decoded(user: &Value, pointer: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(user.text(pointer)).unwrap()).unwrap()
}

#[test]
fn a_client_certificate_may_be_of_x509_version_one() {
    let mut kubeconfig = Kubeconfig::of_admin();
    let certificate = decoded(kubeconfig.user(), "/client-certificate-data");

    let old_style = version_one::reissue(&certificate, shared_cluster().kubeconfig.parent().unwrap());
    kubeconfig.user()["client-certificate-data"] = BASE64_STANDARD.encode(old_style).into();

    assert_logs_in(&kubeconfig.write());
}

#[test]
fn the_server_may_be_behind_a_socks_proxy_that_needs_a_login() {
    let proxy = socks::start(shared_cluster().0.host().parse().unwrap());
    let mut kubeconfig = Kubeconfig::of_admin();

    // Nothing listens there, so only the proxy can lead to the server.
    kubeconfig.cluster()["server"] = format!("https://127.0.0.1:{}", olm_test::free_port()).into();
    kubeconfig.cluster()["proxy-url"] = format!("socks5://user:p%40ss@{proxy}").into();
    assert_logs_in(&kubeconfig.write());

    kubeconfig.cluster()["proxy-url"] = format!("socks5://user:hunter2@{proxy}").into();
    let errors = refusal(&format!("--kubeconfig={}", kubeconfig.write().display()));
    assert!(errors.contains(&format!("proxy socks5://{proxy}")), "{errors}");
    assert!(!errors.contains("hunter2"), "{errors}");
}

#[test]
fn a_plugin_runs_once_for_a_command() {
    let mut kubeconfig = Kubeconfig::of_admin();
    let with_token = json!({"token": admin_token(), "expirationTimestamp": "2200-01-01T00:00:00Z"});
    let with_certificate = json!({
        "clientCertificateData": decoded(kubeconfig.user(), "/client-certificate-data"),
        "clientKeyData": decoded(kubeconfig.user(), "/client-key-data"),
    });

    for (name, status) in [("token", with_token), ("certificate", with_certificate)] {
        let requests = kubeconfig.folder.path().join(name);
        let script = r#"printf '%s\n' "$KUBERNETES_EXEC_INFO" >>"$0"; printf %s "$ANSWER""#;
        *kubeconfig.user() = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "/bin/sh",
            "args": ["-c", script, requests],
            "env": [{"name": "ANSWER", "value": json!({"status": status}).to_string()}],
            "interactiveMode": "IfAvailable",
        }});

        assert_logs_in(&kubeconfig.write());

        let request = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "kind": "ExecCredential",
            "spec": {"interactive": false},
        });
        assert_eq!(std::fs::read_to_string(requests).unwrap(), format!("{request}\n"));
    }
}

#[test]
fn an_oidc_login_is_renewed_once_and_saved() {
    let id_token = admin_token();
    let expired = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let mut settings = json!({
        "idp-issuer-url": issuer::start(&id_token),
        "client-id": issuer::CLIENT,
        "id-token": expired,
        "refresh-token": issuer::FIRST_REFRESH_TOKEN,
    });
    let mut kubeconfig = Kubeconfig::of_admin();
    *kubeconfig.user() = json!({"auth-provider": {"name": "oidc", "config": settings}});
    let path = kubeconfig.write();

    assert_logs_in(&path);
    assert_logs_in(&path);

    settings["id-token"] = id_token.into();
    settings["refresh-token"] = issuer::SECOND_REFRESH_TOKEN.into();
    let mut expected = kubeconfig.content.clone();
    expected["users"][0]["user"]["auth-provider"]["config"] = settings;
    assert_eq!(read(&path), expected);

    // This brings back the refresh token that is spent.
    let errors = refusal(&format!("--kubeconfig={}", kubeconfig.write().display()));
    assert!(errors.contains("400 Bad Request (invalid_grant); log in again"), "{errors}");
    assert!(!errors.contains(issuer::FIRST_REFRESH_TOKEN), "{errors}");
}

#[test]
fn a_command_can_act_as_another_user_and_group() {
    let errors = refusal("--as=visitor");
    assert!(errors.contains("visitor"), "{errors}");

    shared_cluster().olm_ok(&format!("{COMMAND} --as=visitor --as-group=guests --as-group=system:masters"));

    let errors = refusal("--as-group=system:masters");
    assert!(errors.contains("need a user; give --as"), "{errors}");
}

#[test]
fn a_missing_file_in_the_list_and_a_proxy_for_other_hosts_are_passed_over() {
    let cluster = shared_cluster();
    let mut command = cluster.client(COMMAND);
    command.env("KUBECONFIG", format!("/absent/config:{}", cluster.kubeconfig.display()));
    command.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", olm_test::free_port()));

    let output = command.output().unwrap();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
