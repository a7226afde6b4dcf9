"""A real Ray cluster that can reach nothing but itself.

A starting Ray head asks cloud metadata addresses. So every process that uses Ray, keyvet included, runs in a network
namespace that has only loopback, with a private HOME whose `ray_bootstrap_config.yaml` turns that look-up off.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import keyvet

HEAD, SECOND = "127.0.0.2", "127.0.0.3"
ADDRESS = f"{HEAD}:6379"
SOURCE = Path(keyvet.__file__).parents[1]
AS_ROOT = os.geteuid() == 0
UNSHARE = ["unshare", "--net", *([] if AS_ROOT else ["--map-root-user"])]
# So that a lost node is noticed in seconds.
HEALTH_CHECKS = {"initial_delay_ms": "0", "period_ms": "500", "failure_threshold": "4"}


def why_no_namespace():
    if missing := [tool for tool in ("unshare", "nsenter", "ip", "mount") if not shutil.which(tool)]:
        return f"{missing[0]} is not on PATH"
    trial = subprocess.run([*UNSHARE, "--mount", "ip", "link", "set", "lo", "up"], capture_output=True, text=True)
    return f"no network namespace can be had: {trial.stderr.strip()}" if trial.returncode else ""


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Node:
    """One node of the cluster.

    It has its own temporary folder, its own `bwrap` on PATH, and a folder that comes first on its import path.
    """

    def __init__(self, cluster, address, *flags):
        self.root = Path(tempfile.mkdtemp(dir=cluster.root))
        self.tmp, self.site, self.bin = (self.root / name for name in ("tmp", "site", "bin"))
        for folder in (self.tmp, self.site, self.bin):
            folder.mkdir()
        for tool in filter(None, map(shutil.which, ("bwrap", "bash", "uname"))):
            (self.bin / Path(tool).name).symlink_to(tool)
        hide_files = f'mount -t tmpfs none {cluster.files} && PATH={self.bin} exec "$@"'
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--node-ip-address={address}"]
        start += ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000", *flags]
        self._log = self.root / "log"
        with self._log.open("w") as log:
            self._started = cluster.start(
                ["unshare", "--mount", "sh", "-c", hide_files, "sh", *start],
                {"TMPDIR": str(self.tmp), "PYTHONPATH": f"{self.site}:{cluster.environment['PYTHONPATH']}"},
                stdout=log,
                stderr=log,
            )

    def processes(self):
        top = psutil.Process(self._started.pid)
        return [top, *top.children(recursive=True)]

    def workers(self, title="ray::KeyvetWorker"):
        found = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                if "".join(process.cmdline()).startswith(title):
                    found.append(process)
        return found

    def scratch_folders(self):
        return list(self.tmp.glob("keyvet-*"))

    @contextmanager
    def shadowing(self, module, source):
        (file := self.site / f"{module}.py").write_text(source)
        try:
            yield
        finally:
            file.unlink()

    def nameless_files(self):
        """The files without a name that its workers have open in its temporary folder."""
        found = []
        for worker in self.workers():
            with suppress(OSError):
                found += [os.readlink(link) for link in Path(f"/proc/{worker.pid}/fd").iterdir()]
        return [name for name in found if name.startswith(str(self.tmp)) and name.endswith("(deleted)")]

    @contextmanager
    def with_tools(self, *names):
        """Puts on its PATH those of these tools that this machine has."""
        links = {self.bin / name: shutil.which(name) for name in names if shutil.which(name)}
        for link, tool in links.items():
            link.symlink_to(tool)
        try:
            yield
        finally:
            for link in links:
                link.unlink()

    @contextmanager
    def without_bubblewrap(self):
        link, hidden = self.bin / "bwrap", self.bin / "hidden"
        with suppress(FileNotFoundError):
            link.rename(hidden)
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                hidden.rename(link)

    def kill(self):
        if self._started.returncode is None:
            kill(self.processes())
            self._started.wait()

    def is_up(self):
        assert self._started.poll() is None, self._log.read_text()
        return "--block" in self._log.read_text()


class Cluster:
    """A network namespace and the nodes in it. `files` is a folder for inputs and outputs, which they cannot see."""

    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="ray"))  # short, since it goes in the paths of sockets
        self.files, home = self.root / "files", self.root / "home"
        for folder in (self.files, home):
            folder.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join([str(SOURCE), *filter(None, [os.environ.get("PYTHONPATH")])]),
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(home)),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            **{f"RAY_health_check_{name}": value for name, value in HEALTH_CHECKS.items()},
        }
        self.nodes, self._started = [], []
        hold = [*UNSHARE, "sh", "-c", "ip link set lo up && echo up && exec cat"]
        self._holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"up\n"
        self._namespace = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        assert self._namespace != os.readlink("/proc/self/ns/net")

    def start_nodes(self, *head_flags):
        self.head = Node(self, HEAD, "--head", "--port=6379", "--include-dashboard=false", *head_flags)
        self.second = Node(self, SECOND, f"--address={ADDRESS}")
        self.nodes = [self.head, self.second]
        until(lambda: all(node.is_up() for node in self.nodes))

    def start(self, command, environment=None, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
        enter = [shutil.which("nsenter"), f"--target={self._holder.pid}", "--net"]
        if not AS_ROOT:
            enter += ["--user", "--preserve-credentials"]
        settings = {"env": self.environment | (environment or {}), "cwd": self.root, "stdin": subprocess.DEVNULL}
        started = subprocess.Popen([*enter, *map(str, command)], stdout=stdout, stderr=stderr, text=True, **settings)
        self._started.append(started)
        return started

    def close(self):
        for node in self.nodes:
            node.kill()
        until(self._empty_the_namespace)
        for started in (self._holder, *self._started):
            with started:
                pass
        shutil.rmtree(self.root)

    def _empty_the_namespace(self):
        """Kills what is in the namespace, all of which was started here. Says whether it was already empty."""
        inside = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/net") == self._namespace:
                    inside.append(process)
        kill(inside)
        return not inside
