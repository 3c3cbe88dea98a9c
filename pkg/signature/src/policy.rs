//! containers' `policy.json`: which images need a signature, and by whom.

mod document;
mod identity;
mod requirement;
mod scope;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use olm_oci::ImageName;
use requirement::Requirement;
pub use scope::Scope;

use crate::{Cause, KeyError, Refusal, Signature, Verdict, file};

#[derive(Clone, Debug)]
pub struct Policy {
    default: Vec<Requirement>,
    /// No list is empty.
    scopes: BTreeMap<Scope, Vec<Requirement>>,
    digest: String,
}

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("{}: {error}", path.display())]
    InFile { path: PathBuf, error: Box<PolicyError> },
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("{0}")]
    Syntax(serde_path_to_error::Error<serde_json::Error>),
    #[error("{0:?} is not a transport; images from registries come under \"docker\"")]
    UnknownTransport(String),
    #[error("{scope}: {problem}")]
    InScope { scope: Scope, problem: Problem },
}

/// What is wrong with one scope.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("no image can match it; write HOST[:PORT], HOST/PATH, a whole image name, or *.DOMAIN")]
    MalformedScope,
    #[error("no image can match it, since names are compared in full; write {0:?}")]
    ShortScope(String),
    #[error("it is given twice, perhaps with another spelling of its host")]
    RepeatedScope,
    #[error("its list of requirements is empty")]
    NoRequirements,
    #[error("{0} is not supported; only sigstoreSigned with public keys is")]
    Unsupported(&'static str),
    #[error("sigstoreSigned needs one of keyPath, keyPaths, keyData and keyDatas")]
    NoKey,
    #[error("only one of {0}Path, {0}Paths, {0}Data and {0}Datas may be given")]
    SeveralKeyFields(&'static str),
    #[error("{0} is an empty list")]
    NoKeysListed(String),
    #[error("{origin}: {error}")]
    Key { origin: String, error: KeyError },
    #[error("signedIdentity's {field} must be {expected}, and is {value:?}")]
    Identity { field: &'static str, expected: &'static str, value: String },
}

impl Policy {
    /// Reads a policy and its keys. A relative path to a key starts at the policy's folder.
    pub fn load(path: &Path) -> Result<Self, PolicyError> {
        let folder = path.parent().unwrap_or(Path::new(""));

        file::read(path)
            .map_err(PolicyError::Unreadable)
            .and_then(|json| Self::parse(&json, |key| file::read(&folder.join(key))))
            .map_err(|error| PolicyError::InFile { path: path.into(), error: Box::new(error) })
    }

    pub fn parse(json: &[u8], read_file: impl Fn(&Path) -> io::Result<Vec<u8>>) -> Result<Self, PolicyError> {
        let document::Rules { default, scopes } = document::read(json, &read_file)?;

        let mut identifying = olm_oci::digest(json);
        for key in default.iter().chain(scopes.values().flatten()).flat_map(Requirement::keys) {
            identifying.push_str(&key.name().fingerprint);
        }
        Ok(Self { default, scopes, digest: olm_oci::digest(identifying) })
    }

    /// Changes whenever the policy or one of its keys does.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The requirements of the narrowest scope that has the image. No other scope applies.
    ///
    /// The name is the one that was asked for, and not that of a mirror.
    pub fn rule_for(&self, name: &ImageName) -> Rule<'_> {
        let narrowest = Scope::all_around(name).iter().find_map(|scope| self.scopes.get_key_value(scope));
        let (scope, requirements) = narrowest.unwrap_or((&Scope::Default, &self.default));

        Rule { scope, requirements }
    }
}

/// All that a policy requires of an image.
#[derive(Clone, Copy, Debug)]
pub struct Rule<'a> {
    scope: &'a Scope,
    requirements: &'a [Requirement],
}

impl Rule<'_> {
    pub fn scope(&self) -> &Scope {
        self.scope
    }

    /// Whether the verdict depends on signatures. If not, none have to be fetched for [`Self::check`].
    pub fn needs_signatures(&self) -> bool {
        !self.rejects() && self.requirements.iter().any(|requirement| matches!(requirement, Requirement::Signed(_)))
    }

    /// Every requirement has to be met, each by any one signature.
    ///
    /// `digests` are those of the image's manifest and of the index that led to it. A signature of either will do, as
    /// an index fixes its children.
    pub fn check(&self, name: &ImageName, digests: &[&str], signatures: &[Signature]) -> Result<Verdict, Refusal> {
        let refusal = |cause| Refusal { scope: self.scope.clone(), cause };
        if self.rejects() {
            return Err(refusal(Cause::Rejected));
        }

        let mut keys = Vec::new();
        for requirement in self.requirements {
            if let Requirement::Signed(signed) = requirement {
                keys.push(signed.met_by(name, digests, signatures).map_err(refusal)?);
            }
        }
        Ok(if keys.is_empty() { Verdict::NotRequired } else { Verdict::Verified(keys) })
    }

    fn rejects(&self) -> bool {
        self.requirements.iter().any(|requirement| matches!(requirement, Requirement::Reject))
    }
}
