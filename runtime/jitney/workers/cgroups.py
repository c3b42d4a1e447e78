"""The control groups that this process is in, of either version."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def folders(root: Path, controller: str) -> Iterator[Path]:
    """Its own group's, and those of the groups above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in memberships):
        if not controllers or controller in controllers.split(","):
            # A container may see its own group at the mount point, under a name from the host that leads nowhere.
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / above for above in (group, *group.parents))


def memory_limits(root: Path) -> Iterator[int]:
    for folder in folders(root, "memory"):
        for file in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int((folder / file).read_text())
