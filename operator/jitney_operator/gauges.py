"""Ask a replica about itself: a gauge, its demand, or whether it is ready."""

import logging
from http import HTTPStatus

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from jitney_operator.kinds import Manifest
from jitney_spec.demand import STEPS, Demand
from jitney_spec.names import MODEL_LABEL
from jitney_spec.pod import DEMAND_PATH, METRICS_PORT

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=3)
_NO_ANSWER = (aiohttp.ClientError, TimeoutError, ValueError)
_MAX_PAGE_BYTES = 1 << 20  # The page comes from a pod that runs someone else's code.
_MAX_VALUE = 1e12


class Gauges:
    def __init__(self, session: aiohttp.ClientSession, port: int = METRICS_PORT) -> None:
        self._session = session
        self._port = port

    async def read(self, pod: Manifest, gauge: str) -> float | None:
        """None if the pod gives no usable answer."""
        try:
            page = await self._page(pod["status"]["podIP"], "/metrics")
            return _value(page, gauge, pod["metadata"]["labels"][MODEL_LABEL])
        except _NO_ANSWER as error:
            log.debug("No %s from %s: %r", gauge, pod["status"]["podIP"], error)
            return None

    async def demand(self, pod: Manifest) -> Demand | None:
        """None if the pod gives no usable answer. That of an older runtime has only `load` set."""
        try:
            return _credible(Demand.model_validate_json(await self._page(pod["status"]["podIP"], DEMAND_PATH)))
        except _NO_ANSWER as error:
            if isinstance(error, aiohttp.ClientResponseError) and error.status == HTTPStatus.NOT_FOUND:
                load = await self.read(pod, "jitney_load")
                return None if load is None else Demand(load=[load] * STEPS)
            log.debug("No demand from %s: %r", pod["status"]["podIP"], error)
            return None

    async def is_ready(self, address: str) -> bool:
        try:
            await self._page(address, "/v2/health/ready")
        except _NO_ANSWER:
            return False
        return True

    async def _page(self, address: str, path: str) -> str:
        url = URL.build(scheme="http", host=address, port=self._port, path=path)
        async with self._session.get(url, timeout=_TIMEOUT, allow_redirects=False, raise_for_status=True) as response:
            page = bytearray()
            async for chunk in response.content.iter_any():
                page += chunk
                if len(page) > _MAX_PAGE_BYTES:
                    raise ValueError("the page is too long")
        return page.decode()


def _credible(demand: Demand) -> Demand:
    if max([*demand.load, *demand.queue_depth, *demand.concurrency, *demand.latency], default=0) > _MAX_VALUE:
        raise ValueError("it is too large to be true")
    return demand


def _value(page: str, gauge: str, model_name: str) -> float:
    lines = "\n".join(line for line in page.splitlines() if line.startswith(gauge))
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            if sample.name == gauge and sample.labels.get("model") == model_name and 0 <= sample.value <= _MAX_VALUE:
                return float(sample.value)
    raise ValueError(f"the page has no usable value for {model_name}")
