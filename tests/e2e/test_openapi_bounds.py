"""Requests just outside what docs/openapi.yaml allows are refused, by name."""

import pytest

from openapi import (
    EXEC_SCHEMA,
    KEY,
    OPERATIONS,
    SCHEMAS,
    Api,
    assert_refused,
    past_the_bounds,
    rollout,
    validate,
)
from support import BUSYBOX, DEBIAN, MIB
from tars import member, tar_of


@pytest.fixture
def api(node):
    return Api(node)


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
