"""Whole trees of sandboxes, to change at random and to compare."""

import json

from support import sh

# Run inside. Hard links show as the first name of their file.
_DESCRIBE = """
import hashlib, json, os, stat, subprocess, sys
found, first = {}, {}
def xattr(path, name):
    if name.startswith("system.posix_acl"):  # Python's buffer gets no ids from Linux 6.1: see docs/images.md.
        return subprocess.check_output(["getfacl", "-cn", path], text=True)
    return os.getxattr(path, name, follow_symlinks=False).hex()
def visit(path):
    status = os.lstat(path)
    facts = {"mode": status.st_mode, "owner": [status.st_uid, status.st_gid], "time": status.st_mtime_ns}
    names = os.listxattr(path, follow_symlinks=False)
    facts["xattrs"] = {name: xattr(path, name) for name in names}
    if stat.S_ISREG(status.st_mode):
        facts["data"] = hashlib.sha256(open(path, "rb").read()).hexdigest()
        facts["first"] = first.setdefault(status.st_ino, path)
    elif stat.S_ISLNK(status.st_mode):
        facts["target"] = os.readlink(path)
    found[path] = facts
    for name in sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else []:
        visit(os.path.join(path, name))
for top in sys.argv[1:]:
    visit(top)
json.dump(found, sys.stdout)
"""

_CHANGE = """
import os, random, shutil, subprocess, sys
top, rng, steps = sys.argv[1], random.Random(sys.argv[2]), int(sys.argv[3])
NAMES = ["a", "b", "c", "d e", "\\u00e9", "\\udcff", "n" * 255, "-\\n", *sys.argv[4:]]
os.makedirs(top, exist_ok=True)
def everything():
    return sorted(f"{at}/{name}" for at, folders, files in os.walk(top) for name in folders + files)
def is_directory(path):
    return os.path.isdir(path) and not os.path.islink(path)
def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)
def old(test=lambda path: True):
    return rng.choice([path for path in everything() if test(path)])
def new():
    return os.path.join(rng.choice([top, *filter(is_directory, everything())]), rng.choice(NAMES))
def plain(path):
    return is_file(path) or is_directory(path)
def write():
    with open(new(), "xb") as file:
        file.write(rng.randbytes(rng.choice([0, 1, 4096, 5000, 1100000])))
def append():
    with open(old(is_file), "ab") as file:
        file.write(rng.randbytes(9))
def remove(path):
    shutil.rmtree(path) if is_directory(path) else os.unlink(path)
def remake():
    remove(path := old())
    os.mkdir(path)
def run(*argv):
    subprocess.run(argv, capture_output=True)
CHANGES = [
    write, write, write, append, remake,
    lambda: os.mkdir(new()), lambda: os.mkdir(new()), lambda: os.mkdir(new()),
    lambda: remove(old()),
    lambda: os.rename(old(is_directory), new()), lambda: os.rename(old(is_directory), new()),
    lambda: os.rename(old(), new()),
    lambda: os.link(old(is_file), new()),
    lambda: os.symlink(rng.choice(["/nowhere", "..", "a"]), new()),
    lambda: os.mkfifo(new()),
    lambda: os.truncate(old(is_file), rng.choice([0, 7, 3 << 20])),
    lambda: os.chmod(old(plain), rng.randrange(0o10000)),
    lambda: os.lchown(old(), rng.choice([0, 1000, 2**30 - 1]), rng.choice([0, 70000])),
    lambda: os.utime(old(), ns=(0, rng.randrange(2**60)), follow_symlinks=False),
    lambda: os.setxattr(old(plain), "user." + rng.choice("xy"), rng.randbytes(rng.randrange(40))),
    lambda: os.removexattr(old(plain), "user.x"),
    lambda: run("setfacl", "-m", "u:1234:rw,g:77:r", old(plain)),
    lambda: run("setfacl", "-d", "-m", "u:5:rwx", old(is_directory)),
    lambda: run("setcap", "cap_net_raw=ep", old(is_file)),
]
for _ in range(steps):
    try:
        rng.choice(CHANGES)()
    except (OSError, IndexError):
        pass
"""


def _python(sandbox, script, *arguments):
    result = sandbox.exec(["python3", "-B", "-c", script, *map(str, arguments)], user="0", cwd="/")
    assert result.exit_code == 0, result.stderr
    return result.stdout


def tree_of(sandbox, *tops):
    return json.loads(_python(sandbox, _DESCRIBE, *tops))


def change_at_random(sandbox, top, seed, steps=120, more_names=()):
    _python(sandbox, _CHANGE, top, seed, steps, *more_names)


def without_links(tree):
    """A file in a renamed directory of a lower layer is parted from its names outside that."""
    return {path: facts | {"first": None} for path, facts in tree.items()}


def existing(sandbox, *paths):
    script = "for path; do if [ -e $path ]; then echo $path; fi; done"
    return sh(sandbox, f"set -- {' '.join(paths)}; {script}").split()
