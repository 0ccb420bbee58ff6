"""Commands, processes, files and the log."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor, wait

from stated_limits.cases import Holds, Most, ranged
from stated_limits.of_requests import with_values
from stated_limits.trial import ENDLESS, answer_on, has_answered, names, padded, path_of, repeated
from support import MIB, eventually, fails, raw_request, sh

LISTS = "`argv`; `env`"
WORD = "A word of `argv`, or a variable with its name"
COLLECTED = "`max_output` with a key, of `/exec`, or of `verify`"
LINE = "A line to replay; the values in it"
WATCHED = "Directories in a watch; their paths together"
STRING_OVERHEAD = 9  # The kernel counts each string's pointer and NUL.


def run(trial, **fields):
    assert trial.post(f"{trial.box}/exec", **fields)["exit_code"] == 0


def strings_of(size):
    """Variables, which the kernel counts as so many bytes together."""
    whole, rest = divmod(size - 100, 1000)
    sizes = [1000] * whole + [rest + 100]
    return [f"V{number}=".ljust(each - STRING_OVERHEAD, "x") for number, each in enumerate(sizes)]


def spawn(trial, **fields):
    return trial.post(f"/v1/sandboxes/{trial.sandbox().id}/processes", argv=["sleep", "99"], **fields)


def signalled(trial, number):
    sandbox = trial.sandbox()
    trial.post(f"/v1/sandboxes/{sandbox.id}/processes/{sandbox.spawn('sleep 99').id}/signal", signal=number)


def with_terminals(trial, count):
    sandbox = trial.sandbox()
    for _ in range(count):
        sandbox.spawn(["sleep", "999"], tty=True)


def with_waiters(trial, count):
    sandbox = trial.sandbox()
    target = f"/v1/sandboxes/{sandbox.id}/processes/{sandbox.spawn('sleep 999').id}?wait=true"
    waiters = [trial.begin("GET", target) for _ in range(count)]
    trial.first_refusal(waiters)


def further_calls_wait(trial, most):
    sandbox = trial.sandbox()
    target = f"/v1/sandboxes/{sandbox.id}/exec"
    calls = [trial.begin("POST", target, {"argv": ["sleep", "999"]}) for _ in range(most)]
    eventually(lambda: sandbox.info().usage.processes == most, 120)
    further = trial.begin("POST", target, {"argv": ["true"]})
    time.sleep(1)
    assert not has_answered(further)
    calls[0].close()
    assert answer_on(further)["exit_code"] == 0


def with_watched(trial, count):
    sandbox = trial.sandbox()
    sh(sandbox, f"seq {count - 1} | xargs mkdir")
    trial.call("PUT", f"/v1/sandboxes/{sandbox.id}/watches/1?path=/work&recursive=true")


def a_huge_directory_is_not_removed(trial, most):
    sandbox = trial.sandbox()
    sh(sandbox, f"seq {most + 1} | xargs touch")
    with fails("limit_exceeded", naming="a million", fault="request"):
        sandbox.remove("/work", recursive=True)


def keyed_input(trial, size):
    target = f"/v1/sandboxes/{trial.sandbox().id}/file?path=f&key=k"
    trial.call("PUT", target, repeated(b"x", size) if size == ENDLESS else b"x" * size)


def one_more_waits(trial, count, start, finish):
    """`start` begins a call that takes room and keeps it, and `finish` makes one that needs the same."""
    holders = [start() for _ in range(count)]
    with ThreadPoolExecutor() as threads:
        further = threads.submit(finish)
        assert not wait([further], 2).done
        assert trial.post(f"{trial.box}/exec", argv=["true"], key=trial.unique())["exit_code"] == 0
        holders[-1].close()
        further.result()


def unfinished(trial, method, target, size):
    """The node has read most of these bytes by the time that a socket has taken them."""
    connection = trial.leftovers.enter_context(trial.node.connect())
    connection.sendall(raw_request(method, target, b" " * (4 * MIB), size=size))
    return connection


def further_keyed_inputs_wait(trial, most):
    def target():
        return f"{trial.box}/file?path=f&key={trial.unique()}"

    one_more_waits(
        trial,
        most // (32 * MIB),
        lambda: unfinished(trial, "PUT", target(), 32 * MIB),
        lambda: trial.call("PUT", target(), bytes(MIB)),
    )


def further_long_lines_wait(trial, most):
    target = f"{trial.box}/replay"
    one_more_waits(
        trial,
        most,
        lambda: unfinished(trial, "POST", target, 32 * MIB),
        lambda: trial.call("POST", target, (b" " * (2 * MIB) + b"\n") * 2),
    )


def a_large_keyed_result_is_dropped(trial, most):
    sandbox = trial.sandbox()
    sh(sandbox, f"truncate -s {most + 1} f")
    with fails("result_dropped", naming="32 MiB"):
        sandbox.read_file("f", key="k")


def with_keys(trial, count):
    box = f"/v1/sandboxes/{trial.sandbox().id}"
    for key in names(count):
        trial.call("GET", f"{box}/stat?path=/&key={key}")


def a_replay_stops_differing(trial, most):
    sandbox = trial.sandbox()
    sh(sandbox, "touch f")
    sandbox.stat("f")
    entry = trial.call("GET", f"/v1/sandboxes/{sandbox.id}/log").splitlines(keepends=True)[-1]
    assert json.loads(entry)["operation"] == "stat"
    summary = trial.call("POST", f"{trial.box}/replay?all=true", itertools.repeat(entry))
    assert len(summary["differences"]) == most


CASES = [
    Most("A shell command", lambda t, n: run(t, command=": #".ljust(n, "x"))),
    Most(LISTS, lambda t, n: run(t, argv=["true", *strings_of(n - len("true") - STRING_OVERHEAD)])),
    Most(LISTS, lambda t, n: run(t, argv=["true"], env=dict(s.split("=") for s in strings_of(n))), figure=1),
    Most(WORD, lambda t, n: run(t, argv=["true", "x" * n])),
    Most(WORD, lambda t, n: run(t, argv=["true"], env={"V": "x" * (n - 2)}), naming="env['V']"),
    Most("A path", lambda t, n: t.call("PUT", f"{t.box}/file?path=/{path_of(n - 1)}", b"x")),
    Most("A process's id", lambda t, n: spawn(t, id="i" * n), naming="up to 63 more"),
    Most("A signal", signalled),
    *ranged("A terminal's rows, and its columns", lambda t, n: spawn(t, tty=True, rows=n, columns=n)),
    Most("`patience`", lambda t, n: run(t, argv=["true"], patience=n)),
    Most(COLLECTED, lambda t, n: run(t, argv=["true"], max_output=n)),
    Most(COLLECTED, lambda t, n: t.post(f"{t.box}/verify", argv=["true"], max_output=n)),
    Holds("Calls in progress in one sandbox", further_calls_wait, long=True),
    Most("Terminals", with_terminals, long=True),
    Most("Calls that wait for or read processes", with_waiters, tried=False, long=True),
    Most(WATCHED, with_watched, long=True),
    Holds("Names in a tree that is removed, along one path", a_huge_directory_is_not_removed, long=True),
    Most(
        "Path and headers of a request to a port",
        lambda t, n: t.post(f"{t.box}/ports/1/request", method="GET", path="/" * n),
        tried=False,
    ),
    Most("Input of a call with a key", keyed_input, far=ENDLESS),
    Holds("A keyed call's result", a_large_keyed_result_is_dropped),
    Most("Keys of a sandbox", with_keys, tried=False, long=True),
    Most(
        LINE,
        lambda t, n: t.call("POST", f"{t.box}/replay", padded(b"", n)),
        far=ENDLESS,
        long=True,
    ),
    Most(LINE, lambda t, n: with_values(t, n, f"{t.box}/replay"), figure=1, tried=False, far=30_000_000),
    Holds("Inputs past 64 KiB of all such calls in progress", further_keyed_inputs_wait),
    Holds("Lines past 1 MiB that are being read to replay", further_long_lines_wait),
    Holds("Differences of a replay", a_replay_stops_differing),
]
