"""What the demo and the benchmarks share: a temporary node, and ways to measure it."""
