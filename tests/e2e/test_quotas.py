"""Quotas, and the usage that they go by."""

import asyncio
import math
import random
from contextlib import suppress
from dataclasses import astuple

import pytest

from full_vms import boot_sector, import_disk, run_fullvm, run_tiny
from libdsec import DSecClient, DSecContainerRunArgs, DSecError, DSecFnCallArgs
from microvms import needs_x86
from pulling import new_image
from support import BUSYBOX, MIB, eventually, fails, sh
from tars import member
from tenants import Tenants, import_into, lending, start


def used(client, path=None):
    return client.projects.usage(path).used


async def race(node, secrets, count, **fields):
    """Starts so many at once, by these tokens in turn. Each gives a sandbox or an error."""
    clients = [DSecClient(node.endpoint, token=secret) for secret in secrets]
    args = DSecContainerRunArgs(**{"container_image": BUSYBOX} | fields)
    try:
        creations = (clients[number % len(clients)].run_container(args) for number in range(count))
        return await asyncio.gather(*creations, return_exceptions=True)
    finally:
        for client in clients:
            await client.close()


def made(outcomes):
    assert {each.code for each in outcomes if isinstance(each, Exception)} <= {"quota_exceeded"}
    return {each.id for each in outcomes if not isinstance(each, Exception)}


@pytest.fixture
def lab(own_node):
    """A quota of 50, and tokens for two projects under it."""
    with Tenants(own_node, "lab") as tenants:
        projects = tenants.admin.projects
        projects.set_quota("lab", max_sandboxes=50)
        tenants.secrets = [projects.create_token(projects.create(f"lab/{name}").path).secret for name in "ab"]
        yield tenants


async def assert_room_for_just_50(lab):
    eventually(lambda: used(lab.admin, "lab").sandboxes == len(lab.admin.list()))
    eventually(lambda: all(info.state == "running" for info in lab.admin.list()))
    before = len(lab.admin.list())
    assert len(made(await race(lab.node, lab.secrets, 200))) == 50 - before
    assert used(lab.admin, "lab").sandboxes == len(lab.admin.list()) == len(lab.node.sandbox_dirs()) == 50


async def test_200_racing_creations_make_exactly_50(lab):
    await assert_room_for_just_50(lab)
    lab.admin.attach(lab.admin.list()[0].id).stop()
    assert len(made(await race(lab.node, lab.secrets, 20))) == 1


async def test_the_count_is_right_after_failures_and_cancellations(lab):
    for fields, code in [
        ({"container_image": "none"}, "image_not_found"),
        ({"init_user": "none"}, "unknown_user"),
    ]:
        codes = {each.code for each in await race(lab.node, lab.secrets, 100, **fields)}
        assert codes - {"quota_exceeded"} == {code}
        assert used(lab.admin, "lab").sandboxes == 0
    for seconds in (0.02, 0.05, 0.1):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(race(lab.node, lab.secrets, 100), seconds)
        lab.node.stop_sandboxes()
    with lab.node.client(token=lab.secrets[0]) as client, fails("deadline_exceeded", fault="platform"):
        start(client, timeout=1e-6)
    await assert_room_for_just_50(lab)


async def test_the_count_is_right_after_a_killed_daemon(lab):
    racing = asyncio.ensure_future(race(lab.node, lab.secrets, 200, job="j"))
    await asyncio.to_thread(eventually, lambda: len(lab.node.sandbox_dirs()) >= 10)
    await asyncio.to_thread(lab.node.restart)
    assert made(await racing) == {info.id for info in lab.admin.list()}
    assert len(lab.admin.list()) == 50
    before = lab.admin.projects.usage()
    lab.node.restart()
    assert lab.admin.projects.usage() == before
    with lab.node.client(token=lab.secrets[0]) as client:
        client.job("j").stop()
    await assert_room_for_just_50(lab)


def test_lowering_a_quota_stops_new_work_and_kills_nothing(tenants):
    manager, path = tenants.add("a"), tenants.path("a")
    sandboxes = [start(manager, workdir="/w", key=key) for key in "abc"]
    import_into(manager, "image", member("f", b"kept"))
    tenants.admin.projects.set_quota(path, max_sandboxes=1, max_stored_bytes=1)
    with fails("quota_exceeded", naming=f"project '{path}' has no room: max_sandboxes is 1, 3 in use"):
        start(manager)
    with fails("quota_exceeded", naming="max_stored_bytes"):
        import_into(manager, "more", member("f"))
    assert start(manager, workdir="/w", key="a").id == sandboxes[0].id
    assert [each.verify("true").exit_code for each in sandboxes] == [0] * 3
    assert manager.images.inspect("image").size_bytes > 0
    tenants.admin.projects.set_quota(path, max_sandboxes=math.inf)
    start(manager, workspace="image")


def test_a_refusal_from_above_tells_nothing_of_the_others(tenants):
    tenants.admin.projects.set_quota(tenants.top, max_memory_mb=1000)
    start(tenants.add("neighbour"), memory_limit_mb=777)
    with fails("quota_exceeded", naming="max_memory_mb is 1000") as caught:
        start(tenants.add("a"), memory_limit_mb=300)
    assert not any(word in caught.value.message for word in ("777", "223", "neighbour"))


def test_under_a_cpu_quota_every_sandbox_has_a_limit(tenants):
    manager = tenants.add("a", max_cpu_cores=1.3)
    assert start(manager, key="k").info().cpu_cores_limit == 1
    tenants.admin.projects.set_quota(tenants.path("a"), max_cpu_cores=0.5)
    start(manager, key="k")
    tenants.admin.projects.set_quota(tenants.path("a"), max_cpu_cores=1.3)
    for _ in range(3):
        start(manager, cpu_cores_limit=0.1)
    with fails("quota_exceeded", naming="max_cpu_cores is 1.3, 1.3 in use, and this needs 0.01"):
        start(manager, cpu_cores_limit=0.01)


@needs_x86
def test_a_full_vm_counts_with_the_memory_that_its_image_gives_it(vm_node, tmp_path):
    with Tenants(vm_node, "vms") as tenants:
        client = tenants.add("a", max_memory_mb=300)
        import_disk(client, tmp_path / "tiny", boot_sector())
        with run_tiny(client) as first:
            first.pack_diff("saved")
        run_fullvm(client, "saved").fork()
        with fails("quota_exceeded", naming="max_memory_mb is 300"):
            run_fullvm(client, "saved")
        assert (used(client).memory_mb, len(client.list())) == (256, 2)


def test_forks_and_builds_count(tenants):
    manager = tenants.add("a", max_sandboxes=3)
    source = start(manager)
    with fails("quota_exceeded", naming="needs 3"):
        source.fork(3)
    assert len(source.fork(2)) == len(manager.list()) - 1
    with fails("quota_exceeded", naming="max_sandboxes"):
        manager.images.build(None, "built", dockerfile_text="FROM busybox\nRUN true")


def test_with_no_room_a_sandbox_has_one_grader_at_a_time(tenants, threads):
    manager = tenants.add("a", max_sandboxes=1)
    sandbox = start(manager, workdir="/w")
    gradings = [threads.submit(sandbox.verify, "date +%s; sleep 1; date +%s") for _ in range(2)]
    (grader,) = eventually(lambda: manager.list(labels={"dsec.verify": sandbox.id}))
    with fails("invalid_argument", naming="a grader can't be graded"):
        manager.attach(grader.id).verify("true")
    first, second = sorted(list(map(int, each.result().stdout.split())) for each in gradings)
    assert first[1] <= second[0]
    sandbox.stop()
    start(manager)


def test_a_principals_quota_binds_those_that_it_gives_tokens_to(tenants):
    manager, path = tenants.add("a"), tenants.path("a")
    ann = tenants.member(manager, "ann", ["*"], max_sandboxes=2)
    agent = tenants.narrowed(ann, path=ann.projects.create(f"{path}/agent").path)
    start(ann, job="j", memory_limit_mb=100)
    start(agent, job="j", memory_limit_mb=200, cpu_cores_limit=0.5)
    for client in (ann, agent):
        with fails("quota_exceeded", naming=f"'ann@{path}' has no room"):
            start(client)
    with fails("permission_denied", naming="bound by the quota"):
        ann.projects.set_principal_quota(path, "ann", max_sandboxes=math.inf)
    start(manager, memory_limit_mb=400)

    usage = manager.projects.usage()
    assert astuple(usage.used) == (3, 2.5, 700, 0, 0)
    assert {each.path: each.used.memory_mb for each in usage.projects} == {path: 700, f"{path}/agent": 200}
    assert {(each.project, each.job): each.used.memory_mb for each in usage.jobs} == {
        (path, "j"): 100,
        (f"{path}/agent", "j"): 200,
    }
    assert {each.principal: (each.used.memory_mb, each.charged.memory_mb) for each in usage.principals} == {
        f"ann@{path}": (100, 300),
        f"manager@{path}": (400, 700),
        f"manager@{path}/agent": (200, 200),
    }
    assert [each.principal for each in agent.projects.usage().principals] == [f"manager@{path}/agent"]


def test_calls_wait_for_room(small_node, threads):
    with Tenants(small_node(), "lab") as tenants:
        client = tenants.add("a", max_memory_mb=100, max_sandboxes=1)

        def call(**fields):
            return client.run_fncall(
                DSecFnCallArgs(**{"language": "sh", "code": "echo hi", "memory_limit_mb": 64} | fields)
            )

        with fails("quota_exceeded", naming="max_memory_mb is 100"):
            call(memory_limit_mb=101)
        sandbox = start(client, memory_limit_mb=64)
        with fails("quota_exceeded", naming="max_memory_mb is 100, 64 in use"):
            call(queue_timeout=0.2)
        calls = [threads.submit(call) for _ in range(10)]
        eventually(lambda: tenants.admin.fncall_info().in_progress == 10)
        assert tenants.admin.run_fncall(DSecFnCallArgs(language="sh", code="true")).exit_code == 0
        sandbox.stop()
        assert [each.result().stdout for each in calls] == ["hi\n"] * 10
        assert astuple(used(client)) == (0,) * 5


@pytest.mark.parametrize("is_shared", [False, True], ids=["on the node", "in a store"])
def test_stored_bytes(new_node, directory_store, registry, threads, unique, is_shared):
    node = (directory_store.node if is_shared else new_node)(config=lending(registry))
    node.import_busybox()

    def filler(size):
        return member("f", random.randbytes(size))

    with Tenants(node, "lab") as tenants:
        manager = tenants.add("a", max_stored_bytes=8 * MIB)
        ann = tenants.member(manager, "ann", ["*"], max_stored_bytes=3 * MIB)
        same = filler(2 * MIB)
        size = import_into(ann, "one", same).size_bytes
        import_into(ann, "two", same)
        assert used(manager).stored_bytes == size
        node.restart()
        with fails("quota_exceeded", naming="ann@lab/a' has no room: max_stored_bytes"):
            import_into(ann, "two", filler(2 * MIB))
        assert ann.images.inspect("two").size_bytes == used(manager).stored_bytes == size

        with fails("quota_exceeded", naming="these files alone"):
            import_into(manager, "large", filler(9 * MIB))
        with fails("quota_exceeded", naming="these files alone"):
            import_into(manager, "disk", filler(9 * MIB), disk=True)
        with fails("quota_exceeded", naming="max_stored_bytes"):
            manager.images.pull(registry.push(unique, new_image(7 * MIB)))
        sandbox = start(manager)
        sh(sandbox, "head -c 6000000 /dev/urandom > /f")
        with fails("quota_exceeded", naming="max_stored_bytes"):
            sandbox.pack_diff("packed")

        imports = [threads.submit(import_into, manager, f"racer-{n}", filler(2 * MIB)) for n in range(8)]
        assert sum(not isinstance(each.exception(), DSecError) for each in imports) == 2
        for image in manager.images.list():
            if image.project != "/":
                manager.images.remove(image.name)
        assert used(manager).stored_bytes == 0
