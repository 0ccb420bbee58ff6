"""A fork of the warm Python is held to what a new one does with the same program."""

import pytest

from support import DEBIAN

PROGRAMS = {
    "main": """
import sys
print(__name__, __file__, sys.argv, sys.path, sorted(globals()), __spec__, sys.flags)""",
    "environment": """
import os
os.environ.pop('COLD', 0)
print(sorted(os.environ.items()), os.getcwd(), os.umask(0))""",
    "stack": """
import sys, traceback
traceback.print_stack()
print(sys.getprofile(), sys.gettrace(), len(sys.meta_path))""",
    "recursion": "n = 0\ndef f():\n  global n; n += 1; f()\ntry: f()\nexcept RecursionError: print(n)",
    "streams": """
import sys
for s in sys.stdin, sys.stdout, sys.stderr:
    print(s.encoding, s.errors, s.line_buffering, s.seekable(), s.isatty())
print(input(), repr(sys.stdin.read()))""",
    "descriptors": "import os; print(os.listdir('/proc/self/fd'), os.getpid(), os.getsid(0))",
    "signals": """
import signal
print([signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(0, []))""",
    "syntax error": "print(1)\n  x = (",
    "coding": "\ufeff# coding: utf-8\r\nprint('é')\r\n",
    "traceback": "def f(): raise ValueError('x') from KeyError(1)\nprint('before')\nf()",
    "finally": "try: 1/0\nfinally: print('finally')",
    "exit": "print('a', end=''); exit(3)",
    "exit with text": "raise SystemExit('why')",
    "exit without file": "del __file__; raise SystemExit(5)",
    "interrupt": "import os, time; os.kill(os.getpid(), 2); time.sleep(5)",
    "hook": "import sys; sys.excepthook = lambda *_: sys.exit(6); 1/0",
    "last value": """
import sys
try: 1/0
except Exception: _, sys.last_value, sys.last_traceback = sys.exc_info()
exit(0)""",
    "atexit": """
import atexit
atexit.register(print, 1)
atexit.register(print, 2)
atexit.register(int, 'x')""",
    "thread": """
import threading, time
threading.Thread(target=lambda: (time.sleep(.1), print(threading.main_thread().name))).start()""",
    "daemon": "import threading, time; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
    "finalizer": "class A:\n  def __del__(self): print('gone')\na = A(); a.cycle = a",
    "finalizer on a loaded module": """
import json
class A:
  def __del__(s, w=__import__('os').write): w(1, b'gone')
json.a = A()""",
    "finalizer after an exit": "X = 1\nclass A:\n  def __del__(self): print(X)\na = A(); exit(2)",
    "atexit by hand": """
import atexit
atexit._run_exitfuncs()
import os, sys
print(sys.modules['os'] is os)""",
    "unclosed file": "f = open('out', 'w'); f.write('kept')",
    "new stdout": "import sys; sys.stdout = open(1, 'w', closefd=False); print('buffered')",
    "closed stdout": "import os; print('lost'); os.close(1)",
    "generator": "def g():\n  try: yield\n  finally: print('closed')\nx = g(); next(x)",
    "stdio": "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "logging": "import logging; logging.basicConfig(filename='out'); logging.error('x')",
    "fork": "import os, sys\nif os.fork(): print(os.wait()[1])\nelse: 1/0",
    "multiprocessing": """
import multiprocessing
def f(x): return x * x
if __name__ == "__main__":
    for way in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(way).Pool(2) as pool: print(pool.map(f, range(4)))""",
    "asyncio": "import asyncio; print(asyncio.run(asyncio.sleep(0, 1)))",
    "unittest": """
import unittest
class T(unittest.TestCase):
  def test(s): s.fail()
unittest.main(testRunner=unittest.TextTestRunner(open('/dev/null', 'w')))""",
    "warning": "import warnings; warnings.warn('w', DeprecationWarning); 1 is 1",
    "temporary": "import tempfile; print(tempfile.gettempdir())",
    "seed": "import random; random.seed(1); print(random.random(), random.Random.seed.__name__)",
}


def seen(result):
    return result.exit_code, result.outcome, result.stdout, result.stderr, result.files


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_warm_python_behaves_as_a_new_one(call, name):
    fields = {"stdin": "one\r\ntwo", "fetch_files": ["out"]}
    warm, cold = call(PROGRAMS[name], **fields), call(PROGRAMS[name], **fields, env={"COLD": "1"})
    assert (warm.warm, cold.warm) == (True, False)
    assert seen(warm) == seen(cold)


def test_each_call_has_fresh_randomness(call):
    results = [call("import random, uuid; print(random.random(), uuid.uuid4())") for _ in range(8)]
    assert len({word for result in results for word in result.stdout.split()}) == 16


def test_a_calls_file_takes_the_place_of_a_loaded_module(call):
    assert call("import random; print(random.X)", files={"random.py": "X = 1"}).stdout == "1\n"
    assert call("import json; print(json.X)", files={"json/__init__.py": "X = 2"}).stdout == "2\n"


def test_a_path_into_the_work_directory_is_searched(client, call, unique):
    client.images.build(None, unique, dockerfile_text=f"FROM {DEBIAN}\nENV PYTHONPATH=/fncall/lib")
    result = call("import helper", image=unique, files={"lib/helper.py": "print(1)"})
    assert (result.stdout, result.warm) == ("1\n", True)
    client.images.remove(unique)


@pytest.fixture
def with_package(client, unique):
    """Makes an image in which `sympy`, a heavy import, has this code."""

    def make(code, **more):
        files = {"sympy": code} | more
        steps = [f"COPY <<'END' /usr/lib/python3.11/{name}.py\n{text}\nEND" for name, text in files.items()]
        client.images.build(None, unique, dockerfile_text="\n".join([f"FROM {DEBIAN}", *steps]))
        return unique

    yield make
    client.images.remove(unique)


def test_a_heavy_import_is_loaded_ahead_only_for_code_that_imports_it(call, with_package):
    package = "import random; print('noise'); own, fixed = random.Random(), random.Random(1)"
    image = with_package(package, sitecustomize="import builtins; builtins.CUSTOM = 1")
    assert (
        call("import sys  # sympy\nprint('sympy' in sys.modules, CUSTOM)", image=image).stdout == "False 1\n"
    )
    code = "import sys; m = sys.modules['sympy']; import sympy; print(m.own.random(), m.fixed.random())"
    own, fixed = zip(*(call(code, image=image).stdout.split() for _ in range(6)), strict=True)
    assert (len(set(own)), len(set(fixed))) == (6, 1)


@pytest.mark.parametrize(
    ("package", "reason"),
    [
        ("import mmap; shared = mmap.mmap(-1, 4096)", "shared memory"),
        ("f = open('/etc/passwd')", "file open"),
        (
            "import threading, time; threading.Thread(target=time.sleep, args=(999,), daemon=True).start()",
            "thread",
        ),
        ("import os\nif not os.listdir(): os._exit(0)", "ended as it started"),
    ],
)
def test_an_import_that_a_fork_would_spoil_makes_calls_cold(client, call, with_package, package, reason):
    image = with_package(package)
    result = call("import sympy; print(1)", image=image)
    assert (result.stdout, result.warm) == ("1\n", False)
    (why,) = (pool.why_cold for pool in client.fncall_info().pools if pool.image == f"{image}:latest")
    assert reason in why


def test_an_import_that_fails_ahead_fails_in_the_call(call, with_package):
    result = call("import sympy", image=with_package("raise RuntimeError('broken')"))
    assert (result.warm, result.stderr.splitlines()[-1]) == (True, "RuntimeError: broken")


def test_the_images_code_in_the_interpreter_can_mount_and_write_nothing(call, with_package):
    package = """
import ctypes, os
libc = ctypes.CDLL(None)
results = libc.mount(b"a", b"/tmp", b"tmpfs", 0, None), libc.unshare(0x10000000), os.access("/tmp", os.W_OK)
"""
    assert (
        call("import sympy; print(sympy.results)", image=with_package(package)).stdout == "(-1, -1, False)\n"
    )
