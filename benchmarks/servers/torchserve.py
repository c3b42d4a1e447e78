"""TorchServe, with the model as an unpacked archive. It needs Java."""

import shutil
from functools import partial

import orjson

from benchmarks import ROOT
from benchmarks.client import post
from benchmarks.servers.launch import Launch, Site, free_port

ADAPTER = ROOT / "benchmarks" / "adapters" / "torchserve.py"
MANIFEST = {
    "runtime": "python",
    "model": {"modelName": "model", "modelVersion": "1", "handler": "handler.py"},
}
QUIET_LOGS = """\
<Configuration>
  <Appenders><Console name="console"/></Appenders>
  <Loggers>
    <Root level="warn"><AppenderRef ref="console"/></Root>
    <Logger name="MODEL_LOG" level="info"/> <!-- It carries the traceback of a failed load. -->
  </Loggers>
</Configuration>
"""


def properties(site: Site, port: int) -> str:
    entry = site.entry
    model = {
        "marName": "model",
        "minWorkers": entry.workers,
        "maxWorkers": entry.workers,
        "batchSize": entry.batch_size,
        "maxBatchDelay": max(entry.delay_ms, 1),  # It reads 0 as its default of 100; a batch of 1 never waits.
    }
    settings = {
        "inference_address": f"http://127.0.0.1:{port}",
        "management_address": f"http://127.0.0.1:{free_port()}",
        "metrics_address": f"http://127.0.0.1:{free_port()}",
        "grpc_inference_port": free_port(),
        "grpc_management_port": free_port(),
        "disable_system_metrics": "true",
        "decode_input_request": "false",
        "job_queue_size": 1024,
        "models": orjson.dumps({"model": {"1": model}}).decode(),
    }
    return "\n".join(f"{key}={value}" for key, value in settings.items())


def launch(site: Site) -> Launch:
    port = free_port()
    folder = site.folder
    (folder / "store" / "model" / "MAR-INF").mkdir(parents=True)
    (folder / "store" / "model" / "MAR-INF" / "MANIFEST.json").write_bytes(orjson.dumps(MANIFEST))
    shutil.copy(ADAPTER, folder / "store" / "model" / "handler.py")
    (folder / "config.properties").write_text(properties(site, port))
    (folder / "log4j2.xml").write_text(QUIET_LOGS)
    return Launch(
        command=[
            site.environment / "bin" / "torchserve",
            *("--foreground", "--ncs", "--disable-token-auth", "--model-store=store", "--models=model"),
            *("--ts-config", folder / "config.properties", "--log-config", folder / "log4j2.xml"),
        ],
        port=port,
        ready_path="/ping",
        request=partial(post, "/predictions/model", {"Content-Type": site.workload.media_type}),
        variables={"TEMP": str(site.temporary)},  # Two servers would otherwise share their workers' sockets.
        fatal_message="Load model failed",
        warm_up_s=10,  # For the JVM's compiler.
    )
