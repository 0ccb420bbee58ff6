"""Runs of tar members, each gzipped once and kept. Layers are pieces end to end, which is cheap."""

import gzip
import random
import shutil
import sys
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from examples.harness.node import BASE_TAR, BUILD

# Remove it after a change to how inputs are made.
INPUTS = BUILD / "bench"


@dataclass(frozen=True)
class Piece:
    name: str

    @property
    def plain(self) -> Path:
        return INPUTS / "pieces" / f"{self.name}.tar"

    @property
    def gzipped(self) -> Path:
        return INPUTS / "pieces" / f"{self.name}.gz"

    def made_from(self, parts: Iterable[bytes]) -> "Piece":
        """Doesn't read `parts` if an earlier run made it."""
        if not self.gzipped.exists():
            self.plain.parent.mkdir(parents=True, exist_ok=True)
            with self.plain.open("wb") as plain:
                plain.writelines(parts)
            unfinished = self.gzipped.with_suffix(".part")
            if self.plain.stat().st_size > 10 << 20:
                print(f"  Compressing {self.name}, once", file=sys.stderr)
            # Docker's level.
            with self.plain.open("rb") as plain, gzip.GzipFile(unfinished, "wb", 6, mtime=0) as packed:
                shutil.copyfileobj(plain, packed)
            unfinished.rename(self.gzipped)
        return self


def members_of(tar: Path, under: str = "") -> Iterator[bytes]:
    """Without the end marker. Only at the root are devices kept."""
    with tarfile.open(tar) as archive:
        for member in archive:
            if under and member.isdev():
                continue
            contents = archive.extractfile(member) if member.isreg() else None
            member.name = str(Path(under, member.name))
            if member.islnk():
                member.linkname = str(Path(under, member.linkname))
            member.pax_headers = {}
            yield member.tobuf()
            if contents is not None:
                yield _padded(contents.read())


def debian(under: str = "") -> Piece:
    """The demo's base."""
    return Piece(f"debian-{under.replace('/', '-')}").made_from(members_of(BASE_TAR, under))


def filler(megabytes: int) -> list[Piece]:
    """As few copies of the base as hold that much: real files, in their real sizes and numbers."""
    return [debian(f"opt/filler-{copy}") for copy in range(_copies_in(megabytes))]


def large_files(megabytes: int) -> list[Piece]:
    """Each holds the base's tar, so that none needs compressing."""
    contents = debian()
    size = contents.plain.stat().st_size
    headers = (
        Piece(f"large-{n}").made_from([_header(f"large-{n}", size)]) for n in range(_copies_in(megabytes))
    )
    return [piece for header in headers for piece in (header, contents)]


def small_files(count: int) -> Piece:
    """Up to 512 bytes of Python each, a hundred to a directory."""

    def parts() -> Iterator[bytes]:
        text = b"".join(path.read_bytes() for path in sorted((BUILD / "demo/toolkit").rglob("*.py")))
        chance = random.Random(0)
        for number in range(count):
            start, size = chance.randrange(len(text) - 512), chance.randint(1, 512)
            yield _header(f"{number // 10_000}/{number // 100 % 100}/module_{number}.py", size)
            yield _padded(text[start : start + size])

    return Piece(f"files-{count}").made_from(parts())


def mark(number: int) -> Piece:
    """A file that makes a layer unlike any other. Its size shifts all that follows, so chunks differ too."""
    contents = random.Random(number).randbytes(4096 * (number + 1))
    return Piece(f"mark-{number}").made_from([_header("mark", len(contents)), contents])


def end_marker() -> Piece:
    return Piece("end").made_from([bytes(2 * tarfile.BLOCKSIZE)])


def _copies_in(megabytes: int) -> int:
    return max(0, -(-megabytes * 10**6 // BASE_TAR.stat().st_size))


def _header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.mtime = size, 1_700_000_000
    return member.tobuf(tarfile.USTAR_FORMAT)


def _padded(contents: bytes) -> bytes:
    return contents + bytes(-len(contents) % tarfile.BLOCKSIZE)
