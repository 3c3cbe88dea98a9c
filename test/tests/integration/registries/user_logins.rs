//! The logins that the client finds in a user's home folder.

use std::process::Command;

use axum::{Json, http::StatusCode, response::IntoResponse};
use olm_test::{beside, catalog::write_tree, free_port, registry::Files};
use serde_json::{Value, json};

use super::{LOGIN, gated_registry};

/// Whether the client can read the registry's catalog, for a user who has this one file.
fn can_render(host: &str, path: &str, file: &Value) -> bool {
    let home = write_tree(&Files::from([(path.into(), file.to_string().into())]));

    // A registry on the user's own machine is never asked for through a proxy.
    let output = Command::new(beside("kubectl-olm"))
        .args(["catalog", "render", &format!("{host}/sample/catalog:latest")])
        .env_clear()
        .env("HOME", home.path())
        .env("HTTP_PROXY", format!("http://127.0.0.1:{}", free_port()))
        .output()
        .unwrap();

    output.status.success() && String::from_utf8_lossy(&output.stdout).contains("sample.v1.0.0")
}

#[test]
fn the_logins_of_az_and_podman_are_used() {
    let host = gated_registry(|seen| {
        if seen.path != "/token" {
            return (seen.authorization != "Bearer granted").then(|| seen.challenge());
        }

        let fields = ["grant_type=refresh_token", "refresh_token=from-az", "service=test"];
        let has_identity_token = fields.iter().all(|field| seen.body.split('&').any(|given| given == *field));

        if has_identity_token || seen.authorization == LOGIN {
            return Some(Json(json!({"access_token": "granted"})).into_response());
        }
        Some(StatusCode::UNAUTHORIZED.into_response())
    });

    // `az acr login` stores a user with no password beside its token.
    let from_az = json!({"auth": "MDAwMDo=", "identitytoken": "from-az"});
    let password = json!({"auth": "dXNlcjpzZWNyZXQ="});
    let podman = ".config/containers/auth.json";

    let cases = [
        (".docker/config.json", host.clone(), &from_az, true),
        (podman, host.clone(), &password, true),
        (podman, format!("{host}/sample"), &password, true),
        (podman, format!("{host}/other"), &password, false),
    ];
    for (path, key, login, expected) in cases {
        assert_eq!(can_render(&host, path, &json!({"auths": {&key: login}})), expected, "{key} in {path}");
    }
}
