"""Tell each sandbox which mutants the others have started on, since they cannot see one another's files."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keyvet._project.guest.mutation.edits import CLAIMED, CLAIMED_ELSEWHERE

MAX_BYTES = 1 << 24


class ClaimRelay:
    """Copies the claims of one run between its sandboxes. The tests could have put a link or a pipe at any path."""

    def __init__(self) -> None:
        self._claims: dict[Path, bytes] = {}

    def pass_on(self, drafts: Mapping[Path, Path]) -> int:
        """Give the number of mutants claimed. `drafts` has, for each guest's folder, a path that it cannot reach."""
        before = dict(self._claims)
        for folder in drafts:
            with suppress(OSError), open(folder / CLAIMED, "rb", opener=_open_plain_file) as file:
                self._claims[folder] = file.read(MAX_BYTES).rpartition(b"\n")[0] + b"\n"
        for folder, draft in drafts.items() if self._claims != before else ():
            with suppress(OSError):
                draft.write_bytes(b"".join(text for other, text in self._claims.items() if other != folder))
                descriptor = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    os.replace(draft, CLAIMED_ELSEWHERE, dst_dir_fd=descriptor)
                finally:
                    os.close(descriptor)
        return len(set(b"".join(self._claims.values()).split()))


def _open_plain_file(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
