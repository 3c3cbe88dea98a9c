//! The question that the resolver is asked about a namespace. The daemon and the client's previews both start from it.

use olm_api::{OperatorGroup, Subscription};
use olm_resolver::{Input, Installed, Request};

use crate::{census::Census, plans::Namespace, providers};

/// The annotation by which an OperatorGroup hides the global catalogs from its namespace.
const HIDE_GLOBAL_CATALOGS: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";

pub fn hides_global_catalogs(group: &OperatorGroup) -> bool {
    group.metadata.annotation(HIDE_GLOBAL_CATALOGS) == "true"
}

/// The input in which every Subscription is free to move. It has no catalogs yet.
///
/// `census` has at least the operators that serve the namespace, and those that its group serves.
pub fn input(namespace: &Namespace, group: &OperatorGroup, census: &Census) -> Input {
    let mut input = Input {
        namespace: namespace.name.clone(),
        installed: installed(namespace),
        providers: providers::serving(census, &namespace.name),
        dependants: providers::dependants(census, group),
        ..Input::default()
    };

    for subscription in &namespace.subscriptions {
        add_request(&mut input, namespace, subscription);
    }
    input
}

/// Rules out versions that failed or are held. With `onFailure`, what follows them can be taken in their place.
pub fn pass_over(input: &mut Input, subscription: &Subscription, versions: &[String]) {
    input.excluded.extend(versions.iter().cloned());

    let request = input.requests.iter_mut().find(|request| request.name == subscription.metadata.name);
    if let Some(request) = request
        && subscription.spec.has_failure_policy()
    {
        request.failed.extend_from_slice(versions);
    }
}

fn installed(namespace: &Namespace) -> Vec<Installed> {
    let mut installed = Vec::new();

    // A CSV on its way out gives its place to its successor.
    for csv in namespace.csvs.iter().filter(|csv| !namespace.has_successor(csv)) {
        let mut subscriptions = namespace.subscriptions.iter();
        let owner = subscriptions.find(|owner| owner.status.installed_csv.as_ref() == Some(&csv.metadata.name));
        installed.push(Installed::of(csv, owner.map(|owner| owner.spec.name.as_str())));
    }
    installed
}

fn add_request(input: &mut Input, namespace: &Namespace, subscription: &Subscription) {
    // A rejected version must not come back as the starting version, or as a dependency.
    input.excluded.extend(subscription.rejected_csvs().cloned());

    // A CSV that has a successor is not among the installed, so no request can start from it.
    let installed = namespace.installed_csv(subscription);
    if installed.is_some_and(|csv| namespace.has_successor(csv)) {
        return;
    }
    input.requests.push(Request::of(subscription, installed.map(|csv| csv.metadata.name.clone())));
}
