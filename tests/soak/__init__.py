"""The soak: see docs/soak.md."""

import sys
from pathlib import Path

# The end-to-end tests' modules import each other by their bare names.
sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
