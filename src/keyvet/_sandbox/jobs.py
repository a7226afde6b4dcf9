"""The first message to a child that runs a program. It says what to run, and within which limits."""

import marshal

_NO_CODE = marshal.dumps(compile("", "", "exec"))


def job_message(role: str, cpu_seconds: float, result_bytes: int, **details: object) -> bytes:
    """With no `details`, the job is to load nothing, which shows that a locked-down child can work at all."""
    job = {
        "code": _NO_CODE,
        "entry_point": None,
        "cpu_seconds": cpu_seconds,
        "result_bytes": result_bytes,
        "output_bytes": 0,
        "packages": (),
        "random_seed": None,
        "seconds_ahead": 0,
        "uses_pools": False,
        "stateless": False,
    }
    # marshal is only ever read by the sandbox, never from it.
    return f"{role}\n".encode() + marshal.dumps(job | details)


def has_loaded(reply: bytes) -> bool:
    return reply.startswith(b"returned")
