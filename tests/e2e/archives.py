"""The archives of tests/fixtures: opening one, and asking a node for all that it has stored."""

import hashlib
import json
import subprocess
from dataclasses import asdict

from libdsec import DSecContainerRunArgs
from support import REPO

FIXTURES = REPO / "tests/fixtures"
# Where each image of an archive has its files.
TOP = "/opt"
# A command with such a key was given no other argument, so it can be asked again from the log alone.
STEP = "step-"


def configure(node, has_store):
    """Its store is `store` in its home. Logs stay for as long as they can, which is 31 years."""
    store = f"[store]\nurl = '{node.home / 'store'}'" if has_store else ""
    node.config = f"[log]\nkeep = 1000000000\n{store}"
    return node


def unpack(archive, node):
    """Gives what the archive says of itself."""
    subprocess.run(["tar", "-xf", archive, "-C", node.home], check=True)
    return json.loads((node.home / "contents.json").read_text())


def _plain(value):
    """As JSON has it. An error is its fields, and bytes are their digest."""

    def convert(each):
        if isinstance(each, bytes):
            return hashlib.sha256(each).hexdigest()
        return vars(each) if isinstance(each, Exception) else asdict(each)

    return json.loads(json.dumps(value, default=convert))


def _without(record, *names):
    return {name: value for name, value in asdict(record).items() if name not in names}


def _closed(found):
    """`differences` lets a later version add fields. With this it sees an added file, image or the like."""
    return found | {"all names": sorted(found)}


def _tree(sandbox, top):
    found = {}
    for entry in sandbox.list_dir(top):
        path = f"{top}/{entry.name}"
        found[path] = _without(entry, "name", "size")
        if entry.type == "file":
            found[path]["contents"] = sandbox.read_file(path)
        elif entry.type == "directory":
            found |= _tree(sandbox, path)
    return found


def survey_images(client):
    """Each is read through a sandbox."""
    found = {}
    for image in client.images.list():
        with client.run_container(DSecContainerRunArgs(image.name)) as sandbox:
            found[image.name] = {"info": image, "files": _closed(_tree(sandbox, TOP))}
    return _plain(_closed(found))


def _survey_sandbox(sandbox):
    log = sandbox.log().entries
    steps = {e["key"]: e["arguments"]["command"] for e in log if (e.get("key") or "").startswith(STEP)}
    return {
        "info": sandbox.info(),
        "audit": sandbox.audit(),
        "refusals": sandbox.network_refusals(),
        "log": log,
        "keys": {key: sandbox.run_shell(command, key=key) for key, command in steps.items()},
    }


def _survey_job(job):
    results = {
        result.name: {"result": result, "trajectory": job.trajectory(result).entries}
        for result in job.results(timeout=0)
    }
    # The time of its abandonment is counted anew at each start.
    return {
        "info": _without(job.info(), "abandoned_at"),
        "rollouts": job.rollouts(),
        "results": _closed(results),
    }


def _survey_projects(node, client, secrets):
    identities = {}
    for name, secret in secrets.items():
        with node.client(token=secret) as holder:
            identities[name] = holder.whoami()
    return {
        "projects": client.projects.list(),
        "principals": client.projects.principals(),
        "grants": client.projects.grants(),
        "shares": client.images.shares(),
        # One that has ended is forgotten after a week.
        "tokens": [token for token in client.projects.tokens() if token.state == "active"],
        "identities": identities,
        "history": client.projects.history(),
    }


def survey(node, secrets):
    """Of a node that has done nothing since it was unpacked. `secrets` are those of its tokens, by name."""
    with node.client() as client:
        found = _survey_projects(node, client, secrets)
        ids = [info.id for info in client.list(all=True)]
        found["sandboxes"] = _closed({id: _survey_sandbox(client.attach(id)) for id in ids})
        found["jobs"] = {}
        for info in client.jobs():
            with node.client(project=info.project) as member:
                found["jobs"][f"{info.project}::{info.name}"] = _survey_job(member.job(info.name))
        found["images"] = survey_images(client)
    return _plain(found)


def differences(then, now, place=""):
    """Where today's answer departs from the recorded one. It may have more fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            yield from differences(value, now.get(name, "nothing"), f"{place} > {name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place} > {index}")
    elif then != now:
        yield f"{place}: {now!r} in place of {then!r}"
