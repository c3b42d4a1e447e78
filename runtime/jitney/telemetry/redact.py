"""Keep what a request held out of the log. An exception's text often quotes the value that caused it."""

import pickle
import re
from typing import Any

_QUOTED = re.compile(r"""(?<!\w)b?(['"])(.+?)\1""")
_TELLING_CHARACTERS = 12
_MOST_CHARACTERS = 1000
_MOST_SEARCHED_BYTES = 256 * 1024
_MARK = "[request data]"


def without(payload: Any, trace: str) -> str:
    """Whatever in a traceback's messages is quoted or long, and also stands in the payload, is taken out."""
    content = pickle.dumps(payload, 5)
    is_whole = len(content) <= _MOST_SEARCHED_BYTES
    lines = trace.split("\n")
    return "\n".join(line if _is_frame(lines, at) else _line(line, content, is_whole) for at, line in enumerate(lines))


def _is_frame(lines: list[str], at: int) -> bool:
    """A frame's place, its line of code, or the marks under that."""
    return any(line.startswith('  File "') for line in lines[max(0, at - 2) : at + 1]) and lines[at].startswith("  ")


def _line(line: str, content: bytes, is_whole: bool) -> str:
    def is_data(text: str) -> bool:
        return content.find(text.encode(errors="replace"), 0, _MOST_SEARCHED_BYTES) >= 0

    line = line[:_MOST_CHARACTERS]
    hidden = [False] * len(line)
    for start in range(len(line) - _TELLING_CHARACTERS + 1):
        if is_data(line[start : start + _TELLING_CHARACTERS]):
            hidden[start : start + _TELLING_CHARACTERS] = [True] * _TELLING_CHARACTERS
    for quoted in _QUOTED.finditer(line):
        if not is_whole or is_data(quoted[2]):
            hidden[quoted.start(2) : quoted.end(2)] = [True] * len(quoted[2])
    return re.sub("\0+", _MARK, "".join("\0" if hide else letter for letter, hide in zip(line, hidden, strict=True)))
