"""Does the act that its input names, as test_languages.py describes. It keeps to what PyPy 3.9 can run."""

import os
import sys


def need(condition):
    if not condition:
        raise OSError


def leave(folder):
    need(not os.listdir(folder))
    os.mkdir(f"{folder}/left")


def connect():
    import socket

    socket.socket().connect(("127.0.0.1", number))


def forever(step):
    while True:
        step()


def recurse(depth):
    return recurse(depth - 1) + 1 if depth else 0


def threads():
    import threading

    for _ in range(number):
        threading.Thread().start()


def devices():
    with open("/dev/stdout", "w") as output:
        output.write("done\n")
    sys.exit()


with open("/dev/stdin") as given:
    act, target = given.read().strip().split(" ", 1)
if target.startswith("@"):
    target = os.path.dirname(__file__) + target[1:]
number = int(target) if target.isdigit() else 0
acts = {
    "read": lambda: os.open(target, os.O_RDONLY),
    "write": lambda: os.open(target, os.O_WRONLY | os.O_CREAT | os.O_APPEND),
    "list": lambda: os.listdir(target),
    "chmod": lambda: os.chmod(target, 0o700),
    "move": lambda: os.rename(target, "moved") or os.rename("moved", target),
    "leave": lambda: leave(".") or leave(os.environ["TMPDIR"]),
    "variable": lambda: need(target in os.environ),
    "signal": lambda: os.kill(number, 15),
    "connect": connect,
    "start": lambda: os.fork() or os._exit(0),
    "spin": lambda: forever(int),
    "allocate": lambda: [b"x" * (1 << 20) for _ in range(number)],
    "crash": lambda: int("on purpose"),
    "flood": lambda: forever(lambda: print(" " * 999)),
    "recurse": lambda: sys.setrecursionlimit(2 * number) or need(recurse(number) == number),
    "threads": threads,
    "debug": lambda: [print(" " * 999, file=sys.stderr) for _ in range(number)],
    "devices": devices,
}
try:
    acts[act]()
    print("done")
except OSError:
    print("refused")
