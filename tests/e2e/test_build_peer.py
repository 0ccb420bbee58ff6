"""Our trees and configs beside buildah's, for Dockerfiles that cover each instruction."""

import gzip
import json
import os
import shutil
import subprocess
import tarfile

import pytest

from libdsec import DSecContainerRunArgs
from support import DEBIAN
from tars import busybox_members, directory, member, symlink, tar_of
from trees import tree_of

PASSWD = b"root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n"
GROUP = b"root:x:0:\nann:x:1000:\nstaff:x:50:ann\n"
BASE = tar_of(
    directory("bin"),
    *busybox_members(),
    directory("etc"),
    member("etc/passwd", PASSWD),
    member("etc/group", GROUP),
    directory("t"),
    directory("t/open", mode=0o1777),
    directory("t/old"),
    member("t/old/file", b"old"),
    symlink("t/link", "old"),
)
FROM = "FROM scratch AS base\nADD base.tar /\n"

DOCKERFILES = {
    "run": r"""
        RUN echo shell >/t/shell && rm /t/old/file && mkdir -m 700 /t/new && ln /t/shell /t/same
        RUN ["/bin/sh", "-c", "mv /t/new /t/moved; chown 5:6 /t/moved; chmod 2750 /t/moved"]
        RUN rm -r /t/old && \
            # A comment inside.
            mkdir /t/old && ln -s /nowhere /t/old/dangling
        SHELL ["/bin/env", "BY=shell", "/bin/sh", "-c"]
        RUN echo $BY >/t/by
    """,
    "variables": r"""
        ARG GIVEN=default OTHER=other
        ARG UNSET
        ENV A=1 B="two words" C=a\ b D='$A' E="$GIVEN"
        ENV LEGACY some   thing
        ENV A=2 F=$A G=${UNSET:-fallback} H=${A:+set} I=\$A PATH=/t:$PATH
        RUN echo "$GIVEN,$OTHER,$UNSET,$A,$B,$C,$D,$F,$LEGACY" >/t/seen
        LABEL one=1 "two words"="$B" org.x.y=""
    """,
    "user and workdir": """
        WORKDIR /t/a
        WORKDIR b/../c
        RUN pwd >here
        USER ann
        RUN id >/t/open/ann; echo $HOME >>/t/open/ann
        USER 7:staff
        RUN id -u >/t/open/seven; id -g >>/t/open/seven
    """,
    "copy": """
        COPY file /t/renamed
        COPY file tree/run /t/two/
        COPY tree /t/tree
        COPY tree/ /t/old/
        COPY tree/*.txt /t/wild/
        COPY ["with space", "/t/with space"]
        COPY file /t/open
        COPY file /t/link/through
        COPY to-file /t/followed
        WORKDIR /t/w
        COPY file .
        COPY file rel/
    """,
    "copy flags": """
        COPY --chown=ann:staff tree /t/owned
        COPY --chown=12 file /t/number
        COPY --chown=ann file /t/deep/er/
        COPY --chmod=640 file /t/mode
    """,
    "add": """
        ADD packed.tar.gz /t/unpacked
        ADD file /t/added
        ADD --chown=3:4 tree /t/tree/
    """,
    "dockerignore": "COPY . /t/all",
    "stages": """
        ARG FILE=made
        RUN mkdir -p /out/sub && echo made >/out/$FILE && chown 9:9 /out/made /out/sub
        FROM base AS second
        ENV SECOND=1
        RUN echo second >/t/second
        FROM second
        COPY --from=base /out /t/by-name
        COPY --from=0 /out/made /t/by-number
    """,
    "mounts": """
        RUN --mount=type=cache,target=/cache echo cached >/cache/f && cp /cache/f /t/from-cache
        RUN --mount=type=bind,source=tree,target=/bound cp /bound/a.txt /t/from-bind
        RUN --mount=type=tmpfs,target=/scratch touch /scratch/f && ls /scratch >/t/from-tmpfs
    """,
    "config": """
        MAINTAINER The Team <team@example.org>
        EXPOSE 80 53/udp
        VOLUME ["/t/old", "/t/open"]
        STOPSIGNAL SIGINT
        HEALTHCHECK --interval=1m30s --timeout=3s --retries=5 CMD test -e /t
        ONBUILD RUN echo later
        CMD ["a", "b"]
        ENTRYPOINT exec something
    """,
    "triggers": """
        ONBUILD RUN echo triggered >/t/triggered
        ONBUILD ENV TRIGGERED=1
        CMD inherited
        FROM base
        ENTRYPOINT ["entry"]
        HEALTHCHECK NONE
    """,
}


@pytest.fixture
def context(tmp_path):
    root = tmp_path / "context"
    for path in (
        "file",
        "with space",
        "tree/a.txt",
        "tree/b.txt",
        "tree/run",
        "tree/sub/c",
        "no.log",
        "yes.log",
    ):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)
    (root / "tree/empty").mkdir(mode=0o750)
    (root / "tree/run").chmod(0o755)
    os.chown(root / "tree/b.txt", 44, 44)
    (root / "tree/link").symlink_to("../outside")
    (root / "to-file").symlink_to("file")
    (root / "base.tar").write_bytes(BASE)
    packed = tar_of(directory("d", uid=5, mode=0o700), member("d/f", b"f", uid=6, gid=7), symlink("s", "d/f"))
    (root / "packed.tar.gz").write_bytes(gzip.compress(packed))
    (root / ".dockerignore").write_text("*.log\n!yes.log\ntree/sub/c\n")
    return root


def build_with_buildah(context, home):
    if not shutil.which("buildah"):
        pytest.skip("buildah is missing: run scripts/setup --tests")
    script = """
        b() { buildah --root "$1/root" --runroot "$1/run" --storage-driver vfs "${@:2}"; }
        b "$1" build --isolation chroot --format docker --ulimit nofile=1024 --ulimit nproc=1024 \\
            --identity-label=false --pull=never --build-arg GIVEN=given -t peer "$2"
        b "$1" push peer "docker-archive:$1/image.tar"
    """
    command = ["unshare", "--mount", "--net", "bash", "-ec", script, "bash", home, context]
    home.mkdir()
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(home)})
    assert result.returncode == 0, result.stderr
    return home / "image.tar"


def config_in(archive):
    with tarfile.open(archive) as tar:
        whole = json.load(tar.extractfile(json.load(tar.extractfile("manifest.json"))[0]["Config"]))
    config = {
        name: value for name, value in whole["config"].items() if value and name not in ("Hostname", "Image")
    }
    return config | {"Env": sorted(config["Env"]), "author": whole.get("author", "")}


@pytest.mark.parametrize("case", DOCKERFILES)
def test_our_image_equals_buildahs(client, context, tmp_path, unique, case):
    (context / "Dockerfile").write_text(FROM + DOCKERFILES[case])
    theirs = build_with_buildah(context, tmp_path / "buildah")
    client.images.import_(theirs, f"{unique}:theirs")
    client.images.build(context, f"{unique}:ours", build_args={"GIVEN": "given"})
    client.images.export(f"{unique}:ours", tmp_path / "ours.tar")

    def tree(tag):
        with client.run_container(DSecContainerRunArgs(DEBIAN, workspace=f"{unique}:{tag}")) as sandbox:
            return {path: facts | {"time": 0} for path, facts in tree_of(sandbox, "/t").items()}

    assert config_in(tmp_path / "ours.tar") == config_in(theirs)
    assert tree("ours") == tree("theirs")
