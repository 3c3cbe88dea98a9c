//! Durations as Go writes them: `1h30m`, `1.5s`.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

impl GoDuration {
    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("write it like 1h30m or 45s")]
    NoNumber,
    #[error("each number needs one of the units ns, us, ms, s, m and h")]
    NoUnit,
    #[error("it is too long")]
    TooLong,
    #[error("it must not be negative")]
    Negative,
}

impl FromStr for GoDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).map(Self).map_err(|fault| format!("invalid duration {text:?}: {fault}"))
    }
}

fn parse(text: &str) -> Result<Duration, Fault> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned == "0" {
        return Ok(Duration::ZERO);
    }

    let mut rest = unsigned;
    let mut nanos = take_component(&mut rest)?;
    while !rest.is_empty() {
        nanos += take_component(&mut rest)?;
    }

    if nanos > i64::MAX as f64 {
        return Err(Fault::TooLong);
    }
    if text.starts_with('-') && nanos > 0.0 {
        return Err(Fault::Negative);
    }

    Ok(Duration::from_nanos(nanos.round() as u64))
}

/// Takes a number and its unit off the start of `rest`, and returns them as nanoseconds.
fn take_component(rest: &mut &str) -> Result<f64, Fault> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';

    let number: f64 = take_while(rest, is_numeric).parse().map_err(|_| Fault::NoNumber)?;
    let nanos_per_unit = match take_while(rest, |character| !is_numeric(character)) {
        "ns" => 1.0,
        "us" | "µs" | "μs" => 1e3,
        "ms" => 1e6,
        "s" => 1e9,
        "m" => 60e9,
        "h" => 3600e9,
        _ => return Err(Fault::NoUnit),
    };

    Ok(number * nanos_per_unit)
}

fn take_while<'a>(rest: &mut &'a str, matches: impl Fn(char) -> bool) -> &'a str {
    let end = rest.find(|character| !matches(character)).unwrap_or(rest.len());
    let (taken, remainder) = rest.split_at(end);

    *rest = remainder;
    taken
}

impl fmt::Display for GoDuration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole_minutes = self.0.as_secs() / 60;
        let hours = whole_minutes / 60;
        let minutes = whole_minutes % 60;
        let seconds = (self.0 - Duration::from_secs(whole_minutes * 60)).as_secs_f64();

        if hours > 0 {
            write!(formatter, "{hours}h{minutes}m{seconds}s")
        } else if minutes > 0 {
            write!(formatter, "{minutes}m{seconds}s")
        } else {
            write!(formatter, "{seconds}s")
        }
    }
}

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in [("0", 0), ("1.5h30m", 7_200_000), ("+2s", 2000), (".5s", 500), ("1000µs", 1)] {
            assert_eq!(text.parse::<GoDuration>().unwrap().0.as_millis(), millis, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_malformed_negative_or_too_long() {
        for text in ["", "5", "1d", "s", "-1s", "1s2", "9999999999h"] {
            assert!(text.parse::<GoDuration>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn reads_back_what_it_writes(millis in 0u64..1_000_000_000) {
            let duration = GoDuration(Duration::from_millis(millis));
            prop_assert_eq!(duration.to_string().parse::<GoDuration>(), Ok(duration));
        }
    }
}
