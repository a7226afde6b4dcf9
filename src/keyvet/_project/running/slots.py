"""The numbers under which the guest reports the lines that ran."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path


class Slots:
    """Gives each line of some files a number of its own. `texts` stand in for the files at their paths."""

    def __init__(self, paths: Iterable[Path], texts: Mapping[Path, str]) -> None:
        self.count = 0
        self.ranges: dict[Path, range] = {}
        for path in dict.fromkeys(path.resolve() for path in (*paths, *texts)):
            with suppress(OSError):
                data = texts[path].encode(errors="replace") if path in texts else path.read_bytes()
                # There is one for line 0, and one for whatever an edit adds after the last line.
                self.ranges[path] = range(self.count, self.count + len(data.splitlines()) + 2)
                self.count = self.ranges[path].stop

    def for_guest(self) -> dict[str, list[int]]:
        return {str(path): [slots[0], slots[-1]] for path, slots in self.ranges.items()}
