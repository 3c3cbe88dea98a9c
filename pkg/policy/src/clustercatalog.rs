//! A ClusterCatalog's status, from how the loading of its image went.

use jiff::Timestamp;
use olm_api::{
    ClusterCatalog, Condition, Conditions, Key,
    clustercatalog::{ConditionType, Reason, ResolvedImage, ResolvedSource, SourceType, Status, Urls},
    time,
};

/// How far the loading of a catalog has come. With neither content nor a failure, the first is still under way.
#[derive(Default)]
pub struct Loading {
    /// If there is also a failure, this is the last good copy.
    pub content: Option<Content>,
    pub failure: Option<LoadFailure>,
}

pub struct Content {
    /// The image that it came from, by digest.
    pub image: String,
    /// Names the parts of the catalog that could not be used.
    pub left_out: Option<String>,
}

pub enum LoadFailure {
    Retrying(String),
    /// No retry can help, so the spec has to change.
    Blocked(String),
}

/// `service` is the Service behind which the content is served, if it is.
pub fn status(catalog: &ClusterCatalog, loading: &Loading, service: Option<&Key>, now: Timestamp) -> Status {
    let mut status = catalog.status.clone();
    let mut set = |type_: ConditionType, is_true: bool, reason: Reason, message: &str| {
        let mut condition = Condition::new(type_, is_true, reason, format!("{message:.8000}"));
        condition.observed_generation = catalog.metadata.generation;
        status.conditions.set_at(condition, now);
    };

    if !catalog.is_available() {
        let message = "Catalog availability mode is set to Unavailable";
        set(ConditionType::Progressing, true, Reason::Succeeded, message);
        set(ConditionType::Serving, false, Reason::UserSpecifiedUnavailable, message);

        return Status { conditions: status.conditions, ..Status::default() };
    }

    match (&loading.failure, &loading.content) {
        (Some(LoadFailure::Blocked(cause)), _) => set(ConditionType::Progressing, false, Reason::Blocked, cause),
        (Some(LoadFailure::Retrying(cause)), _) => set(ConditionType::Progressing, true, Reason::Retrying, cause),
        (None, Some(content)) => {
            let success = "Successfully unpacked and stored content from resolved source";
            set(ConditionType::Progressing, true, Reason::Succeeded, content.left_out.as_deref().unwrap_or(success));
        }
        (None, None) => {}
    }

    let Some(content) = &loading.content else {
        if loading.failure.is_some() && catalog.status.conditions.is_true(ConditionType::Serving) {
            set(ConditionType::Serving, false, Reason::Unavailable, "there is no copy of this image");
        }
        return status;
    };
    set(ConditionType::Serving, true, Reason::Available, "Serving desired content from resolved source");

    let image = ResolvedImage { reference: content.image.clone(), ..ResolvedImage::default() };
    let resolved = Some(ResolvedSource { type_: SourceType::Image, image });
    if status.resolved_source != resolved {
        status.resolved_source = resolved;
        status.last_unpacked = Some(time::whole_seconds(now));
    }

    status.urls = service.map(|service| urls(service, &catalog.metadata.name));
    status
}

fn urls(service: &Key, catalog: &str) -> Urls {
    Urls { base: format!("https://{}.{}.svc/catalogs/{catalog}", service.name, service.namespace) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn content() -> Option<Content> {
        Some(Content { image: "example.com/catalog@sha256:1".into(), left_out: None })
    }

    fn reasons(status: &Status) -> String {
        let reasons: Vec<_> = status.conditions.iter().map(|condition| condition.reason.as_str()).collect();
        reasons.join(" ")
    }

    #[test]
    fn a_catalog_serves_for_as_long_as_it_has_a_copy() {
        let mut catalog = ClusterCatalog::default();
        catalog.status = status(&catalog, &Loading { content: content(), failure: None }, None, Timestamp::UNIX_EPOCH);

        let retrying = || Some(LoadFailure::Retrying("timed out".into()));
        let blocked = Some(LoadFailure::Blocked("no catalog in it".into()));
        let cases = [
            ("it loads again after a restart", Loading::default(), "Succeeded Available"),
            ("it has a last good copy", Loading { content: content(), failure: retrying() }, "Retrying Available"),
            ("it has no copy", Loading { content: None, failure: retrying() }, "Retrying Unavailable"),
            ("its image can never load", Loading { content: None, failure: blocked }, "Blocked Unavailable"),
        ];

        for (case, loading, expected) in cases {
            let status = status(&catalog, &loading, None, Timestamp::MAX);

            assert_eq!(reasons(&status), expected, "{case}");
            assert_eq!(status.last_unpacked, Some(Timestamp::UNIX_EPOCH), "{case}");
        }
    }
}
