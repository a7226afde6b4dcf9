"""Mark a test that no new value mends as expected to fail. Its own text stays as it is.

The mark is as narrow as it can be. It goes on the function only if every run of that function is faulty. Otherwise it
goes on the faulty row of a `parametrize` table, or, where there is no such row, in an `if` on the parameters.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Function, first_line
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import called_name, is_inert, last_part, walk
from keyvet._project.assertions import AssertionExplainer
from keyvet._project.edits.imports import ensure_imported
from keyvet._project.findings import HEADLINES, FindingKind, ProjectFinding, Remedy
from keyvet._project.plan import functions_in, indent_at, last_line_of
from keyvet._project.running.reports import ReferenceRuns, ShownValue, TestOutcome, TestRun

REASON = "marked"
PREFIX = "keyvet: "
MAX_CONDITION_CHARACTERS = 200
MAX_CLAUSE_CHARACTERS = 120
# The findings that need a mark, by the id of their test.
_Unmended = Mapping[str | None, ProjectFinding]
_SANDBOX_FOLDER = re.compile(r"/[^\s'\"]*/keyvet-\w+/")


class XfailMarker:
    """Gives findings their marks. `module` is the first reference, and `root` is the project's folder."""

    def __init__(self, plan: PythonPlan, explainer: AssertionExplainer, module: ReferenceRuns, root: Path) -> None:
        self._plan = plan
        self._explainer = explainer
        self._module = module
        self._root = root
        self._functions = functions_in(plan)
        set_ups = (node for node in walk(plan.tree) if isinstance(node, Function) and "setUp" in node.name)
        self._set_up_lines = {line for node in set_ups for line in range(node.lineno, last_line_of(node) + 1)}

    def mark_unmended(self, findings: Sequence[ProjectFinding]) -> None:
        """Mark the tests, of one function's `findings`, that no rewrite mends. Earlier marks are replaced."""
        function = self._functions.get(findings[0].function)
        unmended: dict[str | None, ProjectFinding] = {}
        for finding in findings:
            if finding.remedy is not Remedy.REWRITE and finding.is_editable:
                unmended.setdefault(finding.test, finding)
        if function is None or not unmended:
            return
        for finding in findings:
            if finding.remedy is Remedy.MARK:
                finding.withdraw()
        runs = self._runs_of_function(findings[0].function)
        if _can_share_a_mark([run.id for run in runs], unmended):
            self._mark_whole(function, runs, unmended)
        else:
            self._mark_each(function, runs, unmended)

    def _runs_of_function(self, line: int) -> list[TestRun]:
        """Its tests that were not skipped, as the watched run saw them if there was one."""
        watched = self._module.watched.tests if self._module.watched else {}
        runs = (run for run in self._module.plain[0].tests.values() if run.line == line)
        return [watched.get(run.id, run) for run in runs if run.outcome is not TestOutcome.SKIPPED]

    def _mark_whole(self, function: PythonStep, runs: list[TestRun], unmended: _Unmended) -> None:
        findings = [unmended[run.id] for run in runs]
        # `expectedFailure` does not cover `setUp`, so a failure there takes the mark of a test that may pass.
        may_pass = _may_pass(findings) or any(finding.line in self._set_up_lines for finding in findings)
        is_unittest = any(run.is_unittest for run in runs)
        reason = self._reason(findings[0])
        _set_mark(
            findings[0], mark_function(self._plan, function.node, reason, is_unittest=is_unittest, may_pass=may_pass)
        )

    def _mark_each(self, function: PythonStep, runs: list[TestRun], unmended: _Unmended) -> None:
        rows = {run.id: self._explainer.rows_of(function, run) for run in runs}
        for run in runs:
            if run.id not in unmended:
                continue
            finding = unmended[run.id]
            reason = self._reason(finding)
            same_row = [test for test in rows if rows[test] == rows[run.id]]
            marks = []
            if _can_share_a_mark(same_row, unmended):
                may_pass = _may_pass([unmended[test] for test in same_row])
                marks = [mark_row(self._plan, row, reason, may_pass=may_pass) for row in rows[run.id]]
            if not marks or not all(marks):
                _set_mark(finding, mark_parameters(self._plan, function.node, run.parameters, reason))
            elif same_row[0] == run.id:
                _set_mark(finding, [edit for edits in marks for edit in edits])

    def _reason(self, finding: ProjectFinding) -> str:
        """The reason that a mark gives. It goes into the repository, so it names no folder of this machine."""
        clauses = []
        for clause in _reason_clauses(finding):
            clause = _SANDBOX_FOLDER.sub(".../", clause.replace(f"{self._root}/", ""))
            if len(clause) > MAX_CLAUSE_CHARACTERS:
                clause = f"{clause[: MAX_CLAUSE_CHARACTERS - 3]}..."
            clauses.append(clause)
        return "; ".join(clauses)


def _reason_clauses(finding: ProjectFinding) -> Iterator[str]:
    if finding.kind in (FindingKind.FLAKY, FindingKind.BROKEN):
        yield f"{HEADLINES[finding.kind]}: {finding.why}"
        return
    if finding.expected:
        yield f"the test expects {finding.expected}"
    results = set(finding.got.values())
    if len(results) == 1:
        yield f"the code {results.pop()}"
    else:
        yield from (f"{name} {did}" for name, did in finding.got.items())


def _can_share_a_mark(tests: list[str], unmended: _Unmended) -> bool:
    """Whether all the tests need a mark, and `--write` would give it to all of them or to none."""
    return all(test in unmended for test in tests) and len({unmended[test].is_trusted for test in tests}) == 1


def _may_pass(findings: list[ProjectFinding]) -> bool:
    return any(finding.kind in (FindingKind.FLAKY, FindingKind.DISPUTED) for finding in findings)


def _set_mark(finding: ProjectFinding, edits: list[Edit]) -> None:
    if edits:
        finding.remedy = Remedy.MARK
        finding.edits = edits


def mark_function(
    plan: PythonPlan, function: ast.stmt, reason: str, *, is_unittest: bool, may_pass: bool
) -> list[Edit]:
    """The edits that put a decorator on a test.

    A unittest file must go on running without pytest, so there a test that may pass can only be skipped.
    """
    source = plan.source
    line = first_line(function)
    if is_unittest and not may_pass:
        name, imports = ensure_imported(plan, "unittest")
        mark = f"{name}.expectedFailure  # {_escaped(reason)}"
    elif is_unittest and ensure_imported(plan, "pytest")[1]:
        name, imports = ensure_imported(plan, "unittest")
        mark = f"{name}.skip({_quoted(reason)})"
    else:
        mark, imports = _xfail(plan, reason, may_pass)
    at = source.line_start(line)
    return [*imports, Edit(at, at, f"{indent_at(plan, line)}@{mark}{source.newline}", REASON)]


def mark_row(plan: PythonPlan, row: PythonRow, reason: str, *, may_pass: bool) -> list[Edit]:
    """The edits that mark one row of a table, unless other tests read the row or it is not written in one piece."""
    if not row.is_case or len(row.values) != 1 or row.items[0][0] is not row.items[0][1]:
        return []
    source = plan.source
    node = row.items[0][0]
    mark, imports = _xfail(plan, reason, may_pass)
    if isinstance(node, ast.Call) and last_part(called_name(node)) == "param":
        return [*imports, _add_to_param(plan, node, mark)]

    start, end = source.span(node)
    width = row.uses[0].width
    if not width:  # the row is one value
        arguments = f"{source.of(node)}, marks={mark}"
    elif isinstance(node, ast.Tuple | ast.List) and len(node.elts) == width and source.of(node)[0] in "([":
        added = _append_item(plan, node, f"marks={mark}")
        arguments = source.text[start + 1 : added.start] + added.new + source.text[added.end : end - 1]
    else:
        return []
    pytest_name, _ = ensure_imported(plan, "pytest")
    return [*imports, Edit(start, end, f"{pytest_name}.param({arguments})", REASON)]


def _add_to_param(plan: PythonPlan, param: ast.Call, mark: str) -> Edit:
    """The edit that adds a mark to a `pytest.param`, beside any that it has."""
    marks = next((keyword.value for keyword in param.keywords if keyword.arg == "marks"), None)
    if marks is None:
        return _append_item(plan, param, f"marks={mark}")
    if isinstance(marks, ast.List | ast.Tuple):
        return _append_item(plan, marks, mark)
    return Edit(*plan.source.span(marks), f"[{plan.source.of(marks)}, {mark}]", REASON)


def mark_parameters(
    plan: PythonPlan, function: ast.stmt, parameters: Mapping[str, ShownValue], reason: str
) -> list[Edit]:
    """The edits that make a test call `pytest.xfail` when it has these parameters.

    This is for a run that has no row of its own, as where tables are stacked, shared or computed.
    """
    if not isinstance(function, Function):
        return []
    names = [each.arg for each in function.args.args if each.arg in parameters and parameters[each.arg].is_literal]
    condition = " and ".join(f"{name} {_equal_to(parameters[name].text)}" for name in names)
    body = function.body
    if len(body) > 1 and is_inert(body[0]):  # the docstring stays first
        body = body[1:]
    line = first_line(body[0])
    outer, inner = indent_at(plan, function.lineno), indent_at(plan, line)
    if not 0 < len(condition) <= MAX_CONDITION_CHARACTERS or inner == outer:
        return []
    pytest_name, imports = ensure_imported(plan, "pytest")
    lines = (f"if {condition}:", f"{inner.removeprefix(outer)}{pytest_name}.xfail({_quoted(reason)})")
    start = plan.source.line_start(line)
    return [*imports, Edit(start, start, "".join(inner + text + plan.source.newline for text in lines), REASON)]


def _xfail(plan: PythonPlan, reason: str, may_pass: bool) -> tuple[str, list[Edit]]:
    """The text of an `xfail` mark, and the import that it needs."""
    pytest_name, imports = ensure_imported(plan, "pytest")
    arguments = f"reason={_quoted(reason)}"
    if may_pass:
        arguments += ", strict=False"
    return f"{pytest_name}.mark.xfail({arguments})", imports


def _equal_to(value: str) -> str:
    return f"is {value}" if value in ("None", "True", "False") else f"== {value}"


def _escaped(reason: str) -> str:
    """A reason with its prefix, on one line and in ASCII, so that it suits any encoding."""
    return "".join(each if each.isascii() and each.isprintable() else ascii(each)[1:-1] for each in PREFIX + reason)


def _quoted(reason: str) -> str:
    return '"' + _escaped(reason.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _append_item(plan: PythonPlan, node: ast.Call | ast.List | ast.Tuple, item: str) -> Edit:
    """The edit that puts one more item in a node's brackets."""
    items = [*node.args, *(keyword.value for keyword in node.keywords)] if isinstance(node, ast.Call) else node.elts
    closing = plan.source.span(node)[1] - 1
    last_end = max((plan.source.span(each)[1] for each in items), default=closing)
    # The last item may be followed by brackets of its own, a comma or a comment.
    trailing = "".join(line.partition("#")[0] for line in plan.source.text[last_end:closing].splitlines())
    position = closing if trailing.strip() else last_end
    if not items:
        separator = ""
    elif "," in trailing:
        separator = " "
    else:
        separator = ", "
    return Edit(position, position, separator + item, REASON)
