"""The models that one server holds, by the names that callers use."""

from collections.abc import Iterable, Iterator
from http import HTTPStatus

from jitney.errors import ServingError
from jitney.scheduling.service import Service

VERSION = "1"
"""Some protocols number a model's versions, and here each model has one."""


class ModelNotFound(ServingError):
    pass


class Catalog:
    def __init__(self, services: Iterable[Service]) -> None:
        self._services = {service.name: service for service in services}

    def __iter__(self) -> Iterator[Service]:
        return iter(self._services.values())

    @property
    def ready(self) -> bool:
        return all(service.ready for service in self)

    def find(self, name: str, version: str = "") -> Service:
        if name not in self._services:
            raise ModelNotFound(HTTPStatus.NOT_FOUND, f"there is no model named {name!r}; {self.directions()}")
        if version not in ("", VERSION):
            raise ModelNotFound(HTTPStatus.NOT_FOUND, f"{name} has only version {VERSION}; ask for that, or for none")
        return self._services[name]

    def directions(self) -> str:
        return "POST requests to " + " or ".join(f"/predictions/{name}" for name in self._services)
