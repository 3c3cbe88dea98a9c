//! Checks one package as a whole, and puts its channels in order.
//!
//! The checks go on past a fault, so that an author sees all of them at once. A catalog that is being loaded reports
//! only the first, which makes their order visible to users.

mod channel;
mod fault;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc};

use olm_api::{Json, meta::is_dns_label};
use serde_json::Value;

use crate::{Bundle, Channel, Format, Package, Range, property, schema::Schema};
pub(crate) use fault::Fault;

/// Each fault quotes names, so a package's faults could otherwise take far more memory than its text.
const MAX_FAULTS: usize = 1000;
/// The part of a deprecation's message that is kept, in bytes. A bundle's is shown in each of its channels.
const MAX_NOTICE: usize = 4096;

/// Every document that named one package.
#[derive(Default)]
pub(crate) struct Draft {
    /// There should be one.
    pub packages: Vec<Package>,
    pub channels: Vec<Channel>,
    pub bundles: Vec<Arc<Bundle>>,
    /// The entries of each `olm.deprecations` document. There should be at most one.
    pub deprecations: Vec<Vec<Value>>,
    /// About how many bytes its entries and properties take as values.
    pub memory: usize,
    /// Whether some of it could not be read. That fault is already reported.
    pub is_rejected: bool,
}

#[derive(Default)]
struct Faults(Vec<Fault>);

impl Faults {
    fn add(&mut self, fault: Fault) {
        if self.0.len() < MAX_FAULTS {
            self.0.push(fault);
        }
    }
}

/// The package that a draft describes, or its faults, of which there is at least one.
pub(crate) fn package(mut draft: Draft, format: Format) -> Result<Package, Vec<Fault>> {
    let mut faults = Faults::default();

    if format == Format::FileBased {
        draft.packages.retain(|package| !package.name.is_empty());
    }
    let package_count = draft.packages.len();
    let mut package = assemble(draft.packages.pop().unwrap_or_default(), draft.channels, draft.bundles);

    if package_count != 1 {
        faults.add(Fault::PackageCount { package: package.name.clone(), count: package_count });
    }
    check_names_are_unique(&package, &mut faults);
    if package_count > 0 {
        check_default_channel(&package, &mut faults);
    }
    check_entries_have_bundles(&package, &mut faults);

    if format == Format::FileBased {
        check_bundles_are_in_channels(&package, &mut faults);
        check_package_name(&package, &mut faults);
        check_versions_are_unique(&package, &mut faults);
        check_skips(&package, &mut faults);
    }

    order_channels(&mut package, format, &mut faults);
    apply_deprecations(&mut package, &draft.deprecations, &mut faults);

    if faults.0.is_empty() { Ok(package) } else { Err(faults.0) }
}

/// Sorts channels and bundles, since a package finds them by binary search.
fn assemble(package: Package, mut channels: Vec<Channel>, mut bundles: Vec<Arc<Bundle>>) -> Package {
    channels.sort_by(|left, right| left.name.cmp(&right.name));
    channels.shrink_to_fit();
    bundles.sort_by(|left, right| left.name.cmp(&right.name));

    Package { channels, bundles, ..package }
}

fn check_names_are_unique(package: &Package, faults: &mut Faults) {
    for [previous, channel] in package.channels.array_windows() {
        if channel.name == previous.name {
            faults.add(Fault::DuplicateChannel { channel: channel.name.clone() });
        }
    }

    for [previous, bundle] in package.bundles.array_windows() {
        if bundle.name == previous.name {
            faults.add(Fault::DuplicateBundle { bundle: bundle.name.clone() });
        }
    }
}

fn check_default_channel(package: &Package, faults: &mut Faults) {
    if package.channel(&package.default_channel).is_none() {
        faults.add(Fault::NoDefaultChannel { package: package.name.clone(), channel: package.default_channel.clone() });
    }
}

fn check_entries_have_bundles(package: &Package, faults: &mut Faults) {
    for channel in &package.channels {
        for entry in &channel.entries {
            if package.bundle(&entry.name).is_none() {
                faults.add(Fault::EntryWithoutBundle { channel: channel.name.clone(), entry: entry.name.clone() });
            }
        }
    }
}

fn check_bundles_are_in_channels(package: &Package, faults: &mut Faults) {
    let listed: BTreeSet<_> = package.entries().map(|entry| &entry.name).collect();

    for bundle in &package.bundles {
        if !listed.contains(&bundle.name) {
            faults.add(Fault::BundleInNoChannel { bundle: bundle.name.clone() });
        }
    }
}

fn check_package_name(package: &Package, faults: &mut Faults) {
    // A package has no name if its document is missing, which is a fault of its own.
    if !package.name.is_empty() && !is_dns_label(&package.name) {
        faults.add(Fault::InvalidName { package: package.name.clone() });
    }
}

/// Two bundles may have the same version only if they are different releases of it.
fn check_versions_are_unique(package: &Package, faults: &mut Faults) {
    let mut seen = BTreeSet::new();

    for bundle in &package.bundles {
        let identity = property::values::<Value>(&bundle.properties, property::PACKAGE).next();
        let release = identity.map(|identity| identity["release"].to_string());

        if !seen.insert((&bundle.version, release)) {
            faults.add(Fault::DuplicateVersion { bundle: bundle.name.clone(), version: bundle.version.clone() });
        }
    }
}

fn check_skips(package: &Package, faults: &mut Faults) {
    for channel in &package.channels {
        for entry in &channel.entries {
            if entry.skips.iter().any(String::is_empty) {
                faults.add(Fault::EmptySkip { channel: channel.name.clone(), entry: entry.name.clone() });
            }

            if !entry.skip_range.is_empty()
                && let Err(cause) = Range::blang(&entry.skip_range)
            {
                faults.add(Fault::InvalidSkipRange { channel: channel.name.clone(), entry: entry.name.clone(), cause });
            }
        }
    }
}

fn order_channels(package: &mut Package, format: Format, faults: &mut Faults) {
    for channel in &mut package.channels {
        if let Err(cause) = channel::order(channel, format) {
            faults.add(Fault::InvalidGraph { channel: channel.name.clone(), cause });
        }
    }
}

fn apply_deprecations(package: &mut Package, documents: &[Vec<Value>], faults: &mut Faults) {
    if documents.len() > 1 {
        faults.add(Fault::SeveralDeprecationDocuments);
    }

    for entry in documents.iter().flatten() {
        if let Err(fault) = deprecate(package, entry) {
            faults.add(fault);
        }
    }
}

/// Puts the message of one deprecation on the package, channel or bundle that it refers to.
fn deprecate(package: &mut Package, entry: &Value) -> Result<(), Fault> {
    let schema = entry.text("/reference/schema");
    let name = entry.text("/reference/name");
    let message = entry.text("/message");

    let notice = match Schema::parse(schema) {
        Some(Schema::Package) if name.is_empty() => Some(&mut package.deprecation),
        Some(Schema::Channel) => package.channel_mut(name).map(|channel| &mut channel.deprecation),
        Some(Schema::Bundle) => package.bundle_mut(name).map(|bundle| &mut bundle.deprecation),
        _ => None,
    };
    let Some(notice) = notice else {
        return Err(Fault::DeprecatesNothing { schema: schema.into(), name: name.into() });
    };
    if notice.is_some() || message.is_empty() {
        return Err(Fault::InvalidDeprecation { schema: schema.into(), name: name.into() });
    }

    *notice = Some(message[..message.floor_char_boundary(MAX_NOTICE)].into());
    Ok(())
}
