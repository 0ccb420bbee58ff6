"""Harbor's environment `libdsec.harbor:DSecEnvironment`. It needs the extra `harbor`, and Python 3.12."""

from ._environment import DSecEnvironment

__all__ = ["DSecEnvironment"]
