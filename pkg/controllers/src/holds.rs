//! What the controllers of both APIs do about [holds](olm_policy::holds): they note which upgrades are on offer, and
//! wake when a hold ends.

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{Key, Kind, Meta, extension::BundleName};
use olm_catalog::{Bundle, Content};
use olm_policy::{
    extension::choice::{is_within, name_of},
    holds::{Hold, Holds, MAX_SIGHTINGS, Offered},
};
use olm_runtime::{Client, Queue};
use serde_json::json;

use crate::content::content_id;

/// What a catalog has beyond an operator's installed version.
pub struct Upgrades<'a> {
    pub all: Vec<&'a Bundle>,
    /// Those that the operator could take next.
    pub next: &'a [&'a Bundle],
    pub pin: Option<&'a str>,
}

/// Tells the upgrades on offer apart by their digests. If there are too many, the next and the nearest are kept.
///
/// `content` reads a bundle that its catalog does not name by digest. It gives `None` while that is being pulled.
pub fn identify(
    holds: &Holds,
    Upgrades { all: mut upgrades, next, pin }: Upgrades,
    content: impl Fn(&Bundle) -> Option<Content>,
) -> Vec<Offered> {
    let is_next = |bundle: &Bundle| next.iter().any(|step| step.name == bundle.name);
    let admitted = upgrades.iter().filter(|bundle| pin.is_none_or(|pin| is_within(pin, &bundle.version)));
    let highest_admitted = admitted.map(|bundle| bundle.precedence()).max();

    upgrades.sort_by_cached_key(|bundle| (!is_next(bundle), bundle.precedence(), bundle.name.clone()));
    upgrades.dedup_by(|one, other| one.name == other.name);
    upgrades.truncate(MAX_SIGHTINGS);

    let digest_of = |bundle: &Bundle| {
        if let Some(digest) = listed_digest(bundle) {
            return Some(digest.to_owned());
        }

        // What is above the pin will not be installed, so it is not pulled.
        let may_be_installed = Some(bundle.precedence()) <= highest_admitted;
        let is_worth_reading = bundle.image.is_empty() || (may_be_installed && holds.needs_digest(&name_of(bundle)));
        if holds.has_minimum_age() && is_worth_reading { content(bundle).as_ref().map(content_id) } else { None }
    };

    let offered = upgrades.into_iter();
    offered
        .map(|bundle| Offered { name: bundle.name.clone(), version: bundle.version.clone(), digest: digest_of(bundle) })
        .collect()
}

fn listed_digest(bundle: &Bundle) -> Option<&str> {
    let (_repository, digest) = bundle.image.rsplit_once('@')?;

    if digest.starts_with("sha256:") { Some(digest) } else { None }
}

/// Whether the tag of a bundle that is about to be installed has moved since its age was counted.
pub fn has_moved(holds: &Holds, bundle: &Bundle, content: &Content) -> bool {
    holds.has_minimum_age() && listed_digest(bundle).is_none() && holds.has_changed(&bundle.name, &content_id(content))
}

/// The Subscription or ClusterExtension whose annotations are kept.
pub struct Operator<'a> {
    pub kind: &'a Kind,
    pub metadata: &'a Meta,
    pub installed: &'a BundleName,
}

/// Brings an operator's annotations up to date with what is on offer. Returns its new metadata if they had to change.
pub async fn note(
    client: &Client,
    operator: Operator<'_>,
    holds: &mut Holds,
    offered: &[Offered],
) -> Result<Option<Meta>> {
    let changes = holds.annotations(&operator.installed.version, offered);
    if changes.is_empty() {
        return Ok(None);
    }

    let patch = json!({"metadata": {"annotations": changes}});
    let metadata = Meta::of(&client.patch_seen(operator.kind, operator.metadata, patch).await?);

    holds.read_annotations(&metadata);
    Ok(Some(metadata))
}

/// Queues a key for the time at which its hold may have ended.
pub fn wake_after(queue: &Queue, key: Key, hold: &Hold) {
    if let Some(time) = hold.recheck_at {
        let delay = time.duration_since(Timestamp::now());

        // The conversion fails if that time has passed meanwhile.
        queue.add_after(key, delay.try_into().unwrap_or_default());
    }
}
