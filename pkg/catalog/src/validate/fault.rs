//! What can be wrong with a package, in which document to mend it, and how.

use semver::Version;

use super::channel::GraphFault;
use crate::schema::{DocumentId, Schema};

/// Each message follows the name of the package.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it has {count} olm.package documents, not one")]
    PackageCount { package: String, count: usize },
    #[error("its name must be a DNS label: lower-case letters, digits and inner dashes")]
    InvalidName { package: String },
    #[error("its default channel {channel:?} does not exist")]
    NoDefaultChannel { package: String, channel: String },

    #[error("channel {channel} is defined twice")]
    DuplicateChannel { channel: String },
    #[error("channel entry {entry} has no bundle")]
    EntryWithoutBundle { channel: String, entry: String },
    #[error("entry {entry} skips an empty name")]
    EmptySkip { channel: String, entry: String },
    #[error("skipRange of {entry}: {cause}")]
    InvalidSkipRange { channel: String, entry: String, cause: String },
    #[error("channel {channel}: {cause}")]
    InvalidGraph { channel: String, cause: GraphFault },

    #[error("bundle {bundle} is defined twice")]
    DuplicateBundle { bundle: String },
    #[error("bundle {bundle} is in no channel")]
    BundleInNoChannel { bundle: String },
    #[error("two bundles have version {version}")]
    DuplicateVersion { bundle: String, version: Version },

    #[error("it has several olm.deprecations documents")]
    SeveralDeprecationDocuments,
    #[error("the deprecation of {schema} {name} is repeated or has no message")]
    InvalidDeprecation { schema: String, name: String },
    #[error("a deprecation refers to {schema} {name:?}, which does not exist")]
    DeprecatesNothing { schema: String, name: String },
}

impl Fault {
    /// The document of a package in which to mend it.
    pub(crate) fn document(&self, package: &str) -> DocumentId {
        match self {
            Self::PackageCount { package: name, .. }
            | Self::InvalidName { package: name }
            | Self::NoDefaultChannel { package: name, .. } => DocumentId::new(package, Schema::Package, name),

            Self::DuplicateChannel { channel }
            | Self::EntryWithoutBundle { channel, .. }
            | Self::EmptySkip { channel, .. }
            | Self::InvalidSkipRange { channel, .. }
            | Self::InvalidGraph { channel, .. } => DocumentId::new(package, Schema::Channel, channel),

            Self::DuplicateBundle { bundle }
            | Self::BundleInNoChannel { bundle }
            | Self::DuplicateVersion { bundle, .. } => DocumentId::new(package, Schema::Bundle, bundle),

            Self::SeveralDeprecationDocuments | Self::InvalidDeprecation { .. } | Self::DeprecatesNothing { .. } => {
                DocumentId::new(package, Schema::Deprecations, "")
            }
        }
    }

    pub(crate) fn fix(&self) -> &'static str {
        match self {
            Self::PackageCount { .. } => "keep exactly one; `kubectl olm catalog init` writes it",
            Self::InvalidName { .. } => "rename it",
            Self::NoDefaultChannel { .. } => "set defaultChannel to one of its channels",
            Self::DuplicateChannel { .. } => "merge the two",
            Self::EntryWithoutBundle { .. } => "add the bundle, or remove the entry",
            Self::EmptySkip { .. } => "remove the empty item",
            Self::InvalidSkipRange { .. } => "use full versions, with spaces between the terms",
            Self::InvalidGraph { .. } => "list each entry once, and link all to one newest entry by replaces or skips",
            Self::DuplicateBundle { .. } => "remove one",
            Self::BundleInNoChannel { .. } => "add it to a channel's entries",
            Self::DuplicateVersion { .. } => "change one's version",
            Self::SeveralDeprecationDocuments => "merge them",
            Self::InvalidDeprecation { .. } | Self::DeprecatesNothing { .. } => {
                "refer once to something that exists, with a message"
            }
        }
    }
}
