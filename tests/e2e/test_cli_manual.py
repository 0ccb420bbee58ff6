"""The man page and the completion, held to --help."""

import re
import shutil
import subprocess

import pytest

from cli_help import flags_by_command
from support import BUSYBOX, DSEC, REPO

PAGE = REPO / "deploy/dsec.1"


def test_the_page_has_every_command_and_flag_and_no_other():
    parts = re.split(r"^\.S[HS] (.*)\n", PAGE.read_text().replace("\\-", "-"), flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))

    def flags_in(text):
        tags = " ".join(re.findall(r"^\.TP\n(.*)", text, re.MULTILINE))
        shared = (flags_in(sections[group]) for group in re.findall(r"[A-Z]+ FLAGS", text))
        return set(re.findall(r"--[a-z-]+|(?<= )-[a-z]\b", tags)).union(*shared)

    commands = {re.match(r"dsec ([a-z ]+)", key): text for key, text in sections.items()}
    assert {name[1].strip(): flags_in(text) for name, text in commands.items() if name} == flags_by_command()


def test_the_page_is_clean_roff():
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    result = subprocess.run(["groff", "-man", "-ww", "-z", "-Tutf8", PAGE], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_the_manual_names_every_command_and_flag():
    manual = (REPO / "docs/cli.md").read_text() + (REPO / "docs/node.md").read_text()
    for command, flags in flags_by_command().items():
        assert f"`{command}" in manual
        assert [flag for flag in flags if flag not in manual] == []


def complete(line, env=None):
    """What bash offers at the end of `dsec LINE`."""
    script = 'source "$1"; COMP_LINE=$3 COMP_POINT=${#3}; _dsec "$2" "$4"; printf "%s\\n" "${COMPREPLY[@]}"'
    words = [REPO / "deploy/dsec.bash-completion", DSEC, f"dsec {line}", re.split("[ :=]", line)[-1]]
    result = subprocess.run(["bash", "-c", script, "bash", *words], capture_output=True, text=True, env=env)
    assert result.stderr == ""
    return set(result.stdout.split())


def test_commands_and_flags_are_completed():
    commands = flags_by_command()
    assert complete("") == {command.split()[0] for command in commands}
    assert complete("kill -s TE") == {"TERM"}
    assert complete("image i") == {"import", "inspect"}
    for command, flags in commands.items():
        assert complete(f"{command} -") == flags | {"-h", "--help"}
    assert complete("exec id ls -") == complete("run base -- -") == complete("stop ") == set()


def test_names_are_completed_from_the_node(node, sandbox):
    process = node.cli("exec", "-d", sandbox.id, "cat").stdout.decode().strip()
    for line in ("exec -u root ", "exec -t ", "shell ", "stop other ", f"forward {sandbox.id[:-2]}"):
        assert sandbox.id in complete(line, node.env)
    assert complete(f"attach {sandbox.id} ", node.env) == {process}
    assert complete(f"kill -s INT {sandbox.id} ", node.env) == {process}
    assert complete(f"cp {sandbox.id[:-1]}", node.env) >= {f"{sandbox.id}:"}
    for line in ("run -m 1g busy", "create a --workspace busy", "run --toolkit=busy", "image rm a busy"):
        assert complete(line, node.env) == {f"{BUSYBOX}:latest"}
    assert complete("run busybox:l", node.env) == {"latest"}
    assert complete("exec -u ", node.env) == set()
