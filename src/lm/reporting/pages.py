"""HTML pages that open offline, and in which users' text is only ever text."""

from pathlib import Path
from typing import Any

import jinja2

from lm import files
from lm.terminal import printable


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lm.reporting"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    files.write(path, printable(environment.get_template(template).render(values)))
