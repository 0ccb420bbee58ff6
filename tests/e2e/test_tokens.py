"""Tokens: how they are kept, narrowed and ended."""

import socket
import time
from contextlib import suppress

import pytest

from libdsec import DSecFnCallArgs
from nodes import after_mounting
from support import BUSYBOX, eventually, fails, raw_request, read_to_end, sh, sleepers, within
from tenants import Tenants, start


@pytest.mark.alone_only("a cluster has them in etcd")
def test_tokens_are_stored_hashed_and_outlive_the_node(own_node):
    with Tenants(own_node, "lab") as tenants:
        projects = tenants.admin.projects
        kept, revoked = projects.create_token("lab", note="ours"), projects.create_token("lab")
        projects.revoke_token(revoked.id)
        with fails("invalid_argument", naming="no token's id") as caught:
            projects.revoke_token(kept.secret)
        assert kept.secret not in caught.value.message + repr(kept)
        own_node.restart()
        assert tenants.client(kept, "https").whoami().token.note == "ours"
        with fails("unauthenticated", naming="revoked"):
            tenants.client(revoked).list()
        assert {token.secret for token in projects.tokens()} == {None}
        stored = b"".join(path.read_bytes() for path in own_node.data_dir.glob("iam.db*"))
        assert kept.id.encode() in stored
        assert kept.secret[5:].encode() not in stored + own_node.log.encode()
        assert (own_node.data_dir / "iam.db").stat().st_mode & 0o077 == 0


def test_a_token_for_some_operations(tenants):
    manager = tenants.add("a")
    sandbox = start(manager)
    reader = tenants.narrowed(manager, rights=["sandbox.read", "Sandbox.Download"])
    assert [info.id for info in reader.list()] == [sandbox.id]
    assert reader.attach(sandbox.id).stat("/bin/sh").size > 0
    with fails("permission_denied", naming="the right sandbox.exec on the sandbox"):
        reader.attach(sandbox.id).run_shell("true")
    with fails("permission_denied", naming="sandbox.upload"):
        reader.attach(sandbox.id).write_file("/f", bytes(9 << 20))
    with fails("invalid_argument", naming="no right 'sandbox.fly'"):
        manager.projects.create_token(rights=["sandbox.fly"])

    offline = tenants.narrowed(manager, rights=["sandbox.create", "sandbox.verify", "image.read"])
    closed = start(offline, network_rules={"*": False})
    with fails("permission_denied", naming="sandbox.network"):
        start(offline, network_rules={"*": True})
    with fails("permission_denied", naming="sandbox.network"):
        closed.verify("true", keep=["/w"], network_rules={"*": True})


def test_a_token_for_one_job(tenants):
    manager = tenants.add("a")
    other = start(manager, job="other")
    trainer = tenants.narrowed(manager, job="mine")
    sandbox = start(trainer)
    assert [(info.id, info.job) for info in trainer.list()] == [(sandbox.id, "mine")]
    assert sh(sandbox.fork()[0], "echo hi") == "hi\n"
    for refused in (
        lambda: start(trainer, job="other"),
        lambda: sandbox.fork(job="other"),
        lambda: trainer.job("other").stop(),
        lambda: trainer.run_fncall(DSecFnCallArgs(code="", image=BUSYBOX, job="other")),
        lambda: tenants.narrowed(
            manager, job="mine", rights=["sandbox.*", "token.create"]
        ).projects.create_token(job="other", rights=["sandbox.exec"]),
    ):
        with fails("permission_denied", naming="only for the job 'mine'"):
            refused()
    with fails("sandbox_not_found"):
        trainer.attach(other.id)
    with fails("permission_denied", naming="image.write"):
        sandbox.pack_diff("mine")
    with fails("invalid_argument", naming="project.*"):
        manager.projects.create_token(job="mine", rights=["project.*"])
    assert len(trainer.job("mine").stop()) == 2


def test_a_token_for_some_sandboxes(tenants):
    manager = tenants.add("a")
    mine, other = start(manager, job="j"), start(manager, job="j")
    agent = tenants.narrowed(
        tenants.narrowed(manager, job="j", rights=["sandbox.*", "token.create"]), sandboxes=[mine.id]
    )
    assert [info.id for info in agent.list()] == [mine.id]
    handle = agent.attach(mine.id)
    assert sh(handle, "echo hi") == "hi\n"
    with fails("sandbox_not_found"):
        agent.attach(other.id)
    for refused in (
        lambda: start(agent),
        handle.fork,
        lambda: handle.verify("true", keep=["/w"]),
        lambda: handle.set_network_rules({"*": True}),
        agent.job("j").stop,
        agent.projects.create_token,
    ):
        with fails("permission_denied"):
            refused()
    with fails("invalid_argument", naming="sandboxes is empty"):
        manager.projects.create_token(sandboxes=[])
    with fails("sandbox_not_found"):
        tenants.add("b").projects.create_token(sandboxes=[mine.id])


def test_a_token_lasts_no_longer_than_its_maker_unless_that_is_renewed(tenants):
    projects = tenants.admin.projects
    maker = projects.create_token(tenants.top, expires_in=100)
    client = tenants.client(maker)
    with fails("permission_denied", naming="outlast"):
        client.projects.create_token(expires_in=200)
    made = client.projects.create_token()
    assert (made.expires_at, made.made_by) == (maker.expires_at, maker.id)
    with fails("permission_denied", naming="renewed by the one that made it"):
        client.projects.renew_token(maker.id)

    projects.renew_token(maker.id, expires_in=0.01)
    time.sleep(0.02)
    with fails("unauthenticated", naming="expired at"):
        tenants.client(made).list()
    ends_at = projects.renew_token(maker.id, expires_in=500).expires_at
    rotated = projects.renew_token(maker.id, rotate=True)
    assert rotated.expires_at == ends_at < projects.renew_token(maker.id).expires_at < ends_at + 60
    assert f"refusing calls with {made.id}: this token expired" in tenants.node.entrance_log
    assert tenants.client(made).list() == tenants.client(rotated).list() == []
    with fails("unauthenticated"):
        client.list()


def end_by_revoking(tenants, token):
    tenants.admin.projects.revoke_token(token.id)


def end_by_revoking_its_maker(tenants, token):
    tenants.admin.projects.revoke_token(token.made_by)


def end_by_expiry(tenants, token):
    tenants.admin.projects.renew_token(token.id, expires_in=0.3)


def end_by_rotating(tenants, token):
    tenants.admin.projects.renew_token(token.id, rotate=True)


def end_by_withdrawing(tenants, token):
    tenants.admin.projects.withdraw(token.project, "ann", ["sandbox.exec", "sandbox.upload"])


@pytest.mark.parametrize("over", ["unix", "https"])
@pytest.mark.parametrize(
    "end", [end_by_revoking, end_by_revoking_its_maker, end_by_expiry, end_by_rotating, end_by_withdrawing]
)
def test_a_tokens_end_ends_its_open_streams(tenants, threads, over, end):
    manager = tenants.add("a")
    tenants.member(manager, "ann", ["*"])
    token = manager.projects.create_token(principal="ann")
    own = tenants.admin.attach(start(manager).id)
    sandbox = tenants.client(token, over, reconnect_timeout=0).attach(own.id)
    sh(sandbox, "nc -ll -p 80 -e cat >/dev/null 2>&1 &")
    sandbox.wait_for_port(80)
    process = sandbox.spawn("sleep 999")
    calls = [threads.submit(sandbox.run_shell, "sleep 999"), threads.submit(list, process.stream())]
    bystander = threads.submit(own.run_shell, "until [ -e /go ]; do usleep 20000; done")

    def begin(method, target, *body, **headers):
        connection = tenants.enter_context(tenants.node.connect(over))
        connection.sendall(
            raw_request(method, f"/v1/sandboxes/{own.id}/{target}", *body, token=token.secret, **headers)
        )
        return connection

    upload = begin("PUT", "file?path=/f", b"half", size=8)
    unread = begin("POST", "exec/stream", b'{"command": "yes"}\n', Connection="close")
    tunnel = begin("GET", "ports/80/tunnel", Upgrade="tcp")
    assert b" 101 " in tunnel.recv(1000)
    eventually(lambda: sleepers(own) == 2 and own.run_shell("pidof yes").exit_code == 0)

    end(tenants, token)
    code = "permission_denied" if end is end_by_withdrawing else "unauthenticated"
    with within(10):
        for call in calls:
            with fails(code):
                call.result()
        assert code.encode() in read_to_end(upload)
        for connection in (unread, tunnel):
            try:
                read_to_end(connection)
            except OSError as error:
                assert not isinstance(error, TimeoutError)  # noqa: PT017
    own.write_file("/go", "")
    assert bystander.result().exit_code == 0


def test_a_forwarded_socket_ends_with_its_token(tenants):
    token = tenants.admin.projects.create_token(tenants.top)
    sandbox = start(tenants.client(token))
    sh(sandbox, "nc -ll -p 80 -e cat >/dev/null 2>&1 &")
    sandbox.wait_for_port(80)
    with (
        sandbox.forward(80) as forward,
        socket.create_connection((forward.host, forward.port), 30) as connection,
    ):
        connection.sendall(b"hi")
        assert connection.recv(2) == b"hi"
        tenants.admin.projects.revoke_token(token.id)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)


@pytest.mark.alone_only("a cluster has them in etcd")
def test_a_token_is_revoked_on_a_full_disk_too(new_node):
    node = new_node(start=False)
    node.data_dir.mkdir()
    node.wrapper = after_mounting("-t", "tmpfs", "-o", "size=16m", "tmpfs", node.data_dir)
    with node.start().client() as admin:
        token = admin.projects.create_token("/")
        with suppress(OSError):
            (node.data_view / "filler").write_bytes(bytes(16 << 20))
        with fails("disk_full", naming="it is in force", fault="platform"):
            admin.projects.revoke_token(token.id)
        with node.client(token=token.secret) as client, fails("unauthenticated", naming="revoked"):
            client.list()
        (node.data_view / "filler").unlink()
        admin.projects.revoke_token(token.id)
        assert admin.projects.history()[1].detail.startswith("tokens ended: 1")


@pytest.mark.one_node_only("it configures one")
def test_an_agent_manages_its_project_from_inside_a_sandbox(new_node, world):
    node = new_node(start=False, tcp="http", **world.node_options())
    port = node.address("http")[1]
    node.config += f"\n[network.services]\ndsec = '127.0.0.1:{port}'"
    node.start().import_busybox()
    with Tenants(node, "lab") as tenants:
        token = tenants.admin.projects.create_token("lab")
        sandbox = start(tenants.client(token), network_rules={"dsec": True}, env={"TOKEN": token.secret})
        post = f"""wget -qO- --post-data '{{"path": "lab/mine"}}' http://dsec.internal:{port}"""
        assert "401" in sandbox.run_shell(f"{post}/v1/projects").stderr
        assert '"lab/mine"' in sh(sandbox, f"{post}/t/$TOKEN/v1/projects")
