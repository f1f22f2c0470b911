"""The README, the manual, and the examples in them."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}


def text(page):
    return PAGES[page].read_text("utf-8")


def examples(page):
    """Each code block's language and text, fenced or indented. A shell block gives its commands one by one."""
    for token in MarkdownIt().parse(text(page)):
        if token.info == "sh":
            yield from (("sh", line) for line in token.content.replace("\\\n", "").splitlines() if line)
        elif token.type in ("fence", "code_block"):
            yield token.info, token.content


def mentions(page):
    """The code within sentences and tables."""
    inline = (child for token in MarkdownIt().parse(text(page)) for child in token.children or ())
    return [child.content for child in inline if child.type == "code_inline"]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
