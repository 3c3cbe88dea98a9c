"""Catalogs that take a real node: a published package as SQLite, a polled pod, and the gRPC port."""

import os
import re
import tempfile
import unittest
from pathlib import Path

from cluster import NODE_ONLY_REGISTRY, REGISTRY, ROOT, apply, kubectl, run, service_ip, wait
from installation import Installed, create_namespace
from sample import Operator
from support.objects import V1ALPHA1, manifest
from support.waiting import eventually

THREESCALE = Path(os.environ.get("OLM_SHARED", ROOT / "../shared"), "corpus/packagemanifests/3scale-community-operator")
READY = "jsonpath={.status.connectionState.lastObservedState}=READY"


def publish_stand_ins() -> None:
    """In the place of each version's own image, one whose command only sleeps."""
    with tempfile.TemporaryDirectory() as root:
        program = Path(root, "bin/3scale-operator")
        program.parent.mkdir()
        program.write_text("#!/bin/sh\nexec sleep 3600\n")
        run("chmod", "-R", "a+rx", root)
        for csv in THREESCALE.glob("0.[34].0/*clusterserviceversion*"):
            for image in set(re.findall(r" image: (\S+3scale-operator\S+)", csv.read_text())):
                run("hack/node-cluster", "image", image, root)


class Catalogs(Installed):
    @unittest.skipUnless(THREESCALE.is_dir(), "needs the corpus: set OLM_SHARED")
    def test_a_package_directory_becomes_a_sqlite_catalog_that_installs_and_upgrades(self) -> None:
        publish_stand_ins()
        image = f"{REGISTRY}/e2e/threescale:latest"
        with tempfile.TemporaryDirectory() as root:
            run(os.environ["OLM_DAEMON"], "serve", "--catalog", THREESCALE, "--write-sqlite", Path(root, "index.db"))
            label = "--config.label=operators.operatorframework.io.index.database.v1=/index.db"
            run("hack/node-cluster", "data", image, root, label)
        create_namespace("api")
        source = {"sourceType": "grpc", "image": image, "displayName": "Our Operators", "publisher": "Us"}
        apply(
            manifest(V1ALPHA1, "CatalogSource", "ours", "api", spec=source),
            manifest("operators.coreos.com/v1", "OperatorGroup", "group", "api", spec={"targetNamespaces": ["api"]}),
        )
        wait("-n api catalogsource/ours", READY)
        listed = r"3scale-community-operator +Our Operators"
        eventually(lambda: self.assertRegex(kubectl("-n api get packagemanifest"), listed))

        for channel, version in (("threescale-2.6", "0.3.0"), ("threescale-2.7", "0.4.0")):
            spec = {"name": "3scale-community-operator", "channel": channel, "source": "ours", "sourceNamespace": "api"}
            apply(manifest(V1ALPHA1, "Subscription", "threescale", "api", spec=spec))
            wait(f"-n api csv/3scale-community-operator.v{version}", "jsonpath={.status.phase}=Succeeded")

    def test_a_catalog_that_asks_is_served_over_grpc(self) -> None:
        Operator("level").offer("1.0.0")
        kubectl("-n olm annotate catalogsource/level olm.operatorframework.io/serve-grpc=true")
        wait("-n olm catalogsource/level", "jsonpath={.status.connectionState.address}=level.olm.svc:50051")
        create_namespace("reader")
        spec = {"sourceType": "grpc", "address": f"{service_ip('olm', 'level')}:50051"}
        apply(manifest(V1ALPHA1, "CatalogSource", "remote", "reader", spec=spec))
        eventually(lambda: self.assertIn("level", kubectl("-n reader get packagemanifests -l catalog=remote")))

    def test_a_catalog_pod_is_replaced_when_its_tag_moves(self) -> None:
        operator = Operator("mallet", NODE_ONLY_REGISTRY)
        operator.offer("1.0.0")
        create_namespace("mallet")
        # It would go on starting a pod every three seconds under the other tests.
        self.addCleanup(kubectl, "-n olm delete catalogsource/mallet")
        polled = '{"spec":{"updateStrategy":{"registryPoll":{"interval":"3s"}}}}'
        kubectl(f"-n olm patch catalogsource/mallet --type=merge -p '{polled}'")
        operator.publish_catalog("1.0.0", "1.1.0", tag="1.0.0")
        eventually(lambda: self.assertEqual(operator.listed_head(), "mallet.v1.1.0"))
