"""Hooks that lead Schemathesis's requests to things that exist, and keep them from waiting for long.

All requests are made in one project, whose quota bounds what they can start. The administrator's token is
used only to make that anew, and for operations on the node itself.
"""

import atexit
import io
import json
import os
import random
import tarfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import requests
import schemathesis

URL, ADMIN_TOKEN = os.environ["NODE_URL"], os.environ["NODE_TOKEN"]
IMAGE = "/::busybox"
PROJECT = "generated"

# These bodies begin with a line of JSON, which the file can say only in words.
FIRST_LINES = {
    "buildImage": "BuildRequest",
    "execStream": "AwaitedCommand",
    "replayLog": "LogEntry",
    "request": "PortRequest",
}
SANDBOX = {"container_image": IMAGE}
COMMAND = {"command": "true"}
ROLLOUT = {"name": "one", "sandbox": SANDBOX, "run": COMMAND}
# The file can't say all that makes a body right, such as "a command or an argv".
RIGHT_BODIES = {
    **dict.fromkeys(("exec", "execStream", "spawn", "startMain"), COMMAND),
    "buildImage": {"dockerfile": f"FROM {IMAGE}\nENV a=b", "names": ["new"]},
    "checkImage": {"image": "own"},
    "createProject": {"path": f"{PROJECT}/new"},
    "createSandbox": SANDBOX,
    "exportImage": {"image": "own"},
    "grant": {"principal": "ann", "rights": ["*"]},
    "packSandbox": {"name": "new"},
    "pullImage": {"image": "registry.test/a"},
    "pushImage": {"image": "own", "destination": "registry.test/a"},
    "request": {"method": "GET", "path": "/"},
    "runCode": {"language": "sh", "code": "true"},
    "runFnCall": {"language": "sh", "code": "true"},
    "runFnCallBatch": {"language": "sh", "code": "true", "cases": [{}]},
    "shareImage": {"image": "own", "to": f"{PROJECT}/child"},
    "submitRollouts": {"rollouts": [ROLLOUT]},
    "unshareImage": {"image": "own", "to": f"{PROJECT}/child"},
    "verifySandbox": COMMAND | {"keep": ["/tmp"]},
    "withdrawGrant": {"principal": "ann", "rights": ["*"]},
}
RIGHT_QUERIES = {
    "execStream": {},
    "readFile": {"path": "/tmp/file"},
    "rename": {"path": "/tmp/file", "to": "/tmp/other"},
}
LONGEST_WAITS = {"timeout": 0.01, "wait": 0.01}
# There is no registry to reach. A request may set a deadline that nothing meets, or claim that it has sent
# bytes which never came.
EXPECTED_FAILURES = {"registry_unavailable", "deadline_exceeded", "output_lost"}

chance = random.Random(0)
statuses = defaultdict(Counter)
atexit.register(lambda: Path("statuses.json").write_text(json.dumps(statuses)))
session = requests.Session()


def call(method, path, body=None, /, *, token=ADMIN_TOKEN, **query):
    headers = {"Authorization": f"Bearer {token}"}
    reply = session.request(method, f"{URL}/v1/{path}", json=body, params=query, headers=headers, timeout=120)
    assert reply.ok or (method, reply.status_code) == ("DELETE", 404), (path, reply.text)
    return reply.json() if reply.content else None


class Stage:
    """One of each thing that a request can name."""

    def __init__(self, operation_id):
        self.operation_id = operation_id
        call("DELETE", f"projects/{PROJECT}", force="true")
        call("POST", "projects", {"path": PROJECT, "max_sandboxes": 8, "max_memory_mb": 32768})
        call("POST", "shares", {"image": "busybox", "to": PROJECT})
        self.token = call("POST", f"projects/{PROJECT}/tokens", {})["secret"]

        make = partial(call, token=self.token)
        child = f"{PROJECT}/child"
        make("POST", "projects", {"path": child})
        make("POST", f"projects/{PROJECT}%2Fchild/principals", {"name": "ann"})
        make("POST", "images/%2F::busybox/names", name="own")
        make("POST", f"projects/{PROJECT}%2Fchild/grants", RIGHT_BODIES["grant"])
        make("POST", "shares", RIGHT_BODIES["shareImage"])
        sandbox = make("POST", "sandboxes", SANDBOX | {"job": "job", "notes": {"a": "b"}})["id"]
        make("POST", f"sandboxes/{sandbox}/processes", {"id": "ended", "command": "httpd -p 80 -h /bin"})
        make("POST", f"sandboxes/{sandbox}/processes", {"id": "running", "command": "cat", "tty": True})
        make("PUT", f"sandboxes/{sandbox}/file", "a file's contents", path="/tmp/file")
        make("PUT", f"sandboxes/{sandbox}/watches/1", path="/tmp")
        if operation_id in ("awaitMain", "readMain"):
            make("POST", f"sandboxes/{sandbox}/main", {"command": "echo main"})
        make("POST", "jobs/job/rollouts", {"rollouts": [ROLLOUT]})

        self.in_paths = {
            "id": sandbox,
            "name": "job",
            "note": "a",
            "port": 80,
            "principal": "ann",
            "project": f"{PROJECT}%2Fchild",
            "reference": "own",
            "rollout": "one",
            "token": make("POST", f"projects/{PROJECT}%2Fchild/tokens", {})["id"],
            "watch": 1,
        }
        self.in_fields = {
            "container_image": [IMAGE],
            "cwd": ["/tmp"],
            "image": [IMAGE, "own"],
            "name": ["new"],
            "path": ["/tmp", "/tmp/file", "/tmp/new", f"{PROJECT}/new"],
            "principal": ["ann"],
            "to": ["/tmp/other", "/tmp/file", child],
            "user": ["0"],
        }

    def make_real(self, value):
        """Keeps the type of each field, and so leaves a wrong one wrong."""
        if isinstance(value, list):
            return [self.make_real(item) for item in value]
        if not isinstance(value, dict):
            return value
        real = {name: self.make_real(item) for name, item in value.items()}
        for name, choices in self.in_fields.items():
            if isinstance(value.get(name), str) and chance.random() < 0.8:
                real[name] = chance.choice(choices)
        if real.get("key") == "0":  # Its favourite, which would soon only be refused as a repeat.
            real["key"] = str(chance.randrange(1000))
        if real.get("backend") == "microvm":  # Its boot would take minutes.
            real["container_image"] = "missing"
        return real


stage = None


@schemathesis.hook
def before_load_schema(_context, file):
    for item in file["paths"].values():
        for method, operation in item.items():
            if method != "parameters" and (name := FIRST_LINES.get(operation["operationId"])):
                schema = {"$ref": f"#/components/schemas/{name}"}
                operation["requestBody"]["content"]["application/json"] = {"schema": schema}


@schemathesis.serializer("application/x-tar")
def as_tar(_context, value):
    """Of one file, which has the generated value for its name."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(ascii(value)))
    return output.getvalue()


def without_waiting(query, operation_id):
    for name, longest in LONGEST_WAITS.items():
        try:
            waits = float(query.get(name, "inf" if (operation_id, name) == ("awaitMain", "timeout") else ""))
        except (TypeError, ValueError):
            continue
        if waits > longest:
            query[name] = longest
    if operation_id in ("readMain", "readResults"):
        query["follow"] = "false"
    return query


@schemathesis.hook
def before_call(_context, case, **_options):
    global stage
    operation_id = case.operation.definition.raw["operationId"]
    if stage is None or stage.operation_id != operation_id:
        stage = Stage(operation_id)
    is_of_node = case.operation.definition.raw.get("x-right", "").startswith("node.")
    case.headers["Authorization"] = f"Bearer {ADMIN_TOKEN if is_of_node else stage.token}"
    in_paths = stage.in_paths | {"process": "ended" if case.method.upper() == "GET" else "running"}
    for name in case.path_parameters.keys() & in_paths.keys():
        if chance.random() < 0.9:
            case.path_parameters[name] = in_paths[name]
    if operation_id in FIRST_LINES and case.media_type != "application/json":
        case.body = RIGHT_BODIES.get(operation_id, case.body)
    # One wrong field would hide what the others do, so half of the requests keep only one of their own.
    if isinstance(case.body, dict) and chance.random() < 0.5:
        own = chance.sample(sorted(case.body), min(len(case.body), 1))
        case.body = RIGHT_BODIES.get(operation_id, {}) | {name: case.body[name] for name in own}
    if operation_id in RIGHT_QUERIES and chance.random() < 0.5:
        case.query = dict(RIGHT_QUERIES[operation_id])
    case.query = without_waiting(stage.make_real(case.query), operation_id)
    case.body = stage.make_real(case.body)
    if operation_id in FIRST_LINES and isinstance(case.body, dict):
        case.body, case.media_type = f"{json.dumps(case.body)}\n".encode(), "application/octet-stream"


@schemathesis.hook
def after_call(_context, case, response):
    global stage
    status = response.status_code
    statuses[stage.operation_id][status] += 1
    if status in (401, 429) or (case.method.upper() == "DELETE" and status < 300):
        stage = None


@schemathesis.check
def not_the_platforms_fault(_context, response, _case):
    if response.status_code >= 500:
        error = response.json()
        assert error.get("code") in EXPECTED_FAILURES or "queue_timeout" in error.get("message", ""), error
