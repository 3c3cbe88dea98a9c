//! What a user asks to have mirrored, on the command line or in a file.

use std::str::FromStr;

use olm_catalog::Range;

use super::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub package: Packages,
    pub channels: Channels,
    pub versions: Versions,
    /// Takes the place of the package's own default channel.
    pub default_channel: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packages {
    Named(String),
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Channels {
    /// The default channel, and those that the far side follows.
    Default,
    All,
    Named(Vec<WantedChannel>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedChannel {
    pub name: String,
    /// Takes the place of the package's [`Wanted::versions`].
    pub versions: Option<Versions>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Versions {
    /// The head of each channel.
    Newest,
    Range(Range),
    All,
}

impl Wanted {
    /// Looks only in these channels. With none, nothing changes.
    pub fn in_channels(self, names: &[String]) -> Self {
        if names.is_empty() {
            return self;
        }

        let channels = names.iter().map(|name| WantedChannel { name: name.clone(), versions: None });
        Self { channels: Channels::Named(channels.collect()), ..self }
    }
}

/// `PACKAGE` is what an install would take today. `PACKAGE@RANGE` is every version in the range, in any channel.
impl FromStr for Wanted {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, range) = match text.split_once('@') {
            Some((name, range)) => (name.trim(), Some(range.trim())),
            None => (text.trim(), None),
        };
        if name.is_empty() {
            return Err(Error::NoPackageName(text.into()));
        }

        let versions = match range {
            None => Versions::Newest,
            // As a range, this would leave out the pre-releases.
            Some("*") => Versions::All,
            Some(range) => Versions::Range(
                Range::masterminds(range).map_err(|cause| Error::InvalidRange { package: name.into(), cause })?,
            ),
        };
        let channels = if versions == Versions::Newest { Channels::Default } else { Channels::All };

        Ok(Self { package: Packages::Named(name.into()), channels, versions, default_channel: None })
    }
}
