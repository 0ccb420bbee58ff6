"""The step cache, builds side by side, and builds that are cut off."""

import asyncio
import os

import pytest

from building import Builder
from support import BUSYBOX, eventually

STEPS = """
    ARG V=1
    COPY a /a
    RUN cat /a /proc/sys/kernel/random/uuid >/first
    COPY b /b
    RUN echo $V >/second
    LABEL done=yes
"""


def building_sandboxes(client):
    return [info for info in client.list() if "dsec.build" in info.labels]


def test_a_change_runs_its_step_and_those_after_it_again(build):
    build.write({"a": "a", "b": "b"})
    first = build(STEPS)
    assert build.lines("running") == [3, 4, 5, 6]
    os.utime(build.context / "a", (0, 0))
    build.write({"unused": ""})
    assert build(STEPS, build_args={"http_proxy": "x", "UNUSED": "1"}).digest == first.digest
    assert build.lines("cached") == [3, 4, 5, 6]
    for change, expected in [
        (lambda: build.write({"b": "B"}), [5, 6]),
        (lambda: os.chmod(build.context / "b", 0o755), [5, 6]),
        (lambda: build.write({"a": "A"}), [3, 4, 5, 6]),
    ]:
        change()
        build(STEPS)
        assert build.lines("running") == expected
    build(STEPS, build_args={"V": "2"})
    assert (build.lines("running"), build.sh("cat /second")) == ([4, 5, 6], "2\n")
    before = build(STEPS)
    assert build(STEPS, cache=False).digest == build(STEPS).digest != before.digest


def test_a_linked_copy_and_the_steps_before_a_failure_stay_cached(build):
    build.write({"a": "a"})
    with pytest.raises(Exception, match="line 4"):
        build("RUN echo 1 >/1\nCOPY --link a /a\nRUN false")
    build("RUN echo 1 >/1\nRUN echo 2 >/2\nCOPY --link a /a")
    assert build.lines("running") == [3]


def test_many_builds_at_once_run_their_common_step_once(client, tmp_path, unique, threads):
    common = f"RUN sleep 1; cat /proc/sys/kernel/random/uuid >/common # {unique}\n"
    builders = [Builder(client, tmp_path / str(n), f"{unique}:{n}") for n in range(12)]
    list(threads.map(lambda each: each(f"{common}RUN echo {each.name} >/own"), builders))
    assert sum(2 in each.lines("running") for each in builders) == 1
    assert len({each.sh("cat /common") for each in builders}) == 1
    assert [each.sh("cat /own").strip() for each in builders] == [each.name for each in builders]


def test_steps_with_a_locked_cache_take_turns(client, tmp_path, unique, threads):
    step = f"RUN --mount=type=cache,target=/c,id={unique},sharing=locked mkdir /c/x; sleep .3; rmdir /c/x"
    builders = [Builder(client, tmp_path / str(n), f"{unique}:{n}") for n in range(4)]
    assert len(list(threads.map(lambda each: each(step, cache=False), builders))) == 4


async def test_a_build_that_waits_takes_over_from_one_that_is_cancelled(async_client, client, unique):
    text = f"FROM {BUSYBOX}\nRUN --mount=type=cache,target=/c,id={unique} ! mkdir /c/x || (echo; sleep 999)"
    began, waits = asyncio.Event(), asyncio.Event()

    def start(name, **callbacks):
        return asyncio.create_task(async_client.images.build(None, name, dockerfile_text=text, **callbacks))

    first = start(f"{unique}:1", on_output=lambda _: began.set())
    await began.wait()
    second = start(f"{unique}:2", on_step=lambda step: step.state == "waiting" and waits.set())
    await waits.wait()
    first.cancel()
    await asyncio.gather(first, return_exceptions=True)
    await second
    assert [image.name for image in client.images.list() if unique + ":" in image.name] == [f"{unique}:2"]
    assert building_sandboxes(client) == []


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_build_goes_on_from_its_cache_after_a_restart(own_node, tmp_path, threads, end):
    with own_node.client() as client:
        build = Builder(client, tmp_path / "context", "built")
        slow = "RUN --mount=type=cache,target=/c if mkdir /c/x; then echo waiting; sleep 999; fi; echo 2 >/2"
        building = threads.submit(build, f"RUN echo 1 >/1\n{slow}")
        eventually(lambda: b"waiting" in getattr(build, "output", b""))
        getattr(own_node, end)()
        own_node.start()
        building.result()
        assert (build.lines("cached"), build.sh("cat /1 /2")) == ([2], "1\n2\n")
        eventually(lambda: building_sandboxes(client) == [], 30)


def test_gc_frees_the_steps_that_no_image_has(own_node, tmp_path):
    def stored():
        return {file.name for file in own_node.data_view.glob("images/[fs][in]*/*")}

    with own_node.client() as client:
        before = stored()
        build = Builder(client, tmp_path / "context", "built")
        text = f"FROM {BUSYBOX}\nRUN echo 1 >/1\nFROM {BUSYBOX}\nCOPY --from=0 /1 /2"
        build(text, base=None)
        assert client.images.gc().objects == 1
        client.images.remove("built")
        eventually(lambda: stored() == before)


def test_the_nodes_of_a_store_share_their_steps(store, tmp_path):
    nodes = [store.node(), store.node()]
    nodes[0].import_busybox()
    digests = []
    for number, node in enumerate(nodes):
        with node.client() as client:
            build = Builder(client, tmp_path / str(number), f"built:{number}")
            build.write({"a": "a", "b": "b"})
            digests.append(build(STEPS).digest)
            assert len(build.lines("cached")) == 4 * number
            build(STEPS + f"    COPY --from={BUSYBOX} /bin/busybox /{number}\n    RUN cat /a /second >/third")
            assert build.sh(f"cmp /{number} /bin/busybox; cat /third") == "a1\n"
    assert digests[0] == digests[1]
