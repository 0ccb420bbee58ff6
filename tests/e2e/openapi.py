"""docs/openapi.yaml, and a client that holds each answer to it."""

import io
import json
import struct
from itertools import takewhile
from urllib.parse import quote, urlencode

import jsonschema
import pytest
import yaml

from support import BUSYBOX, MIB, REPO

SPEC = yaml.safe_load((REPO / "docs/openapi.yaml").read_text())
SCHEMAS = SPEC["components"]["schemas"]
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
EXEC_SCHEMA = OPERATIONS["exec"][2]["requestBody"]["content"]["application/json"]["schema"]
STREAM = "application/vnd.dsec.stream"
KEY = {"$ref": "#/components/parameters/Key"}
PARTS = ("process", "port", "principal", "rollout", "note", "watch")


def resolved(part):
    if "$ref" not in part:
        return part
    _, _, kind, name = part["$ref"].split("/")
    return SPEC["components"][kind][name]


def validate(value, schema):
    jsonschema.Draft202012Validator(schema | {"components": SPEC["components"]}).validate(value)


def frames_of(body):
    frames, stream = [], io.BytesIO(body)
    while header := stream.read(5):
        kind, length = struct.unpack(">BI", header)
        frames.append((kind, stream.read(length)))
        assert len(frames[-1][1]) == length <= MIB
    preface = [json.loads(text) for _, text in takewhile(lambda frame: frame[0] == 5, frames)]
    *output, (last_kind, end) = frames[len(preface) :]
    assert {kind for kind, _ in output} <= {1, 2}
    assert last_kind == 3, end
    stdout, stderr = (b"".join(data for kind, data in output if kind == wanted) for wanted in (1, 2))
    return *preface, stdout, stderr, json.loads(end)


class Api:
    """Calls operations by their ids, and checks each answer against the file."""

    def __init__(self, node):
        self.node = node
        self.succeeded = set()

    def __call__(self, operation_id, subject="", body=None, accept=None, part="1", headers=None, **query):
        method, path, operation = OPERATIONS[operation_id]
        subjects = dict.fromkeys(
            ("id", "name", "reference", "project", "token", "node"), quote(subject, safe="")
        )
        target = path.format_map(subjects | dict.fromkeys(PARTS, part))
        target += f"?{urlencode(query, doseq=True, quote_via=quote)}" if query else ""
        reply = self.node.request(method, target, body, {"Accept": accept} if accept else headers)
        if reply.status < 400:
            self.succeeded.add(operation_id)
        is_error = reply.status >= 400 and str(reply.status) not in operation["responses"]
        documented = resolved(operation["responses"]["default" if is_error else str(reply.status)])
        if "content" not in documented:
            assert reply.body == b""
            return None
        if schema := documented["content"][reply.content_type].get("schema"):
            validate(reply.json(), schema)
            if is_error:
                assert (reply.status >= 500) == (reply.json()["fault"] == "platform")
            return reply.json()
        return frames_of(reply.body) if reply.content_type == STREAM else reply.body


def assert_refused(reply, naming, codes=("invalid_argument", "limit_exceeded")):
    assert reply.get("code") in codes, reply
    assert naming in reply["message"]


def rollout(name, command, **fields):
    return {"name": name, "sandbox": {"container_image": BUSYBOX}, "run": {"command": command}} | fields


def past_the_bounds(properties):
    """For each documented bound, type and enum, a value just outside it."""
    for name, schema in properties.items():
        schema = resolved(schema)
        step = 1 if "integer" in schema.get("type", ()) else 0.001
        outside = {
            "minimum": lambda bound: bound - step,  # noqa: B023
            "exclusiveMinimum": lambda bound: bound,
            "maximum": lambda bound: bound + step,  # noqa: B023
            "minLength": lambda bound: "x" * (bound - 1),
            "maxLength": lambda bound: "x" * (bound + 1),
            "minItems": lambda bound: [BUSYBOX] * (bound - 1),
            "maxItems": lambda bound: [BUSYBOX] * (bound + 1),
            "enum": lambda _: "other",
            "type": lambda types: "yes" if "boolean" in types else False,
        }
        for keyword, make in outside.items():
            if keyword in schema:
                yield pytest.param(name, make(schema[keyword]), id=f"{name} {keyword}")
