"""Small tars, from which tests make images."""

import io
import subprocess
import tarfile
from pathlib import Path


def member(name, data=b"", *, kind=tarfile.REGTYPE, **attributes):
    """One member for `tar_of`. `attributes` are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    info.mode = 0o755 if kind == tarfile.DIRTYPE or data.startswith((b"#!", b"\x7fELF")) else 0o644
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, data


def directory(name, **attributes):
    return member(name, kind=tarfile.DIRTYPE, **attributes)


def symlink(name, target, **attributes):
    return member(name, kind=tarfile.SYMTYPE, linkname=str(target), **attributes)


def hardlink(name, target, **attributes):
    return member(name, kind=tarfile.LNKTYPE, linkname=str(target), **attributes)


def tar_of(*members, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as tar:
        for info, data in members:
            tar.addfile(info, io.BytesIO(data))
    return output.getvalue()


def busybox_program(name="bin/busybox"):
    return member(name, Path("/bin/busybox").read_bytes())


def busybox_members():
    """BusyBox alone: no /etc, no /tmp, no libc."""
    applets = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    return [busybox_program(), *(symlink(f"bin/{name}", "busybox") for name in applets if name != "busybox")]
