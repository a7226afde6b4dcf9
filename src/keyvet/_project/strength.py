"""What the tests miss, of the module's mutants and of programs known to be wrong; and the cases that would catch it."""

from collections.abc import Sequence
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._languages.python.suites.source import apply, settled
from keyvet._project.files import PythonFile
from keyvet._project.findings import Finding, Kind, Remedy
from keyvet._project.guest.catching import CAUGHT, MISSED, UNREACHED
from keyvet._project.guest.running import COLLECTION
from keyvet._project.hunts import MutationRunner, Quarry
from keyvet._project.layout import Layout
from keyvet._project.module_mutants import ModuleMutant, mutants_of
from keyvet._project.new_cases import Additions, CaseWriter, NewCase
from keyvet._project.prospecting import CaseSearch, Found
from keyvet._project.pytest_runner import Ask, PytestRunner
from keyvet._project.remedies import edits_of
from keyvet._project.reports import Ended, Report
from keyvet._project.vetting import Vetting

# The fate of a mutant that only a new case catches.
CAUGHT_BY_NEW = "caught_by_new"
MAX_PROOFS = 4


class Search(NamedTuple):
    seed: int
    budget: int
    max_cases: int


class MutationAnalysis:
    """It measures the tests as `--write` would leave them."""

    def __init__(self, rig: PytestRunner, layout: Layout, vetting: Vetting, hunts: MutationRunner) -> None:
        self.edits = edits_of([finding for finding in vetting.findings if finding.is_trusted])
        self.findings: list[Finding] = []
        self.mutants: list[ModuleMutant] = []
        self.fates: list[str | None] = []
        self.possible_mutants = self.inputs_tried = 0
        self._rig = rig
        self._layout = layout
        self._vetting = vetting
        self._hunts = hunts
        self._module = vetting.opinions[0].text
        self._text = apply(vetting.plan.source.text, self.edits)
        self._runs = self._run(self._text, self._module, range(2)) if self.edits else vetting.opinions[0].plain
        self._passing: list[PythonFile] = []

    @property
    def is_measurable(self) -> bool:
        run = self._runs[0]
        return run.is_collected and len(run.tests) + len(self._vetting.endless) > run.imports.tests

    def try_wrong(self, programs: Sequence[PythonFile]) -> list[Report]:
        asks = [Ask("run", self._text, program.text, 0, self._vetting.endless) for program in programs]
        failing = {test.id for run in self._runs for test in run.tests.values() if test.has_failed}
        reports = self._rig.reports(asks)
        for program, report in zip(programs, reports, strict=True):
            if not any(test.has_failed and test.id not in failing for test in report.tests.values()):
                self._passing.append(program)
                why = f"{program.name} fails no test that {self._vetting.opinions[0].name} passes"
                self.findings.append(Finding(Kind.PASSES_WRONG, 1, why=why))
        return reports

    def try_mutants(self, most: int) -> None:
        """Of too many, those at even steps through the module."""
        every = mutants_of(self._module)
        self.possible_mutants, count = len(every), min(most, len(every))
        self.mutants = [every[at * len(every) // count] for at in range(count)]
        self.fates = self._hunts.fates(self._text, self._runs, [*map(_quarry, self.mutants)])

    def add_cases(self, search: Search) -> None:
        missed = [at for at, fate in enumerate(self.fates) if fate in (MISSED, UNREACHED)]
        quarries = [_quarry(self.mutants[at]) for at in missed]
        quarries += [Quarry(Edit(0, len(self._module), program.text, "")) for program in self._passing]
        if not quarries or not search.budget:
            return
        prospecting = CaseSearch(self._rig, self._vetting, self._hunts, self._text, self._runs[0])
        found = prospecting.search(quarries, *search)
        self.inputs_tried = prospecting.tried
        found.sort(key=lambda case: min(case.exposes))
        found, additions, fates = self._proven(found, self._writer(prospecting), quarries)
        if not found:
            return
        self.edits = self._with(additions)
        for at, fate in zip(missed, fates, strict=False):
            self.fates[at] = CAUGHT_BY_NEW if fate == CAUGHT else fate or self.fates[at]
        for finding, fate in zip(self.findings, fates[len(missed) :], strict=True):
            finding.why += "; a new case catches it" * (fate == CAUGHT)
        line = self._vetting.plan.source.line_of(additions.edits[-1].start)
        for case, name in zip(found, additions.names, strict=True):
            lines = sorted({self.mutants[missed[at]].lines[0] for at in case.exposes if at < len(missed)})
            wrong = [self._passing[at - len(missed)].name for at in case.exposes if at >= len(missed)]
            mutants = [f"mutants of line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"] if lines else []
            why = f"it catches {' and '.join(mutants + wrong)}"
            self.findings.append(Finding(Kind.MISSING_CASE, line, name, why, remedy=Remedy.ADD, is_trusted=True))

    def _writer(self, prospecting: CaseSearch) -> CaseWriter:
        tests = [test for test in self._vetting.baseline.tests.values() if test.id != COLLECTION]
        is_unittest = bool(tests) and all(test.is_unittest for test in tests)
        name = self._layout.module_names[0]
        return CaseWriter(self._vetting.plan, name, self._module, prospecting.spellings, is_unittest)

    def _proven(
        self, found: list[Found], writer: CaseWriter, quarries: list[Quarry]
    ) -> tuple[list[Found], Additions, list[str | None]]:
        """Those that, in the whole file under pytest, pass on every reference each time and catch what they should."""
        for _ in range(MAX_PROOFS):
            if not found:
                break
            additions = writer.additions([NewCase(case.probe.lines, case.probe.owner, case.outcome) for case in found])
            text = apply(self._vetting.plan.source.text, self._with(additions))
            runs = self._vetting.run(text, self._vetting.seeds())
            steady = set.intersection(*(_passed_in(report) for reports in runs for report in reports))
            if not steady.issuperset(additions.names):
                found = [case for case, name in zip(found, additions.names, strict=True) if name in steady]
                continue
            fates = self._hunts.fates(text, runs[0], quarries)
            found = [case._replace(exposes=[at for at in case.exposes if fates[at] == CAUGHT]) for case in found]
            if all(case.exposes for case in found):
                return found, additions, fates
            found = [case for case in found if case.exposes]
        return [], Additions([], []), []

    def _with(self, additions: Additions) -> list[Edit]:
        return settled(dict.fromkeys([*self.edits, *additions.edits]))

    def _run(self, tests: str, module: str, seeds: range) -> list[Report]:
        return self._rig.reports([Ask("run", tests, module, seed, self._vetting.endless) for seed in seeds])


def _passed_in(report: Report) -> set[str]:
    return {test.id.rpartition("::")[2] for test in report.tests.values() if test.outcome is Ended.PASSED}


def _quarry(mutant: ModuleMutant) -> Quarry:
    return Quarry(mutant.edit, mutant.lines, mutant.rebinding)
