//! A ClusterCatalog's status, from how the loading of its image went.

use jiff::Timestamp;
use olm_api::{
    ClusterCatalog, Condition, Conditions, Key, Readiness, Verification,
    clustercatalog::{ConditionType, Reason, ResolvedImage, ResolvedSource, SourceType, Status, Urls},
    condition::ReadinessType,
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
    pub verification: Option<Verification>,
}

pub enum LoadFailure {
    Retrying(String),
    /// The signature policy does not accept the image. It is tried again, as a signature may be on its way.
    Untrusted(String),
    /// No retry can help, so the spec has to change.
    Blocked(String),
}

/// `service` is the Service behind which the content is served, if it is.
pub fn status(catalog: &ClusterCatalog, loading: &Loading, service: Option<&Key>, now: Timestamp) -> Status {
    let generation = catalog.metadata.generation;
    let mut status = Status { observed_generation: generation, ..upstream_status(catalog, loading, service, now) };

    // A restart of the daemon is no change in the catalog's state, so the stored one stands until the reading ends.
    let readiness = readiness(catalog, loading);
    let is_reloading = readiness.reason == Reason::Loading.as_str() && catalog.status.observed_generation == generation;

    if !is_reloading {
        readiness.write_to(&mut status.conditions, generation);

        let served = loading.content.as_ref().filter(|_| catalog.is_available());
        status.verification = served.and_then(|content| content.verification.clone());
    }
    status
}

fn readiness(catalog: &ClusterCatalog, loading: &Loading) -> Readiness {
    // Whoever waits for a catalog that is turned off would wait for ever.
    if !catalog.is_available() {
        return Readiness::ready(Reason::UserSpecifiedUnavailable, "it is not served, as spec.availabilityMode asks");
    }

    let Some(content) = &loading.content else {
        return match &loading.failure {
            None => Readiness::reconciling(Reason::Loading, "its image is being read"),
            Some(LoadFailure::Retrying(cause)) => Readiness::reconciling(Reason::Retrying, shortened(cause)),
            Some(LoadFailure::Untrusted(cause)) => Readiness::reconciling(Reason::SignatureRefused, shortened(cause)),
            Some(LoadFailure::Blocked(cause)) => Readiness::stalled(Reason::Blocked, shortened(cause)),
        };
    };

    let mut reason = Reason::Serving;
    let mut message = format!("serving {}", content.image);

    if let Some(left_out) = &content.left_out {
        reason = Reason::PartlyLoaded;
        message = format!("{message}; {left_out}");
    }
    if let Some(LoadFailure::Retrying(cause) | LoadFailure::Untrusted(cause) | LoadFailure::Blocked(cause)) =
        &loading.failure
    {
        reason = Reason::Stale;
        message = format!("{}; still {message}", shortened(cause));
    }
    Readiness::ready(reason, message)
}

fn shortened(message: &str) -> String {
    format!("{message:.8000}")
}

/// A change in the condition `Ready` that is worth an Event.
#[derive(Debug, PartialEq)]
pub enum News<'a> {
    Good(&'a Condition),
    Bad(&'a Condition),
}

pub fn news<'a>(before: &Status, after: &'a Status) -> Option<News<'a>> {
    let ready = after.conditions.find(ReadinessType::Ready)?;
    let earlier = before.conditions.find(ReadinessType::Ready);

    if earlier.is_some_and(|earlier| earlier.reason == ready.reason && earlier.message == ready.message) {
        return None;
    }

    match Reason::from(ready.reason.as_str()) {
        Reason::Loading => None,
        Reason::Serving | Reason::UserSpecifiedUnavailable => Some(News::Good(ready)),
        _ => Some(News::Bad(ready)),
    }
}

/// The conditions and fields that upstream's ClusterCatalog has too.
fn upstream_status(catalog: &ClusterCatalog, loading: &Loading, service: Option<&Key>, now: Timestamp) -> Status {
    let mut status = catalog.status.clone();
    let mut set = |type_: ConditionType, is_true: bool, reason: Reason, message: &str| {
        let mut condition = Condition::new(type_, is_true, reason, shortened(message));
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
        (Some(LoadFailure::Retrying(cause) | LoadFailure::Untrusted(cause)), _) => {
            set(ConditionType::Progressing, true, Reason::Retrying, cause)
        }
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
    use olm_api::clustercatalog::AvailabilityMode;

    use super::*;

    fn loaded(left_out: Option<&str>) -> Loading {
        let content = Content {
            image: "example.com/catalog@sha256:1".into(),
            left_out: left_out.map(String::from),
            verification: None,
        };
        Loading { content: Some(content), failure: None }
    }

    fn failing(loading: Loading) -> Loading {
        Loading { failure: Some(LoadFailure::Retrying("timed out".into())), ..loading }
    }

    fn serving_catalog() -> ClusterCatalog {
        let mut catalog = ClusterCatalog::default();
        catalog.metadata.generation = 1;
        catalog.status = status(&catalog, &loaded(None), None, Timestamp::UNIX_EPOCH);
        catalog
    }

    /// The true conditions, as `TYPE/REASON`.
    fn shown(status: &Status) -> String {
        let true_ones = status.conditions.iter().filter(|condition| condition.is_true());
        let words: Vec<_> = true_ones.map(|condition| format!("{}/{}", condition.type_, condition.reason)).collect();
        words.join(" ")
    }

    #[test]
    fn a_catalog_is_ready_for_as_long_as_it_has_a_copy() {
        let blocked = Loading { content: None, failure: Some(LoadFailure::Blocked("no catalog in it".into())) };
        let cases = [
            (Loading::default(), "Progressing/Succeeded Serving/Available Ready/Serving"),
            (loaded(Some("a bundle")), "Progressing/Succeeded Serving/Available Ready/PartlyLoaded"),
            (failing(loaded(None)), "Progressing/Retrying Serving/Available Ready/Stale"),
            (failing(Loading::default()), "Progressing/Retrying Reconciling/Retrying"),
            (blocked, "Stalled/Blocked"),
        ];

        for (loading, expected) in cases {
            let status = status(&serving_catalog(), &loading, None, Timestamp::MAX);

            assert_eq!(shown(&status), expected);
            assert_eq!(status.last_unpacked, Some(Timestamp::UNIX_EPOCH), "{expected}");
        }
    }

    #[test]
    fn a_new_spec_is_not_ready_until_it_is_read_or_turns_the_catalog_off() {
        let mut catalog = serving_catalog();
        catalog.metadata.generation = 2;

        let reading = status(&catalog, &Loading::default(), None, Timestamp::MAX);
        assert!(shown(&reading).ends_with("Reconciling/Loading"));
        assert_eq!(news(&catalog.status, &reading), None);

        catalog.spec.availability_mode = Some(AvailabilityMode::Unavailable);
        let turned_off = status(&catalog, &Loading::default(), None, Timestamp::MAX);
        assert_eq!(shown(&turned_off), "Progressing/Succeeded Ready/UserSpecifiedUnavailable");
        assert_eq!(turned_off.observed_generation, 2);
    }

    #[test]
    fn two_faults_are_both_told_and_only_once() {
        let catalog = serving_catalog();
        let faulty = status(&catalog, &failing(loaded(Some("a bundle is left out"))), None, Timestamp::MAX);

        let Some(News::Bad(ready)) = news(&catalog.status, &faulty) else { panic!("no warning") };
        assert_eq!(ready.message, "timed out; still serving example.com/catalog@sha256:1; a bundle is left out");

        assert_eq!(news(&faulty, &faulty), None);
        assert!(matches!(news(&faulty, &catalog.status), Some(News::Good(_))));
    }
}
