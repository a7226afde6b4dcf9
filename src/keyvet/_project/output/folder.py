"""The output folder of a review."""

from collections.abc import Collection
from pathlib import Path

from keyvet._project.output.files import OUTPUTS, output_files
from keyvet._project.review import ProjectReview
from keyvet._project.summary import ProjectSummary
from keyvet._reporting.diffs import CHANGES
from keyvet._reporting.folder import OutputFolder


class ProjectFolder(OutputFolder):
    """A folder for a review's summary, its reports and its diff. None of them may replace one of the `inputs`."""

    def __init__(self, path: Path, command: str, inputs: Collection[Path]) -> None:
        super().__init__(path, command, [CHANGES, *OUTPUTS], inputs)

    def publish_review(self, review: ProjectReview, summary: ProjectSummary) -> None:
        mutated = {mutant.file.name: mutant.file.text for mutant in review.mutants.results}
        diffs = (
            diff.encode(review.files[path].file.encoding.removesuffix("-sig"), "backslashreplace")
            for path, diff in review.diffs().items()
        )
        self.publish({CHANGES: diffs, **output_files(summary, review.mutants.rows(), mutated)}, summary.as_dict())
