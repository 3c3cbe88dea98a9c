//! Serves a folder over gRPC. Pods run this inside images that hold only data.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use olm_catalog::{Builder, Catalog, Entry, bundle::Directory, fbc, sqlite};
use olm_registry::grpc;
use olm_runtime::{
    flags::{Options as _, Section, Settings},
    serving,
};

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

    struct Stage("stage", "Staging") {
        /// The folder to copy into.
        "output" output: String = ".".into(),
    }
}

pub fn sections() -> Vec<Section> {
    vec![Options::section()]
}

pub fn stage_sections() -> Vec<Section> {
    vec![Stage::section()]
}

pub async fn stage(settings: Settings) -> Result<()> {
    let target = Path::new(&settings.get::<Stage>()?.output).join(crate::NAME);
    let copy = || {
        std::fs::copy(std::env::current_exe()?, target.with_extension("new"))
            .and_then(|_| std::fs::rename(target.with_extension("new"), &target))
    };
    copy().with_context(|| format!("cannot write {}", target.display()))
}

fn of_bundle(root: &Path, scratch: &Path) -> Result<Catalog> {
    let (Directory { content, package, properties, .. }, mut builder) =
        (Directory::read(root)?, Builder::new(scratch, olm_catalog::Format::Converted)?);
    let channel = fbc::channel(&package, "only", &[Entry { name: content.name().into(), ..Entry::default() }]);
    let bundle = fbc::bundle(&package, content.name(), "", &properties, &content.manifests());
    builder.add_package(&package, Ok(vec![fbc::package(&package, "only"), channel, bundle]));
    Ok(builder.finish()?)
}

pub async fn run(settings: Settings) -> Result<()> {
    let options: Options = settings.get()?;
    let scratch = Path::new(&options.scratch);
    let catalog = Arc::new(match (options.catalog.as_str(), options.bundle.as_str()) {
        ("", bundle) if !bundle.is_empty() => of_bundle(bundle.as_ref(), scratch)?,
        (file, "") if Path::new(file).is_file() => sqlite::load(file.as_ref(), scratch)?,
        (folder, "") if !folder.is_empty() => fbc::load(folder.as_ref(), scratch)?,
        _ => bail!("give one of --catalog and --bundle"),
    });
    catalog.problems.iter().for_each(|problem| eprintln!("Left out: {}", problem.to_string().escape_debug()));
    if !options.write_sqlite.is_empty() {
        return Ok(sqlite::save(&catalog, options.write_sqlite.as_ref())?);
    }
    let address = options
        .bind_address
        .parse()
        .with_context(|| format!("--bind-address {:?} is not an IP address", options.bind_address))?;
    let listener = serving::listen(address, options.port, false)?;
    eprintln!("Serving {} package(s) on {}", catalog.packages.len(), listener.local_addr()?);
    tokio::select! {
        served = grpc::serve(listener, Arc::new(move || Some(catalog.clone()))) => Ok(served?),
        stopped = crate::stopped() => stopped,
    }
}
