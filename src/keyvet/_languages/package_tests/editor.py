"""The editor of a package's tests, which gives a test a new answer or removes it."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.plans import Step
from keyvet._core.tasks import FileCase, FileCases, Row
from keyvet._core.texts import digest_of
from keyvet._languages.package_tests.plan import PackagePlan
from keyvet._languages.pairs.editor import TableEditor
from keyvet._languages.python.runner.display import show_text
from keyvet._languages.python.runner.encoding import text_in

# New answers are held in memory, and go into suites.jsonl. Any beyond this many bytes become questions.
MAX_NEW_ANSWER_BYTES = 16 << 20


class PackageEditor(TableEditor):
    """The `SuiteEditor` for a package's tests."""

    def __init__(self, plan: PackagePlan) -> None:
        self._plan = plan
        self._cases = plan.files.cases

    def new_values(self, turns: Mapping[Step, list[Finding]], atol: float) -> dict[Finding, list[Edit]]:
        """A new answer for each wrong test: the output of one panel member, by which all the others pass."""
        edits = {}
        room = MAX_NEW_ANSWER_BYTES
        for finding in (finding for findings in turns.values() for finding in findings):
            if finding.diagnosis is not Diagnosis.WRONG_VALUE:
                continue
            at = finding.case.number
            outputs = list(dict.fromkeys(result.claim_results[0].actual or b"" for result in finding.seen))
            for answer in outputs:
                stored = text_in(answer)
                size = len(stored) if isinstance(stored, str) else stored.size
                if size <= room and all(self._plan.accepts(at, answer, output) for output in outputs):
                    with suppress(UnicodeDecodeError):  # which the format does not allow in an answer
                        text = self._plan.texts.read(stored).decode()
                        room -= size
                        edits[finding] = [Edit(at, at + 1, text, finding.diagnosis)]
                        break
        return edits

    def edited(self, edits: list[Edit]) -> FileCases:
        return FileCases(tuple(case for case, _ in self._cases_after(edits)))

    def as_row(self, edits: list[Edit], is_proven: bool) -> Row:
        listed = []
        for edit in edits:
            case = self._cases[edit.start]
            new = None if edit.end == edit.start else show_text(edit.new)
            old = show_text(case.answer)
            listed.append({"line": edit.start + 1, "name": case.name, "old": old, "new": new, "reason": edit.reason})
        files = []
        for case, is_new in self._cases_after(edits):
            row = {
                "name": case.name,
                "input_sha256": digest_of(case.given.stdin),
                "answer_sha256": digest_of(case.answer),
            }
            if is_new:
                row["answer"] = str(case.answer)
            files.append(row)
        return {"test_files": files, "edits": listed}

    def _cases_after(self, edits: list[Edit]) -> list[tuple[FileCase, bool]]:
        """The tests that are left, each with whether its answer is new."""
        after = {at: (case, False) for at, case in enumerate(self._cases)}
        for edit in edits:
            if edit.end == edit.start:
                del after[edit.start]
            else:
                after[edit.start] = replace(self._cases[edit.start], answer=edit.new), True
        return list(after.values())
