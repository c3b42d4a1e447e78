"""What a Python model's hook gets when it declares `request`."""

from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import Headers


class State(dict[str, Any]):
    """For one request's hooks to pass things along, by key or by attribute."""

    __setattr__ = dict.__setitem__

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True)
class Caller:
    parameters: dict[str, Any]
    headers: Headers
    id: str
    state: State = field(default_factory=State)
