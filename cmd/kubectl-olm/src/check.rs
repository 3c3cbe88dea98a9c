//! `check`: lists the operators that are not fit for another version of Kubernetes.

use anyhow::{Result, ensure};
use olm_catalog::Version;
use olm_client::{
    Failure,
    check::{self, Candidate, Report, Verdict},
};

use crate::{
    cli::{Format, Global},
    ui::{self, Column},
};

#[derive(clap::Args)]
pub struct Check {
    /// Only these operators
    packages: Vec<String>,
    /// The version of Kubernetes that the cluster is to get, such as 1.35
    #[arg(long, value_name = "VERSION", value_parser = check::kube_version)]
    kube_version: Version,
}

pub async fn run(global: &Global, args: Check) -> Result<()> {
    let session = global.session().await?;
    let selection = session.select(global.namespace(), global.api(), &args.packages).await?;
    let mut reports = session.check_kube_version(&selection.installs, &args.kube_version).await?;

    let total = reports.len();
    let count_of = |verdict| reports.iter().filter(|report| report.verdict == verdict).count();
    let unfit = count_of(Verdict::Unfit);
    let unknown = count_of(Verdict::Unknown);

    if matches!(global.output, None | Some(Format::Name)) {
        reports.retain(|report| report.verdict != Verdict::Fit);
    }
    show(global, &reports)?;

    let kubernetes = format!("Kubernetes {}.{}", args.kube_version.major, args.kube_version.minor);
    let mut troubles = Vec::new();
    if unfit > 0 {
        troubles.push(format!("Not fit for {kubernetes}: {unfit} of {}.", ui::count(total, "operator")));
    }
    if unknown > 0 {
        troubles.push(format!("Not fully checked: {unknown} of {}.", ui::count(total, "operator")));
    }
    troubles.extend(selection.hidden);
    ensure!(troubles.is_empty(), Failure::NotReady(troubles.join(" ")));

    ui::note(match total {
        0 => "No operator is installed.".into(),
        _ => format!("Fit for {kubernetes}: {total} of {}.", ui::count(total, "operator")),
    });
    Ok(())
}

fn show(global: &Global, reports: &[Report]) -> Result<()> {
    use Column::{Name, Plain, Wide};

    let headings =
        [Plain("NAMESPACE"), Name("PACKAGE"), Plain("VERSION"), Wide("API"), Plain("VERDICT"), Plain("NEAREST FIT")];
    ui::table(global, reports, headings, |report| {
        [
            report.namespace.clone(),
            report.package.clone(),
            report.version.clone(),
            report.api.to_string(),
            format!("{:?}", report.verdict),
            nearest_fit(report),
        ]
    })?;
    if ui::wants_data(global) {
        return Ok(());
    }

    for report in reports.iter().filter(|report| report.verdict != Verdict::Fit) {
        let unchecked = report.unchecked.iter().map(|why| format!("not checked: {why}"));
        let title = ui::line(format!("{} in {}", report.package, report.namespace));

        ui::prose(format!("\n{}", ui::section(&title, report.faults.iter().cloned().chain(unchecked)).trim_end()))?;
    }
    Ok(())
}

fn nearest_fit(report: &Report) -> String {
    match &report.nearest_fit {
        Some(Candidate { version, channel: Some(channel), .. }) => format!("{version} (channel {channel})"),
        Some(Candidate { version, channel: None, .. }) => version.to_string(),
        None if report.verdict != Verdict::Unfit => String::new(),
        None if report.unchecked.is_empty() => "none".into(),
        None => "unknown".into(),
    }
}
