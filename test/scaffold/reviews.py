"""Requests that no API server would send to an admission webhook, and what a webhook may answer to each."""

import json
from typing import NamedTuple

from support.objects import Object

MIB = 1 << 20


class Case(NamedTuple):
    name: str
    body: bytes
    # Each is the HTTP status of an error, or else whether the review allows the request.
    verdicts: list[int | bool]


def review(demo: Object, padding: int = 0, **changes: object) -> bytes:
    """An AdmissionReview of a Demo's creation, made `padding` bytes longer, with these changes to its request."""
    api = {"group": "operator.cloud.com", "version": "v1"}
    request = {
        "uid": "a-uid",
        "kind": {**api, "kind": "Demo"},
        "resource": {**api, "resource": "demoes"},
        "name": demo["metadata"]["name"],
        "operation": "CREATE",
        "userInfo": {"username": "x" * padding},
        "dryRun": True,
        "object": demo,
        **changes,
    }
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


def cases(demo: Object) -> list[Case]:
    """`demo` is one that the webhook allows."""
    return [
        Case("no body", b"", [400]),
        Case("no JSON", b"\xff<xml/>", [400]),
        Case("cut short", review(demo)[:-20], [400]),
        Case("nested without end", b'{"request": {"object": {"spec": ' + b"[" * 100_000, [400, 422]),
        Case("a list", b"[]", [400, 422]),
        Case("no request", b'{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}', [400, False]),
        Case("no object", review(demo, object=None), [False]),
        Case("no Demo", review(demo, object=demo | {"spec": 7}), [422, False]),
        Case("oversized", review(demo, padding=7 * MIB), [413]),
        # This comes last, so that it also shows that the server has survived the others.
        Case("as large as an API server sends", review(demo, padding=6 * MIB), [True]),
    ]
