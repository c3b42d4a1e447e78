"""Ports, which are bound before anything slow begins."""

import errno
import socket

from jitney.errors import StartupError

BACKLOG = 2048


def listen(host: str, port: int, flag: str) -> socket.socket:
    """`flag` is how the user would choose another port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        cause = {
            errno.EADDRINUSE: f"the port is in use; stop what is using it, or choose another with {flag}",
            errno.EACCES: f"this user may not use the port; choose one above 1023 with {flag}",
        }.get(getattr(error, "errno", 0), "that is not an address of this machine; try --host 127.0.0.1 or 0.0.0.0")
        raise StartupError(f"cannot listen on {host}:{port}: {cause}.") from None


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
