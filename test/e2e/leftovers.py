"""What exists outside an operator's namespace, for comparing before an install and after an uninstall."""

from cluster import kubectl
from support.waiting import eventually

# These come and go by themselves, or are not stored.
TRANSIENT = {
    "componentstatuses",
    "events",
    "events.events.k8s.io",
    "clusterpackagemanifests.packages.operators.coreos.com",
    "packagecatalogs.packages.operators.coreos.com",
    "packagemanifests.packages.operators.coreos.com",
}
# No uninstall removes these, here or upstream.
LASTING = {"namespaces", "operators.operators.coreos.com"}


def outside() -> set[str]:
    """Every object that is cluster-scoped or in kube-system. Fails while any API group cannot be discovered."""
    kinds = set(kubectl("api-resources --verbs=list -o name").split()) - TRANSIENT - LASTING
    return set(kubectl(f"-n kube-system get {','.join(sorted(kinds))} -o name").split())


def wait_nothing_added(before: set[str]) -> None:
    def compare() -> None:
        left = outside() - before
        assert not left, f"left behind: {sorted(left)}"

    eventually(compare)
