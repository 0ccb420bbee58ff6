"""Holds the server to docs/openapi.yaml, without the SDK."""

import base64
import dataclasses
import io
import json
import tarfile

import openapi_spec_validator
import pytest

import libdsec
from full_vms import boot_sector
from microvms import SMALL, needs_x86
from openapi import (
    OPERATIONS,
    SCHEMAS,
    SPEC,
    STREAM,
    Api,
    assert_refused,
    past_the_bounds,
    rollout,
    validate,
)
from pulling import new_image
from registry import PASSWORD, USER
from rolling import shout
from support import BUSYBOX, DEBIAN, eventually
from tars import member, tar_of

OF_A_CLUSTER = dict.fromkeys(("listNodes", "undrainNode", "forgetNode", "getUse")) | {
    "drainNode": {},
    "moveSandbox": {},
    "fillBurstStore": {"size_mb": 1},
}


@pytest.fixture
def api(node):
    return Api(node)


def entries_of(lines):
    entries = [json.loads(line) for line in lines.splitlines()]
    for entry in entries:
        validate(entry, SCHEMAS["LogEntry"])
    return entries


def test_the_file_is_valid_openapi():
    openapi_spec_validator.validate(SPEC)


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("Sandbox", libdsec.SandboxInfo),
        ("Machine", libdsec.Machine),
        ("Start", libdsec.StartInfo),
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


def use_course(api):
    id = api("createSandbox", body={"container_image": BUSYBOX, "stops_with_main": True})["id"]
    api("putNote", id, {"text": "a"})
    assert api("setDeadline", id, {"lifetime": 600})["notes"] == {"1": "a"}
    assert api("readNote", id) == api("removeNote", id) == {"text": "a"}
    process = api("startMain", id, {"command": "echo up; read x"})["main"]["process"]
    eventually(lambda: api("readMain", id, follow="false")[2] == b"up\n")
    api("writeStdin", id, b"\n", part=process)
    assert api("awaitMain", id, until="gone")["main"]["exit"]["exit_code"] == 0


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


def use_monitoring(api, id, image):
    assert api("getStatus")["nodes"][0]["figures"]["sandboxes"]["running"] > 0
    assert b"dsec_sandboxes{" in api("getMetrics")
    assert len(api("listMetricsTargets")) == 1
    assert api("searchSandboxes", text=id, state="all", order="cpu")["matches"] == 1
    assert "/d/big" in [each["path"] for each in api("listChanges", id)["changes"]]
    assert len(api("measureImage", image)["nodes"][0]["layers"]) == 1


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
    use_course(api)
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
    api("watch", id, path="/d", recursive="true")
    assert api("makeDir", id, path="/d/e", owner="34") == {"changed": True}
    api("rename", id, path="/d/e", to="/d/f")
    assert api("remove", id, path="/d/f") == {"changed": True}
    assert len(api("takeEvents", id, timeout=1)["events"]) == 4
    api("unwatch", id)

    use_monitoring(api, id, name)
    use_environments(api, id, registry, unique)
    assert api("nameImage", name, name=f"{unique}:second")["digest"] == image["digest"]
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
