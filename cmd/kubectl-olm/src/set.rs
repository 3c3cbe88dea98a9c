//! `set`: changes how an installed operator is run and upgraded.

use std::collections::BTreeSet;

use anyhow::Result;
use olm_api::Json;
use olm_client::{OlmApi, Session, installed::Installed, upgrade::FieldChange};
use serde_json::{Value, json};

use crate::{cli::Global, ui};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("settings").required(true).multiple(true))]
pub struct Set {
    package: String,
    /// Whether upgrades wait for `kubectl olm approve`
    #[arg(long, group = "settings", value_parser = ["Automatic", "Manual"])]
    approval: Option<String>,
    /// Check each upgrade first, and retry or roll back one that fails
    #[arg(long, group = "settings", value_parser = ["Retry", "Rollback", ""])]
    on_failure: Option<String>,
    /// Whether the bundle's objects are put back when they are edited or deleted
    #[arg(long, group = "settings", value_parser = ["Ignore", "Repair"])]
    drift: Option<String>,
    /// The number of pods of each Deployment
    #[arg(long, group = "settings", value_parser = clap::value_parser!(i32).range(0..))]
    replicas: Option<i32>,
    /// A further argument of the operator; repeat it for each
    #[arg(long, group = "settings", allow_hyphen_values = true)]
    arg: Option<Vec<String>>,
    /// The pods' PriorityClass
    #[arg(long, group = "settings", value_name = "NAME")]
    priority_class: Option<String>,
    /// A pull secret for the pods; repeat it for each
    #[arg(long, group = "settings", value_name = "NAME")]
    image_pull_secret: Option<Vec<String>>,
    /// Rewrite the pods' images by the daemon's --registries-conf
    #[arg(long, group = "settings", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    mirror_images: Option<bool>,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

impl Set {
    /// A merge patch of a Subscription's spec.
    fn patch(self) -> Value {
        let mut patch = json!({});

        let arguments = self.arg.map(without_empty);
        let pull_secrets = self.image_pull_secret.map(|names| {
            let references = without_empty(names).into_iter().map(|name| json!({"name": name}));
            references.collect::<Vec<Value>>()
        });

        add_setting(&mut patch, &["installPlanApproval"], self.approval);
        add_setting(&mut patch, &["onFailure"], self.on_failure);
        add_setting(&mut patch, &["drift"], self.drift);
        add_setting(&mut patch, &["config", "replicas"], self.replicas);
        add_setting(&mut patch, &["config", "args"], arguments);
        add_setting(&mut patch, &["config", "priorityClassName"], self.priority_class);
        add_setting(&mut patch, &["config", "imagePullSecrets"], pull_secrets);
        add_setting(&mut patch, &["config", "mirrorImages"], self.mirror_images);
        patch
    }
}

fn without_empty(mut values: Vec<String>) -> Vec<String> {
    values.retain(|value| !value.is_empty());
    values
}

/// Adds a setting to a patch if its flag was given. Empty text or an empty list removes the setting.
fn add_setting(patch: &mut Value, path: &[&str], flag: Option<impl Into<Value>>) {
    let Some(flag) = flag else { return };

    let value: Value = flag.into();
    *patch.slot(path) = if value == "" || value == json!([]) { Value::Null } else { value };
}

pub async fn run(global: &Global, args: Set) -> Result<()> {
    let session = global.session().await?;
    let install = session.find(global.namespace(), &args.package).await?;

    let dry_run = args.dry_run;
    let settings = args.patch();
    let planned = session.plan_settings(&install, settings.clone()).await?;

    if planned.changes.is_empty() && !ui::wants_data(global) {
        ui::note(ui::line(format!("{} has these settings already.", install.title())));
        return Ok(());
    }

    let mut summary =
        ui::section(&ui::line(format!("Changes {}", install.title())), planned.changes.iter().map(describe));
    if settings["installPlanApproval"] == "Automatic" && install.manual {
        summary += &effect_of_automatic(&session, &install).await?;
    }

    let proposal = ui::Proposal { summary, question: "Change?", data: ui::Data::Manifests(vec![planned.manifest]) };
    if ui::propose(global, dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    session.configure(&install, settings).await?;
    ui::done(ui::line(format!("{} has its new settings", install.package)));
    Ok(())
}

fn describe(change: &FieldChange) -> String {
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let FieldChange { path, old, new } = change;

    match (old, new) {
        (Value::Null, _) => format!("{path} becomes {}", shown(new)),
        (_, Value::Null) => format!("{path} is removed; it was {}", shown(old)),
        _ => format!("{path} becomes {}; it was {}", shown(new), shown(old)),
    }
}

/// What becomes of the upgrades that await approval, once this operator no longer asks for any.
async fn effect_of_automatic(session: &Session, install: &Installed) -> Result<String> {
    // An extension's approvals are its own, and a Subscription's plans are those of its whole namespace.
    let mut sharing = vec![install.clone()];
    if install.api == OlmApi::V0 {
        sharing = session.installed(&install.namespace).await?;
        sharing.retain(|other| other.api == OlmApi::V0);
    }

    let still_manual: Vec<&String> =
        sharing.iter().filter(|other| other.manual && other.name != install.name).map(|other| &other.package).collect();
    if !still_manual.is_empty() {
        return Ok(ui::line(format!("A plan that it shares with {} still needs approval.", ui::list(still_manual))));
    }

    let waiting: BTreeSet<&String> =
        sharing.iter().flat_map(|other| &other.pending).flat_map(|pending| &pending.csvs).collect();
    Ok(ui::section("Starts what awaits approval", waiting))
}
