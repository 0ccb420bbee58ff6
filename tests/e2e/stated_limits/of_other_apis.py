"""Docker's API and E2B's."""

import json
import re
import socket
from collections import Counter

from stated_limits.cases import Holds, Most
from stated_limits.of_clients import greeting
from stated_limits.trial import ENDLESS, names, padded
from support import BUSYBOX, SLOWDOWN, sh, start_inner_server

CONTAINER = {"Image": BUSYBOX, "Cmd": ["true"]}
MOUNTS = "A container's volumes; its published ports"
PART = "A multipart boundary; a part's header"


def container(trial, body, name=""):
    made = trial.call("POST", f"/v1.43/containers/create?name={name}", body)
    trial.call("DELETE", f"/v1.43/containers/{made['Id']}")


def publishing(trial, count):
    bindings = {f"{port}/tcp": [{}] for port in range(1, count + 1)}
    container(trial, CONTAINER | {"HostConfig": {"PortBindings": bindings}})


def only_the_last_runs_are_logged(trial, most):
    counting = CONTAINER | {"Cmd": ["sh", "-c", "echo >> /runs; echo run $(wc -l < /runs)."]}
    target = f"/v1.43/containers/{trial.call('POST', '/v1.43/containers/create', counting)['Id']}"
    for _ in range(most + 1):
        trial.call("POST", f"{target}/start")
        trial.call("POST", f"{target}/wait")
    runs = re.findall(rb"run (\d+)", trial.call("GET", f"{target}/logs?stdout=1"))
    assert list(map(int, runs)) == list(range(2, most + 2))


def further_connections_are_closed(trial, most, _of_all):
    server = {
        "Image": trial.debian,
        "Cmd": ["sleep", "999"],
        "HostConfig": {"PortBindings": {"8001/tcp": [{}]}},
    }
    target = f"/v1.43/containers/{trial.call('POST', '/v1.43/containers/create', CONTAINER | server)['Id']}"
    trial.call("POST", f"{target}/start")
    (info,) = trial.client.list()
    start_inner_server(trial.client.attach(info.id))
    (binding,) = trial.call("GET", f"{target}/json")["NetworkSettings"]["Ports"]["8001/tcp"]
    address = ("127.0.0.1", int(binding["HostPort"]))
    for _ in range(most):
        assert greeting(trial, address).recv(1) == b"!"
    with socket.create_connection(address, 60 * SLOWDOWN) as further:
        assert further.recv(1) == b""


def e2b(trial, method, target, body=b"", **headers):
    return trial.call(method, target, body, **{"X-API-Key": trial.node.token} | headers)


def envd(trial, target, body, content_type, command="true"):
    made = e2b(trial, "POST", "/sandboxes", {"templateID": BUSYBOX})
    trial.leftovers.callback(e2b, trial, "DELETE", f"/sandboxes/{made['sandboxID']}")
    sh(trial.client.attach(made["sandboxID"]), command)
    headers = {"X-Access-Token": made["envdAccessToken"], "E2b-Sandbox-Id": made["sandboxID"]}
    return trial.call("POST", target, body, **headers | {"Content-Type": content_type})


def upload(trial, boundary, heads):
    body = "".join(f"--{boundary}\r\n{head}\r\n\r\n\r\n" for head in heads) + f"--{boundary}--"
    envd(trial, "/files", body.encode(), f"multipart/form-data; boundary={boundary}")


def part(name):
    return f'Content-Disposition: form-data; name="file"; filename="/{name}"'


def listing(trial, count):
    command = f"mkdir -p /d/d; cd /d; seq {count // 2} | xargs touch; cd d; seq {count // 2} | xargs touch"
    request = json.dumps({"path": "/d", "depth": 2}).encode()
    envd(trial, "/filesystem.Filesystem/ListDir", request, "application/json", command)


def further_links_are_not_followed(trial, most, _events):
    command = f"mkdir /d; cd /d; for n in $(seq {most + 5}); do ln -s /bin $n; done"
    request = json.dumps({"path": "/d", "depth": 1}).encode()
    entries = envd(trial, "/filesystem.Filesystem/ListDir", request, "application/json", command)["entries"]
    assert Counter(each["type"] for each in entries) == {"FILE_TYPE_DIRECTORY": most, "FILE_TYPE_SYMLINK": 5}


CASES = [
    Most("Docker's JSON", lambda t, n: container(t, padded(json.dumps(CONTAINER).encode(), n)), far=ENDLESS),
    Most("A container's name", lambda t, n: container(t, CONTAINER, "n" * n)),
    Most("Its command", lambda t, n: container(t, CONTAINER | {"Cmd": ["x" * (n // 4)] * 4}), tried=False),
    Most(
        "Its labels",
        lambda t, n: container(t, CONTAINER | {"Labels": dict.fromkeys(names(n), "")}),
        naming="labels",
    ),
    Most(MOUNTS, lambda t, n: container(t, CONTAINER | {"Volumes": {path: {} for path in names(n, "/v{}")}})),
    Most(MOUNTS, publishing, figure=1),
    Holds(
        "Connections to a container's ports; to all that one process publishes",
        further_connections_are_closed,
        long=True,
    ),
    Holds("Runs in a container's `logs`", only_the_last_runs_are_logged, long=True),
    Most(
        "E2B's JSON",
        lambda t, n: envd(t, "/filesystem.Filesystem/Stat", padded(b'{"path": "/"}', n), "application/json"),
        far=ENDLESS,
    ),
    Most("A page of sandboxes", lambda t, n: e2b(t, "GET", f"/v2/sandboxes?limit={n}")),
    Most(PART, lambda t, n: upload(t, "b" * n, [part("f")])),
    Most(PART, lambda t, n: upload(t, "b", [part("f").ljust(n)]), figure=1, tried=False),
    Most("Files in one upload", lambda t, n: upload(t, "b", map(part, names(n))), tried=False, long=True),
    Most("Entries in a listing of E2B's; their paths", listing, tried=False, long=True),
    Holds(
        "Links followed in one listing; events with an entry in one poll",
        further_links_are_not_followed,
        long=True,
    ),
]
