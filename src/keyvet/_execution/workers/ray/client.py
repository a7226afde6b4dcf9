"""Keep keyvet's connection to a cluster in a process of its own.

Ray takes over the process that calls `ray.init`: it replaces signal handlers, prints to standard output, cannot be
made to stop connecting, and exits with status 1 when it loses the head. Here none of that reaches the caller.
"""

import os
import signal
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import msgspec

from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.toolchains import Toolchain
from keyvet._execution.workers.child import (
    ChildLost,
    ChildProcess,
    Response,
    content_of,
    error_response,
    last_log_line,
    receive,
    send,
)
from keyvet._execution.workers.ray.messages import (
    BatchRequest,
    BatchResult,
    ClusterInfo,
    NodeRequirements,
    Scheduler,
    ToolchainVersions,
)

# Joining takes a few seconds, and longer through Ray Client.
JOIN_SECONDS = 30
# Time to end the workers in order. Ray ends them anyway once their owner has gone.
LEAVE_SECONDS = 5
# Under `uv run`, Ray would otherwise upload the current folder to the cluster.
ENVIRONMENT = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# How much is quoted of what a lost client last printed.
MAX_QUOTED_BYTES = 600


class RayClient:
    """A scheduler that passes each call on to a `RayScheduler` in a child process."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the client)
        self._child = ChildProcess.spawn(
            serve,
            stdout=self._log,
            stderr=self._log,
            env=os.environ | ENVIRONMENT,
            cwd="/",  # Ray puts this folder on its workers' import path
        )

    def check_nodes(self, requirements: NodeRequirements) -> ClusterInfo:
        self._call("connect", self._address)
        return msgspec.convert(self._call("check_nodes", requirements), ClusterInfo)

    def find_toolchains(self, toolchains: list[Toolchain]) -> ToolchainVersions:
        versions: ToolchainVersions = self._call("find_toolchains", toolchains)
        return versions

    def submit(self, request: BatchRequest) -> None:
        self._call("submit", request)

    def collect(self) -> BatchResult | None:
        done = self._call("collect")
        return None if done is None else msgspec.convert(done, BatchResult)

    def stop_workers(self) -> None:
        if not self._child.is_closed:
            self._call("stop_workers")

    def close(self) -> None:
        with self._log:
            self._child.close(LEAVE_SECONDS)

    def _call(self, method: str, argument: object = None) -> Any:
        try:
            self._child.send((method, argument))
            response = self._child.receive(Response)
        except BaseException as error:
            self._child.close(LEAVE_SECONDS)  # even after Ctrl-C, since the next response would be to this call
            if isinstance(error, ChildLost):
                raise self._why_lost() from None
            raise
        return content_of(response)

    def _why_lost(self) -> KeyvetError:
        if self._child.status == -signal.SIGALRM:
            return InputError(
                f"cannot join a Ray cluster at {self._address}: no answer in {JOIN_SECONDS} seconds. "
                "HOST:PORT is the head's own port, from a machine in the cluster; from elsewhere use ray://HOST:PORT"
            )
        why = last_log_line(self._log, MAX_QUOTED_BYTES) or f"status {self._child.status}"
        return KeyvetError(f"lost the Ray cluster at {self._address} ({why}); run again to resume")


def serve(channel: Connection) -> None:
    """The main function of the child process."""
    import ray

    from keyvet._execution.workers.ray.scheduler import RayScheduler

    scheduler = RayScheduler()
    with suppress(EOFError):
        while True:
            method, argument = receive(channel, tuple[str, Any])
            try:
                response: Response = None, _dispatch(scheduler, method, argument)
            except Exception as error:
                response = error_response(error, "the connection to Ray failed; run again to resume")
            send(channel, response)
    signal.alarm(LEAVE_SECONDS)
    scheduler.stop_workers()
    ray.shutdown()


def _dispatch(scheduler: Scheduler, method: str, argument: Any) -> object:
    """Makes one of the client's calls. Gives what that returns."""
    if method == "check_nodes":
        return scheduler.check_nodes(msgspec.convert(argument, NodeRequirements))
    if method == "find_toolchains":
        return scheduler.find_toolchains(msgspec.convert(argument, list[Toolchain]))
    if method == "collect":
        return scheduler.collect()
    if method == "connect":
        _connect(argument)
    elif method == "submit":
        scheduler.submit(msgspec.convert(argument, BatchRequest))
    else:
        scheduler.stop_workers()
    return None


def _connect(address: str) -> None:
    """Joins the cluster. If that takes too long, SIGALRM kills this process, for nothing else can stop Ray."""
    import ray

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(JOIN_SECONDS)
    try:
        ray.init(address, log_to_driver=False)
    except Exception as error:
        raise InputError(f"cannot join a Ray cluster at {address}: {error}") from None
    finally:
        signal.alarm(0)
