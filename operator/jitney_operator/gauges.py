"""Read a gauge from a replica's metrics page."""

import logging
import math

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from jitney_operator.kinds import Manifest
from jitney_spec.pod import METRICS_PORT
from jitney_spec.resource import MODEL_LABEL

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=3)
_MAX_PAGE_BYTES = 1 << 20  # The page comes from a pod that runs someone else's code.


class Gauges:
    def __init__(self, session: aiohttp.ClientSession, port: int = METRICS_PORT) -> None:
        self._session = session
        self._port = port

    async def read(self, pod: Manifest, gauge: str) -> float | None:
        """None if the pod gives no usable answer."""
        url = URL.build(scheme="http", host=pod["status"]["podIP"], port=self._port, path="/metrics")
        try:
            return _value(await self._page(url), gauge, pod["metadata"]["labels"][MODEL_LABEL])
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            log.warning("No %s from %s: %s", gauge, url, str(error) or "it timed out")
            return None

    async def _page(self, url: URL) -> str:
        async with self._session.get(url, timeout=_TIMEOUT, allow_redirects=False, raise_for_status=True) as response:
            page = bytearray()
            async for chunk in response.content.iter_any():
                page += chunk
                if len(page) > _MAX_PAGE_BYTES:
                    raise ValueError("the page is too long")
        return page.decode()


def _value(page: str, gauge: str, model_name: str) -> float:
    lines = "\n".join(line for line in page.splitlines() if line.startswith(gauge))
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            if sample.name == gauge and sample.labels.get("model") == model_name and 0 <= sample.value < math.inf:
                return float(sample.value)
    raise ValueError(f"the page has no usable value for {model_name}")
