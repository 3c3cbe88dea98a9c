"""The checks of hack/verify-overlays.sh, on a folder that has each overlay's objects as NAME.json."""

import json
import sys
from pathlib import Path
from typing import Any

Object = dict[str, Any]

DEMO_CRD = "demoes.operator.cloud.com"
INJECT = "cert-manager.io/inject-ca-from"
REDIRECTED = "olm.operatorframework.io/redirected"
CERT_DIR = "/tmp/k8s-webhook-server/serving-certs"
# Those of deploy/overlays/dev/settings.yaml.
ADDRESS = "192.0.2.1"
CA_BUNDLE = "ZXhhbXBsZQ=="


class Overlay:
    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self.objects: list[Object] = []
        rest = path.read_text()
        while rest := rest.lstrip():
            found, end = json.JSONDecoder().raw_decode(rest)
            self.objects.append(found)
            rest = rest[end:]

    def expect(self, what: str, actual: object, expected: object) -> None:
        if actual != expected:
            sys.exit(f"Error: deploy/overlays/{self.name}: {what} is {actual!r}, and should be {expected!r}.")

    def find(self, kind: str, name: str, namespace: str | None = None) -> Object:
        named = (it for it in self.objects if (it["kind"], it["metadata"]["name"]) == (kind, name))
        found = [it for it in named if it["metadata"].get("namespace") == namespace]
        self.expect(f"the number of {kind} {name}", len(found), 1)
        return found[0]

    def callers(self) -> list[tuple[dict[str, str], Object]]:
        """The annotations and the clientConfig of each thing that calls the webhook server."""
        crd = self.find("CustomResourceDefinition", DEMO_CRD)
        pairs = [(crd, crd["spec"]["conversion"]["webhook"])]
        for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
            configuration = self.find(kind, "olm-demo")
            pairs += [(configuration, webhook) for webhook in configuration["webhooks"]]
        return [(owner["metadata"].get("annotations", {}), webhook["clientConfig"]) for owner, webhook in pairs]

    def injected_certificate(self) -> Object:
        """The spec of the one Certificate whose CA every caller gets. Its issuers must all be there."""
        sources = {annotations.get(INJECT, "/") for annotations, _ in self.callers()}
        self.expect(f"the number of values of {INJECT}", len(sources), 1)
        self.expect("a fixed caBundle", any("caBundle" in config for _, config in self.callers()), False)
        namespace, name = sources.pop().split("/")
        certificates = [it["spec"] for it in self.objects if it["kind"] == "Certificate"]
        for certificate in certificates:
            issuer = self.find("Issuer", certificate["issuerRef"]["name"], namespace)["spec"]
            if "ca" in issuer:
                authorities = [it["secretName"] for it in certificates if it.get("isCA")]
                self.expect("the Secrets of CAs", authorities, [issuer["ca"]["secretName"]])
        spec: Object = self.find("Certificate", name, namespace)["spec"]
        return spec


def check_deployed(overlay: Overlay) -> None:
    certificate = overlay.injected_certificate()
    template = overlay.find("Deployment", "olm-controller-manager", "olm")["spec"]["template"]
    container = template["spec"]["containers"][0]
    variables = {variable["name"]: variable["value"] for variable in container["env"]}
    webhook_port = int(variables["OLM_WEBHOOK_PORT"])
    for _, config in overlay.callers():
        name, namespace = config["service"]["name"], config["service"]["namespace"]
        overlay.expect("dnsNames", certificate["dnsNames"], [f"{name}.{namespace}.svc"])
        service = overlay.find("Service", name, namespace)["spec"]
        overlay.expect("the Service's selector", service["selector"], template["metadata"]["labels"])
        routes = [(port["port"], port["targetPort"]) for port in service["ports"]]
        overlay.expect("the Service's ports", routes, [(config["service"].get("port", 443), webhook_port)])
    secrets = {it["name"]: it.get("secret", {}).get("secretName") for it in template["spec"]["volumes"]}
    mounted = {it["mountPath"]: secrets[it["name"]] for it in container["volumeMounts"]}
    overlay.expect(f"the Secret at {CERT_DIR}", mounted.get(CERT_DIR), certificate["secretName"])


def check_redirected(overlay: Overlay, deployed: Overlay) -> None:
    for (annotations, config), (_, original) in zip(overlay.callers(), deployed.callers(), strict=True):
        overlay.expect("a url", config.get("url"), f"https://{ADDRESS}:9443{original['service']['path']}")
        overlay.expect("a service", config.get("service", "missing"), None)
        overlay.expect(f"the presence of {REDIRECTED}", REDIRECTED in annotations, True)
    overlay.expect("the presence of the settings", any(it["kind"] == "ConfigMap" for it in overlay.objects), False)


def main() -> None:
    names = ("cert-manager", "dev", "dev-cert-manager")
    deployed, dev, issued = (Overlay(Path(sys.argv[1], f"{name}.json")) for name in names)
    check_deployed(deployed)
    check_redirected(dev, deployed)
    dev.expect("the set of caBundles", {config.get("caBundle") for _, config in dev.callers()}, {CA_BUNDLE})
    check_redirected(issued, deployed)
    issued.expect("ipAddresses", issued.injected_certificate().get("ipAddresses"), [ADDRESS])


if __name__ == "__main__":
    main()
