"""What the front learns from a Triton model's folder, before any worker starts."""

import logging
from pathlib import Path

from jitney.errors import StartupError
from jitney.formats.editions import Edition
from jitney.formats.triton import checks
from jitney.formats.triton.config import FILE
from jitney.formats.triton.folder import versions
from jitney.formats.triton.settings import delay_us, settings
from jitney_spec import Spec

log = logging.getLogger(__name__)


def editions(spec: Spec, path: Path, options: str | None) -> list[Edition]:
    """`options` is the name that the config must state, if it states one. A resource may give a model any name."""
    found = versions(path)
    config, file = found[0].config, path / FILE
    if options and config["name"] not in ("", options):
        raise StartupError(f"{file}: the name is {config['name']}, and the folder is {options}; make them the same.")
    if ignored := checks.not_honoured(config):
        log.warning("%s: not honoured: %s.", file, ", ".join(ignored))
    if delay_us(config) and "max_delay" not in spec.batching.model_fields_set:
        log.info("%s: max_queue_delay_microseconds is honoured, but batches form without it; try removing it.", file)
    return [Edition(path, version.number, settings(config), version) for version in found]
