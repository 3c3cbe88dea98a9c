"""Reads the JSON and YAML documents that the client writes, and puts them in forms that can be compared."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from support.objects import Object

WHITESPACE = re.compile(r"\s*")
YAML_SEPARATOR = re.compile(r"^---[ \t]*\n", re.MULTILINE)
# A line that is neither blank nor a comment.
YAML_CONTENT = re.compile(r"^\s*[^#\s]", re.MULTILINE)
# kubectl reads only Kubernetes objects, so each document is made a field of this one.
WRAPPER = "---\napiVersion: v1\nkind: Wrapper\nmetadata: {name: w}\ndocument:\n"


class Edges(NamedTuple):
    """What a channel's entry upgrades from. `replaces` is empty if it replaces nothing."""

    replaces: str
    skips: list[str]


def json_stream(text: str) -> list[Object]:
    """Parses JSON documents that follow one another."""
    decoder = json.JSONDecoder()
    documents = []

    position = WHITESPACE.match(text).end()
    while position < len(text):
        document, end = decoder.raw_decode(text, position)
        documents.append(document)
        position = WHITESPACE.match(text, end).end()
    return documents


def yaml_stream(text: str) -> list[Object]:
    """Parses YAML documents with kubectl, which has opm's YAML library and shares no code with the client."""
    wrapped = ""
    for document in YAML_SEPARATOR.split(text):
        if YAML_CONTENT.search(document):
            indented = re.sub(r"^(?=.)", " ", document.removesuffix("\n"), flags=re.MULTILINE)
            wrapped += f"{WRAPPER}{indented}\n"

    command = ["kubectl", "patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"]
    env = {**os.environ, "KUBECONFIG": os.devnull}
    printed = subprocess.run(command, input=wrapped, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [wrapper["document"] for wrapper in json_stream(printed)]


def read_documents(*paths: Path) -> list[Object]:
    """Those of the JSON files come first. All the YAML is parsed at once, as kubectl is slow to start."""
    documents = []
    yaml_texts = []
    for path in paths:
        text = path.read_text()
        if text.startswith("{"):
            documents += json_stream(text)
        else:
            yaml_texts.append(text.removesuffix("\n") + "\n")

    if yaml_texts:
        documents += yaml_stream("---\n".join(yaml_texts))
    return documents


def files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def of_schema(documents: list[Object], schema: str) -> dict[str, Object]:
    """The documents of one schema, by name."""
    return {document["name"]: document for document in documents if document["schema"] == schema}


def unordered(items: list[Any]) -> list[str]:
    """A form of a list that is the same whatever its order."""
    return sorted(json.dumps(item, sort_keys=True) for item in items)


def edges(channel: Object) -> dict[str, Edges]:
    """The edges of each of a channel's entries, by name."""
    return {
        entry["name"]: Edges(entry.get("replaces", ""), sorted(entry.get("skips", []))) for entry in channel["entries"]
    }
