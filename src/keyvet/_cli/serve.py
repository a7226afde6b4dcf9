"""`keyvet serve` on the command line."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import keyvet
from keyvet._cli import flags
from keyvet._core.errors import reading
from keyvet._server.settings import TOKEN_VARIABLE, Settings

_TASKS_HELP = "Tasks, for replies that come with task ids. Left out, each task comes as a row."
_TOKEN_HELP = f"A file with the token that clients must give. By default it is in {TOKEN_VARIABLE}, if that is set."


@partial(flags.with_options, without={"ray"})
def run(
    tasks: Annotated[Path | None, typer.Argument(help=_TASKS_HELP, show_default=False)] = None,
    *,
    suites: flags.Suites = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = Settings.host,
    port: Annotated[int, typer.Option(help="The port to listen on; 0 for any free one.")] = Settings.port,
    token_file: Annotated[Path | None, typer.Option(help=_TOKEN_HELP, metavar="FILE")] = None,
    max_body_mb: Annotated[float, typer.Option(help="The largest body of a request.")] = Settings.max_body_mb,
    max_queue: Annotated[
        int, typer.Option(help="The most programs and replies that wait or run.")
    ] = Settings.max_queue,
    max_queue_mb: Annotated[float, typer.Option(help="The most megabytes in their requests.")] = Settings.max_queue_mb,
    drain_seconds: Annotated[
        float, typer.Option(help="The time to finish accepted work after a signal.")
    ] = Settings.drain_seconds,
    options: keyvet.Options,
) -> None:
    settings = Settings(
        host=host,
        port=port,
        token=_read_token(token_file),
        max_body_mb=max_body_mb,
        max_queue=max_queue,
        max_queue_mb=max_queue_mb,
        drain_seconds=drain_seconds,
    )
    try:
        from keyvet._server.command import serve  # late, since it needs the extra
    except ModuleNotFoundError as error:
        raise keyvet.InputError(f"the server needs {error.name}; run: pip install 'keyvet[serve]'") from None
    logging.basicConfig(format="keyvet: %(message)s")
    serve(tasks, suites, options, settings, lambda url: print(f"Serving on {url}", flush=True))


def _read_token(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get(TOKEN_VARIABLE)
    with reading(file):
        return file.read_text(errors="replace").strip()
