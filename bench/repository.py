"""Images made of pieces, written straight into docker-registry's storage and kept there."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.pieces import INPUTS, Piece, end_marker

STORAGE = INPUTS / "registry"

_ROOT = STORAGE / "docker/registry/v2"
_TYPES = "application/vnd.oci.image"


@dataclass(frozen=True)
class Image:
    name: str
    layers: list[Path]  # Gzipped tars.
    tar_bytes: int


def image(name: str, layers: Sequence[Sequence[Piece]]) -> Image:
    """An image that an earlier run made under this name is taken as it is."""
    repository = _ROOT / "repositories" / name
    tag = repository / "_manifests/tags/latest/current/link"
    if not tag.exists():
        digest = _write_manifest(repository, [[*layer, end_marker()] for layer in layers])
        _write(repository / "_manifests/revisions" / digest.replace(":", "/") / "link", digest)
        _write(tag, digest)
    manifest = json.loads(_blob_path(tag.read_text()).read_text())
    tar_bytes = sum(piece.plain.stat().st_size for layer in layers for piece in layer)
    return Image(name, [_blob_path(layer["digest"]) for layer in manifest["layers"]], tar_bytes)


def _write_manifest(repository: Path, layers: Sequence[Sequence[Piece]]) -> str:
    def add(kind: str, files: Sequence[Path]) -> dict[str, Any]:
        digest = _digest_of(files)
        blob = _blob_path(digest)
        blob.parent.mkdir(parents=True, exist_ok=True)
        with blob.open("wb") as output:
            subprocess.run(["cat", *files], stdout=output, check=True)
        _write(repository / "_layers" / digest.replace(":", "/") / "link", digest)
        return {"mediaType": f"{_TYPES}.{kind}", "digest": digest, "size": blob.stat().st_size}

    def add_json(kind: str, document: dict[str, Any]) -> dict[str, Any]:
        _write(INPUTS / "document.json", json.dumps(document))
        return add(f"{kind}.v1+json", [INPUTS / "document.json"])

    config = {
        "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
        "os": "linux",
        "config": {},
        "rootfs": {"type": "layers", "diff_ids": [_digest_of([p.plain for p in layer]) for layer in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_TYPES}.manifest.v1+json",
        "config": add_json("config", config),
        "layers": [add("layer.v1.tar+gzip", [piece.gzipped for piece in layer]) for layer in layers],
    }
    return str(add_json("manifest", manifest)["digest"])


def _digest_of(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return f"sha256:{digest.hexdigest()}"


def _blob_path(digest: str) -> Path:
    hexadecimal = digest.removeprefix("sha256:")
    return _ROOT / "blobs/sha256" / hexadecimal[:2] / hexadecimal / "data"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
