"""Full VMs. Those that run are a boot sector that echoes keys."""

from full_vms import boot_sector, import_disk, run_tiny
from stated_limits.cases import Most, ranged

SCREEN = "Its screen's width, and its height"
KEYS = "Keys of a chord; a key's repeats"


def tiny(trial):
    disk = import_disk(trial.client, trial.node.home / trial.unique(), boot_sector())
    return trial.leftovers.enter_context(run_tiny(trial.client, disk.name))


def press(trial, **fields):
    trial.post(f"/v1/sandboxes/{tiny(trial).id}/input", action="press", **fields)


def with_inputs(trial, count):
    target = f"/v1/sandboxes/{tiny(trial).id}/input"
    trial.first_refusal(
        [trial.begin("POST", target, {"action": "type", "text": "x" * 10_000}) for _ in range(count)]
    )


def packed(trial, times):
    with tiny(trial) as first:
        first.pack_diff("line", memory=False)
    for _ in range(times - 1):
        with run_tiny(trial.client, "line") as sandbox:
            sandbox.pack_diff("line", memory=False)


CASES = [
    *ranged(SCREEN, lambda t, n: t.create(backend="fullvm", screen_width=n), tried=False),
    *ranged(SCREEN, lambda t, n: t.create(backend="fullvm", screen_height=n), tried=False),
    Most(KEYS, lambda t, n: press(t, keys="+".join(("abcdefghi" * n)[:n])), far=3_000_000, long=True),
    Most(KEYS, lambda t, n: press(t, keys="a", count=n), figure=1, tried=False, long=True),
    Most("Inputs that wait for a VM", with_inputs, tried=False, long=True),
    Most("Packs of a disk in a line", packed, tried=False, long=True),
]
