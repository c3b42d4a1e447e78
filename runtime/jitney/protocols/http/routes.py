"""Every route, once: the app and `/openapi.json` are both made from this table."""

from typing import NamedTuple

from jitney.protocols.http import monitoring, open_inference, openai, predictions
from jitney.protocols.http.exchange import Handler


class Route(NamedTuple):
    methods: str
    path: str
    handler: Handler
    summary: str
    reply: str
    """The name of its schema in `openapi`, as is `body`."""
    body: str | None = None


_ON_A_MODEL = (
    Route("GET", "", open_inference.describe_model, "A model's inputs and outputs", "ModelMetadata"),
    Route("GET", "/ready", monitoring.model_ready, "Whether a model can answer", "Ready"),
    Route("POST", "/infer", open_inference.infer, "Run tensors", "InferenceResponse", "InferenceRequest"),
    Route("POST", "/generate", open_inference.generate, "Run flat JSON", "Generated", "Generate"),
    Route("POST", "/generate_stream", open_inference.generate_stream, "The same, in parts", "Events", "Generate"),
)
MONITORING = (
    Route("GET", "/v2/health/live", monitoring.live, "Whether the server runs", "Live"),
    Route("GET", "/v2/health/ready", monitoring.ready, "Whether every model can answer", "Ready"),
    Route("GET", "/ping", monitoring.ping, "The same, as TorchServe says it", "Ping"),
    Route("GET", "/metrics", monitoring.metrics, "For Prometheus", "Metrics"),
)
ALL = (
    Route("POST PUT", "/predictions/{model}", predictions.predict, "Run one request", "Anything", "Anything"),
    *MONITORING,
    Route("GET", "/v2", open_inference.describe_server, "The server's name and extensions", "ServerMetadata"),
    *(
        route._replace(path=model + route.path)
        for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}")
        for route in _ON_A_MODEL
    ),
    Route("POST", "/v1/embeddings", openai.embed, "Embed texts", "Embeddings", "EmbeddingsRequest"),
    Route("GET", "/v1/models", openai.list_models, "The models' names", "Models"),
)
