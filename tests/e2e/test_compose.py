"""A compose file's services as sandboxes. The node is in a closed world, since their network is open."""

import asyncio
import textwrap
import urllib.request

import pytest

from libdsec import DSecClient, Images
from libdsec.compose import Deployment, read_compose
from support import SLOWDOWN, fails
from world import TOOLS

SERVE = "python3 -m http.server 8000 --directory /etc"


@pytest.fixture
async def client(world_node):
    async with DSecClient(world_node.endpoint) as client:
        yield client


@pytest.fixture
def deploy(client, tmp_path):
    """Gives a Deployment that has not started."""

    def deploy(text, client=client):
        (tmp_path / "compose.yaml").write_text(textwrap.dedent(text))
        variables = {"TOOLS": TOOLS, "SERVE": SERVE}
        return Deployment(client, read_compose(tmp_path / "compose.yaml", variables=variables))

    return deploy


async def output(sandbox, command, **options):
    result = await sandbox.run_shell(command, timeout=60 * SLOWDOWN, **options)
    assert result.exit_code == 0, result
    return result.stdout


async def reached(sandbox, *hosts):
    script = "for host in {}; do curl -sfo /dev/null http://$host/ && echo $host; done; true"
    return (await output(sandbox, script.format(" ".join(hosts)))).split()


async def test_services_reach_those_of_their_networks_by_every_name(deploy, client):
    text = """
        x-server: &server
          image: $TOOLS
          command: $SERVE
          healthcheck: {test: "curl -sf localhost:8000", interval: 100ms, retries: 600}
        services:
          app: {<<: *server, networks: [front, back], ports: [8000], extra_hosts: ["me:127.0.0.1"]}
          DB: {<<: *server, hostname: store, networks: {back: {aliases: [db.corp]}}}
          guest: {image: $TOOLS, command: sleep infinity, networks: [front]}
          hermit: {image: $TOOLS, command: sleep infinity, network_mode: none}
        networks: {front: , back: {internal: true}}
    """
    inside, outside = ["app:8000", "db:8000", "store:8000", "db.corp:8000"], ["a.test", "b.test"]
    async with await deploy(text).start() as deployment:
        app, db, guest, hermit = (deployment.sandboxes[name] for name in ("app", "DB", "guest", "hermit"))
        assert await reached(app, *inside, *outside, "me:8000") == [*inside, *outside, "me:8000"]
        assert await reached(db, *inside, *outside) == inside
        assert await reached(guest, *inside, *outside) == ["app:8000", *outside]
        assert await reached(hermit, *inside, *outside) == []

        await deployment.set_egress({"a.test": True})
        assert await reached(app, *inside, *outside) == [*inside, "a.test"]
        assert await reached(db, *outside) == await reached(hermit, *outside) == []
        await deployment.stop_service("guest")
        await deployment.set_egress(None)
        assert await reached(app, *outside) == outside

        [(port, forward)] = deployment.forwards["app"]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{forward.url}/hosts"
        ) as reply:
            assert (port, b"\tme\n" in reply.read()) == (8000, True)
    assert await client.list() == []


async def test_copies_of_a_file_each_find_their_own_services_on_their_node(cluster, deploy):
    text = """
        services:
          a: {image: busybox, networks: [left], command: httpd -fh /www, volumes: [/www]}
          b: {image: busybox, networks: [right], command: httpd -fh /www, volumes: [/www], hostname: bee}
          c: {image: busybox, networks: [left, right]}
        networks: {left: {internal: true}, right: {internal: true}}
    """

    async def check(client):
        async with await deploy(text, client).start() as deployment:
            for name in "ab":
                await deployment.sandboxes[name].write_file("/www/index.html", f"{name} {deployment.job}\n")
                await deployment.sandboxes[name].wait_for_port(80)
            pages = await output(deployment.sandboxes["c"], "wget -qO- http://a/ http://bee/")
            assert pages == f"a {deployment.job}\nb {deployment.job}\n"

    async with DSecClient(cluster.admin.endpoint, token=cluster.token) as client:
        await asyncio.gather(*(check(client) for _ in range(4)))


async def test_a_service_gets_its_settings_over_its_images(deploy, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"""FROM {TOOLS}
        ARG WORD
        RUN curl -sf a.test > /fetched
        ENV BUILT=$WORD
        HEALTHCHECK --interval=100ms --retries=600 CMD test -s /tmp/said
        ENTRYPOINT ["sh", "-c", "cat; sleep 0.2; echo $0 $BUILT $GIVEN $(id -u) $PWD > /tmp/said; sleep 999"]
        CMD ["own"]
        """
    )
    text = """
        services:
          plain: {image: composed}
          tuned:
            build: {args: {WORD: built}}
            image: composed
            command: other
            environment: {GIVEN: given}
            user: nobody
            working_dir: /var
            mem_limit: 256m
            cpus: 1.5
            x-dsec: {qos: best_effort}
    """
    async with await deploy(text).start() as deployment:
        plain, tuned = deployment.sandboxes["plain"], deployment.sandboxes["tuned"]
        assert await output(plain, "cat /tmp/said /fetched") == "own built 0 /\nthis is a.test"
        assert await tuned.read_file("/tmp/said") == b"other built given 65534 /var\n"
        info = await tuned.info()
        assert (info.memory_limit_mb, info.cpu_cores_limit, info.qos) == (256, 1.5, "best_effort")
        assert info.ttl_running_stop == 365 * 86400


async def test_a_service_starts_once_its_conditions_hold(deploy):
    text = """
        services:
          last:
            image: $TOOLS
            depends_on: {seed: {condition: service_completed_successfully}}
            command: sh -c 'curl -sf db:8000/seen > /got; sleep 999'
            healthcheck: {test: test -s /got, interval: 100ms, retries: 600}
          seed:
            image: $TOOLS
            depends_on: {db: {condition: service_healthy}}
            command: sh -c 'sleep 0.3; curl -sf db:8000/hosts?seeded'
          db:
            image: $TOOLS
            restart: on-failure
            command: sh -c 'mkdir /first-try && exit 1; $SERVE 2> /etc/seen'
            healthcheck: {test: [CMD, curl, -sf, "localhost:8000"], interval: 100ms, retries: 600}
    """
    async with await deploy(text).start() as deployment:
        assert b"seeded" in await deployment.sandboxes["last"].read_file("/got")


async def test_mounts_hide_the_images_files_and_never_change_the_hosts(deploy, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("a\n")
    text = """
        services:
          one:
            image: $TOOLS
            network_mode: none
            volumes: ["./data:/usr/share:ro", "./data/a:/tmp/file:ro", "./data:/copy", "kept:/new/volume"]
            tmpfs: /var/lib
        volumes: {kept: }
    """
    async with await deploy(text).start() as deployment:
        sandbox = deployment.sandboxes["one"]
        assert await output(sandbox, "ls /usr/share; cat /tmp/file; stat -c %a /tmp") == "a\na\n1777\n"
        assert await output(sandbox, "touch /var/lib/t; ls /var/lib", user="nobody") == "t\n"
        await output(sandbox, "echo b > /copy/a && touch /new/volume/c")
        for path in ("/usr/share/a", "/tmp/file"):
            assert "Read-only" in (await sandbox.run_shell(f"echo b > {path}")).stderr
    assert (tmp_path / "data/a").read_text() == "a\n"


@pytest.mark.parametrize(
    ("keys", "code", "named"),
    [
        ("command: absent", "service_failed", "bad did not start"),
        ("command: sh -c 'echo why; exit 3', healthcheck: {test: 'true'}", "service_failed", "code 3"),
        ("healthcheck: {test: echo sick; false, interval: 10ms}", "service_failed", "sick"),
        ("depends_on: {good: {condition: service_healthy}}", "service_failed", "good has no healthcheck"),
        ("mem_limit: 1m", "invalid_argument", "memory_limit_mb"),
        ("volumes: ['./absent:/a']", "unsupported", "services.bad.volumes"),
        ('build: {dockerfile_inline: "FROM $TOOLS\\nRUN false"}', "build_failed", "service bad: line 2"),
    ],
)
async def test_a_failure_names_its_cause_and_leaves_nothing(deploy, client, keys, code, named):
    image = "" if "build" in keys else "image: $TOOLS, "
    with fails(code, naming=named):
        await deploy(f"services: {{good: {{image: $TOOLS}}, bad: {{{image}{keys}}}}}").start()
    assert await client.list() == []


@pytest.mark.parametrize("sandboxes", [1, 3])
async def test_a_cancelled_start_leaves_nothing(deploy, client, sandboxes):
    service = (
        "{image: $TOOLS, command: sleep 999, restart: always, healthcheck: {test: 'true', interval: 1h}}"
    )
    deployment = deploy(f"services: {{a: {service}, b: {service}, c: {service}}}")
    starting = asyncio.create_task(deployment.start())
    while len(deployment.sandboxes) < sandboxes:
        assert not starting.done()
        await asyncio.sleep(0)
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert await client.list() == []


async def test_many_starts_share_a_build_which_outlives_a_cancelled_one(deploy, monkeypatch):
    builds, build = [], Images.build

    async def counted(*arguments, **options):
        builds.append(options)
        return await build(*arguments, **options)

    monkeypatch.setattr(Images, "build", counted)
    text = """
        services:
          a:
            build:
              no_cache: true
              dockerfile_inline: |
                FROM $TOOLS
                RUN sleep 0.5; cat /proc/sys/kernel/random/uuid > /stamp
    """
    first = asyncio.create_task(deploy(text).start())
    while not builds:
        assert not first.done()
        await asyncio.sleep(0.01)
    others = asyncio.gather(*(deploy(text).start() for _ in range(6)))
    await asyncio.sleep(0.1)
    first.cancel()
    stamps = {await each.sandboxes["a"].read_file("/stamp") for each in await others}
    assert (len(stamps), len(builds)) == (1, 2)
