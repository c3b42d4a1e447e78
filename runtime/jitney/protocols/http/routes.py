"""The routes of the usual ports."""

from jitney.protocols.http import demand, monitoring, open_inference, openai, predictions, vitals
from jitney.protocols.torchserve import routes as torchserve

MONITORING = (*monitoring.ROUTES, *demand.ROUTES, *vitals.ROUTES)
"""All that the metrics port offers, since a mesh may leave it unguarded."""
ALL = (*predictions.ROUTES, *MONITORING, *open_inference.ROUTES, *openai.ROUTES, *torchserve.ROUTES)
