"""Linux's signal numbers, which are not those of every client's system."""

import signal

from ._errors import invalid_argument

_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT "
    "CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_NUMBERS = {name: number for number, name in enumerate(_NAMES.split(), 1)} | {"RTMIN": 34, "RTMAX": 64}


def linux_number(which: signal.Signals | str | int) -> int:
    """A plain number is taken to be Linux's already."""
    name = which.name if isinstance(which, signal.Signals) else which
    if not isinstance(name, str):
        return name
    if (number := _NUMBERS.get(name.upper().removeprefix("SIG"))) is None:
        raise invalid_argument(f"Linux has no signal {name!r}")
    return number
