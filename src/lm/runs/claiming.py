"""Taking a run folder: never one that is in use, finished, or holds something else."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from lm import files
from lm.errors import Diverged, Interrupted, Pruned, UserError, describe
from lm.folders import RunFolder
from lm.runs.request import Request, to_yaml
from lm.text.sources import BUNDLED

_ANOTHER = "Choose another hydra.run.dir, or delete this one."
_ENDINGS: dict[type, str] = {Pruned: "pruned", Diverged: "diverged"}


@contextlib.contextmanager
def locked(path: Path, wait: bool = False) -> Iterator[None]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".lock").acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise UserError(f"Another process is at work in {path}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {path}: {error.strerror}. Choose another folder.") from error
    with lock:
        yield


def claim(folder: RunFolder, request: Request) -> None:
    """Make a locked folder this request's. An unfinished run of the same request is kept, to be resumed."""
    record = folder.record()
    if not record:
        if taken := [name for name in (*folder.OUTPUTS, *folder.SUBFOLDERS) if (folder.path / name).exists()]:
            raise UserError(f"{folder.path} holds a {taken[0]} that lm did not write. {_ANOTHER}")
    elif folder.finished:
        raise UserError(f"{folder.path} holds a finished run. {_ANOTHER}")
    elif record["key"] == request.key:
        return
    elif any(folder.checkpoints.glob("*.ckpt")):
        require_same_corpus(folder, request)
        raise UserError(f"{folder.path} holds a run with other settings. {_ANOTHER}")
    else:
        _empty(folder)
    folder.update(
        status="started",
        key=request.key,
        training_key=request.training_key,
        overrides=request.overrides,
        request=request.config,
        files=digests(request),
    )
    files.write(folder.config_file, to_yaml(request.config))


def require_same_corpus(folder: RunFolder, request: Request) -> None:
    then, now = folder.record()["files"], digests(request)
    if list(then.values()) != list(now.values()):
        name = next((name for name in (*then, *now) if then.get(name) != now.get(name)), "The corpus")
        raise UserError(f"{name} has changed since the run in {folder.path} began. Restore it, or start a new run.")


@contextlib.contextmanager
def recorded(folder: RunFolder) -> Iterator[None]:
    """Note in the folder how the work ends. A run that fails with nothing to go on from leaves nothing."""
    for partial in folder.path.rglob(f".*{files.PARTIAL_SUFFIX}"):
        partial.unlink()
    try:
        yield
    except KeyboardInterrupt as stop:
        number = stop.signal_number if isinstance(stop, Interrupted) else 2
        raise Interrupted(number, f"Stopped. To go on, run: lm resume {files.shown(folder.path)}") from None
    except Exception as error:
        with contextlib.suppress(UserError, OSError):
            if folder.checkpoints.exists() or type(error) in _ENDINGS:
                status = _ENDINGS.get(type(error), "failed")
                folder.update(status=status, error=describe(error))
            else:
                _empty(folder)
        raise
    folder.update(status="finished", error=None)


def remove_if_unused(path: Path) -> None:
    with contextlib.suppress(OSError):
        if [entry.name for entry in path.iterdir()] in ([], [".lock"]):
            shutil.rmtree(path)


def _empty(folder: RunFolder) -> None:
    for name in folder.SUBFOLDERS:
        shutil.rmtree(folder.path / name, ignore_errors=True)
    for path in (*(folder.path / name for name in folder.OUTPUTS), folder.record_file):
        path.unlink(missing_ok=True)


def digests(request: Request) -> dict[str, str]:
    spec = request.corpus
    return {
        path.name if path.is_relative_to(BUNDLED) else str(path): digest
        for role, paths in spec.files.items()
        for path, digest in zip(paths, spec.digests[role], strict=True)
    }
