//! Whether an operator has an upgrade before it, and why it does not take it.

use anyhow::Result;
use olm_api::field;
use olm_catalog::{Precedence, lenient_version};

use super::{Installed, Status, csv_version};
use crate::{Session, packages::Listed, words};

impl Installed {
    /// Sets [`Self::rejected`], and says in [`Self::held`] how to retry. Versions that it is past are left out.
    pub(super) fn set_rejected<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        let running = lenient_version(field::text(&self.version));
        let is_behind =
            |name: &str| csv_version(name).and_then(lenient_version).is_some_and(|version| Some(version) < running);

        self.rejected = names.filter(|name| !is_behind(name)).cloned().collect();
        self.rejected.sort();
        self.rejected.dedup();

        let ahead: Vec<&String> = self.rejected_upgrades().collect();
        let retry = self.command("upgrade", "--retry");
        let rejection = match ahead[..] {
            [] => return,
            [only] => format!("{only} is rejected; {retry} tries it again"),
            _ => format!("{} are rejected; {retry} tries them again", words::list(ahead)),
        };

        self.held = Some(match self.held.take() {
            Some(other_hold) => format!("{other_hold}, and {rejection}"),
            None => rejection,
        });
    }

    /// The rejected bundles other than the one that is installed.
    pub fn rejected_upgrades(&self) -> impl Iterator<Item = &String> {
        self.rejected.iter().filter(|name| !self.has_csv(name))
    }

    /// The entry of a listing that this operator's Subscription follows.
    pub(crate) fn listed_in<'a>(&self, offered: &'a [Listed]) -> Option<&'a Listed> {
        let catalog = self.subscription.as_ref()?.spec.catalog();
        offered.iter().find(|listed| listed.package_name == self.package && listed.catalog() == catalog)
    }

    /// Sets [`Self::available`] and [`Self::outlook`] from a Subscription's catalog. An extension's status has them.
    pub fn find_newer_version(&mut self, offered: &[Listed]) {
        if self.subscription.is_none() {
            return;
        }

        let channel = self.listed_in(offered).and_then(|listed| listed.channel(self.channel.as_deref()).ok());
        let Some(channel) = channel else {
            self.set_outlook_unknown("its catalog does not list its channel at present");
            return;
        };

        let mut versions = vec![(&channel.head_name, &channel.head.version)];
        versions.extend(channel.entries.iter().map(|entry| (&entry.name, &entry.version)));

        self.available = self.newest_allowed(versions);
        if self.outlook.is_none() {
            self.outlook = self.outlook_by_catalog();
        }
    }

    /// The newest version that is above the one that runs, and is not rejected. Each is given after its bundle's name.
    fn newest_allowed(&self, versions: Vec<(&String, &String)>) -> Option<String> {
        let running = Precedence::parse(self.csv.as_deref().unwrap_or_default(), self.version.as_ref()?);

        let allowed = versions.into_iter().filter(|(name, _)| !self.rejected.contains(name));
        let (name, version) = allowed.max_by_key(|(name, version)| Precedence::parse(name, version))?;

        if Precedence::parse(name, version) > running { Some(version.clone()) } else { None }
    }

    fn set_outlook_unknown(&mut self, why: &str) {
        self.why_available_is_unknown = Some(why.into());

        if self.outlook.is_none() && self.is_ready() {
            self.outlook = Some(format!("it is not known whether there is a newer version: {why}"));
        }
    }

    /// What the operator's own objects say of its next version, unless the cause and the hint have said it.
    pub(super) fn known_outlook(&self) -> Option<String> {
        if matches!(self.status, Status::AwaitingApproval | Status::RolledBack) {
            return None;
        }

        if let Some(pending) = &self.pending {
            let approval = format!("{}; {}", pending.sentence(), self.approval_hint());

            return Some(match &self.hold {
                Some(hold) => format!("{approval}; {}", self.explain_hold(hold)),
                None => approval,
            });
        }
        if let Some(refusal) = &self.refusal
            && self.is_ready()
        {
            let withdraw = self.command("upgrade", "--retry");
            return Some(format!("it is rejected, and cannot be rolled back: {refusal}; {withdraw} withdraws that"));
        }
        if self.subscription.is_none() && self.extension.is_none() {
            return Some("it has no Subscription, so nothing upgrades it".into());
        }
        self.hold.as_ref().map(|hold| self.explain_hold(hold)).or_else(|| self.held.clone())
    }

    /// The outlook of an operator that nothing is known to hold, once [`Self::available`] is set.
    pub(super) fn outlook_by_catalog(&self) -> Option<String> {
        if !self.is_ready() {
            return None;
        }

        Some(match &self.available {
            Some(newer) if self.extension.is_some() => {
                format!("the channel has {newer}, but no upgrade edge leads there")
            }
            Some(newer) => {
                format!("the channel has {newer}, but no upgrade edge that the other operators allow leads there")
            }
            None => "it is the newest version that it may have".into(),
        })
    }
}

impl Session {
    /// What is installed, with the newer versions on offer. An empty namespace means all.
    pub async fn installed_with_upgrades(&self, namespace: &str) -> Result<Vec<Installed>> {
        let mut installs = self.installed(namespace).await?;

        self.find_newer_versions(namespace, &mut installs).await;
        Ok(installs)
    }

    /// If the catalogs cannot be listed, each operator that needs them says so.
    pub async fn find_newer_versions(&self, namespace: &str, installs: &mut [Installed]) {
        if installs.iter().all(|install| install.subscription.is_none()) {
            return;
        }
        let offered = self.packages(namespace).await;

        for install in installs.iter_mut().filter(|install| install.subscription.is_some()) {
            match &offered {
                Ok(offered) => install.find_newer_version(offered),
                Err(error) => install.set_outlook_unknown(&format!("{error:#}")),
            }
        }
    }
}
