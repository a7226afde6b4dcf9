"""Take programs that are given as source files, and not as rows: one file, or a folder of them."""

from collections.abc import Collection, Iterator
from pathlib import Path

from keyvet._core.errors import InputError, reading
from keyvet._core.tasks import Row
from keyvet._datasets.files.shards import shards_of
from keyvet._datasets.packages.folder import MAX_SMALL_FILE_BYTES
from keyvet._languages.registry import Languages


def holds_source_files(path: Path, languages: Languages) -> bool:
    """Whether a path is a source file, or a folder of them. A folder of shards may have its loader's script too."""
    if not path.is_dir():
        return languages.of_file(path.name) is not None
    shards = shards_of(path)
    if shards and any(".parquet" in name or ".jsonl" in name for name in shards.names):
        return False
    return not shards or any(languages.of_file(file.name) for file in path.rglob("*"))


def rows_of_source_files(path: Path, task_ids: Collection[str], languages: Languages) -> Iterator[Row]:
    """A row for each file. Unless there is only one task, a file lies in a folder that is named for its task."""
    files = [path]
    if path.is_dir():
        visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
        files = sorted(file for file in visible if file.is_file() and languages.of_file(file.name))
    if not files:
        raise InputError(f"{path}: it holds no source file in a language that keyvet knows")
    for file in files:
        name = file.relative_to(path).as_posix() if path.is_dir() else file.name
        task_id, _, program_id = name.partition("/")
        if not (program_id and task_id in task_ids):
            if len(task_ids) > 1:
                raise InputError(f"{file}: there are several tasks, so put each program in a folder named for its task")
            [task_id], program_id = task_ids, name
        with reading(file), file.open("rb") as opened:
            data = opened.read(MAX_SMALL_FILE_BYTES + 1)
        if len(data) > MAX_SMALL_FILE_BYTES:
            raise InputError(f"{file}: it is larger than {MAX_SMALL_FILE_BYTES >> 20} MB, the limit for a source file")
        source = data.decode("utf-8-sig", "replace")
        yield {"task_id": task_id, "program_id": program_id, "language": languages.of_file(name), "solution": source}
