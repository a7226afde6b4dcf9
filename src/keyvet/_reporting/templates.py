"""HTML pages from templates, with the same escaping and filters for every page that keyvet writes."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

from keyvet._core.rates import percent
from keyvet._reporting.text import count, interval, plain_lines, plain_text, spaced

if TYPE_CHECKING:
    import jinja2

REPORT = "report.html"


def render_page(package: str, template: str, /, **values: object) -> Iterator[bytes]:
    """Fill in a template from the package's `templates` folder. The page comes in pieces, since it can be large."""
    pieces = _environment(package).get_template(template).generate(**values)
    return (piece.encode(errors="backslashreplace") for piece in pieces)


def compile_templates(package: str) -> None:
    """Compile a package's templates now, so that `render_page` finds them ready."""
    environment = _environment(package)
    for name in environment.list_templates(["html"]):
        environment.get_template(name)


def read_asset(package: str, name: str) -> str:
    """The text of a file that ships in a package."""
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


@cache
def _environment(package: str) -> "jinja2.Environment":
    import jinja2  # here, so that workers and commands with no page do not pay for it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        count=count,
        interval=interval,
        lines=plain_lines,
        number="{:,}".format,
        percent=percent,
        plain=plain_text,
        spaced=spaced,
    )
    return environment
