"""What can be told of an example without running it."""

import ast
import functools
import inspect
import json
import re
import shlex
import subprocess

import yaml

import libdsec
from cli_help import flags_by_command
from manual import commands_of
from support import REPO

_flags = functools.cache(flags_by_command)
_RECEIVERS = {"client": libdsec.DSecClient} | dict.fromkeys(("sandbox", "vm", "phone"), libdsec.Sandbox)


def _check_dsec_call(text):
    words = shlex.split(text)
    command = next((name for size in (2, 1) if (name := " ".join(words[:size])) in _flags()), None)
    assert command, f"dsec has no command {text!r}"
    flags = {word.partition("=")[0] for word in words if word.startswith("-") and word != "-"}
    assert flags <= _flags()[command], f"dsec {command} lacks {flags - _flags()[command]}"


def _check_shell(block):
    script = "\n".join(commands_of(block))
    syntax = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True)
    assert syntax.returncode == 0, syntax.stderr
    for call in re.findall(
        r"(?:^|[(|&] *|sudo )(?:build/)?dsec (.*?)(?= -- |[)|&>]|$)", script, re.MULTILINE
    ):
        _check_dsec_call(call)
    for path in re.findall(r"(?<![\w/])(?:scripts|deploy|examples|tests)/[\w./-]+", script):
        assert (REPO / path).exists(), f"{path} is missing"


def _signature_of(callee):
    """If it is the SDK's."""
    match callee:
        case ast.Name(name) if name.startswith("DSec"):
            return inspect.signature(getattr(libdsec, name))
        case ast.Attribute(ast.Name(receiver), method) if receiver in _RECEIVERS:
            return inspect.signature(functools.partial(getattr(_RECEIVERS[receiver], method), "self"))
    return None


def _check_python(block):
    for node in ast.walk(ast.parse(block.text)):
        if isinstance(node, ast.Call) and (signature := _signature_of(node.func)):
            signature.bind(*node.args, **{keyword.arg: None for keyword in node.keywords})


def check(block):
    match block.language:
        case "sh" | "console":
            _check_shell(block)
        case "python":
            _check_python(block)
        case "json":
            json.loads(block.text)
        case "yaml":
            yaml.safe_load(block.text)
        case language:
            assert language in ("", "text"), f"nothing checks {language}"
