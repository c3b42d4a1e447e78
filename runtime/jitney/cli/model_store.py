"""`jitney serve --model-store`: TorchServe's flags and properties, as models and ports."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from jitney.cli.setup import Flags, Setup, usual_doors
from jitney.cli.target import resource_for
from jitney.errors import StartupError
from jitney.protocols.doors import Door, GrpcDoor, Guard, HttpDoor
from jitney.protocols.http import routes
from jitney.protocols.torchserve import management_routes
from jitney.protocols.torchserve.management import Management
from jitney.protocols.torchserve.management_grpc import ManagementApi
from jitney.protocols.torchserve.properties import Properties
from jitney.protocols.torchserve.routes import STORE_ROUTES, describing
from jitney.protocols.torchserve.store import Store
from jitney.protocols.torchserve.tokens import Keys

log = logging.getLogger(__name__)


class _Greedy(click.Option):
    """Takes the command's arguments as further values, since click has no option with any number of them."""

    def handle_parse_result(self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]) -> Any:
        if (
            isinstance(opts, dict)
            and isinstance(opts.get(self.name), list)
            and isinstance(opts.get("arguments"), tuple)
        ):
            opts[self.name] += opts.pop("arguments")
        return super().handle_parse_result(ctx, opts, args)


OPTIONS = [
    click.Option(["--model-store"], metavar="DIR", help="Stand in for TorchServe, with the archives in this folder."),
    click.Option(["--ts-config"], metavar="FILE", help="Its config.properties.  [default: that file, if it is here]"),
    _Greedy(["--models"], multiple=True, metavar="[NAME=]ARCHIVE...", help="The archives to load, or `all`."),
    click.Option(["--disable-token-auth", "--dt"], is_flag=True, help="Ask for none of the keys in key_file.json."),
    click.Option(["--enable-model-api"], is_flag=True, help="Let the management API register and remove models."),
    # jitney always runs in the foreground, and writes no snapshots.
    click.Option(["--foreground", "--ncs", "--no-config-snapshots"], is_flag=True, hidden=True, expose_value=False),
    click.Option(["--start"], is_flag=True, hidden=True, expose_value=False),
]


def setup(
    flags: Flags,
    model_store: str | None,
    ts_config: str | None,
    models: Sequence[str],
    disable_token_auth: bool,
    enable_model_api: bool,
) -> Setup:
    given = {
        "model_store": model_store or "",
        "load_models": ",".join(models),
        "disable_token_authorization": "true" * disable_token_auth,
        "enable_model_api": "true" * enable_model_api,
    }
    file = os.environ.get("TS_CONFIG_FILE") or ts_config or next(Path().glob("config.properties"), None)
    properties = Properties.read(Path(file) if file else None, {k: v for k, v in given.items() if v}, os.environ)
    if not properties.model_store:
        raise StartupError("say where the archives are, with --model-store or with model_store in config.properties.")
    if properties.unhonoured:
        log.warning("%s: jitney does not honour %s.", file, ", ".join(properties.unhonoured))

    store = Store(Path(properties.model_store), properties, resource_for)
    targets = [store.target(entry) for entry in asyncio.run(store.open_listed(properties.load_models))]
    if not targets:
        log.info("No model is loaded. Name some with --models, or register them with --enable-model-api.")
    return Setup(targets, _doors(flags, properties, Management(store)))


def _doors(flags: Flags, properties: Properties, management: Management) -> list[Door]:
    keys = None
    if not properties.disable_token_authorization:
        keys = Keys(Path("key_file.json").absolute(), timedelta(minutes=properties.token_expiration_min))
        log.info("Callers need a key from %s, unless you pass --disable-token-auth.", keys.file)

    def guard(kind: str, refusal: int) -> Guard | None:
        return partial(keys.check, kind, refusal) if keys else None

    def place(address: str, flag: int | None = None, host: str | None = None) -> dict[str, Any]:
        url = urlsplit(address)
        own = url.port if url.port is not None else 443 if url.scheme == "https" else 80
        port = flag if flag is not None else 0 if flags.port == 0 else own
        return {"host": host or url.hostname, "port": port, "tls": _tls(properties) if url.scheme == "https" else None}

    host = flags.host or ("0.0.0.0" if flags.in_cluster else None)
    http, grpc, *_ = usual_doors(flags)
    assert isinstance(http, HttpDoor)
    table = (*STORE_ROUTES, *routes.ALL)
    limit: dict[str, Any] = {"max_body_bytes": properties.max_request_size} if properties.max_request_size else {}
    doors = [
        replace(
            http,
            routes=describing(table),
            guard=guard("inference", 400),
            **place(properties.inference_address, flags.port, host),
            **limit,
        ),
        replace(
            grpc,
            guard=guard("inference", 403),
            **place(properties.grpc_address("inference"), flags.grpc_port, host),
            **limit,
        ),
        HttpDoor(
            "metrics",
            flag="--metrics-port",
            routes=routes.MONITORING,
            **place(properties.metrics_address, flags.metrics_port, host),
        ),
    ]
    if flags.in_cluster:  # There, a change to one replica would be lost on the others.
        return doors
    # --host does not move these: the images set it, and whoever reaches them can run code.
    return [
        *doors,
        HttpDoor(
            "management",
            flag="management_address in config.properties",
            routes=describing(management_routes.routes(management, keys)),
            guard=guard("management", 400),
            **place(properties.management_address),
        ),
        GrpcDoor(
            "gRPC management",
            flag="grpc_management_port in config.properties",
            services=[partial(ManagementApi, management)],
            guard=guard("management", 403),
            **place(properties.grpc_address("management")),
        ),
    ]


def _tls(properties: Properties) -> tuple[str, str]:
    files = properties.certificate_file, properties.private_key_file
    if not all(file and Path(file).is_file() for file in files):
        raise StartupError("for TLS, set certificate_file and private_key_file to PEM files; a keystore is not read.")
    return files
