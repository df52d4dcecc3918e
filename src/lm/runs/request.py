"""What the user asked for: a checked config in which some values may still be `auto`."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from lm import files
from lm.errors import UserError
from lm.folders import FORMAT, flatten
from lm.runs import auto
from lm.runs.schema import Model, Optimizer, Settings
from lm.text.corpus import CorpusSpec
from lm.text.corpus_cache import corpus_key, library_versions
from lm.text.reading import TextSource

PATH_KEYS = ("data.path", "data.val_path", "data.test_path", "prompts_file")
DECODING_KEYS = ("decoding", "prompts", "prompts_file")  # a trained model serves any values of these
MAX_PROMPTS = 1_000
# The keys that folders of format 1 know nothing of. Where a folder is older than a key's `auto` rule, it trained
# with the schema's default.
_AUTO_SINCE_FORMAT = {"optimizer": 2, "model": 3}
_SINCE_FORMAT_2 = {
    f"{section}.{name}": field.default
    for section, schema in (("model", Model), ("optimizer", Optimizer))
    for name, field in schema.model_fields.items()
    if not field.is_required()
}


@dataclass(frozen=True)
class Request:
    config: dict[str, Any]
    overrides: tuple[str, ...] = ()  # as typed, for the command that repeats the run
    format: int = FORMAT  # of the folder that it is for

    def __post_init__(self) -> None:
        self.settings.strategy  # noqa: B018  # refuse a bad config at once

    @classmethod
    def saved(cls, config: dict[str, Any]) -> "Request":
        """From what `to_yaml` wrote."""
        return cls(replace_text(config, "\\${", "${"))

    @cached_property
    def settings(self) -> Settings:
        """The settings with stand-ins for the `auto` values that depend on the corpus."""
        return self.resolve(auto.choices(auto.Facts()))

    @cached_property
    def corpus(self) -> CorpusSpec:
        return self.settings.data.corpus()

    @cached_property
    def auto_keys(self) -> list[str]:
        return [key for key, value in flatten(self.config).items() if value == "auto"]

    @cached_property
    def prompts(self) -> list[str]:
        prompts = list(self.settings.prompts or [])
        if self.settings.prompts_file:
            lines = TextSource(self.settings.prompts_file, tables=False).lines()
            if not any(map(str.strip, lines)):
                raise UserError(f"{self.settings.prompts_file} holds no prompts. Put one on each line.")
            prompts += filter(str.strip, lines)
        if len(prompts) > MAX_PROMPTS:
            raise UserError(f"A run takes at most {MAX_PROMPTS:,} prompts. Use lm generate for more.")
        return prompts

    @cached_property
    def corpus_key(self) -> str:
        """Folders record it, so it must outlast an upgrade. The older ones recorded it with versions in it."""
        return corpus_key(self.corpus, *(("0.1.0", *library_versions()) if self.format < 3 else ()))

    @cached_property
    def training_key(self) -> str:
        """The same for two requests exactly when they train the same model."""
        flat = flatten(self.settings.model_dump(exclude={*DECODING_KEYS, "report", "checkpoint_seconds"}))
        left_out = [*PATH_KEYS, *(key for key, then in _SINCE_FORMAT_2.items() if flat[key] == then)]
        rest = {key: value for key, value in flat.items() if key not in left_out}
        return files.digest(self.corpus_key, rest | dict.fromkeys(self.auto_keys, "auto"))

    @cached_property
    def key(self) -> str:
        return files.digest(self.training_key, self.settings.strategy.to_dict(), self.prompts)

    def resolve(self, choices: Mapping[str, Any]) -> Settings:
        try:
            return Settings.model_validate(
                changed(self.config, {k: choices[k] for k in self.auto_keys if k in choices})
            )
        except ValidationError as error:
            raise UserError(_explain(error, flatten(self.config), choices)) from None

    def with_values(self, values: Mapping[str, Any]) -> "Request":
        """A copy with new values for these dotted keys."""
        return dataclasses.replace(self, config=changed(self.config, values))

    def as_in_format(self, number: int) -> "Request":
        """What the same command meant when a folder of that format began, so that its work goes on alike."""
        if number == self.format:
            return self
        later = (key for key in _SINCE_FORMAT_2 if number < _AUTO_SINCE_FORMAT[key.partition(".")[0]])
        then = {key: _SINCE_FORMAT_2[key] for key in later if key in self.auto_keys}
        return dataclasses.replace(self.with_values(then), format=number)

    def with_absolute_paths(self) -> "Request":
        """So that the run can be resumed or repeated from any folder."""

        def absolute(value: str | list[str]) -> str | list[str]:
            if isinstance(value, list):
                return [str(absolute(path)) for path in value]
            return str(Path(value).expanduser().absolute()) if value else value

        flat = flatten(self.config)
        if empty := [key for key in PATH_KEYS if flat[key] in ("", [])]:
            raise UserError(f"{empty[0]} is empty. Give a path, or leave the key out.")
        return self.with_values({key: absolute(flat[key]) for key in PATH_KEYS})


def changed(config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with new values for these dotted keys."""
    result = copy.deepcopy(dict(config))
    for key, value in changes.items():
        section, _, name = key.rpartition(".")
        (result[section] if section else result)[name] = value
    return result


def to_yaml(config: Mapping[str, Any]) -> str:
    """Escaped, so that OmegaConf reads `${...}` in a prompt or a path as text."""
    return yaml.safe_dump(replace_text(dict(config), "${", "\\${"), sort_keys=False, allow_unicode=True)


def replace_text(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: replace_text(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_text(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def _explain(error: ValidationError, given: Mapping[str, Any], choices: Mapping[str, Any]) -> str:
    problem = error.errors()[0]
    parts = [str(part) for part in problem["loc"]]
    key = next((name for name in (".".join(parts[:2]), parts[0]) if name in given), ".".join(parts[:2]))
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting. `lm train --help` lists them all."
    if problem["type"] == "string_type" and key in (*PATH_KEYS, "prompts"):
        return f"{key} must be text, but Hydra read {problem['input']!r}. Put it in quotes, or use prompts_file."
    reason = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    may_be_auto = key in (*choices, "data.val_fraction", "data.min_count")
    return f"{key}={given.get(key)} is not possible: it {reason}{', or auto' * may_be_auto}."
