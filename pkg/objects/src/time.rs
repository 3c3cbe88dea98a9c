//! Times, which Kubernetes writes in UTC and in whole seconds.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The current time in whole seconds, so that it compares equal to itself once it has been stored.
pub fn now() -> Timestamp {
    whole_seconds(Timestamp::now())
}

/// A time without the fraction of a second that storing it would drop.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// A time as Kubernetes writes it, such as `2024-05-01T12:00:00Z`.
pub fn text(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// A time that anybody may have written, and that is therefore kept exactly as it was written.
///
/// Operators write conditions in every language, and the authors of bundles write metadata by hand. Both are written
/// back, and a bundle's metadata is hashed. A time that only a controller writes is a plain [`Timestamp`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "A time, such as 2024-05-01T12:00:00Z.")]
pub struct TimeText(String);

impl TimeText {
    /// The time, if the text is one.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.0.parse().ok()
    }
}

impl From<Timestamp> for TimeText {
    fn from(time: Timestamp) -> Self {
        Self(text(time))
    }
}

impl From<String> for TimeText {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl AsRef<str> for TimeText {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// For `#[serde(with)]` on an `Option<Timestamp>`.
pub mod optional {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(super::text).serialize(serializer)
    }

    /// Text that is not a time reads as absent, so that one odd field does not make its object unreadable. `null` is
    /// left to [`crate::json::decode`], for the reason given at [`crate::field::non_empty`].
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(text.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Status {
        #[serde(with = "optional", skip_serializing_if = "Option::is_none")]
        started: Option<Timestamp>,
    }

    #[test]
    fn a_timestamp_is_written_as_kubernetes_writes_it_and_an_odd_one_is_absent() {
        let noon = json!({"started": "2024-05-01T12:00:00Z"});
        let cases = [
            (json!("2024-05-01T12:00:00Z"), noon.clone()),
            (json!("2024-05-01T14:00:00.999+02:00"), noon),
            (json!(null), json!({})),
            (json!(""), json!({})),
            (json!("yesterday"), json!({})),
        ];

        for (stored, written) in cases {
            let status: Status = json::decode(&json!({"started": stored})).unwrap();
            assert_eq!(json::of(&status), written, "{stored}");
        }
    }

    #[test]
    fn time_text_is_kept_as_it_was_written() {
        for (stored, second) in [("1970-01-01T02:00:01.50+02:00", Some(1)), ("yesterday", None)] {
            let time: TimeText = json::decode(&json!(stored)).unwrap();

            assert_eq!(time.timestamp().map(Timestamp::as_second), second);
            assert_eq!(json::of(&time), stored);
        }
    }
}
