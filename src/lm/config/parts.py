"""The classes that a config names: its core, optimiser, callbacks and loggers.

Only a config that is trained or resumed comes here, since to look at a class is to import it.
"""

import ast
import functools
import importlib.util
import inspect
import site
import sys
import sysconfig
from annotationlib import Format
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from hydra.utils import get_object, instantiate

from lm.errors import UserError, refusing
from lm.models.cores import SHIPPED, CoreFactory
from lm.trees import replace_text

RUN_FOLDER = "${hydra:runtime.output_dir}"  # kept as text until a part is built, so that each run gets its own


def importable_from(folder: str) -> None:
    """Last on the path, so that a file there hides no library."""
    if folder not in sys.path:
        sys.path.append(folder)


def find(target: str, key: str) -> Any:
    with refusing(f"{key}={target} cannot be imported from the working folder or from an installed package"):
        return get_object(target)


def parameters(kind: Any) -> Mapping[str, inspect.Parameter]:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(kind, annotation_format=Format.FORWARDREF).parameters


def core(part: Mapping[str, Any]) -> tuple[CoreFactory, dict[str, Any]]:
    """The class and its own arguments."""
    if sizes := part.keys() & {"input_size", "hidden_size"}:
        raise UserError(f"core.{min(sizes)} is not a setting. Set model.embedding_size and model.hidden_size.")
    with refusing("The core's settings cannot be built"):
        own = {key: value for key, value in part.items() if key != "_target_"}
        return find(part["_target_"], "core._target_"), instantiate(_escaped(own), _convert_="all")


def built[Kind](section: str, parts: Mapping[str, Any], kind: type[Kind], folder: Path) -> list[Kind]:
    """Callbacks or loggers. One that takes a `save_dir` or a `dirpath`, and is given none, writes in `folder`."""
    result = []
    for name, part in parts.items():
        if part is None:
            continue
        with refusing(f"{section}.{name} cannot be built"):
            taken = parameters(find(part["_target_"], f"{section}.{name}._target_"))
            places = {"save_dir": str(folder), "dirpath": str(folder / name)}
            part = {key: place for key, place in places.items() if key in taken} | part
            result.append(instantiate(_escaped(replace_text(part, RUN_FOLDER, str(folder))), _convert_="all"))
        if not isinstance(result[-1], kind):
            raise UserError(f"{section}.{name} must be a Lightning {kind.__name__}; {part['_target_']} is none.")
    return result


def _escaped(part: Any) -> Any:
    return replace_text(part, "${", "\\${")


def sources(targets: Iterable[tuple[str, str]]) -> list[Path]:
    """The user's files behind these (key, target) pairs: the classes' modules, and the user's modules that they use."""
    found: dict[Path, None] = {}
    for key, target in targets:
        if (thing := find(target, key)) in SHIPPED.values() or target.startswith(("torch.", "pytorch_lightning.")):
            continue
        waiting = [inspect.getmodule(thing), sys.modules.get(target.rpartition(".")[0])]
        while waiting:
            module = waiting.pop()
            if (path := _file(module)) and path not in found and module and module.__name__ != "__main__":
                found[path] = None
                used = (each if inspect.ismodule(each) else inspect.getmodule(each) for each in vars(module).values())
                waiting += (each for each in (*used, *_imported_from(module)) if _is_users(each))
    return list(found)


def _imported_from(module: ModuleType) -> list[ModuleType | None]:
    """A plain value that `from other import VALUE` brought does not say where it is from."""
    nodes = ast.walk(ast.parse(inspect.getsource(module)))
    names = ("." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom))
    return [sys.modules.get(importlib.util.resolve_name(name, module.__package__)) for name in names]


def _file(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name).resolve() if name and name.endswith(".py") else None


def _is_users(module: ModuleType | None) -> bool:
    path = _file(module)
    return bool(path and not any(map(path.is_relative_to, _libraries())))


@functools.cache
def _libraries() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(__file__).resolve().parents[1], *(Path(folder).resolve() for folder in folders)]
