//! Applies the signature policy, as far as that needs no registry.
//!
//! The store keeps the signatures of each image that was accepted, and never a verdict. So a daemon that starts while a
//! registry is down can still verify what it has, and does so under the policy that it has now.

use std::sync::Arc;

use olm_api::{Verification, verification::VerifyingKey};
use olm_signature::{ImageName, KeyName, Policy, Refusal, Signature, Verdict};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{Fault, Reference, Result, http, store::Store};

/// Stands for the cluster itself in a policy's scopes. No registry can have a name in this top-level domain.
const CLUSTER_HOST: &str = "olm.invalid";

pub struct Verifier {
    policy: Option<Policy>,
    store: Arc<Store>,
}

/// What the policy asks of an image that it does not reject outright.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Nothing,
    Signature,
}

/// A source of content that is no image, and so can carry no signature.
#[derive(Clone, Copy)]
pub enum Unsignable<'a> {
    /// A catalog in a ConfigMap.
    ConfigMap { namespace: &'a str, name: &'a str },
    /// A catalog that a gRPC server serves at `HOST:PORT`.
    Server(&'a str),
    /// The archives that a Helm repository's index lists.
    ChartIndex(&'a Url),
    /// Manifests that the InstallPlans of a namespace hold themselves.
    InstallPlan { namespace: &'a str },
}

/// The signatures that were found for an image. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    /// The digest that the image goes by, and those of the manifests that lead from there to this platform's.
    pub digests: Vec<String>,
    pub signatures: Vec<Signature>,
}

impl Verifier {
    pub(super) fn new(policy: Option<Policy>, store: Arc<Store>) -> Self {
        Self { policy, store }
    }

    pub fn has_policy(&self) -> bool {
        self.policy.is_some()
    }

    /// What a status says of content of which nothing is demanded.
    pub fn not_required(&self) -> Option<Verification> {
        self.has_policy().then(Verification::not_required)
    }

    /// It is an error if the policy rejects the image whatever its signatures.
    pub fn demand(&self, image: &Reference) -> Result<Demand> {
        let Some(policy) = &self.policy else {
            return Ok(Demand::Nothing);
        };

        let name = ImageName::from(image);
        let rule = policy.rule_for(&name);
        if rule.needs_signatures() {
            return Ok(Demand::Signature);
        }

        rule.check(&name, &[], &[]).map_err(|refusal| Fault::Untrusted.because(refusal))?;
        Ok(Demand::Nothing)
    }

    /// Such content is accepted only where the policy demands nothing.
    pub fn admit_unsignable(&self, source: Unsignable) -> Result<Option<Verification>> {
        let Some(policy) = &self.policy else {
            return Ok(None);
        };

        let (name, scope) = source.name_and_scope();
        if policy.rule_for(&name).check(&name, &[], &[]).is_ok() {
            return Ok(self.not_required());
        }

        Err(Fault::Untrusted.because(format!(
            "{} cannot be signed, and the signature policy does not accept it unsigned; use a signed image instead, \
             or give the policy the scope {scope:?} with insecureAcceptAnything",
            source.description()
        )))
    }

    /// The verdict on an image that is named by its digest, from the signatures in the store alone.
    pub fn verify_stored(&self, pinned: &Reference) -> Result<Option<Verification>> {
        if self.demand(pinned)? == Demand::Nothing {
            return Ok(self.not_required());
        }

        let evidence = self.stored(pinned).unwrap_or_default();
        self.judge(pinned, &evidence).map_err(|refusal| Fault::Untrusted.because(refusal))
    }

    /// `image` is the name that was asked for, and never that on a mirror.
    pub(super) fn judge(&self, image: &Reference, evidence: &Evidence) -> Result<Option<Verification>, Refusal> {
        let Some(policy) = &self.policy else {
            return Ok(None);
        };

        let name = ImageName::from(image);
        let digests: Vec<&str> = evidence.digests.iter().map(String::as_str).collect();

        Ok(Some(match policy.rule_for(&name).check(&name, &digests, &evidence.signatures)? {
            Verdict::NotRequired => Verification::not_required(),
            Verdict::Verified(keys) => Verification {
                verified: true,
                image: digests.first().map(|digest| image.pinned(digest).to_string()),
                keys: keys.into_iter().map(verifying_key).collect(),
            },
        }))
    }

    pub(super) fn stored(&self, pinned: &Reference) -> Option<Evidence> {
        serde_json::from_slice(&self.store.read(&store_key(pinned))?).ok()
    }

    pub(super) fn keep(&self, pinned: &Reference, evidence: &Evidence) -> Result<()> {
        let text = serde_json::to_vec(evidence).map_err(|error| Fault::Invalid.because(error))?;

        Ok(self.store.write(&store_key(pinned), &text)?)
    }
}

/// A signature proves itself and unlocks no content, so it is not kept apart for each set of logins.
fn store_key(pinned: &Reference) -> String {
    format!("signatures/{pinned}")
}

fn verifying_key(KeyName { fingerprint, file }: KeyName) -> VerifyingKey {
    VerifyingKey { fingerprint, file }
}

impl Unsignable<'_> {
    fn description(&self) -> &'static str {
        match self {
            Self::ConfigMap { .. } => "a catalog in a ConfigMap",
            Self::Server(_) => "a catalog at a gRPC address",
            Self::ChartIndex(_) => "a chart of an index.yaml",
            Self::InstallPlan { .. } => "a bundle whose manifests are in its InstallPlan",
        }
    }

    /// The name under which the policy is asked, and the narrowest scope that covers it.
    fn name_and_scope(&self) -> (ImageName, String) {
        let (host, path) = match *self {
            Self::ConfigMap { namespace, name } => (CLUSTER_HOST, format!("configmap/{namespace}/{name}")),
            Self::InstallPlan { namespace } => (CLUSTER_HOST, format!("installplan/{namespace}")),
            Self::Server(address) => (address.trim_start_matches("dns:///"), String::new()),
            Self::ChartIndex(url) => (http::server(url), plain_folder(url).into()),
        };

        let host = host.to_lowercase();
        let scope = if path.is_empty() { host.clone() } else { format!("{host}/{path}") };

        // An image's name always has a repository. This one is no valid path, so only the host's scopes can cover it.
        let repository = if path.is_empty() { "-".into() } else { path };
        (ImageName { host, repository, tag: None, digest: None }, scope)
    }
}

/// The folder of an index. It is empty if a server might take the path for another, as it may with `..%2F`.
fn plain_folder(index: &Url) -> &str {
    let (folder, _file) = index.path().rsplit_once('/').unwrap_or_default();
    let is_plain = folder.chars().all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character));

    if is_plain { folder.trim_matches('/') } else { "" }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_cannot_be_signed_needs_a_scope_that_demands_nothing() {
        let accept = json!([{"type": "insecureAcceptAnything"}]);
        let scopes = json!({
            "olm.invalid/configmap/olm": accept,
            "olm.invalid/installplan/dev": accept,
            "catalog.olm.svc:50051": accept,
            "charts.test/stable": accept,
        });
        let policy = json!({"default": [{"type": "reject"}], "transports": {"docker": scopes}}).to_string();
        let policy = Policy::parse(policy.as_bytes(), |path| std::fs::read(path)).unwrap();

        let folder = tempfile::tempdir().unwrap();
        let verifier = Verifier::new(Some(policy), Store::open(folder.path(), 1 << 20).unwrap().into());

        let index = |folder: &str| Url::parse(&format!("https://charts.test/{folder}/index.yaml")).unwrap();
        let indexes = ["stable", "stable/../beta", "stable/..%2Fbeta"].map(index);
        let cases = [
            // The source, and the scope that its refusal advises.
            (Unsignable::ConfigMap { namespace: "olm", name: "own" }, None),
            (Unsignable::ConfigMap { namespace: "olm-2", name: "own" }, Some("olm.invalid/configmap/olm-2/own")),
            (Unsignable::InstallPlan { namespace: "dev" }, None),
            (Unsignable::InstallPlan { namespace: "prod" }, Some("olm.invalid/installplan/prod")),
            (Unsignable::Server("dns:///Catalog.olm.svc:50051"), None),
            (Unsignable::Server("catalog.team.svc:50051"), Some("catalog.team.svc:50051")),
            (Unsignable::ChartIndex(&indexes[0]), None),
            (Unsignable::ChartIndex(&indexes[1]), Some("charts.test/beta")),
            (Unsignable::ChartIndex(&indexes[2]), Some("charts.test")),
        ];

        for (source, advised) in cases {
            match (verifier.admit_unsignable(source), advised) {
                (Ok(verification), None) => assert_eq!(verification, Some(Verification::not_required())),
                (Err(error), Some(scope)) => assert!(error.message.contains(&format!("{scope:?}")), "{error}"),
                (outcome, _) => panic!("{}: {outcome:?}", source.name_and_scope().1),
            }
        }
    }
}
