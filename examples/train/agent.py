"""The agent, which runs in the sandbox and knows nothing of dsec: agent.py REQUEST EXAMPLE

It asks the model for a function and tries it on the example. If that fails, the model gets one more turn.
"""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

TURNS = 2
_FUNCTION = re.compile(r"^def .*(\n+[ \t]+.*)*", re.MULTILINE)


def ask(messages: list[dict[str, str]]) -> str:
    request = urllib.request.Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
        json.dumps({"model": "policy", "messages": messages}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return str(json.load(response)["choices"][0]["message"]["content"])


def error_of(example: str) -> str | None:
    # A limit on CPU time, since one on the clock would run out while the job is paused.
    python = ["prlimit", "--cpu=5", sys.executable, "-B"]
    program = f"from solution import *\nassert {example}, {f'expected {example}'!r}"
    run = subprocess.run(
        [*python, "-c", program], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if run.returncode == 0:
        return None
    return run.stderr.strip().rpartition("\n")[2][:100] or "it was killed"


def main(request: str, example: str) -> None:
    messages = [
        {"role": "system", "content": "Reply with short Python code only."},
        {"role": "user", "content": request},
    ]
    for _ in range(TURNS):
        reply = ask(messages)
        function = _FUNCTION.search(reply)
        Path("solution.py").write_text(function[0] if function else "", encoding="utf-8")
        if (error := error_of(example)) is None:
            return
        messages.append({"role": "assistant", "content": reply})
        messages.append({"role": "user", "content": f"{error}\n{request}"})


if __name__ == "__main__":
    main(*sys.argv[1:])
