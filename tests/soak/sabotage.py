"""Real harm of each kind that the soak looks for, to show that its checks can fail."""

import subprocess
from contextlib import ExitStack

from leftovers import MARK
from rolling import small
from support import MIB, raw_request

from .sandbox import STEPS_FILE


class Saboteur(ExitStack):
    """Undoes at its end what would outlast the soak."""

    def __init__(self, rig):
        super().__init__()
        self.rig, self.node = rig, rig.node

    def make_the_daemon_grow(self):
        """By connections that stay open, one of them with a body that never ends."""
        connections = [self.enter_context(self.node.connect()) for _ in range(20)]
        connections[0].sendall(raw_request("POST", "/v1/fncall", b" " * 16 * MIB, size=32 * MIB))

    async def wrong_the_work(self, work):
        """Behind the model's back."""
        robbed, doubled, stopped = work.residents[:3]
        await robbed.write_file()
        await robbed.handle.run_shell("rm /work/*")
        await doubled.keyed_command()
        await doubled.handle.run_shell(f"tail -n 1 {STEPS_FILE} >> {STEPS_FILE}")
        await stopped.handle.stop()
        await work.referee.run(stopped.command)
        await work.client.run_container(small(network_rules={"*": False}, disk_limit_mb=16))

    def leave_litter(self):
        """The sandbox that nobody knows of has a cgroup, a loop device, a link and files already."""
        self.rig.store.write("results/stray", b"")
        mount = 'mkdir "$0" && for _ in $(seq 200); do mount -t tmpfs none "$0"; done'
        inside = ["nsenter", "--mount", f"--target={self.node.process.pid}"]
        subprocess.run([*inside, "sh", "-c", mount, self.node.data_dir / "mounts/stray"], check=True)
        stray = self.enter_context(subprocess.Popen(["prlimit", f"--rttime={MARK}", "sleep", "infinity"]))
        self.callback(stray.kill)
