//! Reads a whole catalog from a server.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufWriter, Seek, Write},
    net::SocketAddr,
    path::Path,
    time::Duration,
};

use olm_api::{Gvk, Json};
use olm_catalog::{Builder, Content, Entry, Property, budget::Budget, document, fbc, lenient_version, property};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tonic::{Code, Status, transport::Channel};

use super::{MAX_MESSAGE, api, codec::TooManyFields};
use crate::{
    Error, Fault, Loaded, Result, blocking,
    guard::{self, Allowed},
    work::{self, Size},
};

type Client = api::registry_client::RegistryClient<Channel>;

const MAX_BYTES: usize = 4 << 30;
/// The most that packages and channel entries may take while they wait in memory.
const MAX_INDEX: usize = 64 << 20;
/// A message up to this size is converted where it arrives, as that takes less than changing threads.
const SMALL_MESSAGE: usize = 32 << 10;
const DEADLINE: Duration = Duration::from_secs(600);

/// The server's own words are left out.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if std::error::Error::source(&status).is_some_and(|cause| cause.is::<TooManyFields>()) {
            return Fault::Invalid.because(TooManyFields);
        }
        Fault::Unreachable.because(format!("the server answered with gRPC code {:?}", status.code()))
    }
}

pub async fn connect(address: &str, allowed: &Allowed) -> Result<Client> {
    dial(&resolve(address, allowed).await?).await
}

/// The sockets that `HOST:PORT` names now.
pub async fn resolve(address: &str, allowed: &Allowed) -> Result<Vec<SocketAddr>> {
    let parts = address
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host.trim_start_matches("dns:///"), port.parse().ok()?)));
    let (host, port) = parts.ok_or_else(|| Fault::Invalid.because("the address must be HOST:PORT"))?;
    guard::resolve(host, port, allowed.has(host, port)).await
}

async fn dial(sockets: &[SocketAddr]) -> Result<Client> {
    let mut failure = Fault::Unreachable.because("the name has no address");
    for socket in sockets {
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

/// Does something with a bundle's message, off the async threads unless the message is small.
async fn convert<T: Send + 'static>(bundle: api::Bundle, work: fn(api::Bundle) -> Result<T, String>) -> Result<T> {
    let is_small = prost::Message::encoded_len(&bundle) <= SMALL_MESSAGE;
    let name = format!("bundle {:.253}", bundle.csv_name);
    let job = move || work(bundle).map_err(|cause| Fault::Invalid.because(format!("{name}: {cause:.2000}")));

    if is_small { job() } else { work::run(Size::Small, job).await }
}

fn properties(bundle: &api::Bundle, budget: &Budget) -> Result<Vec<Property>, String> {
    let mut all = BTreeSet::new();
    for stated in &bundle.properties {
        all.insert(Property::new(&stated.r#type, &budget.json(&stated.value)?));
    }
    for need in &bundle.dependencies {
        all.insert(Property::from_dependency(&need.r#type, &budget.json(&need.value)?));
    }
    all.retain(|property| &*property.kind != property::PACKAGE);

    for (kind, apis) in [(property::GVK, &bundle.provided_apis), (property::GVK_REQUIRED, &bundle.required_apis)] {
        all.extend(apis.iter().map(|api| Property::gvk(kind, &Gvk::new(&api.group, &api.version, &api.kind))));
    }
    let version = lenient_version(&bundle.version).map_or("0.0.0".into(), |version| version.to_string());
    all.insert(Property::package(&bundle.package_name, &version));
    Ok(all.into_iter().collect())
}

/// The document of a file-based catalog that says the same as a bundle's message.
fn bundle_document(bundle: api::Bundle) -> Result<Line, String> {
    let budget = Budget::bundle();
    let mut objects = Vec::new();
    if bundle.bundle_path.is_empty() {
        for text in &bundle.object {
            objects.push(budget.json(text)?);
        }
    }
    if !objects.iter().any(olm_catalog::bundle::is_csv) {
        objects.extend(Some(budget.json(&bundle.csv_json)?).filter(Value::is_object));
    }

    let properties = properties(&bundle, &budget)?;
    Ok(Line::of(&fbc::bundle(&bundle.package_name, &bundle.csv_name, &bundle.bundle_path, &properties, &objects)))
}

/// Fills in what the oldest servers leave out, from the bundle's CSV.
fn completed(mut bundle: api::Bundle) -> Result<api::Bundle, String> {
    let budget = Budget::bundle();
    let objects = bundle.object.iter().chain([&bundle.csv_json]).map(|text| budget.json(text));
    let content = Content::new(objects.collect::<Result<_, _>>()?)?;

    let stated = |property: Property| api::Property { r#type: property.kind.into(), value: property.text.into() };
    bundle.properties = content.properties(&bundle.package_name).into_iter().map(stated).collect();

    let Entry { replaces, skips, skip_range, .. } = content.entry();
    Ok(api::Bundle { replaces, skips, skip_range, version: content.version(), ..bundle })
}

/// A document, ready to be written.
struct Line {
    text: String,
    hash: [u8; 32],
}

impl Line {
    fn of(document: &Value) -> Self {
        let text = document.to_string();
        Self { hash: Sha256::digest(&text).into(), text }
    }
}

fn deprecation(schema: &str, name: &str, notice: Option<&api::Deprecation>) -> Option<Value> {
    notice.map(|notice| json!({"reference": {"schema": schema, "name": name}, "message": notice.message}))
}

#[derive(Default)]
struct Gathered {
    package: api::Package,
    heads: BTreeSet<String>,
    /// The entries of each channel, by name.
    channels: BTreeMap<String, BTreeMap<String, Entry>>,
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
        self.write_line(&Line::of(document))
    }

    fn write_line(&mut self, line: &Line) -> Result<()> {
        self.spend(line.text.len(), 0)?;
        self.digest.iter_mut().zip(line.hash).for_each(|(sum, byte)| *sum ^= byte);
        Ok(writeln!(self.out, "{}", line.text)?)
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
        self.spend(0, 200 + 32 * entry.skips.len() + json!([channel, entry, notice]).to_string().len())?;
        let Some(gathered) = self.packages.get_mut(&package) else { return Ok(()) };
        let entries = gathered.channels.entry(channel.clone()).or_default();
        // A SQLite server repeats a bundle for each of its edges.
        match entries.get_mut(&name) {
            Some(known) if !entry.replaces.is_empty() && entry.replaces != known.replaces => {
                known.skips.push(entry.replaces)
            }
            Some(_) => {}
            None => drop(entries.insert(name.clone(), entry)),
        }
        if !gathered.bundles.insert(name.clone()) {
            return Ok(());
        }
        gathered.deprecations.extend(notice);
        // A listing leaves out manifests. Those of a head are wanted for display.
        let is_head = gathered.heads.contains(&name);
        if bundle.object.is_empty() && (is_head || bundle.bundle_path.is_empty()) {
            let whole = self.get(&package, &channel, &name).await?;
            (bundle.object, bundle.csv_json) = (whole.object, whole.csv_json);
        }

        let line = convert(bundle, bundle_document).await?;
        self.write_line(&line)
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
                let bundle = convert(self.get(&package, &channel.name, &next).await?, completed).await?;
                next.clone_from(&bundle.replaces);
                self.add(bundle).await?;
            }
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<()> {
        let mut names = self.client.list_packages(api::ListPackageRequest {}).await?.into_inner();
        while let Some(api::PackageName { name }) = names.message().await? {
            let package = self.client.get_package(api::GetPackageRequest { name: name.clone() }).await?.into_inner();
            self.spend(
                0,
                200 + (100 + name.len()) * (1 + package.channels.len()) + prost::Message::encoded_len(&package),
            )?;
            let heads = package.channels.iter().map(|channel| channel.csv_name.clone()).collect();
            self.packages.insert(name, Gathered { package, heads, ..Gathered::default() });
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
            for (channel, entries) in channels {
                let mut entries: Vec<_> = entries.into_values().collect();
                for entry in &mut entries {
                    let mut seen = BTreeSet::new();
                    entry.skips.retain(|skipped| seen.insert(skipped.clone()));
                }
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
    load_from(&resolve(address, allowed).await?, scratch).await
}

/// Reads the first of these sockets that answers.
pub async fn load_from(sockets: &[SocketAddr], scratch: &Path) -> Result<Loaded> {
    let (client, out) = (dial(sockets).await?, BufWriter::new(tempfile::tempfile_in(scratch)?));
    let mut reader = Reader { client, packages: BTreeMap::new(), out, digest: [0; 32], written: 0, held: 0 };
    let late = |_| Fault::Unreachable.because(format!("the server did not finish within {DEADLINE:?}"));
    tokio::time::timeout(DEADLINE, reader.read()).await.map_err(late)??;
    let (mut file, scratch) = (reader.out.into_inner().map_err(|error| error.into_error())?, scratch.to_owned());
    let build = move || {
        let mut builder = Builder::new(&scratch, olm_catalog::Format::Converted)?;
        file.rewind()?;
        document::each("gRPC", file, &mut |document| builder.add(document))?;
        Ok(builder.finish()?)
    };
    Ok(Loaded { digest: crate::digest(reader.digest), catalog: blocking(build).await?.into() })
}
