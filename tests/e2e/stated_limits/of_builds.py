"""Dockerfiles, packs, checks and gradings."""

import json
from contextlib import closing

from registry import Handler, Server
from stated_limits.cases import Holds, Most
from stated_limits.trial import names, path_of
from support import BUSYBOX, MIB
from tars import member, tar_of
from world import OTHER

SHAPE = "Instructions; stages"
VARIABLES = "Uses of variables outside RUN; their nesting"
WORDS = "Words of an instruction that expands variables; one such word"
DOWNLOAD = "A download of ADD; its redirects"
EXTRAS = "An image's labels, ports and the like"
PATTERNS = "Patterns in a list; names in one"
GRADING = "Entries in each of `keep`, `steering` and `fetch`"
BOUNDS = "`max_files`; `max_size`"


def build(trial, dockerfile, context=b"", **fields):
    request = {"dockerfile": dockerfile, "names": [trial.unique()]} | fields
    return trial.call("POST", "/v1/builds", json.dumps(request).encode() + b"\n" + context)


def read(trial, text):
    """Without building it."""
    build(trial, f"FROM {BUSYBOX}\n{text}", dry_run=True)


def with_uses(trial, count):
    whole, rest = divmod(count, 100)
    read(trial, "".join(f"USER u{'$a' * uses}\n" for uses in [100] * whole + [rest]))


def with_heredoc(trial, size):
    uses, rest = divmod(size - len("\n"), 1024)
    build(trial, f"FROM scratch\nARG a={'x' * 1024}\nCOPY <<END /f\n{'$a' * uses}{'.' * rest}\nEND")


def with_heredocs(trial, size):
    """A short Dockerfile, whose heredocs grow to half a mebibyte each."""
    ends = names(size // (MIB // 2) + 1)
    heredocs = "".join(f"{'$a' * 8}\n{end}\n" for end in ends)
    build(trial, f"FROM scratch\nARG a={'x' * (MIB // 16)}\nCOPY <<{' <<'.join(ends)} /d/\n{heredocs}")


def with_uses_in_heredoc(trial, count):
    read(trial, f"COPY <<END /f\n{'$a' * count}\nEND")


def with_variables(trial, size):
    lines = "".join(f"ENV {name}=$a\n" for name in names(size // (MIB // 16)))
    build(trial, f"FROM scratch\nARG a={'x' * (MIB // 16)}\n{lines}")


def with_matches(trial, count):
    build(trial, "FROM scratch\nCOPY n* /", tar_of(*map(member, names(count))))


def with_labels(trial, size):
    build(trial, "FROM scratch\n" + "".join(f"LABEL {name}={'x' * 1024}\n" for name in names(size // 1024)))


def with_layers(trial, count):
    build(trial, "FROM scratch\n" + "".join(f"WORKDIR /{name}\n" for name in names(count)))


class Downloads(Handler):
    """/N/SIZE redirects N times, and then promises so many bytes."""

    def do_GET(self):
        redirects, size = map(int, self.path.split("/")[1:])
        if redirects:
            return self.answer(302, headers={"Location": f"/{redirects - 1}/{size}"})
        return self.answer(200, headers={"Content-Length": size})


def download(trial, size=0, redirects=0):
    with closing(trial.world.outside.call(Server, Downloads, address=OTHER)) as server:
        build(trial, f"FROM scratch\nADD {server.url}/{redirects}/{size} /f", network_rules={OTHER: True})


def pack(trial, **fields):
    trial.post(f"/v1/sandboxes/{trial.sandbox().id}/pack", name=trial.unique(), **fields)


def verify(trial, **fields):
    trial.post(f"{trial.box}/verify", argv=["true"], **fields)


def files_past_the_room_are_unfetched(trial, most):
    verdict = trial.sandbox().verify(f"truncate -s {most} all; echo > more", fetch=["all", "more"])
    assert (len(verdict.files["all"]), list(verdict.unfetched)) == (most, ["more"])


def further_findings_are_left_out(trial, _seconds, _memory, most):
    secrets = [member(f"home/u{number}/.git-credentials", b"https://a:b@c") for number in range(most + 5)]
    check = trial.client.images.check(trial.node.import_members(trial.unique(), *secrets).name)
    assert (len(check.findings), check.unlisted) == (most, 5)


CASES = [
    Most("A Dockerfile", lambda t, n: build(t, "FROM scratch\n#".ljust(n, "x"), dry_run=True), far=7 * MIB),
    Most(SHAPE, lambda t, n: read(t, "CMD\n" * (n - 1)), far=250_000),
    Most(SHAPE, lambda t, n: read(t, "FROM scratch\n" * (n - 1)), figure=1),
    Most(VARIABLES, with_uses),
    Most(VARIABLES, with_uses_in_heredoc),
    Most("Variables together", with_variables, tried=False),
    Most(VARIABLES, lambda t, n: read(t, "USER " + "${a:-" * (n - 1) + "}" * (n - 1)), figure=1, far=9000),
    Most(WORDS, lambda t, n: read(t, "VOLUME" + " v" * n), far=500_000),
    Most(WORDS, lambda t, n: read(t, "USER " + "u" * n), figure=1, naming="128 KiB"),
    Most("A pattern in a variable, or its value", lambda t, n: read(t, "USER ${a#" + "p" * n + "}")),
    Most("A heredoc, once expanded", with_heredoc, far=400 * MIB),
    Most("All that one instruction expands to", with_heredocs, tried=False, far=500 * MIB),
    Most("Names for a built image", lambda t, n: build(t, "FROM scratch", names=names(n, "built{}"))),
    Most("Paths that a wildcard matches", with_matches, tried=False, long=True),
    Most(EXTRAS, with_labels, tried=False),
    Most(EXTRAS, lambda t, n: build(t, "FROM scratch\nWORKDIR /w", labels={"l": "x" * n}), tried=False),
    Most("Layers of an image", with_layers, tried=False, long=True),
    Most(DOWNLOAD, download, tried=False, long=True, in_world=True),
    Most(DOWNLOAD, lambda t, n: download(t, redirects=n), figure=1, long=True, in_world=True),
    Most(PATTERNS, lambda t, n: pack(t, exclude=names(n, "/n{}")), far=200_000),
    Most(PATTERNS, lambda t, n: pack(t, exclude=["/d" * n]), figure=1),
    Most("A pattern", lambda t, n: pack(t, exclude=["/" + path_of(n - 1)])),
    Most(
        "Toolkits to check or export",
        lambda t, n: t.post("/v1/checks", image=BUSYBOX, toolkits=[BUSYBOX] * n),
        tried=False,
    ),
    Most("Projects of a check", lambda t, n: t.post("/v1/checks", image=BUSYBOX, projects=["/bin"] * n)),
    Holds("A check's time; its memory; its findings", further_findings_are_left_out),
    Most(GRADING, lambda t, n: verify(t, keep=names(n, "/work/n{}")), far=200_000),
    Most(GRADING, lambda t, n: verify(t, steering=names(n, "/work/n{}"))),
    Most(GRADING, lambda t, n: verify(t, fetch=names(n)), tried=False),
    Most(BOUNDS, lambda t, n: verify(t, max_files=n)),
    Most(BOUNDS, lambda t, n: verify(t, max_size=n), figure=1),
    Holds("Files that a grading fetches", files_past_the_room_are_unfetched),
]
