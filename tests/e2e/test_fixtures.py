"""Today's programs open the data directory and the store that each version has left in tests/fixtures."""

import pytest

from archives import FIXTURES, configure, differences, survey, survey_images, unpack
from libdsec import DSecContainerRunArgs
from on_demand import counters
from rolling import results_of, shout
from support import BUSYBOX, eventually, fails
from tenants import start

ARCHIVES = sorted(FIXTURES.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def reopen(request, new_node):
    """Gives a node on a copy of the archive, and what that says of itself."""

    def reopen(has_store=True):
        node = configure(new_node(start=False), has_store)
        contents = unpack(request.param, node)
        return node.start(), contents

    return reopen


def test_there_is_an_archive():
    assert ARCHIVES


@pytest.mark.parametrize("view", ["with its store", "without its store"])
def test_all_is_as_its_own_version_read_it(reopen, view):
    node, contents = reopen(has_store=view == "with its store")
    assert list(differences(contents[view], survey(node, contents["secrets"]))) == []


def test_its_images_outlast_a_collection_and_a_restart(reopen):
    node, contents = reopen()
    with node.client() as client:
        client.images.gc()
        node.restart()
        assert list(differences(contents["with its store"]["images"], survey_images(client))) == []


def test_its_trace_is_prefetched(reopen):
    node, contents = reopen()
    with node.client() as client:
        start(client, contents["traced image"])
        eventually(lambda: counters(node)["prefetched_bytes"] > 0)


def test_its_rights_quotas_and_keys_still_bind(reopen):
    node, contents = reopen()
    with node.client(token=contents["secrets"]["ann"]) as ann:
        sandbox = start(ann, contents["shared with ann"])
        with fails("quota_exceeded"):
            start(ann, contents["shared with ann"])
        with fails("permission_denied"):
            sandbox.pause()
    with node.client(token=contents["revoked secret"]) as revoked, fails("unauthenticated"):
        revoked.whoami()
    creation = contents["keyed creation"]
    with node.client() as client, fails("sandbox_stopped"):
        client.run_container(DSecContainerRunArgs(**creation["arguments"]), key=creation["key"])


def test_its_waiting_rollout_runs(reopen):
    node, contents = reopen()
    waiting = contents["waiting rollout"]
    assert node.import_busybox().name == f"{BUSYBOX}:latest"
    with node.client() as client, client.job(waiting["job"]).attach(shout):
        job = client.job(waiting["job"])
        job.resume()
        result = results_of(job)[waiting["name"]]
    assert (result.status, result.reward, result.run.stdout) == ("completed", 1, waiting["stdout"])
