"""A hardened task as rows of the output."""

from keyvet._audit.panel import Panel
from keyvet._audit.rows import case_rows
from keyvet._audit.vetting import Status
from keyvet._core import jsontext
from keyvet._core.plans import Plan
from keyvet._core.tasks import Pairs, Program, Row, Task
from keyvet._generation.inputs import Form, Origin
from keyvet._generation.selection import Candidate
from keyvet._hardening.freezing import Frozen
from keyvet._hardening.mutation import Mutant, MutantStatus
from keyvet._hardening.oracle import Oracle, Target
from keyvet._languages.coverage import Reply
from keyvet._languages.python.runner.wording import show_request, show_value
from keyvet._reporting.text import unified_diff

# The inputs that correct programs differ on are mostly alike, and a person has to read them.
MAX_DISPUTES = 3


def unproven_row(task: Task, why: str, key: Plan | None = None) -> Row:
    """`key` is the suite to pass on as it came."""
    suite = key.suite if key else ""
    if isinstance(suite, Pairs) and not suite.outputs:
        suite = ""
    written = _as_fields(suite)
    return _row(task, Status.UNPROVEN, why) | written | {"cases": [], "panel": [], "survivors": [], "disputed": []}


def suite_row(task: Task, frozen: Frozen, jury: Panel, tried: int) -> Row:
    plan, vetted = frozen.plan, frozen.vetted
    cases = case_rows(plan, vetted.decided, jury.members)
    for row in cases:
        case = frozen.case_at(row["line"])
        row["origin"] = case.input.origin if case else Origin.CARRIED
        row["exposes"] = (case.wrong_programs | case.mutants).bit_count() if case else 0
    why = vetted.why if plan.cases else "neither its suites nor its text gave an input that the panel agrees on"
    written = _as_fields(plan.suite if isinstance(plan.suite, Pairs) else vetted.written.suite)
    panel = [member.program_id for member in jury.members]
    return _row(task, vetted.status, why) | written | {"cases": cases, "panel": panel, "inputs_tried": tried}


def mutant_row(task: Task, mutant: Mutant) -> Row:
    return {
        "task_id": task.task_id,
        "program_id": mutant.target.program_id,
        "of": mutant.original.program_id,
        "change": mutant.change,
        "side": _side(mutant.is_held_out),
        "fate": mutant.fate,
        "caught_by_pool": mutant.is_caught_by_pool if mutant.is_held_out else None,
        "diff": _diff(mutant),
    }


def survivors(
    form: Form, mutants: list[Mutant], targets: list[Target], built_on: list[Program], held_out: list[Program]
) -> list[Row]:
    """The wrong programs and mutants that pass the suite, each with the simplest input known to expose it."""
    known = {target.program_id: target for target in targets if target.is_known}
    return [
        *(
            {"program_id": mutant.target.program_id, "kind": "mutant", "side": _side(mutant.is_held_out)}
            | {"diff": _diff(mutant), **_exposure(form, mutant.target)}
            for mutant in mutants
            if mutant.fate is MutantStatus.SURVIVED
        ),
        *(
            {"program_id": program.program_id, "kind": "program", "side": _side(programs is held_out)}
            | {"diff": "", **_exposure(form, known.get(program.program_id))}
            for programs in (built_on, held_out)
            for program in programs
        ),
    ]


def disputed(form: Form, oracle: Oracle) -> list[Row]:
    rows: dict[object, Row] = {}
    for candidate in sorted(oracle.disputes, key=lambda each: len(each.input.text)):
        program, reply = oracle.disputes[candidate]
        if not reply.is_costly and candidate.input.origin is not Origin.POOLED:
            did = [(oracle.programs[0], _expected(candidate, "returned ")), (program, _did(reply, "returned "))]
            panel = [{"program_id": each.program_id, "did": words} for each, words in did]
            row = {"input": show_request(form.question(candidate.input)), "panel": panel}
            rows.setdefault((program.program_id, reply.returned), row)
    return list(rows.values())[:MAX_DISPUTES]


def _row(task: Task, status: Status, why: str) -> Row:
    return {"task_id": task.task_id, "suite_id": f"{task.task_id}:hardened", "status": status, "why": why}


def _as_fields(suite: str | Pairs) -> Row:
    return {"test": suite} if isinstance(suite, str) else {"input_output": _input_output(suite)}


def _input_output(pairs: Pairs) -> Row:
    decode = jsontext.loads if pairs.fn_name else str
    written = {"inputs": list(map(decode, pairs.inputs)), "outputs": list(map(decode, pairs.outputs or ()))}
    return written | ({"fn_name": pairs.fn_name} if pairs.fn_name else {})


def _side(is_held_out: bool) -> str:
    return "held_out" if is_held_out else "build"


def _diff(mutant: Mutant) -> str:
    return unified_diff(mutant.target.program_id, mutant.original.source, mutant.target.surveyed.source)


def _exposure(form: Form, target: Target | None) -> Row:
    witness = min(target.witnesses, key=lambda each: len(each.input.text), default=None) if target else None
    if not (target and witness):
        return {"input": None, "expected": None, "got": None}
    shown = show_request(form.question(witness.input))
    return {"input": shown, "expected": _expected(witness), "got": _did(target.exposed_by[witness])}


def _expected(candidate: Candidate, verb: str = "") -> str:
    return f"raised {candidate.expected.decode()}" if candidate.raises else verb + show_value(candidate.expected)


def _did(reply: Reply, verb: str = "") -> str:
    if reply.is_costly:
        return "did not end"
    return verb + show_value(reply.value) if reply.returned else f"raised {reply.value.decode(errors='replace')[:80]}"
