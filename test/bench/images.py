"""Publishes images in the registry of a node-cluster, and pulls them.

The benchmark writes its own images, so that its input does not depend on the implementation that it measures.
"""

import gzip
import hashlib
import http.client
import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from support.objects import Object

REGISTRY = "10.244.0.1:5000"
ANSWER_SECONDS = 300

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
BYTES = "application/octet-stream"

# The contents of files, by their relative paths.
Layer = dict[str, bytes]


def push(name: str, layers: list[Layer], **config: Any) -> None:
    """Publishes the OCI image `repository:tag`, with these fields in its config."""
    repository, tag = name.split(":")
    archives = [archive(files) for files in layers]
    image_config = {
        "architecture": "amd64",
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar in archives]},
    }

    with closing(http.client.HTTPConnection(REGISTRY, timeout=ANSWER_SECONDS)) as registry:
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": upload_blob(registry, repository, CONFIG, json.dumps(image_config).encode()),
            "layers": [upload_blob(registry, repository, LAYER, gzip.compress(tar, 3)) for tar in archives],
        }
        send(registry, "PUT", f"/v2/{repository}/manifests/{tag}", json.dumps(manifest).encode(), MANIFEST)


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def archive(files: Layer) -> bytes:
    """A tar archive of the files and their folders, all of which any user may run and write."""
    folders = {str(folder) for name in files for folder in Path(name).parents} - {"."}

    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for folder in sorted(folders):
            header = tarfile.TarInfo(folder)
            header.type = tarfile.DIRTYPE
            header.mode = 0o777
            tar.addfile(header)

        for name, content in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            header.mode = 0o777
            tar.addfile(header, io.BytesIO(content))
    return output.getvalue()


def upload_blob(registry: http.client.HTTPConnection, repository: str, media_type: str, content: bytes) -> Object:
    """Returns the blob's descriptor."""
    location = send(registry, "POST", f"/v2/{repository}/blobs/uploads/")
    send(registry, "PUT", f"{location}&digest={digest(content)}", content)
    return {"mediaType": media_type, "digest": digest(content), "size": len(content)}


def send(
    registry: http.client.HTTPConnection, method: str, path: str, body: bytes = b"", media_type: str = BYTES
) -> str:
    """Returns the response's Location. An error ends the benchmark."""
    registry.request(method, path, body, {"Content-Type": media_type})
    response = registry.getresponse()
    text = response.read()
    if response.status >= 300:
        raise SystemExit(f"{method} {path}: {response.status} {text.decode()}")
    return response.headers["Location"]


def pull(name: str, folder: str, destination: Path) -> None:
    """Fetches, checks and inflates all layers of an image at once, and writes the files of one folder."""
    repository, tag = name.split(":")

    def unpack(layer: Object) -> None:
        blob = download(f"/v2/{repository}/blobs/{layer['digest']}")
        if digest(blob) != layer["digest"]:
            raise SystemExit(f"a layer of {name} does not have its digest")

        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(blob))) as tar:
            for member in tar:
                content = tar.extractfile(member)
                if content and member.name.startswith(f"{folder}/"):
                    path = destination / member.name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content.read())

    manifest = json.loads(download(f"/v2/{repository}/manifests/{tag}"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(unpack, manifest["layers"]))


def download(path: str) -> bytes:
    with closing(http.client.HTTPConnection(REGISTRY, timeout=ANSWER_SECONDS)) as registry:
        registry.request("GET", path, headers={"Accept": MANIFEST})
        response = registry.getresponse()
        content = response.read()

    if response.status >= 300:
        raise SystemExit(f"GET {path}: {response.status} {content.decode()}")
    return content
