"""Where a cluster is. Only addresses that cannot make Ray start a cluster of its own get through."""

import os
import socket
from urllib.parse import urlsplit

from keyvet._core.errors import InputError

AUTO = "auto"
CLIENT = "ray://"
CLIENT_PORT = 10001
# Ray itself goes on trying a closed port for many minutes.
KNOCK_SECONDS = 5


def checked(address: object) -> str:
    """`auto` stands for RAY_ADDRESS where that is set, as it does for Ray."""
    name = "ray"
    if address == AUTO:
        name, address = "RAY_ADDRESS", os.environ.get("RAY_ADDRESS") or AUTO
    if not isinstance(address, str) or not (address == AUTO or _host_and_port(address)):
        raise InputError(
            f"{name} must be the address of a running Ray cluster (HOST:PORT, ray://HOST:PORT or auto), "
            f"not {address!r}; keyvet never starts one"
        )
    return address


def knock(address: str) -> None:
    if place := _host_and_port(address):
        try:
            socket.create_connection(place, KNOCK_SECONDS).close()
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(f"cannot reach a Ray cluster at {address}: {why}") from None


def _host_and_port(address: str) -> tuple[str, int] | None:
    place = address.removeprefix(CLIENT)
    try:
        parts = urlsplit(f"//{place}")
        port = CLIENT_PORT if parts.port is None and address.startswith(CLIENT) else parts.port
    except ValueError:
        return None
    is_bare = parts.netloc == place and "@" not in place and " " not in place
    return (parts.hostname, port) if is_bare and parts.hostname and port else None
