"""Reading compose files, which needs no node."""

import textwrap

import pytest

from libdsec.compose import read_compose
from support import fails


@pytest.fixture
def read(tmp_path):
    def read(text, *overlays, **variables):
        (tmp_path / "compose.yaml").write_text(textwrap.dedent(text))
        return read_compose(tmp_path / "compose.yaml", *overlays, variables=variables)

    return read


@pytest.fixture
def service(read):
    """Reads one service with these keys."""
    return lambda keys, **variables: read(f"services: {{a: {{image: i, {keys}}}}}", **variables)["a"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$SET ${SET}x $UNSET.", "1 1x ."),
        ("$$SET $${SET} 5$ $(date)", "$SET ${SET} 5$ $(date)"),
        ("${EMPTY:-d} ${EMPTY-d} ${UNSET-d}", "d  d"),
        ("${SET:+y} ${EMPTY:+y} ${EMPTY+y}", "y  y"),
        ("${UNSET:-${ALSO_UNSET:-${SET}}} ${SET:?no}", "1 1"),
    ],
)
def test_variables(service, text, value):
    assert service(f"environment: {{V: '{text}'}}", SET="1", EMPTY="").environment == {"V": value}


def test_values_are_not_guessed_to_be_numbers_or_booleans(service):
    found = service("environment: {A: no, B: 3.10, C: 0755, D: 2024-01-01}, ports: [22:22], restart: no")
    assert found.environment == {"A": "no", "B": "3.10", "C": "0755", "D": "2024-01-01"}
    assert [(port.local_port, port.port, port.host) for port in found.ports] == [(22, 22, "127.0.0.1")]
    assert found.restart is None


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_variables_come_from_files_in_composes_order(tmp_path, monkeypatch, encoding, newline):
    monkeypatch.setenv("FROM_SHELL", "shell")
    files = {
        ".env": "TAG=3\nFROM_SHELL=file\n",
        "a.env": "# Note\nexport A=1\nB=\"${A} $TAG\" # Note\nC='$A'\nD=lost\n",
        "compose.yaml": """\
            x-base: &base
              image: i:${TAG}
            services:
              a:
                <<: *base
                env_file: [a.env, {path: absent.env, required: false}]
                environment: [D=é=1, FROM_SHELL, UNSET]
                command: >
                  echo "a b"
                  c
        """,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(textwrap.dedent(text), encoding, newline=newline)
    found = read_compose(tmp_path / "compose.yaml")["a"]
    assert (found.image, found.command) == ("i:3", ["echo", "a b", "c"])
    assert found.environment == {"A": "1", "B": "1 3", "C": "$A", "D": "é=1", "FROM_SHELL": "shell"}


def test_an_overlay_replaces_commands_and_adds_to_the_rest(read, tmp_path):
    overlay = {"command": ["b"], "environment": {"B": 2}, "build": {"target": "t"}, "volumes": ["./y:/v:ro"]}
    found = read(
        "services: {a: {build: sub, command: [a], environment: [A=1], volumes: ['./x:/v', /w]}}",
        {"services": {"a": overlay}},
    )["a"]
    assert (found.command, found.environment) == (["b"], {"A": "1", "B": "2"})
    assert (found.build.context, found.build.target) == (tmp_path / "sub", "t")
    assert [(mount.source, mount.target) for mount in found.mounts] == [(f"{tmp_path}/y", "/v"), (None, "/w")]


def test_an_included_file_has_its_own_directory_and_shares_networks(read, tmp_path):
    (tmp_path / "db").mkdir()
    (tmp_path / "db/.env").write_text("TARGET=own")
    (tmp_path / "db/c.yaml").write_text("services: {db: {build: {target: $TARGET}, networks: [lab]}}")
    text = """
        include: [db/c.yaml, {path: db/c.yaml}]
        services: {%s: {image: i}}
        networks: {lab: {internal: true}}
    """
    db = read(text % "app")["db"]
    assert (db.build.context, db.build.target, db.egress) == (tmp_path / "db", "own", None)
    with fails("invalid_argument", naming="db is in an included file too"):
        read(text % "db")


def test_limits_and_times_have_dockers_units(service):
    assert service("mem_limit: 1.5gb, cpus: 0.5").settings == {
        "memory_limit_mb": 1536,
        "cpu_cores_limit": 0.5,
    }
    assert service("deploy: {resources: {limits: {memory: 67108864}}}").settings == {"memory_limit_mb": 64}
    assert service("healthcheck: {interval: 1m30s, timeout: 500ms}").healthcheck == {
        "interval": 90,
        "timeout": 0.5,
    }


def test_a_service_of_another_profile_is_left_out(read):
    text = "services: {a: {image: i}, b: {image: i, profiles: [debug]}}"
    assert (list(read(text)), list(read(text, COMPOSE_PROFILES="x,debug"))) == (["a"], ["a", "b"])


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("privileged: true, devices: [/dev/fuse]", "services.a.privileged (true), services.a.devices"),
        ("cap_add: [CHOWN, NET_ADMIN]", "services.a.cap_add (NET_ADMIN)"),
        ("network_mode: host", "services.a.network_mode (host)"),
        ("networks: {default: {ipv4_address: 10.0.0.2}}", "services.a.networks.default.ipv4_address"),
        ("ports: ['53:53/udp']", "services.a.ports (53:53/udp)"),
        ("extra_hosts: ['h:host-gateway']", "services.a.extra_hosts (h=host-gateway)"),
        ("deploy: {replicas: 2}", "services.a.deploy.replicas (2)"),
        ("build: {ssh: [default]}", "services.a.build.ssh"),
        ("build: 'https://a.test/r.git'", "services.a.build.context"),
        ("tmpfs: '/t:size=1m'", "services.a.tmpfs (size=1m)"),
        ("x-dsec: {qoss: best_effort}", "services.a.x-dsec.qoss"),
        ("comand: typo", "services.a.comand"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(service, keys, named):
    with fails("unsupported", naming=named):
        service(keys)


def test_a_volume_may_be_shared_only_if_nobody_writes(read):
    text = "services: {a: {image: i, volumes: ['./d:/d:ro']}, b: {image: i, volumes: ['./d/e:/e:$MODE']}}"
    assert list(read(text, MODE="ro")) == ["a", "b"]
    with fails("unsupported", naming="shared with b"):
        read(text, MODE="rw")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "is no compose file"),
        ("services: {}", "no services"),
        ("services: [a]", "services must be a mapping"),
        ("services:\n\ta: 1", "line 2"),
        ("services: {a: {image: i, image: j}}", "image comes twice"),
        ("services: {a: {command: x}}", "needs an image or a build"),
        ("services: {a: {image: '${TAG:?say which}'}}", "services.a.image: the variable TAG needs a value"),
        ("services: {a: {image: '${TAG'}}", "never closed"),
        ("services: {a: {image: i, mem_limit: lots}}", "services.a.mem_limit must be a size"),
        ("services: {a: {image: i, healthcheck: {interval: 5}}}", "interval must be a time"),
        ("services: {a: {image: i, volumes: ['./d:d']}}", "an absolute path"),
        ("services: {a: {image: i, networks: [n]}}", "among the file's networks"),
        ("services: {a: {image: i, depends_on: [b]}}", "names no service: b"),
        ("services: {a: {image: i, depends_on: [a]}}", "cycle"),
    ],
)
def test_a_mistake_is_named(read, text, named):
    with fails("invalid_argument", naming=named):
        read(text)
