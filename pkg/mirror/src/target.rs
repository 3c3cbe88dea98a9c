//! Where a run puts what it copies: a folder or a registry.
//!
//! Taking one for the other would send private images to a stranger, or fill a disk. So a text that could be either is
//! refused.

use std::path::{Path, PathBuf};

use crate::transfer::Prefix;

const FOLDER_SCHEME: &str = "file://";
const REGISTRY_SCHEME: &str = "docker://";

#[derive(Clone, Debug)]
pub enum Target {
    Folder(PathBuf),
    Registry(Prefix),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} could be a folder or a registry; write ./{0} or docker://{0}")]
    Ambiguous(String),
    #[error("{0:?} is neither a folder nor a registry; write ./FOLDER or docker://HOST[:PORT][/PATH]")]
    Malformed(String),
    #[error("{0}")]
    Registry(String),
}

impl Target {
    /// `exists` tells whether there is a file or a folder at a path.
    pub fn parse(text: &str, exists: impl Fn(&Path) -> bool) -> Result<Self, Error> {
        if let Some(path) = text.strip_prefix(FOLDER_SCHEME).filter(|path| !path.is_empty()) {
            return Ok(Self::Folder(path.into()));
        }
        if text.starts_with(REGISTRY_SCHEME) {
            return registry(text).map(Self::Registry);
        }

        // A shell does not expand the tilde in `--to=~/folder`.
        if text.is_empty() || text.contains("://") || text.starts_with('~') {
            return Err(Error::Malformed(text.into()));
        }

        let (first_part, path) = text.split_once('/').unwrap_or((text, ""));
        let may_be_host =
            !first_part.starts_with('.') && (first_part.contains(['.', ':']) || first_part == "localhost");
        if !may_be_host {
            return Ok(Self::Folder(text.into()));
        }

        // A name such as `transfer.zip` is as good a host as `registry.example.com`.
        let has_port_or_path = first_part.contains(':') || !path.is_empty();
        if !has_port_or_path || exists(Path::new(first_part)) {
            return Err(Error::Ambiguous(text.into()));
        }
        registry(text).map(Self::Registry)
    }
}

/// Reads a text that can only be a registry.
pub fn registry(text: &str) -> Result<Prefix, Error> {
    let name = text.strip_prefix(REGISTRY_SCHEME).unwrap_or(text);
    name.trim_end_matches('/').parse().map_err(|error| Error::Registry(format!("{error}")))
}

/// Reads a text that can only be a folder.
pub fn folder(text: &str) -> Result<PathBuf, String> {
    match text.strip_prefix(FOLDER_SCHEME).unwrap_or(text) {
        path if path.is_empty() || path.contains("://") => Err("it must be a folder that `mirror` wrote".into()),
        path => Ok(path.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_be_a_folder_or_a_registry_is_refused() {
        let cases = [
            ("transfer", "folder transfer"),
            ("out/today", "folder out/today"),
            ("./inner.test/mirror", "folder ./inner.test/mirror"),
            ("..", "folder .."),
            ("/media/usb.1", "folder /media/usb.1"),
            ("file:///media/usb", "folder /media/usb"),
            ("file://inner.test", "folder inner.test"),
            ("inner:5000", "registry inner:5000"),
            ("inner.test/mirror/", "registry inner.test/mirror"),
            ("localhost/mirror", "registry localhost/mirror"),
            ("docker://inner.test", "registry inner.test"),
            ("docker://here.d/mirror", "registry here.d/mirror"),
            ("transfer.zip", "ambiguous"),
            ("transfer.zip/", "ambiguous"),
            ("here.d/mirror", "ambiguous"),
            ("", "malformed"),
            ("file://", "malformed"),
            ("~/transfer", "malformed"),
            ("https://inner.test", "malformed"),
            ("inner.test/Mirror", "malformed"),
        ];

        for (text, expected) in cases {
            let found = match Target::parse(text, |path| path == Path::new("here.d")) {
                Ok(Target::Folder(path)) => format!("folder {}", path.display()),
                Ok(Target::Registry(prefix)) => format!("registry {prefix}"),
                Err(Error::Ambiguous(_)) => "ambiguous".into(),
                Err(Error::Malformed(_) | Error::Registry(_)) => "malformed".into(),
            };
            assert_eq!(found, expected, "{text}");
        }
    }
}
