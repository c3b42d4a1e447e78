"""Choose the one replica that writes.

The `kubernetes` package has an election too, but it cannot step down, and a call that hangs outlasts its deadline.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from jitney_operator import kinds
from jitney_operator.cluster import ApiError, Cluster
from jitney_operator.installation import Installation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    retry_s: float = 2
    renew_within_s: float = 10
    """A leader that has not renewed for this long stops, well before another may start."""
    expire_after_s: int = 15


class Lease:
    def __init__(self, cluster: Cluster, installation: Installation, identity: str, timing: Timing) -> None:
        self._cluster = cluster
        self._installation = installation
        self._identity = identity
        self._timing = timing
        # Expiry counts from when this replica saw the Lease change, so nodes need not agree on the time.
        self._seen_version = ""
        self._seen_at = 0.0

    async def lead(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Run `work` whenever this replica holds the Lease, and cancel it whenever it does not."""
        try:
            while True:
                await self._claim()
                log.info("Leading, as %s", self._identity)
                async with asyncio.TaskGroup() as tasks:
                    working = tasks.create_task(work())
                    await self._renew_until_lost()
                    working.cancel()
                log.warning("Stopped leading: the Lease could not be renewed")
        finally:
            await self._release()

    async def _renew_until_lost(self) -> None:
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(self._timing.renew_within_s):
                    await asyncio.sleep(self._timing.retry_s)
                    await self._claim()

    async def _claim(self) -> None:
        while True:
            try:
                if await self._try_to_claim():
                    return
            except ApiError as error:
                log.info("Could not claim the Lease: %s", error)
            await asyncio.sleep(self._timing.retry_s)

    async def _try_to_claim(self) -> bool:
        lease = await self._installation.get_or_create(self._cluster, kinds.LEASE)
        if (version := lease["metadata"]["resourceVersion"]) != self._seen_version:
            self._seen_version, self._seen_at = version, time.monotonic()
        spec = lease.get("spec", {})
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if (holder := spec.get("holderIdentity")) != self._identity:
            if holder and time.monotonic() - self._seen_at < self._timing.expire_after_s:
                return False
            spec = {"holderIdentity": self._identity, "acquireTime": now}
        spec |= {"renewTime": now, "leaseDurationSeconds": self._timing.expire_after_s}
        await self._cluster.replace(kinds.LEASE, lease | {"spec": spec})
        return True

    async def _release(self) -> None:
        """Spare the next leader the wait. If this fails, the Lease expires."""
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._timing.retry_s):
                lease = await self._cluster.get(kinds.LEASE, self._installation.key)
                if lease and lease.get("spec", {}).get("holderIdentity") == self._identity:
                    await self._cluster.replace(kinds.LEASE, lease | {"spec": {}})
