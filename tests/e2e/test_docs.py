"""Runs the examples of the README and of docs/ as they are written, and follows their links.

Each has a new node, with the images and files of doc_inputs.py, on the host of doc_host.py.
doc_examples.py lists those that need more, and those that can't be run here.
"""

import ast
import asyncio
import os
import re
import shutil
import socket
import textwrap
from contextlib import suppress

import pytest

import doc_checks
import doc_context
import doc_inputs
import libdsec
import outside
from doc_examples import EXAMPLES, Checked, InWorker, Outside, Run, Serve
from doc_host import DEFAULT_ENDPOINT, Host
from manual import PAGES, Block, anchors_of, blocks_of, commands_of, links_of
from nodes import Node, NodeDidNotStart
from registry import Registry
from rolling import import_clients, python, result_of, with_python
from support import REPO, SLOWDOWN, eventually

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
CLIENT_COMMAND = re.compile(r"(\w+=\$\()?dsec (?!serve|node|gateway|doctor)")


def way_of(block):
    """None if it must be listed, and is not."""
    for text, way in EXAMPLES.get(block.page, {}).items():
        if text in block.text:
            return way
    if block.language in ("python", "toml"):
        return Run()
    if block.language == "sh" and all(map(CLIENT_COMMAND.match, commands_of(block))):
        return Run()
    # Diagrams have no language.
    return None if block.language else Checked("a diagram")


def each_block(kind, language=None):
    return pytest.mark.parametrize(
        ("block", "way"),
        [
            pytest.param(block, way, id=str(block), marks=[pytest.mark.long] if way.long else [])
            for block in BLOCKS
            if isinstance(way := way_of(block), kind) and language in (None, block.language)
        ],
    )


def filled(text, filling):
    for word, value in filling.items():
        text, count = re.subn(rf"(?<!\w){re.escape(word)}(?!\w)", value, text)
        assert count, f"the example has no {word}"
    return text


@pytest.fixture(scope="module")
def _host(_can_run_nodes):
    with Host() as host:
        doc_inputs.write_files(host.home / "files")
        host.call(host.enter_context, doc_inputs.model_server())
        yield host


@pytest.fixture(scope="module")
def _config(_host):
    registry = _host.call(_host.enter_context, Registry(None))
    config = _host.call(doc_inputs.fill_registry, registry, _host.home / "files")
    _host.call(doc_inputs.make_images, _host.home / "images", config, _host.home / "files")
    return config


@pytest.fixture
def host(_host):
    """In a new copy of the reader's files."""
    directory = shutil.copytree(_host.home / "files", _host.home / "here", symlinks=True)
    _host.call(os.chdir, directory)
    yield _host
    shutil.rmtree(directory)
    _host.forget()


@pytest.fixture
def readers_node(host, _config, monkeypatch):
    """At the default endpoint, and on the ports 7070 and 7071."""
    node = Node(config=_config, vm="")
    node.urls = {
        "default": DEFAULT_ENDPOINT,
        "https": "https://127.0.0.1:7070",
        "http": "http://127.0.0.1:7071",
    }
    monkeypatch.setenv("DSEC_ENDPOINT", node.endpoint)
    try:
        doc_inputs.give_images(node, host.home / "images")
        yield host.call(node.start)
    finally:
        host.call(node.close)


async def _execute(source, name, names):
    code = compile(source, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if (awaitable := eval(code, names)) is not None:
        await awaitable


async def _failed_commands(client):
    failed = []
    for info in await client.list(all=True):
        for entry in (await (await client.attach(info.id)).log()).entries:
            if entry["operation"] in ("exec", "verify") and (entry["result"] or {}).get("exit_code"):
                failed.append(entry)
    return failed


async def run_python(block, way):
    before, then = textwrap.dedent(way.before), textwrap.dedent(way.then)
    words = set(re.findall(r"\w+(?=[.,)])", before + block.text + then))
    async with libdsec.DSecClient() as client:
        names = vars(libdsec) | doc_context.MODULES | doc_context.readers_own()
        names |= {"__name__": "example", "client": client, "job": client.job("run-7")}
        if "sandbox" in words:
            names["sandbox"] = await client.run_container(doc_context.SOLVED)
        await _execute(before, "before", names)
        # So that a traceback has the page's own lines.
        await _execute("\n" * block.line + block.text, str(REPO / block.page), names)
        await _execute(then, "then", names)
        failed = await _failed_commands(client)
        assert not failed, f"commands failed in its sandboxes: {failed}"


@each_block(Run, "python")
def test_python_runs(block, way, host, readers_node, monkeypatch):
    monkeypatch.setenv("GHCR_TOKEN", "a secret")
    host.call(asyncio.run, asyncio.wait_for(run_python(block, way), 150 * SLOWDOWN))


@each_block(Run, "sh")
def test_commands_run(block, way, host, readers_node):
    host.run("\n".join([way.before, filled(block.text, way.filling), way.then]), DATA=readers_node.data_dir)


@each_block(Run, "console")
def test_commands_print_what_is_shown(block, way, host, readers_node):
    output = host.run("\n".join([way.before, *commands_of(block)]), way.status)
    shown = re.sub(r"(?m)^\$ .*\n", "", block.text)
    assert re.sub(r"sb-[\w-]+", "SANDBOX", output) == shown


@each_block(Outside)
def test_another_sdk_runs(block, way, host, readers_node):
    (variables,) = (other.text for other in blocks_of(block.page) if way.after in other.text)
    script = f'{filled(variables, way.filling)}\n{outside.venv(way.venv)}/bin/python -c "$CODE"'
    assert way.prints in host.run(script, CODE=block.text)


@each_block(InWorker)
def test_a_worker_runs(block, way, host, readers_node):
    def roll_out():
        rollout = libdsec.DSecRolloutArgs(
            "one",
            libdsec.DSecContainerRunArgs("task:1"),
            python(doc_context.worker_program(block.text)),
            worker=with_python(import_clients(readers_node)),
        )
        with readers_node.client() as client, client.job("run-7").attach(doc_inputs.MODEL_URL):
            return result_of(client.job("run-7"), rollout)

    result = host.call(roll_out)
    assert (result.status, result.reward) == ("completed", 1), result


def _is_served():
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(DEFAULT_ENDPOINT.removeprefix("unix://"))
        return True
    return False


def serve_briefly(host, command):
    host.forget()
    with host.started(f"exec env {command.removesuffix('&')}") as (process, output):
        try:
            eventually(lambda: process.poll() is not None or host.call(_is_served), 30)
            assert process.poll() is None, output()
            host.run("dsec whoami")
        finally:
            process.terminate()
            process.wait(60 * SLOWDOWN)
        assert process.returncode == 0, output()


@each_block(Serve)
def test_nodes_start(block, way, host):
    doc_checks.check(block)
    for command in commands_of(block):
        if "dsec serve" in command:
            serve_briefly(host, command)
        elif command.startswith("dsec "):
            host.run(command)


def start_with(host, config):
    node = Node(config=config)
    try:
        host.call(node.start)
    finally:
        host.call(node.close)


@each_block(Run, "toml")
def test_a_node_starts_with_the_settings(block, way, host):
    start_with(host, block.text)


@each_block(Checked)
def test_what_cannot_run_is_well_formed(block, way):
    doc_checks.check(block)


def test_every_block_is_run_or_listed():
    assert [str(block) for block in BLOCKS if way_of(block) is None] == []


def test_each_entry_names_one_block():
    counts = {
        (page, text): sum(text in block.text for block in blocks_of(page))
        for page, entries in EXAMPLES.items()
        for text in entries
    }
    assert {entry: count for entry, count in counts.items() if count != 1} == {}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = ((REPO / page).parent / path).resolve() if path else REPO / page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in links_of(page) if not leads_somewhere(link)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {"README.md", *links_of("README.md")} == set()


def test_the_readmes_figures_are_on_the_page_of_performance():
    def numbers(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", text))

    figures = (REPO / "README.md").read_text().split("\n## Figures\n")[1].partition("\n## ")[0]
    assert numbers(figures) - numbers((REPO / "docs/performance.md").read_text()) == set()


@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("sh", "sudo dsec image build --alow apt .", "lacks"),
        ("sh", "id=$(dsec make debian)", "no command"),
        ("sh", "scripts/gone --all", "missing"),
        ("sh", "echo 'open", "EOF"),
        ("python", "await client.run_container(DSecContainerRunArgs('debian', gpus=1))", "gpus"),
        ("python", "await sandbox.run('true')", "run"),
    ],
)
def test_the_checks_find_mistakes(language, text, error):
    with pytest.raises((AssertionError, AttributeError, TypeError), match=error):
        doc_checks.check(Block("docs/new.md", 1, language, text))


def test_wrong_settings_are_found(host):
    with pytest.raises(NodeDidNotStart, match="size_gb"):
        start_with(host, "[cache]\nsize_gb = 1")


def test_a_new_block_that_could_harm_the_host_is_not_run():
    for text in ("sudo apt install dsec", "dsec ls\nrm -r data", "dsec serve"):
        assert way_of(Block("docs/new.md", 1, "sh", text)) is None


def test_the_host_has_only_loopback_and_its_own_directories(host):
    assert host.run("ip -o link show up | cut -d: -f2").split() == ["lo"]
    host.run("touch /run/trace /var/lib/dsec/trace /mnt/trace")
    assert all((host.home / directory / "trace").exists() for directory in ("run", "data", "mnt"))
    assert [path for path in ("/usr", "/etc", REPO) if host.call(os.access, path, os.W_OK)] == []
