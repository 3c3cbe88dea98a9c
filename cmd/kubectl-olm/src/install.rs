//! `install`: shows the transaction, asks, and follows it.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use olm_api::{Json, Key};
use olm_catalog::bundle::Directory;
use olm_client::{
    Session,
    install::{Order, Transaction},
};
use olm_registry::Reference;

use crate::{
    cli::Global,
    images::Registries,
    progress::{self, Approvals},
    ui,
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

fn describe(it: &Transaction) -> String {
    let watching = if it.watch.is_empty() { "all namespaces".into() } else { it.watch.join(", ") };
    let rows = it.packages.iter().map(|it| {
        [it.package.as_str(), &it.version, &it.channel, &it.catalog, if it.dependency { "(dependency)" } else { "" }]
            .map(String::from)
            .to_vec()
    });
    let packages: String = ui::columns(rows).lines().map(|row| format!("  {row}\n")).collect();
    let made = it.manifests.iter().map(|it| format!("{} {}", it.text("/kind"), Key::of(it)));
    format!(
        "Installing into namespace {}, watching {watching}:\n{packages}{}{}",
        it.namespace,
        ui::section("Creates", made),
        ui::changes(&it.changes)
    )
    .trim_end()
    .into()
}

async fn plan(global: &Global, session: &Session, args: &Install) -> Result<Transaction> {
    let order = Order {
        channel: args.channel.clone().unwrap_or_default(),
        version: args.version.clone().unwrap_or_default(),
        manual: args.approval.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("Manual")),
        on_failure: args.on_failure.clone().unwrap_or_default(),
        namespace: global.namespace().into(),
        watch: args.watch.clone().map(|names| if names == ["all"] { Vec::new() } else { names }),
    };
    let target = args.target.as_str();
    if !target.contains(['/', ':']) && !target.starts_with('.') {
        let listed = crate::query::choose(global, session, target, args.catalog.as_deref().unwrap_or_default()).await?;
        Some(listed.tile().deprecated)
            .filter(|it| !it.is_empty())
            .into_iter()
            .for_each(|it| ui::warn(format!("deprecated: {}", ui::line(it))));
        return session.plan_install(&listed, &order).await;
    }
    let for_catalogs = [&args.catalog, &args.channel, &args.version, &args.approval, &args.on_failure];
    ensure!(
        for_catalogs.iter().all(|it| it.is_none()),
        "a bundle has no catalog, so of the flags only --watch applies to it"
    );
    if Path::new(target).exists() || target.starts_with(['.', '/']) {
        return session
            .plan_bundle(
                &Directory::read(target.as_ref()).with_context(|| format!("{target} is no bundle"))?,
                None,
                &order,
            )
            .await;
    }
    let (image, registries) = (target.parse::<Reference>()?, Registries::new(&global.registries)?);
    let olm_registry::PulledBundle { digest, directory: bundle } = registries
        .images
        .bundle(&image, &olm_registry::Credentials::of_current_user(&image))
        .await
        .with_context(|| format!("cannot read {image}"))?;
    session.plan_bundle(&bundle, Some(&image.pinned(&digest).to_string()), &order).await
}

pub async fn run(global: &Global, args: Install) -> Result<()> {
    let session = global.session().await?;
    let it = plan(global, &session, &args).await?;
    it.partial.iter().for_each(|why| ui::warn(format!("partial: {why}")));
    for warning in &it.warnings {
        ui::warn(ui::line(warning));
    }
    let key = Key::new(&it.namespace, &it.name);
    if it.resumes {
        ui::note(format!("{key} is there already."));
    }
    if global.output.is_some() {
        ensure!(
            it.manifests.iter().all(|it| it["status"].is_null()),
            "a bundle's InstallPlan cannot be applied from a file; put the bundle in a catalog to install it from Git"
        );
        return ui::manifests(global, &it.manifests);
    }
    if args.dry_run {
        return if it.resumes { Ok(()) } else { ui::say(describe(&it)) };
    }
    if !it.resumes {
        ui::note(describe(&it));
        ui::confirm(global, "Install?").await?;
        ui::leaves("Some of the objects listed above were created; the same command creates the rest.");
        session.commit(&it).await?;
    }
    progress::follow(
        global,
        &session,
        &key,
        Approvals::Of(it.packages.iter().map(|it| it.csv.as_str()).collect()),
        |_| true,
    )
    .await
}
