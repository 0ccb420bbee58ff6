"""What the tests of pulls share."""

import random
import shutil
import subprocess

import pytest

from libdsec import DSecContainerRunArgs
from oci_images import image_of
from support import BUSYBOX
from tars import busybox_members, member, tar_of


def new_layer(size=100):
    """A tar that no node has seen, with the file /data."""
    return tar_of(member("data", random.randbytes(size)))


def new_image(size=100, **options):
    return image_of(new_layer(size), **options)


def new_base():
    return image_of(tar_of(*busybox_members()), new_layer())


def start(client, image, **options):
    return client.run_container(DSecContainerRunArgs(image), **options)


def read_from(client, image, path):
    with client.run_container(DSecContainerRunArgs(BUSYBOX, workspace=image)) as sandbox:
        return sandbox.read_file(path)


def tool(name, *arguments):
    """Runs skopeo or buildah."""
    if not shutil.which(name):
        pytest.skip(f"{name} is missing: run scripts/setup --tests")
    result = subprocess.run([name, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def skopeo_copy(source, destination, *flags):
    plain = ["--src-tls-verify=false", "--dest-tls-verify=false"]
    tool("skopeo", "--insecure-policy", "copy", "--quiet", *plain, *flags, source, destination)
