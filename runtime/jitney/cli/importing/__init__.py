"""`jitney import`: another server's models, as `InferenceModel` files."""

from pathlib import Path
from typing import Any, NamedTuple


class Imported(NamedTuple):
    name: str
    """In URLs."""
    source: Path
    spec: dict[str, Any]
    """Without `model.uri`."""
    left_behind: list[str]
    """What could not be carried over, and why."""
    has_sequences: bool
