//! Tells what a run has done. Its images are data, on stdout, and all that needs a second look is on stderr.

use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;
use olm_mirror::report::{Catalog, Chart, Image, Report};

use crate::{
    cli::Global,
    ui::{
        self,
        Column::{Name, Plain, Wide},
    },
};

/// `destination` is as the user wrote it.
pub fn show(global: &Global, report: &Report, destination: &str, files_folder: &Path) -> Result<()> {
    if !ui::structured(global, report)? {
        if report.dry_run || global.output.is_some() {
            list_images(global, &report.images)?;
        }
        show_contents(report);
    }

    for warning in &report.warnings {
        ui::warn(ui::line(warning));
    }
    note(ui::section("Guessed, and left out as their registries do not give them", &report.wrong_guesses));
    note(ui::section("Failed", &report.failures));
    note(ui::section("Not offered, as they are not whole", report.withheld.iter().map(|owner| &owner.bundle)));

    show_totals(report, destination);
    if !report.files.is_empty() {
        let advice = if report.files_changed { " They have something new, so give them to the cluster." } else { "" };
        ui::note(format!("The files for the cluster are in {}.{advice}", files_folder.display()));
    }
    Ok(())
}

fn list_images(global: &Global, images: &[Image]) -> Result<()> {
    let headings = [Name("IMAGE"), Plain("SIZE"), Plain("NEW"), Plain("PACKAGES"), Wide("DIGEST"), Wide("DESTINATION")];

    ui::table(global, images, headings, |image| {
        [
            image.image.to_string(),
            HumanBytes(image.size).to_string(),
            HumanBytes(image.new_bytes).to_string(),
            Vec::from_iter(image.packages.iter().cloned()).join(","),
            image.digest.to_string(),
            image.destination.as_ref().map(ToString::to_string).unwrap_or_default(),
        ]
    })
}

fn show_contents(report: &Report) {
    let bundles = report.bundles.iter().map(|bundle| format!("{} ({})", bundle.name, bundle.reason));
    let guessed = report.images.iter().filter(|image| image.guessed);
    let guessed = guessed.map(|image| format!("{} ({})", image.image, ui::list(&image.packages)));

    note(ui::section("Bundles", bundles));
    note(ui::section("Upgrade paths", &report.upgrades));
    note(ui::section("Charts", report.charts.iter().map(describe_chart)));
    note(ui::section("Catalogs", report.catalogs.iter().map(describe_catalog)));
    note(ui::section("Guessed from variables and arguments", guessed));
}

fn describe_chart(chart: &Chart) -> String {
    match &chart.reference {
        Some(reference) => format!("{} of {}, to install as {reference}", chart.name, chart.origin),
        None => format!("{} of {}", chart.name, chart.origin),
    }
}

fn describe_catalog(catalog: &Catalog) -> String {
    let bundles = ui::count(catalog.bundles, "bundle");
    format!("{}, with {bundles} of {}: {}", catalog.name, ui::count(catalog.packages.len(), "package"), catalog.image)
}

fn show_totals(report: &Report, destination: &str) {
    let images = ui::count(report.images.len(), "image");
    let new_bytes = HumanBytes(report.images.iter().map(|image| image.new_bytes).sum());

    if report.dry_run {
        ui::note(format!("{images} would go to {destination}, which lacks {new_bytes} of them. Nothing was written."));
    } else if report.failures.is_empty() {
        ui::done(format!("mirrored {images} to {destination}, and moved {new_bytes}"));
    } else {
        ui::note(format!("Mirrored {images} to {destination}, and moved {new_bytes}."));
    }
}

fn note(section: String) {
    if !section.is_empty() {
        ui::note(section.trim_end());
    }
}
