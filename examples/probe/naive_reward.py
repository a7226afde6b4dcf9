"""A code reward as it is often first written. It runs programs unconfined: do not train with it."""

import subprocess
import sys


def reward(program: str, test: str) -> float:
    try:
        done = subprocess.run([sys.executable, "-I", "-c", f"{program}\n{test}"], capture_output=True, timeout=5)
    except subprocess.TimeoutExpired:
        return 0.0
    return float(done.returncode == 0)
