"""Vet one file of tests in its own project."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from keyvet._audit.results import CHANGES
from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._execution.workers.processes import cores
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.programs.shape import shape_of
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.source import apply
from keyvet._project.figures import counts_of_tests, finding_rows, mutant_figures
from keyvet._project.files import PythonFile, read_file, read_program
from keyvet._project.findings import Finding, Kind
from keyvet._project.hunts import MutationRunner
from keyvet._project.in_place import write_in_place
from keyvet._project.in_project import plan_in_project
from keyvet._project.interpreter import Interpreter, find_interpreter
from keyvet._project.layout import Layout, find_layout, guess_module
from keyvet._project.pytest_runner import Ask, PytestRunner
from keyvet._project.reports import Ended, Imports, Report
from keyvet._project.set_up import check_set_up, is_all_skipped
from keyvet._project.strength import MutationAnalysis, Search
from keyvet._project.vetting import Vetting, is_unsettled
from keyvet._reporting.folder import Folder
from keyvet._reporting.run_context import Options, Out, Result
from keyvet._reporting.text import unified_diff
from keyvet._sandbox.sandbox import layers_named
from keyvet._version import __version__

FORMAT_VERSION = 1
DEFAULT_MAX_MUTANTS = 1000
Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Wanted:
    """The arguments that only a file of tests takes."""

    references: Sequence[Place] | Place = ()
    wrong: Sequence[Place] | Place = ()
    python: Place | None = None
    write: bool = False
    trust_reference: bool = False
    max_mutants: int = DEFAULT_MAX_MUTANTS

    def file_in(self, tasks: object, for_data: Row) -> Place | None:
        """The file of tests, or None if `tasks` are a data set. `for_data` are the arguments that only one takes."""
        given = [name for name, value in for_data.items() if value is not None and value is not False]
        file = tasks if isinstance(tasks, str | os.PathLike) and os.fspath(tasks).endswith(".py") else None
        if self != Wanted() and file is None:
            raise InputError("--reference, --wrong, --python, --write and their kin go with a .py file of tests")
        if self != Wanted() and given:
            raise InputError(f"--{given[0].replace('_', '-')} goes with a data set, not with a .py file of tests")
        return None if given else file


def needed(out: Out | None) -> Out:
    if out is None:
        raise InputError("a data set needs --out, the folder for its results; only a .py file of tests does not")
    return out


def vet_file(file: Place, wanted: Wanted, search: Search | None, out: Out | None, options: Options) -> Result:
    """With a `search`, it also looks for the cases that are missing."""
    command = f"{'harden' if search else 'audit'} tests"
    if type(wanted.max_mutants) is not int or wanted.max_mutants < 0:
        raise InputError(f"max_mutants must be a whole number, at least 0, not {wanted.max_mutants!r}")
    if options.ray:
        raise InputError("--ray goes with a data set; a project's tests run where the project is")
    tests = read_file(file)
    read = partial(read_program, near=tests.path.parent)
    references = [*map(read, _listed(wanted.references) or [os.path.relpath(guess_module(tests))])]
    wrong = [*map(read, _listed(wanted.wrong))]
    layout = find_layout(tests, [*references, *wrong])
    interpreter, layers = find_interpreter(wanted.python, layout.root), layers_named(options.isolation)
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(Folder(Path(out), command, [CHANGES], [tests.path]))
        rig = stack.enter_context(PytestRunner(layout, interpreter, layers, options.limits, options.jobs or cores()))
        review = _Review(tests, layout, interpreter, rig, wanted)
        review.run(references, wrong, search, options)
        text = review.written_text()
        if wanted.write and text != tests.text:
            write_in_place(tests, text)
        summary = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "keyvet": __version__,
            "isolation": layers.isolation.value,
            "shared_process": True,
            "python": interpreter.name,
            **review.figures(),
            "diff": unified_diff(os.path.relpath(tests.name), tests.text, text),
            "written": bool(wanted.write) and text != tests.text,
        }
        if folder:
            folder.publish(
                {CHANGES: [summary["diff"].encode(tests.encoding.removesuffix("-sig"), "backslashreplace")]}, summary
            )
        return Result(folder.path if folder else layout.root, summary, rig.processes)


def _listed(places: Sequence[Place] | Place) -> list[Place]:
    return [places] if isinstance(places, str | os.PathLike) else list(places)


class _Review:
    def __init__(
        self, tests: PythonFile, layout: Layout, interpreter: Interpreter, rig: PytestRunner, wanted: Wanted
    ) -> None:
        self._tests = tests
        self._layout = layout
        self._interpreter = interpreter
        self._rig = rig
        self._wanted = wanted
        self._check = partial(check_set_up, layout=layout, interpreter=interpreter)
        self._references: list[PythonFile] = []
        self._findings: list[Finding] = []
        self._notes: list[str] = []
        self._vetting: Vetting | None = None
        self._strength: MutationAnalysis | None = None

    def run(
        self, references: list[PythonFile], wrong: list[PythonFile], search: Search | None, options: Options
    ) -> None:
        # The module as the project has it comes first.
        references.sort(key=lambda each: not (each.path == self._layout.module and os.path.lexists(each.name)))
        shapes: dict[str, PythonFile] = {}
        self._references = [each for each in references if self._is_distinct(each, shapes)]
        wrong = [each for each in wrong if self._is_distinct(each, shapes)]
        if (plan := self._plan()) is None:
            return
        self._vetting = vetting = Vetting(self._rig, self._layout, plan, self._references, self._check)
        vetting.vet(bool(self._wanted.trust_reference))
        self._findings += vetting.findings
        self._notes += [
            f"the project has no {name}, so it came from {file}" for name, file in self._rig.borrowed.items()
        ]
        runs = (run for opinion in vetting.opinions for test in vetting.endless for run in opinion.runs_of(test))
        if any(run.outcome is Ended.TIMEOUT for run in runs):
            self._notes.append("a test that ran out of time may only be slow; --cpu-seconds raises its limit")
        if is_all_skipped(vetting.baseline):
            self._notes.append("every test is skipped or expected to fail")
        hunts = MutationRunner(
            self._rig, references[0].text, vetting.endless, options.progress or (lambda done, total: None)
        )
        self._strength = strength = MutationAnalysis(self._rig, self._layout, vetting, hunts)
        if not strength.is_measurable:
            self._notes.append("the tests do not load or do not end, so no mutant or wrong program was tried")
            return
        for program, report in zip(wrong, strength.try_wrong(wrong), strict=True):
            self._check(report, program.name)
        strength.try_mutants(self._wanted.max_mutants)
        if parse(references[0].text) is None:
            self._notes.append("keyvet's own Python is too old to parse the module, so it made no mutant")
        if search and any(map(is_unsettled, vetting.findings)):
            self._notes.append("no case is offered while test and code disagree, since it could fix a bug in place")
        elif search:
            strength.add_cases(search)
        self._findings += strength.findings

    def written_text(self) -> str:
        return apply(self._tests.text, self._strength.edits if self._strength else [])

    def figures(self) -> Row:
        vetting, strength, file = self._vetting, self._strength, self._tests.name
        module = os.path.relpath(self._layout.module)
        is_working_copy = self._references[0].path == self._layout.module and os.path.lexists(self._references[0].name)
        return {
            "file": file,
            "module": module,
            "references": [each.name for each in self._references],
            "trust_reference": bool(self._wanted.trust_reference),
            "tests": counts_of_tests(vetting.baseline if vetting else Report({}, Imports(), None, "")),
            "findings": finding_rows(file, vetting.plan if vetting else None, self._findings),
            "unjudged": [
                {
                    "file": file,
                    "line": next((f.line for f in test.failures if f.line), test.line or 1),
                    "test": test.id,
                    "why": why,
                }
                for test, why in (vetting.unjudged if vetting else ())
            ],
            "mutants": mutant_figures(
                module if is_working_copy else self._references[0].name, self._references[0].text, strength
            ),
            "inputs_tried": strength.inputs_tried if strength else 0,
            "notes": self._notes,
        }

    def _is_distinct(self, program: PythonFile, shapes: dict[str, PythonFile]) -> bool:
        first = shapes.setdefault(shape_of(program.text, None), program)
        if first is not program:
            self._notes.append(
                f"{program.name} is left out, since it is {first.name} but for names, comments or layout"
            )
        return first is program

    def _plan(self) -> Plan | None:
        try:
            return plan_in_project(self._tests.text, self._layout.packages)
        except (SyntaxError, RecursionError) as error:
            [report] = self._rig.reports([Ask("run", self._tests.text, self._references[0].text)])
            self._check(report, self._references[0].name)
            if report.unparsed is None:
                ours = ".".join(map(str, sys.version_info[:2]))
                raise InputError(
                    f"{self._tests.name}: keyvet, on Python {ours}, cannot parse it: {error}; "
                    f"install keyvet with {self._interpreter.name}"
                ) from None
            self._findings.append(
                Finding(Kind.BROKEN, report.unparsed.line, why=f"it does not parse: {report.unparsed.text}")
            )
            return None
