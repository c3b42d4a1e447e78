"""Markdown tables, and their places in the docs."""

from collections.abc import Iterable, Sequence

from benchmarks import ROOT, BenchmarkError

DOCS = ROOT / "docs"


def grid(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that ends in a colon aligns its column to the right."""
    rule = ["--:" if heading.endswith(":") else "---" for heading in headings]
    lines = [[heading.removesuffix(":") for heading in headings], rule, *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def spliced(page: str, section: str, text: str) -> str:
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, _, rest = page.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchmarkError(f"The page needs the markers {start} and {end}.")
    return f"{before}{start}\n{text.rstrip()}\n{end}{after}"


def write(name: str, section: str, text: str) -> None:
    page = DOCS / name
    page.write_text(spliced(page.read_text(), section, text))
