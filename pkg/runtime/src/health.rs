//! `/healthz`, `/livez` and `/readyz`, in the format of Kubernetes' own components.

use std::sync::Arc;

use axum::{Router, extract::RawQuery, routing::get};
use http::StatusCode;
use parking_lot::RwLock;

const READINESS_ENDPOINT: &str = "readyz";
const ENDPOINTS: [&str; 3] = ["healthz", "livez", READINESS_ENDPOINT];

/// Which endpoints make a check.
#[derive(PartialEq, Eq)]
enum Scope {
    AllEndpoints,
    ReadinessOnly,
}

struct Check {
    name: String,
    scope: Scope,
    passes: Box<dyn Fn() -> bool + Send + Sync>,
}

#[derive(Default)]
struct Query {
    /// Whether to list the checks even if all pass.
    verbose: bool,
    excluded: Vec<String>,
}

impl Query {
    fn parse(text: &str) -> Self {
        let mut query = Self::default();

        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            match key.as_ref() {
                "verbose" => query.verbose = true,
                "exclude" => query.excluded.push(value.into_owned()),
                _ => {}
            }
        }

        query
    }
}

#[derive(Clone, Default)]
pub struct Health(Arc<RwLock<Vec<Check>>>);

impl Health {
    /// Adds a check that a restart could mend.
    pub fn add(&self, name: &str, passes: impl Fn() -> bool + Send + Sync + 'static) {
        self.0.write().push(Check { name: name.into(), scope: Scope::AllEndpoints, passes: Box::new(passes) });
    }

    /// Adds a check that only `/readyz` makes.
    pub fn add_readiness(&self, name: &str, passes: impl Fn() -> bool + Send + Sync + 'static) {
        self.0.write().push(Check { name: name.into(), scope: Scope::ReadinessOnly, passes: Box::new(passes) });
    }

    pub fn routes(&self) -> Router {
        let mut router = Router::new();

        for endpoint in ENDPOINTS {
            let health = self.clone();
            let answer = move |RawQuery(query): RawQuery| async move {
                health.answer(endpoint, &Query::parse(&query.unwrap_or_default()))
            };
            router = router.route(&format!("/{endpoint}"), get(answer));
        }

        router
    }

    fn answer(&self, endpoint: &str, query: &Query) -> (StatusCode, String) {
        let mut lines = String::from("[+]ping ok\n");
        let mut has_failed = false;

        for Check { name, scope, passes } in self.0.read().iter() {
            if *scope == Scope::ReadinessOnly && endpoint != READINESS_ENDPOINT {
                continue;
            }

            if query.excluded.contains(name) {
                lines += &format!("[+]{name} excluded: ok\n");
            } else if passes() {
                lines += &format!("[+]{name} ok\n");
            } else {
                lines += &format!("[-]{name} failed: reason withheld\n");
                has_failed = true;
            }
        }

        if has_failed {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("{lines}{endpoint} check failed\n"))
        } else if query.verbose {
            (StatusCode::OK, format!("{lines}{endpoint} check passed\n"))
        } else {
            (StatusCode::OK, "ok".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_check_is_named_and_can_be_excluded() {
        let health = Health::default();
        health.add_readiness("slow", || false);
        let cases = [
            ("livez", "verbose", 200, "[+]ping ok\nlivez check passed\n"),
            ("readyz", "", 500, "[+]ping ok\n[-]slow failed: reason withheld\nreadyz check failed\n"),
            ("readyz", "exclude=slow", 200, "ok"),
        ];

        for (endpoint, query, expected_code, expected_body) in cases {
            let (code, body) = health.answer(endpoint, &Query::parse(query));

            assert_eq!(code, expected_code, "{endpoint}?{query}");
            assert_eq!(body, expected_body);
        }
    }
}
