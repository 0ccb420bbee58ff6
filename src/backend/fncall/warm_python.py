"""A lane's warm Python. The image's interpreter, of any version from 3.8 on, imports this as `sitecustomize`.

The import never returns in that process. It does in each fork, and the interpreter then goes on as it always
does. So Python itself finds the program, makes `__main__`, prints tracebacks and picks exit codes.

On descriptor 3 the node sends "import NAME...", and gets `done`, with the reason if this process is unfit to
be forked. Each later packet has the descriptors of a cell. spawner/lane_protocol.h describes its channel.
"""

from __future__ import annotations

import _socket
import _thread
import atexit
import ctypes
import gc
import opcode
import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

DONE, EXIT, FAILURE = 67, 68, 69  # As in wire/frame.h.
WORK_DIRECTORY = "/fncall"
MOST_FDS = 16
ANY_CHILD = 0x40000000  # __WALL
CLONE_NEWCGROUP = 0x02000000
CAPABILITY_VERSION = 0x20080522
CAP_SYS_ADMIN = 21
RETURNS = {number for name, number in opcode.opmap.items() if name in ("RETURN_VALUE", "RETURN_CONST")}

libc = ctypes.PyDLL(None, use_errno=True)
setns, unshare, capset, leave = libc.setns, libc.unshare, libc.capset, libc.exit
main_globals = vars(sys.modules["__main__"])
main_frames: list[FrameType] = []
held_modules: dict[str, object] = {}


def check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def as_word(number: int) -> bytes:
    return number.to_bytes(8, "little")


def send_frame(channel: int, kind: int, payload: bytes = b"") -> None:
    os.write(channel, bytes((1, kind, 0, 0)) + len(payload).to_bytes(4, "little") + payload)


def step_aside() -> None:
    """Undoes what brought this module in, and runs the image's own in its place."""
    ours, has_others, others = os.environ.pop("PYTHONPATH").partition(":")
    if has_others:
        os.environ["PYTHONPATH"] = others
    sys.path.remove(ours)
    sys.path_importer_cache.pop(ours, None)
    del sys.modules[__name__]
    site.execsitecustomize()


def do_ahead_of_forks() -> None:
    """What Python would do next, since a fork pays for each page that it touches."""
    if site.ENABLE_USER_SITE:
        site.execusercustomize()
        own = site.execusercustomize
        site.execusercustomize = lambda: setattr(site, "execusercustomize", own)
    for path in [path for path in sys.path_importer_cache if path.startswith(WORK_DIRECTORY)]:
        del sys.path_importer_cache[path]  # It is empty here.
    if sys.argv[0].endswith(".py"):  # Then it need not be tried as a zip file.
        sys.path_importer_cache[os.path.abspath(sys.argv[0])] = None


def import_all(names: list[str]) -> list[Callable[[], object]]:
    """Returns what gives a fork the randomness that it would have drawn in these imports."""
    import random

    reseeds: list[Callable[[], object]] = []
    seed = random.Random.seed

    def note_seed(self: random.Random, a: Any = None, *rest: Any, **named: Any) -> None:
        if a is None:
            reseeds.append(lambda: seed(self))
        seed(self, a, *rest, **named)

    random.Random.seed = note_seed  # type: ignore[method-assign]
    for name in names:
        try:  # noqa: SIM105
            __import__(name)
        except Exception:  # The program will meet the same error, if it imports that.
            pass
    random.Random.seed = seed  # type: ignore[method-assign]

    modules = sys.modules
    if "numpy.random" in modules:
        reseeds.append(modules["numpy.random"].seed)
    if "torch" in modules:
        reseeds.append(modules["torch"].default_generator.seed)
    if "multiprocessing" in modules:
        process = modules["multiprocessing"].current_process()
        reseeds.append(lambda: setattr(process, "authkey", os.urandom(32)))
    if "tempfile" in modules:
        vars(modules["tempfile"])["tempdir"] = None  # Nothing can be written here, but will be there.
    return reseeds


def why_unfit() -> str:
    """Names what a fork would lack, or share with other forks."""
    if (child := os.fork()) == 0:  # OpenBLAS ends its threads at a fork, and starts them when it needs them.
        os._exit(0)
    os.waitpid(child, 0)
    if len(os.listdir("/proc/self/task")) > 1:
        return "an import has started a thread"
    if len(os.listdir("/proc/self/fd")) > 5:  # The fifth is the listing's.
        return "an import has left a file open"
    with open("/proc/self/maps") as maps:
        for fields in map(str.split, maps):
            if fields[1].endswith("s") and (fields[1][1] == "w" or fields[-1] == "(deleted)"):
                return "an import has mapped shared memory"
    return ""


def rights_of_programs() -> tuple[Any, Any]:
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION), (ctypes.c_uint32 * 6)()
    check(libc.capget(header, sets))
    kept = sets[1] & ~(1 << CAP_SYS_ADMIN) if os.getuid() == 0 else 0
    sets[:] = [kept, kept, 0, 0, 0, 0]
    return header, sets


def fork_for_each_cell(node: _socket.socket) -> list[int]:
    """Returns in each fork, with the descriptors of its cell."""
    while True:
        _, attached, _, _ = node.recvmsg(16, _socket.CMSG_SPACE(4 * MOST_FDS))
        if not attached:
            os._exit(0)
        fds = list(memoryview(attached[0][2]).cast("i"))
        check(setns(fds[1], 0))
        if (child := os.fork()) == 0:
            return fds
        for fd in fds[1:]:
            os.close(fd)
        reap(child, fds[0])
        os.close(fds[0])


def reap(program: int, channel: int) -> None:
    """A program can give this process more children, or make it its tracer. Its cell ends only after them."""
    while True:
        try:
            pid, status = os.waitpid(-1, ANY_CHILD)
            if pid == program and not os.WIFSTOPPED(status):
                send_frame(channel, EXIT, as_word(status))
        except ConnectionError:  # The node has given that cell up.
            pass
        except ChildProcessError:
            return


def move_in(fds: list[int], rights: tuple[Any, Any]) -> None:
    namespaces, streams, cgroups = fds[2:6], fds[6:9], fds[9:]
    for cgroup in cgroups:
        os.write(cgroup, b"0")
    for namespace in namespaces:
        check(setns(namespace, 0))
    check(unshare(CLONE_NEWCGROUP))
    check(capset(*rights))
    os.setsid()
    os.chdir(WORK_DIRECTORY)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for fd in fds[1:]:
        os.close(fd)


def await_order(channel: int) -> None:
    send_frame(channel, DONE)
    verb, *variables = os.read(channel, 1 << 16).split(b"\0")
    if not verb:
        os._exit(0)
    for variable in variables:
        name, _, value = variable.partition(b"=")
        os.environb[name] = value
    # A file of the call's with the name of a module that is loaded would have been imported in its place.
    if verb == b"look" and any(name.partition(".")[0] in sys.modules for name in os.listdir()):
        os.set_inheritable(channel, False)
        with open("/proc/self/cmdline", "rb") as words:
            os.execv(sys.executable, words.read().split(b"\0")[:-1])
    os.close(channel)


def note_main_frame(frame: FrameType, event: str, argument: object) -> None:
    if frame.f_globals is main_globals:
        sys.setprofile(None)
        main_frames.append(frame)


def certain_exit_code(frame: FrameType) -> int | None:
    """None for SystemExit, whose code only the interpreter knows, and whenever in doubt."""
    if frame.f_code.co_code[frame.f_lasti] in RETURNS:
        return 0
    trace = getattr(sys, "last_traceback", None)
    if trace is None or trace.tb_frame is not frame or trace.tb_lasti != frame.f_lasti:
        return None
    return 1 if isinstance(sys.last_value, Exception) and sys.excepthook is sys.__excepthook__ else None


def may_skip_teardown() -> bool:
    try:
        # These are the objects that the program has made, since the others are frozen.
        if any("__del__" in vars(base) for kind in set(map(type, gc.get_objects())) for base in kind.__mro__):
            return False
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            stream.flush()  # type: ignore[union-attr]
    except Exception:
        return False
    return True


def end_quickly(is_last_of_atexit: bool) -> None:
    """Taking the interpreter apart would copy all its pages, and only finalizers can tell."""
    code = certain_exit_code(main_frames.pop()) if main_frames else None
    if not (is_last_of_atexit and sys._getframe().f_back is None and may_skip_teardown()):
        held_modules.clear()
        gc.unfreeze()
    elif code is not None:
        leave(code)
    elif _thread._count() == 0:
        sys.modules.clear()  # Then it finds little to take apart.


def warm_up_and_fork() -> None:
    node = _socket.socket(fileno=3)
    null = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(null, stream)
    os.close(null)
    atexit.register(end_quickly, atexit._ncallbacks() == 0)
    step_aside()
    reseeds = import_all(node.recv(1 << 16).decode().split()[1:])
    do_ahead_of_forks()
    sys.stdout.flush()
    sys.stderr.flush()
    send_frame(3, DONE, why_unfit().encode())
    rights = rights_of_programs()
    held_modules.update(sys.modules)
    gc.collect()
    gc.freeze()

    fds = fork_for_each_cell(node)
    node.close()
    try:
        move_in(fds, rights)
        for reseed in reseeds:
            reseed()
        await_order(fds[0])
    except Exception as error:
        fields = b"internal", f"start a fork of the warm Python: {error!r}".encode()
        send_frame(fds[0], FAILURE, b"".join(as_word(len(field)) + field for field in fields))
        raise
    sys.setprofile(note_main_frame)


try:
    warm_up_and_fork()
except BaseException:
    os._exit(1)  # `site` would go on to the program.
if __name__ not in sys.modules:
    raise ModuleNotFoundError(name=__name__)  # What `site` expects of an image that has none.
