"""Put a function's body back under its header, however the body is indented."""

from collections.abc import Iterator

from keyvet._read.reply.lines import logical_lines, shifted

_STEP = "    "


def placements(header: str, body: str) -> Iterator[str]:
    """Ways to continue `header` with `body`, likeliest first."""
    header, margin = header.rstrip() + "\n", _body_margin(header)
    yield header + shifted(body, margin)
    # Chat clients strip a reply, which takes the indentation off its first line only.
    lines = list(logical_lines(body))
    first = next((at for at, line in enumerate(lines) if line.bare), 0)
    rest = "".join(line.text for line in lines[first + 1 :])
    yield header + margin + lines[first].text.lstrip(" \t") + rest


def _body_margin(header: str) -> str:
    margin, opened = _STEP, False
    for line in logical_lines(header):
        if line.bare.startswith(("def ", "async def ")):
            margin, opened = line.margin + _STEP, True
        elif line.bare and opened:
            margin, opened = line.margin, False
    return margin
