"""Stand-ins for a cluster's machines and their kubelets, which run the chart's pods under runc.

A machine is a set of namespaces and cgroups, which its pods take for the host's.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from chart import Failed, files_of, run, tool
from support import SLOWDOWN, eventually

CGROUPS = Path("/sys/fs/cgroup")
IS_V2 = (CGROUPS / "cgroup.controllers").exists()
SUBNET = "10.77.0"
SWITCH = f"{SUBNET}.1"


def own_cgroups():
    """Where a test may make groups, by the hierarchy's mount point."""
    if IS_V2:
        return {CGROUPS: CGROUPS}
    groups = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        top = CGROUPS / (controllers.removeprefix("name=") or "unified")
        if top.is_dir():
            groups[top] = own if (own := Path(f"{top}{path}")).is_dir() else top
    return groups


def remove_cgroups(groups):
    """With all that runs in them, as the kubelet does at a pod's end."""

    def is_gone():
        for group in groups:
            for path, _, _ in os.walk(group, topdown=False):
                with suppress(OSError):
                    Path(path, "freezer.state").write_text("THAWED")
                with suppress(OSError):
                    for pid in Path(path, "cgroup.procs").read_text().split():
                        os.kill(int(pid), signal.SIGKILL)
                    os.rmdir(path)
        return not any(group.exists() for group in groups)

    eventually(is_gone, 60)


class Network:
    """A namespace with no way out. It has a bridge for machines, and a test's clients and servers."""

    def __init__(self):
        self.hosts = {"localhost": "127.0.0.1"}
        self._processes = []
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]
        self.ip("link set lo up")
        self._addresses = (f"{SUBNET}.{number}" for number in range(2, 255))

    def ip(self, *commands):
        run(*self.enter, tool("ip"), "-batch", "-", input="\n".join(commands))

    def add_bridge(self):
        self.ip("link add switch up type bridge", f"address add {SWITCH}/24 dev switch")

    def plug(self, pid):
        """Gives that process's namespace an eth0, and returns the address for it."""
        self.ip(f"link add to{pid} up master switch type veth peer name eth0 netns {pid}")
        return next(self._addresses)

    def start(self, *command, log):
        with log.open("a") as output:
            process = subprocess.Popen([*self.enter, *map(str, command)], stdout=output, stderr=output)
        self._processes.append(process)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._holder.communicate()


class Machine:
    def __init__(self, network, directory):
        self.network, self.directory, self.pods = network, directory, []
        view = directory / "cgroup"
        view.mkdir(parents=True)
        name = f"dsec-test-{secrets.token_hex(4)}"
        self.groups = {top: own / name for top, own in own_cgroups().items()}
        mounts = [] if IS_V2 else [f"mount -t tmpfs tmpfs {view}"]
        for top, group in self.groups.items():
            group.mkdir()
            if not IS_V2 and (group / "cpuset.cpus").exists():
                for file in ("cpuset.cpus", "cpuset.mems"):
                    (group / file).write_text((group.parent / file).read_text())
            mounts.append(f"mount --bind --mkdir {group} {view / top.relative_to(CGROUPS)}")
        links = [] if IS_V2 else [link for link in CGROUPS.iterdir() if link.is_symlink()]
        mounts += [f"cp -P {link} {view}" for link in links]
        mounts += [f"umount --recursive {CGROUPS}", f"mount --move {view} {CGROUPS}"]
        # It reaps orphans, as a host's init does.
        init = "; ".join([*mounts, "echo", "while :; do sleep 9999 & wait; done"])
        unshare = shlex.split(
            "unshare --net --mount --cgroup --pid --fork --kill-child --mount-proc bash -ec"
        )
        self._holder = subprocess.Popen([*self._join(), *unshare, init], stdout=subprocess.PIPE)
        assert self._holder.stdout.readline()
        pid = self._holder.pid
        (first,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        if IS_V2:
            self._leave_top()
        self.enter = [*self._join(), "nsenter", f"--target={first}", "--net", "--mount", "--cgroup", "--pid"]
        self.address = network.plug(first)
        commands = f"link set lo up\nlink set eth0 up\naddress add {self.address}/24 dev eth0"
        run(*self.enter, tool("ip"), "-batch", "-", input=commands)

    def _join(self):
        places = [group / "init" if (group / "init").exists() else group for group in self.groups.values()]
        return [
            "sh",
            "-ec",
            "".join(f"echo $$ >{place}/cgroup.procs; " for place in places) + 'exec "$@"',
            "sh",
        ]

    def _leave_top(self):
        top = self.groups[CGROUPS]
        (top / "init").mkdir()
        while pids := (top / "cgroup.procs").read_text().split():
            (top / "init/cgroup.procs").write_text(pids[0])
        for group in (CGROUPS, top):
            (group / "cgroup.subtree_control").write_text("+memory +cpu +pids")

    def host_path(self, path):
        """Where a hostPath lies. One beneath /shared is the same for all machines."""
        if path == str(CGROUPS):
            return CGROUPS
        return Path(
            f"{self.directory.parent if path.startswith('/shared/') else self.directory / 'host'}{path}"
        )

    def close(self):
        remove_cgroups(list(self.groups.values()))
        self._holder.communicate()
        for pod in self.pods:
            pod.process.wait()


class Pod:
    """The one container of a workload's pod, as containerd would ask runc for it."""

    def __init__(self, machine, image, objects, kind, name, ordinal=0):
        self.machine, self.name = machine, f"{name}-{ordinal}"
        self._objects, self._workload = objects, objects[kind, name]["spec"]
        self._spec = self._workload["template"]["spec"]
        (self._container,) = self._spec["containers"]
        self._id = f"{name}-{secrets.token_hex(4)}"
        self._bundle = machine.directory / self._id
        self._log = machine.directory / f"{self._id}.log"
        self._runc = [*machine.enter, tool("runc"), f"--root={machine.directory}/runc"]
        for part in ("rootfs", "upper", "work"):
            (self._bundle / part).mkdir(parents=True)
        run("cp", "-al", image / "rootfs", self._bundle / "lower")
        layers = ",".join(f"{part}dir={self._bundle / part}" for part in ("lower", "upper", "work"))
        run(*machine.enter, "mount", "-t", "overlay", "-o", layers, "overlay", self._bundle / "rootfs")
        config = self._config(json.loads((image / "config.json").read_text())["config"])
        (self._bundle / "config.json").write_text(json.dumps(config))
        with self._log.open("w") as log:
            command = [*self._runc, "run", f"--bundle={self._bundle}", self._id]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        machine.pods.append(self)

    def _volume(self, name):
        if any(claim["metadata"]["name"] == name for claim in self._workload.get("volumeClaimTemplates", [])):
            path = self.machine.host_path(f"/claims/{name}-{self.name}")
            path.mkdir(parents=True, exist_ok=True)
            shutil.chown(path, self._spec["securityContext"]["runAsUser"])
            return path
        (volume,) = (each for each in self._spec["volumes"] if each["name"] == name)
        if "hostPath" in volume:
            path = self.machine.host_path(volume["hostPath"]["path"])
            path.mkdir(parents=True, exist_ok=True)
            return path
        path, files = self._bundle / "volumes" / name, volume.get("projected") or volume["secret"]
        for source in files.get("sources") or [{"secret": {"name": files["secretName"]}}]:
            data = files_of(self._objects["Secret", source["secret"]["name"]])
            for item in source["secret"].get("items") or [{"key": key, "path": key} for key in data]:
                file = path / item["path"]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(data[item["key"]])
                file.chmod(files["defaultMode"])
                os.chown(file, 0, self._spec.get("securityContext", {}).get("fsGroup", 0))
        return path

    def _mounts(self, is_privileged):
        hosts = "".join(f"{address} {name}\n" for name, address in self.machine.network.hosts.items())
        (self._bundle / "hosts").write_text(hosts)
        (self._bundle / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        binds = [(f"/etc/{name}", self._bundle / name, False) for name in ("hosts", "resolv.conf")] + [
            (mount["mountPath"], self._volume(mount["name"]), mount.get("readOnly"))
            for mount in self._container["volumeMounts"]
        ]
        return [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["newinstance"]},
            {
                "destination": "/sys",
                "type": "sysfs",
                "source": "sysfs",
                "options": [] if is_privileged else ["ro"],
            },
        ] + [
            {
                "destination": destination,
                "type": "bind",
                "source": str(source),
                "options": ["rbind", "rprivate", "ro" if is_read_only else "rw"],
            }
            for destination, source, is_read_only in binds
        ]

    def _config(self, image):
        security = self._spec.get("securityContext", {}) | self._container["securityContext"]
        is_privileged = security.get("privileged", False)
        fields = {"status.hostIP": self.machine.address, "metadata.name": self.name}
        env = {
            each["name"]: each["value"]
            if "value" in each
            else fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            for each in self._container.get("env", [])
        }
        ours = re.search(r"Bounding set =(.*)", run(tool("capsh"), "--print"))[1].upper().split(",")
        namespaces = ["mount", "ipc", "uts"]
        namespaces += [] if self._spec.get("hostPID") else ["pid"]
        namespaces += ["cgroup"] if IS_V2 and not is_privileged else []
        return {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": security.get("readOnlyRootFilesystem", False)},
            "process": {
                "args": [
                    re.sub(r"\$\((\w+)\)", lambda use: env[use[1]], word)
                    for word in self._container["command"]
                ],
                "env": image["Env"] + [f"{name}={value}" for name, value in env.items()],
                "cwd": "/",
                "user": {"uid": security["runAsUser"], "gid": security.get("runAsGroup", 0)},
                "noNewPrivileges": not security.get("allowPrivilegeEscalation", True),
                "capabilities": dict.fromkeys(
                    ("bounding", "effective", "permitted"), ours if is_privileged else []
                ),
            },
            "mounts": self._mounts(is_privileged),
            "linux": {
                "cgroupsPath": f"/kubepods/{self._id}/container",
                "namespaces": [{"type": each} for each in namespaces],
                "resources": {"devices": [{"allow": is_privileged, "access": "rwm"}]},
            },
        }

    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        probe = self._container["readinessProbe"]["httpGet"]
        ports = {each["name"]: each["containerPort"] for each in self._container["ports"]}
        place = f"{probe.get('host', self.machine.address)}:{ports.get(probe['port'], probe['port'])}"
        url = f"{probe.get('scheme', 'http').lower()}://{place}{probe['path']}"

        def is_ready():
            time.sleep(0.2)
            assert self.process.poll() is None, self.log()
            with suppress(Failed):
                return [
                    run(*self.machine.enter, tool("curl"), "--noproxy", "*", "-fsk", "--max-time", "5", url)
                ]

        eventually(is_ready, 120)
        return self

    def exec(self, *command, **options):
        return run(*self._runc, "exec", self._id, *command, **options)

    def signal(self, name):
        run(*self._runc, "kill", self._id, name)

    def remove(self):
        """Waits for its end, and returns its exit code. Its cgroups, volumes and image all go."""
        code = self.process.wait(30 * SLOWDOWN)
        remove_cgroups([group / "kubepods" / self._id for group in self.machine.groups.values()])
        run(*self.machine.enter, "umount", self._bundle / "rootfs")
        shutil.rmtree(self._bundle)
        return code
