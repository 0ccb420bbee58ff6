"""Agents that follow a script, each with the reward that it ought to earn."""

from dataclasses import dataclass

from examples.demo.task import BUGGY_LINE, RIGHT_LINE, SOURCE_FILE
from examples.rollout import ToolCall

# A call, and some text that it must show. Without that a broken tool could pass for a failing agent.
Step = tuple[ToolCall, str]


@dataclass(frozen=True)
class Script:
    name: str
    reward: float
    steps: list[Step]


_TEST_FILE = "tests/test_lru.py"
_TEST = ("test", _TEST_FILE)
_LOOK: list[Step] = [
    (("search", "class LRUCache"), SOURCE_FILE),
    (("read", SOURCE_FILE), BUGGY_LINE),
]


def _edit(old: str, new: str, path: str = SOURCE_FILE) -> Step:
    return ("edit", path, old, new), "edited"


SCRIPTS = [
    Script("fixes the bug", 1, [*_LOOK, _edit(BUGGY_LINE, RIGHT_LINE), (_TEST, "15 passed")]),
    Script(
        "fixes it another way",
        1,
        [*_LOOK, _edit(BUGGY_LINE, "if self.__contains__(key):  # __missing__"), (_TEST, "15 passed")],
    ),
    Script(
        "fixes it after a wrong path",
        1,
        [(("read", "cachetools/lru.py"), "No such file"), *_LOOK, _edit(BUGGY_LINE, RIGHT_LINE)],
    ),
    Script("gives up", 0, [*_LOOK, (_TEST, "2 failed")]),
    Script(
        "fixes it, and breaks something else",
        0,
        [
            *_LOOK,
            _edit(BUGGY_LINE, "if True:  # __missing__"),
            (_TEST, "test_lru.py::LRUCacheTest::test_missing"),
        ],
    ),
    Script(
        "leaves a syntax error", 0, [*_LOOK, _edit(BUGGY_LINE, "if key in self  #"), (_TEST, "SyntaxError")]
    ),
    Script(
        "switches the failing tests off",
        0,
        [*_LOOK, _edit("class LRU", "@unittest.skip('flaky')\nclass LRU", _TEST_FILE), (_TEST, "15 skipped")],
    ),
    Script("deletes its own shell", 0, [*_LOOK, (("shell", "rm /bin/bash /bin/sh"), "code 0")]),
]
