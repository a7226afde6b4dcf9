"""The sandbox for commands. Every probe is aimed at something that the test itself set up."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from keyvet._sandbox.commands import COMMAND_LIMITS, CommandSandbox
from keyvet._sandbox.isolation import find_bubblewrap
from keyvet._sandbox.sandbox import CONFINING, try_isolation

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(scope="module", params=CONFINING)
def layers(request):
    trial = try_isolation(request.param, find_bubblewrap(), COMMAND_LIMITS)
    if trial.problem and request.param != "landlock":
        pytest.skip("bubblewrap does not work here")
    return trial.layers


@pytest.fixture(scope="module")
def commands(layers):
    with closing(CommandSandbox(layers)) as opened:
        yield opened
    assert not opened.root.exists()


def shell(commands, line, **limits):
    return commands.run(["sh", "-c", line], limits=replace(COMMAND_LIMITS, **limits))


def test_streams_and_status_come_back_apart(commands):
    result = commands.run(["sh", "-c", "cat /dev/stdin | tr a b; echo $WORD >&2; exit 3"], b"a\0a", {"WORD": "oh"})
    assert (result.stdout, result.stderr, result.exit_code, result.stopped) == (b"b\0b", b"oh\n", 3, None)
    assert shell(commands, "kill -SEGV $$").ending.startswith("died of signal 11")
    assert commands.run(["no-such-program"]).stopped == "not_started"


def test_python_is_keyvets_own(commands):
    assert commands.run(["python3", "-c", "import numpy, sys; print(sys.prefix)"]).stdout.decode() == f"{sys.prefix}\n"


@needs_cc
def test_a_sanitized_program_can_be_built_and_run(commands):
    (commands.work / "a.c").write_text(
        "#include <stdlib.h>\nint main(int n, char **v) { char *p = malloc(1); p[n - 1] = 0; free(p); return 0; }"
    )
    assert shell(commands, "cc -g -fsanitize=address a.c -o a && touch b && ./a").ok
    report = commands.run(["./a", "overflow"]).stderr
    assert b"heap-buffer-overflow" in report
    assert b"a.c:2" in report


def test_a_command_cannot_reach_files_processes_or_the_network(commands, tmp_path):
    marker, shown = tmp_path / "marker", commands.root / "shown"
    hidden = commands.root / "hidden"
    for file in (marker, shown, hidden):
        file.write_text("1")
        file.chmod(0o644)
    before = [(file.stat().st_mode, file.stat().st_mtime_ns) for file in (marker, shown, hidden)]
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"MARKER": "1"}) as bystander,
    ):
        refused = [
            f"cat {marker}",
            f"cat {hidden}",
            f"echo 2 > {shown}",
            f"echo 2 > {tmp_path}/planted",
            f"rm -f {shown} && ! test -e {shown}",
            f"ln {shown} linked",
            f"chmod 777 {marker}",
            f"chmod 777 {shown}",
            f"ln -s {shown} link && chmod 777 link",
            f"grep -a MARKER /proc/{bystander.pid}/environ",
            f"kill -0 {bystander.pid}",
            f"cat /proc/$PPID/root{hidden}",
            f"cat /proc/$PPID/cwd{hidden}",
            f"cat /proc/$PPID/task/$PPID/root{hidden}",
            "cat /proc/self/cwd/../../hidden",
            # PTRACE_SEIZE, which would not stop the server
            'python3 -S -c "import ctypes; assert not ctypes.CDLL(None).ptrace(0x4206, $PPID, 0, 0)"',
            "python3 -S -c \"open('/proc/$PPID/mem', 'rb')\"",
            "echo 2 > /dev/stdin",
            "chmod 666 /dev/stdin",
            f"python3 -S -c 'import socket; socket.create_connection((\"127.0.0.1\", {server.getsockname()[1]}))'",
            "python3 -S -c 'import os; os.fork() and os._exit(os.wait()[1] > 0); os.setsid()'",
        ]
        assert [line for line in refused if commands.run(["sh", "-c", line], readable=[shown]).ok] == []
    assert commands.run(["sh", "-c", f"touch {shown}; cat {shown}"], readable=[shown]).stdout == b"1"
    assert [(file.stat().st_mode, file.stat().st_mtime_ns) for file in (marker, shown, hidden)] == before


def test_a_readable_folder_that_holds_the_sandbox_opens_none_of_it_to_writing(layers, commands):
    with closing(CommandSandbox(layers, [commands.root.parent])) as inner:
        assert not inner.run(["sh", "-c", f"echo > {inner.root}/planted"]).ok
        assert inner.run(["sh", "-c", "echo > planted"]).ok


def test_a_commands_shared_memory_is_its_own_and_is_emptied_and_limited(layers, commands):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as ours:
        assert not shell(commands, f"cat {ours.name}").ok
        assert shell(commands, f"echo 1 > {ours.name}").ok == bool(layers.bubblewrap)
        assert ours.read() == b""
        assert not shell(commands, f"cat {ours.name}").ok
    if layers.bubblewrap:
        filling = "for name in a b c; do head -c 600000 /dev/zero > /dev/shm/$name; done"
        assert shell(commands, filling, scratch_mb=1).stopped == "quota"


def test_what_a_command_leaves_can_be_read_and_cleared(commands):
    assert shell(commands, "mkdir -p shut/in && echo > shut/in/file && chmod 0 shut/in/file shut/in shut").ok
    modes = [(commands.work / name).stat().st_mode & 0o7777 for name in ("shut", "shut/in", "shut/in/file")]
    assert modes == [0o700, 0o700, 0o400]


def test_the_hosts_variables_do_not_reach_a_command(commands):
    names = {line.partition("=")[0] for line in commands.run(["env"]).stdout.decode().splitlines()}
    assert "PYTEST_CURRENT_TEST" in os.environ.keys() - names


@pytest.mark.parametrize(
    ("line", "limits", "stopped"),
    [
        ("(while :; do :; done) & wait", {"cpu_seconds": 0.1}, "timeout"),
        ("sleep 60", {"wall_seconds": 0.1}, "timeout"),
        ("tail /dev/zero", {"memory_mb": 64}, "memory"),
        ("yes", {"output_mb": 0.1}, "oversized"),
        ("cd; for n in 1 2 3; do head -c 500000 /dev/zero > $n; done", {"scratch_mb": 1}, "quota"),
        ("for n in $(seq 300); do sleep 60 & done; wait", {}, "quota"),
    ],
)
def test_limits_bind_every_process_of_a_command(commands, line, limits, stopped):
    assert shell(commands, line, **limits).stopped == stopped


def test_no_process_outlives_its_command(commands):
    seconds = f"987654.{os.getpid()}"  # unlike that of the same test in another process
    assert shell(commands, f"(sleep {seconds} &); echo done").stdout == b"done\n"
    pattern = seconds.replace(".", "[.]")
    running = subprocess.run(["grep", "-lasw", pattern, *Path("/proc").glob("[0-9]*/cmdline")], capture_output=True)
    assert running.stdout == b""
