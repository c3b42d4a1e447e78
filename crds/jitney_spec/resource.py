"""The fields of an `InferenceModel`. Each docstring becomes that field's description in the CRD.

A default here is applied by whoever reads the resource and is never stored, so that "unset" survives.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, StringConstraints

from jitney_spec.duration import Duration, PositiveDuration
from jitney_spec.quantity import Quantity
from jitney_spec.schema import Rule, Section, matches
from jitney_spec.uri import NOT_A_VOLUME, SHA256_OF_A_FILE, URI_RULES

GROUP = "jitney.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "InferenceModel"
PLURAL = "inferencemodels"
MODEL_LABEL = f"{GROUP}/model"

# A piece of a Kubernetes object that is handed on as written. The API server checks it when the operator applies it.
Passed = dict[str, Any]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Text = Annotated[str, StringConstraints(min_length=1, max_length=1024)]
ResourceName = Annotated[
    str,
    StringConstraints(max_length=63),
    matches(
        "[a-z]([-a-z0-9]*[a-z0-9])?",
        "must be lower-case letters, digits and dashes, and start with a letter, since it also names a Service; "
        "set spec.model.name for another name in URLs",
    ),
]
RouteName = Annotated[
    str,
    StringConstraints(max_length=253),
    matches("[A-Za-z0-9][-A-Za-z0-9_.]*", "must be letters, digits, dashes, dots and underscores, such as resnet_v2"),
]
Target = Annotated[
    float,
    Field(ge=0, le=1_000_000),
    # Not a `minimum`, which the API server rounds down when the value is a whole number.
    Rule("must be at least 0.001", "self >= 0.001", lambda target: target >= 0.001),
]
Entrypoint = Annotated[
    Text, matches(r"[^:]+\.py(:[A-Za-z_][A-Za-z0-9_]*)?", "must be FILE.py or FILE.py:NAME, such as model.py:Model")
]
# Long enough for a signed URL.
Source = Annotated[str, StringConstraints(min_length=1, max_length=4096), *URI_RULES]
Sha256 = Annotated[
    str,
    StringConstraints(max_length=128),
    matches("[0-9a-fA-F]{64}", "must be 64 hexadecimal digits, as sha256sum prints them"),
]
Task = Literal[
    "auto",
    "text-classification",
    "token-classification",
    "feature-extraction",
    "text-ranking",
    "question-answering",
    "image-classification",
]
Labels = Annotated[
    dict[str, str],
    Rule(
        f"must not set {MODEL_LABEL}, which jitney sets to the resource's name",
        f"!('{MODEL_LABEL}' in self)",
        lambda labels: MODEL_LABEL not in labels,
    ),
]


class Artifact(Section):
    uri: Annotated[Source, NOT_A_VOLUME]
    """Where the file or folder is: any form of model.uri but pvc:// and configmap://."""
    sha256: Sha256 | None = None
    """The digest that the file or archive must have."""

    rules: ClassVar = (SHA256_OF_A_FILE,)


def _name_of(kind: str) -> Rule:
    return matches(
        "[a-z0-9]([-a-z0-9.]*[a-z0-9])?", f"must be a {kind}'s name: lower-case letters, digits, dashes, dots"
    )


class SecretRef(Section):
    name: Annotated[str, StringConstraints(max_length=253), _name_of("Secret")]
    """The Secret's name, in the model's namespace."""


class Cache(Section):
    claim_name: Annotated[str, StringConstraints(max_length=253), _name_of("claim")]
    """A PersistentVolumeClaim in the model's namespace, which uid 65532 can write to. Replicas on several nodes need
    ReadWriteMany."""


class Model(Section):
    uri: Source
    """Where the model is: a path, file:///path, hf://org/name[@revision], http(s)://host/path, s3://bucket/path,
    gs://bucket/path, az://container/path, pvc://claim/path or configmap://name[/key]. An archive is unpacked. A
    relative path starts at the YAML file; in a cluster it needs runtime.image, and starts at that image's working
    directory."""
    name: RouteName | None = None
    """The model's name in URLs. By default metadata.name."""
    format: Literal["auto", "python", "torch", "onnx", "huggingface", "torchserve", "triton"] = "auto"
    """What kind of model it is. auto tells from its files."""
    task: Task = "auto"
    """What a Hugging Face model does; feature-extraction gives embeddings, and text-ranking reranks. auto reads it from
    the model."""
    entrypoint: Entrypoint | None = None
    """For a Python model, the file and the name inside a folder. By default model.py, and in it Model or model."""
    sha256: Sha256 | None = None
    """The digest that the file or archive at uri must have. It is checked before anything is loaded."""
    secret_ref: SecretRef | None = None
    """A Secret whose keys become the container's environment, such as AWS_ACCESS_KEY_ID or HF_TOKEN."""
    artifacts: Annotated[dict[str, Artifact], Field(max_length=32)] = Field(default_factory=dict)
    """More files or folders to fetch, by name, each with a uri and optionally a sha256. A Python model gets their
    paths as context.artifacts."""
    parameters: Passed = Field(default_factory=dict)
    """Handed to a Python model, as context.parameters. For a Hugging Face model, its requests' defaults."""
    trust_remote_code: bool = False
    """Let a Hugging Face model run the Python code that comes with it."""
    install_requirements: bool = False
    """At start-up, install the requirements.txt that is in the model's folder, or beside its file."""
    cache: Cache | None = None
    """A volume that keeps downloads, exports and compiled code between pods, so that only the first one makes them."""

    rules: ClassVar = (SHA256_OF_A_FILE,)


class Runtime(Section):
    engine: Literal["auto", "torch", "onnxruntime"] = "auto"
    """What runs a Hugging Face model. auto is torch."""
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"
    """The number format of a Hugging Face model or a torch module. auto keeps the model's own."""
    compile: bool = False
    """Run a Hugging Face model or a torch module through torch.compile before it becomes ready."""
    workers: Annotated[int, Field(ge=1, le=256)] | None = None
    """Copies of the model in each replica, each in a process of its own. By default one per GPU, or one."""
    image: Text | None = None
    """Any image with jitney installed. By default the chart's runtime.image, or runtime.gpuImage with a GPU."""


class Gpu(Section):
    count: Annotated[int, Field(ge=0, le=256)] = 0
    """GPUs for each replica. In a cluster, 0 hides every GPU."""
    resource: Annotated[
        Text, matches(r"[a-z0-9.-]+/[A-Za-z0-9_.-]+", "must be an extended resource, such as nvidia.com/gpu")
    ] = "nvidia.com/gpu"
    """The resource to ask for, such as a MIG slice. Another vendor's needs runtime.image."""


class Batching(Section):
    max_batch_size: Count = 32
    """The most rows in one batch. A larger tensor or list request is split."""
    max_delay: Duration = Duration("0s")
    """If set, a batch that is not full waits this long for company. Batches form under load without it."""
    max_queue_size: Count = 1024
    """The most requests that may wait. The next one gets 503."""
    max_streams: Count = 64
    """The most streams that may be open at once. The next one gets 503."""
    timeout: PositiveDuration = Duration("60s")
    """From a request's arrival to its answer, and for a stream between its parts. Past it the caller gets 504."""
    hang_timeout: PositiveDuration | None = None
    """A call to the model that takes longer has its worker replaced. By default timeout."""
    retry: bool = True
    """When a batch fails, run its requests again to find the one at fault. Turn off for a model with side effects."""

    rules: ClassVar = (
        Rule(
            "maxDelay must be shorter than timeout, or a lone request would always time out",
            "!has(self.maxDelay) || duration(self.maxDelay) < duration(has(self.timeout) ? self.timeout : '60s')",
            lambda self: self.max_delay.seconds < self.timeout.seconds,
        ),
    )


class Resources(Section):
    requests: dict[str, Quantity] = Field(default_factory=dict)
    """What the container is guaranteed, such as cpu and memory."""
    limits: dict[str, Quantity] = Field(default_factory=dict)
    """The most that the container may use. Thread counts follow the CPU limit. For GPUs, set gpu.count."""


DEFAULT_TARGETS = {"load": 0.7, "queueDepth": 4.0, "concurrency": 16.0, "latency": 0.35}


class Scaling(Section):
    min_replicas: Annotated[int, Field(ge=0, le=1_000_000)] = 1
    """The fewest replicas. With 0, an idle model gives up its pods, and the next request brings one back."""
    max_replicas: Count | None = None
    """The most replicas. By default minReplicas, and at least 1. Above both, the count follows the metric."""
    metric: Literal["load", "queueDepth", "concurrency", "latency", "external"] = "load"
    """What to scale on. load is the work offered to a replica, as a share of what it can sustain. queueDepth is the
    requests that wait, concurrency those that wait or run, and latency the p99 as a share of latencyTarget. external
    leaves the count to an autoscaler of your own."""
    target: Target | None = None
    """The value of the metric to aim for, per replica. By default 0.7 for load, 4 for queueDepth, 16 for concurrency
    and 0.35 for latency."""
    scale_to_zero_after: PositiveDuration = Duration("10m")
    """With minReplicas 0, how long a model goes without a request before it gives up its pods."""
    wake_timeout: PositiveDuration = Duration("10m")
    """With minReplicas 0, how long a request is held while a pod starts. It does not count in batching.timeout."""

    rules: ClassVar = (
        Rule(
            "maxReplicas must be at least minReplicas",
            "!has(self.maxReplicas) || !has(self.minReplicas) || self.maxReplicas >= self.minReplicas",
            lambda self: self.most_replicas >= self.min_replicas,
        ),
        Rule(
            "with metric external, set maxReplicas and target in your own autoscaler, and not here",
            "!has(self.metric) || self.metric != 'external' || !(has(self.maxReplicas) || has(self.target))",
            lambda self: self.metric != "external" or (self.max_replicas is None and self.target is None),
        ),
        Rule(
            "scaleToZeroAfter and wakeTimeout need minReplicas 0",
            "has(self.minReplicas) && self.minReplicas == 0 || !(has(self.scaleToZeroAfter) || has(self.wakeTimeout))",
            lambda self: self.min_replicas == 0 or not {"scale_to_zero_after", "wake_timeout"} & self.model_fields_set,
        ),
    )

    @property
    def fewest_awake(self) -> int:
        return max(self.min_replicas, 1)

    @property
    def most_replicas(self) -> int:
        return self.max_replicas or self.fewest_awake

    @property
    def target_in_force(self) -> float:
        return self.target or DEFAULT_TARGETS[self.metric]


class Auth(Section):
    secret_ref: SecretRef
    """A Secret in which each key's value is a token. A change to it takes effect without a restart."""


class Rollout(Section):
    allow_downtime: bool = False
    """When there is no room for one more pod, stop the only replica to make room for its successor."""
    progress_deadline: PositiveDuration = Duration("20m")
    """How long a rollout may go without progress before the model counts as Stalled."""


class Service(Section):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    """The Service's type."""
    labels: Labels = Field(default_factory=dict)
    """More labels for the Service."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations for the Service."""


class Pod(Section):
    labels: Labels = Field(default_factory=dict)
    """More labels for the pods."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """More annotations for the pods."""
    env: list[Passed] = Field(default_factory=list)
    """Environment variables, as in a container."""
    env_from: list[Passed] = Field(default_factory=list)
    """Secrets and ConfigMaps to take the environment from, as in a container."""
    volumes: list[Passed] = Field(default_factory=list)
    """More volumes, as in a pod."""
    volume_mounts: list[Passed] = Field(default_factory=list)
    """Where to mount them, as in a container."""
    init_containers: list[Passed] = Field(default_factory=list)
    """Containers to run first, as in a pod."""
    node_selector: dict[str, str] = Field(default_factory=dict)
    """Labels that the node must have."""
    affinity: Passed = Field(default_factory=dict)
    """Node and pod affinity, as in a pod."""
    tolerations: list[Passed] = Field(default_factory=list)
    """More tolerations, as in a pod. The GPU's own is added."""
    topology_spread_constraints: list[Passed] = Field(default_factory=list)
    """How to spread replicas, as in a pod."""
    security_context: Passed = Field(default_factory=dict)
    """The pod's security context, laid over jitney's own, which passes the restricted Pod Security level."""
    service_account_name: Text | None = None
    """The pods' service account. Its token is not mounted."""
    image_pull_secrets: list[Passed] = Field(default_factory=list)
    """Secrets to pull the image with, as in a pod."""
    priority_class_name: Text | None = None
    """The pods' priority class."""
    runtime_class_name: Text | None = None
    """The pods' runtime class, such as nvidia."""


class Spec(Section):
    model: Model
    """The model to serve."""
    runtime: Runtime = Runtime()
    """How the model is run."""
    gpu: Gpu = Gpu()
    """The GPUs of each replica."""
    batching: Batching = Batching()
    """How requests wait and are batched."""
    latency_target: PositiveDuration | None = None
    """The p99 that batching aims for. It never refuses a request. By default ten times a lone request, and at least
    100ms."""
    resources: Resources = Resources()
    """CPU and memory, as in a container."""
    scaling: Scaling = Scaling()
    """How many replicas to run."""
    auth: Auth | None = None
    """Bearer tokens that callers must send, over HTTP and gRPC. Probes and the metrics port stay open."""
    rollout: Rollout = Rollout()
    """How a change reaches the pods."""
    service: Service = Service()
    """The Service in front of the pods."""
    pod: Pod = Pod()
    """Settings for the pods, named as in a pod or a container."""
    suspend: bool = False
    """If true, there are no pods, and everything else is kept."""

    def cluster_only_fields(self) -> list[str]:
        """The fields that are set and that only the operator acts on."""
        written = self.as_written()
        whole = ("resources", "scaling", "auth", "rollout", "service", "pod", "suspend")
        fields = [name for name in whole if name in written]
        nested = (("model", "secretRef"), ("model", "cache"), ("runtime", "image"), ("gpu", "resource"))
        return fields + [f"{section}.{name}" for section, name in nested if name in written.get(section, {})]


class Metadata(Section):
    model_config = ConfigDict(extra="ignore")

    name: ResourceName
    namespace: str = "default"
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class InferenceModel(Section):
    """A model, served by a batching server behind a Service."""

    api_version: Literal["jitney.dev/v1alpha1"]
    kind: Literal["InferenceModel"]
    metadata: Metadata
    spec: Spec
    """What to serve, and how."""
    status: Passed = Field(default_factory=dict)
    """What the operator last saw."""

    @property
    def route_name(self) -> str:
        return self.spec.model.name or self.metadata.name
