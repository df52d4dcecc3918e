"""The look that all plots share, and saving them."""

import base64
import contextlib
import functools
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from lm import files
from lm.errors import UserError
from lm.terminal import printable

BLUE, ORANGE, GREEN, GREY = "#2b6cb0", "#dd6b20", "#2f855a", "#718096"
PALE = "#cbd5e0"
SERIES = (ORANGE, BLUE, GREEN, "#805ad5", "#d53f8c", "#1a202c")
_FORMATS = ("png", "svg", "pdf")
_OTHER_SCRIPTS = ("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Hiragino Sans", "Arial Unicode MS")


@functools.cache
def _style() -> dict[Any, Any]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed), "sans-serif"],
        "font.size": 9,
        "text.parse_math": False,  # $x$ in a corpus is text
        "text.usetex": False,
        "svg.fonttype": "none",  # the browser draws the words, in any script
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,  # finding a title's place is slow
        "axes.formatter.limits": (-9, 9),  # so no factor or offset stands where the title does
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
        "figure.dpi": 130,
        "savefig.dpi": "figure",
    }


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Also a decorator for functions that draw."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(_style()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout")
        yield


def new_figure(width: float = 6.4, height: float = 4.0) -> Figure:
    return Figure((width, height), layout="constrained")


def label(text: str, width: int = 24) -> str:
    """Users' text, short enough for an axis."""
    text = printable(" ".join(text.split()))
    return text if len(text) <= width else "…" + text[1 - width :]


@styled()
def render(figure: Figure, kind: str) -> bytes:
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)  # with any, even "none", each saving would draw the figure twice
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise UserError(f"Cannot draw {path}. End its name with .png, .svg or .pdf.")
    files.write(path, render(figure, kind))


class Picture(NamedTuple):
    png: bytes
    svg: bytes


def picture(figure: Figure) -> Picture:
    return Picture(render(figure, "png"), render(figure, "svg"))


def publish(drawn: Picture, path: Path) -> str:
    """Save it as a PNG, and return it as the source of an <img>."""
    files.write(path, drawn.png)
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.svg).decode()
