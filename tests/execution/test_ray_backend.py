"""The Ray backend, as far as it can be tested without a cluster. tests/live/test_ray.py has a real one."""

import sys

import pytest
from msgspec.structs import replace

import keyvet
from keyvet._execution.workers.child import decode, encode
from keyvet._execution.workers.ray.backend import RayBackend, resolve_address
from keyvet._execution.workers.ray.messages import BatchResult, ClusterInfo
from keyvet._execution.workers.ray.node import NodeWorker, own_requirements
from keyvet._execution.workers.worker import WorkerConfig
from keyvet._sandbox.isolation import Isolation, Layers

LIMITS = keyvet.Limits()


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)


def grade_on(address, out):
    task = {"task_id": 1, "entry_point": "f", "test": "assert f()"}
    keyvet.grade([task], programs=[{"task_id": 1, "solution": "f = 1"}], out=out, options=keyvet.Options(ray=address))


@pytest.mark.parametrize(
    "address", ["local", "", " ", "head", ":6379", "head:0", "head:99999", "http://head:8265", "ray://", "a:1/b", 6379]
)
def test_an_address_that_names_no_running_cluster_is_refused(without_ray, tmp_path, address):
    with pytest.raises(keyvet.InputError, match="never starts one"):
        grade_on(address, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_auto_cannot_start_a_cluster_by_way_of_the_environment(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(keyvet.InputError, match="RAY_ADDRESS must be"):
        resolve_address("auto")
    for address in ("head:6379", "[::1]:6379", "ray://head", "ray://head:10001", "auto"):
        monkeypatch.setenv("RAY_ADDRESS", address)
        assert resolve_address("auto") == resolve_address(address) == address


def test_a_missing_ray_says_how_to_install_it(without_ray, tmp_path):
    with pytest.raises(keyvet.InputError, match="pip install 'ray"):
        grade_on("auto", tmp_path)


def test_a_node_that_differs_says_how():
    requirements = own_requirements(Isolation.LANDLOCK, LIMITS)
    for change, error, cause in (
        ({"versions": requirements.versions | {"python": "3.0.1"}}, "InputError", "this run's is 3.0.1"),
        ({"source_digest": "other"}, "InputError", "other source"),
        ({"needs_bubblewrap": True}, "SandboxError", "cannot use bubblewrap"),
    ):
        name, message = NodeWorker().prepare(encode(replace(requirements, **change)))
        assert name == error
        assert cause in message


def shout(batch: str, sandbox, cache) -> str:
    return batch.upper()


class LastFirst:
    """Stands in for a scheduler with three CPUs, and finishes its newest batch first."""

    def __init__(self, packages="some"):
        self.packages = packages
        self.held = []
        self.given = []

    def check_nodes(self, requirements):
        return ClusterInfo(Layers(True), 3, [self.packages])

    def submit(self, request):
        self.held.append(request)
        self.given.append(request.position)
        assert len(self.held) <= 3

    def collect(self):
        request = self.held.pop()
        return BatchResult(request.position, self.packages, encode(decode(request.batch, str).upper()), 1)

    def stop_workers(self):
        self.held.clear()


def test_batches_are_drawn_lazily_and_a_finished_one_is_never_done_again(tmp_path):
    def run(scheduler, batches, limits=LIMITS):
        config = WorkerConfig(Layers(True), limits, str(tmp_path / "store"))
        return RayBackend(scheduler, Isolation.AUTO, limits).run(shout, batches, config, None)

    words, first, second = [*"abcdefg", "h\ud800"], LastFirst(), LastFirst()
    undrawn = iter(words)
    stopped = run(first, undrawn)
    assert next(stopped) == (2, "C", 1)
    stopped.close()
    assert (list(undrawn), first.held) == (words[4:], [])

    assert sorted(run(second, words)) == [(at, word.upper(), int(at != 2)) for at, word in enumerate(words)]
    assert second.given == [0, 1, 3, 4, 5, 6, 7]
    assert not any(processes for *_, processes in run(LastFirst(), words))
    assert all(processes for *_, processes in run(LastFirst("upgraded"), words))
    assert all(processes for *_, processes in run(LastFirst(), words, keyvet.Limits(cpu_seconds=2)))
