"""What programs and suites can reach from the sandbox, and its limits. Every probe aims at something the test made."""

import ctypes
import json
import os
import re
import select
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import keyvet
from keyvet import Limits, Options
from keyvet._guest.lockdown import kernel, seccomp
from tests.helpers import cli, code, read_rows, write_rows

LAYERS = [
    "landlock",
    pytest.param("bubblewrap", marks=pytest.mark.skipif(not shutil.which("bwrap"), reason="no bwrap")),
]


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


def without_landlock():
    """Make this process's kernel look like one that has no Landlock."""
    absent_if_landlock = ((seccomp.LOAD, 0, 0, 0), (seccomp.IF_EQUAL, 0, 1, kernel.LANDLOCK_CREATE_RULESET))
    steps = (*absent_if_landlock, *seccomp.ABSENT, *seccomp.ALLOW)
    program = ctypes.create_string_buffer(b"".join(seccomp.INSTRUCTION.pack(*step) for step in steps))
    kernel.give_up_privileges()
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    assert ctypes.CDLL(None).prctl(kernel.PR_SET_SECCOMP, ctypes.c_long(kernel.SECCOMP_MODE_FILTER), header) == 0


def test_refuses_where_isolation_cannot_be_had(grade_arguments):
    refused = cli(*grade_arguments, preexec_fn=without_landlock)
    assert refused.returncode == 3
    assert "Landlock is not available" in refused.stderr
    assert "--isolation none" in refused.stderr
    assert cli(*grade_arguments, "--isolation", "none", preexec_fn=without_landlock).returncode == 0
    doctor = cli("doctor", preexec_fn=without_landlock)
    assert (doctor.returncode, "will refuse" in doctor.stdout) == (3, True)


def test_a_bubblewrap_that_does_not_work_is_passed_over(grade_arguments, tmp_path):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    broken.chmod(0o755)
    env = {**os.environ, "PATH": str(tmp_path)}
    assert json.loads(cli(*grade_arguments, env=env).stdout)["isolation"] == "landlock"
    insisted = cli(*grade_arguments, "--isolation", "bubblewrap", env=env)
    assert (insisted.returncode, "No permissions" in insisted.stderr) == (3, True)
    layers = json.loads(cli("doctor", "--json", env=env).stdout)["layers"]
    assert {name for name, layer in layers.items() if layer["works"]} == {"landlock", "seccomp", "rlimits"}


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
        Limits(),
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
        script = "import keyvet; print([n for n, layer in keyvet.doctor()['layers'].items() if layer['works']][:3])"
        said = subprocess.check_output(["/usr/bin/python3", "-c", script], cwd=folder, user=65534, text=True, env={})
    assert said.strip() == "['landlock', 'seccomp', 'rlimits']"
