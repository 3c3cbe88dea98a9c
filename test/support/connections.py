"""HTTP requests that go straight to a server, with no kubectl between."""

import base64
import functools
import http.client
import os
import re
import ssl
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple


class Response(NamedTuple):
    status: int
    body: str


def http_get(host: str, port: int, path: str, *, tls: bool = False, token: str | None = None) -> Response:
    """With `tls`, it takes any certificate, as the servers under test sign their own."""
    connection: http.client.HTTPConnection
    if tls:
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified.check_hostname = False
        unverified.verify_mode = ssl.CERT_NONE
        connection = http.client.HTTPSConnection(host, port, timeout=5, context=unverified)
    else:
        connection = http.client.HTTPConnection(host, port, timeout=5)

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with closing(connection):
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.read().decode())


def connect_to_api_server(timeout: float | None = None) -> http.client.HTTPSConnection:
    """A new connection to the API server of $KUBECONFIG, as its user."""
    address, tls = _api_server()
    return http.client.HTTPSConnection(address, timeout=timeout, context=tls)


def json_headers(method: str) -> dict[str, str]:
    """The headers of a request to the API server whose body is JSON."""
    return {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}


@functools.cache
def _api_server() -> tuple[str, ssl.SSLContext]:
    """Reads a kubeconfig as hack/node-cluster writes it: YAML, with one cluster and one client certificate inline."""
    kubeconfig = Path(os.environ["KUBECONFIG"]).read_text()

    def field(name: str) -> str:
        return str(re.findall(rf"{name}: (\S+)", kubeconfig)[0])

    def pem(name: str) -> str:
        return base64.b64decode(field(f"{name}-data")).decode()

    tls = ssl.create_default_context(cadata=pem("certificate-authority"))
    # Python loads a client's certificate only from a file.
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem("client-certificate") + pem("client-key"))
        file.flush()
        tls.load_cert_chain(file.name)

    return field("server").removeprefix("https://"), tls
