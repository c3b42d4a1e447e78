"""What the operator scales by."""

from http import HTTPStatus
from time import monotonic

from jitney.bodies.encode import JSON
from jitney.protocols.http.exchange import Exchange
from jitney.protocols.http.route import Route
from jitney.scheduling.load import demand_of
from jitney_spec.pod import DEMAND_PATH


async def demand(exchange: Exchange) -> None:
    report = demand_of([service.load for service in exchange.catalog], monotonic())
    await exchange.reply((HTTPStatus.OK, JSON, report.model_dump_json().encode()))


ROUTES = (Route("GET", DEMAND_PATH, demand, "The last minute's load, for scaling", "Anything"),)
