//! The command `serve`, which serves a catalog or a bundle over gRPC. Pods run it inside images that hold only data.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use olm_catalog::{Builder, Catalog, Entry, Format, bundle::Directory, fbc, sqlite};
use olm_registry::grpc;
use olm_runtime::{
    flags::{FlagSet, Options as _, Settings},
    serving, shutdown,
};

/// The one channel of a catalog that is made from a bundle.
const BUNDLE_CHANNEL: &str = "only";

olm_runtime::options! {
    struct Options("serve", "Serving") {
        /// A folder of a file-based catalog or of package manifests, or a SQLite database.
        "catalog" catalog: String = String::new(),
        /// A bundle's folder, to serve as a catalog of one.
        "bundle" bundle: String = String::new(),
        /// Write the catalog to this file as a SQLite database, and serve nothing.
        "write-sqlite" write_sqlite: String = String::new(),
        /// A folder for temporary files.
        "scratch" scratch: String = std::env::temp_dir().display().to_string(),
        /// The IP address to listen on.
        "bind-address" bind_address: String = "0.0.0.0".into(),
        /// The gRPC port.
        "port" port: u16 = grpc::PORT,
    }
}

pub fn flags() -> FlagSet {
    FlagSet::new(vec![Options::section()])
}

pub async fn run(settings: Settings) -> Result<()> {
    let options: Options = settings.get()?;

    let catalog = load(&options)?;
    for problem in &catalog.problems {
        eprintln!("Left out: {}", problem.to_string().escape_debug());
    }

    if options.write_sqlite.is_empty() {
        serve(Arc::new(catalog), &options).await
    } else {
        Ok(sqlite::save(&catalog, options.write_sqlite.as_ref())?)
    }
}

fn load(options: &Options) -> Result<Catalog> {
    if options.catalog.is_empty() == options.bundle.is_empty() {
        bail!("give one of --catalog and --bundle");
    }

    let scratch = Path::new(&options.scratch);
    if !options.bundle.is_empty() {
        return catalog_of_bundle(Path::new(&options.bundle), scratch);
    }

    let path = Path::new(&options.catalog);
    if path.is_file() { Ok(sqlite::load(path, scratch)?) } else { Ok(fbc::load(path, scratch)?) }
}

fn catalog_of_bundle(folder: &Path, scratch: &Path) -> Result<Catalog> {
    let Directory { content, package, properties, .. } = Directory::read(folder)?;
    let entry = Entry { name: content.name().into(), ..Entry::default() };
    let documents = vec![
        fbc::package(&package, BUNDLE_CHANNEL),
        fbc::channel(&package, BUNDLE_CHANNEL, &[entry]),
        fbc::bundle(&package, content.name(), "", &properties, &content.manifests()),
    ];

    let mut builder = Builder::new(scratch, Format::Converted)?;
    builder.add_package(&package, Ok(documents));
    Ok(builder.finish()?)
}

async fn serve(catalog: Arc<Catalog>, options: &Options) -> Result<()> {
    let Options { bind_address, port, .. } = options;
    let address =
        bind_address.parse().with_context(|| format!("--bind-address {bind_address:?} is not an IP address"))?;

    let listener = serving::listen(address, *port)?;
    let stop_requested = shutdown::requested()?;
    let count = catalog.packages.len();
    let noun = if count == 1 { "package" } else { "packages" };
    eprintln!("Serving {count} {noun} on {}", listener.local_addr()?);

    tokio::select! {
        served = grpc::serve(listener, Arc::new(move || Some(catalog.clone()))) => Ok(served?),
        () = stop_requested => Ok(()),
    }
}
