"""Making directories, removing, renaming and watching, which need nothing from the image."""

import errno
from urllib.parse import urlencode

import pytest

from support import BUSYBOX, fails, sh


class Watch:
    def __init__(self, node, sandbox, number=1):
        self._node, self._target = node, f"/v1/sandboxes/{sandbox.id}/watches/{number}"

    def __call__(self, method, **query):
        return self._node.request(method, f"{self._target}?{urlencode(query)}")

    def events(self, **query):
        return [f"{event['type']} {event['name']}" for event in self("GET", **query).json()["events"]]


@pytest.fixture
def box(create):
    return create(BUSYBOX)


def test_a_tree_is_made_renamed_and_removed(box):
    sh(box, "mkdir -m 777 /t /kept; touch /kept/f")
    for _ in range(2):
        box.make_dir("/t/a/b", user="7")
    assert (box.stat("/t/a").uid, box.stat("/t/a/b").uid) == (7, 7)
    sh(box, "cd /t/a/b; ln -s /kept link; p=$(seq -s/ 700); mkdir -p x/$p y/$p; mv x y/$p")  # Past PATH_MAX.
    box.rename("/t/a", "/t/c")
    with fails("file_error", errno=errno.ENOTEMPTY):
        box.remove("/t/c")
    for _ in range(2):
        box.remove("/t/c/", recursive=True)
    box.remove("/none/f")
    assert (box.list_dir("/t"), box.stat("/kept/f").size) == ([], 0)


def test_changes_keep_to_the_users_rights_and_out_of_mounts(create):
    box = create(protected_paths=["/etc/apt"])
    sh(box, "true")
    with fails("file_error", errno=errno.EACCES):
        box.remove("/etc/passwd", user="nobody")
    with fails("file_error", errno=errno.EACCES):
        box.make_dir("/etc/new", user="nobody")
    with fails("file_error", naming="/proc"):
        box.remove("/proc/1", recursive=True)
    with fails("file_error", errno=errno.EXDEV):
        box.rename("/etc/passwd", "/dev/shm/passwd")
    with fails("file_error", errno=errno.EBUSY):
        box.remove("/etc/apt", recursive=True)
    with fails("file_error", naming="protected_paths"):
        box.remove("/etc/apt/apt.conf.d", recursive=True)
    for path in ("/", "/etc/.."):
        with fails("invalid_argument", naming="must end in a name"):
            box.remove(path, recursive=True)


def test_a_change_that_a_command_has_spoilt_is_the_sandboxs_fault(sandbox):
    sh(sandbox, "rm /etc/issue; rmdir /mnt; touch /mnt")
    with fails("file_error", fault="sandbox", errno=errno.ENOENT):
        sandbox.rename("/etc/issue", "/tmp/issue")
    with fails("file_error", fault="sandbox", errno=errno.ENOTDIR):
        sandbox.make_dir("/mnt/d")
    with fails("file_error", errno=errno.ENOENT):
        sandbox.rename("/etc/passwd", "/none/passwd")


def test_a_recursive_watch_follows_directories_as_they_come_move_and_go(node, box, threads):
    sh(box, "mkdir -p /w/old /out; ln -s /out /w/link")
    watch = Watch(node, box)
    assert watch("PUT", path="/w", recursive="true").status == 204
    waiting = threads.submit(watch.events, timeout=60)
    sh(box, "mkdir /out/unseen /w/old/seen")
    assert waiting.result() == ["create old/seen"]
    sh(box, "mkdir -p /w/a/b/c")
    assert set(watch.events()) == {"create a", "create a/b", "create a/b/c"}
    sh(box, "mv /w/a /w/z; mv /w/old /out")
    assert watch.events() == ["move_away a", "create z", "move_away old"]
    sh(box, "rmdir /out/old/seen /w/z/b/c")
    box.pause()
    assert (watch.events(), box.info().state) == (["remove z/b/c"], "paused")
    assert [watch(method).status for method in ("DELETE", "DELETE", "GET")] == [204, 404, 404]


@pytest.mark.containers_only("an emulated guest takes long over so many events")
def test_watches_and_their_events_are_bounded(node, box):
    box.make_dir("/w")
    watch = Watch(node, box)
    watch("PUT", path="/w")
    sh(box, "exec 3>/w/a 4>/w/b; for i in $(seq 9000); do echo >&3; echo >&4; done")
    assert watch("GET").json()["code"] == "limit_exceeded"
    box.remove("/w/a")
    assert watch.events() == ["remove a"]
    assert [Watch(node, box, number)("PUT", path="/w").status < 400 for number in range(65)].count(False) == 1
    assert watch("PUT", path="/proc").json()["code"] == "file_error"
    assert watch("GET", timeout=61).json()["code"] == "invalid_argument"
    assert Watch(node, box, "x")("GET").json()["code"] == "invalid_argument"
