"""Import a model's own Python file."""

import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType


def find_beside(file: Path, folder: Path) -> None:
    """Let it import its neighbours. They go last, so that a tokenizers.py or a queue.py hides no library."""
    sys.path += [str(place) for place in dict.fromkeys((file.parent, folder))]


def import_file(file: Path, name: str) -> ModuleType:
    """Whatever its suffix."""
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
