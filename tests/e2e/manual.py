"""The README and the pages under docs/, as data: their fenced blocks, their links and their anchors."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from support import REPO

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in REPO.glob("docs/*.md"))]


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@cache
def _tokens_of(page):
    return MarkdownIt().enable("table").parse((REPO / page).read_text())


def blocks_of(page):
    fences = (token for token in _tokens_of(page) if token.type == "fence")
    return [Block(page, fence.map[0] + 1, fence.info, fence.content) for fence in fences]


def links_of(page):
    """Those that name no host, with pictures."""
    inline = (child for token in _tokens_of(page) for child in token.children or ())
    targets = (child.attrGet("href") or child.attrGet("src") for child in inline)
    return [target for target in targets if target and "://" not in target]


def anchors_of(page):
    """As GitHub makes them from headings."""
    seen = Counter()
    for opening, heading in pairwise(_tokens_of(page)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children).lower()
            anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def commands_of(block):
    """The lines of a shell block, each whole and with no comment."""
    lines = block.text.replace("\\\n", "").splitlines()
    if block.language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]
