//! `takeover`: replaces upstream OLM by the daemon, and goes back.

use anyhow::Result;
use olm_client::takeover::Daemon;
use serde_json::json;

use crate::{cli::Global, migrate::CAN_BE_REPEATED, ui};

#[derive(clap::Args)]
pub struct Takeover {
    /// The daemon's image, if it is not deployed yet
    #[arg(long, conflicts_with_all = ["no_deploy", "revert"])]
    image: Option<String>,
    /// A further flag for the daemon that --image deploys
    #[arg(long, requires = "image", allow_hyphen_values = true, value_name = "FLAG")]
    daemon_flag: Vec<String>,
    /// The daemon runs already, outside a Deployment, with --controllers=*,takeover
    #[arg(long)]
    no_deploy: bool,
    /// Go back to upstream OLM
    #[arg(long)]
    revert: bool,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

pub async fn run(global: &Global, args: Takeover) -> Result<()> {
    let session = global.session().await?;
    let daemon = match &args.image {
        Some(image) => Daemon::Deploy { image, flags: &args.daemon_flag },
        None if args.no_deploy => Daemon::Elsewhere,
        None => Daemon::Deployed,
    };

    let steps = if args.revert { session.plan_return().await? } else { session.plan_takeover(&daemon).await? };
    let proposal = ui::Proposal {
        summary: ui::section("This will", &steps),
        question: "Go ahead?",
        data: ui::Data::Report(json!({"steps": steps})),
    };
    if ui::propose(global, args.dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    ui::leaves(format!("{CAN_BE_REPEATED} Until then, nothing may be managing them."));

    let report = |step: &str| ui::note(format!("  {step}"));
    if args.revert {
        session.give_back(&report).await.map_err(ui::with_state)?;
        ui::done("upstream OLM manages the operators");
    } else {
        session.take_over(&daemon, &report).await.map_err(ui::with_state)?;
        ui::done("olm-controller-manager manages the operators");
    }
    Ok(())
}
