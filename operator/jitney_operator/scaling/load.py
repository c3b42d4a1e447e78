"""A model's load: the sum of what its replicas report."""

import asyncio
import logging
import math
from collections.abc import Sequence
from statistics import fmean

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.kinds import Key
from jitney_operator.manifests.autoscaler import LOAD_METRIC
from jitney_operator.manifests.metadata import is_owned_by
from jitney_operator.observe import pods_of
from jitney_operator.observed import ready
from jitney_spec import SpecError, parse
from jitney_spec.pod import METRICS_PORT

log = logging.getLogger(__name__)

_SCRAPE_TIMEOUT = aiohttp.ClientTimeout(total=3)
_MAX_PAGE_BYTES = 1 << 20  # The page comes from a pod that runs someone else's code.


class NoLoadError(Exception):
    """There is no number to give. An HPA then keeps the count where it is."""


async def model_load(cluster: Cluster, session: aiohttp.ClientSession, key: Key) -> float:
    document, deployment = await asyncio.gather(cluster.get(kinds.MODEL, key), cluster.get(kinds.DEPLOYMENT, key))
    if document is None:
        raise NoLoadError(f"there is no InferenceModel {key}")
    try:
        model = parse(document)
    except SpecError as error:
        raise NoLoadError(f"{key} is not valid: {error}") from None
    pods = ready(await pods_of(cluster, deployment)) if deployment and is_owned_by(model, deployment) else []
    pages = [URL.build(scheme="http", host=pod["status"]["podIP"], port=METRICS_PORT, path="/metrics") for pod in pods]
    readings = await asyncio.gather(*(scrape(session, page, key.name) for page in pages))
    return total(readings, model.spec.scaling.target)


def total(readings: Sequence[float | None], target: float) -> float:
    """A replica that did not answer counts as at least on target, so its silence never removes a replica."""
    if not readings:
        raise NoLoadError("no replica is ready")
    known = [reading for reading in readings if reading is not None]
    if not known:
        raise NoLoadError(f"no replica answered; the operator must be able to reach their port {METRICS_PORT}")
    return sum(known) + (len(readings) - len(known)) * max(fmean(known), target)


async def scrape(session: aiohttp.ClientSession, url: URL, model_name: str) -> float | None:
    try:
        async with session.get(url, timeout=_SCRAPE_TIMEOUT, allow_redirects=False, raise_for_status=True) as response:
            page = bytearray()
            async for chunk in response.content.iter_any():
                page += chunk
                if len(page) > _MAX_PAGE_BYTES:
                    raise ValueError("the page is too long")
        return _reading(page.decode(), model_name)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        log.warning("No load from %s: %s", url, str(error) or "it timed out")
        return None


def _reading(page: str, model_name: str) -> float:
    lines = "\n".join(line for line in page.splitlines() if line.startswith(LOAD_METRIC))
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            if sample.name == LOAD_METRIC and sample.labels.get("model") == model_name and 0 <= sample.value < math.inf:
                return float(sample.value)
    raise ValueError(f"the page has no usable {LOAD_METRIC} for {model_name}")
