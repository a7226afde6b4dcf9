"""What Ray runs on a node.

It is defined inside a function so that Ray sends its code, not its name: a node with no keyvet, or with another, can
then still say so. For the same reason it names nothing of keyvet's until it has imported it.
"""

import socket
from typing import Any

import ray

# By default Ray may kill an ending worker's children, and a killed sandbox cannot remove its scratch folders.
RUNTIME = {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}}


def remotes(version: str) -> tuple[Any, Any]:
    """An actor class that does batches, and a task that only says what its node has."""

    class KeyvetWorker:
        def arrive(self, demands: bytes) -> tuple[str, str | None, Any]:
            """The node's name, then its answer."""
            node_id = ray.get_runtime_context().get_node_id()
            name = f"{socket.gethostname()} ({ray.util.get_node_ip_address()}, id {node_id[:8]})"
            advice = "install the same on every node"
            try:
                from keyvet import __version__

                if __version__ != version:
                    return name, "InputError", f"its keyvet is {__version__}, but this run's is {version}; {advice}"
                from keyvet._execution.workers.ray.node import Node
            except ImportError as error:
                return name, "InputError", f"it cannot import this run's keyvet ({error}); {advice}"
            self._name, self._node = name, Node()
            return name, *self._node.prepare(demands)

        def work(self, module: str, name: str, batch: bytes) -> tuple[str, str | None, Any]:
            return self._name, *self._node.work(module, name, batch)

    def keyvet_survey(demands: bytes) -> tuple[str, str | None, Any]:
        return KeyvetWorker().arrive(demands)

    # A batch is tried again by the pool alone, so that it knows how often.
    worker = ray.remote(num_cpus=1, max_restarts=0, scheduling_strategy="SPREAD", runtime_env=RUNTIME)(KeyvetWorker)
    return worker, ray.remote(num_cpus=0, runtime_env=RUNTIME)(keyvet_survey)
