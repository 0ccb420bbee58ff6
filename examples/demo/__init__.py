"""A batch of rollouts on a real project, with scripted agents. `scripts/demo` runs it."""
