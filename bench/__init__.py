"""dsec beside its peers, through the Python SDK. `scripts/bench` runs it."""

import sys
from pathlib import Path

# It starts the end-to-end tests' servers, whose modules import each other by their bare names.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))
