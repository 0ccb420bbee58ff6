"""FnCall."""

from libdsec import DSecFnCallArgs
from stated_limits.cases import Holds, Most
from stated_limits.trial import ENDLESS, names, padded
from support import MIB

COUNTS = "`files`; `fetch_files`; `cases`"
PATH = "Names in the path of a call's file; its bytes"
SPIN = {"language": "sh", "code": "while :; do :; done", "timeout": 600, "queue_timeout": 600}


def call(trial, target="/v1/fncall", **fields):
    return trial.post(target, **{"language": "sh", "code": ""} | fields)


def of_size(trial, size):
    trial.call("POST", "/v1/fncall", padded(b'{"language": "sh", "code": ""}', size))


def run(trial, code, language="sh", **fields):
    return trial.client.run_fncall(DSecFnCallArgs(language=language, code=code, **fields))


def a_compile_that_leaves_more_fails(trial, files, size):
    for code in (f"seq {files} | xargs touch", f"truncate -s {size + 1} f"):
        result = run(trial, code, "built")
        assert (result.stage, result.exit_code != 0) == ("compile", True)
        assert str(files) in result.stderr


def files_past_the_room_are_unfetched(trial, most):
    result = run(trial, f"truncate -s {most + 1} large; echo > small", fetch_files=["large", "small"])
    assert list(result.files) == ["small"]
    assert f"{most // MIB} MiB" in result.unfetched["large"]


def in_progress(trial, count, **fields):
    calls = [trial.begin("POST", "/v1/fncall", SPIN | fields) for _ in range(count)]
    trial.first_refusal(calls)


def holding(trial, size):
    in_progress(trial, size // (32 * MIB) + 1, code=SPIN["code"].ljust(32 * MIB))


def slow_imports_make_calls_cold(trial, seconds, _memory):
    package = f"import os, time\nif not os.listdir(): time.sleep({2 * seconds})"  # A call has a file there.
    step = f"COPY <<EOF /usr/lib/python3/dist-packages/sympy.py\n{package}\nEOF"
    trial.client.images.build(None, "slow", dockerfile_text=f"FROM {trial.debian}\n{step}")
    result = run(trial, "import sympy; print(1)", "python", image="slow", queue_timeout=3 * seconds)
    assert (result.stdout, result.warm) == ("1\n", False)
    assert any(f"over {seconds} s" in (pool.why_cold or "") for pool in trial.client.fncall_info().pools)


_BUSY = {"tried": False, "long": True, "config": "[fncall]\ncores = 1\n"}

CASES = [
    Most("A call's JSON", of_size, far=ENDLESS),
    Most(COUNTS, lambda t, n: call(t, files=dict.fromkeys(names(n), ""))),
    Most(COUNTS, lambda t, n: call(t, fetch_files=names(n)), figure=1, far=200_000),
    Most(
        COUNTS, lambda t, n: call(t, "/v1/fncall/batch", cases=[{}] * n), figure=2, tried=False, far=200_000
    ),
    Most(
        "Stdin of all cases",
        lambda t, n: call(t, "/v1/fncall/batch", stdin="AAAA" * 4096, cases=[{}] * (n // (3 * 4096) + 1)),
        tried=False,
    ),
    Most(PATH, lambda t, n: call(t, files={"/".join("d" * n): ""})),
    Most(
        PATH,
        lambda t, n: call(t, fetch_files=["/".join("d" * (n // 2 + 1)).ljust(n, "d")]),
        figure=1,
        tried=False,
        far=60 * MIB,
    ),
    Most("A call's `image`", lambda t, n: call(t, image="/" * n), tried=False, far=60 * MIB),
    Most("A call's `env`", lambda t, n: call(t, env={"V": "x" * (n - len("V=\0"))})),
    Most("A call's `max_output`", lambda t, n: call(t, max_output=n)),
    Holds("Files that a compiler leaves; their bytes", a_compile_that_leaves_more_fails),
    Holds("Files that a run gives back", files_past_the_room_are_unfetched),
    Holds("A warm Python's imports", slow_imports_make_calls_cold, long=True),
    Most("Calls in progress; their code, files and input", in_progress, **_BUSY),
    Most("Calls in progress; their code, files and input", holding, figure=1, **_BUSY),
]
