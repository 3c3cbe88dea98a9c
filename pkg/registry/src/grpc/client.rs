//! Reads a whole catalog from a server.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufWriter, Seek, Write},
    path::Path,
    time::Duration,
};

use olm_api::{Gvk, Json};
use olm_catalog::{Builder, Entry, Property, document, fbc, lenient_version, property};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tonic::{Code, Status, transport::Channel};

use super::{MAX_MESSAGE, api};
use crate::{
    Error, Fault, Loaded, Result, blocking,
    guard::{self, Allowed},
};

type Client = api::registry_client::RegistryClient<Channel>;

const MAX_BYTES: usize = 4 << 30;
/// The most that packages and channel entries may take while they wait in memory.
const MAX_INDEX: usize = 64 << 20;
const DEADLINE: Duration = Duration::from_secs(600);

/// The server's own words are left out.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Fault::Unreachable.because(format!("the server answered with gRPC code {:?}", status.code()))
    }
}

pub async fn connect(address: &str, allowed: &Allowed) -> Result<Client> {
    let parts = address
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host.trim_start_matches("dns:///"), port.parse().ok()?)));
    let (host, port) = parts.ok_or_else(|| Fault::Invalid.because("the address must be HOST:PORT"))?;
    let mut failure = Fault::Unreachable.because("the name has no address");
    for socket in guard::resolve(host, port, allowed.has(host, port)).await? {
        let endpoint =
            Channel::from_shared(format!("http://{socket}")).map_err(|error| Fault::Invalid.because(error))?;
        match endpoint.connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(30)).connect().await {
            Ok(channel) => return Ok(Client::new(channel).max_decoding_message_size(MAX_MESSAGE)),
            Err(error) => {
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| (*cause).source());
                failure = Fault::Unreachable.because(causes.last().map(ToString::to_string).unwrap_or_default());
            }
        }
    }
    Err(failure)
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn properties(bundle: &api::Bundle) -> Vec<Property> {
    let stated = bundle.properties.iter().map(|it| Property::new(&it.r#type, &parse(&it.value)));
    let needs = bundle.dependencies.iter().map(|it| Property::from_dependency(&it.r#type, &parse(&it.value)));
    let mut all: BTreeSet<_> = stated.chain(needs).filter(|it| &*it.kind != property::PACKAGE).collect();
    for (kind, apis) in [(property::GVK, &bundle.provided_apis), (property::GVK_REQUIRED, &bundle.required_apis)] {
        all.extend(apis.iter().map(|api| Property::gvk(kind, &Gvk::new(&api.group, &api.version, &api.kind))));
    }
    let version = lenient_version(&bundle.version).map_or("0.0.0".into(), |version| version.to_string());
    all.insert(Property::package(&bundle.package_name, &version));
    all.into_iter().collect()
}

fn deprecation(schema: &str, name: &str, notice: Option<&api::Deprecation>) -> Option<Value> {
    notice.map(|notice| json!({"reference": {"schema": schema, "name": name}, "message": notice.message}))
}

#[derive(Default)]
struct Gathered {
    package: api::Package,
    channels: BTreeMap<String, Vec<Entry>>,
    bundles: BTreeSet<String>,
    deprecations: Vec<Value>,
}

/// Writes what it is told as the documents of a file-based catalog.
struct Reader {
    client: Client,
    packages: BTreeMap<String, Gathered>,
    out: BufWriter<std::fs::File>,
    /// The XOR of the documents' hashes, since the order of a stream is unspecified.
    digest: [u8; 32],
    written: usize,
    held: usize,
}

impl Reader {
    fn spend(&mut self, written: usize, held: usize) -> Result<()> {
        (self.written, self.held) = (self.written + written, self.held + held);
        if self.written > MAX_BYTES || self.held > MAX_INDEX {
            return Err(Fault::Invalid.because(format!(
                "it is past the limit of {} MiB, or {} MiB of index",
                MAX_BYTES >> 20,
                MAX_INDEX >> 20
            )));
        }
        Ok(())
    }

    fn write(&mut self, document: &Value) -> Result<()> {
        let text = document.to_string();
        self.spend(text.len(), 0)?;
        self.digest.iter_mut().zip(Sha256::digest(&text)).for_each(|(sum, byte)| *sum ^= byte);
        Ok(writeln!(self.out, "{text}")?)
    }

    async fn get(&mut self, package: &str, channel: &str, name: &str) -> Result<api::Bundle> {
        let request =
            api::GetBundleRequest { pkg_name: package.into(), channel_name: channel.into(), csv_name: name.into() };
        Ok(self.client.get_bundle(request).await?.into_inner())
    }

    async fn add(&mut self, mut bundle: api::Bundle) -> Result<()> {
        let (package, channel, name) =
            (bundle.package_name.clone(), bundle.channel_name.clone(), bundle.csv_name.clone());
        let entry = Entry {
            name: name.clone(),
            replaces: bundle.replaces.clone(),
            skips: bundle.skips.clone(),
            skip_range: bundle.skip_range.clone(),
        };
        let notice = deprecation("olm.bundle", &name, bundle.deprecation.as_ref());
        self.spend(0, 200 + json!([channel, entry, notice]).to_string().len())?;
        let Some(gathered) = self.packages.get_mut(&package) else { return Ok(()) };
        let entries = gathered.channels.entry(channel.clone()).or_default();
        // A SQLite server repeats a bundle for each of its edges.
        match entries.iter_mut().find(|old| old.name == name) {
            Some(old) => old.skips.extend(Some(entry.replaces).filter(|it| !it.is_empty() && !old.names(it))),
            None => entries.push(entry),
        }
        if !gathered.bundles.insert(name.clone()) {
            return Ok(());
        }
        gathered.deprecations.extend(notice);
        // A listing leaves out manifests. Those of a head are wanted for display.
        let is_head = gathered.package.channels.iter().any(|it| it.csv_name == name);
        if bundle.object.is_empty() && (is_head || bundle.bundle_path.is_empty()) {
            let whole = self.get(&package, &channel, &name).await?;
            (bundle.object, bundle.csv_json) = (whole.object, whole.csv_json);
        }
        let mut objects: Vec<_> =
            bundle.object.iter().filter(|_| bundle.bundle_path.is_empty()).map(|text| parse(text)).collect();
        if !objects.iter().any(olm_catalog::bundle::is_csv) && parse(&bundle.csv_json).is_object() {
            objects.push(parse(&bundle.csv_json));
        }
        self.write(&fbc::bundle(&package, &name, &bundle.bundle_path, &properties(&bundle), &objects))
    }

    /// The oldest servers cannot list bundles, and say nothing that is not in the CSV.
    async fn walk_channels(&mut self) -> Result<()> {
        let heads = self
            .packages
            .iter()
            .flat_map(|(name, it)| it.package.channels.iter().map(|channel| (name.clone(), channel.clone())));
        for (package, channel) in heads.collect::<Vec<_>>() {
            let (mut next, mut seen) = (channel.csv_name, BTreeSet::new());
            while !next.is_empty() && seen.insert(next.clone()) {
                let mut bundle = self.get(&package, &channel.name, &next).await?;
                let objects = bundle.object.iter().chain([&bundle.csv_json]).map(|text| parse(text)).collect();
                let content = olm_catalog::Content::new(objects).map_err(|cause| Fault::Invalid.because(cause))?;
                let stated = |it: Property| api::Property { r#type: it.kind.into(), value: it.text.into() };
                bundle.properties = content.properties(&package).into_iter().map(stated).collect();
                let Entry { replaces, skips, skip_range, .. } = content.entry();
                next.clone_from(&replaces);
                self.add(api::Bundle { replaces, skips, skip_range, version: content.version(), ..bundle }).await?;
            }
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<()> {
        let mut names = self.client.list_packages(api::ListPackageRequest {}).await?.into_inner();
        while let Some(api::PackageName { name }) = names.message().await? {
            let package = self.client.get_package(api::GetPackageRequest { name: name.clone() }).await?.into_inner();
            self.spend(0, 200 + name.len() + 100 * package.channels.len() + prost::Message::encoded_len(&package))?;
            self.packages.insert(name, Gathered { package, ..Gathered::default() });
        }
        match self.client.list_bundles(api::ListBundlesRequest {}).await {
            Err(status) if status.code() == Code::Unimplemented => self.walk_channels().await?,
            answer => {
                let mut bundles = answer?.into_inner();
                while let Some(bundle) = bundles.message().await? {
                    self.add(bundle).await?;
                }
            }
        }
        for (name, Gathered { package, channels, mut deprecations, .. }) in std::mem::take(&mut self.packages) {
            self.write(&fbc::package(&name, &package.default_channel_name))?;
            for (channel, mut entries) in channels {
                entries.sort_by(|a, b| a.name.cmp(&b.name));
                self.write(&fbc::channel(&name, &channel, &entries))?;
            }
            deprecations.extend(deprecation("olm.package", "", package.deprecation.as_ref()));
            deprecations.extend(
                package.channels.iter().filter_map(|it| deprecation("olm.channel", &it.name, it.deprecation.as_ref())),
            );
            deprecations.sort_by_key(|it| it.text("/reference/name").to_owned());
            self.write(&json!({"schema": "olm.deprecations", "package": name, "entries": deprecations}))?;
        }
        Ok(())
    }
}

pub async fn load(address: &str, allowed: &Allowed, scratch: &Path) -> Result<Loaded> {
    let (client, out) = (connect(address, allowed).await?, BufWriter::new(tempfile::tempfile_in(scratch)?));
    let mut reader = Reader { client, packages: BTreeMap::new(), out, digest: [0; 32], written: 0, held: 0 };
    let late = |_| Fault::Unreachable.because(format!("the server did not finish within {DEADLINE:?}"));
    tokio::time::timeout(DEADLINE, reader.read()).await.map_err(late)??;
    let (mut file, scratch) = (reader.out.into_inner().map_err(|error| error.into_error())?, scratch.to_owned());
    let build = move || {
        let mut builder = Builder::new(&scratch, false)?;
        file.rewind()?;
        document::each("gRPC", file, &mut |document| builder.add(document))?;
        Ok(builder.finish()?)
    };
    Ok(Loaded { digest: crate::digest(reader.digest), catalog: blocking(build).await?.into() })
}
