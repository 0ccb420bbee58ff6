"""What the tests of builds share."""

import textwrap

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, sh


class Builder:
    """Builds in one context, under one name. `steps` and `output` are those of the last build."""

    def __init__(self, client, context, name):
        self.client, self.context, self.name = client, context, name
        context.mkdir()

    def write(self, files):
        for path, text in files.items():
            (self.context / path).parent.mkdir(parents=True, exist_ok=True)
            (self.context / path).write_text(text)

    def __call__(self, text, base=BUSYBOX, name=None, **options):
        """Its first line is `FROM base`, unless `base` is None."""
        self.steps, self.output = [], bytearray()
        text = (f"FROM {base}\n" if base else "") + textwrap.dedent(text).lstrip("\n")
        return self.client.images.build(
            self.context,
            name or self.name,
            dockerfile_text=text,
            **{"on_step": self.steps.append, "on_output": self.output.extend} | options,
        )

    def lines(self, state):
        return [step.line for step in self.steps if step.state == state]

    def sh(self, command, **fields):
        with self.client.run_container(DSecContainerRunArgs(self.name, **fields)) as sandbox:
            return sh(sandbox, command)
