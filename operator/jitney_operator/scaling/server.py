"""Serve the metrics API over TLS. It runs on aiohttp, which unlike uvicorn shows a handler the client's certificate."""

import asyncio
import logging
import ssl
import tempfile
from datetime import UTC, datetime
from functools import partial

from aiohttp import web

from jitney_operator.cluster import ApiError, Cluster
from jitney_operator.gauges import Gauges
from jitney_operator.installation import Installation
from jitney_operator.scaling.access import FrontProxy
from jitney_operator.scaling.api import application
from jitney_operator.scaling.certificate import Certificate, shared_certificates
from jitney_operator.scaling.reading import value_for_autoscaler

log = logging.getLogger(__name__)

_PORT = 8443
_REREAD_S = 15


async def serve(cluster: Cluster, gauges: Gauges, installation: Installation) -> None:
    """Starts afresh whenever our certificate or the API server's CA changes."""
    credentials = await _credentials(cluster, installation)
    while True:
        certificate, proxy = credentials
        app = application(cluster, proxy, partial(value_for_autoscaler, cluster, gauges))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
        await runner.setup()
        try:
            await web.TCPSite(runner, port=_PORT, ssl_context=tls_context(certificate, proxy)).start()
            log.info("Serving the metrics API on port %d", _PORT)
            credentials = await _next_credentials(cluster, installation, credentials)
        finally:
            await runner.cleanup()


def tls_context(certificate: Certificate, proxy: FrontProxy) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # `ssl` reads a key from nowhere else.
        file.write(certificate.key_pem + certificate.pem)
        file.flush()
        context.load_cert_chain(file.name)
    # Optional, because the kubelet's probes have none. Without one, a caller gets 401 from every other route.
    context.verify_mode = ssl.CERT_OPTIONAL
    if proxy.ca_pem:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA may be an intermediate.
        context.load_verify_locations(cadata=proxy.ca_pem)
    else:
        log.warning("The API server has no --requestheader-client-ca-file, so no HPA can read a model's load")
    return context


async def _credentials(cluster: Cluster, installation: Installation) -> tuple[Certificate, FrontProxy]:
    certificates = await shared_certificates(cluster, installation)
    return certificates.to_serve(datetime.now(UTC)), await FrontProxy.read(cluster)


async def _next_credentials(
    cluster: Cluster, installation: Installation, current: tuple[Certificate, FrontProxy]
) -> tuple[Certificate, FrontProxy]:
    while True:
        await asyncio.sleep(_REREAD_S)
        try:
            if (latest := await _credentials(cluster, installation)) != current:
                return latest
        except ApiError as error:
            log.warning("Keeping the metrics API's certificates as they are: %s", error)
