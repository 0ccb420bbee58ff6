"""Holds the server to docs/openapi.yaml, without the SDK."""

import base64
import dataclasses
import io
import json
import struct
import tarfile
from urllib.parse import quote, urlencode

import jsonschema
import openapi_spec_validator
import pytest
import yaml

import libdsec
from full_vms import boot_sector
from microvms import SMALL, needs_x86
from pulling import new_image
from registry import PASSWORD, USER
from rolling import shout
from support import BUSYBOX, DEBIAN, MIB, REPO, eventually, member, tar_of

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
OF_A_CLUSTER = dict.fromkeys(("listNodes", "undrainNode", "forgetNode", "getUse")) | {
    "drainNode": {},
    "moveSandbox": {},
    "fillBurstStore": {"size_mb": 1},
}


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
    preface = [json.loads(frames.pop(0)[1])] if frames[0][0] == 5 else []
    *output, (last_kind, end) = frames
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
        target = path.format_map(subjects | dict.fromkeys(("process", "port", "principal", "rollout"), part))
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


@pytest.fixture
def api(node):
    return Api(node)


def assert_refused(reply, naming, codes=("invalid_argument", "limit_exceeded")):
    assert reply.get("code") in codes, reply
    assert naming in reply["message"]


def entries_of(lines):
    entries = [json.loads(line) for line in lines.splitlines()]
    for entry in entries:
        validate(entry, SCHEMAS["LogEntry"])
    return entries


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


def test_the_file_is_valid_openapi():
    openapi_spec_validator.validate(SPEC)


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("Sandbox", libdsec.SandboxInfo),
        ("Machine", libdsec.Machine),
        ("FileInfo", libdsec.FileInfo),
        ("Image", libdsec.ImageInfo),
        ("FnCallInfo", libdsec.FnCallInfo),
        *(
            (name, getattr(libdsec, name))
            for name in ("Project", "Principal", "Grant", "Share", "Token", "Identity")
        ),
        *((name, getattr(libdsec, name)) for name in ("Quota", "Amounts", "ProjectUsage", "ManagementCall")),
        *(
            (name, getattr(libdsec, name))
            for name in ("JobInfo", "RolloutInfo", "RolloutResult", "Difference")
        ),
        *((name, getattr(libdsec, name)) for name in ("ClusterInfo", "NodeInfo", "NodeJob", "Drained")),
        *((name, getattr(libdsec, name)) for name in ("Moved", "Stayed", "BurstStore", "BurstImage")),
    ],
)
def test_the_sdk_knows_every_field(name, record):
    assert [field.name for field in dataclasses.fields(record)] == list(SCHEMAS[name]["properties"])


def use_processes(api, id):
    shell = api("openShell", id, {"cwd": "/w"})["id"]
    assert (
        api("exec", id, {"command": "cat f", "shell": shell})["stdout"] == base64.b64encode(b"layer").decode()
    )
    assert api("spawn", id, {"id": "p", "command": "read x; stty size; exec sleep 999", "tty": True})["tty"]
    api("resizeTerminal", id, {"rows": 7, "columns": 9}, part="p")
    api("writeStdin", id, b"\n", part="p")
    eventually(lambda: api("inspectProcess", id, part="p")["stdout_size"] == 7)
    start = {"stdout_offset": 2, "stderr_offset": 0}
    assert api("readOutput", id, part="p", follow="false", **start) == (start, b"7 9\r\n", b"", {})
    api("signalProcess", id, {"signal": 15}, part="p")
    assert api("inspectProcess", id, part="p", wait="true")["exit"]["exit_code"] == 143
    assert api("killProcess", id, part=shell)["exit"]["outcome"] == "signaled"
    assert [process["id"] for process in api("listProcesses", id)["processes"]] == [shell, "p"]
    assert api("checkReads", id) == {}


def use_ports(api, id):
    api("exec", id, {"argv": ["httpd", "-p", "127.0.0.1:80", "-h", "/w"]})
    head, body, _, end = api("request", id, b'{"method": "GET", "path": "/f"}\n', part="80")
    assert (list(head), head["status"], body, end) == (["status", "reason", "headers"], 200, b"layer", {})
    api("tunnel", id, headers={"Upgrade": "tcp"}, part="80")


def use_registry(api, registry, unique):
    name = registry.push(f"private/{unique}", new_image(User="7", Env=["A=1"], Cmd=["a"]))
    found, refused = api("locateImages", body={"images": [name, "Bad"]})["locations"]
    assert found == {"name": f"{name}:latest", "registry": registry.host}
    assert_refused(refused["error"], "Bad")
    assert_refused(api("locateImages", body={"images": ["a"] * 1001}), "1000")
    request = {"image": name, "credentials": {registry.host: {"username": USER, "password": PASSWORD}}}
    progress, _, pulled = api("pullImage", body=request)
    validate(request, SCHEMAS["PullRequest"])
    validate(json.loads(progress.splitlines()[-1]), SCHEMAS["PullProgress"])
    validate(pulled, SCHEMAS["Pulled"])
    assert (pulled["is_new"], api("pullImage", body=request)[-1]) == (True, pulled | {"is_new": False})
    api("collectGarbage", dry_run="true")


def use_environments(api, id, registry, unique):
    (fork,) = api("forkSandbox", id, {"job": f"{unique}-fork"})["sandboxes"]
    assert fork["forked_from"] == id
    api("stopSandbox", fork["id"])
    packed = api("packSandbox", id, {"name": f"{unique}:packed", "exclude": ["/d"]})
    assert [each["path"] for each in packed["left_out"]] == ["/d"]
    request = {"dockerfile": f"FROM {unique}:packed\nCOPY f /root/.netrc\nRUN echo ran", "names": [unique]}
    validate(request, SCHEMAS["BuildRequest"])
    assert api("buildImage", body=json.dumps(request | {"dry_run": True}).encode())[-1] == {
        "bases": [f"{unique}:packed"]
    }
    steps, output, end = api(
        "buildImage", body=json.dumps(request).encode() + b"\n" + tar_of(member("f", b"f"))
    )
    for step in steps.splitlines():
        validate(json.loads(step), SCHEMAS["BuildStep"])
    assert (output, end) == (b"ran\n", {"image": api("inspectImage", unique)})
    assert [each["kind"] for each in api("checkImage", body={"image": unique})["findings"]] == ["credentials"]
    archive = api("exportImage", body={"image": unique})
    assert api("exportImage", body={"image": unique}, accept=STREAM) == (archive, b"", {})
    assert list(api("pushImage", body={"image": unique, "destination": f"{registry.host}/{unique}"})[-1]) == [
        "digest"
    ]


def use_fncall(api):
    call = {"image": DEBIAN, "code": "print(input())", "fetch_files": ["main.py", "none"]}
    result = api("runFnCall", body=call | {"stdin": "aGk="})
    assert (result["stdout"], list(result["files"]), list(result["unfetched"])) == (
        "aGkK",
        ["main.py"],
        ["none"],
    )
    lines, _, end = api("runFnCallBatch", body=call | {"cases": [{"stdin": "aGk="}, {}]})
    results = sorted(map(json.loads, lines.splitlines()), key=lambda each: each["index"])
    for each in results:
        validate(each, SCHEMAS["FnCallResult"])
    assert ([each["exit_code"] for each in results], end) == ([0, 1], {})
    assert any(pool["warm"] for pool in api("inspectFnCall")["pools"])
    assert api("runCode", body={"language": "python", "code": ""})["status"] == "SandboxError"
    assert "language" in api("runCode", body={"code": ""})["detail"]
    assert api("ping") == "pong"


def use_projects(api, id, path):
    assert api("createProject", body={"path": path, "max_gpus": 0.5}) == api("inspectProject", path)
    assert api("listProjects", path=path)["projects"] == [
        api("setProjectQuota", path, {"max_sandboxes": "unlimited"})
    ]
    assert api("createPrincipal", path, {"name": "ann"}) == api("listPrincipals", path)["principals"][0]
    assert api("setPrincipalQuota", path, {"max_cpu_cores": 2}, part="ann")["quota"]["max_cpu_cores"] == 2
    assert [api("grant", path, {"principal": "ann", "rights": ["*"]})] == api("listGrants", path)["grants"]
    assert api("shareImage", body={"image": BUSYBOX, "to": path}) in api("listShares", "/")["shares"]
    token = api("createToken", path, {"principal": "ann"})
    caller = api("whoAmI", headers={"Authorization": f"Bearer {token['secret']}"})
    assert [caller["token"]] == api("listTokens", path)["tokens"] == [token | {"secret": None}]
    assert api("renewToken", token["id"], {"rotate": True})["secret"] != token["secret"]
    assert api("inspectSandbox", id)["job"] in [each["job"] for each in api("reportUsage", "-")["jobs"]]
    assert api("revokeToken", token["id"])["tokens"] == 1
    api("unshareImage", body={"image": BUSYBOX, "to": path})
    api("withdrawGrant", path, {"principal": "ann"})
    api("removePrincipal", path, part="ann")
    assert api("readHistory", path, limit=1)["calls"][0]["action"] == "principal.remove"
    for case in past_the_bounds(SCHEMAS["TokenRequest"]["properties"]):
        name, value = case.values
        assert_refused(api("createToken", path, {name: value}), name)
    assert api("removeProject", path)["path"] == path


def use_log(api, id):
    command = {"command": "echo $RANDOM$RANDOM; printf '\\377' >&2"}
    assert api("exec", id, command, key="once") == api("exec", id, command | {"key": "once"})
    for _ in range(2):
        api("stat", id, headers={"Dsec-Call": "one call"}, path="/none")
    lines = api("readLog", id)
    assert api("readLog", id, accept=STREAM) == (lines, b"", {})
    first, *_, keyed, tried = entries_of(lines)
    assert (first["operation"], keyed["key"], tried["error"]["code"]) == ("create", "once", "file_error")
    gap = tried | {"dropped": {"arguments": 1}}
    log = "\n".join(map(json.dumps, (first, keyed, tried, gap))).encode()
    replay = api("replayLog", id, log, all="true")
    assert (replay["replayed"], replay["passed_over"]) == (2, 1)
    assert [(each["number"], each["field"]) for each in replay["differences"]] == [
        (2, "stdout"),
        (4, "dropped"),
    ]


def use_rollouts(api, job):
    report = {"reward": 0.5, "info": [1], "error": {"code": "own", "message": "m", "fault": "sandbox"}}
    validate(report, SCHEMAS["Report"])
    reporting = f"wget -SqO- --post-data '{json.dumps(report)}' $DSEC_ENDPOINT/v1/report"
    asking = "wget -qO- --post-data hello $DSEC_MODEL_URL/next"
    rollouts = [
        rollout("a/graded", asking, verify={"command": "true", "keep": ["/tmp"]}, labels={"a": "b"}),
        dict.fromkeys(SCHEMAS["Rollout"]["properties"]) | rollout("failing", "true", run={"argv": ["none"]}),
        rollout("reporting", reporting, worker={"container_image": BUSYBOX}),
        rollout("slow", "sleep 600"),
    ]
    for each in rollouts:
        validate(each, SCHEMAS["Rollout"])

    def submit():
        return [each["state"] for each in api("submitRollouts", job, {"rollouts": rollouts})["rollouts"]]

    assert submit() == ["queued"] * 4
    with api.node.client() as client, client.job(job).attach(shout, policy_version=7):
        eventually(lambda: [each["name"] for each in api("listRollouts", job)["rollouts"]] == ["slow"], 60)
        info = api("inspectJob", job)
        assert (info["has_trainer"], info["policy_version"], info["results"]) == (True, "7", 3)
        assert info in api("listJobs")["jobs"]
    page = api("readResults", job)
    graded, failed, reported = sorted(page["results"], key=lambda each: each["name"])
    assert (graded["reward"], graded["verdict"]["exit_code"], graded["policy_versions"]) == (1, 0, ["7"])
    assert (failed["status"], page["left"]) == ("failed", 1)
    assert (reported["reward"], reported["info"], reported["error"]["code"]) == (0.5, [1], "worker_failed")
    assert b"HTTP/1.1 204" in base64.b64decode(reported["run"]["stderr"])
    api.succeeded.add("report")  # Only a worker can make this call.

    lines = api("readTrajectory", job, part="a%2Fgraded")
    assert api("readTrajectory", job, part="a%2Fgraded", accept=STREAM) == (lines, b"", {})
    assert [each["operation"] for each in entries_of(lines)] == ["model_call", "create", "exec", "verify"]
    assert api("cancelRollouts", job, {"names": ["slow", "failing"]}) == {"cancelled": ["slow"]}
    (cancelled,) = api("readResults", job, cursor=page["cursor"], wait=60)["results"]
    assert (cancelled["status"], cancelled["reason"]) == ("cancelled", "a client cancelled it")

    for lease in ("old", "new"):
        api("attachTrainer", job, headers={"Upgrade": "tcp"}, lease=lease)
    names = {"names": [each["name"] for each in rollouts]}
    assert api("acknowledgeResults", job, names, headers={"Dsec-Lease": "other,old"})["code"] == "lease_lost"
    assert submit() == ["finished"] * 4
    api("acknowledgeResults", job, names, headers={"Dsec-Lease": "new"})
    assert submit() == ["acknowledged"] * 4


def test_every_operation_answers_as_documented(api, registry, unique):
    assert api("health")["version"] == SPEC["info"]["version"] == libdsec.__version__
    assert set(api("inspectCache").values()) == {0}
    name = f"team/{unique}:v1"
    image = api("importImage", body=tar_of(member("f", b"layer")), name=name, at="/w")
    assert api("inspectImage", name) == image
    assert image in api("listImages")["images"]
    use_registry(api, registry, unique)

    request = dict.fromkeys(SCHEMAS["SandboxRequest"]["properties"]) | {"container_image": BUSYBOX}
    created = api("createSandbox", body=request | {"workspace": name, "job": unique, "labels": {"a": "b"}})
    for field, schema in SCHEMAS["SandboxRequest"]["properties"].items():
        if "default" in schema and field in created:
            assert created[field] == schema["default"]
    id = created["id"]
    assert api("inspectSandbox", id)["usage"] is not None
    assert [sandbox["id"] for sandbox in api("listSandboxes", job=unique, label=["a=b"])["sandboxes"]] == [id]

    command = "cat; cat /w/f >&2; exit 3"
    result = api("exec", id, {"command": command, "stdin": base64.b64encode(b"\xff\0").decode()})
    assert [base64.b64decode(result[name]) for name in ("stdout", "stderr")] == [b"\xff\0", b"layer"]
    stdout, stderr, end = api("execStream", id, json.dumps({"command": command}).encode() + b"\n\xff\n")
    validate(end, SCHEMAS["Exit"])
    assert (stdout, stderr, end["exit_code"], result["exit_code"]) == (b"\xff\n", b"layer", 3, 3)
    assert api("exec", id, {"argv": ["seq", "9"], "max_output": 2})["truncated"]

    use_processes(api, id)
    use_ports(api, id)
    use_fncall(api)
    use_projects(api, id, unique)

    big = bytes(range(256)) * 10_000
    api("writeFile", id, big, path="/d/big", mode="600", user="0:34")
    assert api("stat", id, path="/d/big")["mode"] == 0o600
    assert api("readFile", id, path="/d/big") == big
    assert api("readFile", id, accept=STREAM, path="/d/big") == (big, b"", {})
    api("lendFile", id, headers={"Upgrade": "tcp"}, path="/d/big")
    api("uploadTree", id, tar_of(member("small", b"x")), path="/d")
    assert [entry["name"] for entry in api("listDir", id, path="/d")["entries"]] == ["big", "small"]
    for path, names in [("/d", [".", "big", "small"]), ("/d/big", ["big"])]:
        tar = api("downloadTree", id, path=path)
        assert api("downloadTree", id, accept=STREAM, path=path) == (tar, b"", {})
        with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
            assert [name.removeprefix("./") for name in archive.getnames()] == names

    use_environments(api, id, registry, unique)
    assert api("removeImage", name) == image
    assert api("setNetworkRules", id, {"network_rules": {"*": False}})["network_rules"] == {"*": False}
    api("exec", id, {"command": "getent hosts a.test || nslookup a.test"})
    assert api("listNetworkRefusals", id)["refusals"][0]["host"] == "a.test"
    assert api("auditSandbox", id)["events"][0]["subject"] == "a.test"
    api("writeFile", id, b"", path="/d/conftest.py")
    verdict = api("verifySandbox", id, {"command": "ls /d > /r", "keep": ["/d"], "fetch": ["/r", "/none"]})
    assert (len(verdict["steering"]), list(verdict["files"]), list(verdict["unfetched"])) == (
        1,
        ["/r"],
        ["/none"],
    )
    use_log(api, id)
    use_rollouts(api, f"{unique}/rollouts")
    assert api("pauseSandbox", id)["state"] == api("pauseJob", unique)["sandboxes"][0]["state"] == "paused"
    assert api("resumeJob", unique)["sandboxes"][0]["state"] == api("resumeSandbox", id)["state"] == "running"
    assert api("stopJob", unique)["sandboxes"] == [api("stopSandbox", id)]
    assert len(api("listSandboxes", job=unique, all="true")["sandboxes"]) == 1
    assert {"pause", "resume"} < {entry["operation"] for entry in entries_of(api("readLog", id))}
    assert api.succeeded == set(OPERATIONS) - {"readConsole", "takeScreenshot", "giveInput"} - set(
        OF_A_CLUSTER
    )


@pytest.mark.parametrize(("operation_id", "body"), OF_A_CLUSTER.items())
def test_a_single_node_has_no_cluster(api, shared_sandbox, operation_id, body):
    assert api(operation_id, shared_sandbox.id, body)["code"] == "unsupported"


@needs_x86
def test_so_does_that_of_a_vm(vm_node):
    api = Api(vm_node)
    id = api("createSandbox", body={"backend": "microvm", "container_image": DEBIAN} | SMALL)["id"]
    api("exec", id, {"command": "printf '<0>bad \\377 byte\\n' > /dev/kmsg; sleep 1"})
    assert "bad \ufffd byte" in api("readConsole", id)["text"]
    assert api("exec", id, {"command": "echo c > /proc/sysrq-trigger"})["code"] == "sandbox_crashed"
    eventually(lambda: api("inspectSandbox", id)["end_reason"] == "crashed")


@needs_x86
def test_and_that_of_a_full_vm(vm_node):
    api = Api(vm_node)
    assert api("importImage", body=boot_sector(), name="tiny", disk="true")["kind"] == "disk"
    request = {"backend": "fullvm", "disk_image": "tiny", "agent": False} | SMALL
    id = api("createSandbox", body=request)["id"]
    assert api("takeScreenshot", id).startswith(b"\x89PNG")
    for _ in range(2):
        assert api("giveInput", id, {"action": "type", "text": "once", "id": "same"}) is None
    assert api("readConsole", id)["text"].endswith(": once")
    for case in past_the_bounds(SCHEMAS["Input"]["properties"]):
        name, value = case.values
        action = {"text": "type", "count": "click", "button": "click", "to_x": "drag", "to_y": "drag"}.get(
            name, "scroll"
        )
        places = (
            {}
            if action == "type"
            else {"x": 1, "y": 1} | ({"to_x": 1, "to_y": 1} if action == "drag" else {})
        )
        assert_refused(api("giveInput", id, {"action": action} | places | {name: value}), name)
    assert api("createSandbox", body=request | {"agent": True, "boot_timeout": 0.1})["code"] == "boot_failed"


@pytest.mark.parametrize(("name", "value"), list(past_the_bounds(SCHEMAS["FullVmRequest"]["properties"])))
def test_the_bounds_of_a_full_vm_hold(api, name, value):
    assert_refused(api("createSandbox", body={"backend": "fullvm", "disk_image": "a", name: value}), name)


@pytest.mark.parametrize(("name", "value"), list(past_the_bounds(SCHEMAS["SandboxRequest"]["properties"])))
def test_the_bounds_of_a_sandbox_hold(api, name, value):
    reply = api("createSandbox", body={"container_image": BUSYBOX, name: value})
    assert_refused(reply, name, ("invalid_argument", "limit_exceeded", "unsupported"))


@pytest.mark.parametrize(("name", "value"), list(past_the_bounds(SCHEMAS["PullRequest"]["properties"])))
def test_the_bounds_of_a_pull_hold(api, name, value):
    assert_refused(api("pullImage", body={"image": "127.0.0.1:1/a", name: value}), name)


@pytest.mark.parametrize(("name", "value"), list(past_the_bounds(SCHEMAS["VerifyRequest"]["properties"])))
def test_the_bounds_of_a_grading_hold(api, shared_sandbox, name, value):
    body = {"keep": ["/tmp"]} | ({} if name == "argv" else {"command": "true"}) | {name: value}
    assert_refused(api("verifySandbox", shared_sandbox.id, body), name)


@pytest.mark.parametrize(
    ("name", "value"),
    list(past_the_bounds(SCHEMAS["FnCall"]["properties"] | SCHEMAS["FnCallCase"]["properties"])),
)
def test_the_bounds_of_a_call_hold(api, name, value):
    assert_refused(api("runFnCall", body={"image": DEBIAN, "code": "", name: value}), name)


def test_the_bounds_of_a_job_hold(api, unique):
    properties = SCHEMAS["Rollout"]["properties"]
    for name, value in (case.values for case in past_the_bounds(properties)):
        assert_refused(
            api("submitRollouts", unique, {"rollouts": [rollout("a", "true") | {name: value}]}), name
        )
    for name, value in (case.values for case in past_the_bounds(properties["run"]["properties"])):
        run = ({} if name == "argv" else {"command": "true"}) | {name: value}
        assert_refused(api("submitRollouts", unique, {"rollouts": [rollout("a", "true", run=run)]}), name)
    assert_refused(api("submitRollouts", unique, {"rollouts": [rollout("a", "true")] * 1025}), "1024")
    for name, value in (case.values for case in past_the_bounds(SCHEMAS["RolloutNames"]["properties"])):
        for operation_id in ("cancelRollouts", "acknowledgeResults"):
            assert_refused(api(operation_id, unique, {name: value}), name)
    for operation_id, query in (("attachTrainer", {"lease": "a"}), ("readResults", {})):
        parameters = {each["name"]: each["schema"] for each in OPERATIONS[operation_id][2]["parameters"]}
        typed = {
            name: schema for name, schema in parameters.items() if schema.get("type") in ("number", "boolean")
        }
        for name, value in (case.values for case in past_the_bounds(typed)):
            assert_refused(
                api(operation_id, unique, headers={"Upgrade": "tcp"}, **query, **{name: value}), name
            )
    assert unique not in [job["name"] for job in api("listJobs")["jobs"]]


def test_the_largest_documented_values_are_accepted(api):
    properties = SCHEMAS["SandboxRequest"]["properties"]
    largest = {name: schema["maximum"] for name, schema in properties.items() if "maximum" in schema}
    created = api("createSandbox", body=largest | {"container_image": BUSYBOX, "job": "j" * 256})
    assert created.get("state") == "running", created
    command = {"command": "#" * 4 * MIB, "timeout": SCHEMAS["Command"]["properties"]["timeout"]["maximum"]}
    assert api("exec", created["id"], command).get("outcome") == "exited"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            case
            for schema in (SCHEMAS["Setting"], SCHEMAS["Command"], SCHEMAS["AwaitedCommand"], EXEC_SCHEMA)
            for case in past_the_bounds(schema["properties"])
        ),
        pytest.param("id", "../x", id="id with a slash"),
        pytest.param("command", "#" * (4 * MIB + 1), id="command too long"),
        pytest.param("command", None, id="neither command nor argv"),
        pytest.param("stdin", "not base64!", id="stdin not base64"),
        pytest.param("unknown", 1, id="unknown field"),
    ],
)
def test_the_bounds_of_a_command_hold(api, shared_sandbox, name, value):
    body = {name: value} if name == "argv" else {"command": "true", name: value}
    assert_refused(api("exec", shared_sandbox.id, body), name)


@pytest.mark.parametrize(("name", "value"), list(past_the_bounds(SCHEMAS["PortRequest"]["properties"])))
def test_the_bounds_of_a_request_to_a_port_hold(api, shared_sandbox, name, value):
    assert_refused(api("request", shared_sandbox.id, {"method": "GET", "path": "/", name: value}), name)


@pytest.mark.parametrize("operation_id", OPERATIONS)
def test_every_operation_refuses_an_unknown_parameter(api, shared_sandbox, operation_id):
    assert_refused(api(operation_id, shared_sandbox.id, surprise="1"), "surprise")


def test_just_the_documented_operations_take_a_key(api, shared_sandbox):
    for operation_id, (_, _, operation) in OPERATIONS.items():
        naming = "key is empty" if KEY in operation.get("parameters", ()) else "unknown query parameter 'key'"
        assert naming in api(operation_id, shared_sandbox.id, key="")["message"], operation_id


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b'{"command": "\xff"}',
        b"[" * 100_000,
        b'{"command": "true", "argv": ["true"]}',
    ],
    ids=lambda body: ascii(body[:20]),
)
@pytest.mark.parametrize("operation_id", ["createSandbox", "exec", "execStream"])
def test_a_malformed_body_is_refused(api, shared_sandbox, operation_id, body):
    assert_refused(api(operation_id, shared_sandbox.id, body + b"\n"), "")


@pytest.mark.parametrize("operation_id", ["createSandbox", "exec", "execStream"])
def test_json_past_8_mib_is_refused(api, shared_sandbox, operation_id):
    assert_refused(api(operation_id, shared_sandbox.id, b" " * 8 * MIB + b"{}\n"), "", ["limit_exceeded"])


def test_bad_parameters_routes_and_methods_get_errors(node, api, shared_sandbox):
    assert_refused(api("stat", shared_sandbox.id), "path")
    assert_refused(api("writeFile", shared_sandbox.id, b"", path="/tmp/f", mode="9"), "mode")
    assert_refused(api("listSandboxes", all="perhaps"), "all")
    assert_refused(api("listSandboxes", label="no-value"), "label")
    assert_refused(
        api("uploadTree", shared_sandbox.id, tar_of(member("../t")), path="/tmp"), "../t", ["invalid_archive"]
    )
    for method, target, status, code in [
        ("GET", "/v1/never", 404, "route_not_found"),
        ("PATCH", "/v1/sandboxes", 405, "method_not_allowed"),
        ("GET", "/v1/sandboxes/never", 404, "sandbox_not_found"),
        ("GET", "/v1/sandboxes?job=%zz", 400, "invalid_argument"),
    ]:
        reply = node.request(method, target)
        validate(reply.json(), SCHEMAS["Error"])
        assert (reply.status, reply.json()["code"]) == (status, code)
