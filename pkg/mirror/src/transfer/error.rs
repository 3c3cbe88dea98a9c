//! Why an image was not copied.

use olm_registry::{
    Reference,
    manifest::Digest,
    remote::{Absence, NotLocated},
};

use crate::folder;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The source has no image of this name, or none for this user.
    #[error("{error}")]
    Absent { absence: Absence, error: olm_registry::Error },
    /// The source is out of order, or does not give all of an image that it has.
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
    /// Whether the fault is in the name itself, as it is with a wrong guess.
    pub fn is_at_source(&self) -> bool {
        matches!(self, Self::Absent { .. })
    }

    /// Whether the source has said that it has no such image, so that neither a login nor a later run would help.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Absent { absence: Absence::NotFound, .. })
    }
}

impl From<NotLocated> for Error {
    fn from(NotLocated { error, absence }: NotLocated) -> Self {
        match absence {
            Some(absence) => Self::Absent { absence, error },
            None => Self::Source(error),
        }
    }
}
