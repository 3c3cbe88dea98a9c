//! One requirement of a policy, and whether an image's signatures meet it.

use olm_oci::ImageName;

use super::identity::Identity;
use crate::{Cause, KeyName, PublicKey, Signature};

#[derive(Clone, Debug)]
pub(super) enum Requirement {
    Accept,
    Reject,
    Signed(Box<Signed>),
}

#[derive(Clone, Debug)]
pub(super) struct Signed {
    /// Any one of them will do.
    pub keys: Vec<PublicKey>,
    /// The keys of transparency logs. If there are any, the signature has to be in one of those logs.
    pub logs: Vec<PublicKey>,
    pub identity: Identity,
}

impl Requirement {
    pub(super) fn keys(&self) -> Vec<&PublicKey> {
        match self {
            Self::Accept | Self::Reject => Vec::new(),
            Self::Signed(signed) => signed.keys.iter().chain(&signed.logs).collect(),
        }
    }
}

impl Signed {
    /// The key of the first signature that is good, or what was wrong with the one that came nearest.
    pub(super) fn met_by(
        &self,
        name: &ImageName,
        digests: &[&str],
        signatures: &[Signature],
    ) -> Result<KeyName, Cause> {
        let mut nearest = Cause::Unsigned;

        for signature in signatures {
            match self.judge(name, digests, signature) {
                Ok(key) => return Ok(key),
                Err(cause) if cause.nearness() > nearest.nearness() => nearest = cause,
                Err(_) => {}
            }
        }
        Err(nearest)
    }

    fn judge(&self, name: &ImageName, digests: &[&str], signature: &Signature) -> Result<KeyName, Cause> {
        let claim = signature.claim(&self.keys)?;

        if !claim.digests.iter().any(|signed| digests.contains(&signed.as_str())) {
            return Err(Cause::OtherImage { signed: claim.digests.first().cloned() });
        }

        let is_logged = || claim.receipts.iter().any(|receipt| receipt.proves(&claim.record, claim.key, &self.logs));
        if !self.logs.is_empty() && !is_logged() {
            return Err(Cause::NotLogged(claim.key.name().clone()));
        }

        self.identity.check(name, claim.name.as_ref())?;
        Ok(claim.key.name().clone())
    }
}
