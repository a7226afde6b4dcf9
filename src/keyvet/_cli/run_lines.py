"""What each screen for a data set says of the run itself: how it was made, and what it left out."""

from collections.abc import Iterator

from keyvet._cli.screen import counts_text
from keyvet._reporting.manifest import SUMMARY
from keyvet._reporting.summary import DatasetSummary
from keyvet._reporting.text import count


def run_text(isolation: str, processes: int, shared_process: int) -> str:
    """How the programs were run."""
    text = f"isolation {isolation}; "
    if processes:
        text += "1 sandboxed process" if processes == 1 else f"{processes:,} sandboxed processes"
    else:
        text += "nothing to run"
    if shared_process:
        text += f"; {shared_process:,} with a shared process"
    return text


def as_sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:]}."


def skip_cautions(summary: DatasetSummary) -> Iterator[str]:
    """What was left out when the inputs were read."""
    if summary.skipped_rows:
        yield f"{count(len(summary.skipped_rows), 'bad row')} skipped, and listed in {SUMMARY}."
    if summary.other_rows:
        yield f"{count(summary.other_rows, 'row')} passed over as not about code."
    if summary.skipped_programs:
        skipped = count(sum(summary.skipped_programs.values()), "program")
        yield f"{skipped} skipped: {counts_text(summary.skipped_programs)}."
