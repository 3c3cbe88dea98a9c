"""A small operator with a real pod, published as bundle images and a file-based catalog."""

from dataclasses import dataclass

from cluster import REGISTRY, apply, get, kubectl, publish, wait
from installation import create_namespace
from support import bundles
from support.objects import V1ALPHA1, Object, manifest
from support.waiting import eventually


@dataclass(frozen=True)
class Operator:
    """`name` is that of its package, namespace, Deployment and global CatalogSource.

    A test varies it by overriding `_group_spec`, `_container`, `_csv_manifest`, `_crd_manifest` or `_other_manifests`.
    """

    name: str
    registry: str = REGISTRY

    @property
    def crd_name(self) -> str:
        return bundles.crd_name(self.name)

    @property
    def subscription(self) -> str:
        return f"-n {self.name} subscription/{self.name}"

    def csv(self, version: str) -> str:
        return f"-n {self.name} clusterserviceversion/{bundles.csv_name(self.name, version)}"

    def subscribe(self, **settings: object) -> None:
        """Offers version 1.0.0 and subscribes to it, with these further fields in the Subscription's spec."""
        self.offer("1.0.0")
        create_namespace(self.name)
        spec = {"name": self.name, "channel": "stable", "source": self.name, "sourceNamespace": "olm", **settings}
        apply(
            manifest("operators.coreos.com/v1", "OperatorGroup", self.name, self.name, spec=self._group_spec()),
            manifest(V1ALPHA1, "Subscription", self.name, self.name, spec=spec),
        )

    def install(self, **settings: object) -> None:
        self.subscribe(**settings)
        self.wait_succeeded("1.0.0")

    def publish_catalog(self, *versions: str, tag: str) -> str:
        """Returns the image of a catalog in which each version replaces the one before it."""
        bundle_documents = [self._publish_bundle(version) for version in versions]
        documents = [
            bundles.package_document(self.name),
            bundles.channel_document(self.name, [bundle["name"] for bundle in bundle_documents]),
            *bundle_documents,
        ]

        image = f"{self.registry}/e2e/{self.name}-catalog:{tag}"
        publish(image, {"configs/catalog.json": bundles.catalog_text(documents)}, bundles.CATALOG_LABELS)
        return image

    def offer(self, *versions: str, tag: str = "") -> None:
        """Points the CatalogSource at a new catalog."""
        spec: Object = {"sourceType": "grpc", "image": self.publish_catalog(*versions, tag=tag or versions[-1])}
        if self.registry != REGISTRY:
            # Only a pod can pull this image, and the image has no server for a pod to run.
            spec["grpcPodConfig"] = {"extractContent": {"catalogDir": "/configs"}}
        apply(manifest(V1ALPHA1, "CatalogSource", self.name, "olm", spec=spec))
        wait(f"-n olm catalogsource/{self.name}", "jsonpath={.status.connectionState.lastObservedState}=READY")

    def wait_succeeded(self, version: str) -> None:
        wait(self.csv(version), "jsonpath={.status.phase}=Succeeded")

    def running_version(self) -> str:
        """Asks the operator's own process."""
        return kubectl(f"exec -n {self.name} deployment/{self.name} -- sh -c 'echo $VERSION'").strip()

    def condition(self, kind: str) -> Object:
        """One of the Subscription's conditions, which must be there."""
        conditions = get(self.subscription).get("status", {}).get("conditions", [])
        found: list[Object] = [condition for condition in conditions if condition["type"] == kind]
        assert found, f"no condition {kind} in {conditions}"
        return found[0]

    def listed_head(self) -> str:
        """The CSV that the PackageManifest API lists as the head of the channel."""

        def listed() -> str:
            packages = get(f"-n {self.name} packagemanifests")["items"]
            statuses = [package["status"] for package in packages if package["metadata"]["name"] == self.name]
            assert len(statuses) == 1, f"{self.name} is listed {len(statuses)} times"
            return str(statuses[0]["channels"][0]["currentCSV"])

        return eventually(listed)

    def _group_spec(self) -> Object:
        return {"targetNamespaces": [self.name]}

    def _publish_bundle(self, version: str) -> Object:
        """Returns the bundle's document for the catalog."""
        manifests = {"csv": self._csv_manifest(version), "crd": self._crd_manifest(version)}
        for other in self._other_manifests():
            manifests[other["metadata"]["name"]] = other

        image = f"{self.registry}/e2e/{self.name}-bundle:{version}"
        publish(image, bundles.bundle_files(self.name, manifests), bundles.bundle_labels(self.name))

        metadata = {"displayName": self.name, "provider": {"name": "e2e"}}
        return bundles.bundle_document(self.name, version, image, metadata)

    def _other_manifests(self) -> list[Object]:
        return []

    def _container(self, version: str) -> Object:
        return {"name": "main", "image": f"{REGISTRY}/pause:latest", "env": [{"name": "VERSION", "value": version}]}

    def _csv_manifest(self, version: str) -> Object:
        deployment = bundles.deployment_spec(self.name, self._container(version), serviceAccountName=self.name)
        rights = {"permissions": bundles.permissions(self.name, bundles.api_group(self.name), "widgets", ["list"])}
        return bundles.csv(
            self.name,
            version,
            deployment,
            rights,
            displayName=self.name,
            installModes=bundles.install_modes("OwnNamespace"),
            customresourcedefinitions=bundles.owned_crds(self.name),
        )

    def _crd_manifest(self, version: str) -> Object:
        """Its description shows which version's CRD the cluster has."""
        schema = {"type": "object", "description": f"As of {version}", "x-kubernetes-preserve-unknown-fields": True}
        return bundles.crd(self.name, schema)
