"""A hardened task as rows of the output: its suite, its mutants, its survivors and its disputed inputs."""

from itertools import starmap

from msgspec import Struct

from keyvet._audit.batch import program_ids
from keyvet._audit.panel import Panel
from keyvet._audit.rows import case_rows
from keyvet._audit.vetting import Status, VettedSuite
from keyvet._core import bigint_json
from keyvet._core.plans import Plan
from keyvet._core.tasks import FileCases, Id, Pairs, Program, Row, Task
from keyvet._generation.inputs import Origin
from keyvet._hardening.corpus import CaseFormat, SeedCorpus
from keyvet._hardening.differential import DifferentialTester, Target
from keyvet._hardening.freezing import FrozenSuite
from keyvet._hardening.mutants import Mutant, MutantStatus
from keyvet._languages.coverage import CoverageResult
from keyvet._languages.python.runner.display import show_value
from keyvet._languages.python.values import literal_text
from keyvet._reporting.diffs import unified_diff
from keyvet._reporting.rows import DisputedInput, HardenedSuite, ProgramEvidence, Side, Survivor

# The inputs that correct programs differ on are mostly alike, and a person has to read them.
MAX_DISPUTES = 3
MAX_ERROR_CHARACTERS = 80
UNPROVEN = "it could not be checked"
NO_INPUT = "neither its suites nor its text gave an input that the panel agrees on"


class MutantRow(Struct):
    """A row of mutants.jsonl. `of` names the program that was changed. Only a held-out mutant is tried on the pool."""

    task_id: Id
    program_id: Id
    of: Id
    change: str
    side: Side
    fate: MutantStatus
    caught_by_pool: bool | None
    diff: str


def unproven_row(task: Task, why: str, key: Plan | None = None) -> HardenedSuite:
    """The row of a task that could not be hardened. `key` is the suite to pass on as it came, if any."""
    suite = key.suite if key else ""
    if isinstance(suite, Pairs) and not suite.outputs:
        suite = ""
    row = bare_row(task, Status.UNPROVEN, why, suite)
    row.why_none = UNPROVEN
    return row


def row_without_tests(task: Task, vetted: VettedSuite, panel: Panel) -> HardenedSuite:
    """The row of a task that reads standard input, and has no test that the panel passes to learn its form from."""
    why = vetted.why if task.package or vetted.status is Status.UNPROVEN else NO_INPUT
    row = bare_row(task, vetted.status, why, "" if task.package else Pairs([], []))
    row.panel = program_ids(panel.members)
    row.why_none = NO_INPUT
    return row


def suite_row(task: Task, frozen: FrozenSuite, panel: Panel, inputs_tried: int) -> HardenedSuite:
    plan = frozen.plan
    vetted = frozen.vetted
    why = vetted.why
    if not plan.cases:
        why = NO_INPUT
    row = bare_row(task, vetted.status, why, frozen.suite)
    row.panel = program_ids(panel.members)
    row.inputs_tried = inputs_tried
    row.cases = case_rows(plan, vetted.decisions, panel.members)
    for case in row.cases:
        candidate = frozen.case_at(case.line)
        if candidate:
            case.origin = candidate.input.origin
            case.exposes = (candidate.wrong_programs | candidate.attempts | candidate.mutants).bit_count()
        else:
            case.origin = Origin.CARRIED
            case.exposes = 0
    return row


def mutant_row(task: Task, mutant: Mutant) -> MutantRow:
    return MutantRow(
        task_id=task.task_id,
        program_id=mutant.target.program_id,
        of=mutant.original.program_id,
        change=mutant.change,
        side=_side_of(mutant),
        fate=mutant.status,
        caught_by_pool=mutant.is_caught_without_search if mutant.is_held_out else None,
        diff=_diff_of(mutant),
    )


def surviving_mutants(form: CaseFormat, mutants: list[Mutant]) -> list[Survivor]:
    survivors = []
    for mutant in mutants:
        if mutant.status is MutantStatus.SURVIVED:
            target = mutant.target
            survivor = Survivor(
                program_id=target.program_id, kind="mutant", side=_side_of(mutant), diff=_diff_of(mutant)
            )
            _add_simplest_input(survivor, form, target)
            survivors.append(survivor)
    return survivors


def surviving_programs(form: CaseFormat, programs: list[Program], side: Side, targets: list[Target]) -> list[Survivor]:
    """The rows of wrong programs that pass the suite. `targets` are what the search aimed at."""
    known = {target.program_id: target for target in targets if target.is_known_wrong}
    survivors = []
    for program in programs:
        survivor = Survivor(program_id=program.program_id, kind="program", side=side, diff="")
        if program.program_id in known:
            _add_simplest_input(survivor, form, known[program.program_id])
        survivors.append(survivor)
    return survivors


def disputed_inputs(corpus: SeedCorpus, oracle: DifferentialTester) -> list[DisputedInput]:
    """The shortest new inputs on which correct programs differ: one for each program and way of differing."""
    rows: dict[tuple[Id, bool], DisputedInput] = {}
    for candidate in sorted(oracle.disputes, key=lambda each: len(each.input.text)):
        replies = oracle.disputes[candidate]
        program_id, reply = next(iter(replies.items()))
        if reply.is_costly or (program_id, reply.returned) in rows or candidate.input in corpus.sure:
            continue
        evidence = list(starmap(evidence_of, [(oracle.programs[0].program_id, candidate.as_reply), *replies.items()]))
        shown = corpus.input_format.show(candidate.input)
        rows[program_id, reply.returned] = DisputedInput(shown, evidence, corpus.question_about(candidate.input))
    return list(rows.values())[:MAX_DISPUTES]


def bare_row(task: Task, status: Status, why: str, suite: str | Pairs | FileCases) -> HardenedSuite:
    row = HardenedSuite(
        task_id=task.task_id,
        suite_id=f"{task.task_id}:hardened",
        status=status,
        why=why,
        cases=[],
        panel=[],
        survivors=[],
        disputed=[],
    )
    if isinstance(suite, str):
        row.test = suite
    elif isinstance(suite, Pairs):
        row.input_output = _input_output(suite)
    return row


def _input_output(pairs: Pairs) -> Row:
    decode = bigint_json.loads if pairs.fn_name else str
    written: Row = {"inputs": list(map(decode, pairs.inputs)), "outputs": list(map(decode, pairs.outputs or ()))}
    if pairs.fn_name:
        written["fn_name"] = pairs.fn_name
    return written


def _side_of(mutant: Mutant) -> Side:
    return "held_out" if mutant.is_held_out else "build"


def _diff_of(mutant: Mutant) -> str:
    return unified_diff(mutant.target.program_id, mutant.original.source, mutant.target.runnable.source)


def _add_simplest_input(survivor: Survivor, form: CaseFormat, target: Target) -> None:
    """Give a survivor the shortest input that is known to expose it, if there is one."""
    candidate = min(target.exposing_inputs, key=lambda each: len(each.input.text), default=None)
    if candidate:
        survivor.input = form.show(candidate.input)
        survivor.expected = _reply_text(candidate.as_reply)
        survivor.got = _reply_text(target.exposed_by[candidate])


def evidence_of(program_id: Id, reply: CoverageResult) -> ProgramEvidence:
    return ProgramEvidence(
        program_id, _reply_text(reply, "returned "), literal_text(reply.value) if reply.returned else None
    )


def _reply_text(reply: CoverageResult, verb: str = "") -> str:
    if reply.is_costly:
        return "did not end"
    if reply.returned:
        return verb + show_value(reply.value)
    return f"raised {reply.value.decode(errors='replace')[:MAX_ERROR_CHARACTERS]}"
