"""What the user asked about, and the runs of the tests with which a review of it starts.

This needs nothing that reads Python, so those runs can be under way while the rest of the review is imported.
"""

import os
from pathlib import Path
from typing import NamedTuple

from keyvet._project.discovery.contents import ProjectContents
from keyvet._project.discovery.files import PythonFile
from keyvet._project.discovery.layout import ProjectLayout
from keyvet._project.running.requests import RunRequest
from keyvet._project.running.slots import Slots


class Subjects(NamedTuple):
    """What the user asked about: the paths of some `tests` and `sources`, where none means all.

    `named` has the files among those, under the names that they were given by.
    """

    tests: list[Path]
    sources: list[Path]
    named: dict[Path, PythonFile]
    references: list[PythonFile]
    wrong: list[str]
    since: str | None

    @property
    def are_files(self) -> bool:
        """Whether the tests are given file by file."""
        return bool(self.tests) and all(path in self.named for path in self.tests)


class FirstRuns:
    """The `request` for the subjects' tests, and the `slots` for their coverage.

    `references` has the working copy first, if that is one of them. If not, the first of them is the `stand_in`, which
    the tests run on in the module's place.
    """

    def __init__(self, subjects: Subjects, layout: ProjectLayout, contents: ProjectContents) -> None:
        def is_working_copy(program: PythonFile) -> bool:
            return program.path == layout.module and os.path.lexists(program.name)

        self.references = sorted(subjects.references, key=is_working_copy, reverse=True)
        self.stand_in: PythonFile | None = None
        texts = {}
        if layout.module and not is_working_copy(self.references[0]):
            first = self.references[0]
            self.stand_in = PythonFile(first.name, layout.module, first.data, first.encoding, first.text)
            texts[layout.module] = first.text
        folder = Path.cwd() if subjects.tests and Path.cwd().is_relative_to(layout.root) else layout.root
        self.request = RunRequest(folder, subjects.tests, texts=texts)
        self.slots = Slots([*contents.python_files(layout.root), *filter(None, [layout.module])], texts)

    def covered(self, request: RunRequest) -> RunRequest:
        return request.with_details(slots=self.slots.for_guest())

    def in_both_orders(self) -> list[RunRequest]:
        return [self.covered(self.request), self.covered(self.request.reversed())]
