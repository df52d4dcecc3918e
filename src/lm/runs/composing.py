"""The edge with Hydra: overrides in, a `Request` out."""

import contextlib
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lm.errors import UserError, require_text
from lm.folders import flatten
from lm.runs.request import PATH_KEYS, Request, replace_text

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"  # a wheel, or a checkout
_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")


def quote(text: str) -> str:
    """`text` as one value in Hydra's grammar."""
    return QuotedString(text.replace("${", "\\${"), Quote.single).with_quotes()


def quote_path(override: str) -> str:
    """Quote a path key's value where it names something that exists, or a folder to write to."""
    key, _, value = override.partition("=")
    path = os.path.expanduser(value)  # noqa: PTH111  # unlike pathlib, never raises on what is no path
    to_write = key in _FOLDER_KEYS and value and value[0] not in "'\"" and "${" not in value
    if to_write or (key in (*PATH_KEYS, *_FOLDER_KEYS) and os.path.exists(path)):  # noqa: PTH110
        return override if re.fullmatch(r"[\w./-]*[./][\w./-]*[A-Za-z_]", value, re.ASCII) else f"{key}={quote(path)}"
    return override


def prepared(overrides: Sequence[str]) -> list[str]:
    """With paths quoted. A folder that is named for a run alone serves a sweep too, and the other way round."""
    quoted = [quote_path(require_text("Each override", override)) for override in overrides]
    folders = [index for index, each in enumerate(quoted) if each.partition("=")[0] in _FOLDER_KEYS]
    if len(folders) == 1 and "${" not in (value := quoted[folders[0]].partition("=")[2]):
        quoted[folders[0] : folders[0] + 1] = [f"{key}={value}" for key in _FOLDER_KEYS]
    return quoted


def to_request(config: DictConfig, overrides: Sequence[str]) -> Request:
    """Interpolations are resolved everywhere but in prompts, which are text."""
    prompts = cast(dict[str, Any], OmegaConf.to_container(config)).get("prompts")
    others = OmegaConf.masked_copy(config, [str(key) for key in config if key not in ("prompts", "hydra")])
    plain = cast(dict[str, Any], OmegaConf.to_container(others, resolve=True, throw_on_missing=True))
    return Request(plain | {"prompts": replace_text(prompts, "\\${", "${")}, tuple(overrides)).with_absolute_paths()


def compose_run(overrides: Sequence[str]) -> tuple[Request, Path]:
    """A single run and its folder, without Hydra's decorator. A Hydra that is running already is left as it was."""
    running = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with explained_errors(), initialize_config_dir(str(CONF), version_base="1.3"):
            config = compose("config", prepared(overrides), return_hydra_config=True)
            if config.hydra.mode == RunMode.MULTIRUN:
                raise UserError("This is a sweep. Run it on the command line, with lm train.")
            return to_request(config, config.hydra.overrides.task), Path(config.hydra.run.dir)
    finally:
        GlobalHydra.instance().hydra = running


@contextlib.contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error)) from error


def _explain(error: Exception) -> str:
    text = str(error).strip()
    if isinstance(error, OverrideParseException):
        key, equals, value = error.override.partition("=")
        if not equals:
            return f"{key!r} is not a key=value setting. To train on a file, write data.path=FILE."
        if key in PATH_KEYS:
            return f"{value} does not exist; check the path."
        if value.endswith(","):
            return f"The list of {key} ends in a comma. Write its values without spaces."
        advice = "Put prompts in a file and set prompts_file." if key == "prompts" else f"Quote it: \"{key}='...'\"."
        return f"Hydra cannot read the value of {key}. {advice}"
    if unknown := re.match(r"Could not override '([^']+)'", text):
        known = [*flatten(yaml.safe_load((CONF / "config.yaml").read_bytes())), "decoding", "experiment"]
        if unknown[1] in known:
            return f"{unknown[1]} cannot be set on top of a saved config. Repeat the run's own command with it."
        if unknown[1].startswith("trainer."):
            advice = f"Write +{unknown[1]}=... for one of Lightning's other arguments."
        elif unknown[1].startswith("decoding."):
            advice = "Choose a strategy that has it, with decoding=NAME."
        elif close := difflib.get_close_matches(unknown[1], known, 1, 0.5):
            advice = f"Did you mean {close[0]}?"
        else:
            advice = "`lm train --help` lists them all."
        return f"{unknown[1]} is not a setting. {advice}"
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no {error.missing_cfg_file}. Choose from: {', '.join(error.options)}."
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}. Add -m to sweep over the values, or quote them."
    return " ".join(text.splitlines()[:2])
