"""What every measure is given."""

from dataclasses import dataclass
from pathlib import Path

from libdsec import DSecClient, DSecContainerRunArgs


@dataclass(frozen=True)
class Setting:
    client: DSecClient
    sandbox: DSecContainerRunArgs  # Those of its job that a measure leaves are stopped after it.
    rootfs: Path  # The sandbox's image, unpacked for the peers.
    scratch: Path
    rounds: int
    sandboxes: int
