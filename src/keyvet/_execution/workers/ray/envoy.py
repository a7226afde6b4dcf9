"""A process of its own for keyvet's connection to a cluster.

Ray takes over the process that calls `ray.init`: it replaces signal handlers, prints to standard output, cannot be
made to stop connecting, and exits with status 1 when it loses the head. Here none of that reaches the caller.
"""

import os
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, cast

from keyvet._core.errors import InputError, KeyvetError
from keyvet._execution.workers.ray.node import Demands
from keyvet._execution.workers.ray.orders import Delivery, Order, Roster

# Joining takes a few seconds, and longer through Ray Client.
JOIN_SECONDS = 30
# Time to end the workers in order. Ray ends them anyway once their owner has gone.
LEAVE_SECONDS = 5
# Under `uv run`, Ray would otherwise upload the current folder to the cluster.
ENVIRONMENT = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
LAST_WORDS_BYTES = 600


class RayClient:
    def __init__(self, address: str) -> None:
        self._address = address
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the envoy)
        self._channel, theirs = Pipe()
        path = [os.path.abspath(entry) for entry in sys.path]
        start = f"import sys; sys.path[:] = {path!r}; from {__name__} import serve; serve({theirs.fileno()})"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | ENVIRONMENT,
                cwd="/",  # Ray puts this folder on its workers' import path
                start_new_session=True,  # Ctrl-C is for the caller, which then closes things in order
            )

    def survey(self, demands: Demands) -> Roster:
        return cast(Roster, self._ask(self._address, demands))

    def give(self, order: Order) -> None:
        self._ask("give", order)

    def collect(self) -> Delivery | None:
        return cast(Delivery | None, self._ask("collect"))

    def dismiss(self) -> None:
        if not self._channel.closed:
            self._ask("dismiss")

    def close(self) -> None:
        self._leave()
        self._log.close()

    def _ask(self, *request: object) -> Any:
        try:
            self._channel.send(request)
            answer = self._channel.recv()
        except (EOFError, ConnectionError):
            raise self._why_it_ended() from None
        except BaseException:
            self._channel.close()  # the next answer would be to this request
            raise
        if isinstance(answer, KeyvetError):
            raise answer
        return answer

    def _leave(self) -> int:
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(LEAVE_SECONDS)
        self._process.kill()
        return self._process.wait()

    def _why_it_ended(self) -> KeyvetError:
        if (status := self._leave()) == -signal.SIGALRM:
            return InputError(
                f"cannot join a Ray cluster at {self._address}: no answer in {JOIN_SECONDS} seconds. "
                "HOST:PORT is the head's own port, from a machine in the cluster; from elsewhere use ray://HOST:PORT"
            )
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LAST_WORDS_BYTES))
        said = self._log.read().decode(errors="replace").strip().rpartition("\n")[2] or f"status {status}"
        return KeyvetError(f"lost the Ray cluster at {self._address} ({said}); run again to resume")


def serve(descriptor: int) -> None:
    """An envoy's life. It ends when its channel closes, even if that is because its parent was killed."""
    import ray

    from keyvet._execution.workers.ray.pool import Pool

    channel, pool = Connection(descriptor), Pool()

    def join(address: str, demands: Demands) -> Roster:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(JOIN_SECONDS)
        try:
            ray.init(address, log_to_driver=False)
        except Exception as error:
            raise InputError(f"cannot join a Ray cluster at {address}: {error}") from None
        finally:
            signal.alarm(0)
        return pool.survey(demands)

    def answer(action: Any, *arguments: object) -> None:
        try:
            result = action(*arguments)
        except KeyvetError as error:
            result = error
        except Exception:
            result = KeyvetError(f"the connection to Ray failed; run again to resume:\n{traceback.format_exc()}")
        channel.send(result)

    with suppress(EOFError, OSError):
        answer(join, *channel.recv())
        while True:
            method, *arguments = channel.recv()
            answer(getattr(pool, method), *arguments)
    signal.alarm(LEAVE_SECONDS)
    pool.dismiss()
    ray.shutdown()
