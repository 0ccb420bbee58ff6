"""How each block of the manual is tried, where that is not simply as it stands.

A block of Python or TOML, or one that only calls `dsec`, runs with no entry here. Any other needs one.
An entry names its block by the page and by some text that no other block there has.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Run:
    """`before` and `then` are in the block's own language. `filling` has its placeholders."""

    before: str = ""
    then: str = ""
    filling: dict = field(default_factory=dict)
    status: int = 0
    long: bool = False


@dataclass(frozen=True)
class Serve:
    """Its calls of `dsec` run one by one, on a host with no node. A `serve` is stopped once it answers."""

    long: bool = False


@dataclass(frozen=True)
class Outside:
    """Python for the virtual environment `venv`, after the shell block of its page that has `after` in it."""

    venv: str
    after: str
    filling: dict
    prints: str
    long: bool = False


@dataclass(frozen=True)
class InWorker:
    """Python that is the command of a rollout's worker. OpenAI's client takes seconds to load there."""

    long: bool = True


@dataclass(frozen=True)
class Checked:
    """It is not run. Its syntax is checked, with dsec's commands and flags, and the SDK's arguments."""

    reason: str
    long: bool = False


_INSTALLS = Checked("it installs on the host; tests/package and tests/guest do the same")
_OWN_INSTALL = Checked("it installs from PyPI; the adapter's own tests run the tool")

_A_SANDBOX = "id=$(dsec create python:3.12 --job run-7)"
_CLUSTER_DOWN = "trap 'scripts/cluster down' EXIT"
_A_CLUSTER = f"""
    {_CLUSTER_DOWN}
    eval "$(scripts/cluster up 3)"
    dsec image import rootfs.tar debian
    id=$(dsec create debian --movable)
    node=$(echo "$id" | cut -d- -f2)
"""
_DOCKER_HOST = "export DOCKER_HOST=unix:///run/dsec/dsec.sock"
_E2B_FILLING = {"http://node:7070": "http://127.0.0.1:7071", "dsec_...": "$(dsec token create /)"}

EXAMPLES = {
    "README.md": {
        "scripts/demo": Checked("CI is these two commands"),
        "import_": Run(then="assert verdict.exit_code == 0"),
    },
    "docs/cli.md": {
        "xargs": Run(then="dsec run task:2 -- cat built"),
        "dsec replay": Run(
            before="""
                id=$(dsec create python:3.12 -e HF_TOKEN=old)
                dsec exec "$id" -- true
                tests='[ $HF_TOKEN = old ] && echo 4 passed || echo 3 passed, 1 failed'
                dsec exec "$id" -- sh -c "$tests" >/dev/null
                export HF_TOKEN=new
            """,
            status=1,
        ),
        "tasks.jsonl": Run(then="grep -q passed t1.jsonl"),
    },
    "docs/cluster.md": {
        "scripts/cluster up": Run(before=_CLUSTER_DOWN, long=True),
        "openssl": Run(then="openssl verify -CAfile ca.pem -purpose sslclient member.pem"),
        "etcd --": Checked("it serves under a name of the reader's; scripts/cluster starts etcd alike"),
        "dsec gateway": Checked("it needs that etcd, and a bucket"),
        "cluster drain": Run(
            before=_A_CLUSTER,
            filling={"[NODE]": "", "NODE": "$node", "SANDBOX": "$id"},
            then='dsec exec "$id" -- true',
            long=True,
        ),
        "cluster fill": Checked("it needs a burst pool, which test_cluster_burst.py sets up"),
    },
    "docs/console.md": {"dsec serve": Serve()},
    "docs/docker.md": {
        "export": Run(),
        "dsec.job": Run(before=_DOCKER_HOST, then="dsec ls -aq --job run-7 | grep ."),
    },
    "docs/e2b.md": {
        "E2B_API_URL": Checked("it runs with the Python that follows it"),
        "from e2b": Outside("e2b", "E2B_API_URL", _E2B_FILLING, prints="Python 3."),
        "SLIME": Checked("slime is not installed; test_e2b_protocol.py sends what it does"),
    },
    "docs/environments.md": {
        "git clone": Run(then="tar -tf task-1.tar oci-layout"),
        "for-each-ref": Run(
            before="""
                cd my-repo
                git -c user.name=test -c user.email=test@git.test commit -q --allow-empty -m Fix
                git tag fixed && git reset -q --hard HEAD~
                dsec image import . repo --at /repo && if dsec image check repo; then false; fi
            """,
            then="dsec image import . repo --at /repo && dsec image check repo",
        ),
    },
    "docs/fncall.md": {
        "deploy/fncall": Checked("it fetches from Docker Hub and Debian; the tests' image has its recipe"),
        "run_fncall_batch": Run(
            before="await client.images.import_('build/images/fncall-base.tar', 'dsec-fncall')",
            then="""
                code = '#include <iostream>\\nint main() { int n; std::cin >> n; std::cout << 2 * n; }'
                assert await reward(client, code, {"1": "2", "2": "5"}) == 0.5
            """,
            long=True,
        ),
    },
    "docs/full-vms.md": {
        "pack_diff": Run(
            before="await client.images.import_('desktop.qcow2', 'desktop', disk=True)",
            then="assert png.startswith(b'\\x89PNG')",
            long=True,
        ),
        "virt-customize": Checked(
            "libguestfs is not installed; the tests' disks run that script in a chroot"
        ),
        "windows.iso": Checked("it needs the installer of Windows"),
        "android": Checked("it needs a disk with Android"),
    },
    "docs/gpus.md": {"run_fncall": Checked("it needs a GPU")},
    "docs/harbor.md": {"harbor run": _OWN_INSTALL},
    "docs/inspect.md": {
        "inspect eval": _OWN_INSTALL,
        "cleanup": Checked("test_inspect.py runs both, on what an evaluation has left"),
    },
    "docs/install.md": {"apt install": _INSTALLS},
    "docs/kubernetes.md": {
        "helm install": Checked("it needs Kubernetes; tests/kubernetes installs the chart"),
        "burst:": Checked("values for the chart"),
    },
    "docs/log.md": {
        "checkpointed_action": Run(then="assert verdict.exit_code == 0"),
        "dsec replay": Run(before=_A_SANDBOX, filling={"ID": "$id"}),
        '"number"': Checked("it shows an entry"),
        "first_difference": Run(
            before="""
                first = await client.run_container(DSecContainerRunArgs("debian", env={"HF_TOKEN": "old"}))
                await first.run_shell("echo $HF_TOKEN")
                log = await first.log()
            """,
            then="assert difference.field == 'stdout'",
        ),
    },
    "docs/microvms.md": {
        "run_microvm": Run(long=True),
        "--backend": Run(long=True),
        "dockerd": Checked("it needs an image with Docker, and one to run there; test_microvm.py makes them"),
    },
    "docs/node.md": {
        "dsec doctor": Serve(),
        "--listen": Serve(),
        "DSEC_CA_FILE": Run(
            before='cp "$DATA/admin.token" "$DATA/tls/certificate.pem" .',
            filling={"NODE": "localhost"},
            then="dsec whoami",
        ),
    },
    "docs/pause.md": {
        "dsec pause": Run(before=_A_SANDBOX, filling={"ID...": "$id"}),
    },
    "docs/projects.md": {
        "./train": Run(),
        "create_token": Run(
            before="""
                await client.projects.create("lab/builder")
                await client.images.share("*", "lab")
                async with DSecClient(project="lab/builder") as builder:
                    await builder.images.build("task-7", "task:7")
                await client.images.share("lab/builder::task:7", "lab")
            """,
            then="assert (await client.list())[0].job == 'run-3'",
        ),
        "principal create": Run(before="dsec project create lab/solver"),
    },
    "docs/registries.md": {
        "docker save": Checked("it needs Docker's own daemon; test_image_archives.py imports such archives"),
    },
    "docs/rewards.md": {"hide_protected_paths": Run(then="assert passed")},
    "docs/rollouts.md": {
        "job.attach": Run(then="assert learned == [(1, 1)] * 8"),
        "client.rollout()": InWorker(),
    },
    "docs/run-code.md": {
        "dsec serve": Serve(),
        "verl.trainer": Checked("it fetches from Debian, and starts verl; test_run_code.py makes its calls"),
    },
    "docs/sdk.md": {
        "pip install": _INSTALLS,
        "def rewards": Run(then="assert await rewards([patch]) == [1]"),
        "pull_many": Run(then="assert (len(outcomes), failed) == (2, {})"),
        "idle_timeout": Run(
            before='python = await sandbox.spawn(["python3", "-i"], tty=True)',
            then="assert not outputs.ended",
        ),
        "browser.goto": Run(then="assert 'src/' in page.text and 'src/' in learned[0]"),
        "error.fault": Run(
            before="""
                async def reward(client, patch):
                    await sandbox.exec(["rm", "/bin/bash", "/bin/sh"])
                    await sandbox.run_shell("true")
            """,
            then="assert score == 0",
        ),
    },
    "docs/soak.md": {"scripts/soak": Checked("it takes half an hour; test_soak.py has brief runs")},
    "docs/store.md": {"dsec serve": Serve()},
    "docs/testing.md": {
        "scripts/fuzz": Checked("it builds the fuzzers, and takes hours"),
        "test_schemathesis.py": Checked("it is one of the long tests"),
        "--preset threads": Checked("it builds dsec again"),
    },
    "docs/tour.md": {
        "dsec serve": Serve(),
        "def reward": Run(then="assert await reward(client, patch) == 1"),
        "run_fncall": Run(then="assert result.stdout == '42\\n'"),
    },
    "docs/training.md": {
        "load_checkpoint": Run(then="assert learned == [0, (1, 1), 1, (1, 1), 2]"),
        "ModelServer": Run(
            then="assert [call.token_ids for call in await calls_through(job, model)] == [[3]]"
        ),
        "ModelReply": Run(
            then="assert [call.logprobs for call in await calls_through(job, model)] == [[-0.5]]"
        ),
        "examples.train": Checked("it downloads PyTorch and a model"),
        "SmolLM2": Checked("it shows a run's output"),
    },
}
