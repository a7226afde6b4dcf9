"""Stand-ins for a model, written beforehand. Each says so in its identity and in every reply."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from finding import Finding

from keyvet.proposers import Reply, Request

PREPARED = "prepared"


class PreparedPatches:
    """Gives the diffs in the subfolder that is named for the finding's kind, in order, whatever the feedback.

    KNOWN_INPUT in a diff becomes the finding's input, as a C string.
    """

    def __init__(self, folder: Path, finding: Finding) -> None:
        literal = '"' + "".join(f"\\{byte:03o}" for byte in finding.data) + '"'
        paths = sorted((folder / finding.kind).glob("*.diff"))
        self.names = [path.name for path in paths]
        self._diffs = [path.read_text(errors="replace").replace("KNOWN_INPUT", literal) for path in paths]
        digest = hashlib.sha256(ascii(self._diffs).encode()).hexdigest()
        self.identity = {"kind": PREPARED, "patches": self.names, "sha256": digest}

    def propose(self, request: Request) -> Reply | None:
        if request.number >= len(self.names):
            return None
        label = f"A prepared patch, standing in for a model: {self.names[request.number]}"
        return Reply(f"{label}\n\n```diff\n{self._diffs[request.number]}```", model=PREPARED)


class Naysayer:
    """An adviser that calls every finding false."""

    identity: ClassVar[Mapping[str, str]] = {"kind": PREPARED, "says": "every finding is false"}

    def propose(self, request: Request) -> Reply:
        return Reply("REJECT. This is a false positive. (A prepared review, the same for every input.)", model=PREPARED)
