//! `set`: changes how an installed operator is run and upgraded.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use olm_api::Json;
use olm_client::{
    OlmApi, Session, charts,
    installed::Installed,
    progress::{Approvals, Goal},
    upgrade::{Edit, FieldChange, Settings, ValuesChange},
};
use serde_json::{Value, json};

use crate::{cli::Global, holds, preview, progress, ui, values};

/// A longer value, such as the text of a file, is cut to this many characters in the list of changes.
const MAX_SHOWN: usize = 200;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("settings").required(true).multiple(true).args(values::Flags::IDS).args(holds::Flags::IDS))]
pub struct Set {
    #[arg(required_unless_present = "cluster")]
    package: Option<String>,
    /// Set the whole cluster's windows, minimum age and rule for new rights, in place of a package's
    #[arg(long, conflicts_with = "package")]
    cluster: bool,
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
    holds: holds::Flags,
    #[command(flatten)]
    values: values::Flags,
    /// For a chart: remove a value that was set, so that the chart's default counts again
    #[arg(long, group = "settings", value_name = "KEY")]
    unset: Vec<String>,
    /// For a chart: stop taking values from this Secret or ConfigMap
    #[arg(long, group = "settings", value_name = "KIND/NAME[:KEY]")]
    remove_values_from: Vec<String>,
    /// For a chart: drop all its present values first, so that only those of this command count
    #[arg(long, group = "settings")]
    reset_values: bool,
    /// For a chart: a Secret in its namespace with the repository's login; "" removes it
    #[arg(long, group = "settings", value_name = "NAME")]
    repo_secret: Option<String>,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

impl Set {
    fn settings(self, install: &Installed) -> Result<Settings> {
        let values = self.values(install)?;
        let secret_name = self.repo_secret.clone().map(Edit::from_flag);
        let rules = self.holds.patch(&install.upgrades)?;

        let mut spec = self.patch();
        if let Some(rules) = rules {
            spec["upgrades"] = rules;
        }
        Ok(Settings { spec, values, secret_name })
    }

    /// All the values that a chart is to have, if any flag changes them.
    fn values(&self, install: &Installed) -> Result<Option<ValuesChange>> {
        let removes = self.reset_values || !self.unset.is_empty() || !self.remove_values_from.is_empty();
        if !removes && !self.values.are_given() {
            return Ok(None);
        }

        let mut change = match &install.extension {
            Some(extension) if !self.reset_values => ValuesChange::of(extension),
            _ => ValuesChange::default(),
        };

        for path in &self.unset {
            let references = change.values_from.len();
            change.values_from.retain(|reference| reference.target_path.as_ref() != Some(path));

            let was_set = charts::values::unset(&mut change.inline, path)? || change.values_from.len() < references;
            if !was_set {
                ui::warn(ui::line(format!("{path} is not set; --set {path}=null drops a default of the chart")));
            }
        }
        for text in &self.remove_values_from {
            remove_values_from(&mut change, text)?;
        }

        self.values.apply(&mut change)?;
        Ok(Some(change))
    }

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

/// Without a key, it removes every reference to the object.
fn remove_values_from(change: &mut ValuesChange, text: &str) -> Result<()> {
    let named = values::reference(text)?;

    let removed = change.values_from.extract_if(.., |reference| {
        let has_key = named.key.is_none() || named.key == reference.key;
        reference.kind == named.kind && reference.name == named.name && has_key
    });
    ensure!(removed.count() > 0, "no values are taken from {text}");
    Ok(())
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
    let Some(package) = &args.package else {
        return set_for_cluster(global, args).await;
    };

    let session = global.session().await?;
    let install = session.find(global.namespace(), package).await?;

    let dry_run = args.dry_run;
    let settings = args.settings(&install)?;
    let planned = session.plan_settings(&install, settings.clone()).await?;

    if planned.changes.is_empty() && !ui::wants_data(global) {
        ui::note(ui::line(format!("{} has these settings already.", install.title())));
        return Ok(());
    }

    let mut summary =
        ui::section(&ui::line(format!("Changes {}", install.title())), planned.changes.iter().map(describe));
    if settings.spec["installPlanApproval"] == "Automatic" && install.manual {
        summary += &effect_of_automatic(&session, &install).await?;
    }

    // A manifest that goes into Git is printed even if this cluster cannot take it yet.
    let rollout = if ui::wants_data(global) { None } else { session.preview_settings(&install, &settings).await? };
    if let Some(rollout) = &rollout {
        summary += &format!("\n{}", preview::details(global, rollout, &[]));
    }

    let proposal = ui::Proposal { summary, question: "Change?", data: ui::Data::Manifests(vec![planned.manifest]) };
    if ui::propose(global, dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    session.configure(&install, settings).await?;
    if rollout.is_some() && !session.timeout.is_zero() {
        let key = install.key();
        return progress::follow_through(global, &session, install.api, &key, Approvals::Leave, Goal::AnyVersion).await;
    }

    ui::done(ui::line(format!("{} has its new settings", install.package)));
    Ok(())
}

async fn set_for_cluster(global: &Global, mut args: Set) -> Result<()> {
    let rules = std::mem::take(&mut args.holds);
    let dry_run = args.dry_run;

    let others = args.settings(&Installed::default())?;
    ensure!(
        others.spec == json!({}) && others.values.is_none() && others.secret_name.is_none(),
        "--cluster takes only --allow-window, --deny-window, --minimum-age and --hold-new-rights"
    );
    holds::set_for_cluster(global, &rules, dry_run).await
}

fn shown(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);

    if text.chars().count() > MAX_SHOWN { format!("{text:.MAX_SHOWN$}…") } else { text }
}

fn describe(change: &FieldChange) -> String {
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
