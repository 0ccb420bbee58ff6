"""What every measure is given."""

from dataclasses import dataclass, field
from pathlib import Path

from libdsec import DSecClient, DSecContainerRunArgs


@dataclass(frozen=True)
class Sizes:
    """Each is an option, with `help` as its text."""

    images: int = field(default=16, metadata={"help": "images in a burst"})
    image_mb: int = field(default=1000, metadata={"help": "the size of each, in steps of 200"})
    per_image: int = field(default=3, metadata={"help": "sandboxes of each"})
    runs: int = field(default=3, metadata={"help": "of the test suite in each sandbox"})
    workspace_mb: int = field(default=200, metadata={"help": "filler in the large workspace"})
    layer_mb: int = field(
        default=5000, metadata={"help": "the large layer to convert, and the image to fork"}
    )
    files: int = field(default=1_000_000, metadata={"help": "in the layer of small files"})
    live: int = field(default=1000, metadata={"help": "sandboxes alive at once, and twice a burst of them"})
    file_mb: int = field(default=1024, metadata={"help": "the file to move"})
    paused_mb: int = field(default=200, metadata={"help": "memory of the sandbox to pause"})
    instances: int = field(default=32, metadata={"help": "for SWE-bench's harness to grade"})
    graders: int = field(default=4, metadata={"help": "its workers"})
    microvms: int = field(default=8, metadata={"help": "at once"})
    microvm_seconds: int = field(default=150, metadata={"help": "the length of a rollout in one"})
    microvm_files: int = field(default=10_000, metadata={"help": "the most that it reads of its image"})
    growth_percent: int = field(default=100, metadata={"help": "of the usual sizes, from which work grows"})
    growth_runs: int = field(default=3, metadata={"help": "at each size, of which the cheapest counts"})
    nodes: int = field(default=160, metadata={"help": "simulated ones"})
    cluster_live: int = field(default=380_000, metadata={"help": "sandboxes on those in the end"})
    cluster_burst: int = field(default=32_000, metadata={"help": "the first and the last of them"})


TINY = Sizes(
    images=2,
    image_mb=200,
    per_image=1,
    runs=1,
    layer_mb=200,
    files=1000,
    live=20,
    file_mb=16,
    paused_mb=20,
    instances=2,
    microvms=2,
    microvm_seconds=4,
    microvm_files=10,
    growth_percent=5,
    growth_runs=1,
    nodes=8,
    cluster_live=3000,
    cluster_burst=1000,
)


@dataclass(frozen=True)
class Setting:
    client: DSecClient
    sandbox: DSecContainerRunArgs  # Those of its job that a measure leaves are stopped after it.
    rootfs: Path  # The sandbox's image, unpacked for the peers.
    scratch: Path
    rounds: int
    sandboxes: int
    sizes: Sizes
    with_pulls: bool
    node_pid: int
