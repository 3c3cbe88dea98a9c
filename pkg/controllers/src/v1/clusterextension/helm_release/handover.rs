//! Makes an extension's installed revision the deployed revision of a Helm release.
//!
//! The release is written hidden, the objects are let go, the state is emptied, and only then is the release shown to
//! Helm. So the two never have the objects at once. All that can be refused comes before the first write.

use anyhow::{Context as _, Result, anyhow, bail};
use jiff::Timestamp;
use olm_api::{ClusterExtension, Meta, extension::Reason, json, kind};
use olm_catalog::chart::{self, Chart};
use olm_policy::{
    extension::{
        attempt::Setback,
        state::{Record, Revision, State},
    },
    helm::{
        custody,
        history::{self, History},
        release::{Release, Running},
    },
};
use olm_runtime::ApiError;
use serde_json::Value;
use tokio::task::block_in_place;

use super::{
    super::{
        Context, objects,
        records::{self, StoredState},
    },
    apply_patches, read_history,
};
use crate::{
    content::helm::Values,
    install::{Installer, Wanted},
};

/// Returns once Helm has all that the extension had. An adoption that never finished is undone too.
pub async fn give_back(context: &Context, extension: &ClusterExtension) -> Result<()> {
    // Without a namespace nothing has been installed.
    if extension.spec.namespace.is_empty() {
        return Ok(());
    }

    let mut stored = StoredState::load(context, extension).await?;
    if stored.state.target.is_some() {
        bail!(refusal("a rollout is under way; let it finish, or roll it back"));
    }

    if let Some(revision) = &stored.state.installed {
        let installer = context.installer(extension, revision);
        let handover = Handover { context, extension, revision, installer };
        handover.run(&stored.state).await?;

        stored.state = State { package: extension.package().into(), ..State::default() };
        stored.save(context, extension).await?;
    }

    let history = read_history(&context.client, extension).await?;
    apply_patches(&context.client, history.reveal(extension)?).await?;

    if let Some(placeholder) = history.existing_placeholder(extension) {
        context.client.delete(&kind::SECRET, &placeholder).await?;
    }
    Ok(())
}

fn refusal(cause: impl std::fmt::Display) -> Setback {
    Setback::new(Reason::HandoverRefused, cause.to_string())
}

/// An error that another attempt would meet again is a refusal.
fn refusal_unless_transient(error: anyhow::Error) -> anyhow::Error {
    if ApiError::of(&error).is_some_and(|error| error.is_transient() || error.is_conflict()) {
        return error;
    }
    anyhow!(refusal(format!("{error:#}")))
}

struct Handover<'a> {
    context: &'a Context,
    extension: &'a ClusterExtension,
    revision: &'a Revision,
    installer: Installer,
}

impl Handover<'_> {
    async fn run(&self, state: &State) -> Result<()> {
        if !self.revision.is_chart() {
            bail!(refusal(format!("{} is a bundle, and Helm can take only a chart", self.revision.name)));
        }

        let release = history::release_of(self.extension);
        let history = read_history(&self.context.client, self.extension).await?;
        if history.is_visible() {
            bail!(refusal(format!("Helm has another release {} in namespace {}", release.name, release.namespace)));
        }

        let record = records::load(self.context, self.extension, self.revision).await?;
        let listed = self.listed_objects(&record).await?;
        self.write_release(&history, &record, &listed).await.map_err(refusal_unless_transient)?;

        for item in state.inventory.union(&state.hook_objects) {
            let Some(kind) = objects::locate(self.context, &item.api_version, &item.kind, &[]).await? else {
                continue;
            };
            let is_listed = listed.iter().any(|wanted| objects::item(wanted) == *item);

            self.installer.give_to_helm(&kind, &item.key(), is_listed.then_some(&release)).await?;
        }
        Ok(())
    }

    /// The objects for the release's manifest. One that the extension only uses is left out, or Helm would delete it.
    async fn listed_objects(&self, record: &Record) -> Result<Vec<Wanted>> {
        let release = history::release_of(self.extension);
        let mut listed = Vec::new();

        for wanted in objects::render(self.context, self.extension, self.revision, record).await? {
            let live = self.installer.read(&wanted).await?.as_ref().map(Meta::of);
            let is_own =
                |live: &Meta| self.installer.claimant().is_named_by(live) || custody::is_marked_for(&release, live);

            if live.as_ref().is_none_or(is_own)
                && custody::is_in_manifest(&release, &wanted.kind, &Meta::of(&wanted.object))
            {
                listed.push(wanted);
            }
        }
        Ok(listed)
    }

    /// Adds what runs to the history, unless that is still the revision that was adopted.
    async fn write_release(&self, history: &History, record: &Record, listed: &[Wanted]) -> Result<()> {
        let adopted = history.latest()?;
        let number = self.revision.release.unwrap_or(1);

        let mut draft = None;
        if adopted.as_ref().is_none_or(|adopted| adopted.revision != number) {
            let release = self.describe(number, adopted.as_ref(), record, listed).await?;
            if history.has_draft(&release) {
                return Ok(());
            }
            draft = Some(history.draft(self.extension, &release)?);
        }

        // An earlier attempt may have written down a revision that no longer runs.
        for outdated in history.drafts() {
            self.context.client.delete(&kind::SECRET, &outdated).await?;
        }
        if let Some(draft) = draft {
            self.installer.client().create(&kind::SECRET, &draft).await.context("cannot write the release")?;
        }
        Ok(())
    }

    async fn describe(
        &self,
        number: u32,
        previous: Option<&Release>,
        record: &Record,
        listed: &[Wanted],
    ) -> Result<Release> {
        let spec = &self.extension.spec;
        let values = Values::read(self.installer.client(), &spec.namespace, spec.config.as_ref()).await?;
        if self.revision.values != Some(values.digest()) {
            bail!("the values in spec.config are not those that run; set them back, or let them roll out");
        }

        let archive = chart::archive_in(&record.manifests).context("its record has no chart")??;
        let chart = block_in_place(|| Chart::read(&archive))?;
        let objects: Vec<Value> = listed.iter().map(|wanted| custody::unmarked(wanted.object.clone())).collect();

        let running = Running {
            key: &history::release_of(self.extension),
            revision: number,
            metadata: json::of(&chart.metadata),
            default_values: chart.default_values()?,
            values: values.merged().clone(),
            objects: &objects,
            hooks: &record.hooks,
        };
        Ok(block_in_place(|| Release::of(running, previous, Timestamp::now()))?)
    }
}
