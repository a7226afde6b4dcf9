"""The steps of one review of a project's tests, and what they have found."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from keyvet._core.edits import Edit, apply
from keyvet._core.errors import InputError
from keyvet._languages.python.programs.fingerprint import fingerprint_of
from keyvet._project.change.behaviour import behaves_alike
from keyvet._project.change.review import ChangeReview
from keyvet._project.change.trial import VersionTrial
from keyvet._project.change.versions import Version, wrong_version
from keyvet._project.change.wrong import finding_for, wrong_program_row
from keyvet._project.diagnosis.suite import THE_CODE, SuiteAudit
from keyvet._project.discovery.files import PythonFile, decode_file
from keyvet._project.discovery.settings import ProjectOptions, SearchSettings
from keyvet._project.findings import FindingKind, ProjectFinding, edits_of
from keyvet._project.mutation.analysis import MutationResults
from keyvet._project.mutation.baseline import Baseline
from keyvet._project.mutation.mutants import WHOLE_FILE, Mutant
from keyvet._project.mutation.planning import MutantPlanner
from keyvet._project.mutation.reuse import MutantResult
from keyvet._project.mutation.runner import MutationRunner, Progress
from keyvet._project.mutation.selection import SourceSelector, sample, without_excess
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import RunReport, TestRun
from keyvet._project.running.requests import RunRequest
from keyvet._project.running.set_up import check_start, check_tests_were_found
from keyvet._project.subjects import FirstRuns, Subjects
from keyvet._project.summary import WrongProgramRow
from keyvet._reporting.diffs import unified_diff
from keyvet._reporting.text import count

MAX_MUTANTS_FOR_PROOF = 100


class ProjectReview:
    """One review. Its attributes are filled in as it runs.

    `judged` are the tests that can get a finding, and `module` is the source file that the tests of a single file are
    mostly about. `findings` and `edits` are by the path of their file.
    """

    def __init__(
        self,
        runner: PytestRunner,
        subjects: Subjects,
        first: FirstRuns,
        options: ProjectOptions,
        progress: Progress | None,
    ) -> None:
        self.runner = runner
        self.subjects = subjects
        self.options = options
        self.notes: list[str] = []
        self.module = runner.layout.module
        self.references = self._distinct(first.references)
        given = dict(subjects.named)
        if first.stand_in:
            given[first.stand_in.path] = first.stand_in
        self.files = ParsedFiles(given, runner.layout.packages)
        self.change = ChangeReview(subjects.since, runner, self.files) if subjects.since is not None else None
        self.findings: defaultdict[Path, list[ProjectFinding]] = defaultdict(list)
        self.edits: dict[Path, list[Edit]] = {}
        self.judged: list[TestRun] = []
        self.wrong: list[WrongProgramRow] = []
        self.mutants = MutationResults()
        self.inputs_tried = 0
        self._baseline = Baseline(runner.settings.baseline)
        self._progress = progress
        self._passing_programs: dict[Mutant, ProjectFinding] = {}
        self._first = first
        self._request = first.request
        # These are set by the first steps.
        self.coverage: Coverage
        self.audit: SuiteAudit

    @property
    def tests(self) -> list[TestRun]:
        return self.coverage.report.own_tests

    def run(self, search: SearchSettings) -> None:
        self._audit_tests()
        self._try_wrong_programs()
        if self.runner.settings.max_mutants or (search.adds_cases and self._passing_programs):
            self._try_mutants(search)
        elif search.adds_cases:
            self.notes.append("there is no case to offer, since --max-mutants is 0")
        if self.change:
            for path, finding in self.change.findings(self.tests, self._results_for_proof(self.change)):
                self.findings[path].append(finding)
            self.notes += self.change.notes(self.tests)

    def edited_texts(self) -> dict[Path, str]:
        """The files that `--write` changes, as it would leave them."""
        return {path: apply(self.files[path].text, edits) for path, edits in sorted(self.edits.items()) if edits}

    def diffs(self) -> dict[Path, str]:
        edited = self.edited_texts().items()
        return {
            path: unified_diff(os.path.relpath(self.files[path].name), self.files[path].text, text)
            for path, text in edited
        }

    def _audit_tests(self) -> None:
        reverse = self._request.reversed()
        if self.change:
            report = self.change.run(self._request, self._first.covered(self._request), self._take_first_report)
        else:
            report, reversed_report = self.runner.run_tests(self._first.in_both_orders())
            self._take_first_report(report)
        self.judged = self.change.judged(self.tests) if self.change else self.tests
        if self.change:
            reverse = self._request.only(self.judged)._replace(tests=None).reversed()
            [reversed_report] = self.runner.run_tests([self._first.covered(reverse)]) if self.judged else [report]
        self.coverage.add_other_order(reversed_report)

        trust = bool(self.options.trust_reference)
        self.audit = SuiteAudit(self.runner, self.files, self.coverage, self._request, self.references, trust)
        self.audit.run(self.judged, reverse, reversed_report, self.subjects.are_files and len(self.subjects.tests) == 1)
        for path, findings in self.audit.findings.items():
            self.findings[path] += findings
            self.edits[path] = edits_of([finding for finding in findings if finding.is_trusted])
        if self.module is None and len(self.subjects.tests) == 1 and self.subjects.are_files:
            self.module = SourceSelector(self.runner, self.files, self.coverage).main_module(self.tests)

    def _results_for_proof(self, change: ChangeReview) -> Mapping[Mutant, MutantResult]:
        """The mutants' results. If none were asked for, a few are still run where nothing else can settle the check."""
        if self.mutants.results or not change.needs_mutants(self.tests):
            return self.mutants.results
        undone, mutants = change.mutants(SourceSelector(self.runner, self.files, self.coverage))
        planner = MutantPlanner(self.files, self.coverage, self.audit.unsteady)
        chosen = sample([*undone, *mutants], MAX_MUTANTS_FOR_PROOF, undone)
        return MutationRunner(self.runner, self.files, planner, self._as_written()).results(chosen)

    def _take_first_report(self, report: RunReport) -> None:
        check_start(report, self.runner, self.references[0].name if self.references else "")
        check_tests_were_found(report, self.runner.layout, self.subjects.tests, self.files)
        self.coverage = Coverage(self._first.slots, report)

    def _as_written(self) -> RunRequest:
        """The request for the tests as `--write` would leave them, without those that do not end."""
        return self._request.with_texts(self.edited_texts())._replace(endless=self.audit.endless)

    def _try_wrong_programs(self) -> None:
        if not self.subjects.wrong:
            return
        layout = self.runner.layout
        sources = SourceSelector(self.runner, self.files, self.coverage).sources
        collected = self.coverage.report.files_with_tests
        versions = [wrong_version(name, layout, sources, collected) for name in dict.fromkeys(self.subjects.wrong)]
        request = self._as_written()
        trials = [VersionTrial(self.runner, self.files, request, each) for each in versions if self._differs(each)]
        own = [request] if self.edited_texts() else []
        reports = self.runner.run_tests([*own, *(trial.request for trial in trials)])
        tests = reports.pop(0).own_tests if own else self.tests
        tests = [test for test in tests if test.id not in self.audit.unsteady]
        for trial, report in zip(trials, reports, strict=True):
            self.wrong.append(wrong_program_row(trial.version.name, tests, trial.results(tests, report)))
            if not self.wrong[-1].is_caught:
                self._report_passing(trial.version, self.wrong[-1])

    def _differs(self, version: Version) -> bool:
        """Whether a wrong version is other code at all. If it is not, that is an error, since no test could fail it."""
        for path, data in version.replacements.items():
            if path.suffix != ".py" or data is None or not path.is_file():
                return True
            if not behaves_alike(decode_file(version.name, path, data).text, self.files[path].text):
                return True
        raise InputError(
            f"--wrong {version.name}: it is the same code as the project has now, so no test could fail it"
        )

    def _report_passing(self, version: Version, row: WrongProgramRow) -> None:
        (path, data), *others = version.replacements.items()
        finding = finding_for(row, THE_CODE if version.is_whole else self.files[path].name)
        collected = self.coverage.report.imports.collected
        self.findings[Path(collected[0]) if len(collected) == 1 else path].append(finding)
        if not others and data is not None and path.suffix == ".py" and path.is_file():
            file = self.files[path]
            edit = Edit(0, len(file.text), decode_file(version.name, path, data).text, WHOLE_FILE)
            self._passing_programs[Mutant(version.name, file, edit, [1])] = finding

    def _try_mutants(self, search: SearchSettings) -> None:
        """Run the mutants, and look for calls that show the survivors."""
        request, coverage = self._suite_for_mutants()
        selector = SourceSelector(self.runner, self.files, coverage)
        limit = self.runner.settings.max_mutants
        whole_files: list[Path] = []
        if self.change:
            undone, mutants = self.change.mutants(selector)
            undone, mutants = self._in_sources(undone), self._in_sources(mutants)
            possible, first = [*undone, *mutants], undone
            self._add_reversed_run(request, coverage, possible)
        elif self.subjects.are_files and not self.subjects.sources and not self.runner.layout.module:
            self.module = selector.main_module(self.tests) if len(self.subjects.tests) == 1 else None
            main = {selector.main_module(t for t in self.tests if t.file == str(path)) for path in self.subjects.tests}
            whole_files = [path for path in selector.sources if path in main]
            first = selector.mutants_in(whole_files)
            others = selector.mutants_in(path for path in selector.used() if path not in main)
            possible = [*first, *selector.reached_by(others, self.tests)]
        else:
            whole_files = self._whole_files(selector)
            possible, first = selector.mutants_in(whole_files), []
        fitting = possible if self.change else self._without_excess(possible, coverage)
        chosen = sample(sorted(fitting, key=lambda mutant: (mutant.file.path, mutant.shown.start)), limit, first)
        if coverage is not self.coverage and not self.change:
            self._add_reversed_run(request, coverage, chosen)
        self._note_unparsed(whole_files)

        planner = MutantPlanner(self.files, coverage, self.audit.unsteady)
        mutation = MutationRunner(self.runner, self.files, planner, request)
        self.mutants = MutationResults(possible, mutation.results(chosen, self._progress))
        if self.options.update_baseline:
            self.mutants.update(self._baseline, self.runner.layout.root, whole_files)
            self.notes.append(
                f"{os.path.relpath(self._baseline.path)} now accepts {len(self._baseline.entries):,} survivors"
            )
        self.mutants.accept(self._baseline)
        self._search(search, mutation)

    def _without_excess(self, mutants: list[Mutant], coverage: Coverage) -> list[Mutant]:
        limit = self.runner.settings.max_mutants
        kept = without_excess(mutants, limit, MutantPlanner(self.files, coverage, self.audit.unsteady))
        if len(kept) < min(len(mutants), limit):
            self.notes.append(
                f"{count(len(mutants) - len(kept), 'mutant')} of code that runs at import went untried, since each "
                "needs the whole suite; a higher --max-mutants tries more"
            )
        return kept

    def _suite_for_mutants(self) -> tuple[RunRequest, Coverage]:
        """The tests that mutants meet. For named files that is the whole suite, since any test may catch one."""
        request = self._as_written()
        if self.subjects.are_files:
            whole = request._replace(folder=self.runner.layout.root, paths=())
            [report] = self.runner.run_tests([self._first.covered(whole)])
            coverage = Coverage(self._first.slots, report)
            if coverage.indexes.keys() >= self.coverage.indexes.keys() and report.imports.collected:
                if set(report.imports.collected) > set(self.coverage.report.imports.collected):
                    return whole, coverage
            else:
                self.notes.append(
                    "pytest does not pass these tests as part of the whole suite, so mutants met only them"
                )
        if not self.edited_texts():
            return request, self.coverage
        [report] = self.runner.run_tests([self._first.covered(request)])
        return request, Coverage(self._first.slots, report)

    def _add_reversed_run(self, request: RunRequest, coverage: Coverage, mutants: Sequence[Mutant]) -> None:
        """Learn which statements do work for later tests, from the files of the tests that reach some mutants."""
        reaching = {
            index
            for mutant in mutants
            for index in coverage.reaching(coverage.slots_of(mutant.file.path, mutant.lines))
        }
        tests = [coverage.tests[index] for index in reaching]
        known = {test.file for test in self.judged} if coverage is self.coverage else set()
        if not known.issuperset(test.file for test in tests):
            [report] = self.runner.run_tests([self._first.covered(request.only(tests)._replace(tests=None).reversed())])
            coverage.add_other_order(report)

    def _whole_files(self, selector: SourceSelector) -> list[Path]:
        if self.subjects.sources:
            return [path for path in selector.sources if self._is_in_sources(path)]
        return [self.runner.layout.module] if self.runner.layout.module else selector.whole_project()

    def _in_sources(self, mutants: list[Mutant]) -> list[Mutant]:
        return [mutant for mutant in mutants if self._is_in_sources(mutant.file.path)]

    def _is_in_sources(self, path: Path) -> bool:
        return not self.subjects.sources or any(map(path.is_relative_to, self.subjects.sources))

    def _note_unparsed(self, paths: Sequence[Path]) -> None:
        for file in map(self.files.__getitem__, paths):
            if not file.is_parsed:
                self.notes.append(f"keyvet's own Python cannot parse {file.name}, so it has no mutant")

    def _search(self, search: SearchSettings, mutation: MutationRunner) -> None:
        if not self.mutants.survivors() and not self._passing_programs:
            if search.adds_cases:
                why = "no mutant survives" if self.mutants.results else "there is no code to mutate"
                self.notes.append(f"there is no case to offer, since {why}")
            return
        if not search.budget:
            return
        findings = (finding for each in self.findings.values() for finding in each)
        if search.adds_cases and any(finding.shown_kind is FindingKind.DISAGREEMENT for finding in findings):
            self.notes.append("no case is offered while test and code disagree, since it could come to expect a bug")
            search = search._replace(adds_cases=False)
        targets = self.subjects.tests if self.subjects.are_files else map(Path, self.coverage.report.imports.collected)
        from keyvet._project.new_cases.hardening import Hardener  # which is large, and which most audits never need

        hardener = Hardener(self.runner, self.files, mutation, self.references, list(targets), self.edits)
        hardener.run(self.mutants, self._passing_programs, search)
        self.edits = hardener.edits
        self.inputs_tried = hardener.inputs_tried
        self.notes += hardener.notes
        for path, found in hardener.findings.items():
            self.findings[path] += found

    def _distinct(self, programs: list[PythonFile]) -> list[PythonFile]:
        by_shape: dict[str, PythonFile] = {}
        for program in programs:
            first = by_shape.setdefault(fingerprint_of(program.text, None), program)
            if first is not program:
                self.notes.append(
                    f"{program.name} is left out, since it is {first.name} but for names, comments or layout"
                )
        return list(by_shape.values())
