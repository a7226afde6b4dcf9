"""Find the evidence that a task's reference is itself wrong.

Attempts share their bugs and a model's tests share them too, so it takes a good deal. With tests on their side, the
attempts must outweigh those that back the reference. With none, no attempt may back it, and the input must be ordinary.
"""

from typing import NamedTuple

from keyvet._audit.panel import Panel
from keyvet._audit.split import distinct_unlabelled
from keyvet._core.observations import RETURNED
from keyvet._execution.case_results import results_by_case
from keyvet._generation.selection import CandidateInput
from keyvet._hardening.differential import Target
from keyvet._hardening.domain import InputDomain
from keyvet._hardening.rows import evidence_of
from keyvet._hardening.witnesses import MAX_HEARD, Witnesses
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import deciding_call, show_outcome, show_request, show_value
from keyvet._languages.python.values import literal_text
from keyvet._reporting.rows import ProgramEvidence, Suspect
from keyvet._reporting.text import count

# How many attempts must agree with each other. With no test on their side it takes more, unless the reference goes a
# way on that input that no vetted input has checked.
MIN_ATTEMPTS = 3
MIN_ATTEMPTS_ALONE = 7
# With only one test on their side, they must be this many times as many as those that back the reference.
MIN_ODDS = 2


class _Rival(NamedTuple):
    """Another result for an input, with the attempts that give it and the number of tests that expect it."""

    candidate: CandidateInput
    attempts: list[Target]
    tests: int


def suspect_by_witnesses(domain: InputDomain, witnesses: Witnesses, candidates: list[CandidateInput]) -> Suspect | None:
    """The smallest input on which attempts agree with each other against a lone reference, if there is one.

    No such input is left to become a case.
    """
    rivals = list(filter(None, (_rival_on(each, domain, witnesses) for each in candidates)))
    if not rivals:
        return None
    for rival in rivals:
        rival.candidate.is_agreed = False
    candidate, attempts, tests = min(rivals, key=lambda each: (not each.tests, len(each.candidate.input.text)))
    lead = domain.tester.programs[0]
    sides = [target for target in witnesses.heard if target in attempts or target.backs(candidate)]
    why = count(len(attempts), "attempt") + (f" and {count(tests, 'test')}" if tests else "")
    return Suspect(
        input=domain.corpus.input_format.show(candidate.input),
        question=domain.corpus.question_about(candidate.input),
        why=f"{why} agree with each other against it",
        panel=[
            evidence_of(lead.program_id, candidate.as_reply),
            *(evidence_of(target.program_id, target.replies[candidate]) for target in sides),
        ],
    )


def _rival_on(candidate: CandidateInput, domain: InputDomain, witnesses: Witnesses) -> _Rival | None:
    corpus, tester = domain.corpus, domain.tester
    dissenters = [each for each in witnesses.heard if candidate in each.exposed_by and each.replies[candidate].returned]
    if len(dissenters) < MIN_ATTEMPTS or candidate.input in corpus.sure or domain.has_unseen_shape(candidate):
        return None

    def giving(value: bytes) -> list[Target]:
        return [each for each in dissenters if tester.would_pass(candidate.input, value, each.replies[candidate].value)]

    attempts = max((giving(each.replies[candidate].value) for each in dissenters), key=len)
    if len(attempts) < MIN_ATTEMPTS:
        return None
    value = attempts[0].replies[candidate].value
    expected = corpus.other_values.get(candidate.input.text, ())
    tests = sum(tester.would_pass(candidate.input, each, value) for each in expected)
    backing_tests = corpus.backing_tests[candidate.input.text]
    if tests > backing_tests:
        is_telling = len(attempts) >= candidate.backers * (MIN_ODDS if tests == 1 else 1)
    else:
        # Where the constraints are lost, a new branch more likely means that the input is outside them.
        is_unchecked = domain.takes_a_new_branch(candidate) and not domain.rules.lacks_constraints
        is_enough = len(attempts) >= MIN_ATTEMPTS_ALONE or is_unchecked
        is_alone = not (candidate.backers or backing_tests)
        is_telling = is_enough and is_alone and domain.is_ordinary(candidate, whatever_its_size=True)
    return _Rival(candidate, attempts, tests) if is_telling else None


def suspect_by_examples(panel: Panel) -> Suspect | None:
    """The first example that the panel contradicts, unless the attempts speak against the example."""
    executor = panel.executor
    plan = executor.examples
    if not panel.task_facts.contradicted:
        return None
    programs = [*panel.members, *distinct_unlabelled(executor.task)[:MAX_HEARD]]
    runs = [executor.grade_fully(program.code, plan, may_share=False) for program in programs]
    by_program = [results_by_case(plan, run, plan.cases) for run in runs]
    for case in plan.cases:
        results = [next(iter(each[case].values()), None) for each in by_program]
        calls = [deciding_call(result.calls) if result else None for result in results]
        if not (results[0] and calls[0]) or not panel.task_facts.contradicted_example([calls[0].request]):
            continue
        heard = list(zip(programs, results, calls, strict=True))[len(panel.members) :]
        for_example = sum(bool(result and result.passed) for _, result, _ in heard)
        for_panel = sum(bool(call and call.outcome.value == calls[0].outcome.value) for _, _, call in heard)
        # A program that gives no plain value may only need higher limits, or the example may be in shorthand.
        is_plain = calls[0].outcome.kind is RETURNED and encoding.is_copy(calls[0].outcome.value)
        if not for_example and (heard or not is_plain):
            continue
        if for_panel + len(panel.members) - 1 > for_example:
            continue
        expected = next((each.expected for each in results[0].claim_results if not each.holds), None)
        return Suspect(
            input=show_request(calls[0].request),
            question=executor.decisions.question_about(results[0].calls),
            why="it contradicts an example in the task's own text",
            example=show_value(expected) if expected else None,
            example_value=literal_text(expected) if expected else None,
            panel=[
                ProgramEvidence(
                    program.program_id,
                    show_outcome(call.outcome),
                    literal_text(call.outcome.value) if call.outcome.kind is RETURNED else None,
                )
                for program, call in zip(programs, calls, strict=True)
                if call
            ],
        )
    return None
