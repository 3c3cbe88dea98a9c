//! The Secrets of a release's revisions, and how they are hidden from Helm while an extension has the release.
//!
//! Helm finds them by the label `owner=helm`. With another value they stay where they are, whole, but `helm upgrade`,
//! `rollback` and `uninstall` find no release. `helm install` would then start a new one over the running objects, were
//! it not that it first creates the Secret of revision 1. So that name is always taken, if need be by an empty Secret.

use olm_api::{ClusterExtension, Json, Key, Meta, kind, labels};
use serde_json::{Value, json};

use super::release::{self, Release, Status};

const OWNER: &str = "owner";
const HELM: &str = "helm";
const OLM: &str = "olm";
const STATUS: &str = "status";
const REVISION: &str = "version";

/// A label on a hidden Secret, which names the extension.
const HIDDEN_BY: &str = "olm.operatorframework.io/hidden-by";
/// A label on a hidden Secret that the daemon made, and Helm has never seen.
const DRAFT: &str = "olm.operatorframework.io/draft";

/// Why a release cannot be adopted.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no Helm release {} in namespace {}", .0.name, .0.namespace)]
    Absent(Key),
    #[error("Helm release {key} is {status}, and only a deployed one can be adopted; {}", way_out(status))]
    NotDeployed { key: Key, status: Status },
    #[error("Helm release {key} is of the chart {installed:?}, not {asked:?}")]
    OtherChart { key: Key, installed: String, asked: String },
    #[error(transparent)]
    Unreadable(#[from] release::Error),
}

fn way_out(status: &Status) -> &'static str {
    match status {
        Status::Uninstalled => "install the chart instead",
        Status::Failed | Status::Superseded => "mend it with `helm upgrade` or `helm rollback`",
        _ => "wait for Helm to finish, or run `helm rollback` if it was interrupted",
    }
}

/// A merge patch of one Secret.
pub struct Patch {
    pub secret: Meta,
    pub changes: Value,
}

pub struct History {
    /// The release's namespace and name.
    key: Key,
    /// The oldest first.
    secrets: Vec<Value>,
}

/// The namespace and the name of an extension's release.
pub fn release_of(extension: &ClusterExtension) -> Key {
    Key::new(&extension.spec.namespace, extension.release_name())
}

/// Selects the Secrets of a release, hidden or not.
pub fn selector(release: &str) -> String {
    format!("name={release},{OWNER} in ({HELM},{OLM})")
}

/// Selects the Secrets that an extension has hidden.
pub fn hidden_by(extension: &ClusterExtension) -> String {
    format!("{OWNER}={OLM},{HIDDEN_BY}={}", labels::shortened(&extension.metadata.name))
}

fn label<'a>(secret: &'a Value, key: &str) -> &'a str {
    secret["metadata"]["labels"][key].text("")
}

fn revision_of(secret: &Value) -> u32 {
    label(secret, REVISION).parse().unwrap_or(0)
}

fn is_hidden(secret: &Value) -> bool {
    label(secret, OWNER) == OLM
}

fn is_hidden_by(extension: &ClusterExtension, secret: &Value) -> bool {
    is_hidden(secret) && label(secret, HIDDEN_BY) == labels::shortened(&extension.metadata.name)
}

fn is_draft(secret: &Value) -> bool {
    !label(secret, DRAFT).is_empty()
}

fn is_placeholder(secret: &Value) -> bool {
    is_draft(secret) && secret["data"].is_null()
}

impl History {
    /// `secrets` are those of the release's namespace that [`selector`] selects.
    pub fn new(key: Key, mut secrets: Vec<Value>) -> Self {
        secrets.sort_by_key(revision_of);
        Self { key, secrets }
    }

    /// Whether Helm can see any of it.
    pub fn is_visible(&self) -> bool {
        !self.secrets.iter().all(is_hidden)
    }

    /// Whether any of it is hidden from Helm.
    pub fn has_hidden(&self) -> bool {
        self.secrets.iter().any(is_hidden)
    }

    /// The last revision that Helm wrote.
    pub fn latest(&self) -> Result<Option<Release>, release::Error> {
        self.secrets.iter().rfind(|secret| !is_draft(secret)).map(Release::decode).transpose()
    }

    /// The revision that an extension of this chart may take over.
    pub fn adoptable(&self, chart: &str) -> Result<Release, Refusal> {
        let key = self.key.clone();
        let Some(release) = self.latest()? else {
            return Err(Refusal::Absent(key));
        };

        if release.chart_name() != chart {
            return Err(Refusal::OtherChart { key, installed: release.chart_name().into(), asked: chart.into() });
        }
        if release.info.status != Status::Deployed {
            return Err(Refusal::NotDeployed { key, status: release.info.status });
        }
        Ok(release)
    }

    /// The patches that hide it. The latest revision goes last, so that Helm never takes an older one for it.
    pub fn hide(&self, extension: &ClusterExtension) -> Vec<Patch> {
        let name = labels::shortened(&extension.metadata.name);
        let changes = json!({"metadata": {"labels": {OWNER: OLM, HIDDEN_BY: name}}});

        let others = self.secrets.iter().filter(|secret| !is_hidden_by(extension, secret));
        others.map(|secret| Patch { secret: Meta::of(secret), changes: changes.clone() }).collect()
    }

    /// The empty Secret that takes the name of revision 1, if Helm has pruned that.
    pub fn placeholder(&self, extension: &ClusterExtension) -> Option<Value> {
        let has_first = self.secrets.iter().any(|secret| revision_of(secret) == 1);

        if has_first { None } else { Some(self.draft_secret(extension, 1)) }
    }

    /// The hidden Secret of a new revision.
    pub fn draft(&self, extension: &ClusterExtension, release: &Release) -> Result<Value, release::Error> {
        let mut secret = self.draft_secret(extension, release.revision);

        *secret.slot(&["metadata", "labels", STATUS]) = release.info.status.as_str().into();
        secret["data"] = release.encode()?;
        Ok(secret)
    }

    fn draft_secret(&self, extension: &ClusterExtension, revision: u32) -> Value {
        let Key { namespace, name } = &self.key;
        let labels = json!({
            "name": name,
            OWNER: OLM,
            REVISION: revision.to_string(),
            HIDDEN_BY: labels::shortened(&extension.metadata.name),
            DRAFT: "true",
        });

        json!({
            "apiVersion": kind::SECRET.api_version,
            "kind": kind::SECRET.kind,
            "metadata": {"namespace": namespace, "name": format!("sh.helm.release.v1.{name}.v{revision}"), "labels": labels},
            "type": "helm.sh/release.v1",
        })
    }

    /// The revisions that the daemon wrote and Helm has never seen.
    pub fn drafts(&self) -> Vec<Meta> {
        self.secrets.iter().filter(|secret| is_draft(secret) && !is_placeholder(secret)).map(Meta::of).collect()
    }

    /// Whether a revision is among the drafts already, as it is when a handover was interrupted.
    pub fn has_draft(&self, release: &Release) -> bool {
        let mut drafts = self.secrets.iter().filter(|secret| is_draft(secret)).flat_map(Release::decode);

        drafts.any(|draft| {
            draft.revision == release.revision && draft.manifest == release.manifest && draft.values == release.values
        })
    }

    pub fn existing_placeholder(&self, extension: &ClusterExtension) -> Option<Meta> {
        self.secrets.iter().find(|secret| is_placeholder(secret) && is_hidden_by(extension, secret)).map(Meta::of)
    }

    /// The patches that show Helm what an extension has hidden. The latest revision goes first, and supersedes the others.
    pub fn reveal(&self, extension: &ClusterExtension) -> Result<Vec<Patch>, release::Error> {
        let newest_first = self.secrets.iter().rev().filter(|secret| !is_placeholder(secret));
        let mut patches = Vec::new();

        for (age, secret) in newest_first.enumerate().filter(|(_, secret)| is_hidden_by(extension, secret)) {
            let mut changes = json!({"metadata": {"labels": {OWNER: HELM, HIDDEN_BY: null, DRAFT: null}}});

            if age > 0 && label(secret, STATUS) == Status::Deployed.as_str() {
                let mut release = Release::decode(secret)?;
                release.info.status = Status::Superseded;

                *changes.slot(&["metadata", "labels", STATUS]) = Status::Superseded.as_str().into();
                changes["data"] = release.encode()?;
            }
            patches.push(Patch { secret: Meta::of(secret), changes });
        }
        Ok(patches)
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;

    use super::*;

    fn extension() -> ClusterExtension {
        json::decode(&json!({"metadata": {"name": "db"}, "spec": {"namespace": "shop"}})).unwrap()
    }

    fn release(revision: u32, status: &str) -> Release {
        let chart = json!({"metadata": {"name": "postgres"}});
        json::decode(&json!({"version": revision, "info": {"status": status}, "chart": chart})).unwrap()
    }

    /// A history as Helm leaves it, with these revisions and their statuses.
    fn history(revisions: &[(u32, &str)]) -> History {
        let secrets = revisions.iter().map(|&(revision, status)| {
            let labels = json!({OWNER: HELM, STATUS: status, REVISION: revision.to_string()});
            let data = release(revision, status).encode().unwrap();

            json!({"metadata": {"name": format!("v{revision}"), "labels": labels}, "data": data})
        });
        History::new(release_of(&extension()), secrets.collect())
    }

    fn apply(history: &mut History, patches: Vec<Patch>) {
        for patch in patches {
            let secret = history.secrets.iter_mut().find(|secret| Key::of(secret) == patch.secret.key());
            json::merge(secret.unwrap(), &patch.changes);
        }
    }

    #[test]
    fn only_a_deployed_release_of_the_same_chart_is_adopted() {
        let cases = [
            (history(&[]), "postgres", "there is no Helm release db in namespace shop"),
            (history(&[(1, "deployed")]), "mysql", r#"is of the chart "postgres", not "mysql""#),
            (history(&[(9, "deployed"), (10, "failed")]), "postgres", "shop/db is failed"),
            (history(&[(2, "pending-upgrade"), (1, "deployed")]), "postgres", "shop/db is pending-upgrade"),
            (history(&[(1, "uninstalled")]), "postgres", "install the chart instead"),
        ];
        for (history, chart, words) in cases {
            let refusal = history.adoptable(chart).err().unwrap().to_string();
            assert!(refusal.contains(words), "{refusal}");
        }

        assert_eq!(history(&[(10, "deployed"), (9, "failed")]).adoptable("postgres").unwrap().revision, 10);
    }

    #[test]
    fn a_history_that_is_hidden_and_revealed_is_as_it_was() {
        let mut history = history(&[(1, "superseded"), (2, "deployed")]);
        let before = history.secrets.clone();

        let patches = history.hide(&extension());
        apply(&mut history, patches);
        assert!(!history.is_visible());
        assert!(history.hide(&extension()).is_empty());
        assert_eq!(history.placeholder(&extension()), None);

        let patches = history.reveal(&extension()).unwrap();
        apply(&mut history, patches);
        assert_eq!(history.secrets, before);
    }

    #[test]
    fn a_new_revision_supersedes_the_adopted_one_and_the_placeholder_stays_hidden() {
        let mut history = history(&[(12, "deployed")]);
        let patches = history.hide(&extension());
        apply(&mut history, patches);

        history.secrets.insert(0, history.placeholder(&extension()).unwrap());
        history.secrets.push(history.draft(&extension(), &release(13, "deployed")).unwrap());
        assert_eq!(history.latest().unwrap().unwrap().revision, 12);
        assert!(history.has_draft(&release(13, "deployed")));

        let patches = history.reveal(&extension()).unwrap();
        apply(&mut history, patches);

        assert_eq!(history.latest().unwrap().unwrap().revision, 13);
        assert_eq!(Release::decode(&history.secrets[1]).unwrap().info.status, Status::Superseded);
        assert!(history.drafts().is_empty());
        assert!(history.existing_placeholder(&extension()).is_some());
    }
}
