//! `install`: shows the transaction, asks, and follows it.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{Key, subscription::OnFailure};
use olm_catalog::bundle::Directory;
use olm_client::{
    Session,
    install::{Order, Transaction},
    progress::{Approvals, Goal},
};
use olm_registry::{Credentials, Reference};

use crate::{
    cli::{Global, given},
    images::Registries,
    progress, query, ui,
};

#[derive(clap::Args)]
pub struct Install {
    /// A package, a bundle's folder (./bundle), or a bundle's image (registry.example.com/name:tag)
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
    /// Show the transaction and write nothing, as any --output does too
    #[arg(long)]
    dry_run: bool,
}

/// What the argument of `install` names.
enum Source {
    Package,
    Folder,
    Image,
}

impl Source {
    fn of(target: &str) -> Self {
        if !target.contains(['/', ':']) && !target.starts_with('.') {
            Self::Package
        } else if target.starts_with(['.', '/']) || Path::new(target).exists() {
            Self::Folder
        } else {
            Self::Image
        }
    }
}

impl Install {
    fn order(&self, global: &Global) -> Order {
        let watch = match &self.watch {
            Some(names) if *names == ["all"] => Some(Vec::new()),
            other => other.clone(),
        };

        Order {
            channel: given(&self.channel).map(String::from),
            version: given(&self.version).map(String::from),
            manual: self.approval.as_ref().is_some_and(|approval| approval.eq_ignore_ascii_case("Manual")),
            on_failure: self.on_failure.as_deref().map(OnFailure::from),
            namespace: global.given_namespace(),
            watch,
        }
    }

    fn has_flags_for_catalogs(&self) -> bool {
        [&self.catalog, &self.channel, &self.version, &self.approval, &self.on_failure].into_iter().any(Option::is_some)
    }
}

pub async fn run(global: &Global, args: Install) -> Result<()> {
    let session = global.session().await?;
    let transaction = plan(global, &session, &args).await?;
    let key = Key::new(&transaction.namespace, &transaction.name);

    for why in &transaction.partial {
        ui::warn(format!("partial: {why}"));
    }
    for warning in &transaction.warnings {
        ui::warn(ui::line(warning));
    }
    if transaction.resumes {
        ui::note(format!("{key} is there already."));
    }

    if global.output.is_some() {
        // Such a plan has its steps in its status, which `kubectl apply` does not write.
        ensure!(
            transaction.manifests.iter().all(|object| object["status"].is_null()),
            "a bundle's InstallPlan cannot be applied from a file; put the bundle in a catalog to install it from Git"
        );
        return ui::manifests(global, &transaction.manifests);
    }
    if args.dry_run {
        return if transaction.resumes { Ok(()) } else { ui::say(describe(&transaction)) };
    }

    if !transaction.resumes {
        ui::note(describe(&transaction));
        ui::confirm(global, "Install?").await?;

        ui::leaves("Some of the objects listed above were created; the same command creates the rest.");
        session.commit(&transaction).await?;
    }

    let shown_csvs = transaction.packages.iter().map(|planned| planned.csv.as_str()).collect();
    progress::follow(global, &session, &key, Approvals::Of(shown_csvs), Goal::AnyVersion).await
}

async fn plan(global: &Global, session: &Session, args: &Install) -> Result<Transaction> {
    let order = args.order(global);
    let target = args.target.as_str();

    match Source::of(target) {
        Source::Package => {
            let listed = query::choose(global, session, target, given(&args.catalog)).await?;

            let notice = listed.tile().deprecated;
            if !notice.is_empty() {
                ui::warn(format!("deprecated: {}", ui::line(notice)));
            }
            session.plan_install(&listed, &order).await
        }
        _ if args.has_flags_for_catalogs() => {
            bail!("a bundle has no catalog, so of the flags only --watch applies to it")
        }
        Source::Folder => {
            let bundle = Directory::read(target.as_ref()).with_context(|| format!("{target} is no bundle"))?;
            session.plan_bundle(&bundle, None, &order).await
        }
        Source::Image => {
            let image: Reference = target.parse()?;
            let registries = Registries::new(&global.registries)?;
            let credentials = Credentials::of_current_user(&image);

            let pulled = registries.images.bundle(&image, &credentials).await;
            let pulled = pulled.with_context(|| format!("cannot read {image}"))?;
            session.plan_bundle(&pulled.directory, Some(&image.pinned(&pulled.digest).to_string()), &order).await
        }
    }
}

fn describe(transaction: &Transaction) -> String {
    let Transaction { namespace, watch, .. } = transaction;
    let watching = if watch.is_empty() { "all namespaces".into() } else { watch.join(", ") };

    let rows = transaction.packages.iter().map(|planned| {
        let remark = if planned.dependency { "(dependency)" } else { "" };
        [&planned.package, &planned.version, &planned.channel, &planned.catalog, remark].map(String::from).to_vec()
    });

    let mut text = format!("Installing into namespace {namespace}, watching {watching}:\n");
    for row in ui::columns(rows).lines() {
        text += &format!("  {row}\n");
    }
    text += &ui::creations(&transaction.manifests);
    text += &ui::changes(&transaction.changes);

    text.trim_end().into()
}
