"""The program of the stand-in operator: `standin_server.py CONFIG`, as standin.py writes it.

Every port speaks both TLS and plain HTTP. Each answer names the CSV and the pod that gave it. As
PID 1 it ignores SIGTERM, so it serves through the grace period while the Service forgets it.

It runs alone in its image, so it imports only from the standard library.
"""

import json
import os
import socket
import socketserver
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any

Object = dict[str, Any]

ANSWERED_BY = "stand-in.example.com/answered-by"
TLS_HANDSHAKE = b"\x16"


def identity() -> str:
    return f"{os.environ['OPERATOR_CONDITION_NAME']} {socket.gethostname()}"


def signed(body: Object, **fields: Any) -> Object:
    """A copy of an object with these fields, and with an annotation that names this stand-in."""
    metadata = body.get("metadata", {})
    annotations = {**metadata.get("annotations", {}), ANSWERED_BY: identity()}
    return {**body, **fields, "metadata": {**metadata, "annotations": annotations}}


def review(path: str, body: Object) -> Object:
    request = body["request"]
    if body["kind"] == "AdmissionReview":
        response = {"allowed": True, "warnings": [f"stand-in {identity()} {path}"]}
    else:
        converted = [signed(each, apiVersion=request["desiredAPIVersion"]) for each in request["objects"]]
        response = {"result": {"status": "Success"}, "convertedObjects": converted}
    return {"apiVersion": body["apiVersion"], "kind": body["kind"], "response": {"uid": request["uid"], **response}}


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int, config: Object) -> None:
        super().__init__(("", port), Handler)
        self.config = config

    def finish_request(self, request: Any, client_address: Any) -> None:
        if request.recv(1, socket.MSG_PEEK) != TLS_HANDSHAKE:
            return super().finish_request(request, client_address)
        # Read each time, since the mounted files change with a rotation.
        stem = self.config["certificate"]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{stem}.crt", f"{stem}.key")
        with context.wrap_socket(request, server_side=True) as secured:
            return super().finish_request(secured, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        root, *rest = self.path.partition("?")[0].strip("/").split("/")
        api_version = "/".join(rest[:2])
        kinds = self.server.config["apis"].get(api_version, {})
        if root not in ("apis", "openapi"):
            self.answer(200, {})  # A probe.
        elif kinds and len(rest) == 2:
            common = {"singularName": "", "namespaced": True, "verbs": ["create", "list"]}
            resources = [{"name": plural, "kind": kind, **common} for plural, kind in kinds.items()]
            listed = {"groupVersion": api_version, "resources": resources}
            self.answer(200, {"apiVersion": "v1", "kind": "APIResourceList", **listed})
        elif kinds and rest[-1] in kinds:
            items = [signed({"metadata": {"name": "stand-in"}})]
            self.answer(200, {"apiVersion": api_version, "kind": f"{kinds[rest[-1]]}List", "items": items})
        else:
            self.answer(404, {})

    def do_POST(self) -> None:
        body = json.loads(self.read_body())
        if body["kind"] in ("AdmissionReview", "ConversionReview"):
            self.answer(200, review(self.path.partition("?")[0], body))
        else:
            self.answer(201, signed(body))

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def answer(self, status: int, body: Object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main() -> None:
    config = json.loads(sys.argv[1])
    # All are bound before any answers, so that one probe speaks for every port.
    for server in [Server(port, config) for port in config["ports"]]:
        threading.Thread(target=server.serve_forever).start()


if __name__ == "__main__":
    main()
