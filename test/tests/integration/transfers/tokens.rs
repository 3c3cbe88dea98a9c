//! What a transfer asks of a token server.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, Uri, header},
    response::IntoResponse,
};
use olm_mirror::transfer::Destination;
use olm_test::{listen, serve};
use parking_lot::Mutex;

use super::{Gap, all_copied, image_of, items};

#[test]
fn a_dry_run_asks_for_no_right_to_push_and_outlasts_an_outage_of_the_token_server() {
    let (listener, address) = listen();
    let queries = Arc::new(Mutex::new(Vec::new()));

    // As Quay does, this registry refuses whoever would pull from a repository that does not exist yet.
    let recorded = queries.clone();
    let answer = move |uri: Uri| {
        let response = if uri.path() == "/token" {
            let mut queries = recorded.lock();
            queries.push(uri.query().unwrap().to_owned());

            let status = if queries.len() == 1 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            (status, r#"{"token": "no rights"}"#).into_response()
        } else {
            let challenge = format!(r#"Bearer realm="http://{address}/token""#);
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)]).into_response()
        };
        std::future::ready(response)
    };
    serve(listener, Router::new().fallback(answer));

    let mut gap = Gap::new("mirror");
    gap.is_dry_run = true;
    gap.prefix = address.to_string().parse().unwrap();
    gap.logins.add_password(&address.to_string(), "user", "secret");
    let name = gap.publish("app:1", &image_of(&["layer"]));

    let outcomes = gap.with_plan(items(&[&name]), Destination::Registry(&gap.prefix), async |plan| Ok(plan.outcomes()));

    assert!(all_copied(outcomes.unwrap())[0].new_bytes > 0);
    let queries = queries.lock();
    assert!(queries.len() > 1 && queries.iter().all(|query| query.ends_with("%3Apull")), "{queries:?}");
}
