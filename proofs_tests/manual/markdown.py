"""Tables, and links to clauses and choices."""

import re
from collections.abc import Iterable

from nncheck.programs.checks import CHECKS, CaseSlug
from nnspec.profiles import CHOICES

SLUG = re.compile(r"(?<!\[)`([a-z]+\.[a-z0-9]+(?:-[a-z0-9]+)*)`")


def table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(row: tuple[str, ...]) -> str:
        cells = (" ".join(cell.split()).replace("|", r"\|") for cell in row)
        return f"| {' | '.join(cells)} |\n"

    return "".join((line(heading), "|---" * len(heading) + "|\n", *map(line, rows)))


def code(text: object) -> str:
    return f"`{text}`"


def listed(names: Iterable[object]) -> str:
    return ", ".join(map(code, names))


def choice(name: str) -> str:
    assert name in {choice.name for choice in CHOICES}, f"{name} is no choice"
    return f"[`{name}`](choices.md)"


def linked(text: str, folder: str = "") -> str:
    """Each slug becomes a link to its chapter. One that has been renamed stops `make docs`."""
    topics = {check.topic for check in CHECKS.values()}

    def link(found: re.Match[str]) -> str:
        if (check := CHECKS.get(found[1])) is None:
            assert "-" not in found[1] or found[1].partition(".")[0] not in topics, found[1]
            return found[0]
        page = "cases" if isinstance(check, CaseSlug) else check.topic
        return f"[{found[0]}]({folder}{page}.md#clauses)"

    pieces = text.split("```")
    pieces[::2] = (SLUG.sub(link, piece) for piece in pieces[::2])
    return "```".join(pieces)
