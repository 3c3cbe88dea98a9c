"""Uses the APIs of an installed bundle, and checks that its stand-in pods are called whenever they should be."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import standin
from corpus import Bundle
from rest import Reply, read, request
from support.objects import Object, manifest

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
INVALID = (400, 422)


@dataclass(frozen=True)
class Api:
    """One served version of a kind."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True
    schema: Object = field(default_factory=dict, compare=False)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".lstrip("/")

    @property
    def crd(self) -> str:
        return f"{self.plural}.{self.group}"

    def path(self, namespace: str) -> str:
        root = "apis" if self.group else "api"
        scope = f"namespaces/{namespace}/" if self.namespaced else ""
        return f"/{root}/{self.api_version}/{scope}{self.plural}"

    def smallest(self) -> Object:
        if self.kind == "Pod":
            fields = {"spec": {"containers": [{"name": "main", "image": standin.image(), "command": ["/bin/true"]}]}}
        else:
            fields = smallest(self.schema)
        return {**fields, **manifest(self.api_version, self.kind, "smallest")}

    def triggers(self, hook: Object, *operations: str) -> bool:
        """Whether one of these operations on this API matches a rule of an admission webhook."""
        matching_values = {
            "apiGroups": {"*", self.group},
            "apiVersions": {"*", self.version},
            "resources": {"*", "*/*", self.plural},
            "operations": {"*", *operations},
        }
        for rule in hook.get("rules") or []:
            if all(values & set(rule[key]) for key, values in matching_values.items()):
                return True
        return False


PODS = Api("", "v1", "pods", "Pod")
NAMESPACES = Api("", "v1", "namespaces", "Namespace")


def smallest(schema: Object) -> Any:
    """A value with only what its schema requires. Patterns and CEL rules may still refuse it."""
    if "default" in schema:
        return schema["default"]
    if "enum" in schema:
        return schema["enum"][0]

    match schema.get("type", "object"):
        case "object":
            return {key: smallest(schema.get("properties", {}).get(key, {})) for key in schema.get("required", [])}
        case "array":
            return [smallest(schema["items"])] * schema.get("minItems", 0)
        case "string":
            return "a" * schema.get("minLength", 1)
        case "boolean":
            return False
        case _:
            return schema.get("minimum", 1)


def crd_apis(bundle: Bundle) -> list[Api]:
    """Each served version of the bundle's CRDs, as the cluster has them. A CRD's stored version comes first."""
    apis = []
    for name in sorted({crd["name"] for crd in bundle.definitions("customresourcedefinitions", "owned")}):
        crd = read(f"{CRDS}/{name}")["spec"]
        served = [version for version in crd["versions"] if version["served"]]
        for version in sorted(served, key=lambda version: not version["storage"]):
            api = Api(
                group=crd["group"],
                version=version["name"],
                plural=crd["names"]["plural"],
                kind=crd["names"]["kind"],
                namespaced=crd["scope"] == "Namespaced",
                schema=version["schema"]["openAPIV3Schema"],
            )
            apis.append(api)
    return apis


class Exercise:
    """One pass over the APIs of one installed bundle."""

    def __init__(self, bundle: Bundle, namespace: str) -> None:
        self.bundle = bundle
        self.namespace = namespace
        self.aggregated = [Api(api["group"], api["version"], api["name"], api["kind"]) for api in bundle.apis]
        self.apis = self.aggregated + crd_apis(bundle)
        self.hooks = [hook for hook in bundle.webhooks if hook["type"] != "ConversionWebhook"]

        # A CRD that serves one version has nothing to convert.
        with_conversion = {crd for hook in bundle.webhooks for crd in hook.get("conversionCRDs") or []}
        self.converted = {crd for crd in with_conversion if len(self.versions_of(crd)) > 1}

        # The admission webhooks that were called, and the CRDs whose objects were converted.
        self.reached: set[str] = set()
        self.figures: Counter[str] = Counter()
        self.notes: list[str] = []

    def versions_of(self, crd: str) -> list[Api]:
        return [api for api in self.apis if api.crd == crd]

    def run(self) -> "Exercise":
        self.use_examples()
        self.use_what_the_examples_missed()

        relabel = {"metadata": {"labels": {"used": "yes"}}}
        self.assert_admitted(NAMESPACES, "UPDATE", request("PATCH", f"/api/v1/namespaces/{self.namespace}", relabel))

        for api in self.aggregated:
            self.assert_ours(read(api.path(self.namespace))["items"][0])
            self.figures["aggregated kinds listed"] += 1

        self.tally("admission webhooks", {hook["generateName"] for hook in self.hooks})
        self.tally("converted CRDs", self.converted)
        assert self.reached or not self.bundle.webhooks, f"no webhook was called: {self.notes}"
        return self

    def use_examples(self) -> None:
        by_kind = {(api.api_version, api.kind): api for api in self.apis}
        for example in self.bundle.examples:
            api = by_kind.get((example.get("apiVersion", ""), example.get("kind", "")))
            if api:
                self.figures["examples"] += 1
                self.figures["examples accepted"] += int(self.use(api, example))

    def use_what_the_examples_missed(self) -> None:
        """Makes up an object of each API that would call a webhook which has not been called yet."""
        for api in [*self.apis, PODS]:
            due = {hook["generateName"] for hook in self.hooks if api.triggers(hook, "CREATE", "UPDATE", "DELETE")}
            if api.crd in self.converted:
                due.add(api.crd)
            if due - self.reached:
                self.use(api, api.smallest())

    def tally(self, title: str, names: set[str]) -> None:
        self.figures[title] += len(names)
        self.figures[f"{title} called"] += len(names & self.reached)
        self.notes += [f"not called: {name}" for name in sorted(names - self.reached)]

    def use(self, api: Api, example: Object) -> bool:
        """Creates, changes, converts and deletes an object. Returns whether its schema accepted it."""
        name = example.get("metadata", {}).get("name", "example")
        path = f"{api.path(self.namespace)}/{name}"

        created = request("POST", api.path(self.namespace), {**example, "metadata": {"name": name}})
        if created.status in INVALID:
            self.notes.append(f"{api.api_version} {api.kind} {name} is refused: {created.body['message']:.200}")
            return False
        created.checked()
        if api in self.aggregated:
            self.assert_ours(created.body)
            return True

        try:
            self.assert_admitted(api, "CREATE", created)
            self.assert_admitted(api, "UPDATE", request("PATCH", path, {"metadata": {"labels": {"changed": "yes"}}}))
            if api.crd in self.converted:
                # Reading any version but the stored one, which comes first, converts the object.
                for version in self.versions_of(api.crd)[1:]:
                    self.assert_ours(read(f"{version.path(self.namespace)}/{name}"))
                self.reached.add(api.crd)
        finally:
            deleted = request("DELETE", path)
        self.assert_admitted(api, "DELETE", deleted)
        return True

    def assert_admitted(self, api: Api, operation: str, reply: Reply) -> None:
        """Checks that a request called each of the bundle's admission webhooks that it matches."""
        answers = standin.admissions(reply.checked())
        paths = {answer.path for answer in answers if answer.csv == self.bundle.name}

        triggered = [hook for hook in self.hooks if api.triggers(hook, operation)]
        for hook in triggered:
            name = hook["generateName"]
            assert hook.get("webhookPath", "/") in paths, f"{operation} {api.crd} did not call {name}, only {answers}"
            self.reached.add(name)

    def assert_ours(self, body: Object) -> None:
        author = standin.author(body)
        assert author and author.csv == self.bundle.name, f"{body['metadata']['name']} came from {author}"
