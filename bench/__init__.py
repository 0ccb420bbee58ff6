"""dsec beside its peers, through the Python SDK. `scripts/bench` runs it."""
