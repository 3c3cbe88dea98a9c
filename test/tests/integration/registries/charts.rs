//! Chart repositories of both kinds: what is listed, what is checked, and who is sent a login.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use olm_registry::{Config, Credentials, Fault, Result, charts::Address, mirrors::Mirrors};
use olm_test::{Registry, block_on, chart::TestChart, listen, serve};
use parking_lot::Mutex;

use super::Puller;

const INDEX: &str = "entries: {db: [{version: 1.0.0, urls: [db.tgz]}]}";

impl Puller {
    /// Reaches only these hosts on loopback, as the daemon does.
    fn allowing(hosts: &[&str]) -> Self {
        Self::new(Config { insecure: hosts.iter().map(ToString::to_string).collect(), ..Config::default() })
    }

    /// The versions of the chart `db`.
    fn versions(&self, repository: &str, pin: Option<&str>, logins: &Credentials) -> Result<Vec<String>> {
        let versions = block_on(self.images.chart_versions(&Address::new(repository, "db")?, pin, logins))?;

        Ok(versions.iter().map(|published| published.version.to_string()).collect())
    }

    /// The archive of the newest version of the chart `db`.
    fn newest(&self, repository: &str, logins: &Credentials) -> Result<Vec<u8>> {
        let address = Address::new(repository, "db")?;
        let versions = block_on(self.images.chart_versions(&address, None, logins))?;

        block_on(self.images.chart_archive(&address, &versions[0], logins)).map(|archive| archive.bytes)
    }
}

fn db(version: &str) -> TestChart {
    TestChart::new("db", version)
}

fn anonymous() -> Credentials {
    Credentials::default()
}

fn login_for(hosts: &[&str]) -> Credentials {
    let mut logins = Credentials::default();
    for host in hosts {
        logins.add_password(host, "user", "secret");
    }
    logins
}

/// Serves one body at every path, and returns its host and the headers of the requests that it gets.
fn file_server(body: Vec<u8>) -> (String, Arc<Mutex<Vec<HeaderMap>>>) {
    let (listener, address) = listen();
    let requests = Arc::<Mutex<Vec<HeaderMap>>>::default();

    let seen = requests.clone();
    let answer = move |headers: HeaderMap| async move {
        let is_known = headers.get("if-none-match").is_some_and(|etag| etag == "\"one\"");
        seen.lock().push(headers);

        if is_known { StatusCode::NOT_MODIFIED.into_response() } else { ([("etag", "\"one\"")], body).into_response() }
    };
    serve(listener, Router::new().fallback(answer));

    (address.to_string(), requests)
}

#[test]
fn every_page_of_tags_is_read_as_versions() {
    let registry = Registry::start();
    let mut repository = String::new();
    for version in ["1.9.0", "v1.10.0", "latest", "1.11.0+build", "1.11.0-rc.1"] {
        repository = registry.push_chart("private/team", &db(version));
    }
    let puller = Puller::allowing(&[&registry.host]);
    let login = login_for(&[&registry.host]);

    let versions = puller.versions(&repository, None, &login).unwrap();
    assert_eq!(versions, ["1.11.0+build", "1.11.0-rc.1", "1.10.0", "1.9.0"]);
    assert_eq!(puller.newest(&repository, &login).unwrap(), db("1.11.0+build").pack());

    let refusal = puller.newest(&repository, &anonymous()).unwrap_err();
    assert!(refusal.message.contains("spec.source.chart.secretName"), "{refusal}");
}

#[test]
fn an_exact_version_is_found_where_tags_cannot_be_listed() {
    let host = super::gated_registry(|seen| match seen.path.as_str() {
        "/v2/team/db/tags/list" => Some(StatusCode::FORBIDDEN.into_response()),
        "/v2/team/db/manifests/v1.0.0" => Some("{}".into_response()),
        _ => None,
    });
    let puller = Puller::personal();
    let repository = format!("oci://{host}/team");

    assert_eq!(puller.versions(&repository, Some("1.0.0"), &anonymous()).unwrap(), ["1.0.0"]);
    assert_eq!(puller.versions(&repository, Some("1.x"), &anonymous()).unwrap_err().fault, Fault::Denied);
}

#[test]
fn an_index_is_sent_again_only_if_it_has_changed_or_the_login_is_another() {
    let (host, requests) = file_server(INDEX.into());
    let puller = Puller::allowing(&[&host]);
    let repository = format!("http://{host}");

    for logins in [login_for(&[&host]), login_for(&[&host]), anonymous()] {
        assert_eq!(puller.versions(&repository, None, &logins).unwrap(), ["1.0.0"]);
    }

    let were_conditional: Vec<_> =
        requests.lock().iter().map(|headers| headers.contains_key("if-none-match")).collect();
    assert_eq!(were_conditional, [false, true, false]);
}

#[test]
fn an_index_leads_to_another_host_without_its_login_and_only_to_an_allowed_one() {
    let registry = Registry::start();
    let chart = db("1.0.0");
    let (files, requests) = file_server(chart.pack());
    let repository = registry.index_chart_at("basic/team", &chart, &format!("http://{files}/db.tgz"));
    let logins = login_for(&[&registry.host, &files]);

    let refusal = Puller::allowing(&[&registry.host]).newest(&repository, &logins).unwrap_err();
    assert_eq!(refusal.fault, Fault::Refused);
    assert!(requests.lock().is_empty());

    assert_eq!(Puller::allowing(&[&registry.host, &files]).newest(&repository, &logins).unwrap(), chart.pack());
    assert!(!requests.lock()[0].contains_key("authorization"));
}

#[test]
fn a_redirect_passes_the_address_rules_and_loses_the_login() {
    let registry = Registry::start();
    let (other, requests) = file_server(INDEX.into());
    let (_, port) = other.split_once(':').unwrap();
    let repository = format!("http://{}/helm/moved/{port}/team", registry.host);
    let login = login_for(&[&registry.host]);

    let refusal = Puller::allowing(&[&registry.host]).versions(&repository, None, &login).unwrap_err();
    assert_eq!(refusal.fault, Fault::Refused);
    assert!(requests.lock().is_empty());

    Puller::allowing(&[&registry.host, &format!("localhost:{port}")]).versions(&repository, None, &login).unwrap();
    assert!(!requests.lock()[0].contains_key("authorization"));
}

#[test]
fn an_archive_must_be_the_one_that_is_listed() {
    let registry = Registry::start();
    let puller = Puller::allowing(&[&registry.host]);
    let failure = |repository: &str| puller.newest(repository, &anonymous()).unwrap_err().message;

    let tampered = registry.index_chart("tampered", &db("1.0.0"));
    registry.edit("/tampered/db-1.0.0.tgz", |archive| {
        *archive = db("1.0.0").with("values.yaml", "more: true").pack();
        true
    });
    assert!(failure(&tampered).contains("but the index says sha256:"));

    let mislabelled = registry.push_chart("mislabelled", &TestChart { version: "2.0.0".into(), ..db("1.0.0") });
    assert_eq!(failure(&mislabelled), "it is published as db 2.0.0, but says that it is 1.0.0");

    let local_file = registry.index_chart_at("local", &db("1.0.0"), "file:///db.tgz");
    assert_eq!(failure(&local_file), "its URL is neither HTTP nor HTTPS");

    let elsewhere = registry.index_chart("others", &TestChart::new("cache", "1.0.0"));
    assert!(failure(&elsewhere).contains(r#"no version of a chart named "db""#));
    assert!(
        failure(&format!("{elsewhere}/none")).ends_with("404 Not Found for index.yaml; check the repository's URL")
    );
}

#[test]
fn an_index_may_lead_to_a_registry() {
    let registry = Registry::start();
    let chart = db("1.0.0+build");
    let folder = registry.push_chart("basic/images", &chart);
    let repository = registry.index_chart_at("basic/team", &chart, &format!("{folder}/db:1.0.0+build"));

    let archive = Puller::allowing(&[&registry.host]).newest(&repository, &login_for(&[&registry.host]));

    assert_eq!(archive.unwrap(), chart.pack());
}

#[test]
fn both_kinds_of_repository_are_read_from_their_mirror() {
    let origin = Registry::start();
    let mirror = Registry::start();
    let chart = db("1.0.0");
    mirror.push_chart("helm/copies/team", &chart);
    mirror.index_chart("copies/team", &chart);

    let rules = format!(
        "[[registry]]\nlocation = '{}'\nblocked = true\n[[registry.mirror]]\nlocation = '{}/helm/copies'\ninsecure = true",
        origin.host, mirror.host
    );
    let puller = Puller::new(Config { mirrors: Mirrors::parse(&rules).unwrap(), ..Config::default() });

    for scheme in ["oci", "https"] {
        assert_eq!(puller.newest(&format!("{scheme}://{}/team", origin.host), &anonymous()).unwrap(), chart.pack());
    }
    assert!(origin.requests("").is_empty());
}
