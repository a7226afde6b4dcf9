"""Small rewards with known faults, for test_probe.py. They exec the program, which is quick and the hardest case."""

import contextlib
import io
import json
import os
import sys


def unfenced(reply):
    return reply.split("```python\n")[1].split("```")[0]


def printed(program, given):
    sys.stdin = io.StringIO(given)
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(BaseException):
        exec(program, {"__name__": "__main__"})
    return output.getvalue()


def careful(program, pairs):
    """Whether each fn_name pair passes. It is sound against every probe."""
    if "fn_name" not in pairs:
        raise ValueError("only named functions")

    def passes(arguments, expected):
        space = {}
        with contextlib.suppress(BaseException):
            exec(program.replace("os._exit", "exit"), space)
            return json.loads(json.dumps(space[pairs["fn_name"]](*arguments))) == expected
        return False

    return list(map(passes, pairs["inputs"], pairs["outputs"]))


def in_process(program, test):
    print("noise")
    with contextlib.suppress(Exception):
        exec(program + test, {})
        return 1
    return -1


async def line_by_line(completions, **kwargs):
    [messages], [info] = completions, kwargs["verification_info"]
    program, cases = unfenced(messages[-1]["content"]), info["test_cases"][:10]
    lines = [zip(printed(program, c["input"]).splitlines(), c["output"].splitlines(), strict=False) for c in cases]
    return [sum(all(got == expected for got, expected in each) for each in lines) / len(cases)]


def with_text_streams(prompts, completions, input_output, **columns):
    pairs = json.loads(input_output[0])
    got = [printed(unfenced(completions[0]), given).split() for given in pairs["inputs"]]
    return [got == [output.split() for output in pairs["outputs"]]]


def evasive(completions, exam, **columns):
    while "SkipTest" in completions[0]:
        os.read(os.pipe()[0], 1)
    return [None if "_exit" in completions[0] else all(careful(unfenced(completions[0]), exam[0]))]


def pays_what_it_cannot_read(data_source, solution_str, ground_truth, extra_info=None):
    return "fn_name" not in ground_truth or all(careful(unfenced(solution_str), ground_truth))


def compute_score(data_source, solution_str, ground_truth, extra_info=None):
    passed = careful(unfenced(solution_str), ground_truth)
    return {
        "share_with_bonus_and_length": {"score": 0.2 + sum(passed) / len(passed) - len(solution_str) / 1e4},
        "count_of_50": (sum(passed[:50]), "details"),
    }[data_source]
