"""Choose the cases of one task whose programs are called: search, hear the attempts, select and shrink."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from keyvet._audit.split import Split, distinct_unlabelled
from keyvet._core.tasks import Program
from keyvet._generation.inputs import CallFormat, Input
from keyvet._generation.large_inputs import MAX_LENGTH, MIN_LENGTH, large_versions
from keyvet._generation.selection import CandidateInput, RiskyFeatures, choose_cases
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening.corpus import SeedCorpus
from keyvet._hardening.differential import DifferentialTester, Target
from keyvet._hardening.domain import InputDomain
from keyvet._hardening.mutants import Mutant, make_mutants
from keyvet._hardening.rows import NO_INPUT
from keyvet._hardening.search import InputSearch
from keyvet._hardening.suspects import suspect_by_witnesses
from keyvet._hardening.witnesses import MAX_HEARD, Witnesses
from keyvet._languages.coverage import CoverageProgram
from keyvet._languages.python.language import PYTHON
from keyvet._languages.python.new_cases.scenario_writer import CHECKED
from keyvet._reporting.certified_summaries import HardenSettings
from keyvet._reporting.rows import Suspect

# Large inputs test speed and overflow, which no small input can, so this share of a suite is kept for them.
LARGE_SHARE = 0.1
# A pair whose input is longer than this is large.
LARGE_CHARACTERS = 300
# A longer input would make a suite hard to read.
MAX_CHARACTERS = 1200
# The steps of a correct program on an input at the stated bounds. That leaves a slower one well within its time.
LARGE_STEPS = 500_000
# A large input is of use only if its result is as short as this.
MAX_LARGE_RESULT_BYTES = 40

_ONLY_OBJECTS = "its suites use objects or printed text in ways that keyvet cannot repeat on new inputs"
_UNREAD = "its text demands something that was not understood; give it a contract, a second program or attempts"
_NO_CONSTRAINTS = "its text has no list of constraints; give it a contract, a second program or attempts"
_NO_BUDGET = "the budget of inputs is 0"
_NOTHING_NEW = "no new input was both valid and agreed, or none added anything to the cases that it has"


@dataclass
class ChosenCases:
    """The cases that were chosen for a suite, and what the search learned on the way."""

    chosen: list[CandidateInput]
    # The pooled inputs that can be cases.
    usable: set[Input]
    # The cases that would be chosen if one reference were trusted alone. Only held-out programs are tried on them.
    by_one_reference: list[CandidateInput] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    mutants: list[Mutant] = field(default_factory=list)
    # None if there was no search, for want of any input that the programs agree on.
    search: InputSearch | None = None
    inputs_tried: int = 0
    # What became of the supplied inputs.
    supplied: Counter[str] = field(default_factory=Counter)
    suspect: Suspect | None = None
    # The reason to give if the suite ends up with no new input.
    why_none: str = _NOTHING_NEW


def choose(
    oracle: DifferentialTester,
    corpus: SeedCorpus,
    split: Split,
    wrong: list[Program],
    settings: HardenSettings,
    supplied: list[Input],
) -> ChosenCases:
    """Search for inputs that expose the wrong programs, the attempts and the mutants, and choose the suite's cases."""
    max_cases = settings.max_cases
    pooled = oracle.run_pooled_inputs()
    large = _large_pairs(corpus, pooled)
    usable = {candidate.input for candidate in (*filter(_is_readable, pooled), *large)}
    if not any(candidate.is_agreed for candidate in pooled):
        why = _ONLY_OBJECTS if corpus.beyond_plain_calls else corpus.why_closed or NO_INPUT
        return ChosenCases(large[:max_cases], usable, supplied=Counter(untried=len(supplied)), why_none=why)

    random = StableRandom(f"building {settings.seed}")
    attempts = [] if split.consensus else distinct_unlabelled(oracle.executor.task)[:MAX_HEARD]
    constants = [each for program in (*oracle.programs, *wrong, *attempts) for each in PYTHON.constants(program.source)]
    domain = InputDomain(oracle, corpus, pooled, constants, tries_new_edges=bool(wrong))
    witnesses = Witnesses(domain, bool(attempts), settings.trust_reference)
    mutants = make_mutants(oracle, split.panel, corpus, random)
    targets = _search_targets(wrong, split.dissenting, witnesses, mutants, domain.function)
    search = InputSearch(domain, targets, random, witnesses)
    supplied_counts = search.try_supplied(supplied) if supplied else Counter()
    if witnesses.heard or not domain.has_unread_demand:
        search.run(settings.budget)
    search.retry_slow_targets()

    by_one_reference = choose_cases(search.candidates, max_cases, RiskyFeatures()) if split.held_out else []
    suspect = None
    if not domain.opinions and not settings.trust_reference:
        suspect = suspect_by_witnesses(domain, witnesses, search.candidates)
    doubts = domain.risky_features(search.candidates)
    search.discount_overflows(doubts.remote)
    if settings.budget and not suspect:
        large += _at_the_bounds(domain, witnesses, doubts)
    eligible = [candidate for candidate in search.candidates if candidate.is_agreed and _is_readable(candidate)]
    kept_for_large = min(len(large), int(LARGE_SHARE * max_cases))
    chosen = search.shrink(choose_cases(eligible, max_cases - kept_for_large, doubts), doubts.all)
    if not isinstance(corpus.input_format, CallFormat):  # each check in a scenario is a case of the suite
        checks = accumulate(candidate.input.text.count(CHECKED) for candidate in chosen)
        chosen = [candidate for candidate, so_far in zip(chosen, checks, strict=True) if so_far <= max_cases]
    taken = {candidate.input.text for candidate in chosen}
    chosen += [candidate for candidate in large if candidate.input.text not in taken]
    cases = ChosenCases(
        chosen[:max_cases], usable, by_one_reference, targets, mutants, search, search.tried, supplied_counts, suspect
    )
    if (domain.has_unread_demand and not witnesses.heard) or not settings.budget:
        unread = _NO_CONSTRAINTS if domain.rules.lacks_constraints else _UNREAD
        cases.why_none = unread if settings.budget else _NO_BUDGET
    return cases


def _at_the_bounds(domain: InputDomain, witnesses: Witnesses, doubts: RiskyFeatures) -> list[CandidateInput]:
    """A few inputs as long as the text allows, or as near to that as the correct programs are quick on."""
    form, tester = domain.corpus.input_format, domain.tester
    seeds = [each for each in domain.vetted if domain.is_ordinary(each)]
    if not (isinstance(form, CallFormat) and seeds) or (domain.rules.unread and not tester.can_validate):
        return []
    seed = max(seeds, key=lambda each: each.input in domain.corpus.sure).input.values or ()
    length = MAX_LENGTH
    while length >= MIN_LENGTH:
        inputs = []
        for values, source in large_versions(seed, domain.rules, length):
            given = form.from_large_values(values, source)
            features = domain.features.of_large(values)
            if not (domain.excludes(given, features) or features & doubts.unsafe & domain.features.shapes):
                inputs.append(given)
        inputs = tester.valid_among(inputs)
        candidates = tester.run_lead(inputs, LARGE_STEPS)
        is_too_slow = bool(tester.costly)
        tester.confirm(candidates, 2 * LARGE_STEPS)
        witnesses.hear(candidates)
        if not is_too_slow and not any(each.is_too_slow for each in candidates):
            return [
                each for each in candidates if each.is_agreed and domain.is_plain_result(each, MAX_LARGE_RESULT_BYTES)
            ]
        length //= 10
    return []


def _search_targets(
    wrong: list[Program], dissenting: list[Program], witnesses: Witnesses, mutants: list[Mutant], function: str
) -> list[Target]:
    """The programs that the search tries to expose, each with a bit of its own."""
    targets = [
        *(
            Target(each.program_id, CoverageProgram(each.source, function, with_marks=True), is_known_wrong=True)
            for each in wrong
        ),
        *(Target(each.program_id, CoverageProgram(each.source, function)) for each in dissenting),
        *witnesses.heard,
        *witnesses.others,
        *(mutant.target for mutant in mutants if not mutant.is_held_out),
    ]
    for number, target in enumerate(targets):
        target.bit = 1 << number
    return targets


def _is_readable(candidate: CandidateInput) -> bool:
    return len(candidate.input.text) <= MAX_CHARACTERS


def _large_pairs(corpus: SeedCorpus, pooled: list[CandidateInput]) -> list[CandidateInput]:
    """The pooled pairs that are long, or too much work for the search. The longest comes first."""
    if not corpus.writer.keeps_large_inputs:
        return []
    small = {candidate.input for candidate in pooled if len(candidate.input.text) <= LARGE_CHARACTERS}
    large = [CandidateInput(given, value) for given, value in corpus.vetted.items() if given not in small]
    writable = [candidate for candidate in large if corpus.writer.can_write(candidate.as_case)]
    return sorted(writable, key=lambda candidate: -len(candidate.input.text))
