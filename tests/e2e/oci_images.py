"""Docker images as plain data, for tests that need to say exactly what one holds."""

import gzip
import hashlib
import json
import platform
import subprocess
from dataclasses import dataclass, field

from tars import member

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())

OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_CONFIG = "application/vnd.oci.image.config.v1+json"
OCI_LAYER = "application/vnd.oci.image.layer.v1.tar"

_COMPRESSORS = {
    "": lambda data: data,
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zstd": lambda data: subprocess.check_output(["zstd", "-1c"], input=data),
}


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


@dataclass
class Blob:
    """A layer, a config, a manifest or an index, with the blobs that it refers to."""

    media_type: str
    data: bytes
    children: list = field(default_factory=list)

    @property
    def digest(self):
        return digest_of(self.data)

    @property
    def layers(self):
        return self.children[1:]

    def descriptor(self, **extra):
        return {"mediaType": self.media_type, "digest": self.digest, "size": len(self.data)} | extra

    def walk(self):
        """Children first."""
        for child in self.children:
            yield from child.walk()
        yield self

    def edited(self, edit):
        """A copy of a JSON blob, whose document `edit` has changed in place."""
        document = json.loads(self.data)
        edit(document)
        return Blob(self.media_type, json.dumps(document).encode(), self.children)


def manifest_of(config, layers):
    document = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": config.descriptor(),
        "layers": [layer.descriptor() for layer in layers],
    }
    return Blob(OCI_MANIFEST, json.dumps(document).encode(), [config, *layers])


def image_of(*tars, compression="gzip", architecture=ARCHITECTURE, diff_ids=None, **settings):
    """The manifest of an image with these tars as layers. `settings` are Env, User, WorkingDir and so on."""
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": diff_ids or [digest_of(tar) for tar in tars]},
    }
    media_type = f"{OCI_LAYER}+{compression}" if compression else OCI_LAYER
    layers = [Blob(media_type, _COMPRESSORS[compression](tar)) for tar in tars]
    return manifest_of(Blob(OCI_CONFIG, json.dumps(config).encode()), layers)


def index_of(images):
    """`images` maps platforms such as "linux/arm/v7" to manifests."""
    entries = [
        image.descriptor(platform=dict(zip(("os", "architecture", "variant"), name.split("/"), strict=False)))
        for name, image in images.items()
    ]
    document = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries}
    return Blob(OCI_INDEX, json.dumps(document).encode(), list(images.values()))


def blobs_of(*images):
    return [member(f"blobs/sha256/{blob.digest[7:]}", blob.data) for image in images for blob in image.walk()]


def json_member(name, document):
    return member(name, json.dumps(document).encode())


def layout(*entries):
    """Each entry is an image, and more for its descriptor."""
    index = {
        "schemaVersion": 2,
        "mediaType": OCI_INDEX,
        "manifests": [image.descriptor(**more) for image, more in entries],
    }
    marker = json_member("oci-layout", {"imageLayoutVersion": "1.0.0"})
    return [marker, json_member("index.json", index), *blobs_of(*(image for image, _ in entries))]


def tagged(tag):
    return {"annotations": {"org.opencontainers.image.ref.name": tag}}
