"""Printing in which users' text stays text: no markup, no control characters."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text))


def to_json(value: Any) -> str:
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(text))


def note(text: str) -> None:
    """Progress or a remark, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    result = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not result.is_terminal:
        result.width = 400  # a file or a pipe has no width to fold to
    return result


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table

    table = Table(*(Column(printable(name), overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)


def bar(share: float, width: int = 24) -> str:
    whole, eighths = divmod(round(share * width * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
