"""The two ways to fail, which are one request and the whole start-up, and how to word a library's failure as one."""

from http import HTTPStatus
from typing import Any, NamedTuple

from pydantic import ValidationError


class ServingError(Exception):
    """One request cannot be answered. The status is HTTP's; other transports translate it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(int(status), message)
        self.status = int(status)
        self.message = message

    def __str__(self) -> str:
        return self.message


class OutOfMemory(ServingError):
    """A failure that a smaller batch may avoid."""


def bad_input(message: str) -> ServingError:
    return ServingError(HTTPStatus.BAD_REQUEST, message)


def model_failed(message: str) -> ServingError:
    return ServingError(HTTPStatus.INTERNAL_SERVER_ERROR, message)


def unavailable(message: str) -> ServingError:
    return ServingError(HTTPStatus.SERVICE_UNAVAILABLE, message)


class StartupError(Exception):
    """The server cannot start. The message names the cause and the remedy, and is shown as it is."""


def first_line(error: BaseException) -> str:
    """A library's own message, without the pages of advice that may follow it."""
    return str(error).strip().partition("\n")[0].rstrip(".")


class Problem(NamedTuple):
    place: str
    value: Any
    complaint: str


def first_problem(error: ValidationError) -> Problem:
    first = error.errors()[0]
    return Problem(".".join(map(str, first["loc"])), first["input"], first["msg"].removeprefix("Value error, "))
