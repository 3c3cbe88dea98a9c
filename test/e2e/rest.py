"""Single requests to the API server as the admin. Unlike kubectl, these are quick and never retried."""

import json
from contextlib import closing
from typing import NamedTuple

from support.connections import connect_to_api_server, json_headers
from support.objects import Object


class Reply(NamedTuple):
    status: int
    body: Object
    warnings: str

    def checked(self) -> "Reply":
        assert self.status < 300, f"{self.status}: {self.body.get('message')}"
        return self


def request(method: str, path: str, body: Object | None = None) -> Reply:
    with closing(connect_to_api_server(timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if body else None, json_headers(method))
        response = connection.getresponse()
        text = response.read().decode()

    answer = json.loads(text) if text.startswith("{") else {"message": text}
    return Reply(response.status, answer, response.getheader("Warning", ""))


def read(path: str) -> Object:
    return request("GET", path).checked().body
