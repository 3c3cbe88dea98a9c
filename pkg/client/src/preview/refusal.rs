//! Why an install or an upgrade is bound to fail, and the way out.

use std::fmt;

use serde::Serialize;

/// The way out for content that the daemon's signature policy does not accept.
pub(crate) const SIGN_OR_ALLOW: &str = "have it signed, or ask a cluster admin to change the signature policy";

/// One thing that is in the way.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
pub struct Refused {
    pub cause: String,
    /// `None` if the cause itself gives the way out.
    pub hint: Option<String>,
}

impl Refused {
    pub(crate) fn new(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self { cause: cause.to_string(), hint: Some(hint.to_string()) }
    }
}

impl From<olm_resolver::Failure> for Refused {
    fn from(failure: olm_resolver::Failure) -> Self {
        Self { cause: failure.cause, hint: failure.hint }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(formatter, "{}; {hint}", self.cause),
            None => formatter.write_str(&self.cause),
        }
    }
}

/// All that is in the way. Nothing has been written.
#[derive(Debug, Serialize, thiserror::Error)]
pub struct Refusal {
    /// Such as `etcd cannot be installed`.
    pub subject: String,
    pub causes: Vec<Refused>,
}

impl Refusal {
    /// It gets its subject from [`refusing`].
    pub(crate) fn of(causes: Vec<Refused>) -> Self {
        Self { subject: String::new(), causes }
    }
}

/// Causes that have the same way out are followed by it once.
impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A cause can quote a catalog, whose text must not be able to pass for a line of its own.
        let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        formatter.write_str(&self.subject)?;

        for alike in self.causes.chunk_by(|left, right| left.hint == right.hint) {
            for refused in alike {
                write!(formatter, "\n  Cause: {}", one_line(&refused.cause))?;
            }
            if let Some(hint) = &alike[0].hint {
                write!(formatter, "\n  Hint: {}", one_line(hint))?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Install,
    Upgrade,
    Change,
}

/// Turns what was in the way into a refusal that names the package. Any other error stays as it is.
pub(crate) fn refusing(action: Action, package: &str, error: anyhow::Error) -> anyhow::Error {
    let causes = if let Some(refused) = error.downcast_ref::<Refused>() {
        vec![refused.clone()]
    } else if let Some(refusal) = error.downcast_ref::<Refusal>() {
        refusal.causes.clone()
    } else {
        return error;
    };

    let subject = match action {
        Action::Install => format!("{package} cannot be installed"),
        Action::Upgrade => format!("{package} cannot be upgraded"),
        Action::Change => format!("{package} cannot take these settings"),
    };
    Refusal { subject, causes }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_lists_each_cause_and_each_way_out_once() {
        let causes = vec![
            Refused::new("a is taken", "free it"),
            Refused::new("b is\ntaken", "free it"),
            Refused { cause: "c is missing; add it".into(), hint: None },
        ];

        let refusal = refusing(Action::Install, "db", Refusal::of(causes).into());

        let lines = ["Cause: a is taken", "Cause: b is taken", "Hint: free it", "Cause: c is missing; add it"];
        assert_eq!(refusal.to_string(), format!("db cannot be installed\n  {}", lines.join("\n  ")));
    }
}
