"""A task's own vetted tests, and how new cases are judged and written beside them, as files or as pairs."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from msgspec.structs import replace

from keyvet._audit.panel import Panel
from keyvet._audit.vetting import VettedSuite, vet
from keyvet._core.plans import Plan
from keyvet._core.tasks import FileCase, FileCases, Pairs
from keyvet._core.texts import Text, digest_of, size_of
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import Origin
from keyvet._hardening.stdin.cases import Case
from keyvet._languages.package_tests.plan import PackagePlan
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.pairs.writer import OutputStyle, output_text
from keyvet._languages.python.runner import encoding, requests

NEW_TEST_PREFIX = "keyvet-"
DIGEST_CHARACTERS = 10
# The task's own tests are read to learn from only up to this size each, and this much in all.
MAX_READ_BYTES = 1 << 20
MAX_READ_IN_ALL = 8 << 20


class OwnSuite(ABC):
    """The tests that a task came with, as the panel vetted them. Its `plan` is what new cases are added to."""

    def __init__(self, executor: Executor, original: Plan, vetted: VettedSuite) -> None:
        self.executor = executor
        self.original = original
        self.vetted = vetted
        self.plan = vetted.written

    def cases(self) -> list[Case]:
        """Its tests. One that is too long to learn from has no text."""
        cases = []
        room = MAX_READ_IN_ALL
        for entry, (given, origin) in zip(self.plan.table or (), self._inputs(), strict=True):
            size = size_of(given)
            text = ""
            if size <= min(MAX_READ_BYTES, room):
                room -= size
                text = self.executor.texts.read(given).decode(errors="replace")
            case = Case(text, entry.request, digest_of(given)[:DIGEST_CHARACTERS], size, origin, judge=entry.is_met)
            case.is_valid = case.is_agreed = True
            case.answer = entry.encoded or b""
            cases.append(case)
        return cases

    def new_case(self, text: str, origin: Origin, how: str) -> Case:
        data = text.encode(errors="replace")
        digest = hashlib.sha256(data).hexdigest()[:DIGEST_CHARACTERS]
        return Case(text, self._request(text), digest, len(data), origin, how)

    def passes(self, case: Case, output: bytes, answer: bytes | None = None) -> bool:
        """Whether an output is right for a case, by its own answer or by the one that is given."""
        if case.judge:
            return bool(case.judge(output))
        return self._accepts(case, case.answer if answer is None else answer, output)

    def release(self, case: Case) -> None:
        """Let go of an input that will not be written. Its recipe can make it again."""
        case.text, case.request, case.output = "", b"", b""

    @abstractmethod
    def answer_for(self, case: Case, outputs: list[bytes]) -> bytes | None:
        """An expected output that all these outputs pass, if there is one."""

    @abstractmethod
    def with_new(self, cases: list[Case]) -> Pairs | FileCases:
        """The whole suite, with the new cases after its own."""

    @abstractmethod
    def _inputs(self) -> Iterator[tuple[Text, Origin]]: ...

    @abstractmethod
    def _request(self, text: str) -> bytes: ...

    @abstractmethod
    def _accepts(self, case: Case, answer: bytes, output: bytes) -> bool: ...


def own_suite(panel: Panel, repairs: dict[Plan, list[VettedSuite]]) -> OwnSuite:
    """A package's tests, or else the pairs of all the task's usable suites and of the examples in its text."""
    written = [versions[-1] for versions in repairs.values()]
    for original, vetted in zip(repairs, written, strict=True):
        if isinstance(original, PackagePlan):
            return PackageSuite(panel.executor, original, vetted)
    examples = panel.executor.examples
    pooled: dict[tuple[str, ...], tuple[str, str]] = {}
    for vetted in (*written, *([vet(examples, panel)] if examples.cases else [])):
        plan = vetted.written
        if vetted.status.is_usable and isinstance(plan, PairsPlan) and plan.is_for_scripts:
            for entry in plan.graded_entries:
                given = plan.pairs.inputs[entry.step]
                output = output_text(plan.pairs, entry.encoded or b"") or ""
                pooled.setdefault(tuple(given.split()), (given, output))
    pairs = Pairs([given for given, _ in pooled.values()], [output for _, output in pooled.values()])
    samples = examples.pairs.inputs if isinstance(examples, PairsPlan) else []
    original = panel.executor.plan(pairs)
    return PairsSuite(panel.executor, original, vet(original, panel), samples)


class PackageSuite(OwnSuite):
    """A package's tests. A new one is a file beside its last secret test, and has that group's settings."""

    plan: PackagePlan

    def __init__(self, executor: Executor, original: Plan, vetted: VettedSuite) -> None:
        super().__init__(executor, original, vetted)
        assert executor.task.package and executor.task.package.new_test
        self._template = executor.task.package.new_test

    def answer_for(self, case: Case, outputs: list[bytes]) -> bytes | None:
        distinct = list(dict.fromkeys(outputs))
        try:
            self.executor.texts.read(encoding.text_in(distinct[0])).decode()
        except UnicodeDecodeError:  # which the format does not allow in an answer
            return None
        return distinct[0] if all(self._accepts(case, distinct[0], output) for output in distinct) else None

    def with_new(self, cases: list[Case]) -> FileCases:
        # Every name that the package has had counts, so that a test that was dropped is not written over.
        names = [each.name for suite in self.executor.task.suites if suite.files for each in suite.files.cases]
        numbers = [re.fullmatch(rf".*/{NEW_TEST_PREFIX}(\d{{1,9}})", name) for name in names]
        first = 1 + max((int(found[1]) for found in numbers if found), default=0)
        new = [
            replace(
                requests.case_in(case.request),
                name=f"{self._template.name}/{NEW_TEST_PREFIX}{number:04}",
                answer=encoding.text_in(case.answer),
                checker_arguments=self._template.checker_arguments,
            )
            for number, case in enumerate(cases, first)
        ]
        return FileCases((*self.plan.files.cases, *new))

    def release(self, case: Case) -> None:
        self.executor.texts.take_back(requests.case_in(case.request).given.stdin)
        super().release(case)

    def _inputs(self) -> Iterator[tuple[Text, Origin]]:
        for case in self.plan.files.cases:
            yield case.given.stdin, Origin.EXAMPLE if case.name.startswith("sample/") else Origin.POOLED

    def _request(self, text: str) -> bytes:
        given = replace(self._template.given, stdin=self.executor.texts.lend(text.encode(errors="replace")))
        return requests.for_file_case(FileCase("", given, "", (), self._template.validator_arguments))

    def _accepts(self, case: Case, answer: bytes, output: bytes) -> bool:
        given = requests.case_in(case.request).given.stdin
        texts = encoding.text_in(answer), encoding.text_in(output)
        return self.executor.text_checker.objection(given, *texts, self._template.checker_arguments) is None


class PairsSuite(OwnSuite):
    """Pairs of standard input and output. A new output is written in the style of the others."""

    plan: PairsPlan

    def __init__(self, executor: Executor, original: Plan, vetted: VettedSuite, samples: list[str]) -> None:
        super().__init__(executor, original, vetted)
        checker = executor.checker_for(None)
        self._samples = {tuple(sample.split()) for sample in samples}
        self._comparator = OutputComparator(Pairs([], []), executor.task.rules, checker)
        self._style = OutputStyle(self._comparator, [] if checker else self.plan.pairs.outputs or [], is_wrapped=False)

    def answer_for(self, case: Case, outputs: list[bytes]) -> bytes | None:
        text = self._style.text(outputs, lambda answer, output: self._accepts(case, answer, output))
        if text is None or not self._accepts(case, encoding.encode(text), outputs[0]):
            return None
        return encoding.encode(text)

    def with_new(self, cases: list[Case]) -> Pairs:
        own = self.plan.pairs
        outputs = [str(encoding.text_in(case.answer)) for case in cases]
        return Pairs([*own.inputs, *(case.text for case in cases)], [*(own.outputs or ()), *outputs])

    def _inputs(self) -> Iterator[tuple[Text, Origin]]:
        for given in self.plan.pairs.inputs:
            yield given, Origin.EXAMPLE if tuple(given.split()) in self._samples else Origin.POOLED

    def _request(self, text: str) -> bytes:
        return requests.for_stdin(text)

    def _accepts(self, case: Case, answer: bytes, output: bytes) -> bool:
        return self._comparator.checker.accepts(case.text, answer, output)
