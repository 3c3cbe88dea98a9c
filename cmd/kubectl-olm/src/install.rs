//! `install`: shows the transaction, asks, and follows it.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::subscription::OnFailure;
use olm_catalog::bundle::Directory;
use olm_client::{
    OlmApi, Session, charts,
    install::{ChartOptions, Order, Transaction},
    packages::Listed,
    progress::{Approvals, Goal},
    upgrade::ValuesChange,
};
use olm_registry::{Credentials, Reference};

use crate::{
    cli::{Format, Global, given},
    holds, preview, progress, query,
    registries::Registries,
    ui, values,
};

#[derive(clap::Args)]
pub struct Install {
    /// A package, a Helm chart (oci://HOST/PATH/CHART), a bundle's folder (./bundle), or a bundle's image (HOST/NAME:TAG)
    target: String,
    /// The catalog, as NAME or NAMESPACE/NAME
    #[arg(long)]
    catalog: Option<String>,
    /// The channel to follow, in place of the default one
    #[arg(long)]
    channel: Option<String>,
    /// Pin to a version or a range, such as 1.4.2 or ~1.4
    #[arg(long)]
    version: Option<String>,
    /// Whether upgrades wait for `kubectl olm approve`
    #[arg(long, value_parser = ["Automatic", "Manual"], ignore_case = true)]
    approval: Option<String>,
    /// The namespaces for the operator to watch, or `all`
    #[arg(long, value_delimiter = ',', value_name = "NAMESPACES")]
    watch: Option<Vec<String>>,
    /// Check each upgrade first, and retry or roll back one that fails
    #[arg(long, value_parser = ["Retry", "Rollback"])]
    on_failure: Option<String>,
    /// Install with only the rights of this ServiceAccount of the operator's namespace
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// The URL of the Helm repository that has the chart
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// For a chart: a Secret in its namespace with the repository's login
    #[arg(long, value_name = "NAME")]
    repo_secret: Option<String>,
    /// For a chart: the name of the ClusterExtension and of the release, in place of the chart's
    #[arg(long)]
    name: Option<String>,
    /// For a chart: the name of the release, in place of the ClusterExtension's
    #[arg(long, value_name = "NAME")]
    release_name: Option<String>,
    #[command(flatten)]
    values: values::Flags,
    #[command(flatten)]
    holds: holds::Flags,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

/// What the argument of `install` names.
enum Source {
    Package,
    Chart(charts::Reference),
    Folder,
    Image,
}

impl Install {
    fn source(&self, global: &Global) -> Result<Source> {
        let target = self.target.as_str();

        if let Some(chart) = charts::Reference::parse(target, given(&self.repo))? {
            ensure!(self.catalog.is_none(), "a chart that is named by its repository takes no --catalog");
            ensure!(global.api() != Some(OlmApi::V0), "only a ClusterExtension installs a chart; leave out --api");
            return Ok(Source::Chart(chart));
        }
        if !target.contains(['/', ':']) && !target.starts_with('.') {
            return Ok(Source::Package);
        }

        let path = Path::new(target);
        ensure!(
            !path.join("Chart.yaml").exists() && !target.ends_with(".tgz"),
            "the cluster cannot fetch a chart from this machine; `helm push` it to a registry, and install it from there"
        );
        Ok(if target.starts_with(['.', '/']) || path.exists() { Source::Folder } else { Source::Image })
    }

    /// It reads the files of values, which may be standard input, so it is called only once.
    fn order(&self, global: &Global) -> Result<Order> {
        let mut values = ValuesChange::default();
        self.values.apply(&mut values)?;

        let chart = ChartOptions {
            name: given(&self.name).map(String::from),
            release_name: given(&self.release_name).map(String::from),
            values: values.inline,
            values_from: values.values_from,
            secret_name: given(&self.repo_secret).map(String::from),
        };
        let watch = match &self.watch {
            Some(names) if *names == ["all"] => Some(Vec::new()),
            other => other.clone(),
        };

        Ok(Order {
            channel: given(&self.channel).map(String::from),
            version: given(&self.version).map(String::from),
            manual: self.approval.as_ref().is_some_and(|approval| approval.eq_ignore_ascii_case("Manual")),
            on_failure: self.on_failure.as_deref().map(OnFailure::from),
            namespace: global.given_namespace(),
            watch,
            upgrades: self.holds.rules(),
            service_account: given(&self.service_account).map(String::from),
            chart,
        })
    }

    fn has_flags_for_catalogs(&self) -> bool {
        let flags = [&self.catalog, &self.channel, &self.version, &self.approval, &self.on_failure];

        flags.into_iter().any(Option::is_some) || self.holds.rules().is_some()
    }
}

pub async fn run(global: &Global, args: Install) -> Result<()> {
    let source = args.source(global)?;
    let order = args.order(global)?;
    if global.output == Some(Format::Rbac) {
        return print_roles(global, &args, source, &order).await;
    }
    if ui::wants_data(global) {
        return print_manifests(global, &args, source, &order).await;
    }

    let session = global.session().await?;
    let transaction = plan(global, &session, &args, source, &order).await?;
    let key = transaction.key();
    let only_shows = args.dry_run.only_shows(global);

    if transaction.resumes {
        ui::note(ui::line(format!("{key} is there already.")));
    } else {
        if !only_shows {
            transaction.check_rights()?;
        }

        let summary = preview::describe(global, &heading(&transaction), &transaction.preview, &transaction.manifests);
        let data = ui::Data::Manifests(transaction.manifests.clone());

        if ui::propose(global, args.dry_run, ui::Proposal { summary, question: "Install?", data }).await?
            == ui::Decision::GoAhead
        {
            ui::leaves("Some of the objects listed above were created; the same command creates the rest.");
            session.commit(&transaction).await?;
        }
    }
    if only_shows {
        return Ok(());
    }

    let approvals = Approvals::Of(transaction.preview.csvs());
    progress::follow_through(global, &session, transaction.api, &key, approvals, Goal::AnyVersion).await
}

async fn print_manifests(global: &Global, args: &Install, source: Source, order: &Order) -> Result<()> {
    let declaration = match source {
        Source::Chart(chart) => charts::declare(&chart, order)?,
        Source::Package => {
            let session = global.session().await?;
            session.declare_install(&choose(global, &session, args).await?, order).await?
        }
        // Such a plan has its steps in its status, which `kubectl apply` does not write.
        Source::Folder | Source::Image => {
            bail!(
                "a bundle's InstallPlan cannot be applied from a file; put the bundle in a catalog to install it from Git"
            )
        }
    };

    for warning in &declaration.warnings {
        ui::warn(ui::line(warning));
    }
    ui::manifests(global, &declaration.manifests)
}

async fn choose(global: &Global, session: &Session, args: &Install) -> Result<Listed> {
    let listed = query::choose(global, session, &args.target, given(&args.catalog)).await?;

    let notice = listed.tile().deprecated;
    if !notice.is_empty() {
        ui::warn(format!("deprecated: {}", ui::line(notice)));
    }
    Ok(listed)
}

async fn print_roles(global: &Global, args: &Install, source: Source, order: &Order) -> Result<()> {
    let session = global.session().await?;

    let rights = match source {
        Source::Package => session.rights_for_package(&choose(global, &session, args).await?, order).await?,
        Source::Chart(chart) => session.rights_for_chart(&chart, order).await?,
        Source::Folder | Source::Image => {
            let (bundle, _) = read_bundle(global, args, &source, order).await?;
            session.rights_for_bundle(&bundle, order).await?
        }
    };
    crate::rbac::print(global, &rights)
}

async fn plan(
    global: &Global,
    session: &Session,
    args: &Install,
    source: Source,
    order: &Order,
) -> Result<Transaction> {
    match source {
        Source::Package => session.plan_install(&choose(global, session, args).await?, order).await,
        Source::Chart(chart) => session.plan_chart(&chart, order).await,
        Source::Folder | Source::Image => {
            let (bundle, image) = read_bundle(global, args, &source, order).await?;
            session.plan_bundle(&bundle, image.as_deref(), order).await
        }
    }
}

/// A bundle that is in no catalog, with its image by digest if it came from one.
async fn read_bundle(
    global: &Global,
    args: &Install,
    source: &Source,
    order: &Order,
) -> Result<(Directory, Option<String>)> {
    let target = args.target.as_str();

    order.chart.check_unused(target)?;
    ensure!(
        !args.has_flags_for_catalogs(),
        "a bundle has no catalog, so of the flags only --watch and --service-account apply to it"
    );
    ensure!(
        global.api() != Some(OlmApi::V1),
        "a ClusterExtension installs only from a ClusterCatalog; leave out --api, or put the bundle in one"
    );

    if matches!(source, Source::Folder) {
        return Ok((Directory::read(target.as_ref()).with_context(|| format!("{target} is no bundle"))?, None));
    }

    let image: Reference = target.parse()?;
    let registries = Registries::new(&global.registries)?;
    let credentials = Credentials::of_current_user(&image);

    let pulled = registries.images.bundle(&image, &credentials).await;
    let pulled = pulled.with_context(|| format!("cannot read {image}"))?;
    Ok((pulled.directory, Some(image.pinned(&pulled.digest).to_string())))
}

fn heading(transaction: &Transaction) -> String {
    let Transaction { namespace, watch, chart, .. } = transaction;
    if *chart {
        return format!("Installing a Helm chart into namespace {namespace}");
    }

    let watching = if watch.is_empty() { "all namespaces".into() } else { ui::list(watch) };

    format!("Installing into namespace {namespace}, watching {watching}")
}
