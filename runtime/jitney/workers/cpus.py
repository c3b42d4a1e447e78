"""How many threads a worker should run."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def threads_per_worker(workers: int) -> int:
    """An equal share of the usable cores, unless the user has set OMP_NUM_THREADS."""
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(chosen))
    # Rounded down: threads that together want more than the quota are all paused when it runs out.
    return max(1, int(min([_cores(), *quotas(Path("/"))]) / workers))


def environment(threads: int) -> dict[str, str]:
    """Numeric libraries size their pools when they are imported, by the host's cores unless these say otherwise."""
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def quotas(root: Path) -> Iterator[float]:
    """The CPU limits, in cores, of this process's cgroup and of those above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see its own group at the mount point, under a name from the host that leads nowhere.
        group = Path(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / above for above in (group, *group.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            with suppress(OSError):
                quota, period = " ".join((folder / file).read_text() for file in files).split()
                if quota.isdecimal():
                    yield int(quota) / int(period)


def _cores() -> int:
    """Physical cores: a second thread on one core only slows matrix arithmetic."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    allowed = os.sched_getaffinity(0)
    try:
        topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        return len({Path(topology.format(cpu)).read_text() for cpu in allowed})
    except OSError:
        return len(allowed)
