//! Why an image was not copied.

use olm_registry::{Reference, manifest::Digest};

use crate::folder;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The registry that is read lacks the image, refuses it, or does not answer.
    #[error("{0}")]
    Source(olm_registry::Error),
    #[error("at the destination, {0}")]
    Destination(olm_registry::Error),
    #[error(transparent)]
    Folder(#[from] folder::Error),
    #[error("blob {0} does not match its digest or its size")]
    Mismatch(Digest),
    #[error("it cannot be copied: {0}")]
    Unfit(String),
    #[error("{other} is another image, and takes the same tag at the destination")]
    TagConflict { other: Box<Reference> },
    #[error(
        "the folder leaves out {count} of its blobs that the registry lacks; an earlier transfer carried them with \
         {carrier}, so push that folder first, or make this one again without --since"
    )]
    EarlierTransferMissing { count: usize, carrier: Box<Reference> },
}

impl Error {
    pub fn is_at_source(&self) -> bool {
        matches!(self, Self::Source(_))
    }
}
