"""The manifests of a small project, as its author would write them, and a small catalog."""

from author import Author
from support import bundles
from support.objects import Object

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lathe
spec:
  selector:
    matchLabels: {app: lathe}
  template:
    metadata:
      labels: {app: lathe}
    spec:
      serviceAccountName: lathe
      containers:
        - name: main
          image: registry.example.com/lathe:1
          env:
            - {name: WATCH_NAMESPACE, value: default}
"""

RBAC = """\
apiVersion: v1
kind: ServiceAccount
metadata: {name: lathe}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lathe}
rules:
  - {apiGroups: [workshop.example.com], resources: [lathes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lathe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lathe}
subjects:
  - {kind: ServiceAccount, name: lathe}
"""

CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lathes.workshop.example.com
spec:
  group: workshop.example.com
  scope: Namespaced
  names: {kind: Lathe, plural: lathes}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, description: first}
"""

EXAMPLE = """\
apiVersion: workshop.example.com/v1
kind: Lathe
metadata: {name: example}
"""

CRD_FILE = "lathes.workshop.example.com.crd.yaml"
BUNDLED_CRD_FILE = "workshop.example.com_lathes.yaml"


class Project(Author):
    def setUp(self) -> None:
        super().setUp()
        for name, text in {"operator": DEPLOYMENT, "rbac": RBAC, "crds/crd": CRD, "crds/example": EXAMPLE}.items():
            self.write(f"deploy/{name}.yaml", text)

    def bundle(self, version: str, flags: str = "") -> str:
        """Generates a bundle, and returns its folder."""
        folder = f"bundles/{version}"
        self.olm(f"bundle generate --package lathe --version {version} --output-dir {folder} {flags}")
        return folder


def bundle(version: str) -> Object:
    return bundles.bundle_document("saw", version, f"registry.example.com/saw:{version}")


def catalog(channel_name: str = "stable") -> list[Object]:
    """The package `saw`, its one channel, and three bundles. The last also skips the two before it."""
    saws = [bundle(version) for version in ("1.0.0", "1.1.0", "2.0.0")]
    channel = bundles.channel_document("saw", [saw["name"] for saw in saws], channel_name)
    channel["entries"][-1]["skipRange"] = "<2.0.0"
    return [bundles.package_document("saw", channel_name), channel, *saws]
