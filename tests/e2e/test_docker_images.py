"""Images and archives, through Docker's CLI and docker-py."""

import io
import tarfile

import pytest
from docker.errors import APIError, BuildError, ImageNotFound, NotFound

from dockers import LEAKS_SOCKETS
from pulling import new_base
from registry import PASSWORD, USER
from support import BUSYBOX
from tars import busybox_members, member, tar_of

pytestmark = LEAKS_SOCKETS


def test_cp_takes_trees_both_ways(docker, container, tmp_path):
    source = tmp_path / "tree"
    (source / "empty").mkdir(parents=True)
    (source / "script").write_text("#!/bin/sh\necho ran")
    (source / "script").chmod(0o755)
    (source / "same").hardlink_to(source / "script")
    (source / "link").symlink_to("script")
    docker("cp", source, f"{container.id}:/renamed")
    assert container.exec_run("/renamed/link").output == b"ran\n"
    container.stop()

    docker("cp", f"{container.id}:/renamed", tmp_path / "back")
    docker("cp", f"{container.id}:renamed/.", tmp_path / "back/empty")
    for copy in (tmp_path / "back", tmp_path / "back/empty"):
        assert sorted(path.name for path in copy.iterdir()) == ["empty", "link", "same", "script"]
        assert (copy / "same").samefile(copy / "script")
    docker("cp", f"{container.id}:/renamed/link", tmp_path / "as-link")
    docker("cp", "-L", f"{container.id}:/renamed/link", tmp_path / "as-file")
    assert str((tmp_path / "as-link").readlink()) == "script"
    assert (tmp_path / "as-file").read_text().endswith("echo ran")
    assert "/none" in docker.refusal("cp", f"{container.id}:/none", tmp_path)


def test_archives_keep_owners_and_work_before_the_start(docker):
    container = docker.py.containers.create(BUSYBOX, "stat -c %u:%g:%a /f /far", user="7")
    files = member("f", b"data", uid=12, gid=34, mode=0o4750), member("far", uid=2_000_000_000)
    assert container.put_archive("/", tar_of(*files))
    container.start()
    container.wait()
    assert container.logs() == b"12:34:4750\n0:0:644\n"
    chunks, stat = container.get_archive("/f")
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
        assert (tar.extractfile("f").read(), stat["name"], stat["size"]) == (b"data", "f", 4)
    with pytest.raises(NotFound):
        container.put_archive("/none", tar_of(*files))
    for path, data in [("/f", tar_of(*files)), ("/", b"no tar" * 200), ("/", tar_of(member("../out")))]:
        with pytest.raises(APIError, match="400"):
            container.put_archive(path, data)


def test_the_cli_builds(docker, tmp_path, unique):
    (tmp_path / "sub").mkdir()
    lines = [
        f"FROM {BUSYBOX}",
        "ARG WORD",
        "COPY f /f",
        "RUN echo $WORD | tee /word",
        'CMD ["cat", "/f", "/word"]',
    ]
    (tmp_path / "sub/Recipe").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    (tmp_path / "f").write_text("copied\n")
    build = ["build", "-f", tmp_path / "sub/Recipe", "--build-arg", f"WORD={unique}", "-t", unique, tmp_path]
    assert f"\n{unique}\n" in docker(*build)
    assert "Using cache" in docker(*build)
    assert docker("run", "--rm", unique) == f"copied\n{unique}"

    (tmp_path / ".dockerignore").write_text(".dockerignore\nsub/Recipe")
    (tmp_path / "sub/Recipe").write_text(f"FROM {BUSYBOX}\nCOPY . /all")
    docker("build", "-f", tmp_path / "sub/Recipe", "-t", f"{unique}:all", tmp_path)
    assert docker("run", "--rm", f"{unique}:all", "find", "/all", "-type", "f") == "/all/f"

    id = docker("build", "-q", "-", input=f'FROM {unique}\nENTRYPOINT ["echo", "entry"]')
    assert docker("run", "--rm", id, "word") == "entry word"
    assert docker("run", "--rm", "--entrypoint", "cat", id, "/f") == "copied"
    assert docker("images", "-q", "--no-trunc", "-f", "dangling=true") == id
    docker("rmi", id[7:19])
    assert "No such" in docker.refusal("inspect", id)
    assert "line 2" in docker.refusal("build", "-", input=f"FROM {BUSYBOX}\nRUN exit 3")
    assert "none" in docker.refusal("build", "-", input="FROM none")


def test_docker_py_builds(docker, unique):
    image, _ = docker.py.images.build(
        fileobj=io.BytesIO(b"FROM busybox\nENV A=1"), tag=unique, labels={"k": unique}
    )
    assert (image.tags, "A=1" in image.attrs["Config"]["Env"]) == ([f"{unique}:latest"], True)
    assert docker.py.images.list(filters={"label": f"k={unique}"}) == docker.py.images.list(unique) == [image]
    with pytest.raises(BuildError, match="3"):
        docker.py.images.build(fileobj=io.BytesIO(b"FROM busybox\nRUN exit 3"))
    with pytest.raises(APIError, match="'Other' is not in the context"):
        docker.py.images.build(fileobj=io.BytesIO(b"FROM busybox"), dockerfile="Other")


@pytest.mark.parametrize("path", ["/v1.44/build?version=2", "/grpc"])
def test_buildkit_is_refused_with_a_pointer(docker_node, path):
    reply = docker_node.request("POST", path, b"")
    assert (reply.status, "dsec image build" in reply.json()["message"]) == (400, True)


def test_the_cli_shows_that_pointer(docker):
    # Newer clients have no BuildKit without a plug-in, and say so themselves.
    refusal = docker.refusal("build", "-", input="FROM busybox", env=docker.env | {"DOCKER_BUILDKIT": "1"})
    assert "dsec image build" in refusal or "buildx component is missing" in refusal


def test_a_commit_has_all_files_and_the_containers_setting(docker, unique):
    script = (
        "cat /tmp/f /root/.netrc; echo $A $PWD; mkdir -p /tmp /root; echo t > /tmp/f; echo n > /root/.netrc"
    )
    docker("run", "--name", "a", "-e", "A=1", "-w", "/w", BUSYBOX, "sh", "-c", script)
    docker("commit", "a", unique)
    assert docker("run", "--rm", unique) == "t\nn\n1 /w"
    docker("commit", "-c", "ENV A=2", "-c", "CMD echo $A", "a", f"{unique}:changed")
    assert docker("run", "--rm", f"{unique}:changed") == "2"
    docker("commit", "-m", "why", docker("create", "-l", "k=v", BUSYBOX, "true"), f"{unique}:labelled")
    assert docker("inspect", "-f", "{{.Comment}} {{.Config.Labels.k}}", f"{unique}:labelled") == "why v"
    assert "RUN" in docker.refusal("commit", "-c", "RUN true", "a")
    assert docker("images", "-q", "-f", "dangling=true") == ""


def test_images_are_imported_tagged_and_removed(docker, unique):
    id = docker("import", "-", f"{unique}:1", input=tar_of(*busybox_members(), member(unique))).decode()
    docker("tag", f"docker.io/library/{unique}:1", f"team/{unique}")
    assert sorted(docker.py.images.get(id).tags) == sorted([f"{unique}:1", f"team/{unique}:latest"])
    assert "must be forced" in docker.refusal("rmi", id)
    docker("rmi", f"{unique}:1")
    assert docker("run", "--rm", f"team/{unique}", "ls", f"/{unique}") == f"/{unique}"
    docker.py.images.remove(id)
    with pytest.raises(ImageNotFound):
        docker.py.images.get(f"team/{unique}")


def test_pulls_take_the_clients_login(docker, registry, unique):
    public, private = (registry.push(f"{kind}/{unique}", new_base()) for kind in ("public", "private"))
    result = docker.run("run", "--rm", public, "echo", "pulled")
    assert (result.stdout, "Downloaded newer image" in result.stderr) == ("pulled\n", True)
    assert "up to date" in docker("pull", public)
    with pytest.raises(APIError):
        docker.py.images.pull(private)
    image = docker.py.images.pull(private, auth_config={"username": USER, "password": PASSWORD})
    assert (
        docker.py.images.pull(
            image.attrs["RepoDigests"][0], auth_config={"username": USER, "password": PASSWORD}
        )
        == image
    )
    with pytest.raises(ImageNotFound):
        docker.py.images.pull(f"{public}:none")
