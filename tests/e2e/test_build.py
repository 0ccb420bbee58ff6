"""Dockerfiles: what each instruction does beyond test_build_peer.py, and what is refused."""

import bz2
import hashlib
import os
import subprocess

import pytest

from building import Builder
from libdsec import RegistryCredentials
from pulling import new_base
from registry import PASSWORD, USER
from support import BUSYBOX, DEBIAN, fails
from tars import hardlink, member, symlink, tar_of
from world import TOOLS


def test_heredocs(build):
    build("""
        ARG WHO=world
        RUN <<EOF
        # A comment, and a blank line.

        echo "one $WHO" >/one
        EOF
        RUN <<"END"
        #!/bin/awk -f
        BEGIN { print "two" >"/two" }
        END
        RUN cat <<A >/three && cat << 'B' >>/three && echo $(( 1 << 2 )) >>/three
        $WHO
        A
        $WHO
        B
        COPY <<plain <<-"quoted" /d/
        "$WHO" \\$WHO
        plain
        \t$WHO
        \tquoted
        COPY --chmod=755 <<EOF /bin/hello
        #!/bin/sh
        echo hello
        EOF
    """)
    shown = build.sh("cat /one /two /three /d/plain /d/quoted; hello; ls -A / | grep -c dsec || true")
    assert shown == 'one world\ntwo\nworld\n$WHO\n4\n"world" $WHO\n$WHO\nhello\n0\n'


def test_the_later_of_an_env_and_an_arg_wins_and_only_env_stays(build):
    image = build("ENV A=env\nARG A=arg B=arg\nENV B=env\nRUN echo $A $B")
    assert (build.output, image.defaults.env[1:]) == (b"arg env\n", ["A=env", "B=env"])


def test_the_newer_flags_of_copy(build):
    build.write({"a/b/one.py": "1", "a/b/c/two.py": "2", "a/b/skip.md": "", "a/run": ""})
    build(
        """
        COPY --parents a/./b/**/*.py /parents/
        COPY --exclude=**/*.md --exclude=run a /excluded
        COPY --chmod=u+x,go= a/run /symbolic
        COPY --link a/run /bin/linked
    """,
        base=DEBIAN,
    )
    assert sorted(build.sh("find /parents /excluded -type f").split()) == [
        f"/{top}/b/{name}" for top in ("excluded", "parents") for name in ("c/two.py", "one.py")
    ]
    assert (
        build.sh("stat -c %a /symbolic; readlink /bin; ls /usr/bin/linked")
        == "700\nusr/bin\n/usr/bin/linked\n"
    )


def test_copy_follows_the_images_links_and_keeps_its_directories(build):
    build.write({"root/bin/tool": "", "root/.wh.etc": "plain", "file": ""})
    build("COPY root /\nCOPY file /var/run/\nCOPY file /tmp", base=DEBIAN)
    shown = build.sh(
        "readlink /bin; stat -c %a /tmp; cat /.wh.etc; ls /usr/bin/tool /run/file /tmp/file /etc/passwd"
    )
    assert shown.split() == ["usr/bin", "1777", "plain/etc/passwd", "/run/file", "/tmp/file", "/usr/bin/tool"]


def test_add_unpacks_only_tars(build):
    tar = tar_of(member("d/f", b"f", uid=7), hardlink("d/g", "d/f"), symlink("l", "d"), member("l/h", b"h"))
    (build.context / "a.bz2").write_bytes(bz2.compress(tar[:700]) + bz2.compress(tar[700:]))
    (build.context / "text.bz2").write_bytes(bz2.compress(b"no tar" * 200))
    build("ADD a.bz2 text.bz2 /x/\nADD --unpack=false a.bz2 /y/")
    assert build.sh("cd /x; cat d/*; stat -c %u:%h d/f; ls . /y").split() == (
        ["ffh7:2", ".:", "d", "l", "text.bz2", "/y:", "a.bz2"]
    )


def test_mounts_are_seen_and_leave_nothing(build):
    build.write({"src/f": "context"})
    build(
        f"""
        FROM {BUSYBOX} AS tools
        RUN mkdir /out && echo stage >/out/f
        FROM {BUSYBOX}
        RUN mkdir /kept && echo under >/kept/f
        RUN --mount=source=src,target=/kept,rw --mount=from=tools,source=/out/f,target=/deep/er/f \\
            --mount=type=tmpfs,target=/scratch --mount=type=secret,id=key \\
            --mount=type=secret,id=key,env=KEY --mount=type=secret,id=absent \\
            cat /kept/f /deep/er/f /run/secrets/* >/seen && echo $KEY >>/seen && touch /scratch/x /kept/new
        """,
        base=None,
        secrets={"key": "s3cret"},
    )
    assert build.sh("cat /seen /kept/*") == "contextstage\ns3crets3cret\nunder\n"
    assert set(build.sh("ls /").split()) == {"bin", "dev", "etc", "kept", "proc", "seen", "sys"}
    with fails("build_failed", naming="no secret 'key'"):
        build("RUN --mount=type=secret,id=key,required true")


def test_a_cache_mount_lasts_between_builds_until_gc(build):
    step = "USER 5\nRUN --mount=type=cache,target=/c,uid=5,id=x echo >>/c/log; wc -l </c/log"
    for expected in (b"1\n", b"2\n"):
        build(step, cache=False)
        assert build.output == expected
    assert build.sh("ls /c 2>&1 || true").endswith("No such file or directory\n")
    with fails("build_failed", naming="Read-only"):
        build("RUN --mount=type=cache,target=/c,uid=5,id=x,ro touch /c/log")
    assert build.client.images.gc().bytes >= 2
    build(step, cache=False)
    assert build.output == b"1\n"


def test_only_the_stages_that_the_target_needs_run(build):
    text = f"FROM no-such-image AS a\nRUN false\nFROM {BUSYBOX} AS B\nRUN echo b >/b\nFROM a"
    image = build(text, base=None, target="b", labels={"by": "test"})
    assert (build.sh("cat /b"), image.config) == ("b\n", {"Labels": {"by": "test"}})
    with fails("invalid_argument", naming="'c'"):
        build(text, base=None, target="c")


def test_a_failed_step_shows_its_output_and_leaves_no_image(node, build):
    first = build("RUN echo first >/first")
    with fails("build_failed", naming="line 3, RUN: it ended with code 3") as caught:
        build("RUN echo earlier\nRUN echo to stdout; echo to stderr >&2; exit 3")
    assert caught.value.message.endswith("output:\nto stdout\nto stderr\n")
    assert build.client.images.inspect(build.name) == first
    assert [info for info in build.client.list() if "dsec.build" in info.labels] == []


@pytest.mark.parametrize(
    ("text", "options", "code", "naming"),
    [
        ("RUN sleep 99", {"step_timeout": 0.2}, "build_failed", "over 0.2 s"),
        ("RUN exec tail /dev/zero", {"memory_limit_mb": 32}, "build_failed", "over 32 MiB"),
        ("RUN head -c 99999999 /dev/zero >/f", {"disk_limit_mb": 16}, "build_failed", "code 1"),
        ('RUN ["no-such-program"]', {}, "build_failed", "no-such-program"),
        ("USER ghost\nRUN true", {}, "build_failed", "line 3, RUN"),
        ("COPY --chown=ghost f /", {}, "build_failed", "line 2, COPY"),
        ("COPY missing /", {}, "build_failed", "line 2, COPY: there is no 'missing'"),
        ("COPY f /bin/busybox/below", {}, "build_failed", "'/bin/busybox' is no directory"),
        ("COPY --from=no-such-image / /", {}, "image_not_found", "line 2, COPY"),
        ("COPY --from=0 / /", {}, "invalid_dockerfile", "no stage before"),
        ("COPY --chmod=999 f /", {}, "invalid_dockerfile", "'999'"),
        ("ADD http://a.test/f /", {}, "build_failed", "no network rules"),
        ("FROM --platform=linux/s390x scratch", {}, "invalid_dockerfile", "line 2, FROM: --platform"),
        (
            "\n\nRUN true\nRUN --mount=type=ssh true",
            {},
            "invalid_dockerfile",
            "line 3: a mount of type 'ssh'",
        ),
        ("RUN --mount=type=tmpfs,target=/proc/x true", {}, "invalid_dockerfile", "/proc/x"),
        (
            "RUN --mount=type=secret,id=s,target=/a/s mv /a /b",
            {"secrets": {"s": "s"}},
            "build_failed",
            "'/a'",
        ),
        ("ENV A=aaaa\n" + "ENV A=$A$A$A$A\n" * 30, {}, "invalid_dockerfile", "line 10, ENV"),
        ("RUN true", {"network_rules": {"no rule": True}}, "invalid_argument", "no rule"),
    ],
)
def test_what_cannot_be_built_is_named_with_its_line(build, text, options, code, naming):
    build.write({"f": ""})
    with fails(code, naming=naming):
        build(text, **options)
    with fails("image_not_found"):
        build.client.images.inspect(build.name)


@pytest.mark.parametrize(
    "source", ["../secret", "d/../../secret", "absolute", "relative", "up/secret", "{outside}"]
)
@pytest.mark.parametrize("step", ["COPY {} /f", "ADD {} /f", "RUN --mount=source={},target=/f cat /f"])
def test_nothing_outside_the_context_is_in_reach(build, source, step):
    secret = build.context.parent / "secret"
    secret.write_text("secret")
    for name, target in {"absolute": secret, "relative": "../secret", "up": ".."}.items():
        os.symlink(target, build.context / name)
    with fails("build_failed", naming="build context"):
        build(step.format(source.format(outside=secret)))


@pytest.mark.parametrize("by", ["sdk", "program"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("*.log\n/build/", "a.md d/b.log d/keep/c.md d/node_modules/m"),
        ("\ufeff**/*.log\r\n# a.md\r\n**/node_modules\r\n", "a.md build/o d/keep/c.md"),
        ("*\n!d/keep\n!*.md", "a.md d/keep/c.md"),
        ("d\n!**/*.md\n[^a]*\n  ?.md  ", "a.log"),
        ("**.md\nd/**\n.\n./x/../build", "a.log"),
    ],
)
def test_dockerignore(node, build, by, lines, expected):
    names = ["a.log", "a.md", "build/o", "d/b.log", "d/keep/c.md", "d/node_modules/m"]
    build.write(
        dict.fromkeys(names, "") | {".dockerignore": lines, "Dockerfile": f"FROM {BUSYBOX}\nCOPY . /c"}
    )
    if by == "sdk":
        build.client.images.build(build.context, build.name)
    else:
        assert node.cli("image", "build", "-t", build.name, build.context).returncode == 0
    found = {path.removeprefix("/c/") for path in build.sh("find /c -type f").split()}
    assert found - {"Dockerfile", ".dockerignore"} == set(expected.split())


def test_crlf_a_bom_and_lower_case_build_the_same(node, build):
    text = f'# escape=\\\nFROM {BUSYBOX} AS a\nENV A=1 \\\n  B=2\nRUN <<EOF\necho $A$B >/f\nEOF\nCMD ["x"]\n'
    lower = text.replace("FROM", "from").replace(" AS", " as").replace("ENV", "env").replace("RUN", "run")
    digests = set()
    for variant in (text, text.replace("\n", "\r\n"), "\ufeff" + text, lower, text + "# caf\udce9"):
        (build.context / "dockerfile").write_bytes(os.fsencode(variant))
        digests.add(build.client.images.build(build.context, build.name).digest)
        digests.add(node.cli("image", "build", "-t", build.name, build.context, text=True).stdout.strip())
    assert len(digests) == 1
    assert build.sh("cat /f") == "12\n"


def test_the_program_shows_steps_and_failures(node, build, tmp_path):
    build.write(
        {
            "f": "f",
            "Dockerfile": "ARG B\nFROM $B\nARG V\nRUN --mount=type=secret,id=s cat /run/secrets/s; $V",
        }
    )

    def run(*flags, **options):
        given = ["--build-arg", f"B={BUSYBOX}", "--secret", "id=s,env=S", "-t", build.name, *flags]
        return node.cli("image", "build", *given, text=True, env=node.env | {"S": "said"}, **options)

    result = run(build.context)
    assert result.stdout.strip() == build.client.images.inspect(build.name).digest
    assert result.stderr.splitlines()[-2:] == [
        "[4] RUN --mount=type=secret,id=s cat /run/secrets/s; $V",
        "said",
    ]
    assert run(build.context).stderr.endswith("(cached)\n")
    assert run(build.context, "-q", "--no-cache").stderr == ""
    failed = run(build.context, "-q", "--build-arg", "V=false")
    assert (failed.returncode, failed.stdout, failed.stderr.splitlines()[1]) == (1, "", "said")
    assert "line 4, RUN" in failed.stderr
    assert run(build.context, "--dry-run").stdout == f"{BUSYBOX}\n"
    refused = run("-f", "-", build.context, input="FROM a\nFETCH b")
    assert (refused.returncode, "line 2: there is no instruction 'FETCH'" in refused.stderr) == (125, True)

    (tmp_path / "other").write_text(f"FROM {BUSYBOX}\nCOPY f /from-tar")
    subprocess.run(["tar", "-czf", tmp_path / "c.tgz", "-C", build.context, "."], check=True)
    assert run("-f", tmp_path / "other", "-t", f"{build.name}:too", tmp_path / "c.tgz").returncode == 0
    assert build.sh("cat /from-tar") == "f"
    assert (
        build.client.images.remove(f"{build.name}:too").digest
        == build.client.images.inspect(build.name).digest
    )


def test_a_missing_base_is_pulled_with_the_callers_login(build, registry, unique):
    base = registry.push(f"private/{unique}", new_base())
    with fails("registry_denied", naming="line 1, FROM"):
        build("RUN echo ran", base=base)
    login = {registry.host: RegistryCredentials(USER, PASSWORD)}
    first = build("RUN true", base=base, credentials=login)
    registry.push(f"private/{unique}", new_base())
    assert build("RUN true", base=base).digest == first.digest
    assert build("RUN true", base=base, credentials=login, pull=True).digest != first.digest


@pytest.fixture
def online(world_node, tmp_path):
    with world_node.client() as client:
        yield Builder(client, tmp_path / "context", "online")


def test_run_has_the_builds_network_rules(online):
    rules = {"network_rules": {"a.test": True}}
    online("RUN curl -s a.test >/page || echo none >/page", base=TOOLS)
    assert online.sh("cat /page") == "none\n"
    online("RUN curl -s a.test >/page || echo none >/page", base=TOOLS, **rules)
    assert online.sh("cat /page") == "this is a.test"
    with fails("build_failed", naming="the network rules kept it from b.test"):
        online("RUN curl -s b.test", base=TOOLS, **rules)
    with fails("build_failed", naming="it had no network"):
        online("RUN --network=none curl -s a.test", base=TOOLS, **rules)


def test_add_fetches_under_the_same_rules(online, world):
    (world.files / "a.test").mkdir(parents=True, exist_ok=True)
    (world.files / "a.test/f.tar").write_bytes(tar := tar_of(member("inner", b"inner")))
    rules = {"base": TOOLS, "network_rules": {"a.test": True}}
    pinned = f"ADD --checksum=sha256:{hashlib.sha256(tar).hexdigest()} --unpack http://a.test/f.tar /u/"
    online(f"{pinned}\nADD http://a.test/f.tar?x=1 /d/\nADD http://a.test /page", **rules)
    assert online.sh("cat /u/inner /page; stat -c %a:%s /d/f.tar") == f"innerthis is a.test600:{len(tar)}\n"
    world.forget()
    online(pinned, **rules)
    assert world.requests == []
    for url, naming in {
        "http://a.test/to-b": "kept it from b.test",
        "http://a.test/missing": "answered 404",
        "http://127.0.0.1:8000/": "127.0.0.1",
        "https://a.test/": "certificate",
        f"--checksum=sha256:{'0' * 64} http://a.test/": "has the checksum",
    }.items():
        with fails("build_failed", naming=naming):
            online(f"ADD {url} /f", **rules)
    assert {host for host, _ in world.requests} == {"a.test"}
