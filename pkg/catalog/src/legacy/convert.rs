//! Turns one package manifest into the documents of a file-based catalog, by following `replaces` from each head.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{Json, json::scalar_text};
use serde_json::Value;

use crate::{Builder, Content, Entry, Error, Result, builder::Sink, fbc};

/// The most characters that are kept of why a bundle cannot be read. It may quote the bundle at any length.
const MAX_CAUSE: usize = 4096;

/// Finds a bundle by its CSV's name.
pub(super) type Lookup<'a> = dyn Fn(&str) -> Result<Option<Content>, Fault> + 'a;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("a channel has no name or no currentCSV")]
    IncompleteChannel,
    #[error("channel {channel}: its replaces chain has a cycle at {csv}")]
    Cycle { channel: String, csv: String },
    #[error("channel {channel} needs ClusterServiceVersion {csv}, which is missing")]
    MissingCsv { channel: String, csv: String },
    #[error("{cause}")]
    MissingCrd { csv: String, cause: String },
    #[error("{:.MAX_CAUSE$}", .0.to_string())]
    UnreadableFile(Error),
    #[error("{0}")]
    InvalidBundle(String),
    /// The sink would not take a document, which ends the conversion.
    #[error("{0}")]
    Refused(String),
}

impl Fault {
    pub(super) fn invalid_bundle(cause: impl ToString) -> Self {
        Self::InvalidBundle(format!("{:.MAX_CAUSE$}", cause.to_string()))
    }
}

pub(super) fn package_name(manifest: &Value) -> String {
    scalar_text(&manifest["packageName"])
}

/// Adds a package, or reports its first fault. An error means that the whole catalog has failed.
pub(super) fn add_package(builder: &mut Builder, manifest: &Value, lookup: &Lookup) -> Result<()> {
    builder.add_converted(&package_name(manifest), |sink| match convert(manifest, lookup, sink).first() {
        Some(fault) => Err(fault.to_string()),
        None => Ok(()),
    });
    builder.check()
}

/// Gives a package's documents to `sink`, and returns its faults. It goes on past each, as far as the edges lead.
pub(super) fn convert(manifest: &Value, lookup: &Lookup, sink: &mut Sink) -> Vec<Fault> {
    let package = package_name(manifest);
    let mut converter = Converter { package, lookup, sink, known: BTreeMap::new(), faults: Vec::new() };

    if let Err(cause) = converter.convert_package(manifest) {
        converter.faults.push(Fault::Refused(cause));
    }
    converter.faults
}

/// Its methods fail only if the sink does.
struct Converter<'a, 'sink> {
    package: String,
    lookup: &'a Lookup<'a>,
    sink: &'a mut Sink<'sink>,
    /// The edges of each CSV that was looked up, or `None` if it is missing.
    known: BTreeMap<String, Option<Entry>>,
    faults: Vec<Fault>,
}

impl Converter<'_, '_> {
    fn convert_package(&mut self, manifest: &Value) -> Result<(), String> {
        let channels = manifest.list("/channels");
        let default_channel = match channels {
            [only] => &only["name"],
            _ => &manifest["defaultChannel"],
        };
        (self.sink)(fbc::package(&self.package, &scalar_text(default_channel)))?;

        for channel in channels {
            self.convert_channel(channel)?;
        }
        Ok(())
    }

    fn convert_channel(&mut self, channel: &Value) -> Result<(), String> {
        let name = scalar_text(&channel["name"]);
        let head = scalar_text(&channel["currentCSV"]);
        if name.is_empty() || head.is_empty() {
            self.faults.push(Fault::IncompleteChannel);
        }

        let mut visited = BTreeSet::new();
        let mut entries = self.follow_replaces(&name, head, &mut visited)?;

        // A skipped CSV is in the channel if the package has it. Its own edges do not count.
        let skips: Vec<_> = entries.iter().flat_map(|entry| entry.skips.clone()).collect();
        for skipped in skips {
            if visited.insert(skipped.clone()) && self.entry(&skipped)?.is_some() {
                entries.push(Entry::without_edges(&skipped));
            }
        }

        (self.sink)(fbc::channel(&self.package, &name, &entries))
    }

    fn follow_replaces(
        &mut self,
        channel: &str,
        head: String,
        visited: &mut BTreeSet<String>,
    ) -> Result<Vec<Entry>, String> {
        let mut chain = Vec::new();

        let mut csv = head;
        while !csv.is_empty() {
            if !visited.insert(csv.clone()) {
                self.faults.push(Fault::Cycle { channel: channel.into(), csv });
                break;
            }
            let Some(entry) = self.entry(&csv)? else {
                self.faults.push(Fault::MissingCsv { channel: channel.into(), csv });
                break;
            };

            csv = entry.replaces.clone();
            chain.push(entry);
        }
        Ok(chain)
    }

    /// A CSV's edges, or `None` if it is missing. Its bundle goes to the sink the first time.
    fn entry(&mut self, csv: &str) -> Result<Option<Entry>, String> {
        if let Some(known) = self.known.get(csv) {
            return Ok(known.clone());
        }

        let entry = match (self.lookup)(csv) {
            Ok(Some(content)) => {
                self.convert_bundle(csv, &content)?;
                Some(content.entry())
            }
            Ok(None) => None,
            Err(fault) => {
                // The CSV exists, so it must not be reported as missing too.
                self.faults.push(fault);
                Some(Entry::without_edges(csv))
            }
        };

        self.known.insert(csv.into(), entry.clone());
        Ok(entry)
    }

    fn convert_bundle(&mut self, csv: &str, content: &Content) -> Result<(), String> {
        if let Err(cause) = content.check_owned_crds() {
            self.faults.push(Fault::MissingCrd { csv: csv.into(), cause });
        }

        let properties = Vec::from_iter(content.properties(&self.package));
        (self.sink)(fbc::bundle(&self.package, csv, "", &properties, &content.manifests()))
    }
}
