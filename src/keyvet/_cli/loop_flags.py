"""The flags of `keyvet loop`, besides those of its proposer."""

from pathlib import Path
from typing import Annotated

import typer

from keyvet._sandbox.isolation import Isolation

Ladder = Annotated[Path, typer.Argument(help="The ladder's TOML file.", show_default=False)]
Prompt = Annotated[Path, typer.Option(metavar="FILE", help="Text that says what is wanted.")]
Accept = Annotated[int, typer.Option(help="End when this many distinct candidates have passed.")]
Patience = Annotated[int | None, typer.Option(help="End after this many attempts in a row with nothing new.")]
Confinement = Annotated[Isolation, typer.Option(help="auto takes the strongest that works; none runs code unconfined.")]
Check = Annotated[bool, typer.Option("--check", help="Exit 1 if nothing is accepted.")]
