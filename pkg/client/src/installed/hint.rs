//! What to do about the cause of an operator's trouble.
//!
//! A cause reaches the client only as the message of a status, which the kubelet, the API server or upstream OLM may
//! have worded. This file alone reads those words, and they decide nothing but the advice that is shown.

use olm_api::field;

use super::Installed;

/// The resolver ends its messages with advice of its own, after these words.
const HINT_SEPARATOR: &str = "; hint: ";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Symptom {
    ImageNotPulled,
    Unschedulable,
    Crashing,
    UnfitOperatorGroup,
    UnsupportedInstallMode,
    Forbidden,
    BundleNotUnpacked,
    CatalogUnavailable,
    AwaitsApproval,
}

/// The first row whose words occur in a cause decides.
const SYMPTOMS: [(&str, Symptom); 10] = [
    ("ImagePull", Symptom::ImageNotPulled),
    ("cannot be scheduled", Symptom::Unschedulable),
    ("CrashLoop", Symptom::Crashing),
    ("exited with code", Symptom::Crashing),
    ("OperatorGroup", Symptom::UnfitOperatorGroup),
    ("InstallModeType", Symptom::UnsupportedInstallMode),
    ("forbidden", Symptom::Forbidden),
    ("unpacking failed", Symptom::BundleNotUnpacked),
    ("catalog", Symptom::CatalogUnavailable),
    ("awaits approval", Symptom::AwaitsApproval),
];

impl Symptom {
    fn recognize(cause: &str) -> Option<Self> {
        let (_, symptom) = SYMPTOMS.into_iter().find(|(words, _)| cause.contains(words))?;
        Some(symptom)
    }

    fn hint(self) -> &'static str {
        match self {
            Self::ImageNotPulled => {
                "check the image's name, and that the nodes can pull it; spec.config.imagePullSecrets adds a login"
            }
            Self::Unschedulable => "free a node for it, or set spec.config.nodeSelector, tolerations or resources",
            Self::Crashing => "read the pod's log with `kubectl logs --previous`",
            Self::UnfitOperatorGroup => {
                "give the namespace exactly one OperatorGroup, of targets that the operator supports"
            }
            Self::UnsupportedInstallMode => "change the OperatorGroup's targets, or install into another namespace",
            Self::Forbidden => "grant the installing ServiceAccount that right",
            Self::BundleNotUnpacked => "check that the bundle image exists, and the catalog's spec.secrets",
            Self::CatalogUnavailable => "see `kubectl olm catalog list`",
            Self::AwaitsApproval => "run `kubectl olm approve`",
        }
    }
}

impl Installed {
    /// Sets the hint. One that the cause ends with is moved out of it.
    pub(super) fn add_hint(&mut self) {
        let Some(message) = self.cause.clone() else { return };

        if let Some((cause, hint)) = message.split_once(HINT_SEPARATOR) {
            self.cause = field::optional(cause);
            self.hint = field::optional(hint);
        } else if self.is_in_trouble() {
            self.hint = Symptom::recognize(&message).map(|symptom| symptom.hint().to_owned());
        }
    }
}
