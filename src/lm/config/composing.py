"""The edge with Hydra: overrides in, a `Request` out."""

import contextlib
import dataclasses
import difflib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from lm.config.overrides import PATH_KEYS, prepared
from lm.errors import UserError
from lm.storage.folders import read_config
from lm.trees import changed, flatten, replace_text

if TYPE_CHECKING:
    from lm.config.request import Request

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"  # a wheel, or a checkout
_SAVED = "lm_saved_config"
_GROUPS = ("core", "decoding", "experiment", "logger")


@functools.cache
def _main_config() -> dict[str, Any]:
    return dict(yaml.safe_load((CONF / "config.yaml").read_bytes()))


def primary(saved: Path | None) -> str:
    """The name of the config to compose: ours, or a run's saved one with Hydra's part of ours."""
    if saved is None:
        return "config"
    own = _main_config()
    defaults = ["_self_", *(each for each in own["defaults"] if "override" in str(each)), {"logger": None}]
    defaults.sort(key=lambda each: "override" in str(each))
    # Hydra's part also carries the file's name to each job, for the command that repeats it.
    about = changed(own["hydra"], {"help.header": str(saved.absolute())})
    node = replace_text(read_config(saved), "${", "\\${") | {"defaults": defaults, "hydra": about}
    ConfigStore.instance().store(_SAVED, node)
    return _SAVED


def to_request(config: DictConfig, about: Any) -> Request:
    """`about` is Hydra's own part of the config. Interpolations are resolved everywhere but in prompts."""
    from lm.config.parts import RUN_FOLDER
    from lm.config.request import Request

    raw = cast(dict[str, Any], OmegaConf.to_container(config))
    raw.pop("hydra", None)
    prompts, escaped = replace_text(raw.get("prompts"), "\\${", "${"), "\\" + RUN_FOLDER
    raw = replace_text(replace_text(raw | {"prompts": None}, escaped, RUN_FOLDER), RUN_FOLDER, escaped)
    plain = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(raw), resolve=True, throw_on_missing=True))
    typed = cast(list[str], OmegaConf.to_container(about.overrides.task))
    options = [word for path in about.searchpath for word in ("--config-dir", path.removeprefix("file://"))]
    if about.job.config_name == _SAVED:
        options += ["--config-path", about.help.header]
    return (
        Request(plain | {"prompts": prompts}, (*options, *typed), about.runtime.cwd)
        .with_absolute_paths()
        .with_start(flatten(_main_config()))
    )


def as_begun(request: Request, record: Mapping[str, Any]) -> Request:
    """What this command meant when the folder with that record began."""
    if not record.get("defaults") or "--config-path" in request.overrides:
        return request
    return dataclasses.replace(request, rules=record["rules"]).with_defaults(
        record["defaults"], flatten(_main_config()) | {"decoding.name": "auto"}
    )


def compose_run(arguments: Sequence[str]) -> tuple[Request, Path]:
    """A single run and its folder, without Hydra's decorator. A Hydra that is running already is left as it was."""
    overrides, saved = prepared(arguments)
    running = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with explained_errors(overrides, bool(saved)), initialize_config_dir(str(CONF), version_base="1.3"):
            config = compose(primary(saved), overrides, return_hydra_config=True)
            if config.hydra.mode == RunMode.MULTIRUN:
                raise UserError("This is a sweep. Run it on the command line, with lm train.")
            return to_request(config, config.hydra), Path(config.hydra.run.dir)
    finally:
        GlobalHydra.instance().hydra = running


@contextlib.contextmanager
def explained_errors(arguments: Sequence[str], saved: bool = False) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error, arguments, saved)) from error


def _explain(error: Exception, arguments: Sequence[str], saved: bool) -> str:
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
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no {error.missing_cfg_file}. Choose from: {', '.join(error.options)}."
    given = OverridesParser.create().parse_overrides([each for each in arguments if "=" in each and each[0] != "-"])
    if isinstance(cause := error.__cause__, ConfigAttributeError | ConfigKeyError):
        keys = (each.key_or_group for each in given if f"{each.key_or_group}.".startswith(f"{cause.full_key}."))
        return _unknown(next(keys, str(cause.full_key)))
    for override in given:
        if saved and override.key_or_group in _GROUPS and override.key_or_group != "logger":
            return f"{override.key_or_group} cannot be set on top of a saved config. Add it to the run's command."
        if override.is_sweep_override() and not {"-m", "--multirun"} & set(arguments):
            return f"{override.input_line} has several values. Add -m to sweep over the values, or quote them."
    return " ".join(str(error).strip().splitlines()[:2])


def _unknown(key: str) -> str:
    section = key.partition(".")[0]
    close = difflib.get_close_matches(key, [*flatten(_main_config()), *_GROUPS], 1, 0.5)
    if section == "decoding":
        advice = "Choose a strategy that has it, with decoding=NAME."
    elif section in ("core", "callbacks", "logger"):
        advice = f"Write +{key}=... to add it."
    elif section in ("trainer", "optimizer"):
        advice = f"Did you mean {close[0]}? " * bool(close) + f"Write +{key}=... for another argument of the {section}."
    else:
        advice = f"Did you mean {close[0]}?" if close else "`lm train --help` lists them all."
    return f"{key} is not a setting. {advice}"
