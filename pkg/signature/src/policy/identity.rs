//! `signedIdentity`: how the name in a signature is compared with the name that was asked for.

use olm_oci::ImageName;

use crate::Cause;

#[derive(Clone, Debug)]
pub(super) enum Identity {
    /// The policy gives no rule. A name is compared as by [`Self::MatchRepoDigestOrExact`].
    Unstated,
    MatchRepoDigestOrExact,
    MatchExact,
    MatchRepository,
    ExactReference(ImageName),
    ExactRepository(ImageName),
    Remap {
        prefix: String,
        signed_prefix: String,
    },
}

impl Identity {
    pub(super) fn check(&self, asked: &ImageName, signed: Option<&ImageName>) -> Result<(), Cause> {
        let Some(signed) = signed else {
            return self.check_nameless();
        };

        let wanted = self.wanted(asked);
        let is_same_repository = signed.full_repository() == wanted.full_repository();
        let matches = match self {
            Self::MatchRepository | Self::ExactRepository(_) => is_same_repository,
            Self::MatchExact | Self::ExactReference(_) => *signed == wanted,
            // A digest already fixes the content, so the tag under which that was signed does not matter.
            Self::Unstated | Self::MatchRepoDigestOrExact | Self::Remap { .. } => match wanted.digest {
                Some(_) => is_same_repository && !signed.is_bare(),
                None => *signed == wanted,
            },
        };

        if !matches {
            return Err(Cause::OtherName { signed: Box::new(signed.clone()), wanted: Box::new(wanted) });
        }
        Ok(())
    }

    /// A Sigstore bundle has no name. That is enough where the policy asks nothing about names, and under
    /// `matchRepository`, which is what every policy for cosign 2 says and so has to outlast a move to cosign 3.
    /// Any other rule was written to bind a name, and is not passed over.
    fn check_nameless(&self) -> Result<(), Cause> {
        match self {
            Self::Unstated | Self::MatchRepository => Ok(()),
            _ => Err(Cause::Nameless),
        }
    }

    fn wanted(&self, asked: &ImageName) -> ImageName {
        match self {
            Self::ExactReference(name) | Self::ExactRepository(name) => name.clone(),
            Self::Remap { prefix, signed_prefix } => remap(asked, prefix, signed_prefix),
            _ => asked.clone(),
        }
    }
}

/// A prefix matches only whole parts of a name. A name that it does not match stays as it is.
fn remap(asked: &ImageName, prefix: &str, signed_prefix: &str) -> ImageName {
    let repository = asked.full_repository();
    let remapped = match repository.strip_prefix(prefix) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{signed_prefix}{rest}"),
        _ => return asked.clone(),
    };

    let (host, path) = remapped.split_once('/').unwrap_or((&remapped, ""));
    let moved = ImageName { host: host.into(), repository: path.into(), ..asked.clone() };

    // Reading the name again completes a short one on Docker Hub, as is done for the signed name.
    moved.to_string().parse().unwrap_or(moved)
}
