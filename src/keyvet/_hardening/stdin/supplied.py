"""What `--inputs` supplies for a task that reads standard input: inputs, generators of inputs, and validators.

A model may have written any of them, so none decides anything. Its inputs pass the same gates as the search's own, and
its validator can only refuse more of them.
"""

from collections import Counter

from keyvet._core.observations import RETURNED
from keyvet._core.tasks import Code
from keyvet._execution.checkers import InputValidator
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import Origin
from keyvet._generation.stdin.reading import text_of
from keyvet._hardening.stdin.cases import Case
from keyvet._hardening.stdin.gates import Gates
from keyvet._hardening.stdin.search import hash_of
from keyvet._hardening.supplied import Supplied
from keyvet._languages.python.runner import encoding

SUPPLIED = "supplied inputs"
GENERATOR_SECONDS = 5.0
# What each generator is asked for, in turn.
SIZES = ("small", "small", "medium", "small", "large") * 4


def advisers_among(supplied: Supplied, own: list[Case], executor: Executor, notes: list[str]) -> list[InputValidator]:
    """The supplied validators that accept all of the task's own tests."""
    advisers = []
    for number, source in enumerate(supplied.validators, 1):
        validator = executor.validator_from(source)
        if any(validator.refuses_text(case.text) for case in own if case.text) or validator.faults:
            notes.append(f"supplied validator {number} is not used, since it does not accept all of the task's tests")
        else:
            advisers.append(validator)
    return advisers


def admit_supplied(
    supplied: Supplied, own: list[Case], gates: Gates, max_bytes: int, until: float
) -> tuple[list[Case], Counter[str]]:
    """The supplied inputs that pass the gates, and how many came to each end."""
    counts = Counter[str]()
    texts: list[str | tuple[str, int]] = []
    for suite in supplied.suites:
        inputs = suite.pairs.inputs if suite.pairs else []
        is_stdin = bool(suite.pairs and suite.pairs.fn_name is None)
        texts += inputs if is_stdin else []
        counts.update(given=len(inputs), unfit=0 if is_stdin else len(inputs))
    counts["untried"] = len(texts)
    texts += [(source, turn) for turn in range(len(SIZES)) for source in supplied.generators]
    seen = {hash_of(case.text) for case in own}
    admitted = []
    # A fair program may rely on single spaces and on no blank lines, if the task's own tests are all so.
    is_tidy = all(hash_of(_tidied(case.text)) == hash_of(case.text) for case in own)
    for item in gates.budget.turns(SUPPLIED, until, texts):
        if isinstance(item, str):
            counts["untried"] -= 1
            text, how = item if item.endswith("\n") else f"{item}\n", "supplied"
        else:
            counts["given"] += 1
            text, how = _generated(*item, gates), f"a supplied generator, with `{item[1]} {SIZES[item[1]]}`"
        if is_tidy:
            text = _tidied(text)
        if not text.strip() or len(text) > max_bytes:
            counts["unfit"] += 1
            continue
        if hash_of(text) in seen:
            counts["known"] += 1
            continue
        seen.add(hash_of(text))
        case = gates.suite.new_case(text, Origin.SUPPLIED, how)
        if gates.admits(case):
            admitted.append(case)
        counts["agreed" if case.is_agreed else "unagreed" if case.is_valid else "invalid"] += 1
    return admitted, counts


def _tidied(text: str) -> str:
    return text_of([line.split() for line in text.rstrip().splitlines()])


def _generated(source: str, turn: int, gates: Gates) -> str:
    request = gates.suite.new_case(f"{turn} {SIZES[turn]}\n", Origin.SUPPLIED, "")
    outcome = gates.run(Code(source), request, GENERATOR_SECONDS)
    if outcome.kind is not RETURNED:
        return ""
    return gates.suite.executor.texts.read(encoding.text_in(outcome.value)).decode(errors="replace")
