"""What `dsec --help` lists."""

import re
import subprocess

from support import DSEC


def flags_by_command(*command):
    text = subprocess.check_output([DSEC, *command, "--help"], text=True)
    below = re.findall(r"^  (\w+)", "".join(re.split("(?i)subcommands:", text)[1:]), re.MULTILINE)
    if below:
        return {key: flags for name in below for key, flags in flags_by_command(*command, name).items()}
    spellings = " ".join(re.findall(r"^ +((?:-\w, *)?--[\w-]+)", text, re.MULTILINE))
    return {" ".join(command): set(re.findall(r"-[\w-]+", spellings)) - {"-h", "--help"}}
