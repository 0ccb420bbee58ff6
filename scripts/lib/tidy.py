"""Runs clang-tidy on each source, or batch of sources, of a build that has changed since it last passed.

Usage: tidy.py BUILD_DIRECTORY JOBS
"""

import hashlib
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def with_headers(source: Path) -> list[Path]:
    """The source and every header of the project that it reaches."""
    files = [source]
    for file in files:
        for name in INCLUDE.findall(file.read_bytes()):
            for directory in (file.parent, ROOT / "src", ROOT / "tests/unit"):
                header = (directory / name.decode()).resolve()
                if header.is_file() and header not in files:
                    files.append(header)
    return files


def main(build: Path, jobs: int) -> int:
    version = subprocess.check_output([TIDY, "--version"])
    configs = [ROOT / ".clang-tidy", *ROOT.glob("src/**/.clang-tidy"), *ROOT.glob("tests/**/.clang-tidy")]
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)

    def check(source: str, command: str) -> bool:
        inputs = [version, command, *(file.read_bytes() for file in configs + with_headers(Path(source)))]
        stamp = passed / hashlib.sha256(repr(inputs).encode()).hexdigest()
        if stamp.exists():
            return True
        # The commands are g++'s, and may name warnings that clang lacks.
        arguments = [TIDY, "--quiet", "-p", str(build), "--extra-arg=-Wno-unknown-warning-option", source]
        result = subprocess.run(arguments, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            stamp.touch()
        findings = "" if result.returncode == 0 else f": failed\n{result.stdout}{result.stderr}"
        sys.stderr.write(f"{Path(source).relative_to(ROOT)}{findings}\n")
        return result.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_bytes())
    commands = {str(Path(entry["file"]).resolve()): entry["command"] for entry in entries}
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda source: check(source, commands[source]), commands))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
