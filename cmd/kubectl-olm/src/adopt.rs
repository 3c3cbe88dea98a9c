//! `adopt`: moves a running chart from a Helm release to a ClusterExtension, and back.

use anyhow::{Context as _, Result};
use olm_api::Key;
use olm_client::{
    Session,
    adopt::{Reversal, Writes},
    charts::Reference,
    install::{ChartOptions, Order},
};
use serde_json::json;

use crate::{
    cli::{Global, given},
    migrate::CAN_BE_REPEATED,
    preview, ui,
};

#[derive(clap::Args)]
pub struct Adopt {
    /// The release, as `helm list` names it
    release: String,
    /// Its chart: oci://HOST/PATH/CHART, or with --repo the chart's name
    #[arg(long, value_name = "REF", required_unless_present = "revert")]
    chart: Option<String>,
    /// The URL of the Helm repository that has the chart
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// A Secret in the release's namespace with the repository's login
    #[arg(long, value_name = "NAME")]
    repo_secret: Option<String>,
    /// The name of the ClusterExtension, in place of the release's
    #[arg(long)]
    name: Option<String>,
    /// Adopt and manage it with only the rights of this ServiceAccount of the release's namespace
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// Give the chart to Helm, also one that was never Helm's
    #[arg(long)]
    revert: bool,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

pub async fn run(global: &Global, args: Adopt) -> Result<()> {
    let session = global.session().await?;

    if args.revert { revert(global, &session, &args).await } else { adopt(global, &session, &args).await }
}

async fn adopt(global: &Global, session: &Session, args: &Adopt) -> Result<()> {
    let reference = Reference::parse(args.chart.as_deref().unwrap_or_default(), given(&args.repo))?;
    let reference = reference.context("give --chart oci://HOST/PATH/CHART, or --chart CHART --repo URL")?;

    let chart = ChartOptions {
        name: given(&args.name).map(String::from),
        secret_name: given(&args.repo_secret).map(String::from),
        ..ChartOptions::default()
    };
    let order = Order { service_account: given(&args.service_account).map(String::from), chart, ..Order::default() };

    let adoption = session.plan_adoption(&args.release, &reference, &order).await?;
    let name = &adoption.extension.metadata.name;

    if let Some(writes) = &adoption.writes {
        if propose_adoption(global, session, args, writes).await? == ui::Decision::OnlyShown {
            return Ok(());
        }
    } else {
        ui::note(ui::line(format!("ClusterExtension {name} exists already.")));
        if args.dry_run.only_shows(global) {
            return Ok(());
        }
    }

    ui::leaves(CAN_BE_REPEATED);
    session.adopt(&adoption).await.map_err(with_state_if_unfinished)?;
    ui::done(ui::line(format!("ClusterExtension {name} has release {}", args.release)));
    Ok(())
}

/// A refusal has left nothing to carry on from.
fn with_state_if_unfinished(error: anyhow::Error) -> anyhow::Error {
    if error.is::<olm_client::Failure>() { ui::with_state(error) } else { error }
}

async fn propose_adoption(global: &Global, session: &Session, args: &Adopt, writes: &Writes) -> Result<ui::Decision> {
    let Adopt { release, .. } = args;
    let namespace = &session.namespace;

    if let Some(secret) = writes.values.as_ref().filter(|_| ui::wants_data(global)) {
        let secret = Key::of(secret).name;
        ui::note(format!(
            "The values may hold passwords, so they are not printed. Store them before you apply this:\n  \
             helm get values {release} -n {namespace} -o yaml | \
             kubectl create secret generic {secret} -n {namespace} --from-file=values.yaml=/dev/stdin"
        ));
    }

    let heading = format!("Adopts revision {} of Helm release {release} in {namespace}", writes.revision);
    let creations = Vec::from_iter(writes.values.iter().chain([&writes.manifest]).cloned());
    let effects = [
        format!("It takes over {}, with no restart and no hook.", ui::count(writes.objects, "object")),
        "It takes over the CRDs of the chart's crds folder too, and brings them to this version.".into(),
        "It stays at this version until you upgrade it.".into(),
        "Helm no longer sees the release. Its history is kept, for --revert.".into(),
    ];

    let proposal = ui::Proposal {
        summary: preview::describe(global, &heading, &writes.preview, &creations)
            + "\n"
            + &ui::section("Then", effects),
        question: "Adopt?",
        data: ui::Data::Manifests(vec![writes.manifest.clone()]),
    };
    ui::propose(global, args.dry_run, proposal).await
}

async fn revert(global: &Global, session: &Session, args: &Adopt) -> Result<()> {
    let Some(reversal) = session.plan_reversal(global.namespace(), &args.release).await? else {
        ui::note(ui::line(format!("Helm has release {} already.", args.release)));
        return Ok(());
    };
    let Key { namespace, name } = &reversal.release;

    let report = json!({"name": reversal.extension.metadata.name, "release": name, "namespace": namespace});
    let proposal = ui::Proposal {
        summary: describe_reversal(&reversal),
        question: "Give it to Helm?",
        data: ui::Data::Report(report),
    };
    if ui::propose(global, args.dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    ui::leaves(CAN_BE_REPEATED);
    session.give_to_helm(&reversal.extension).await.map_err(with_state_if_unfinished)?;
    ui::done(ui::line(format!("Helm has release {name} in {namespace}")));
    Ok(())
}

fn describe_reversal(reversal: &Reversal) -> String {
    let Key { namespace, name } = &reversal.release;
    let extension = &reversal.extension.metadata.name;

    let mut summary = ui::line(format!(
        "Makes what runs Helm release {name} in {namespace}, with no restart and no hook, and deletes ClusterExtension {extension}."
    ));
    if reversal.has_overrides() {
        summary += "\nThe next `helm upgrade` will drop the overrides of its Deployments.";
    }
    summary
}
