"""The copy of the user's data that `audit` and `harden` write: which rows change, and which are left out."""

from collections.abc import Collection, Iterable, Iterator

from keyvet._core.folder_names import DATA
from keyvet._core.tasks import Row
from keyvet._datasets.dataset import Dataset, SuiteOrigin
from keyvet._datasets.files.rows import Document, Source
from keyvet._datasets.files.spill import SpillFile
from keyvet._datasets.writing.data import Changes, data_file

# The status of a row that was skipped as bad, since nothing in it was checked.
_UNCHECKED = "unproven"


def data_name(source: Source) -> str:
    """The name of the copy, which is a folder if the input was several files."""
    return DATA if source.is_sharded else f"{DATA}{source.documents[0].suffix}"


def file_names(source: Source) -> list[str]:
    return [_file_name(document) for document in source.documents]


class DataCopy:
    """Collects the changes to the input that held the suites. Rows with a status in `leave_out` are not written."""

    def __init__(self, dataset: Dataset, columns: SpillFile[Row], leave_out: Collection[str]) -> None:
        self._source = dataset.source
        self._columns = columns
        self._leave_out = leave_out
        self._changes = Changes(columns, set(), {})
        self.name = data_name(self._source)
        if _UNCHECKED in leave_out:
            self._changes.left_out.update(dataset.bad_pieces)
        # How many rows were left out for their status.
        self.left_out = len(self._changes.left_out)

    def keeps(self, *statuses: str) -> bool:
        """Whether what has these statuses is to be written. If not, it is counted as left out."""
        is_left_out = any(status in self._leave_out for status in statuses)
        self.left_out += is_left_out
        return not is_left_out

    def change(self, origin: SuiteOrigin, changes: Row) -> None:
        """Give a row new values for some columns or paths, in place of any earlier changes."""
        columns = origin.row.changed_columns(changes)
        if columns or origin.piece in self._columns:
            self._columns.put(origin.piece, columns)
        self._changes.new_columns.update(dict.fromkeys(name for name in columns if name not in origin.row.row))

    def remove(self, origin: SuiteOrigin) -> None:
        self._changes.left_out.add(origin.piece)

    def files(self) -> dict[str, Iterable[bytes]]:
        return {_file_name(document): data_file(document, self._changes) for document in self._documents()}

    def _documents(self) -> Iterator[Document]:
        """The files to write. A shard that loses every row goes, since loaders refuse an empty one."""
        left_out = self._changes.left_out
        emptied = [
            document.rows and document.rows == sum(map(left_out.__contains__, document.pieces))
            for document in self._source.documents
        ]
        for at, document in enumerate(self._source.documents):
            if not emptied[at] or (at == 0 and all(emptied)):
                yield document


def _file_name(document: Document) -> str:
    return f"{DATA}/{document.shard_name}" if document.shard_name else data_name(document.source)
