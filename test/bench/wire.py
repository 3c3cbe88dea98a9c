"""HTTP/1.1 to the API server, for as little CPU time as Python allows.

The floors' client shares its cores with the cluster, so what it spends raises the floor. With `http.client`, which
parses each response's headers as an email's, it spent a tenth as much as the server.
"""

import json
from typing import NamedTuple

from support.connections import connect_to_api_server
from support.objects import Object

# The server gives up on a request after a minute.
ANSWER_SECONDS = 90


class Answer(NamedTuple):
    code: int
    text: bytes

    def parse(self) -> Object:
        document: Object = json.loads(self.text)
        return document


class Connection:
    def __init__(self) -> None:
        https = connect_to_api_server(ANSWER_SECONDS)
        https.connect()
        self._host = https.host
        self._socket = https.sock
        self._reader = self._socket.makefile("rb")

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def exchange(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Answer:
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = f"{method} {path} HTTP/1.1\r\nHost: {self._host}\r\nContent-Length: {len(body)}\r\n{fields}\r\n"
        self._socket.sendall(head.encode() + body)

        code = int(self._read_line().split()[1])
        length = None
        while line := self._read_line():
            if line.startswith(b"Content-Length:"):
                length = int(line.partition(b":")[2])

        return Answer(code, self._read_chunks() if length is None else self._reader.read(length))

    def _read_line(self) -> bytes:
        line = self._reader.readline()
        if not line:
            raise ConnectionError("the API server has closed the connection")
        return line.rstrip()

    def _read_chunks(self) -> bytes:
        chunks = []
        while size := int(self._read_line(), 16):
            chunks.append(self._reader.read(size))
            self._read_line()

        # An empty line follows the last chunk too.
        self._read_line()
        return b"".join(chunks)
