"""What the manual supposes that its reader has: small images, files and a model, under its names."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from full_vms import boot_sector
from libdsec import DSecContainerRunArgs
from nodes import Node
from oci_images import image_of
from registry import Handler
from support import BUILD, REPO, sh
from tars import busybox_members, busybox_program, member, symlink, tar_of

PATCH = """\
--- a/src/maths.py
+++ b/src/maths.py
@@ -1 +1 @@
-def add(a, b): return a - b
+def add(a, b): return a + b
"""
_MODEL_PORT = 8000
MODEL_URL = f"http://localhost:{_MODEL_PORT}"

_BUGGY = "def add(a, b): return a - b\n"
_TEST = """\
import unittest
from src.maths import add

class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
_DOCKERFILE = "FROM python:3.12\nWORKDIR /repo\nRUN echo built > built\n"
_COMPOSE_FILE = """\
services:
  app:
    image: app:${TAG}
    command: sleep infinity
    depends_on: {db: {condition: service_healthy}}
  db:
    image: python:3.12
    command: busybox httpd -f -p 8000
    healthcheck: {test: "busybox nc 127.0.0.1 8000 </dev/null", interval: 50ms, retries: 1000}
"""

# Programs of the reader's images. With no way out, pip goes as far as the sandbox's rules do: to the name.
_PROGRAMS = {
    "make": 'test -n "$1"',
    "curl": 'busybox wget -qO- "http://$1/etc/hostname"',
    "pip": 'index=${PIP_INDEX_URL:-https://pypi.org/}; getent hosts "$(echo "$index" | cut -d/ -f3)"',
    "my-agent": """
        [ $# = 0 ] || busybox wget -qO- --post-data '{"messages": []}' "$OPENAI_BASE_URL/chat/completions"
        git apply /srv/fix.patch
    """,
}

_FILES = {
    "my-repo/src/maths.py": _BUGGY,
    "my-repo/tests/__init__.py": "",
    "my-repo/tests/test_maths.py": _TEST,
    "my-repo/.gitignore": "__pycache__\n",
    "fix.patch": PATCH,
    "compose.yaml": _COMPOSE_FILE,
    "images.txt": "debian:12\nghcr.io/team/task:v2\n",
    "task-7/Dockerfile": _DOCKERFILE,
    "tasks/1/Dockerfile": _DOCKERFILE,
    "tasks/2/Dockerfile": _DOCKERFILE,
    "build-environments": "#!/bin/sh\ndsec image build -t task:7 task-7\n",
    "train": "#!/bin/sh\ndsec run lab/builder::task:7 -- cat built\n",
    "desktop.qcow2": boot_sector(),
}
_OF_THE_CHECKOUT = ["build/images", "scripts/cluster", "scripts/lib"]


def write_files(directory):
    for name, contents in _FILES.items():
        info, data = member(name, contents.encode() if isinstance(contents, str) else contents)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
        (directory / name).chmod(info.mode)
    (directory / "rootfs.tar").write_bytes(tar_of(*busybox_members()))
    script = f"""
        zstd -q rootfs.tar -o debian.tar.zst
        mkdir build scripts && ln -s {BUILD}/dsec build/dsec
        for name in {" ".join(_OF_THE_CHECKOUT)}; do ln -s {REPO}/$name $name; done
        ln -s my-repo repo && ln -s my-repo checkout
        cd my-repo && git init -q --template= && git add -A
        git -c user.name=test -c user.email=test@git.test commit -qm Start
    """
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, env={"PATH": os.environ["PATH"]})


def fill_registry(registry, files):
    """Gives the config by which a node finds Docker Hub and ghcr.io there."""
    programs = (
        member(f"usr/local/bin/{name}", f"#!/bin/sh -e\n{text}\n".encode())
        for name, text in _PROGRAMS.items()
    )
    additions = tar_of(
        *programs,
        busybox_program("usr/local/bin/busybox"),
        symlink("usr/local/bin/python", "/usr/bin/python3"),
        member("srv/fix.patch", PATCH.encode()),
        member("etc/gitconfig", b'[url "/srv/.git"]\ninsteadOf = https://github.com/tkem/cachetools\n'),
    )
    upstream = subprocess.check_output(["tar", "-cC", files / "my-repo", "--transform=s,^,srv/,", ".git"])
    debian = (REPO / "build/images/demo-base.tar").read_bytes()
    python = image_of(debian, additions, upstream, compression="", Cmd=["python3"])
    registry.push("library/python:3.12", python)
    for name in ("library/debian:12", "team/task:v2"):
        registry.push(name, image_of(tar_of(*busybox_members())))
    return f"""
        [images]
        default_registry = "docker.io"
        mirrors = {{ "docker.io" = ["{registry.host}"], "ghcr.io" = ["{registry.host}"] }}
    """


def _make_images(client, files):
    images = client.images
    images.pull("python:3.12")
    for name in ("debian", "postgres", "app", "app:3", "dsec-fncall"):
        images.build(None, name, dockerfile_text="FROM python:3.12")
    for name in ("repo:v1", "repo:v3"):
        images.import_(files / "my-repo", name, at="/repo", owner="0")
    for name in ("tests:v3", "repo-tests:v1"):
        images.import_(files / "my-repo/tests", name, at="/repo/tests", owner="0")

    with client.run_container(DSecContainerRunArgs("python:3.12")) as sandbox:
        sandbox.upload(REPO / "build/demo/toolkit", "/usr/local/lib/python3.11/dist-packages")
        sandbox.write_file("/usr/local/bin/pytest", '#!/bin/sh\nexec python3 -m pytest "$@"\n', mode=0o755)
        # Leaves its bytecode, without which each run takes seconds.
        sh(sandbox, "mkdir /tmp/none && cd /tmp/none && touch test_none.py; pytest; test $? = 5")
        for name in ("pytest", "my-agent"):
            sandbox.pack_diff(name)

    with client.run_container(
        DSecContainerRunArgs("pytest", workspace="repo:v1", workdir="/repo")
    ) as sandbox:
        for name in ("task:1", "task:17"):
            sandbox.pack_diff(name)
        sh(sandbox, "git apply /srv/fix.patch && python3 -m venv --without-pip --system-site-packages .venv")
        for name in ("solved", "ghcr.io/team/task:17"):
            sandbox.pack_diff(name)


def make_images(directory, config, files):
    """Leaves a node's images there, for `give_images`."""
    node = Node(config=config)
    try:
        with node.start().client() as client:
            _make_images(client, files)
        node.terminate()
        shutil.move(node.data_dir / "images", directory)
    finally:
        node.close()


def give_images(node, directory):
    """To a node that has not started yet."""

    def place(source, target):
        return os.link(source, target) if "/files/" in source else shutil.copy(source, target)

    node.data_dir.mkdir(0o700)
    shutil.copytree(directory, node.data_dir / "images", copy_function=place)


class _Model(Handler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": PATCH}, "token_ids": [3]}
        self.answer(200, json.dumps({"choices": [choice]}).encode(), {"Content-Type": "application/json"})


@contextmanager
def model_server():
    """In OpenAI's form, and with no key. Whatever it is asked, it answers with PATCH."""
    with ThreadingHTTPServer(("127.0.0.1", _MODEL_PORT), _Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
