"""Run the server: take the port, start the workers, answer until a signal comes, and then drain."""

import asyncio
import os
import resource
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
import uvloop

from keyvet._core.errors import InputError
from keyvet._datasets.files.rows import Rows
from keyvet._reporting.options import Options
from keyvet._server.access import is_loopback
from keyvet._server.app import make_app
from keyvet._server.service import Service
from keyvet._server.settings import TOKEN_VARIABLE, Settings

# A trainer opens hundreds of connections at the same moment. This is the most that Linux allows by default.
LISTEN_BACKLOG = 4096
# Longer than a step of training, so that a client does not send on a connection just as it is closed.
KEEP_ALIVE_SECONDS = 3600
# After the drain is cut short, the time to tell the clients so.
LAST_ANSWER_SECONDS = 5


def serve(
    tasks: Rows | None, suites: Rows | None, options: Options, settings: Settings, on_ready: Callable[[str], None]
) -> None:
    """Serves until it has drained. `on_ready` is called with the server's URL."""
    _allow_many_connections()
    # It listens first, so that a port in use is found at once, and an early client waits and is not refused.
    with _listen(settings) as listener, Service(tasks, suites, options) as service:
        service.warm_up()
        server = _DrainingServer(service, settings, lambda: on_ready(_url_of(listener)))
        uvloop.run(server.serve([listener]))


class _DrainingServer(uvicorn.Server):
    """At the first signal it takes no more connections, and finishes what it has accepted.

    A second signal, or the end of the time for that, stops the workers. Each request that is left is then answered as
    a fault of the server's.
    """

    def __init__(self, service: Service, settings: Settings, on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            make_app(service, settings),
            http="h11",  # which bounds the size of the headers
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            backlog=LISTEN_BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._service = service
        self._drain_seconds = settings.drain_seconds
        self._on_ready = on_ready

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def _on_signal(self) -> None:
        seconds = 0 if self.should_exit else self._drain_seconds
        self.should_exit = True
        asyncio.get_running_loop().call_later(seconds, self._cut_short)

    def _cut_short(self) -> None:
        self._service.pool.stop()
        asyncio.get_running_loop().call_later(LAST_ANSWER_SECONDS, self._drop_connections)

    def _drop_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _listen(settings: Settings) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"--host must be an address of this machine, not {settings.host!r:.100}") from None
    if settings.token is None and not is_loopback(str(address[0])):
        raise InputError(
            f"{settings.host} is not a loopback address, so anyone who can reach it could run programs here;"
            f" give a token, in {TOKEN_VARIABLE} or with --token-file"
        )
    try:
        return socket.create_server(address, family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        problem = f"cannot listen on {settings.host}, port {settings.port}: {os.strerror(error.errno or 0)}"
        raise InputError(f"{problem}; choose another --host or --port") from None


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def _allow_many_connections() -> None:
    """Each waiting request holds a descriptor, and the usual limit of 1,024 would leave none to start a worker with."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):  # macOS gives a hard limit that it does not allow
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
