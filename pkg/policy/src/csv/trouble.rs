//! Whether a CSV's status says that its operator is in trouble.
//!
//! A CSV whose pods cannot start stays `Installing` for five minutes, as under upstream OLM, but a Subscription and the
//! client should know at once. The status has no field for that, and an annotation would restart the pods, so the cause
//! is stored at the end of the message. That makes its form a stored format. Only this file writes or parses it.

use olm_api::csv::{Phase, Reason, Status};

const CAUSE_SEPARATOR: &str = "; cause: ";

/// Why an operator will not come up without help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble<'a> {
    /// Its pods do not run, for a known cause such as an image that cannot be pulled. The CSV may not have failed yet.
    PodsDoNotRun { cause: &'a str },
    /// The CSV has failed for any other reason.
    Failed,
}

impl<'a> Trouble<'a> {
    pub fn of(status: &'a Status) -> Option<Self> {
        if is_about_health(status)
            && let Some((_, cause)) = status.message.split_once(CAUSE_SEPARATOR)
        {
            return Some(Self::PodsDoNotRun { cause });
        }

        if status.phase == Some(Phase::Failed) { Some(Self::Failed) } else { None }
    }
}

/// Whether a health check wrote the message. Other messages can hold any text, such as an operator's own words.
fn is_about_health(status: &Status) -> bool {
    matches!(
        status.reason,
        Some(Reason::InstallWaiting | Reason::InstallCheckFailed | Reason::ComponentUnhealthy | Reason::NeedsReinstall)
    )
}

/// The message that stores why a CSV's pods do not run, if that is known.
pub(super) fn with_cause(message: &str, cause: Option<&str>) -> String {
    match cause {
        Some(cause) => format!("{message}{CAUSE_SEPARATOR}{cause}"),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_status_says_what_the_trouble_is() {
        let no_image = Some(Trouble::PodsDoNotRun { cause: "no image" });
        let cases = [
            (Phase::Installing, Reason::InstallWaiting, "installing: waiting", None),
            (Phase::Installing, Reason::InstallWaiting, "installing: waiting; cause: no image", no_image),
            (Phase::Pending, Reason::NeedsReinstall, "installing: waiting; cause: no image", no_image),
            (Phase::Failed, Reason::ComponentUnhealthy, "installing: waiting; cause: no image", no_image),
            (Phase::Failed, Reason::InstallCheckFailed, "install timeout; cause: no image", no_image),
            (Phase::Failed, Reason::InstallCheckFailed, "install timeout", Some(Trouble::Failed)),
            (Phase::Failed, Reason::InstallComponentFailed, "denied; cause: a policy", Some(Trouble::Failed)),
            (Phase::Pending, Reason::OperatorConditionNotUpgradeable, "busy; cause: a migration", None),
            (Phase::Succeeded, Reason::InstallSucceeded, "install strategy completed with no errors", None),
        ];

        for (phase, reason, message, expected) in cases {
            let status =
                Status { phase: Some(phase), reason: Some(reason), message: message.into(), ..Status::default() };
            assert_eq!(Trouble::of(&status), expected, "{status:?}");
        }
    }

    #[test]
    fn a_cause_is_stored_as_earlier_releases_stored_it() {
        assert_eq!(with_cause("install timeout", Some("no image")), "install timeout; cause: no image");
        assert_eq!(with_cause("install timeout", None), "install timeout");
    }
}
