"""Kubernetes objects, as plain dictionaries."""

from typing import Any

V1ALPHA1 = "operators.coreos.com/v1alpha1"
# Both kinds of webhook configuration, as kubectl takes them.
CONFIGURATION_KINDS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
# For `kubectl get`: all of them but the one through which the daemon notes who approves.
CONFIGURATIONS = f"{CONFIGURATION_KINDS} --field-selector=metadata.name!=olm-attribution"

Object = dict[str, Any]


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Object:
    metadata = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def client_configs(crd: Object, configurations: list[Object]) -> list[Object]:
    """Where the API server calls a CRD's conversion webhook, and then each admission webhook."""
    webhooks = [crd["spec"]["conversion"]["webhook"]]
    for configuration in configurations:
        webhooks += configuration["webhooks"]
    return [webhook["clientConfig"] for webhook in webhooks]
