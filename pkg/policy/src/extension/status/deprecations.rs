//! The conditions that repeat a catalog's deprecation notices.

use olm_api::{
    ConditionStatus,
    extension::{ConditionType, Reason},
};
use olm_catalog::{Catalog, Package};

use super::Draft;
use crate::extension::state::Revision;

impl Draft<'_> {
    pub(super) fn show_deprecations(&mut self, catalog: Option<&Catalog>, installed: Option<&Revision>) {
        let Some(package) = catalog.and_then(|catalog| catalog.packages.get(self.extension.package())) else {
            return self.show_deprecations_as_unknown();
        };

        let of_package = Vec::from_iter(package.deprecation.as_deref());
        let of_channels = channel_notices(package, &self.extension.filter().channels);
        let bundle = installed.and_then(|installed| package.bundle(&installed.name));
        let of_bundle = Vec::from_iter(bundle.and_then(|bundle| bundle.deprecation.as_deref()));
        let all = [of_package.as_slice(), &of_channels, &of_bundle].concat();

        self.show_notices(ConditionType::Deprecated, &all);
        self.show_notices(ConditionType::PackageDeprecated, &of_package);
        self.show_notices(ConditionType::ChannelDeprecated, &of_channels);

        if installed.is_some() {
            self.show_notices(ConditionType::BundleDeprecated, &of_bundle);
        } else {
            let message = "no bundle is installed";
            self.set(ConditionType::BundleDeprecated, ConditionStatus::Unknown, Reason::Absent, message);
        }
    }

    fn show_deprecations_as_unknown(&mut self) {
        let message = "no catalog has been found to offer the package";

        for type_ in [
            ConditionType::Deprecated,
            ConditionType::PackageDeprecated,
            ConditionType::ChannelDeprecated,
            ConditionType::BundleDeprecated,
        ] {
            self.set(type_, ConditionStatus::Unknown, Reason::DeprecationStatusUnknown, message);
        }
    }

    fn show_notices(&mut self, type_: ConditionType, notices: &[&str]) {
        if notices.is_empty() {
            self.set(type_, ConditionStatus::False, Reason::NotDeprecated, "");
        } else {
            self.set(type_, ConditionStatus::True, Reason::Deprecated, &notices.join("\n"));
        }
    }
}

/// The deprecation notices of the channels that an extension follows. One that names none follows all.
fn channel_notices<'a>(package: &'a Package, followed: &[String]) -> Vec<&'a str> {
    let channels = package.channels.iter().filter(|channel| followed.is_empty() || followed.contains(&channel.name));

    channels.filter_map(|channel| channel.deprecation.as_deref()).collect()
}
