"""What a replica tells the operator about the work that it has been offered.

It is a short history and not one number, so that the operator can find the peak of the replicas' sum while
remembering nothing itself. The sum of each replica's own peak would count work twice once it had moved between them.
"""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

STEP_S = 0.5
STEPS = 120

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
History = Annotated[list[Amount], Field(max_length=STEPS)]
"""One value for each `STEP_S`, newest first. It is shorter while the replica is young."""


class Demand(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, serialize_by_alias=True, frozen=True)

    load: History
    """The work offered, as a share of what the replica could sustain within the latency target."""
    queue_depth: History = []
    concurrency: History = []
    """Requests waiting or running."""
    latency: History = []
    """The recent p99, as a share of the latency target."""
    idle_s: Amount = 0.0
    """Since the replica last held a request, or became ready. Health checks and scrapes are not requests."""
