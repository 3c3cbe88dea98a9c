//! `/healthz`, `/livez` and `/readyz`, in the format of Kubernetes' own components.

use std::{fmt::Write, sync::Arc};

use axum::{Router, extract::RawQuery, routing::get};
use http::StatusCode;
use parking_lot::RwLock;

struct Check {
    name: String,
    readiness_only: bool,
    passes: Box<dyn Fn() -> bool + Send + Sync>,
}

#[derive(Clone, Default)]
pub struct Health(Arc<RwLock<Vec<Check>>>);

impl Health {
    /// A check that a restart could mend.
    pub fn add(&self, name: &str, passes: impl Fn() -> bool + Send + Sync + 'static) {
        self.0.write().push(Check { name: name.into(), readiness_only: false, passes: Box::new(passes) });
    }

    /// A check that only `/readyz` makes.
    pub fn add_readiness(&self, name: &str, passes: impl Fn() -> bool + Send + Sync + 'static) {
        self.0.write().push(Check { name: name.into(), readiness_only: true, passes: Box::new(passes) });
    }

    fn report(&self, endpoint: &str, query: &str) -> (StatusCode, String) {
        let asked: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        let (mut lines, mut failed) = (String::from("[+]ping ok\n"), false);
        for check in self.0.read().iter().filter(|check| !check.readiness_only || endpoint == "readyz") {
            let name = &check.name;
            let _ = if asked.iter().any(|(key, value)| key == "exclude" && value == name) {
                writeln!(lines, "[+]{name} excluded: ok")
            } else if (check.passes)() {
                writeln!(lines, "[+]{name} ok")
            } else {
                failed = true;
                writeln!(lines, "[-]{name} failed: reason withheld")
            };
        }
        if failed {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("{lines}{endpoint} check failed\n"))
        } else if asked.iter().any(|(key, _)| key == "verbose") {
            (StatusCode::OK, format!("{lines}{endpoint} check passed\n"))
        } else {
            (StatusCode::OK, "ok".into())
        }
    }

    pub fn routes(&self) -> Router {
        ["healthz", "livez", "readyz"].into_iter().fold(Router::new(), |router, endpoint| {
            let health = self.clone();
            let answer =
                move |RawQuery(query): RawQuery| async move { health.report(endpoint, &query.unwrap_or_default()) };
            router.route(&format!("/{endpoint}"), get(answer))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_check_is_named_and_can_be_excluded() {
        let health = Health::default();
        health.add_readiness("slow", || false);
        assert_eq!(health.report("livez", "verbose").1, "[+]ping ok\nlivez check passed\n");
        assert_eq!(health.report("readyz", "").1, "[+]ping ok\n[-]slow failed: reason withheld\nreadyz check failed\n");
        assert_eq!(health.report("readyz", "exclude=slow"), (StatusCode::OK, "ok".into()));
    }
}
