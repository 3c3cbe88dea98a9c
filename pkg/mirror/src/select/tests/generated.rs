//! Any catalog and any selection give a catalog that keeps the promises of `far_side`.

use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

use super::{
    far_side,
    fixtures::{Package, catalog, installed, request},
};
use crate::select::{Error, Request, select};

const PACKAGES: [&str; 3] = ["a", "b", "c"];
const CHANNELS: [&str; 2] = ["stable", "fast"];
const VERSIONS: u64 = 8;

/// The place of one version in one channel.
#[derive(Clone, Debug)]
enum Place {
    Absent,
    InChain {
        skip_range_from: Option<u64>,
    },
    /// By the next version of the chain, or else by the next version that is skipped itself.
    Skipped {
        by_chain: bool,
    },
}

fn place() -> impl Strategy<Value = Place> {
    prop_oneof![
        1 => Just(Place::Absent),
        4 => option::weighted(0.4, 0..VERSIONS).prop_map(|skip_range_from| Place::InChain { skip_range_from }),
        2 => proptest::bool::weighted(0.7).prop_map(|by_chain| Place::Skipped { by_chain }),
    ]
}

/// The newest version is always the head, so that no channel is empty.
fn add_channel(mut package: Package, name: &str, places: &[Place]) -> Package {
    let places = Vec::from_iter((0..VERSIONS).zip(places));
    let in_chain = places.iter().filter(|(_, place)| matches!(place, Place::InChain { .. })).map(|(major, _)| *major);
    package = package.chain(name, &Vec::from_iter(in_chain.chain([VERSIONS])));

    let mut next_in_chain = VERSIONS;
    let mut next = VERSIONS;
    for (major, place) in places.into_iter().rev() {
        match place {
            Place::Absent => continue,
            Place::Skipped { by_chain } => {
                package = package.skipped(major, if *by_chain { next_in_chain } else { next })
            }
            Place::InChain { skip_range_from } => {
                if let Some(lowest) = skip_range_from {
                    package = package.skip_range(next_in_chain, &format!(">={lowest}.0.0 <{next_in_chain}.0.0"));
                }
                next_in_chain = major;
            }
        }
        next = major;
    }
    package
}

fn range() -> impl Strategy<Value = String> {
    (0..=VERSIONS, 0..4u64).prop_map(|(lowest, width)| format!(">={lowest}.0.0 <={}.0.0", lowest + width))
}

fn package(name: &'static str) -> impl Strategy<Value = Package> {
    let channels = vec(vec(place(), VERSIONS as usize), 1..=CHANNELS.len());
    let dependencies = vec((0..=VERSIONS, proptest::sample::select(&PACKAGES[..]), range()), 0..4);

    (channels, dependencies).prop_map(move |(channels, dependencies)| {
        let mut package = Package::new(name);
        for (channel, places) in CHANNELS.iter().zip(&channels) {
            package = add_channel(package, channel, places);
        }

        for (major, other, range) in dependencies {
            if other != name && package.has(major) {
                package = package.requires(major, other, &range);
            }
        }
        package
    })
}

fn wanted() -> impl Strategy<Value = Vec<String>> {
    let one = (proptest::sample::select(&PACKAGES[..]), option::of(range()));
    vec(one.prop_map(|(name, range)| range.map_or(name.into(), |range| format!("{name}@{range}"))), 0..3)
}

fn asking(packages: &[Package], wanted: &[String]) -> Request {
    request(packages, &Vec::from_iter(wanted.iter().map(String::as_str)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn any_selection_is_valid_resolves_and_strands_nothing(
        packages in PACKAGES.map(package),
        first in wanted(),
        second in wanted(),
        running in vec((0..PACKAGES.len(), 0..=VERSIONS, proptest::sample::select(&["stable", "fast", ""][..])), 0..3),
    ) {
        let earlier = select(&asking(&packages, &first)).ok().map(|first| catalog(&first.catalogs[0].documents));

        let mut request = asking(&packages, &second);
        request.sources[0].earlier = earlier.clone();
        request.installed = running.iter().map(|&(index, major, channel)| installed(PACKAGES[index], major, channel)).collect();
        prop_assume!(!matches!(select(&request), Err(Error::NoVersion { .. })));

        let selection = far_side::checked(&request);
        let smaller = catalog(&selection.catalogs[0].documents);

        for package in earlier.iter().flat_map(|earlier| earlier.packages.values()) {
            for bundle in &package.bundles {
                prop_assert!(smaller.packages[&package.name].bundle(&bundle.name).is_some(), "{} is lost", bundle.name);
            }
        }

        // Whatever the publisher's own chain leads on from has a path.
        for installed in &request.installed {
            let package = &request.sources[0].catalog.packages[&installed.package];
            let name = format!("{}.v{}", installed.package, installed.version);
            let Some(channel) = installed.channels.first().and_then(|name| package.channel(name)) else { continue };

            if channel.chain().iter().any(|entry| entry.name == name || entry.replaces_or_skips(&name)) {
                let no_path = format!("channel {} has no upgrade path from {}", channel.name, installed.version);
                let mut failures = selection.failures.iter().filter(|failure| failure.package == package.name);
                prop_assert!(!failures.any(|failure| failure.message.starts_with(&no_path)), "{no_path}");
            }
        }
    }
}
