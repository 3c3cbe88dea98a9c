//! What to do about an operator's trouble.
//!
//! A hint follows from the typed reason, and names only fields that the operator's own object has. Where the daemon's
//! message already gives the way out, there is none.

use olm_api::{Cause, CauseReason, csv, extension, field, installplan, subscription};

use super::Installed;
use crate::preview::SIGN_OR_ALLOW;

/// The reason of a trouble, in the terms of the object that reported it.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Cause(CauseReason),
    Csv(csv::Reason),
    Plan(installplan::Reason),
    Subscription(subscription::Reason),
    Extension(extension::Reason),
}

impl AsRef<str> for Reason {
    fn as_ref(&self) -> &str {
        match self {
            Self::Cause(reason) => reason.as_str(),
            Self::Csv(reason) => reason.as_str(),
            Self::Plan(reason) => reason.as_str(),
            Self::Subscription(reason) => reason.as_str(),
            Self::Extension(reason) => reason.as_str(),
        }
    }
}

/// Something that keeps an operator from being ready.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    pub reason: Reason,
    pub message: String,
    /// The daemon's own advice.
    pub hint: Option<String>,
}

impl Fault {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), hint: None }
    }
}

impl From<&Cause> for Fault {
    fn from(cause: &Cause) -> Self {
        Self { hint: cause.hint.clone(), ..Self::new(Reason::Cause(cause.reason.clone()), &cause.message) }
    }
}

const SEE_CATALOGS: &str = "`kubectl olm catalog list` shows how each catalog is doing";
const CHECK_REPOSITORY: &str =
    "check spec.source.chart; a repository that wants a login needs a Secret, which secretName names there";
const GRANT_RIGHT: &str =
    "grant that right to the ServiceAccount that installs it, or change the policy that denies it";
const ONE_GROUP: &str = "give the namespace exactly one OperatorGroup, with targets that the operator supports";
const AWAIT_OPERATOR: &str = "the upgrade goes on once the running version allows it";

impl Installed {
    pub(super) fn hint_for(&self, reason: &Reason) -> Option<String> {
        match reason {
            Reason::Cause(reason) => self.hint_for_cause(reason),
            Reason::Csv(reason) => hint_for_csv(reason).map(String::from),
            Reason::Plan(reason) => self.hint_for_plan(reason),
            Reason::Subscription(reason) => self.hint_for_subscription(reason),
            Reason::Extension(reason) => self.hint_for_extension(reason),
        }
    }

    /// A command of this client for this very operator, between backticks.
    pub(super) fn command(&self, verb: &str, flags: &str) -> String {
        let mut words = vec!["kubectl olm", verb, &self.name];
        if !self.namespace.is_empty() {
            words.extend(["-n", &self.namespace]);
        }
        words.extend((!flags.is_empty()).then_some(flags));

        format!("`{}`", words.join(" "))
    }

    /// Where its object has the settings of its pods. A CSV that stands alone has none.
    fn pod_settings(&self) -> Option<&'static str> {
        if self.chart.is_some() {
            Some("spec.config.deploymentConfig")
        } else if self.extension.is_some() {
            Some("spec.config.inline.deploymentConfig")
        } else if self.subscription.is_some() {
            Some("spec.config")
        } else {
            None
        }
    }

    /// The same, if this daemon has written its status. Upstream OLM does not know all of the settings.
    fn own_pod_settings(&self) -> Option<&'static str> {
        if self.is_seen_by_daemon() { self.pod_settings() } else { None }
    }

    fn hint_for_cause(&self, reason: &CauseReason) -> Option<String> {
        let namespace = &self.namespace;

        let hint = match reason {
            CauseReason::ImageNotPulled => {
                let check = "check the image's name, and that the nodes can pull it";
                match self.own_pod_settings() {
                    Some(settings) => format!("{check}; {settings}.imagePullSecrets adds a login"),
                    None => check.into(),
                }
            }
            CauseReason::Unschedulable => match self.pod_settings() {
                Some(settings) => {
                    format!("free a node for it, or set nodeSelector, tolerations or resources in {settings}")
                }
                None => "free a node for it".into(),
            },
            CauseReason::Crashing => format!("read the pod's log with `kubectl logs -n {namespace} --previous POD`"),
            CauseReason::ContainerNotStarted => format!("`kubectl describe pods -n {namespace}` has the details"),
            CauseReason::PodsNotCreated => {
                format!("check the quotas and the pod security level of namespace {namespace}")
            }
            CauseReason::NoOperatorGroup => ONE_GROUP.into(),
            CauseReason::CatalogUnreadable => SEE_CATALOGS.into(),
            CauseReason::Forbidden => GRANT_RIGHT.into(),
            CauseReason::Unresolvable | CauseReason::Other(_) => return None,
        };
        Some(hint)
    }

    fn hint_for_plan(&self, reason: &installplan::Reason) -> Option<String> {
        let subscription = self.subscription.as_ref()?;
        let plan = &subscription.status.install_plan_ref.as_ref()?.name;

        // With `onFailure`, the daemon tries again by itself.
        let is_final =
            *reason == installplan::Reason::InstallComponentFailed && !subscription.spec.has_failure_policy();
        is_final.then(|| format!("remove the cause, then delete InstallPlan {plan} to try again"))
    }

    fn hint_for_subscription(&self, reason: &subscription::Reason) -> Option<String> {
        use subscription::Reason::{BundleUnpackFailed, ErrorPreventedResolution, RequiresApproval, RolledBack};

        match reason {
            RequiresApproval => Some(self.approval_hint()),
            RolledBack => Some(self.retry_hint()),
            subscription::Reason::SignatureRefused => Some(SIGN_OR_ALLOW.into()),
            ErrorPreventedResolution => Some(SEE_CATALOGS.into()),
            BundleUnpackFailed => Some(self.bundle_hint("CatalogSource")),
            _ => None,
        }
    }

    fn hint_for_extension(&self, reason: &extension::Reason) -> Option<String> {
        use extension::Reason::{
            BundleUnpackFailed, CatalogUnavailable, Forbidden, NotUpgradeable, RepositoryUnavailable, RequiresApproval,
            RolledBack, VersionRejected,
        };

        match reason {
            RequiresApproval => Some(self.approval_hint()),
            RolledBack | VersionRejected => Some(self.retry_hint()),
            CatalogUnavailable => Some(SEE_CATALOGS.into()),
            RepositoryUnavailable => Some(CHECK_REPOSITORY.into()),
            BundleUnpackFailed if self.chart.is_some() => Some(CHECK_REPOSITORY.into()),
            BundleUnpackFailed => Some(self.bundle_hint("ClusterCatalog")),
            extension::Reason::SignatureRefused => Some(SIGN_OR_ALLOW.into()),
            Forbidden => Some(GRANT_RIGHT.into()),
            NotUpgradeable => Some(AWAIT_OPERATOR.into()),
            _ => None,
        }
    }

    pub(super) fn approval_hint(&self) -> String {
        format!("run {}", self.command("approve", ""))
    }

    fn retry_hint(&self) -> String {
        let retry = format!("{} tries the rejected version again", self.command("upgrade", "--retry"));

        match (&self.pin, &self.version) {
            (Some(_), Some(running)) => {
                format!("{retry}, and {} stays here", self.command("upgrade", &format!("--version {running}")))
            }
            _ => retry,
        }
    }

    fn bundle_hint(&self, catalog_kind: &str) -> String {
        let catalog = format!("{catalog_kind} {}", field::text(&self.catalog));
        format!("check that the bundle's image exists, and that {} has a login for it", catalog.trim_end())
    }
}

fn hint_for_csv(reason: &csv::Reason) -> Option<&'static str> {
    use csv::Reason::{
        InstallComponentFailedNoRetry, InterOperatorGroupOwnerConflict, NoOperatorGroup, NoTargetNamespaces,
        OperatorConditionNotUpgradeable, OwnerConflict, RequirementsNotMet, TooManyOperatorGroups,
        UnsupportedOperatorGroup,
    };

    match reason {
        NoOperatorGroup | TooManyOperatorGroups => Some(ONE_GROUP),
        NoTargetNamespaces | UnsupportedOperatorGroup => {
            Some("change the OperatorGroup's targets, or install into another namespace")
        }
        OwnerConflict | InterOperatorGroupOwnerConflict => {
            Some("only one operator can serve an API in a namespace; uninstall one of the two")
        }
        InstallComponentFailedNoRetry => Some(GRANT_RIGHT),
        RequirementsNotMet => Some("the install goes on by itself once the cluster has what it needs"),
        OperatorConditionNotUpgradeable => Some(AWAIT_OPERATOR),
        _ => None,
    }
}
