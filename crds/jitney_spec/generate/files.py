"""The command line of a program that generates files."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path


def write_or_check(files: Mapping[Path, str]) -> None:
    parser = argparse.ArgumentParser(description="Write generated files, from the repository's root.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if any is out of date")
    check = parser.parse_args().check

    stale = {path: text for path, text in files.items() if not path.exists() or path.read_text() != text}
    if check and stale:
        sys.exit(f"Out of date: {', '.join(map(str, stale))}. Run `make generate` and commit the result.")
    for path, text in stale.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        print(f"Wrote {path}")
