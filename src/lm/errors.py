"""The ways in which a command ends early without being at fault."""

import math
from numbers import Integral, Real
from typing import Any, cast


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the fix."""


class Diverged(UserError):
    """The loss stopped being finite."""


class Pruned(UserError):
    """A search gave up on a run."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work. Not an `Exception`, so that it ends a whole sweep and not one cell."""

    def __init__(self, signal_number: int, message: str = "") -> None:
        super().__init__(signal_number, message)
        self.signal_number = signal_number
        self.message = message

    def __str__(self) -> str:
        return self.message


def require(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    kind = Integral if whole else Real
    if (
        isinstance(value, bool)
        or not isinstance(value, kind)
        or not low <= cast(float, value) <= high
        or value == math.inf
    ):
        limit = f"from {low} to {high:,}" if high < math.inf else f"of {low} or more"
        raise UserError(f"{name} must be a {'whole ' * whole}number {limit}, not {value!r}.")


def require_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise UserError(f"{name} must be a string, not {type(value).__name__}.")
    return value


def describe(error: BaseException) -> str:
    """One line for any failure."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError) or "allocate memory" in str(error) or "out of memory" in str(error):
        return "Out of memory. Use less text, a smaller model or a smaller data.batch_size."
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
