//! Asks a server for its packages and bundles, and writes them as the documents of a file-based catalog.
//!
//! A bundle is written as soon as it comes. Channels are written last, since any bundle may add to one.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::Json;
use olm_catalog::{Entry, fbc};
use prost::Message;
use serde_json::{Value, json};
use tonic::Code;

use super::{
    Client, bundle,
    spool::{Line, Spool},
};
use crate::{Result, grpc::api};

// What the index takes in memory apart from its text, in bytes. These are estimates.
const RECORD_OVERHEAD: usize = 200;
const CHANNEL_OVERHEAD: usize = 100;
const SKIP_OVERHEAD: usize = 32;

pub(super) struct Reader {
    client: Client,
    spool: Spool,
    packages: BTreeMap<String, PackageIndex>,
}

impl Reader {
    pub(super) fn new(client: Client, spool: Spool) -> Self {
        Self { client, spool, packages: BTreeMap::new() }
    }

    pub(super) async fn read(mut self) -> Result<Spool> {
        self.read_packages().await?;
        self.read_bundles().await?;

        for (name, index) in self.packages {
            index.write(&name, &mut self.spool)?;
        }
        Ok(self.spool)
    }

    async fn read_packages(&mut self) -> Result<()> {
        let mut names = self.client.list_packages(api::ListPackageRequest {}).await?.into_inner();

        while let Some(api::PackageName { name }) = names.message().await? {
            let package = self.client.get_package(api::GetPackageRequest { name: name.clone() }).await?.into_inner();

            let names_size = (CHANNEL_OVERHEAD + name.len()) * (1 + package.channels.len());
            self.spool.charge_index(RECORD_OVERHEAD + names_size + package.encoded_len())?;
            self.packages.insert(name, PackageIndex::new(package));
        }
        Ok(())
    }

    async fn read_bundles(&mut self) -> Result<()> {
        let mut bundles = match self.client.list_bundles(api::ListBundlesRequest {}).await {
            Err(status) if status.code() == Code::Unimplemented => return self.walk_channels().await,
            answer => answer?.into_inner(),
        };

        while let Some(bundle) = bundles.message().await? {
            self.add(bundle).await?;
        }
        Ok(())
    }

    /// The oldest servers cannot list bundles, so each channel is followed from its head.
    async fn walk_channels(&mut self) -> Result<()> {
        let mut heads = Vec::new();
        for (package, index) in &self.packages {
            for channel in &index.package.channels {
                heads.push(api::GetBundleRequest {
                    pkg_name: package.clone(),
                    channel_name: channel.name.clone(),
                    csv_name: channel.csv_name.clone(),
                });
            }
        }

        for head in heads {
            self.walk_channel(head).await?;
        }
        Ok(())
    }

    async fn walk_channel(&mut self, mut next: api::GetBundleRequest) -> Result<()> {
        let mut seen = BTreeSet::new();

        while !next.csv_name.is_empty() && seen.insert(next.csv_name.clone()) {
            let bare = self.client.get_bundle(next.clone()).await?.into_inner();
            let bundle = bundle::complete_from_csv(bare).await?;

            next.csv_name.clone_from(&bundle.replaces);
            self.add(bundle).await?;
        }
        Ok(())
    }

    /// A bundle comes once for each channel that has it, and is written the first time.
    async fn add(&mut self, mut bundle: api::Bundle) -> Result<()> {
        let entry = Entry {
            name: bundle.csv_name.clone(),
            replaces: bundle.replaces.clone(),
            skips: bundle.skips.clone(),
            skip_range: bundle.skip_range.clone(),
        };
        let deprecation = deprecation_entry("olm.bundle", &bundle.csv_name, bundle.deprecation.as_ref());

        let text_size = json!([bundle.channel_name, entry, deprecation]).to_string().len();
        self.spool.charge_index(RECORD_OVERHEAD + SKIP_OVERHEAD * entry.skips.len() + text_size)?;

        let Some(index) = self.packages.get_mut(&bundle.package_name) else {
            return Ok(());
        };
        index.add_entry(&bundle.channel_name, entry);

        let is_new = index.bundles.insert(bundle.csv_name.clone());
        if !is_new {
            return Ok(());
        }
        index.deprecations.extend(deprecation);

        // A listing leaves out manifests. Those of a head are wanted for display, and others if there is no image.
        let needs_manifests = index.heads.contains(&bundle.csv_name) || bundle.bundle_path.is_empty();
        if needs_manifests && bundle.object.is_empty() {
            self.fetch_manifests(&mut bundle).await?;
        }

        let line = bundle::to_document(bundle).await?;
        self.spool.write(&line)
    }

    async fn fetch_manifests(&mut self, bundle: &mut api::Bundle) -> Result<()> {
        let request = api::GetBundleRequest {
            pkg_name: bundle.package_name.clone(),
            channel_name: bundle.channel_name.clone(),
            csv_name: bundle.csv_name.clone(),
        };
        let whole = self.client.get_bundle(request).await?.into_inner();

        bundle.object = whole.object;
        bundle.csv_json = whole.csv_json;
        Ok(())
    }
}

/// What is known so far of one package.
#[derive(Default)]
struct PackageIndex {
    package: api::Package,
    heads: BTreeSet<String>,
    /// The entries of each channel, by name.
    channels: BTreeMap<String, BTreeMap<String, Entry>>,
    bundles: BTreeSet<String>,
    deprecations: Vec<Value>,
}

impl PackageIndex {
    fn new(package: api::Package) -> Self {
        let heads = package.channels.iter().map(|channel| channel.csv_name.clone()).collect();
        Self { package, heads, ..Self::default() }
    }

    fn add_entry(&mut self, channel: &str, entry: Entry) {
        let entries = self.channels.entry(channel.into()).or_default();
        let Some(known) = entries.get_mut(&entry.name) else {
            entries.insert(entry.name.clone(), entry);
            return;
        };

        // A SQLite server repeats a bundle for each of its edges, and calls each of them `replaces`.
        if !entry.replaces.is_empty() && entry.replaces != known.replaces {
            known.skips.push(entry.replaces);
        }
    }

    fn write(self, name: &str, spool: &mut Spool) -> Result<()> {
        let Self { package, channels, mut deprecations, .. } = self;
        spool.write(&Line::of(&fbc::package(name, &package.default_channel_name)))?;

        for (channel, entries) in channels {
            let entries: Vec<Entry> = entries.into_values().map(without_repeated_skips).collect();
            spool.write(&Line::of(&fbc::channel(name, &channel, &entries)))?;
        }

        deprecations.extend(deprecation_entry("olm.package", "", package.deprecation.as_ref()));
        for channel in &package.channels {
            deprecations.extend(deprecation_entry("olm.channel", &channel.name, channel.deprecation.as_ref()));
        }
        // The catalog's digest must not depend on the order in which the bundles came.
        deprecations.sort_by(|left, right| left.text("/reference/name").cmp(right.text("/reference/name")));

        spool.write(&Line::of(&json!({"schema": "olm.deprecations", "package": name, "entries": deprecations})))
    }
}

fn without_repeated_skips(mut entry: Entry) -> Entry {
    let mut seen = BTreeSet::new();
    entry.skips.retain(|skipped| seen.insert(skipped.clone()));
    entry
}

fn deprecation_entry(schema: &str, name: &str, deprecation: Option<&api::Deprecation>) -> Option<Value> {
    Some(json!({"reference": {"schema": schema, "name": name}, "message": deprecation?.message}))
}
