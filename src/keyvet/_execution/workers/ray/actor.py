"""The actor and the task that Ray runs on a node.

They are defined inside a function so that Ray sends their code, not their names: a node with no keyvet, or with
another, can then still say so. For the same reason they name nothing of keyvet's until they have imported it.
"""

import socket
from typing import Any

import ray

# By default Ray may kill an ending worker's children, and a killed sandbox cannot remove its scratch folders.
RUNTIME = {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}}

# A node's name, followed by the two parts of its `Response`.
NodeResponse = tuple[str, str | None, Any]


def define_remotes(version: str) -> tuple[Any, Any]:
    """Gives an actor class that does batches, and a task that only checks its node. `version` is this run's keyvet."""

    class KeyvetWorker:
        """Passes each call on to a `NodeWorker`."""

        def prepare(self, requirements: bytes) -> NodeResponse:
            node_id = ray.get_runtime_context().get_node_id()
            name = f"{socket.gethostname()} ({ray.util.get_node_ip_address()}, id {node_id[:8]})"
            advice = "install the same on every node"
            try:
                from keyvet import __version__

                if __version__ != version:
                    return name, "InputError", f"its keyvet is {__version__}, but this run's is {version}; {advice}"
                from keyvet._execution.workers.ray.node import NodeWorker
            except ImportError as error:
                return name, "InputError", f"it cannot import this run's keyvet ({error}); {advice}"
            self._name = name
            self._worker = NodeWorker()
            return name, *self._worker.prepare(requirements)

        def receive(self, chunk: Any) -> NodeResponse:
            return self._name, *self._worker.receive(chunk)

        def forget(self) -> NodeResponse:
            return self._name, *self._worker.forget()

        def work(self, module: str, name: str, batch: bytes, toolchains: bytes) -> NodeResponse:
            return self._name, *self._worker.work(module, name, batch, toolchains)

        def close(self) -> None:
            self._worker.close()

    def keyvet_check_node(requirements: bytes) -> NodeResponse:
        return KeyvetWorker().prepare(requirements)

    # Only the scheduler tries a batch again, so that it knows how often that has happened.
    as_actor = ray.remote(num_cpus=1, max_restarts=0, scheduling_strategy="SPREAD", runtime_env=RUNTIME)
    # A process remembers which toolchains it has found, so each check gets a new one.
    as_task = ray.remote(num_cpus=0, max_calls=1, runtime_env=RUNTIME)
    return as_actor(KeyvetWorker), as_task(keyvet_check_node)
