//! Why a folder cannot be read or written.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use olm_registry::Reference;

use super::LIST;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const REPAIR: &str = "to repair it, run the command that wrote it again, or else mirror to a new folder";
const MAX_LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: String },
    #[error("{} was not written by kubectl olm mirror: there is no {LIST}", .0.display())]
    NoList(PathBuf),
    #[error("{} has the index.json of another tool, which would be lost; choose another folder", .0.display())]
    Foreign(PathBuf),
    #[error("{} is in use by another run of kubectl olm mirror; wait until that has ended", .0.display())]
    InUse(PathBuf),
    #[error("{} is a link or a special file, which a folder of images may not have; remove it", .0.display())]
    NotPlain(PathBuf),
    #[error("{} is in version {version} of its format; it needs a newer kubectl olm", path.display())]
    NewerFormat { path: PathBuf, version: u64 },
    #[error("{} is damaged: {cause}; {REPAIR}", path.display())]
    DamagedList { path: PathBuf, cause: String },
    #[error("the folder {} is damaged; {REPAIR}{}", root.display(), list(damage))]
    Damaged { root: PathBuf, damage: Vec<Damage> },
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Read { path: path.into(), cause: error.to_string() }
    }

    pub(super) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| {
            let is_too_large = error.kind() == io::ErrorKind::FileTooLarge;
            let hint = if is_too_large { "; FAT32 takes no file of 4 GiB or more, but exFAT does" } else { "" };

            Self::Write { path: path.into(), cause: format!("{error}{hint}") }
        }
    }
}

/// A file that is not what its digest says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Relative to the folder.
    pub file: PathBuf,
    pub problem: String,
    /// One of the images that need the file.
    pub image: Option<Reference>,
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.file.display(), self.problem)?;

        match &self.image {
            Some(image) => write!(formatter, " (part of {image})"),
            None => Ok(()),
        }
    }
}

fn list(damage: &[Damage]) -> String {
    let mut lines: String = damage.iter().take(MAX_LISTED).map(|file| format!("\n  {file}")).collect();
    if damage.len() > MAX_LISTED {
        lines.push_str(&format!("\n  and {} more", damage.len() - MAX_LISTED));
    }
    lines
}
