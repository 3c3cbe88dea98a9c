//! Applies the signature policy, as far as that needs no registry.
//!
//! The store keeps the signatures of each image that was accepted, and never a verdict. So a daemon that starts while a
//! registry is down can still verify what it has, and does so under the policy that it has now.

use std::sync::Arc;

use olm_api::{Verification, verification::VerifyingKey};
use olm_signature::{ImageName, KeyName, Policy, Refusal, Scope, Signature, Verdict};
use percent_encoding::percent_decode_str;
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
    /// The manifests and hooks that Helm has stored for a release.
    HelmRelease { namespace: &'a str, name: &'a str },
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

    /// It is an error if the policy rejects this very digest. That holds too for a tag that leads to it.
    pub(super) fn check_digest(&self, pinned: &Reference) -> Result<()> {
        let name = ImageName::from(pinned);

        if self.policy.as_ref().is_some_and(|policy| policy.rule_for(&name).scope().is_of_digest(&name)) {
            self.demand(pinned)?;
        }
        Ok(())
    }

    /// Whether two names are of one repository, and come under the same scope.
    pub fn share_scope(&self, first: &Reference, second: &Reference) -> bool {
        let is_same_scope =
            |policy: &Policy| policy.rule_for(&first.into()).scope() == policy.rule_for(&second.into()).scope();

        first.name() == second.name() && self.policy.as_ref().is_none_or(is_same_scope)
    }

    /// Such content is accepted only where the policy demands nothing.
    pub fn admit_unsignable(&self, source: Unsignable) -> Result<Option<Verification>> {
        let Some(policy) = &self.policy else {
            return Ok(None);
        };

        let name = source.name()?;
        if policy.rule_for(&name).check(&name, &[], &[]).is_ok() {
            return Ok(self.not_required());
        }

        let mut message = format!(
            "{} cannot be signed, and the signature policy does not accept it unsigned; use a signed image instead",
            source.description()
        );
        if let Some(scope) = Scope::narrowest_for(&name) {
            message += &format!(", or give the policy the scope {scope:?} with insecureAcceptAnything");
        }
        Err(Fault::Untrusted.because(message))
    }

    /// The verdict on a digest under the name that is `asked` for, from the signatures in the store alone.
    pub fn verify_stored(&self, asked: &Reference, pinned: &Reference) -> Result<Option<Verification>> {
        self.check_digest(pinned)?;
        if self.demand(asked)? == Demand::Nothing {
            return Ok(self.not_required());
        }

        let evidence = self.stored(pinned).unwrap_or_default();
        self.judge(asked, &evidence).map_err(|refusal| Fault::Untrusted.because(refusal))
    }

    /// `image` is the name that was asked for, and never that on a mirror.
    pub(super) fn judge(&self, image: &Reference, evidence: &Evidence) -> Result<Option<Verification>, Refusal> {
        let Some(policy) = &self.policy else {
            return Ok(None);
        };

        let name = ImageName::from(image);
        let digests: Vec<&str> = evidence.digests.iter().map(String::as_str).collect();

        let rule = policy.rule_for(&name);

        let Verdict::Verified(keys) = rule.check(&name, &digests, &evidence.signatures)? else {
            return Ok(Some(Verification::not_required()));
        };

        // A signature of one platform's manifest says nothing of the rest of its index. Where one key has signed the
        // index and another the manifest, both vouch for the manifest.
        let signed = digests.iter().find(|digest| rule.check(&name, &[**digest], &evidence.signatures).is_ok());

        Ok(Some(Verification {
            verified: true,
            image: signed.or(digests.last()).map(|digest| image.pinned(digest).to_string()),
            keys: keys.into_iter().map(verifying_key).collect(),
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
            Self::HelmRelease { .. } => "what Helm has stored of a release",
        }
    }

    /// The name under which the policy is asked.
    fn name(&self) -> Result<ImageName> {
        let (host, path) = match *self {
            Self::ConfigMap { namespace, name } => (CLUSTER_HOST, format!("configmap/{namespace}/{name}")),
            Self::InstallPlan { namespace } => (CLUSTER_HOST, format!("installplan/{namespace}")),
            Self::HelmRelease { namespace, name } => (CLUSTER_HOST, format!("helmrelease/{namespace}/{name}")),
            Self::Server(address) => (address.trim_start_matches("dns:///"), String::new()),
            Self::ChartIndex(url) => (http::server(url), folder_of(url)?),
        };

        // An image's name always has a repository. This one is no valid path, so only the host's scopes can cover it.
        let repository = if path.is_empty() { "-".into() } else { path };
        Ok(ImageName { host: host.into(), repository, tag: None, digest: None })
    }
}

/// The folder of an index, decoded, and in lower case as a scope is.
///
/// It is an error if a server might take the path for another, as it may with `..%2F`.
fn folder_of(index: &Url) -> Result<String> {
    let mut segments = Vec::new();

    for written in index.path().split('/').filter(|segment| !segment.is_empty()) {
        let segment = percent_decode_str(written).decode_utf8_lossy().to_lowercase();

        if segment.ends_with(['.', ' '])
            || segment.contains(['/', '\\', '%', ';'])
            || segment.contains(char::is_control)
        {
            return Err(Fault::Untrusted.because(format!(
                "the signature policy cannot tell which scope the repository is in, as servers differ on what \
                 {written:?} means in a path; write its URL plainly"
            )));
        }
        segments.push(segment);
    }

    // The last is the name of the index itself.
    segments.pop();
    Ok(segments.join("/"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The policy rejects all but these scopes. The store's folder is gone, as these tests do not use it.
    fn under(scopes: Value) -> Verifier {
        let policy = json!({"default": [{"type": "reject"}], "transports": {"docker": scopes}}).to_string();
        let policy = Policy::parse(policy.as_bytes(), |path| std::fs::read(path)).unwrap();

        let folder = tempfile::tempdir().unwrap();
        Verifier::new(Some(policy), Store::open(folder.path(), 1 << 20).unwrap().into())
    }

    fn accept() -> Value {
        json!([{"type": "insecureAcceptAnything"}])
    }

    fn index(folder: &str) -> Url {
        Url::parse(&format!("https://{folder}/index.yaml")).unwrap()
    }

    #[test]
    fn what_cannot_be_signed_needs_a_scope_that_demands_nothing() {
        let verifier = under(json!({
            "olm.invalid/configmap/olm": accept(),
            "olm.invalid/installplan/dev": accept(),
            "olm.invalid/helmrelease/dev": accept(),
            "catalog.olm.svc:50051": accept(),
            "charts.test/stable": accept(),
        }));

        let cases = [
            // The source, and the scope that its refusal advises.
            (Unsignable::ConfigMap { namespace: "olm", name: "own" }, None),
            (Unsignable::ConfigMap { namespace: "olm-2", name: "own" }, Some("olm.invalid/configmap/olm-2/own")),
            (Unsignable::InstallPlan { namespace: "dev" }, None),
            (Unsignable::InstallPlan { namespace: "prod" }, Some("olm.invalid/installplan/prod")),
            (Unsignable::HelmRelease { namespace: "dev", name: "db" }, None),
            (Unsignable::HelmRelease { namespace: "prod", name: "db" }, Some("olm.invalid/helmrelease/prod/db")),
            (Unsignable::Server("dns:///Catalog.olm.svc:50051"), None),
            (Unsignable::Server("catalog.team.svc:50051"), Some("catalog.team.svc:50051")),
            (Unsignable::ChartIndex(&index("charts.test/stable")), None),
            (Unsignable::ChartIndex(&index("charts.test/stable/../beta")), Some("charts.test/beta")),
            (Unsignable::ChartIndex(&index("charts.test/team/~own")), Some("charts.test/team")),
            (Unsignable::ChartIndex(&index("org.test/Helm-Charts")), Some("org.test/helm-charts")),
            (Unsignable::ChartIndex(&index("chartmuseum")), Some("chartmuseum:443")),
            (Unsignable::ChartIndex(&index("chartmuseum/team")), Some("chartmuseum:443/team")),
        ];

        for (source, advised) in cases {
            match (verifier.admit_unsignable(source), advised) {
                (Ok(verification), None) => assert_eq!(verification, Some(Verification::not_required())),
                (Err(error), Some(scope)) => {
                    assert!(error.message.contains(&format!("{scope:?}")), "{error}");
                    assert!(under(json!({scope: accept()})).admit_unsignable(source).is_ok(), "{scope}");
                }
                (outcome, _) => panic!("{:?}: {outcome:?}", source.name()),
            }
        }
    }

    #[test]
    fn no_spelling_of_an_indexs_path_escapes_its_scope() {
        let verifier = under(json!({"charts.test": accept(), "charts.test/beta": [{"type": "reject"}]}));
        let admits = |path: &str| {
            verifier.admit_unsignable(Unsignable::ChartIndex(&index(&format!("charts.test/{path}")))).is_ok()
        };

        assert!(admits("st%61ble"));
        for path in ["beta", "%62eta", "Beta", "/beta", "beta/~own", "stable/..%2Fbeta", "%2562eta", "beta;x", "beta."]
        {
            assert!(!admits(path), "{path}");
        }
    }

    #[test]
    fn a_rejection_of_the_tag_or_of_its_digest_is_final() {
        let tagged: Reference = "images.test/app:1".parse().unwrap();
        let pinned = tagged.pinned(&crate::digest("app"));
        let reject = json!([{"type": "reject"}]);

        let cases = [
            (json!({"images.test": accept()}), true),
            (json!({tagged.to_string(): accept()}), true),
            (json!({"images.test": accept(), tagged.to_string(): reject}), false),
            (json!({"images.test": accept(), pinned.to_string(): reject}), false),
        ];
        for (scopes, is_accepted) in cases {
            assert_eq!(under(scopes.clone()).verify_stored(&tagged, &pinned).is_ok(), is_accepted, "{scopes}");
        }
    }
}
