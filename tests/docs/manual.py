"""The README and the pages of docs/, parsed as GitHub would."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")),
]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def fences(page):
    """The language and the text of each code block."""
    blocks = [token for token in _tokens(page) if token.type in ("fence", "code_block")]
    return [(block.info.strip(), block.content) for block in blocks]


def blocks(page, language):
    return [text for found, text in fences(page) if found == language]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [target for t in _inline(page) if (target := t.attrGet("href") or t.attrGet("src"))]


def anchors(page):
    tokens, seen, found = _tokens(page), Counter(), set()
    for opening, title in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(child.content for child in title.children)
            slug = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def named_files(page):
    """The YAML blocks that begin with a file's name in a comment."""
    named = (re.match(r"# ([\w.-]+\.yaml)\n", block) for block in blocks(page, "yaml"))
    return {found[1]: found.string for found in named if found}
