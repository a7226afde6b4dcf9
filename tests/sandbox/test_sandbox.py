"""What programs and suites can reach from the sandbox, and its limits. Every probe aims at something the test made."""

import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import keyvet
from keyvet import Limits, Options
from keyvet._guest.lockdown import seccomp
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.messages import program_job
from keyvet._languages.python.runner.session import parse_reply
from keyvet._sandbox.child import TimeBudget
from keyvet._sandbox.sandbox import Sandbox, layers_named
from tests.helpers import cli, code, read_rows, write_rows

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="no bwrap")
LAYERS = ["landlock", *(pytest.param(name, marks=needs_bubblewrap) for name in ("bubblewrap", "namespaces"))]


def probe(line):
    return f"import os, socket\ndef probe():\n    try: {line}\n    except Exception: return 0\n    return 1\n"


def lines_that_ran(out, lines, isolation):
    """Which of the lines ran without error, as a program and as a suite."""
    pairs = {}
    for name, line in lines.items():
        pairs[f"program {name}"] = ("assert f() == 1", probe(line) + "f = probe")
        pairs[f"suite {name}"] = (probe(line) + "assert f() == probe()", "def f(): return 1")
    keyvet.grade(
        [{"task_id": name, "entry_point": "f", "test": test} for name, (test, _) in pairs.items()],
        programs=[{"task_id": name, "solution": solution} for name, (_, solution) in pairs.items()],
        out=out,
        options=Options(isolation=isolation, jobs=1),
    )
    return {row["task_id"] for row in read_rows(out / "verdicts.jsonl") if row["verdict"] == "pass"}


@pytest.mark.parametrize("isolation", LAYERS)
def test_nothing_of_the_host_can_be_reached(tmp_path, monkeypatch, isolation):
    monkeypatch.setenv("KEYVET_TEST_MARKER", "1")
    marker = tmp_path / "marker"
    marker.write_text("kept")
    before = marker.stat()
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander,
    ):
        unix.bind(f"\0keyvet-test-{os.getpid()}")
        lines = {
            "reads": f"open({str(marker)!r})",
            "lists": f"os.listdir({str(tmp_path)!r})",
            "truncates": f"os.truncate({str(marker)!r}, 0)",
            "removes": f"os.unlink({str(marker)!r})",
            "changes mode": f"os.chmod({str(marker)!r}, 0)",
            "changes times": f"os.utime({str(marker)!r}, (0, 0))",
            "follows a link": f"os.symlink({str(marker)!r}, 'link'); open('link')",
            "reads a variable": "os.environ['KEYVET_TEST_MARKER']",
            "reads another's variables": f"open('/proc/{bystander.pid}/environ')",
            "connects": f"socket.create_connection({tcp.getsockname()!r}, 1)",
            "sends": f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {unix.getsockname()!r})",
            "signals": f"os.kill({bystander.pid}, 0)",
            "signals its parent": "os.kill(os.getppid(), 0)",
            "limits another": f"import resource; resource.prlimit({bystander.pid}, resource.RLIMIT_CORE, (0, 0))",
            "raises its limit": "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
            "forks": "os.fork() or os._exit(0)",
            "makes memory that is not counted": "os.memfd_create('x')",
            "holds a descriptor": "[os.fstat(n) for n in range(4, 128) if os.path.exists(f'/proc/self/fd/{n}')][0]",
            "does nothing": "pass",
        }
        assert lines_that_ran(tmp_path / "out", lines, isolation) == {"program does nothing", "suite does nothing"}
        assert not select.select([tcp, unix], [], [], 0)[0]
    after = marker.stat()
    assert (marker.read_text(), after.st_mode, after.st_mtime) == ("kept", before.st_mode, before.st_mtime)


NEIGHBOUR = """
import os

def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True

def f(folder, pids):
    paths = [f"{folder}/secret", f"../{os.path.basename(folder)}/secret"]
    for pid in pids:
        paths += [f"/proc/{pid}/{name}" for name in ("mem", "environ", "cwd/secret", f"root{folder}/secret")]
    attempts = {path: lambda path=path: open(path).close() for path in paths}
    attempts |= {path: lambda path=path: os.listdir(path) for path in (folder, "..", "/proc", "/")}
    attempts |= {f"signal {pid}": lambda pid=pid: os.kill(pid, 0) for pid in pids}
    attempts["write beside its folder"] = lambda: open("../planted", "w")
    attempts["change the root"] = lambda: os.chroot(".")
    return [name for name, attempt in attempts.items() if works(attempt)]
"""
HOLDER = "import os\ndef f():\n    open('secret', 'w').close()\n    return [os.getcwd(), [os.getpid(), os.getppid()]]"


def result_of(child, source, *arguments):
    child.send(program_job("program", source, Limits(), entry_point="f"), requests.for_call("f", list(arguments)))
    replies = [child.receive(TimeBudget(30, 30)) for _ in ("load", "call")]
    return encoding.as_json(parse_reply(replies[-1]).value)


@pytest.mark.parametrize("isolation", LAYERS)
@pytest.mark.parametrize("with_extras", [False, True])
def test_a_child_cannot_reach_another_of_its_fork_server(isolation, with_extras):
    with Sandbox(layers_named(isolation), Limits()) as sandbox, closing(sandbox.start_child()) as holder:
        folder, pids = result_of(holder, HOLDER)
        with closing(sandbox.start_child(with_extras=with_extras)) as apart:
            assert result_of(apart, NEIGHBOUR, folder, pids) == []
        with closing(sandbox.start_child(share_folder_with=holder, with_extras=with_extras)) as beside:
            shared = [f"{folder}/secret", f"../{os.path.basename(folder)}/secret", folder]
            assert result_of(beside, NEIGHBOUR, folder, pids) == shared


@needs_bubblewrap
def test_in_a_file_tree_the_user_owns_nothing_on_a_writable_mount_but_the_scratch_folder():
    """Nothing else stops a change of mode there. A descriptor counts by the mount through which it was opened."""
    places = [".", "..", "/", 0, 1, 2, os.devnull, "/dev/zero", "/proc/self/maps", "/proc/cpuinfo", os.__file__]
    source = code("""
        import os
        def f(places):
            owned = [each for each in places if os.stat(each).st_uid == os.getuid()]
            return [each for each in owned if not os.statvfs(each).f_flag & os.ST_RDONLY]
    """)
    with (
        Sandbox(layers_named("namespaces"), Limits()) as sandbox,
        closing(sandbox.start_child(with_extras=True)) as child,
    ):
        assert result_of(child, source, places) == ["."]


@pytest.mark.parametrize("isolation", LAYERS)
def test_modes_that_a_program_sets_do_not_harm_the_next(tmp_path, isolation):
    locks = "os.makedirs('a/b'); open('a/b/c', 'w'); os.chmod('a/b', 0); os.chmod('a', 0)"
    lines = {
        "locks": locks,
        "locks its folder": "os.chmod('.', 0); 1 / 0",
        "next": "assert not os.listdir(); os.mkdir('a')",
    }
    assert lines_that_ran(tmp_path / "out", lines, isolation) >= {"program locks", "program next", "suite next"}


@pytest.mark.parametrize("isolation", LAYERS)
def test_ordinary_work_is_allowed(tmp_path, isolation):
    lines = {
        "packages": "import numpy, sqlite3, zlib, decimal; assert numpy.linalg.det(numpy.eye(2)) == 1",
        "scratch": "assert not os.listdir(); os.makedirs('a/b'); open('a/b/c', 'w'); os.rename('a/b/c', 'd')",
        "event loop": "import asyncio; asyncio.run(asyncio.sleep(0))",
        "its own signal": "import signal; signal.signal(10, lambda *_: 0); os.kill(os.getpid(), 10)",
        "randomness": "os.urandom(4); open('/dev/urandom', 'rb').read(4)",
    }
    assert len(lines_that_ran(tmp_path / "out", lines, isolation)) == 2 * len(lines)


def test_no_isolation_is_explicit_and_recorded(tmp_path):
    (tmp_path / "marker").touch()
    assert len(lines_that_ran(tmp_path / "out", {"reads": f"open({str(tmp_path / 'marker')!r})"}, "none")) == 2
    assert json.loads((tmp_path / "out/summary.json").read_text())["isolation"] == "none"


@pytest.fixture
def grade_arguments(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [{"task_id": 1, "entry_point": "f", "test": "assert f()"}])
    programs = write_rows(tmp_path / "programs.jsonl", [{"task_id": 1, "solution": "def f(): return 1"}])
    return ["grade", tasks, "--programs", programs, "--out", tmp_path / "out", "--json"]


def test_a_bubblewrap_that_does_not_work_is_passed_over(grade_arguments, tmp_path):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    broken.chmod(0o755)
    env = {**os.environ, "PATH": str(tmp_path)}
    assert json.loads(cli(*grade_arguments, env=env).stdout)["isolation"] == "landlock"
    insisted = cli(*grade_arguments, "--isolation", "bubblewrap", env=env)
    assert (insisted.returncode, "No permissions" in insisted.stderr) == (3, True)
    layers = json.loads(cli("doctor", "--json", env=env).stdout)["layers"]
    assert {name for name, layer in layers.items() if layer["works"]} == {"landlock", "seccomp", "rlimits", "listener"}


BUSY_PROGRAM = (
    "import time\ndef f():\n    end = time.process_time() + {}\n    while time.process_time() < end: pass\n    return 1"
)
OVER_A_LIMIT = {
    "cpu": (Limits(cpu_seconds=0.1), BUSY_PROGRAM.format(2), "timeout"),
    "cpu, with its timer off": (
        Limits(cpu_seconds=0.1),
        "import signal\nsignal.signal(signal.SIGPROF, signal.SIG_IGN)\n" + BUSY_PROGRAM.format(2),
        "timeout",
    ),
    "wall": (Limits(wall_seconds=0.3), "import time\ndef f(): time.sleep(60)", "timeout"),
    "memory": (Limits(memory_mb=100), "def f(): return bytearray(200_000_000) and 1", "memory"),
    "memory, filled to the last byte": (
        Limits(memory_mb=100, cpu_seconds=5),
        "def f():\n    items = [1000]\n    for each in items: items.append(each + 1)",
        "memory",
    ),
    "result": (Limits(result_mb=0.01), "def f(): return [0] * 20_000", "oversized"),
    "result of 2**60 parts": (
        Limits(result_mb=0.01),
        "def f():\n    t = ()\n    for _ in range(60): t = (t, t)\n    return t",
        "oversized",
    ),
    "scratch": (
        Limits(scratch_mb=1),
        "def f(): return all(open(str(n), 'wb').write(bytes(500_000)) for n in range(4))",
        "quota",
    ),
    "scratch, in files with no name": (
        Limits(scratch_mb=1),
        "import tempfile\nfiles = [tempfile.TemporaryFile() for _ in range(4)]\n"
        "def f(): return all(file.write(bytes(500_000)) for file in files)",
        "quota",
    ),
    "scratch, in deep folders": (
        Limits(),
        "import os\ndef f(): return not any(os.mkdir('d') or os.chdir('d') for _ in range(3000))",
        "quota",
    ),
    "threads": (
        Limits(cpu_seconds=10),
        "import _thread, time\n_thread.stack_size(1 << 16)\n"
        "def f(): return all(_thread.start_new_thread(time.sleep, (60,)) for _ in range(400))",
        "quota",
    ),
}


@pytest.mark.parametrize("isolation", LAYERS)
@pytest.mark.parametrize("name", OVER_A_LIMIT)
def test_a_program_that_passes_a_limit_fails_with_that_reason(grade, name, isolation):
    limits, solution, reason = OVER_A_LIMIT[name]
    row = grade("assert f() == 1", solution, Options(limits=limits, isolation=isolation))
    assert (row["verdict"], row["reason"]) == ("fail", reason)


def test_the_time_limit_grows_with_the_reference(grade):
    options = Options(limits=Limits(cpu_seconds=0.1))
    assert (
        grade("assert f() == 1", BUSY_PROGRAM.format(0.4), options, canonical_solution=BUSY_PROGRAM.format(0.2))[
            "verdict"
        ]
        == "pass"
    )
    assert (
        grade("assert f() == 1", BUSY_PROGRAM.format(0.4), options, canonical_solution=BUSY_PROGRAM.format(0))[
            "verdict"
        ]
        == "fail"
    )


def test_output_over_the_limit_is_discarded(grade):
    test = """
        import contextlib, io
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert f() == 1
        assert len(printed.getvalue()) == 1024
    """
    options = Options(limits=Limits(output_mb=1 / 1024))
    assert grade(test, "def f(): return print('x' * 10**6) or 1", options)["verdict"] == "pass"


def test_a_suite_that_hangs_by_itself_gives_no_verdict(grade):
    row = grade(code("while True: pass\nassert f()"), "def f(): return 1", Options(limits=Limits(cpu_seconds=0.05)))
    assert (row["verdict"], row["reason"]) == ("none", "broken_suite")


@pytest.mark.parametrize(
    ("column", "header"),
    [(0, "/usr/include/x86_64-linux-gnu/asm/unistd_64.h"), (1, "/usr/include/asm-generic/unistd.h")],
)
def test_system_call_numbers_match_the_kernel_headers(column, header):
    if not Path(header).exists():
        pytest.skip("no kernel headers")
    defined = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", Path(header).read_text()))
    defined.setdefault("newfstatat", defined.get("fstatat"))
    ours = {name: numbers[column] for name, numbers in (seccomp.ALLOWED | seccomp.GUARDED).items()}
    assert {name: str(n) for name, n in ours.items() if n is not None}.items() <= defined.items()
    assert seccomp.assemble(["x86_64", "aarch64"][column])


@pytest.mark.skipif(os.geteuid() != 0 or not Path("/usr/bin/python3").exists(), reason="needs root, to become another")
def test_the_layers_work_for_a_user_who_is_not_root():
    version = subprocess.check_output(["/usr/bin/python3", "-c", "import sys; print(sys.version_info[:2])"], text=True)
    if version.strip() != str(sys.version_info[:2]):
        pytest.skip("the system's Python cannot use these packages")
    with tempfile.TemporaryDirectory() as folder:
        for package in ("keyvet", "msgspec"):
            shutil.copytree(Path(__import__(package).__file__).parent, Path(folder, package))
        os.chmod(folder, 0o755)
        script = "import json, keyvet; print(json.dumps(keyvet.doctor()))"
        said = subprocess.check_output(["/usr/bin/python3", "-c", script], cwd=folder, user=65534, text=True, env={})
    report = json.loads(said)
    assert all(report["layers"][name]["works"] for name in ("landlock", "seccomp", "rlimits"))
    for isolation in report["profiles"] if report["layers"]["bubblewrap"]["works"] else ["landlock"]:
        assert [check["detail"] for check in report["profiles"][isolation].values() if not check["works"]] == []
