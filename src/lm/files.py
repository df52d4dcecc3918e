"""Files that are either whole or absent, whatever stops the process."""

import contextlib
import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from lm.errors import UserError

PARTIAL_SUFFIX = ".partial"


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Free some space or use another folder.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write(path: Path, content: str | bytes | memoryview) -> None:
    with atomic(path) as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}. Restore it from a copy, or train again.") from error


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """A short name for plain data that is the same in every process."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def check_format(what: object, found: object, newest: int) -> None:
    if not isinstance(found, int):
        raise UserError(f"{what} was not written by lm.")
    if found > newest:
        raise UserError(f"{what} has format {found}, but this lm reads up to format {newest}. Upgrade lm.")


def shown(path: Path) -> str:
    """A path as the user would type it in a shell."""
    path = path.absolute()
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
