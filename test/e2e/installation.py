"""Gives each test class an installation of its own, and removes it afterwards."""

import os
import shlex
import sys
import time
import unittest
from pathlib import Path

from cluster import STATE, kubectl, run, wait
from support.waiting import TIMEOUT_SECONDS

DEPLOYMENT = "-n olm deployment/olm-controller-manager"
LEASE = "-n olm lease/olm-controller-manager"
SYSTEM_LEASE = "-n kube-system lease/olm-controller-manager"
API_SERVICE = "apiservice/v1.packages.operators.coreos.com"
TEST_LABEL = "e2e.example.com/test"
# Built images wait in the user's cache until they are pushed.
CLIENT_CACHE = f"XDG_CACHE_HOME={STATE / 'cache'}"


def client(arguments: str, folder: Path = STATE) -> str:
    """Runs `kubectl olm` in a folder."""
    return run("env", f"--chdir={folder}", CLIENT_CACHE, os.environ["OLM_CLIENT"], *shlex.split(arguments))


def daemon(*arguments: str | Path) -> str:
    """Runs a subcommand on the host, as the cluster's admin."""
    return run(os.environ["OLM_DAEMON"], *arguments, "--kubeconfig", os.environ["KUBECONFIG"])


def create_namespace(name: str) -> None:
    """Makes a namespace that goes with the installation."""
    kubectl(f"create namespace {name}")
    kubectl(f"label namespace {name} {TEST_LABEL}=")


def apply_crds(source: str) -> None:
    kubectl(f"apply {source}")
    kubectl(f"wait crd --all --for=condition=Established --timeout={TIMEOUT_SECONDS}s")


def apply_overlay(name: str) -> None:
    rendered = kubectl(f"kustomize --load-restrictor=LoadRestrictionsNone test/e2e/overlays/{name}")
    kubectl("apply --warnings-as-errors -f -", stdin=rendered)


def wait_rolled_out() -> None:
    kubectl(f"rollout status {DEPLOYMENT} --timeout={TIMEOUT_SECONDS}s")


def wait_serving_packages() -> None:
    wait(API_SERVICE, "condition=Available")


def _remove_everything() -> None:
    delete = f"delete --ignore-not-found --timeout={TIMEOUT_SECONDS}s"
    kubectl(f"{delete} {DEPLOYMENT} --cascade=foreground")
    kinds = "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
    kubectl(f"{delete} {kinds} -l app.kubernetes.io/name=olm-controller-manager")
    kubectl(f"{delete} clusterroles aggregate-olm-admin aggregate-olm-edit aggregate-olm-view")
    kubectl(f"{delete} priorityclass olm-controller-manager")
    kubectl(f"{delete} {SYSTEM_LEASE}")
    daemon("cleanup")
    # A namespace that still has pods waits out their grace period.
    kubectl(f"{delete} deployments,replicasets,pods --all --all-namespaces --force --grace-period=0")
    created = kubectl(f"get namespaces -l {TEST_LABEL} -o jsonpath={{..metadata.name}}")
    kubectl(f"{delete} namespaces olm operators {created}")
    kubectl(f"{delete} crd --all")


def _print_diagnosis(since: float) -> None:
    # From the node's files, which also hold the logs of containers that have crashed.
    logs = STATE.glob("log/pods/*_olm-controller-manager-*/*/*.log")
    for log in sorted(log for log in logs if log.stat().st_mtime >= since):
        lines = log.read_text(errors="replace").splitlines()[-200:]
        messages = (line.split(" ", 3)[-1] for line in lines)
        print(f"\n--- {log.relative_to(STATE)}", *messages, sep="\n", file=sys.stderr)
    print("\n--- pods", kubectl("get pods -A"), sep="\n", file=sys.stderr)
    print("--- warnings", kubectl("events -A --types=Warning"), sep="\n", file=sys.stderr)


class Installed(unittest.TestCase):
    """Tests of a running daemon, installed from an overlay of the quickstart files unless `install` is overridden."""

    overlay = "quickstart"
    started: float

    @classmethod
    def install(cls) -> None:
        apply_crds("-f deploy/quickstart/crds.yaml")
        apply_overlay(cls.overlay)
        wait_rolled_out()

    @classmethod
    def setUpClass(cls) -> None:
        cls.started = time.time()
        cls.addClassCleanup(_remove_everything)
        try:
            cls.install()
        except Exception:
            _print_diagnosis(cls.started)
            raise

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult:
        result = result or self.defaultTestResult()
        before = len(result.failures) + len(result.errors)
        super().run(result)
        if len(result.failures) + len(result.errors) > before:
            _print_diagnosis(self.started)
        return result
