"""The Markdown pages of the repository: their fenced blocks, links and anchors."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ["README.md", "CHANGELOG.md", "examples/README.md", "docs/**/*.md"]
    for path in sorted(ROOT.glob(pattern))
]
_FENCE = re.compile(r"^( *)(`{3,}|~{3,})(.*)\n((?s:.*?))^\1\2$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    # A `text` block that comes straight after is this one's output.
    output: str | None = None

    def __str__(self):
        return f"{self.page}:{self.line}"


def _read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    text = _read(page)
    for fence in _FENCE.finditer(text):
        after = re.match(r"\s*```text\n(.*?)^```$", text[fence.end() :], re.MULTILINE | re.DOTALL)
        body = re.sub(f"(?m)^{fence[1]}", "", fence[4])
        yield Block(page, text.count("\n", 0, fence.start()) + 1, fence[3].strip(), body, after and after[1])


def prose(page):
    return _FENCE.sub("", _read(page))


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    return re.findall(r'(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^)\s"]+)', text, re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ +(.+)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"\]\(.*?\)|[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{at}" if at else name for name, count in counts.items() for at in range(count)}
