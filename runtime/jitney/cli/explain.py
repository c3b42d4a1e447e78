"""`jitney explain`: watch a live server, and say what limits it."""

import json
import textwrap
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

import click
from pydantic import ValidationError

from jitney.diagnosis.limits import Finding, explain
from jitney.diagnosis.window import Window, windows
from jitney.diagnosis.words import counted, duration, listed, number
from jitney.telemetry.vitals import PATH, Vitals

_READINGS = 25
_TIMEOUT_S = 30
_WIDTH = 100


@click.command("explain")
@click.argument("url", default="localhost:8080")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=5, show_default=True, help="How long to watch.")
@click.option("--token", envvar="JITNEY_TOKEN", show_envvar=True, help="The bearer token, if the server wants one.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(url: str, seconds: float, token: str | None, as_json: bool) -> None:
    """Watch a live server, and say what limits it.

    URL is the server's HTTP port or its metrics port, by default localhost:8080. If it ends in /predictions/NAME,
    only that model is explained. No request is sent to a model, so run this while the load is there.

    \b
    Example:
      jitney explain localhost:8080
      kubectl exec deploy/sentiment -- jitney explain localhost:8082
    """
    server, _, model = url.rstrip("/").partition("/predictions/")
    if not as_json:
        click.echo(f"Watching {server} for {duration(seconds)}.", err=True)
    seen = list(windows(_watch(server, seconds, token)))
    if not (chosen := [window for window in seen if model in ("", window.model, window.model.partition("/")[0])]):
        others = f"it has {listed([window.model for window in seen])}" if seen else "load one"
        raise click.ClickException(f"{server} has no model{f' named {model}' if model else ''}; {others}.")

    if as_json:
        reports = [
            {"model": each.model, "findings": [one._asdict() for one in explain(each)], "measured": asdict(each)}
            for each in chosen
        ]
        click.echo(json.dumps({"models": reports}, indent=2))
    else:
        click.echo("\n".join(line for each in chosen for line in _lines(each, explain(each))))


def _watch(server: str, seconds: float, token: str | None) -> list[Vitals]:
    """Over one connection, which a Service keeps on one replica."""
    try:
        url = urlsplit(server if "://" in server else f"http://{server}")
        connect = {"http": HTTPConnection, "https": HTTPSConnection}[url.scheme]
        connection = connect(url.hostname or "", url.port, timeout=_TIMEOUT_S)
    except (KeyError, ValueError, HTTPException):
        raise click.BadParameter(f"{server} is not a URL such as http://localhost:8080.", param_hint="URL") from None

    with closing(connection):
        readings = [_read(connection, server, url.path, token)]
        pause_s = min(seconds / _READINGS, 1.0)  # Well within any proxy's patience with a quiet connection.
        while readings[-1].clock_s - readings[0].clock_s < seconds:
            time.sleep(pause_s)
            readings.append(_read(connection, server, url.path, token))
            if readings[-1].instance != readings[0].instance:
                raise click.ClickException(
                    f"{server} restarted, or leads to several replicas; watch one: "
                    "kubectl exec POD -- jitney explain localhost:8082"
                )
    return readings


def _read(connection: HTTPConnection, server: str, prefix: str, token: str | None) -> Vitals:
    try:
        connection.request("GET", prefix + PATH, headers={"Authorization": f"Bearer {token}"} if token else {})
        reply = connection.getresponse()
        body = reply.read()
    except (OSError, HTTPException, ValueError) as error:
        raise click.ClickException(f"no answer from {server} ({error}); give a running server's HTTP port.") from None
    if reply.status == HTTPStatus.UNAUTHORIZED:
        raise click.ClickException(f"{server} wants a token; pass --token, or use its metrics port.")
    try:
        return Vitals.model_validate_json(body)
    except ValidationError:
        raise click.ClickException(
            f"{server}{PATH} answered {reply.status}, and not as this version of jitney does; check the URL."
        ) from None


def _lines(window: Window, findings: list[Finding]) -> Iterator[str]:
    figures = f"{number(window.rate)} requests/s, answered in {duration(window.latency_s)}"
    batches = f", in batches of {counted(window.batch_rows, 'row')}" if window.batch_rows else ""
    yield f"\n{window.model}: {figures}{batches}" if window.requests else f"\n{window.model}"
    for finding in findings:
        yield f"\n  {click.style(finding.summary, bold=True)}"
        for label, text in (("Evidence", finding.evidence), ("Remedy", finding.remedy)):
            yield textwrap.fill(text, _WIDTH, initial_indent=f"  {label:<10}", subsequent_indent=" " * 12)
