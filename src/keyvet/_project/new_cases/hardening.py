"""Find a call that shows each survivor, and for `harden` turn those calls into the cases that the tests lack."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keyvet._core.edits import Edit
from keyvet._project.discovery.files import PythonFile
from keyvet._project.discovery.settings import SearchSettings
from keyvet._project.findings import FindingKind, ProjectFinding, Remedy
from keyvet._project.mutation.analysis import CAUGHT_BY_NEW, MutationResults
from keyvet._project.mutation.mutants import WHOLE_FILE, Mutant
from keyvet._project.mutation.reuse import MutantResult
from keyvet._project.mutation.runner import UNREACHED, MutationRunner
from keyvet._project.new_cases.calls import ReplayedCall
from keyvet._project.new_cases.replay import ReplaySearch
from keyvet._project.new_cases.search import CaseSearch, MadeUpCall
from keyvet._project.new_cases.validation import Cases, CaseValidator
from keyvet._project.new_cases.writer import CaseWriter, NewCase, merged
from keyvet._project.parsed import ParsedFile, ParsedFiles
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._reporting.text import count

# Why a survivor has no case. Each follows a number.
_UNREACHED = "on lines that no test runs and no call with known arguments reaches"
_NOT_SEARCHED = "not searched, for want of a test that can be replayed within the budget"
_NO_CALL = "for which no call was found"
_INSIDE = "whose only difference is inside the project, out of the tests' sight"
_ELSEWHERE = "whose call needs the set-up of a file of tests that was not named"
_UNWRITABLE = "whose call would make no good test"
_FAILED = "whose case did not pass steadily, or did not fail on the mutant"
_TOO_MANY = "past --max-cases"


class Hardener:
    """Searches for calls, and adds cases to some `test_files`, for the mutants and wrong programs that the tests pass.

    `edits` are those that were given and the new cases' together. They and the `findings` are by their file.
    """

    def __init__(
        self,
        runner: PytestRunner,
        files: ParsedFiles,
        mutation: MutationRunner,
        references: Sequence[PythonFile],
        test_files: Sequence[Path],
        edits: Mapping[Path, list[Edit]],
    ) -> None:
        self.edits = dict(edits)
        self.findings: defaultdict[Path, list[ProjectFinding]] = defaultdict(list)
        self.notes: list[str] = []
        self.inputs_tried = 0
        self._runner = runner
        self._files = files
        self._mutation = mutation
        self._coverage = mutation.planner.coverage
        self._references = {runner.layout.module: [each.text for each in references]} if runner.layout.module else {}
        self._test_files = [path for path in test_files if files[path].is_parsed]
        self._replayed: dict[Mutant, ReplayedCall | None] = {}
        self._made_up: dict[Mutant, list[MadeUpCall]] = {}
        self._homes: dict[Mutant, ParsedFile] = {}
        self._why_not: dict[Mutant, str] = {}

    def run(
        self, results: MutationResults, programs: Mapping[Mutant, ProjectFinding], settings: SearchSettings
    ) -> None:
        """Record the calls, and what new cases catch, in the `results` and in the findings of the wrong `programs`."""
        survivors = results.survivors()
        mutants = [*survivors, *programs] if settings.adds_cases else survivors
        replay = ReplaySearch(self._files, self._mutation, self._test_files, settings.budget, settings.adds_cases)
        self._replayed = replay.run(mutants)
        search = CaseSearch(self._runner, self._mutation, self._references, settings)
        if self._test_files:
            self._homes = {each: self._home_of(each) for each in mutants if self._needs_more(each, settings)}
        if self._homes:
            self._made_up = search.run(self._homes)
        self.inputs_tried = replay.tried + search.tried

        searched = {*self._replayed, *search.searched}
        for mutant in survivors:
            if mutant in searched or (mutant in self._homes and results.results[mutant].status == UNREACHED):
                call = self._made_up[mutant][0] if mutant in self._made_up else self._replayed.get(mutant)
                results.calls[mutant] = call.shown() if call else None
        if not settings.adds_cases:
            return
        for mutant in self._add_cases(mutants, search.spellings, settings.max_cases):
            if mutant in programs:
                programs[mutant].why += "; a new case catches it"
            else:
                results.results[mutant] = MutantResult(CAUGHT_BY_NEW)
        self._note_what_is_left(results, searched)

    def _needs_more(self, mutant: Mutant, settings: SearchSettings) -> bool:
        """Whether to look for a made-up call too. For a case it is always worth it, since it makes the shortest."""
        call = self._replayed.get(mutant)
        return call is None or call.is_inside or settings.adds_cases

    def _home_of(self, mutant: Mutant) -> ParsedFile:
        """The file whose tests most reach a mutant's function, or else its module. One that names it comes first."""
        coverage, function = self._coverage, mutant.function
        counts = []
        for lines in (function.lines if function else mutant.lines, None):
            reaching = coverage.reaching(coverage.slots_of(mutant.file.path, lines))
            counts.append(Counter(Path(coverage.tests[index].file) for index in reaching))
        name = function.node.name if function else mutant.file.path.stem

        def fitness(path: Path) -> tuple[object, ...]:
            is_named = counts[0][path] > 0 and name in self._files[path].text
            is_namesake = counts[1][path] > 0 and mutant.file.path.stem in path.stem.split("_")
            return is_named, counts[0][path] > 0, is_namesake, counts[0][path], counts[1][path]

        return self._files[max(self._test_files, key=fitness)]

    def _add_cases(
        self, mutants: list[Mutant], spellings: Mapping[str, Mapping[str, Mapping[str, str]]], limit: int
    ) -> list[Mutant]:
        """Offer up to `limit` cases for each file, and give the mutants that they catch."""
        chosen = self._choose(mutants)
        by_file: defaultdict[ParsedFile, list[NewCase]] = defaultdict(list)
        for mutant, (file, case) in chosen.items():
            self._why_not[mutant] = _FAILED
            if case not in by_file[file]:
                by_file[file].append(case)
        cases: Cases = {}
        for file, each in by_file.items():
            own = [test for test in self._coverage.report.own_tests if test.file == str(file.path)]
            is_unittest = bool(own) and all(test.is_unittest for test in own)
            known = {path: names.get(str(file.path), {}) for path, names in spellings.items()}
            writer = CaseWriter(file, known, set(self._coverage.report.imports.files.values()), is_unittest)
            cases[writer] = writer.named(merged(each))
        if not cases:
            return []

        validator = CaseValidator(self._runner, self._files, self._mutation, self._references, self.edits)
        catches = validator.catches(cases, list(chosen))
        caught: list[Mutant] = []
        for writer, named in cases.items():
            useful = sorted(
                (name for name in named if (writer, name) in catches), key=lambda name: -len(catches[writer, name])
            )
            self._why_not |= {mutant: _TOO_MANY for name in useful[limit:] for mutant in catches[writer, name]}
            kept = {name: case for name, case in named.items() if name in useful[:limit]}
            if kept:
                self.edits[writer.file.path] = validator.edits_with(writer, kept)
            for name, case in kept.items():
                why = _what_it_catches(catches[writer, name])
                self.findings[writer.file.path].append(
                    ProjectFinding(
                        FindingKind.MISSING_CASE, writer.line_of(case), name, why, remedy=Remedy.ADD, is_trusted=True
                    )
                )
                caught += catches[writer, name]
        return caught

    def _choose(self, mutants: list[Mutant]) -> dict[Mutant, tuple[ParsedFile, NewCase]]:
        """A case for each mutant that can have one, and its file.

        A replayed test's own arguments are the most natural, and then the made-up call that shows the most mutants.
        """
        shown = Counter(
            (each.file, call.case.candidate.text) for each, calls in self._made_up.items() for call in calls
        )
        chosen: dict[Mutant, tuple[ParsedFile, NewCase]] = {}
        for mutant in mutants:
            replayed = self._replayed.get(mutant)
            if replayed:
                self._why_not[mutant] = self._what_hinders(replayed)
            is_usable = replayed is not None and not self._why_not[mutant]
            if replayed and is_usable and not (replayed.scenario.variation and mutant in self._made_up):
                chosen[mutant] = replayed.scenario.file, replayed
            elif mutant in self._made_up:
                best = max(self._made_up[mutant], key=lambda call: shown[call.case.module, call.case.candidate.text])
                chosen[mutant] = self._homes[mutant], best.case
        return chosen

    def _what_hinders(self, call: ReplayedCall) -> str:
        """Why a replayed call cannot be a case, if it cannot."""
        if call.is_inside:
            return _INSIDE
        if call.scenario.file.path not in self._test_files:
            return _ELSEWHERE
        return "" if call.makes_a_good_case else _UNWRITABLE

    def _note_what_is_left(self, results: MutationResults, searched: Collection[Mutant]) -> None:
        reasons: Counter[str] = Counter()
        for mutant in results.survivors():
            if mutant in self._why_not:
                reasons[self._why_not[mutant]] += 1
            elif results.results[mutant].status == UNREACHED:
                reasons[_UNREACHED] += 1
            else:
                reasons[_NO_CALL if mutant in searched else _NOT_SEARCHED] += 1
        if reasons:
            parts = (f"{number:,} {reason}" for reason, number in reasons.most_common())
            self.notes.append(f"no case is offered for {count(reasons.total(), 'survivor')}: {'; '.join(parts)}")


def _what_it_catches(mutants: list[Mutant]) -> str:
    by_file = defaultdict(set)
    for mutant in mutants:
        if mutant.shown.reason != WHOLE_FILE:
            by_file[mutant.file.name].add(mutant.line)
    caught = []
    for name, lines in by_file.items():
        noun = "lines" if len(lines) > 1 else "line"
        caught.append(f"mutants of {noun} {', '.join(map(str, sorted(lines)))} of {name}")
    caught += (mutant.id for mutant in mutants if mutant.shown.reason == WHOLE_FILE)
    return f"it catches {' and '.join(caught)}"
