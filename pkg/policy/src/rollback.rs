//! Where a rollback leads.
//!
//! An admin asks for a rollback by rejecting a version. The rejection is a standing fact, not a command, so acting on it
//! twice changes nothing, and no later step can return to that version until the rejection is withdrawn.

use olm_api::extension::{BundleName, Installed};
use olm_catalog::Precedence;

/// The bundles that a ClusterExtension has records of.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The bundle that ran before the installed one.
    pub previous: Option<BundleName>,
    /// The last bundle whose rollout finished.
    pub installed: Option<BundleName>,
    /// The bundle whose rollout has begun. A broken version stays here, and never becomes the installed one.
    pub rolling_out: Option<BundleName>,
}

/// A recorded bundle that an extension can go back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    Installed,
    Previous,
}

/// What an extension's rejections require of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The bundle in the cluster is not rejected.
    Stay,
    GoBack(Recorded),
    /// The bundle in the cluster is rejected, and no recorded bundle may take its place.
    NoWayBack,
}

impl History {
    /// The history as an extension's status tells it.
    pub fn of_status(install: &Installed) -> Self {
        Self {
            previous: install.previous.clone(),
            installed: Some(install.bundle.clone()),
            rolling_out: install.rolling_out.clone(),
        }
    }

    /// The bundle whose objects were written last. This is the one that a rollback rejects.
    pub fn current(&self) -> Option<&BundleName> {
        self.rolling_out.as_ref().or(self.installed.as_ref())
    }

    pub fn get(&self, recorded: Recorded) -> Option<&BundleName> {
        match recorded {
            Recorded::Installed => self.installed.as_ref(),
            Recorded::Previous => self.previous.as_ref(),
        }
    }

    /// The latest bundle that has run and may run again.
    pub fn last_good(&self, rejected: &[String]) -> Option<Recorded> {
        let installed = self.installed.as_ref()?;
        if !rejected.contains(&installed.name) {
            return Some(Recorded::Installed);
        }

        // A previous bundle that is the newer of the two was left on purpose, whether or not it is still rejected.
        let previous = self.previous.as_ref()?;
        let is_newer = Precedence::parse(&previous.name, &previous.version)
            > Precedence::parse(&installed.name, &installed.version);
        if is_newer || rejected.contains(&previous.name) {
            return None;
        }
        Some(Recorded::Previous)
    }

    pub fn verdict(&self, rejected: &[String]) -> Verdict {
        let is_rejected = self.current().is_some_and(|current| rejected.contains(&current.name));
        if !is_rejected {
            return Verdict::Stay;
        }

        match self.last_good(rejected) {
            Some(recorded) => Verdict::GoBack(recorded),
            None => Verdict::NoWayBack,
        }
    }

    /// Where the extension would go if its current bundle were rejected too.
    pub fn destination(&self, rejected: &[String]) -> Option<&BundleName> {
        let mut rejected = rejected.to_vec();
        rejected.push(self.current()?.name.clone());

        self.get(self.last_good(&rejected)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The previous, installed and rolling-out versions. Each bundle is named as its version, and `-` is none.
    fn history(versions: [&str; 3]) -> History {
        let bundle = |version: &str| {
            (version != "-").then(|| BundleName { name: version.to_owned(), version: version.to_owned() })
        };
        let [previous, installed, rolling_out] = versions.map(bundle);
        History { previous, installed, rolling_out }
    }

    fn names(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn a_rollback_leads_to_the_last_version_that_ran_and_is_not_rejected() {
        let cases = [
            ("a broken upgrade", ["0.1.0", "0.2.0", "0.3.0"], "", Some("0.2.0")),
            ("a broken first upgrade", ["-", "0.1.0", "0.2.0"], "", Some("0.1.0")),
            ("a broken downgrade", ["-", "0.2.0", "0.1.0"], "", Some("0.2.0")),
            ("a finished upgrade", ["0.1.0", "0.2.0", "-"], "", Some("0.1.0")),
            ("a first install", ["-", "0.1.0", "-"], "", None),
            ("a broken first install", ["-", "-", "0.1.0"], "", None),
            ("a second rollback", ["0.3.0", "0.2.0", "-"], "0.3.0", None),
            ("a second rollback, with the rejection withdrawn", ["0.3.0", "0.2.0", "-"], "", None),
            ("a second rollback during the first", ["0.2.0", "0.3.0", "0.2.0"], "0.3.0", None),
            ("a second rollback after a broken upgrade", ["0.1.0", "0.2.0", "-"], "0.3.0", Some("0.1.0")),
            ("a rejected previous version", ["0.1.0", "0.2.0", "-"], "0.1.0", None),
        ];

        for (case, versions, rejected, expected) in cases {
            let history = history(versions);
            let destination = history.destination(&names(rejected));
            assert_eq!(destination.map(|bundle| bundle.name.as_str()), expected, "{case}");
        }
    }

    #[test]
    fn only_a_rejection_of_the_current_bundle_moves_an_extension() {
        let cases = [
            (["0.1.0", "0.2.0", "0.3.0"], "", Verdict::Stay),
            (["0.1.0", "0.2.0", "0.3.0"], "0.2.0", Verdict::Stay),
            (["0.1.0", "0.2.0", "0.3.0"], "0.3.0", Verdict::GoBack(Recorded::Installed)),
            (["0.1.0", "0.2.0", "0.3.0"], "0.2.0 0.3.0", Verdict::GoBack(Recorded::Previous)),
            (["0.1.0", "0.2.0", "0.3.0"], "0.1.0 0.2.0 0.3.0", Verdict::NoWayBack),
            (["0.1.0", "0.2.0", "0.1.0"], "0.2.0", Verdict::Stay),
            (["-", "0.1.0", "-"], "0.1.0", Verdict::NoWayBack),
            (["-", "-", "-"], "0.1.0", Verdict::Stay),
        ];

        for (versions, rejected, expected) in cases {
            assert_eq!(history(versions).verdict(&names(rejected)), expected, "{versions:?} rejecting {rejected:?}");
        }
    }
}
