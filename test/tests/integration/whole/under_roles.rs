//! Each package of the corpus, installed through both APIs under the roles of `install -o rbac`.

use olm_test::ControlPlane;

use super::{BUNDLES, Failures, OLD_BUNDLES, packages};
use crate::corpus::under_roles::{Subject, install_all};

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_package_installs_under_its_printed_roles() {
    let cluster = ControlPlane::start();
    let daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);

    let mut subjects: Vec<Subject> = packages(BUNDLES).iter().map(|name| Subject::of_bundles(&cluster, name)).collect();
    subjects.extend(packages(OLD_BUNDLES).iter().map(|name| Subject::of_package_manifests(name)));
    subjects.retain(|subject| !subject.needs_a_pod());

    assert_eq!(install_all(&cluster, &daemon, &subjects), Failures::new());
}
