//! Renders a chart with the real `helm`, as `helm install` or `helm upgrade` would in this cluster.
//!
//! A chart is untrusted, so helm is given no credential. It talks to a [`proxy`] that lives for one render, and that
//! reads with the caller's rights. [`archive`] takes out of the chart what would make helm read anything else, and
//! [`process`] bounds its time and memory. Nothing is kept between renders.
//!
//! Helm runs with its `memory` storage driver. That lets the daemon say which revision came before, and it turns off
//! helm's own checks of the rendered objects against the cluster. Those would refuse an object that exists already, or a
//! resource whose CRD is in the same chart.

mod archive;
mod discovery;
mod output;
mod process;
mod proxy;
mod secrets;
mod values;

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use olm_api::{builtin::Crd, chartpreview::Lookup, json};
use olm_catalog::bundle::is_crd;
use olm_policy::extension::state::{Record, State};
use olm_render::chart;
use olm_runtime::{ApiError, Client};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::block_in_place};

use self::{archive::Selection, discovery::Discovery, process::Run, proxy::Proxy};
pub use self::{secrets::Secrets, values::Values};

/// Each helm may take [`process::MAX_MEMORY`], out of what the daemon's pod has.
const RENDERS_AT_ONCE: usize = 2;

// The files in helm's folder.
const CHART_FILE: &str = "./chart.tgz";
const CRDS_FILE: &str = "./crds.tgz";
const KUBECONFIG_FILE: &str = "kubeconfig";
const RELEASES_FILE: &str = "releases.json";

pub struct Helm {
    /// A path, or a name to look for on `PATH`.
    program: String,
    /// Each render gets a folder of its own under this one.
    scratch: PathBuf,
    turns: Semaphore,
}

pub struct Request<'a> {
    /// The packed chart.
    pub archive: &'a [u8],
    pub release: &'a str,
    pub namespace: &'a str,
    /// What the chart sees as `.Release.Revision`. The first is an install, and any later one an upgrade.
    pub revision: u32,
    pub values: &'a Values,
    /// The chart can look up whatever this client may read, and nothing else.
    pub client: &'a Client,
}

pub struct Rendered {
    /// The objects of `crds/`, and then those of the templates. Only the latter have Helm's [marks](chart::mark).
    pub objects: Vec<Value>,
    /// Without those that only `helm test` runs.
    pub hooks: Vec<Value>,
    /// What came from a Secret, as a value or through `lookup`, and went into an object of another kind.
    pub secrets: Secrets,
    /// What the chart asked for with `lookup`, whether or not it exists.
    pub lookups: BTreeSet<Lookup>,
}

impl Rendered {
    /// Puts it in the place of what the record's chart was rendered to before.
    pub fn store_in(self, record: &mut Record) {
        record.rendered = self.objects;
        record.hooks = self.hooks;
        record.secrets = self.secrets.into_texts();
    }
}

/// The `.Release.Revision` of an extension's next render. Until one has been installed, each is the first.
pub fn next_revision(state: &State) -> u32 {
    if state.installed.is_none() {
        return 1;
    }

    let latest = state.revisions().filter_map(|revision| revision.release).max();
    latest.unwrap_or(1).saturating_add(1)
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The chart or its values are at fault. The message shows no secret.
    #[error("{0}")]
    Chart(String),
    /// The client may not read a source of values, or something that the chart looks up.
    #[error("{0}")]
    Forbidden(ApiError),
    /// Another attempt may succeed.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        if error.is_forbidden() { Self::Forbidden(error) } else { Self::Other(error.into()) }
    }
}

impl Error {
    fn hiding(self, secrets: &Secrets) -> Self {
        match self {
            // It is cut short last, so that no secret is cut in two and then missed.
            Self::Chart(message) => Self::Chart(format!("{:.2000}", secrets.hide(&message))),
            other => other,
        }
    }
}

impl Helm {
    pub fn new(program: String, scratch: PathBuf) -> Self {
        Self { program, scratch, turns: Semaphore::new(RENDERS_AT_ONCE) }
    }

    pub async fn render(&self, request: Request<'_>) -> Result<Rendered, Error> {
        let _turn = self.turns.acquire().await.context("no more charts are rendered")?;

        // The folder holds the proxy's token, so other users must not read it.
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(&self.scratch);
        let folder = folder.context("cannot make a folder for helm")?;

        let mut secrets = request.values.secrets().clone();
        let outcome = Box::pin(self.render_in(folder.path(), &request, &mut secrets)).await;

        outcome.map_err(|error| error.hiding(&secrets))
    }

    /// Adds to `secrets` what the chart looks up, even if the render fails.
    async fn render_in(&self, folder: &Path, request: &Request<'_>, secrets: &mut Secrets) -> Result<Rendered, Error> {
        let contents = block_in_place(|| archive::copy(request.archive, Selection::All, &folder.join(CHART_FILE)))?;
        let mut objects = if contents.has_crds { self.crds(folder, request).await? } else { Vec::new() };

        // Helm creates the CRDs of `crds/` before it renders, so a chart counts on finding their APIs.
        let mut discovery = Discovery::read(request.client).await?;
        for crd in objects.iter().filter(|object| is_crd(object)) {
            discovery.add_crd(&json::decode::<Crd>(crd).unwrap_or_default());
        }

        let proxy = Proxy::start(request.client.clone(), discovery).await?;
        let printed = self.dry_run(folder, request, &proxy).await;

        let lookups = proxy.stop();
        secrets.extend(lookups.secrets);
        if let Some(failure) = lookups.failure {
            return Err(failure);
        }

        let printed = printed?;
        let mut release = block_in_place(|| output::release(&printed))?;
        for object in &mut release.objects {
            chart::mark(object, request.release, request.namespace);
        }

        let secrets = block_in_place(|| secrets.found_in(release.objects.iter().chain(&release.hooks)));
        objects.append(&mut release.objects);
        Ok(Rendered { objects, hooks: release.hooks, secrets, lookups: lookups.asked })
    }

    /// The objects in `crds/` of the chart, and of the subcharts that its values turn on. Only `helm template` prints
    /// those, so it is given a copy of the chart that has no templates.
    async fn crds(&self, folder: &Path, request: &Request<'_>) -> Result<Vec<Value>, Error> {
        block_in_place(|| archive::copy(request.archive, Selection::WithoutTemplates, &folder.join(CRDS_FILE)))?;
        let version = request.client.server_version().await?;

        let mut run = Run::new(&self.program, folder)?;
        run.command.args(["template", "--include-crds", &format!("--kube-version={version}")]);

        let printed = run.finish(request, CRDS_FILE).await?;
        block_in_place(|| output::objects("the chart's crds folder", &printed))
    }

    /// Returns the release that helm would make, as JSON.
    async fn dry_run(&self, folder: &Path, request: &Request<'_>, proxy: &Proxy) -> Result<Vec<u8>, Error> {
        let write = |name, content: Value| fs::write(folder.join(name), content.to_string());
        write(KUBECONFIG_FILE, proxy.kubeconfig()).context("cannot write helm's kubeconfig")?;
        write(RELEASES_FILE, earlier_releases(request)).context("cannot write helm's releases")?;

        let verb = if request.revision > 1 { "upgrade" } else { "install" };
        let mut run = Run::new(&self.program, folder)?;
        run.command.env("KUBECONFIG", KUBECONFIG_FILE);
        run.command.env("HELM_DRIVER", "memory").env("HELM_MEMORY_DRIVER_DATA", RELEASES_FILE);
        run.command.args([verb, "--dry-run=server", "--output=json", &format!("--namespace={}", request.namespace)]);

        run.finish(request, CHART_FILE).await
    }
}

/// As much of the revision before this one as helm needs to upgrade from it.
fn earlier_releases(request: &Request) -> Value {
    if request.revision <= 1 {
        return json!([]);
    }

    json!([{
        "name": request.release,
        "namespace": request.namespace,
        "version": request.revision - 1,
        "info": {"status": "deployed"},
        "chart": {"metadata": {}},
    }])
}
