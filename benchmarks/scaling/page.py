"""The results in docs/load.md."""

from collections.abc import Iterable, Sequence

from benchmarks import ROOT

PAGE = ROOT / "docs" / "load.md"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def write(section: str, text: str) -> None:
    opening, closing = f"<!-- {section} -->\n", f"<!-- /{section} -->\n"
    before, rest = PAGE.read_text().split(opening)
    PAGE.write_text(f"{before}{opening}{text}\n{closing}{rest.split(closing)[1]}")
