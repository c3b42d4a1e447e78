"""Commands and flags."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import click
import uvloop

from jitney.cli import server, target
from jitney.errors import StartupError
from jitney.telemetry import logs
from jitney_spec import pod

_PORT = click.IntRange(0, 65535)
_TERMINATION_LOG_BYTES = 4096


def _check_device(_context: click.Context, _option: click.Parameter, device: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", device):
        raise click.BadParameter(f"{device!r} is not auto, cpu, cuda, cuda:N or mps.")
    return device


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jitney")
def main() -> None:
    """A batching model server."""


@main.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--host", envvar="JITNEY_HOST", show_envvar=True, help="The address to bind.  [default: 127.0.0.1]")
@click.option("--port", type=_PORT, default=pod.HTTP_PORT, show_default=True, help="The HTTP port; 0 picks a free one.")
@click.option("--grpc-port", type=_PORT, help=f"The gRPC port.  [default: {pod.GRPC_PORT}; with --port 0, a free one]")
@click.option("--metrics-port", type=_PORT, help="Serve /metrics and the health routes on this port too.")
@click.option(
    "--device",
    default="auto",
    show_default=True,
    callback=_check_device,
    help="auto, cpu, cuda, cuda:N or mps. auto follows gpu.count; where that is unset, it takes a GPU if it can.",
)
@click.option("--in-cluster", is_flag=True, hidden=True, help="Behave as in a pod that the operator made.")
def serve(
    models: tuple[str, ...],
    host: str | None,
    port: int,
    grpc_port: int | None,
    metrics_port: int | None,
    device: str,
    in_cluster: bool,
) -> None:
    """Serve each MODEL: an InferenceModel file, a URI such as hf://org/name, or a model's own file or folder.

    \b
    Example:
      jitney serve examples/sentiment.yaml
      curl -d 'What a fine film' localhost:8080/predictions/sentiment
    """
    logs.configure()
    options = server.Options(
        host=host or ("0.0.0.0" if in_cluster else "127.0.0.1"),
        port=port,
        grpc_port=(pod.GRPC_PORT if port else 0) if grpc_port is None else grpc_port,
        metrics_port=pod.METRICS_PORT if in_cluster and metrics_port is None else metrics_port,
        device=device,
        in_cluster=in_cluster,
    )
    try:
        uvloop.run(server.run(target.read(models, in_cluster=in_cluster), options))
    except StartupError as error:
        click.echo(f"error: {error}", err=True)
        if in_cluster:
            _leave_termination_message(str(error))
        sys.exit(pod.CANNOT_START_EXIT_CODE)


def _leave_termination_message(message: str) -> None:
    """The kubelet keeps only the end of a long message, and the cause is at the start."""
    with suppress(OSError), Path(pod.TERMINATION_LOG).open("r+b") as file:
        file.write(message.encode(errors="replace")[:_TERMINATION_LOG_BYTES])
